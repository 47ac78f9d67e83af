#include <string.h>

#include "core/base/integer.h"
#include "tests/cli/shell.h"
#include "tests/support/modes.h"

static void check_passes(const char *subject, int seed, int count) {
  if (test_is_instrumented()) count = (int)td_divide_up(count, 10);
  shell_result result = tandem("fuzz %s --seed %d --count %d --largest 100 --shrink 0", subject, seed, count);
  CHECK_MSG(result.status == 0, "%s%s", result.out, result.err);
  CHECK_CONTAINS(result.out, " passed, 0 failed\n");
}

TEST(fuzz, draws_valid_kernels_whose_text_reads_back) { check_passes("--on interp", 1, 300); }
TEST(fuzz, cannot_break_the_checked_mode) { check_passes("--on checked", 2, 100); }

TEST(fuzz, cannot_stop_the_generator) {
  static const char *const targets[] = {"sm_80", "sm_90a", "opencl", "opencl-intel"};
  for (int i = 0; i < TD_COUNT(targets); i++) check_passes(test_format("--target %s", targets[i]), 3 + i, 60);
}

TEST(fuzz, draws_no_constant_index_past_the_end) { check_passes("--on interp --first 2968", 1233, 1); }

MODE_TEST_IN(fuzz, finds_no_difference, IN_OPENCL | IN_CUDA) {
  check_passes(test_format("--on %s", td_device_describe(test_device())->mode), 1, test_mode_is(IN_SIM) ? 150 : 12);
}

LARGE_MODE_TEST_IN(fuzz, finds_no_difference_in_many, IN_OPENCL | IN_CUDA) {
  check_passes(test_format("--on %s", td_device_describe(test_device())->mode), 2, 300);
}

LARGE_TEST(fuzz, finds_no_difference_in_the_simulator) {
  check_passes("--on sim:sm_90a", 2, 2000);
  check_passes("--on sim:sm_80", 2, 2000);
}

TEST(fuzz, draws_the_same_kernels_with_any_number_of_jobs) {
  const char *alone = tandem("fuzz --on interp --count 12 --jobs 1").out;
  CHECK_STR(tandem("fuzz --on interp --count 12 --jobs 3").out, alone);
  CHECK(strcmp(tandem("fuzz --on interp --count 12 --seed 2").out, alone) != 0);
}

TEST(fuzz, stops_when_its_time_is_spent) {
  CHECK_EXIT(tandem("fuzz --on interp --count 1000000 --jobs 2 --budget 0"), 0, "\n2 passed, 0 failed\n");
}

TEST(fuzz, shortens_large_kernels_and_says_so) {
  CHECK_EXIT(tandem("fuzz --target sm_90a --count 12 --largest 30"), 0, " were shortened to fit --largest\n");
  CHECK_EXIT(tandem("fuzz --target sm_90a --count 3 --largest 1"), 0, "3 were passed over as too large\n0 passed");
}

TEST(fuzz, refuses_bad_usage) {
  CHECK_EXIT(tandem("fuzz --on tpu"), 2, "tpu");
  CHECK_EXIT(tandem("fuzz --on cuda:99"), 3, "");
  CHECK_EXIT(tandem("fuzz --target sm_9"), 2, "is no target");
  CHECK_EXIT(tandem("fuzz --compile"), 2, "--target");
  CHECK_EXIT(tandem("fuzz $ROOT/tests/fuzz/td/gemm.td"), 2, "was not saved by");
}

/* The mock GPU launches nothing, so it differs on any kernel that changes an output. */
TEST(fuzz, shrinks_a_failure_and_tries_it_again) {
  const char *gpu = "TANDEM_CUDA_DRIVER=$(dirname $(command -v tandem))/tests/mock-cuda.so tandem fuzz --on cuda";
  if (test_is_instrumented()) SKIP("it needs NVRTC");
  shell_result whole = shell("%s --first 2 --count 1 --shrink 0 --out whole", gpu);
  if (whole.status == 3) SKIP("%s", whole.err);
  CHECK_EXIT(whole, 1, "0 passed, 1 failed\n");
  CHECK_EXIT(shell("%s --first 2 --count 1 --shrink 5 --out small", gpu), 1,
             "to try it again: tandem fuzz small/1-2.td");
  CHECK(strlen(test_read_file(test_path("small/1-2.td"), NULL)) <
        strlen(test_read_file(test_path("whole/1-2.td"), NULL)));
  CHECK_EXIT(shell("%s small/1-2.td", gpu), 1, "differs from the interpreter");
  CHECK_EXIT(tandem("fuzz --on interp small/1-2.td"), 0, "1 passed, 0 failed\n");
}

TEST(fuzz, refuses_at_once_a_folder_that_it_cannot_make) {
  CHECK_EXIT(tandem("fuzz --on interp --count 1 --out no/such/folder"), 2, "cannot create no/such/folder");
}
