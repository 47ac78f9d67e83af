/* The list of cases, as the shim and the parallel runner see it. Tests include test.h instead. */
#ifndef TESTS_SUPPORT_CASE_H
#define TESTS_SUPPORT_CASE_H

#include <stdbool.h>

typedef struct test_case {
  const char *suite, *name, *file;
  int line;
  void (*body)(const struct test_case *self);
  bool is_large;
  bool uses_device; /* a failure may leave the device unusable, so the process must not go on */
  int index;        /* set by test_register */
  struct test_case *next;
} test_case;

typedef enum test_verdict { TEST_NOT_RUN, TEST_PASSED, TEST_FAILED, TEST_SKIPPED } test_verdict;

typedef struct test_result {
  test_verdict verdict;
  const char *file; /* of the check that failed */
  int line;
  char message[3000];
} test_result;

/* `test` must outlive the run. */
void test_register(test_case *test);
/* In the order of registration. */
const test_case *test_first_case(void);
void test_run_case(const test_case *test, test_result *result);
/* Names the device that the running case is on, for its failures. */
void test_set_place(const char *name);
/* Frees what would otherwise look like a leak. */
void test_before_exit(void);

/* Calls `work` in `jobs` processes, and again whenever one ends early. Prints a report and returns the exit status. */
int test_run_in_parallel(int jobs, int timeout_seconds, void (*work)(void));
/* Whether this process is the one to run `test`; always, outside a parallel run. */
bool test_claim(const test_case *test);
void test_publish(const test_case *test, const test_result *result);

#endif
