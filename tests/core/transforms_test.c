/* The transform stack, and the dot's rules for it. */
#include <stdio.h>

#include "core/base/integer.h"
#include "core/ir/storage.h"
#include "tandem/kernel.h"
#include "tests/core/tracing.h"

/* The inverse of td_storage_offset. */
static void index_at_offset(const td_storage *storage, int64_t offset, int rank, int64_t *index) {
  offset = td_swizzled(offset, storage->swizzle);
  for (int axis = 0; axis < rank; axis++) index[axis] = 0;
  for (const td_digit *digit = storage->digits; digit < storage->digits + storage->digit_count; digit++)
    index[digit->axis] += offset / digit->stride % digit->count * digit->divisor;
}

/* An index and its shape, transformed step by step as the manual words it. */
typedef struct point {
  int rank;
  int64_t shape[TD_MAX_STORED_RANK], index[TD_MAX_STORED_RANK];
} point;

static point transformed(point p, const td_transform *t) {
  point old = p;
  for (int i = 0; t->kind == TD_TRANSFORM_TRANSPOSE && i < t->count; i++) {
    p.shape[i] = old.shape[t->values[i]];
    p.index[i] = old.index[t->values[i]];
  }
  for (int i = 0; t->kind == TD_TRANSFORM_TILE && i < t->count; i++) {
    int axis = old.rank - t->count + i;
    p.shape[axis] /= p.shape[p.rank] = t->values[i];
    p.index[axis] /= t->values[i];
    p.index[p.rank++] = old.index[axis] % t->values[i];
  }
  return p;
}

static td_transform random_transform(const point *p) {
  td_transform t = {TD_TRANSFORM_TRANSPOSE, p->rank, {0}};
  if (test_random() % 2) {
    for (int i = 0; i < p->rank; i++) {
      int other = (int)test_random_int(0, i);
      t.values[i] = t.values[other];
      t.values[other] = i;
    }
    return t;
  }
  t = (td_transform){TD_TRANSFORM_TILE, (int)test_random_int(1, td_smaller(p->rank, 3)), {0}};
  for (int i = 0; i < t.count; i++)
    for (t.values[i] = 32 >> test_random() % 5; p->shape[p->rank - t.count + i] % t.values[i];) t.values[i]--;
  return t;
}

static void check_element(const td_type *type, const td_stack *stack, const td_storage *storage, point logical) {
  point p = logical;
  for (int i = 0; i < stack->count; i++) p = transformed(p, &stack->transforms[i]);
  int64_t offset = 0, back[TD_MAX_RANK];
  for (int axis = 0; axis < p.rank; axis++) offset = offset * p.shape[axis] + p.index[axis];
  offset *= td_dtype_size(type->dtype);
  if (storage->swizzle) offset ^= offset / 128 % (storage->swizzle / 16) * 16;
  CHECK_INT(td_storage_offset(storage, logical.index), offset);
  CHECK(offset < storage->bytes);
  index_at_offset(storage, offset, type->rank, back);
  CHECK_BYTES(back, logical.index, (size_t)type->rank * sizeof *back);
}

TEST(transforms, index_like_the_logical_block_and_invert) {
  static const int sides[] = {1, 3, 8, 12, 16, 32, 64};
  int swizzled = 0, refused;
  td_arena *arena = test_arena();
  for (int round = 0; round < (test_is_instrumented() ? 200 : 3000); round++) {
    td_type type = {.dtype = (td_dtype)test_random_int(TD_I8, TD_F64), .rank = (int)test_random_int(1, 3)};
    point logical = {.rank = type.rank};
    for (int axis = 0; axis < type.rank; axis++)
      logical.shape[axis] = type.shape[axis] = sides[test_random() % TD_COUNT(sides)];
    td_stack stack = {0};
    point stored = logical;
    for (int64_t left = test_random_int(0, 4); left--; stack.count++) {
      stack.transforms[stack.count] = random_transform(&stored);
      stored = transformed(stored, &stack.transforms[stack.count]);
    }
    int64_t width = stored.shape[stored.rank - 1] * td_dtype_size(type.dtype);
    if (width == 32 || width == 64 || width == 128) stack.transforms[stack.count++] = td_swizzle(width);
    test_note("round %d", round);
    CHECK(!td_stack_fault(arena, &type, &stack, &refused));
    td_storage storage = td_storage_of(&type, &stack);
    swizzled += storage.swizzle != 0;
    for (int i = 0; i < 40; i++) {
      for (int axis = 0; axis < type.rank; axis++) logical.index[axis] = test_random_int(0, type.shape[axis] - 1);
      check_element(&type, &stack, &storage, logical);
    }
  }
  CHECK(swizzled >= 20);
}

TEST(transforms, can_be_asked_outside_a_kernel) {
  td_stored_block stored = {.size = sizeof stored};
  int64_t offsets[4 * 6];
  CHECK_OK(td_transform_block(TD_F32, TD_SHAPE(4, 6), (td_transform[]){td_tile(2, 3)}, 1, &stored, offsets, ERR));
  CHECK_INT(stored.rank, 4);
  CHECK_INT(offsets[1 * 6 + 4], 4 * (6 + 3 + 1));
  CHECK_ERROR(
      td_transform_block(TD_F32, TD_SHAPE(8), (td_transform[]){td_swizzle(32), td_tile(2)}, 2, &stored, NULL, ERR),
      TD_ERR_KERNEL, "a swizzle must be the last");
  CHECK_INT(stored.refused, 1);
  CHECK_ERROR(td_transform_block(TD_F32, TD_SHAPE(4, 0), NULL, 0, &stored, NULL, ERR), TD_ERR_ARGUMENT, "from 1 to");
}

/* A dot whose right operand is a block like this. */
static struct {
  td_dtype dtype;
  int rows, columns, first_column;
  bool is_transposed;
  td_transform transforms[TD_MAX_TRANSFORMS];
} right;

static void dot_of_right(td_builder *b) {
  td_spec spec = {.size = sizeof spec, .block = td_dims(right.rows, right.columns)};
  memcpy(spec.transforms, right.transforms, sizeof spec.transforms);
  td_ref block = td_trace_input(b, (td_loc){0}, "w", right.dtype, &spec);
  td_val y = td_load(td_at(block, TD_ALL, td_ds(right.first_column, right.columns - right.first_column)));
  if (right.is_transposed) y = td_transpose(y);
  td_print(b, "{}", td_dot(td_full(b, right.dtype, td_dims(16, td_shape_of(y).at[0]), 1), y));
}

static void check_advice(const char *cause) {
  td_trace trace;
  CHECK_ERROR(try_tracing(dot_of_right, NULL, &trace), TD_ERR_KERNEL, cause);
  const char *advice = strstr(test_error.message, "state {");
  int count = 0, rows, columns, width;
  CHECK_MSG(advice, "no advice in: %s", test_error.message);
  memset(right.transforms, 0, sizeof right.transforms);
  if (strstr(advice, "td_transpose_axes(1, 0), ")) right.transforms[count++] = td_transpose_axes(1, 0);
  CHECK_INT(sscanf(strstr(advice, "td_tile"), "td_tile(%d, %d), td_swizzle(%d)} on a block of [%d, %d]", &rows,
                   &columns, &width, &right.rows, &right.columns),
            5);
  right.transforms[count++] = td_tile(rows, columns);
  right.transforms[count] = td_swizzle(width);
  CHECK_OK(try_tracing(dot_of_right, NULL, &trace));
  memset(right.transforms, 0, sizeof right.transforms);
  CHECK_OK(try_tracing(dot_of_right, NULL, &trace));
}

#define RIGHT(...) \
  right = (__typeof__(right)) { __VA_ARGS__ }

TEST(transforms, of_a_dot_are_refused_with_advice_that_works) {
  RIGHT(TD_F16, 16, 20, 0, true, {td_tile(8, 64), td_swizzle(128)});
  check_advice("64 does not divide 20");
  RIGHT(TD_F16, 17, 20, 0, true, {td_swizzle(64)});
  check_advice("needs a last side of exactly 32 elements, not 20");
  RIGHT(TD_F16, 16, 64, 0, true, {td_tile(8, 24), td_swizzle(48)});
  check_advice("24 does not divide 64");
  RIGHT(TD_F16, 64, 64, 0, true, {td_tile(8, 64)});
  check_advice("b comes from \"w\", a block of f16[64, 64] whose stated transforms do not suit the tensor cores");
  RIGHT(TD_BF16, 12, 48, 0, false, {td_tile(4, 16), td_swizzle(32)});
  check_advice("swizzled tiles of 8 rows");
  RIGHT(TD_E4M3, 40, 64, 0, false, {td_tile(8, 64), td_swizzle(64)});
  check_advice("whose rows run along the summed axis");
}

TEST(transforms, of_a_dot_are_seen_through_views) {
  td_trace trace;
  RIGHT(TD_F16, 16, 128, 4, true, {td_tile(8, 64), td_swizzle(128)});
  CHECK_ERROR(try_tracing(dot_of_right, NULL, &trace), TD_ERR_KERNEL, "of 16 along axis 1");
  right.first_column = 16;
  CHECK_OK(try_tracing(dot_of_right, NULL, &trace));
}

TEST(transforms, that_suit_a_dot_are_taken) {
  td_trace trace;
  RIGHT(TD_F16, 64, 64, 0, false, {td_swizzle(128)});
  CHECK_OK(try_tracing(dot_of_right, NULL, &trace));
  RIGHT(TD_I8, 64, 16, 0, false, {td_transpose_axes(1, 0), td_tile(16, 32), td_swizzle(32)});
  CHECK_OK(try_tracing(dot_of_right, NULL, &trace));
  RIGHT(TD_F32, 6, 6, 0, false, {td_tile(2, 3)});
  CHECK_OK(try_tracing(dot_of_right, NULL, &trace));
}
