/* The passes, in the order that codegen/generate.c runs them. Every kernel takes the same path. */
#ifndef TD_CODEGEN_PASSES_H
#define TD_CODEGEN_PASSES_H

#include "codegen/memory.h"
#include "codegen/rewrite.h"

enum { TD_MAX_CLUSTER = 8 };

/* On tiles. */
void td_import(td_compiler *c, const td_ir *bound);
void td_lower_messages(td_compiler *c);
void td_choose_threads(td_compiler *c);
void td_peel(td_compiler *c);
void td_promote(td_compiler *c);
void td_split(td_compiler *c);
void td_simplify(td_compiler *c);
void td_promote_outputs(td_compiler *c);
void td_legalize(td_compiler *c);
void td_chunk(td_compiler *c);
void td_lower_dots(td_compiler *c);
void td_assign_layouts(td_compiler *c);
void td_choose_owners(td_compiler *c);
void td_stage_stores(td_compiler *c);
void td_choose_streams(td_compiler *c);
void td_realign_stores(td_compiler *c);
void td_version(td_compiler *c);
void td_distribute(td_compiler *c);
void td_simplify_scalars(td_compiler *c);
void td_form_rings(td_compiler *c);
void td_stream_rows(td_compiler *c);
void td_assign_roles(td_compiler *c);
void td_pipeline(td_compiler *c);

/* On the scalars of one thread, after td_expand. */
void td_share_values(td_compiler *c);
void td_narrow(td_compiler *c);
void td_multiply_to_divide(td_compiler *c);
void td_limit_parameters(td_compiler *c);
/* If shared memory overflows, tightens the allowance and returns false. */
bool td_allocate(td_compiler *c);
void td_place_barriers(td_compiler *c);
void td_lift_barriers(td_compiler *c);

/* `value` with its axis axes[n] as axis n. A load is loaded again that way. */
td_node *td_make_transposed(td_ir *ir, td_node *value, const int8_t *axes);

/* Whether every element of an access is known to take part. */
bool td_is_always_inside(td_compiler *c, const td_node *access);
/* Whether this is a dense access to one row of an array, whose elements are aligned and fit a word. */
bool td_is_row(td_compiler *c, const td_node *access);
/* How many elements past a multiple of `bytes` an access starts; i64. An array of aligned vectors is taken to start at
   such a multiple. */
td_node *td_make_misalignment(td_compiler *c, const td_node *access, int bytes);

/* The detail of an MMA, and of the VAR that it adds to. */
typedef struct td_mma {
  td_matrix_form form;
  bool is_swapped;              /* it multiplies the transposes, b's first, into the transposed var */
  const td_layout *operands[2]; /* of those in registers */
} td_mma;

/* The detail of a POINTER, shared by all that one access to a tile became. Without it an access needs no barrier. */
typedef struct td_touch {
  td_node *memory;
  bool writes;
} td_touch;

#endif
