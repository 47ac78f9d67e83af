/* Gives every tile a layout.

   Forward, tensor cores and reductions anchor what is computed from them. Backward, each use demands a layout: a value
   with no anchor is computed once in each layout demanded, and an anchored one is converted through a buffer. */
#include "codegen/analysis/rows.h"
#include "codegen/tile/slices.h"

enum { LEAST_SIDE_TO_COALESCE = 8, LEAST_TILE_TO_COALESCE = 1024, BUFFER_VECTOR = 4 };

typedef struct demand {
  const td_layout *layout;
  td_node **use;
  struct demand *next;
} demand;

typedef struct assigner {
  td_compiler *c;
  td_node **nodes;
  int count;
  td_node **transfers; /* the accesses to arrays that neighbouring threads can share; one of each kind */
  int transfer_count;
  td_node **strided; /* the boxes of arrays that have no contiguous axis */
  int strided_count;
  td_node **halvings; /* the slices that take every other element, as the steps of a scan do; one of each shape */
  int halving_count;
  td_node **reduced; /* the operands of reductions; one of each shape */
  int reduced_count;
  td_table from_matrix; /* the nodes whose anchor is a tensor core */
  td_table demands;
} assigner;

static const td_node *halving_of(const assigner *s, const td_type *type) {
  for (int i = 0; i < s->halving_count; i++)
    if (td_same_shape(&s->halvings[i]->args[0]->type, type)) return s->halvings[i];
  return NULL;
}

static bool is_reduced(const assigner *s, const td_type *type) {
  for (int i = 0; i < s->reduced_count; i++)
    if (td_same_shape(&s->reduced[i]->type, type)) return true;
  return false;
}

/* A row that waits for a reduction had better lie in whole words, even if it must be realigned for that. */
static bool has_vectors_anyway(const assigner *s, const td_type *type) {
  bool is_realigned = false;
  for (int i = 0; i < s->transfer_count; i++) {
    const td_node *access = s->transfers[i];
    if (td_type_elements(&access->type) != td_type_elements(type)) continue;
    if (!td_is_long_row(s->c, access) || td_loop_depth(s->c, access)) return false;
    is_realigned |= access->op == TD_OP_READ && td_is_realigned_on_loading(s->c, access);
  }
  return is_realigned && is_reduced(s, type);
}

/* Tiles of one shape get one layout, so that few need converting. Its runs suit the arrays that such tiles visit. They
   follow from extents and never from addresses, since the order of a reduction follows from them. */
static const td_layout *usual_layout(assigner *s, const td_type *type, int fast_axis) {
  td_compiler *c = s->c;
  int longest = 0, allowed = TD_VECTOR_BYTES;
  for (int i = 0; i < s->transfer_count; i++) {
    const td_node *access = s->transfers[i], *array = td_memory_of(access);
    if (!td_same_shape(&access->type, type)) continue;
    if (fast_axis < 0) fast_axis = td_fast_axis(c, access);
    if (td_fast_axis(c, access) != fast_axis) continue;
    int size = td_dtype_size(array->type.dtype), row_multiple = td_facts_for(c, array).row_multiple;
    longest = (int)td_larger(longest, size > 4 ? 1 : TD_VECTOR_BYTES / size);
    if (access->op == TD_OP_UPDATE) allowed = (int)td_smaller(allowed, td_atomic_width(c, access));
    if (td_access_rank(access) > 1 && row_multiple < TD_VECTOR_BYTES)
      allowed = (int)td_smaller(allowed, row_multiple / size);
  }
  /* Where neighbours lie apart in memory, a run in one thread only spreads each instruction over more cache lines. */
  for (int i = 0; !longest && i < s->strided_count; i++) longest = td_same_shape(&s->strided[i]->type, type);
  for (int axis = type->rank - 1; fast_axis < 0 && axis >= 0; axis--)
    if (type->shape[axis] > 1 || axis == 0) fast_axis = axis;
  if (type->rank == 0) return td_intern_layout(c, td_uniform_layout());
  int runs = (longest ? longest : BUFFER_VECTOR) | allowed | type->shape[fast_axis];
  if (longest && has_vectors_anyway(s, type)) runs = longest;
  td_layout layout = td_blocked_layout(type, fast_axis, runs & -runs, td_whole_thread_bits(c));
  const td_node *halving = halving_of(s, type);
  if (halving) layout = td_layout_for_halving(&layout, type, td_halved_axis(halving), fast_axis);
  return td_intern_layout(c, layout);
}

/* A reshape keeps the layout that suits the shape before it, unless it ends a scan. */
static const td_layout *settled_layout(assigner *s, const td_node *value) {
  const td_node *source = value->op == TD_OP_RESHAPE && !halving_of(s, &value->type) ? value->args[0] : value;
  return td_intern_layout(s->c, td_reshaped_layout(usual_layout(s, &source->type, -1), &source->type, &value->type));
}

static int long_fast_axis(const td_compiler *c, const td_node *access) {
  int axis = td_fast_axis(c, access);
  return axis >= 0 && access->type.shape[axis] > 1 ? axis : -1;
}

static bool is_strided(const td_compiler *c, const td_node *access) {
  return access->type.rank == 1 && !td_is_gather(access) && td_fast_axis(c, access) < 0;
}

/* Of the operands' anchors, a tensor core's wins. */
static const td_layout *inherit(assigner *s, td_node *node) {
  const td_node *best = NULL;
  for (int i = 0; i < node->arg_count; i++) {
    const td_node *arg = node->args[i];
    if (!arg || !arg->layout || arg->type.rank == 0) continue;
    if (!best || (td_lookup(&s->from_matrix, arg) && !td_lookup(&s->from_matrix, best))) best = arg;
  }
  td_remember(s->c->arena, &s->from_matrix, node, best ? td_lookup(&s->from_matrix, best) : NULL);
  return best ? best->layout : NULL;
}

static bool has_padding_threads(const td_layout *layout, const td_type *type) {
  for (int axis = 0; axis < type->rank; axis++)
    if (td_index_bits_in_threads(layout, axis) >> td_log2_up(type->shape[axis])) return true;
  return false;
}

static td_layout transposed(const td_layout *layout, const td_node *transpose, bool backward) {
  int8_t places[TD_MAX_RANK];
  for (int axis = 0; axis < transpose->type.rank; axis++) places[transpose->attrs.axes[axis]] = (int8_t)axis;
  return td_renamed_layout(layout, backward ? transpose->attrs.axes : places);
}

static const td_layout *anchor_of(assigner *s, td_node *node, bool settles) {
  td_compiler *c = s->c;
  if (node->type.rank == 0) return NULL;
  if (td_is_elementwise(node->op)) return inherit(s, node);
  const td_layout *from;
  switch (node->op) {
  case TD_OP_VAR:
  case TD_OP_COPY_IN: return node->layout;
  case TD_OP_GET: return inherit(s, node);
  case TD_OP_TRANSPOSE: return (from = inherit(s, node)) ? td_intern_layout(c, transposed(from, node, false)) : NULL;
  case TD_OP_RESHAPE:
    if (!(from = inherit(s, node)) || has_padding_threads(from, &node->args[0]->type)) return NULL;
    return td_intern_layout(c, td_reshaped_layout(from, &node->args[0]->type, &node->type));
  case TD_OP_REDUCE:
  case TD_OP_SCAN:
    if (!(from = inherit(s, node)) && settles) from = usual_layout(s, &node->args[0]->type, -1);
    node->attrs.input_layout = from;
    return from && node->op == TD_OP_REDUCE ? td_intern_layout(c, td_layout_without_axis(from, node->attrs.axis))
                                            : from;
  case TD_OP_SLICE:
    if (!(from = inherit(s, node)) && settles) from = settled_layout(s, node->args[0]);
    node->attrs.input_layout = from;
    return from ? td_layout_of_slice(c, node, halving_of(s, &node->args[0]->type)) : NULL;
  case TD_OP_CONCAT:
    if (!(from = inherit(s, node)) && settles) from = settled_layout(s, node->args[0]);
    return from && td_concat_keeps_threads(c, node, from) ? from : NULL;
  case TD_OP_WRITE:
  case TD_OP_UPDATE:
    if ((from = inherit(s, node)) || !settles) return from;
    return usual_layout(s, &node->type, long_fast_axis(c, node));
  default: return NULL;
  }
}

/* A var takes the first anchor that is stored in it. Returns whether any did. */
static bool spread_anchors(assigner *s, bool settles) {
  bool changed = false;
  for (int i = 0; i < s->count; i++) {
    td_node *node = s->nodes[i];
    node->layout = anchor_of(s, node, settles);
    if (node->op != TD_OP_SET || node->args[0]->layout || !node->args[1]->layout) continue;
    node->args[0]->layout = node->args[1]->layout;
    td_remember(s->c->arena, &s->from_matrix, node->args[0], td_lookup(&s->from_matrix, node->args[1]));
    changed = true;
  }
  return changed;
}

static void demand_layout(assigner *s, td_node **use, const td_layout *layout) {
  if (!*use || (*use)->type.rank == 0 || td_without_slot(*use)->op == TD_OP_SCRATCH || (*use)->op == TD_OP_VAR) return;
  demand *d = TD_NEW(s->c->arena, demand, 1);
  *d = (demand){layout, use, td_lookup(&s->demands, *use)};
  td_remember(s->c->arena, &s->demands, *use, d);
}

static const td_layout *operand_layout(td_compiler *c, const td_node *node, int i) {
  td_layout layout = node->layout ? *node->layout : td_uniform_layout();
  switch (node->op) {
  case TD_OP_SET: return node->args[0]->layout;
  case TD_OP_MMA: return i ? node->attrs.mma->operands[i - 1] : NULL;
  case TD_OP_SLICE:
  case TD_OP_REDUCE: return node->attrs.input_layout;
  case TD_OP_TRANSPOSE: return td_intern_layout(c, transposed(&layout, node, true));
  case TD_OP_RESHAPE: return td_intern_layout(c, td_reshaped_layout(&layout, &node->type, &node->args[0]->type));
  case TD_OP_BROADCAST:
    for (int axis = 0; axis < node->args[0]->type.rank; axis++)
      if (node->args[0]->type.shape[axis] == 1) layout = td_layout_without_axis(&layout, axis);
    return td_intern_layout(c, layout);
  default: return node->layout;
  }
}

static void demand_operands(assigner *s, td_node *node) {
  for (int i = 0; i < node->arg_count; i++) demand_layout(s, &node->args[i], operand_layout(s->c, node, i));
}

static int first_axis(const td_layout *layout, const td_type *type) {
  int axis = layout->threads[0].axis;
  return axis == TD_REPLICATED ? type->rank - 1 : axis;
}

/* A swizzle spreads neighbouring rows over the banks. So where the readers' lanes run across the rows in strides, the
   rows that they meet together are made neighbours. */
static void gather_rows(td_storage *storage, const td_type *type, td_basis lane) {
  td_digit rows = storage->digits[1], fast = storage->digits[2];
  int64_t gap = (int64_t)1 << lane.bit, span = gap * TD_SWIZZLE_ROWS;
  if (type->rank != 2 || lane.axis != rows.axis || gap == 1 || rows.count % span) return;
  storage->digits[1] = (td_digit){rows.axis, span, rows.count / span, rows.stride * span};
  storage->digits[2] = (td_digit){rows.axis, 1, gap, rows.stride * TD_SWIZZLE_ROWS};
  storage->digits[3] = (td_digit){rows.axis, gap, TD_SWIZZLE_ROWS, rows.stride};
  storage->digits[4] = fast;
  storage->digit_count = 5;
}

static td_node *write_for_conversion(td_compiler *c, td_node *value, const td_layout *wanted) {
  const td_type *type = &value->type;
  int axis = first_axis(value->layout, type);
  bool has_conflicts = type->rank > 1 && (int64_t)type->shape[axis] * td_dtype_size(type->dtype) >= TD_MAX_SWIZZLE &&
                       td_type_elements(type) / type->shape[axis] >= TD_SWIZZLE_ROWS;
  td_storage storage = has_conflicts ? td_panel_storage(type, axis, 0) : td_storage_of(type, NULL);
  if (has_conflicts) gather_rows(&storage, type, wanted->threads[0]);
  td_node *buffer = td_make_buffer(c, type, storage, false);
  td_make_write(c->ir, buffer, type, NULL, value)->layout = value->layout;
  td_remark_on(c, TD_REMARK_LAYOUT_CONVERSION, value, "a layout conversion moves %lld elements through shared memory",
               (long long)td_type_elements(type));
  return buffer;
}

/* A load in a layout that runs across its rows would use a sliver of each line of memory. */
static const td_layout *layout_to_coalesce(assigner *s, const td_node *node, const demand *demands) {
  if (node->op != TD_OP_READ || td_memory_of(node)->op != TD_OP_ARRAY || td_is_gather(node)) return NULL;
  int axis = td_fast_axis(s->c, node);
  if (axis < 0 || node->type.shape[axis] < LEAST_SIDE_TO_COALESCE) return NULL;
  if (td_type_elements(&node->type) < LEAST_TILE_TO_COALESCE) return NULL;
  for (const demand *d = demands; d; d = d->next) {
    int other = first_axis(d->layout, &node->type);
    if (other != axis && node->type.shape[other] >= LEAST_SIDE_TO_COALESCE) return usual_layout(s, &node->type, axis);
  }
  return NULL;
}

static void meet_demands(assigner *s, td_node *node) {
  td_compiler *c = s->c;
  demand *demands = td_lookup(&s->demands, node);
  if (demands && !node->layout) node->layout = layout_to_coalesce(s, node, demands);
  bool is_anchored = node->layout != NULL;
  if (demands && !is_anchored) node->layout = demands->layout;
  td_node *buffer = NULL;
  td_go_after(c->ir, node);
  for (demand *d = demands; d; d = d->next) {
    if (d->layout == node->layout || *d->use != node) continue;
    if (is_anchored && !buffer) buffer = write_for_conversion(c, node, d->layout);
    td_node *version = is_anchored ? td_make_read(c->ir, buffer, &node->type, NULL) : td_make_like(c->ir, node);
    version->layout = d->layout;
    if (!is_anchored) demand_operands(s, version);
    for (demand *same = d; same; same = same->next)
      if (same->layout == d->layout) *same->use = version;
  }
  demand_operands(s, node);
}

/* Slices and concatenations that the layouts cannot keep in registers become stores and loads. */
static void move_through_buffers(assigner *s) {
  td_move_slices_through_buffers(s->c);
  s->nodes = td_nodes_in_order(s->c->ir, &s->count);
  for (int i = 0; i < s->count; i++)
    if (s->nodes[i]->op == TD_OP_WRITE && !s->nodes[i]->layout) s->nodes[i]->layout = anchor_of(s, s->nodes[i], true);
}

static void note_transfer(assigner *s, td_node *access) {
  for (int i = 0; i < s->transfer_count; i++) {
    const td_node *known = s->transfers[i];
    if (td_memory_of(known) == td_memory_of(access) && known->op == access->op &&
        td_same_shape(&known->type, &access->type) && td_fast_axis(s->c, known) == td_fast_axis(s->c, access))
      return;
  }
  TD_PUSH(s->c->arena, s->transfers, s->transfer_count) = access;
}

td_node *td_remat_in_layout(td_compiler *c, td_node *value, const td_layout *layout) {
  if (!value || !value->type.rank) return value;
  td_node *copy = td_node_copy(c->ir, value);
  copy->layout = layout;
  for (int i = 0; i < copy->arg_count; i++)
    copy->args[i] = td_remat_in_layout(c, value->args[i], operand_layout(c, copy, i));
  return td_place(c->ir, copy);
}

void td_assign_layouts(td_compiler *c) {
  assigner s = {.c = c};
  s.nodes = td_nodes_in_order(c->ir, &s.count);
  for (int i = 0; i < s.count; i++) {
    td_node *node = s.nodes[i];
    if (node->op == TD_OP_VAR && node->layout) td_remember(c->arena, &s.from_matrix, node, node);
    /* Copies count too, since it is an array's address that decides whether a load becomes one. */
    bool moves_tile = td_is_access(node) || node->op == TD_OP_COPY_IN;
    if (moves_tile && td_memory_of(node)->op == TD_OP_ARRAY && long_fast_axis(c, node) >= 0) note_transfer(&s, node);
    if (moves_tile && td_memory_of(node)->op == TD_OP_ARRAY && is_strided(c, node))
      TD_PUSH(c->arena, s.strided, s.strided_count) = node;
    if (td_halved_axis(node) >= 0 && !halving_of(&s, &node->args[0]->type))
      TD_PUSH(c->arena, s.halvings, s.halving_count) = node;
    if (node->op == TD_OP_REDUCE && !is_reduced(&s, &node->args[0]->type))
      TD_PUSH(c->arena, s.reduced, s.reduced_count) = node->args[0];
  }
  while (spread_anchors(&s, false)) continue;
  while (spread_anchors(&s, true)) continue;
  for (int i = 0; i < s.count; i++)
    if (s.nodes[i]->op == TD_OP_VAR && s.nodes[i]->type.rank && !s.nodes[i]->layout)
      s.nodes[i]->layout = usual_layout(&s, &s.nodes[i]->type, -1);
  spread_anchors(&s, true);
  move_through_buffers(&s);
  for (int i = s.count - 1; i >= 0; i--) meet_demands(&s, s.nodes[i]);
}
