/* The host's checks of operands that hold ends, lengths, rows or pages. */
#ifndef TD_OPS_INDICES_H
#define TD_OPS_INDICES_H

#include "ops/operator.h"

/* Unless the operand is absent, or is i32 or i64 of that rank with `count` first, or any number if that is negative. */
td_status td_expect_indices(td_request *request, const char *name, int rank, int64_t count, const char *wanted);

/* These take operands that have passed that, and look at the values of those that the host can read. */
/* Each is from 0 to `most`. */
td_status td_expect_counts(td_request *request, const char *name, int64_t most);
/* They ascend, within `rows`. */
td_status td_expect_ends(td_request *request, const char *name, int64_t rows);
/* Those that lie in a group, by "group_ends" that have passed, are each below `rows`. */
td_status td_expect_rows(td_request *request, const char *name, int64_t rows, bool are_distinct);
/* The "table" names one of the `pages` for each key within "lengths" that have passed, or for those in the `window` of
   a query. A sequence has that many `queries`, unless "query_ends" that have passed say otherwise. */
td_status td_expect_pages(td_request *request, int64_t pages, int64_t page_size, int64_t window, int64_t queries);

#endif
