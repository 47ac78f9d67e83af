/* Running the built command as a user would. */
#ifndef TESTS_CLI_SHELL_H
#define TESTS_CLI_SHELL_H

#include "tests/support/test.h"

typedef struct shell_result {
  int status;
  const char *out, *err;
} shell_result;

/* Runs a printf-style shell line in the case's folder (see test_path), with the built `tandem` on its PATH, stdin
   empty, and the interpreter as the default mode. $ROOT is the repository. */
shell_result shell(const char *format, ...) __attribute__((format(printf, 1, 2)));
/* tandem("run prelu x=%s", path) */
#define tandem(...) shell("tandem " __VA_ARGS__)

/* The command exited with that status, and its stdout or stderr holds `part`. */
#define CHECK_EXIT(result, status, part) shell_check(TEST_HERE, result, status, part)
void shell_check(td_loc at, shell_result result, int status, const char *part);

#endif
