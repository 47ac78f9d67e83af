/* Turns a trace's grid, index maps, windows and views into scalar IR: the bound form, which every mode executes.

   The top region holds the scalars that depend on sizes and scalars alone, each operand's ARRAY, the REQUIREs and,
   last, one GRID. The GRID's body starts with a POINT for each parallel axis and the SCRATCH that lives through the
   sequential axes. Those follow as nested FORs, and the innermost holds a WINDOW for each block spec and the kernel's
   body. */
#ifndef TD_BLOCKSPEC_BLOCKSPEC_H
#define TD_BLOCKSPEC_BLOCKSPEC_H

#include "core/ir/ir.h"

/* The bound form of a verified trace, in `arena`. Each node's origin is a node of `traced`. */
td_ir *td_bind_blocks(td_arena *arena, const td_ir *traced);

/* A WINDOW's type has a side for each dimension of its ARRAY: 1 where that is squeezed, and 0 where the window is the
   whole extent, whatever that is. td_storage_of takes this type with the WINDOW's transforms. A window that a
   sequential axis's extent reads stands ahead of that axis's FOR.

   READ, WRITE and UPDATE are accesses. An access's type is that of the tile it moves, for a WRITE too. Along dimension
   d of its memory, the tile's element at index i has the coordinate

       start[d] + steps[d] * i[axes[d]],   or just start[d] where axes[d] is -1,

   counted from the start of the array, not of the window. The element takes part if its mask holds and
   low[d] <= coordinate < high[d] for every d. Elsewhere a READ gives the fill, an UPDATE 0, and nothing is stored. */
typedef enum td_access_arg {
  TD_ACCESS_MEMORY,   /* a WINDOW or a SCRATCH */
  TD_ACCESS_VALUE,    /* what is stored, of the tile's shape or rank 0; for a READ the fill, of rank 0 */
  TD_ACCESS_MASK,     /* bool, of the tile's shape or rank 0; or NULL */
  TD_ACCESS_EXPECTED, /* of a compare-and-swap, else NULL */
  TD_ACCESS_DIMS      /* then TD_DIM_ARGS arguments for each dimension */
} td_access_arg;

/* All are i64. An UPDATE's combine is ADD, MIN, MAX, AND, OR or XOR; or NONE, to exchange or to compare and swap. */
typedef enum td_dim_arg {
  TD_DIM_START,    /* of rank 0, or of the tile's shape in a gather or scatter */
  TD_DIM_LOW,      /* the constant 0, unless an index may leave the ref */
  TD_DIM_HIGH,     /* the memory's extent (the ARRAY's own argument), unless an index may leave the ref */
  TD_DIM_REF_LOW,  /* the ref's own range, which tells a bad index from the array's edge; */
  TD_DIM_REF_HIGH, /* both are NULL where no index can leave the ref */
  TD_DIM_ARGS
} td_dim_arg;

static inline bool td_is_access(const td_node *node) {
  return node->op == TD_OP_READ || node->op == TD_OP_WRITE || node->op == TD_OP_UPDATE;
}
static inline int td_access_rank(const td_node *access) { return (access->arg_count - TD_ACCESS_DIMS) / TD_DIM_ARGS; }
/* Index it with a td_dim_arg. */
static inline td_node **td_access_dim(const td_node *access, int dim) {
  return &access->args[TD_ACCESS_DIMS + dim * TD_DIM_ARGS];
}
/* The ARRAY or SCRATCH that an access reaches. */
static inline td_node *td_access_memory(const td_node *access) {
  td_node *memory = access->args[TD_ACCESS_MEMORY];
  return memory->op == TD_OP_WINDOW ? memory->args[0] : memory;
}
/* Whether a kernel may write an operand's memory: it is an output, or an output is its alias. */
static inline bool td_is_mutable(const td_signature *signature, int operand) {
  for (int n = 0; n < signature->operand_count; n++)
    if (signature->operands[n].is_output && (n == operand || signature->operands[n].alias == operand)) return true;
  return false;
}
static inline bool td_is_on_host(const td_node *node) { return node->region && !node->region->owner; }
/* A pure op at the cursor, folded and shared; one of sizes and scalars alone goes to the top region, ahead of `grid`.
 */
td_node *td_make_hoisted(td_ir *ir, td_node *grid, const td_node *model);

/* Where a WINDOW would start along a dimension if it did not move back inside its array. */
const td_node *td_unmoved_start(const td_node *window, int dim);

#endif
