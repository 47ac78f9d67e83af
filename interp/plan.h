/* The bound form as flat lists of steps, with a place in a thread's workspace for every tile. */
#ifndef TD_INTERP_PLAN_H
#define TD_INTERP_PLAN_H

#include "blockspec/blockspec.h"
#include "interp/interp.h"
#include "interp/map.h"
#include "interp/stored.h"

typedef struct td_step td_step;
typedef struct td_worker td_worker;

/* Executes a step and returns the next, or NULL at the end. */
typedef const td_step *td_step_fn(td_worker *worker, const td_step *step);

/* One dimension of an access, with node ids in place of nodes. */
typedef struct td_reach {
  int start, low, high;
  int axis;     /* of the tile, or -1 */
  int64_t step; /* at least 1 */
  int64_t span; /* from the first coordinate to the last */
} td_reach;

typedef struct td_access {
  const td_node *memory;   /* an ARRAY or a SCRATCH */
  const td_node *window;   /* NULL for scratch */
  const td_stored *stored; /* how the block is stored, if it has transforms */
  int operand;             /* -1 for scratch */
  int memory_code;         /* 1 + the operand, or -1 - the scratch's id */
  int value, mask;         /* node ids; `mask` is -1 if there is none */
  int rank, size;          /* the memory's dimensions, and an element's bytes */
  int64_t count;           /* of the tile's elements */
  int fetch_advance;       /* spreads the fetching of its next block over the loops around it; 0 for none */
  bool is_gather;          /* some start is a tile */
  bool may_be_in_place;    /* it is a tile with no gather and no transforms */
  /* Of a READ: what is written while its value is in use. It may look into memory that none of this touches. */
  bool scratch_changes;
  uint64_t operands_changing;
  td_reach dims[TD_MAX_RANK];
} td_access;

struct td_step {
  td_step_fn *run;
  const td_node *node;
  int id, args[TD_MAX_ARITY]; /* the node's id, and those of its first arguments */
  bool is_jump;               /* it only closes a region of its node */
  bool feeds_next;            /* the next step, a WRITE, is its only use: it may compute straight into that memory */
  const td_step *jump;
  int64_t buffer;                            /* the offset in the workspace of its own tile */
  int32_t group_count, groups[TD_MAX_ARITY]; /* of td_step_map_groups: the offset of each repeated operand's, or -1 */
  union {
    td_mapping mapping;          /* elementwise ops, and the combining op of a REDUCE or a SCAN */
    const td_mapping *widenings; /* DOT: the casts of its two operands */
    td_access *access;           /* READ, WRITE and UPDATE */
    const td_stored *stored;     /* SCRATCH and WINDOW; NULL with no transforms */
  };
};

/* Each is planned with less freedom than the one before. */
typedef enum td_listing_kind {
  TD_FOR_SPEED,
  TD_FOR_CHECKING, /* every op runs where it stands, and its operands outlive it */
  TD_FOR_WATCHING, /* and every value lasts to the end of its region */
  TD_LISTING_KINDS
} td_listing_kind;

typedef struct td_listing {
  td_step *steps; /* first what a thread runs once, and then `point` */
  int step_count;
  const td_step *point; /* what it runs at each parallel point */
  int64_t buffer_bytes, group_bytes;
  bool suits_fast_forward; /* see interp/fast_forward.h */
} td_listing;

struct td_interp_plan {
  const td_ir *ir;
  const td_isa *isa;
  const td_node *grid;
  const td_node **nodes; /* by id */
  int grid_rank;
  const td_node *axes[TD_MAX_RANK]; /* the POINT or FOR of each grid axis */
  const td_node **combined;         /* the scratch that the parts of a split reduction axis merge */
  int combined_count;
  int64_t largest_tile;  /* in elements */
  int64_t work_bytes;    /* that one dot or sum needs in the default order */
  int64_t cost;          /* roughly, the elements that one parallel point computes */
  bool is_serial;        /* it prints, or the order of its atomics shows */
  bool picks_atomically; /* it takes an atomic minimum or maximum in an output */
  td_listing listings[TD_LISTING_KINDS];
  const td_interp_plan *by_special_unit; /* the same with TD_BY_SPECIAL_UNIT; NULL if it has no `_approx` op */
};

/* Whether the op's result only looks at its first argument's elements. */
static inline bool td_is_view(td_op op) {
  return op == TD_OP_BROADCAST || op == TD_OP_RESHAPE || op == TD_OP_TRANSPOSE || op == TD_OP_SLICE ||
         op == TD_OP_BITCAST;
}

/* Gives each step its buffer, and each READ what changes under it. */
void td_plan_buffers(td_arena *arena, const td_interp_plan *plan, td_listing *listing, td_listing_kind kind);

#endif
