/* Kernels laid out as real ones are, since some paths of the generator need a grid and windows that chance rarely
   gives. Their sizes, dtypes and layouts are still drawn. */
#include "tools/fuzz/author.h"

enum { M, N, K };
enum { MOST_IN_ROWS = 1 << 23 }; /* elements, which the interpreter must get through too */

/* A window that follows the grid's axes `rows` and `columns`, by which `sides` and `extents` are indexed too. */
static td_ref gemm_window(fuzz_author *a, bool is_output, td_dtype dtype, int rows, int columns, const int *sides,
                          const int64_t *extents) {
  fuzz_array *array = fuzz_add_array(a, dtype, is_output);
  if (!chance(a, 4)) array->layout = FUZZ_ALIGNED_ROWS;
  array->array = (td_array){.dtype = dtype, .rank = 2, .shape = {extents[rows], extents[columns]}};
  td_spec spec = {.size = sizeof spec,
                  .block = td_dims(sides[rows], sides[columns]),
                  .index = td_dims(a->axes[rows].index, a->axes[columns].index)};
  if (chance(a, 4)) spec.shape = td_dims(extents[rows], extents[columns]);
  int width = PICK(a, 0, 0, 0, 32, 64, 128), row = width / td_dtype_size(dtype);
  if (width && sides[columns] % row == 0) {
    spec.transforms[0] = td_tile(8, row);
    spec.transforms[1] = td_swizzle(width);
  }
  return (is_output ? td_trace_output : td_trace_input)(a->b, HERE, array->name, dtype, &spec);
}

static td_val gemm_operand(fuzz_author *a, td_dtype dtype, int rows, int columns, const int *sides,
                           const int64_t *extents) {
  if (!chance(a, 3)) return td_load(gemm_window(a, false, dtype, rows, columns, sides, extents));
  fuzz_matrix m =
      fuzz_whole_matrix(a, &(td_type){dtype, 2, {sides[rows], sides[columns]}}, columns == K, a->axes[K].extent);
  return fuzz_matrix_at(a, &m, a->axes[K].index);
}

/* As with block scales: each step's product is summed apart, perhaps in a loop of its own, and then scaled. */
static td_val scaled_product(fuzz_author *a, td_val x, td_val y, const int *sides) {
  td_val product = td_dot(x, y);
  if (chance(a, 2)) {
    td_ref partial = td_var(a->b, "partial", product);
    td_val passes = fuzz_index(a, 3);
    TD_FOR(a->b, pass, 0, passes) td_store(partial, td_dot(x, y, .acc = td_load(partial)));
    product = td_load(partial);
  }
  td_type scales = {td_dtype_of(product), 2, {sides[M], 1}};
  if (chance(a, 2)) scales.shape[0] = 1, scales.shape[1] = sides[N];
  return td_mul(product, fuzz_load(a, &scales));
}

void fuzz_gemm(fuzz_author *a) {
  td_dtype dtype = (td_dtype)PICK(a, TD_F16, TD_F16, TD_F16, TD_BF16, TD_E4M3, TD_I8);
  td_dtype sum = dtype == TD_I8 ? TD_I32 : TD_F32, stored = chance(a, 2) && dtype != TD_I8 ? TD_F16 : sum;
  int sides[3];
  int64_t extents[3];
  sides[M] = PICK(a, 64, 16, 8, 32, 128, 40, 88, 104);
  sides[N] = PICK(a, 64, 16, 128, 64, 128, 96, 200);
  sides[K] = PICK(a, 64, 32, 128);
  a->has_reduction = chance(a, 2);
  for (int axis = M; axis <= K; axis++) {
    int blocks = 1 + draw(a, axis == K ? 9 : 5);
    fuzz_add_axis(a, axis < K ? TD_AXIS_PARALLEL : a->has_reduction ? TD_AXIS_REDUCTION : TD_AXIS_SEQUENTIAL, blocks);
    extents[axis] = (int64_t)blocks * sides[axis] - (chance(a, 2) ? draw(a, sides[axis]) : 0);
  }
  bool is_k_first = td_dtype_size(dtype) == 2 && chance(a, 4);
  td_val x = gemm_operand(a, dtype, M, K, sides, extents);
  td_val y = gemm_operand(a, dtype, is_k_first ? K : N, is_k_first ? N : K, sides, extents);
  td_ref out = gemm_window(a, true, stored, M, N, sides, extents);
  /* As a GEMM that keeps what its activation's gradient will need. */
  td_ref kept = chance(a, 4) ? gemm_window(a, true, chance(a, 2) ? stored : sum, M, N, sides, extents) : (td_ref){0};
  td_ref total =
      td_scratch(a->b, "total", sum, .block = td_dims(sides[M], sides[N]), .combine = a->has_reduction ? "add" : NULL);
  TD_WHEN(td_is_first(a->axes[K].index)) td_store(total, 0);
  if (!is_k_first) y = td_transpose(y);
  if (chance(a, 6)) td_store(total, td_add(td_load(total), scaled_product(a, x, y, sides)));
  else td_store(total, td_dot(x, y, .acc = td_load(total)));
  TD_WHEN(td_is_last(a->axes[K].index)) {
    td_val result = td_load(total);
    if (kept.builder) td_store(kept, td_cast(result, td_dtype_of(kept)));
    if (chance(a, 3)) result = td_max(td_add(result, td_cast(td_arange(a->b, sides[N]), sum)), 0);
    td_store(out, td_cast(result, stored));
  }
}

/* A new array of this dtype and shape, most often with its rows contiguous. */
static const char *row_array(fuzz_author *a, bool is_output, td_array shape) {
  fuzz_array *array = fuzz_add_array(a, shape.dtype, is_output);
  if (array->layout > FUZZ_UNALIGNED && !chance(a, 4)) array->layout = FUZZ_DENSE;
  array->array = shape;
  return array->name;
}

static td_val load_rows(fuzz_author *a, const char *name, td_dtype dtype, const td_spec *spec) {
  return td_cast(td_load(td_trace_input(a->b, HERE, name, dtype, spec)), TD_F32);
}

/* As a softmax or a norm does. */
void fuzz_long_rows(fuzz_author *a) {
  td_dtype dtype = (td_dtype)PICK(a, TD_F16, TD_F16, TD_BF16, TD_F32, TD_I8);
  int length = PICK(a, 1024, 2048, 4096, 5120, 8192, 12288, 16384, 16384, 24576, 32768, 50176, 65536, 81920);
  length += chance(a, 4) ? 8 * draw(a, 256) : chance(a, 5) ? 0 : draw(a, 2048);
  int in_block = length < 8192 && chance(a, 4) ? 2 : 1;
  /* With more rows than a GPU runs at once, a block that persists takes several. */
  int rows = chance(a, 6) ? (int)td_smaller(700, MOST_IN_ROWS / length) : 1 + draw(a, 9);
  fuzz_add_axis(a, TD_AXIS_PARALLEL, (int)td_divide_up(rows, in_block));
  td_array all = {.dtype = dtype, .rank = 2, .shape = {rows, length}},
           one = {.dtype = dtype, .rank = 1, .shape = {length}};
  td_spec own = {.size = sizeof own,
                 .shape = td_dims(td_size(a->b, in_block == 1 ? "g0" : "rows"), length),
                 .block = td_dims(in_block, length),
                 .index = td_dims(a->axes[0].index, 0)};
  td_spec shared = {.size = sizeof shared, .shape = td_dims(length)};

  const char *input = row_array(a, false, all);
  td_val x = load_rows(a, input, dtype, &own);
  td_reduce_options along_rows = {.size = sizeof along_rows, .axes = td_axes(1), .keep_dims = true};
  if (chance(a, 5)) x = td_add(x, load_rows(a, row_array(a, false, all), dtype, &own));
  if (!chance(a, 4)) x = td_sub(x, td_trace_reduce(HERE, chance(a, 2) ? "sum" : "max", x, &along_rows));
  if (chance(a, 2)) x = td_mul(x, td_div(length, td_trace_reduce(HERE, "sum", td_abs(x), &along_rows)));
  for (int count = PICK(a, 0, 0, 1, 2); count; count--) {
    td_val y = load_rows(a, row_array(a, false, one), dtype, &shared);
    x = count == 2 ? td_mul(x, y) : td_add(x, y);
  }
  if (a->arrays[0].layout != FUZZ_REPEATED && chance(a, 8)) own.alias = input;
  else if (chance(a, 5)) all.dtype = (td_dtype)PICK(a, TD_F32, TD_F16, TD_E4M3);
  const char *output = own.alias ? "out" : row_array(a, true, all);
  td_store(td_trace_output(a->b, HERE, output, all.dtype, &own), td_cast(x, all.dtype));
}
