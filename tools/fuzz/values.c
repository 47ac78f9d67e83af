/* Drawing types, and the steps that compute one value from others. */
#include "core/ir/scalar.h"
#include "tools/fuzz/author.h"

td_dtype fuzz_dtype(fuzz_author *a, unsigned set) {
  static const td_dtype commonest_first[] = {TD_F32, TD_I32, TD_F16, TD_BF16, TD_I64,  TD_F64,  TD_I8,  TD_U8,
                                             TD_I16, TD_U16, TD_U32, TD_U64,  TD_E4M3, TD_E5M2, TD_BOOL};
  td_dtype allowed[TD_DTYPE_COUNT];
  int count = 0;
  for (int i = 0; i < TD_COUNT(commonest_first); i++)
    if (td_dtype_in(commonest_first[i], set)) allowed[count++] = commonest_first[i];
  return allowed[draw(a, chance(a, 2) ? count : (int)td_smaller(count, 3))];
}

td_type fuzz_shape(fuzz_author *a, td_dtype dtype, int rank) {
  td_type type = {.dtype = dtype, .rank = rank};
  int64_t room = a->most;
  for (int axis = rank - 1; axis >= 0; axis--) {
    int side = PICK(a, 2, 4, 3, 1, 8, 5, 16, 7, 32, 12, 64, 17, 24, 128, 33, 48, 100, 256, 176);
    if (a->most > FUZZ_MAX_ELEMENTS && rank <= 2) side *= rank == 1 ? 301 : 9;
    room /= type.shape[axis] = (int32_t)td_smaller(side, room);
  }
  return type;
}

void fuzz_permutation(fuzz_author *a, int *axes, int count) {
  for (int i = 0; i < count; i++) {
    int other = i - draw(a, i + 1);
    axes[i] = other == i ? i : axes[other];
    axes[other] = i;
  }
}

td_type fuzz_type_of(td_val x) {
  td_dims dims = td_shape_of(x);
  td_type type = {.dtype = td_dtype_of(x), .rank = dims.count};
  for (int axis = 0; axis < type.rank; axis++) type.shape[axis] = (int32_t)dims.at[axis].as.i;
  return type;
}

td_dims fuzz_dims(const td_type *type) {
  td_dims dims = {.count = type->rank, .stated = true};
  for (int axis = 0; axis < type->rank; axis++) dims.at[axis] = td_number(type->shape[axis]);
  return dims;
}

static td_val constant(fuzz_author *a, td_dtype dtype, double value) {
  return td_full(a->b, dtype, TD_NO_DIMS, td_cast(value, dtype));
}

td_val fuzz_scalar(fuzz_author *a) {
  a->has_scalar = true;
  return td_scalar(a->b, "scalar", TD_F32);
}

td_val fuzz_index(fuzz_author *a, int count) {
  td_val sum = constant(a, TD_I64, draw(a, count));
  if (a->axis_count && chance(a, 2)) sum = td_add(sum, a->axes[draw(a, a->axis_count)].index);
  if (a->loop_index.kind && !chance(a, 4)) sum = td_add(sum, a->loop_index);
  return td_mod(sum, count);
}

static td_val positions(fuzz_author *a, const td_type *shape) {
  if (shape->rank == 0) return fuzz_index(a, 5);
  td_val index = td_iota(a->b, fuzz_dims(shape), draw(a, shape->rank));
  if (!chance(a, 3)) return index;
  return td_add(td_mul(index, 3), td_iota(a->b, fuzz_dims(shape), draw(a, shape->rank)));
}

td_val fuzz_mask(fuzz_author *a, const td_type *shape) {
  td_val index = positions(a, shape);
  return chance(a, 2) ? td_lt(index, td_add(fuzz_index(a, 9), 1)) : td_ne(td_mod(index, 3), 1);
}

void fuzz_push(fuzz_author *a, td_val x) {
  if (a->value_count == FUZZ_MAX_VALUES) a->value_count--;
  a->values[a->value_count++] = (struct fuzz_value){x, false};
}

td_val fuzz_pick(fuzz_author *a) {
  if (a->value_count == 0) {
    td_dtype dtype = fuzz_dtype(a, TD_ANY);
    td_type type = fuzz_shape(a, dtype, PICK(a, 1, 2, 2, 2, 3, 4, 0));
    fuzz_push(a, fuzz_load(a, &type));
  }
  struct fuzz_value *picked = &a->values[a->value_count - 1 - (chance(a, 3) ? draw(a, a->value_count) : 0)];
  picked->is_used = true;
  return picked->value;
}

static bool broadcasts_to(const td_type *from, const td_type *to) {
  bool fits = from->rank <= to->rank;
  for (int back = 1; fits && back <= from->rank; back++)
    fits = from->shape[from->rank - back] == 1 || from->shape[from->rank - back] == to->shape[to->rank - back];
  return fits;
}

td_val fuzz_conform(td_val x, const td_type *type) {
  td_type own = fuzz_type_of(x);
  int64_t has = td_type_elements(&own), wanted = td_type_elements(type);
  x = td_cast(x, type->dtype);
  if (broadcasts_to(&own, type)) return td_broadcast(x, fuzz_dims(type));
  if (has < wanted) x = td_broadcast(td_reshape(x, td_dims(has)), td_dims(td_divide_up(wanted, has), has));
  return td_reshape(td_slice(td_reshape(x, td_dims(-1)), td_ds(0, wanted)), fuzz_dims(type));
}

td_val fuzz_partner(fuzz_author *a, const td_type *type) {
  td_type narrower = *type;
  switch (draw(a, 8)) {
  case 0:
    return constant(a, type->dtype, PICK(a, 2, 3, 1, 0, -1, 7, 40) / (td_dtype_in(type->dtype, TD_FLOAT) ? 2.0 : 1));
  case 1: return td_cast(positions(a, type), type->dtype);
  case 2: return td_cast(fuzz_scalar(a), type->dtype);
  case 3:
  case 4: return fuzz_conform(fuzz_pick(a), type);
  case 5:
    if (type->rank) narrower.shape[draw(a, type->rank)] = 1;
    return fuzz_load(a, &narrower);
  default: return fuzz_load(a, type);
  }
}

td_val fuzz_merge(fuzz_author *a, td_val x, td_val y) {
  if (td_dtype_of(x) == TD_BOOL) return td_xor(x, y);
  return chance(a, 4) ? td_max(x, y) : td_add(x, y);
}

static td_op draw_op(fuzz_author *a, bool exact) {
  td_op ops[TD_OP_COUNT];
  int count = 0;
  for (td_op op = TD_OP_NONE + 1; td_is_elementwise(op); op++)
    if (td_ops[op].result != TD_GIVES_STATED && (exact ? !td_is_approximate(op) : td_ops[op].ulps > 0))
      ops[count++] = op;
  return ops[draw(a, count)];
}

/* A result on which modes may differ goes straight to an output, since what came after it could differ by any amount.
 */
void fuzz_elementwise(fuzz_author *a) {
  bool may_differ = a->is_inexact && fuzz_can_declare(a) && !a->has_reduction;
  td_op op = draw_op(a, !may_differ || chance(a, 4));
  td_val args[3] = {fuzz_pick(a)};
  td_type type = fuzz_type_of(args[0]);
  if (!td_dtype_in(type.dtype, td_ops[op].dtypes)) type.dtype = fuzz_dtype(a, td_ops[op].dtypes);
  if (!may_differ && td_scalar_ulps((td_scalar_op){op, type.dtype, type.dtype})) type.dtype = TD_F32;
  args[0] = td_cast(args[0], type.dtype);
  for (int i = 1; i < td_ops[op].arity; i++) args[i] = fuzz_partner(a, &type);
  if (op == TD_OP_SELECT) {
    td_val condition = chance(a, 2) ? td_lt(args[0], args[2]) : fuzz_mask(a, &type);
    args[2] = args[0];
    args[0] = condition;
  } else if (td_ops[op].arity == 2 && chance(a, 3)) {
    args[2] = args[0];
    args[0] = args[1];
    args[1] = args[2];
  }
  td_val result = td_trace_op(HERE, td_ops[op].name, args, td_ops[op].arity);
  if (td_scalar_ulps((td_scalar_op){op, td_dtype_of(result), type.dtype})) fuzz_store(a, result);
  else fuzz_push(a, result);
}

void fuzz_convert(fuzz_author *a) {
  td_val x = fuzz_pick(a);
  td_dtype from = td_dtype_of(x);
  if (from == TD_BOOL || !chance(a, 3)) {
    td_dtype dtype = fuzz_dtype(a, TD_ANY & ~(1u << from));
    fuzz_push(a, chance(a, 4) ? td_cast_saturating(x, dtype) : td_cast(x, dtype));
    return;
  }
  unsigned same_size = 0;
  for (td_dtype dtype = TD_I8; dtype < TD_DTYPE_COUNT; dtype++)
    if (dtype != from && td_dtype_size(dtype) == td_dtype_size(from)) same_size |= 1u << dtype;
  /* A computed NaN may have any sign and payload. */
  if (td_dtype_in(from, TD_FLOAT)) x = td_select(td_is_nan(x), 1, x);
  fuzz_push(a, td_bitcast(x, fuzz_dtype(a, same_size)));
}

static td_val reshaped(fuzz_author *a, td_val x, const td_type *type) {
  int64_t left = td_type_elements(type);
  td_type shape = {.rank = 1 + draw(a, 3)};
  for (int axis = shape.rank - 1; axis > 0; axis--) {
    int side = PICK(a, 2, 4, 3, 8, 16, 6, 32, 64, 11);
    while (left % side) side--;
    left /= shape.shape[axis] = side;
  }
  shape.shape[0] = (int32_t)left;
  return td_reshape(x, fuzz_dims(&shape));
}

static td_val sliced(fuzz_author *a, td_val x, const td_type *type) {
  td_index indices[FUZZ_MAX_RANK];
  for (int axis = 0; axis < type->rank; axis++) {
    int side = type->shape[axis],
        start = chance(a, 2)   ? draw(a, side)
                : chance(a, 3) ? side / 2
                               : 0,
        stride = PICK(a, 1, 1, 2, 3);
    int most = (side - start - 1) / stride + 1, size = chance(a, 2) ? 1 + draw(a, most) : most;
    indices[axis] = chance(a, 8) ? (td_index){.start = td_number(start)} : td_ds(start, size, stride);
  }
  return td_trace_slice(HERE, x, indices, type->rank);
}

static td_val joined(fuzz_author *a, td_val x, td_type type) {
  int axis = draw(a, type.rank);
  if (chance(a, 2)) type.shape[axis] = 1 + draw(a, type.shape[axis]);
  return td_concat(x, fuzz_conform(fuzz_partner(a, &type), &type), axis);
}

static td_val repeated(fuzz_author *a, td_val x, const td_type *type) {
  int axis = draw(a, type->rank + 1);
  x = td_expand(x, axis);
  td_type wider = fuzz_type_of(x);
  wider.shape[axis] = (int32_t)td_smaller(PICK(a, 2, 3, 8, 32), a->most / td_type_elements(type));
  return td_broadcast(x, fuzz_dims(&wider));
}

void fuzz_rearrange(fuzz_author *a) {
  td_val x = fuzz_pick(a);
  td_type type = fuzz_type_of(x);
  bool may_grow = 2 * td_type_elements(&type) <= a->most;
  int axes[FUZZ_MAX_RANK], how = draw(a, 6);
  if (how >= 4 && type.rank > 1) {
    fuzz_permutation(a, axes, type.rank);
    x = type.rank == 2 ? td_transpose(x) : td_trace_permute(HERE, x, axes, type.rank);
  } else if (how == 3 && may_grow && type.rank < FUZZ_MAX_RANK) x = repeated(a, x, &type);
  else if (how == 2 && may_grow && type.rank) x = joined(a, x, type);
  else if (how == 1 && type.rank) x = sliced(a, x, &type);
  else x = reshaped(a, x, &type);
  fuzz_push(a, x);
}

void fuzz_reduce(fuzz_author *a) {
  static const char *const names[] = {"sum", "max", "min", "prod", "sum", "argmax", "argmin", "any", "all"};
  td_val x = fuzz_pick(a);
  int rank = td_rank_of(x);
  if (rank && chance(a, 3)) {
    const char *name = names[draw(a, 5)];
    fuzz_push(a, td_trace_scan(HERE, name, x, draw(a, rank)));
    return;
  }
  const char *name = names[draw(a, TD_COUNT(names))];
  if (td_picks(td_op_named(name)) && td_dtype_in(td_trace_dtype(x), TD_FLOAT) && chance(a, 2))
    name = td_op_named(name) == TD_OP_MAX ? "fmax" : "fmin";
  td_reduce_options options = {.size = sizeof options};
  options.axes = fuzz_axes_of(rank && !chance(a, 4) ? 1 << (rank - 1 - draw(a, rank)) : draw(a, 1 << rank));
  options.keep_dims = chance(a, 2);
  td_val result = td_trace_reduce(HERE, name, x, &options);
  /* As in a softmax, the result often meets the whole tile again. */
  fuzz_push(a, options.keep_dims && !chance(a, 3) ? fuzz_merge(a, td_cast(x, td_dtype_of(result)), result) : result);
}

/* Minima and maxima of integers, some of them negated, which a GPU fuses into instructions of three operands. */
void fuzz_extremes(fuzz_author *a) {
  td_val x = fuzz_pick(a);
  td_type type = td_with_dtype(fuzz_type_of(x), (td_dtype)PICK(a, TD_I32, TD_I32, TD_U32, TD_I16, TD_I8, TD_I64));
  x = td_cast(x, type.dtype);
  bool is_max = chance(a, 2);
  for (int count = draw(a, 5); count; count--) {
    td_val y = fuzz_partner(a, &type);
    if (!chance(a, 3)) x = td_neg(x);
    if (!chance(a, 3)) y = td_neg(y);
    x = chance(a, 3) ? td_select(is_max ? td_gt(x, y) : td_le(x, y), x, y) : is_max ? td_max(x, y) : td_min(x, y);
  }
  if (type.rank && !chance(a, 3)) {
    td_reduce_options options = {.size = sizeof options, .axes = fuzz_axes_of(1 << draw(a, type.rank))};
    x = td_trace_reduce(HERE, is_max ? "max" : "min", td_neg(x), &options);
  }
  fuzz_push(a, x);
}
