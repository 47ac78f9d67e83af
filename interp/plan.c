/* Puts the nodes in the order in which they will run. */
#include "interp/plan.h"

#include "core/base/integer.h"
#include "interp/fast_forward.h"
#include "interp/special_unit.h"

typedef struct node_facts {
  int uses;
  int depth; /* the loops around the place where it runs, the grid among them */
  bool is_hoisted;
  bool is_deferred;        /* it runs just ahead of its one use, a WRITE or a SELECT */
  const td_node **hoisted; /* of a loop: what runs just ahead of it */
  int hoisted_count;
} node_facts;

typedef struct planner {
  td_arena *arena;
  const td_interp_plan *plan;
  const td_stored **stored; /* by node id */
  int64_t mapped_groups;    /* that the elementwise ops take in one pass */
  td_listing_kind kind;
  td_approximator approximator;
  node_facts *facts;
  td_listing *listing;
  const td_node **loops; /* those that are open, the outermost first */
} planner;

static bool is_loop(const td_node *node) {
  return node->op == TD_OP_GRID || node->op == TD_OP_FOR || node->op == TD_OP_WHILE;
}

static bool can_hoist(const planner *p, const td_node *node) {
  if (p->kind != TD_FOR_SPEED) return node->op == TD_OP_CONST || node->op == TD_OP_SIZE || node->op == TD_OP_SCALAR;
  if (node->op != TD_OP_READ) return td_ops[node->op].op_class == TD_PURE;
  const td_node *memory = td_access_memory(node);
  return memory->op == TD_OP_ARRAY && !td_is_mutable(p->plan->ir->signature, memory->attrs.index);
}

/* Backwards, so that what only unused values use is unused too. */
static void count_uses(planner *p, const td_region *region) {
  for (const td_node *node = region->last; node; node = node->prev) {
    td_op_class op_class = td_ops[node->op].op_class;
    if (op_class == TD_EFFECT || op_class == TD_DECLARATION || p->kind != TD_FOR_SPEED) p->facts[node->id].uses++;
    if (!p->facts[node->id].uses) continue;
    for (int n = 0; n < node->arg_count; n++)
      if (node->args[n]) p->facts[node->args[n]->id].uses++;
    if (node->body) count_uses(p, node->body);
    if (node->other) count_uses(p, node->other);
  }
}

static bool selects_by_comparison(const td_node *node) {
  if (node->op != TD_OP_SELECT || td_sizes[node->type.dtype] != 4 || td_type_elements(&node->type) % TD_GROUP)
    return false;
  const td_node *condition = node->args[0];
  return (condition->op == TD_OP_LT || condition->op == TD_OP_LE) && condition->args[0]->type.dtype == TD_F32;
}

/* Where `user` can take its value as that is computed. */
static void try_to_defer(planner *p, const td_node *value, const td_node *user) {
  node_facts *facts = &p->facts[value->id];
  bool computes = value->op == TD_OP_DOT || (td_is_elementwise(value->op) && !td_is_view(value->op));
  facts->is_deferred = p->kind == TD_FOR_SPEED && computes && value->type.rank && value->region == user->region &&
                       facts->uses == 1 && !facts->is_hoisted;
}

/* Moves each node out of the loops that do not change its arguments. No op can fail, so it may leave an IF too. */
static void place(planner *p, const td_region *region, int depth) {
  TD_EACH(node, region) {
    node_facts *facts = &p->facts[node->id];
    facts->depth = depth + is_loop(node);
    if (is_loop(node)) p->loops[depth] = node;
    if (node->other) place(p, node->other, facts->depth);
    if (node->body) place(p, node->body, facts->depth);
    if (node->op == TD_OP_WRITE) try_to_defer(p, node->args[TD_ACCESS_VALUE], node);
    if (facts->uses && selects_by_comparison(node)) try_to_defer(p, node->args[0], node);
    if (!facts->uses || !can_hoist(p, node)) continue;
    int needed = 0;
    for (int n = 0; n < node->arg_count; n++)
      if (node->args[n]) needed = (int)td_larger(needed, p->facts[node->args[n]->id].depth);
    if (needed == depth) continue;
    node_facts *loop = &p->facts[p->loops[needed]->id];
    TD_PUSH(p->arena, loop->hoisted, loop->hoisted_count) = node;
    facts->depth = needed;
    facts->is_hoisted = true;
  }
}

static int id_of(const td_node *node) { return node ? node->id : -1; }

static td_step *add_step(planner *p, const td_node *node, td_step_fn *run) {
  td_step *step = &p->listing->steps[p->listing->step_count++];
  *step = (td_step){.run = run, .node = node, .id = node->id};
  for (int n = 0; n < TD_MAX_ARITY && n < node->arg_count; n++) step->args[n] = id_of(node->args[n]);
  return step;
}

static td_step *add_jump(planner *p, const td_node *node, td_step_fn *run, const td_step *to) {
  td_step *step = add_step(p, node, run);
  step->is_jump = true;
  step->jump = to;
  return step;
}

static const td_step *next_step(const planner *p) { return &p->listing->steps[p->listing->step_count]; }

/* A block that is fetched early must be small enough to stay in the cache. Windows take turns, two at a time. */
static int fetch_advance(const planner *p, const td_node *access) {
  enum { LARGEST = 64 << 10 };
  int64_t bytes = td_type_elements(&access->type) * td_sizes[access->type.dtype];
  if (bytes > LARGEST || bytes < 2 * TD_CACHE_LINE) return 0;
  int64_t turns = td_divide_up(p->plan->ir->signature->operand_count, 2);
  return (int)td_smaller(TD_CACHE_LINE, td_divide_up(bytes * turns, p->mapped_groups + 1));
}

static td_access *plan_access(planner *p, const td_node *node) {
  td_access *access = TD_NEW(p->arena, td_access, 1);
  const td_node *block = node->args[TD_ACCESS_MEMORY];
  access->memory = td_access_memory(node);
  access->window = block->op == TD_OP_WINDOW ? block : NULL;
  access->stored = p->stored[block->id];
  access->operand = access->window ? access->memory->attrs.index : -1;
  access->memory_code = access->window ? 1 + access->operand : -1 - access->memory->id;
  access->value = node->args[TD_ACCESS_VALUE]->id;
  access->mask = id_of(node->args[TD_ACCESS_MASK]);
  access->rank = td_access_rank(node);
  access->size = td_sizes[node->type.dtype];
  access->count = td_type_elements(&node->type);
  access->fetch_advance = access->window ? fetch_advance(p, node) : 0;
  for (int d = 0; d < access->rank; d++) {
    td_node **dim = td_access_dim(node, d);
    int axis = node->attrs.axes[d];
    int64_t step = node->attrs.steps[d], span = axis < 0 ? 0 : step * (node->type.shape[axis] - 1);
    access->dims[d] = (td_reach){dim[TD_DIM_START]->id, dim[TD_DIM_LOW]->id, dim[TD_DIM_HIGH]->id, axis, step, span};
    access->is_gather |= dim[TD_DIM_START]->type.rank > 0;
  }
  access->may_be_in_place = node->type.rank && !access->is_gather && !access->stored;
  return access;
}

static const td_mapping *plan_widenings(planner *p, const td_node *dot) {
  td_mapping *casts = TD_NEW(p->arena, td_mapping, 2);
  for (int n = 0; n < 2; n++)
    casts[n] = td_mapping_of(p->plan->isa, TD_OP_CAST, dot->type.dtype, dot->args[n]->type.dtype);
  return casts;
}

static void plan_mapping(planner *p, td_step *step) {
  const td_node *node = step->node;
  int64_t count = td_type_elements(&node->type);
  step->mapping = td_mapping_of(p->plan->isa, node->op, node->type.dtype, node->args[node->arg_count - 1]->type.dtype);
  if (p->approximator == TD_BY_SPECIAL_UNIT && td_special_unit_function(node->op)) {
    step->mapping.function = td_special_unit_function(node->op);
    step->mapping.loop = td_special_unit_loop(p->plan->isa, node->op);
  }
  if (!step->mapping.loop || step->mapping.widen || count % TD_GROUP) return;
  step->run = td_step_map_groups;
  step->group_count = (int32_t)(count / TD_GROUP);
  for (int n = 0; n < node->arg_count; n++) {
    const td_node *arg = node->args[n];
    bool may_repeat = !arg->type.rank || arg->op == TD_OP_BROADCAST;
    step->groups[n] = may_repeat ? (int32_t)p->listing->group_bytes : -1;
    if (may_repeat) p->listing->group_bytes += td_round_up(TD_GROUP * td_sizes[arg->type.dtype], TD_CACHE_LINE);
  }
}

static td_step *add_op(planner *p, const td_node *node) {
  if (node->op == TD_OP_SELECT && p->facts[node->args[0]->id].is_deferred)
    add_op(p, node->args[0])->run = td_step_compare_and_select;
  td_step *step = add_step(p, node, td_step_for(node));
  if (td_is_access(node)) step->access = plan_access(p, node);
  else if (node->op == TD_OP_SCRATCH || node->op == TD_OP_WINDOW) step->stored = p->stored[node->id];
  else if (node->op == TD_OP_DOT) step->widenings = plan_widenings(p, node);
  else if (node->op == TD_OP_REDUCE || node->op == TD_OP_SCAN)
    step->mapping = td_mapping_of(p->plan->isa, node->attrs.combine, node->type.dtype, node->type.dtype);
  else if (td_is_elementwise(node->op)) plan_mapping(p, step);
  return step;
}

/* The caller has tested the requires. Only checks and callbacks need a step for a point's index, or for a window with
   no storage. */
static bool does_nothing(const planner *p, const td_node *node) {
  if (p->kind != TD_FOR_SPEED) return node->op == TD_OP_REQUIRE;
  return node->op == TD_OP_REQUIRE || node->op == TD_OP_POINT || (node->op == TD_OP_WINDOW && !p->stored[node->id]);
}

static void list_region(planner *p, const td_region *region);

static void list_if(planner *p, const td_node *node) {
  td_step *test = add_step(p, node, td_step_for(node));
  list_region(p, node->body);
  if (node->other && node->other->first) {
    td_step *skip = add_jump(p, node, td_step_jump, NULL);
    test->jump = next_step(p);
    list_region(p, node->other);
    test = skip;
  }
  test->jump = next_step(p);
}

static void list_loop(planner *p, const td_node *node) {
  const node_facts *facts = &p->facts[node->id];
  for (int n = 0; n < facts->hoisted_count; n++) add_op(p, facts->hoisted[n]);
  if (node->op == TD_OP_GRID) {
    add_step(p, node, td_step_jump);
    p->listing->point = next_step(p);
    list_region(p, node->body);
    add_jump(p, node, td_step_jump, NULL);
    return;
  }
  const td_step *top = next_step(p);
  if (node->op == TD_OP_WHILE) list_region(p, node->other);
  td_step *entry = add_step(p, node, td_step_for(node));
  list_region(p, node->body);
  if (node->op == TD_OP_WHILE) add_jump(p, node, td_step_repeat, top);
  else add_jump(p, node, td_step_advance, entry + 1);
  entry->jump = next_step(p);
}

static void list_region(planner *p, const td_region *region) {
  TD_EACH(node, region) {
    const node_facts *facts = &p->facts[node->id];
    if (!facts->uses || facts->is_hoisted || facts->is_deferred || does_nothing(p, node)) continue;
    if (node->op == TD_OP_WRITE && p->facts[node->args[TD_ACCESS_VALUE]->id].is_deferred)
      add_op(p, node->args[TD_ACCESS_VALUE])->feeds_next = true;
    if (node->op == TD_OP_IF) list_if(p, node);
    else if (is_loop(node)) list_loop(p, node);
    else add_op(p, node);
  }
}

static bool order_shows(const td_node *update, int uses) {
  bool rounds = update->attrs.combine == TD_OP_ADD && td_dtype_in(update->type.dtype, TD_FLOAT);
  return rounds || update->attrs.combine == TD_OP_NONE || uses > 1;
}

/* Integer atomics by one op commute, if nothing reads what they return. */
static bool is_serial(const planner *p) {
  td_op combines[TD_MAX_OPERANDS] = {TD_OP_NONE};
  TD_WALK(node, &p->plan->ir->top) {
    if (node->op == TD_OP_PRINT) return true;
    if (node->op != TD_OP_UPDATE || td_access_memory(node)->op != TD_OP_ARRAY) continue;
    td_op *combine = &combines[td_access_memory(node)->attrs.index];
    if (order_shows(node, p->facts[node->id].uses) || (*combine && *combine != node->attrs.combine)) return true;
    *combine = node->attrs.combine;
  }
  return false;
}

static int64_t region_cost(const td_region *region) {
  enum { USUAL_TRIPS = 8 };
  int64_t cost = 0;
  TD_EACH(node, region) {
    int64_t own = td_type_elements(&node->type);
    if (node->op == TD_OP_DOT) own *= 1 + node->args[0]->type.shape[node->type.rank - 1] / 8;
    if (node->body) own += region_cost(node->body) * (is_loop(node) ? USUAL_TRIPS : 1);
    cost = td_smaller(cost + own + 8, INT32_MAX);
  }
  return cost;
}

/* A sequential axis knows its place in the grid, and the parallel ones fill the gaps in order. */
static void find_axes(td_interp_plan *plan) {
  TD_WALK(node, &plan->ir->top) {
    if (node->op != TD_OP_FOR || !(node->attrs.flags & TD_FLAG_GRID_AXIS)) continue;
    plan->axes[node->attrs.axis] = node;
    plan->grid_rank++;
  }
  int axis = 0;
  TD_EACH(node, plan->grid->body) {
    if (node->op != TD_OP_POINT) continue;
    while (plan->axes[axis]) axis++;
    plan->axes[axis] = node;
    plan->grid_rank++;
  }
}

static td_interp_plan *make_plan(td_arena *arena, const td_ir *bound, td_approximator approximator) {
  td_interp_plan *plan = TD_NEW(arena, td_interp_plan, 1);
  *plan = (td_interp_plan){.ir = bound, .isa = td_isa_chosen(), .grid = bound->top.last, .largest_tile = 1};
  plan->nodes = TD_NEW(arena, const td_node *, bound->node_count);
  planner p = {.arena = arena, .plan = plan, .stored = TD_NEW(arena, const td_stored *, bound->node_count)};
  p.approximator = approximator;
  int node_count = 0, region_count = 0;
  TD_WALK(node, &bound->top) {
    node_count++;
    region_count += (node->body != NULL) + (node->other != NULL);
    plan->nodes[node->id] = node;
    if (td_is_elementwise(node->op) && !selects_by_comparison(node))
      p.mapped_groups += td_type_elements(&node->type) / TD_GROUP;
    if (node->op == TD_OP_UPDATE && td_picks(node->attrs.combine))
      plan->picks_atomically |= td_access_memory(node)->op == TD_OP_ARRAY;
    if (node->attrs.transforms) p.stored[node->id] = td_stored_new(arena, node);
    if (node->op == TD_OP_SCRATCH && node->attrs.combine) TD_PUSH(arena, plan->combined, plan->combined_count) = node;
    if (node->op != TD_OP_ARRAY && (node->op != TD_OP_WINDOW || node->attrs.transforms))
      plan->largest_tile = td_larger(plan->largest_tile, td_type_elements(&node->type));
    plan->work_bytes = td_larger(plan->work_bytes, td_work_bytes(node, NULL));
  }
  find_axes(plan);
  plan->cost = region_cost(plan->grid->body);

  p.loops = TD_NEW(arena, const td_node *, region_count);
  for (p.kind = 0; p.kind < TD_LISTING_KINDS; p.kind++) {
    p.facts = TD_NEW(arena, node_facts, bound->node_count);
    p.listing = &plan->listings[p.kind];
    p.listing->steps = TD_NEW(arena, td_step, node_count + region_count);
    count_uses(&p, &bound->top);
    if (p.kind == TD_FOR_SPEED) plan->is_serial = is_serial(&p);
    place(&p, &bound->top, 0);
    list_region(&p, &bound->top);
    td_plan_buffers(arena, plan, p.listing, p.kind);
    p.listing->suits_fast_forward = p.kind == TD_FOR_SPEED && td_suits_fast_forward(arena, plan, p.listing);
  }
  return plan;
}

const td_interp_plan *td_interp_prepare(td_arena *arena, const td_ir *bound) {
  td_interp_plan *plan = make_plan(arena, bound, TD_BY_DEFINITION);
  TD_WALK(node, &bound->top)
    if (td_is_approximate(node->op) && !plan->by_special_unit)
      plan->by_special_unit = make_plan(arena, bound, TD_BY_SPECIAL_UNIT);
  return plan;
}
