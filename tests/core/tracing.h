/* Traces for the tests of core/ and blockspec/. All of it lasts until the case ends. */
#ifndef TESTS_CORE_TRACING_H
#define TESTS_CORE_TRACING_H

#include <string.h>

#include "core/ir/trace.h"
#include "tests/support/cleanups.h"

static inline td_status try_tracing(td_body_fn *body, const td_arg *args, td_trace *trace) {
  return td_trace_body(test_arena(), &(td_kernel_desc){.body = body, .name = "test"}, args, trace, ERR);
}

static inline td_trace trace_of(td_body_fn *body, const td_arg *args) {
  td_trace trace;
  CHECK_OK(try_tracing(body, args, &trace));
  return trace;
}

static inline td_status try_parsing(const char *text, td_trace *trace) {
  return td_trace_parse(test_arena(), text, strlen(text), "k.td", trace, ERR);
}

static inline const char *text_of(td_trace trace, bool with_source) {
  td_text text = {.arena = test_arena()};
  td_trace_text(&text, trace.ir, with_source);
  return text.data;
}

/* An array with a shape and no data. */
#define SHAPED(dtype, ...)                                                                                     \
  ((const td_array *)memcpy(test_alloc(sizeof(td_array)), (td_array[]){td_array_of(NULL, dtype, __VA_ARGS__)}, \
                            sizeof(td_array)))

#endif
