/* Kernels and operators whose bodies are Python functions. */
#include "python/native/native.h"

#include <structmember.h>

PyTypeObject *td_py_program_type;

/* A body returns how many outputs it has, whether a lone one comes in a tuple, and the mode that it asks for. */
static void kernel_body(td_builder *b) {
  td_py_program *program = (td_py_program *)td_trace_user(b);
  PyGILState_STATE gil = PyGILState_Ensure();
  PyObject *facts = td_py_trace(b, program->body, NULL, 0, NULL, 0);
  int output_count, gives_tuple;
  const char *mode;
  td_error err;
  if (facts && !PyArg_ParseTuple(facts, "ipz", &output_count, &gives_tuple, &mode)) {
    td_py_keep_exception();
    td_trace_refuse(b, (td_loc){0}, "the mode that it asks for is no string");
  } else if (facts && mode && td_device_open(mode, &program->device, &err)) {
    td_trace_refuse(b, (td_loc){0}, "%s", err.message);
  } else if (facts) {
    program->gives_tuple = gives_tuple;
    if (output_count > program->output_count) program->output_count = output_count;
  }
  Py_XDECREF(facts);
  PyGILState_Release(gil);
}

static void template_body(td_builder *b, const td_val *inputs, td_val *outputs, const void *user) {
  const td_py_program *program = user;
  PyGILState_STATE gil = PyGILState_Ensure();
  Py_XDECREF(td_py_trace(b, program->body, inputs, program->input_count, outputs, program->output_count));
  PyGILState_Release(gil);
}

static td_val epilogue(td_builder *b, td_val product, const td_val *inputs, const void *user) {
  const td_py_program *program = user;
  td_val values[1 + TD_MAX_INPUTS] = {product}, result = product;
  for (int n = 1; n < program->input_count; n++) values[n] = inputs[n - 1];
  template_body(b, values, &result, user);
  return result;
}

static td_py_program *new_program(const char *name, PyObject *body) {
  td_py_program *program = (td_py_program *)PyType_GenericAlloc(td_py_program_type, 0);
  if (!program) return NULL;
  program->body = Py_XNewRef(body);
  if (!(program->name = PyUnicode_DecodeFSDefault(name))) Py_CLEAR(program);
  return program;
}

static PyObject *finished(td_py_program *program, td_status status, const td_error *err) {
  if (!status) return &program->ob_base;
  Py_DECREF(&program->ob_base);
  td_py_fail(err, NULL, NULL);
  return NULL;
}

/* The number of strings in a list, which keeps them alive; -1 for a failure. */
static int read_names(PyObject *list, const char **names, int most, const char *what) {
  Py_ssize_t count = PyList_Size(list);
  if (count > most)
    return td_py_refuse(TD_ERR_ARGUMENT, "a template has at most %d %s, not %zd", most, what, count) - 1;
  for (int n = 0; n < count; n++)
    if (!(names[n] = PyUnicode_AsUTF8AndSize(PyList_GetItem(list, n), NULL))) return -1;
  return (int)count;
}

static PyObject *new_kernel(PyObject *Py_UNUSED(module), PyObject *args) {
  PyObject *body;
  const char *name;
  td_error err;
  td_py_program *program = PyArg_ParseTuple(args, "Os", &body, &name) ? new_program(name, body) : NULL;
  if (!program) return NULL;
  return finished(program, td_kernel_new(kernel_body, &program->kernel, &err, .name = name, .user = program), &err);
}

static PyObject *load_kernel(PyObject *Py_UNUSED(module), PyObject *args) {
  const char *path;
  td_error err;
  td_py_program *program = PyArg_ParseTuple(args, "y", &path) ? new_program(path, NULL) : NULL;
  return program ? finished(program, td_kernel_load(path, &program->kernel, &err), &err) : NULL;
}

static PyObject *ready_operator(PyObject *Py_UNUSED(module), PyObject *args) {
  const char *name;
  if (!PyArg_ParseTuple(args, "s", &name)) return NULL;
  const td_operator_info *info = td_operator_describe(td_operator_named(name));
  if (!info) return PyErr_Format(PyExc_KeyError, "there is no operator %s", name);
  PyObject *inputs = PyList_New(info->input_count);
  for (int n = 0; inputs && n < info->input_count; n++) {
    PyObject *input = PyUnicode_FromString(info->operands[n]);
    if (!input || PyList_SetItem(inputs, n, input)) Py_CLEAR(inputs);
  }
  td_py_program *program = inputs ? new_program(name, NULL) : NULL;
  if (program) program->op = td_operator_named(name), program->output_count = info->operand_count - info->input_count;
  return Py_BuildValue("NNs", program, inputs, info->usage);
}

static PyObject *new_pointwise(PyObject *Py_UNUSED(module), PyObject *args) {
  td_pointwise_desc desc = {.size = sizeof desc, .body = template_body};
  PyObject *body, *inputs, *outputs, *dtypes;
  int to_float, input_count, output_count;
  td_error err;
  if (!PyArg_ParseTuple(args, "OsOOOIp", &body, &desc.name, &inputs, &outputs, &dtypes, &desc.unpromoted, &to_float) ||
      (input_count = read_names(inputs, desc.inputs, TD_MAX_INPUTS, "inputs")) < 0 ||
      (output_count = read_names(outputs, desc.outputs, TD_MAX_OUTPUTS, "outputs")) < 0)
    return NULL;
  for (int n = 0; n < output_count; n++) {
    PyObject *dtype = PyList_GetItem(dtypes, n);
    if (!dtype || !PyArg_Parse(dtype, "i", &desc.output_dtypes[n])) return NULL;
  }
  td_py_program *program = new_program(desc.name, body);
  if (!program) return NULL;
  program->input_count = input_count, program->output_count = output_count;
  desc.to_float = to_float, desc.user = program;
  return finished(program, td_pointwise_create(&desc, &program->op, &err), &err);
}

static PyObject *new_gemm(PyObject *Py_UNUSED(module), PyObject *args) {
  td_gemm_desc desc = {.size = sizeof desc, .epilogue = epilogue};
  PyObject *body, *inputs;
  int input_count;
  td_error err;
  if (!PyArg_ParseTuple(args, "OsOi", &body, &desc.name, &inputs, &desc.output_dtype) ||
      (input_count = read_names(inputs, desc.inputs, TD_MAX_INPUTS - 1, "inputs")) < 0)
    return NULL;
  td_py_program *program = new_program(desc.name, body);
  if (!program) return NULL;
  program->input_count = 1 + input_count, program->output_count = 1;
  desc.user = program;
  return finished(program, td_gemm_create(&desc, &program->op, &err), &err);
}

PyMethodDef td_py_program_functions[] = {
    {"kernel", new_kernel, METH_VARARGS, NULL},       {"load_kernel", load_kernel, METH_VARARGS, NULL},
    {"operator", ready_operator, METH_VARARGS, NULL}, {"pointwise", new_pointwise, METH_VARARGS, NULL},
    {"gemm", new_gemm, METH_VARARGS, NULL},           {0}};

static int traverse(PyObject *self, visitproc visit, void *arg) {
  Py_VISIT(((td_py_program *)self)->body);
  Py_VISIT(Py_TYPE(self));
  return 0;
}

static void deallocate(PyObject *self) {
  td_py_program *program = (td_py_program *)self;
  PyTypeObject *type = Py_TYPE(self);
  PyObject_GC_UnTrack(self);
  /* These wait for queued work that uses the kernel. */
  TD_PY_WITHOUT_GIL(td_kernel_free(program->kernel); td_operator_free(program->op));
  Py_XDECREF(program->name);
  Py_XDECREF(program->body);
  PyObject_GC_Del(self);
  Py_DECREF((PyObject *)type);
}

static PyMemberDef members[] = {{"name", T_OBJECT, offsetof(td_py_program, name), READONLY, NULL},
                                {"gives_tuple", T_BOOL, offsetof(td_py_program, gives_tuple), READONLY, NULL},
                                {0}};
static PyType_Slot slots[] = {
    {Py_tp_traverse, TD_PY_SLOT(traverse)}, {Py_tp_dealloc, TD_PY_SLOT(deallocate)}, {Py_tp_members, members}, {0}};
PyType_Spec td_py_program_spec = {"tandem._native.Program", sizeof(td_py_program), 0,
                                  Py_TPFLAGS_DEFAULT | Py_TPFLAGS_HAVE_GC | Py_TPFLAGS_DISALLOW_INSTANTIATION, slots};
