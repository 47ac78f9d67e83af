#include <string.h>

#include "core/array.h"
#include "tests/runtime/kernels.h"

TEST(array, view_is_row_major) {
  td_array array = td_array_of(NULL, TD_F16, 2, 0, 5);
  CHECK_INT(array.rank, 3);
  CHECK_BYTES(array.strides, ((int64_t[]){5, 5, 1}), 3 * sizeof(int64_t));
  CHECK_INT(td_array_elements(&array), 0);
  array = td_array_view(NULL, TD_F16, 0, NULL);
  CHECK_INT(td_array_elements(&array), 1);
}

TEST(array, span_follows_negative_and_zero_strides) {
  td_array array = {.offset = 8, .dtype = TD_F32, .rank = 3, .shape = {2, 3, 9}, .strides = {3, -1, 0}};
  CHECK_INT(td_array_span(&array).low, 0);
  CHECK_INT(td_array_span(&array).high, 24);
  CHECK(!td_array_is_compact(&array));
  array.shape[2] = 1;
  CHECK(td_array_is_compact(&array));
  array.strides[0] = 4;
  CHECK(!td_array_is_compact(&array));
}

TEST(array, absurd_ones_are_refused) {
  td_array array;
  CHECK_ERROR(td_array_alloc(NULL, TD_F32, TD_SHAPE(3, -1), &array, ERR), TD_ERR_ARGUMENT, "negative extent");
  CHECK_ERROR(td_array_alloc(NULL, TD_F32, TD_SHAPE(1LL << 40, 1LL << 40), &array, ERR), TD_ERR_ARGUMENT,
              "larger than");
  CHECK_ERROR(td_array_alloc(NULL, TD_NO_DTYPE, TD_SHAPE(1), &array, ERR), TD_ERR_ARGUMENT, "no valid dtype");
  CHECK_ERROR(td_array_alloc(NULL, TD_F32, 9, NULL, &array, ERR), TD_ERR_ARGUMENT, "rank outside");
  td_array_free(&array);
  td_array far = *counting(NULL, 4);
  far.strides[0] = INT64_MIN;
  CHECK_ERROR(td_array_copy(&far, counting(NULL, 4), ERR), TD_ERR_ARGUMENT, "the destination has strides that reach");
  CHECK_ERROR(td_array_copy(counting(NULL, 3), counting(NULL, 4), ERR), TD_ERR_ARGUMENT,
              "f32[3] but the source is f32[4]");
}

enum { PARENT_BYTES = 8 * 1024 };

/* Some view of the parent whose elements are all different: its axes in any order, gapped or reversed. */
static td_array random_view(const td_array *parent, const td_array *like) {
  td_array view = *like;
  view.data = parent->data;
  view.device = parent->device;
  int64_t stride = 1, start = test_random_int(0, 3);
  for (int n = 0, turn = (int)test_random_int(0, 2); n < view.rank; n++) {
    int axis = (n + turn) % view.rank;
    stride *= test_random_int(0, 3) ? 1 : 2;
    view.strides[axis] = test_random_int(0, 3) ? stride : -stride;
    if (view.strides[axis] < 0 && view.shape[axis]) start += stride * (view.shape[axis] - 1);
    stride *= view.shape[axis];
  }
  view.offset = start * td_dtype_size(view.dtype);
  return view;
}

static int64_t byte_of(const td_array *array, int64_t index) {
  int64_t at = array->offset;
  for (int axis = array->rank - 1; axis >= 0; index /= array->shape[axis--])
    at += index % array->shape[axis] * array->strides[axis] * td_dtype_size(array->dtype);
  return at;
}

MODE_TEST_IN(array, copy_moves_the_elements_and_no_other_byte, IN_INTERP | IN_OPENCL | IN_CUDA) {
  static const td_dtype dtypes[] = {TD_U8, TD_F16, TD_I32, TD_F64};
  unsigned char bytes[2][PARENT_BYTES], result[PARENT_BYTES];
  for (int round = 0; round < 120; round++) {
    test_note("round %d", round);
    int64_t shape[3] = {test_random_int(0, 4), test_random_int(1, 4), test_random_int(1, 5)};
    td_array like = td_array_view(NULL, dtypes[test_random_int(0, 3)], (int)test_random_int(0, 3), shape);
    td_array parents[2], views[2], back = td_array_of(result, TD_U8, PARENT_BYTES);
    for (int side = 0; side < 2; side++) {
      for (int n = 0; n < PARENT_BYTES; n++) bytes[side][n] = (unsigned char)test_random();
      td_array host = td_array_of(bytes[side], TD_U8, PARENT_BYTES);
      CHECK_OK(td_array_clone(round >> side & 1 ? test_device() : NULL, &host, &parents[side], ERR));
      views[side] = random_view(&parents[side], &like);
    }
    CHECK_OK(td_array_copy(&views[0], &views[1], ERR));
    CHECK_OK(td_array_copy(&back, &parents[0], ERR));
    for (int side = 0; side < 2; side++) td_array_free(&parents[side]);
    for (int64_t n = 0; n < td_array_elements(&like); n++)
      memcpy(&bytes[0][byte_of(&views[0], n)], &bytes[1][byte_of(&views[1], n)], (size_t)td_dtype_size(like.dtype));
    CHECK_BYTES(result, bytes[0], PARENT_BYTES);
  }
}
