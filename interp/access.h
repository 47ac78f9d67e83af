/* Which elements of its memory an access reaches. The steps and the checks both ask here. */
#ifndef TD_INTERP_ACCESS_H
#define TD_INTERP_ACCESS_H

#include "interp/worker.h"

/* The part of an access's tile that takes part: first[axis] <= index < first[axis] + type.shape[axis]. */
typedef struct td_box {
  bool is_whole, is_empty;
  int64_t first[TD_MAX_RANK];
  td_type type;
  int64_t offset;               /* of the box's first element in the memory */
  int64_t strides[TD_MAX_RANK]; /* along the tile's axes */
} td_box;

/* An array's own description. A scratch's is row-major, and is written to `room`. */
static inline const td_memory *td_accessed_memory(const td_worker *worker, const td_access *access, td_memory *room) {
  if (access->window) return &worker->run->arrays[access->operand];
  const td_tile_view *tile = td_tile_of(worker, access->memory);
  room->data = tile->data;
  room->shares = 0;
  for (int d = 0; d < access->rank; d++) {
    room->shape[d] = access->memory->type.shape[d];
    room->strides[d] = tile->strides[d];
  }
  return room;
}

/* The usual case: every element takes part, and the access's own tile now looks at them in `memory`. Else NULL. */
td_tile_view *td_find_whole(td_worker *worker, const td_step *step, const td_memory *memory);
/* An access to an array lies inside it along a dimension, and did at the start `before`. How often it can make that
   move again. */
int64_t td_moves_inside(const td_worker *worker, const td_access *access, int dim, int64_t before);
/* For an access to memory with these extents and strides. Returns false unless its elements form a box. It
   overwrites spare tile 0. */
bool td_find_box(const td_worker *worker, const td_step *step, const td_memory *memory, td_box *box);

/* Whether this is a gather in which each row of the tile is a box; and that box, for the row that starts at `element`.
 */
bool td_gathers_rows(const td_worker *worker, const td_step *step);
void td_find_row(const td_worker *worker, const td_step *step, const td_memory *memory, int64_t element, td_box *box);

static inline td_tile_view td_part_in_box(td_tile_view tile, const td_box *box) {
  for (int axis = 0; axis < box->type.rank; axis++) tile.data += box->first[axis] * tile.strides[axis];
  return tile;
}

#define TD_NOWHERE INT64_MIN

/* Each element's offset in such memory, or TD_NOWHERE, in row-major order. It overwrites spare tile 0. */
void td_find_offsets(const td_worker *worker, const td_step *step, const td_memory *memory, int64_t *offsets);
/* The same in the transformed storage of its block. */
void td_find_stored_offsets(const td_worker *worker, const td_step *step, const td_memory *memory, int64_t *offsets);
/* Each element's coordinate along one dimension. They may be in spare tile 0. */
const int64_t *td_find_coordinates(const td_worker *worker, const td_step *step, int dim);

/* Where a WINDOW starts along a dimension, and its side there. */
static inline int64_t td_window_first(const td_worker *worker, const td_node *window, int dim) {
  return td_int_of(worker, window->args[1 + dim]->id);
}
static inline int64_t td_window_side(const td_worker *worker, const td_node *window, int dim) {
  return window->type.shape[dim] ? window->type.shape[dim]
                                 : worker->run->arrays[window->args[0]->attrs.index].shape[dim];
}
/* Copies a window with these sides to a dense tile, with zeros past the array's edge. */
void td_copy_window(const td_worker *worker, const td_node *window, const td_type *type, char *to);

#endif
