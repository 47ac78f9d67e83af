/* Users' text in generated code stays text. */
#include <string.h>

#include "tests/codegen/generated.h"
#include "tests/support/cleanups.h"

MODE_TEST(source_path, may_hold_any_character) {
  const char *text = "tandem 1\nkernel \"k\"\ninput x: f32 rank(0)\noutput y: f32 rank(0)\n"
                     "source \"my \\\"best\\\" caf\\303\\251\\n*/ %s\\\\\"\n"
                     "%x: f32 = block x @1\n%y: f32 = block y @1\n%v: f32 = load %x @2\nstore %y, %v @3\n";
  td_kernel *kernel;
  CHECK_OK(td_kernel_parse(text, strlen(text), NULL, &kernel, ERR));
  test_defer(test_free_kernel, kernel);
  float given = 3, taken = 0;
  td_array x = {.data = &given, .dtype = TD_F32}, y = {.data = &taken, .dtype = TD_F32};
  CHECK_OK(td_call(kernel, td_args(td_bind("x", &x), td_bind("y", &y)), ERR));
  CHECK_FLOAT(taken, 3);
}
