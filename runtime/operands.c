#include "runtime/operands.h"

#include "blockspec/proofs.h"
#include "core/base/error.h"
#include "core/overlap.h"
#include "runtime/array.h"

static const char *place_name(const td_device *memory) { return memory ? memory->info.mode : "the host"; }

td_status td_check_arrays(const char *kernel, const td_arg *args, td_purpose purpose, td_device **memory,
                          td_error *err) {
  const td_arg *first = NULL;
  *memory = NULL;
  for (const td_arg *arg = args; arg && arg->name; arg++) {
    if (arg->kind != TD_ARG_ARRAY && arg->kind != TD_ARG_NEW_ARRAY) continue;
    const td_array *array = arg->value.array;
    if (array && arg->kind == TD_ARG_NEW_ARRAY) continue;
    bool needs_data = purpose == TD_TO_RUN || (purpose >= TD_TO_TIME && array && array->data);
    const char *flaw = !array ? "is NULL" : needs_data ? td_array_memory_flaw(array) : td_array_flaw(array);
    if (flaw) return td_fail(err, TD_ERR_ARGUMENT, "kernel \"%s\": the array for \"%s\" %s", kernel, arg->name, flaw);
    if (!first) {
      first = arg;
      *memory = td_array_device(array);
    } else if (td_array_device(array) != *memory) {
      return td_fail(err, TD_ERR_ARGUMENT,
                     "kernel \"%s\": \"%s\" is on %s but \"%s\" is on %s; a call's arrays must all be in one place, "
                     "and td_array_clone moves one",
                     kernel, arg->name, place_name(td_array_device(array)), first->name, place_name(*memory));
    }
  }
  return TD_OK;
}

static bool is_same_view(const td_array *a, const td_array *b) {
  if (!td_array_elements(a) || !a->data || !b->data) return true;
  bool is_handle = td_memory_is_handle(a->device);
  return (!is_handle || a->data == b->data) && td_array_origin(a, is_handle) == td_array_origin(b, is_handle) &&
         td_dtype_size(a->dtype) == td_dtype_size(b->dtype) && td_same_layout(a, b);
}

static td_status check_outputs(const td_arg *args, td_purpose purpose, td_resolved *call, td_error *err) {
  const td_signature *signature = call->signature;
  for (int n = 0; n < signature->operand_count; n++) {
    const td_operand *operand = &signature->operands[n];
    const td_array **array = &call->binding.arrays[n];
    bool is_unbound = *array == &call->own[n];
    if (is_unbound) call->own[n].device = call->memory;
    bool lacks_data = purpose >= TD_TO_TIME && !(*array)->data && td_array_elements(*array);
    if (lacks_data && !operand->is_output)
      return td_fail(err, TD_ERR_ARGUMENT, "kernel \"%s\": the array for \"%s\" %s", signature->name, operand->name,
                     td_array_memory_flaw(*array));
    if (!operand->is_output || (operand->alias < 0 && !is_unbound)) continue;
    bool is_absent = is_unbound ? !td_arg_named(args, operand->name) : lacks_data;
    if (operand->alias < 0) {
      call->operands.allocated |= (uint64_t)!is_absent << n;
      if (is_absent && purpose == TD_TO_RUN)
        return td_fail_at(err, TD_ERR_ARGUMENT, operand->loc, signature->name,
                          "the output \"%s\" has no array; bind one of %s%s, or let td_bind_new allocate it",
                          operand->name, td_dtype_name(operand->dtype), td_array_shape_text(*array).text);
    } else if (is_absent) {
      *array = call->binding.arrays[operand->alias];
    } else if (is_unbound || !is_same_view(*array, call->binding.arrays[operand->alias])) {
      return td_fail_at(
          err, TD_ERR_ARGUMENT, operand->loc, signature->name,
          "the output \"%s\" is declared an alias of \"%s\", but the call gives it other memory; bind the "
          "same array to both, or leave \"%s\" out",
          operand->name, signature->operands[operand->alias].name, operand->name);
    }
  }
  return TD_OK;
}

/* An input that shares bytes with an output is read from a snapshot, unless it is that very view and the kernel is
   provably right in place. */
static td_status separate_input(td_resolved *call, int input, int output, td_error *err) {
  bool is_safe = false;
  td_status status = TD_OK;
  if (is_same_view(call->binding.arrays[input], call->binding.arrays[output]))
    status = td_may_run_in_place(call->instance->bound, &call->binding, input, output, &is_safe, err);
  call->operands.snapshots |= (uint64_t)!is_safe << input;
  return status;
}

static td_status check_overlaps_of(td_resolved *call, int output, td_error *err) {
  const td_signature *signature = call->signature;
  const td_operand *operand = &signature->operands[output];
  const td_array *array = call->binding.arrays[output];
  if (td_overlaps_itself(array))
    return td_fail_at(err, TD_ERR_ARGUMENT, operand->loc, signature->name,
                      "elements of the output \"%s\" overlap each other, as in a broadcast view; give it a dense array",
                      operand->name);
  for (int n = 0; n < signature->operand_count; n++) {
    if (n == output || n == operand->alias) continue;
    if (!td_arrays_overlap(array, call->binding.arrays[n], td_memory_is_handle(call->memory))) continue;
    if (signature->operands[n].is_output)
      return td_fail_at(err, TD_ERR_ARGUMENT, operand->loc, signature->name,
                        "the outputs \"%s\" and \"%s\" overlap; give each its own memory", operand->name,
                        signature->operands[n].name);
    TD_TRY(separate_input(call, n, output, err));
  }
  return TD_OK;
}

static td_status find_outputs_to_zero(td_resolved *call, td_error *err) {
  uint64_t new_ones = call->operands.allocated, unwritten = 0;
  for (const char *const *name = call->options.new_outputs; name && *name; name++) {
    int n = td_find_operand(call->signature, *name);
    bool is_output = n >= 0 && call->signature->operands[n].is_output;
    if (!is_output || !td_array_is_compact(call->binding.arrays[n]))
      return td_fail(err, TD_ERR_ARGUMENT, "kernel \"%s\": `new_outputs` names \"%s\", which is %s",
                     call->signature->name, *name, is_output ? "not dense" : "none of its outputs");
    new_ones |= (uint64_t)1 << n;
  }
  td_status status = new_ones ? td_outputs_to_clear(call->instance->bound, &call->binding, &unwritten, err) : TD_OK;
  call->operands.zeroed = new_ones & unwritten;
  return status;
}

td_status td_check_operands(const td_arg *args, td_purpose purpose, td_resolved *call, td_error *err) {
  call->operands = (td_operand_sets){0};
  TD_TRY(check_outputs(args, purpose, call, err));
  if (purpose == TD_TO_LOOK) return TD_OK;
  TD_TRY(td_check_windows(call->instance->bound, &call->binding, err));
  for (int n = 0; n < call->signature->operand_count; n++)
    if (call->signature->operands[n].is_output) TD_TRY(check_overlaps_of(call, n, err));
  return purpose == TD_TO_RUN ? find_outputs_to_zero(call, err) : TD_OK;
}
