#include "tests/cli/shell.h"

#define SMALL_GEMM "gemm a=random:f16:40x64 b=random:f16:16x64 "

TEST(cli, tune_keeps_its_timings_and_adds_to_them) {
  CHECK_EXIT(tandem("tune " SMALL_GEMM "--space bm=16,32 --file t.txt"), 0, "3 timed now; the timings are in t.txt");
  CHECK_EXIT(tandem("tune " SMALL_GEMM "--space bm=16,32 --space 'bm=16 bk=32' --file t.txt"), 0, "1 timed now");
  CHECK_CONTAINS(test_read_file(test_path("t.txt"), NULL), "\tbk=32 bm=16\t");
  CHECK_EXIT(tandem("tune " SMALL_GEMM "--space bm=16,32 --budget 0 --file none.txt"), 0, "1 timed now");
  CHECK_EXIT(tandem("tune " SMALL_GEMM), 2, "needs configs to try");
  CHECK_EXIT(tandem("tune " SMALL_GEMM "--space rows=8"), 2, "\"rows\", which is no td_param");
  CHECK_EXIT(tandem("tune " SMALL_GEMM "--space bm=16 --file absent/t.txt"), 2, "absent/t.txt");
}

TEST(cli, explain_needs_no_device) {
  CHECK_EXIT(tandem("explain " SMALL_GEMM "--target opencl"), 0, "Kernel \"gemm\" for opencl");
  CHECK_EXIT(tandem("explain " SMALL_GEMM "--target sm_60"), 2, "is no target");
}

TEST(cli, export_writes_a_pair_that_builds_as_c_and_is_usable_from_cxx) {
  CHECK_EXIT(tandem("export " SMALL_GEMM), 2, "needs --out PATH");
  if (test_is_instrumented()) SKIP("NVRTC is not run under Valgrind or a sanitizer");
  shell_result exported =
      tandem("export prelu x=zeros:f32:2x3x8 weight=zeros:f32:3 --out my-op --name op --targets sm_80");
  if (exported.status == 3) SKIP("%s", exported.err);
  CHECK_EXIT(exported, 0, "wrote my-op.c and my-op.h");
  CHECK_EXIT(shell("cc -std=c11 -Wall -Wextra -pedantic -Werror -c my-op.c && c++ -fsyntax-only -xc++ my-op.h"), 0, "");
}
