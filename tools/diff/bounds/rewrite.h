/* Adding ops and outputs to a private copy of a kernel's bound form. */
#ifndef TD_TOOLS_DIFF_BOUNDS_REWRITE_H
#define TD_TOOLS_DIFF_BOUNDS_REWRITE_H

#include "blockspec/blockspec.h"

/* Where new nodes go: ahead of `before`, or at the region's end. */
typedef struct td_cursor {
  td_ir *ir;
  td_region *region;
  td_node *before;
  td_loc loc;
} td_cursor;

td_cursor td_cursor_before(td_ir *ir, td_node *node);
td_cursor td_cursor_after(td_ir *ir, td_node *node);
/* In the grid's body, after its POINTs. */
td_cursor td_cursor_in_grid(td_ir *ir);
/* The nodes in program order, as they are now, with a NULL at the end. */
td_node **td_list_nodes(const td_ir *ir);

td_node *td_put(td_cursor *at, td_op op, td_type type, int arg_count, td_node *const *args);
td_node *td_put_bits(td_cursor *at, td_dtype dtype, td_bits bits);
td_node *td_put_number(td_cursor *at, td_dtype dtype, double value);
td_node *td_put_index(td_cursor *at, int64_t value);
/* An elementwise op, whose type follows from its arguments. */
#define td_put_op(at, op, ...) td_put_elementwise(at, op, (td_node *[3]){__VA_ARGS__})
td_node *td_put_elementwise(td_cursor *at, td_op op, td_node *const *args);
td_node *td_put_cast(td_cursor *at, td_node *x, td_dtype dtype);
/* The same op and attributes as `node`, in another dtype. The caller then replaces arguments. */
td_node *td_put_like(td_cursor *at, const td_node *node, td_dtype dtype);
/* The grid point as one number, in row-major order. */
td_node *td_put_point_number(td_cursor *at);

/* Adds an output of rank 1 to the signature, which must have room, and returns its index. */
int td_add_output(td_ir *ir, const char *name, td_dtype dtype);
/* For an ARRAY, a SCRATCH or a WINDOW on `array`: the same memory in another dtype, plainly stored, just after it. */
td_node *td_twin_memory(td_ir *ir, td_node *memory, td_dtype dtype, td_node *array);
/* The same access to a twin of its memory. */
td_node *td_put_twin_access(td_cursor *at, const td_node *access, td_node *twin, td_node *value);

#endif
