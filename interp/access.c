#include "interp/access.h"

#include "core/base/integer.h"

/* No array is this long, and no step of a tile leads back from so far, so clamping to it keeps sums from wrapping. */
#define FAR (INT64_MAX / 2)

static inline int64_t within_reach(int64_t start) { return td_larger(-FAR, td_smaller(start, FAR)); }

typedef struct range {
  int64_t low, high;
} range;

static inline range allowed(const td_worker *worker, const td_reach *dim, int64_t extent) {
  return (range){td_larger(td_int_of(worker, dim->low), 0), td_smaller(td_int_of(worker, dim->high), extent)};
}

static inline bool lies_inside(int64_t start, const td_reach *dim, range bounds) {
  return start >= bounds.low && start < bounds.high && dim->span < bounds.high - start;
}

/* The indices i for which start + step * i is allowed. */
static range indices_inside(int64_t start, int64_t step, range bounds) {
  if (bounds.low >= bounds.high || start >= bounds.high) return (range){0, 0};
  return (range){start >= bounds.low ? 0 : td_divide_up(bounds.low - start, step),
                 td_divide_up(bounds.high - start, step)};
}

static void narrow_box(td_box *box, int axis, range indices) {
  int64_t end = td_smaller(box->first[axis] + box->type.shape[axis], indices.high);
  box->first[axis] = td_larger(box->first[axis], indices.low);
  box->is_empty |= box->first[axis] >= end;
  if (!box->is_empty) box->type.shape[axis] = (int32_t)(end - box->first[axis]);
}

static bool mask_is(const td_worker *worker, const td_step *step, bool wanted) {
  const td_tile_view *mask = &worker->values[step->access->mask].tile;
  if (mask->form == TD_UNIFORM) return (*mask->data != 0) == wanted;
  td_type distinct = td_distinct_part(td_with_dtype(step->node->type, TD_BOOL), mask);
  return !memchr(td_elements(&distinct, mask, worker->spare), !wanted, (size_t)td_type_elements(&distinct));
}

static const char *element_of(const td_tile_view *tile, int rank, const int64_t *index) {
  const char *at = tile->data;
  for (int axis = 0; tile->form != TD_UNIFORM && axis < rank; axis++) at += index[axis] * tile->strides[axis];
  return at;
}

/* Narrows a box to the elements that lie within bounds. Each start is the same for all of them. */
static void place_box(const td_worker *worker, const td_access *access, const td_memory *memory, td_box *box) {
  int64_t starts[TD_MAX_RANK];
  memset(box->strides, 0, sizeof box->strides);
  for (int d = 0; d < access->rank; d++) {
    const td_reach *dim = &access->dims[d];
    range bounds = allowed(worker, dim, memory->shape[d]);
    starts[d] = access->is_gather
                    ? (int64_t)td_load_bits(element_of(&worker->values[dim->start].tile, box->type.rank, box->first),
                                            sizeof *starts)
                    : td_int_of(worker, dim->start);
    if (lies_inside(starts[d], dim, bounds)) continue;
    box->is_whole = false;
    if (dim->axis < 0) box->is_empty = true;
    else narrow_box(box, dim->axis, indices_inside(within_reach(starts[d]), dim->step, bounds));
    if (box->is_empty) return;
  }
  box->offset = 0;
  for (int d = 0; d < access->rank; d++) {
    const td_reach *dim = &access->dims[d];
    if (dim->axis >= 0) {
      starts[d] += dim->step * box->first[dim->axis];
      if (box->type.shape[dim->axis] > 1) box->strides[dim->axis] += dim->step * memory->strides[d];
    }
    box->offset += starts[d] * memory->strides[d];
  }
}

/* Whether `count` values each exceed the one `distance` before it by `slope`. */
static bool climbs_evenly(const int64_t *values, int64_t count, int64_t distance, int64_t slope) {
  uint64_t differences = 0;
#pragma omp simd reduction(| : differences)
  for (int64_t n = 0; n < count; n++)
    differences |= (uint64_t)values[n + distance] - (uint64_t)values[n] - (uint64_t)slope;
  return !differences;
}

/* Adds a dimension of a gather to a whole box, if its coordinates happen to be evenly spaced and all within bounds. */
static bool add_even_dimension(const td_worker *worker, const td_step *step, const td_memory *memory, int d,
                               td_box *box) {
  const td_reach *dim = &step->access->dims[d];
  const td_tile_view *starts = &worker->values[dim->start].tile;
  td_type type = td_with_dtype(box->type, TD_I64);
  if (dim->axis < 0) type = td_distinct_part(type, starts);
  const int64_t *coordinates =
      dim->axis < 0 ? (const void *)td_elements(&type, starts, worker->spare) : td_find_coordinates(worker, step, d);
  range bounds = allowed(worker, dim, memory->shape[d]), reach = {*coordinates, *coordinates};
  if (reach.low < bounds.low || reach.high >= bounds.high) return false;
  int64_t inner = 1;
  for (int axis = type.rank - 1; axis >= 0; inner *= type.shape[axis--]) {
    int64_t moves = type.shape[axis] - 1, last = coordinates[moves * inner];
    if (!moves) continue;
    if (last < bounds.low || last >= bounds.high) return false;
    int64_t span = last - *coordinates, slope = span / moves;
    *(span < 0 ? &reach.low : &reach.high) += span;
    if (reach.low < bounds.low || reach.high >= bounds.high || !climbs_evenly(coordinates, moves * inner, inner, slope))
      return false;
    box->strides[axis] += slope * memory->strides[d];
  }
  box->offset += *coordinates * memory->strides[d];
  return true;
}

bool td_find_box(const td_worker *worker, const td_step *step, const td_memory *memory, td_box *box) {
  const td_access *access = step->access;
  box->is_empty = access->mask >= 0 && !mask_is(worker, step, true);
  box->is_whole = !box->is_empty;
  if (box->is_empty) return mask_is(worker, step, false);
  *box = (td_box){.is_whole = true, .type = step->node->type};
  if (!access->is_gather) place_box(worker, access, memory, box);
  for (int d = 0; access->is_gather && d < access->rank; d++)
    if (!add_even_dimension(worker, step, memory, d, box)) return false;
  return true;
}

bool td_gathers_rows(const td_worker *worker, const td_step *step) {
  enum { SHORTEST_ROW = 16 };
  const td_access *access = step->access;
  int last = step->node->type.rank - 1;
  if (!access->is_gather || step->node->type.shape[last] < SHORTEST_ROW) return false;
  for (int d = -1; d < access->rank; d++) {
    int id = d < 0 ? access->mask : access->dims[d].start;
    if (id >= 0 && worker->values[id].tile.form != TD_UNIFORM && worker->values[id].tile.strides[last]) return false;
  }
  return true;
}

void td_find_row(const td_worker *worker, const td_step *step, const td_memory *memory, int64_t element, td_box *box) {
  const td_access *access = step->access;
  *box = (td_box){.type = step->node->type};
  td_unravel(&box->type, element, box->first);
  for (int axis = 0; axis < box->type.rank - 1; axis++) box->type.shape[axis] = 1;
  box->is_empty = access->mask >= 0 && !*element_of(&worker->values[access->mask].tile, box->type.rank, box->first);
  box->is_whole = !box->is_empty;
  if (!box->is_empty) place_box(worker, access, memory, box);
}

/* Only the address changes from one execution to the next. The rest stays until td_own_tile replaces the tile. */
td_tile_view *td_find_whole(td_worker *worker, const td_step *step, const td_memory *memory) {
  const td_access *access = step->access;
  const td_type *type = &step->node->type;
  if (!access->may_be_in_place) return NULL;
  int64_t offset = 0;
  for (int d = 0; d < access->rank; d++) {
    const td_reach *dim = &access->dims[d];
    int64_t start = td_int_of(worker, dim->start);
    if (!lies_inside(start, dim, allowed(worker, dim, memory->shape[d]))) return NULL;
    offset += start * memory->strides[d];
  }
  if (access->mask >= 0 && !mask_is(worker, step, true)) return NULL;
  td_tile_view *tile = &worker->values[step->id].tile;
  if (!tile->memory) {
    *tile = (td_tile_view){.memory = access->memory_code};
    for (int d = 0; d < access->rank; d++)
      if (access->dims[d].span) tile->strides[access->dims[d].axis] = access->dims[d].step * memory->strides[d];
    td_settle(tile, type);
  }
  tile->data = memory->data + offset;
  return tile;
}

int64_t td_moves_inside(const td_worker *worker, const td_access *access, int dim, int64_t before) {
  const td_reach *reach = &access->dims[dim];
  range bounds = allowed(worker, reach, worker->run->arrays[access->operand].shape[dim]);
  int64_t start = td_int_of(worker, reach->start), move = start - before;
  if (!move) return INT64_MAX;
  return move > 0 ? (bounds.high - 1 - reach->span - start) / move : (start - bounds.low) / -move;
}

const int64_t *td_find_coordinates(const td_worker *worker, const td_step *step, int dim) {
  const td_reach *reach = &step->access->dims[dim];
  td_type type = td_with_dtype(step->node->type, TD_I64);
  const int64_t *starts = (const void *)td_elements(&type, &worker->values[reach->start].tile, worker->spare);
  if (reach->axis < 0) return starts;
  int64_t *coordinates = (void *)worker->spare;
  td_around around = td_around_axis(&type, reach->axis);
  for (int64_t outer = 0; outer < around.outer; outer++)
    for (int64_t n = 0; n < around.side; n++)
      for (int64_t inner = 0; inner < around.inner; inner++) *coordinates++ = within_reach(*starts++) + reach->step * n;
  return (void *)worker->spare;
}

/* With `stored`, offsets are into its storage, which begins at the window's start. */
static void find_offsets(const td_worker *worker, const td_step *step, const td_memory *memory, const td_stored *stored,
                         int64_t *offsets) {
  const td_access *access = step->access;
  int64_t count = access->count, common = 0; /* from the dimensions along which all elements agree */
  bool is_missed = false;
  if (access->mask < 0) {
    memset(offsets, 0, (size_t)count * sizeof *offsets);
  } else {
    td_type type = td_with_dtype(step->node->type, TD_BOOL);
    const char *mask = td_elements(&type, &worker->values[access->mask].tile, worker->spare);
    for (int64_t n = 0; n < count; n++) offsets[n] = mask[n] ? 0 : TD_NOWHERE;
  }
  for (int d = 0; d < access->rank; d++) {
    range bounds = allowed(worker, &access->dims[d], memory->shape[d]);
    int64_t origin = stored && access->window ? within_reach(td_window_first(worker, access->window, d)) : 0;
    if (stored)
      bounds = (range){td_larger(bounds.low, origin), td_smaller(bounds.high, origin + stored->type.shape[d])};
    const int64_t *table = stored ? stored->offsets[d] : NULL;
    const td_tile_view *starts = &worker->values[access->dims[d].start].tile;
    if (access->dims[d].axis < 0 && starts->form == TD_UNIFORM) {
      int64_t at = (int64_t)td_load_bits(starts->data, sizeof at);
      if (at < bounds.low || at >= bounds.high) is_missed = true;
      else common += table ? table[at - origin] : at * memory->strides[d];
      continue;
    }
    const int64_t *coordinates = td_find_coordinates(worker, step, d);
    uint64_t width = bounds.low < bounds.high ? (uint64_t)(bounds.high - bounds.low) : 0;
    for (int64_t n = 0, stride = memory->strides[d]; n < count; n++) {
      int64_t at = coordinates[n];
      if ((uint64_t)at - (uint64_t)bounds.low >= width || offsets[n] == TD_NOWHERE) offsets[n] = TD_NOWHERE;
      else offsets[n] += table ? table[at - origin] : at * stride;
    }
  }
  for (int64_t n = 0; (stored || common || is_missed) && n < count; n++)
    offsets[n] = is_missed || offsets[n] == TD_NOWHERE ? TD_NOWHERE
                                                       : td_swizzled(offsets[n] + common, stored ? stored->swizzle : 0);
}

void td_find_offsets(const td_worker *worker, const td_step *step, const td_memory *memory, int64_t *offsets) {
  find_offsets(worker, step, memory, NULL, offsets);
}

void td_find_stored_offsets(const td_worker *worker, const td_step *step, const td_memory *memory, int64_t *offsets) {
  find_offsets(worker, step, memory, step->access->stored, offsets);
}

void td_copy_window(const td_worker *worker, const td_node *window, const td_type *type, char *to) {
  const td_memory *array = &worker->run->arrays[window->args[0]->attrs.index];
  td_box box = {.type = *type};
  for (int d = 0; d < type->rank; d++)
    narrow_box(&box, d,
               indices_inside(within_reach(td_window_first(worker, window, d)), 1, (range){0, array->shape[d]}));
  if (box.is_empty || !td_same_shape(&box.type, type))
    memset(to, 0, (size_t)td_type_elements(type) * td_sizes[type->dtype]);
  if (box.is_empty) return;
  td_tile_view inside = td_dense_tile(to, type), from = {.data = array->data};
  for (int d = 0; d < type->rank; d++) {
    inside.data += box.first[d] * inside.strides[d];
    from.data += (td_window_first(worker, window, d) + box.first[d]) * array->strides[d];
    from.strides[d] = array->strides[d];
  }
  td_copy_tile(&box.type, &inside, &from);
}
