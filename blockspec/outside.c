/* Refuses a call whose sizes and scalars put a block or a constant index wholly outside its array, or any part of a
   constant slice that has no mask. */
#include <inttypes.h>

#include "blockspec/proofs.h"
#include "blockspec/symbolic.h"
#include "core/base/error.h"
#include "core/base/guard.h"
#include "core/ir/ref.h"

enum { LONGEST_FORMULA = 12, USUAL_SIZE = 64 };

/* Whether a value is made of sizes and scalars. Only a division by one of those stands outside the top region. */
static bool is_uniform(const td_node *node, int depth) {
  if (td_is_on_host(node)) return true;
  bool uniform = depth > 0 && td_is_elementwise(node->op);
  for (int i = 0; uniform && i < node->arg_count; i++) uniform = is_uniform(node->args[i], depth - 1);
  return uniform;
}

static bool was_masked(const td_node *access) { return access->origin->args[access->origin->op == TD_OP_LOAD ? 1 : 2]; }

/* How far past its start a slice with no mask reaches along a dimension that its block spans; else 0. */
static int64_t unmasked_reach(const td_node *access, int dim) {
  int axis = (int)access->attrs.axes[dim];
  bool may_leave_its_ref = td_access_dim(access, dim)[TD_DIM_REF_HIGH] != NULL;
  if (axis < 0 || !may_leave_its_ref || access->args[TD_ACCESS_MEMORY]->type.shape[dim]) return 0;
  if (was_masked(access) || td_stack_of(access->origin->args[0]).gathers) return 0;
  return (int64_t)access->attrs.steps[dim] * (access->type.shape[axis] - 1);
}

/* Where an access's block starts along a dimension, or its constant index if the block spans the array there. NULL
   where that varies or cannot be outside, or where the kernel has said what lies outside. */
static td_node *fixed_start(const td_node *access, int dim) {
  const td_node *window = access->args[TD_ACCESS_MEMORY];
  if (window->op != TD_OP_WINDOW || td_defines_fill(window->origin)) return NULL;
  bool has_halo = window->attrs.halo[dim] || window->attrs.halo_end[dim], is_whole = !window->type.shape[dim];
  td_node *start = is_whole ? td_access_dim(access, dim)[TD_DIM_START] : window->args[1 + dim];
  bool is_fixed = start->op == TD_OP_CONST ? start->attrs.bits || unmasked_reach(access, dim)
                                           : !is_whole && is_uniform(start, LONGEST_FORMULA);
  return is_fixed && !has_halo ? start : NULL;
}

static bool has_a_zero(td_prover *p, const td_node *grid_or_array) {
  for (int i = 0; i < grid_or_array->arg_count; i++)
    if (td_poly_equal(td_symbolic_value(p, grid_or_array->args[i]), td_poly_constant(0))) return true;
  return false;
}

/* An index under a test of data, as in an unrolled `if (i < length) x[i]`, is left to the checked mode. */
static bool tests_data(const td_prover *p, const td_inequalities *conditions) {
  for (int i = 0; i < conditions->count; i++) {
    TD_EACH_UNKNOWN(u, conditions->items[i])
      if (p->unknowns[u]->kind == TD_OPAQUE) return true;
  }
  return false;
}

static bool is_ruled_out(td_prover *p, const td_node *access, bool is_index) {
  if (has_a_zero(p, p->grid) || has_a_zero(p, td_access_memory(access))) return true;
  td_inequalities needed = td_element_of(p, access).conditions;
  if (is_index && tests_data(p, &needed)) return true;
  for (int i = 0; i < needed.count; i++)
    if (td_proves_below(p, needed.items[i], td_poly_constant(0), &needed)) return true;
  for (const td_node *loop = access; loop != p->grid; loop = loop->region->owner)
    if (loop->op == TD_OP_FOR &&
        td_proves_at_most(p, td_symbolic_value(p, loop->args[1]), td_symbolic_value(p, loop->args[0]), NULL))
      return true;
  return false;
}

static td_status check_access(td_prover *p, const td_node *access, int dim, td_error *err) {
  const td_node *window = access->args[TD_ACCESS_MEMORY], *array = td_access_memory(access);
  int64_t start, extent, side = window->type.shape[dim];
  bool is_index = !side;
  if (!td_poly_is_constant(td_symbolic_value(p, fixed_start(access, dim)), &start) ||
      !td_poly_is_constant(td_extent_of(p, array, dim), &extent))
    return TD_OK;
  int64_t reach = unmasked_reach(access, dim);
  bool is_outside = start >= extent || (!is_index && start <= -side);
  if ((!is_outside && start < extent - reach) || is_ruled_out(p, access, is_index)) return TD_OK;
  return td_fail_at(err, TD_ERR_ARGUMENT, is_index ? access->loc : window->loc, p->ir->signature->name,
                    "the %s of \"%s\" lies %s outside the array: along axis %d it %s at element %" PRId64
                    ", and the extent is %" PRId64 "; %s%s",
                    is_index ? "slice" : "block", p->ir->signature->operands[array->attrs.index].name,
                    is_outside ? "wholly" : "partly", dim, is_outside ? "starts" : "ends",
                    is_outside ? start : start + reach, extent,
                    is_index ? "correct the index, or mask the access" : "its index counts blocks from 0",
                    access->op == TD_OP_READ ? ". To read a constant there, state a fill" : "");
}

/* An arena is empty until it is used, so the usual call, which has no fixed start, allocates nothing. */
td_status td_check_windows(const td_ir *bound, const td_binding *binding, td_error *err) {
  TD_TEMPORARY_ARENA(arena, err);
  td_prover *p = NULL;
  TD_WALK(node, bound->top.last->body)
    for (int dim = 0; td_is_access(node) && dim < td_access_rank(node); dim++) {
      if (!fixed_start(node, dim)) continue;
      if (!p) p = td_prover_new(arena, bound, binding);
      TD_TRY(check_access(p, node, dim, err));
    }
  return TD_OK;
}

static bool is_always_inside(td_prover *p, const td_node *access, int dim) {
  td_symbolic_element element = td_element_of(p, access);
  td_poly at = element.coordinates[dim], extent = td_extent_of(p, td_access_memory(access), dim);
  return td_proves_natural(p, at, &element.conditions) && td_proves_below(p, at, extent, &element.conditions);
}

static bool is_decided_by_call(const td_node *owner) {
  int deciding = owner->op == TD_OP_IF ? 1 : owner->op == TD_OP_FOR ? 2 : 0;
  for (int i = 0; i < deciding; i++)
    if (!is_uniform(owner->args[i], LONGEST_FORMULA)) return false;
  return deciding > 0;
}

static td_fixed_start describe_start(td_arena *arena, const td_node *access, int dim) {
  const td_node *window = access->args[TD_ACCESS_MEMORY];
  int64_t side = window->type.shape[dim];
  td_fixed_start fixed = {.array = td_access_memory(access),
                          .start = fixed_start(access, dim),
                          .loc = side ? window->loc : access->loc,
                          .least = side ? 1 - side : -INT64_MAX,
                          .reach = unmasked_reach(access, dim),
                          .dim = dim};
  for (const td_region *region = access->region; region->owner; region = region->owner->region)
    if (is_decided_by_call(region->owner)) TD_PUSH(arena, fixed.guards, fixed.guard_count) = region;
  return fixed;
}

td_fixed_start *td_fixed_starts(td_arena *arena, const td_ir *bound, int *count) {
  td_binding *example = TD_NEW(arena, td_binding, 1); /* in a call, whatever its sizes, only data stays opaque */
  for (int n = 0; n < bound->signature->size_count; n++) example->sizes[n] = USUAL_SIZE;
  for (int n = 0; n < bound->signature->scalar_count; n++) example->scalars[n] = USUAL_SIZE;
  td_prover *any_call = td_prover_new(arena, bound, NULL), *one_call = td_prover_new(arena, bound, example);
  td_fixed_start *starts = NULL;
  *count = 0;
  TD_WALK(node, bound->top.last->body)
    for (int dim = 0; td_is_access(node) && dim < td_access_rank(node); dim++) {
      if (!fixed_start(node, dim) || is_always_inside(any_call, node, dim)) continue;
      td_inequalities needed = td_element_of(one_call, node).conditions;
      bool is_index = !node->args[TD_ACCESS_MEMORY]->type.shape[dim];
      if (!is_index || !tests_data(one_call, &needed))
        TD_PUSH(arena, starts, *count) = describe_start(arena, node, dim);
    }
  return starts;
}
