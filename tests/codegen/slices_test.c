/* Slices, stacks and scratch in parts that need no shared memory. */
#include "tests/codegen/generated.h"

static void gated_product(td_builder *b) {
  td_val k = td_sequential(b, td_cdiv(td_extent(b, "x", 1), 64));
  td_ref x = td_input(b, "x", TD_F16, .block = td_dims(64, 64), .index = td_dims(0, k), .fill = td_number(0));
  td_ref w = td_input(b, "w", TD_F16, .block = td_dims(128, 64), .index = td_dims(0, k), .fill = td_number(0));
  td_ref out = td_output(b, "out", TD_F32, .shape = td_dims(64, 64));
  td_ref acc = td_scratch(b, "acc", TD_F32, .block = td_dims(64, 128));
  TD_WHEN(td_is_first(k)) td_store(acc, 0);
  td_store(acc, td_dot(td_load(x), td_transpose(td_load(w)), .acc = td_load(acc)));
  TD_WHEN(td_is_last(k))
    td_store(out, td_mul(td_load(td_at(acc, TD_ALL, td_ds(0, 64))), td_load(td_at(acc, TD_ALL, td_ds(64, 64)))));
}

static bool stays_in_registers(const td_program *program) {
  return !remarks(program, TD_REMARK_LAYOUT_CONVERSION) && !remarks(program, TD_REMARK_RESHAPE_IN_MEMORY);
}

MODE_TEST(slices, of_an_accumulator_stay_in_registers) {
  td_array *x = small_integers(ARRAY(TD_F16, 64, 128)), *w = small_integers(ARRAY(TD_F16, 128, 128));
  td_array *out = ARRAY(TD_F32, 64, 64);
  const td_program *program = GENERATED(gated_product, td_args(BIND(x), BIND(w)), "sm_90a");
  CHECK(stays_in_registers(program) && !occurrences(program->source, "shfl_xor"));
  RUN(gated_product, BIND(x), BIND(w), BIND(out));
  for (int i = 0; i < 64; i += 7)
    for (int j = 0; j < 64; j++) {
      double value = 0, gate = 0;
      for (int k = 0; k < 128; k++) value += AT(x, i, k) * AT(w, j, k), gate += AT(x, i, k) * AT(w, 64 + j, k);
      CHECK(AT(out, i, j) == value * gate);
    }
}

static void running_rows(td_builder *b) {
  td_val x = td_cast(WHOLE_INPUT(b, "x"), TD_F32);
  td_ref rows = td_scratch(b, "rows", TD_F32, .block = td_shape_of(x));
  td_store(td_at(rows, 0), td_slice(x, 0));
  for (int n = 1; n < 32; n++) td_store(td_at(rows, n), td_add(td_load(td_at(rows, n - 1)), td_slice(x, n)));
  store_result(b, td_load(rows));
}

TEST(slices, a_stack_of_rows_needs_no_shared_memory) {
  const td_program *program = GENERATED(running_rows, td_args(td_bind("x", ARRAY(TD_BF16, 32, 64))), "sm_80");
  CHECK(program->shared_bytes == 0);
}

static td_tuple later_minus_earlier(td_tuple earlier, td_tuple later, const void *user) {
  (void)user;
  return td_tuple(td_sub(later.at[0], earlier.at[0]));
}

static void scan_columns(td_builder *b) {
  store_result(b, td_associative_scan(later_minus_earlier, td_tuple(WHOLE_INPUT(b, "x")), 0).at[0]);
}

TEST(slices, a_scan_keeps_its_axis_in_one_thread_where_others_have_room) {
  const td_program *program =
      GENERATED(scan_columns, td_args(td_bind("x", ARRAY(TD_F32, 8, 512))), "sm_80", .warps = 4);
  CHECK(program->shared_bytes == 0 && !occurrences(program->source, "shfl_xor"));
}
