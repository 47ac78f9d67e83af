/* From an operator and its arguments to a call of its kernel. */
#include "ops/operator.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>

#include "runtime/call.h"
#include "runtime/options.h"

_Static_assert(TD_MAX_OP_OPERANDS + TD_MAX_CHOICES + TD_MAX_OTHER_ARGS < sizeof((td_plan *)0)->args / sizeof(td_arg),
               "a plan holds every argument");

td_status td_reject_for(td_error *err, const char *name, const char *format, ...) {
  if (!err) return TD_ERR_ARGUMENT;
  err->status = TD_ERR_ARGUMENT;
  int used = snprintf(err->message, sizeof err->message, "%.200s: ", name);
  va_list values;
  va_start(values, format);
  vsnprintf(err->message + used, sizeof err->message - (size_t)used, format, values);
  va_end(values);
  return TD_ERR_ARGUMENT;
}

td_status td_expect_float(td_request *request, int operand) {
  td_dtype dtype = request->arrays[operand]->dtype;
  if (td_holds_floats(dtype) && td_dtype_size(dtype) > 1) return TD_OK;
  return td_reject_call(request, "\"%s\" is %s, but must be f16, bf16, f32 or f64", request->op->info.operands[operand],
                        td_dtype_name(dtype));
}

td_status td_expect_dtype_of(td_request *request, int operand, int like) {
  td_dtype dtype = request->arrays[operand]->dtype, wanted = request->arrays[like]->dtype;
  const char *const *names = request->op->info.operands;
  if (dtype == wanted) return TD_OK;
  return td_reject_call(request, "\"%s\" is %s, but must have the dtype of \"%s\", which is %s", names[operand],
                        td_dtype_name(dtype), names[like], td_dtype_name(wanted));
}

int td_operand_index(const td_operator *op, const char *name) {
  for (int i = 0; i < op->info.operand_count; i++)
    if (td_same_name(op->info.operands[i], name)) return i;
  return -1;
}

const td_array *td_operand_array(const td_request *request, const char *name) {
  int operand = td_operand_index(request->op, name);
  return operand < 0 ? NULL : request->arrays[operand];
}

static int setting_named(const td_operator *op, const char *name) {
  for (int i = 0; i < TD_MAX_SETTINGS && op->settings[i].name; i++)
    if (td_same_name(op->settings[i].name, name)) return i;
  return -1;
}

static td_status check_array(td_request *request, const char *name, const td_array *array) {
  if (!td_dtype_size(array->dtype)) return td_reject_call(request, "\"%s\" has no valid dtype", name);
  if (array->rank < 0 || array->rank > TD_MAX_RANK)
    return td_reject_call(request, "\"%s\" has rank %d, but ranks run from 0 to %d", name, array->rank, TD_MAX_RANK);
  int64_t elements = 1;
  for (int d = 0; d < array->rank; d++)
    if (array->shape[d] < 0 || __builtin_mul_overflow(elements, array->shape[d] ? array->shape[d] : 1, &elements))
      return td_reject_call(request, "\"%s\" has the shape %s, which no array can have", name,
                            td_array_shape_text(array).text);
  return TD_OK;
}

static td_status take_operand(td_request *request, int operand, const td_arg *arg) {
  bool is_output = operand >= request->op->info.input_count;
  if (request->given[operand]) return td_reject_call(request, "\"%s\" is given twice", arg->name);
  request->given[operand] = arg;
  switch (arg->kind) {
  case TD_ARG_ARRAY:
    request->arrays[operand] = arg->value.array;
    return arg->value.array ? TD_OK : td_reject_call(request, "\"%s\" is a null pointer", arg->name);
  case TD_ARG_NEW_ARRAY:
    if (!is_output) return td_reject_call(request, "\"%s\" is an input, so td_bind_new cannot make it", arg->name);
    return arg->value.new_array ? TD_OK : td_reject_call(request, "\"%s\" is a null pointer", arg->name);
  default:
    if (request->op->numbers >> operand & 1) return TD_OK;
    return td_reject_call(request, "\"%s\" is a number, but must be an array", arg->name);
  }
}

static td_status sort_arguments(td_request *request) {
  const td_operator *op = request->op;
  request->other_count = 0;
  for (const td_arg *arg = request->args; arg->name; arg++) {
    int operand = td_operand_index(op, arg->name), setting = operand < 0 ? setting_named(op, arg->name) : -1;
    if (operand >= 0) {
      if (take_operand(request, operand, arg)) return TD_ERR_ARGUMENT;
    } else if (setting >= 0) {
      if (arg->kind != TD_ARG_INT && arg->kind != TD_ARG_UINT)
        return td_reject_call(request, "\"%s\" must be an integer", arg->name);
      request->settings[setting] = arg->value.i;
    } else if (arg->kind == TD_ARG_ARRAY || arg->kind == TD_ARG_NEW_ARRAY) {
      return td_reject_call(request, "it has no operand \"%s\"; it takes %s", arg->name, op->info.usage);
    } else if (++request->other_count > TD_MAX_OTHER_ARGS) {
      return td_reject_call(request, "the call has more than %d numbers that are not operands", TD_MAX_OTHER_ARGS);
    }
  }
  for (int i = 0; i < op->info.input_count; i++)
    if (!request->given[i] && !(op->optional >> i & 1))
      return td_reject_call(request, "\"%s\" is missing; it takes %s", op->info.operands[i], op->info.usage);
  return TD_OK;
}

static td_device *device_of_inputs(const td_request *request) {
  for (int i = 0; i < request->op->info.input_count; i++)
    if (request->arrays[i]) return request->arrays[i]->device;
  return NULL;
}

static td_status begin(td_request *request, const td_operator *op, const td_arg *args, td_error *err) {
  if (!op)
    return td_reject_for(err, "td_operator", "the operator is NULL, as td_operator_named gives for an unknown name");
  if (!args) return td_reject_for(err, op->info.name, "the list of arguments is NULL");
  request->op = op, request->args = args, request->err = err, request->reads_indices = false;
  for (int i = 0; i < op->info.operand_count; i++) request->given[i] = NULL, request->arrays[i] = NULL;
  for (int i = 0; i < TD_MAX_SETTINGS; i++) request->settings[i] = op->settings[i].fallback;
  return sort_arguments(request);
}

/* Checks the inputs and works out the outputs. */
static td_status infer_outputs(td_request *request) {
  const td_operator *op = request->op;
  for (int i = 0; i < op->info.operand_count; i++)
    if (request->arrays[i] && check_array(request, op->info.operands[i], request->arrays[i])) return TD_ERR_ARGUMENT;
  TD_TRY(op->infer(request));

  for (int i = op->info.input_count; i < op->info.operand_count; i++) {
    td_array *output = &request->outputs[i - op->info.input_count];
    if (check_array(request, op->info.operands[i], output)) return TD_ERR_ARGUMENT;
    if (request->arrays[i]) continue;
    *output = td_array_view(NULL, output->dtype, output->rank, output->shape);
    output->device = device_of_inputs(request);
  }
  return TD_OK;
}

td_status td_expect_like(td_request *request, const char *name, const td_array *given, const td_array *wanted) {
  if (given->dtype != wanted->dtype)
    return td_reject_call(request, "\"%s\" is %s, but these inputs give %s", name, td_dtype_name(given->dtype),
                          td_dtype_name(wanted->dtype));
  if (!td_same_extents(given, wanted))
    return td_reject_call(request, "\"%s\" has the shape %s, but these inputs give %s", name,
                          td_array_shape_text(given).text, td_array_shape_text(wanted).text);
  return TD_OK;
}

static td_status check_output(td_request *request, const char *name, const td_array *given, const td_array *wanted) {
  if (td_expect_like(request, name, given, wanted)) return TD_ERR_ARGUMENT;
  for (int d = 0; d < given->rank; d++)
    if (given->strides[d] == 0 && given->shape[d] > 1 && td_array_elements(given) > 0)
      return td_reject_call(request, "\"%s\" has a stride of 0 along axis %d, so its elements overlap", name, d);
  return TD_OK;
}

td_array *td_plan_view(td_request *request, int operand) {
  td_array *view = &request->plan->views[operand];
  *view = *request->arrays[operand];
  request->arrays[operand] = view;
  return view;
}

void td_plan_number(td_request *request, const char *name, int64_t value) {
  request->choices[request->choice_count++] = td_bind_default(name, value);
}

static bool same_view(const td_array *a, const td_array *b) {
  return td_same_start(a, b) && a->dtype == b->dtype && td_same_extents(a, b) &&
         !memcmp(a->strides, b->strides, (size_t)a->rank * sizeof *a->strides);
}

static const char *const alias_names[TD_MAX_OUTPUTS] = {"alias0", "alias1", "alias2", "alias3"};

void td_plan_aliases(td_request *request) {
  const td_operator_info *info = &request->op->info;
  for (int output = info->input_count; output < info->operand_count; output++)
    for (int input = 0; input < info->input_count; input++)
      if (request->arrays[input] && same_view(request->arrays[input], request->arrays[output])) {
        td_plan_number(request, alias_names[output - info->input_count], input);
        break;
      }
}

const char *td_alias_of(td_builder *b, int output) {
  const td_operator *op = td_user(b);
  int input = td_param(b, alias_names[output], -1);
  return input >= 0 && input < op->info.input_count ? op->info.operands[input] : NULL;
}

int td_order_param(td_builder *b, const char *name, int fallback) {
  if (!td_is_invariant(b)) return td_param(b, name, fallback);
  td_has(b, name); /* which lets the call give it */
  return fallback;
}

static td_status make_plan(td_request *request) {
  const td_operator *op = request->op;
  request->choice_count = 0;
  for (int i = op->info.input_count; i < op->info.operand_count; i++) {
    const td_array *wanted = &request->outputs[i - op->info.input_count];
    if (!request->arrays[i]) {
      request->arrays[i] = wanted;
      td_plan_view(request, i);
    } else if (check_output(request, op->info.operands[i], request->arrays[i], wanted)) {
      return TD_ERR_ARGUMENT;
    }
  }
  return op->plan ? op->plan(request) : TD_OK;
}

static void list_arguments(const td_request *request) {
  const td_operator *op = request->op;
  td_arg *next = request->plan->args;
  for (int i = 0; i < op->info.operand_count; i++) {
    if (request->arrays[i]) *next++ = td_bind_array(op->info.operands[i], request->arrays[i]);
    else if (request->given[i]) *next++ = *request->given[i];
  }
  for (const td_arg *arg = request->args; request->other_count && arg->name; arg++)
    if (td_operand_index(op, arg->name) < 0 && setting_named(op, arg->name) < 0) *next++ = *arg;
  for (int i = 0; i < request->choice_count; i++)
    if (!td_arg_named(request->args, request->choices[i].name)) *next++ = request->choices[i];
  *next = (td_arg){0};
}

static td_kernel *kernel_of(const td_operator *op) {
  return op->kernel ? op->kernel : td_kernel_shared(op->body, op->info.name, op);
}

static td_status plan_call(td_request *request, td_plan *plan) {
  request->plan = plan;
  if (!request->op->body)
    return td_reject_call(request, "it is several kernels, so it has no plan; take those of %s",
                          request->op->step_names);
  if (infer_outputs(request) || make_plan(request)) return TD_ERR_ARGUMENT;
  list_arguments(request);
  plan->kernel = kernel_of(request->op);
  return TD_OK;
}

td_status td_operator_plan(td_operator *op, const td_arg *args, td_plan *plan, td_error *err) {
  td_request request;
  if (!plan) return td_reject_for(err, "td_operator_plan", "the plan is NULL");
  if (begin(&request, op, args, err)) return TD_ERR_ARGUMENT;
  request.reads_indices = true;
  return plan_call(&request, plan);
}

td_status td_operator_output(td_operator *op, const td_arg *args, const char *name, td_array *array, td_error *err) {
  td_request request;
  if (!name || !array) return td_reject_for(err, "td_operator_output", "the name or the array is NULL");
  if (begin(&request, op, args, err) || infer_outputs(&request)) return TD_ERR_ARGUMENT;
  int output = td_operand_index(op, name) - op->info.input_count;
  if (output < 0) return td_reject_call(&request, "it has no output \"%s\"; it takes %s", name, op->info.usage);
  const td_array *wanted = &request.outputs[output];
  *array = td_array_view(NULL, wanted->dtype, wanted->rank, wanted->shape);
  return TD_OK;
}

static td_status require_outputs(td_request *request) {
  const td_operator_info *info = &request->op->info;
  for (int i = info->input_count; i < info->operand_count; i++)
    if (!request->given[i])
      return infer_outputs(request)
                 ? TD_ERR_ARGUMENT
                 : td_reject_call(request, "\"%s\" is missing; it takes %s", info->operands[i], info->usage);
  return TD_OK;
}

typedef struct application {
  const td_operator *op;
  td_plan plan;
} application;

static td_status plan_application(void *user, const td_arg **args, td_error *err) {
  application *a = user;
  td_request request;
  if (begin(&request, a->op, *args, err) || require_outputs(&request)) return TD_ERR_ARGUMENT;
  *args = a->plan.args;
  return plan_call(&request, &a->plan);
}

static bool has_host_indices(const td_arg *args) {
  for (const td_arg *arg = args; arg->name; arg++) {
    const td_array *array = arg->kind == TD_ARG_ARRAY ? arg->value.array : NULL;
    if (array && !array->device && (array->dtype == TD_I32 || array->dtype == TD_I64)) return true;
  }
  return false;
}

/* A warm call makes no plan, but its indices may be new. */
static td_status check_indices(const td_operator *op, const td_arg *args, td_error *err) {
  td_request request;
  if (begin(&request, op, args, err)) return TD_ERR_ARGUMENT;
  request.reads_indices = true;
  return infer_outputs(&request);
}

static td_status apply(const td_operator *op, const td_arg *args, const td_call_options *options, td_error *err) {
  if (op->optional && has_host_indices(args)) TD_TRY(check_indices(op, args, err));
  if (op->apply_steps) {
    td_request request;
    td_call_options known;
    td_config config;
    if (begin(&request, op, args, err) || require_outputs(&request) || infer_outputs(&request)) return TD_ERR_ARGUMENT;
    TD_TRY(td_read_options(&known, sizeof known, options, "td_call_options", err));
    TD_TRY(td_config_of(&known, &config, err));
    if (!op->body || op->takes_steps(&request, config.invariant || td_asks_invariance(args)))
      return op->apply_steps(&request, &known);
  }
  application a;
  a.op = op;
  return td_call_planned(kernel_of(op), args, options, &(td_planner){plan_application, &a}, err);
}

/* The kernel sees only a view of each output, so new ones are allocated here. */
static td_status allocate_and_apply(const td_operator *op, const td_arg *args, const td_call_options *given,
                                    td_error *err) {
  td_request request;
  td_call_options options;
  if (begin(&request, op, args, err) || infer_outputs(&request)) return TD_ERR_ARGUMENT;
  TD_TRY(td_read_options(&options, sizeof options, given, "td_call_options", err));

  td_arg bound[TD_MAX_OP_ARGS + 1] = {0};
  for (int i = 0; args[i].name; i++) {
    if (i == TD_MAX_OP_ARGS) return td_reject_call(&request, "the call has more than %d arguments", TD_MAX_OP_ARGS);
    bound[i] = args[i];
  }
  td_array made[TD_MAX_OUTPUTS];
  const char *names[2 * TD_MAX_OUTPUTS + 1] = {0};
  int count = 0;
  td_status status = TD_OK;
  for (td_arg *arg = bound; arg->name && !status; arg++) {
    if (arg->kind != TD_ARG_NEW_ARRAY) continue;
    const td_array *wanted = &request.outputs[td_operand_index(op, arg->name) - op->info.input_count];
    status = td_array_alloc(wanted->device, wanted->dtype, wanted->rank, wanted->shape, &made[count], err);
    names[count] = arg->name;
    *arg = td_bind_array(arg->name, &made[count++]);
  }
  for (int i = 0; i < TD_MAX_OUTPUTS && options.new_outputs && options.new_outputs[i]; i++)
    names[count + i] = options.new_outputs[i];
  options.new_outputs = names;
  if (!status) status = apply(op, bound, &options, err);
  for (int i = 0; i < count; i++) {
    if (status) td_array_free(&made[i]);
    else *request.given[td_operand_index(op, names[i])]->value.new_array = made[i];
  }
  return status;
}

td_status td_apply_with(td_operator *op, const td_arg *args, const td_call_options *options, td_error *err) {
  const td_arg *arg = args;
  while (arg && arg->name && arg->kind != TD_ARG_NEW_ARRAY) arg++;
  bool is_all_bound = op && arg && !arg->name;
  return (is_all_bound ? apply : allocate_and_apply)(op, args, options, err);
}
