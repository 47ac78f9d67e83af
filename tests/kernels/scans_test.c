/* Scans and reductions by a function, sorts, and the ops that move elements. python/tests/test_scans.py has more
 * shapes. */
#include "tests/kernels/harness.h"

/* Writes one number after another, in the base that `user` points at. */
static td_tuple append_digits(td_tuple first, td_tuple second, const void *user) {
  td_val scale = td_mul(second.at[1], *(const int *)user);
  return td_tuple(td_fma(first.at[0], scale, second.at[0]), td_mul(first.at[1], scale));
}

static void read_digits(td_builder *b) {
  static const int base = 10;
  td_val x = WHOLE_INPUT(b, "x");
  td_tuple digits = td_tuple(x, td_full(b, TD_F32, td_shape_of(x), 1));
  WHOLE_OUTPUT(b, "forward", td_associative_scan(append_digits, digits, 0, .user = &base).at[0]);
  WHOLE_OUTPUT(b, "backward", td_associative_scan(append_digits, digits, -1, .reverse = true, .user = &base).at[0]);
  WHOLE_OUTPUT(b, "all", td_reduce(append_digits, digits, 0, .user = &base).at[0]);
}

MODE_TEST(scan, by_a_function_that_does_not_commute) {
  td_array *x = VALUES(ARRAY(TD_F32, 5), 3, 1, 4, 1, 5), *forward = LIKE(x, TD_F32), *backward = LIKE(x, TD_F32);
  td_array *all = SCALAR(TD_F32);
  RUN(read_digits, BIND(x), BIND(forward), BIND(backward), BIND(all));
  EXPECT_VALUES(forward, 3, 31, 314, 3141, 31415);
  EXPECT_VALUES(backward, 51413, 5141, 514, 51, 5);
  EXPECT_VALUES(all, 31415);
}

static void sort_each_way(td_builder *b) {
  td_val x = WHOLE_INPUT(b, "x");
  td_tuple best = td_top_k(x, 3, 0);
  WHOLE_OUTPUT(b, "sorted", td_sort(x, 0, TD_ASCENDING));
  WHOLE_OUTPUT(b, "order", td_argsort(x, 0, TD_DESCENDING));
  WHOLE_OUTPUT(b, "values", best.at[0]);
  WHOLE_OUTPUT(b, "places", best.at[1]);
}

MODE_TEST(sort, is_stable_with_nan_on_top) {
  td_array *x = VALUES(ARRAY(TD_F16, 7), 2, INFINITY, -INFINITY, NAN, 2, -1, NAN), *sorted = LIKE(x, TD_F16);
  td_array *order = LIKE(x, TD_I64), *values = ARRAY(TD_F16, 3), *places = ARRAY(TD_I64, 3);
  RUN(sort_each_way, BIND(x), BIND(sorted), BIND(order), BIND(values), BIND(places));
  EXPECT_VALUES(sorted, -INFINITY, -1, 2, 2, INFINITY, NAN, NAN);
  EXPECT_VALUES(order, 3, 6, 1, 0, 4, 5, 2);
  EXPECT_VALUES(values, NAN, NAN, INFINITY);
  EXPECT_VALUES(places, 3, 6, 1);
}

static void move_elements(td_builder *b) {
  td_val x = WHOLE_INPUT(b, "x");
  td_tuple halves = td_split(x, 2, -1);
  td_val rows[] = {
      td_flip(x, TD_ALL_AXES),
      td_roll(x, -1, 1),
      td_take_along_axis(x, td_neg(td_cast(td_tril(x, 1), TD_I32)), 1),
      td_triu(x, 2),
      td_concat(td_slice(x, TD_ALL, td_ds(3, 2, -2)), td_einsum("ij,kj->ki", halves.at[0], halves.at[1]), 1),
      td_cast(td_cast_saturating(td_mul(x, 128), TD_E4M3), TD_F32)};
  td_ref out = td_output(b, "out", TD_F32);
  for (int n = 0; n < 6; n++) td_store(td_at(out, n), rows[n]);
}

MODE_TEST(shapes, move_as_in_numpy) {
  td_array *x = VALUES(ARRAY(TD_F32, 2, 4), 1, 2, 3, 4, 3, 4, 2, 1), *out = ARRAY(TD_F32, 6, 2, 4);
  RUN(move_elements, BIND(x), BIND(out));
  /* clang-format off */
  EXPECT_VALUES(out,
                1, 2, 4, 3,          4, 3, 2, 1,
                2, 3, 4, 1,          4, 2, 1, 3,
                4, 3, 1, 1,          4, 3, 2, 3,
                0, 0, 3, 4,          0, 0, 0, 1,
                4, 2, 11, 25,        1, 4, 4, 10,
                128, 256, 384, 448,  384, 448, 256, 128);
  /* clang-format on */
}
