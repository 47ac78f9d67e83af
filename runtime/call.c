#include "runtime/call.h"

#include <string.h>

#include "core/base/error.h"
#include "runtime/array.h"
#include "runtime/launch.h"
#include "runtime/options.h"
#include "runtime/recent.h"
#include "runtime/stage.h"
#include "tools/diff/diff.h"
#include "tools/tune/choice.h"
#include "tools/tune/space.h"

static const char *place_name(const td_device *memory) { return memory ? memory->info.mode : "the host"; }

/* Checks each array by itself, and finds the one place where they all are. */
static td_status check_arrays(const char *kernel, const td_arg *args, td_purpose purpose, td_device **memory,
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

static const char *first_array_name(const td_arg *args) {
  while (args->kind != TD_ARG_ARRAY) args++;
  return args->name;
}

static td_status choose_device(const char *kernel, const td_arg *args, td_resolved *call, td_error *err) {
  call->device = call->options.on ? call->options.on : call->memory;
  if (!call->device) return td_device_open(NULL, &call->device, err);
  if (!call->memory || call->memory == call->device) return TD_OK;
  return td_fail(err, TD_ERR_ARGUMENT, "kernel \"%s\": \"%s\" is on %s but the call is on %s; td_array_clone moves it",
                 kernel, first_array_name(args), call->memory->info.mode, call->device->info.mode);
}

static bool is_same_view(const td_array *a, const td_array *b) {
  if (!td_array_elements(a) || !a->data || !b->data) return true;
  bool same_start = td_memory_is_handle(a->device) ? a->data == b->data && a->offset == b->offset
                                                   : td_array_address(a) == td_array_address(b);
  return same_start && td_same_layout(a, b);
}

static td_status check_outputs(const td_arg *args, td_purpose purpose, td_resolved *call, td_error *err) {
  const td_signature *signature = call->signature;
  for (int n = 0; n < signature->operand_count; n++) {
    const td_operand *operand = &signature->operands[n];
    const td_array **array = &call->binding.arrays[n];
    bool is_unbound = *array == &call->unbound[n];
    if (is_unbound) call->unbound[n].device = call->memory;
    bool lacks_data = purpose >= TD_TO_TIME && !(*array)->data && td_array_elements(*array);
    if (lacks_data && !operand->is_output)
      return td_fail(err, TD_ERR_ARGUMENT, "kernel \"%s\": the array for \"%s\" %s", signature->name, operand->name,
                     td_array_memory_flaw(*array));
    if (!operand->is_output || (operand->alias < 0 && !is_unbound)) continue;
    bool is_absent = is_unbound ? !td_arg_named(args, operand->name) : lacks_data;
    if (operand->alias < 0) {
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

static td_status trace_and_bind(td_kernel *kernel, const td_arg *args, td_resolved *call, td_error *err) {
  td_status status = td_instance_for(kernel, args, &call->instance, err);
  if (status) return status;
  call->signature = call->instance->trace.ir->signature;
  return td_bind_call(call->instance->binder, args, &call->binding, call->unbound, &call->points, err);
}

/* A choice was measured at one size of its bucket. Where the kernel refuses it at this one, the call goes untuned. */
static td_status follow_tuning(td_kernel *kernel, const td_arg *args, td_resolved *call, td_error *err) {
  const td_choice *choice;
  td_status status = td_choice_for(call, &choice, err);
  if (status || !choice) return status;
  td_arg merged[TD_MOST_MERGED_ARGS];
  if (choice->params[0].name) {
    if (!td_merge_args(choice->params, args, merged)) return TD_OK;
    if (trace_and_bind(kernel, merged, call, NULL)) return trace_and_bind(kernel, args, call, err);
  }
  call->is_tuned = strcmp(choice->text, TD_DEFAULT_CONFIG) != 0;
  call->config = choice->config;
  return TD_OK;
}

/* A choice was measured on one layout too, and may not fit the device on this one. */
static bool is_refused_as_tuned(td_resolved *call) {
  if (!call->is_tuned || !call->device->driver) return false;
  const td_variant *variant;
  return td_resolved_variant(call, NULL, TD_GENERATED, &variant, NULL) == TD_ERR_UNSUPPORTED;
}

static td_status resolve_untuned(td_kernel *kernel, const td_arg *args, td_purpose purpose, td_resolved *call,
                                 td_error *err) {
  td_status status = trace_and_bind(kernel, args, call, err);
  return status ? status : check_outputs(args, purpose, call, err);
}

static td_status resolve_tuned(td_kernel *kernel, const td_arg *args, td_purpose purpose, td_resolved *call,
                               td_error *err) {
  td_config asked = call->config;
  td_status status = trace_and_bind(kernel, args, call, err);
  if (!status) status = follow_tuning(kernel, args, call, err);
  if (!status) status = check_outputs(args, purpose, call, err);
  if (status || !is_refused_as_tuned(call)) return status;
  call->config = asked;
  call->is_tuned = false;
  return resolve_untuned(kernel, args, purpose, call, err);
}

td_status td_resolve(td_kernel *kernel, const td_arg *args, const td_call_options *options, td_purpose purpose,
                     td_resolved *call, td_error *err) {
  if (!kernel) {
    td_fail(err, TD_ERR_MEMORY, "the kernel is NULL: creating it failed, or memory ran out");
    return TD_ERR_MEMORY;
  }
  const char *name = kernel->desc.name;
  call->device = NULL;
  call->is_tuned = false;
  call->variant = NULL;
  td_status status = td_read_options(&call->options, sizeof call->options, options, "td_call_options", err);
  if (!status) status = td_config_of(&call->options, &call->config, err);
  if (!status) status = check_arrays(name, args, purpose, &call->memory, err);
  if (!status && purpose != TD_TO_LOOK) status = choose_device(name, args, call, err);
  if (status) return status;
  if (purpose == TD_TO_LOOK || purpose == TD_TO_TUNE) return resolve_untuned(kernel, args, purpose, call, err);

  td_call_key key;
  td_call_key_of(call, args, &key);
  if (td_recall_call(kernel->recent_calls, &key, args, call)) return check_outputs(args, purpose, call, err);
  status = resolve_tuned(kernel, args, purpose, call, err);
  if (!status && call->memory) status = td_resolved_variant(call, NULL, TD_NOT_BUILT, &call->variant, err);
  if (!status) td_remember_call(kernel->recent_calls, &key, args, call);
  return status;
}

void td_resolved_copy(td_resolved *to, const td_resolved *from) {
  *to = *from;
  to->variant = NULL;
  for (int n = 0; n < from->signature->operand_count; n++)
    if (from->binding.arrays[n] == &from->unbound[n]) to->binding.arrays[n] = &to->unbound[n];
}

td_status td_resolved_key(const td_resolved *call, const char *target, td_variant_key *key, td_error *err) {
  key->device = target ? NULL : call->device;
  key->config = call->config;
  key->target = (td_named_target){.tables = key->device ? key->device->target : NULL};
  td_facts_of(call->signature, &call->binding, call->points, td_memory_is_handle(call->memory), &key->facts);
  /* An array with no data overlaps nothing, but in the real call an alias will. */
  for (int n = 0; n < call->signature->operand_count; n++) {
    int alias = call->signature->operands[n].alias;
    if (alias >= 0) key->facts.operands[n].shares_memory = key->facts.operands[alias].shares_memory = true;
  }
  return key->device ? TD_OK : td_find_target(target, &key->target, err);
}

td_status td_resolved_variant(const td_resolved *call, const char *target, td_build_stage stage,
                              const td_variant **variant, td_error *err) {
  td_variant_key key;
  td_status status = td_resolved_key(call, target, &key, err);
  return status ? status : td_variant_for(call->instance, &key, stage, variant, err);
}

td_status td_run_interpreter(const td_resolved *call, const td_order *order, td_error *err) {
  const td_interp_plan *plan;
  td_status status = td_instance_plan(call->instance, &plan, err);
  if (status) return status;
  td_interp_options options = {.threads = call->options.threads,
                               .checked = call->device->info.kind == TD_DEVICE_CHECKED,
                               .order = order,
                               .print = call->options.print,
                               .print_user = call->options.print_user,
                               .debug = call->options.debug};
  return td_interp_run(plan, &call->binding, &options, err);
}

static td_status refuse_interpreter_options(const td_resolved *call, td_error *err) {
  const char *like = call->options.like, *option = NULL;
  if (like && strcmp(like, call->device->info.target) != 0) option = "like";
  if (call->options.debug) {
    td_debug debug;
    td_status status = td_read_options(&debug, sizeof debug, call->options.debug, "td_debug", err);
    if (status) return status;
    if (debug.findings) *debug.findings = NULL;
    if (debug.points || debug.sample || debug.on_op || debug.on_window) option = "debug";
  }
  if (!option) return TD_OK;
  return td_fail(err, TD_ERR_ARGUMENT, "kernel \"%s\": the option `%s` needs the interpreter, but the call is on %s",
                 call->signature->name, option, call->device->info.mode);
}

td_status td_run(const td_resolved *call, td_error *err) {
  const td_variant *like = NULL;
  td_status status = TD_OK;
  if (call->device->driver) {
    if ((status = refuse_interpreter_options(call, err))) return status;
    return call->memory ? td_launch_call(call, err) : td_launch_from_host(call, err);
  }
  if (call->options.like) status = td_resolved_variant(call, call->options.like, TD_GENERATED, &like, err);
  return status ? status : td_run_interpreter(call, like ? &like->program.order : NULL, err);
}

static bool is_new(const td_resolved *call, int operand) {
  return call->binding.arrays[operand] == &call->unbound[operand];
}

td_status td_call_by(td_kernel *kernel, const td_arg *args, const td_call_options *options, td_run_fn *run,
                     const void *user, td_error *err) {
  td_resolved call;
  td_status status = td_resolve(kernel, args, options, TD_TO_RUN, &call, err);
  if (status) return status;
  for (int n = 0; n < call.signature->operand_count && !status; n++) {
    td_array *array = &call.unbound[n];
    if (is_new(&call, n)) status = td_array_alloc(call.memory, array->dtype, array->rank, array->shape, array, err);
  }
  if (!status) status = run(&call, user, err);
  for (int n = 0; n < call.signature->operand_count; n++) {
    if (!is_new(&call, n)) continue;
    if (status) td_array_free(&call.unbound[n]);
    else *td_arg_named(args, call.signature->operands[n].name)->value.new_array = call.unbound[n];
  }
  return status;
}

td_status td_call_with(td_kernel *kernel, const td_arg *args, const td_call_options *options, td_error *err) {
  return td_call_by(kernel, args, options, td_run_shadowed, NULL, err);
}

td_status td_prepare_with(td_kernel *kernel, const td_arg *args, int64_t *workspace_bytes,
                          const td_call_options *options, td_error *err) {
  td_resolved call;
  const td_interp_plan *plan;
  const td_variant *variant;
  if (workspace_bytes) *workspace_bytes = 0;
  td_status status = td_resolve(kernel, args, options, TD_TO_PREPARE, &call, err);
  if (status) return status;
  if (!call.device->driver) {
    if (call.options.like) status = td_resolved_variant(&call, call.options.like, TD_GENERATED, &variant, err);
    return status ? status : td_instance_plan(call.instance, &plan, err);
  }
  status = td_resolved_variant(&call, NULL, TD_LOADED, &variant, err);
  if (!status && workspace_bytes) *workspace_bytes = td_workspace_wanted(variant);
  return status;
}
