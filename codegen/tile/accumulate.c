/* A tensor core adds 8-bit floats in a short accumulator, which drifts on a long sum. So such a dot starts from zero
   for each stretch of k, and its partial sums are promoted: added to the total in f32. */
#include "codegen/passes.h"

bool td_promotes_sums(const td_compiler *c, const td_node *dot) {
  td_dtype dtype = dot->args[0]->type.dtype;
  if ((dtype != TD_E4M3 && dtype != TD_E5M2) || td_has_flag(dot, TD_FLAG_FAST_ACCUM)) return false;
  for (const td_matrix_unit *unit = c->target->units; unit && unit->name; unit++)
    if (unit->operand == dtype && dtype == dot->args[1]->type.dtype) return true;
  return false;
}

static td_node *stretch_of(td_ir *ir, td_node *operand, int k_axis, int k) {
  td_type type = operand->type;
  type.shape[k_axis] = (int32_t)td_smaller(type.shape[k_axis] - k, TD_PROMOTION_DEPTH);
  if (td_same_shape(&type, &operand->type)) return operand;
  td_node *slice = td_make(ir, TD_OP_SLICE, type, 1, &operand);
  slice->attrs.starts[k_axis] = k;
  for (int axis = 0; axis < type.rank; axis++) slice->attrs.steps[axis] = 1;
  return slice;
}

static td_node *promote_sums(td_compiler *c, td_node *dot, void *state) {
  (void)state;
  if (dot->op != TD_OP_DOT || !td_promotes_sums(c, dot)) return dot;
  td_ir *ir = c->ir;
  int last = dot->type.rank - 1;
  td_node *total = dot->args[2], *zeros = td_make_full(ir, td_make_constant(ir, TD_F32, 0), &dot->type);
  for (int k = 0; k < dot->args[0]->type.shape[last]; k += TD_PROMOTION_DEPTH) {
    td_node *a = stretch_of(ir, dot->args[0], last, k), *b = stretch_of(ir, dot->args[1], last - 1, k);
    td_node *partial = td_make_like(ir, dot);
    partial->args[0] = a, partial->args[1] = b, partial->args[2] = zeros;
    total = td_is_zero(total) ? partial : add(ir, total, partial);
  }
  td_remark_on(c, TD_REMARK_PROMOTED_SUMS, dot, "partial sums are promoted to f32 every %d of k", TD_PROMOTION_DEPTH);
  return total;
}

void td_accumulate_in_f32(td_compiler *c) { td_rewrite(c, promote_sums, NULL); }
