/* Expansion leaves each op done for all of a thread's registers before the next begins. Where a row takes most of the
   registers, ptxas cannot always undo that, and spills. So each value is computed just ahead of the statement that
   first needs it; and a load that may sink, a store earlier. */
#include "codegen/passes.h"

typedef struct sinker {
  td_compiler *c;
  td_table waits;    /* the nodes that nothing has needed yet */
  td_table searched; /* for the loads behind them */
} sinker;

static bool may_sink(const td_node *node) {
  if (node->op == TD_OP_FETCH) return node->attrs.sinks;
  return td_ops[node->op].op_class == TD_PURE && node->op != TD_OP_CONST;
}

static bool waits(const sinker *s, const td_node *node) { return node && td_lookup(&s->waits, node); }

static td_node *place(td_node *node, void *state) {
  sinker *s = state;
  for (int i = 0; i < node->arg_count; i++)
    if (waits(s, node->args[i])) return node->args[i];
  if (waits(s, node)) td_move_here(s->c->ir, node);
  td_remember(s->c->arena, &s->waits, node, NULL);
  return NULL;
}

static td_node *place_loads(td_node *node, void *state) {
  sinker *s = state;
  if (node->op == TD_OP_FETCH) td_work_back(s->c->arena, node, place, s);
  for (int i = 0; i < node->arg_count; i++)
    if (waits(s, node->args[i]) && !td_lookup(&s->searched, node->args[i])) return node->args[i];
  td_remember(s->c->arena, &s->searched, node, node);
  return NULL;
}

/* The store that follows with only ops that sink between them, or NULL. */
static td_node *next_store(const td_node *store) {
  td_node *next = store->next;
  while (next && may_sink(next)) next = next->next;
  return next && next->op == TD_OP_PUT ? next : NULL;
}

/* ptxas moves no load above a store to an array, which may be the same one. Above a store to a buffer it would move
   them all, but for the fence; and as that store waits for nothing, its loads need a longer start. */
static void place_for(sinker *s, td_node *statement) {
  td_go_before(s->c->ir, statement);
  TD_WITHIN(node, statement) td_work_back(s->c->arena, node, place, s);
  if (statement->op != TD_OP_PUT) return;
  bool is_to_buffer = td_buffer_of(statement->args[0]->args[0]);
  td_node *next = statement, *before = statement->prev;
  for (int ahead = is_to_buffer ? 2 : 1; ahead && (next = next_store(next)); ahead--)
    td_work_back(s->c->arena, next, place_loads, s);
  if (!is_to_buffer || statement->prev == before || !td_target_has(s->c->target, TD_DO_WARP_SYNC)) return;
  td_go_after(s->c->ir, statement);
  td_make_instruction(s->c, TD_DO_WARP_SYNC, 0, NULL);
}

void td_sink_values(td_compiler *c) {
  if (!c->blocks_to_fit) return;
  sinker s = {.c = c};
  td_region *task = NULL;
  TD_EACH(node, c->kernel->body)
    if (node->op == TD_OP_FOR && td_has_flag(node, TD_FLAG_TASKS)) task = node->body;
  if (!task) return;
  TD_EACH(node, task) td_remember(c->arena, &s.waits, node, may_sink(node) ? node : NULL);
  TD_EACH(node, task)
    if (!may_sink(node)) place_for(&s, node);
}
