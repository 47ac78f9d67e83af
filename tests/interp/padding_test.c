/* Padding in atomics and in means, and windows outside their arrays. */
#include <math.h>

#include "tests/interp/running.h"

#define FLAW td_param(b, "flaw", 0)

static td_array *holding(td_dtype dtype, int64_t count, double value) {
  td_array *array = zeros(dtype, count);
  for (int64_t n = 0; n < count; n++) set_element(array, n, value);
  return array;
}

/* The blocks come last first, so the padding leads until a later point overtakes it. */
static void greatest(td_builder *b) {
  td_val blocks = td_cdiv(td_extent(b, "x", 0), 8), i = td_parallel(b, blocks);
  td_ref x = td_input(b, "x", TD_F32, .block = td_dims(8), .index = td_dims(td_sub(td_sub(blocks, 1), i)));
  td_atomic_max(td_at(td_output(b, "out", TD_F32, .partial = true), td_mul(td_arange(b, 8), 0)), td_load(x));
}

static void least_in_scratch(td_builder *b) {
  td_ref x = td_input(b, "x", TD_I32, .block = td_dims(8), .offset = td_dims(-2));
  td_ref least = td_scratch(b, "least", TD_I32, .block = td_dims(1));
  td_store(least, 100);
  td_atomic_min(td_at(least, td_mul(td_arange(b, 8), 0)), td_load(x));
  td_store(td_output(b, "out", TD_I32), td_load(least));
}

TEST(padding, in_an_atomic_maximum_matters_only_if_it_wins_in_the_end) {
  td_array *x = holding(TD_F32, 19, -1);
  const td_finding *finding = ONLY_FINDING(PADDING, greatest, td_bind("x", x), td_bind("out", holding(TD_F32, 1, -9)));
  CHECK_COORDS(finding->in_array, "19");
  CHECK_COORDS(finding->point, "0");
  CHECK_CLEAN(greatest, td_bind("x", x), td_bind("out", holding(TD_F32, 1, 0)));
  for (int at = 0; at < 19; at += 9)
    for (int winner = 0; winner <= 1; winner++) {
      set_element(x, at, winner);
      CHECK_CLEAN(greatest, td_bind("x", x), td_bind("out", holding(TD_F32, 1, -INFINITY)));
      set_element(x, at, -1);
    }
}

TEST(padding, in_an_atomic_on_scratch_likewise) {
  td_array *x = holding(TD_I32, 9, 5);
  td_arg out = td_bind("out", zeros(TD_I32, 1));
  CHECK_COORDS(ONLY_FINDING(PADDING, least_in_scratch, td_bind("x", x), out)->in_array, "-2");
  set_element(x, 3, -1);
  CHECK_CLEAN(least_in_scratch, td_bind("x", x), out);
}

static void mean(td_builder *b) {
  td_val length = td_extent(b, "x", 0), blocks = td_cdiv(length, 8), step = td_sequential(b, blocks);
  td_ref x = td_input(b, "x", TD_F32, .block = td_dims(8), .index = td_dims(step));
  td_ref out = td_output(b, "out", TD_F32), total = td_scratch(b, "total", TD_F32);
  TD_WHEN(td_is_first(step)) td_store(total, 0);
  td_store(total, td_add(td_load(total), td_sum(td_load(x))));
  td_val count = td_cast(FLAW == 1 ? td_mul(blocks, 8) : length, TD_F32);
  TD_WHEN(td_is_last(step)) td_store(out, FLAW == 2 ? td_mul(td_load(total), 0.125) : td_div(td_load(total), count));
}

TEST(padding, counts_in_a_mean_unless_the_divisor_is_the_true_length) {
  td_arg out = td_bind("out", zeros(TD_F32, 1));
  for (int length = 5; length <= 21; length += 8) {
    td_arg x = td_bind("x", holding(TD_F32, length, 1));
    CHECK_CLEAN(mean, x, out);
    for (int flaw = 1; flaw <= 2; flaw++)
      CHECK_INT(ONLY_FINDING(PADDING, mean, x, out, td_bind("flaw", flaw))->in_array.at[0], length);
  }
  CHECK_CLEAN(mean, td_bind("x", holding(TD_F32, 16, 1)), out, td_bind("flaw", 1));
}

static void next_block(td_builder *b) {
  td_val i = td_parallel(b, 2), next = td_add(i, 1);
  td_ref x = FLAW == 1 ? td_input(b, "x", TD_I32, .block = td_dims(4), .index = td_dims(next))
                       : td_input(b, "x", TD_I32, .block = td_dims(4), .index = td_dims(next), .fill = td_number(-1));
  td_store(td_output(b, "out", TD_I32, .block = td_dims(4), .index = td_dims(i)),
           td_load(td_at(x, td_add(td_arange(b, 4), td_mul(i, FLAW == 2)))));
}

TEST(padding, a_window_may_miss_its_array_if_it_has_a_fill) {
  td_array *out = zeros(TD_I32, 8);
  td_arg x = td_bind("x", counting(TD_I32, 8));
  CHECK_CLEAN(next_block, x, td_bind("out", out));
  CHECK_BYTES(out->data, ((int32_t[]){4, 5, 6, 7, -1, -1, -1, -1}), bytes_of(out));
  ONLY_FINDING(WINDOW_OUT_OF_RANGE, next_block, x, td_bind("out", out), td_bind("flaw", 1));
  ONLY_FINDING(INDEX_OUT_OF_RANGE, next_block, x, td_bind("out", out), td_bind("flaw", 2));
}
