/* The warm launch of a Triton kernel, whose arguments are tensors that stand for pointers into their storages. A plan
   describes one way for them to lie in memory; python/tandem/triton/_call.py makes it, and has all the other cases. */
#include "python/native/native.h"

enum { GRID_AXES = 3 };

typedef struct pointer {
  int parameter, leader, unit, is_written; /* as a Place has them; `leader` is among the pointers */
  const char *offset_name, *address_name;  /* the latter is NULL unless the kernel takes addresses */
} pointer;

/* An array and the pointer whose storage it is, or a number and its parameter. */
typedef struct named {
  const char *name;
  int source, dtype;
} named;

typedef struct plan {
  PyObject *owner; /* of the launcher and the names */
  const td_py_launcher *launcher;
  td_device *device;
  int gpu, pointer_count, array_count, number_count;
  const char *grid_names[GRID_AXES]; /* NULL for an axis whose extent is 1 */
  pointer pointers[TD_PY_MAX_ARRAYS];
  named arrays[TD_PY_MAX_ARRAYS], numbers[TD_PY_MAX_ARGS];
} plan;

static void free_plan(PyObject *capsule) {
  plan *p = PyCapsule_GetPointer(capsule, NULL);
  Py_XDECREF(p->owner);
  PyMem_Free(p);
}

static bool read_named(PyObject *rows, named *to, int count) {
  for (int n = 0; n < count; n++)
    if (!PyArg_ParseTuple(PyTuple_GetItem(rows, n), "sii", &to[n].name, &to[n].source, &to[n].dtype)) return false;
  return true;
}

static bool read_plan(PyObject *args, plan *p) {
  PyObject *grid, *pointers, *arrays, *numbers;
  if (!PyArg_ParseTuple(args, "OiOOOO", &p->launcher, &p->gpu, &grid, &pointers, &arrays, &numbers) ||
      !PyArg_ParseTuple(grid, "s|ss", &p->grid_names[0], &p->grid_names[1], &p->grid_names[2]))
    return false;
  p->pointer_count = (int)PyTuple_Size(pointers), p->array_count = (int)PyTuple_Size(arrays);
  p->number_count = (int)PyTuple_Size(numbers);
  if (p->pointer_count > TD_PY_MAX_ARRAYS || p->array_count > TD_PY_MAX_ARRAYS ||
      GRID_AXES + 2 * p->pointer_count + p->array_count + p->number_count > TD_PY_MAX_ARGS) {
    p->launcher = NULL;
    return true;
  }
  for (pointer *to = p->pointers; to < p->pointers + p->pointer_count; to++)
    if (!PyArg_ParseTuple(PyTuple_GetItem(pointers, to - p->pointers), "iiipsz", &to->parameter, &to->leader, &to->unit,
                          &to->is_written, &to->offset_name, &to->address_name))
      return false;
  return read_named(arrays, p->arrays, p->array_count) && read_named(numbers, p->numbers, p->number_count) &&
         (p->gpu < 0 || td_py_open_gpu(p->gpu, &p->device));
}

static PyObject *plan_relaunch(PyObject *Py_UNUSED(module), PyObject *args) {
  plan *p = PyMem_Calloc(1, sizeof *p);
  PyObject *capsule = p ? PyCapsule_New(p, NULL, free_plan) : PyErr_NoMemory();
  if (!capsule) {
    PyMem_Free(p);
    return NULL;
  }
  p->owner = Py_NewRef(args);
  if (!read_plan(args, p)) Py_CLEAR(capsule);
  return capsule;
}

typedef struct memory {
  int64_t address, start, size, gpu;
} memory;

typedef struct launch {
  PyObject *args, *positions; /* of the parameters among the arguments, or None if they are in order */
  int64_t grid[GRID_AXES];
  memory memories[TD_PY_MAX_ARRAYS];
} launch;

static PyObject *argument(const launch *l, int parameter) {
  PyObject *position = l->positions == Py_None ? NULL : PyTuple_GetItem(l->positions, parameter);
  return PyTuple_GetItem(l->args, position ? PyLong_AsSsize_t(position) : parameter);
}

static bool ask(PyObject *object, PyObject *method, int64_t *number) {
  TD_PY_OWNED *answer = PyObject_CallMethodObjArgs(object, method, NULL);
  *number = answer ? PyLong_AsLongLong(answer) : -1;
  return *number != -1 || !PyErr_Occurred();
}

static bool locate(PyObject *tensor, memory *m) {
  static PyObject *data_ptr, *untyped_storage, *nbytes, *get_device;
  if (!get_device &&
      !((data_ptr = PyUnicode_InternFromString("data_ptr")) &&
        (untyped_storage = PyUnicode_InternFromString("untyped_storage")) &&
        (nbytes = PyUnicode_InternFromString("nbytes")) && (get_device = PyUnicode_InternFromString("get_device"))))
    return false;
  TD_PY_OWNED *storage = tensor ? PyObject_CallMethodObjArgs(tensor, untyped_storage, NULL) : NULL;
  return storage && ask(tensor, data_ptr, &m->address) && ask(tensor, get_device, &m->gpu) &&
         ask(storage, data_ptr, &m->start) && ask(storage, nbytes, &m->size);
}

static bool suits(const plan *p, const launch *l) {
  for (int axis = 1; axis < GRID_AXES; axis++)
    if (!p->grid_names[axis] && l->grid[axis] != 1) return false;
  for (int n = 0; n < p->pointer_count; n++) {
    const pointer *own = &p->pointers[n];
    const memory *m = &l->memories[n];
    int64_t offset = m->address - m->start;
    if (m->gpu != p->gpu || (own->unit ? offset <= 0 || offset % own->unit : offset)) return false;
    for (int earlier = 0; earlier < n; earlier++) {
      const memory *other = &l->memories[earlier];
      bool is_same = m->start == other->start && m->size == other->size;
      bool meets = m->start < other->start + other->size && other->start < m->start + m->size;
      bool conflicts = meets && (own->is_written || p->pointers[earlier].is_written);
      if (own->leader == p->pointers[earlier].leader ? !is_same : conflicts) return false;
    }
  }
  return true;
}

/* False, perhaps with an exception, for a number that is no plain int or float. */
static bool bind(const plan *p, const launch *l, td_array *arrays, td_arg *arg) {
  for (const named *each = p->arrays; each < p->arrays + p->array_count; each++, arrays++) {
    const memory *m = &l->memories[each->source];
    *arrays = td_array_of((void *)(intptr_t)m->start, (td_dtype)each->dtype, m->size / td_dtype_size(each->dtype));
    arrays->device = p->device;
    *arg++ = td_bind_array(each->name, arrays);
  }
  for (int n = 0; n < p->pointer_count; n++) {
    const pointer *own = &p->pointers[n];
    const memory *m = &l->memories[n];
    if (own->unit) *arg++ = td_bind_int(own->offset_name, (m->address - m->start) / own->unit);
    if (own->address_name) *arg++ = td_bind_int(own->address_name, m->start);
  }
  for (int axis = 0; axis < GRID_AXES && p->grid_names[axis]; axis++)
    *arg++ = td_bind_int(p->grid_names[axis], l->grid[axis]);
  for (const named *each = p->numbers; each < p->numbers + p->number_count; each++) {
    PyObject *number = argument(l, each->source);
    if (number && PyLong_Check(number)) *arg++ = td_bind_int(each->name, PyLong_AsLongLong(number));
    else if (number && PyFloat_Check(number)) *arg++ = td_bind_float(each->name, PyFloat_AsDouble(number));
    else return false;
  }
  arg->name = NULL;
  return !PyErr_Occurred();
}

static PyObject *run(const plan *p, const td_arg *args, void *stream) {
  td_call_options options = p->launcher->options;
  td_findings *findings = NULL;
  td_debug debug = p->launcher->debug;
  debug.findings = &findings;
  options.debug = p->device ? NULL : &debug, options.stream = stream;
  td_error err;
  td_status status;
  TD_PY_WITHOUT_GIL(status = td_call_with(p->launcher->program->kernel, args, &options, &err));
  bool succeeded = status ? td_py_fail(&err, NULL, findings) : !td_py_was_interrupted();
  td_findings_free(findings);
  return succeeded ? Py_NewRef(Py_True) : NULL;
}

static bool locate_all(const plan *p, launch *l) {
  for (int n = 0; n < p->pointer_count; n++)
    if (!locate(argument(l, p->pointers[n].parameter), &l->memories[n])) return false;
  return true;
}

/* Takes a dict of plans for one kernel, its arguments, their positions, the grid's extents and a stream. Returns False,
   with nothing run, if no plan serves. */
static PyObject *relaunch(PyObject *Py_UNUSED(module), PyObject *const *given, Py_ssize_t count) {
  if (count != 4 + GRID_AXES) return PyErr_Format(PyExc_TypeError, "relaunch takes %d arguments", 4 + GRID_AXES);
  launch l;
  l.args = given[1], l.positions = given[2];
  for (int axis = 0; axis < GRID_AXES; axis++) l.grid[axis] = PyLong_AsLongLong(given[3 + axis]);
  void *stream = PyLong_AsVoidPtr(given[3 + GRID_AXES]);
  bool is_located = false;
  PyObject *capsule;
  for (Py_ssize_t at = 0; !PyErr_Occurred() && PyDict_Next(given[0], &at, NULL, &capsule);) {
    const plan *p = PyCapsule_GetPointer(capsule, NULL);
    td_array arrays[TD_PY_MAX_ARRAYS];
    td_arg args[TD_PY_MAX_ARGS + 1];
    if (!p || !p->launcher || !(is_located = is_located || locate_all(p, &l))) break;
    if (!suits(p, &l) || !bind(p, &l, arrays, args)) continue;
    Py_INCREF(capsule); /* another thread may replace it meanwhile */
    PyObject *result = run(p, args, p->device ? stream : NULL);
    Py_DECREF(capsule);
    return result;
  }
  PyErr_Clear();
  Py_RETURN_FALSE;
}

PyMethodDef td_py_relaunch_functions[] = {{"plan_relaunch", plan_relaunch, METH_VARARGS, NULL},
                                          {"relaunch", (PyCFunction)(void (*)(void))relaunch, METH_FASTCALL, NULL},
                                          {0}};
