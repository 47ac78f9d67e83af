/* Every op at every dtype, in every mode, against the host's bits or the op's bound. This is what holds a target's
   overrides to the definitions that they replace. */
#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "core/base/integer.h"
#include "core/scalar/dtypes.h"
#include "cuda/dialect.h"
#include "tandem/kernel.h"
#include "tests/scalar/reference.h"
#include "tests/scalar/samples.h"
#include "tests/support/modes.h"

/* One element for each thread keeps the code short. */
enum { BLOCK = 32 };

static bool cuda_overrides(td_scalar_op op) {
  td_arena arena = {0};
  const td_scalar_override *row = td_cuda_overrides(90);
  for (const char *name = td_scalar_name(&arena, op); row->name && strcmp(row->name, name) != 0;) row++;
  td_arena_free(&arena);
  return row->name;
}

static int chosen_functions(td_dtype dtype, bool only_overridden, td_scalar_op *functions) {
  int count = 0;
  for (int f = 0, all = sample_functions(dtype, functions); f < all; f++)
    if (!only_overridden || cuda_overrides(functions[f])) functions[count++] = functions[f];
  return count;
}

/* Elements travel as u64, so that one kernel can take all the functions of a dtype. */
static td_dtype unsigned_like(td_dtype dtype) { return (td_dtype)(TD_U8 + td_log2_up(td_dtype_size(dtype))); }

static td_val from_bits(td_val bits, td_dtype dtype) {
  return dtype == TD_BOOL ? td_cast(bits, TD_BOOL) : td_bitcast(td_cast(bits, unsigned_like(dtype)), dtype);
}

/* An integer keeps its sign, which shows a compiler that computed it in more bits and did not wrap it. */
static td_val to_bits(td_val x, td_dtype dtype) {
  return td_cast(td_dtype_in(dtype, TD_FLOAT) ? td_bitcast(x, unsigned_like(dtype)) : x, TD_U64);
}

static td_val apply(td_scalar_op op, const td_val *args) {
  if (op.op == TD_OP_CAST) return td_cast(args[0], op.result);
  if (op.op == TD_OP_BITCAST) return td_bitcast(args[0], op.result);
  if (op.op == TD_OP_SELECT) return td_select(td_cast(args[0], TD_BOOL), args[1], args[2]);
  return td_trace_op(TEST_HERE, td_ops[op.op].name, args, td_ops[op.op].arity);
}

static void every_function(td_builder *b) {
  td_dtype dtype = (td_dtype)td_param(b, "dtype", 0);
  td_scalar_op functions[MOST_FUNCTIONS_OF_A_DTYPE];
  int count = chosen_functions(dtype, td_param(b, "only_overridden", false), functions);
  td_val n = td_size(b, "n"), i = td_parallel(b, td_cdiv(n, BLOCK)), args[3];
  td_ref rows = td_input(b, "rows", TD_U64, .shape = td_dims(n, 3), .block = td_dims(BLOCK, 3), .index = td_dims(i, 0));
  td_ref out =
      td_output(b, "out", TD_U64, .shape = td_dims(count, n), .block = td_dims(count, BLOCK), .index = td_dims(0, i));
  for (int a = 0; a < 3; a++) args[a] = from_bits(td_load(td_at(rows, TD_ALL, a)), dtype);
  for (int f = 0; f < count; f++) td_store(td_at(out, f), to_bits(apply(functions[f], args), functions[f].result));
}

static bool is_within_bound(td_scalar_op op, td_bits result, td_bits host) {
  if (td_dtype_in(op.result, TD_INTEGER)) return result == (td_bits)td_bits_to_int(op.result, host);
  if (reference_same(op.result, result, host)) return true;
  if (td_scalar_ulps(op) == 0) return false;
  double got = reference_value(op.result, result), expected = reference_value(op.result, host);
  double allowed = td_scalar_ulps(op);
  if (td_scalar_absolute_error(op) > 0 && isfinite(expected))
    allowed += td_scalar_absolute_error(op) / reference_ulp(op.result, expected);
  return reference_error(op.result, result, expected) <= allowed ||
         reference_error(op.result, host, got) <= td_scalar_ulps(op);
}

static void check_dtype(td_dtype dtype) {
  int n = test_is_instrumented() ? 4 * BLOCK : test_mode_is(IN_CHECKED | IN_COMPILE) ? 32 * BLOCK : ALL_SAMPLES;
  td_scalar_op functions[MOST_FUNCTIONS_OF_A_DTYPE];
  bool only_overridden = test_mode_is(IN_COMPILE);
  int count = chosen_functions(dtype, only_overridden, functions);
  if (only_overridden && !count) SKIP("CUDA overrides no scalar op of this dtype");
  sample *samples = sample_arguments(dtype, n);
  td_bits *results = test_alloc((size_t)count * (size_t)n * sizeof *results);
  td_array rows = td_array_of(samples, TD_U64, n, 3), out = td_array_of(results, TD_U64, count, n);
  const td_arg *args = td_args(td_bind("dtype", (int)dtype), td_bind("only_overridden", only_overridden),
                               td_bind("rows", &rows), td_bind("out", &out));
  /* A division by zero is defined, but a finding where it is checked. */
  if (test_mode_is(IN_CHECKED) && td_dtype_in(dtype, TD_INTEGER))
    for (int i = 0; i < n; i++) samples[i].args[1] |= samples[i].args[1] == 0;
  CHECK_OK(td_call(td_kernel_of(every_function), args, ERR, .warps = 1));

  const char *faults = "";
  for (int f = 0; f < count; f++)
    for (int i = 0; i < n; i++) {
      sample row = sample_for(functions[f], samples[i]);
      td_bits result = results[f * n + i], host = td_scalar_eval(functions[f], row.args);
      if (is_within_bound(functions[f], result, host)) continue;
      faults =
          test_format("%s\n%s gives %#" PRIx64 ", not %#" PRIx64, faults, sample_text(functions[f], row), result, host);
      break;
    }
  CHECK_MSG(!*faults, "%s", faults);
}

#define CASE(id, ...) \
  MODE_TEST_IN(scalar_kernel, id, IN_ALL & ~IN_PORTABLE) { check_dtype(TD_##id); }
CASE(BOOL, )
TD_EACH_NUMERIC(CASE, )
