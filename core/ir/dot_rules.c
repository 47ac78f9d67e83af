/* A dot's rules. They belong to the language and not to a target, so that every mode refuses the same kernels. */

#include "core/ir/ref.h"
#include "core/ir/rules.h"
#include "core/ir/text/print.h"

/* The bytes along a row that one step of a tensor core reads. */
enum { STEP_BYTES = 32 };

td_dtype td_dot_dtype(td_dtype operands) {
  if (operands == TD_I8 || operands == TD_U8) return TD_I32;
  return operands == TD_F64 ? TD_F64 : td_dtype_in(operands, TD_FLOAT) ? TD_F32 : TD_NO_DTYPE;
}

static int root_axis(const td_ref_stack *stack, int axis) {
  for (int root = 0; root < stack->root->type.rank; root++)
    if (stack->along[root].axis == axis) return root;
  return -1;
}

/* Whether the storage is swizzled rows along `fast`, with whole groups of them next to each other along `slow`. */
static bool has_swizzled_rows(const td_storage *storage, int slow, int fast) {
  if (!storage->swizzle || storage->digit_count < 2) return false;
  const td_digit *column = &storage->digits[storage->digit_count - 1], *row = column - 1;
  return column->axis == fast && column->divisor == 1 && row->axis == slow && row->divisor == 1 &&
         row->count % TD_SWIZZLE_ROWS == 0;
}

static const char *view_fault(td_arena *arena, const td_ref_stack *stack, int slow, int fast) {
  const td_root_axis *rows = &stack->along[slow], *columns = &stack->along[fast];
  int multiple = STEP_BYTES / td_dtype_size(stack->root->type.dtype);
  TD_RULE(
      rows->step == 1 && columns->step == 1 && rows->start % TD_SWIZZLE_ROWS == 0 &&
          columns->start % (uint64_t)multiple == 0,
      "a slice must have strides of 1, and start at a multiple of %d along axis %d and of %d along axis %d; slice it "
      "so, or state no transforms and they are inferred",
      TD_SWIZZLE_ROWS, slow, multiple, fast);
  return NULL;
}

/* `summed` and `kept` are the root's axes that the dot sums over and keeps. */
static const char *storage_fault(td_arena *arena, const td_ref_stack *stack, int summed, int kept) {
  TD_RULE(!stack->gathers && summed >= 0 && kept >= 0,
          "they cannot read a view that gathers; state no transforms and they are inferred");
  const td_type *block = &stack->root->type;
  td_storage storage = td_storage_of(block, stack->root->attrs.transforms);
  bool may_be_turned = td_dtype_size(block->dtype) == 2;
  if (has_swizzled_rows(&storage, kept, summed)) return view_fault(arena, stack, kept, summed);
  if (may_be_turned && has_swizzled_rows(&storage, summed, kept)) return view_fault(arena, stack, summed, kept);

  bool is_turned = may_be_turned && kept > summed;
  int slow = is_turned ? summed : kept, fast = is_turned ? kept : summed, width = 128;
  while (width > STEP_BYTES && block->shape[fast] * td_dtype_size(block->dtype) % width) width /= 2;
  return td_arena_format(arena, "they read swizzled tiles of %d rows or a multiple%s; %s", TD_SWIZZLE_ROWS,
                         may_be_turned ? "" : ", whose rows run along the summed axis unless the dtype has 16 bits",
                         td_swizzle_advice(arena, block, slow, fast, width));
}

/* Follows an operand back through transposes to its load, and from there through the ref's stack. */
static const char *transforms_fault(td_arena *arena, const td_node *dot, int which) {
  const td_node *operand = dot->args[which];
  int last = operand->type.rank - 1, summed = last - which, kept = last - !which;
  for (int depth = 0; operand->op == TD_OP_TRANSPOSE && depth < TD_MAX_NESTING; operand = operand->args[0], depth++) {
    summed = operand->attrs.axes[summed];
    kept = operand->attrs.axes[kept];
  }
  if (operand->op != TD_OP_LOAD) return NULL;
  td_ref_stack stack = td_stack_of(operand->args[0]);
  if (!stack.root->attrs.transforms) return NULL;
  const char *fault = storage_fault(arena, &stack, root_axis(&stack, summed), root_axis(&stack, kept));
  TD_RULE(!fault, "%c comes from \"%s\", a block of %s whose stated transforms do not suit the tensor cores: %s",
          "ab"[which], stack.root->name ? stack.root->name : "scratch", td_type_text(arena, &stack.root->type), fault);
  return NULL;
}

const char *td_dot_fault(td_arena *arena, const td_node *dot) {
  const td_type *a = &dot->args[0]->type, *b = &dot->args[1]->type, *acc = &dot->args[2]->type;
  const char *a_text = td_type_text(arena, a), *b_text = td_type_text(arena, b);
  int last = a->rank - 1;
  TD_RULE(a->rank >= 2 && a->rank == b->rank,
          "a is %s and b is %s, but they need one rank, of 2 or more; use td_expand", a_text, b_text);
  TD_RULE(a->dtype == b->dtype && td_dot_dtype(a->dtype),
          "a is %s and b is %s, but they must be floats of one dtype, or both i8 or u8; use td_cast", a_text, b_text);
  TD_RULE(a->shape[last] == b->shape[last - 1], "a is %s and b is %s, but a's columns must equal b's rows%s",
          td_shape_text(arena, a), td_shape_text(arena, b),
          a->shape[last] == b->shape[last] ? "; did you mean td_transpose(b)?" : "");
  td_type result = td_with_dtype(*a, td_dot_dtype(a->dtype));
  result.shape[last] = b->shape[last];
  for (int axis = 0; axis < last - 1; axis++)
    TD_RULE(a->shape[axis] == b->shape[axis], "a is %s and b is %s, but their leading axes must agree", a_text, b_text);
  TD_RULE(acc->dtype == result.dtype && td_same_shape(acc, &result), "a is %s and b is %s, so acc must be %s, not %s",
          a_text, b_text, td_type_text(arena, &result), td_type_text(arena, acc));
  TD_RULE(dot->type.dtype == result.dtype && td_same_shape(&dot->type, &result), "gives %s",
          td_type_text(arena, &result));
  bool is_tf32 = dot->attrs.flags & TD_FLAG_TF32;
  TD_RULE(!is_tf32 || a->dtype == TD_F32, "tf32 is for operands of f32, not %s", td_dtype_name(a->dtype));

  /* True f32 and f64 run on no tensor core, so any transforms will do. */
  if (td_dtype_size(a->dtype) > 2 && !is_tf32) return NULL;
  const char *fault = transforms_fault(arena, dot, 0);
  return fault ? fault : transforms_fault(arena, dot, 1);
}
