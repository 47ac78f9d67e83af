#include "tests/support/process.h"

#include <fcntl.h>
#include <spawn.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

bool test_is_child(void) { return getenv("TEST_CHILD") != NULL; }

/* The first setting of a name is the one that counts. */
static char **environment_with(const char *const *settings) {
  size_t added = 0, inherited = 0;
  while (settings[added]) added++;
  while (environ[inherited]) inherited++;
  char **all = (char **)test_alloc((added + inherited + 2) * sizeof *all);
  memcpy((void *)all, (const void *)settings, added * sizeof *all);
  all[added] = "TEST_CHILD=1";
  memcpy((void *)(all + added + 1), (const void *)environ, inherited * sizeof *all);
  return all;
}

test_child test_spawn(const test_case *test, const char *const *settings) {
  static int serial;
  char *program = (char *)test_program_path();
  char *args[] = {program, test_format("--gtest_filter=%s.%s", test->suite, test->name),
                  test->is_large ? "--large" : NULL, NULL};
  test_child child = {.output_path = test_path(test_format("child-%d.txt", serial++))};
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_addopen(&actions, STDOUT_FILENO, child.output_path, O_WRONLY | O_CREAT, 0600);
  posix_spawn_file_actions_adddup2(&actions, STDOUT_FILENO, STDERR_FILENO);
  int failure = posix_spawn(&child.id, program, &actions, NULL, args, environment_with(settings));
  posix_spawn_file_actions_destroy(&actions);
  CHECK_MSG(!failure, "cannot start %s: %s", program, strerror(failure));
  return child;
}

void test_await(test_child child) {
  int status;
  CHECK_INT(waitpid(child.id, &status, 0), child.id);
  const char *output = test_read_file(child.output_path, NULL), *skipped = strstr(output, ": Skipped\n");
  CHECK_MSG(status == 0, "its own process ended with status 0x%x:\n%s", status, output);
  if (skipped) SKIP("%.*s", (int)strcspn(skipped + 10, "\n"), skipped + 10);
  CHECK_CONTAINS(output, "1 passed");
}
