/* The inner loops, compiled once for each instruction set. All sets give the same bits. */
#ifndef TD_INTERP_ISA_H
#define TD_INTERP_ISA_H

#include "core/ir/op.h"

/* A loop takes whole groups of elements, so that it compiles to vector code with no remainder. */
enum { TD_GROUP = 32, TD_CACHE_LINE = 64 };

enum { TD_MAX_LOOP_OPERANDS = 4 };

/* An operand of a loop. With an advance of 0, one group of equal elements serves for all. */
typedef struct td_loop_operand {
  const char *data;
  int64_t advance; /* bytes from one group to the next */
} td_loop_operand;

/* The cheapest loops wait for their loads, so they hold their first repeated operand in a register, and read just one
   element of it. */
#define TD_HOLDS_OPERAND(op, dtype)                                                                        \
  ((dtype) == TD_F32 ? (op) == TD_OP_ADD || (op) == TD_OP_SUB || (op) == TD_OP_MUL || (op) == TD_OP_DIV || \
                           (op) == TD_OP_MIN || (op) == TD_OP_MAX                                          \
                     : (dtype) == TD_I32 && ((op) == TD_OP_ADD || (op) == TD_OP_LT || (op) == TD_OP_LE))

/* With each group, a loop asks for a cache line at each of two addresses and moves them on. They need not be valid,
   but one that is not is slow. */
typedef struct td_fetch {
  uintptr_t at[2], advance[2];
  uintptr_t end[2]; /* for the caller: a loop may run past them */
} td_fetch;

typedef void td_loop(void *out, const td_loop_operand *in, int64_t groups, const td_fetch *fetch);

static inline void td_fetch_lines(td_fetch *fetch) {
  for (int n = 0; n < 2; n++) {
    __builtin_prefetch((const void *)fetch->at[n], 0, 2);
    fetch->at[n] += fetch->advance[n];
  }
}

/* A packed dot takes at most TD_DEPTH of k at a time. Rows of a packed `a` are TD_PITCH elements apart. */
enum { TD_DEPTH = 128, TD_PITCH = TD_DEPTH + 16, TD_MAX_DOT_ROWS = 8, TD_MAX_DOT_COLUMNS = 32 };

/* Memory that a dot will soon need, in rows of whole cache lines, to be fetched a little at a time. */
typedef struct td_lookahead {
  uintptr_t row;
  int64_t at, row_bytes, row_stride, rows_left;
} td_lookahead;

/* Rows of accumulators: where they start from, and where they go. */
typedef struct td_sums {
  const char *from;
  char *to;
  int64_t from_stride, to_stride;
} td_sums;

typedef struct td_dot_loops {
  int rows, columns; /* of the accumulators that stay in registers */
  /* c[i, j] = fma(a[i, k], panel[k, j], c[i, j]) for ascending k, for i < rows and all the columns. */
  void (*multiply)(int rows, int64_t depth, const void *a, const void *panel, const td_sums *c, td_lookahead *ahead);
  /* panel[k, j] = from[j][k], for all the columns. */
  void (*transpose)(int64_t depth, void *panel, const char *from, int64_t from_stride);
} td_dot_loops;

/* Reduces each of `rows` dense rows by folding its upper half onto its lower, again and again. `side` is a power of two
   from TD_GROUP, and `spare` has room for half a row. */
typedef void td_fold_loop(float *out, const float *in, int64_t rows, int64_t side, float *spare);

/* Copies rows as f32. They are `stride` bytes apart and then `pitch`, and have a multiple of TD_PACK_COLUMNS. */
enum { TD_PACK_COLUMNS = 16 };
typedef void td_pack_loop(char *to, int64_t pitch, const char *from, int64_t stride, int64_t rows, int64_t columns);

typedef struct td_isa {
  const char *name;
  /* NULL for an op and dtype that are too rare to deserve a loop. */
  td_loop *(*find_loop)(td_op op, td_dtype result, td_dtype operand);
  /* A select of 32 bits by a comparison of f32, with no bools between them. The comparison's operands come first. */
  td_loop *select_by_lt, *select_by_le;
  td_dot_loops dot_f32, dot_f64, dot_i32;
  td_fold_loop *fold_add, *fold_min, *fold_max, *fold_fmax;
  td_pack_loop *packs[TD_F64 + 1]; /* by dtype; NULL for the rarer ones */
} td_isa;

extern const td_isa td_isa_portable, td_isa_avx2, td_isa_avx512;

/* The sets that this CPU can run, the best first; NULL past the last. */
const td_isa *td_isa_available(int index);
/* The best, unless TANDEM_ISA names another that is available. */
const td_isa *td_isa_chosen(void);

#endif
