/* The steps that move elements between threads: scans and reductions by a function, sorts, flips, gathers, and scratch
   that is used in parts. */
#include "tools/fuzz/author.h"

/* Neither associative nor commutative, so that any difference in order shows. */
static td_tuple mix(td_tuple earlier, td_tuple later, const void *user) {
  (void)user;
  td_val x = earlier.at[0], y = later.at[0];
  later.at[0] = td_dtype_of(x) == TD_BOOL ? td_ne(x, y) : td_sub(y, x);
  if (later.count > 1) later.at[1] = td_select(td_lt(x, y), earlier.at[1], later.at[1]);
  return later;
}

static td_val combined(fuzz_author *a, td_val x, td_type type, int axis) {
  td_tuple tiles = td_tuple(x);
  type.dtype = fuzz_dtype(a, TD_ANY);
  if (chance(a, 2)) tiles = td_tuple(x, fuzz_conform(fuzz_partner(a, &type), &type));
  bool option = chance(a, 2);
  tiles = chance(a, 3) ? td_reduce(mix, tiles, axis, .keep_dims = option)
                       : td_associative_scan(mix, tiles, axis, .reverse = option);
  return tiles.at[tiles.count - 1];
}

static td_val sorted(fuzz_author *a, td_val x, int axis, int side) {
  td_sort_order order = chance(a, 2) ? TD_DESCENDING : TD_ASCENDING;
  int how = draw(a, 4), k = 1 + draw(a, side);
  return how == 0 ? td_sort(x, axis, order) : how == 1 ? td_argsort(x, axis, order) : td_top_k(x, k, axis).at[how - 2];
}

/* Stores the parts in reverse, and loads one of them or all. */
static td_val through_parts(fuzz_author *a, td_val x, const td_type *type, int axis) {
  int count = PICK(a, 2, 4, 3, 8);
  while (type->shape[axis] % count) count--;
  int side = type->shape[axis] / count;
  td_ref ref = td_var(a->b, "parts", x);
  td_tuple parts = td_split(x, count, axis);
  td_index at[FUZZ_MAX_RANK] = {0};
  for (int n = draw(a, count + 1); n < count; n++) {
    at[axis] = side == 1 ? (td_index){.start = td_number(n)} : td_ds(n * side, side);
    td_ref part = td_trace_view(HERE, ref, at, type->rank);
    td_store(part, td_reshape(parts.at[count - 1 - n], td_shape_of(part)));
  }
  at[axis] = td_ds(draw(a, count) * side, side);
  return td_load(chance(a, 2) ? ref : td_trace_view(HERE, ref, at, type->rank));
}

static td_val stepped_back(fuzz_author *a, td_val x, int axis, int side) {
  td_index at[FUZZ_MAX_RANK] = {0};
  int start = chance(a, 2) ? draw(a, side) : side - 1, step = PICK(a, 1, 2, 3, 4);
  at[axis] = td_ds(start, start / step + 1, -step);
  return td_trace_slice(HERE, x, at, axis + 1);
}

static td_val moved(fuzz_author *a, td_val x, const td_type *type, int axis) {
  enum { LONGEST_SORT = 64 }; /* a longer one makes much code */
  int side = type->shape[axis];
  td_type indices = td_with_dtype(*type, TD_I32);
  switch (draw(a, 12)) {
  case 0: return td_flip(x, fuzz_axes_of(1 + draw(a, (1 << type->rank) - 1)));
  case 1: return stepped_back(a, x, axis, side);
  case 2: return td_roll(x, chance(a, 2) ? fuzz_index(a, 9) : td_number(PICK(a, 1, -4, side / 2)), axis);
  case 3: return td_take_along_axis(x, td_mod(fuzz_conform(fuzz_partner(a, &indices), &indices), side), axis);
  case 4: return type->rank > 1 ? td_trace_triangle(HERE, x, fuzz_index(a, 3), axis % 2) : x;
  case 5:
  case 6: return through_parts(a, x, type, axis);
  case 7:
  case 8: return side <= LONGEST_SORT ? sorted(a, x, axis, side) : td_top_k(x, 3, axis).at[1];
  default: return combined(a, x, *type, axis);
  }
}

void fuzz_scan_or_sort(fuzz_author *a) {
  td_val x = fuzz_pick(a);
  td_type type = fuzz_type_of(x);
  fuzz_push(a, type.rank ? moved(a, x, &type, draw(a, type.rank)) : x);
}
