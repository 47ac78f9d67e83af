/* Each kernel here is right with `flaw` at 0 and has no finding; other values each add one fault. */
#include "tests/interp/running.h"

#define FLAW td_param(b, "flaw", 0)

/* Ragged along m, n and k, with no fill stated. */
static void ragged_product(td_builder *b) {
  td_val i = td_parallel(b, td_cdiv(td_extent(b, "a", 0), 8)), j = td_parallel(b, td_cdiv(td_extent(b, "b", 1), 8));
  td_val step = td_sequential(b, td_cdiv(td_extent(b, "a", 1), 16));
  td_ref lhs = td_input(b, "a", TD_F32, .block = td_dims(8, 16), .index = td_dims(i, step));
  td_ref rhs = td_input(b, "b", TD_F32, .block = td_dims(16, 8), .index = td_dims(step, j));
  td_ref out = td_output(b, "out", TD_F32, .block = td_dims(8, 8), .index = td_dims(i, j));
  TD_WHEN(td_is_first(step)) td_store(out, 0);
  TD_FOR(b, k, 0, 16, 4) {
    td_val left = td_exp(td_load(td_at(lhs, TD_ALL, td_ds(k, 4)))), right = td_load(td_at(rhs, td_ds(k, 4)));
    td_store(out, td_dot(left, FLAW ? td_add(right, 1) : right, .acc = td_load(out)));
  }
}

TEST(checked, padding_in_a_dot_matters_only_if_neither_factor_is_zero) {
  td_arg a = td_bind("a", noise(TD_F32, 11, 21)), b = td_bind("b", noise(TD_F32, 21, 13)),
         out = td_bind("out", zeros(TD_F32, 11, 13));
  CHECK_CLEAN(ragged_product, a, b, out);
  td_findings *findings = findings_of(td_kernel_of(ragged_product), td_args(a, b, out, td_bind("flaw", 1)), 2);
  CHECK_INT(td_findings_at(findings, 0)->kind, TD_FINDING_PADDING);
  CHECK_CONTAINS(td_findings_at(findings, 0)->message, "changes the dot");
}

/* Ragged queries and keys. Only the scores are masked. */
static void ragged_attention(td_builder *b) {
  td_val keys = td_extent(b, "k", 0);
  td_val i = td_parallel(b, td_cdiv(td_extent(b, "q", 0), 8)), j = td_sequential(b, td_cdiv(keys, 8));
  td_ref q = td_input(b, "q", TD_F32, .block = td_dims(8, 4), .index = td_dims(i, 0));
  td_ref k = td_input(b, "k", TD_F32, .block = td_dims(8, 4), .index = td_dims(j, 0));
  td_ref v = td_input(b, "v", TD_F32, .block = td_dims(8, 4), .index = td_dims(j, 0));
  td_ref out = td_output(b, "out", TD_F32, .block = td_dims(8, 4), .index = td_dims(i, 0));
  td_ref top = td_scratch(b, "top", TD_F32, .block = td_dims(8, 1)),
         total = td_scratch(b, "total", TD_F32, .block = td_dims(8, 1));
  td_ref acc = td_scratch(b, "acc", TD_F32, .block = td_dims(8, 4));
  TD_WHEN(td_is_first(j)) {
    td_store(top, -INFINITY);
    td_store(total, 0);
    td_store(acc, 0);
  }
  td_val scores = td_dot(td_load(q), td_transpose(td_load(k)));
  if (!FLAW) scores = td_select(td_lt(td_add(td_mul(j, 8), td_arange(b, 8)), keys), scores, -INFINITY);
  td_val highest = td_max(td_load(top), td_reduce_max(scores, .axes = td_axes(1), .keep_dims = true));
  td_val weights = td_exp(td_sub(scores, highest)), fade = td_exp(td_sub(td_load(top), highest));
  td_store(top, highest);
  td_store(total, td_add(td_mul(fade, td_load(total)), td_sum(weights, .axes = td_axes(1), .keep_dims = true)));
  td_store(acc, td_dot(weights, td_load(v), .acc = td_mul(fade, td_load(acc))));
  TD_WHEN(td_is_last(j)) td_store(out, td_div(td_load(acc), td_load(total)));
}

TEST(checked, attention_must_mask_its_keys_but_not_its_queries) {
  td_arg q = td_bind("q", noise(TD_F32, 11, 4)), k = td_bind("k", noise(TD_F32, 13, 4)),
         v = td_bind("v", noise(TD_F32, 13, 4));
  td_arg out = td_bind("out", zeros(TD_F32, 11, 4));
  CHECK_CLEAN(ragged_attention, q, k, v, out);
  const td_finding *finding = ONLY_FINDING(PADDING, ragged_attention, q, k, v, out, td_bind("flaw", 1));
  CHECK_STR(finding->ref, "k");
  CHECK_COORDS(finding->point, "0 1");
  CHECK_COORDS(finding->in_block, "5 0");
  CHECK_COORDS(finding->in_array, "13 0");
}

/* Lanes accumulate over the blocks, and are folded at the end. */
static void lane_by_lane(td_builder *b) {
  td_val step = td_sequential(b, td_cdiv(td_extent(b, "x", 0), 8));
  td_ref x = td_input(b, "x", TD_F32, .block = td_dims(8), .index = td_dims(step)), out = td_output(b, "out", TD_F32);
  td_ref sums = td_scratch(b, "sums", TD_F32, .block = td_dims(8)),
         tops = td_scratch(b, "tops", TD_F32, .block = td_dims(8));
  TD_WHEN(td_is_first(step)) {
    td_store(sums, 0);
    td_store(tops, -INFINITY);
  }
  td_store(sums, td_add(td_load(sums), td_mul(td_load(x), td_load(x))));
  td_store(tops, td_max(td_load(tops), td_load(x)));
  TD_WHEN(td_is_last(step)) td_store(out, td_add(td_sum(td_load(sums)), td_reduce_max(td_load(tops))));
}

TEST(checked, a_zero_in_a_maximum_is_a_finding_only_if_it_wins) {
  td_array *x = counting(TD_F32, 11);
  td_arg out = td_bind("out", zeros(TD_F32, 1));
  CHECK_CLEAN(lane_by_lane, td_bind("x", x), out);
  for (int n = 0; n < 11; n++) set_element(x, n, -1 - n);
  CHECK_CONTAINS(ONLY_FINDING(PADDING, lane_by_lane, td_bind("x", x), out)->message, "changes the maximum");
}

/* Each lane keeps its best element and where that was. */
static void running_best(td_builder *b) {
  td_val step = td_sequential(b, td_cdiv(td_extent(b, "x", 0), 8));
  td_val x = td_load(td_input(b, "x", TD_F32, .block = td_dims(8), .index = td_dims(step)));
  td_ref best = td_output(b, "best", TD_F32), where = td_output(b, "where", TD_I64);
  TD_WHEN(td_is_first(step)) {
    td_store(best, -INFINITY);
    td_store(where, 0);
  }
  td_val is_better = td_gt(x, td_load(best));
  td_store(where, td_select(is_better, step, td_load(where)));
  td_store(best, td_select(is_better, x, td_load(best)));
}

TEST(checked, padding_that_loses_a_comparison_is_no_finding) {
  td_array *x = counting(TD_F32, 11);
  td_arg best = td_bind("best", zeros(TD_F32, 8)), where = td_bind("where", zeros(TD_I64, 8));
  CHECK_CLEAN(running_best, td_bind("x", x), best, where);
  set_element(x, 5, -1);
  CHECK_COORDS(ONLY_FINDING(PADDING, running_best, td_bind("x", x), best, where)->in_array, "13");
}

static void widen_with_zeros(td_builder *b) {
  td_ref x = FLAW ? td_input(b, "x", TD_F32, .block = td_dims(8))
                  : td_input(b, "x", TD_F32, .block = td_dims(8), .fill = td_number(0));
  td_store(td_output(b, "out", TD_F32), td_load(x));
}

TEST(checked, stored_padding_needs_a_stated_fill_or_an_empty_array) {
  td_arg x = td_bind("x", noise(TD_F32, 5)), out = td_bind("out", zeros(TD_F32, 8)), flaw = td_bind("flaw", 1);
  CHECK_CLEAN(widen_with_zeros, x, out);
  CHECK_CLEAN(widen_with_zeros, td_bind("x", zeros(TD_F32, 0)), out, flaw);
  CHECK_INT(ONLY_FINDING(PADDING, widen_with_zeros, x, out, flaw)->count, 3);
}

static void histogram(td_builder *b) {
  td_val count = td_extent(b, "x", 0), i = td_parallel(b, td_cdiv(count, 8));
  td_ref x = td_input(b, "x", TD_I32, .block = td_dims(8), .index = td_dims(i));
  td_ref bins = td_output(b, "bins", TD_I32, .partial = FLAW != 2);
  td_val is_real = td_lt(td_add(td_mul(i, 8), td_arange(b, 8)), FLAW == 1 ? td_add(count, 8) : count);
  td_atomic_add(td_at(bins, td_load(x)), 1, .mask = is_real);
  if (FLAW == 3)
    TD_WHEN(td_eq(i, 1)) td_store(td_at(bins, 0), 0);
}

TEST(checked, atomics_share_an_output_that_has_its_values) {
  td_arg x = td_bind("x", counting(TD_I32, 20)), bins = td_bind("bins", zeros(TD_I32, 20));
  CHECK_CLEAN(histogram, x, bins);
  CHECK_INT(ONLY_FINDING(PADDING, histogram, x, bins, td_bind("flaw", 1))->count, 4);
  CHECK_INT(ONLY_FINDING(UNINITIALIZED, histogram, x, bins, td_bind("flaw", 2))->count, 20);
  CHECK_CONTAINS(ONLY_FINDING(RACE, histogram, x, bins, td_bind("flaw", 3))->message, "(0) atomically updates");
}

static void half_written_scratch(td_builder *b) {
  td_ref x = td_input(b, "x", TD_I32), out = td_output(b, "out", TD_I32);
  td_ref half = td_scratch(b, "half", TD_I32, .block = td_dims(8));
  td_store(td_at(half, td_ds(0, 4, 2)), 3);
  td_val is_even = td_eq(td_mod(td_arange(b, 8), 2), 0), kept = td_select(is_even, td_load(half), 1);
  if (FLAW == 1) kept = td_load(td_at(x, td_load(half)));
  if (FLAW == 2)
    TD_WHEN(td_eq(td_load(td_at(half, 5)), 0)) td_store(td_at(half, 0), 1);
  if (FLAW == 3) kept = td_concat(td_slice(kept, td_ds(0, 7)), td_slice(td_load(half), td_ds(3, 1)), 0);
  td_store(out, kept);
}

TEST(checked, unwritten_scratch_matters_only_if_it_is_used) {
  td_arg x = td_bind("x", counting(TD_I32, 8)), out = td_bind("out", zeros(TD_I32, 8));
  CHECK_CLEAN(half_written_scratch, x, out);
  const td_finding *finding = ONLY_FINDING(UNINITIALIZED, half_written_scratch, x, out, td_bind("flaw", 1));
  CHECK_CONTAINS(finding->message, "becomes an index");
  CHECK_INT(finding->count, 4);
  finding = ONLY_FINDING(UNINITIALIZED, half_written_scratch, x, out, td_bind("flaw", 2));
  CHECK_CONTAINS(finding->message, "decides a branch");
  CHECK_COORDS(finding->in_block, "5");
  finding = ONLY_FINDING(UNINITIALIZED, half_written_scratch, x, out, td_bind("flaw", 3));
  CHECK_STR(finding->ref, "half");
  CHECK_COORDS(finding->in_block, "3");
  CHECK_COORDS(finding->in_array, "none");
}

static void guarded_arithmetic(td_builder *b) {
  td_val x = td_load(td_input(b, "x", TD_I32));
  td_ref table = td_input(b, "table", TD_I32);
  td_val quotient = td_select(td_ne(x, 0), td_floor_div(100, x), 0), wrapped = td_mul(x, 0x7f4a7c15);
  td_val hashed = td_load(td_at(table, td_and(wrapped, 7)));
  td_val masked = td_load(td_at(table, td_add(x, 4)), .mask = td_lt(x, 4 + FLAW));
  td_store(td_output(b, "out", TD_I32), td_add(td_add(quotient, wrapped), td_add(hashed, masked)));
}

TEST(checked, guarded_division_hashes_and_masked_indices_are_no_findings) {
  td_arg x = td_bind("x", counting(TD_I32, 8)), table = td_bind("table", counting(TD_I32, 8)),
         out = td_bind("out", zeros(TD_I32, 8));
  CHECK_CLEAN(guarded_arithmetic, x, table, out);
  const td_finding *finding = ONLY_FINDING(INDEX_OUT_OF_RANGE, guarded_arithmetic, x, table, out, td_bind("flaw", 1));
  CHECK_CONTAINS(finding->message, "has index 8 along dimension 0, but the allowed range is 0..7");
}

static void offsets_from_lengths(td_builder *b) {
  td_val lengths = td_cast(td_load(td_input(b, "lengths", TD_I32)), FLAW ? TD_I32 : TD_I64);
  td_val at = FLAW == 2 ? td_sum(lengths) : FLAW == 3 ? td_prod(lengths) : td_cumsum(lengths, 0);
  td_store(td_output(b, "out", TD_F32), td_load(td_at(td_input(b, "ring", TD_F32), td_mod(at, 7))));
}

static void squared_grid(td_builder *b) {
  td_val side = td_scalar(b, "side", TD_I32);
  td_parallel(b, td_mul(side, side));
}

TEST(checked, totals_and_extents_overflow_too) {
  td_array *lengths = zeros(TD_I32, 4);
  td_arg given = td_bind("lengths", lengths), ring = td_bind("ring", zeros(TD_F32, 7)),
         out = td_bind("out", zeros(TD_F32, 4));
  for (int n = 0; n < 4; n++) set_element(lengths, n, 200);
  for (int flaw = 1; flaw <= 3; flaw++) CHECK_CLEAN(offsets_from_lengths, given, ring, out, td_bind("flaw", flaw));
  for (int n = 0; n < 4; n++) set_element(lengths, n, 1e9);
  CHECK_CLEAN(offsets_from_lengths, given, ring, out);
  const td_finding *finding = ONLY_FINDING(INDEX_OVERFLOW, offsets_from_lengths, given, ring, out, td_bind("flaw", 1));
  CHECK_CONTAINS(finding->message, "a sum does not fit in i32");
  CHECK_COORDS(finding->in_block, "2");
  CHECK_INT(finding->count, 2);
  CHECK_CONTAINS(ONLY_FINDING(INDEX_OVERFLOW, offsets_from_lengths, given, ring, out, td_bind("flaw", 2))->message,
                 "a sum");
  CHECK_CONTAINS(ONLY_FINDING(INDEX_OVERFLOW, offsets_from_lengths, given, ring, out, td_bind("flaw", 3))->message,
                 "a product");
  CHECK_CLEAN(squared_grid, td_bind("side", 3));
  CHECK_INT(ONLY_FINDING(INDEX_OVERFLOW, squared_grid, td_bind("side", 65537))->count, 1);
}

static void swaps(td_builder *b) {
  td_ref flag = td_output(b, "flag", TD_I32, .partial = FLAW != 1), out = td_output(b, "out", TD_I32);
  td_ref cell = td_var(b, "cell", 0), expected = td_scratch(b, "expected", TD_I32);
  td_val old;
  td_atomic_exchange(flag, 1, .old = &old);
  if (FLAW != 2) td_store(expected, 0);
  td_atomic_cas(cell, td_load(expected), 5);
  td_store(out, td_add(old, td_load(cell)));
}

TEST(checked, an_atomic_reads_what_it_returns_and_what_it_expects) {
  td_arg flag = td_bind("flag", zeros(TD_I32, 1)), out = td_bind("out", zeros(TD_I32, 1));
  CHECK_CLEAN(swaps, flag, out);
  CHECK_CONTAINS(ONLY_FINDING(UNINITIALIZED, swaps, flag, out, td_bind("flaw", 1))->message, "\"flag\" is read");
  CHECK_STR(ONLY_FINDING(UNINITIALIZED, swaps, flag, out, td_bind("flaw", 2))->ref, "expected");
}

static void last_block_moved_back(td_builder *b) {
  td_val i = td_parallel(b, td_cdiv(td_extent(b, "x", 0), 64));
  td_ref x = td_input(b, "x", TD_I64, .block = td_dims(64), .index = td_dims(i), .move_inside = td_axes(0));
  td_ref out = td_output(b, "out", TD_I64, .block = td_dims(64), .index = td_dims(i), .move_inside = td_axes(0));
  td_store(out, FLAW ? td_add(td_load(x), i) : td_load(x));
}

TEST(checked, blocks_that_moved_inside_may_store_only_equal_values) {
  td_arg x = td_bind("x", counting(TD_I64, 200)), out = td_bind("out", zeros(TD_I64, 200));
  CHECK_CLEAN(last_block_moved_back, x, out);
  const td_finding *finding = ONLY_FINDING(RACE, last_block_moved_back, x, out, td_bind("flaw", 1));
  CHECK_COORDS(finding->in_array, "136");
  CHECK_INT(finding->count, 56);
}

static void copy_whole(td_builder *b) { td_store(td_output(b, "out", TD_F32), td_load(td_input(b, "x", TD_F32))); }

TEST(checked, views_overlap_only_if_they_share_a_byte) {
  td_array even = *counting(TD_F32, 16), odd;
  even.shape[0] = 8;
  even.strides[0] = 2;
  odd = even;
  odd.offset = sizeof(float);
  CHECK_CLEAN(copy_whole, td_bind("x", &even), td_bind("out", &odd));
  odd.strides[0] = 1;
  CHECK_INT(ONLY_FINDING(OVERLAP, copy_whole, td_bind("x", &even), td_bind("out", &odd))->count, 4);
}

/* Every point reads the cell, and one of them also writes it. */
static void one_writer(td_builder *b) {
  td_val i = td_parallel(b, 50);
  td_sequential(b, 2);
  td_ref cell = td_output(b, "cell", TD_I64, .partial = true);
  td_store(td_output(b, "out", TD_I64, .block = td_dims(1), .index = td_dims(i)), td_load(cell));
  TD_WHEN(td_eq(i, td_size(b, "writer"))) td_store(cell, i);
}

TEST(checked, the_earliest_race_is_found_on_any_number_of_threads) {
  td_arg cell = td_bind("cell", zeros(TD_I64, 1)), out = td_bind("out", zeros(TD_I64, 50));
  for (int threads = 1; threads <= 7; threads++)
    for (int writer = 0; writer < 50; writer += 49) {
      test_note("%d threads, writer %d", threads, writer);
      const td_finding *race = td_findings_at(
          findings_of(td_kernel_of(one_writer), td_args(cell, out, td_bind("writer", writer)), threads), 0);
      CHECK(race && race->kind == TD_FINDING_RACE);
      CHECK_COORDS(race->point, writer ? "49 -1" : "1 -1");
      CHECK_COORDS(race->other_point, "0 -1");
    }
}

static void wild_indices(td_builder *b) {
  /* With the grid's index in it, since a call is refused if a scalar alone misplaces a window. */
  td_val at = td_add(td_scalar(b, "at", TD_I64), td_parallel(b, 1));
  td_ref x = td_input(b, "x", TD_I32, .block = td_dims(4, 4), .offset = td_dims(at, at));
  td_ref staged =
      td_input(b, "staged", TD_I32, .block = td_dims(4, 4), .index = td_dims(at, 0), .transforms = {td_tile(2, 2)});
  td_ref out = td_output(b, "out", TD_I32, .partial = true),
         scratch = td_scratch(b, "s", TD_I32, .block = td_dims(4, 4));
  td_val rows = td_add(td_mul(td_arange(b, 4), at), at), sum = td_add(td_load(x), td_load(td_at(staged, rows)));
  td_store(td_at(scratch, td_ds(at, 4, 3)), sum);
  td_store(td_at(out, td_ds(at, 4, 1000), td_ds(at, 4)), td_load(td_at(scratch, rows)));
  td_atomic_add(td_at(out, rows, rows), 1);
}

TEST(checked, wild_indices_are_reported_and_touch_nothing) {
  static const int64_t wild[] = {INT64_MIN, INT64_MIN + 1, -(1ll << 62), -(1ll << 32),  -5000,
                                 1 << 30,   1ll << 61,     1ll << 62,    INT64_MAX - 2, INT64_MAX};
  for (size_t n = 0; n < sizeof wild / sizeof *wild; n++) {
    test_note("%lld", (long long)wild[n]);
    td_arg x = td_bind("x", counting(TD_I32, 4, 4)), staged = td_bind("staged", counting(TD_I32, 4, 4));
    td_array *out = zeros(TD_I32, 4, 4);
    RUN(wild_indices, x, staged, td_bind("out", out), td_bind("at", wild[n]));
    int32_t wanted[4][4] = {{0}};
    for (uint64_t multiple = 1; multiple <= 4; multiple++) {
      uint64_t row = multiple * (uint64_t)wild[n]; /* some wrap back into the array */
      if (row < 4) wanted[row][row]++;
    }
    CHECK_BYTES(out->data, wanted, sizeof wanted);
    CHECK(findings_of(td_kernel_of(wild_indices), td_args(x, staged, td_bind("out", out), td_bind("at", wild[n])), 1));
  }
}

static void long_ragged_loop(td_builder *b) {
  td_ref x = td_input(b, "x", TD_F32, .block = td_dims(4)), out = td_output(b, "out", TD_F32);
  TD_FOR(b, n, 0, 10000) td_store(out, td_sum(td_add(td_load(x), td_cast(td_eq(n, 9999), TD_F32))));
}

TEST(checked, a_fault_late_in_a_long_loop_keeps_its_cause) {
  const td_finding *finding =
      ONLY_FINDING(PADDING, long_ragged_loop, td_bind("x", noise(TD_F32, 3)), td_bind("out", zeros(TD_F32, 1)));
  CHECK_COORDS(finding->in_array, "3");
  CHECK_INT(finding->count, 1);
}

static void stepping(td_builder *b) {
  td_ref out = td_output(b, "out", TD_I64);
  td_store(out, 0);
  TD_FOR(b, n, 0, td_scalar(b, "end", TD_I64), td_scalar(b, "step", TD_I64)) td_store(out, td_add(td_load(out), n));
}

TEST(checked, a_step_below_one_fails_in_both_modes_unless_the_loop_is_from_n_to_n) {
  td_arg out = td_bind("out", zeros(TD_I64, 1));
  CHECK_CLEAN(stepping, out, td_bind("end", 9), td_bind("step", 1));
  CHECK_CLEAN(stepping, out, td_bind("end", -9), td_bind("step", 2));
  CHECK_CLEAN(stepping, out, td_bind("end", 0), td_bind("step", 0));
  for (int end = -9; end <= 9; end += 18)
    for (int step = -3; step <= 0; step += 3) {
      const td_arg *args = td_args(out, td_bind("end", end), td_bind("step", step));
      CHECK_CONTAINS(only_finding(td_kernel_of(stepping), args, TD_FINDING_LOOP_STEP)->source, "TD_FOR");
      CHECK_ERROR(td_call(td_kernel_of(stepping), args, ERR, .on = device_named("interp")), TD_ERR_FINDING,
                  "loop-step");
    }
}
