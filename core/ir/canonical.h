/* One order for a trace's nodes, whatever order a compiler chose for the arguments in its body. */
#ifndef TD_CORE_IR_CANONICAL_H
#define TD_CORE_IR_CANONICAL_H

#include "core/ir/ir.h"

/* Sorts the sizes and scalars of a verified trace by name, drops what nothing uses, and numbers the nodes in program
   order. Effects stay in order, and every other node stays between the same two of them, in the order of first use;
   but the requires, the grid and the block specs come first. `signature` is the trace's own. */
void td_make_canonical(td_ir *traced, td_signature *signature);

#endif
