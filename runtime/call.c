#include "runtime/call.h"

#include <string.h>

#include "core/base/error.h"
#include "runtime/array.h"
#include "runtime/launch.h"
#include "runtime/layer.h"
#include "runtime/operands.h"
#include "runtime/options.h"
#include "runtime/stage.h"
#include "runtime/warm.h"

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

/* All that needs no trace. */
static td_status begin(td_kernel *kernel, const td_arg *args, const td_call_options *options, td_purpose purpose,
                       td_resolved *call, td_error *err) {
  call->device = NULL;
  call->instance = NULL;
  if (!kernel) {
    td_fail(err, TD_ERR_MEMORY, "the kernel is NULL: creating it failed, or memory ran out");
    return TD_ERR_MEMORY;
  }
  TD_TRY(td_read_options(&call->options, sizeof call->options, options, "td_call_options", err));
  TD_TRY(td_config_of(&call->options, &call->config, err));
  if (td_asks_invariance(args)) call->config.invariant = TD_ON;
  TD_TRY(td_check_arrays(kernel->desc.name, args, purpose, &call->memory, err));
  return purpose == TD_TO_LOOK ? TD_OK : choose_device(kernel->desc.name, args, call, err);
}

td_status td_resolve_as_stated(td_kernel *kernel, const td_arg *args, td_purpose purpose, td_resolved *call,
                               td_error *err) {
  call->variant = NULL;
  TD_TRY(td_instance_under(kernel, args, &call->config, &call->instance, err));
  call->signature = call->instance->trace.ir->signature;
  td_status status = td_bind_call(call->instance->binder, args, &call->binding, call->own, &call->points, err);
  if (!status) status = td_form_for(call->instance, &call->binding, call->points, &call->form, err);
  if (!status) status = td_check_operands(args, purpose, call, err);
  if (status) td_release(call);
  return status;
}

static td_status resolve_afresh(td_kernel *kernel, const td_arg *args, td_purpose purpose, td_resolved *call,
                                td_error *err) {
  td_status status = td_resolve_as_stated(kernel, args, purpose, call, err);
  if (status || purpose == TD_TO_LOOK || purpose == TD_TO_TUNE) return status;
  status = td_layer_above.adjust(kernel, args, purpose, call, err);
  bool will_launch = purpose == TD_TO_RUN && call->memory && call->points;
  if (!status && will_launch) status = td_resolved_variant(call, NULL, TD_GENERATED, &call->variant, err);
  if (!status && will_launch) {
    td_boxed_binding room;
    td_formula_eval(call->variant->program.formula, td_program_binding(call, &room), call->launch_scalars);
  }
  if (status) td_release(call);
  return status;
}

/* The key is of the arguments as they were given, so a warm call needs no plan. */
static td_status resolve_to_run(td_kernel *kernel, const td_arg *args, const td_call_options *options,
                                const td_planner *planner, td_resolved *call, td_error *err) {
  td_call_key key;
  td_status status = begin(kernel, args, options, TD_TO_RUN, call, err);
  if (!status) td_call_key_of(call, args, planner != NULL, &key);
  if (!status && td_recall_call(kernel->warm, &key, args, call)) return TD_OK;
  const td_arg *planned = args;
  /* A planner knows best what is wrong with its arguments. */
  td_status refusal = planner ? planner->plan(planner->user, &planned, err) : TD_OK;
  if (refusal || status) return refusal ? refusal : status;
  status = resolve_afresh(kernel, planned, TD_TO_RUN, call, err);
  if (!status) td_remember_call(kernel->warm, &key, args, call);
  return status;
}

td_status td_resolve(td_kernel *kernel, const td_arg *args, const td_call_options *options, td_purpose purpose,
                     td_resolved *call, td_error *err) {
  if (purpose == TD_TO_RUN) return resolve_to_run(kernel, args, options, NULL, call, err);
  TD_TRY(begin(kernel, args, options, purpose, call, err));
  return resolve_afresh(kernel, args, purpose, call, err);
}

void td_release(td_resolved *call) {
  td_instance_release(call->instance);
  call->instance = NULL;
}

void td_resolved_copy(td_resolved *to, const td_resolved *from) {
  *to = *from;
  to->variant = NULL;
  for (int n = 0; n < from->signature->operand_count; n++)
    if (from->binding.arrays[n] == &from->own[n]) to->binding.arrays[n] = &to->own[n];
}

static td_boxed_form *form_in_use(const td_resolved *call) {
  return call->config.passes_off >> TD_PASS_BOXES & 1 ? NULL : call->form;
}

const td_binding *td_program_binding(const td_resolved *call, td_boxed_binding *room) {
  return form_in_use(call) ? td_bind_views(call->form->boxed, &call->binding, room) : &call->binding;
}

/* An array that is reached only through its views overlaps nothing. */
static void find_facts(const td_resolved *call, const td_boxed *boxed, td_facts *facts) {
  td_signature signature = *(boxed ? boxed->ir->signature : call->signature);
  signature.size_count = call->signature->size_count; /* a view's offset of 0 is no empty size */
  td_boxed_binding room;
  const td_binding *binding = td_program_binding(call, &room);
  for (int n = 0; boxed && boxed->view_count && n < call->signature->operand_count; n++) {
    if (boxed->accessed >> n & 1) continue;
    room.views[n] = *binding->arrays[n];
    room.views[n].data = NULL;
    room.binding.arrays[n] = &room.views[n];
  }
  td_facts_of(&signature, binding, call->points, td_memory_is_handle(call->memory), facts);
  uint64_t meeting = boxed ? td_views_that_meet(boxed) : 0;
  for (int n = 0; n < signature.operand_count; n++) facts->operands[n].shares_memory |= meeting >> n & 1;
}

int64_t td_program_result(const td_resolved *call, const td_program *program, td_result result) {
  td_bits results[TD_MAX_PARAMETERS];
  td_boxed_binding room;
  td_formula_eval(program->formula, td_program_binding(call, &room), results);
  return (int64_t)results[result];
}

td_status td_call_order(const td_resolved *call, td_order *room, const td_order **order, td_error *err) {
  const char *like = call->device->driver ? NULL : call->options.like;
  const td_variant *variant;
  static const td_order invariant = {.is_invariant = true};
  *order = call->config.invariant ? &invariant : NULL;
  if (!like && !call->device->driver) return TD_OK;
  TD_TRY(td_resolved_variant(call, like, TD_GENERATED, &variant, err));
  *room = variant->program.order;
  room->parts = (int)td_program_result(call, &variant->program, TD_RESULT_PARTS);
  *order = room;
  return TD_OK;
}

/* The plainest program knows whether these sizes are better served by another. It need not be compiled for that, and
   if it cannot be generated, whoever builds it says why. */
static td_status ask_for_advice(const td_resolved *call, td_variant_key *key, td_error *err) {
  const td_variant *plain;
  td_status status = td_variant_for(call->instance, key, TD_GENERATED, &plain, NULL);
  if (status) return status == TD_ERR_MEMORY ? td_out_of_memory(err) : TD_OK;
  key->facts.best_split = (int8_t)td_program_result(call, &plain->program, TD_RESULT_BEST_SPLIT);
  key->facts.batch_kilobytes = (int8_t)td_program_result(call, &plain->program, TD_RESULT_BEST_BATCH);
  key->facts.best_cluster = (int8_t)td_program_result(call, &plain->program, TD_RESULT_BEST_CLUSTER);
  return TD_OK;
}

td_status td_resolved_key(const td_resolved *call, const char *target, td_variant_key *key, td_error *err) {
  key->device = target ? NULL : call->device;
  key->config = call->config;
  key->target = (td_named_target){.tables = key->device ? key->device->target : NULL};
  key->boxed = form_in_use(call) && call->form->boxed->rests_on_tests ? call->form->boxed : NULL;
  find_facts(call, key->boxed, &key->facts);
  /* An array with no data overlaps nothing, but in the real call an alias will. */
  for (int n = 0; n < call->signature->operand_count; n++) {
    int alias = call->signature->operands[n].alias;
    if (alias >= 0) key->facts.operands[n].shares_memory = key->facts.operands[alias].shares_memory = true;
  }
  if (!key->device) TD_TRY(td_find_target(target, &key->target, err));
  return ask_for_advice(call, key, err);
}

td_status td_resolved_variant(const td_resolved *call, const char *target, td_build_stage stage,
                              const td_variant **variant, td_error *err) {
  td_variant_key key;
  TD_TRY(td_resolved_key(call, target, &key, err));
  return td_variant_for(call->instance, &key, stage, variant, err);
}

/* Checks and callbacks see each op as the kernel wrote it. */
static td_boxed_form *form_to_interpret(const td_resolved *call) {
  td_debug debug;
  bool is_watched =
      call->options.debug &&
      (td_read_options(&debug, sizeof debug, call->options.debug, "td_debug", NULL) || debug.on_op || debug.on_window);
  return is_watched || call->device->info.kind == TD_DEVICE_CHECKED ? NULL : form_in_use(call);
}

td_status td_run_interpreter(const td_resolved *call, const td_order *order, td_error *err) {
  const td_interp_plan *plan;
  td_boxed_form *form = form_to_interpret(call);
  td_boxed_binding room;
  TD_TRY(td_plan_for(call->instance, form, &plan, err));
  td_interp_options options = {.threads = call->options.threads,
                               .checked = call->device->info.kind == TD_DEVICE_CHECKED,
                               .order = order,
                               .print = call->options.print,
                               .print_user = call->options.print_user,
                               .debug = call->options.debug};
  return td_interp_run(plan, form ? td_program_binding(call, &room) : &call->binding, &options, err);
}

static td_status refuse_interpreter_options(const td_resolved *call, td_error *err) {
  const char *like = call->options.like, *option = NULL;
  if (like && strcmp(like, call->device->info.target) != 0) option = "like";
  if (call->options.debug) {
    td_debug debug;
    TD_TRY(td_read_options(&debug, sizeof debug, call->options.debug, "td_debug", err));
    if (debug.findings) *debug.findings = NULL;
    if (debug.points || debug.sample || debug.on_op || debug.on_window) option = "debug";
  }
  if (!option) return TD_OK;
  return td_fail(err, TD_ERR_ARGUMENT, "kernel \"%s\": the option `%s` needs the interpreter, but the call is on %s",
                 call->signature->name, option, call->device->info.mode);
}

static td_status run_in_place(const td_resolved *call, td_error *err) {
  if (call->device->driver) return td_launch_call(call, err);
  td_order room;
  const td_order *order;
  TD_TRY(td_call_order(call, &room, &order, err));
  return td_run_interpreter(call, order, err);
}

static td_status run_on_snapshots(const td_resolved *call, td_error *err) {
  td_resolved changed = *call;
  td_array snapshots[TD_MAX_OPERANDS];
  int count = 0;
  td_status status = TD_OK;
  for (int n = 0; n < call->signature->operand_count && !status; n++) {
    if (!(call->operands.snapshots >> n & 1)) continue;
    status = td_array_snapshot(call->binding.arrays[n], call->options.stream, &snapshots[count], err);
    if (!status) changed.binding.arrays[n] = &snapshots[count++];
  }
  if (!status) status = run_in_place(&changed, err);
  while (count) td_memory_give_back(call->memory, call->options.stream, snapshots[--count].data);
  return status;
}

td_status td_run(const td_resolved *call, td_error *err) {
  if (call->device->driver) TD_TRY(refuse_interpreter_options(call, err));
  if (call->device->driver && !call->memory) return td_launch_from_host(call, err);
  /* The checked mode reports such an overlap, which is seldom meant. */
  bool needs_snapshots = call->operands.snapshots && call->device->info.kind != TD_DEVICE_CHECKED;
  return (needs_snapshots ? run_on_snapshots : run_in_place)(call, err);
}

static td_status start_new_outputs(td_resolved *call, td_error *err) {
  for (int n = 0; n < call->signature->operand_count; n++) {
    td_array *own = &call->own[n];
    if (call->operands.allocated >> n & 1)
      TD_TRY(td_array_alloc(call->memory, own->dtype, own->rank, own->shape, own, err));
    if (call->operands.zeroed >> n & 1) TD_TRY(td_array_zero(call->binding.arrays[n], call->options.stream, err));
  }
  return TD_OK;
}

static td_status run_and_release(td_resolved *call, const td_arg *args, td_run_fn *run, const void *user,
                                 td_error *err) {
  td_status status = call->operands.allocated || call->operands.zeroed ? start_new_outputs(call, err) : TD_OK;
  if (!status) status = run(call, user, err);
  for (int n = 0; call->operands.allocated && n < call->signature->operand_count; n++) {
    if (!(call->operands.allocated >> n & 1)) continue;
    if (status) td_array_free(&call->own[n]);
    else *td_arg_named(args, call->signature->operands[n].name)->value.new_array = call->own[n];
  }
  td_release(call);
  return status;
}

td_status td_call_by(td_kernel *kernel, const td_arg *args, const td_call_options *options, td_run_fn *run,
                     const void *user, td_error *err) {
  td_resolved call;
  TD_TRY(resolve_to_run(kernel, args, options, NULL, &call, err));
  return run_and_release(&call, args, run, user, err);
}

td_status td_call_planned(td_kernel *kernel, const td_arg *args, const td_call_options *options,
                          const td_planner *planner, td_error *err) {
  td_resolved call;
  TD_TRY(resolve_to_run(kernel, args, options, planner, &call, err));
  return run_and_release(&call, args, td_layer_above.run, NULL, err);
}

td_status td_call_with(td_kernel *kernel, const td_arg *args, const td_call_options *options, td_error *err) {
  return td_call_planned(kernel, args, options, NULL, err);
}

static td_status build(const td_resolved *call, int64_t *workspace_bytes, td_error *err) {
  const td_variant *variant;
  if (call->device->driver) {
    TD_TRY(td_resolved_variant(call, NULL, TD_LOADED, &variant, err));
    if (workspace_bytes) *workspace_bytes = td_workspace_wanted(call, variant);
    return TD_OK;
  }
  const td_interp_plan *plan;
  if (call->options.like) TD_TRY(td_resolved_variant(call, call->options.like, TD_GENERATED, &variant, err));
  return td_plan_for(call->instance, form_to_interpret(call), &plan, err);
}

td_status td_prepare_with(td_kernel *kernel, const td_arg *args, int64_t *workspace_bytes,
                          const td_call_options *options, td_error *err) {
  td_resolved call;
  if (workspace_bytes) *workspace_bytes = 0;
  td_status status = td_resolve(kernel, args, options, TD_TO_PREPARE, &call, err);
  if (!status) status = build(&call, workspace_bytes, err);
  td_release(&call);
  /* Arguments that could run as they are make the first call a warm one. */
  if (!status && !td_resolve(kernel, args, options, TD_TO_RUN, &call, NULL)) td_release(&call);
  return status;
}
