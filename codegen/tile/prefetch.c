/* A load that no copy serves is issued a step ahead into registers: beside a dot a small one, such as a column of
   scales, and in a loop with none whatever the registers have room for. */
#include "codegen/analysis/dependence.h"
#include "codegen/passes.h"

enum { REGISTERS_BESIDE_A_DOT = 8, MOST_REGISTERS = 32 }; /* for all of one loop's, in each thread */

static bool can_prefetch(td_compiler *c, const td_node *loop, const td_node *read) {
  if (read->op != TD_OP_READ || !td_is_read_only(c, td_memory_of(read))) return false;
  return td_may_depend(c, read, loop) && td_can_remat(c, loop, read);
}

static void load_step(td_compiler *c, td_node *loop, td_node *index, td_node *read, td_node *var) {
  /* A small load may as well run past the loop's end, and spare a branch. */
  td_node *branch = c->dot_count ? NULL : td_open_if(c->ir, less(c->ir, index, loop->args[1]));
  td_remat remat = td_step_at(c->ir, loop, index);
  remat.overruns = !branch;
  td_node *early = td_remat_value(&remat, read);
  early->attrs.flags |= TD_FLAG_EARLY;
  td_make_set(c->ir, var, early);
  if (branch) td_go_past(c->ir, branch);
}

static td_node *first_dot(const td_node *loop) {
  td_node *node = loop->body->first;
  while (node && node->op != TD_OP_MMA) node = node->next;
  return node;
}

static td_node *prefetch(td_compiler *c, td_node *loop, td_node *read) {
  td_ir *ir = c->ir;
  td_go_before(ir, loop);
  td_node *var = td_make_var_for(c, read, "ahead");
  load_step(c, loop, loop->args[0], read, var);
  td_go_before(ir, loop->body->first);
  td_node *value = td_make_get(ir, var);
  /* The tensor core need not wait for the address to be worked out. */
  td_node *dot = first_dot(loop);
  if (dot && td_is_async_mma(dot)) td_go_after(ir, dot);
  load_step(c, loop, add(ir, loop, loop->args[2]), read, var);
  ir->at.loc = read->loc;
  td_remark_on(c, TD_REMARK_PREFETCHED, read, "it is loaded a step ahead, into registers");
  return value;
}

typedef struct prefetcher {
  const bool *is_index;
  int *registers; /* by the id of a loop */
} prefetcher;

static int64_t registers_beside_dots(const td_node *loop) {
  enum { FEW_SUMS = 64 };
  int sums = 0;
  TD_EACH(node, loop->body)
    if (node->op == TD_OP_MMA) sums += td_register_count(node->args[0]);
  return !sums ? 0 : sums <= FEW_SUMS ? MOST_REGISTERS : REGISTERS_BESIDE_A_DOT;
}

static int64_t spare_registers(const td_compiler *c, const td_node *loop) {
  if (c->dot_count) return registers_beside_dots(loop);
  if (c->config.stages == 1 || c->target->loops_over_threads) return 0;
  return td_smaller(MOST_REGISTERS, c->target->register_file / td_thread_count(c) / 4);
}

static td_node *prefetch_load(td_compiler *c, td_node *node, void *state) {
  const prefetcher *p = state;
  td_node *loop = node->region->owner;
  if (node->op != TD_OP_READ || !td_is_counted_loop(loop) || p->is_index[node->id]) return node;
  int registers = p->registers[loop->id] + td_register_words(node) / td_elements_in_a_word(c, node);
  if (registers > spare_registers(c, loop) || !can_prefetch(c, loop, node)) return node;
  p->registers[loop->id] = registers;
  return prefetch(c, loop, node);
}

void td_prefetch(td_compiler *c) {
  td_rewrite(c, prefetch_load, &(prefetcher){td_find_indices(c), TD_NEW(c->arena, int, c->ir->node_count)});
}
