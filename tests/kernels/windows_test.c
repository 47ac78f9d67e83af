/* Block specs and the arrays under them. The recorded Pallas cases cover many more index maps. */
#include "tests/kernels/harness.h"

static void blur(td_builder *b) {
  td_val i = td_parallel(b, td_cdiv(td_extent(b, "x", 0), 8)), j = td_parallel(b, td_cdiv(td_extent(b, "x", 1), 32));
  td_ref x = td_input(b, "x", TD_F16, .block = td_dims(10, 34), .offset = td_dims(td_mul(i, 8), td_mul(j, 32)),
                      .halo = td_dims(1, 1), .fill = td_number(-100));
  td_val sum = td_full(b, TD_F16, TD_NO_DIMS, 0);
  for (int n = 0; n < 9; n++) sum = td_add(sum, td_load(td_at(x, td_ds(n / 3, 8), td_ds(n % 3, 32))));
  td_store(td_output(b, "out", TD_F16, .block = td_dims(8, 32), .index = td_dims(i, j)), sum);
}

static double neighbourhood(const td_array *x, int64_t i, int64_t j) {
  double sum = 0;
  for (int64_t r = i - 1; r <= i + 1; r++)
    for (int64_t c = j - 1; c <= j + 1; c++)
      sum += r < 0 || c < 0 || r >= x->shape[0] || c >= x->shape[1] ? -100 : AT(x, r, c);
  return sum;
}

MODE_TEST(windows, halo_with_a_fill) {
  td_array *x = ARRAY(TD_F16, 21, 72), *out = LIKE(x, TD_F16);
  for (int k = 0; k < 21 * 72; k++) set_element(x, k, (double)test_random_int(0, 99));
  RUN(blur, BIND(x), BIND(out));
  EXPECT_EACH(out, neighbourhood(x, k / 72, k % 72));
}

static void move_rows_inside(td_builder *b) {
  td_val i = td_parallel(b, td_cdiv(td_extent(b, "x", 0), 4)), j = td_parallel(b, 2);
  td_dims block = td_dims(4, 4), index = td_dims(i, j);
  td_ref x = td_input(b, "x", TD_I32, .block = block, .index = index, .fill = td_number(-1), .move_inside = td_axes(0));
  td_store(td_output(b, "out", TD_I32, .block = block, .index = index, .move_inside = td_axes(0)), td_load(x));
  td_dims corners = td_dims(TD_SQUEEZED, TD_SQUEEZED, 2);
  td_ref seen = td_output(b, "seen", TD_I32, .block = corners, .index = td_dims(i, j, 0));
  td_store(td_at(seen, 0), td_load(td_at(x, 0, 0)));
  td_store(td_at(seen, 1), td_load(td_at(x, 3, 3)));
}

MODE_TEST(windows, last_block_moves_inside_along_one_axis) {
  td_array *x = COUNTING(ARRAY(TD_I32, 6, 7)), *out = LIKE(x, TD_I32), *seen = ARRAY(TD_I32, 2, 2, 2);
  RUN(move_rows_inside, BIND(x), BIND(out), BIND(seen));
  EXPECT_EACH(out, (double)k);
  EXPECT_VALUES(seen, 0, 24, 4, -1, 14, 38, 18, -1);

  x = COUNTING(ARRAY(TD_I32, 3, 7)), out = LIKE(x, TD_I32), seen = ARRAY(TD_I32, 1, 2, 2);
  RUN(move_rows_inside, BIND(x), BIND(out), BIND(seen));
  EXPECT_EACH(out, (double)k);
  EXPECT_VALUES(seen, 0, -1, 4, -1);
}

/* Sums the pages of each sequence: both the number of steps and the block come from tables. */
static void sum_pages(td_builder *b) {
  td_val i = td_parallel(b, td_extent(b, "counts", 0));
  td_val count = td_load(td_at(td_input(b, "counts", TD_I32), i)), step = td_sequential(b, count);
  td_val page = td_load(td_at(td_input(b, "table", TD_I16), i, step));
  td_ref pages = td_input(b, "pages", TD_F32, .block = td_dims(TD_SQUEEZED, 16, 32), .index = td_dims(page, 0, 0));
  td_ref out =
      td_output(b, "out", TD_F32, .block = td_dims(TD_SQUEEZED, 16, 32), .index = td_dims(i, 0, 0), .partial = true);
  TD_WHEN(td_is_first(step)) td_store(out, 0);
  td_store(out, td_add(td_load(out), td_load(pages)));
}

MODE_TEST(windows, pages_from_a_table) {
  td_array *counts = VALUES(ARRAY(TD_I32, 4), 3, 0, 9, 1), *table = UNIFORM(ARRAY(TD_I16, 4, 9), 0, 6);
  td_array *pages = COUNTING(ARRAY(TD_F32, 7, 16, 32)), *out = CONSTANT(ARRAY(TD_F32, 4, 16, 32), -5);
  RUN(sum_pages, BIND(counts), BIND(table), BIND(pages), BIND(out));
  double first[4] = {0};
  for (int i = 0; i < 4; i++)
    for (int step = 0; step < AT(counts, i); step++) first[i] += 512 * AT(table, i, step);
  EXPECT_EACH(out, k / 512 == 1 ? -5 : first[k / 512] + AT(counts, k / 512) * (double)(k % 512));
}

static void revisit(td_builder *b) {
  td_val step = td_sequential(b, td_extent(b, "x", 0));
  td_ref x = td_input(b, "x", TD_I32, .block = td_dims(TD_SQUEEZED, 256), .index = td_dims(step, 0));
  td_input(b, "before", TD_I32);
  td_ref out = td_output(b, "out", TD_I32, .block = td_dims(256), .offset = td_dims(td_mul(td_mod(step, 3), 100)),
                         .alias = "before");
  td_store(out, td_add(td_mul(td_load(out), 2), td_load(x)));
}

MODE_TEST(windows, overlapping_outputs_revisited_out_of_turn) {
  td_array *x = UNIFORM(ARRAY(TD_I32, 8, 256), 0, 99), *out = COUNTING(ARRAY(TD_I32, 500));
  double *wanted = harness_doubles(out);
  RUN(revisit, BIND(x), td_bind("before", out), BIND(out));
  for (int step = 0; step < 8; step++)
    for (int n = 0; n < 256; n++) wanted[step % 3 * 100 + n] = 2 * wanted[step % 3 * 100 + n] + AT(x, step, n);
  EXPECT_EACH(out, wanted[k]);
}

/* Each step reads, as an input, the row that the step before stored: it must not be fetched ahead. */
static void carry_down(td_builder *b) {
  td_val step = td_sequential(b, td_sub(td_extent(b, "x", 0), 1));
  td_ref x = td_input(b, "x", TD_F32, .block = td_dims(1, 512), .index = td_dims(step, 0));
  td_ref out =
      td_output(b, "out", TD_F32, .block = td_dims(1, 512), .index = td_dims(td_add(step, 1), 0), .alias = "x");
  td_store(out, td_add(td_load(x), 1));
}

MODE_TEST(windows, an_input_sees_stores_to_its_alias) {
  td_array *x = COUNTING(ARRAY(TD_F32, 12, 512));
  RUN(carry_down, BIND(x), td_bind("out", x));
  EXPECT_EACH(x, (double)(k % 512 + k / 512));
}

/* One grid axis for each of the array's, in blocks of 2 but for the last. */
static void double_in_blocks(td_builder *b) {
  td_dims shape = td_operand_shape(b, "x"), block = shape, index = shape;
  for (int d = 0; d < shape.count; d++) {
    block.at[d] = td_number(d + 1 < shape.count ? 2 : 24);
    index.at[d] = td_parallel(b, td_cdiv(shape.at[d], block.at[d]));
  }
  td_val x = td_load(td_input(b, "x", TD_NO_DTYPE, .block = block, .index = index));
  td_store(td_output(b, "out", td_dtype_of(x), .shape = shape, .block = block, .index = index), td_add(x, x));
}

static void check_doubling(td_array *x, array_layout layout) {
  td_array *out = harness_array(x->dtype, layout, x->rank, x->shape);
  RUN(double_in_blocks, td_bind("x", UNIFORM(x, 0, 60)), BIND(out));
  EXPECT_EACH(out, 2 * get_element(x, k));
}

MODE_TEST(arrays, of_rank_0_to_8) {
  static const int64_t shape[] = {3, 1, 2, 3, 2, 1, 3, 27};
  for (int rank = 0; rank <= TD_MAX_RANK; rank++) {
    test_note("rank %d", rank);
    check_doubling(harness_array(TD_F16, DENSE, rank, shape + TD_MAX_RANK - rank), DENSE);
  }
}

MODE_TEST(arrays, of_every_layout) {
  for (array_layout layout = DENSE; layout < LAYOUT_COUNT; layout++) {
    test_note("layout %d", layout);
    check_doubling(LAID_OUT(layout, TD_I8, 3, 5, 53), (layout + 1) % LAYOUT_COUNT);
  }
}

MODE_TEST(arrays, that_are_empty) {
  check_doubling(ARRAY(TD_F32, 0, 5), DENSE);
  check_doubling(ARRAY(TD_F32, 5, 0), DENSE);
}

static void far_ends(td_builder *b) {
  td_ref x = td_input(b, "x", TD_I32);
  td_val last = td_sub(td_extent(b, "x", 0), 1);
  WHOLE_OUTPUT(b, "out", td_add(td_load(td_at(x, last)), td_load(td_at(x, td_floor_div(last, 2)))));
  WHOLE_OUTPUT(b, "middle", td_floor_div(last, 2));
}

MODE_TEST(arrays, with_an_extent_past_32_bits) {
  td_array *x = VIEW(VALUES(ARRAY(TD_I32, 3), 4, 5, 6), 0, LIST(INT64_C(1) << 40, 3), LIST(0, 1));
  td_array *out = ARRAY(TD_I32, 3), *middle = SCALAR(TD_I64);
  RUN(far_ends, BIND(x), BIND(out), BIND(middle));
  EXPECT_VALUES(out, 8, 10, 12);
  EXPECT_VALUES(middle, 0x1p39 - 1);
}
