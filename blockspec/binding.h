/* What one call supplies, and the scalars that the host works out from it. */
#ifndef TD_BLOCKSPEC_BINDING_H
#define TD_BLOCKSPEC_BINDING_H

#include "core/ir/ir.h"
#include "core/ir/scalar.h"

/* Each list is indexed like the signature's. */
typedef struct td_binding {
  const td_array *arrays[TD_MAX_OPERANDS];
  int64_t sizes[TD_MAX_SIZES];
  td_bits scalars[TD_MAX_SCALARS];
} td_binding;

typedef struct td_formula_step {
  td_scalar_op op;
  td_bits bits;           /* of a CONST */
  int index, axis;        /* of a SIZE, a SCALAR or a STRIDE */
  int args[3];            /* earlier steps */
  td_scalar_fn *function; /* of an elementwise op */
} td_formula_step;

/* Scalar nodes made of CONST, SIZE, SCALAR, STRIDE, PHASE and elementwise ops, flattened so that a call evaluates them
   quickly and allocates nothing. It does not point into the IR. */
typedef struct td_formula {
  td_formula_step *steps;
  int *results;
  int step_count, result_count;
} td_formula;

td_formula *td_formula_new(td_arena *arena, const td_ir *ir, td_node *const *results, int count);
void td_formula_eval_phase(const td_formula *formula, const td_binding *binding, int phase, td_bits *results);
static inline void td_formula_eval(const td_formula *formula, const td_binding *binding, td_bits *results) {
  td_formula_eval_phase(formula, binding, 0, results);
}

#endif
