#include "core/ir/numbering.h"

#include <string.h>

#include "core/ir/scalar.h"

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

static bool is_int(const td_node *node, int64_t wanted) {
  int64_t value;
  return td_is_const_int(node, &value) && value == wanted;
}

/* The argument that an op leaves unchanged, or NULL. Floats have few such identities, so they get none. */
static td_node *unchanged_argument(const td_node *node) {
  if (!td_is_elementwise(node->op) || node->attrs.flags) return NULL;
  td_node *x = node->args[0], *y = node->args[node->arg_count - 1];
  if (node->op == TD_OP_CAST || node->op == TD_OP_BITCAST) return x->type.dtype == node->type.dtype ? x : NULL;
  if (node->op == TD_OP_SELECT) return is_int(x, 1) ? node->args[1] : is_int(x, 0) ? y : NULL;
  if (!td_dtype_in(node->type.dtype, TD_INTEGER)) return NULL;
  switch (node->op) {
  case TD_OP_ADD: return is_int(y, 0) ? x : is_int(x, 0) ? y : NULL;
  case TD_OP_SUB: return is_int(y, 0) ? x : NULL;
  case TD_OP_MUL: return is_int(y, 1) || is_int(x, 0) ? x : is_int(x, 1) || is_int(y, 0) ? y : NULL;
  case TD_OP_FLOOR_DIV:
  case TD_OP_TRUNC_DIV:
  case TD_OP_CDIV: return is_int(y, 1) ? x : NULL;
  case TD_OP_MIN:
  case TD_OP_MAX: return x == y ? x : NULL;
  default: return NULL;
  }
}

static bool fold(const td_node *node, td_bits *result) {
  if (!td_is_elementwise(node->op) || node->attrs.flags || td_may_divide_by_zero(node)) return false;
  td_bits args[3];
  for (int i = 0; i < node->arg_count; i++) {
    if (node->args[i]->op != TD_OP_CONST) return false;
    args[i] = node->args[i]->attrs.bits;
  }
  *result =
      td_scalar_eval((td_scalar_op){node->op, node->type.dtype, node->args[node->arg_count - 1]->type.dtype}, args);
  return true;
}

static uint64_t mix(uint64_t hash, uint64_t word) {
  hash = (hash ^ word) * 0x9e3779b97f4a7c15u;
  return hash ^ hash >> 29;
}

static uint64_t hash_of(const td_node *node) {
  uint64_t hash = mix(mix(mix(node->op, node->type.dtype), node->attrs.bits), (uint64_t)node->attrs.index);
  for (int axis = 0; axis < node->type.rank; axis++)
    hash = mix(mix(hash, (uint64_t)node->type.shape[axis]), (uint64_t)node->attrs.starts[axis]);
  for (int i = 0; i < node->arg_count; i++) hash = mix(hash, node->args[i] ? (uint64_t)node->args[i]->id + 1 : 0);
  return hash;
}

static bool are_alike(const td_node *a, const td_node *b) {
  if (a->op != b->op || a->type.dtype != b->type.dtype || a->arg_count != b->arg_count) return false;
  for (int i = 0; i < a->arg_count; i++)
    if (a->args[i] != b->args[i]) return false;
  return td_same_shape(&a->type, &b->type) && memcmp(&a->attrs, &b->attrs, sizeof a->attrs) == 0;
}

static td_node **slot_of(const td_numbering *numbering, const td_node *node) {
  size_t at = hash_of(node) & (numbering->capacity - 1);
  while (numbering->slots[at] && !are_alike(numbering->slots[at], node)) at = (at + 1) & (numbering->capacity - 1);
  return &numbering->slots[at];
}

static void make_room(td_numbering *numbering) {
  if (2 * numbering->count < numbering->capacity) return;
  td_numbering old = *numbering;
  size_t capacity = old.capacity ? 4 * old.capacity : 128;
  numbering->slots = TD_NEW(old.ir->arena, td_node *, capacity);
  numbering->capacity = capacity;
  for (size_t i = 0; i < old.capacity; i++)
    if (old.slots[i]) *slot_of(numbering, old.slots[i]) = old.slots[i];
}

static bool is_visible(const td_node *node, const td_region *region) {
  while (region != node->region && region->owner) region = region->owner->region;
  return region == node->region;
}

td_node *td_shared_node(td_numbering *numbering, td_region *region, td_node *before, const td_node *model) {
  td_node constant = {.op = TD_OP_CONST, .type = model->type, .loc = model->loc, .origin = model->origin};
  td_node *unchanged = unchanged_argument(model);
  if (unchanged && td_same_shape(&unchanged->type, &model->type)) return unchanged;
  if (model->type.rank == 0 && fold(model, &constant.attrs.bits)) model = &constant;
  if (td_is_leaf(model)) {
    region = &numbering->ir->top;
    before = region->first;
  }

  make_room(numbering);
  td_node **slot = slot_of(numbering, model);
  if (*slot && is_visible(*slot, region)) return *slot;
  numbering->count += !*slot;
  *slot = td_insert(region, before, td_node_copy(numbering->ir, model));
  if (!model->origin) (*slot)->origin = *slot;
  return *slot;
}
