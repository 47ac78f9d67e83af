/* Strided views of flat refs, and several windows on one array. */
#include <stdlib.h>
#include <string.h>

#include "tandem.h"
#include "tests/support/modes.h"

enum { ROWS = 21, COLUMNS = 37, PITCH = 40, OFFSET = 8, LENGTH = OFFSET + ROWS * PITCH };

static int32_t *counting(int count) {
  int32_t *values = test_alloc((size_t)count * sizeof *values);
  for (int n = 0; n < count; n++) values[n] = n;
  return values;
}

static void transpose_strided(td_builder *b) {
  td_val m = td_scalar(b, "m", TD_I32), n = td_scalar(b, "n", TD_I32), pitch = td_scalar(b, "pitch", TD_I32);
  td_val i = td_parallel(b, td_cdiv(m, 16)), j = td_parallel(b, td_cdiv(n, 16));
  td_ref x = td_strided(td_input(b, "x", TD_I32), td_dims(m, n), td_dims(pitch, 1), td_scalar(b, "offset", TD_I64));
  td_ref y = td_strided(td_output(b, "y", TD_I32, .shape = td_dims(td_mul(m, n))), td_shape_of(x), td_dims(1, m), 0);
  td_val block = td_load(td_at(x, td_ds(td_mul(i, 16), 16), td_ds(td_mul(j, 16), 16)));
  td_store(td_at(y, td_ds(td_mul(i, 16), 16), td_ds(td_mul(j, 16), 16)), block);
}

MODE_TEST(strided, views_have_computed_shapes_and_strides) {
  int32_t *to = counting(ROWS * COLUMNS);
  td_array x = td_array_of(counting(LENGTH), TD_I32, LENGTH), y = td_array_of(to, TD_I32, ROWS * COLUMNS);
  CHECK_OK(td_call(td_kernel_of(transpose_strided),
                   td_args(td_bind("x", &x), td_bind("y", &y), td_bind("m", ROWS), td_bind("n", COLUMNS),
                           td_bind("pitch", PITCH), td_bind("offset", OFFSET)),
                   ERR));
  for (int at = 0; at < ROWS * COLUMNS; at++) CHECK_INT(to[at], OFFSET + at % ROWS * PITCH + at / ROWS);
}

static void pick_rows(td_builder *b) {
  td_ref x = td_strided(td_input(b, "x", TD_I32), td_dims(ROWS, COLUMNS), td_dims(PITCH, 1), OFFSET);
  td_val rows = td_sub(td_mul(td_arange(b, 4), 8), 1);
  td_store(td_output(b, "y", TD_I32, .shape = td_dims(4, COLUMNS)), td_load(td_at(x, rows), .other = td_number(-5)));
}

MODE_TEST(strided, what_lies_outside_the_shape_is_masked_off) {
  int32_t *to = counting(4 * COLUMNS);
  td_array x = td_array_of(counting(2 * LENGTH), TD_I32, 2 * LENGTH), y = td_array_of(to, TD_I32, 4, COLUMNS);
  CHECK_OK(td_call(td_kernel_of(pick_rows), td_args(td_bind("x", &x), td_bind("y", &y)), ERR));
  for (int at = 0; at < 4 * COLUMNS; at++) {
    int row = at / COLUMNS * 8 - 1;
    CHECK_INT(to[at], row < 0 || row >= ROWS ? -5 : OFFSET + row * PITCH + at % COLUMNS);
  }
}

static void indexed_twice(td_builder *b) {
  td_ref x = td_strided(td_input(b, "x", TD_I32), td_dims(2, 2), td_dims(2, 1), 0);
  td_print(b, "{}", td_load(td_at(td_at(x, 0), 0)));
}

static void windows_of_two_shapes(td_builder *b) {
  td_input(b, "x", TD_I32, .shape = td_dims(4));
  td_input(b, "x", TD_I32, .shape = td_dims(td_size(b, "n")));
}

TEST(strided, misuses_are_refused) {
  td_array x = td_array_of(counting(4), TD_I32, 4);
  CHECK_ERROR(td_call(td_kernel_of(indexed_twice), td_args(td_bind("x", &x)), ERR), TD_ERR_KERNEL, "strided view");
  CHECK_ERROR(td_call(td_kernel_of(windows_of_two_shapes), td_args(td_bind("x", &x)), ERR), TD_ERR_KERNEL, "shape");
}

/* The sums and the differences of an array's halves. */
static void butterfly(td_builder *b) {
  td_val half = td_floor_div(td_extent(b, "x", 0), 2), i = td_parallel(b, td_floor_div(half, 8));
  td_ref low = td_input(b, "x", TD_I32, .block = td_dims(8), .index = td_dims(i));
  td_ref high = td_input(b, "x", TD_I32, .block = td_dims(8), .index = td_dims(i), .offset = td_dims(half));
  td_ref sums = td_output(b, "y", TD_I32, .shape = td_operand_shape(b, "x"), .block = td_dims(8), .index = td_dims(i));
  td_ref differences = td_output(b, "y", TD_I32, .block = td_dims(8), .index = td_dims(i), .offset = td_dims(half));
  td_store(sums, td_add(td_load(low), td_load(high)));
  td_store(differences, td_sub(td_load(low), td_load(high)));
}

MODE_TEST(windows, an_array_may_have_several) {
  int32_t *to = counting(64);
  td_array x = td_array_of(counting(64), TD_I32, 64), y = td_array_of(to, TD_I32, 64);
  const td_arg *args = td_args(td_bind("x", &x), td_bind("y", &y));
  char *text;
  td_kernel *parsed;
  CHECK_OK(td_emit(td_kernel_of(butterfly), args, "ir", &text, ERR));
  test_defer(free, text);
  CHECK_OK(td_kernel_parse(text, strlen(text), NULL, &parsed, ERR));
  CHECK_OK(td_call(parsed, args, ERR));
  td_kernel_free(parsed);
  for (int n = 0; n < 64; n++) CHECK_INT(to[n], n < 32 ? 2 * n + 32 : -32);
}
