/* Running a case again in a new process, for what is decided once in each: the environment, drivers, caches. */
#ifndef TESTS_SUPPORT_PROCESS_H
#define TESTS_SUPPORT_PROCESS_H

#include <sys/types.h>

#include "tests/support/test.h"

typedef struct test_child {
  pid_t id;
  const char *output_path;
} test_child;

/* Whether test_spawn started this process. */
bool test_is_child(void);
/* In a TEST: starts the same case, with "NAME=VALUE" settings added to its environment. */
#define TEST_SPAWN(...) test_spawn(test_self, (const char *const[]){__VA_ARGS__, NULL})
test_child test_spawn(const test_case *test, const char *const *settings);
/* Fails or skips the case if the child did. */
void test_await(test_child child);

/* The rest of the case runs in a new process with these settings. */
#define IN_OWN_PROCESS(...)                \
  do {                                     \
    if (!test_is_child()) {                \
      test_await(TEST_SPAWN(__VA_ARGS__)); \
      return;                              \
    }                                      \
  } while (0)

#endif
