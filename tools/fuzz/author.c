/* A kernel's outline: its grid, its steps, the regions around them, and its results. */
#include "tools/fuzz/author.h"

#include <stdio.h>

td_val fuzz_at_end(fuzz_author *a, bool last) {
  td_val all = {0};
  for (const fuzz_axis *axis = a->axes; axis < a->axes + a->axis_count; axis++) {
    if (axis->kind == TD_AXIS_PARALLEL) continue;
    td_val here = last ? td_is_last(axis->index) : td_is_first(axis->index);
    all = all.kind ? td_and(all, here) : here;
  }
  return all.kind ? all : td_full(a->b, TD_BOOL, TD_NO_DIMS, true);
}

static td_val next_size(const fuzz_author *a) {
  char name[16];
  snprintf(name, sizeof name, "g%d", a->axis_count);
  return td_size(a->b, name);
}

void fuzz_add_axis(fuzz_author *a, td_axis_kind kind, int extent) {
  td_val index = td_trace_axis(a->b, HERE, kind, next_size(a));
  a->axes[a->axis_count++] = (fuzz_axis){index, extent, kind};
}

static void add_axis(fuzz_author *a, td_axis_kind kind) {
  fuzz_axis axis = {.kind = kind, .extent = chance(a, 50) ? 0 : 1 + draw(a, 3)};
  if (a->most == FUZZ_MAX_ELEMENTS && a->axis_count < 2 && chance(a, 4)) axis.extent = 4 + draw(a, 6);
  td_val extent = next_size(a);
  if (chance(a, 6)) td_static(extent);
  if (kind == TD_AXIS_SEQUENTIAL && a->axis_count && chance(a, 4)) {
    /* With no steps inside the first of an outer sequential axis, scratch would never get its first value. */
    int least = draw(a, 2) || a->axes[0].kind != TD_AXIS_PARALLEL;
    extent = td_min(extent, td_add(a->axes[0].index, least));
  }
  axis.index = td_trace_axis(a->b, HERE, kind, extent);
  a->axes[a->axis_count++] = axis;
}

static void draw_grid(fuzz_author *a) {
  a->most = chance(a, 12) ? 8 * FUZZ_MAX_ELEMENTS : FUZZ_MAX_ELEMENTS;
  a->is_inexact = chance(a, 5);
  for (int count = a->most > FUZZ_MAX_ELEMENTS ? draw(a, 2) : PICK(a, 0, 1, 1, 2, 2, 2, 3); count; count--)
    add_axis(a, chance(a, 3) ? TD_AXIS_SEQUENTIAL : TD_AXIS_PARALLEL);
  bool has_sequential = false;
  for (int i = 0; i < a->axis_count; i++) has_sequential |= a->axes[i].kind != TD_AXIS_PARALLEL;
  if (has_sequential || !chance(a, 3)) return;
  a->has_reduction = chance(a, 2);
  add_axis(a, a->has_reduction ? TD_AXIS_REDUCTION : TD_AXIS_SEQUENTIAL);
}

static void take_step(fuzz_author *a);

/* The body of a region: the next few steps, whose last value is folded into `state`. */
static void fill_region(fuzz_author *a, td_ref state, td_val first, int steps) {
  int list = a->chooser.list, outer_count = a->value_count;
  a->depth++;
  fuzz_push(a, td_load(state));
  if (first.kind) fuzz_push(a, first);
  while (steps-- && a->next_step < FUZZ_STEPS) take_step(a);
  a->chooser.list = list;
  td_val old = td_load(state);
  td_type type = fuzz_type_of(old);
  td_val latest = fuzz_conform(a->values[a->value_count - 1].value, &type);
  td_store(state, chance(a, 4) ? latest : fuzz_merge(a, old, latest));
  a->value_count = outer_count;
  a->depth--;
}

static void counted_loop(fuzz_author *a, td_ref state, const td_type *type, int steps) {
  enum { MOST_PASSES = 6 };
  bool has_strip = type->rank && fuzz_can_declare(a) && !chance(a, 3);
  int axis = has_strip ? draw(a, type->rank) : 0;
  td_ref strip = has_strip ? fuzz_strip(a, type, axis, MOST_PASSES) : (td_ref){0};
  td_val begin = chance(a, 4) ? fuzz_index(a, 3) : td_number(0), outer = a->loop_index;
  td_val end = chance(a, 2) ? fuzz_index(a, MOST_PASSES + 1) : td_number(1 + draw(a, MOST_PASSES));
  int stride = PICK(a, 1, 1, 1, 2, 3);
  TD_FOR(a->b, pass, begin, end, stride) {
    a->loop_index = pass;
    fill_region(a, state, has_strip ? td_load(fuzz_strip_at(strip, type, axis, pass)) : (td_val){0}, steps);
  }
  a->loop_index = outer;
}

static td_val draw_condition(fuzz_author *a) {
  if (chance(a, 3)) return fuzz_at_end(a, chance(a, 2));
  if (chance(a, 2)) return td_eq(fuzz_index(a, 2), 0);
  td_val x = td_cast(fuzz_pick(a), TD_I32);
  return td_eq(td_and(td_sum(x), 1), 0);
}

static void region(fuzz_author *a) {
  if (a->depth == 3) return;
  td_val x = fuzz_pick(a);
  td_type type = fuzz_type_of(x);
  td_ref state = td_var(a->b, NEW_NAME(a, "var"), x);
  int kind = draw(a, 5), steps = draw(a, 4);
  if (kind < 2) {
    bool has_else = chance(a, 2);
    TD_WHEN(draw_condition(a)) fill_region(a, state, (td_val){0}, steps);
    else if (has_else) fill_region(a, state, (td_val){0}, 1);
  } else if (kind < 4) {
    counted_loop(a, state, &type, steps);
  } else {
    td_ref left = td_var(a->b, NEW_NAME(a, "var"), fuzz_index(a, 4));
    TD_WHILE(a->b, td_gt(td_load(left), 0)) {
      fill_region(a, state, (td_val){0}, steps);
      td_store(left, td_sub(td_load(left), 1));
    }
  }
  fuzz_push(a, td_load(state));
}

/* State that lives through the sequential axes. */
static void carry(fuzz_author *a) {
  if (a->depth || a->has_reduction) return;
  td_val x = fuzz_pick(a);
  td_ref state = td_scratch(a->b, NEW_NAME(a, "run"), td_dtype_of(x), .block = td_shape_of(x));
  TD_WHEN(fuzz_at_end(a, false)) td_store(state, draw(a, 2));
  td_val before = td_load(state), after = fuzz_merge(a, before, x);
  td_store(state, after);
  fuzz_push(a, chance(a, 3) ? before : after);
}

static void load(fuzz_author *a) {
  td_dtype dtype = fuzz_dtype(a, TD_ANY);
  td_type type = fuzz_shape(a, dtype, PICK(a, 1, 2, 2, 3));
  fuzz_push(a, fuzz_load(a, &type));
}

static void look(fuzz_author *a) {
  td_val x = fuzz_pick(a);
  if (chance(a, 2)) td_print(a->b, "the largest is {}", td_reduce_max(x));
  else
    td_assert(a->b,
              td_or(td_is_nan(x), td_le(x, td_reduce_max(td_select(td_is_nan(x), td_cast(0, td_dtype_of(x)), x)))),
              "nothing passes the largest");
  fuzz_push(a, x);
}

static void nothing(fuzz_author *a) { (void)a; }

static void take_step(fuzz_author *a) {
  static const struct {
    void (*take)(fuzz_author *a);
    int weight;
  } steps[] = {
      {nothing, 1},     {fuzz_elementwise, 24}, {fuzz_convert, 5},         {fuzz_rearrange, 9}, {fuzz_reduce, 8},
      {load, 2},        {fuzz_dot, 7},          {fuzz_through_scratch, 3}, {region, 6},         {carry, 2},
      {fuzz_atomic, 3}, {fuzz_in_place, 2},     {fuzz_extremes, 4},        {look, 1},           {fuzz_scan_or_sort, 8}};
  int total = 0;
  for (int i = 0; i < TD_COUNT(steps); i++) total += steps[i].weight;
  a->chooser.list = FUZZ_FIRST_STEP + a->next_step++;
  int step = 0;
  for (int left = draw(a, total); left >= steps[step].weight; step++) left -= steps[step].weight;
  steps[step].take(a);
}

void fuzz_body(td_builder *b) {
  td_trace_once(b);
  fuzz_author *a = (fuzz_author *)td_user(b);
  *a = (fuzz_author){.chooser = {.given = a->chooser.given, .list = FUZZ_OUTLINE}, .b = b};
  a->outline = chance(a, 8) ? FUZZ_GEMM : chance(a, 14) ? FUZZ_LONG_ROWS : chance(a, 10) ? FUZZ_DOT_LOOP : FUZZ_FREE;
  if (a->outline != FUZZ_FREE) {
    (a->outline == FUZZ_GEMM ? fuzz_gemm : a->outline == FUZZ_DOT_LOOP ? fuzz_dot_loop : fuzz_long_rows)(a);
    return;
  }
  a->chooser.list = FUZZ_GRID;
  draw_grid(a);
  while (a->next_step < FUZZ_STEPS) take_step(a);
  int result = FUZZ_FIRST_RESULT;
  a->chooser.list = result;
  if (a->array_count == 0 && a->value_count == 0) load(a);
  /* Ops on which modes differ are kept to a few kernels, so each of those takes several. */
  for (int count = a->is_inexact ? draw(a, 4) : 0; count; count--) fuzz_elementwise(a);
  for (int i = a->value_count - 1; i >= 0 && result < FUZZ_OUTLINE; i--) {
    if (a->values[i].is_used) continue;
    a->chooser.list = result++;
    fuzz_store(a, a->values[i].value);
  }
}
