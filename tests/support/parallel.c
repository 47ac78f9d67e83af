/* Runs the cases in several processes. Each worker walks the whole list and runs the cases that no other has claimed,
   so one that crashes, hangs or spoils its device costs one case, and its replacement carries on from there. */
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#include "core/base/system.h"
#include "tests/support/case.h"

enum { MAX_JOBS = 256, EXIT_REPLACE_ME = 77, SLOW_SECONDS = 5, SLOWEST_NAMED = 5, FAILURES_IN_FULL = 40 };

typedef struct record {
  atomic_int worker; /* the process that claimed the case, or 0 */
  _Atomic double started;
  double seconds;
  atomic_bool finished;
  bool reported;
  test_result result;
} record;

typedef struct worker {
  pid_t pid;
  FILE *output;
  bool timed_out;
} worker;

static record *records; /* shared by all the processes; NULL outside a parallel run */
static int failures;

bool test_claim(const test_case *test) {
  if (!records) return true;
  record *mine = &records[test->index];
  if (!atomic_compare_exchange_strong(&mine->worker, &(int){0}, getpid())) return false;
  mine->started = td_now();
  fflush(stdout);
  if (ftruncate(STDOUT_FILENO, 0) == 0) lseek(STDOUT_FILENO, 0, SEEK_SET);
  return true;
}

void test_publish(const test_case *test, const test_result *result) {
  if (!records) return;
  record *mine = &records[test->index];
  mine->result = *result;
  mine->seconds = td_now() - mine->started;
  mine->finished = true;
  if (result->verdict == TEST_FAILED && test->uses_device) _exit(EXIT_REPLACE_ME);
}

static void start(worker *self, void (*work)(void)) {
  fflush(stdout);
  *self = (worker){.output = tmpfile()};
  if (!self->output || (self->pid = fork()) < 0) {
    perror("cannot start a test process");
    exit(2);
  }
  if (self->pid > 0) return;
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  dup2(fileno(self->output), STDOUT_FILENO);
  dup2(fileno(self->output), STDERR_FILENO);
  work();
  exit(0);
}

static record *running_in(const worker *self) {
  for (const test_case *test = test_first_case(); test; test = test->next) {
    record *one = &records[test->index];
    if (one->worker == self->pid && one->started > 0 && !one->finished) return one;
  }
  return NULL;
}

static void report_failure(const char *suite, const char *name, const test_result *result) {
  bool in_full = failures++ < FAILURES_IN_FULL;
  printf("FAILED %s.%s", suite, name);
  if (result->file) printf(" (%s:%d)", result->file, result->line);
  for (const char *line = result->message; *line;) {
    int length = (int)strcspn(line, "\n");
    printf("\n    %.*s", length, line);
    line += length + (line[length] != 0);
    if (!in_full) break;
  }
  printf("\n");
  fflush(stdout);
}

/* How the worker ended, and the start of what it printed in its last case. */
static test_result describe_death(const worker *self, int status) {
  test_result result = {.verdict = TEST_FAILED};
  char *text = result.message;
  if (self->timed_out) text += sprintf(text, "timed out\n");
  else if (WIFSIGNALED(status)) text += sprintf(text, "crashed: %s\n", strsignal(WTERMSIG(status)));
  else text += sprintf(text, "the process exited with status %d\n", WEXITSTATUS(status));
  size_t room = sizeof result.message - 1 - (size_t)(text - result.message);
  if (pread(fileno(self->output), text, room, 0) < 0) *text = 0;
  return result;
}

/* Returns whether cases may be left for a replacement. */
static bool bury(worker *self, int status) {
  record *last = running_in(self);
  bool asked = WIFEXITED(status) && WEXITSTATUS(status) == EXIT_REPLACE_ME;
  test_result death = describe_death(self, status);
  if (last) {
    last->result = death;
    last->seconds = td_now() - last->started;
    last->finished = true;
  } else if (status != 0 && !asked) {
    report_failure("process", "exit", &death); /* a leak, or an error that Valgrind counted */
  }
  fclose(self->output);
  self->pid = 0;
  return last || asked;
}

static void report_new_failures(void) {
  for (const test_case *test = test_first_case(); test; test = test->next) {
    record *one = &records[test->index];
    if (!one->finished || one->reported) continue;
    one->reported = true;
    if (one->result.verdict == TEST_FAILED) report_failure(test->suite, test->name, &one->result);
  }
}

static int count_like(const test_case *from, const test_case *to, const test_result *result) {
  int count = 0;
  for (const test_case *test = from; test != to; test = test->next) {
    const test_result *other = &records[test->index].result;
    count += other->verdict == result->verdict && !strcmp(other->message, result->message);
  }
  return count;
}

static bool is_among_the_slowest(const record *one) {
  if (one->seconds <= SLOW_SECONDS) return false;
  int slower = 0;
  for (const test_case *test = test_first_case(); test; test = test->next)
    slower += records[test->index].seconds > one->seconds;
  return slower < SLOWEST_NAMED;
}

static int summarise(void) {
  int passed = 0, skipped = 0;
  for (const test_case *test = test_first_case(); test; test = test->next) {
    const record *one = &records[test->index];
    passed += one->result.verdict == TEST_PASSED;
    skipped += one->result.verdict == TEST_SKIPPED;
    if (is_among_the_slowest(one)) printf("slow: %s.%s took %.0f s\n", test->suite, test->name, one->seconds);
    if (one->result.verdict == TEST_SKIPPED && count_like(test_first_case(), test, &one->result) == 0)
      printf("skipped %d: %s\n", count_like(test, NULL, &one->result), one->result.message);
  }
  if (passed + failures + skipped == 0) printf("no case matches the filter\n");
  printf("%d passed, %d failed, %d skipped\n", passed, failures, skipped);
  return failures > 0 || passed + skipped == 0;
}

int test_run_in_parallel(int jobs, int timeout_seconds, void (*work)(void)) {
  size_t bytes = sizeof *records;
  for (const test_case *test = test_first_case(); test; test = test->next) bytes += sizeof *records;
  records = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  if (records == MAP_FAILED) {
    perror("cannot share memory with the test processes");
    return 2;
  }

  worker workers[MAX_JOBS];
  if (jobs > MAX_JOBS) jobs = MAX_JOBS;
  for (int i = 0; i < jobs; i++) start(&workers[i], work);
  for (int alive = jobs; alive > 0;) {
    nanosleep(&(struct timespec){.tv_nsec = 50000000}, NULL);
    for (worker *self = workers; self < workers + jobs; self++) {
      if (!self->pid) continue;
      int status;
      const record *running = running_in(self);
      if (waitpid(self->pid, &status, WNOHANG) == self->pid) {
        if (bury(self, status)) start(self, work);
        else alive--;
      } else if (running && td_now() - running->started > timeout_seconds) {
        self->timed_out = true;
        kill(self->pid, SIGKILL);
      }
    }
    report_new_failures();
  }
  return summarise();
}
