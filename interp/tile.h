/* Tiles as strided views, and the two things done to them: copying, and mapping an elementwise op. */
#ifndef TD_INTERP_TILE_H
#define TD_INTERP_TILE_H

#include <string.h>

#include "core/ir.h"
#include "core/scalar.h"
#include "interp/isa.h"

typedef enum td_form {
  TD_UNIFORM, /* one element stands for all */
  TD_DENSE,   /* row-major, with no gaps */
  TD_STRIDED
} td_form;

/* Where a tile's elements are. Its type is kept elsewhere. */
typedef struct td_tile {
  char *data;
  td_form form;
  int memory;                   /* the td_access.memory_code of what it looks into; 0 for a buffer of its own */
  int64_t strides[TD_MAX_RANK]; /* in bytes */
} td_tile;

extern const uint8_t td_sizes[TD_DTYPE_COUNT];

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

td_tile td_dense_tile(void *data, const td_type *type);
/* Sets `form` from the strides. */
void td_settle(td_tile *tile, const td_type *type);
bool td_same_view(const td_tile *a, const td_tile *b, const td_type *type);
/* The part of `tile` that starts at index `first` along `axis`. */
td_tile td_tile_from(const td_tile *tile, int axis, int64_t first);

/* In row-major order. Neither tile need be aligned. */
void td_copy_tile(const td_type *type, const td_tile *to, const td_tile *from);
/* The elements in row-major order: where they are, or else copied to `spare`. */
const char *td_elements(const td_type *type, const td_tile *tile, void *spare);

void td_fill_group(char *group, const char *element, int size);

enum { TD_MAX_ARITY = 3 };

/* One elementwise op at one dtype, and the loops that compute it. */
typedef struct td_mapping {
  td_scalar_op scalar;
  int arity;
  td_dtype operands[TD_MAX_ARITY];
  td_scalar_fn *function;
  td_loop *loop;           /* NULL: one element at a time */
  td_loop *widen, *narrow; /* where `loop` works on f32 in place of a narrower float */
} td_mapping;

/* Blocks that the next grid point is likely to touch. One op at a time would wait for memory and then compute; this
   lets the loops fetch those while they work on blocks that are already in the cache. */
typedef struct td_upcoming {
  td_fetch pairs[2]; /* the second takes its turn when the first has nothing left */
} td_upcoming;

td_mapping td_mapping_of(const td_isa *isa, td_op op, td_dtype result, td_dtype operand);
/* Over `count` neighbouring results. `out` may be one of the operands, and `upcoming` may be NULL. */
void td_map_run(const td_mapping *mapping, char *out, const char *const *in, const bool *is_uniform, int64_t count,
                td_upcoming *upcoming);

static inline void td_run_loop(td_loop *loop, void *out, const td_stream *in, int64_t groups, td_upcoming *upcoming) {
  if (!upcoming) {
    loop(out, in, groups, &(td_fetch){.at = {(uintptr_t)in, (uintptr_t)in}});
    return;
  }
  td_fetch *fetch = &upcoming->pairs[!(upcoming->pairs[0].advance[0] | upcoming->pairs[0].advance[1])];
  for (int n = 0; n < 2; n++)
    if (!fetch->advance[n]) fetch->at[n] = (uintptr_t)in;
  loop(out, in, groups, fetch);
  for (int n = 0; n < 2; n++)
    if ((fetch->at[n] += (uintptr_t)groups * fetch->advance[n]) >= fetch->end[n]) fetch->advance[n] = 0;
}

/* `type` is the result's. `spare` has room for TD_MAX_ARITY + 1 tiles of that shape with 8 bytes an element. */
void td_map(const td_mapping *mapping, const td_type *type, const td_tile *out, const td_tile *const *in, char *spare,
            td_upcoming *upcoming);

#endif
