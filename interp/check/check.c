/* Sets the checks up, sends each step to the one for its op, and concludes. */
#include "interp/check/checker.h"

static bool mark(bool *marks, const td_node *node) {
  bool is_new = node && !marks[node->id];
  if (is_new) marks[node->id] = true;
  return is_new;
}

/* Backwards from every index, and through scratch too, until nothing more is found. */
static bool *find_address_arithmetic(td_arena *arena, const td_interp_plan *plan) {
  const td_listing *listing = &plan->listings[TD_FOR_CHECKING];
  bool *marks = TD_NEW(arena, bool, plan->ir->node_count);
  for (bool found = true; found;) {
    found = false;
    for (int at = listing->step_count - 1; at >= 0; at--) {
      const td_node *node = listing->steps[at].node;
      if (td_is_access(node)) {
        const td_node *memory = node->args[TD_ACCESS_MEMORY];
        for (int d = 0; d < td_access_rank(node); d++) mark(marks, td_access_dim(node, d)[TD_DIM_START]);
        if (memory->op != TD_OP_SCRATCH) continue;
        if (marks[node->id]) found |= mark(marks, memory);
        if (marks[memory->id]) mark(marks, node->args[TD_ACCESS_VALUE]);
      } else if (marks[node->id] || node->op == TD_OP_WINDOW || node->op == TD_OP_FOR || node->op == TD_OP_GRID) {
        for (int n = node->op == TD_OP_SELECT; n < node->arg_count; n++) mark(marks, node->args[n]);
      }
    }
  }
  return marks;
}

static bool has_same_elements(const td_memory *a, const td_memory *b) {
  return a->data == b->data && !memcmp(a->shape, b->shape, sizeof a->shape) &&
         !memcmp(a->strides, b->strides, sizeof a->strides);
}

static bool replaces_masked_lanes(const td_node *node) {
  return node->op == TD_OP_SELECT && node->args[1]->op == TD_OP_READ &&
         node->args[1]->args[TD_ACCESS_MASK] == node->args[0];
}

void td_check_start(td_worker *worker) {
  td_grid_run *run = worker->run;
  const td_signature *signature = run->plan->ir->signature;
  td_shadows *shadows = run->shadows = TD_NEW(&worker->arena, td_shadows, 1);
  unsigned ops[TD_MAX_OPERANDS] = {0};
  shadows->stored_to = TD_NEW(&worker->arena, const td_node *, run->plan->ir->node_count);
  shadows->has_other = TD_NEW(&worker->arena, bool, run->plan->ir->node_count);
  TD_WALK(node, &run->plan->ir->top) {
    if (replaces_masked_lanes(node)) shadows->has_other[node->args[1]->id] = true;
    if (node->op == TD_OP_WRITE) shadows->stored_to[node->args[TD_ACCESS_VALUE]->id] = td_access_memory(node);
    const td_node **window = node->op == TD_OP_WINDOW ? &shadows->windows[node->args[0]->attrs.index] : NULL;
    if (window && (!*window || node->attrs.move_inside)) *window = node;
    if (td_is_access(node) && td_access_memory(node)->op == TD_OP_ARRAY)
      ops[td_access_memory(node)->attrs.index] |= 1u << (node->op - TD_OP_READ);
  }
  for (int n = 0; n < signature->operand_count; n++) {
    const td_operand *output = &signature->operands[n];
    if (!output->is_output || !shadows->windows[n]) continue;
    int64_t elements = 1;
    for (int d = 0; d < output->rank; d++) elements *= run->arrays[n].shape[d];
    td_shadow *shadow = shadows->of_operand[n] = TD_NEW(&worker->arena, td_shadow, 1);
    if (output->alias >= 0 && has_same_elements(&run->arrays[n], &run->arrays[output->alias])) {
      ops[n] |= ops[output->alias];
      shadows->of_operand[output->alias] = shadow;
    }
    bool keeps_values = run->debug.triton_rules || shadows->windows[n]->attrs.move_inside;
    *shadow = td_shadow_new(&worker->arena, elements, ops[n], keeps_values ? td_sizes[output->dtype] : 0);
  }
  shadows->locks = td_locks_new(&worker->arena, run);
  shadows->makes_address = find_address_arithmetic(&worker->arena, run->plan);
  td_check_overlaps(worker);
}

td_checker *td_checker_new(td_worker *worker) {
  td_checker *checker = TD_NEW(&worker->arena, td_checker, 1);
  checker->worker = worker;
  checker->taints = TD_NEW(&worker->arena, td_taints, worker->run->plan->ir->node_count);
  checker->lasting_origins = -1;
  return checker;
}

void td_check_point(td_checker *checker) {
  if (checker->lasting_origins < 0) checker->lasting_origins = checker->origin_count;
  checker->origin_count = checker->lasting_origins;
  const td_grid_run *run = checker->worker->run;
  for (int n = 0; n < run->plan->ir->signature->operand_count; n++) {
    if (!run->shadows->windows[n]) continue;
    td_taints *array = &checker->taints[run->shadows->windows[n]->args[0]->id];
    array->lineage = (td_lineage){.terms = 1};
    array->padded_sum = 0;
  }
}

bool td_check_scalar(td_checker *checker, const td_node *user, const td_node *scalar, td_sink_kind sink_kind) {
  if (!td_is_tainted(checker, scalar) || !td_is_suspect(checker->taints[scalar->id].elements[0])) return false;
  td_sink sink = {checker, user, .kind = sink_kind};
  td_add_to_sink(&sink, checker->taints[scalar->id].elements[0]);
  td_flush_sink(&sink);
  return true;
}

static bool has_tainted_argument(const td_checker *checker, const td_node *node) {
  for (int n = 0; checker->has_taints && n < node->arg_count; n++)
    if (td_is_tainted(checker, node->args[n])) return true;
  return false;
}

/* Every thread works them out, and the first one speaks for all. */
static void check_extents(td_checker *checker, const td_node *grid) {
  TD_EACH(node, grid->body)
    if (node->op == TD_OP_POINT && checker->worker->number == 0)
      td_check_scalar(checker, node, grid->args[node->attrs.axis], TD_SINK_ADDRESS);
}

void td_check_step(td_checker *checker, const td_step *step) {
  const td_node *node = step->node;
  td_op op = node->op;
  bool is_reduction = td_is_reduction(op);
  checker->taints[step->id].is_tainted = false;
  td_follow_lineage(checker, node);
  if (td_is_view(op) || op == TD_OP_CONCAT) {
    if (has_tainted_argument(checker, node)) td_check_view(checker, node);
  } else if (td_is_elementwise(op) || is_reduction) {
    if (!is_reduction) td_check_elementwise(checker, node, has_tainted_argument(checker, node));
    else if (has_tainted_argument(checker, node)) td_check_reduction(checker, node);
    if (is_reduction && op != TD_OP_DOT && td_must_not_wrap(checker, node)) td_check_index_sum(checker, node);
    if (checker->worker->run->debug.find_non_finite) td_check_non_finite(checker, node);
  } else if (td_is_access(node)) {
    td_check_access(checker, step);
  } else if (op == TD_OP_WINDOW) {
    td_check_window(checker, node);
  } else if (op == TD_OP_SCRATCH) {
    checker->taints[step->id].is_unwritten = true;
  } else if (op == TD_OP_GRID) {
    check_extents(checker, node);
  } else if (op == TD_OP_IF || op == TD_OP_WHILE || op == TD_OP_FOR) {
    for (int n = 0; n < node->arg_count; n++)
      td_check_scalar(checker, node, node->args[n], op == TD_OP_FOR ? TD_SINK_ADDRESS : TD_SINK_CONTROL);
  }
}

static bool has_race(const td_faults *faults, const td_node *window) {
  for (int n = 0; n < faults->count; n++)
    if (faults->items[n].kind == TD_FINDING_RACE && faults->items[n].ref == window) return true;
  return false;
}

/* Where points race, what one of them had or had not written depends on their timing. */
static void drop_consequences_of_races(td_faults *faults) {
  for (int n = faults->count - 1; n >= 0; n--)
    if (faults->items[n].kind == TD_FINDING_UNINITIALIZED && has_race(faults, faults->items[n].ref))
      faults->items[n] = faults->items[--faults->count];
}

void td_check_end(td_worker *worker, bool is_complete) {
  const td_grid_run *run = worker->run;
  const td_signature *signature = run->plan->ir->signature;
  drop_consequences_of_races(&worker->faults);
  for (int n = 0; is_complete && n < signature->operand_count; n++) {
    const td_shadow *shadow = run->shadows->of_operand[n];
    td_check_leading_padding(worker->checker, n);
    if (!shadow || !td_starts_unwritten(&signature->operands[n])) continue;
    int64_t first = 0, count = td_shadow_count_unwritten(shadow, &first);
    if (!count) continue;
    td_fault fault = td_fault_at(worker, TD_FINDING_UNWRITTEN, run->shadows->windows[n]);
    fault.ref = fault.node;
    fault.when = INT64_MAX;
    fault.point.rank = -1;
    fault.count = count;
    fault.high = shadow->elements;
    td_place_in_array(&fault, run, first);
    td_record_fault(&worker->arena, &worker->faults, &fault);
  }
}
