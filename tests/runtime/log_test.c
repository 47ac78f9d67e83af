/* What a kernel prints and asserts reaches the caller in the same way from every device. */
#include <stdio.h>
#include <stdlib.h>

#include "tests/runtime/kernels.h"

typedef struct heard {
  int count;
  char first[200], last[200];
} heard;

static void listen_to(void *user, const char *text) {
  heard *h = user;
  snprintf(h->count++ ? h->last : h->first, sizeof h->first, "%s", text);
}

static void print_and_assert(td_builder *b) {
  td_val i = td_parallel(b, 3);
  td_val x = td_load(td_input(b, "x", TD_F32, .shape = td_dims(12), .block = td_dims(4), .index = td_dims(i)));
  TD_WHEN(td_eq(i, 1)) {
    td_print(b, "block {}", i);
    td_print(b, "{}", td_reshape(x, td_dims(2, 2)));
  }
  td_assert(b, td_lt(x, td_scalar(b, "limit", TD_F32)), "x is under the limit");
}

MODE_TEST(log, prints_each_text_whole_and_fails_at_an_assertion) {
  const td_array *x = counting(test_device(), 12);
  for (int round = 0; round < 2; round++) {
    heard h = {0};
    td_kernel *kernel = td_kernel_of(print_and_assert);
    CHECK_ERROR(
        td_call(kernel, td_args(td_bind("x", x), td_bind("limit", 12)), ERR, .print = listen_to, .print_user = &h),
        TD_ERR_FINDING, "x is under the limit");
    CHECK_CONTAINS(ERR->message, "log_test.c:");
    h = (heard){0};
    CHECK_OK(
        td_call(kernel, td_args(td_bind("x", x), td_bind("limit", 13)), ERR, .print = listen_to, .print_user = &h));
    CHECK_INT(h.count, 2);
    CHECK_STR(h.first, "block 1");
    CHECK_STR(h.last, "[[5. 6.]\n [7. 8.]]");
  }
}

static void assert_in_one_step(td_builder *b) {
  td_parallel(b, 1);
  td_val step = td_sequential(b, 3), row = td_parallel(b, 2);
  td_assert(b, td_lt(td_mul(step, row), 2), "too far");
}

MODE_TEST_IN(log, names_an_axis_whose_index_is_unused, IN_DEVICES) {
  CHECK_ERROR(td_call(td_kernel_of(assert_in_one_step), NULL, ERR), TD_ERR_FINDING, "grid point (0, 2, 1): too far");
}

static void print_much(td_builder *b) { td_print(b, "{}", td_add(td_arange(b, 2048), td_parallel(b, 600))); }

MODE_TEST_IN(log, says_when_it_overflows, IN_DEVICES) {
  heard h = {0};
  CHECK_OK(td_call(td_kernel_of(print_much), NULL, ERR, .print = listen_to, .print_user = &h));
  CHECK_INT(h.count, (1 << 20) / 2049 + 1);
  CHECK_CONTAINS(h.last, "more than its log holds");
}

TEST(log, shows_in_the_lowered_text) {
  char *text;
  CHECK_OK(td_emit(td_kernel_of(print_much), NULL, "lowered", &text, ERR));
  test_defer(free, text);
  CHECK_CONTAINS(text, "u64 = array 1048576\n");
}
