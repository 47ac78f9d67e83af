/* The list of cases, and the state of the one that is running. */
#include <pthread.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#ifdef _OPENMP
#include <omp.h>
#endif

#include "tests/support/test.h"

/* A folder whose tests make no call does not link the runtime. */
__attribute__((weak)) void td_shutdown(void);

typedef struct deferred {
  void (*cleanup)(void *), *argument;
  struct deferred *next;
} deferred;

static test_case *first_case, *last_case;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER; /* guards `current` and `cleanups` */
static test_result *current;
static deferred *cleanups;
static const char *place;
static _Thread_local jmp_buf *way_out; /* NULL on threads that a case starts */
static _Thread_local char note[500];

void test_register(test_case *test) {
  test->index = last_case ? last_case->index + 1 : 0;
  *(last_case ? &last_case->next : &first_case) = test;
  last_case = test;
}

const test_case *test_first_case(void) { return first_case; }

void test_run_case(const test_case *test, test_result *result) {
  jmp_buf guard;
  *result = (test_result){.verdict = TEST_PASSED};
  current = result;
  note[0] = 0;
  place = NULL;
  test_seed(1);
  way_out = &guard;
  if (!setjmp(guard)) test->body(test);
  way_out = NULL;
  while (cleanups) {
    deferred top = *cleanups;
    free(cleanups);
    cleanups = top.next;
    top.cleanup(top.argument);
  }
}

void test_set_place(const char *name) { place = name; }

void test_before_exit(void) {
  if (td_shutdown) td_shutdown();
#ifdef _OPENMP
  omp_pause_resource_all(omp_pause_hard);
#endif
}

/* The first verdict stands. */
static void conclude(test_verdict verdict, td_loc at, const char *format, va_list args) {
  pthread_mutex_lock(&lock);
  if (current->verdict == TEST_PASSED) {
    *current = (test_result){.verdict = verdict, .file = at.file, .line = at.line};
    char *text = current->message;
    if (verdict == TEST_FAILED && place) text += sprintf(text, "on %.100s: ", place);
    if (verdict == TEST_FAILED && note[0]) text += sprintf(text, "at %s: ", note);
    vsnprintf(text, sizeof current->message - (size_t)(text - current->message), format, args);
  }
  pthread_mutex_unlock(&lock);
}

void test_fail(td_loc at, const char *format, ...) {
  va_list args;
  va_start(args, format);
  conclude(TEST_FAILED, at, format, args);
  va_end(args);
#ifdef _OPENMP
  if (omp_get_level() > 0) return;
#endif
  if (way_out) longjmp(*way_out, 1);
}

void test_skip(const char *format, ...) {
  va_list args;
  va_start(args, format);
  conclude(TEST_SKIPPED, TEST_HERE, format, args);
  va_end(args);
  longjmp(*way_out, 1);
}

void test_note(const char *format, ...) {
  va_list args;
  va_start(args, format);
  vsnprintf(note, sizeof note, format, args);
  va_end(args);
}

void test_defer(void (*cleanup)(void *), void *argument) {
  deferred *top = malloc(sizeof *top);
  if (!top) abort();
  pthread_mutex_lock(&lock);
  *top = (deferred){cleanup, argument, cleanups};
  cleanups = top;
  pthread_mutex_unlock(&lock);
}
