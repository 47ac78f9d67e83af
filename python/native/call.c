/* A call from Python. When it is warm and its outputs are given, it runs no Python code of the package's. */
#include "python/native/native.h"

#include <string.h>

/* Arguments */

static td_py_array *next_array(td_py_call *call) {
  if (call->array_count < TD_PY_MAX_ARRAYS) return &call->arrays[call->array_count++];
  td_py_refuse(TD_ERR_ARGUMENT, "a call has at most %d arrays", TD_PY_MAX_ARRAYS);
  return NULL;
}

static bool add_arg(td_py_call *call, td_arg arg) {
  if (call->arg_count == TD_PY_MAX_ARGS)
    return td_py_refuse(TD_ERR_ARGUMENT, "a call has at most %d arguments", TD_PY_MAX_ARGS);
  call->args[call->arg_count++] = arg;
  call->args[call->arg_count].name = NULL;
  return true;
}

static const td_arg *arg_named(const td_py_call *call, const char *name) {
  for (const td_arg *arg = call->args; arg->name; arg++)
    if (!strcmp(arg->name, name)) return arg;
  return NULL;
}

static bool add_integer(td_py_call *call, const char *name, PyObject *number) {
  int overflow;
  td_arg arg = td_bind_int(name, PyLong_AsLongLongAndOverflow(number, &overflow));
  if (overflow) arg = td_bind_uint(name, PyLong_AsUnsignedLongLong(number));
  if (!PyErr_Occurred()) return add_arg(call, arg);
  if (!overflow) return false;
  PyErr_Clear();
  return td_py_refuse(TD_ERR_ARGUMENT, "%U: \"%s\" is an integer of more than 64 bits; pass float() of it to round it",
                      call->program->name, name);
}

static bool read_shape_struct(PyObject *object, td_array *array) {
  int64_t extents[TD_MAX_RANK];
  TD_PY_OWNED *shape = PyObject_GetAttrString(object, "shape");
  TD_PY_OWNED *dtype = shape ? PyObject_GetAttrString(object, "dtype") : NULL;
  TD_PY_OWNED *code = dtype ? PyObject_GetAttrString(dtype, "_code") : NULL;
  int rank = code ? (int)PyTuple_Size(shape) : 0;
  for (int d = 0; d < rank && d < TD_MAX_RANK && !PyErr_Occurred(); d++)
    extents[d] = PyLong_AsLongLong(PyTuple_GetItem(shape, d));
  if (!PyErr_Occurred()) *array = td_array_view(NULL, (td_dtype)PyLong_AsLong(code), rank, extents);
  return !PyErr_Occurred();
}

static td_py_array *add_array(td_py_call *call, const char *name, PyObject *object) {
  td_py_array *taken = next_array(call);
  if (!taken) return NULL;
  bool is_taken;
  if (!call->needs_data && (PyObject *)Py_TYPE(object) == td_py_hooks.shape_type) {
    *taken = (td_py_array){0};
    is_taken = read_shape_struct(object, &taken->array);
  } else {
    is_taken = td_py_take_array(object, &call->stream, taken);
  }
  return is_taken && add_arg(call, td_bind_array(name, &taken->array)) ? taken : NULL;
}

static bool add_float(td_py_call *call, const char *name, PyObject *object) {
  double number = PyFloat_AsDouble(object);
  return !PyErr_Occurred() && add_arg(call, td_bind_float(name, number));
}

/* NumPy's scalars, and the like. Its bools and complex numbers would pass for floats, but for item(). */
static bool add_other_number(td_py_call *call, const char *name, PyObject *object) {
  TD_PY_OWNED *number = PyIndex_Check(object)                    ? PyNumber_Index(object)
                        : PyObject_HasAttrString(object, "item") ? PyObject_CallMethod(object, "item", NULL)
                                                                 : Py_NewRef(object);
  return number && (PyLong_Check(number) ? add_integer(call, name, number) : add_float(call, name, number));
}

/* None is left out, unless the kernel names an integer that stands for it. */
static bool add_none(td_py_call *call, const char *name) {
  PyObject *stand_in = PyDict_GetItemString(call->nones, name), *number;
  return !stand_in || (PyArg_ParseTuple(stand_in, "sO", &name, &number) && add_integer(call, name, number));
}

static bool add_value(td_py_call *call, const char *name, PyObject *object) {
  static PyObject *dlpack;
  if (object == Py_None) return add_none(call, name);
  if (PyLong_Check(object)) return add_integer(call, name, object);
  if (PyFloat_CheckExact(object)) return add_float(call, name, object);
  bool is_like_first = call->stream.first && Py_TYPE(call->stream.first) == Py_TYPE(object);
  if (!is_like_first) {
    if (!dlpack && !(dlpack = PyUnicode_InternFromString("__dlpack__"))) return false;
    /* NumPy's scalars are numbers, though in later versions they speak DLPack. */
    if (PyNumber_Check(object) && (PyObject_TypeCheck(object, (PyTypeObject *)td_py_hooks.scalar_type) ||
                                   !PyObject_HasAttr((PyObject *)Py_TYPE(object), dlpack)))
      return add_other_number(call, name, object);
  }
  return add_array(call, name, object) != NULL;
}

static bool add_given_outputs(td_py_call *call) {
#define TEN(tens)                                                                                       \
  "out" #tens "0", "out" #tens "1", "out" #tens "2", "out" #tens "3", "out" #tens "4", "out" #tens "5", \
      "out" #tens "6", "out" #tens "7", "out" #tens "8", "out" #tens "9"
  static const char *const numbered[] = {TEN(), TEN(1), TEN(2), TEN(3), TEN(4), TEN(5), TEN(6)};
  const td_operator_info *info = td_operator_describe(call->program->op);
  bool is_tuple = PyTuple_Check(call->out), is_list = PyList_Check(call->out);
  Py_ssize_t count = is_tuple || is_list ? PySequence_Size(call->out) : 1;
  for (Py_ssize_t n = 0; n < count; n++) {
    PyObject *object = is_tuple ? PyTuple_GetItem(call->out, n) : is_list ? PyList_GetItem(call->out, n) : call->out;
    const char *name = n ? numbered[n] : "out";
    if (info && n < info->operand_count - info->input_count) name = info->operands[info->input_count + n];
    td_py_array *taken = object ? add_array(call, name, object) : NULL;
    if (!taken) return false;
    taken->is_output = true;
    call->out_count++;
  }
  return true;
}

static bool open_mode(PyObject *mode, td_device **device) {
  td_error err;
  if (mode == Py_None) return true;
  if (!PyUnicode_Check(mode)) return td_py_refuse(TD_ERR_ARGUMENT, "on= takes a mode such as 'cuda:0', not %R", mode);
  const char *name = PyUnicode_AsUTF8AndSize(mode, NULL);
  return name && (!td_device_open(name, device, &err) || td_py_fail(&err, NULL, NULL));
}

static bool add_keywords(td_py_call *call, PyObject *kwargs, int positional_count) {
  PyObject *key, *value;
  for (Py_ssize_t at = 0; PyDict_Next(kwargs, &at, &key, &value);) {
    const char *name = PyUnicode_AsUTF8AndSize(key, NULL);
    if (!name) return false;
    for (int n = 0; n < positional_count; n++)
      if (!strcmp(call->args[n].name, name)) return td_py_refuse(TD_ERR_ARGUMENT, "%R is given twice", key);
    if (!strcmp(name, "out")) call->out = value == Py_None ? NULL : value;
    else if (!(strcmp(name, "on") ? add_value(call, name, value) : open_mode(value, &call->options.on))) return false;
  }
  return true;
}

bool td_py_begin_call(td_py_call *call, PyObject *self, PyObject *args, PyObject *kwargs, bool needs_data) {
  const td_py_launcher *launcher = (td_py_launcher *)self;
  memset(call, 0, offsetof(td_py_call, err));
  call->stream = (td_py_stream){0};
  call->needs_data = needs_data;
  call->arg_count = call->array_count = call->output_count = call->loan_count = call->out_count = call->new_count = 0;
  call->out = NULL, call->args[0].name = NULL;
  if (!(call->program = launcher->program)) return td_py_refuse(TD_ERR_ARGUMENT, "the kernel was never initialised");
  if (td_py_is_tracing())
    return td_py_refuse(TD_ERR_KERNEL, "%U is called while a kernel is traced; a body calls plain functions",
                        call->program->name);
  call->options = launcher->options, call->nones = launcher->nones;
  Py_ssize_t count = PyTuple_Size(args), most = PyTuple_Size(launcher->inputs);
  if (count > most) {
    PyErr_Format(PyExc_TypeError, "%U takes %zd arguments by position, not %zd", call->program->name, most, count);
    return false;
  }
  for (Py_ssize_t n = 0; n < count; n++) {
    const char *name = PyUnicode_AsUTF8AndSize(PyTuple_GetItem(launcher->inputs, n), NULL);
    if (!name || !add_value(call, name, PyTuple_GetItem(args, n))) return false;
  }
  if ((kwargs && !add_keywords(call, kwargs, call->arg_count)) || (call->out && !add_given_outputs(call))) return false;
  call->options.stream = call->stream.handle;
  call->debug = launcher->debug;
  call->debug.findings = &call->findings;
  if (!call->options.on) call->options.on = call->program->device;
  return true;
}

void td_py_end_call(td_py_call *call) {
  PyObject *type, *value, *traceback;
  PyErr_Fetch(&type, &value, &traceback);
  for (int n = 0; n < call->array_count; n++) td_py_release_array(&call->arrays[n]);
  for (int n = 0; n < call->loan_count; n++) td_array_free(&call->loans[n].copy);
  td_findings_free(call->findings);
  PyErr_Restore(type, value, traceback);
}

bool td_py_succeeded(td_py_call *call, td_status status) {
  return status ? td_py_fail(&call->err, NULL, call->findings) : !td_py_was_interrupted();
}

/* Outputs */

int td_py_operands(td_py_call *call, td_operand_info operands[TD_PY_MAX_ARRAYS]) {
  td_py_program *program = call->program;
  td_status status = TD_OK;
  int count = 0;
  if (program->op) {
    const td_operator_info *info = td_operator_describe(program->op);
    for (int n = info->input_count; n < info->operand_count && !status; n++, count++) {
      operands[count] = (td_operand_info){.name = info->operands[n], .is_output = true, .alias = -1};
      status = td_operator_output(program->op, call->args, info->operands[n], &operands[count].array, &call->err);
    }
  } else {
    /* The body may read this option, which td_kernel_operands can get only as an argument. */
    bool tells = call->options.invariant && !arg_named(call, "invariant");
    if (tells && !add_arg(call, td_bind_int("invariant", 1))) return -1;
    TD_PY_WITHOUT_GIL(
        status = td_kernel_operands(program->kernel, call->args, operands, TD_PY_MAX_ARRAYS, &count, &call->err));
    if (tells) call->args[--call->arg_count].name = NULL;
    if (!call->options.on) call->options.on = program->device;
  }
  if (!td_py_succeeded(call, status)) return -1;
  return count <= TD_PY_MAX_ARRAYS
             ? count
             : td_py_refuse(TD_ERR_ARGUMENT, "a call has at most %d arrays", TD_PY_MAX_ARRAYS) - 1;
}

static td_py_array *array_named(td_py_call *call, const char *name) {
  const td_arg *arg = arg_named(call, name);
  return arg && arg->kind == TD_ARG_ARRAY ? (td_py_array *)arg->value.array : NULL;
}

static td_py_array *add_new_array(td_py_call *call, const td_operand_info *operand) {
  TD_PY_OWNED *object = td_py_new_array(&call->stream, &operand->array);
  td_py_array *made = object ? add_array(call, operand->name, object) : NULL;
  if (made) made->is_new = true;
  return made;
}

/* An input that cannot be updated in place gives way to a copy, which is the output too. */
static td_py_array *copy_for_alias(td_py_call *call, const td_operand_info *operand, td_py_array *input) {
  td_py_array *made = add_new_array(call, operand);
  if (!made) return NULL;
  bool is_copied = TD_PY_SUCCEEDS(call, td_synchronize(call->stream.device, call->stream.handle, &call->err)) &&
                   TD_PY_SUCCEEDS(call, td_array_copy(&made->array, &input->array, &call->err));
  input->array = made->array;
  return is_copied ? made : NULL;
}

/* The library zeroes it, unless the kernel writes all of it. */
static td_py_array *add_new_output(td_py_call *call, const td_operand_info *operand) {
  td_py_array *made = add_new_array(call, operand);
  if (!made) return NULL;
  call->new_outputs[call->new_count++] = operand->name;
  call->new_outputs[call->new_count] = NULL;
  call->options.new_outputs = call->new_outputs;
  return made;
}

bool td_py_add_outputs(td_py_call *call) {
  td_operand_info operands[TD_PY_MAX_ARRAYS];
  int count = td_py_operands(call, operands);
  for (int n = 0; n < count; n++) {
    const td_operand_info *operand = &operands[n];
    if (!operand->is_output) continue;
    td_py_array *output = array_named(call, operand->name);
    if (output && output->is_read_only)
      return td_py_refuse(TD_ERR_ARGUMENT, "%U: the output \"%s\" is read-only, or its exporter made a copy",
                          call->program->name, operand->name);
    if (!output && operand->alias >= 0) {
      output = array_named(call, operands[operand->alias].name);
      if (output->is_read_only && call->out)
        return td_py_refuse(TD_ERR_ARGUMENT, "%U: \"%s\" is read-only, and a call with out= cannot return its update",
                            call->program->name, operands[operand->alias].name);
      if (output->is_read_only) output = copy_for_alias(call, operand, output);
    } else if (!output && call->out) {
      return td_py_refuse(TD_ERR_ARGUMENT, "%U: out= lacks an array for \"%s\"", call->program->name, operand->name);
    } else if (!output) {
      output = add_new_output(call, operand);
    }
    if (!output) return false;
    output->is_output = true;
    call->outputs[call->output_count++] = output;
  }
  return count >= 0;
}

PyObject *td_py_results(const td_py_call *call) {
  if (call->output_count == 1 && !call->program->gives_tuple) return Py_NewRef(call->outputs[0]->object);
  PyObject *results = PyTuple_New(call->output_count);
  for (int n = 0; results && n < call->output_count; n++)
    PyTuple_SetItem(results, n, Py_NewRef(call->outputs[n]->object));
  return results;
}

/* A GPU's arrays in the interpreter or the simulator */

static bool interprets_a_gpus_arrays(const td_py_call *call) {
  if (!call->stream.device || !call->options.on) return false;
  const td_device_info *mode = td_device_describe(call->options.on);
  return !mode->target || mode->kind == TD_DEVICE_SIM;
}

td_status td_py_lend_to_interpreter(td_py_call *call) {
  if (!interprets_a_gpus_arrays(call)) return TD_OK;
  td_status status = td_synchronize(call->stream.device, call->stream.handle, &call->err);
  for (int n = 0; n < call->array_count && !status; n++) {
    td_py_loan *loan = &call->loans[call->loan_count++], *twin = call->loans;
    *loan = (td_py_loan){.original = call->arrays[n].array};
    while (twin < loan && memcmp(&twin->original, &loan->original, sizeof loan->original) != 0) twin++;
    if (twin == loan) status = td_array_clone(NULL, &loan->original, &loan->copy, &call->err);
    call->arrays[n].array = twin->copy;
  }
  call->options.stream = NULL;
  return status;
}

td_status td_py_take_back(td_py_call *call) {
  td_status status = TD_OK;
  for (int n = 0; n < call->loan_count && !status; n++)
    if (call->arrays[n].is_output) status = td_array_copy(&call->loans[n].original, &call->arrays[n].array, &call->err);
  return status;
}

/* Running */

static td_status launch(td_py_call *call) {
  const td_py_program *program = call->program;
  return program->op ? td_apply_with(program->op, call->args, &call->options, &call->err)
                     : td_call_with(program->kernel, call->args, &call->options, &call->err);
}

td_status td_py_run(td_py_call *call) {
  td_device *gpu = call->stream.device;
  if (!gpu || interprets_a_gpus_arrays(call)) call->options.debug = &call->debug;
  td_status status = td_py_lend_to_interpreter(call);
  if (!status) status = launch(call);
  if (!status) status = td_py_take_back(call);
  return !status && call->stream.must_wait ? td_synchronize(gpu, call->stream.handle, &call->err) : status;
}

/* Whether `out=` gives all the outputs, so that the call can go ahead without asking the kernel about its operands,
   which would match them a second time. */
static bool is_complete(const td_py_call *call) {
  for (int n = 0; n < call->array_count; n++)
    if (call->arrays[n].is_read_only) return false;
  return call->out_count && call->out_count == call->program->output_count && !interprets_a_gpus_arrays(call);
}

static bool make_call(td_py_call *call) {
  int is_observed = td_py_is_observed(call);
  bool skips_operands = !is_observed && is_complete(call);
  if (is_observed < 0 || (!skips_operands && !td_py_add_outputs(call)) || (is_observed && !td_py_announce(call)))
    return false;
  td_status status;
  TD_PY_WITHOUT_GIL(status = td_py_run(call));
  bool succeeded = td_py_succeeded(call, status);
  /* The call may have made a trace with more outputs, which are aliases. */
  if (succeeded && skips_operands && !is_complete(call)) succeeded = td_py_add_outputs(call);
  bool was_refused = status == TD_ERR_KERNEL || status == TD_ERR_ARGUMENT;
  return !was_refused && td_py_mark_written(call) && succeeded;
}

/* An array could not be exported. If JAX is tracing it, the call becomes a part of JAX's program. */
static PyObject *call_without_data(PyObject *self, PyObject *args, PyObject *kwargs) {
  TD_PY_OWNED *type, *refusal, *traceback;
  PyErr_Fetch(&type, &refusal, &traceback);
  TD_PY_OWNED *results = PyObject_CallMethod(self, "_call_traced", "OO", args, kwargs ? kwargs : Py_None);
  if (results != Py_None) return Py_XNewRef(results);
  PyErr_Restore(Py_XNewRef(type), Py_XNewRef(refusal), Py_XNewRef(traceback));
  return NULL;
}

static PyObject *call_launcher(PyObject *self, PyObject *args, PyObject *kwargs) {
  td_py_call call;
  PyObject *results = NULL;
  if (td_py_is_tracing()) return PyObject_CallMethod(self, "_call_in_trace", "OO", args, kwargs ? kwargs : Py_None);
  bool has_begun = td_py_begin_call(&call, self, args, kwargs, true);
  if (has_begun && make_call(&call)) results = call.out ? Py_NewRef(call.out) : td_py_results(&call);
  td_py_end_call(&call);
  if (!has_begun && PyErr_ExceptionMatches(PyExc_BufferError)) results = call_without_data(self, args, kwargs);
  if (results || !PyErr_ExceptionMatches(td_py_hooks.several_kernels)) return results;
  PyErr_Clear();
  return PyObject_CallMethod(self, "_call_several", "OO", args, kwargs ? kwargs : Py_None);
}

/* The type */

static int initialise(PyObject *self, PyObject *args, PyObject *kwargs) {
  // clang-format off
  static char *names[] = {"", "", "", "on", "like", "warps", "stages", "cluster", "split", "passes_off", "portable",
                          "overlap", "watchdog", "threads", "sample", "find_non_finite", "invariant", "triton_rules",
                          "poisoned", NULL};
  // clang-format on
  td_py_launcher *launcher = (td_py_launcher *)self;
  td_call_options options = {.size = sizeof options, .print = td_py_print};
  PyObject *program, *inputs, *nones, *mode = Py_None, *overlap = Py_None;
  int portable = 0, watchdog = 0, find_non_finite = 0, invariant = 0, triton_rules = 0;
  unsigned long long poisoned = 0;
  long long sample = 0;
  if (launcher->program) return td_py_refuse(TD_ERR_ARGUMENT, "a kernel is initialised once") - 1;
  if (!PyArg_ParseTupleAndKeywords(args, kwargs, "O!O!O!|$OziiiizpOpiLpppK:options", names, td_py_program_type,
                                   &program, &PyTuple_Type, &inputs, &PyDict_Type, &nones, &mode, &options.like,
                                   &options.warps, &options.stages, &options.cluster, &options.split,
                                   &options.passes_off, &portable, &overlap, &watchdog, &options.threads, &sample,
                                   &find_non_finite, &invariant, &triton_rules, &poisoned) ||
      !open_mode(mode, &options.on) || (kwargs && !(launcher->settings = PyDict_Copy(kwargs))))
    return -1;
  int overlaps = PyObject_IsTrue(overlap);
  if (overlaps < 0) return -1;
  options.overlap = overlap == Py_None ? TD_DEFAULT : overlaps ? TD_ON : TD_OFF;
  options.portable = portable, options.watchdog = watchdog, options.invariant = invariant;
  launcher->options = options;
  launcher->debug = (td_debug){sizeof(td_debug),
                               .find_non_finite = find_non_finite,
                               .sample = sample,
                               .on_progress = td_py_on_progress,
                               .triton_rules = triton_rules,
                               .poisoned = poisoned};
  launcher->program = (td_py_program *)Py_NewRef(program);
  launcher->inputs = Py_NewRef(inputs), launcher->nones = Py_NewRef(nones);
  return 0;
}

static int traverse(PyObject *self, visitproc visit, void *arg) {
  Py_VISIT(((td_py_launcher *)self)->program);
  Py_VISIT(Py_TYPE(self));
  return 0;
}

static void deallocate(PyObject *self) {
  td_py_launcher *launcher = (td_py_launcher *)self;
  PyTypeObject *type = Py_TYPE(self);
  PyObject_GC_UnTrack(self);
  Py_XDECREF((PyObject *)launcher->program);
  Py_XDECREF(launcher->inputs);
  Py_XDECREF(launcher->nones);
  Py_XDECREF(launcher->settings);
  PyObject_GC_Del(self);
  Py_DECREF((PyObject *)type);
}

static PyType_Slot slots[] = {{Py_tp_call, TD_PY_SLOT(call_launcher)}, {Py_tp_init, TD_PY_SLOT(initialise)},
                              {Py_tp_traverse, TD_PY_SLOT(traverse)},  {Py_tp_dealloc, TD_PY_SLOT(deallocate)},
                              {Py_tp_methods, td_py_launcher_methods}, {0}};
PyType_Spec td_py_launcher_spec = {"tandem._native.Launcher", sizeof(td_py_launcher), 0,
                                   Py_TPFLAGS_DEFAULT | Py_TPFLAGS_BASETYPE | Py_TPFLAGS_HAVE_GC, slots};
