/* Tiles as strided views, and copies between them. */
#ifndef TD_INTERP_TILE_H
#define TD_INTERP_TILE_H

#include <string.h>

#include "core/ir/ir.h"

typedef enum td_form {
  TD_UNIFORM, /* one element stands for all */
  TD_DENSE,   /* row-major, with no gaps */
  TD_STRIDED
} td_form;

/* Where a tile's elements are. Its type is kept elsewhere. */
typedef struct td_tile_view {
  char *data;
  td_form form;
  int memory;                   /* the td_access.memory_code of what it looks into; 0 for a buffer of its own */
  int64_t strides[TD_MAX_RANK]; /* in bytes */
} td_tile_view;

static inline td_bits td_load_bits(const char *from, int size) {
  union {
    uint8_t u8;
    uint16_t u16;
    uint32_t u32;
    uint64_t u64;
  } element;
  switch (size) {
  case 1: return memcpy(&element, from, 1), element.u8;
  case 2: return memcpy(&element, from, 2), element.u16;
  case 4: return memcpy(&element, from, 4), element.u32;
  default: return memcpy(&element, from, 8), element.u64;
  }
}

static inline void td_store_bits(char *to, td_bits bits, int size) {
  switch (size) {
  case 1: memcpy(to, &bits, 1); break;
  case 2: memcpy(to, &bits, 2); break;
  case 4: memcpy(to, &bits, 4); break;
  default: memcpy(to, &bits, 8);
  }
}

/* A tile seen as [outer, side, inner] around one axis. */
typedef struct td_around {
  int64_t outer, side, inner;
} td_around;

td_around td_around_axis(const td_type *type, int axis);
void td_unravel(const td_type *type, int64_t element, int64_t *index);

td_tile_view td_dense_tile(void *data, const td_type *type);
/* Sets `form` from the strides. */
void td_settle(td_tile_view *tile, const td_type *type);
bool td_same_view(const td_tile_view *a, const td_tile_view *b, const td_type *type);
/* The part of `tile` that starts at index `first` along `axis`. */
td_tile_view td_tile_from(const td_tile_view *tile, int axis, int64_t first);

/* In row-major order. Neither tile need be aligned. */
void td_copy_tile(const td_type *type, const td_tile_view *to, const td_tile_view *from);
/* The elements in row-major order: where they are, or else copied to `spare`. */
const char *td_elements(const td_type *type, const td_tile_view *tile, void *spare);

/* `type`, with a side of 1 along each axis over which the tile only repeats. */
td_type td_distinct_part(td_type type, const td_tile_view *tile);

/* With `count` copies of an element. */
void td_fill(char *to, const char *element, int size, int64_t count);

#endif
