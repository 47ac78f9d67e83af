/* The op table. The enum, printer, parser, verifier, interpreter and generator all read these rows. */
#ifndef TD_CORE_IR_OP_H
#define TD_CORE_IR_OP_H

#include "core/base/dtype.h"
#include "core/ir/elementwise_ops.h"
#include "core/ir/lowered_ops.h"

/* What a pass may assume of an op. */
typedef enum td_op_class {
  TD_PURE,        /* its value depends on its arguments and attributes alone */
  TD_DECLARATION, /* names memory or an index; two alike are still two */
  TD_READS,       /* depends on memory too, and may be dropped if unused */
  TD_EFFECT       /* stays where it is */
} td_op_class;

/* Rows are id, name, class. A comment gives (arguments) and attributes. An argument marked ? may be NULL. */
/* clang-format off */

/* In every form of the IR. An operand of an elementwise op has the result's shape, or rank 0. */
#define TD_COMMON_OPS(X) \
  X(CONST,     const,     TD_PURE)        /* bits; rank 0 */ \
  X(SIZE,      size,      TD_PURE)        /* index into the sizes; i64, never negative */ \
  X(SCALAR,    scalar,    TD_PURE)        /* index into the scalars */ \
  X(IOTA,      iota,      TD_PURE)        /* each element's index along axis; an integer */ \
  X(BROADCAST, broadcast, TD_PURE)        /* (x) of rank 0, or of the same rank with sides of 1 that grow */ \
  X(RESHAPE,   reshape,   TD_PURE)        /* (x) in row-major order */ \
  X(TRANSPOSE, transpose, TD_PURE)        /* (x) axis n of the result is axes[n] of x */ \
  X(SLICE,     slice,     TD_PURE)        /* (x) element i along axis n is starts[n] + i * steps[n] of x; any sign */ \
  X(CONCAT,    concat,    TD_PURE)        /* (x, y) along axis */ \
  X(REDUCE,    reduce,    TD_PURE)        /* (x) combine is ADD, MUL, MIN or MAX; the side of axis becomes 1 */ \
  X(SCAN,      scan,      TD_PURE)        /* (x) inclusive, by combine along axis */ \
  X(DOT,       dot,       TD_PURE)        /* (a[.., m, k], b[.., k, n], acc[.., m, n]) in acc's dtype; TD_FLAG_TF32 */ \
  X(SCRATCH,   scratch,   TD_DECLARATION) /* the type is its block's; transforms; combine, for a reduction axis */ \
  X(IF,        if,        TD_EFFECT)      /* (bool of rank 0) body, else other */ \
  X(FOR,       for,       TD_EFFECT)      /* (begin, end, step > 0) body, in which this node is the i64 index */ \
  X(WHILE,     while,     TD_EFFECT)      /* (bool made in other) runs other, leaves unless it holds, runs body */ \
  X(REQUIRE,   require,   TD_EFFECT)      /* (bool of sizes and scalars) text; tested before the kernel starts */ \
  X(PRINT,     print,     TD_EFFECT)      /* (values...) text with a {} for each */ \
  X(ASSERT,    assert,    TD_EFFECT)      /* (bool of any shape) text */

/* In the traced form alone: what a .td file holds. A ref is a BLOCK, a SCRATCH or a VIEW; core/ir/ref.h describes them. */
#define TD_TRACED_OPS(X) \
  X(AXIS,      axis,      TD_DECLARATION) /* (extent) the index along a grid axis; TD_FLAG_GRID_AXIS if sequential */ \
  X(FIRST,     first,     TD_PURE)        /* (axis) whether it is at its first step */ \
  X(LAST,      last,      TD_PURE)        /* (axis) whether it is at its last step */ \
  X(BLOCK,     block,     TD_DECLARATION) /* (extents..., indices..., offsets...) the spec of operand `index` */ \
  X(START,     start,     TD_PURE)        /* (block) where its window starts along the array's axis */ \
  X(VIEW,      view,      TD_PURE)        /* (ref, starts?...) axes, steps */ \
  X(LOAD,      load,      TD_READS)       /* (ref, mask?) */ \
  X(STORE,     store,     TD_EFFECT)      /* (ref, value, mask?) */ \
  X(ATOMIC,    atomic,    TD_EFFECT)      /* (ref, value, mask?, expected?) by combine; gives the old values */

/* What blockspec/ turns grids and refs into. blockspec/blockspec.h describes them. */
#define TD_BOUND_OPS(X) \
  X(ARRAY,     array,     TD_DECLARATION) /* (extents...) index into the operands; the dtype is the elements' */ \
  X(GRID,      grid,      TD_EFFECT)      /* (extents of the parallel axes...) body, once for each point */ \
  X(POINT,     point,     TD_DECLARATION) /* the index along parallel axis number `axis` */ \
  X(WINDOW,    window,    TD_PURE)        /* (array, starts...) transforms, halo, move_inside, at_offset */ \
  X(READ,      read,      TD_READS)       /* an access */ \
  X(WRITE,     write,     TD_EFFECT)      /* an access */ \
  X(UPDATE,    update,    TD_EFFECT)      /* an access: atomic, by combine; gives the old values */
/* clang-format on */

#define TD_STRUCTURED_OPS(X) TD_COMMON_OPS(X) TD_TRACED_OPS(X) TD_BOUND_OPS(X) TD_LOWERED_OPS(X)

/* The elementwise ops come first, and CONST next. */
typedef enum td_op {
  TD_OP_NONE,
#define X(id, ...) TD_OP_##id,
  TD_ELEMENTWISE_OPS(X) TD_STRUCTURED_OPS(X)
#undef X
      TD_OP_COUNT
} td_op;

enum { TD_MAX_ARITY = 3 };

typedef struct td_op_info {
  const char *name;
  td_op_class op_class;
  /* The rest is for elementwise ops; `arity` is 0 for the others. */
  int arity;
  unsigned dtypes;
  td_result_rule result;
  int ulps;
} td_op_info;

extern const td_op_info td_ops[TD_OP_COUNT];

static inline bool td_is_elementwise(td_op op) { return td_ops[op].arity > 0; }
/* Whether the result is one of the two operands: the lesser or the greater. */
static inline bool td_picks(td_op op) {
  return op == TD_OP_MIN || op == TD_OP_MAX || op == TD_OP_FMIN || op == TD_OP_FMAX;
}
/* TD_OP_NONE if there is none. */
td_op td_op_named(const char *name);

#endif
