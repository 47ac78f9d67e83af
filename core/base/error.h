/* Filling in a td_error. Each function returns `status`, and `err` may be NULL. */
#ifndef TD_CORE_BASE_ERROR_H
#define TD_CORE_BASE_ERROR_H

#include "core/base/text.h"
#include "tandem/base.h"

td_status td_fail(td_error *err, td_status status, const char *format, ...) TD_PRINTF(3);
/* The message starts with `file:line: kernel "name": `. */
td_status td_fail_at(td_error *err, td_status status, td_loc loc, const char *kernel, const char *format, ...)
    TD_PRINTF(5);
td_status td_fail_at_list(td_error *err, td_status status, td_loc loc, const char *kernel, const char *format,
                          va_list args);
td_status td_out_of_memory(td_error *err);

/* Returns from the function with the status of a step that has failed. */
#define TD_TRY(step)               \
  do {                             \
    td_status failure_ = (step);   \
    if (failure_) return failure_; \
  } while (0)

#endif
