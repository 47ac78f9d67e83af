#include "interp/faults.h"

#include <stdlib.h>

#include "core/base/integer.h"
#include "interp/worker.h"

td_fault td_fault_at(const td_worker *worker, td_finding_kind kind, const td_node *node) {
  return (td_fault){.kind = kind,
                    .node = node,
                    .when = worker->point,
                    .dim = -1,
                    .point = td_grid_point(worker),
                    .other_point.rank = -1,
                    .in_block.rank = -1,
                    .in_array.rank = -1,
                    .count = 1};
}

static int compare_coords(const td_coords *a, const td_coords *b) {
  for (int n = 0; n < a->rank && n < b->rank; n++)
    if (a->at[n] != b->at[n]) return td_compare(a->at[n], b->at[n]);
  return 0;
}

/* It depends on nothing that the number of threads can change. */
static int compare_faults(const void *first, const void *second) {
  const td_fault *a = first, *b = second;
  int order = td_compare(a->when, b->when);
  if (!order) order = td_compare(a->kind == TD_FINDING_RACE, b->kind == TD_FINDING_RACE);
  if (!order) order = compare_coords(&a->point, &b->point);
  if (!order) order = compare_coords(&a->other_point, &b->other_point);
  if (!order) order = td_compare(a->node->id, b->node->id);
  if (!order) order = td_compare(a->kind, b->kind);
  if (!order) order = compare_coords(&a->in_array, &b->in_array);
  return order ? order : td_compare(a->other ? a->other->id : -1, b->other ? b->other->id : -1);
}

static const td_node *memory_of(const td_node *ref) { return ref && ref->op == TD_OP_WINDOW ? ref->args[0] : ref; }

static bool is_repeat(const td_fault *a, const td_fault *b) {
  td_loc here = a->node->loc, there = b->node->loc;
  if (a->kind != b->kind || memory_of(a->ref) != memory_of(b->ref)) return false;
  if (a->kind == TD_FINDING_OVERLAP) return a->other == b->other;
  return a->node == b->node || (here.file && there.file && here.line == there.line && !strcmp(here.file, there.file));
}

/* A thread may meet one of these at a later point before it turns to an earlier one. Only the earliest counts. */
static bool stops_run(td_finding_kind kind) { return kind == TD_FINDING_ASSERTION || kind == TD_FINDING_LOOP_STEP; }

void td_record_fault(td_arena *arena, td_faults *faults, const td_fault *fault) {
  for (int n = 0; n < faults->count; n++) {
    td_fault *known = &faults->items[n];
    if (!is_repeat(known, fault)) continue;
    int64_t count = known->count + fault->count;
    if (compare_faults(fault, known) < 0) *known = *fault;
    if (!stops_run(fault->kind)) known->count = count;
    return;
  }
  TD_PUSH(arena, faults->items, faults->count) = *fault;
}

void td_sort_faults(td_faults *faults) {
  qsort(faults->items, (size_t)faults->count, sizeof *faults->items, compare_faults);
}
