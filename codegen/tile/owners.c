/* Decides which blocks of split-K merge and finish which warps' sums: all in equal shares, or else the first. */
#include "codegen/passes.h"

/* The warps of the last step can go to different blocks if none needs another's data, or must follow the first step. */
static bool warps_are_independent(const td_compiler *c) {
  bool is_visited[TD_MAX_OPERANDS] = {0};
  TD_WALK(node, c->grid->body) {
    if (node == c->merged) break;
    const td_node *array = td_is_access(node) ? td_memory_of(node) : NULL;
    if (array && array->op == TD_OP_ARRAY && array->attrs.index != TD_LOG_OPERAND)
      is_visited[array->attrs.index] = true;
  }
  TD_WALK(node, c->merged->body) {
    if ((node->body && node->op != TD_OP_IF) || node->op == TD_OP_MMA) return false;
    if (node->op == TD_OP_SCRATCH || node->op == TD_OP_REDUCE || node->op == TD_OP_SCAN) return false;
    if (node->op == TD_OP_SLICE || node->op == TD_OP_CONCAT) return false;
    if (!td_is_access(node) || td_is_read_only(c, td_memory_of(node))) continue;
    const td_node *array = td_memory_of(node);
    if (node->op != TD_OP_WRITE || array->attrs.index == TD_LOG_OPERAND || is_visited[array->attrs.index]) return false;
    if (td_facts_for(c, array).shares_memory) return false;
    is_visited[array->attrs.index] = true;
  }
  return true;
}

void td_choose_owners(td_compiler *c) {
  if (!c->merged) return;
  c->owners = warps_are_independent(c) ? c->program->cluster : 1;
  td_go_before(c->ir, c->merged);
  td_remark_on(c, c->owners > 1 ? TD_REMARK_SHARED_MERGE : TD_REMARK_FIRST_BLOCK_MERGES, NULL,
               "split-K in %d parts, over a cluster: %s", c->program->cluster,
               c->owners > 1 ? "every block merges some warps' sums" : "the first block merges the sums");
}
