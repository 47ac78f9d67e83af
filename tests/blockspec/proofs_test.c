/* The proofs must succeed for the usual kernels, or those would pay for a fill or lose `out = x`. */
#include "blockspec/proofs.h"

#include "blockspec/blockspec.h"
#include "runtime/call.h"
#include "tandem.h"
#include "tests/core/tracing.h"

static const td_resolved *resolved(td_kernel *kernel, const td_arg *args) {
  td_resolved *call = test_alloc(sizeof *call);
  CHECK_OK(td_resolve(kernel, args, NULL, TD_TO_LOOK, call, ERR));
  return call;
}

static const td_resolved *planned(const char *op, const td_arg *args) {
  td_plan *plan = test_alloc(sizeof *plan);
  test_note("%s", op);
  CHECK_OK(td_operator_plan(td_operator_named(op), args, plan, ERR));
  return resolved(plan->kernel, plan->args);
}

static bool needs_zeros(const td_resolved *call) {
  uint64_t outputs;
  CHECK_OK(td_outputs_to_clear(call->instance->bound, &call->binding, &outputs, ERR));
  return outputs != 0;
}

/* With the first operand as the last. */
static bool may_run_in_place(const td_resolved *call) {
  bool may;
  CHECK_OK(
      td_may_run_in_place(call->instance->bound, &call->binding, 0, call->signature->operand_count - 1, &may, ERR));
  return may;
}

#define F16(name, ...) td_bind(name, SHAPED(TD_F16, __VA_ARGS__))

TEST(proofs, ready_ops_need_no_zeros) {
  static const int64_t sizes[] = {1, 7, 128, 1000, 70001};
  for (int i = 0; i < 25; i++) {
    int64_t m = sizes[i / 5], n = sizes[i % 5];
    CHECK(!needs_zeros(planned("gemm", td_args(F16("a", m, 96), F16("b", n, 96)))));
    CHECK(!needs_zeros(planned("gemm", td_args(F16("a", 3, m, n), F16("b", 200, n), F16("bias", 200)))));
    CHECK(!needs_zeros(planned("prelu", td_args(F16("x", 3, m, n), F16("weight", m)))));
    CHECK(!needs_zeros(planned("softmax", td_args(F16("x", m, n)))));
    CHECK(!needs_zeros(planned("softmax", td_args(F16("x", 2, m, n), td_bind("axis", 1)))));
    CHECK(!needs_zeros(planned("layer_norm", td_args(F16("x", m, n)))));
    CHECK(!needs_zeros(planned("sum", td_args(F16("x", m, n)))));
    for (int causal = 0; causal < 2; causal++)
      CHECK(!needs_zeros(planned("attention", td_args(F16("q", 2, 3, m, 64), F16("k", 2, 3, n, 64),
                                                      F16("v", 2, 3, n, 64), td_bind("causal", causal)))));
  }
}

TEST(proofs, rows_may_be_normalised_in_place) {
  for (int64_t n = 100; n < 1000000; n *= 1000) {
    CHECK(may_run_in_place(planned("softmax", td_args(F16("x", 50, n)))));
    CHECK(may_run_in_place(planned("layer_norm", td_args(F16("x", 50, n)))));
  }
}

typedef enum tiling {
  PLAIN,
  MASKED_AT_THE_EDGE,
  FLATTENED,
  GROUPED,
  INDEX_TILES,
  SPARE_POINTS,
  IN_HALVES,
  AT_THE_LAST_STEP,
  ACCUMULATED,
  TRANSPOSED,
  WITH_A_HALO,
  TOO_FEW_POINTS,
  MASKED_SHORT,
  ON_THE_DIAGONAL,
  ONE_HALF,
  IF_POSITIVE,
  ADDED_TO,
  TILING_COUNT
} tiling;

static void choose_block(td_builder *b, tiling kind, td_val blocks, td_val *i, td_val *j) {
  if (kind != FLATTENED && kind != GROUPED) {
    *i = td_parallel(b, td_add(blocks, kind == SPARE_POINTS ? 2 : -(kind == TOO_FEW_POINTS)));
    *j = kind == ON_THE_DIAGONAL ? *i : td_parallel(b, blocks);
    return;
  }
  int group = kind == GROUPED ? 3 : 1;
  td_val point = td_parallel(b, td_mul(blocks, blocks)), width = td_mul(blocks, group);
  td_val first = td_mul(td_floor_div(point, width), group), height = td_min(td_sub(blocks, first), group);
  *i = td_add(first, td_mod(td_mod(point, width), height));
  *j = td_floor_div(td_mod(point, width), height);
}

static void tiled(td_builder *b) {
  tiling kind = (tiling)td_param(b, "kind", 0);
  td_val n = td_size(b, "n"), i, j;
  choose_block(b, kind, td_cdiv(n, 8), &i, &j);
  td_val step = td_sequential(b, kind == AT_THE_LAST_STEP || kind == ACCUMULATED ? n : td_number(1));
  td_dims shape = td_dims(n, n), block = td_dims(8, 8), index = td_dims(i, j);
  td_ref x = td_input(b, "x", TD_F16, .shape = shape, .block = block,
                      .index = kind == TRANSPOSED ? td_dims(j, i) : index, .halo = td_dims(kind == WITH_A_HALO, 0));
  td_val rows = td_add(td_mul(i, 8), td_iota(b, td_dims(8, 1), 0)), tile = td_load(x);
  if (kind == INDEX_TILES) {
    td_store(td_at(td_output(b, "out", TD_F16, .shape = shape), rows, td_add(td_mul(j, 8), td_arange(b, 8))), tile);
    return;
  }
  td_ref out = td_output(b, "out", TD_F16, .shape = shape, .block = block, .index = index);
  td_val when = kind == SPARE_POINTS       ? td_lt(td_mul(i, 8), n)
                : kind == AT_THE_LAST_STEP ? td_is_last(step)
                : kind == IF_POSITIVE      ? td_gt(td_sum(tile), 0)
                                           : td_is_first(step);
  TD_WHEN(when) {
    if (kind == MASKED_AT_THE_EDGE || kind == MASKED_SHORT)
      td_store(out, tile, .mask = td_lt(rows, td_sub(n, kind == MASKED_SHORT)));
    else if (kind == IN_HALVES || kind == ONE_HALF) td_store(td_at(out, TD_ALL, td_ds(0, 4)), td_sum(tile));
    else if (kind != ADDED_TO) td_store(out, tile);
    if (kind == IN_HALVES) td_store(td_at(out, TD_ALL, td_ds(4, 4)), 0);
  }
  if (kind == ACCUMULATED || kind == ADDED_TO) td_store(out, td_add(td_load(out), tile));
}

static const td_resolved *tiled_call(tiling kind, int64_t n) {
  test_note("kind %d at size %d", kind, (int)n);
  return resolved(td_kernel_of(tiled), td_args(F16("x", n, n), td_bind("kind", (int)kind)));
}

TEST(proofs, tell_which_tilings_write_everything) {
  for (tiling kind = 0; kind < TILING_COUNT; kind++)
    for (int64_t n = 32; n < 100; n += 21) CHECK_INT(needs_zeros(tiled_call(kind, n)), kind >= TOO_FEW_POINTS);
}

TEST(proofs, tell_which_tilings_may_run_in_place) {
  for (tiling kind = 0; kind < TILING_COUNT; kind++)
    CHECK_INT(may_run_in_place(tiled_call(kind, 53)), kind != TRANSPOSED && kind != WITH_A_HALO && kind != ACCUMULATED);
}

static void one_block(td_builder *b) {
  td_val at = td_scalar(b, "at", TD_I64);
  td_ref x = td_input(b, "x", TD_F16, .block = td_dims(4), .index = td_dims(td_floor_div(at, td_extent(b, "x", 0))),
                      .halo = td_dims(td_param(b, "halo", 0)));
  td_store(td_output(b, "out", TD_F16, .shape = td_dims(4)), td_load(x));
}

static td_status check_block(int64_t extent, int64_t index, int halo) {
  td_trace trace = trace_of(one_block, td_args(F16("x", extent), td_bind("halo", halo)));
  td_binding binding = {.sizes = {extent}, .scalars = {(td_bits)(index * extent)}};
  return td_check_windows(td_bind_blocks(test_arena(), trace.ir), &binding, ERR);
}

TEST(proofs, refuse_a_block_that_misses_its_array) {
  CHECK_OK(check_block(9, 2, 0));
  CHECK_ERROR(check_block(8, 2, 0), TD_ERR_ARGUMENT, "\"x\"");
  CHECK_ERROR(check_block(8, -1, 0), TD_ERR_ARGUMENT, "proofs_test.c:");
  CHECK_OK(check_block(8, -1, 1));
  CHECK_OK(check_block(0, 1, 0));
}
