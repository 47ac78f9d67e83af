/* The library's objects until the case ends: test_defer(test_free_array, array). */
#ifndef TESTS_SUPPORT_CLEANUPS_H
#define TESTS_SUPPORT_CLEANUPS_H

#include "core/base/arena.h"
#include "tandem/call.h"
#include "tandem/ops.h"
#include "tests/support/test.h"

static inline void test_free_array(void *array) { td_array_free(array); }
static inline void test_free_kernel(void *kernel) { td_kernel_free(kernel); }
static inline void test_free_operator(void *op) { td_operator_free(op); }
static inline void test_free_arena(void *arena) { td_arena_free(arena); }

/* It has no guard: a test that runs out of memory crashes. */
static inline td_arena *test_arena(void) {
  td_arena *arena = test_alloc(sizeof *arena);
  test_defer(test_free_arena, arena);
  return arena;
}

#endif
