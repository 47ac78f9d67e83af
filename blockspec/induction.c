/* Induction variables: a read of an integer that a loop advances evenly is its first value plus so many increments.
   A read that follows a write, in a straight line, is what was written. */
#include "blockspec/boxing.h"

enum { LONGEST_INCREMENT = 64 };

typedef struct td_variable {
  bool is_followed; /* it is used whole */
  bool is_read;     /* in the boxed form */
  const td_node **writes;
  int write_count;
  td_node *value; /* at the cursor, or NULL if that is not known */
} td_variable;

static bool is_whole(const td_node *access) {
  const td_node *scratch = access->args[TD_ACCESS_MEMORY];
  bool whole =
      access->op != TD_OP_UPDATE && !access->args[TD_ACCESS_MASK] && td_same_shape(&access->type, &scratch->type);
  for (int d = 0; whole && d < scratch->type.rank; d++)
    whole = access->attrs.axes[d] == d && access->attrs.steps[d] == 1 && !td_access_dim(access, d)[TD_DIM_REF_LOW] &&
            is_number(td_access_dim(access, d)[TD_DIM_START], 0);
  return whole;
}

static bool is_invariant(const td_node *node, const td_node *loop, int *fuel) {
  if (node != loop && !td_is_inside(node, loop)) return true;
  bool invariant = td_ops[node->op].op_class == TD_PURE && (*fuel)-- > 0;
  for (int i = 0; invariant && i < node->arg_count; i++) invariant = is_invariant(node->args[i], loop, fuel);
  return invariant;
}

/* What a write in the body of a FOR adds to its variable at each step, or takes from it; else NULL. */
static const td_node *increment_of(const td_node *write) {
  const td_node *loop = write->region->owner, *sum = write->args[TD_ACCESS_VALUE];
  if (loop->op != TD_OP_FOR || !td_dtype_in(sum->type.dtype, TD_INTEGER)) return NULL;
  if (sum->op != TD_OP_ADD && sum->op != TD_OP_SUB) return NULL;
  for (int i = 0; i < (sum->op == TD_OP_ADD ? 2 : 1); i++) {
    const td_node *old = sum->args[i];
    bool reads_it = old->op == TD_OP_READ && old->args[TD_ACCESS_MEMORY] == write->args[TD_ACCESS_MEMORY];
    if (reads_it && old->region == write->region && is_invariant(sum->args[!i], loop, &(int){LONGEST_INCREMENT}))
      return sum->args[!i];
  }
  return NULL;
}

void td_find_variables(td_boxing *x, const td_ir *plain) {
  x->variables = TD_NEW(x->ir->arena, td_variable, plain->node_count);
  TD_WALK(node, &plain->top) {
    bool is_wanted = x->follows_call || td_dtype_in(node->type.dtype, TD_INTEGER);
    if (node->op == TD_OP_SCRATCH && is_wanted && !node->attrs.combine) {
      x->variables[node->id].is_followed = true;
      TD_PUSH(x->ir->arena, x->scratches, x->scratch_count) = node;
    }
    const td_node *scratch = td_is_access(node) ? node->args[TD_ACCESS_MEMORY] : NULL;
    td_variable *v = scratch ? &x->variables[scratch->id] : NULL;
    if (!v || !v->is_followed) continue;
    bool is_plain = node->op == TD_OP_READ || node->region == scratch->region || increment_of(node);
    v->is_followed = is_whole(node) && (is_plain || x->follows_call);
    if (node->op == TD_OP_WRITE) TD_PUSH(x->ir->arena, v->writes, v->write_count) = node;
  }
}

/* Like the sum that it replaces, this wraps in the variable's dtype. */
static td_node *at_this_step(td_boxing *x, td_node *first, const td_node *write) {
  td_node *loop = x->copies[write->region->owner->id];
  td_node *step = td_box_binary(x, TD_OP_MAX, loop->args[2], i64(x->ir, 1));
  td_node *increment = td_boxed_copy(x, increment_of(write)), *gone = td_box_binary(x, TD_OP_SUB, loop, loop->args[0]);
  td_dtype dtype = first->type.dtype;
  bool keeps_pace = !increment->type.rank && td_box_cast(x, increment, TD_I64) == step;
  td_node *total = keeps_pace
                       ? td_box_cast(x, gone, dtype)
                       : td_box_binary(x, TD_OP_MUL,
                                       td_box_cast(x, td_box_binary(x, TD_OP_FLOOR_DIV, gone, step), dtype), increment);
  return td_box_broadcast(x, td_box_binary(x, write->args[TD_ACCESS_VALUE]->op, first, total), &write->type);
}

void td_cross_region(td_boxing *x, const td_node *owner, bool enters) {
  for (int n = 0; n < x->scratch_count; n++) {
    td_variable *v = &x->variables[x->scratches[n]->id];
    const td_node *last = NULL;
    int count = 0;
    for (int i = 0; v->value && i < v->write_count; i++)
      if (td_is_inside(v->writes[i], owner)) last = v->writes[i], count++;
    if (!count) continue;
    bool advances = enters && count == 1 && last->region->owner == owner && increment_of(last);
    v->value = advances ? at_this_step(x, v->value, last) : NULL;
  }
}

td_node *td_follow_variable(td_boxing *x, const td_node *access) {
  td_variable *v = &x->variables[access->args[TD_ACCESS_MEMORY]->id];
  if (!v->is_followed) return NULL;
  if (access->op == TD_OP_READ) return v->is_read |= !v->value, v->value;
  v->value = td_box_broadcast(x, x->copies[access->args[TD_ACCESS_VALUE]->id], &access->type);
  return NULL;
}

void td_drop_unread_variables(td_boxing *x) {
  for (int n = 0; n < x->scratch_count; n++) {
    const td_variable *v = &x->variables[x->scratches[n]->id];
    if (!v->is_followed || v->is_read) continue;
    for (int i = 0; i < v->write_count; i++) td_remove(x->copies[v->writes[i]->id]);
    td_remove(x->copies[x->scratches[n]->id]);
  }
}
