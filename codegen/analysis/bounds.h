/* Tests on scalars that decide a mask, or an access's bounds, for a whole tile at once. */
#ifndef TD_CODEGEN_ANALYSIS_BOUNDS_H
#define TD_CODEGEN_ANALYSIS_BOUNDS_H

#include "codegen/memory.h"

/* A scalar that holds only if every element of `mask` is `wanted`. It is false where nothing can be shown. */
td_node *td_make_is_everywhere(td_ir *ir, td_node *mask, bool wanted);
/* Likewise, only if every element of an access takes part. Sets `*varies` if each would need a test of its own. */
td_node *td_make_is_inside(td_ir *ir, const td_node *access, bool *varies);
bool td_is_always_inside(td_compiler *c, const td_node *access);
/* Which elements of a box lie within its bounds; a bool of its shape, or of rank 0. */
td_node *td_make_in_bounds(td_ir *ir, const td_node *access);

#endif
