/* tandem/trace.h for Python. A value or a ref is opaque bytes, and a number stands for itself. */
#include "python/native/native.h"

#include <string.h>

typedef struct handle {
  uint64_t serial; /* of its trace, since builders' addresses recur; 0 for a marker */
  td_val value;
  td_ref ref;
} handle;

static _Thread_local td_builder *b;
static _Thread_local uint64_t serial;
static _Thread_local td_loc here;

bool td_py_is_tracing(void) { return b != NULL; }

/* From Python. These are converters for PyArg_ParseTuple. */

static int to_handle(PyObject *object, handle *to) {
  if (!PyBytes_Check(object) || PyBytes_Size(object) != sizeof *to) {
    PyErr_Format(PyExc_TypeError, "%R is no value or ref of a kernel", object);
    return 0;
  }
  memcpy(to, PyBytes_AsString(object), sizeof *to);
  return !to->serial || to->serial == serial ||
         td_py_refuse(TD_ERR_KERNEL, "a value or a ref is used outside the trace that made it");
}

static int to_ref(PyObject *object, td_ref *to) {
  handle given;
  return to_handle(object, &given) && (*to = given.ref, true);
}

static int to_value(PyObject *object, td_val *to) {
  *to = (td_val){0};
  if (object == Py_None) return 1;
  if (PyBool_Check(object)) {
    *to = (td_val){.kind = TD_VAL_CONSTANT, .dtype = TD_BOOL, .as.u = object == Py_True};
  } else if (PyLong_Check(object)) {
    int overflow;
    *to = (td_val){.kind = TD_VAL_INT, .as.i = PyLong_AsLongLongAndOverflow(object, &overflow)};
    if (overflow) *to = (td_val){.kind = TD_VAL_UINT, .as.u = PyLong_AsUnsignedLongLong(object)};
  } else if (PyFloat_Check(object)) {
    *to = (td_val){.kind = TD_VAL_FLOAT, .as.f = PyFloat_AsDouble(object)};
  } else {
    handle given;
    if (to_handle(object, &given)) *to = given.value;
  }
  return !PyErr_Occurred();
}

typedef int converter(PyObject *object, void *to);

static int to_items(PyObject *object, converter *convert, void *items, size_t size, int most, int *count) {
  Py_ssize_t length = PySequence_Size(object);
  if (length < 0) return 0;
  if (length > most) return td_py_refuse(TD_ERR_KERNEL, "there are %zd entries where %d is the most", length, most);
  for (*count = 0; *count < length; ++*count) {
    TD_PY_OWNED *item = PySequence_GetItem(object, *count);
    if (!item || !convert(item, (char *)items + size * (size_t)*count)) return 0;
  }
  return 1;
}
#define TO_ITEMS(object, convert, array, count) \
  to_items(object, convert, array, sizeof *(array), (int)(sizeof(array) / sizeof *(array)), count)

static int one_value(PyObject *object, void *to) { return to_value(object, to); }
static int one_int(PyObject *object, void *to) { return PyArg_Parse(object, "i", to); }

static int one_index(PyObject *object, void *to) {
  td_index *index = to;
  long long stride;
  return PyArg_ParseTuple(object, "O&O&L", to_value, &index->start, to_value, &index->size, &stride) &&
         (index->stride = stride, true);
}

static int one_transform(PyObject *object, void *to) {
  td_transform *transform = to;
  PyObject *values;
  return PyArg_ParseTuple(object, "iO", &transform->kind, &values) &&
         TO_ITEMS(values, one_int, transform->values, &transform->count);
}

typedef struct int_list {
  int count, at[TD_MAX_RANK];
} int_list;

typedef struct index_list {
  int count;
  td_index at[TD_MAX_RANK];
} index_list;

static int to_dims(PyObject *object, td_dims *to) {
  *to = (td_dims){.stated = object != Py_None};
  return !to->stated || TO_ITEMS(object, one_value, to->at, &to->count);
}

static int to_ints(PyObject *object, int_list *to) { return TO_ITEMS(object, one_int, to->at, &to->count); }
static int to_indices(PyObject *object, index_list *to) { return TO_ITEMS(object, one_index, to->at, &to->count); }

static int to_tuple(PyObject *object, td_tuple *to) { return TO_ITEMS(object, one_value, to->at, &to->count); }

static int to_transforms(PyObject *object, td_spec *to) {
  int count;
  return TO_ITEMS(object, one_transform, to->transforms, &count);
}

/* To Python. The first error is raised at once, so that its traceback ends at the op. */

static bool is_sound(void) { return !td_trace_error(b) || td_py_refuse(TD_ERR_KERNEL, "%s", td_trace_error(b)); }
static PyObject *from_handle(handle given) { return PyBytes_FromStringAndSize((const char *)&given, sizeof given); }
static PyObject *from_nothing(void) { return is_sound() ? Py_NewRef(Py_None) : NULL; }
static PyObject *from_int(int64_t n) { return is_sound() ? PyLong_FromLongLong(n) : NULL; }
static PyObject *from_ref(td_ref ref) { return is_sound() ? from_handle((handle){serial, .ref = ref}) : NULL; }

static PyObject *from_value(td_val x) {
  if (x.kind == TD_VAL_INT) return from_int(x.as.i);
  return is_sound() ? from_handle((handle){serial, .value = x}) : NULL;
}

static PyObject *from_values(const td_val *values, int count) {
  PyObject *tuple = is_sound() ? PyTuple_New(count) : NULL;
  for (int n = 0; tuple && n < count; n++) {
    PyObject *item = from_value(values[n]);
    if (!item || PyTuple_SetItem(tuple, n, item)) Py_CLEAR(tuple);
  }
  return tuple;
}

static PyObject *from_dims(td_dims dims) { return from_values(dims.at, dims.count); }
static PyObject *from_tuple(td_tuple tuple) { return PyErr_Occurred() ? NULL : from_values(tuple.at, tuple.count); }

/* After an exception the tuple is empty, which ends the op. */
static td_tuple call_combiner(td_tuple earlier, td_tuple later, const void *function) {
  td_tuple combined = {0};
  TD_PY_OWNED *x = from_tuple(earlier), *y = from_tuple(later);
  TD_PY_OWNED *result = x && y ? PyObject_CallFunctionObjArgs((PyObject *)function, x, y, NULL) : NULL;
  if (result && !to_tuple(result, &combined)) combined.count = 0;
  return combined;
}

/* Sets `here`, whose file lives as long as the result. */
static PyObject *locate(void) {
  if (!b) {
    td_py_refuse(TD_ERR_KERNEL, "this works only inside a kernel, while a call traces it");
    return NULL;
  }
  PyObject *place = PyObject_CallNoArgs(td_py_hooks.locate);
  if (place && !PyArg_ParseTuple(place, "si", &here.file, &here.line)) Py_CLEAR(place);
  return place;
}

/* Every argument that a function of the tracer can have. */
typedef struct arguments {
  const char *text, *name;
  int n, count, flag;
  td_dtype dtype;
  td_val x, y, z;
  td_ref ref;
  td_dims dims;
  int_list ints;
  index_list indices;
  td_spec spec;
  td_tuple tuple;
  PyObject *function;
} arguments;

static PyObject *declare(arguments *a) {
  a->spec.size = sizeof a->spec;
  a->spec.partial = a->flag;
  if (!strcmp(a->text, "input")) return from_ref(td_trace_input(b, here, a->name, a->dtype, &a->spec));
  if (!strcmp(a->text, "output")) return from_ref(td_trace_output(b, here, a->name, a->dtype, &a->spec));
  return from_ref(td_trace_scratch(b, here, a->name, a->dtype, &a->spec));
}

#define X to_value, &a.x
#define Y to_value, &a.y
#define Z to_value, &a.z
#define REF to_ref, &a.ref
#define DIMS to_dims, &a.dims
#define SPEC(field) to_dims, &a.spec.field
#define ACCESS(...) TD_OPTIONS(td_access_options, __VA_ARGS__)
#define COMBINE(trace, ...) \
  from_tuple(trace(here, call_combiner, a.tuple, a.n, TD_OPTIONS(td_combine_options, __VA_ARGS__, .user = a.function)))
#define DONE(call) (call, from_nothing())
#define OLD(call) (call, from_value(old))

/* Each function's name, its result, and the format and the places of its arguments. */
// clang-format off
#define FUNCTIONS(F) \
  F(has, from_int(td_trace_has(b, here, a.name)), "s", &a.name) \
  F(operand_rank, from_int(td_trace_operand_rank(b, here, a.name)), "s", &a.name) \
  F(operand_dtype, from_int(td_trace_operand_dtype(b, here, a.name)), "s", &a.name) \
  F(param, from_int(td_trace_param(b, here, a.name, a.n)), "si", &a.name, &a.n) \
  F(prefer, DONE(td_trace_prefer(b, here, a.name, a.n)), "si", &a.name, &a.n) \
  F(static, from_int(td_trace_static(here, a.x)), "O&", X) \
  F(size, from_value(td_trace_size(b, here, a.name)), "s", &a.name) \
  F(extent, from_value(td_trace_extent(b, here, a.name, a.n)), "si", &a.name, &a.n) \
  F(scalar, from_value(td_trace_scalar(b, here, a.name, a.dtype)), "si", &a.name, &a.dtype) \
  F(require, DONE(td_trace_require(b, here, a.x, a.text)), "O&s", X, &a.text) \
  F(axis, from_value(td_trace_axis(b, here, (td_axis_kind)a.n, a.x)), "iO&", &a.n, X) \
  F(is_first, from_value(td_trace_is_first(here, a.x)), "O&", X) \
  F(is_last, from_value(td_trace_is_last(here, a.x)), "O&", X) \
  F(declare, declare(&a), "ssi(O&O&O&O&O&O&)O&O&Izpz", &a.text, &a.name, &a.dtype, SPEC(block), SPEC(shape), \
    SPEC(index), SPEC(offset), SPEC(halo), SPEC(halo_end), to_value, &a.spec.fill, to_transforms, &a.spec, \
    &a.spec.move_inside, &a.spec.alias, &a.flag, &a.spec.combine) \
  F(var, from_ref(td_trace_var(b, here, a.name, a.x)), "sO&", &a.name, X) \
  F(view, from_ref(td_trace_view(here, a.ref, a.indices.at, a.indices.count)), "O&O&", REF, to_indices, &a.indices) \
  F(permute_ref, from_ref(td_trace_permute_ref(here, a.ref, a.ints.at, a.ints.count)), "O&O&", REF, to_ints, &a.ints) \
  F(strided, from_ref(td_trace_strided(here, a.ref, a.spec.shape, a.dims, a.x)), "O&O&O&O&", REF, SPEC(shape), DIMS, X) \
  F(window_start, from_value(td_trace_window_start(here, a.ref, a.n)), "O&i", REF, &a.n) \
  F(ref_dtype, from_int(td_trace_ref_dtype(a.ref)), "O&", REF) \
  F(ref_shape, from_dims(td_trace_ref_shape(a.ref)), "O&", REF) \
  F(load, from_value(td_trace_load(here, a.ref, ACCESS(.mask = a.x, .other = a.y))), "O&O&O&", REF, X, Y) \
  F(store, DONE(td_trace_store(here, a.ref, a.x, ACCESS(.mask = a.y))), "O&O&O&", REF, X, Y) \
  F(atomic, OLD(td_trace_atomic(here, a.name, a.ref, a.x, ACCESS(.mask = a.y, .old = a.flag ? &old : NULL))), \
    "sO&O&O&p", &a.name, REF, X, Y, &a.flag) \
  F(atomic_cas, OLD(td_trace_atomic_cas(here, a.ref, a.x, a.y, ACCESS(.mask = a.z, .old = &old))), \
    "O&O&O&O&", REF, X, Y, Z) \
  F(op, from_value(td_trace_op(here, a.name, a.dims.at, a.dims.count)), "sO&", &a.name, DIMS) \
  F(cast, from_value(td_trace_cast(here, a.x, a.dtype)), "O&i", X, &a.dtype) \
  F(convert, from_value(td_trace_convert(b, here, a.x, a.dtype, a.y)), "O&iO&", X, &a.dtype, Y) \
  F(is_on_host, from_int(td_trace_is_on_host(a.x)), "O&", X) \
  F(bitcast, from_value(td_trace_bitcast(here, a.x, a.dtype)), "O&i", X, &a.dtype) \
  F(full, from_value(td_trace_full(b, here, a.dtype, a.dims, a.x)), "iO&O&", &a.dtype, DIMS, X) \
  F(iota, from_value(td_trace_iota(b, here, a.dims, a.n)), "O&i", DIMS, &a.n) \
  F(broadcast, from_value(td_trace_broadcast(here, a.x, a.dims)), "O&O&", X, DIMS) \
  F(reshape, from_value(td_trace_reshape(here, a.x, a.dims)), "O&O&", X, DIMS) \
  F(expand, from_value(td_trace_expand(here, a.x, a.n)), "O&i", X, &a.n) \
  F(permute, from_value(td_trace_permute(here, a.x, a.ints.at, a.ints.count)), "O&O&", X, to_ints, &a.ints) \
  F(slice, from_value(td_trace_slice(here, a.x, a.indices.at, a.indices.count)), "O&O&", X, to_indices, &a.indices) \
  F(concat, from_value(td_trace_concat(here, a.x, a.y, a.n)), "O&O&i", X, Y, &a.n) \
  F(reduce, from_value(td_trace_reduce(here, a.name, a.x, TD_OPTIONS(td_reduce_options, .axes = (uint32_t)a.n, \
                                                                     .keep_dims = a.flag))), \
    "sO&Ip", &a.name, X, &a.n, &a.flag) \
  F(scan, from_value(td_trace_scan(here, a.name, a.x, a.n)), "sO&i", &a.name, X, &a.n) \
  F(dot, from_value(td_trace_dot(here, a.x, a.y, TD_OPTIONS(td_dot_options, .acc = a.z, .tf32 = a.flag, \
                                                            .fast_accum = a.n))), \
    "O&O&O&pp", X, Y, Z, &a.flag, &a.n) \
  F(einsum, from_value(td_trace_einsum(here, a.text, a.x, a.y)), "sO&O&", &a.text, X, Y) \
  F(associative_scan, COMBINE(td_trace_associative_scan, .reverse = a.flag), "OO&ip", &a.function, to_tuple, &a.tuple, \
    &a.n, &a.flag) \
  F(reduce_with, COMBINE(td_trace_reduce_with, .keep_dims = a.flag), "OO&ip", &a.function, to_tuple, &a.tuple, &a.n, \
    &a.flag) \
  F(sort, from_value(td_trace_sort(here, a.x, a.n, (td_sort_order)a.flag)), "O&ip", X, &a.n, &a.flag) \
  F(argsort, from_value(td_trace_argsort(here, a.x, a.n, (td_sort_order)a.flag)), "O&ip", X, &a.n, &a.flag) \
  F(top_k, from_tuple(td_trace_top_k(here, a.x, a.count, a.n)), "O&ii", X, &a.count, &a.n) \
  F(flip, from_value(td_trace_flip(here, a.x, (uint32_t)a.n)), "O&I", X, &a.n) \
  F(roll, from_value(td_trace_roll(here, a.x, a.y, a.n)), "O&O&i", X, Y, &a.n) \
  F(take_along_axis, from_value(td_trace_take_along_axis(here, a.x, a.y, a.n)), "O&O&i", X, Y, &a.n) \
  F(triangle, from_value(td_trace_triangle(here, a.x, a.y, a.flag)), "O&O&p", X, Y, &a.flag) \
  F(cast_saturating, from_value(td_trace_cast_saturating(here, a.x, a.dtype)), "O&i", X, &a.dtype) \
  F(random_draws, from_value(td_trace_random_draws(here, a.x, a.y, a.dtype)), "O&O&i", X, Y, &a.dtype) \
  F(random_normal_draws, from_value(td_trace_random_normal_draws(here, a.x, a.y)), "O&O&", X, Y) \
  F(named, from_value(td_trace_named(a.x, a.name)), "O&s", X, &a.name) \
  F(dtype, from_int(td_trace_dtype(a.x)), "O&", X) \
  F(shape, from_dims(td_trace_shape(a.x)), "O&", X) \
  F(when, from_value(td_trace_when(b, here, a.x)), "O&", X) \
  F(otherwise, DONE(td_trace_else(a.x)), "O&", X) \
  F(loop, from_value(td_trace_for(b, here, "i", a.x, a.y, a.z)), "O&O&O&", X, Y, Z) \
  F(begin_while, from_value(td_trace_while(b, here)), "|O&", X) \
  F(do, DONE(td_trace_do(a.x, a.y)), "O&O&", X, Y) \
  F(end, DONE(td_trace_end(a.x)), "O&", X) \
  F(discard, DONE(td_trace_discard(a.x)), "O&", X) \
  F(print, DONE(td_trace_print(b, here, a.text, a.dims.at, a.dims.count)), "sO&", &a.text, DIMS) \
  F(check, DONE(td_trace_assert(b, here, a.x, a.text)), "O&s", X, &a.text)
// clang-format on

#define DEFINE(function, result, ...)                                           \
  static PyObject *py_##function(PyObject *Py_UNUSED(module), PyObject *args) { \
    arguments a = {0};                                                          \
    td_val old = {0};                                                           \
    (void)old;                                                                  \
    TD_PY_OWNED *place = locate();                                              \
    return place && PyArg_ParseTuple(args, __VA_ARGS__) ? result : NULL;        \
  }
FUNCTIONS(DEFINE)

#define LIST(function, ...) {#function, py_##function, METH_VARARGS, NULL},
PyMethodDef td_py_trace_functions[] = {FUNCTIONS(LIST){0}};

static bool add_marker(PyObject *module, const char *name, td_val_kind kind) {
  TD_PY_OWNED *marker = from_handle((handle){.value.kind = kind});
  return !PyModule_AddObjectRef(module, name, marker);
}

bool td_py_add_markers(PyObject *module) {
  return !PyModule_AddIntConstant(module, "ALL_AXES", TD_ALL_AXES) && add_marker(module, "SQUEEZED", TD_VAL_SQUEEZED) &&
         add_marker(module, "WHOLE", TD_VAL_WHOLE);
}

/* The library's message matters where the exception is not raised, as in the tuner's table. */
static void fail_trace(void) {
  PyObject *type, *value, *traceback;
  PyErr_Fetch(&type, &value, &traceback);
  PyErr_NormalizeException(&type, &value, &traceback);
  PyObject *text = PyObject_Repr(value);
  const char *words = text ? PyUnicode_AsUTF8AndSize(text, NULL) : NULL;
  td_trace_refuse(b, (td_loc){0}, "%s", words ? words : "its body raised an exception");
  Py_XDECREF(text);
  PyErr_Restore(type, value, traceback);
  td_py_keep_exception();
}

PyObject *td_py_trace(td_builder *builder, PyObject *body, const td_val *inputs, int input_count, td_val *outputs,
                      int output_count) {
  static uint64_t traces; /* under the GIL */
  if (td_trace_error(builder)) return NULL;
  b = builder, serial = ++traces;
  TD_PY_OWNED *args = from_values(inputs, input_count);
  PyObject *result = args ? PyObject_CallObject(body, args) : NULL;
  int count;
  if (result && outputs && !to_items(result, one_value, outputs, sizeof *outputs, output_count, &count))
    Py_CLEAR(result);
  if (!result) fail_trace();
  b = NULL, serial = 0;
  return result;
}
