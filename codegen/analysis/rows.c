#include "codegen/analysis/rows.h"

#include "codegen/rewrite.h"

enum { LEAST_ROW_BYTES = 4096 };

bool td_is_long_row(const td_compiler *c, const td_node *node) {
  if ((node->op != TD_OP_READ && node->op != TD_OP_WRITE) || td_memory_of(node)->op != TD_OP_ARRAY) return false;
  if (!td_is_dense(node) && !node->attrs.ends_row) return false;
  int axis = td_fast_axis(c, node), size = td_dtype_size(node->type.dtype);
  int64_t elements = td_type_elements(&node->type);
  return axis >= 0 && elements == node->type.shape[axis] && size <= TD_WORD_BYTES &&
         elements * size >= LEAST_ROW_BYTES && elements * size <= c->target->shared_bytes / 2;
}

/* A loop would wait at each step for the barriers, and words take no more registers one by one. */
bool td_is_realigned_on_loading(const td_compiler *c, const td_node *access) {
  return td_is_long_row(c, access) && td_dtype_size(access->type.dtype) < TD_WORD_BYTES && !c->dot_count &&
         !td_loop_depth(c, access);
}

bool td_moves_elements(const td_compiler *c) {
  TD_WALK(node, c->kernel->body)
    if (node->op == TD_OP_SCAN || node->op == TD_OP_SLICE) return true;
  return false;
}

td_node *td_make_address(td_compiler *c, const td_node *access) {
  td_node *address = td_make_like(c->ir, access);
  address->op = TD_OP_LOCATE, address->type = td_scalar_type(TD_I64), address->layout = NULL;
  address->args[TD_ACCESS_VALUE] = address->args[TD_ACCESS_MASK] = NULL;
  for (int d = 0; d < td_access_rank(access); d++) address->attrs.axes[d] = -1;
  return address;
}

td_node *td_make_distance_to_vector(td_compiler *c, const td_node *access) {
  td_ir *ir = c->ir;
  td_node *bytes = with(ir, TD_OP_AND, sub(ir, i64(ir, 0), td_make_address(c, access)), TD_VECTOR_BYTES - 1);
  return with(ir, TD_OP_FLOOR_DIV, bytes, td_dtype_size(access->type.dtype));
}
