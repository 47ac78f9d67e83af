#include "tests/cli/shell.h"

#define SOFTMAX "diff softmax x=random:f32:9x300 --like sm_90a"

TEST(cli_diff, agrees_exactly_and_within_the_derived_tolerance) {
  CHECK_EXIT(tandem(SOFTMAX " --exact"), 0, "all 2700 elements have the same bits");
  CHECK_EXIT(tandem(SOFTMAX), 0, "none too much");
  CHECK_EXIT(tandem("diff softmax x=random:f32:9x300"), 0, "both runs were the interpreter's");
}

TEST(cli_diff, a_difference_has_a_cause_and_replays) {
  CHECK_EXIT(tandem(SOFTMAX " --ulps 0.5 --reproducer case"), 1, "the first op that differs is the reduce");
  CHECK_EXIT(tandem("diff case"), 1, "differs from the interpreter (stated tolerance)");
  CHECK_EXIT(tandem("diff case --exact"), 0, "bit for bit");
  CHECK_EXIT(tandem("diff case/before"), 2, "no reproducer");
}

TEST(cli_diff, shadows_an_unchanged_program) {
  shell_result run = shell("TANDEM_MODE=diff:2 tandem run softmax x=random:f32:9x300 out=y.npy && test -s y.npy");
  if (run.status == 3) SKIP("there is no CUDA or OpenCL device");
  CHECK_EXIT(run, 0, "");
  CHECK_EXIT(shell("TANDEM_MODE=diff:0 tandem run softmax x=random:f32:9x300 out=y.npy"), 2, "is no mode");
}
