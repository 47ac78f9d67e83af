/* Dots. The operands are widened and packed, and a few rows of accumulators at a time stay in registers. */
#include <stdalign.h>

#include "core/base/integer.h"
#include "interp/tensor_core.h"
#include "interp/worker.h"

/* So many columns of a packed `b` stay in the second-level cache. */
enum { PACKED_COLUMNS = 256 };

/* The last two axes of a tile. */
typedef struct matrix {
  char *data;
  int64_t row_stride, column_stride; /* in bytes */
} matrix;

/* An operand, and how it becomes the accumulator's dtype. */
typedef struct operand {
  matrix at;
  td_dtype dtype;
  const td_mapping *widen;
  td_pack_loop *pack; /* may be NULL */
  bool is_tf32;
} operand;

typedef struct dot {
  const td_dot_loops *loops;
  int64_t m, n, k, size;
  operand a, b;
  matrix acc, c; /* the sums before and after */
  char *work, *spare;
} dot;

static bool uses_tensor_core(const td_node *node, const td_op_order *order) {
  td_dtype dtype = node->args[0]->type.dtype;
  return order && td_is_modelled(order->unit) && node->type.dtype == TD_F32 &&
         (dtype != TD_F32 || node->attrs.flags & TD_FLAG_TF32);
}

int64_t td_dot_work_bytes(const td_node *node, const td_op_order *order) {
  int last = node->type.rank - 1;
  int64_t m = node->type.shape[last - 1], n = node->type.shape[last], k = node->args[0]->type.shape[last];
  if (uses_tensor_core(node, order))
    return (m * k + k * n + 2 * m * n) * (int64_t)sizeof(float) + (int64_t)td_tensor_core_workspace(m, k);
  int64_t columns = td_smaller(td_round_up(n, TD_MAX_DOT_COLUMNS), PACKED_COLUMNS);
  return (columns * td_smaller(k, TD_DEPTH) + TD_MAX_DOT_COLUMNS * TD_PITCH) * td_sizes[node->type.dtype];
}

static matrix matrix_from(matrix whole, int64_t row, int64_t column) {
  whole.data += row * whole.row_stride + column * whole.column_stride;
  return whole;
}

static matrix transposed(matrix of) { return (matrix){of.data, of.column_stride, of.row_stride}; }

static void copy_matrix(td_dtype dtype, int64_t rows, int64_t columns, matrix to, matrix from) {
  td_copy_tile(&(td_type){dtype, 2, {(int32_t)rows, (int32_t)columns}},
               &(td_tile_view){.data = to.data, .strides = {to.row_stride, to.column_stride}},
               &(td_tile_view){.data = from.data, .strides = {from.row_stride, from.column_stride}});
}

/* Copies a part of an operand into rows of the accumulator's dtype, `pitch` bytes apart. */
static void widen(const dot *d, const operand *x, matrix from, int64_t rows, int64_t columns, char *to, int64_t pitch) {
  int64_t size = td_sizes[x->dtype];
  if (x->pack && from.column_stride == size && columns % TD_PACK_COLUMNS == 0) {
    x->pack(to, pitch, from.data, from.row_stride, rows, columns);
  } else if (size == d->size) {
    copy_matrix(x->dtype, rows, columns, (matrix){to, pitch, size}, from);
  } else {
    bool is_flat = pitch == columns * d->size;
    if (from.column_stride != size || (is_flat && columns % TD_GROUP)) {
      matrix dense = {d->spare, columns * size, size};
      copy_matrix(x->dtype, rows, columns, dense, from);
      from = dense;
    }
    is_flat &= from.row_stride == columns * size;
    for (int64_t row = 0; row < (is_flat ? 1 : rows); row++)
      td_map_run(x->widen, to + row * pitch, (const char *[]){from.data + row * from.row_stride}, (bool[]){false},
                 is_flat ? rows * columns : columns, NULL);
  }
  for (int64_t row = 0; x->is_tf32 && row < rows; row++)
    for (char *at = to + row * pitch, *end = at + 4 * columns; at < end; at += 4)
      td_store_bits(at, td_load_bits(at, 4) & ~(td_bits)0x1fff, 4);
}

/* A panel holds loops->columns of `b` for each k, with zeros past the last column. */
static void pack_panel(const dot *d, matrix from, int64_t depth, int64_t columns, char *panel, char *strip) {
  int64_t width = d->loops->columns, size = td_sizes[d->b.dtype], pitch = TD_PITCH * d->size;
  if (from.row_stride != size || from.column_stride == size) {
    if (columns < width) memset(panel, 0, (size_t)(depth * width * d->size));
    widen(d, &d->b, from, depth, columns, panel, width * d->size);
  } else if (size == d->size && columns == width && !d->b.is_tf32) {
    d->loops->transpose(depth, panel, from.data, from.column_stride);
  } else {
    widen(d, &d->b, transposed(from), columns, depth, strip, pitch);
    memset(strip + columns * pitch, 0, (size_t)((width - columns) * pitch));
    d->loops->transpose(depth, panel, strip, pitch);
  }
}

static void multiply_edge(const dot *d, int rows, int64_t columns, int64_t depth, const char *strip, const char *panel,
                          matrix from, matrix c, td_lookahead *ahead) {
  alignas(64) char sums[TD_MAX_DOT_ROWS * TD_MAX_DOT_COLUMNS * sizeof(float)] = {0};
  matrix whole = {sums, d->loops->columns * d->size, d->size};
  td_dtype dtype = d->a.widen->scalar.result;
  copy_matrix(dtype, rows, columns, whole, from);
  d->loops->multiply(rows, depth, strip, panel, &(td_sums){sums, sums, whole.row_stride, whole.row_stride}, ahead);
  copy_matrix(dtype, rows, columns, c, whole);
}

/* A dot in a loop most often goes on along k, so that is what the arithmetic can hide the wait for. */
static td_lookahead next_along_k(const operand *x, matrix at, int64_t lines, int64_t depth) {
  int64_t size = td_sizes[x->dtype];
  uintptr_t next = (uintptr_t)at.data + (uintptr_t)(depth * at.column_stride);
  if (at.column_stride == size)
    return (td_lookahead){next, 0, depth * size + (int64_t)(next % TD_CACHE_LINE), at.row_stride, lines};
  if (at.row_stride == size)
    return (td_lookahead){next, 0, lines * size + (int64_t)(next % TD_CACHE_LINE), at.column_stride, depth};
  return (td_lookahead){0};
}

static void multiply_block(const dot *d, int64_t k, int64_t depth, int64_t column, int64_t columns) {
  int64_t width = d->loops->columns, panel_bytes = depth * width * d->size;
  char *strip = d->work, *panels = strip + TD_MAX_DOT_COLUMNS * TD_PITCH * d->size;
  matrix a = matrix_from(d->a.at, 0, k), b = matrix_from(d->b.at, k, column);
  for (int64_t j = 0; j < columns; j += width)
    pack_panel(d, matrix_from(b, 0, j), depth, td_smaller(width, columns - j), panels + j / width * panel_bytes, strip);

  td_lookahead ahead = next_along_k(&d->b, transposed(b), columns, depth);
  td_lookahead then = next_along_k(&d->a, a, d->m, depth);
  for (int64_t i = 0; i < d->m;) {
    /* Two strips of four rows keep more of the machine busy than one of six and one of two. */
    int rows = d->m - i == 8 && d->loops->rows == 6 ? 4 : (int)td_smaller(d->loops->rows, d->m - i);
    widen(d, &d->a, matrix_from(a, i, 0), rows, depth, strip, TD_PITCH * d->size);
    const char *panel = panels;
    matrix c = matrix_from(d->c, i, column), from = k ? c : matrix_from(d->acc, i, column);
    td_sums sums = {from.data, c.data, from.row_stride, c.row_stride};
    for (int64_t j = 0; j < columns; j += width, panel += panel_bytes) {
      if (columns - j >= width && c.column_stride == d->size)
        d->loops->multiply(rows, depth, strip, panel, &sums, &ahead);
      else
        multiply_edge(d, rows, td_smaller(width, columns - j), depth, strip, panel, matrix_from(from, 0, j),
                      matrix_from(c, 0, j), &ahead);
      sums.from += width * from.column_stride, sums.to += width * c.column_stride;
      if (ahead.rows_left) continue;
      ahead = then;
      then.rows_left = 0;
    }
    i += rows;
  }
}

static void multiply_packed(const dot *d) {
  for (int64_t k = 0; k < d->k; k += TD_DEPTH)
    for (int64_t column = 0; column < d->n; column += PACKED_COLUMNS)
      multiply_block(d, k, td_smaller(TD_DEPTH, d->k - k), column, td_smaller(PACKED_COLUMNS, d->n - column));
}

static void multiply_like_tensor_core(const td_isa *isa, const dot *d, const td_op_order *order) {
  bool promotes = order->promotes;
  int64_t count = d->m * d->n, stretch = promotes ? TD_PROMOTION_DEPTH : d->k;
  float *a = (float *)(void *)d->work, *b = a + d->m * d->k, *total = b + d->k * d->n, *partial = total + count;
  matrix sums = {(char *)total, d->n * d->size, d->size};
  copy_matrix(TD_F32, d->m, d->n, sums, d->acc);
  for (int64_t k = 0; k < d->k; k += stretch) {
    int64_t depth = td_smaller(stretch, d->k - k);
    widen(d, &d->a, matrix_from(d->a.at, 0, k), d->m, depth, (char *)a, depth * d->size);
    widen(d, &d->b, matrix_from(d->b.at, k, 0), depth, d->n, (char *)b, d->n * d->size);
    if (promotes) memset(partial, 0, (size_t)count * sizeof *partial);
    td_tensor_core_dot(isa, order->unit, d->a.dtype, a, b, promotes ? partial : total, d->m, d->n, depth,
                       partial + count);
    for (int64_t i = 0; promotes && i < count; i++) total[i] += partial[i];
  }
  copy_matrix(TD_F32, d->m, d->n, d->c, sums);
}

static matrix matrix_at(const td_tile_view *tile, const td_type *type, const int64_t *batch) {
  matrix at = {tile->data, tile->strides[type->rank - 2], tile->strides[type->rank - 1]};
  for (int axis = 0; axis < type->rank - 2; axis++)
    if (type->shape[axis] > 1) at.data += batch[axis] * tile->strides[axis];
  return at;
}

static operand operand_of(const td_isa *isa, const td_step *step, int n) {
  td_dtype dtype = step->node->args[n]->type.dtype;
  return (operand){.dtype = dtype,
                   .widen = &step->widenings[n],
                   .pack = step->node->type.dtype == TD_F32 ? isa->packs[dtype] : NULL,
                   .is_tf32 = step->node->attrs.flags & TD_FLAG_TF32 && dtype == TD_F32};
}

const td_step *td_step_dot(td_worker *worker, const td_step *step) {
  const td_node *node = step->node, *a = node->args[0], *b = node->args[1];
  const td_isa *isa = worker->run->plan->isa;
  const td_type *type = &node->type;
  const td_step *next;
  const td_tile_view *out = td_result_tile(worker, step, &next), *acc = td_tile_of(worker, node->args[2]);
  /* The loops read a row of sums as vectors, so one that repeats is spread over their width. */
  alignas(64) char spread[TD_MAX_DOT_COLUMNS * sizeof(float)];
  int size = td_sizes[type->dtype];
  td_tile_view start = *acc;
  if (acc->form == TD_UNIFORM) {
    td_fill(spread, acc->data, size, sizeof spread / (size_t)size);
    start = (td_tile_view){.data = spread};
  } else if (acc->strides[type->rank - 1] != size) {
    td_copy_tile(type, out, acc);
    start = *out;
  }

  dot d = {.loops = type->dtype == TD_F32   ? &isa->dot_f32
                    : type->dtype == TD_F64 ? &isa->dot_f64
                                            : &isa->dot_i32,
           .m = type->shape[type->rank - 2],
           .n = type->shape[type->rank - 1],
           .k = a->type.shape[type->rank - 1],
           .size = size,
           .a = operand_of(isa, step, 0),
           .b = operand_of(isa, step, 1),
           .work = worker->work,
           .spare = worker->spare};
  const td_op_order *order = td_order_of(worker->run->options.order, node);
  for (int64_t first = 0, count = td_type_elements(type); first < count; first += d.m * d.n) {
    int64_t batch[TD_MAX_RANK];
    td_unravel(type, first, batch);
    d.a.at = matrix_at(td_tile_of(worker, a), &a->type, batch);
    d.b.at = matrix_at(td_tile_of(worker, b), &b->type, batch);
    d.acc = matrix_at(&start, type, batch), d.c = matrix_at(out, type, batch);
    if (uses_tensor_core(node, order)) multiply_like_tensor_core(isa, &d, order);
    else multiply_packed(&d);
  }
  return next;
}
