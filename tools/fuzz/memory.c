/* Drawing block specs, transforms and views, and the steps that load and store through them. */
#include <stdio.h>
#include <string.h>

#include "tools/fuzz/author.h"

/* The most arrays that one step declares after it has asked, and that the results do. */
enum { ARRAYS_IN_RESERVE = 32 };

bool fuzz_can_declare(const fuzz_author *a) {
  return a->depth == 0 && a->array_count < FUZZ_MAX_ARRAYS - ARRAYS_IN_RESERVE;
}

const char *fuzz_name(fuzz_author *a, char buffer[FUZZ_NAME_BYTES], const char *stem) {
  snprintf(buffer, FUZZ_NAME_BYTES, "%.3s%d", stem, a->name_count++ % 1000);
  return buffer;
}

fuzz_array *fuzz_add_array(fuzz_author *a, td_dtype dtype, bool is_output) {
  fuzz_array *array = &a->arrays[a->array_count++];
  *array = (fuzz_array){.array.dtype = dtype};
  fuzz_name(a, array->name, is_output ? "out" : "in");
  if (chance(a, 2)) array->layout = (fuzz_layout)draw(a, is_output ? FUZZ_REPEATED : FUZZ_LAYOUT_COUNT);
  if (chance(a, 8)) array->contents = FUZZ_ANY_BITS;
  return array;
}

td_ref fuzz_indices(fuzz_author *a, int count, int limit) {
  fuzz_array *table = fuzz_add_array(a, chance(a, 3) ? TD_I64 : TD_I32, false);
  table->array.rank = 1;
  table->array.shape[0] = count;
  table->contents = FUZZ_INDICES;
  table->limit = limit;
  return td_input(a->b, table->name, table->array.dtype, .shape = td_dims(count));
}

static void draw_transforms(fuzz_author *a, const td_type *block, td_spec *spec) {
  if (block->rank == 0 || !chance(a, 4)) return;
  a->has_odd_transforms = true;
  td_transform *next = spec->transforms;
  int sides[FUZZ_MAX_RANK + 2], axes[TD_MAX_STORED_RANK], rank = block->rank;
  for (int axis = 0; axis < rank; axis++) axes[axis] = axis;
  if (chance(a, 3)) {
    fuzz_permutation(a, axes, rank);
    *next = (td_transform){TD_TRANSFORM_TRANSPOSE, rank, {0}};
    memcpy(next++->values, axes, (size_t)rank * sizeof *axes);
  }
  for (int axis = 0; axis < rank; axis++) sides[axis] = block->shape[axes[axis]];
  int width = PICK(a, 32, 64, 128), row = width / td_dtype_size(block->dtype);
  bool swizzles = sides[rank - 1] % row == 0 && !chance(a, 4);
  *next = (td_transform){TD_TRANSFORM_TILE, 1 + draw(a, rank), {0}};
  for (int i = 0; i < next->count; i++) {
    next->values[i] = PICK(a, 2, 8, 3, 4, 16);
    while (sides[rank - next->count + i] % next->values[i]) next->values[i]--;
  }
  rank += next->count;
  if (swizzles) {
    next->values[next->count - 1] = row;
    next[1] = td_swizzle(width);
  } else if (chance(a, 3)) {
    fuzz_permutation(a, axes, rank);
    next[1] = (td_transform){TD_TRANSFORM_TRANSPOSE, rank, {0}};
    memcpy(next[1].values, axes, (size_t)rank * sizeof *axes);
  }
}

/* One dimension of an array. */
typedef struct dimension {
  int side;              /* 0 if squeezed */
  const fuzz_axis *axis; /* that its index follows, or NULL */
} dimension;

/* Each parallel axis moves an output's window, so that no two points share an element. */
static int assign_axes(fuzz_author *a, bool is_output, dimension *dims, int rank) {
  for (const fuzz_axis *axis = a->axes; axis < a->axes + a->axis_count; axis++) {
    bool must = is_output && axis->kind == TD_AXIS_PARALLEL;
    if (!must && (chance(a, 3) || (is_output && axis->kind == TD_AXIS_REDUCTION))) continue;
    int d = draw(a, rank + 1);
    if (d == rank || dims[d].axis) {
      if (rank >= (must ? TD_MAX_RANK : TD_MAX_RANK - FUZZ_MAX_AXES)) continue;
      d = chance(a, 3) ? d : 0;
      memmove(dims + d + 1, dims + d, (size_t)(rank++ - d) * sizeof *dims);
      dims[d].side = 0;
    }
    dims[d].axis = axis;
  }
  return rank;
}

static td_val block_index(fuzz_author *a, bool is_output, const fuzz_axis *axis) {
  if (!axis) return td_number(0);
  if (chance(a, 8)) return td_sub(axis->extent - 1, axis->index);
  if (is_output || !chance(a, 8)) return axis->index;
  if (chance(a, 2)) return td_floor_div(axis->index, 2);
  int count = (int)td_larger(axis->extent, 1);
  return td_load(td_at(fuzz_indices(a, count, count), axis->index));
}

static fuzz_array *draw_window(fuzz_author *a, bool is_output, const td_type *block, td_spec *spec) {
  dimension dims[TD_MAX_RANK] = {{0}};
  for (int axis = 0; axis < block->rank; axis++) dims[axis].side = block->shape[axis];
  int rank = assign_axes(a, is_output, dims, block->rank);
  fuzz_array *array = fuzz_add_array(a, block->dtype, is_output);
  bool is_ragged = chance(a, 2), is_offset = chance(a, 6), is_constant = chance(a, 5);
  td_dims empty = {.count = rank, .stated = true}, shape = empty;
  spec->size = sizeof *spec;
  spec->block = spec->index = spec->offset = spec->halo = empty;
  array->array.rank = rank;
  for (int d = 0; d < rank; d++) {
    int side = dims[d].side ? dims[d].side : 1, extent = side * (dims[d].axis ? dims[d].axis->extent : 1);
    if (is_ragged && extent) extent -= chance(a, 3) ? draw(a, side) / 8 * 8 : draw(a, side);
    if (is_ragged && chance(a, 24)) extent = draw(a, extent + 1);
    shape.at[d] = td_number(array->array.shape[d] = extent);
    spec->block.at[d] = dims[d].side ? td_number(side) : TD_SQUEEZED;
    spec->index.at[d] = block_index(a, is_output, dims[d].axis);
    spec->offset.at[d] = !is_offset || !dims[d].side ? td_number(0)
                         : is_output                 ? td_number(draw(a, 3))
                                                     : fuzz_index(a, 4);
    spec->halo.at[d] = td_number(is_offset && dims[d].side ? draw(a, 3) : 0);
  }
  if (is_constant) spec->shape = shape;
  if (chance(a, 4)) spec->fill = td_cast(PICK(a, 1, -2, 0, 100), block->dtype);
  else if (is_offset) spec->fill = td_cast(0, block->dtype); /* the offset may put it wholly outside */
  spec->move_inside = !is_output && chance(a, 8) ? fuzz_axes_of(draw(a, 1 << rank)) : 0;
  return array;
}

td_ref fuzz_window(fuzz_author *a, bool is_output, const td_type *block, td_spec *spec) {
  const fuzz_array *array = draw_window(a, is_output, block, spec);
  return (is_output ? td_trace_output : td_trace_input)(a->b, HERE, array->name, block->dtype, spec);
}

td_ref fuzz_strip(fuzz_author *a, const td_type *tile, int axis, int count) {
  fuzz_array *array = fuzz_add_array(a, tile->dtype, false);
  td_spec spec = {.size = sizeof spec, .block = fuzz_dims(tile), .index = fuzz_dims(tile)};
  spec.fill = td_cast(0, tile->dtype); /* a constant slice may hang over the end */
  bool is_whole = chance(a, 2);
  array->array.rank = tile->rank;
  for (int d = 0; d < tile->rank; d++) {
    const fuzz_axis *moves =
        d != axis && !is_whole && a->axis_count && chance(a, 2) ? &a->axes[draw(a, a->axis_count)] : NULL;
    int blocks = d == axis ? count : moves ? moves->extent : 1;
    array->array.shape[d] = (int64_t)tile->shape[d] * blocks - (blocks && chance(a, 3) ? draw(a, tile->shape[d]) : 0);
    spec.index.at[d] = moves ? moves->index : td_number(0);
    if (d == axis || is_whole) spec.block.at[d] = TD_WHOLE;
  }
  return td_trace_input(a->b, HERE, array->name, tile->dtype, &spec);
}

td_ref fuzz_strip_at(td_ref strip, const td_type *tile, int axis, td_val index) {
  td_index indices[TD_MAX_RANK];
  for (int d = 0; d < tile->rank; d++)
    indices[d] = td_ds(d == axis ? td_mul(index, tile->shape[d]) : td_number(0), tile->shape[d]);
  return td_trace_view(HERE, strip, indices, tile->rank);
}

static td_ref new_scratch(fuzz_author *a, const td_type *type) {
  td_val first = fuzz_conform(fuzz_partner(a, type), type);
  if (a->has_reduction && a->depth == 0) return td_var(a->b, NEW_NAME(a, "var"), first);
  td_spec spec = {.size = sizeof spec, .block = fuzz_dims(type)};
  draw_transforms(a, type, &spec);
  td_ref scratch = td_trace_scratch(a->b, HERE, NEW_NAME(a, "tmp"), type->dtype, &spec);
  td_store(scratch, first);
  return scratch;
}

/* A ref of some shape, and the memory under its views. */
typedef struct place {
  td_ref ref, root;
} place;

static place new_place(fuzz_author *a, fuzz_memory memory, const td_type *type, int views);

static place permuted_place(fuzz_author *a, fuzz_memory memory, const td_type *type, int views) {
  int axes[TD_MAX_RANK];
  fuzz_permutation(a, axes, type->rank);
  td_type under = *type;
  for (int axis = 0; axis < type->rank; axis++) under.shape[axes[axis]] = type->shape[axis];
  place p = new_place(a, memory, &under, views);
  return (place){td_trace_permute_ref(HERE, p.ref, axes, type->rank), p.root};
}

/* Indices that do not repeat, unless they are only read through. A few may be out of range. */
static td_val gather_indices(fuzz_author *a, fuzz_memory memory, int count, int side) {
  if (memory == FUZZ_INPUT && chance(a, 2)) return td_load(fuzz_indices(a, count, side + chance(a, 4)));
  td_val turned = td_add(td_arange(a->b, count), fuzz_index(a, 5));
  turned = td_mod(turned, side + chance(a, 4));
  return chance(a, 2) ? td_sub(side - 1, turned) : turned;
}

static place sliced_place(fuzz_author *a, fuzz_memory memory, const td_type *type, int views, bool may_gather) {
  td_index indices[TD_MAX_RANK];
  td_type under = {.dtype = type->dtype};
  int64_t room = 4 * a->most / td_type_elements(type);
  int gathered = may_gather && type->rank && chance(a, 2) ? draw(a, type->rank) : -1;
  if (gathered < 0 && type->rank < FUZZ_MAX_RANK && room >= 3 && chance(a, 4)) {
    indices[0] = (td_index){.start = fuzz_index(a, 3)};
    room /= under.shape[under.rank++] = 3;
  }
  for (int axis = 0; axis < type->rank; axis++, under.rank++) {
    int size = type->shape[axis], stride = room >= 6 ? PICK(a, 1, 1, 1, 2, 3) : 1;
    int spare = room >= 2 * stride ? (int)td_smaller(PICK(a, 0, 1, 3, 8, 64), size) : 0;
    int side = under.shape[under.rank] = (size - 1) * stride + 1 + spare;
    room /= td_divide_up(side, size);
    td_val start = chance(a, 2) ? fuzz_index(a, spare + 1) : td_number(spare);
    /* The scalar keeps the start from being a constant, which would be refused for leaving the ref. */
    if (chance(a, 10)) start = td_add(start, td_cast(td_mul(fuzz_scalar(a), PICK(a, 1, -2)), TD_I64));
    indices[under.rank] =
        axis == gathered ? (td_index){.start = gather_indices(a, memory, size, side)} : td_ds(start, size, stride);
  }
  place p = new_place(a, memory, &under, views);
  return (place){td_trace_view(HERE, p.ref, indices, under.rank), p.root};
}

enum { MOST_VIEWS = 3 };

static place new_place(fuzz_author *a, fuzz_memory memory, const td_type *type, int views) {
  if (views < MOST_VIEWS && td_type_elements(type) <= 2 * a->most && chance(a, 3)) {
    if (type->rank > 1 && chance(a, 3)) return permuted_place(a, memory, type, views + 1);
    return sliced_place(a, memory, type, views + 1, views == 0);
  }
  td_spec spec = {0};
  if (memory != FUZZ_SCRATCH) draw_transforms(a, type, &spec);
  td_ref ref = memory == FUZZ_SCRATCH ? new_scratch(a, type) : fuzz_window(a, memory == FUZZ_OUTPUT, type, &spec);
  return (place){ref, ref};
}

static td_val load_from(fuzz_author *a, td_ref ref, const td_type *type) {
  if (!chance(a, 6)) return td_load(ref);
  td_val mask = fuzz_mask(a, type);
  return chance(a, 2) ? td_load(ref, .mask = mask, .other = td_cast(5, type->dtype)) : td_load(ref, .mask = mask);
}

td_val fuzz_load(fuzz_author *a, const td_type *type) {
  if (!fuzz_can_declare(a)) return fuzz_conform(a->value_count ? fuzz_pick(a) : fuzz_mask(a, type), type);
  if (type->rank == 2 && chance(a, 6)) {
    fuzz_matrix m = fuzz_whole_matrix(a, type, draw(a, 2), 3);
    return fuzz_matrix_at(a, &m, fuzz_index(a, 3));
  }
  if (type->rank == 0 || !chance(a, 8)) {
    place p = new_place(a, FUZZ_INPUT, type, 0);
    td_val x = load_from(a, p.ref, type);
    return type->rank && chance(a, 16) ? fuzz_merge(a, x, td_cast(td_window_start(p.root, 0), type->dtype)) : x;
  }
  int axis = draw(a, type->rank);
  td_ref strip = fuzz_strip(a, type, axis, 3);
  return load_from(a, fuzz_strip_at(strip, type, axis, fuzz_index(a, 3)), type);
}

static void store_to(fuzz_author *a, td_ref ref, td_val x) {
  td_type type = fuzz_type_of(x);
  if (chance(a, 5)) x = fuzz_merge(a, td_load(ref), x);
  if (chance(a, 6)) td_store(ref, x, .mask = fuzz_mask(a, &type));
  else td_store(ref, x);
}

/* Along a reduction axis a value reaches an output through scratch that accumulates it. */
static void store_reduced(fuzz_author *a, td_ref out, td_val x) {
  td_type type = fuzz_type_of(x);
  const char *combine = type.dtype == TD_BOOL || chance(a, 4) ? "max" : "add";
  bool is_narrow = td_dtype_in(type.dtype, TD_FLOAT) && td_dtype_size(type.dtype) < 4;
  td_ref total = td_scratch(a->b, NEW_NAME(a, "sum"), is_narrow ? TD_F32 : type.dtype, .block = fuzz_dims(&type),
                            .combine = combine);
  TD_WHEN(fuzz_at_end(a, false)) td_store(total, draw(a, 2));
  td_store(total, td_trace_op(HERE, combine, (td_val[]){td_load(total), td_cast(x, td_dtype_of(total))}, 2));
  TD_WHEN(fuzz_at_end(a, true)) store_to(a, out, td_cast(td_load(total), type.dtype));
}

void fuzz_store(fuzz_author *a, td_val x) {
  td_type type = fuzz_type_of(x);
  td_ref out = new_place(a, FUZZ_OUTPUT, &type, 0).ref;
  if (a->has_reduction) store_reduced(a, out, x);
  else if (!chance(a, 3)) store_to(a, out, x);
  else TD_WHEN(fuzz_at_end(a, !chance(a, 4))) store_to(a, out, x);
}

void fuzz_through_scratch(fuzz_author *a) {
  td_val x = fuzz_pick(a);
  td_type type = fuzz_type_of(x);
  place p = new_place(a, FUZZ_SCRATCH, &type, 0);
  store_to(a, p.ref, x);
  td_val all = td_load(p.root);
  td_type whole = fuzz_type_of(all);
  fuzz_push(a, td_type_elements(&whole) > a->most || chance(a, 3) ? load_from(a, p.ref, &type) : all);
}

/* Every point adds to one output, at indices that may repeat. */
static void shared_atomic(fuzz_author *a, const char *op, td_val x, const td_access_options *options) {
  fuzz_array *bins = fuzz_add_array(a, td_dtype_of(x), true);
  bins->array.rank = 1;
  bins->array.shape[0] = PICK(a, 1, 5, 64);
  td_ref out = td_output(a->b, bins->name, bins->array.dtype, .block = td_dims(TD_WHOLE));
  bool may_pass_the_end = chance(a, 4);
  td_val index = td_mod(td_cast(x, TD_I64), bins->array.shape[0] + may_pass_the_end);
  /* A constant index past the end would be refused, so a scalar gets a loaded zero added. */
  if (may_pass_the_end && !fuzz_type_of(x).rank)
    index = td_add(index, td_cast(td_load(td_at(fuzz_indices(a, 1, 1), 0)), TD_I64));
  td_trace_atomic(HERE, op, td_at(out, index), x, options);
}

void fuzz_atomic(fuzz_author *a) {
  static const char *const ops[] = {"add", "min", "max", "exchange", "and", "or", "xor", "cas"};
  int op = draw(a, TD_COUNT(ops));
  bool may_reach_output = fuzz_can_declare(a) && !a->has_reduction;
  unsigned dtypes = TD_DTYPE_RANGE(TD_I32, TD_I64) | TD_DTYPE_RANGE(TD_U32, TD_U64);
  if (op < 4 && (op != 0 || a->is_inexact)) dtypes |= TD_DTYPE_RANGE(TD_F16, TD_F64);
  td_val x = fuzz_pick(a), old;
  x = td_cast(x, fuzz_dtype(a, dtypes));
  td_type type = fuzz_type_of(x);
  td_access_options options = {.size = sizeof options};
  if (chance(a, 3)) options.mask = fuzz_mask(a, &type);
  bool commutes = op != 3 && op != 7 && (op != 0 || td_dtype_in(type.dtype, TD_INTEGER));
  if (commutes && may_reach_output && chance(a, 2)) {
    shared_atomic(a, ops[op], x, &options);
    return;
  }
  td_ref ref = new_place(a, may_reach_output && chance(a, 2) ? FUZZ_OUTPUT : FUZZ_SCRATCH, &type, 0).ref;
  options.old = &old;
  if (op == 7) td_trace_atomic_cas(HERE, ref, td_select(fuzz_mask(a, &type), td_load(ref), 1), x, &options);
  else td_trace_atomic(HERE, ops[op], ref, x, &options);
  fuzz_push(a, chance(a, 2) ? fuzz_merge(a, old, td_load(ref)) : td_load(ref));
}

void fuzz_in_place(fuzz_author *a) {
  if (!fuzz_can_declare(a) || a->has_reduction) return;
  td_val x = fuzz_pick(a);
  td_type type = fuzz_type_of(x);
  td_spec spec = {0};
  fuzz_array *array = draw_window(a, true, &type, &spec);
  td_ref before = td_trace_input(a->b, HERE, array->name, type.dtype, &spec);
  spec.alias = array->name;
  td_ref after = td_trace_output(a->b, HERE, NEW_NAME(a, "out"), type.dtype, &spec);
  td_store(after, fuzz_merge(a, td_load(before), x));
}
