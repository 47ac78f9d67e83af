/* All that can be done with a call besides running it. Each method takes the call's args and kwargs, then its own. */
#include "python/native/native.h"

#include <stdlib.h>

typedef struct request {
  td_py_call call;
  td_plan plan;
  td_kernel *kernel;
  const td_arg *args;
  PyObject *own; /* the method's own arguments */
} request;

/* Each includes those before it. */
typedef enum needs { SHAPES, DATA, OUTPUTS, WRITES } needs;

static bool make_plan(request *r) {
  td_py_call *call = &r->call;
  r->kernel = call->program->kernel, r->args = call->args;
  if (r->kernel) return true;
  if (!td_py_succeeded(call, td_operator_plan(call->program->op, call->args, &r->plan, &call->err))) return false;
  r->kernel = r->plan.kernel, r->args = r->plan.args;
  return true;
}

static bool find_operands(td_py_call *call, needs need) {
  td_operand_info operands[TD_PY_MAX_ARRAYS];
  if (need < OUTPUTS) return td_py_operands(call, operands) >= 0;
  int is_observed = need == WRITES ? td_py_is_observed(call) : 0;
  return is_observed >= 0 && td_py_add_outputs(call) && (!is_observed || td_py_announce(call));
}

static PyObject *act(request *r, needs need, PyObject *(*action)(request *)) {
  td_py_call *call = &r->call;
  if (!find_operands(call, need) || (need != SHAPES && !TD_PY_SUCCEEDS(call, td_py_lend_to_interpreter(call))) ||
      !make_plan(r))
    return NULL;
  PyObject *result = action(r);
  if (need == WRITES && result && !TD_PY_SUCCEEDS(call, td_py_take_back(call))) Py_CLEAR(result);
  if (need == WRITES && !td_py_mark_written(call)) Py_CLEAR(result);
  return result;
}

static PyObject *serve(PyObject *self, PyObject *given, needs need, PyObject *(*action)(request *)) {
  TD_PY_OWNED *first_two = PyTuple_GetSlice(given, 0, 2), *own = PyTuple_GetSlice(given, 2, PY_SSIZE_T_MAX);
  PyObject *args, *kwargs;
  if (!first_two || !own || !PyArg_ParseTuple(first_two, "O!O!", &PyTuple_Type, &args, &PyDict_Type, &kwargs))
    return NULL;
  request r = {.own = own};
  PyObject *result = td_py_begin_call(&r.call, self, args, kwargs, need != SHAPES) ? act(&r, need, action) : NULL;
  td_py_end_call(&r.call);
  return result;
}

/* Calls a function of the library that takes the kernel and its arguments first, and the error last. */
#define SUCCEEDS(function, ...) TD_PY_SUCCEEDS(&r->call, function(r->kernel, r->args, __VA_ARGS__, &r->call.err))

static PyObject *none_if(bool succeeded) { return succeeded ? Py_NewRef(Py_None) : NULL; }

static PyObject *text_if(bool succeeded, char **text) {
  PyObject *result = succeeded ? PyUnicode_FromFormat("%s", *text) : NULL;
  free(*text);
  return result;
}

/* The dtype and shape of each, and the name of the input that it updates. */
static PyObject *outputs(request *r) {
  td_operand_info operands[TD_PY_MAX_ARRAYS];
  int count = td_py_operands(&r->call, operands);
  PyObject *list = count < 0 ? NULL : PyList_New(0);
  for (int n = 0; list && n < count; n++) {
    const td_array *array = &operands[n].array;
    const char *alias = operands[n].alias < 0 ? NULL : operands[operands[n].alias].name;
    if (operands[n].is_output &&
        !td_py_append(list, Py_BuildValue("iNz", (int)array->dtype, td_py_shape_of(array), alias)))
      Py_CLEAR(list);
  }
  return list;
}

typedef td_status text_fn(td_kernel *, const td_arg *, const char *, char **, const td_call_options *, td_error *);

static PyObject *text_for_target(request *r, text_fn *function) {
  const char *target;
  char *text = NULL;
  return text_if(PyArg_ParseTuple(r->own, "z", &target) && SUCCEEDS(function, target, &text, &r->call.options), &text);
}

static PyObject *emit(request *r) { return text_for_target(r, td_emit_with); }
static PyObject *explain(request *r) { return text_for_target(r, td_explain_with); }

static PyObject *save(request *r) {
  const char *path;
  return none_if(PyArg_ParseTuple(r->own, "y", &path) && SUCCEEDS(td_kernel_save, path));
}

static PyObject *compile(request *r) {
  const char *target;
  return none_if(PyArg_ParseTuple(r->own, "s", &target) && SUCCEEDS(td_compile_with, target, &r->call.options));
}

static PyObject *prepare(request *r) { return none_if(SUCCEEDS(td_prepare_with, NULL, &r->call.options)); }

static PyObject *view(request *r) {
  char *html = NULL;
  r->call.options.debug = &r->call.debug;
  return text_if(SUCCEEDS(td_view_with, &html, &r->call.options), &html);
}

static PyObject *seconds(request *r) {
  double taken;
  return SUCCEEDS(td_time_with, &taken, &r->call.options) ? PyFloat_FromDouble(taken) : NULL;
}

static PyObject *from_tuning(const td_tune_report *tuning) {
  PyObject *rows = PyList_New(0);
  int best = 0;
  for (int n = 0; rows && n < tuning->trial_count; n++) {
    const td_trial *trial = tuning->trials[n];
    if (trial == tuning->best) best = n;
    if (!td_py_append(rows, Py_BuildValue("siOdz", trial->config, (int)trial->outcome,
                                          trial->is_recalled ? Py_True : Py_False, trial->seconds, trial->reason)))
      Py_CLEAR(rows);
  }
  return Py_BuildValue("Niszs", rows, best, tuning->bucket, tuning->file, tuning->text);
}

static PyObject *tune(request *r) {
  td_tune_report *tuning = NULL;
  td_tune_options options = {sizeof options, .report = &tuning, .call = &r->call.options,
                             .on_progress = td_py_on_progress};
  if (!PyArg_ParseTuple(r->own, "szzd", &options.space, &options.key, &options.file, &options.budget)) return NULL;
  PyObject *result = SUCCEEDS(td_tune_with, &options) ? from_tuning(tuning) : NULL;
  td_tune_report_free(tuning);
  return result;
}

static PyObject *diff(request *r) {
  td_diff_report *report = NULL;
  td_diff_options options = {sizeof options, .on = r->call.options.on, .report = &report, .call = &r->call.options};
  int exact, has_tolerance;
  long long sample;
  td_status status;
  if (!PyArg_ParseTuple(r->own, "ppdddLz", &exact, &has_tolerance, &options.absolute, &options.relative, &options.ulps,
                        &sample, &options.reproducer))
    return NULL;
  options.exact = exact, options.has_tolerance = has_tolerance, options.sample = sample;
  TD_PY_WITHOUT_GIL(status = td_diff_with(r->kernel, r->args, &options, &r->call.err));
  bool agree =
      status ? td_py_fail(&r->call.err, report ? report->text : NULL, NULL) : td_py_succeeded(&r->call, status);
  td_diff_report_free(report);
  return agree ? td_py_results(&r->call) : NULL;
}

static PyObject *check_invariance(request *r) {
  if (!r->call.program->kernel)
    return PyErr_Format(PyExc_TypeError,
                        "a ready op plans each batch anew, so it cannot be checked; give it invariant=True");
  td_batch_axis axes[TD_PY_MAX_ARRAYS + 1] = {{0}};
  for (Py_ssize_t i = 0; i < PyTuple_Size(r->own) && i < TD_PY_MAX_ARRAYS; i++)
    if (!PyArg_ParseTuple(PyTuple_GetItem(r->own, i), "si", &axes[i].operand, &axes[i].axis)) return NULL;
  return SUCCEEDS(td_check_invariance_with, axes, &r->call.options) ? td_py_results(&r->call) : NULL;
}

#define METHODS(M)                              \
  M(outputs, outputs, SHAPES)                   \
  M(check_invariance, check_invariance, WRITES) \
  M(emit, emit, SHAPES)                         \
  M(explain, explain, SHAPES)                   \
  M(save, save, SHAPES)                         \
  M(compile, compile, SHAPES)                   \
  M(prepare, prepare, OUTPUTS) M(view, view, WRITES) M(time, seconds, DATA) M(tune, tune, DATA) M(diff, diff, WRITES)

#define DEFINE(name, action, need) \
  static PyObject *py_##name(PyObject *self, PyObject *args) { return serve(self, args, need, action); }
METHODS(DEFINE)

#define LIST(name, ...) {"_" #name, py_##name, METH_VARARGS, NULL},
PyMethodDef td_py_launcher_methods[] = {METHODS(LIST){0}};
