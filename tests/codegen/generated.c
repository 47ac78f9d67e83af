#include "tests/codegen/generated.h"

#include <string.h>

#include "runtime/call.h"

const td_program *generated_program(td_kernel *kernel, const td_arg *args, const char *target,
                                    const td_call_options *options) {
  td_resolved *call = test_alloc(sizeof *call);
  const td_variant *variant;
  CHECK_OK(td_resolve(kernel, args, options, TD_TO_LOOK, call, ERR));
  CHECK_OK(td_resolved_variant(call, target, TD_GENERATED, &variant, ERR));
  return &variant->program;
}

const char *remarks_of(const td_program *program) {
  const char *text = "";
  for (int i = 0; i < program->remark_count; i++) text = test_format("%s%s\n", text, program->remarks[i].text);
  return text;
}

int occurrences(const char *text, const char *part) {
  int count = 0;
  for (; (text = strstr(text, part)); text++) count++;
  return count;
}

void store_result(td_builder *b, td_val value) {
  td_store(td_output(b, "out", td_dtype_of(value), .shape = td_shape_of(value)), value);
}

td_array *small_integers(td_array *array) {
  for (int64_t k = 0; k < td_array_elements(array); k++) set_element(array, k, (double)test_random_int(-3, 3));
  return array;
}
