/* Kernels that `tandem fuzz` once found to go wrong, shrunk. */
#include "tandem.h"
#include "tests/support/modes.h"

static void free_kernel(void *kernel) { td_kernel_free(kernel); }

static td_kernel *found(const char *name) {
  td_kernel *kernel;
  CHECK_OK(td_kernel_load(test_format("tests/codegen/found/%s.td", name), &kernel, ERR));
  test_defer(free_kernel, kernel);
  return kernel;
}

MODE_TEST_IN(found, branch_around_a_barrier, IN_INTERP | IN_DEVICES) {
  float values[12 * 2 * 8] = {0};
  td_array out = td_array_of(values, TD_F32, 12, 2, 8);
  CHECK_OK(td_call(found("branch_around_a_barrier"), td_args(td_bind("out", &out), td_bind("g0", 4)), ERR));
  for (int i = 0; i < 12 * 2 * 8; i++) CHECK_FLOAT(values[i], i % 8);
}
