/* Views, loads, stores and atomics. */
#include <inttypes.h>
#include <string.h>

#include "core/ir/ref.h"
#include "core/trace/builder.h"

/* The array's extent along an axis that `ref` spans whole. */
static td_node *whole_extent(const td_node *ref, int axis) {
  td_ref_stack stack = td_stack_of(ref);
  const td_node *block = stack.root;
  int d = 0;
  while (block->attrs.axes[d] < 0 || stack.along[block->attrs.axes[d]].axis != axis) d++;
  return td_block_args(block, TD_BLOCK_EXTENTS)[d];
}

static int32_t constant_side(td_builder *b, const td_node *ref, int axis) {
  if (ref->type.shape[axis]) return ref->type.shape[axis];
  const td_node *extent = whole_extent(ref, axis);
  return extent->op == TD_OP_CONST && !extent->attrs.bits ? 1 : td_pinned_side(b, extent);
}

/* A view that changes nothing yet. `args` has room for its arguments. */
static td_node plain_view(td_node *ref, td_node **args) {
  td_node view = {.op = TD_OP_VIEW, .type = ref->type, .arg_count = 1 + ref->type.rank, .args = args};
  args[0] = ref;
  for (int axis = 0; axis < ref->type.rank; axis++) {
    args[1 + axis] = NULL;
    view.attrs.axes[axis] = (int8_t)axis;
    view.attrs.steps[axis] = 1;
  }
  return view;
}

/* A td_strided that has not been indexed; else NULL. */
static const td_strided_ref *whole_strided(const td_builder *b, const td_node *ref) {
  const td_strided_ref *strided = b->nodes[ref->id].strided;
  return strided && !strided->inside ? strided : NULL;
}

/* The ref with every side a constant, as an access needs it. `*inside` gets the mask that it brings, or NULL. */
static td_node *sized_ref(td_builder *b, td_ref handle, td_node **inside) {
  td_node *ref = td_ref_node(b, handle), *args[1 + TD_MAX_RANK];
  if (whole_strided(b, ref)) ref = td_part_of_strided(b, ref, NULL, 0);
  const td_strided_ref *picked = b->nodes[ref->id].strided;
  *inside = picked ? picked->inside : NULL;
  if (picked) return picked->under;
  if (td_type_elements(&ref->type) > 0) return ref;
  td_node view = plain_view(ref, args);
  for (int axis = 0; axis < ref->type.rank; axis++) view.type.shape[axis] = constant_side(b, ref, axis);
  return td_record(b, view);
}

/* As in NumPy, the axes of a gather take the place of the integer indices if those are adjacent, and else come first.
   `dropped` has a bit for each of them. */
static int gather_position(unsigned dropped) {
  int first = __builtin_ctz(dropped);
  return td_is_power_of_two((dropped >> first) + 1) ? first : 0;
}

static void add_gather(td_builder *b, td_node *view, const td_type *gathered, int position) {
  const td_node *ref = view->args[0];
  td_type kept = view->type, placed = {.rank = kept.rank + gathered->rank};
  td_need_count(b, "axes", placed.rank, TD_MAX_RANK);
  view->type.rank = placed.rank;
  memcpy(view->type.shape + position, gathered->shape, (size_t)gathered->rank * sizeof *gathered->shape);
  for (int axis = 0; axis < ref->type.rank; axis++) {
    int old = view->attrs.axes[axis], to = old < position ? old : old + gathered->rank;
    view->attrs.axes[axis] = (int8_t)to;
    if (old >= 0) view->type.shape[to] = kept.shape[old] ? kept.shape[old] : constant_side(b, ref, axis);
  }
  for (td_node **start = view->args + 1; start < view->args + view->arg_count; start++) {
    if (!*start || (*start)->type.rank == 0) continue;
    const td_type *own = &(*start)->type;
    for (int axis = 0; axis < placed.rank; axis++) placed.shape[axis] = 1;
    memcpy(placed.shape + position + gathered->rank - own->rank, own->shape, (size_t)own->rank * sizeof *own->shape);
    *start = td_spread(b, td_reshaped(b, *start, &placed), &view->type);
  }
}

static int32_t stride_of(td_builder *b, const td_index *index) {
  if (index->stride < 1 || index->stride > INT32_MAX)
    td_reject(b, "a stride must be from 1 to %d, not %" PRId64 "; to reverse, load and then td_flip", INT32_MAX,
              index->stride);
  return (int32_t)index->stride;
}

td_node td_view_model(td_builder *b, td_node *ref, const td_index *indices, int count, td_node **args) {
  td_need_count(b, "indices", count, ref->type.rank);
  td_node view = plain_view(ref, args);
  td_type gathered = {0};
  unsigned dropped = 0;
  view.type = td_scalar_type(ref->type.dtype);
  for (int axis = 0; axis < ref->type.rank; axis++) {
    td_node *start = args[1 + axis] =
        axis < count && indices[axis].start.kind ? td_index_node(b, indices[axis].start) : NULL;
    if (start && !indices[axis].size.kind) {
      td_join_shapes(b, &gathered, &start->type);
      dropped |= 1u << axis;
      view.attrs.axes[axis] = -1;
      continue;
    }
    if (start && start->type.rank)
      td_reject(b, "the start of a td_ds must have rank 0; to gather, give the tile alone");
    if (start) view.attrs.steps[axis] = stride_of(b, &indices[axis]);
    view.attrs.axes[axis] = (int8_t)view.type.rank;
    view.type.shape[view.type.rank++] =
        start ? td_pinned_side(b, td_index_node(b, indices[axis].size)) : ref->type.shape[axis];
  }
  if (gathered.rank) add_gather(b, &view, &gathered, gather_position(dropped));
  return view;
}

static td_node *view_of(td_builder *b, td_ref handle, const td_index *indices, int count) {
  td_node *ref = td_ref_node(b, handle), *args[1 + TD_MAX_RANK];
  if (whole_strided(b, ref)) return td_part_of_strided(b, ref, indices, count);
  return td_record(b, td_view_model(b, td_plain_ref_node(b, handle), indices, count, args));
}

td_ref td_trace_view(td_loc loc, td_ref ref, const td_index *indices, int count) {
  td_builder *b = ref.builder;
  TD_ENTER(b, loc, "at", td_invalid_ref(b));
  td_refuse_in_template(b);
  return td_ref_of(b, view_of(b, ref, indices, count));
}

static td_node *permuted(td_builder *b, td_node *ref, const int *axes, int count) {
  td_node *args[1 + TD_MAX_RANK], view = plain_view(ref, args);
  int8_t order[TD_MAX_RANK];
  td_read_permutation(b, &ref->type, axes, count, order);
  for (int axis = 0; axis < count; axis++) {
    view.attrs.axes[order[axis]] = (int8_t)axis;
    view.type.shape[axis] = ref->type.shape[order[axis]];
  }
  return td_record(b, view);
}

td_ref td_trace_permute_ref(td_loc loc, td_ref ref, const int *axes, int count) {
  td_builder *b = ref.builder;
  TD_ENTER(b, loc, "permute_ref", td_invalid_ref(b));
  td_refuse_in_template(b);
  return td_ref_of(b, permuted(b, td_plain_ref_node(b, ref), axes, count));
}

td_dtype td_trace_ref_dtype(td_ref ref) {
  TD_ENTER(ref.builder, ref.builder->loc, "dtype_of", TD_F32);
  return td_ref_node(ref.builder, ref)->type.dtype;
}

static td_dims shape_of(td_builder *b, const td_node *ref) {
  td_dims shape = {.count = ref->type.rank, .stated = true};
  const td_strided_ref *strided = whole_strided(b, ref);
  for (int axis = 0; axis < shape.count; axis++)
    shape.at[axis] = ref->type.shape[axis] ? td_int_number(ref->type.shape[axis])
                                           : td_val_of(b, strided ? strided->shape[axis] : whole_extent(ref, axis));
  return shape;
}

td_dims td_trace_ref_shape(td_ref ref) {
  TD_ENTER(ref.builder, ref.builder->loc, "shape_of", td_invalid_dims());
  return shape_of(ref.builder, td_ref_node(ref.builder, ref));
}

/* A value that goes with each element of `ref`, or NULL if it was left out. */
static td_node *for_elements(td_builder *b, td_val x, td_dtype dtype, const td_node *ref) {
  return x.kind ? td_beside(b, td_node_of(b, x, dtype), &ref->type) : NULL;
}

static td_node *mask_of(td_builder *b, td_val given, td_node *inside, const td_node *ref) {
  td_node *mask = for_elements(b, given, TD_BOOL, ref);
  /* The rules refuse a mask of another dtype. */
  if (mask && inside && mask->type.dtype == TD_BOOL) return td_binary_op(b, TD_OP_AND, mask, inside);
  return mask ? mask : inside;
}

static td_node *load(td_builder *b, td_ref handle, const td_access_options *given) {
  td_access_options options;
  td_read_op_options(b, &options, sizeof options, given);
  if (options.old) td_reject(b, ".old is for atomics");
  td_node *inside, *ref = sized_ref(b, handle, &inside), *mask = mask_of(b, options.mask, inside, ref);
  td_node *other = for_elements(b, options.other, ref->type.dtype, ref);
  td_node *value = td_record(b, (td_node){.op = TD_OP_LOAD, .type = ref->type, TD_ARGS(ref, mask)});
  if (!other) return value;
  if (!mask) td_reject(b, ".other goes with a .mask; what lies outside the array is the spec's .fill");
  if (other->type.dtype != ref->type.dtype)
    td_reject(b, ".other is %s and the ref holds %s; use td_cast", td_dtype_name(other->type.dtype),
              td_dtype_name(ref->type.dtype));
  return td_elementwise_op(b, TD_OP_SELECT, mask, value, other);
}

td_val td_trace_load(td_loc loc, td_ref ref, const td_access_options *options) {
  TD_ENTER(ref.builder, loc, "load", td_invalid(ref.builder));
  return td_val_of(ref.builder, load(ref.builder, ref, options));
}

/* A STORE or an ATOMIC. */
static void record_write(td_builder *b, td_node model, td_ref handle, td_val value, td_val expected,
                         const td_access_options *given) {
  td_access_options options;
  td_read_op_options(b, &options, sizeof options, given);
  if (options.other.kind) td_reject(b, ".other is for loads");
  if (options.old && model.op == TD_OP_STORE) td_reject(b, ".old is for atomics");
  td_node *inside, *ref = sized_ref(b, handle, &inside);
  td_node *args[] = {ref, td_beside(b, td_node_of(b, value, ref->type.dtype), &ref->type),
                     mask_of(b, options.mask, inside, ref), for_elements(b, expected, ref->type.dtype, ref)};
  model.args = args;
  model.arg_count = model.op == TD_OP_STORE ? 3 : 4;
  if (model.op == TD_OP_ATOMIC) model.type = ref->type;
  td_node *node = td_record(b, model);
  if (options.old) *options.old = td_val_of(b, node);
}

void td_trace_store(td_loc loc, td_ref ref, td_val value, const td_access_options *options) {
  td_builder *b = td_either_builder(ref.builder, value.builder);
  TD_ENTER(b, loc, "store", );
  record_write(b, (td_node){.op = TD_OP_STORE}, ref, value, (td_val){0}, options);
}

static td_op atomic_named(td_builder *b, const char *name) {
  static const char *const entries[] = {"atomic_add", "atomic_min", "atomic_max",     "atomic_and",
                                        "atomic_or",  "atomic_xor", "atomic_exchange"};
  for (int i = 0; name && i < TD_COUNT(entries); i++) {
    if (strcmp(name, entries[i] + strlen("atomic_")) != 0) continue;
    b->entry = entries[i];
    return td_op_named(name);
  }
  td_reject(b, "there is none named \"%.40s\"", name ? name : "");
}

/* The body goes on after an error, and must find something in its variable. */
static void clear_old(td_builder *b, const td_access_options *options) {
  if (options && options->size >= sizeof *options && options->old) *options->old = td_invalid(b);
}

void td_trace_atomic(td_loc loc, const char *op, td_ref ref, td_val value, const td_access_options *options) {
  td_builder *b = td_either_builder(ref.builder, value.builder);
  clear_old(b, options);
  TD_ENTER(b, loc, "trace_atomic", );
  record_write(b, (td_node){.op = TD_OP_ATOMIC, .attrs.combine = atomic_named(b, op)}, ref, value, (td_val){0},
               options);
}

void td_trace_atomic_cas(td_loc loc, td_ref ref, td_val expected, td_val value, const td_access_options *options) {
  td_builder *b = td_either_builder(ref.builder, value.builder);
  clear_old(b, options);
  TD_ENTER(b, loc, "atomic_cas", );
  if (!expected.kind) td_reject(b, "the expected value was never set");
  record_write(b, (td_node){.op = TD_OP_ATOMIC}, ref, value, expected, options);
}
