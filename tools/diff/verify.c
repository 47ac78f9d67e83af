#include "tools/diff/verify.h"

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>

#include "codegen/target.h"
#include "core/base/error.h"
#include "core/base/guard.h"
#include "core/ir/scalar.h"
#include "core/scalar/functions.h"
#include "runtime/call.h"
#include "tandem/kernel.h"

enum { MEASURED_GENERATION = 90, SAMPLED_BLOCKS = 256, SIDE = 64, DOTS = 16 };

static td_val bits_of(td_val x) { return td_select(td_eq(x, x), td_bitcast(x, TD_U32), 0x7fffffff); }

/* A block has every sign and exponent, and the first has the zeros, the infinities and the powers of two. It gives a
   checksum with odd weights, which any one wrong result changes. */
static void approximations(td_builder *b) {
  td_op op = (td_op)td_param(b, "op", 0);
  td_val blocks = td_size(b, "blocks"), block = td_parallel(b, blocks);
  td_val place = td_cast(td_arange(b, TD_VERIFIED_BLOCK), TD_U32);
  td_val bits = td_add(td_shl(place, 20), td_mul(td_cast(block, TD_U32), 0x9e377));
  td_val args[2] = {td_bitcast(bits, TD_F32), td_bitcast(bits, TD_F32)};
  if (td_ops[op].arity == 2) args[0] = td_bitcast(td_random_bits(1, td_cast(bits, TD_U64)), TD_F32);
  td_val results = bits_of(td_trace_op(TD_HERE_, td_ops[op].name, args, td_ops[op].arity));
  td_ref out = td_output(b, "out", TD_U32, .shape = td_dims(blocks), .block = td_dims(1), .index = td_dims(block));
  td_store(out, td_cast(td_sum(td_mul(results, td_add(td_shl(place, 1), 1)), .keep_dims = true), TD_U32));
}

static void dots(td_builder *b) {
  td_dtype dtype = (td_dtype)td_param(b, "dtype", 0);
  td_dims shape = td_dims(DOTS * SIDE, SIDE), block = td_dims(SIDE, SIDE), index = td_dims(td_parallel(b, DOTS), 0);
  td_val left = td_load(td_input(b, "a", TD_F32, .shape = shape, .block = block, .index = index));
  td_val right = td_load(td_input(b, "b", TD_F32, .shape = shape, .block = block, .index = index));
  td_val acc = td_load(td_input(b, "acc", TD_F32, .shape = shape, .block = block, .index = index));
  td_val sums = td_dot(td_cast(left, dtype), td_transpose(td_cast(right, dtype)), .acc = acc, .tf32 = dtype == TD_F32,
                       .fast_accum = td_dtype_size(dtype) == 1);
  td_store(td_output(b, "out", TD_U32, .shape = shape, .block = block, .index = index), bits_of(sums));
}

typedef struct verifier {
  td_device *device;
  const char *like;
  td_model_check *check;
  bool portable;
} verifier;

/* Not td_call, which TANDEM_MODE may turn into a comparison, and so into a verification. */
static td_status run_alone(const td_resolved *call, const void *user, td_error *err) {
  (void)user;
  return td_run(call, err);
}

/* `out` is among `args`, and gets its memory here. */
static td_status count_differences(td_arena *arena, const verifier *v, td_kernel *kernel, const td_arg *args,
                                   td_array *out, td_error *err) {
  td_call_options calls[2] = {{.size = sizeof *calls, .on = v->device, .portable = v->portable},
                              {.size = sizeof *calls, .like = v->like, .portable = v->portable}};
  int64_t count = td_array_elements(out);
  uint32_t *results[2] = {TD_NEW(arena, uint32_t, count), TD_NEW(arena, uint32_t, count)};
  TD_TRY(td_device_open("interp", &calls[1].on, err));
  for (int side = 0; side < 2; side++) {
    out->data = results[side];
    TD_TRY(td_call_by(kernel, args, &calls[side], run_alone, NULL, err));
  }
  for (int64_t i = 0; i < count; i++) v->check->differing += results[0][i] != results[1][i];
  return TD_OK;
}

td_status td_verify_approximation(td_device *device, const char *like, td_op op, int64_t blocks, td_model_check *check,
                                  td_error *err) {
  TD_TEMPORARY_ARENA(arena, err);
  *check = (td_model_check){.inputs = blocks * TD_VERIFIED_BLOCK};
  snprintf(check->name, sizeof check->name, "%s", td_ops[op].name);
  td_array out = td_array_of(NULL, TD_U32, blocks);
  const td_arg *args = td_args(td_bind("op", (int)op), td_bind("out", &out));
  return count_differences(arena, &(verifier){device, like, .check = check}, td_kernel_of(approximations), args, &out,
                           err);
}

/* The dots differ in how far the exponents spread, and in where they lie: near 1, where products or operands are
   subnormal, and where they overflow. `degree` is 2 for an accumulator, which has the size of a product. */
static td_array draw_floats(td_arena *arena, td_dtype dtype, td_u64 seed, int degree) {
  int reach = dtype == TD_E4M3 ? 6 : dtype == TD_E5M2 || dtype == TD_F16 ? 14 : 64;
  const int tops[] = {1, -reach / 2, -reach, reach - 1};
  float *values = TD_NEW(arena, float, DOTS *SIDE *SIDE);
  for (int i = 0; i < DOTS * SIDE * SIDE; i++) {
    int dot = i / (SIDE * SIDE), spread = 1 + dot % 4 * 6;
    td_u32 bits = td_random_bits_u64(seed, (td_u64)i), choice = bits >> 23 & 0xff;
    float significand = choice < 32 ? 0 : TD_FLOAT32((bits & 0x807fffffu) | TD_BITS32(1));
    values[i] = ldexpf(significand, degree * (tops[dot / 4] - (int)choice % spread));
  }
  return td_array_of(values, TD_F32, DOTS * SIDE, SIDE);
}

static td_status verify_dot(const verifier *v, td_dtype dtype, td_error *err) {
  TD_TEMPORARY_ARENA(arena, err);
  *v->check = (td_model_check){.dot_of = dtype, .inputs = DOTS * SIDE * SIDE};
  snprintf(v->check->name, sizeof v->check->name, "dot of %s%s", dtype == TD_F32 ? "tf32" : td_dtype_name(dtype),
           v->portable ? ", portable" : "");
  td_array a = draw_floats(arena, dtype, 1, 1), b = draw_floats(arena, dtype, 2, 1);
  td_array acc = draw_floats(arena, dtype, 3, 2), out = td_array_of(NULL, TD_U32, DOTS * SIDE, SIDE);
  const td_arg *args = td_args(td_bind("dtype", (int)dtype), td_bind("a", &a), td_bind("b", &b), td_bind("acc", &acc),
                               td_bind("out", &out));
  return count_differences(arena, v, td_kernel_of(dots), args, &out, err);
}

/* A target lists the units that read shared memory first, and a portable call takes the others. */
td_status td_verify_models(td_device *device, const char *like, td_verification *verification, td_error *err) {
  const td_matrix_unit *units = device->target->units;
  verification->count = 0;
  for (const td_matrix_unit *unit = units; unit && unit->name; unit++) {
    if (!td_is_modelled(unit->rounding)) continue;
    verifier v = {device, like, &verification->checks[verification->count++],
                  .portable = units->reads_shared && !unit->reads_shared};
    TD_TRY(verify_dot(&v, unit->operand, err));
  }
  for (td_op op = TD_OP_NONE; op < TD_OP_COUNT; op++)
    if (td_is_approximate(op))
      TD_TRY(
          td_verify_approximation(device, like, op, SAMPLED_BLOCKS, &verification->checks[verification->count++], err));
  return TD_OK;
}

const td_order *td_verified_order(td_arena *arena, const td_order *order, const td_verification *verification) {
  td_order *copy = td_arena_copy(arena, order, sizeof *order);
  copy->ops = td_arena_copy(arena, order->ops, (size_t)order->op_count * sizeof *order->ops);
  for (const td_model_check *check = verification->checks; check < verification->checks + verification->count;
       check++) {
    if (!check->differing) continue;
    if (!check->dot_of) copy->approximator = TD_BY_UNMEASURED;
    for (td_op_order *op = copy->ops; op < copy->ops + copy->op_count; op++)
      if (td_is_modelled(op->unit) && op->op->args[0]->type.dtype == check->dot_of) op->unit = TD_UNIT_UNMEASURED;
  }
  return copy;
}

static bool needs_models(const td_ir *ir, const td_order *order) {
  for (int i = 0; i < order->op_count; i++)
    if (td_is_modelled(order->ops[i].unit)) return true;
  TD_WALK(node, &ir->top)
    if (td_is_approximate(node->op)) return true;
  return false;
}

typedef struct verified_card {
  const td_device *device;
  td_verification verification;
  struct verified_card *next;
} verified_card;

static td_status verify_once(td_device *device, const td_verification **verification, td_error *err) {
  static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
  static verified_card *cards;
  td_status status = TD_OK;
  pthread_mutex_lock(&lock);
  verified_card *card = cards;
  while (card && card->device != device) card = card->next;
  if (!card) {
    card = malloc(sizeof *card);
    status = card ? td_verify_models(device, device->info.target, &card->verification, err) : td_out_of_memory(err);
    if (card && !status) card->device = device, card->next = cards, cards = card;
    else free(card), card = NULL;
  }
  pthread_mutex_unlock(&lock);
  *verification = card ? &card->verification : NULL;
  return status;
}

td_status td_verify_order(td_arena *arena, td_device *device, const td_ir *ir, const td_order **order, td_error *err) {
  bool is_unmeasured = device->info.kind == TD_DEVICE_CUDA && device->target->generation != MEASURED_GENERATION;
  if (!is_unmeasured || !needs_models(ir, *order)) return TD_OK;
  const td_verification *verification;
  td_status status = verify_once(device, &verification, err);
  if (verification) *order = td_verified_order(arena, *order, verification);
  return status;
}
