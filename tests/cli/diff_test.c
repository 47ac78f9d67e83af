#include "tests/cli/shell.h"

#define SOFTMAX "diff softmax x=random:f32:9x300 --like sm_90a"

TEST(cli_diff, agrees_exactly_and_within_the_derived_tolerance) {
  CHECK_EXIT(tandem(SOFTMAX " --exact"), 0, "all 2700 elements have the same bits");
  CHECK_EXIT(tandem(SOFTMAX), 0, "none too much");
  CHECK_EXIT(tandem("diff softmax x=random:f32:9x300 --on interp"), 3, "with itself");
}

TEST(cli_diff, a_stated_tolerance_of_zero_allows_nothing) {
  CHECK_EXIT(tandem(SOFTMAX " --ulps 0 --no-cause"), 1, "(stated tolerance)");
  CHECK_EXIT(tandem(SOFTMAX " --absolute 0 --relative 0 --no-cause"), 1, "(stated tolerance)");
  CHECK_EXIT(tandem(SOFTMAX " --absolute 0 --relative 1e-3"), 0, "(stated tolerance)");
}

TEST(cli_diff, a_difference_has_a_cause_and_replays) {
  CHECK_EXIT(tandem(SOFTMAX " --ulps 0.5 --reproducer case"), 1, "the first op that differs is the reduce");
  CHECK_EXIT(tandem("diff case"), 1, "differs from the interpreter (stated tolerance)");
  CHECK_EXIT(tandem("diff case --exact"), 0, "bit for bit");
  CHECK_EXIT(tandem("diff case/before"), 2, "no reproducer");
  CHECK_EXIT(tandem("diff cas"), 2, "cannot read cas: No such file");
  CHECK_EXIT(tandem("diff case --seed 3"), 2, "a reproducer has its own values");
  CHECK_EXIT(tandem("diff case x=ones:f32:9x300"), 2, "a reproducer has its own values");
  CHECK_EXIT(shell("mv case softmax && tandem " SOFTMAX), 0, "agrees");
}

TEST(cli_diff, prints_a_command_that_replays_any_folder) {
  static const char *const folders[] = {"case", "\"it's my \\$case\"", "-case"};
  for (int i = 0; i < 3; i++)
    CHECK_EXIT(
        shell("tandem " SOFTMAX " --ulps 0.5 --reproducer=%s | sed -n 's/.*to repeat this: //p' | sh", folders[i]), 1,
        "differs from the interpreter");
}

TEST(cli_diff, replays_options_that_a_windows_editor_saved) {
  CHECK_EXIT(tandem(SOFTMAX " --ulps 0.5 --reproducer case"), 1, "");
  CHECK_EXIT(shell("sed -i '1s/^/\\xef\\xbb\\xbf/; s/$/\\r/' case/options.txt && tandem diff case"), 1,
             "stated tolerance");
}

TEST(cli_diff, replays_the_recorded_config_whatever_is_tuned) {
  CHECK_EXIT(tandem(SOFTMAX " --ulps 0.5 --reproducer case"), 1, "");
  CHECK_EXIT(tandem("tune case/kernel.td x=case/before/x.npy --space warps=1 --file t.txt"), 0, "2 timed now");
  CHECK_EXIT(shell("sed -i '/warps=1/s/[0-9]* ns$/1 ns/' t.txt && export TANDEM_TUNING=t.txt && "
                   "tandem diff case --reproducer again; cmp case/options.txt again/options.txt"),
             0, "");
}

TEST(cli_diff, replays_in_another_mode_than_the_recorded_one) {
  if (test_is_instrumented()) SKIP("drivers are not run under Valgrind or a sanitizer");
  CHECK_EXIT(tandem(SOFTMAX " --ulps 0.5 --reproducer case"), 1, "");
  CHECK_CONTAINS(test_read_file(test_path("case/report.txt"), NULL), " on CPU interpreter");
  CHECK_EXIT(shell("cp -r case far && sed -i 's/mode interp/mode cuda:99/; /^like/d' far/options.txt"), 0, "");
  CHECK_EXIT(tandem("diff far"), 3, "far was recorded on cuda:99, and another mode can replay it");
  CHECK_EXIT(shell("TANDEM_MODE=cuda:99 tandem diff far --like sm_90a"), 1, "interp like sm_90a differs");

  shell_result on_device = tandem("diff case --on opencl --exact");
  if (on_device.status == 3) SKIP("there is no OpenCL device");
  CHECK_EXIT(on_device, 0, "opencl:0 agrees");
  CHECK_EXIT(shell("TANDEM_MODE=opencl tandem " SOFTMAX), 0, "interp like sm_90a agrees");
}

TEST(cli_diff, shadows_an_unchanged_program) {
  shell_result run = shell("TANDEM_MODE=diff:2 tandem run softmax x=random:f32:9x300 out=y.npy && test -s y.npy");
  if (run.status == 3) SKIP("there is no CUDA or OpenCL device");
  CHECK_EXIT(run, 0, "");
  CHECK_EXIT(shell("TANDEM_MODE=diff:0 tandem run softmax x=random:f32:9x300 out=y.npy"), 2, "is no mode");
}
