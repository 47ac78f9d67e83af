/* Counting and failing the allocations of the library and the tests. The test programs are linked with --wrap. */
#ifndef TESTS_SUPPORT_ALLOCATIONS_H
#define TESTS_SUPPORT_ALLOCATIONS_H

#include <stdint.h>

/* How many have been asked for so far, by all threads. */
int64_t test_allocation_count(void);
/* Makes one allocation fail: the next for 0, the one after it for 1, and none for -1. */
void test_fail_allocation(int64_t ahead);

#endif
