#include "tests/support/allocations.h"

#include <errno.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>

static _Atomic int64_t count, doomed = -1;

int64_t test_allocation_count(void) { return count; }
void test_fail_allocation(int64_t ahead) { doomed = ahead < 0 ? -1 : count + ahead; }

/* Relaxed, so that counting orders nothing that ThreadSanitizer should see as a race. */
static bool fails(void) {
  if (atomic_fetch_add_explicit(&count, 1, memory_order_relaxed) != atomic_load_explicit(&doomed, memory_order_relaxed))
    return false;
  errno = ENOMEM;
  return true;
}

#define WRAP(result, name, failure, parameters, arguments) \
  result __real_##name parameters;                         \
  result __wrap_##name parameters { return fails() ? (failure) : __real_##name arguments; }

WRAP(void *, malloc, NULL, (size_t size), (size))
WRAP(void *, calloc, NULL, (size_t items, size_t size), (items, size))
WRAP(void *, realloc, NULL, (void *old, size_t size), (old, size))
WRAP(void *, aligned_alloc, NULL, (size_t alignment, size_t size), (alignment, size))
WRAP(int, posix_memalign, ENOMEM, (void **made, size_t alignment, size_t size), (made, alignment, size))
WRAP(char *, strdup, NULL, (const char *text), (text))
WRAP(char *, strndup, NULL, (const char *text, size_t most), (text, most))
