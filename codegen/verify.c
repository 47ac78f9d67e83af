#include "codegen/analysis/dependence.h"
#include "codegen/inspect.h"
#include "codegen/schedule/schedule.h"
#include "core/ir/rules.h"

static bool is_op(const td_node *node, int i, td_op op) {
  return i < node->arg_count && node->args[i] && node->args[i]->op == op;
}

static bool is_buffer(const td_node *node, int i) {
  return is_op(node, i, TD_OP_SCRATCH) || is_op(node, i, TD_OP_SLOT);
}

/* A value of rank 0 stands for any tile. */
static bool fits(const td_node *value, const td_node *place) {
  return value->type.dtype == place->type.dtype && (!value->type.rank || td_same_shape(&value->type, &place->type));
}

static const char *access_fault(td_arena *arena, const td_node *access) {
  TD_RULE(is_op(access, TD_ACCESS_MEMORY, TD_OP_ARRAY) || is_buffer(access, TD_ACCESS_MEMORY), "it has no memory");
  TD_RULE(access->op == TD_OP_LOCATE || access->type.dtype == td_memory_of(access)->type.dtype,
          "its dtype is not its memory's");
  bool is_copy = access->op == TD_OP_COPY_IN || access->op == TD_OP_COPY_OUT;
  TD_RULE(!is_copy || is_buffer(access, TD_COPY_BUFFER), "it has no buffer");
  TD_RULE(access->op != TD_OP_WRITE || fits(access->args[TD_ACCESS_VALUE], access), "its value does not fit it");
  return NULL;
}

static const char *lowered_fault(td_compiler *c, const td_node *node) {
  td_arena *arena = c->arena;
  switch (node->op) {
  case TD_OP_READ:
  case TD_OP_WRITE:
  case TD_OP_UPDATE:
  case TD_OP_COPY_IN:
  case TD_OP_COPY_OUT:
  case TD_OP_LOCATE: return access_fault(arena, node);
  case TD_OP_SCRATCH: TD_RULE(node->attrs.buffer, "it has no buffer"); break;
  case TD_OP_SLOT:
    TD_RULE(is_op(node, 0, TD_OP_SCRATCH), "it is of no buffer");
    TD_RULE(!c->has_waits || node->args[0]->attrs.buffer->slots == 1 || node->args[1]->op != TD_OP_CONST,
            "it has no token");
    break;
  case TD_OP_GET: TD_RULE(is_op(node, 0, TD_OP_VAR) && fits(node, node->args[0]), "it does not fit a var"); break;
  case TD_OP_SET:
    TD_RULE(is_op(node, 0, TD_OP_VAR) && fits(node->args[1], node->args[0]), "its value does not fit a var");
    break;
  case TD_OP_LEAVE: TD_RULE(node->region->owner->op == TD_OP_LOOP, "it does not stand directly in a loop"); break;
  case TD_OP_MMA: TD_RULE(is_op(node, 0, TD_OP_VAR) && node->attrs.mma, "it has no accumulator, or no plan"); break;
  case TD_OP_MERGE:
  case TD_OP_MULTIPLY: TD_RULE(is_op(node, 0, TD_OP_VAR), "it has no accumulator"); break;
  case TD_OP_PRODUCE:
  case TD_OP_ACQUIRE:
  case TD_OP_AWAIT:
  case TD_OP_RELEASE: TD_RULE(node->attrs.ring, "it has no ring"); break;
  case TD_OP_ID:
  case TD_OP_INSTRUCTION:
  case TD_OP_COMPUTE:
    TD_RULE(td_target_has(c->target, (td_instruction)node->attrs.instruction), "%s lacks it", c->target->name);
    break;
  case TD_OP_POINTER: TD_RULE(is_op(node, 0, TD_OP_ARRAY) || is_op(node, 0, TD_OP_SCRATCH), "it has no memory"); break;
  case TD_OP_ADDRESS:
  case TD_OP_FETCH:
  case TD_OP_PUT:
  case TD_OP_MODIFY: TD_RULE(is_op(node, 0, TD_OP_POINTER), "it has no pointer"); break;
  default: break;
  }
  for (int i = 0; td_is_elementwise(node->op) && i < node->arg_count; i++)
    TD_RULE(!node->args[i]->type.rank || node->args[i]->layout == node->layout || !node->layout,
            "argument %d has another layout", i);
  return NULL;
}

/* The asynchronous MMAs that may be running, the last first. */
typedef struct running {
  const td_node *mma;
  const struct running *earlier;
} running;

static const running *last_few(td_arena *arena, const running *r, int count) {
  if (!r || !count) return NULL;
  return td_arena_copy(arena, &(running){r->mma, last_few(arena, r->earlier, count - 1)}, sizeof *r);
}

static const char *running_fault(const td_compiler *c, td_node *node, const td_node *mma) {
  td_arena *arena = c->arena;
  bool chains = td_is_async_mma(node) && !td_has_flag(node, TD_FLAG_OVERWRITE);
  TD_RULE(chains || !td_touches(c, node, mma->args[0], false), "it touches sums ahead of their wait");
  bool frees_newest = node->op == TD_OP_RELEASE && !td_has_flag(node, TD_FLAG_LATE) && node->attrs.held == 1;
  TD_RULE(!frees_newest || !td_reads_ring(mma, node->attrs.ring), "it frees a slot that is being read");
  return NULL;
}

/* A loop is walked twice, for what one step leaves running in the next. */
static td_violation verify_waits(const td_compiler *c, const td_region *region, const running **r) {
  td_violation fault = {0};
  for (td_node *node = region ? region->first : NULL; node && !fault.message; node = node->next) {
    for (const running *each = *r; each && !node->body && !fault.message; each = each->earlier)
      fault = (td_violation){node, running_fault(c, node, each->mma)};
    if (node->op == TD_OP_MMA_WAIT) *r = last_few(c->arena, *r, node->attrs.in_flight);
    if (td_is_async_mma(node)) *r = td_arena_copy(c->arena, &(running){node, *r}, sizeof **r);
    const running *otherwise = *r;
    if (!fault.message) fault = verify_waits(c, node->body, r);
    if (!fault.message && *r && node->op == TD_OP_FOR) fault = verify_waits(c, node->body, r);
    if (!fault.message) fault = verify_waits(c, node->other, &otherwise);
  }
  return fault;
}

td_violation td_verify_lowered(td_compiler *c) {
  td_violation fault = td_verify_structure(c->arena, c->ir);
  if (!fault.message && c->has_waits) fault = verify_waits(c, c->kernel->body, &(const running *){NULL});
  for (td_node *node = c->ir->top.first; node && !fault.message; node = td_walk_next(&c->ir->top, node))
    fault = (td_violation){node, lowered_fault(c, node)};
  return fault;
}
