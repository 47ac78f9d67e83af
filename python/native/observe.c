/* What autograd, tracers and dispatch modes must learn of a call. The Python side is _tensors.py. */
#include "python/native/native.h"

static const td_py_framework *observant_framework(const td_py_call *call) {
  for (int n = 0; n < call->array_count; n++)
    if (call->arrays[n].framework->mark_written) return call->arrays[n].framework;
  return NULL;
}

/* Releases the answer; -1 if there is none. */
static int differs(PyObject *answer, PyObject *usual) {
  TD_PY_OWNED *owned = answer;
  return owned ? PyObject_RichCompareBool(owned, usual, Py_NE) : -1;
}

static int needs_gradient(const td_py_call *call, const td_py_framework *framework) {
  int is_enabled = differs(PyObject_CallNoArgs(framework->is_grad_enabled), Py_False), needs = 0;
  for (int n = 0; is_enabled > 0 && !needs && n < call->array_count; n++)
    if (call->arrays[n].framework == framework)
      needs = differs(PyObject_GetAttr(call->arrays[n].object, framework->gradient_flag), Py_False);
  return is_enabled < 0 ? -1 : needs;
}

int td_py_is_observed(const td_py_call *call) {
  const td_py_framework *framework = observant_framework(call);
  if (!framework) return 0;
  for (Py_ssize_t n = 0, count = PyTuple_Size(framework->observers); n < count; n++) {
    PyObject *observer = PyTuple_GetItem(framework->observers, n);
    int is_active = differs(PyObject_CallNoArgs(PyTuple_GetItem(observer, 0)), PyTuple_GetItem(observer, 1));
    if (is_active) return is_active;
  }
  return needs_gradient(call, framework);
}

static bool is_input(const td_py_array *array) { return !array->is_output; }
static bool is_output(const td_py_array *array) { return array->is_output; }
static bool is_overwritten(const td_py_array *array) { return array->is_output && !array->is_new; }

static PyObject *arrays_where(const td_py_call *call, const td_py_framework *framework,
                              bool (*holds)(const td_py_array *)) {
  PyObject *found[TD_PY_MAX_ARRAYS];
  int count = 0;
  for (int n = 0; n < call->array_count; n++)
    if (call->arrays[n].framework == framework && holds(&call->arrays[n])) found[count++] = call->arrays[n].object;
  PyObject *tuple = PyTuple_New(count);
  for (int n = 0; tuple && n < count; n++) PyTuple_SetItem(tuple, n, Py_NewRef(found[n]));
  return tuple;
}

bool td_py_announce(const td_py_call *call) {
  const td_py_framework *framework = observant_framework(call);
  TD_PY_OWNED *none =
      PyObject_CallMethod(framework->object, "announce", "ONN", call->program->name,
                          arrays_where(call, framework, is_input), arrays_where(call, framework, is_output));
  return none != NULL;
}

bool td_py_mark_written(const td_py_call *call) {
  const td_py_framework *framework = observant_framework(call);
  if (!framework) return true;
  PyObject *type, *value, *traceback;
  PyErr_Fetch(&type, &value, &traceback);
  PyObject *written = arrays_where(call, framework, is_overwritten);
  if (written && PyTuple_Size(written))
    Py_XDECREF(PyObject_CallFunctionObjArgs(framework->mark_written, written, NULL));
  Py_XDECREF(written);
  if (type) PyErr_Restore(type, value, traceback);
  return !PyErr_Occurred();
}
