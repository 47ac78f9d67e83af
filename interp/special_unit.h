/* What the special function unit of Hopper computes for the `_approx` ops, bit for bit. */
#ifndef TD_INTERP_SPECIAL_UNIT_H
#define TD_INTERP_SPECIAL_UNIT_H

#include "core/ir/scalar.h"
#include "interp/isa.h"

/* Both give NULL for any other op. */
td_scalar_fn *td_special_unit_function(td_op op);
td_loop *td_special_unit_loop(const td_isa *isa, td_op op);

#endif
