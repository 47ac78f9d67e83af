/* Kernels laid out as real ones are, since some paths of the generator need a grid and windows that chance rarely
   gives. Their sizes, dtypes and layouts are still drawn. */
#include "cli/fuzz/author.h"

enum { M, N, K };
enum { MOST_IN_ROWS = 1 << 22 }; /* elements, which the interpreter must get through too */

/* A window that follows the grid's axes `rows` and `columns`, by which `sides` and `extents` are indexed too. */
static td_ref gemm_window(fuzz_author *a, bool is_output, td_dtype dtype, int rows, int columns, const int *sides,
                          const int64_t *extents) {
  fuzz_array *array = fuzz_add_array(a, dtype, is_output);
  if (!chance(a, 4)) array->layout = FUZZ_ALIGNED_ROWS;
  array->array = (td_array){.dtype = dtype, .rank = 2, .shape = {extents[rows], extents[columns]}};
  td_spec spec = {.size = sizeof spec,
                  .block = td_dims(sides[rows], sides[columns]),
                  .index = td_dims(a->axes[rows].index, a->axes[columns].index)};
  int width = PICK(a, 0, 0, 0, 32, 64, 128), row = width / td_dtype_size(dtype);
  if (width && sides[columns] % row == 0) {
    spec.transforms[0] = td_tile(8, row);
    spec.transforms[1] = td_swizzle(width);
  }
  return (is_output ? td_trace_output : td_trace_input)(a->b, HERE, array->name, dtype, &spec);
}

void fuzz_gemm(fuzz_author *a) {
  td_dtype dtype = (td_dtype)PICK(a, TD_F16, TD_F16, TD_F16, TD_BF16, TD_E4M3, TD_I8);
  td_dtype sum = dtype == TD_I8 ? TD_I32 : TD_F32, stored = chance(a, 2) && dtype != TD_I8 ? TD_F16 : sum;
  int sides[3];
  int64_t extents[3];
  sides[M] = PICK(a, 64, 16, 8, 32, 128);
  sides[N] = PICK(a, 64, 16, 128);
  sides[K] = PICK(a, 64, 32, 128);
  a->has_reduction = chance(a, 2);
  for (int axis = M; axis <= K; axis++) {
    int blocks = 1 + draw(a, axis == K ? 9 : 5);
    fuzz_add_axis(a, axis < K ? TD_AXIS_PARALLEL : a->has_reduction ? TD_AXIS_REDUCTION : TD_AXIS_SEQUENTIAL, blocks);
    extents[axis] = (int64_t)blocks * sides[axis] - (chance(a, 2) ? draw(a, sides[axis]) : 0);
  }
  bool is_k_first = td_dtype_size(dtype) == 2 && chance(a, 4);
  td_val x = td_load(gemm_window(a, false, dtype, M, K, sides, extents));
  td_val y = td_load(gemm_window(a, false, dtype, is_k_first ? K : N, is_k_first ? N : K, sides, extents));
  td_ref out = gemm_window(a, true, stored, M, N, sides, extents);
  td_ref total =
      td_scratch(a->b, "total", sum, .block = td_dims(sides[M], sides[N]), .combine = a->has_reduction ? "add" : NULL);
  TD_WHEN(td_is_first(a->axes[K].index)) td_store(total, 0);
  td_store(total, td_dot(x, is_k_first ? y : td_transpose(y), .acc = td_load(total)));
  TD_WHEN(td_is_last(a->axes[K].index)) {
    td_val result = td_load(total);
    if (chance(a, 3)) result = td_max(td_add(result, td_cast(td_arange(a->b, sides[N]), sum)), 0);
    td_store(out, td_cast(result, stored));
  }
}

/* An array of the grid's rows, or one row that all of them share. */
static td_ref row_window(fuzz_author *a, bool is_output, bool is_shared, const td_type *block, int rows) {
  int length = block->shape[1];
  fuzz_array *array = fuzz_add_array(a, block->dtype, is_output);
  if (array->layout > FUZZ_UNALIGNED && !chance(a, 4)) array->layout = FUZZ_DENSE;
  td_spec spec = {.size = sizeof spec, .shape = td_dims(length)};
  array->array = (td_array){.dtype = block->dtype, .rank = 1, .shape = {length}};
  if (!is_shared) {
    array->array = (td_array){.dtype = block->dtype, .rank = 2, .shape = {rows, length}};
    spec.shape = td_dims(td_size(a->b, "rows"), length);
    spec.block = fuzz_dims(block);
    spec.index = td_dims(a->axes[0].index, 0);
  }
  return (is_output ? td_trace_output : td_trace_input)(a->b, HERE, array->name, block->dtype, &spec);
}

/* As a softmax or a norm does. */
void fuzz_long_rows(fuzz_author *a) {
  td_type block = {.dtype = (td_dtype)PICK(a, TD_F16, TD_F16, TD_BF16, TD_F32, TD_I8), .rank = 2};
  int length = PICK(a, 1024, 2048, 4096, 5120, 8192, 12288, 16384, 24576, 32768, 50176);
  length += chance(a, 3) ? 8 * draw(a, 256) : chance(a, 4) ? 0 : draw(a, 2048);
  block.shape[0] = length < 8192 && chance(a, 4) ? 2 : 1;
  block.shape[1] = length;
  /* With more rows than a GPU runs at once, a block that persists takes several. */
  int rows = chance(a, 12) ? (int)td_smaller(700, MOST_IN_ROWS / length) : 1 + draw(a, 9);
  fuzz_add_axis(a, TD_AXIS_PARALLEL, (int)td_divide_up(rows, block.shape[0]));

  td_val x = td_cast(td_load(row_window(a, false, false, &block, rows)), TD_F32);
  td_reduce_options along_rows = {.size = sizeof along_rows, .axes = td_axes(1), .keep_dims = true};
  if (chance(a, 5)) x = td_add(x, td_cast(td_load(row_window(a, false, false, &block, rows)), TD_F32));
  if (!chance(a, 4)) x = td_sub(x, td_trace_reduce(HERE, chance(a, 2) ? "sum" : "max", x, &along_rows));
  if (chance(a, 2)) x = td_mul(x, td_div(length, td_trace_reduce(HERE, "sum", td_abs(x), &along_rows)));
  for (int count = PICK(a, 0, 0, 1, 2); count; count--) {
    td_val shared = td_cast(td_load(row_window(a, false, true, &block, rows)), TD_F32);
    x = count == 2 ? td_mul(x, shared) : td_add(x, shared);
  }
  if (chance(a, 5)) block.dtype = (td_dtype)PICK(a, TD_F32, TD_F16, TD_E4M3);
  td_store(row_window(a, true, false, &block, rows), td_cast(x, block.dtype));
}
