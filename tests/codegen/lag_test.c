/* Loops of two dots: the second lags a step, and dots of 192 rows take three warpgroups. */
#include "tests/codegen/generated.h"

enum { KEYS = 64, HEAD = 64, TASKS = 4, STEPS = TASKS - 1 };

/* Task i takes i steps, in each of which it doubles its sums and adds (q k^T) v. Rows of v from `length` on are zeros.
   With `across`, it subtracts each column's maximum at the end, which takes all the warps. */
static void two_dots(td_builder *b) {
  int rows = td_param(b, "rows", 128);
  td_val i = td_parallel(b, TASKS);
  td_val q = td_load(td_input(b, "q", TD_F16, .block = td_dims(rows, HEAD), .index = td_dims(i, 0)));
  td_ref k = td_input(b, "k", TD_F16, .block = td_dims(TD_WHOLE, HEAD), .index = td_dims(0, 0));
  td_ref v = td_input(b, "v", TD_F16, .block = td_dims(TD_WHOLE, HEAD), .index = td_dims(0, 0));
  td_ref sums = td_var(b, "sums", td_full(b, TD_F32, td_dims(rows, HEAD), 1));
  TD_FOR(b, step, 0, i) {
    td_val first = td_mul(step, KEYS), key = td_add(first, td_iota(b, td_dims(KEYS, 1), 0));
    td_val scores = td_dot(q, td_transpose(td_load(td_at(k, td_ds(first, KEYS), TD_ALL))));
    td_val values =
        td_load(td_at(v, td_ds(first, KEYS), TD_ALL), .mask = td_lt(key, td_size(b, "length")), .other = td_number(0));
    td_store(sums, td_dot(td_cast(scores, TD_F16), values, .acc = td_mul(td_load(sums), 2)));
  }
  td_val result = td_load(sums);
  if (td_param(b, "across", false))
    result = td_sub(result, td_reduce_max(result, .axes = td_axes(0), .keep_dims = true));
  td_store(td_output(b, "out", TD_F32, .shape = td_operand_shape(b, "q"), .block = td_dims(rows, HEAD),
                     .index = td_dims(i, 0)),
           result);
}

static void add_steps(double *sums, const double *q, const double *k, const double *v, int steps, int length) {
  for (int d = 0; d < HEAD; d++) sums[d] = 1 << steps;
  for (int key = 0; key < steps * KEYS && key < length; key++) {
    double score = 0;
    for (int d = 0; d < HEAD; d++) score += q[d] * k[key * HEAD + d];
    for (int d = 0; d < HEAD; d++) sums[d] += score * v[key * HEAD + d] * (1 << (steps - 1 - key / KEYS));
  }
}

static void subtract_maxima(double *block, int rows) {
  for (int d = 0; d < HEAD; d++) {
    double most = block[d];
    for (int row = 0; row < rows; row++) most = block[row * HEAD + d] > most ? block[row * HEAD + d] : most;
    for (int row = 0; row < rows; row++) block[row * HEAD + d] -= most;
  }
}

static const td_program *check_two_dots(int rows, int across) {
  int length = STEPS * KEYS - 70;
  td_array *q = small_integers(ARRAY(TD_F16, TASKS * rows, HEAD)), *out = LIKE(q, TD_F32);
  td_array *keys = small_integers(ARRAY(TD_F16, STEPS * KEYS, HEAD)), *v = small_integers(LIKE(keys, TD_F16));
  const td_arg *args = td_args(BIND(q), td_bind("k", keys), BIND(v), BIND(out), BIND(rows), BIND(across), BIND(length));
  RUN_WITH(two_dots, args, .stages = 2);
  const double *qs = harness_doubles(q), *ks = harness_doubles(keys), *vs = harness_doubles(v);
  double *wanted = test_alloc(sizeof(double[TASKS][HEAD]) * (size_t)rows);
  for (int64_t row = 0; row < (int64_t)TASKS * rows; row++)
    add_steps(wanted + row * HEAD, qs + row * HEAD, ks, vs, (int)(row / rows), length);
  for (int64_t i = 0; across && i < TASKS; i++) subtract_maxima(wanted + i * rows * HEAD, rows);
  EXPECT_EACH(out, wanted[k]);
  return GENERATED(two_dots, args, "sm_90a", .stages = 2);
}

MODE_TEST_IN(lag, takes_any_number_of_steps, IN_INTERP | IN_CUDA) {
  const td_program *program = check_two_dots(128, false);
  CHECK(remarks(program, TD_REMARK_LAGGING) && remarks(program, TD_REMARK_PATCHED));
}

MODE_TEST_IN(lag, gives_way_to_three_warpgroups, IN_INTERP | IN_CUDA) {
  const td_program *program = check_two_dots(192, false);
  CHECK_INT(program->config.warps, 12);
  CHECK(!remarks(program, TD_REMARK_LAGGING));
}

MODE_TEST_IN(lag, keeps_two_warpgroups_for_a_reduction_across_them, IN_INTERP | IN_CUDA) {
  CHECK_INT(check_two_dots(192, true)->config.warps, 8);
}
