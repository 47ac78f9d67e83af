#include "core/ir/storage.h"

#include <inttypes.h>

#include "core/base/error.h"
#include "core/base/guard.h"
#include "core/base/integer.h"
#include "core/ir/rules.h"
#include "core/ir/text/print.h"
#include "core/ir/verify.h"

static td_storage row_major(const td_type *type, unsigned squeezed) {
  td_storage storage = {0};
  for (int axis = 0; axis < type->rank; axis++)
    if (!(squeezed >> axis & 1))
      storage.digits[storage.digit_count++] = (td_digit){.axis = axis, .divisor = 1, .count = type->shape[axis]};
  return storage;
}

static void apply(td_storage *storage, const td_transform *transform) {
  td_storage old = *storage;
  switch (transform->kind) {
  case TD_TRANSFORM_TILE:
    for (int i = 0; i < transform->count; i++) {
      td_digit *outer = &storage->digits[old.digit_count - transform->count + i];
      td_digit *inner = &storage->digits[storage->digit_count++];
      *inner = *outer;
      inner->count = transform->values[i];
      outer->divisor *= inner->count;
      outer->count /= inner->count;
    }
    break;
  case TD_TRANSFORM_TRANSPOSE:
    for (int i = 0; i < transform->count; i++) storage->digits[i] = old.digits[transform->values[i]];
    break;
  default: storage->swizzle = transform->values[0];
  }
}

td_storage td_storage_of(const td_type *type, const td_stack *stack) {
  td_storage storage = row_major(type, stack ? stack->squeezed : 0);
  for (int i = 0; stack && i < stack->count; i++) apply(&storage, &stack->transforms[i]);
  storage.bytes = td_dtype_size(type->dtype);
  for (int i = storage.digit_count - 1; i >= 0; i--) {
    storage.digits[i].stride = storage.bytes;
    storage.bytes *= storage.digits[i].count;
  }
  return storage;
}

int64_t td_storage_offset(const td_storage *storage, const int64_t *index) {
  int64_t offset = 0;
  for (const td_digit *digit = storage->digits; digit < storage->digits + storage->digit_count; digit++)
    offset += index[digit->axis] / digit->divisor % digit->count * digit->stride;
  return td_swizzled(offset, storage->swizzle);
}

static bool is_swizzle_width(int bytes) { return bytes == 32 || bytes == 64 || bytes == 128; }

const char *td_swizzle_advice(td_arena *arena, const td_type *block, int slow, int fast, int width) {
  int row = width / td_dtype_size(block->dtype);
  td_type fitting = *block;
  fitting.shape[slow] = (int32_t)td_round_up(block->shape[slow], TD_SWIZZLE_ROWS);
  fitting.shape[fast] = (int32_t)td_round_up(block->shape[fast], row);
  td_text text = {.arena = arena};
  td_append(&text, "state {");
  if (slow != block->rank - 2 || fast != block->rank - 1) {
    td_append(&text, "td_transpose_axes(");
    for (int axis = 0; axis < block->rank; axis++)
      if (axis != slow && axis != fast) td_append(&text, "%d, ", axis);
    td_append(&text, "%d, %d), ", slow, fast);
  }
  td_append(&text, "td_tile(%d, %d), td_swizzle(%d)} on a block of %s, or state no transforms and they are inferred",
            TD_SWIZZLE_ROWS, row, width, td_shape_text(arena, &fitting));
  return text.data;
}

static const char *tile_fault(td_arena *arena, const td_storage *storage, const td_transform *tile) {
  TD_RULE(tile->count >= 1 && tile->count <= storage->digit_count, "a tile has from 1 to %d sides here, not %d",
          storage->digit_count, tile->count);
  TD_RULE(storage->digit_count + tile->count <= TD_MAX_DIGITS, "a stored block has at most %d axes", TD_MAX_DIGITS);
  for (int i = 0; i < tile->count; i++) {
    int64_t side = storage->digits[storage->digit_count - tile->count + i].count;
    TD_RULE(tile->values[i] >= 1 && side % tile->values[i] == 0,
            "each side of a tile must divide the side that it splits, and %d does not divide %" PRId64, tile->values[i],
            side);
  }
  return NULL;
}

static const char *transpose_fault(td_arena *arena, const td_storage *storage, const td_transform *transpose) {
  unsigned seen = 0;
  for (int i = 0; transpose->count == storage->digit_count && i < transpose->count; i++)
    if (transpose->values[i] >= 0 && transpose->values[i] < transpose->count) seen |= 1u << transpose->values[i];
  if (transpose->count == storage->digit_count && seen == (1u << storage->digit_count) - 1) return NULL;
  return td_arena_format(arena, "a transpose must list each of the %d axes here once", storage->digit_count);
}

static const char *swizzle_fault(td_arena *arena, const td_storage *storage, const td_transform *swizzle, int size) {
  int width = swizzle->values[0];
  TD_RULE(swizzle->count == 1 && is_swizzle_width(width), "a swizzle is 32, 64 or 128 bytes wide, not %d", width);
  int64_t bytes = storage->digit_count ? storage->digits[storage->digit_count - 1].count * size : size;
  if (storage->digit_count && bytes == width) return NULL;
  return td_arena_format(arena, "a swizzle of %d bytes needs a last side of exactly %d elements, not %" PRId64, width,
                         width / size, bytes / size);
}

static const char *transform_fault(td_arena *arena, const td_storage *storage, const td_transform *transform,
                                   int size) {
  if (storage->swizzle) return "a swizzle must be the last transform";
  switch (transform->kind) {
  case TD_TRANSFORM_TILE: return tile_fault(arena, storage, transform);
  case TD_TRANSFORM_TRANSPOSE: return transpose_fault(arena, storage, transform);
  case TD_TRANSFORM_SWIZZLE: return swizzle_fault(arena, storage, transform, size);
  default: return "it is neither a tile, a transpose nor a swizzle";
  }
}

/* A stack that ends in a swizzle gets the whole recipe, so that mending one transform does not just break the next. */
static const char *advice(td_arena *arena, const td_type *type, const td_stack *stack) {
  const td_transform *first = &stack->transforms[0], *last = &stack->transforms[stack->count - 1];
  if (type->rank < 2 || last->kind != TD_TRANSFORM_SWIZZLE) return "";
  td_storage storage = row_major(type, 0);
  if (first->kind == TD_TRANSFORM_TRANSPOSE && !transpose_fault(arena, &storage, first)) apply(&storage, first);
  int slow = storage.digits[type->rank - 2].axis, fast = storage.digits[type->rank - 1].axis;
  int width = is_swizzle_width(last->values[0]) ? last->values[0] : 128;
  return td_arena_format(arena, "; %s", td_swizzle_advice(arena, type, slow, fast, width));
}

const char *td_stack_fault(td_arena *arena, const td_type *type, const td_stack *stack, int *refused) {
  td_storage storage = row_major(type, 0);
  for (int i = 0; i < stack->count; i++) {
    const char *fault = transform_fault(arena, &storage, &stack->transforms[i], td_dtype_size(type->dtype));
    if (fault) {
      *refused = i;
      return td_arena_format(arena, "transform %d does not fit the block %s: %s%s", i, td_type_text(arena, type), fault,
                             advice(arena, type, stack));
    }
    apply(&storage, &stack->transforms[i]);
  }
  return NULL;
}

static void list_offsets(const td_type *type, const td_storage *storage, int64_t *offsets) {
  int64_t index[TD_MAX_RANK] = {0};
  for (int64_t left = td_type_elements(type); left > 0; left--) {
    *offsets++ = td_storage_offset(storage, index);
    for (int axis = type->rank - 1; axis >= 0 && ++index[axis] == type->shape[axis]; axis--) index[axis] = 0;
  }
}

td_status td_transform_block(td_dtype dtype, int rank, const int64_t *shape, const td_transform *transforms, int count,
                             td_stored_block *stored, int64_t *offsets, td_error *err) {
  if (!stored || stored->size < sizeof *stored)
    return td_fail(err, TD_ERR_ARGUMENT, "td_transform_block: set stored->size to sizeof(td_stored_block)");
  stored->refused = -1;
  if (!td_dtype_name(dtype)) return td_fail(err, TD_ERR_ARGUMENT, "td_transform_block: %d is no dtype", (int)dtype);
  if (rank < 0 || rank > TD_MAX_RANK || count < 0 || count > TD_MAX_TRANSFORMS)
    return td_fail(err, TD_ERR_ARGUMENT, "td_transform_block: takes up to %d axes and %d transforms, not %d and %d",
                   TD_MAX_RANK, TD_MAX_TRANSFORMS, rank, count);
  td_type type = {.dtype = dtype, .rank = rank};
  for (int64_t axis = 0, room = TD_MAX_TILE; axis < rank; room /= shape[axis++]) {
    if (shape[axis] < 1 || shape[axis] > room)
      return td_fail(err, TD_ERR_ARGUMENT, "td_transform_block: a block has from 1 to %d elements", TD_MAX_TILE);
    type.shape[axis] = (int32_t)shape[axis];
  }
  td_stack stack = {.count = count};
  for (int i = 0; i < count; i++) stack.transforms[i] = transforms[i];

  TD_TEMPORARY_ARENA(arena, err);
  const char *fault = td_stack_fault(arena, &type, &stack, &stored->refused);
  if (fault) return td_fail(err, TD_ERR_KERNEL, "%s", fault);

  td_storage storage = td_storage_of(&type, &stack);
  stored->rank = storage.digit_count;
  for (int i = 0; i < storage.digit_count; i++) stored->shape[i] = storage.digits[i].count;
  if (offsets) list_offsets(&type, &storage, offsets);
  return TD_OK;
}
