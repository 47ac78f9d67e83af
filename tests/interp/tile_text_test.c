/* The expected texts are what NumPy 2.4 prints. */
#include "core/ir/text/tile_text.h"
#include "tests/interp/running.h"
#include "tests/support/cleanups.h"

static const char *text_of(const td_array *array) {
  td_type type = {array->dtype, array->rank, {0}};
  for (int d = 0; d < array->rank; d++) type.shape[d] = (int32_t)array->shape[d];
  td_text text = {.arena = test_arena()};
  td_append_tile(&text, &type, array->data);
  return text.data;
}

static const char *row_text(td_dtype dtype, int rank, const double *values, int64_t count) {
  td_array *array = array_of_zeros(dtype, rank, &count);
  for (int64_t n = 0; n < count; n++) set_element(array, n, values[n]);
  return text_of(array);
}

#define ROW_TEXT(dtype, ...) \
  row_text(dtype, 1, (double[]){__VA_ARGS__}, sizeof((double[]){__VA_ARGS__}) / sizeof(double))
#define SCALAR_TEXT(dtype, value) row_text(dtype, 0, (double[]){value}, 1)

TEST(tile_text, scalars_have_the_fewest_digits) {
  CHECK_STR(SCALAR_TEXT(TD_F32, 0.1), "0.1");
  CHECK_STR(SCALAR_TEXT(TD_F32, -3), "-3.0");
  CHECK_STR(SCALAR_TEXT(TD_F32, 1897550.5), "1.8975505e+06");
  CHECK_STR(SCALAR_TEXT(TD_F64, 1e-5), "1e-05");
  CHECK_STR(SCALAR_TEXT(TD_F16, -INFINITY), "-inf");
  CHECK_STR(SCALAR_TEXT(TD_I8, -7), "-7");
  CHECK_STR(SCALAR_TEXT(TD_BOOL, 1), "True");
}

TEST(tile_text, columns_line_up) {
  CHECK_STR(ROW_TEXT(TD_F32, 1.5, -20, 0.125), "[  1.5   -20.      0.125]");
  CHECK_STR(ROW_TEXT(TD_F32, 1, NAN, -INFINITY), "[  1.  nan -inf]");
  CHECK_STR(ROW_TEXT(TD_F64, 1e-5, 1.25), "[1.00e-05 1.25e+00]");
  CHECK_STR(ROW_TEXT(TD_F64, 1.0 / 3, 2), "[0.33333333 2.        ]");
  CHECK_STR(ROW_TEXT(TD_BOOL, 1, 0), "[ True False]");
  CHECK_STR(text_of(counting(TD_I32, 2, 2, 3)), "[[[ 0  1  2]\n  [ 3  4  5]]\n\n [[ 6  7  8]\n  [ 9 10 11]]]");
}

TEST(tile_text, long_rows_wrap_and_large_tiles_are_cut) {
  CHECK_STR(text_of(counting(TD_I64, 26)),
            "[ 0  1  2  3  4  5  6  7  8  9 10 11 12 13 14 15 16 17 18 19 20 21 22 23\n 24 25]");
  CHECK_STR(text_of(counting(TD_U16, 7, 150)),
            "[[   0    1    2 ...  147  148  149]\n [ 150  151  152 ...  297  298  299]\n"
            " [ 300  301  302 ...  447  448  449]\n ...\n"
            " [ 600  601  602 ...  747  748  749]\n [ 750  751  752 ...  897  898  899]\n"
            " [ 900  901  902 ... 1047 1048 1049]]");
}
