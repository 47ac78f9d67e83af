/* What a kernel prints and asserts on a device goes into a log, which the host reads once the kernel has ended.
   In a graph or an export nothing would, so it is NULL there, and an assertion that fails faults. */
#ifndef TD_CODEGEN_LOG_H
#define TD_CODEGEN_LOG_H

#include "core/base/text.h"
#include "core/ir/ir.h"

/* A log is TD_LOG_WORDS words of 64 bits, of which the first TD_LOG_RECORDS must be zero at the launch. A record is the
   id of a traced op, and then a word for each element that it prints, or for each grid index at which it failed. */
enum {
  TD_LOG_USED,    /* the words of all records, with those that did not fit */
  TD_LOG_FAILURE, /* 1 more than the id of an assertion that failed, in case its record did not fit */
  TD_LOG_RECORDS,
  TD_LOG_WORDS = 1 << 20
};

/* How many words of the log to copy to the host, given its first TD_LOG_RECORDS. */
size_t td_log_length(const uint64_t *words);
/* Gives `print` each printed text, with no newline at its end; then TD_ERR_FINDING if an assertion failed. The arena's
   guard must be set. */
td_status td_read_log(td_arena *arena, const td_ir *bound, const uint64_t *words,
                      void (*print)(void *user, const char *text), void *user, td_error *err);

#endif
