/* Leads an access through its output's shadow, and records the races that it meets there. */
#include "core/base/integer.h"
#include "interp/check/checker.h"

typedef struct visitor {
  td_toucher toucher; /* first, so that its callback leads back here */
  td_worker *worker;
  td_shadow *shadow;
  int64_t first, count; /* neighbouring elements that are yet to be touched */
  td_visit rival;       /* and a run of races that is yet to be recorded */
  int64_t race_element, race_count;
  bool heeds_locks; /* not in an output that starts unwritten, where a point may read only what it wrote itself */
} visitor;

static td_coords point_of(const td_grid_run *run, td_visit visit) {
  td_coords point = {run->plan->grid_rank, {0}};
  td_locate_point(run, td_visit_point(visit), point.at);
  for (int axis = 0; axis < point.rank; axis++)
    if (run->plan->axes[axis]->op != TD_OP_POINT) point.at[axis] = -1;
  return point;
}

void td_place_in_array(td_fault *fault, const td_grid_run *run, int64_t element) {
  const td_node *window = fault->ref;
  const td_memory *array = &run->arrays[window->args[0]->attrs.index];
  bool is_regular = !window->attrs.at_offset && !window->attrs.move_inside;
  fault->in_array.rank = window->type.rank;
  fault->in_block.rank = is_regular ? window->type.rank : -1;
  for (int d = window->type.rank - 1; d >= 0; d--) {
    int64_t at = fault->in_array.at[d] = element % array->shape[d];
    fault->in_block.at[d] = window->type.shape[d] ? at % window->type.shape[d] : at;
    element /= array->shape[d];
  }
}

/* The fault is the later point's, whichever thread came second. */
static void record_race(visitor *v) {
  if (!v->race_count) return;
  const td_grid_run *run = v->worker->run;
  td_visit later = td_worse(v->rival, v->toucher.visit), earlier = v->rival ^ v->toucher.visit ^ later;
  td_fault fault = td_fault_at(v->worker, TD_FINDING_RACE, run->plan->nodes[td_visit_node(later)]);
  fault.other = run->plan->nodes[td_visit_node(earlier)];
  fault.ref = fault.node->args[TD_ACCESS_MEMORY];
  fault.when = td_visit_point(later);
  fault.point = point_of(run, later);
  fault.other_point = point_of(run, earlier);
  fault.count = v->race_count;
  td_place_in_array(&fault, run, v->race_element);
  td_record_fault(&v->worker->arena, &v->worker->faults, &fault);
  v->race_count = 0;
}

static void note_race(td_toucher *toucher, td_visit rival, int64_t element, int64_t count) {
  visitor *v = (visitor *)toucher;
  if (v->heeds_locks && td_comes_after(v->worker, rival)) return;
  if (rival != v->rival) record_race(v);
  v->race_element = v->race_count ? td_smaller(v->race_element, element) : element;
  v->rival = rival;
  v->race_count += count;
}

static inline void touch(visitor *v, int64_t first, int64_t count) {
  if (count && first == v->first + v->count) {
    v->count += count;
    return;
  }
  if (v->count) td_shadow_touch(v->shadow, &v->toucher, v->first, v->count);
  v->first = first;
  v->count = count;
}

/* Along the axis whose elements are neighbours, if there is one, it takes whole rows. */
static void touch_box(visitor *v, const td_box *box, int axis, int along, int64_t first) {
  if (axis == box->type.rank) touch(v, first, along < 0 ? 1 : box->type.shape[along]);
  else
    for (int64_t n = 0; n < (axis == along ? 1 : box->type.shape[axis]); n++)
      touch_box(v, box, axis + 1, along, first + n * box->strides[axis]);
}

/* Whether this is a window that moved back inside its array, or the one that it moved onto. */
static bool shares_elements(const td_worker *worker, const td_node *window, const td_memory *array) {
  for (int d = 0; d < window->type.rank; d++) {
    int64_t side = td_window_side(worker, window, d);
    bool is_ragged = side && (window->attrs.at_offset >> d & 1 || array->shape[d] % side);
    if (is_ragged && window->attrs.move_inside >> d & 1 &&
        td_window_first(worker, window, d) > array->shape[d] - 2 * side)
      return true;
  }
  return false;
}

/* Neighbours in the tile that are neighbours in the array go together. */
static void touch_runs(visitor *v, const td_step *step, const td_memory *numbered) {
  const td_access *access = step->access;
  int64_t *elements = (int64_t *)(void *)td_spare(v->worker, 1);
  td_find_offsets(v->worker, step, numbered, elements);
  const char *values = v->toucher.values;
  for (int64_t first = 0, end; first < access->count; first = end) {
    end = first + 1;
    if (elements[first] == TD_NOWHERE) continue;
    while (end < access->count && elements[end] == elements[end - 1] + 1) end++;
    v->toucher.values = values ? values + first * access->size : NULL;
    td_shadow_touch(v->shadow, &v->toucher, elements[first], end - first);
  }
}

bool td_check_races(td_checker *checker, const td_step *step, const td_memory *numbered, const td_box *box) {
  td_worker *worker = checker->worker;
  const td_access *access = step->access;
  visitor v = {.toucher = {.arena = &worker->arena,
                           .spare = checker->spare_records[access->operand],
                           .op = step->node->op,
                           .visit = td_visit_of(worker->point, step->id),
                           .race = note_race},
               .worker = worker,
               .heeds_locks = !td_starts_unwritten(&worker->run->plan->ir->signature->operands[access->operand]),
               .shadow = worker->run->shadows->of_operand[access->operand]};
  bool compares = step->node->op == TD_OP_WRITE &&
                  (worker->run->debug.triton_rules || shares_elements(worker, access->window, numbered));
  td_follow_locks(worker, step, numbered);
  if (compares)
    v.toucher.values = td_elements(&step->node->type, &worker->values[access->value].tile, td_spare(worker, 2));
  /* A scatter's races, and values to compare, are met in the order of the tile's elements. */
  bool is_in_order = box && box->is_whole && box->type.rank && box->strides[box->type.rank - 1] == 1;
  if (!box || (!box->is_empty && (compares || access->is_gather) && !is_in_order)) {
    touch_runs(&v, step, numbered);
  } else if (!box->is_empty) {
    int along = box->type.rank - 1;
    while (along >= 0 && box->strides[along] != 1) along--;
    touch_box(&v, box, 0, along, box->offset);
  }
  touch(&v, 0, 0);
  record_race(&v);
  checker->spare_records[access->operand] = v.toucher.spare;
  return v.toucher.saw_unwritten;
}
