/* Arrays of any framework as td_arrays, through DLPack and with no copy. */
#include "python/native/native.h"

#include <stdio.h>

static bool read_attribute(PyObject *object, const char *name, PyObject **value) {
  if (!(*value = PyObject_GetAttrString(object, name))) return false;
  if (*value == Py_None) Py_CLEAR(*value);
  return true;
}

/* The table of C functions with which a framework lends its tensors, in tens of nanoseconds; NULL if it has none. */
static const dl_exchange *exchange_in(PyObject *capsule) {
  static const char name[] = "dlpack_exchange_api";
  const dl_exchange *exchange = PyCapsule_IsValid(capsule, name) ? PyCapsule_GetPointer(capsule, name) : NULL;
  while (exchange && exchange->major != DL_MAJOR) exchange = exchange->older;
  return exchange && exchange->borrow ? exchange : NULL;
}

/* There are a handful of frameworks, so none is ever released. */
static const td_py_framework *framework_for(PyObject *object) {
  static td_py_framework *all; /* under the GIL */
  for (const td_py_framework *known = all; known; known = known->next)
    if (known->object == object) return known;
  td_py_framework read = {.object = Py_NewRef(object)};
  PyObject *exchange, *has_streams, *is_immutable;
#define X(name) &&read_attribute(object, #name, &read.name)
  if (!(read_attribute(object, "exchange", &exchange) && read_attribute(object, "has_streams", &has_streams) &&
        read_attribute(object, "is_immutable", &is_immutable) TD_PY_FRAMEWORK_HOOKS(X)))
    return NULL;
#undef X
  read.exchange = exchange_in(exchange);
  read.has_streams = has_streams == Py_True, read.is_immutable = is_immutable == Py_True;
  td_py_framework *kept = PyMem_Malloc(sizeof *kept);
  if (!kept) return (void *)PyErr_NoMemory();
  read.next = all;
  *kept = read;
  return all = kept;
}

static const td_py_framework *framework_of(PyObject *array) {
  enum { REMEMBERED = 8 };
  static struct {
    PyObject *type;
    const td_py_framework *framework;
  } recent[REMEMBERED]; /* under the GIL */
  static unsigned misses;
  PyObject *type = (PyObject *)Py_TYPE(array);
  for (int n = 0; n < REMEMBERED; n++)
    if (recent[n].type == type) return recent[n].framework;
  TD_PY_OWNED *object = PyObject_CallFunctionObjArgs(td_py_hooks.framework_of, type, NULL);
  const td_py_framework *framework = object ? framework_for(object) : NULL;
  if (!framework) return NULL;
  unsigned oldest = misses++ % REMEMBERED;
  PyObject *evicted = recent[oldest].type;
  recent[oldest].type = Py_NewRef(type), recent[oldest].framework = framework;
  Py_XDECREF(evicted);
  return framework;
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

bool td_py_open_gpu(int ordinal, td_device **device) { return open_device(DL_CUDA, ordinal, device); }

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
  int size_bits = __builtin_ctz(tensor->bits / 8);
  for (int d = 0; tensor->strides && d < tensor->rank; d++)
    array->strides[d] = (int64_t)((uint64_t)tensor->strides[d] << size_bits) >> size_bits;
  return open_device(tensor->device_type, tensor->device_id, &array->device);
}

static bool begin_stream(td_py_stream *stream, const td_py_array *first, int type, int ordinal) {
  const td_py_framework *framework = first->framework;
  *stream = (td_py_stream){.framework = framework, .first = first->object};
  if (!open_device(type, ordinal, &stream->device)) return false;
  if (!stream->device) return true;
  if (framework->exchange) return !framework->exchange->current_stream(type, ordinal, &stream->handle);
  TD_PY_OWNED *handle = PyObject_CallMethod(framework->object, "stream", "(O)", first->object);
  if (handle) stream->handle = PyLong_AsVoidPtr(handle);
  return !PyErr_Occurred();
}

/* Producers from before DLPack 1.0 do not know max_version. */
static PyObject *export_capsule(PyObject *object, bool is_on_gpu, void *stream) {
  TD_PY_OWNED *method = PyObject_GetAttrString(object, "__dlpack__"), *none = PyTuple_New(0);
  PyObject *handle = is_on_gpu ? PyLong_FromVoidPtr(stream ? stream : (void *)1) : Py_NewRef(Py_None);
  TD_PY_OWNED *options = Py_BuildValue("{sNs(ii)}", "stream", handle, "max_version", DL_MAJOR, DL_MINOR);
  if (!method || !none || !options) return NULL;
  PyObject *capsule = PyObject_Call(method, none, options);
  if (capsule || !PyErr_ExceptionMatches(PyExc_TypeError)) return capsule;
  PyErr_Clear();
  return PyDict_DelItemString(options, "max_version") ? NULL : PyObject_Call(method, none, options);
}

/* After a refusal, exports the view that the framework offers in the array's place, if it has one. */
static PyObject *export_disguised(const td_py_array *taken, bool is_on_gpu, void *stream, int *dtype) {
  TD_PY_OWNED *type, *refusal, *traceback;
  PyErr_Fetch(&type, &refusal, &traceback);
  TD_PY_OWNED *disguise = PyObject_CallMethod(taken->framework->object, "disguise", "(O)", taken->object);
  PyObject *view;
  if (disguise == Py_None) PyErr_Restore(Py_XNewRef(type), Py_XNewRef(refusal), Py_XNewRef(traceback));
  else if (disguise && PyArg_ParseTuple(disguise, "Oi", &view, dtype)) return export_capsule(view, is_on_gpu, stream);
  return NULL;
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

static bool take_by_protocol(td_py_stream *stream, td_py_array *taken) {
  PyObject *object = taken->object;
  int type, ordinal, true_dtype = 0;
  td_device *device;
  TD_PY_OWNED *place = PyObject_CallMethod(object, "__dlpack_device__", NULL);
  bool is_placed = place && PyArg_Parse(place, "(ii)", &type, &ordinal) && open_device(type, ordinal, &device);
  if (!is_placed || (!stream->framework && !begin_stream(stream, taken, type, ordinal))) return false;
  bool is_on_gpu = device != NULL;
  stream->must_wait |= is_on_gpu && (!taken->framework->has_streams || taken->framework != stream->framework);
  TD_PY_OWNED *capsule = export_capsule(object, is_on_gpu, stream->handle);
  if (!capsule && PyErr_ExceptionMatches(PyExc_Exception))
    capsule = export_disguised(taken, is_on_gpu, stream->handle, &true_dtype);
  bool is_taken = capsule && consume(capsule, taken);
  if (true_dtype) taken->array.dtype = (td_dtype)true_dtype;
  return is_taken;
}

/* -1 for a failure, which may also be the answer. */
static long long ask(PyObject *question, PyObject *array) {
  TD_PY_OWNED *answer = PyObject_CallFunctionObjArgs(question, array, NULL);
  return answer ? PyLong_AsLongLong(answer) : -1;
}

/* A tensor with no memory is lent as its offset from NULL. Few true addresses are low enough to need the question. */
static bool may_lack_memory(const td_py_array *taken, const dl_tensor *tensor) {
  const uint64_t beyond_any_offset = UINT64_C(1) << 40;
  uint64_t address = (uintptr_t)tensor->data + tensor->byte_offset;
  if (address >= beyond_any_offset || !taken->framework->storage_offset) return false;
  long long offset = ask(taken->framework->storage_offset, taken->object);
  return offset < 0 || address == (uint64_t)offset * tensor->bits / 8;
}

static bool has_elements(const dl_tensor *tensor) {
  for (int d = 0; d < tensor->rank; d++)
    if (!tensor->shape[d]) return false;
  return true;
}

/* False, with no exception, for an array that needs a closer look. A failed loan would tell less than the protocol. */
static bool borrow(const td_py_stream *stream, const td_py_array *taken, dl_tensor *tensor) {
  const td_py_framework *framework = taken->framework;
  /* A loan orders nothing, so it serves only the framework whose stream the call uses. */
  if (!framework->exchange || (stream->framework && stream->framework != framework)) return false;
  bool is_plain = !(framework->is_negated && ask(framework->is_negated, taken->object)) &&
                  !framework->exchange->borrow(taken->object, tensor) &&
                  !(has_elements(tensor) && may_lack_memory(taken, tensor));
  if (!is_plain) PyErr_Clear();
  return is_plain;
}

static bool admit(const td_py_array *taken) {
  if (!taken->framework->admit) return true;
  TD_PY_OWNED *none = PyObject_CallFunctionObjArgs(taken->framework->admit, taken->object, NULL);
  return none != NULL;
}

bool td_py_take_array(PyObject *object, td_py_stream *stream, td_py_array *taken) {
  taken->object = Py_NewRef(object);
  taken->versioned = NULL, taken->unversioned = NULL;
  taken->is_output = taken->is_new = false;
  if (!(taken->framework = framework_of(object))) return false;
  taken->is_read_only = taken->framework->is_immutable;
  dl_tensor tensor;
  if (!borrow(stream, taken, &tensor)) return admit(taken) && take_by_protocol(stream, taken);
  return read_tensor(&tensor, &taken->array) &&
         (stream->framework || begin_stream(stream, taken, tensor.device_type, tensor.device_id));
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
  PyObject *framework = stream->framework ? stream->framework->object : td_py_hooks.default_framework;
  TD_PY_OWNED *shape = td_py_shape_of(like), *dtype = PyLong_FromLong(like->dtype);
  if (!shape || !dtype) return NULL;
  return PyObject_CallMethodObjArgs(framework, empty, stream->framework ? stream->first : Py_None, shape, dtype, NULL);
}
