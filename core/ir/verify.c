#include "core/ir/verify.h"

#include "core/ir/numbering.h"
#include "core/ir/ref.h"
#include "core/ir/rules.h"

typedef struct walker {
  td_arena *arena;
  const td_ir *ir;
  const td_node **seen; /* by id */
  bool *in_scope;       /* by id */
  td_violation fault;
} walker;

static bool is_lowered(td_op op) { return op > TD_OP_UPDATE; }

static const char *arguments_fault(const walker *w, const td_node *node) {
  td_arena *arena = w->arena;
  for (int i = 0; i < node->arg_count; i++) {
    const td_node *arg = node->args[i];
    if (!arg) continue;
    TD_RULE(arg->id >= 0 && arg->id < w->ir->node_count && w->seen[arg->id] == arg,
            "argument %d (%s %%%d) is not made before this use", i, td_ops[arg->op].name, arg->id);
    bool is_own = arg->region->owner == node && (arg->region == node->other || node->op != TD_OP_WHILE);
    TD_RULE(w->in_scope[arg->id] || is_own, "argument %d (%s %%%d) is used outside the region that makes it", i,
            td_ops[arg->op].name, arg->id);
  }
  return td_is_elementwise(node->op) ? td_elementwise_fault(arena, node) : NULL;
}

static bool found(walker *w, const td_node *node, const char *message) {
  if (message) w->fault = (td_violation){node, message};
  return message != NULL;
}

static bool has_fault(walker *w, const td_region *region, const td_node *owner) {
  if (!region) return false;
  if (region->owner != owner) return found(w, owner, "its region has another owner");
  const td_node *previous = NULL;
  TD_EACH(node, region) {
    if (node->region != region || node->prev != previous) return found(w, node, "its links are broken");
    if (node->id < 0 || node->id >= w->ir->node_count || w->seen[node->id])
      return found(w, node, "its id is not unique");
    bool uses_own_regions = node->op == TD_OP_WHILE || is_lowered(node->op);
    if (!uses_own_regions && found(w, node, arguments_fault(w, node))) return true;
    w->seen[node->id] = previous = node;
    w->in_scope[node->id] = true;
    if (has_fault(w, node->other, node) || has_fault(w, node->body, node)) return true;
    if (uses_own_regions && found(w, node, arguments_fault(w, node))) return true;
  }
  TD_EACH(node, region) w->in_scope[node->id] = false;
  return region->last != previous && found(w, previous ? previous : owner, "its region's links are broken");
}

td_violation td_verify_structure(td_arena *scratch, const td_ir *ir) {
  walker w = {
      scratch, ir, TD_NEW(scratch, const td_node *, ir->node_count), TD_NEW(scratch, bool, ir->node_count), {0}};
  has_fault(&w, &ir->top, NULL);
  return w.fault;
}

/* When a value becomes known. */
typedef enum stage {
  BEFORE_LAUNCH, /* from sizes and scalars, by elementwise ops on scalars */
  BEFORE_STEP,   /* from those, grid indices and inputs that nothing changes */
  WHILE_RUNNING
} stage;

typedef struct kernel {
  td_arena *arena;
  const td_signature *signature;
  uint8_t *stages; /* by id */
  const td_node *blocks[TD_MAX_OPERANDS], *reduction;
  bool is_written[TD_MAX_OPERANDS];
  int axis_count;
} kernel;

static stage latest(const kernel *k, td_node *const *nodes, int count) {
  stage result = BEFORE_LAUNCH;
  for (int i = 0; i < count; i++)
    if (nodes[i] && k->stages[nodes[i]->id] > result) result = k->stages[nodes[i]->id];
  return result;
}

static stage stage_of(const kernel *k, const td_node *node) {
  stage args = latest(k, node->args, node->arg_count);
  if (td_is_leaf(node) || (td_is_elementwise(node->op) && node->type.rank == 0)) return args;
  if (td_ops[node->op].op_class == TD_EFFECT || node->op == TD_OP_SCRATCH) return WHILE_RUNNING;
  if (node->op == TD_OP_START) return BEFORE_STEP;
  if (node->op == TD_OP_BLOCK && k->is_written[node->attrs.index]) return WHILE_RUNNING;
  return args > BEFORE_STEP ? args : BEFORE_STEP;
}

/* The rules on where a node stands and on what it may depend. */
static const char *placement_fault(kernel *k, const td_node *node) {
  td_arena *arena = k->arena;
  stage args = latest(k, node->args, node->arg_count);
  bool declares = node->op == TD_OP_AXIS || node->op == TD_OP_BLOCK || node->op == TD_OP_REQUIRE ||
                  (node->op == TD_OP_SCRATCH && !(node->attrs.flags & TD_FLAG_LOCAL));
  TD_RULE(!declares || !node->region->owner, "must stand outside every TD_WHEN and loop");
  for (int i = 0; i < node->arg_count; i++)
    TD_RULE(!node->args[i] || node->args[i]->op != TD_OP_FOR || td_is_inside(node, node->args[i]),
            "argument %d is the index of a loop that has ended", i);
  if (node->op == TD_OP_REQUIRE)
    TD_RULE(args == BEFORE_LAUNCH, "the condition must be made of sizes and scalars; for others, use td_assert");
  if (node->op == TD_OP_AXIS) {
    TD_RULE(++k->axis_count <= TD_MAX_RANK, "a grid has at most %d axes", TD_MAX_RANK);
    TD_RULE(node->attrs.flags & TD_FLAG_GRID_AXIS || args == BEFORE_LAUNCH,
            "the extent of a parallel axis must be made of sizes and scalars; use td_sequential");
    TD_RULE(args <= BEFORE_STEP, "the extent cannot read scratch, an output or an input that one aliases; use TD_FOR");
    if (node->attrs.flags & TD_FLAG_REDUCTION) k->reduction = node;
  }
  if (node->op == TD_OP_BLOCK) {
    const char *name = k->signature->operands[node->attrs.index].name;
    const td_node *other = k->blocks[node->attrs.index];
    for (int d = 0; other && d < td_block_rank(node); d++)
      TD_RULE(node->args[d] == other->args[d],
              "the windows on \"%s\" differ in its shape; state that only for the first", name);
    TD_RULE(latest(k, node->args, td_block_rank(node)) == BEFORE_LAUNCH,
            "the shape of \"%s\" must be made of sizes and scalars", name);
    TD_RULE(args <= BEFORE_STEP,
            "the index of \"%s\" cannot read scratch, an output or an input that one aliases; slice it with td_at",
            name);
    k->blocks[node->attrs.index] = node;
  }
  return NULL;
}

static const char *alias_fault(const kernel *k, int index) {
  td_arena *arena = k->arena;
  const td_operand *operands = k->signature->operands, *output = &operands[index];
  if (output->alias < 0) return NULL;
  const td_operand *input = &operands[output->alias];
  TD_RULE(output->is_output && !input->is_output,
          "\"%s\" cannot alias \"%s\": only an output aliases, and only an input", output->name, input->name);
  TD_RULE(output->dtype == input->dtype && output->rank == input->rank,
          "\"%s\" is %s of rank %d, so it cannot alias \"%s\", which is %s of rank %d", output->name,
          td_dtype_name(output->dtype), output->rank, input->name, td_dtype_name(input->dtype), input->rank);
  for (int other = 0; other < index; other++)
    TD_RULE(operands[other].alias != output->alias, "\"%s\" and \"%s\" both alias \"%s\"", operands[other].name,
            output->name, input->name);
  return NULL;
}

td_violation td_verify_trace(td_arena *scratch, const td_ir *traced) {
  td_violation fault = td_verify_structure(scratch, traced);
  if (fault.message) return fault;
  const td_signature *signature = traced->signature;
  kernel k = {.arena = scratch, .signature = signature, .stages = TD_NEW(scratch, uint8_t, traced->node_count)};
  for (int i = 0; i < signature->operand_count; i++) {
    k.is_written[i] |= signature->operands[i].is_output;
    if (signature->operands[i].alias >= 0) k.is_written[signature->operands[i].alias] = true;
  }
  TD_WALK(node, &traced->top) {
    const char *message = td_node_fault(scratch, signature, node);
    if (message || (message = placement_fault(&k, node))) return (td_violation){node, message};
    k.stages[node->id] = (uint8_t)stage_of(&k, node);
  }
  for (int i = 0; i < signature->operand_count; i++) {
    fault.node = k.blocks[i];
    fault.message = fault.node ? alias_fault(&k, i)
                               : td_arena_format(scratch, "\"%s\" has no block spec", signature->operands[i].name);
    if (fault.message) return fault;
  }
  return k.reduction ? td_reduction_fault(scratch, traced, k.reduction) : (td_violation){0};
}
