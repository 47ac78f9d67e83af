#include "codegen/analysis/rows.h"

bool td_is_row(td_compiler *c, const td_node *access) {
  const td_node *array = td_memory_of(access);
  if (array->op != TD_OP_ARRAY || td_is_misaligned(c, array) || !td_is_dense(access)) return false;
  int axis = td_fast_axis(c, access);
  return axis >= 0 && td_type_elements(&access->type) == access->type.shape[axis] &&
         td_dtype_size(access->type.dtype) <= TD_WORD_BYTES;
}

td_node *td_make_misalignment(td_compiler *c, const td_node *access, int bytes) {
  td_operand_facts facts = td_facts_for(c, td_memory_of(access));
  int size = td_dtype_size(access->type.dtype);
  if (facts.alignment == TD_VECTOR_BYTES)
    return with(c->ir, TD_OP_AND, td_access_dim(access, facts.unit_axis)[TD_DIM_START], bytes / size - 1);
  td_node *address = td_make_like(c->ir, access);
  address->op = TD_OP_LOCATE, address->type = td_scalar_type(TD_I64), address->layout = NULL;
  address->args[TD_ACCESS_VALUE] = NULL;
  for (int d = 0; d < td_access_rank(access); d++) address->attrs.axes[d] = -1;
  return with(c->ir, TD_OP_FLOOR_DIV, with(c->ir, TD_OP_AND, address, bytes - 1), size);
}
