/* Writes the kernel that a recipe stands for, through the public language. Its results never depend on scheduling: no
   two parallel points store to one element, no scatter repeats an index, and no scratch is read before it is written.

   C leaves the order of a call's arguments open, so no call here has two arguments that draw. */
#ifndef TD_TOOLS_FUZZ_AUTHOR_H
#define TD_TOOLS_FUZZ_AUTHOR_H

#include "core/base/integer.h"
#include "core/ir/ir.h"
#include "tandem/call.h"
#include "tandem/kernel.h"
#include "tools/fuzz/recipe.h"

enum { FUZZ_MAX_ARRAYS = TD_MAX_OPERANDS, FUZZ_MAX_AXES = 4, FUZZ_MAX_VALUES = 64, FUZZ_NAME_BYTES = 8 };
/* The rank of a value, and its elements unless the kernel is one of the few with large tiles. */
enum { FUZZ_MAX_RANK = 4, FUZZ_MAX_ELEMENTS = 1 << 14 };

typedef enum fuzz_layout {
  FUZZ_DENSE,
  FUZZ_ALIGNED_ROWS, /* each starts on 16 bytes */
  FUZZ_ODD_ROWS,
  FUZZ_UNALIGNED,
  FUZZ_TRANSPOSED,
  FUZZ_GAPPED,
  FUZZ_REVERSED,
  FUZZ_REPEATED, /* a stride of 0 */
  FUZZ_LAYOUT_COUNT
} fuzz_layout;

typedef enum fuzz_contents { FUZZ_MODERATE, FUZZ_ANY_BITS, FUZZ_INDICES } fuzz_contents;

/* An array that the kernel needs. */
typedef struct fuzz_array {
  char name[FUZZ_NAME_BYTES];
  td_array array; /* its dtype and shape */
  fuzz_layout layout;
  fuzz_contents contents;
  int limit; /* FUZZ_INDICES are below this */
} fuzz_array;

typedef struct fuzz_axis {
  td_val index;
  int extent; /* at most */
  td_axis_kind kind;
} fuzz_axis;

typedef enum fuzz_outline { FUZZ_FREE, FUZZ_GEMM, FUZZ_LONG_ROWS, FUZZ_DOT_LOOP } fuzz_outline;

typedef struct fuzz_author {
  fuzz_chooser chooser;
  td_builder *b;
  fuzz_array arrays[FUZZ_MAX_ARRAYS];
  fuzz_axis axes[FUZZ_MAX_AXES];
  struct fuzz_value {
    td_val value;
    bool is_used;
  } values[FUZZ_MAX_VALUES]; /* those in scope */
  int array_count, axis_count, value_count;
  int name_count, next_step;
  fuzz_outline outline;
  int depth;               /* of regions; operands can be declared only at 0 */
  td_val loop_index;       /* the innermost, or none */
  int64_t most;            /* elements in a value */
  bool is_inexact;         /* it may use ops on which modes differ */
  bool has_reduction;      /* its last axis is one */
  bool has_odd_transforms; /* some that a dot would refuse */
  bool has_scalar;
} fuzz_author;

/* The body. Its `user` is a fuzz_author, whose chooser's `given` is set. It takes each axis's extent as the size "g0",
   "g1" and so on, and perhaps a number "scalar". */
void fuzz_body(td_builder *b);

static inline int draw(fuzz_author *a, int count) { return fuzz_draw(&a->chooser, count); }
static inline bool chance(fuzz_author *a, int count) { return fuzz_chance(&a->chooser, count); }
#define HERE ((td_loc){__FILE__, __LINE__})
#define PICK(a, ...) (((const int[]){__VA_ARGS__})[draw(a, TD_COUNT(((const int[]){__VA_ARGS__})))])

/* values.c */
td_dtype fuzz_dtype(fuzz_author *a, unsigned set);
td_type fuzz_shape(fuzz_author *a, td_dtype dtype, int rank);
void fuzz_permutation(fuzz_author *a, int *axes, int count);
td_type fuzz_type_of(td_val x);
td_dims fuzz_dims(const td_type *type);
td_val fuzz_scalar(fuzz_author *a);
/* An i64 from 0 to count - 1 that changes from step to step. */
td_val fuzz_index(fuzz_author *a, int count);
td_val fuzz_mask(fuzz_author *a, const td_type *shape);
void fuzz_push(fuzz_author *a, td_val x);
/* A value in scope, most often a recent one. */
td_val fuzz_pick(fuzz_author *a);
/* Something of this type that depends on x. */
td_val fuzz_conform(td_val x, const td_type *type);
/* A value of this dtype that broadcasts to this shape. */
td_val fuzz_partner(fuzz_author *a, const td_type *type);
/* x with y folded in, by an op that suits their dtype. */
td_val fuzz_merge(fuzz_author *a, td_val x, td_val y);
void fuzz_elementwise(fuzz_author *a);
void fuzz_convert(fuzz_author *a);
void fuzz_rearrange(fuzz_author *a);
void fuzz_reduce(fuzz_author *a);
void fuzz_extremes(fuzz_author *a);

/* scans.c */
void fuzz_scan_or_sort(fuzz_author *a);

/* memory.c */
typedef enum fuzz_memory { FUZZ_INPUT, FUZZ_OUTPUT, FUZZ_SCRATCH } fuzz_memory;

bool fuzz_can_declare(const fuzz_author *a);
const char *fuzz_name(fuzz_author *a, char buffer[FUZZ_NAME_BYTES], const char *stem);
#define NEW_NAME(a, stem) fuzz_name(a, (char[FUZZ_NAME_BYTES]){0}, stem)
fuzz_array *fuzz_add_array(fuzz_author *a, td_dtype dtype, bool is_output);
/* An input of `count` integers below `limit`. */
td_ref fuzz_indices(fuzz_author *a, int count, int limit);
/* `spec` brings the transforms, and gets the rest. */
td_ref fuzz_window(fuzz_author *a, bool is_output, const td_type *block, td_spec *spec);
/* An input in which `count` tiles of this type follow each other along `axis`; fuzz_strip_at gives one of them. */
td_ref fuzz_strip(fuzz_author *a, const td_type *tile, int axis, int count);
td_ref fuzz_strip_at(td_ref strip, const td_type *tile, int axis, td_val index);
/* A new input's tile; where none can be declared, something else of that type. */
td_val fuzz_load(fuzz_author *a, const td_type *type);
void fuzz_store(fuzz_author *a, td_val x);
void fuzz_through_scratch(fuzz_author *a);
void fuzz_atomic(fuzz_author *a);
void fuzz_in_place(fuzz_author *a);

/* boxes.c */
typedef enum fuzz_spelling { FUZZ_SLICES, FUZZ_INDEX_TILES, FUZZ_POINTERS, FUZZ_SPELLING_COUNT } fuzz_spelling;

/* An input whose tiles follow each other along the axis `summed`, and with a grid axis along the other. */
typedef struct fuzz_matrix {
  td_type tile;
  int summed;
  fuzz_spelling spelling;
  td_dtype dtype; /* of its indices */
  td_ref ref;
  td_val ends[2], pitch;
  td_val start, kept; /* along the other axis: where a slice starts, and the indices, which may be gathered */
} fuzz_matrix;

fuzz_matrix fuzz_whole_matrix(fuzz_author *a, const td_type *tile, int summed, int steps);
td_val fuzz_matrix_at(fuzz_author *a, const fuzz_matrix *m, td_val step);

/* dots.c */
void fuzz_dot(fuzz_author *a);

/* outlines.c and loops.c. Each is a whole kernel. */
void fuzz_dot_loop(fuzz_author *a);
void fuzz_gemm(fuzz_author *a);
void fuzz_long_rows(fuzz_author *a);

/* author.c */
void fuzz_add_axis(fuzz_author *a, td_axis_kind kind, int extent);
/* Whether each sequential axis is at its first step, or at its last. */
td_val fuzz_at_end(fuzz_author *a, bool last);

/* The axes whose bits are set; 0, the default of an option, if there are none. */
static inline uint32_t fuzz_axes_of(int bits) { return bits ? (uint32_t)bits | TD_AXIS_SET : 0; }

#endif
