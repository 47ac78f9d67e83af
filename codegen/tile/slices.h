/* Slices and concatenations of computed tiles: in registers or by shuffles where the layout allows, else in a buffer.
 */
#ifndef TD_CODEGEN_TILE_SLICES_H
#define TD_CODEGEN_TILE_SLICES_H

#include "codegen/passes.h"

/* Thread t takes its elements of a slice from thread (t & ~cleared) ^ flipped. */
typedef struct td_slice_route {
  bool exists; /* false where a thread would need elements of several others */
  uint32_t cleared, flipped;
  td_layout layout; /* of the result */
} td_slice_route;

/* These two are for a SLICE whose `input_layout` is set. The layout is NULL if the result may as well have any. */
td_slice_route td_route_of_slice(const td_node *slice);
const td_layout *td_layout_of_slice(td_compiler *c, const td_node *slice, bool is_of_scan);
/* Whether a CONCAT only renames registers, if it and its operands have this layout. */
bool td_concat_keeps_threads(const td_compiler *c, const td_node *concat, const td_layout *layout);
/* The axis of which a SLICE takes every other element; -1 if there is none, or for another op. */
int td_halved_axis(const td_node *node);

/* Makes an access of the slice's shape take only the slice, in place. No step may be negative. */
void td_slice_access(td_ir *ir, td_node *access, const td_node *slice);
/* Loads the slice from a buffer that holds its operand. */
td_node *td_slice_of_buffer(td_ir *ir, td_node *buffer, const td_node *slice);
td_node *td_slice_in_memory(td_compiler *c, const td_node *slice);
td_node *td_concat_in_memory(td_compiler *c, const td_node *concat);
/* Once anchors have spread, does that to each that needs it. The new stores have no layout yet. */
void td_move_slices_through_buffers(td_compiler *c);

#endif
