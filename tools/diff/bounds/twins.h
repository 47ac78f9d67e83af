/* Adding outputs to a private copy of a kernel's bound form. A twin is shadow memory: it has the shape of a memory, and
   each store to the one is followed by a store of some fact to the other. */
#ifndef TD_TOOLS_DIFF_BOUNDS_TWINS_H
#define TD_TOOLS_DIFF_BOUNDS_TWINS_H

#include "blockspec/blockspec.h"
#include "core/ir/build.h"
#include "core/ir/table.h"

/* As td_go_after, but what is made is no part of that node: no order of sums applies to it. */
void td_go_beside(td_ir *ir, td_node *node);
/* The same op and attributes as `node`, in another dtype. The caller then replaces arguments. */
td_node *td_make_retyped(td_ir *ir, const td_node *node, td_dtype dtype);

/* Adds an output to the signature, which must have room, and returns its index. */
int td_add_output(td_ir *ir, const char *name, td_dtype dtype, int rank);
/* For an ARRAY, a SCRATCH or a WINDOW on `array`: the same memory in another dtype, plainly stored, just after it. */
td_node *td_twin_memory(td_ir *ir, td_node *memory, td_dtype dtype, td_node *array);
/* The same access to a twin of its memory. */
td_node *td_make_twin_access(td_ir *ir, const td_node *access, td_node *twin, td_node *value);

#endif
