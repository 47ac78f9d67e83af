/* Kernels as XLA's custom calls. Python registers a call, complete but for its addresses, under a key that the compiled
   program carries. The handler puts XLA's buffers in, and takes the GIL only to word a failure. */
#include "python/native/xla.h"

#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "python/native/native.h"

/* It lasts as long as the process: XLA runs a program asynchronously, perhaps after Python has dropped it. */
typedef struct registration {
  uint64_t key;
  struct registration *next;
  PyObject *owner; /* of the launcher and the names */
  const td_py_launcher *launcher;
  td_device *on;
  int input_count, arg_count;
  td_arg args[TD_PY_MAX_ARGS + 1];   /* those of arrays lack their values, which are in order below */
  td_array arrays[TD_PY_MAX_ARRAYS]; /* inputs and then outputs, with no data */
  int buffers[TD_PY_MAX_ARRAYS];     /* of each: which of XLA's operands it is, or which result */
  const char *new_outputs[TD_PY_MAX_ARRAYS + 1];
} registration;

enum { BUCKETS = 1024 };
static _Atomic(registration *) registered[BUCKETS]; /* written under the GIL */

static const registration *find(uint64_t key) {
  const registration *found = atomic_load(&registered[key % BUCKETS]);
  while (found && found->key != key) found = found->next;
  return found;
}

/* The handler */

static xla_error *new_error(const xla_frame *frame, const char *message) {
  xla_error_request request = {{sizeof request, NULL}, message, XLA_FAILED_PRECONDITION};
  return frame->api->create_error(&request);
}

/* XLA carries only a text, so it gets all that the exception would have said. */
static xla_error *error_of(const xla_frame *frame, td_py_call *call) {
  PyGILState_STATE gil = PyGILState_Ensure();
  PyObject *type, *error, *traceback;
  td_py_fail(&call->err, NULL, call->findings);
  PyErr_Fetch(&type, &error, &traceback);
  PyErr_NormalizeException(&type, &error, &traceback);
  PyObject *name = PyType_GetName((PyTypeObject *)type);
  PyObject *text = name ? PyUnicode_FromFormat("%U: %S", name, error) : NULL;
  const char *message = text ? PyUnicode_AsUTF8AndSize(text, NULL) : NULL;
  xla_error *result = new_error(frame, message ? message : call->err.message);
  PyErr_Clear();
  PyObject *const owned[] = {type, error, traceback, name, text};
  for (size_t n = 0; n < sizeof owned / sizeof *owned; n++) Py_XDECREF(owned[n]);
  PyGILState_Release(gil);
  return result;
}

static void bind_buffers(td_py_call *call, const registration *r, const xla_frame *frame) {
  memcpy(call->args, r->args, (size_t)(r->arg_count + 1) * sizeof *r->args);
  call->array_count = call->loan_count = 0;
  for (td_arg *arg = call->args; arg->name; arg++) {
    if (arg->kind != TD_ARG_ARRAY) continue;
    int n = call->array_count++;
    td_py_array *bound = &call->arrays[n];
    *bound = (td_py_array){.array = r->arrays[n], .is_output = n >= r->input_count};
    bound->array.data = (bound->is_output ? &frame->results : &frame->operands)->at[r->buffers[n]]->data;
    bound->array.device = call->stream.device;
    arg->value.array = &bound->array;
  }
}

static void take_options(td_py_call *call, const registration *r) {
  const td_py_launcher *launcher = r->launcher;
  call->program = launcher->program;
  call->findings = NULL;
  call->debug = launcher->debug;
  call->debug.findings = &call->findings, call->debug.on_progress = NULL;
  call->options = launcher->options;
  call->options.stream = call->stream.handle, call->options.new_outputs = r->new_outputs;
  bool follows_arrays = call->stream.device && r->on && td_device_describe(r->on)->kind == TD_DEVICE_CUDA;
  call->options.on = follows_arrays ? NULL : r->on;
}

static const registration *registration_of(const xla_frame *frame) {
  if (frame->attributes.count != 1 || frame->attributes.types[0] != XLA_SCALAR_ATTRIBUTE) return NULL;
  uint64_t key;
  memcpy(&key, frame->attributes.at[0]->value, sizeof key);
  return find(key);
}

static xla_error *execute(const xla_frame *frame, td_py_stream stream) {
  const registration *r = registration_of(frame);
  if (!r) return new_error(frame, "tandem: this program was compiled in another process; lower it again in this one");
  td_py_call call;
  call.stream = stream;
  take_options(&call, r);
  bind_buffers(&call, r, frame);
  xla_error *error = td_py_run(&call) ? error_of(frame, &call) : NULL;
  for (int n = 0; n < call.loan_count; n++) td_array_free(&call.loans[n].copy);
  td_findings_free(call.findings);
  return error;
}

/* XLA calls a handler once with no arguments, to learn which ABI it speaks. */
static bool answers_query(const xla_frame *frame) {
  xla_extension *extension = frame->header.extensions;
  if (!extension || extension->type != XLA_METADATA_EXTENSION) return false;
  xla_metadata *metadata = ((xla_metadata_extension *)extension)->metadata;
  metadata->version = (xla_version){{sizeof(xla_version), NULL}, XLA_MAJOR, XLA_MINOR};
  metadata->traits = 0;
  return true;
}

static xla_error *handle_on_host(const xla_frame *frame) {
  return answers_query(frame) ? NULL : execute(frame, (td_py_stream){0});
}

static xla_error *handle_on_cuda(const xla_frame *frame) {
  if (answers_query(frame)) return NULL;
  xla_stream_request stream = {{sizeof stream, NULL}, frame->context, NULL};
  xla_ordinal_request ordinal = {{sizeof ordinal, NULL}, frame->context, 0};
  xla_error *error = frame->api->get_stream(&stream);
  if (error || (error = frame->api->get_ordinal(&ordinal))) return error;
  char mode[24];
  td_device *gpu;
  td_error err;
  snprintf(mode, sizeof mode, "cuda:%d", (int)ordinal.ordinal);
  if (td_device_open(mode, &gpu, &err)) return new_error(frame, err.message);
  return execute(frame, (td_py_stream){.device = gpu, .handle = stream.stream});
}

/* For Python */

static PyObject *handlers(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(args)) {
  return Py_BuildValue("{sNsN}", "cpu", PyCapsule_New(TD_PY_SLOT(handle_on_host), NULL, NULL), "CUDA",
                       PyCapsule_New(TD_PY_SLOT(handle_on_cuda), NULL, NULL));
}

static bool add_outputs(registration *r, td_py_call *call) {
  td_operand_info operands[TD_PY_MAX_ARRAYS];
  int count = td_py_operands(call, operands), array_count = r->input_count, new_count = 0;
  for (int n = 0; n < count; n++) {
    if (!operands[n].is_output) continue;
    if (array_count == TD_PY_MAX_ARRAYS || r->arg_count == TD_PY_MAX_ARGS)
      return td_py_refuse(TD_ERR_ARGUMENT, "a call has at most %d arrays and %d arguments", TD_PY_MAX_ARRAYS,
                          TD_PY_MAX_ARGS);
    if (operands[n].alias < 0) r->new_outputs[new_count++] = operands[n].name;
    r->buffers[array_count] = array_count - r->input_count;
    r->arrays[array_count++] = operands[n].array;
    r->args[r->arg_count++] = td_bind_array(operands[n].name, NULL);
  }
  return count >= 0;
}

static bool describe(registration *r, td_py_call *call, PyObject *operands) {
  r->input_count = call->array_count, r->arg_count = call->arg_count;
  memcpy(r->args, call->args, (size_t)call->arg_count * sizeof *r->args);
  for (int n = 0; n < r->input_count; n++) {
    PyObject *operand = PyTuple_GetItem(operands, n);
    if (!operand || !PyArg_Parse(operand, "i", &r->buffers[n])) return false;
    r->arrays[n] = call->arrays[n].array;
  }
  if (!add_outputs(r, call)) return false;
  r->on = call->options.on;
  return true;
}

/* Takes a key, a launcher, a call's args and kwargs with shapes for arrays, and XLA's operand for each of those. */
static PyObject *register_call(PyObject *Py_UNUSED(module), PyObject *given) {
  unsigned long long key;
  PyObject *launcher, *args, *kwargs, *operands;
  if (!PyArg_ParseTuple(given, "KOO!O!O!", &key, &launcher, &PyTuple_Type, &args, &PyDict_Type, &kwargs, &PyTuple_Type,
                        &operands))
    return NULL;
  if (find(key)) Py_RETURN_NONE;
  registration *r = calloc(1, sizeof *r);
  if (!r) return PyErr_NoMemory();
  td_py_call call;
  bool is_described = td_py_begin_call(&call, launcher, args, kwargs, false) && describe(r, &call, operands);
  td_py_end_call(&call);
  if (!is_described) return free(r), NULL;
  r->key = key, r->launcher = (td_py_launcher *)launcher, r->owner = Py_NewRef(given);
  r->next = atomic_load(&registered[key % BUCKETS]);
  atomic_store(&registered[key % BUCKETS], r);
  Py_RETURN_NONE;
}

PyMethodDef td_py_xla_functions[] = {
    {"xla_handlers", handlers, METH_NOARGS, NULL}, {"xla_register", register_call, METH_VARARGS, NULL}, {0}};
