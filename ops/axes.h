/* Broadcasting, and the fewest axes that walk several arrays together. Only views change: no element moves. */
#ifndef TD_OPS_AXES_H
#define TD_OPS_AXES_H

#include "ops/operator.h"

/* Grows the shape of `result` by the first `rank` axes of `array`, as NumPy does. False if they do not agree. */
bool td_broadcast_shape(td_array *result, const td_array *array, int rank);
/* Whether `array` broadcasts to the shape of `result` as that is. */
bool td_broadcasts_to(const td_array *array, const td_array *result);
/* Gives `view` the shape of `result`, with strides of 0 along the axes that it lacks. */
void td_broadcast_view(td_array *view, const td_array *result);
/* Makes axis `from` number `to`, and keeps the order of the rest. */
void td_move_axis(td_array *view, int from, int to);

/* Rewrites the first `rank` axes of views that agree on them: those of extent 1 go, the others are sorted by the last
   view's strides, and neighbours that are one run in every view merge. One axis at least remains, if there is room. */
void td_merge_axes(td_array *const *views, int count, int rank);

/* An array's shape, its block, and which one a grid point has. */
typedef struct td_tiling {
  td_dims shape, block, index;
  bool moves_inside; /* along the last two axes */
} td_tiling;

/* Adds a parallel axis of the grid, over `extent` in blocks of `side`, or squeezed if that is 0. */
void td_tile_axis(td_builder *b, td_tiling *tiling, td_val extent, int side);
/* The window of an input whose axes are the last ones of the tiling. Where its extent is 1, so is its block's side. */
td_ref td_broadcast_input(td_builder *b, const char *name, const td_tiling *tiling);
/* Which elements of the block lie inside the array. */
td_val td_inside_array(td_builder *b, const td_tiling *tiling);
/* What a template's body gave, for an output whose dtype its author did not state. A float is refused where that is an
   integer, and an integer that does not fit, among the elements `inside`, fails the call. */
td_val td_template_result(td_builder *b, td_val result, td_dtype dtype, td_val inside);

#endif
