/* A trace: one run of a kernel's body, or one .td text, as verified IR with the questions that led to it. */
#ifndef TD_CORE_IR_TRACE_H
#define TD_CORE_IR_TRACE_H

#include "core/base/names.h"
#include "core/base/text.h"
#include "core/ir/ir.h"
#include "tandem/call.h"

/* Nothing changes a trace, so any number of threads may read it. */
typedef struct td_trace {
  const td_ir *ir; /* the traced form, in canonical order, its ids ascending in program order */
  const struct td_question *questions;
  int question_count;
} td_trace;

/* Both fill `*trace` from `arena`, and leave its guard as they found it. Free the arena if they fail. Outputs may be
   absent from `args`, or be TD_ARG_NEW_ARRAY. A text asks no questions; `file`, which may be NULL, names it. */
td_status td_trace_body(td_arena *arena, const td_kernel_desc *kernel, const td_arg *args, td_trace *trace,
                        td_error *err);
td_status td_trace_parse(td_arena *arena, const char *text, size_t length, const char *file, td_trace *trace,
                         td_error *err);

/* Whether `args` answer each question as the traced call did, so that the body would give this trace again. It
   allocates nothing. */
bool td_trace_matches(const td_trace *trace, const td_arg *args);
/* The parameter that every kernel takes, and that stands for the option of the same name. */
#define TD_INVARIANT "invariant"

/* Whether the body asked about an argument of this name. */
bool td_trace_asked(const td_trace *trace, const char *name);

/* Appends the .td text. Without `with_source` it has no source lines and no names of values, which makes it the
   trace's key: equal for equal kernels, wherever they were written and whichever compiler built them. */
void td_trace_text(td_text *out, const td_ir *traced, bool with_source);

#endif
