#include "tests/codegen/generated.h"

#include <string.h>

#include "blockspec/blockspec.h"
#include "runtime/call.h"
#include "tests/support/cleanups.h"

const td_program *generated_program(td_kernel *kernel, const td_arg *args, const char *target,
                                    const td_call_options *options) {
  td_resolved *call = test_alloc(sizeof *call);
  const td_variant *variant;
  CHECK_OK(td_resolve(kernel, args, options, TD_TO_LOOK, call, ERR));
  CHECK_OK(td_resolved_variant(call, target, TD_GENERATED, &variant, ERR));
  return &variant->program;
}

int remarks(const td_program *program, td_remark_kind kind) {
  int count = 0;
  for (int i = 0; i < program->remark_count; i++) count += program->remarks[i].kind == kind;
  return count;
}

const char *ir_after(const char *passes, const char *target, const char *lines) {
  td_arena *arena = test_alloc(sizeof *arena);
  test_defer(test_free_arena, arena);
  const char *text = test_format("tandem 1\nkernel \"k\"\n%s", lines), *last = strrchr(passes, ',');
  td_trace trace;
  td_named_target named;
  CHECK_OK(td_trace_parse(arena, text, strlen(text), NULL, &trace, ERR));
  CHECK_OK(td_find_target(target, &named, ERR));
  td_facts facts = {0};
  for (int i = 0; i < trace.ir->signature->operand_count; i++)
    facts.operands[i] = (td_operand_facts){.unit_axis = (int8_t)(trace.ir->signature->operands[i].rank - 1),
                                           .alignment = 16,
                                           .row_multiple = 16,
                                           .forward = true};
  td_generate_request request = {td_bind_blocks(arena, trace.ir), named.tables, &facts,
                                 .print_after = last ? last + 1 : passes, .only = passes};
  td_program program;
  CHECK_OK(td_generate(arena, &request, &program, ERR));
  return program.lowered;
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

void subtract_top(td_builder *b) {
  td_val row = td_parallel(b, td_extent(b, "x", 0));
  td_dims block = td_dims(TD_SQUEEZED, TD_WHOLE), index = td_dims(row, 0);
  td_val x = td_load(td_input(b, "x", TD_NO_DTYPE, .block = block, .index = index));
  td_ref out = td_output(b, "out", td_dtype_of(x), .shape = td_operand_shape(b, "x"), .block = block, .index = index);
  td_store(out, td_sub(x, td_reduce_max(x)));
  int reread = td_param(b, "rereads", 0);
  if (reread) td_store(td_at(out, 0), td_load(td_at(out, reread)));
}
