/* TANDEM_MODE=diff. The mock runs nothing, so each call that is compared differs, and each other call succeeds. */
#include <stdlib.h>

#include "tandem/diff.h"
#include "tandem/kernel.h"
#include "tests/cuda/fixture.h"

static void store_ones(td_builder *b) {
  td_store(td_output(b, "out", TD_F32, .shape = td_dims(32), .block = td_dims(32)), 1);
}

TEST(shadow, compares_one_call_in_n_and_writes_a_reproducer) {
  ON_THE_MOCK(test_mock_compiler_setting(), "TANDEM_CACHE_MIB=0", "TANDEM_MODE=diff:3",
              test_format("TANDEM_DUMP=%s", test_path("")));
  td_array out = td_array_of(test_alloc(32 * sizeof(float)), TD_F32, 32);
  for (int call = 0; call < 5; call++) {
    test_note("call %d", call);
    CHECK_ERROR(td_call(td_kernel_of(store_ones), td_args(td_bind("out", &out)), ERR),
                call % 3 ? TD_OK : TD_ERR_DIFFERENT, call % 3 ? "" : "never stored by the device");
  }
  const char *second = test_format("%s/difference-2", getenv("TANDEM_DUMP"));
  CHECK_ERROR(td_diff_replay(second, ERR), TD_ERR_DIFFERENT, "cuda:0 differs from the interpreter");
  CHECK_OK(td_diff_replay(second, ERR, .call = TD_OPTIONS(td_call_options, .like = "sm_90a")));
}
