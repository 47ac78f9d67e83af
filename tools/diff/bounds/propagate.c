/* Carries error bounds through a whole kernel: finds the values and memories that may differ, and gives the memories
 * twins. */
#include <math.h>

#include "core/ir/scalar.h"
#include "core/ir/shorthand.h"
#include "tools/diff/bounds/bounds.h"

struct td_error_flow {
  td_bounds bounds;
  td_node **nodes, **end; /* in program order, before any was added */
  bool *may_differ;       /* by node id; of a WRITE or an UPDATE, this is about what it gives, not what it stores */
  td_node **twins;        /* by the id of an ARRAY, a SCRATCH or a WINDOW */
  const td_node *aliases[TD_MAX_OPERANDS]; /* by input: the ARRAY of the output that shares its memory */
};

static bool has(const td_error_flow *flow, const td_node *node) { return node && flow->may_differ[node->id]; }

/* An input that an output aliases holds what was stored to that output. */
static const td_node *holder_of(const td_error_flow *flow, const td_node *memory) {
  return memory->op == TD_OP_ARRAY && flow->aliases[memory->attrs.index] ? flow->aliases[memory->attrs.index] : memory;
}

static bool any_arg_has(const td_error_flow *flow, const td_node *node, int first) {
  for (int i = first; i < node->arg_count; i++)
    if (has(flow, node->args[i])) return true;
  return false;
}

/* Whether the device may take these terms in another order: as atomics, or in the parts of a reduction axis. */
static bool is_reordered(const td_error_flow *flow, const td_node *store) {
  const td_known_order *device = &flow->bounds.device;
  if (store->op == TD_OP_WRITE && device->order && (device->is_followed || device->order->parts <= 1)) return false;
  const td_node *combiner = store->op == TD_OP_UPDATE ? store : td_access_memory(store);
  return td_rounds(combiner->attrs.combine, store->type.dtype);
}

static bool is_exchange(const td_node *store) { return store->op == TD_OP_UPDATE && !store->attrs.combine; }

static bool mark(td_error_flow *flow, const td_node *node, bool may_differ) {
  bool is_news = may_differ && !flow->may_differ[node->id];
  flow->may_differ[node->id] |= may_differ;
  return is_news;
}

static bool spread(td_error_flow *flow, const td_node *node) {
  if (!td_is_access(node)) {
    bool is_value = td_ops[node->op].op_class == TD_PURE && node->op != TD_OP_WINDOW;
    return is_value && mark(flow, node, any_arg_has(flow, node, 0) || td_adds_error(node, flow->bounds.device));
  }
  const td_node *memory = holder_of(flow, td_access_memory(node));
  bool of_args = any_arg_has(flow, node, TD_ACCESS_VALUE);
  if (node->op == TD_OP_READ) return mark(flow, node, of_args || has(flow, memory));
  return mark(flow, node, node->op == TD_OP_UPDATE) ||
         mark(flow, memory, of_args || is_reordered(flow, node) || is_exchange(node));
}

static td_node *of(const td_error_flow *flow, const td_node *node) { return node ? flow->bounds.of[node->id] : NULL; }

static td_node *zero(td_error_flow *flow) { return td_make_constant(flow->bounds.ir, flow->bounds.dtype, 0); }

static td_node *unbounded(td_error_flow *flow) {
  return td_make_constant(flow->bounds.ir, flow->bounds.dtype, td_bits_from_double(flow->bounds.dtype, INFINITY));
}

static td_node *of_or_zero(td_error_flow *flow, const td_node *node) {
  return of(flow, node) ? of(flow, node) : zero(flow);
}

static td_node *of_read(td_error_flow *flow, td_node *read) {
  td_node *twin =
      has(flow, holder_of(flow, td_access_memory(read))) ? flow->twins[read->args[TD_ACCESS_MEMORY]->id] : NULL;
  td_node *bound = of_or_zero(flow, read->args[TD_ACCESS_VALUE]);
  if (twin) bound = td_make_twin_access(flow->bounds.ir, read, twin, bound);
  if (twin)
    bound = td_make_binary(flow->bounds.ir, TD_OP_MAX, bound, zero(flow)); /* an unwritten output's is negative */
  for (int i = TD_ACCESS_MASK; i < read->arg_count; i++)
    bound = td_bound_unless(&flow->bounds, bound, of(flow, read->args[i]));
  return td_make_full(flow->bounds.ir, bound, &read->type);
}

static void track_store(td_error_flow *flow, td_node *store, td_node *twin) {
  td_bounds *s = &flow->bounds;
  td_node *value = store->args[TD_ACCESS_VALUE], *mask = store->args[TD_ACCESS_MASK], *bound = of_or_zero(flow, value);
  bool derives = has(flow, td_access_memory(store));
  if (derives && is_reordered(flow, store))
    bound = td_make_binary(s->ir, TD_OP_ADD, bound, td_bound_of_accumulating(s, store));
  if (derives && is_exchange(store)) bound = unbounded(flow);
  if (of(flow, mask)) {
    bound = td_bound_unless(s, bound, of(flow, mask));
    mask = td_make_binary(s->ir, TD_OP_OR, mask, cast(s->ir, of(flow, mask), TD_BOOL));
  }
  if (store->op == TD_OP_UPDATE) td_make_twin_access(s->ir, store, twin, zero(flow))->attrs.combine = TD_OP_MAX;
  if (store->op == TD_OP_UPDATE && !derives) return;
  td_node *twin_store = td_make_twin_access(s->ir, store, twin, bound);
  twin_store->args[TD_ACCESS_MASK] = mask;
  if (store->op == TD_OP_UPDATE) twin_store->attrs.combine = TD_OP_ADD;
}

static void track(td_error_flow *flow, td_ir *ir, td_node *node) {
  td_bounds *s = &flow->bounds;
  td_go_beside(ir, node);
  if (node->op == TD_OP_SCRATCH) {
    if (has(flow, node)) flow->twins[node->id] = td_twin_memory(ir, node, s->dtype, NULL);
  } else if (node->op == TD_OP_WINDOW) {
    td_node *array = flow->twins[holder_of(flow, node->args[0])->id];
    if (array) flow->twins[node->id] = td_twin_memory(ir, node, s->dtype, array);
  } else if (node->op == TD_OP_WRITE || node->op == TD_OP_UPDATE) {
    td_node *twin = flow->twins[node->args[TD_ACCESS_MEMORY]->id];
    if (twin) track_store(flow, node, twin);
    if (has(flow, node)) s->of[node->id] = td_make_full(ir, unbounded(flow), &node->type);
  } else if (has(flow, node) && node->op != TD_OP_ARRAY) {
    s->of[node->id] = node->op == TD_OP_READ ? of_read(flow, node) : td_bound_of_value(s, node);
  }
}

static bool is_steered(const td_error_flow *flow, const td_node *node) {
  if (node->op == TD_OP_WRITE || node->op == TD_OP_UPDATE) return any_arg_has(flow, node, TD_ACCESS_DIMS);
  return node->body && any_arg_has(flow, node, 0);
}

td_error_flow *td_find_error_flow(td_ir *ir, bool derive, td_known_order device) {
  td_error_flow *flow = TD_NEW(ir->arena, td_error_flow, 1);
  *flow = (td_error_flow){
      .bounds = {.ir = ir, .dtype = TD_F32, .device = device, .of = TD_NEW(ir->arena, td_node *, ir->node_count)},
      .may_differ = TD_NEW(ir->arena, bool, ir->node_count),
      .twins = TD_NEW(ir->arena, td_node *, ir->node_count)};
  int count;
  flow->nodes = td_nodes_in_order(ir, &count);
  flow->end = flow->nodes + count;
  TD_EACH(node, &ir->top) {
    const td_operand *operand = node->op == TD_OP_ARRAY ? &ir->signature->operands[node->attrs.index] : NULL;
    if (operand && operand->is_output && operand->alias >= 0) flow->aliases[operand->alias] = node;
  }
  for (bool is_spreading = derive; is_spreading;) {
    is_spreading = false;
    for (td_node **node = flow->nodes; node < flow->end; node++) is_spreading |= spread(flow, *node);
  }
  for (td_node **node = flow->nodes; node < flow->end; node++)
    if (has(flow, *node) && (*node)->type.dtype == TD_F64) flow->bounds.dtype = TD_F64;
  return flow;
}

const td_node *td_find_steering(const td_error_flow *flow) {
  for (td_node **node = flow->nodes; node < flow->end; node++)
    if (is_steered(flow, *node)) return *node;
  return NULL;
}

bool td_propagate_bounds(td_error_flow *flow, int twins[TD_MAX_OPERANDS]) {
  td_ir *ir = flow->bounds.ir;
  for (int i = 0; i < TD_MAX_OPERANDS; i++) twins[i] = -1;
  for (int with_error = 1; with_error >= 0; with_error--)
    for (td_node **node = flow->nodes; node < flow->end; node++) {
      td_node *array = *node;
      if (array->op != TD_OP_ARRAY || !ir->signature->operands[array->attrs.index].is_output) continue;
      if (has(flow, array) != with_error) continue;
      if (ir->signature->operand_count == TD_MAX_OPERANDS && with_error) return false;
      if (ir->signature->operand_count == TD_MAX_OPERANDS) break;
      flow->twins[array->id] = td_twin_memory(ir, array, flow->bounds.dtype, NULL);
      twins[array->attrs.index] = flow->twins[array->id]->attrs.index;
    }
  for (td_node **node = flow->nodes; node < flow->end; node++) track(flow, ir, *node);
  return true;
}
