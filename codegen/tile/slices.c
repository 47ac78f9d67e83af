#include "codegen/tile/slices.h"

#include <stdlib.h>

/* A concatenation leaves its operands' idle threads idle, so it may take this many registers, or times its share. */
enum { FREE_REGISTERS = 32, MOST_REPLICAS = 4 };

static uint32_t up_to_highest(uint32_t bits) { return bits ? UINT32_MAX >> __builtin_clz(bits) : 0; }

/* As far up as threads reach, the slice's index must fill a field of the operand's with no carry. */
static void route_along(td_slice_route *route, const td_node *slice, int axis) {
  const td_layout *from = slice->attrs.input_layout;
  int32_t side = slice->type.shape[axis], step = side > 1 ? slice->attrs.steps[axis] : 1;
  uint32_t start = (uint32_t)slice->attrs.starts[axis], threads = td_index_bits_in_threads(from, axis);
  if (!threads || (step == 1 && side == slice->args[0]->type.shape[axis])) return;
  int shift = __builtin_ctz((unsigned)step);
  uint32_t field = up_to_highest((uint32_t)side - 1) << shift;
  route->exists &= td_is_power_of_two(abs(step)) && !((step < 0 ? ~start : start) & field & up_to_highest(threads));
  for (int i = 0; i < TD_MAX_THREAD_BITS; i++) {
    if (from->threads[i].axis != axis) continue;
    int8_t bit = from->threads[i].bit;
    bool is_in_field = field >> bit & 1;
    route->layout.threads[i] = td_basis_of(is_in_field ? axis : TD_REPLICATED, bit - shift);
    route->cleared |= (uint32_t)!is_in_field << i;
    route->flipped |= (start >> bit & 1) << i;
  }
}

td_slice_route td_route_of_slice(const td_node *slice) {
  td_slice_route route = {.exists = true, .layout = *slice->attrs.input_layout};
  for (int axis = 0; axis < slice->type.rank; axis++) route_along(&route, slice, axis);
  return route;
}

static bool needs_buffer(const td_compiler *c, const td_node *slice) {
  td_slice_route route = td_route_of_slice(slice);
  return !route.exists || (route.cleared | route.flipped) >> c->target->lane_bits;
}

/* The steps of a scan or a sort keep to one layout even through a buffer, since their results meet again. */
const td_layout *td_layout_of_slice(td_compiler *c, const td_node *slice, bool is_of_scan) {
  td_slice_route route = td_route_of_slice(slice);
  bool is_step = is_of_scan || td_is_reversal(slice);
  return !needs_buffer(c, slice) || (route.exists && is_step) ? td_intern_layout(c, route.layout) : NULL;
}

bool td_concat_keeps_threads(const td_compiler *c, const td_node *concat, const td_layout *layout) {
  int axis = concat->attrs.axis;
  int64_t share = td_padded_elements(&concat->type) >> c->thread_bits,
          count = td_registers_of(&concat->type, layout).count;
  bool fits = count <= td_larger(FREE_REGISTERS,
                                 td_smaller(share * MOST_REPLICAS, td_larger(share, c->tile_limit >> c->thread_bits)));
  return fits && !((uint32_t)concat->args[0]->type.shape[axis] & up_to_highest(td_index_bits_in_threads(layout, axis)));
}

int td_halved_axis(const td_node *node) {
  for (int axis = 0; node->op == TD_OP_SLICE && axis < node->type.rank; axis++)
    if (node->attrs.steps[axis] == 2 && node->type.shape[axis] == node->args[0]->type.shape[axis] / 2) return axis;
  return -1;
}

void td_slice_access(td_ir *ir, td_node *access, const td_node *slice) {
  for (int axis = 0; axis < slice->type.rank; axis++)
    td_advance_access(ir, access, axis, i64(ir, slice->attrs.starts[axis]));
  for (int d = 0; d < td_access_rank(access); d++) {
    int axis = access->attrs.axes[d];
    if (axis >= 0 && slice->type.shape[axis] > 1) access->attrs.steps[d] *= slice->attrs.steps[axis];
  }
}

/* The part of a tile that its slices take, and the buffer that holds it. */
typedef struct box {
  int32_t first[TD_MAX_RANK], end[TD_MAX_RANK];
  td_node *buffer;
} box;

static void include(box *b, const td_node *slice) {
  for (int axis = 0; axis < slice->type.rank; axis++) {
    int32_t start = slice->attrs.starts[axis], last = start + (slice->type.shape[axis] - 1) * slice->attrs.steps[axis];
    int32_t low = (int32_t)td_smaller(start, last);
    b->first[axis] = b->end[axis] ? (int32_t)td_smaller(b->first[axis], low) : low;
    b->end[axis] = (int32_t)td_larger(b->end[axis], td_larger(start, last) + 1);
  }
}

/* A side that would hardly shrink stays whole, and so keeps its vectors. The store drops what lies outside the box. */
static void fill(td_compiler *c, box *b, td_node *value) {
  td_type type = value->type;
  td_node *starts[TD_MAX_RANK] = {0};
  for (int axis = 0; axis < type.rank; axis++) {
    if (2 * (b->end[axis] - b->first[axis]) > type.shape[axis]) b->first[axis] = 0;
    else type.shape[axis] = b->end[axis] - b->first[axis];
    starts[axis] = i64(c->ir, -b->first[axis]);
  }
  b->buffer = td_make_plain_buffer(c, &type);
  td_node *write = td_make_write(c->ir, b->buffer, &value->type, starts, value);
  if (!td_same_shape(&type, &value->type)) write->attrs.flags &= ~(uint32_t)TD_FLAG_INSIDE;
}

/* An access cannot step backward, but it can gather. */
static td_node *read_slice(td_ir *ir, const box *b, const td_node *slice) {
  td_node *starts[TD_MAX_RANK] = {0};
  for (int axis = 0; axis < slice->type.rank; axis++) {
    starts[axis] = i64(ir, slice->attrs.starts[axis] - b->first[axis]);
    if (slice->attrs.steps[axis] > 0 || slice->type.shape[axis] == 1) continue;
    td_node *index = td_make_iota(ir, TD_I64, &slice->type, axis);
    starts[axis] = add(ir, starts[axis], with(ir, TD_OP_MUL, index, slice->attrs.steps[axis]));
  }
  td_node *read = td_make_read(ir, b->buffer, &slice->type, starts);
  for (int axis = 0; axis < slice->type.rank; axis++)
    if (slice->type.shape[axis] > 1) read->attrs.steps[axis] = (int32_t)td_larger(slice->attrs.steps[axis], 1);
  return read;
}

td_node *td_slice_of_buffer(td_ir *ir, td_node *buffer, const td_node *slice) {
  return read_slice(ir, &(box){.buffer = buffer}, slice);
}

td_node *td_slice_in_memory(td_compiler *c, const td_node *slice) {
  box b = {0};
  include(&b, slice);
  fill(c, &b, slice->args[0]);
  return read_slice(c->ir, &b, slice);
}

static bool is_concat_in_memory(const td_node *node) { return node->op == TD_OP_CONCAT && !node->layout; }

/* A stack is a chain of concatenations, which share one buffer but for those that are in registers. */
td_node *td_concat_in_memory(td_compiler *c, const td_node *concat) {
  td_node *buffer = td_make_plain_buffer(c, &concat->type), *starts[TD_MAX_RANK] = {0}, *head;
  int axis = concat->attrs.axis;
  const td_node *link = concat;
  do {
    head = link->args[0];
    starts[axis] = i64(c->ir, head->type.shape[axis]);
    td_make_write(c->ir, buffer, &link->args[1]->type, starts, link->args[1]);
    link = head;
  } while (is_concat_in_memory(head) && head->attrs.axis == axis);
  td_make_write(c->ir, buffer, &head->type, NULL, head);
  return td_make_read(c->ir, buffer, &concat->type, NULL);
}

typedef struct mover {
  td_table boxes;     /* by slice; those of one tile share theirs */
  td_table is_joined; /* the concatenations whose only use takes their parts itself */
} mover;

/* A tile is stored as soon as it is made, so that one barrier serves all that are made together. */
static td_node *move(td_compiler *c, td_node *node, void *state) {
  const mover *m = state;
  if (is_concat_in_memory(node) && !td_lookup(&m->is_joined, node)) return td_concat_in_memory(c, node);
  box *b = td_lookup(&m->boxes, node);
  if (!b) return node;
  if (!b->buffer) {
    td_remark_on(c, TD_REMARK_LAYOUT_CONVERSION, node->args[0], "a slice moves elements through shared memory");
    td_go_after(c->ir, node->args[0]);
    fill(c, b, node->args[0]);
    td_go_before(c->ir, node);
  }
  return read_slice(c->ir, b, node);
}

void td_move_slices_through_buffers(td_compiler *c) {
  mover m = {0};
  td_table by_tile = {0};
  const int *uses = td_count_uses(c->ir);
  TD_WALK(node, c->kernel->body) {
    if (is_concat_in_memory(node) && is_concat_in_memory(node->args[0]) && uses[node->args[0]->id] == 1 &&
        node->args[0]->attrs.axis == node->attrs.axis)
      td_remember(c->arena, &m.is_joined, node->args[0], node);
    if (node->op != TD_OP_SLICE || !needs_buffer(c, node)) continue;
    box *b = td_lookup(&by_tile, node->args[0]);
    if (!b) td_remember(c->arena, &by_tile, node->args[0], b = TD_NEW(c->arena, box, 1));
    include(b, node);
    td_remember(c->arena, &m.boxes, node, b);
  }
  td_rewrite(c, move, &m);
  td_sweep(c->ir);
}
