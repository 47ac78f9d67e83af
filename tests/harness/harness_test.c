/* The parallel runner, tried on cases that misbehave. Those exist only in a process that these tests start. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "core/base/integer.h"
#include "tests/support/test.h"

static void misbehave(const test_case *self) {
  static bool device_is_spoilt;
  if (!strcmp(self->name, "hangs")) pause();
  if (!strcmp(self->name, "skips")) SKIP("no such device");
  if (!strcmp(self->name, "exits")) {
    puts("last words");
    exit(0);
  }
  CHECK(!device_is_spoilt);
  device_is_spoilt = self->uses_device;
  test_note("step %d", 3);
  CHECK_INT(self->uses_device + 6, 6);
}

__attribute__((constructor)) static void register_victims(void) {
  static const char *const names[] = {"spoils_its_device", "passes", "hangs", "exits", "skips", "passes_too"};
  static test_case victims[TD_COUNT(names)];
  for (int i = 0; getenv("TEST_VICTIMS") && i < TD_COUNT(names); i++) {
    victims[i] =
        (test_case){.suite = "victim", .name = names[i], .file = __FILE__, .body = misbehave, .uses_device = i == 0};
    test_register(&victims[i]);
  }
}

static const char *run_victims(const char *flags, int expected_status) {
  int status = system(test_format("TEST_VICTIMS=1 '%s' %s >'%s'", test_program_path(), flags, test_path("report")));
  CHECK_INT(WEXITSTATUS(status), expected_status);
  return test_read_file(test_path("report"), NULL);
}

TEST(harness, goes_on_after_a_case_that_hangs_exits_or_spoils_its_device) {
  const char *report = run_victims("--jobs=1 --timeout=1 --gtest_filter='victim.*'", 1);
  CHECK_CONTAINS(report, "at step 3: self->uses_device + 6 is 7, expected 6\n");
  CHECK_CONTAINS(report, "FAILED victim.hangs\n    timed out\n");
  CHECK_CONTAINS(report, "FAILED victim.exits\n    the process exited with status 0\n    last words\n");
  CHECK_CONTAINS(report, "skipped 1: no such device\n2 passed, 3 failed, 1 skipped\n");
}

TEST(harness, runs_each_case_once) {
  CHECK_STR(run_victims("--jobs=4 --gtest_filter='victim.passes*'", 0), "2 passed, 0 failed, 0 skipped\n");
}

TEST(harness, fails_when_no_case_matches) {
  CHECK_CONTAINS(run_victims("--jobs=1 --gtest_filter=misspelt", 1), "no case matches");
}

TEST(harness, reports_through_googletest) {
  const char *report = run_victims("--gtest_filter='victim.s*'", 1);
  CHECK_CONTAINS(report, "[  FAILED  ] victim.spoils_its_device");
  CHECK_CONTAINS(report, "[  SKIPPED ] victim.skips");
}
