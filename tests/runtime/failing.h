/* Failing each allocation in turn. Valgrind and AddressSanitizer see what that leaks. */
#ifndef TESTS_RUNTIME_FAILING_H
#define TESTS_RUNTIME_FAILING_H

#include "tests/runtime/kernels.h"
#include "tests/support/allocations.h"

typedef struct scenario {
  td_body_fn *body;
  const td_arg *args;
  td_status (*use)(td_kernel *kernel, const td_arg *args);
  bool may_succeed; /* it can do without some of its allocations, such as the cache's */
} scenario;

/* After each failure the same kernel must still work. */
static inline void fail_each_allocation(scenario s) {
  for (int64_t ahead = 0;; ahead++) {
    test_note("allocation %d", (int)ahead);
    td_kernel *kernel;
    int64_t before = test_allocation_count();
    test_fail_allocation(ahead);
    td_status status = td_kernel_new(s.body, &kernel, ERR);
    if (!status) status = s.use(kernel, s.args);
    bool reached = test_allocation_count() > before + ahead;
    test_fail_allocation(-1);
    td_error first = *ERR;
    td_status again = kernel && status ? s.use(kernel, s.args) : TD_OK;
    td_kernel_free(kernel);
    CHECK_MSG(status == (reached ? TD_ERR_MEMORY : TD_OK) || (!status && s.may_succeed), "status %d: %s", status,
              status ? first.message : "no error");
    CHECK_MSG(!again, "the next try failed: %s", ERR->message);
    if (reached) continue;
    CHECK(ahead > 2);
    return;
  }
}

#endif
