/* Prints the key of the kernel that it is linked with. */
#include <stdio.h>

#include "core/ir/trace.h"
#include "tests/core/dialect_kernel.h"

int main(void) {
  td_arena arena = {0};
  td_trace trace;
  td_text key = {.arena = &arena};
  if (td_trace_body(&arena, &(td_kernel_desc){.body = test_dialect_kernel, .name = "test"}, NULL, &trace, NULL))
    return 1;
  td_trace_text(&key, trace.ir, false);
  fputs(key.data, stdout);
  td_arena_free(&arena);
  return 0;
}
