#include <string.h>

#include "core/base/integer.h"
#include "tandem.h"
#include "tests/cli/kernels.h"
#include "tests/cli/shell.h"

TEST(cli, explains_itself) {
  CHECK_EXIT(tandem("--help"), 0, "softmax");
  CHECK_EXIT(shell("tandem"), 2, "usage: tandem");
  CHECK_EXIT(tandem("run --help"), 0, "--break FILE:LINE");
  CHECK_EXIT(tandem("help emit"), 0, "--target TARGET");
  CHECK_STR(tandem("--version").out, "tandem " TD_VERSION "\n");
}

TEST(cli, documents_every_option) {
  const char *manual = test_read_file("docs/cli.md", NULL);
  const char *names = shell("for c in $(tandem --help | sed -n '3,/^$/s/^  \\([a-z]*\\).*/\\1/p'); do "
                            "echo tandem $c; tandem $c --help | grep -o '^  --[a-z-]*' | cut -c3-; done")
                          .out;
  CHECK_CONTAINS(names, "tandem run\n--on\n");
  for (const char *name = names; *name; name += strcspn(name, "\n") + 1)
    CHECK_MSG(strstr(manual, test_format("`%.*s", (int)strcspn(name, "\n"), name)), "docs/cli.md lacks %.*s",
              (int)strcspn(name, "\n"), name);
}

/* Scripts rely on each line of the list, so it only grows. */
TEST(cli, keeps_every_command_and_option) {
  shell_result changes = shell(
      "for c in $(tandem --help | sed -n '3,/^$/s/^  \\([a-z]*\\).*/\\1/p'); do echo $c; "
      "tandem $c --help | sed -n \"s/^  \\(--[a-z-]*\\) [^ ].*/$c \\1 VALUE/p; t; s/^  \\(--[a-z-]*\\).*/$c \\1/p\"; "
      "done | LC_ALL=C sort | diff \"$ROOT/tests/release/commands.txt\" -");
  CHECK_EXIT(changes, 0, "");
}

TEST(cli, refuses_bad_usage_and_input) {
  static const char *const cases[][2] = {
      {"walk", "there is no command \"walk\"; there are run"},
      {"run", "run needs a KERNEL"},
      {"run gem", "\"gem\" is neither a .td file nor a ready op; those are "},
      {"run absent.td", "absent.td: No such file"},
      {"run softmax x", "expected NAME=VALUE, but got \"x\""},
      {"run softmax x=ones:f32:2 x=ones:f32:3", "x is given twice"},
      {"run softmax x=ones:f32:2 --fast", "run has no option --fast"},
      {"run softmax x=ones:f32:2 --on", "--on needs a value"},
      {"run softmax x=ones:f32:2 --json=1", "--json takes no value"},
      {"run softmax x=ones:f32:2 --on tpu", "tpu"},
      {"run softmax x=ones:f32:2 --threads 0", "--threads takes a whole number from 1"},
      {"run softmax x=ones:f32:2 --break here", "--break takes FILE:LINE"},
      {"run softmax x=ones:f32:2 --on interp --non-finite", "--non-finite needs --on checked"},
      {"run softmax x=ones:f32:2 --start x=1", "softmax has no output named x"},
      {"run softmax x=ones:f32:2 out=3", "out is an output"},
      {"run softmax x=ones:f32:2 out=no/folder.npy", "cannot write no/folder.npy"},
      {"run softmax x=ones:f32:2 out=/dev/full", "No space left"},
      {"run softmax x=ones:f32:2 >/dev/full", "cannot write to standard output"},
      {"run softmax x=ones:f32:2 y=ones:f32:2", "\"y\""},
      {"run softmax", "\"x\""},
      {"run softmax x=absent.npy", "cannot read absent.npy"},
      {"run softmax x=$ROOT/tests/fuzz/npy/objects.npy", "Python objects"},
      {"run softmax x=randn:f32:2", "is not a number, a .npy file or a recipe"},
      {"run softmax x=random:f17:2", "\"f17\" is no dtype; there are bool"},
      {"run softmax x=random:f32", "after the dtype comes a shape"},
      {"run softmax x=random:f32:2x-3", "after the dtype comes a shape"},
      {"run softmax x=random:u8:2:0..256", "a range of u8"},
      {"run softmax x=full:i32:2:0.5", "a number that i32 holds"},
      {"run softmax x=zeros:f32:4611686018427387904x8", "the array is larger than"},
      {"run prelu x=ones:f32:2x3 weight=ones:f32:4", "4"},
      {"emit softmax x=ones:f32:2 --target sm_70", "sm_70"},
      {"devices all", "devices takes only options"},
  };
  for (int i = 0; i < TD_COUNT(cases); i++) CHECK_EXIT(tandem("%s", cases[i][0]), 2, cases[i][1]);
}

TEST(cli, never_falls_back_from_an_absent_device) {
  if (test_is_instrumented()) SKIP("drivers are not run under Valgrind or a sanitizer");
  CHECK_EXIT(tandem("run softmax x=ones:f32:2 --on cuda:99"), 3, "tandem: ");
  CHECK_EXIT(shell("TANDEM_MODE=opencl:99 tandem run softmax x=ones:f32:2"), 3, "tandem: ");
}

TEST(cli, lists_devices) {
  if (test_is_instrumented()) SKIP("drivers are not run under Valgrind or a sanitizer");
  shell_result result = shell("TANDEM_MODE=checked tandem devices");
  CHECK_EXIT(result, 0, "\n* checked ");
  for (int i = 0; td_device_at(i); i++) CHECK_CONTAINS(result.out, td_device_describe(td_device_at(i))->name);
}

TEST(cli, emits_for_arrays_too_large_to_hold) {
  const char *gemm = "emit gemm a=random:f16:1000000x65536 b=random:f16:1000000x65536";
  CHECK_EXIT(tandem("%s --target sm_90a", gemm), 0, "wgmma");
  CHECK_EXIT(tandem("%s --target sm_80", gemm), 0, "mma.sync");
  CHECK_EXIT(tandem("%s --target opencl", gemm), 0, "__kernel");
  CHECK(!strstr(tandem("%s --portable", gemm).out, "wgmma"));
}

TEST(cli, writes_a_page) {
  save_scale_kernel("scale.td");
  save_racing_kernel("racing.td");
  CHECK_EXIT(tandem("view scale.td x=ones:f32:6 scale=2"), 0, "wrote scale.html, with 0 findings");
  CHECK_CONTAINS(test_read_file(test_path("scale.html"), NULL), "\"windows\":[[0,0],[1,4]]");
  CHECK_EXIT(tandem("view racing.td x=ones:f32:6 --out page.html"), 1, "wrote page.html, with 1 finding");
  CHECK_CONTAINS(test_read_file(test_path("page.html"), NULL), "\"kind\": \"race\"");
}
