/* Pointer arithmetic. An index into a flat array that is a sum of coordinates times strides, where the host knows the
   strides, is an element of a strided view. The host gives the view the extents that the call's coordinates reach, and
   tests that it lies inside the array. */
#include <string.h>

#include "blockspec/boxing.h"
#include "core/base/integer.h"
#include "core/ir/numbering.h"
#include "core/overlap.h"

/* As many as a tensor map has. */
enum { MOST_DIMS = 5 };

typedef struct td_strided_view {
  int array, operand, rank;
  int first_size; /* its extents, then its strides, then its offset */
  bool is_written;
  int64_t largest_size;
  td_node *window;                /* once it is declared */
  const td_node *length, *offset; /* of the array, and of the view in it */
  struct strided_dim {
    const td_node *stride, *start, *low, *high; /* the last two are the mask's, or NULL */
    const td_node *least, *most;                /* the start's extremes */
    int64_t span;
  } dims[MOST_DIMS];
} td_strided_view;

/* An index, dimension by dimension. */
typedef struct split {
  int rank;
  td_monomial strides[MOST_DIMS];
  td_poly coordinates[MOST_DIMS], offset;
} split;

static td_poly poly_of_term(td_monomial term) { return (td_poly){.count = 1, .terms = {term}}; }

static int degree_of(const td_monomial *term) {
  int degree = 0;
  while (degree < TD_MAX_DEGREE && term->factors[degree]) degree++;
  return degree;
}

static td_monomial host_part(const td_boxing *x, const td_monomial *term, int64_t coefficient) {
  td_monomial part = {coefficient, {0}};
  for (int n = 0, kept = 0; n < degree_of(term); n++) {
    const td_node *node = x->factors[term->factors[n]].node;
    if (node && td_is_on_host(node)) part.factors[kept++] = term->factors[n];
  }
  return part;
}

/* 0 unless the stride divides the term. */
static td_poly quotient_of(td_monomial term, const td_monomial *stride) {
  if (term.coefficient % stride->coefficient) return (td_poly){0};
  term.coefficient /= stride->coefficient;
  td_poly quotient = poly_of_term(term), rest;
  for (int n = 0; n < degree_of(stride); n++) quotient = td_poly_factor(quotient, stride->factors[n], &rest);
  return quotient;
}

/* The longest stride that divides a term, or -1. */
static int dimension_for(const split *s, const td_monomial *term) {
  int best = -1;
  for (int d = 0; d < s->rank; d++) {
    if (!quotient_of(*term, &s->strides[d]).count) continue;
    int gain = best < 0 ? 1 : degree_of(&s->strides[d]) - degree_of(&s->strides[best]);
    if (gain > 0 || (!gain && s->strides[d].coefficient > s->strides[best].coefficient)) best = d;
  }
  return best;
}

static int add_dimension(split *s, td_monomial stride) {
  for (int d = 0; d < s->rank; d++)
    if (!memcmp(&s->strides[d], &stride, sizeof stride)) return d;
  if (s->rank == MOST_DIMS) return -1;
  s->strides[s->rank] = stride;
  return s->rank++;
}

/* A number may count rows and columns together. One that is a little below 0 is a halo, and stays as it is. */
static void carry_rows(split *s) {
  for (int unit = 0; unit < s->rank; unit++) {
    if (degree_of(&s->strides[unit]) || s->strides[unit].coefficient != 1) continue;
    for (int d = 0; d < s->rank; d++) {
      int64_t stride = s->strides[d].coefficient, number = td_poly_offset(s->coordinates[unit]);
      if (d == unit || degree_of(&s->strides[d]) || number < -TD_MODEST_LIMIT || (number < 0 && number >= -stride / 2))
        continue;
      int64_t rows = number / stride - (number % stride < 0);
      s->coordinates[d] = td_poly_plus(s->coordinates[d], rows);
      s->coordinates[unit] = td_poly_plus(s->coordinates[unit], -rows * stride);
    }
  }
}

/* Each term that varies over the tile has a dimension, and a scalar term joins one of those, but for these. */
typedef enum splitting {
  WITH_OFFSET,  /* as below, and one that the host knows is the view's offset */
  WITH_BATCHES, /* one with a stride of its own gets another dimension */
  PLAINLY,
  SPLITTINGS
} splitting;

static bool split_index(const td_boxing *x, td_poly index, splitting how, split *s) {
  *s = (split){0};
  for (int axis = 0; axis < x->shape.rank; axis++)
    for (const td_monomial *term = index.terms; term < index.terms + index.count; term++)
      if (td_axes_varying(x, poly_of_term(*term)) >> axis & 1 &&
          (term->coefficient < 0 || add_dimension(s, host_part(x, term, term->coefficient)) < 0))
        return false;
  bool is_needed = s->rank > 1;
  for (const td_monomial *term = index.terms; s->rank && term < index.terms + index.count; term++) {
    td_monomial own = host_part(x, term, 1);
    int d = dimension_for(s, term), degree = degree_of(&own);
    bool is_known = degree == degree_of(term), may_part = is_known ? how == WITH_OFFSET : how != PLAINLY;
    bool is_apart = may_part && degree > (d < 0 ? 0 : degree_of(&s->strides[d]));
    if (is_apart && is_known) {
      s->offset = td_poly_add(s->offset, poly_of_term(*term));
      continue;
    }
    if (is_apart) d = add_dimension(s, own);
    else if (d < 0) d = add_dimension(s, (td_monomial){1, {0}});
    if (d < 0) return false;
    s->coordinates[d] = td_poly_add(s->coordinates[d], quotient_of(*term, &s->strides[d]));
    is_needed |= degree_of(&s->strides[d]) > 0;
  }
  carry_rows(s);
  return is_needed;
}

static int64_t saturated_sum(int64_t a, int64_t b) { return __builtin_add_overflow(a, b, &a) ? INT64_MAX : a; }

/* The coordinates of the elements that take part. */
static td_range reach_of(const struct strided_dim *dim, td_ranges *ranges) {
  td_range reach = td_range_of(ranges, dim->start);
  int64_t least = td_range_of(ranges, dim->least).low, most = td_range_of(ranges, dim->most).high;
  bool is_modest = least > -TD_MODEST_LIMIT && most < TD_MODEST_LIMIT;
  if (is_modest) reach.low = td_larger(reach.low, least), reach.high = td_smaller(reach.high, most);
  int64_t last_start = reach.high & (int64_t)(UINT64_MAX << reach.zeros);
  reach.high = saturated_sum(td_larger(last_start, reach.low), dim->span);
  if (dim->low) reach.low = td_larger(reach.low, td_range_of(ranges, dim->low).low);
  if (dim->high) reach.high = td_smaller(reach.high, td_larger(td_range_of(ranges, dim->high).high, 0) - 1);
  return reach;
}

/* The offset of the view's last element, leaving out one dimension; INT64_MAX if a coordinate may be negative. */
static int64_t last_offset(const td_range *reaches, const int64_t *strides, int rank, int left_out) {
  int64_t offset = 0, part;
  for (int d = 0; d < rank; d++) {
    if (d == left_out) continue;
    if (reaches[d].low < 0 || __builtin_mul_overflow(reaches[d].high, strides[d], &part)) return INT64_MAX;
    offset = saturated_sum(offset, part);
  }
  return offset;
}

/* One coordinate may be unbounded, as when it is loaded, if each of its slices lies wholly in the array or wholly out.
 */
static bool cut_at_end(td_range *reaches, const int64_t *strides, int rank, int64_t offset, int64_t length) {
  for (int d = 0; d < rank; d++) {
    int64_t inner = last_offset(reaches, strides, rank, d);
    if (inner >= strides[d] - (reaches[d].low < 0 ? offset : 0) || inner >= length) continue;
    int64_t farthest = INT64_MAX / 2 / strides[d];
    if (reaches[d].low < -farthest || reaches[d].high > farthest) continue; /* the index may wrap */
    int64_t last = (length - 1 - inner) / strides[d];
    if (last < reaches[d].high && last < (length - 1) / strides[d]) continue;
    reaches[d].high = td_smaller(reaches[d].high, last);
    return true;
  }
  return false;
}

static td_array layout_of(const td_strided_view *view, const int64_t *sizes, td_array array, int64_t unit) {
  array.rank = view->rank;
  array.offset += sizes[view->first_size + 2 * view->rank] * unit * td_dtype_size(array.dtype);
  for (int d = 0; d < view->rank; d++) {
    array.shape[d] = sizes[view->first_size + d];
    array.strides[d] = array.shape[d] > 1 ? sizes[view->first_size + view->rank + d] * unit : 0;
  }
  return array;
}

bool td_view_fits(const td_strided_view *view, td_ranges *ranges, bool needs_all_inside, int64_t *sizes) {
  int64_t unused[TD_MAX_SIZES];
  if (!sizes || !view->window) sizes = unused; /* its numbers may be another view's */
  int64_t *extents = sizes + view->first_size, *strides = extents + view->rank;
  td_range reaches[MOST_DIMS], whole = td_range_of(ranges, view->length), offset = td_range_of(ranges, view->offset);
  if (whole.low != whole.high || offset.low != offset.high || offset.low < 0 || offset.low >= whole.low) return false;
  int64_t length = whole.low - offset.low;
  strides[view->rank] = offset.low;
  for (int d = 0; d < view->rank; d++) {
    td_range stride = td_range_of(ranges, view->dims[d].stride);
    reaches[d] = reach_of(&view->dims[d], ranges);
    if (stride.low < 0 || stride.low != stride.high || reaches[d].high < 0) return false;
    strides[d] = stride.low;
  }
  bool is_inside = last_offset(reaches, strides, view->rank, -1) < length;
  if (!is_inside && (needs_all_inside || !cut_at_end(reaches, strides, view->rank, offset.low, length))) return false;
  for (int d = 0; d < view->rank; d++) {
    if (reaches[d].high >= view->largest_size) return false;
    extents[d] = reaches[d].high + 1;
  }
  td_array layout = layout_of(view, sizes, (td_array){.dtype = TD_U8}, 1);
  return !view->is_written || !td_overlaps_itself(&layout);
}

/* Accesses that share a view can be seen to be the same. */
static td_strided_view *equal_view(const td_boxing *x, const td_strided_view *view) {
  for (int n = 0; n < x->boxed->view_count; n++) {
    td_strided_view *other = x->boxed->views[n];
    if (other->array == view->array && other->is_written == view->is_written && other->offset == view->offset &&
        !memcmp(other->dims, view->dims, sizeof view->dims) && td_is_visible(other->window, x->ir->at.region))
      return other;
  }
  return NULL;
}

/* Makes `model` the access on such a view, but for its memory and its extents. NULL if the view does not fit. */
static td_strided_view *plan_view(td_boxing *x, const td_node *access, const split *s, td_node *model) {
  const td_node *array = td_access_memory(access);
  td_strided_view view = {.array = array->attrs.index,
                          .operand = x->signature->operand_count,
                          .rank = s->rank,
                          .first_size = x->signature->size_count,
                          .is_written = access->op != TD_OP_READ,
                          .largest_size = x->boxed->largest_size,
                          .length = array->args[0],
                          .offset = td_poly_node(x, s->offset)};
  model->arg_count = TD_ACCESS_DIMS + s->rank * TD_DIM_ARGS;
  memcpy(model->args, access->args, TD_ACCESS_DIMS * sizeof *model->args);
  memset(model->attrs.axes, -1, (size_t)s->rank);
  for (int d = 0; d < s->rank; d++) td_set_coordinate(x, model, d, s->coordinates[d]);
  if (!td_spans_its_tile(model)) return NULL;
  td_bound_by_mask(x, model);
  bool has_runs = false;
  for (int d = 0; d < s->rank; d++) {
    td_node **dim = td_access_dim(model, d);
    int axis = model->attrs.axes[d];
    has_runs |= axis >= 0;
    td_poly start = s->coordinates[d];
    if (axis >= 0) td_poly_factor(s->coordinates[d], 1 + axis, &start);
    view.dims[d] = (struct strided_dim){td_poly_node(x, poly_of_term(s->strides[d])),
                                        dim[TD_DIM_START],
                                        dim[TD_DIM_LOW],
                                        dim[TD_DIM_HIGH],
                                        td_extreme_node(x, start, false),
                                        td_extreme_node(x, start, true),
                                        axis < 0 ? 0 : (int64_t)model->attrs.steps[d] * (x->shape.shape[axis] - 1)};
  }
  if (!has_runs) return NULL;
  td_strided_view *kept = equal_view(x, &view);
  if (kept) return kept;
  kept = td_arena_copy(x->ir->arena, &view, sizeof view);
  return td_add_test(x, (td_host_test){TD_VIEW_FITS, .view = kept}) ? kept : NULL;
}

static td_node *declare_view(td_boxing *x, td_strided_view *view, const td_node *old_window) {
  td_ir *ir = x->ir;
  td_signature *signature = x->signature;
  td_operand *operand = &signature->operands[signature->operand_count++];
  *operand = signature->operands[view->array];
  operand->rank = view->rank;
  operand->alias = -1;
  operand->is_partial = operand->is_output = td_is_mutable(x->boxed->plain, view->array);
  td_node *array = td_node_new(ir, TD_OP_ARRAY, old_window->args[0]->type, view->rank, NULL);
  array->attrs.index = view->operand;
  array->loc = old_window->args[0]->loc, array->origin = old_window->args[0]->origin;
  td_node *window = td_make(ir, TD_OP_WINDOW, (td_type){array->type.dtype, view->rank, {0}}, 1 + view->rank, NULL);
  window->name = old_window->name, window->origin = old_window->origin;
  window->args[0] = td_insert(&ir->top, x->grid, array);
  for (int n = 0; n <= 2 * view->rank; n++)
    signature->sizes[signature->size_count++] = (td_symbol){n < view->rank ? "extent" : "stride", operand->loc, TD_I64};
  for (int d = 0; d < view->rank; d++) {
    td_node size = {.op = TD_OP_SIZE, .type = td_scalar_type(TD_I64), .attrs.index = view->first_size + d};
    array->args[d] = td_make_shared(ir, &size);
    window->args[1 + d] = i64(ir, 0);
  }
  TD_PUSH(ir->arena, x->boxed->views, x->boxed->view_count) = view;
  return window;
}

/* A TMA store needs a start that is known not to be negative. */
static void show_sign(td_boxing *x, td_node **start) {
  if (!(*start)->type.rank && td_keeps_to(x, *start, TD_MODEST) &&
      td_is_natural_in_call(x, td_index_poly(x, *start, (td_lane_map){.all = 0})))
    *start = td_box_binary(x, TD_OP_MAX, *start, i64(x->ir, 0));
}

/* A bound that the host knows is in the extent already. */
static void move_to_view(td_boxing *x, td_node *access, td_strided_view *view, const td_node *model) {
  if (!view->window) view->window = declare_view(x, view, access->args[TD_ACCESS_MEMORY]);
  td_node *window = view->window, *zero = i64(x->ir, 0);
  memcpy(access->args, model->args, sizeof(td_access_args));
  access->args[TD_ACCESS_MEMORY] = window;
  access->arg_count = model->arg_count;
  access->attrs = model->attrs;
  for (int d = 0; d < view->rank; d++) {
    td_node **dim = td_access_dim(access, d), *extent = window->args[0]->args[d], *high = dim[TD_DIM_HIGH];
    bool is_in_extent =
        !high || (td_is_on_host(high) && td_add_test(x, (td_host_test){TD_HAS_ONE_VALUE, .node = high}));
    if (view->is_written && access->type.rank > 1) show_sign(x, &dim[TD_DIM_START]);
    dim[TD_DIM_LOW] = dim[TD_DIM_LOW] ? td_box_binary(x, TD_OP_MAX, dim[TD_DIM_LOW], zero) : zero;
    dim[TD_DIM_HIGH] = is_in_extent ? extent : td_box_binary(x, TD_OP_MIN, extent, high);
  }
}

bool td_is_on_flat_array(const td_node *access) {
  const td_node *window = access->args[TD_ACCESS_MEMORY];
  if (window->op != TD_OP_WINDOW || window->type.rank != 1 || window->attrs.transforms) return false;
  td_node *const *dim = td_access_dim(access, 0);
  return dim[TD_DIM_HIGH] == window->args[0]->args[0] && is_number(dim[TD_DIM_LOW], 0);
}

/* Atomics that do not commute must be seen to meet, and so stay on one operand. */
static bool may_leave_operand(const td_node *access) {
  bool is_float_sum = access->attrs.combine == TD_OP_ADD && td_dtype_in(access->type.dtype, TD_FLOAT);
  return access->op != TD_OP_UPDATE || is_float_sum;
}

/* Whether a bound is left that the extents cannot state. */
static bool has_moving_bound(const td_strided_view *view) {
  bool moves = false;
  for (const struct strided_dim *dim = view->dims; dim < view->dims + view->rank; dim++)
    moves |= (dim->low && !td_is_on_host(dim->low)) || (dim->high && !td_is_on_host(dim->high));
  return moves;
}

typedef struct candidate {
  td_strided_view *view;
  td_node model;
  td_access_args args;
} candidate;

static void try_split(td_boxing *x, const td_node *access, td_poly index, splitting how, candidate *c) {
  split s;
  c->model = *access;
  c->model.args = c->args;
  if (split_index(x, index, how, &s)) c->view = plan_view(x, access, &s, &c->model);
}

const td_strided_view *td_try_view(td_boxing *x, td_node *access) {
  if (!x->binding) return NULL;
  bool has_room =
      x->signature->operand_count < TD_MAX_OPERANDS && x->signature->size_count + 2 * MOST_DIMS < TD_MAX_SIZES;
  if (!has_room || !td_is_on_flat_array(access) || !may_leave_operand(access)) return NULL;
  td_poly index = td_coordinate_poly(x, access, 0);
  if (index.overflowed) return NULL;
  candidate all[SPLITTINGS] = {0}, *best = all;
  for (splitting how = 0; how < SPLITTINGS && (!best->view || has_moving_bound(best->view)); how++) {
    try_split(x, access, index, how, &all[how]);
    if (all[how].view && (!best->view || !has_moving_bound(all[how].view))) best = &all[how];
  }
  if (best->view) move_to_view(x, access, best->view, &best->model);
  return best->view;
}

const td_binding *td_bind_views(const td_boxed *boxed, const td_binding *binding, td_boxed_binding *room) {
  if (!boxed->view_count) return binding;
  const td_signature *signature = boxed->ir->signature;
  td_binding *to = &room->binding;
  memcpy(to->sizes, binding->sizes, (size_t)signature->size_count * sizeof *to->sizes);
  memcpy(to->scalars, binding->scalars, (size_t)signature->scalar_count * sizeof *to->scalars);
  for (int n = 0; n < boxed->plain->operand_count; n++) to->arrays[n] = binding->arrays[n];
  for (int n = 0; n < boxed->view_count; n++) {
    const td_strided_view *view = boxed->views[n];
    const td_array *flat = binding->arrays[view->array];
    room->views[view->operand] = layout_of(view, to->sizes, *flat, flat->strides[0]);
    to->arrays[view->operand] = &room->views[view->operand];
  }
  return to;
}

/* The plain operand that stands for an operand's memory. */
static int owner_of(const td_boxed *boxed, int operand) {
  const td_signature *plain = boxed->plain;
  if (operand >= plain->operand_count) operand = boxed->views[operand - plain->operand_count]->array;
  return plain->operands[operand].alias < 0 ? operand : plain->operands[operand].alias;
}

uint64_t td_views_that_meet(const td_boxed *boxed) {
  const td_signature *signature = boxed->ir->signature;
  uint64_t meeting = 0;
  for (int view = boxed->plain->operand_count; view < signature->operand_count; view++)
    for (int n = 0; signature->operands[view].is_output && n < view; n++)
      if ((n >= boxed->plain->operand_count || boxed->accessed >> n & 1) && owner_of(boxed, n) == owner_of(boxed, view))
        meeting |= (uint64_t)1 << n | (uint64_t)1 << view;
  return meeting;
}
