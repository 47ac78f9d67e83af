/* Keeps scratch in registers where it fits, and each access takes all of it or an aligned part that is known now.
   Scratch that is stored in parts becomes a var for each, and a load takes a slice of those that it meets. */
#include "codegen/passes.h"

enum { MOST_PARTS = 64, MOST_SLICES = 8 /* of one var; smaller ones come sooner from memory */ };

/* What an access takes, in the axes of its scratch. */
typedef struct box {
  td_type type;
  int32_t starts[TD_MAX_RANK];
} box;

typedef struct plan {
  bool stays;     /* in memory */
  int axis, side; /* along which it is cut, and of each part; 0 if it is one */
  td_type part;   /* as it is stored, perhaps with fewer axes */
  int64_t least_read;
  td_node *vars[MOST_PARTS];
} plan;

static bool find_box(td_compiler *c, const td_node *access, box *b) {
  const td_type *whole = &td_memory_of(access)->type;
  *b = (box){.type = *whole};
  for (int d = 0, last_axis = -1; d < whole->rank; d++) {
    td_node **dim = td_access_dim(access, d);
    int axis = access->attrs.axes[d];
    int64_t start, side = b->type.shape[d] = axis < 0 ? 1 : access->type.shape[axis];
    if (!td_is_const_int(dim[TD_DIM_START], &start) || start < 0 || start > whole->shape[d] - side || start % side)
      return false;
    if (td_range_of(c->ranges, dim[TD_DIM_LOW]).high > start ||
        td_range_of(c->ranges, dim[TD_DIM_HIGH]).low < start + side)
      return false;
    if (side > 1 && (axis <= last_axis || access->attrs.steps[d] != 1)) return false;
    if (side > 1) last_axis = axis;
    b->starts[d] = (int32_t)start;
  }
  return access->op != TD_OP_UPDATE && td_type_elements(&b->type) == td_type_elements(&access->type);
}

static void note_access(td_compiler *c, plan *p, const td_node *access) {
  const td_type *whole = &td_memory_of(access)->type;
  box b;
  if ((p->stays |= !find_box(c, access, &b))) return;
  if (access->op == TD_OP_READ) p->least_read = td_smaller(p->least_read, td_type_elements(&b.type));
  for (int d = 0; access->op == TD_OP_WRITE && d < whole->rank; d++) {
    int side = b.type.shape[d];
    if (side == whole->shape[d]) continue;
    p->stays |=
        (p->side && (p->axis != d || p->side != side)) || whole->shape[d] % side || whole->shape[d] / side > MOST_PARTS;
    p->axis = d, p->side = side, p->part = access->type;
  }
}

static td_node *reshaped(td_ir *ir, td_node *value, const td_type *type) {
  if (td_same_shape(&value->type, type)) return value;
  return value->type.rank ? td_make(ir, TD_OP_RESHAPE, *type, 1, &value) : td_make_full(ir, value, type);
}

static td_node *sliced(td_ir *ir, td_node *value, const box *b) {
  if (td_same_shape(&value->type, &b->type)) return value;
  td_node *slice = td_make(ir, TD_OP_SLICE, b->type, 1, &value);
  for (int d = 0; d < b->type.rank; d++) slice->attrs.starts[d] = b->starts[d], slice->attrs.steps[d] = 1;
  return slice;
}

static td_node *load(td_ir *ir, const plan *p, const td_node *access, box b) {
  td_type part = td_memory_of(access)->type;
  int first = 0, last = 0;
  if (p->side) {
    first = b.starts[p->axis] / p->side, last = (b.starts[p->axis] + b.type.shape[p->axis] - 1) / p->side;
    part.shape[p->axis] = p->side;
    b.starts[p->axis] %= p->side;
  }
  td_node *value = td_make_get(ir, p->vars[first]);
  if (first == last && td_same_shape(&part, &b.type)) return reshaped(ir, value, &access->type);
  value = reshaped(ir, value, &part);
  for (int n = first + 1; n <= last; n++) {
    td_node *next = reshaped(ir, td_make_get(ir, p->vars[n]), &part);
    value = td_make(ir, TD_OP_CONCAT, value->type, TD_NODES(value, next));
    value->type.shape[value->attrs.axis = p->axis] += p->side;
  }
  return reshaped(ir, sliced(ir, value, &b), &access->type);
}

static void store(td_ir *ir, const plan *p, const box *b, td_node *value) {
  int first = p->side ? b->starts[p->axis] / p->side : 0, count = p->side ? b->type.shape[p->axis] / p->side : 1;
  if (count > 1 && td_is_splat(value)) value = value->args[0];
  if (count > 1 && value->type.rank) value = reshaped(ir, value, &b->type);
  for (int n = 0; n < count; n++) {
    box part = {.type = b->type};
    part.type.shape[p->axis] = p->side, part.starts[p->axis] = n * p->side;
    td_node *taken = count > 1 && value->type.rank ? sliced(ir, value, &part) : value;
    td_make_set(ir, p->vars[first + n], taken->type.rank ? reshaped(ir, taken, &p->part) : taken);
  }
}

static td_node *promote(td_compiler *c, td_node *node, void *state) {
  td_ir *ir = c->ir;
  plan *p = td_lookup(state, td_is_access(node) ? td_memory_of(node) : node);
  if (!p || p->stays || p->least_read * MOST_SLICES < td_type_elements(&p->part)) {
    if (node->op == TD_OP_SCRATCH)
      td_remark_on(c, TD_REMARK_UNPROMOTED, node, "the scratch stays in memory, and not in registers");
    return node;
  }
  if (node->op == TD_OP_SCRATCH) {
    for (int n = 0; n < (p->side ? node->type.shape[p->axis] / p->side : 1); n++)
      (p->vars[n] = td_make_var(ir, p->part, node->name))->attrs.combine = node->attrs.combine;
    return node;
  }
  box b;
  find_box(c, node, &b);
  td_node *mask = node->args[TD_ACCESS_MASK], *value = node->args[TD_ACCESS_VALUE];
  if (node->op == TD_OP_READ)
    return td_make_full(ir, choose(ir, mask ? mask : truth(ir, true), load(ir, p, node, b), value), &node->type);
  store(ir, p, &b, mask ? choose(ir, mask, value, load(ir, p, node, b)) : value);
  return NULL;
}

void td_promote(td_compiler *c) {
  td_table plans = {0};
  TD_WALK(node, c->kernel->body) {
    if (node->op == TD_OP_SCRATCH) {
      plan p = {.stays = td_is_too_big(c, &node->type), .part = node->type, .least_read = INT32_MAX};
      td_remember(c->arena, &plans, node, td_arena_copy(c->arena, &p, sizeof p));
    }
    plan *p = td_is_access(node) ? td_lookup(&plans, td_memory_of(node)) : NULL;
    if (p) note_access(c, p, node);
  }
  td_rewrite(c, promote, &plans);
}
