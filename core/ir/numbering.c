#include "core/ir/numbering.h"

#include <string.h>

bool td_is_leaf(const td_node *node) {
  return (node->op == TD_OP_CONST || node->op == TD_OP_SIZE || node->op == TD_OP_SCALAR) && node->type.rank == 0;
}

bool td_may_divide_by_zero(const td_node *node) {
  td_op op = node->op;
  if (op != TD_OP_FLOOR_DIV && op != TD_OP_MOD && op != TD_OP_TRUNC_DIV && op != TD_OP_REM && op != TD_OP_CDIV)
    return false;
  int64_t divisor = 0;
  td_is_const_int(node->args[1], &divisor);
  return td_dtype_in(node->type.dtype, TD_INTEGER) && divisor == 0;
}

bool td_is_visible(const td_node *node, const td_region *region) {
  while (region && region != node->region) region = region->owner ? region->owner->region : NULL;
  return region != NULL;
}

static uint64_t hash_of(const td_node *node) {
  const td_attrs *attrs = &node->attrs;
  uint64_t hash = td_mix(td_mix(td_mix(node->op, node->type.dtype), attrs->bits), (uint64_t)attrs->index);
  /* Each stands for its whole union. */
  hash = td_mix(td_mix(hash, (uintptr_t)attrs->buffer), (uint64_t)attrs->skip);
  for (int axis = 0; axis < node->type.rank; axis++)
    hash = td_mix(td_mix(hash, (uint64_t)node->type.shape[axis]), (uint64_t)attrs->starts[axis]);
  for (int i = 0; i < node->arg_count; i++) hash = td_mix(hash, node->args[i] ? (uint64_t)node->args[i]->id + 1 : 0);
  return hash;
}

static bool are_alike(const td_node *a, const td_node *b) {
  if (a->op != b->op || a->arg_count != b->arg_count || a->layout != b->layout) return false;
  for (int i = 0; i < a->arg_count; i++)
    if (a->args[i] != b->args[i]) return false;
  if (a->type.dtype != b->type.dtype || !td_same_shape(&a->type, &b->type)) return false;
  // NOLINTNEXTLINE(bugprone-suspicious-memory-comparison): a node starts as zeros, its padding too
  return memcmp(&a->attrs, &b->attrs, sizeof a->attrs) == 0;
}

static td_node **probe(const td_node_set *set, const td_node *node) {
  size_t at = hash_of(node) & (set->capacity - 1);
  while (set->slots[at] && !are_alike(set->slots[at], node)) at = (at + 1) & (set->capacity - 1);
  return &set->slots[at];
}

td_node **td_find_alike(td_arena *arena, td_node_set *set, const td_node *node) {
  if (2 * set->count >= set->capacity) {
    td_node_set larger = {.capacity = set->capacity ? 4 * set->capacity : 128, .count = set->count};
    larger.slots = TD_NEW(arena, td_node *, larger.capacity);
    for (size_t i = 0; i < set->capacity; i++)
      if (set->slots[i]) *probe(&larger, set->slots[i]) = set->slots[i];
    *set = larger;
  }
  td_node **slot = probe(set, node);
  set->count += !*slot;
  return slot;
}
