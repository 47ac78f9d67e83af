/* Uses 32-bit integers wherever the values are known to fit. */
#include "codegen/passes.h"

static bool fits(td_compiler *c, const td_node *node) {
  return node->type.dtype != TD_I64 || td_range_fits(td_range_of(c->ranges, node), TD_I32);
}

/* Whether an op gives the same number at any width that holds its operands and its result. */
static bool ignores_width(td_compiler *c, const td_node *node) {
  switch (node->op) {
  case TD_OP_SHL:
  case TD_OP_SHR:
    return td_range_of(c->ranges, node->args[1]).low >= 0 && td_range_of(c->ranges, node->args[1]).high < 32;
  case TD_OP_MUL_HIGH:
  case TD_OP_CLZ:
  case TD_OP_POPCOUNT:
  case TD_OP_CAST:
  case TD_OP_BITCAST: return false;
  default: return td_is_elementwise(node->op);
  }
}

static td_node *narrowed(td_ir *ir, td_node *value) {
  return value->type.dtype == TD_I64 ? cast(ir, value, TD_I32) : value;
}

static td_node *narrow(td_compiler *c, td_node *node, void *state) {
  (void)state;
  if (node->op == TD_OP_POINTER && fits(c, node->args[1])) node->args[1] = narrowed(c->ir, node->args[1]);
  if (!node->region->owner || !td_is_elementwise(node->op)) return node;
  td_node *args[3], *simpler = td_fold(c->ir, node);
  if (simpler) return simpler;
  if (node->args[node->arg_count - 1]->type.dtype != TD_I64 || !ignores_width(c, node) || !fits(c, node)) return node;
  for (int i = 0; i < node->arg_count; i++)
    if (!fits(c, node->args[i])) return node;
  for (int i = 0; i < node->arg_count; i++) args[i] = narrowed(c->ir, node->args[i]);
  td_dtype dtype = node->type.dtype;
  return cast(c->ir, td_make_map(c->ir, node->op, dtype == TD_I64 ? TD_I32 : dtype, node->arg_count, args), dtype);
}

static void narrow_loop(td_compiler *c, td_node *loop) {
  td_ir *ir = c->ir;
  if (!fits(c, loop->args[0]) || !fits(c, loop->args[1]) || !fits(c, loop->args[2])) return;
  if (td_range_of(c->ranges, loop).high + td_range_of(c->ranges, loop->args[2]).high > INT32_MAX) return;
  td_go_before(ir, loop);
  td_node *begin = narrowed(ir, loop->args[0]), *end = narrowed(ir, loop->args[1]), *step = narrowed(ir, loop->args[2]);
  td_node *args[] = {begin, end, step, loop->args[loop->arg_count - 1]};
  td_node *narrower = td_open_node(ir, TD_OP_FOR, TD_I32, loop->arg_count, args);
  narrower->attrs = loop->attrs;
  narrower->name = loop->name;
  td_remember(c->arena, &c->replacements, loop, cast(ir, narrower, TD_I64));
  td_splice_here(ir, loop->body);
  td_remove(loop);
}

void td_narrow(td_compiler *c) {
  /* An inner loop's bounds may be an outer loop's old index, whose range is still known. */
  TD_WALK_SAFE(node, c->ir)
    if (node->op == TD_OP_FOR) narrow_loop(c, node);
  td_rewrite(c, narrow, NULL);
}
