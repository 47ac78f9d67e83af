/* Split-K: cuts a reduction axis into parts, one for each block of a cluster, and merges them through DSMEM. */
#include "codegen/passes.h"

static td_node *reduction_loop(const td_compiler *c) {
  TD_EACH(node, c->grid->body)
    if (node->op == TD_OP_FOR && td_has_flag(node, TD_FLAG_REDUCTION)) return node;
  return NULL;
}

static const char *obstacle(const td_compiler *c, td_node *loop) {
  if (!loop) return "the kernel has no reduction axis";
  if (!td_target_has(c->target, TD_DO_DSMEM_STORE)) return "the target has no clusters";
  TD_EACH(node, c->grid->body) {
    if (node->op == TD_OP_SCRATCH) return "its scratch is not in registers";
    if (node->op == TD_OP_VAR && (td_dtype_size(node->type.dtype) != TD_WORD_BYTES || !node->type.rank))
      return "its scratch is not a tile of 32-bit elements";
  }
  TD_WALK(node, loop->body)
    if (td_has_flag(node, TD_FLAG_FIRST | TD_FLAG_LAST) && node->args[0] == loop)
      return "its first or last step could not be moved out of the loop";
  return NULL;
}

void td_split(td_compiler *c) {
  td_ir *ir = c->ir;
  int parts = c->config.split;
  td_node *loop = reduction_loop(c);
  c->program->config.split = 1;
  if (parts < 2) return;
  td_go_before(ir, loop ? loop : c->grid);
  if (parts > TD_MAX_CLUSTER || !td_is_power_of_two(parts))
    td_give_up(c, TD_ERR_UNSUPPORTED, "split is %d, but it must be 1, 2, 4 or 8", parts);
  if (obstacle(c, loop)) {
    td_remark_on(c, TD_REMARK_NOT_SPLIT, NULL, "there is no split-K, because %s", obstacle(c, loop));
    return;
  }
  c->program->order.parts = c->program->config.split = parts;

  td_go_before(ir, c->grid);
  td_node *part = with(ir, TD_OP_MOD, cast(ir, td_make_id(c, TD_DO_BLOCK), TD_I64), parts);
  td_go_after(ir, loop);
  c->merged = td_open_if(ir, td_make(ir, TD_OP_OWNS, td_scalar_type(TD_BOOL), 0, NULL));
  while (c->merged->next) td_move_here(ir, c->merged->next);

  /* Ahead of the loop stand only the scratch and the first step. */
  for (td_node *node = c->grid->body->first; node != loop; node = node->next) {
    td_go_before(ir, node);
    if (node->op == TD_OP_IF) node->args[0] = both(ir, node->args[0], with(ir, TD_OP_EQ, part, 0));
    if (node->op != TD_OP_VAR) continue;
    td_go_after(ir, node);
    td_make_set(ir, node, td_make_constant(ir, node->type.dtype, td_identity(node->attrs.combine, node->type.dtype)));
    td_go_before(ir, c->merged);
    td_make_statement(ir, TD_OP_MERGE, TD_NODES(node, NULL));
  }
  td_go_before(ir, loop);
  td_node *steps = with(ir, TD_OP_CDIV, loop->args[1], parts);
  loop->args[0] = mul(ir, part, steps);
  loop->args[1] = td_make_binary(ir, TD_OP_MIN, add(ir, loop->args[0], steps), loop->args[1]);
}
