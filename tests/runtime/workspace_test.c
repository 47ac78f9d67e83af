/* A kernel whose scratch fits on no chip. */
#include <stdlib.h>

#include "tests/runtime/kernels.h"

enum { BLOCK = 1 << 17, BLOCKS = 5 };

/* Adds one, and reads the scratch back at a place that only the call knows, so that it must be in memory. */
static void add_one_through_scratch(td_builder *b) {
  td_val i = td_parallel(b, BLOCKS);
  td_ref x = td_input(b, "x", TD_F32, .shape = td_dims(BLOCK * BLOCKS), .block = td_dims(BLOCK), .index = td_dims(i));
  td_ref out =
      td_output(b, "out", TD_F32, .shape = td_dims(BLOCK * BLOCKS), .block = td_dims(BLOCK), .index = td_dims(i));
  td_ref held = td_scratch(b, "held", TD_F32, .block = td_dims(BLOCK));
  td_store(held, td_add(td_load(x), 1));
  td_store(out, td_load(td_at(held, td_ds(td_scalar(b, "zero", TD_I64), BLOCK))));
}

MODE_TEST_IN(workspace, is_the_streams_own_or_any_size_that_the_caller_gives, IN_DEVICES) {
  td_kernel *kernel = td_kernel_of(add_one_through_scratch);
  td_array *x = counting(test_device(), BLOCK * BLOCKS);
  const td_array *workspaces[] = {NULL, counting(test_device(), 2 * BLOCK + 1000)};
  for (int n = 0; n < 2; n++) {
    td_array *out = counting(test_device(), BLOCK * BLOCKS);
    const td_arg *args = td_args(td_bind("x", x), td_bind("out", out), td_bind("zero", 0));
    int64_t wanted;
    CHECK_OK(td_prepare(kernel, args, &wanted, ERR, .portable = test_mode_is(IN_PORTABLE)));
    CHECK(wanted >= BLOCK * 4);
    CHECK_OK(td_call(kernel, args, ERR, .workspace = workspaces[n]));
    check_counts_from(out, 2);
  }
}

TEST(workspace, is_explained_as_a_slow_path) {
  td_array x = td_array_of(NULL, TD_F32, BLOCK * BLOCKS);
  char *text;
  CHECK_OK(td_explain(td_kernel_of(add_one_through_scratch), td_args(td_bind("x", &x), td_bind("zero", 0)), "opencl",
                      &text, ERR));
  test_defer(free, text);
  CHECK_CONTAINS(text, "\n  workspace  ");
  CHECK_CONTAINS(text, "to avoid it: ");
}
