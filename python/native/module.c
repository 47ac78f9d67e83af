/* The module itself, its errors, and the callbacks that the library makes. */
#include "python/native/native.h"

#include <stdarg.h>
#include <string.h>

struct td_py_hooks td_py_hooks;

static _Thread_local struct { PyObject *type, *value, *traceback; } kept;

static void drop_exception(void) {
  Py_CLEAR(kept.type);
  Py_CLEAR(kept.value);
  Py_CLEAR(kept.traceback);
}

void td_py_keep_exception(void) {
  PyObject *type, *value, *traceback;
  PyErr_Fetch(&type, &value, &traceback);
  drop_exception();
  kept.type = type, kept.value = value, kept.traceback = traceback;
}

static bool restore_exception(void) {
  if (!kept.type) return false;
  PyErr_Restore(kept.type, kept.value, kept.traceback);
  kept.type = kept.value = kept.traceback = NULL;
  return true;
}

static bool is_interrupt_kept(void) { return kept.type && !PyErr_GivenExceptionMatches(kept.type, PyExc_Exception); }

bool td_py_was_interrupted(void) {
  if (is_interrupt_kept()) return restore_exception();
  drop_exception();
  return false;
}

static PyObject *lenient_text(const char *text) {
  return text ? PyUnicode_DecodeUTF8(text, (Py_ssize_t)strlen(text), "replace") : Py_NewRef(Py_None);
}

static bool raise_error(td_status status, PyObject *message, const char *findings) {
  TD_PY_OWNED *error =
      PyObject_CallFunction(td_py_hooks.error_for, "iNN", (int)status, message, lenient_text(findings));
  if (error) PyErr_SetObject((PyObject *)Py_TYPE(error), error);
  return false;
}

bool td_py_fail(const td_error *err, const char *longer_message, const td_findings *findings) {
  /* A body's exception is not the cause of a later failure: a call goes on when the body refuses a tuned config. */
  bool may_be_callbacks =
      err->status == TD_ERR_KERNEL || err->status == TD_ERR_ARGUMENT || err->status == TD_ERR_CANCELLED;
  if (may_be_callbacks ? restore_exception() : td_py_was_interrupted()) return false;
  return raise_error(err->status, lenient_text(longer_message ? longer_message : err->message),
                     td_findings_count(findings) ? td_findings_json(findings) : NULL);
}

bool td_py_refuse(td_status status, const char *format, ...) {
  va_list values;
  va_start(values, format);
  PyObject *message = PyUnicode_FromFormatV(format, values);
  va_end(values);
  return message && raise_error(status, message, NULL);
}

bool td_py_append(PyObject *list, PyObject *item) {
  TD_PY_OWNED *owned = item;
  return owned && !PyList_Append(list, owned);
}

bool td_py_on_progress(void *user, int64_t done, int64_t total) {
  (void)user, (void)done, (void)total;
  PyGILState_STATE gil = PyGILState_Ensure();
  bool goes_on = PyErr_CheckSignals() == 0;
  if (!goes_on) td_py_keep_exception();
  /* A signal's handler also runs inside a body that the tuner traces, which goes on after a body fails. */
  if (is_interrupt_kept()) goes_on = false;
  PyGILState_Release(gil);
  return goes_on;
}

void td_py_print(void *user, const char *text) {
  (void)user;
  PyGILState_STATE gil = PyGILState_Ensure();
  PyObject *file = PySys_GetObject("stdout"), *line = PyUnicode_FromFormat("%s\n", text);
  if (!line || (file && file != Py_None && PyFile_WriteObject(line, file, Py_PRINT_RAW))) {
    if (PyErr_ExceptionMatches(PyExc_Exception)) PyErr_WriteUnraisable(file);
    else td_py_keep_exception();
  }
  Py_XDECREF(line);
  PyGILState_Release(gil);
}

static PyObject *set_hooks(PyObject *module, PyObject *args) {
  struct td_py_hooks *to = &td_py_hooks;
  if (!PyArg_ParseTuple(args, "OOOOOOO", &to->error_for, &to->locate, &to->framework_of, &to->default_framework,
                        &to->shape_type, &to->scalar_type, &to->several_kernels) ||
      PyModule_AddObjectRef(module, "_hooks", args))
    return NULL;
  Py_RETURN_NONE;
}

static PyObject *dtype_named(PyObject *Py_UNUSED(module), PyObject *args) {
  const char *name;
  if (!PyArg_ParseTuple(args, "s", &name)) return NULL;
  td_dtype dtype = td_dtype_named(name);
  return Py_BuildValue("ii", (int)dtype, td_dtype_size(dtype));
}

static PyObject *devices(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(args)) {
  PyObject *rows = PyList_New(0);
  for (int n = 0; rows; n++) {
    const td_device_info *info;
    TD_PY_WITHOUT_GIL(info = td_device_describe(td_device_at(n)));
    if (!info) break;
    PyObject *row = Py_BuildValue("sszLiO", info->mode, info->name, info->target, (long long)info->memory_bytes,
                                  info->units, info->is_gpu ? Py_True : Py_False);
    if (!td_py_append(rows, row)) Py_CLEAR(rows);
  }
  return rows;
}

static PyObject *use_tuning(PyObject *Py_UNUSED(module), PyObject *args) {
  const char *path;
  td_error err;
  if (!PyArg_ParseTuple(args, "y", &path) || (td_use_tuning(path, &err) && !td_py_fail(&err, NULL, NULL))) return NULL;
  Py_RETURN_NONE;
}

static PyMethodDef functions[] = {{"set_hooks", set_hooks, METH_VARARGS, NULL},
                                  {"dtype_named", dtype_named, METH_VARARGS, NULL},
                                  {"devices", devices, METH_NOARGS, NULL},
                                  {"use_tuning", use_tuning, METH_VARARGS, NULL},
                                  {0}};

static PyModuleDef definition = {PyModuleDef_HEAD_INIT, .m_name = "tandem._native", .m_size = -1,
                                 .m_methods = functions};

PyMODINIT_FUNC PyInit__native(void) {
  PyObject *module = PyModule_Create(&definition);
  TD_PY_OWNED *launcher_type = module ? PyType_FromSpec(&td_py_launcher_spec) : NULL;
  td_py_program_type = launcher_type ? (PyTypeObject *)PyType_FromSpec(&td_py_program_spec) : NULL;
  if (!td_py_program_type || PyModule_AddType(module, td_py_program_type) ||
      PyModule_AddType(module, (PyTypeObject *)launcher_type) || PyModule_AddFunctions(module, td_py_trace_functions) ||
      PyModule_AddFunctions(module, td_py_program_functions) || PyModule_AddFunctions(module, td_py_xla_functions) ||
      PyModule_AddFunctions(module, td_py_relaunch_functions) ||
      PyModule_AddIntConstant(module, "POISON", (long)TD_POISON) || !td_py_add_markers(module) ||
      PyModule_AddStringConstant(module, "VERSION", TD_VERSION))
    Py_CLEAR(module);
  return module;
}
