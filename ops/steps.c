/* An operator that takes several launches, as applications of others. */
#include "ops/operator.h"

#include "runtime/array.h"

enum { MOST_OWN_ARGS = 4 };

bool td_spans_meet(const td_array *a, const td_array *b) {
  bool is_handle = td_memory_is_handle(td_array_device(a));
  td_footprint first = td_footprint_of(a, is_handle), second = td_footprint_of(b, is_handle);
  return td_footprints_meet(&first, &second);
}

static td_status apply_step(td_request *request, const td_launch_step *step, td_call_options options) {
  td_arg args[TD_MAX_OP_ARGS + MOST_OWN_ARGS + 1] = {0}, *next = args;
  for (const td_arg *own = step->args; own->name; own++) *next++ = *own;
  for (const td_arg *arg = request->args; arg->name && next < args + TD_COUNT(args) - 1; arg++) {
    bool is_wanted = arg->kind == TD_ARG_ARRAY ? td_operand_index(step->op, arg->name) >= 0 : step->takes_numbers;
    if (is_wanted && !td_arg_named(step->args, arg->name)) *next++ = *arg;
  }

  const char *new_outputs[TD_MAX_OUTPUTS + 1] = {0};
  int count = 0;
  for (const char *const *name = options.new_outputs; name && *name && count < TD_MAX_OUTPUTS; name++)
    if (td_operand_index(step->op, *name) >= 0 && !td_arg_named(step->args, *name)) new_outputs[count++] = *name;
  options.new_outputs = new_outputs;
  return td_apply_with(step->op, args, &options, request->err);
}

td_status td_apply_in_steps(td_request *request, const td_launch_step *steps, td_array *between, int count,
                            const td_call_options *options) {
  int64_t bytes = TD_MEMORY_ALIGNMENT;
  for (int i = 0; i < count; i++) {
    between[i].offset = bytes - TD_MEMORY_ALIGNMENT;
    bytes += td_round_up(td_array_elements(&between[i]) * td_dtype_size(between[i].dtype), TD_MEMORY_ALIGNMENT);
  }
  td_device *memory = td_array_device(request->arrays[0]);
  void *data;
  TD_TRY(td_memory_borrow(memory, options->stream, bytes, &data, request->err));
  for (int i = 0; i < count; i++) between[i].data = data, between[i].device = memory;
  td_status status = TD_OK;
  for (const td_launch_step *step = steps; step->op && !status; step++) status = apply_step(request, step, *options);
  td_memory_give_back(memory, options->stream, data);
  return status;
}
