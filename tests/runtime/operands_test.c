/* New outputs, and arrays that overlap. */
#include "core/overlap.h"
#include "tandem.h"
#include "tests/runtime/kernels.h"

enum { IN_EACH_KIND = IN_INTERP | IN_OPENCL | IN_CUDA };

MODE_TEST_IN(new_outputs, start_as_zeros, IN_EACH_KIND | IN_CHECKED) {
  for (int n = 0; n < 3; n++) {
    td_array *stale = counting(test_device(), 1);
    CHECK_OK(td_call(td_kernel_of(count_calls), td_args(td_bind("out", stale)), ERR));
    check_counts_from(stale, 2);
    CHECK_OK(td_call(td_kernel_of(count_calls), td_args(td_bind("out", stale)), ERR,
                     .new_outputs = (const char *[]){"out", NULL}));
    check_counts_from(stale, 1);
    td_array_free(stale); /* for the allocator to give out again */
    CHECK_OK(td_call(td_kernel_of(count_calls), td_args(td_bind_new("out", stale)), ERR));
    check_counts_from(stale, 1);
  }
}

TEST(new_outputs, are_dense_outputs) {
  td_array x = *counting(NULL, 4), gaps = *counting(NULL, 8);
  gaps.shape[0] = 4, gaps.strides[0] = 2;
  const td_arg *args = td_args(td_bind("x", &x), td_bind("out", &gaps));
  for (int n = 0; n < 2; n++)
    CHECK_ERROR(td_call(td_kernel_of(add_one), args, ERR, .new_outputs = (const char *[]){n ? "x" : "out", NULL}),
                TD_ERR_ARGUMENT, "new_outputs");
}

enum { SMALL_BUFFER = 512 };

static td_array random_view(void *buffer) {
  static const td_dtype dtypes[] = {TD_U8, TD_U16, TD_F32};
  td_array view = {.data = buffer, .dtype = dtypes[test_random_int(0, 2)], .rank = (int)test_random_int(0, 3)};
  for (int axis = 0; axis < view.rank; axis++)
    view.shape[axis] = test_random_int(0, 20) ? test_random_int(1, 3) : 0, view.strides[axis] = test_random_int(-7, 7);
  view.offset = SMALL_BUFFER / 2 + td_dtype_size(view.dtype) * test_random_int(-6, 6);
  return view;
}

static void count_uses(const td_array *view, int axis, int64_t offset, int *uses) {
  int size = td_dtype_size(view->dtype);
  for (int byte = 0; axis == view->rank && byte < size; byte++) uses[offset + byte]++;
  for (int64_t i = 0; axis < view->rank && i < view->shape[axis]; i++)
    count_uses(view, axis + 1, offset + i * view->strides[axis] * size, uses);
}

TEST(overlap, is_sharing_a_byte) {
  static char buffer[SMALL_BUFFER];
  for (int round = 0; round < (test_is_instrumented() ? 200 : 20000); round++) {
    td_array a = random_view(buffer), b = random_view(buffer);
    int of_a[SMALL_BUFFER] = {0}, of_b[SMALL_BUFFER] = {0};
    count_uses(&a, 0, a.offset, of_a);
    count_uses(&b, 0, b.offset, of_b);
    bool shared = false, repeated = false;
    for (int at = 0; at < SMALL_BUFFER; at++) shared |= of_a[at] && of_b[at], repeated |= of_a[at] > 1;
    CHECK_MSG(td_arrays_overlap(&a, &b, false) == shared && td_overlaps_itself(&a) == repeated, "round %d", round);
  }
}

/* Few layouts at many distances, so that a warm call must tell them apart. */
MODE_TEST_IN(overlap, an_input_is_read_as_it_was, IN_EACH_KIND) {
  enum { COUNT = 40, ALL = 256 };
  for (int round = 0; round < 60; round++) {
    td_array *buffer = counting(round % 2 ? test_device() : NULL, ALL), views[2] = {*buffer, *buffer};
    int64_t starts[2];
    for (int n = 0; n < 2; n++) {
      views[n].shape[0] = COUNT;
      views[n].strides[0] = round % 3 ? 2 : n ? -2 : 2;
      starts[n] = 100 + 4 * test_random_int(0, 2) + (n && round % 5 == 0);
      views[n].offset = starts[n] * (int64_t)sizeof(float);
    }
    float expected[ALL], found[ALL];
    for (int at = 0; at < ALL; at++) expected[at] = (float)at + 1;
    for (int i = 0; i < COUNT; i++) expected[starts[1] + i * views[1].strides[0]] = (float)(starts[0] + 2 * i + 2);
    test_note("round %d", round);
    CHECK_OK(td_call(td_kernel_of(add_one),
                     td_args(td_bind("x", &views[0]), td_bind("out", &views[1]), td_bind("block", 8)), ERR));
    td_array host = td_array_of(found, TD_F32, ALL);
    CHECK_OK(td_array_copy(&host, buffer, ERR));
    CHECK_BYTES(found, expected, sizeof found);
  }
}

static void reverse(td_builder *b) {
  td_val n = td_size(b, "n"), i = td_parallel(b, n);
  td_ref x =
      td_input(b, "x", TD_F32, .shape = td_dims(n), .block = td_dims(1), .index = td_dims(td_sub(td_sub(n, 1), i)));
  td_store(td_output(b, "out", TD_F32, .shape = td_dims(n), .block = td_dims(1), .index = td_dims(i)), td_load(x));
}

MODE_TEST_IN(overlap, the_same_view_is_right_where_in_place_would_not_be, IN_EACH_KIND) {
  td_array *x = counting(test_device(), 500), backwards = *x;
  CHECK_OK(td_call(td_kernel_of(reverse), td_args(td_bind("x", x), td_bind("out", x)), ERR));
  backwards.offset = 499 * sizeof(float), backwards.strides[0] = -1;
  check_counts_from(&backwards, 1);
  CHECK_OK(td_array_copy(x, &backwards, ERR));
  check_counts_from(x, 1);
}

static void two_outputs(td_builder *b) {
  td_store(td_output(b, "first", TD_F32, .shape = td_dims(4)), 1);
  td_store(td_output(b, "second", TD_F32, .shape = td_dims(4)), 2);
}

MODE_TEST_IN(overlap, outputs_may_interleave_but_share_no_byte, IN_EACH_KIND | IN_CHECKED) {
  td_array *buffer = counting(test_device(), 16), first = *buffer;
  first.shape[0] = 4, first.strides[0] = 2;
  td_array second = first;
  const td_arg *args = td_args(td_bind("first", &first), td_bind("second", &second));
  second.offset = sizeof(float);
  CHECK_OK(td_call(td_kernel_of(two_outputs), args, ERR));
  second.offset = 2 * sizeof(float);
  CHECK_ERROR(td_call(td_kernel_of(two_outputs), args, ERR), TD_ERR_ARGUMENT, "\"first\" and \"second\"");
  second.offset = sizeof(float), second.strides[0] = 0;
  CHECK_ERROR(td_call(td_kernel_of(two_outputs), args, ERR), TD_ERR_ARGUMENT, "\"second\"");
  CHECK_ERROR(td_array_copy(&second, &first, ERR), TD_ERR_ARGUMENT, "overlap");
}
