/* Arrays of any framework as td_arrays, through DLPack and with no copy. */
#include "python/native/native.h"

#include <stdio.h>

static bool read_flag(PyObject *framework, const char *name, bool *flag) {
  PyObject *value = PyObject_GetAttrString(framework, name);
  *flag = value == Py_True;
  Py_XDECREF(value);
  return value != NULL;
}

/* The table of C functions with which a type lends its tensors, in tens of nanoseconds; NULL if it has none. */
static const dl_exchange *exchange_of(PyObject *type) {
  PyObject *capsule = PyObject_GetAttrString(type, "__dlpack_c_exchange_api__");
  const dl_exchange *exchange = capsule ? PyCapsule_GetPointer(capsule, "dlpack_exchange_api") : NULL;
  Py_XDECREF(capsule);
  PyErr_Clear();
  while (exchange && exchange->major != DL_MAJOR) exchange = exchange->older;
  return exchange && exchange->borrow ? exchange : NULL;
}

static const td_py_kind *kind_of(PyObject *object) {
  static td_py_kind *kinds; /* under the GIL */
  PyObject *type = (PyObject *)Py_TYPE(object);
  for (const td_py_kind *known = kinds; known; known = known->next)
    if (known->type == type) return known;
  td_py_kind kind = {.type = type, .framework = PyObject_CallFunctionObjArgs(td_py_hooks.framework_of, type, NULL)};
  td_py_kind *kept = NULL;
  if (kind.framework && read_flag(kind.framework, "has_streams", &kind.has_streams) &&
      read_flag(kind.framework, "is_immutable", &kind.is_immutable) &&
      (kind.is_negated = PyObject_GetAttrString(kind.framework, "is_negated")) && !(kept = PyMem_Malloc(sizeof *kept)))
    PyErr_NoMemory();
  if (!kept) {
    Py_XDECREF(kind.framework);
    Py_XDECREF(kind.is_negated);
    return NULL;
  }
  Py_INCREF(type);
  kind.exchange = kind.has_streams ? exchange_of(type) : NULL;
  kind.next = kinds;
  *kept = kind;
  return kinds = kept;
}

static bool open_device(int type, int ordinal, td_device **device) {
  enum { REMEMBERED = 64 };
  static td_device *gpus[REMEMBERED];
  *device = NULL;
  if (type == DL_CPU || type == DL_CUDA_HOST) return true;
  if ((type != DL_CUDA && type != DL_CUDA_MANAGED) || ordinal < 0 || ordinal >= REMEMBERED) {
    PyErr_Format(PyExc_BufferError, "tandem takes arrays on the host or on CUDA, not on DLPack's device (%d, %d)", type,
                 ordinal);
    return false;
  }
  if (!gpus[ordinal]) {
    char mode[24];
    td_error err;
    snprintf(mode, sizeof mode, "cuda:%d", ordinal);
    if (td_device_open(mode, &gpus[ordinal], &err)) return td_py_fail(&err, NULL, NULL);
  }
  *device = gpus[ordinal];
  return true;
}

static td_dtype dtype_of(const dl_tensor *tensor) {
  static const struct {
    uint8_t code, bits;
    td_dtype dtype;
  } table[] = {{DL_FLOAT, 32, TD_F32}, {DL_FLOAT, 16, TD_F16},  {DL_BFLOAT, 16, TD_BF16}, {DL_FLOAT, 64, TD_F64},
               {DL_INT, 32, TD_I32},   {DL_INT, 64, TD_I64},    {DL_INT, 16, TD_I16},     {DL_INT, 8, TD_I8},
               {DL_UINT, 8, TD_U8},    {DL_UINT, 16, TD_U16},   {DL_UINT, 32, TD_U32},    {DL_UINT, 64, TD_U64},
               {DL_BOOL, 8, TD_BOOL},  {DL_E4M3FN, 8, TD_E4M3}, {DL_E5M2, 8, TD_E5M2}};
  for (size_t n = 0; n < sizeof table / sizeof *table; n++)
    if (table[n].code == tensor->code && table[n].bits == tensor->bits && tensor->lanes == 1) return table[n].dtype;
  return TD_NO_DTYPE;
}

static bool read_tensor(const dl_tensor *tensor, td_array *array) {
  td_dtype dtype = dtype_of(tensor);
  if (!dtype) {
    PyErr_Format(PyExc_BufferError, "tandem has no dtype for DLPack's code %d with %d bits and %d lanes", tensor->code,
                 tensor->bits, tensor->lanes);
    return false;
  }
  if (tensor->rank < 0 || tensor->rank > TD_MAX_RANK)
    return td_py_refuse(TD_ERR_ARGUMENT, "an array has %d axes, and %d is the most", tensor->rank, TD_MAX_RANK);
  *array = td_array_view(tensor->data, dtype, tensor->rank, tensor->shape);
  array->offset = (int64_t)tensor->byte_offset;
  /* CuPy divides a negative stride in bytes as if it had no sign. Counting in bytes again, modulo 2^64, restores it. */
  int64_t size = td_dtype_size(dtype);
  for (int d = 0; tensor->strides && d < tensor->rank; d++)
    array->strides[d] = (int64_t)((uint64_t)tensor->strides[d] * (uint64_t)size) / size;
  return open_device(tensor->device_type, tensor->device_id, &array->device);
}

static bool begin_stream(td_py_stream *stream, const td_py_kind *kind, PyObject *object, int type, int ordinal) {
  *stream = (td_py_stream){.kind = kind, .first = object};
  if (!open_device(type, ordinal, &stream->device)) return false;
  if (!stream->device) return true;
  if (kind->exchange) return !kind->exchange->current_stream(type, ordinal, &stream->handle);
  PyObject *handle = PyObject_CallMethod(kind->framework, "stream", "(O)", object);
  if (handle) stream->handle = PyLong_AsVoidPtr(handle);
  Py_XDECREF(handle);
  return !PyErr_Occurred();
}

/* Producers from before DLPack 1.0 do not know max_version. */
static PyObject *export_capsule(PyObject *object, bool is_on_gpu, void *stream) {
  PyObject *method = PyObject_GetAttrString(object, "__dlpack__"), *none = PyTuple_New(0), *capsule = NULL;
  PyObject *handle = is_on_gpu ? PyLong_FromVoidPtr(stream ? stream : (void *)1) : Py_NewRef(Py_None);
  PyObject *options = Py_BuildValue("{sNs(ii)}", "stream", handle, "max_version", DL_MAJOR, DL_MINOR);
  if (method && none && options && !(capsule = PyObject_Call(method, none, options)) &&
      PyErr_ExceptionMatches(PyExc_TypeError)) {
    PyErr_Clear();
    if (!PyDict_DelItemString(options, "max_version")) capsule = PyObject_Call(method, none, options);
  }
  Py_XDECREF(method);
  Py_XDECREF(none);
  Py_XDECREF(options);
  return capsule;
}

/* After a refusal, exports the view that the framework offers in the array's place, if it has one. */
static PyObject *export_disguised(const td_py_kind *kind, PyObject *object, bool is_on_gpu, void *stream, int *dtype) {
  PyObject *type, *refusal, *traceback, *view, *capsule = NULL;
  PyErr_Fetch(&type, &refusal, &traceback);
  PyObject *disguise = PyObject_CallMethod(kind->framework, "disguise", "(O)", object);
  if (disguise == Py_None) {
    PyErr_Restore(type, refusal, traceback);
  } else {
    if (disguise && PyArg_ParseTuple(disguise, "Oi", &view, dtype)) capsule = export_capsule(view, is_on_gpu, stream);
    Py_XDECREF(type);
    Py_XDECREF(refusal);
    Py_XDECREF(traceback);
  }
  Py_XDECREF(disguise);
  return capsule;
}

static bool consume(PyObject *capsule, td_py_array *taken) {
  if (PyCapsule_IsValid(capsule, "dltensor")) {
    taken->unversioned = PyCapsule_GetPointer(capsule, "dltensor");
    return !PyCapsule_SetName(capsule, "used_dltensor") && read_tensor(&taken->unversioned->tensor, &taken->array);
  }
  if (!PyCapsule_IsValid(capsule, "dltensor_versioned")) {
    PyErr_Format(PyExc_BufferError, "__dlpack__ gave %R, which is no unused DLPack capsule", capsule);
    return false;
  }
  const dl_versioned *managed = taken->versioned = PyCapsule_GetPointer(capsule, "dltensor_versioned");
  if (PyCapsule_SetName(capsule, "used_dltensor_versioned")) return false;
  if (managed->major != DL_MAJOR) {
    PyErr_Format(PyExc_BufferError, "an array uses DLPack %u, and tandem knows version %d", managed->major, DL_MAJOR);
    return false;
  }
  taken->is_read_only |= (managed->flags & (DL_READ_ONLY | DL_IS_COPY)) != 0;
  return read_tensor(&managed->tensor, &taken->array);
}

static bool take_by_protocol(const td_py_kind *kind, PyObject *object, td_py_stream *stream, td_py_array *taken) {
  int type, ordinal, true_dtype = 0;
  td_device *device;
  PyObject *place = PyObject_CallMethod(object, "__dlpack_device__", NULL);
  bool is_placed = place && PyArg_Parse(place, "(ii)", &type, &ordinal) && open_device(type, ordinal, &device);
  Py_XDECREF(place);
  if (!is_placed || (!stream->kind && !begin_stream(stream, kind, object, type, ordinal))) return false;
  bool is_on_gpu = device != NULL;
  stream->must_wait |=
      is_on_gpu && (!kind->has_streams || Py_TYPE(kind->framework) != Py_TYPE(stream->kind->framework));
  PyObject *capsule = export_capsule(object, is_on_gpu, stream->handle);
  if (!capsule && PyErr_ExceptionMatches(PyExc_Exception))
    capsule = export_disguised(kind, object, is_on_gpu, stream->handle, &true_dtype);
  bool is_taken = capsule && consume(capsule, taken);
  Py_XDECREF(capsule);
  if (true_dtype) taken->array.dtype = (td_dtype)true_dtype;
  return is_taken;
}

static bool holds_its_values(const td_py_kind *kind, PyObject *object) {
  if (kind->is_negated == Py_None) return true;
  PyObject *answer = PyObject_CallFunctionObjArgs(kind->is_negated, object, NULL);
  bool holds = answer == Py_False;
  if (answer && !holds) PyErr_SetString(PyExc_BufferError, "a tensor is lazily negated; pass its resolve_neg()");
  Py_XDECREF(answer);
  return holds;
}

bool td_py_take_array(PyObject *object, td_py_stream *stream, td_py_array *taken) {
  taken->object = Py_NewRef(object);
  taken->versioned = NULL, taken->unversioned = NULL;
  taken->is_output = false;
  const td_py_kind *kind = kind_of(object);
  if (!kind || !holds_its_values(kind, object)) return false;
  taken->is_read_only = kind->is_immutable;
  /* A loan orders nothing, so it serves only the framework whose stream the call uses. */
  if (!kind->exchange || (stream->kind && stream->kind->exchange != kind->exchange))
    return take_by_protocol(kind, object, stream, taken);
  dl_tensor tensor;
  if (kind->exchange->borrow(object, &tensor)) {
    PyErr_Clear(); /* PyTorch's holds a backtrace of C++, where the protocol's gives the reason */
    return take_by_protocol(kind, object, stream, taken);
  }
  return read_tensor(&tensor, &taken->array) &&
         (stream->kind || begin_stream(stream, kind, object, tensor.device_type, tensor.device_id));
}

void td_py_release_array(td_py_array *taken) {
  if (taken->versioned && taken->versioned->deleter) taken->versioned->deleter(taken->versioned);
  if (taken->unversioned && taken->unversioned->deleter) taken->unversioned->deleter(taken->unversioned);
  Py_XDECREF(taken->object);
}

PyObject *td_py_shape_of(const td_array *array) {
  PyObject *shape = PyTuple_New(array->rank);
  for (int d = 0; shape && d < array->rank; d++) {
    PyObject *extent = PyLong_FromLongLong(array->shape[d]);
    if (!extent || PyTuple_SetItem(shape, d, extent)) Py_CLEAR(shape);
  }
  return shape;
}

PyObject *td_py_new_array(const td_py_stream *stream, const td_array *like) {
  static PyObject *empty;
  if (!empty && !(empty = PyUnicode_InternFromString("empty"))) return NULL;
  PyObject *framework = stream->kind ? stream->kind->framework : td_py_hooks.default_framework;
  PyObject *shape = td_py_shape_of(like), *dtype = PyLong_FromLong(like->dtype), *array = NULL;
  if (shape && dtype)
    array = PyObject_CallMethodObjArgs(framework, empty, stream->kind ? stream->first : Py_None, shape, dtype, NULL);
  Py_XDECREF(shape);
  Py_XDECREF(dtype);
  return array;
}
