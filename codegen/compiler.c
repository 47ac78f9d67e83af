#include "codegen/compiler.h"

#include <string.h>

#include "core/base/error.h"

td_node *td_make_query(td_compiler *c, td_instruction instruction, td_type type, int count, td_node *const *args) {
  td_node *node = td_make(c->ir, TD_OP_INSTRUCTION, type, count, args);
  node->attrs.instruction = (int32_t)instruction;
  return node;
}

td_node *td_make_instruction(td_compiler *c, td_instruction instruction, int count, td_node *const *args) {
  return td_make_query(c, instruction, td_scalar_type(TD_NO_DTYPE), count, args);
}

td_node *td_make_id(td_compiler *c, td_instruction instruction) {
  static const char *const names[TD_INSTRUCTION_COUNT] = {
      [TD_DO_THREAD] = "thread", [TD_DO_WARP] = "warp", [TD_DO_BLOCK] = "block", [TD_DO_BLOCK_COUNT] = "blocks"};
  td_node **id = &c->ids[instruction];
  if (*id && (*id)->region == c->kernel->body) return *id;
  *id = td_node_new(c->ir, TD_OP_ID, td_scalar_type(TD_I32), 0, NULL);
  (*id)->name = names[instruction];
  (*id)->attrs.instruction = (int32_t)instruction;
  /* No launch has more blocks than tasks. */
  int32_t blocks = c->facts->has_large_size ? INT32_MAX : (int32_t)TD_LARGE_SIZE - 1;
  bool of_thread = instruction == TD_DO_THREAD || instruction == TD_DO_WARP;
  td_range range = {.low = instruction == TD_DO_BLOCK_COUNT, .high = of_thread ? c->target->max_threads - 1 : blocks};
  td_assume_range(c->ranges, *id, range);
  return td_insert(c->kernel->body, c->kernel->body->first, *id);
}

td_node *td_open_elected(td_compiler *c) {
  return td_open_if(c->ir, td_make_query(c, TD_DO_ELECT, td_scalar_type(TD_BOOL), 0, NULL));
}

td_node *td_open_leader(td_compiler *c) {
  return td_open_if(c->ir, with(c->ir, TD_OP_EQ, td_make_id(c, TD_DO_THREAD), 0));
}

const td_layout *td_intern_layout(td_compiler *c, td_layout layout) {
  for (int i = 0; i < c->layout_count; i++)
    if (memcmp(c->layouts[i], &layout, sizeof layout) == 0) return c->layouts[i];
  const td_layout *copy = td_arena_copy(c->arena, &layout, sizeof layout);
  return TD_PUSH(c->arena, c->layouts, c->layout_count) = copy;
}

td_op_order *td_reported_order(td_compiler *c, const td_node *node) {
  td_order *order = &c->program->order;
  for (int i = 0; i < order->op_count; i++)
    if (order->ops[i].op == node->origin) return &order->ops[i];
  TD_PUSH(c->arena, order->ops, order->op_count) = (td_op_order){.op = node->origin};
  return &order->ops[order->op_count - 1];
}

bool td_folds_pairwise(const td_compiler *c, const td_node *reduce) {
  bool rounds = reduce->attrs.combine == TD_OP_ADD || reduce->attrs.combine == TD_OP_MUL;
  return c->config.invariant && rounds && td_dtype_in(reduce->type.dtype, TD_FLOAT);
}

_Noreturn void td_give_up(td_compiler *c, td_status status, const char *format, ...) {
  va_list args;
  va_start(args, format);
  td_fail_at_list(c->err, status, c->ir->at.loc, c->ir->signature->name, format, args);
  va_end(args);
  longjmp(*c->arena->guard, (int)status);
}
