/* A small load that no copy serves, such as a column of scales, is issued a step ahead into registers. */
#include "codegen/analysis/dependence.h"
#include "codegen/passes.h"

enum { MOST_REGISTERS = 8 }; /* for all of one loop's, in each thread */

static bool can_prefetch(td_compiler *c, const td_node *loop, const td_node *read) {
  if (read->op != TD_OP_READ || !td_is_read_only(c, td_memory_of(read))) return false;
  return td_may_depend(c, read, loop) && td_can_remat(c, loop, read);
}

static void load_step(td_compiler *c, td_node *loop, td_node *index, td_node *read, td_node *var) {
  td_remat remat = {.ir = c->ir, .scope = loop, .overruns = true};
  td_remember(c->arena, &remat.copies, loop, index);
  td_node *early = td_remat_value(&remat, read);
  early->attrs.flags |= TD_FLAG_EARLY;
  td_make_set(c->ir, var, early);
}

static td_node *prefetch(td_compiler *c, td_node *loop, td_node *read) {
  td_ir *ir = c->ir;
  td_go_before(ir, loop);
  td_node *var = td_make_var(ir, read->type, "ahead");
  var->layout = read->layout;
  load_step(c, loop, loop->args[0], read, var);
  td_go_before(ir, loop->body->first);
  td_node *value = td_make_get(ir, var);
  load_step(c, loop, add(ir, loop, loop->args[2]), read, var);
  ir->at.loc = read->loc;
  td_remark_on(c, TD_REMARK_PREFETCHED, read, "it is loaded a step ahead, into registers");
  return value;
}

typedef struct prefetcher {
  const bool *is_index;
  int *registers; /* by the id of a loop */
} prefetcher;

static bool has_dot(const td_node *loop) {
  TD_EACH(node, loop->body)
    if (node->op == TD_OP_MMA) return true;
  return false;
}

static td_node *prefetch_load(td_compiler *c, td_node *node, void *state) {
  const prefetcher *p = state;
  td_node *loop = node->region->owner;
  if (node->op != TD_OP_READ || !td_is_counted_loop(loop) || p->is_index[node->id] || !has_dot(loop)) return node;
  int registers = p->registers[loop->id] + (node->layout ? td_registers_of(&node->type, node->layout).count : 1);
  if (registers > MOST_REGISTERS || !can_prefetch(c, loop, node)) return node;
  p->registers[loop->id] = registers;
  return prefetch(c, loop, node);
}

void td_prefetch(td_compiler *c) {
  td_rewrite(c, prefetch_load, &(prefetcher){td_find_indices(c), TD_NEW(c->arena, int, c->ir->node_count)});
}
