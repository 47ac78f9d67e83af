/* The steps that declare, read and write memory. */
#include "interp/access.h"

/* Spare tile 0 is td_find_offsets's own. */
enum { OFFSETS = 1, ELEMENTS, MORE_ELEMENTS };

static int64_t *offsets_room(const td_worker *worker) { return (int64_t *)(void *)td_spare(worker, OFFSETS); }

/* Unwritten scratch holds zeros, so that even a faulty kernel's results do not depend on the number of threads. */
const td_step *td_step_scratch(td_worker *worker, const td_step *step) {
  const td_type *type = &step->node->type;
  td_tile_view *tile = &worker->values[step->id].tile;
  *tile = td_dense_tile(worker->buffers + step->buffer, type);
  memset(tile->data, 0, (size_t)td_type_elements(type) * td_sizes[type->dtype]);
  return step + 1;
}

static void stage(td_worker *worker, const td_node *window, const td_stored *stored) {
  td_tile_view dense = td_dense_tile(td_spare(worker, ELEMENTS), &window->type);
  td_copy_window(worker, window, &window->type, dense.data);
  td_stored_copy(stored, td_tile_of(worker, window)->data, &dense, TD_INTO_MEMORY);
}

/* Only a window with transforms has a buffer. Any other is used in place. */
const td_step *td_step_window(td_worker *worker, const td_step *step) {
  if (!step->stored) return step + 1;
  worker->values[step->id].tile.data = worker->buffers + step->buffer;
  if (!td_is_mutable(worker->run->plan->ir->signature, step->node->args[0]->attrs.index))
    stage(worker, step->node, step->stored);
  return step + 1;
}

static td_tile_view tile_of_box(const td_memory *memory, const td_box *box) {
  td_tile_view tile = {.data = memory->data + box->offset, .form = TD_STRIDED};
  memcpy(tile.strides, box->strides, sizeof tile.strides);
  return tile;
}

/* A block with no gaps is most often followed by the next one. */
static inline void expect_next(td_worker *worker, const td_step *step, const td_tile_view *tile) {
  const td_access *access = step->access;
  if (!access->fetch_advance || tile->form != TD_DENSE) return;
  uintptr_t bytes = (uintptr_t)(access->count * access->size), operand = (uintptr_t)access->operand;
  td_fetch *fetch = &worker->upcoming.pairs[operand / 2 % 2];
  fetch->at[operand % 2] = (uintptr_t)tile->data + bytes;
  fetch->end[operand % 2] = (uintptr_t)tile->data + 2 * bytes;
  fetch->advance[operand % 2] = (uintptr_t)access->fetch_advance;
}

static inline __attribute__((always_inline)) void gather_sized(char *to, const char *from, const int64_t *offsets,
                                                               int64_t count, td_bits fill, int size) {
  for (int64_t n = 0; n < count; n++)
    td_store_bits(to + n * size, offsets[n] == TD_NOWHERE ? fill : td_load_bits(from + offsets[n], size), size);
}

static void gather(char *to, const char *from, const int64_t *offsets, int64_t count, td_bits fill, int size) {
  if (size == 2) gather_sized(to, from, offsets, count, fill, 2);
  else if (size == 4) gather_sized(to, from, offsets, count, fill, 4);
  else gather_sized(to, from, offsets, count, fill, size);
}

static void scatter(char *to, const char *from, const int64_t *offsets, int64_t count, int size) {
  for (int64_t n = 0; n < count; n++)
    if (offsets[n] != TD_NOWHERE) td_store_bits(to + offsets[n], td_load_bits(from + n * size, size), size);
}

/* Whether the access moves its whole block, element for element. If so `tile` takes the block's axes. */
static bool covers_block(const td_worker *worker, const td_step *step, const td_memory *memory, td_tile_view *tile) {
  const td_access *access = step->access;
  const td_type *block = &access->stored->type;
  td_box box;
  if (access->is_gather || !td_find_box(worker, step, memory, &box) || !box.is_whole ||
      access->count != td_type_elements(block))
    return false;
  td_tile_view in_block = {.data = tile->data};
  for (int d = 0; d < access->rank; d++) {
    const td_reach *dim = &access->dims[d];
    if (td_int_of(worker, dim->start) != (access->window ? td_window_first(worker, access->window, d) : 0))
      return false;
    if (block->shape[d] == 1) continue;
    if (dim->axis < 0 || dim->step != 1 || step->node->type.shape[dim->axis] != block->shape[d]) return false;
    in_block.strides[d] = tile->strides[dim->axis];
  }
  *tile = in_block;
  return true;
}

/* Moves a tile between its block's transformed storage and `tile`, which is dense if it is the destination. */
static void move_stored(td_worker *worker, const td_step *step, const td_memory *memory, td_tile_view tile,
                        td_direction direction) {
  const td_access *access = step->access;
  const td_type *type = &step->node->type;
  char *storage = worker->values[step->args[TD_ACCESS_MEMORY]].tile.data;
  if (covers_block(worker, step, memory, &tile)) {
    td_stored_copy(access->stored, storage, &tile, direction);
    return;
  }
  int64_t *offsets = offsets_room(worker), count = access->count;
  td_find_stored_offsets(worker, step, memory, offsets);
  if (direction == TD_FROM_MEMORY)
    gather(tile.data, storage, offsets, count, worker->values[access->value].bits, access->size);
  else scatter(storage, td_elements(type, &tile, td_spare(worker, ELEMENTS)), offsets, count, access->size);
}

static void move_box(const td_memory *memory, const td_box *box, const td_tile_view *tile, td_direction direction) {
  if (box->is_empty) return;
  td_tile_view there = tile_of_box(memory, box), here = td_part_in_box(*tile, box);
  td_copy_tile(&box->type, direction == TD_INTO_MEMORY ? &there : &here, direction == TD_INTO_MEMORY ? &here : &there);
}

static void move_rows(td_worker *worker, const td_step *step, const td_memory *memory, const td_tile_view *tile,
                      td_direction direction) {
  const td_type *type = &step->node->type;
  bool needs_fill = direction == TD_FROM_MEMORY;
  for (int64_t first = 0, side = type->shape[type->rank - 1]; first < step->access->count; first += side) {
    td_box box;
    td_find_row(worker, step, memory, first, &box);
    if (needs_fill && !box.is_whole)
      td_fill(tile->data + first * step->access->size, worker->values[step->access->value].tile.data,
              step->access->size, side);
    move_box(memory, &box, tile, direction);
  }
}

static void copy_in(td_worker *worker, const td_step *step, const td_memory *memory) {
  const td_access *access = step->access;
  const td_value *fill = &worker->values[access->value];
  const td_tile_view *out = td_own_tile(worker, step);
  td_box box;
  if (access->stored) {
    if (access->window && td_is_mutable(worker->run->plan->ir->signature, access->operand))
      stage(worker, access->window, access->stored);
    move_stored(worker, step, memory, *out, TD_FROM_MEMORY);
  } else if (td_gathers_rows(worker, step)) {
    move_rows(worker, step, memory, out, TD_FROM_MEMORY);
  } else if (!td_find_box(worker, step, memory, &box)) {
    td_find_offsets(worker, step, memory, offsets_room(worker));
    gather(out->data, memory->data, offsets_room(worker), access->count, fill->bits, access->size);
  } else if (!step->node->type.rank) {
    worker->values[step->id].bits = box.is_empty ? fill->bits : td_load_bits(memory->data + box.offset, access->size);
  } else {
    worker->read_whole_box = box.is_whole;
    if (!box.is_whole) td_copy_tile(&step->node->type, out, &fill->tile);
    move_box(memory, &box, out, TD_FROM_MEMORY);
  }
}

const td_step *td_step_read(td_worker *worker, const td_step *step) {
  const td_access *access = step->access;
  td_memory room;
  const td_memory *memory = td_accessed_memory(worker, access, &room);
  bool changes = access->scratch_changes || memory->shares & access->operands_changing;
  const td_tile_view *in_place = changes ? NULL : td_find_whole(worker, step, memory);
  worker->read_whole_box = in_place != NULL;
  if (in_place) expect_next(worker, step, in_place);
  else copy_in(worker, step, memory);
  return step + 1;
}

const td_step *td_step_write(td_worker *worker, const td_step *step) {
  const td_access *access = step->access;
  const td_type *type = &step->node->type;
  td_memory room;
  const td_memory *memory = td_accessed_memory(worker, access, &room);
  td_tile_view value = worker->values[access->value].tile;
  if (access->stored) {
    move_stored(worker, step, memory, value, TD_INTO_MEMORY);
    if (!access->window) return step + 1;
    /* Stores act in program order, so what was stored goes on to the array at once. */
    value = td_dense_tile(td_spare(worker, MORE_ELEMENTS), type);
    move_stored(worker, step, memory, value, TD_FROM_MEMORY);
  }
  const td_tile_view *whole = td_find_whole(worker, step, memory);
  td_box box;
  if (whole) {
    td_copy_tile(type, whole, &value);
    expect_next(worker, step, whole);
  } else if (td_gathers_rows(worker, step)) {
    move_rows(worker, step, memory, &value, TD_INTO_MEMORY);
  } else if (!td_find_box(worker, step, memory, &box)) {
    td_find_offsets(worker, step, memory, offsets_room(worker));
    scatter(memory->data, td_elements(type, &value, td_spare(worker, ELEMENTS)), offsets_room(worker), access->count,
            access->size);
  } else {
    move_box(memory, &box, &value, TD_INTO_MEMORY);
  }
  return step + 1;
}

static bool looks_into(const td_tile_view *tile, const td_access *access, const td_memory *memory) {
  return tile->memory > 0 ? memory->shares >> (tile->memory - 1) & 1 : tile->memory == access->memory_code;
}

/* Whether no two elements of a tile are at one address: each stride must clear all the smaller ones. */
static bool is_one_to_one(const td_tile_view *tile, const td_type *type) {
  int64_t span = td_sizes[type->dtype];
  for (int axis = type->rank - 1; axis >= 0; axis--) {
    if (type->shape[axis] == 1) continue;
    if (tile->strides[axis] < span) return false;
    span = tile->strides[axis] * type->shape[axis];
  }
  return true;
}

/* An operand may look at the same memory only if each result replaces the very element that it came from. */
const td_tile_view *td_find_place(td_worker *worker, const td_step *step) {
  const td_access *access = step[1].access;
  const td_node *node = step->node;
  td_memory room;
  const td_memory *memory = td_accessed_memory(worker, access, &room);
  const td_tile_view *place = td_find_whole(worker, step + 1, memory);
  if (!place || (place->form != TD_DENSE && !is_one_to_one(place, &node->type))) return NULL;
  for (int n = 0; n < node->arg_count; n++) {
    const td_tile_view *operand = &worker->values[step->args[n]].tile;
    if (!looks_into(operand, access, memory)) continue;
    if ((node->op == TD_OP_DOT && n < 2) || td_sizes[node->args[n]->type.dtype] != access->size ||
        !td_same_view(operand, place, &node->type))
      return NULL;
  }
  expect_next(worker, step + 1, place);
  return place;
}

static td_bits updated(const td_node *update, td_bits old, td_bits value, const td_bits *expected) {
  if (update->attrs.combine == TD_OP_NONE) return !expected || old == *expected ? value : old;
  td_scalar_op combine = {update->attrs.combine, update->type.dtype, update->type.dtype};
  return td_scalar_eval(combine, (td_bits[]){old, value});
}

#define SWAP_AS(Word)                                                                                  \
  do {                                                                                                 \
    Word *word = (Word *)(void *)at, old = __atomic_load_n(word, __ATOMIC_RELAXED);                    \
    while (!__atomic_compare_exchange_n(word, &old, (Word)updated(update, old, value, expected), true, \
                                        __ATOMIC_RELAXED, __ATOMIC_RELAXED)) {                         \
    }                                                                                                  \
    return old;                                                                                        \
  } while (0)

static td_bits update_element(const td_node *update, char *at, td_bits value, const td_bits *expected) {
  switch (td_sizes[update->type.dtype]) {
  case 1: SWAP_AS(uint8_t);
  case 2: SWAP_AS(uint16_t);
  case 4: SWAP_AS(uint32_t);
  default: SWAP_AS(uint64_t);
  }
}

const td_step *td_step_update(td_worker *worker, const td_step *step) {
  const td_access *access = step->access;
  const td_node *node = step->node, *compared = node->args[TD_ACCESS_EXPECTED];
  td_memory room;
  const td_memory *memory = td_accessed_memory(worker, access, &room);
  int64_t *offsets = offsets_room(worker), count = access->count;
  if (access->stored && !access->window) td_find_stored_offsets(worker, step, memory, offsets);
  else td_find_offsets(worker, step, memory, offsets);
  const char *values = td_elements(&node->type, &worker->values[access->value].tile, td_spare(worker, ELEMENTS));
  const char *expected =
      compared ? td_elements(&node->type, td_tile_of(worker, compared), td_spare(worker, MORE_ELEMENTS)) : NULL;
  char *olds = td_own_tile(worker, step)->data;
  for (int64_t n = 0, size = access->size; n < count; n++) {
    td_bits old = 0, wanted = expected ? td_load_bits(expected + n * size, access->size) : 0;
    if (offsets[n] != TD_NOWHERE)
      old = update_element(node, memory->data + offsets[n], td_load_bits(values + n * size, access->size),
                           expected ? &wanted : NULL);
    td_store_bits(olds + n * size, old, access->size);
  }
  return step + 1;
}
