/* A block that is stored under its stated transforms. */
#ifndef TD_INTERP_STORED_H
#define TD_INTERP_STORED_H

#include "core/ir/storage.h"
#include "interp/tile.h"

/* Digits add up, so td_storage_offset is tabled for each axis, and the swizzle comes last. */
typedef struct td_stored {
  td_type type;
  int64_t *offsets[TD_MAX_RANK];
  int swizzle;
  int64_t run; /* elements along the last axis that stay together */
} td_stored;

/* Of a SCRATCH or a WINDOW. */
const td_stored *td_stored_new(td_arena *arena, const td_node *block);

typedef enum td_direction { TD_INTO_MEMORY, TD_FROM_MEMORY } td_direction;

/* Copies the whole block between its storage and a tile of its logical shape. */
void td_stored_copy(const td_stored *stored, char *storage, const td_tile_view *tile, td_direction direction);

#endif
