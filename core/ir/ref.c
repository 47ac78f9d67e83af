#include "core/ir/ref.h"

#include "core/base/integer.h"
#include "tandem/debug.h"

bool td_is_undefined_fill(const td_node *block) {
  int size = td_dtype_size(block->type.dtype);
  return td_dtype_in(block->type.dtype, TD_FLOAT) && size > 1 && block->attrs.bits == TD_POISON >> (64 - 8 * size);
}

td_ref_stack td_stack_of(const td_node *ref) {
  if (ref->op != TD_OP_VIEW) {
    td_ref_stack stack = {.root = ref};
    for (int axis = 0; axis < ref->type.rank; axis++) stack.along[axis] = (td_root_axis){.axis = axis, .step = 1};
    return stack;
  }
  td_ref_stack stack = td_stack_of(ref->args[0]);
  stack.depth++;
  for (td_root_axis *along = stack.along; along < stack.along + stack.root->type.rank; along++) {
    if (along->axis < 0) continue;
    const td_node *start = ref->args[1 + along->axis];
    int64_t constant = 0;
    stack.gathers |= start && start->type.rank > 0;
    td_is_const_int(start, &constant);
    along->start += (uint64_t)constant * (uint64_t)along->step;
    along->step = td_smaller(along->step * ref->attrs.steps[along->axis], (int64_t)INT32_MAX + 1);
    along->axis = ref->attrs.axes[along->axis];
  }
  return stack;
}
