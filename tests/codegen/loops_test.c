/* Variations on a GEMM's loop: what the scheduler makes of each, and what `explain` says of it. */
#include "core/base/integer.h"
#include "tests/codegen/generated.h"

enum { SIDE = 128, DEPTH = 64 };

typedef enum variation {
  PLAIN,
  HALVES,       /* the epilogue multiplies the sums' two halves */
  MOVING_HALF,  /* it reads a half that depends on the task */
  SHARED,       /* two dots take one block of a */
  TWO_STORAGES, /* two windows of one block ask for different swizzles */
  SCALED,
  WIDENED,
  MASKED,
  GATHERED,
  WRITTEN, /* the kernel also writes what it multiplies */
  SQUARED, /* a step needs the sums of its only dot */
  ROW_MAX,
  NO_DOT,
  VARIATIONS
} variation;

static td_val left_operand(td_builder *b, variation v, td_val i, td_val step) {
  td_val rows = td_add(td_mul(i, SIDE), td_iota(b, td_dims(SIDE), 0));
  if (v == WRITTEN) {
    td_input(b, "a", TD_F16, .block = td_dims(SIDE, DEPTH), .index = td_dims(i, step));
    td_ref own = td_output(b, "own", TD_F16, .shape = td_operand_shape(b, "a"), .alias = "a",
                           .block = td_dims(SIDE, DEPTH), .index = td_dims(i, step));
    td_val x = td_load(own);
    td_store(own, td_neg(x));
    return x;
  }
  td_ref a = td_input(b, "a", TD_F16, .block = td_dims(TD_WHOLE, DEPTH), .index = td_dims(0, step));
  if (v == GATHERED) return td_load(td_at(a, td_mod(td_mul(rows, rows), td_extent(b, "a", 0)), TD_ALL));
  td_ref block = td_at(a, td_ds(td_mul(i, SIDE), SIDE), TD_ALL);
  if (v != MASKED) return td_load(block);
  return td_load(block, .mask = td_lt(td_reshape(rows, td_dims(SIDE, 1)), 4000), .other = td_number(0));
}

static td_val next_sums(td_builder *b, variation v, td_val sums, td_val x, td_val step) {
  td_val w =
      td_cast(td_load(td_input(b, "w", TD_NO_DTYPE, .block = td_dims(SIDE, DEPTH), .index = td_dims(0, step))), TD_F16);
  switch (v) {
  case NO_DOT: return td_add(sums, td_sum(td_cast(td_mul(x, w), TD_F32), .axes = td_axes(1), .keep_dims = true));
  case SQUARED: sums = td_dot(x, td_transpose(w), .acc = sums); return td_mul(sums, sums);
  case SHARED: return td_add(td_dot(x, td_transpose(w), .acc = sums), td_dot(x, td_transpose(x)));
  case TWO_STORAGES: {
    td_ref narrow = td_input(b, "w", TD_F16, .block = td_dims(SIDE, DEPTH), .index = td_dims(0, step),
                             .transforms = {td_tile(8, 16), td_swizzle(32)});
    td_ref wide = td_input(b, "w", TD_F16, .block = td_dims(SIDE, DEPTH), .index = td_dims(0, step),
                           .transforms = {td_tile(8, 64), td_swizzle(128)});
    return td_dot(x, td_transpose(td_load(wide)), .acc = td_dot(x, td_transpose(td_load(narrow)), .acc = sums));
  }
  case SCALED: {
    td_ref scale = td_input(b, "scale", TD_F32, .block = td_dims(SIDE, 1), .index = td_dims(0, step));
    return td_add(sums, td_mul(td_dot(x, td_transpose(w)), td_load(scale)));
  }
  default: return td_dot(x, td_transpose(w), .acc = sums);
  }
}

static td_val epilogue(variation v, td_ref sums, td_val i) {
  td_val left = td_load(td_at(sums, TD_ALL, td_ds(0, SIDE / 2)));
  if (v == HALVES) return td_mul(left, td_load(td_at(sums, TD_ALL, td_ds(SIDE / 2, SIDE / 2))));
  if (v == MOVING_HALF) return td_load(td_at(sums, TD_ALL, td_ds(td_mod(i, SIDE / 2), SIDE / 2)));
  if (v == ROW_MAX) return td_sub(td_load(sums), td_reduce_max(td_load(sums), .axes = td_axes(1), .keep_dims = true));
  return td_load(sums);
}

static void varied_gemm(td_builder *b) {
  variation v = (variation)td_param(b, "variation", PLAIN);
  int width = v == HALVES || v == MOVING_HALF ? SIDE / 2 : SIDE;
  td_val i = td_parallel(b, td_cdiv(td_extent(b, "a", 0), SIDE));
  td_val step = td_sequential(b, td_cdiv(td_extent(b, "a", 1), DEPTH));
  td_ref out = td_output(b, "out", TD_F32, .shape = td_dims(td_extent(b, "a", 0), width), .block = td_dims(SIDE, width),
                         .index = td_dims(i, 0));
  td_ref sums = td_scratch(b, "sums", TD_F32, .block = td_dims(SIDE, SIDE));
  TD_WHEN(td_is_first(step)) td_store(sums, 1);
  td_store(sums, next_sums(b, v, td_load(sums), left_operand(b, v, i, step), step));
  TD_WHEN(td_is_last(step)) td_store(out, epilogue(v, sums, i));
}

static const td_program *program_of(variation v) {
  td_array a = td_array_of(NULL, TD_F16, 65536, 4096), w = td_array_of(NULL, v == WIDENED ? TD_I8 : TD_F16, SIDE, 4096);
  td_array scale = td_array_of(NULL, TD_F32, SIDE, 4096 / DEPTH);
  if (v == SCALED)
    return GENERATED(
        varied_gemm,
        td_args(td_bind("a", &a), td_bind("w", &w), td_bind("scale", &scale), td_bind("variation", (int)v)), "sm_90a");
  return GENERATED(varied_gemm, td_args(td_bind("a", &a), td_bind("w", &w), td_bind("variation", (int)v)), "sm_90a");
}

TEST(loops, each_has_its_bound_named) {
  for (variation v = PLAIN; v < VARIATIONS; v++)
    CHECK_MSG(remarks(program_of(v), TD_REMARK_LOOP) > 0, "variation %d", (int)v);
}

TEST(loops, keep_the_fast_path) {
  static const variation fast[] = {PLAIN, HALVES, SHARED, SCALED, MASKED, GATHERED, ROW_MAX};
  for (int n = 0; n < TD_COUNT(fast); n++) {
    const td_program *program = program_of(fast[n]);
    CHECK(remarks(program, TD_REMARK_PRODUCER_WARP));
    CHECK_INT(remarks(program, TD_REMARK_TMA_LOAD) + remarks(program, TD_REMARK_CP_ASYNC), 2);
    CHECK_MSG(!remarks(program, TD_REMARK_DUPLICATE_COPY) && !remarks(program, TD_REMARK_SYNCHRONOUS_LOAD) &&
                  !remarks(program, TD_REMARK_UNPROMOTED),
              "variation %d", (int)fast[n]);
  }
  CHECK_INT(remarks(program_of(SCALED), TD_REMARK_PREFETCHED), 1);
}

TEST(loops, report_a_duplicate_copy) { CHECK(remarks(program_of(TWO_STORAGES), TD_REMARK_DUPLICATE_COPY)); }

TEST(loops, report_a_synchronous_load) { CHECK(remarks(program_of(WRITTEN), TD_REMARK_SYNCHRONOUS_LOAD)); }

TEST(loops, report_a_serialised_dot) {
  CHECK(remarks(program_of(SQUARED), TD_REMARK_SERIALISED));
  CHECK(!remarks(program_of(PLAIN), TD_REMARK_SERIALISED));
}

TEST(loops, report_unpromoted_scratch) { CHECK(remarks(program_of(MOVING_HALF), TD_REMARK_UNPROMOTED)); }
