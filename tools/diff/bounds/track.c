/* Carries slack through a whole kernel: finds the values and memories that have any, and gives the memories twins. */
#include <math.h>

#include "tools/diff/bounds/slack.h"

typedef struct tracker {
  td_slack slack;
  td_node **nodes;
  bool *has_slack; /* by node id; of a WRITE or an UPDATE, this is about what it gives, not what it stores */
  td_node **twins; /* by the id of an ARRAY, a SCRATCH or a WINDOW */
  const td_node *aliases[TD_MAX_OPERANDS]; /* by input: the ARRAY of the output that shares its memory */
} tracker;

static bool has(const tracker *t, const td_node *node) { return node && t->has_slack[node->id]; }

/* An input that an output aliases holds what was stored to that output. */
static const td_node *holder_of(const tracker *t, const td_node *memory) {
  return memory->op == TD_OP_ARRAY && t->aliases[memory->attrs.index] ? t->aliases[memory->attrs.index] : memory;
}

static bool any_arg_has(const tracker *t, const td_node *node, int first) {
  for (int i = first; i < node->arg_count; i++)
    if (has(t, node->args[i])) return true;
  return false;
}

/* Whether the device may take these terms in another order: as atomics, or in the parts of a reduction axis. */
static bool is_reordered(const tracker *t, const td_node *store) {
  const td_known_order *device = &t->slack.device;
  if (store->op == TD_OP_WRITE && device->order && (device->is_followed || device->order->parts <= 1)) return false;
  const td_node *combiner = store->op == TD_OP_UPDATE ? store : td_access_memory(store);
  return td_rounds(combiner->attrs.combine, store->type.dtype);
}

static bool is_exchange(const td_node *store) { return store->op == TD_OP_UPDATE && !store->attrs.combine; }

static bool mark(tracker *t, const td_node *node, bool has_slack) {
  bool is_news = has_slack && !t->has_slack[node->id];
  t->has_slack[node->id] |= has_slack;
  return is_news;
}

static bool spread(tracker *t, const td_node *node) {
  if (!td_is_access(node)) {
    bool is_value = td_ops[node->op].op_class == TD_PURE && node->op != TD_OP_WINDOW;
    return is_value && mark(t, node, any_arg_has(t, node, 0) || td_adds_slack(node, t->slack.device));
  }
  const td_node *memory = holder_of(t, td_access_memory(node));
  bool of_args = any_arg_has(t, node, TD_ACCESS_VALUE);
  if (node->op == TD_OP_READ) return mark(t, node, of_args || has(t, memory));
  return mark(t, node, node->op == TD_OP_UPDATE) ||
         mark(t, memory, of_args || is_reordered(t, node) || is_exchange(node));
}

static td_node *of(const tracker *t, const td_node *node) { return node ? t->slack.of[node->id] : NULL; }

static td_node *zero(tracker *t) { return td_put_number(&t->slack.at, t->slack.dtype, 0); }

static td_node *of_or_zero(tracker *t, const td_node *node) { return of(t, node) ? of(t, node) : zero(t); }

static td_node *filled(tracker *t, const td_node *like, td_node *x) {
  if (td_same_shape(&x->type, &like->type)) return x;
  return td_put(&t->slack.at, TD_OP_BROADCAST, td_with_dtype(like->type, x->type.dtype), 1, &x);
}

static td_node *of_read(tracker *t, td_node *read) {
  td_node *twin = has(t, holder_of(t, td_access_memory(read))) ? t->twins[read->args[TD_ACCESS_MEMORY]->id] : NULL;
  td_node *slack = of_or_zero(t, read->args[TD_ACCESS_VALUE]);
  if (twin) slack = td_put_twin_access(&t->slack.at, read, twin, slack);
  if (twin) slack = td_put_op(&t->slack.at, TD_OP_MAX, slack, zero(t)); /* an unwritten output's is negative */
  for (int i = TD_ACCESS_MASK; i < read->arg_count; i++)
    slack = td_slack_unless(&t->slack, slack, of(t, read->args[i]));
  return filled(t, read, slack);
}

static void track_store(tracker *t, td_node *store, td_node *twin) {
  td_slack *s = &t->slack;
  td_node *value = store->args[TD_ACCESS_VALUE], *mask = store->args[TD_ACCESS_MASK], *slack = of_or_zero(t, value);
  bool derives = has(t, td_access_memory(store));
  if (derives && is_reordered(t, store))
    slack = td_put_op(&s->at, TD_OP_ADD, slack, td_slack_of_accumulating(s, store));
  if (derives && is_exchange(store)) slack = td_put_number(&s->at, s->dtype, INFINITY);
  if (of(t, mask)) {
    slack = td_slack_unless(s, slack, of(t, mask));
    mask = td_put_op(&s->at, TD_OP_OR, mask, td_put_cast(&s->at, of(t, mask), TD_BOOL));
  }
  if (store->op == TD_OP_UPDATE) td_put_twin_access(&s->at, store, twin, zero(t))->attrs.combine = TD_OP_MAX;
  if (store->op == TD_OP_UPDATE && !derives) return;
  td_node *twin_store = td_put_twin_access(&s->at, store, twin, slack);
  twin_store->args[TD_ACCESS_MASK] = mask;
  if (store->op == TD_OP_UPDATE) twin_store->attrs.combine = TD_OP_ADD;
}

static void track(tracker *t, td_ir *ir, td_node *node) {
  td_slack *s = &t->slack;
  s->at = td_cursor_after(ir, node);
  if (node->op == TD_OP_SCRATCH) {
    if (has(t, node)) t->twins[node->id] = td_twin_memory(ir, node, s->dtype, NULL);
  } else if (node->op == TD_OP_WINDOW) {
    td_node *array = t->twins[holder_of(t, node->args[0])->id];
    if (array) t->twins[node->id] = td_twin_memory(ir, node, s->dtype, array);
  } else if (node->op == TD_OP_WRITE || node->op == TD_OP_UPDATE) {
    td_node *twin = t->twins[node->args[TD_ACCESS_MEMORY]->id];
    if (twin) track_store(t, node, twin);
    if (has(t, node)) s->of[node->id] = filled(t, node, td_put_number(&s->at, s->dtype, INFINITY));
  } else if (has(t, node) && node->op != TD_OP_ARRAY) {
    s->of[node->id] = node->op == TD_OP_READ ? of_read(t, node) : td_slack_of_value(s, node);
  }
}

static bool is_steered(const tracker *t, const td_node *node) {
  if (node->op == TD_OP_WRITE || node->op == TD_OP_UPDATE) return any_arg_has(t, node, TD_ACCESS_DIMS);
  return node->body && any_arg_has(t, node, 0);
}

/* Knows which nodes have slack, and has changed nothing yet. */
static tracker new_tracker(const td_ir *ir, bool derive, td_known_order device) {
  tracker t = {.slack = {.dtype = TD_F32, .device = device, .of = TD_NEW(ir->arena, td_node *, ir->node_count)},
               .nodes = td_list_nodes(ir),
               .has_slack = TD_NEW(ir->arena, bool, ir->node_count),
               .twins = TD_NEW(ir->arena, td_node *, ir->node_count)};
  TD_EACH(node, &ir->top) {
    const td_operand *operand = node->op == TD_OP_ARRAY ? &ir->signature->operands[node->attrs.index] : NULL;
    if (operand && operand->is_output && operand->alias >= 0) t.aliases[operand->alias] = node;
  }
  for (bool is_spreading = derive; is_spreading;) {
    is_spreading = false;
    for (td_node **node = t.nodes; *node; node++) is_spreading |= spread(&t, *node);
  }
  for (td_node **node = t.nodes; *node; node++)
    if (has(&t, *node) && (*node)->type.dtype == TD_F64) t.slack.dtype = TD_F64;
  return t;
}

const td_node *td_find_steering(const td_ir *ir, td_known_order device) {
  tracker t = new_tracker(ir, true, device);
  td_node **node = t.nodes;
  while (*node && !is_steered(&t, *node)) node++;
  return *node;
}

bool td_track_slack(td_ir *ir, bool derive, td_known_order device, int twins[TD_MAX_OPERANDS]) {
  tracker t = new_tracker(ir, derive, device);
  for (int i = 0; i < TD_MAX_OPERANDS; i++) twins[i] = -1;
  for (int with_slack = 1; with_slack >= 0; with_slack--)
    for (td_node **node = t.nodes; *node; node++) {
      td_node *array = *node;
      if (array->op != TD_OP_ARRAY || !ir->signature->operands[array->attrs.index].is_output) continue;
      if (has(&t, array) != with_slack) continue;
      if (ir->signature->operand_count == TD_MAX_OPERANDS && with_slack) return false;
      if (ir->signature->operand_count == TD_MAX_OPERANDS) break;
      t.twins[array->id] = td_twin_memory(ir, array, t.slack.dtype, NULL);
      twins[array->attrs.index] = t.twins[array->id]->attrs.index;
    }
  for (td_node **node = t.nodes; *node; node++) track(&t, ir, *node);
  return true;
}
