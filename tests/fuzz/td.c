/* Any bytes give an error with a message, or a trace that prints, reads back the same, and binds to sound IR. */
#include <stdlib.h>
#include <string.h>

#include "blockspec/binder.h"
#include "blockspec/blockspec.h"
#include "core/ir/verify.h"

static bool is_sound(td_arena *arena, const td_trace *trace) {
  td_text first = {.arena = arena}, second = {.arena = arena};
  td_trace again;
  td_trace_text(&first, trace->ir, true);
  if (td_trace_parse(arena, first.data, first.length, NULL, &again, NULL)) return false;
  td_trace_text(&second, again.ir, true);

  td_binding binding;
  td_array unbound[TD_MAX_OPERANDS];
  int64_t points;
  td_bind_call(td_binder_new(arena, trace), NULL, &binding, unbound, &points, NULL);
  return strcmp(first.data, second.data) == 0 && !td_verify_structure(arena, td_bind_blocks(arena, trace->ir)).message;
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size) {
  jmp_buf guard;
  if (setjmp(guard)) abort();
  td_arena arena = {.guard = &guard};
  td_trace trace;
  td_error err = {0};
  td_status status = td_trace_parse(&arena, (const char *)bytes, size, "fuzz.td", &trace, &err);
  if (status == TD_OK ? !is_sound(&arena, &trace) : err.status != status || !strstr(err.message, "fuzz.td:")) abort();
  td_arena_free(&arena);
  return 0;
}
