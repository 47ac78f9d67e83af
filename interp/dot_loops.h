/* Template: the td_dot_loops of one ELEMENT, with names made by DOT. The instruction set supplies VECTOR_BYTES,
   DOT_ROWS, fuse_f32 and fuse_f64 (a * b + c on vectors, rounded once), and may supply TRANSPOSE_8_BY_8. */

#ifndef fuse_i32
#define fuse_i32(a, b, c) ((a) * (b) + (c))

/* Asks for the next cache line, if any is left. */
static inline void prefetch_line(td_lookahead *ahead) {
  if (!ahead->rows_left) return;
  __builtin_prefetch((const void *)(ahead->row + (uintptr_t)ahead->at), 0, 2);
  if ((ahead->at += TD_CACHE_LINE) < ahead->row_bytes) return;
  ahead->at = 0;
  ahead->row += (uintptr_t)ahead->row_stride;
  ahead->rows_left--;
}
#endif

#define LANES (VECTOR_BYTES / (int)sizeof(ELEMENT))
#define VECTOR DOT(vector)
typedef ELEMENT VECTOR __attribute__((vector_size(VECTOR_BYTES), aligned(1), may_alias));

static inline __attribute__((always_inline)) void
DOT(multiply_rows)(int rows, int64_t depth, const ELEMENT *a, const VECTOR *panel, td_sums c, td_lookahead *ahead) {
  VECTOR left[DOT_ROWS], right[DOT_ROWS];
#pragma GCC unroll 8
  for (int i = 0; i < rows; i++) {
    left[i] = ((const VECTOR *)(c.from + i * c.from_stride))[0];
    right[i] = ((const VECTOR *)(c.from + i * c.from_stride))[1];
  }
  for (const ELEMENT *end = a + depth; a < end;) {
    prefetch_line(ahead);
    for (const ELEMENT *stop = end - a > 8 ? a + 8 : end; a < stop; a++, panel += 2) {
      VECTOR b_left = panel[0], b_right = panel[1];
#pragma GCC unroll 8
      for (int i = 0; i < rows; i++) {
        VECTOR spread = a[i * TD_PITCH] - (VECTOR){0}; /* subtracting zero keeps a -0 */
        left[i] = DOT(fuse)(spread, b_left, left[i]);
        right[i] = DOT(fuse)(spread, b_right, right[i]);
      }
    }
  }
#pragma GCC unroll 8
  for (int i = 0; i < rows; i++) {
    ((VECTOR *)(c.to + i * c.to_stride))[0] = left[i];
    ((VECTOR *)(c.to + i * c.to_stride))[1] = right[i];
  }
}

static __attribute__((noinline)) void DOT(multiply_few)(int rows, int64_t depth, const ELEMENT *row, const void *panel,
                                                        td_sums c, td_lookahead *ahead) {
  while (rows) {
    int taken = rows >= 4 ? 4 : rows >= 2 ? 2 : 1;
    if (taken == 4) DOT(multiply_rows)(4, depth, row, panel, c, ahead);
    else if (taken == 2) DOT(multiply_rows)(2, depth, row, panel, c, ahead);
    else DOT(multiply_rows)(1, depth, row, panel, c, ahead);
    rows -= taken;
    row += taken * TD_PITCH;
    c.from += taken * c.from_stride, c.to += taken * c.to_stride;
  }
}

static void DOT(multiply)(int rows, int64_t depth, const void *a, const void *panel, const td_sums *c,
                          td_lookahead *ahead) {
  if (rows == DOT_ROWS) DOT(multiply_rows)(DOT_ROWS, depth, a, panel, *c, ahead);
  else DOT(multiply_few)(rows, depth, a, panel, *c, ahead);
}

static void DOT(transpose)(int64_t depth, void *panel, const char *from, int64_t from_stride) {
  ELEMENT *to = panel;
  int64_t done = 0;
#ifdef TRANSPOSE_8_BY_8
  if (sizeof(ELEMENT) == 4) {
    done = depth / 8 * 8;
    for (int j = 0; j < 2 * LANES; j += 8)
      for (int64_t k = 0; k < done; k += 8)
        TRANSPOSE_8_BY_8((float *)(void *)&to[k * 2 * LANES + j], 2 * LANES, from + j * from_stride + 4 * k,
                         from_stride);
  }
#endif
  for (int j = 0; j < 2 * LANES; j++)
    for (int64_t k = done; k < depth; k++)
      memcpy(&to[k * 2 * LANES + j], from + j * from_stride + k * (int64_t)sizeof(ELEMENT), sizeof(ELEMENT));
}

#undef LANES
#undef VECTOR
#undef ELEMENT
#undef DOT
