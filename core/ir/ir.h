/* The IR: typed nodes in nested regions. The traced, bound and lowered forms differ only in the ops they use. */
#ifndef TD_CORE_IR_IR_H
#define TD_CORE_IR_IR_H

#include "core/base/arena.h"
#include "core/ir/attributes.h"

/* A tile's type. Its shape is a constant, every side is at least 1, and sides past the rank are 0. */
typedef struct td_type {
  td_dtype dtype; /* TD_NO_DTYPE for a statement */
  int rank;
  int32_t shape[TD_MAX_RANK];
} td_type;

typedef struct td_node td_node;

typedef struct td_region {
  td_node *first, *last;
  td_node *owner; /* NULL for the top region */
} td_region;

struct td_node {
  td_op op;
  int id; /* unique in its IR and below `node_count`, to index side tables */
  td_type type;
  int arg_count;
  td_node **args;
  td_attrs attrs;
  td_region *body, *other; /* NULL where the op has no such region */
  td_region *region;       /* the one that holds this node */
  td_node *prev, *next;
  const char *name; /* the user's, or NULL */
  td_loc loc;
  const td_node *origin;          /* the traced op that this one came from; itself, in the traced form */
  const struct td_layout *layout; /* the generator's: which thread holds which element */
};

typedef struct td_operand {
  const char *name;
  td_loc loc;
  td_dtype dtype;
  int rank;
  bool is_output;
  bool is_partial; /* an output that the kernel need not write in full */
  int alias;       /* the input whose memory this output shares, or -1 */
} td_operand;

/* A size or a scalar: a number that each call supplies. */
typedef struct td_symbol {
  const char *name;
  td_loc loc;
  td_dtype dtype;
} td_symbol;

/* The options of a call that a kernel may have a default for: id, name, and the largest value. */
#define TD_PREFERENCES(X) \
  X(WARPS, warps, 32) X(STAGES, stages, 64) X(CLUSTER, cluster, 16) X(SPLIT, split, 1024) X(OVERLAP, overlap, 1)

typedef enum td_preference {
#define X(id, name, most) TD_PREFER_##id,
  TD_PREFERENCES(X)
#undef X
      TD_PREFERENCE_COUNT
} td_preference;

/* What a kernel takes. Every form of one trace points at the same signature. */
typedef struct td_signature {
  const char *name;
  td_operand *operands;
  td_symbol *sizes, *scalars;
  int operand_count, size_count, scalar_count;
  int32_t preferences[TD_PREFERENCE_COUNT]; /* 0 where it has none */
} td_signature;

enum { TD_MAX_OPERANDS = 64, TD_MAX_SIZES = 256, TD_MAX_SCALARS = 128 };

/* The index of the one with this name, or -1. */
int td_find_operand(const td_signature *signature, const char *name);
int td_find_symbol(const td_symbol *symbols, int count, const char *name);

/* Where new nodes go, and the traced op that they stand for. */
typedef struct td_ir_cursor {
  td_region *region;
  td_node *before; /* NULL for the region's end */
  td_loc loc;
  const td_node *origin;
} td_ir_cursor;

/* Finds pure nodes that are alike; see core/ir/numbering.h. Zero is an empty set. */
typedef struct td_node_set {
  td_node **slots;
  size_t capacity, count;
} td_node_set;

typedef struct td_ir {
  td_arena *arena;
  const td_signature *signature;
  td_region top;
  int node_count;

  /* The state of core/ir/build.h. */
  td_ir_cursor at;
  td_node_set shared;
  struct td_ranges *ranges; /* if set, the folder uses all its rules */
} td_ir;

static inline td_type td_scalar_type(td_dtype dtype) { return (td_type){.dtype = dtype}; }
static inline td_type td_with_dtype(td_type type, td_dtype dtype) {
  type.dtype = dtype;
  return type;
}
int64_t td_type_elements(const td_type *type);
int64_t td_type_bytes(const td_type *type);
bool td_same_shape(const td_type *a, const td_type *b);

td_ir *td_ir_new(td_arena *arena, const td_signature *signature);
/* A node that is in no region yet. `args` is copied; if it is NULL, the arguments start as NULL. */
td_node *td_node_new(td_ir *ir, td_op op, td_type type, int arg_count, td_node *const *args);
/* The same op, type, arguments, attributes, name, source line and origin; its regions, if any, are empty. */
td_node *td_node_copy(td_ir *ir, const td_node *node);
td_region *td_region_new(td_ir *ir, td_node *owner);
/* Puts `node` ahead of `before`, or at the region's end if that is NULL. Returns `node`. */
td_node *td_insert(td_region *region, td_node *before, td_node *node);
void td_remove(td_node *node);
/* The node after this one in program order, entering regions; NULL at the end of `within`. */
td_node *td_walk_next(const td_region *within, const td_node *node);
/* Whether `node` lies in a region of `owner`, at any depth. */
bool td_is_inside(const td_node *node, const td_node *owner);
/* Whether `node` is an integer or bool constant; if so, and `value` is given, stores it. */
bool td_is_const_int(const td_node *node, int64_t *value);
/* Whether `node` is a SLICE with a negative step. */
bool td_is_reversal(const td_node *node);
/* What `node` repeats, through any number of broadcasts; or else itself. It may be NULL. */
const td_node *td_unbroadcast(const td_node *node);
/* Whether `value` is a constant, perhaps broadcast, with no bit set. */
bool td_is_zero(const td_node *value);

#define TD_EACH(node, region) for (td_node *node = (region)->first; node; node = node->next)
/* The body may remove or move `node`. */
#define TD_EACH_SAFE(node, region) \
  for (td_node *node = (region)->first, *node##_next; node && (node##_next = node->next, true); node = node##_next)
#define TD_WALK(node, region) for (td_node *node = (region)->first; node; node = td_walk_next(region, node))

#endif
