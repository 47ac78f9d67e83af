/* What the command may write, and what it leaves behind. */
#include <signal.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "core/base/integer.h"
#include "core/base/interrupt.h"
#include "tests/cli/kernels.h"
#include "tests/cli/shell.h"

static const int interrupts[] = {SIGINT, SIGTERM, SIGHUP};

TEST(cli_files, replaces_no_file_that_it_reads) {
  save_scale_kernel("k");
  CHECK_EXIT(shell("tandem run ./k x=ones:f32:4 scale=2 out=x && mkdir sub && ln -s k soft.npy && ln k hard.npy && "
                   "ln -s x link.npy && cp k k.html && tandem tune ./k x=./x scale=2 --space warps=1 --file t && "
                   "cksum k x t k.html >sums"),
             0, "");
  static const char *const lines[] = {"run ./k x=./x scale=3 out=k",
                                      "run ./k x=./x scale=3 out=sub/../k",
                                      "run ./k x=./x scale=3 out=soft.npy",
                                      "run ./k x=./x scale=3 out=hard.npy",
                                      "run soft.npy x=./x scale=3 out=k",
                                      "run ./k x=./x scale=3 out=link.npy",
                                      "run ./k x=./x scale=3 out=/dev/stdout >>k",
                                      "run ./k x=./x scale=3 out=t",
                                      "diff ./k x=./x scale=3 out=k --like sm_80",
                                      "view ./k x=./x scale=3 --out k",
                                      "view ./k x=./x scale=3 --out x",
                                      "view ./k x=ones:f32:4 scale=3 --start out=./x --out x",
                                      "view k.html x=./x scale=3",
                                      "tune ./k x=./x scale=3 --space warps=1 --file k"};
  for (int i = 0; i < TD_COUNT(lines); i++) {
    CHECK_EXIT(shell("TANDEM_TUNING=t tandem %s", lines[i]), 2, "and so replace");
    CHECK_EXIT(shell("cksum k x t k.html | cmp - sums"), 0, "");
  }
  CHECK_EXIT(tandem("run ./k x=sub/../x scale=3 out=x && tandem run max x=./x"), 0, "6");
}

TEST(cli_files, writes_no_format_under_the_name_of_another) {
  static const char *const lines[] = {"run softmax x=ones:f32:4 out=y.npz",
                                      "run softmax x=ones:f32:4 out=y.pt",
                                      "run softmax x=ones:f32:4 out=y.npy.txt",
                                      "diff softmax x=ones:f32:4 out=y.td --like sm_80",
                                      "view softmax x=ones:f32:4 --out y.td",
                                      "view softmax x=ones:f32:4 --out y.png",
                                      "tune softmax x=ones:f32:4 --space warps=1 --file y.json"};
  for (int i = 0; i < TD_COUNT(lines); i++) CHECK_EXIT(tandem("%s", lines[i]), 2, "let the name end in");
  CHECK_STR(shell("ls").out, "");
  CHECK_EXIT(shell("touch y.npz && ln -s y.npz y.npy && tandem run softmax x=ones:f32:4 out=y.npy"), 2, ".npz");
  static const char *const names[] = {"Y.NPY", "y", "y.2", "/dev/stdout >y.bin", "/dev/fd/1 >y.bin"};
  for (int i = 0; i < TD_COUNT(names); i++) CHECK_EXIT(tandem("run softmax x=ones:f32:4 out=%s", names[i]), 0, "");
}

/* Starts the command, and signals it once the shell's `condition` holds. Gives the names that are left.
   A process has a cwd until it ends, but no descriptor 0 while the shell redirects that. */
static const char *left_after(int number, const char *words, const char *condition) {
  return shell("rm -rf to && mkdir to && { env --default-signal tandem %s >/dev/null & }\n"
               "while [ -e /proc/$!/cwd ] && ! %s; do :; done; kill -%d $!; wait; ls -A to",
               words, condition, number)
      .out;
}

TEST(cli_files, leaves_no_temporary_when_interrupted) {
  if (test_is_instrumented()) SKIP("the arrays are large");
  for (int i = 0; i < TD_COUNT(interrupts); i++) {
    const char *left = left_after(interrupts[i], "run prelu x=zeros:f32:20000000 weight=1 out=to/y.npy",
                                  "ls -l /proc/$!/fd | grep -q /to/");
    CHECK_MSG(!*left || !strcmp(left, "y.npy\n"), "%s", left);
    CHECK_STR(left_after(interrupts[i],
                         "diff sum x=random:f32:1000x4000 --like sm_80 --ulps 0 --no-cause --reproducer to/case",
                         "[ -e to/case.draft0 ]"),
              "case\n");
  }
}

TEST(cli_files, an_interrupt_waits_for_the_last_hold) {
  for (int i = 0; i < TD_COUNT(interrupts); i++) {
    const char *mark = test_path(test_format("survived-%d", i));
    int status;
    pid_t child = fork();
    if (!child) {
      signal(interrupts[i], SIG_DFL);
      td_catch_interrupts();
      td_hold_interrupts(), td_hold_interrupts();
      raise(interrupts[i]);
      td_release_interrupts();
      if (!symlink(".", mark)) td_release_interrupts();
      _exit(0);
    }
    CHECK(waitpid(child, &status, 0) == child && WIFSIGNALED(status) && WTERMSIG(status) == interrupts[i]);
    CHECK_INT(access(mark, F_OK), 0);
  }
}
