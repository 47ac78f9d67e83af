#include "tests/kernels/harness.h"

#include <inttypes.h>
#include <stdlib.h>

/* A buffer's size is stored just ahead of it. */
enum { GUARD_BYTES = 256, ALIGNMENT = 64, POISON = 0xff, MAX_ARGS = 64 };

static int64_t *size_of_buffer(void *buffer) { return (int64_t *)buffer - 1; }

td_array *harness_array(td_dtype dtype, array_layout layout, int rank, const int64_t *shape) {
  td_array *array = test_alloc(sizeof *array);
  *array = td_array_view(NULL, dtype, rank, shape);
  int64_t size = td_dtype_size(dtype), span = layout == GAPPED ? 2 : 1, start = layout == UNALIGNED;
  for (int n = 0; n < rank; n++) {
    int d = layout == TRANSPOSED ? n : rank - 1 - n;
    array->strides[d] = layout == REVERSED ? -span : span;
    span *= shape[d] ? shape[d] : 1;
    if (layout == INSET && n == 0) span = (span / 32 + 2) * 32;
    if (layout == UNALIGNED) span = (span + 1) | 1;
  }
  if (layout == REVERSED) start = span - 1;

  int64_t bytes = span * size + 2 * (int64_t)GUARD_BYTES;
  char *memory = (char *)test_alloc((size_t)bytes + 2 * (size_t)ALIGNMENT) + sizeof bytes;
  array->data = memset(memory + -(uintptr_t)memory % ALIGNMENT, POISON, (size_t)bytes);
  array->offset = GUARD_BYTES + start * size;
  *size_of_buffer(array->data) = bytes;
  return array;
}

td_array *harness_view(const td_array *parent, int64_t start, int rank, const int64_t *shape, int stride_count,
                       const int64_t *strides) {
  CHECK_INT(stride_count, rank);
  td_array *view = test_alloc(sizeof *view);
  *view = td_array_view(parent->data, parent->dtype, rank, shape);
  view->offset = parent->offset + start * td_dtype_size(parent->dtype);
  memcpy(view->strides, strides, (size_t)rank * sizeof strides[0]);
  return view;
}

static bool is_float(td_dtype dtype) { return dtype >= TD_E4M3 && dtype <= TD_F64; }

td_array *harness_uniform(td_array *array, double low, double high) {
  for (int64_t k = td_array_elements(array); k-- > 0;)
    set_element(array, k,
                is_float(array->dtype) ? test_random_uniform(low, high)
                                       : (double)test_random_int((int64_t)low, (int64_t)high));
  return array;
}

td_array *harness_normal(td_array *array) {
  for (int64_t k = td_array_elements(array); k-- > 0;) {
    double radius = sqrt(-2 * log(test_random_uniform(0x1p-40, 1)));
    set_element(array, k, radius * cos(test_random_uniform(0, 2 * M_PI)));
  }
  return array;
}

td_array *harness_ramp(td_array *array, double first, double step) {
  for (int64_t k = td_array_elements(array); k-- > 0;) set_element(array, k, first + (double)k * step);
  return array;
}

td_array *harness_values(td_array *array, size_t count, const double *values) {
  CHECK_INT(td_array_elements(array), count);
  for (size_t k = 0; k < count; k++) set_element(array, (int64_t)k, values[k]);
  return array;
}

double *harness_doubles(const td_array *array) {
  int64_t count = td_array_elements(array);
  double *values = test_alloc((size_t)(count + 1) * sizeof *values);
  for (int64_t k = 0; k < count; k++) values[k] = get_element(array, k);
  return values;
}

double harness_at(const td_array *array, int count, const int64_t *index) {
  CHECK(count >= array->rank);
  int64_t k = 0;
  for (int d = 0; d < array->rank; d++) {
    int64_t i = array->shape[d] == 1 ? 0 : index[count - array->rank + d];
    CHECK_MSG(i >= 0 && i < array->shape[d], "the test itself reads index %" PRId64 " of axis %d", i, d);
    k = k * array->shape[d] + i;
  }
  return get_element(array, k);
}

double harness_broadcast_at(const td_array *array, const td_array *result, int64_t k) {
  int64_t index[TD_MAX_RANK] = {0};
  for (int d = result->rank - 1; d >= 0; k /= result->shape[d--]) index[d] = k % result->shape[d];
  return harness_at(array, result->rank, index);
}

double harness_rounded(td_dtype dtype, double value) {
  if (dtype == TD_F32) return (float)value;
  if (!is_float(dtype) || dtype == TD_F64) return value;
  return narrow_to_double(narrow_format_of(dtype), narrow_from_double(narrow_format_of(dtype), value));
}

double harness_half_step(td_dtype dtype, double value) {
  if (!is_float(dtype) || !isfinite(value)) return 0;
  if (dtype == TD_F64 || dtype == TD_F32) return fabs(value) * (dtype == TD_F64 ? 0x1p-53 : 0x1p-24) + 0x1p-150;
  narrow_format format = narrow_format_of(dtype);
  return fmax(ldexp(fabs(value), -format.fraction_bits - 1), narrow_to_double(format, 1) / 2);
}

/* Calls */

typedef struct buffer {
  const char *name;
  td_array host, device; /* its bytes */
  char *before;
} buffer;

typedef struct buffers {
  int count;
  buffer list[MAX_ARGS];
} buffers;

static void free_buffers(void *pointer) {
  for (buffers *all = pointer; all->count > 0;) {
    buffer *last = &all->list[--all->count];
    td_array_free(&last->device);
    free(last->before);
  }
}

static buffer *buffer_of(buffers *all, const char *name, const td_array *array) {
  for (int i = 0; i < all->count; i++)
    if (all->list[i].host.data == array->data) return &all->list[i];
  buffer *made = &all->list[all->count++];
  int64_t bytes = *size_of_buffer(array->data);
  *made = (buffer){name, td_array_of(array->data, TD_U8, bytes), .before = malloc((size_t)bytes)};
  CHECK(made->before);
  memcpy(made->before, array->data, (size_t)bytes);
  if (test_mode_is(IN_DEVICES)) CHECK_OK(td_array_clone(test_device(), &made->host, &made->device, ERR));
  return made;
}

static void check_the_rest_is_unchanged(td_loc at, buffers *all, td_kernel *kernel, const td_arg *args) {
  td_operand_info operands[MAX_ARGS];
  int count;
  CHECK_OK(td_kernel_operands(kernel, args, operands, MAX_ARGS, &count, ERR));
  for (const td_operand_info *operand = operands; operand < operands + count; operand++) {
    const td_array *array = &operand->array;
    if (!operand->is_output) continue;
    char *before = buffer_of(all, operand->name, array)->before;
    for (int64_t k = td_array_elements(array); k-- > 0;) {
      char *element = element_address(array, k);
      memcpy(before + (element - (char *)array->data), element, (size_t)td_dtype_size(array->dtype));
    }
  }
  for (const buffer *b = all->list; b < all->list + all->count; b++) {
    const char *after = b->host.data;
    if (memcmp(b->before, after, (size_t)b->host.shape[0]) == 0) continue;
    int64_t i = 0;
    while (b->before[i] == after[i]) i++;
    test_fail(at, "byte %" PRId64 " of the buffer of \"%s\" changed, and is in no output", i - GUARD_BYTES, b->name);
  }
}

void harness_run(td_loc at, td_kernel *kernel, const td_arg *args, const td_call_options *options) {
  buffers *all = test_alloc(sizeof *all);
  test_defer(free_buffers, all);
  td_arg placed[MAX_ARGS + 1] = {0};
  td_array views[MAX_ARGS];
  for (int i = 0; args[i].name; i++) {
    CHECK(i < MAX_ARGS);
    placed[i] = args[i];
    if (args[i].kind != TD_ARG_ARRAY) continue;
    views[i] = *args[i].value.array;
    const td_array *device = &buffer_of(all, args[i].name, &views[i])->device;
    if (device->data) views[i].data = device->data, views[i].offset += device->offset, views[i].device = device->device;
    placed[i].value.array = &views[i];
  }

  td_status status = td_call_with(kernel, placed, options, ERR);
  if (!status) status = td_synchronize(test_device(), NULL, ERR);
  if (status) test_fail(at, "the call failed: %s", test_error.message);
  for (buffer *b = all->list; b < all->list + all->count; b++)
    if (b->device.data) CHECK_OK(td_array_copy(&b->host, &b->device, ERR));
  check_the_rest_is_unchanged(at, all, kernel, args);
  free_buffers(all);
}

void harness_apply(td_loc at, td_operator *op, const td_arg *args, const td_call_options *options) {
  td_plan plan;
  if (td_operator_plan(op, args, &plan, ERR)) test_fail(at, "the operator refused: %s", test_error.message);
  harness_run(at, plan.kernel, plan.args, options);
}

void harness_expect(td_loc at, const char *name, const td_array *array, int64_t k, double wanted, double tolerance) {
  double got = get_element(array, k);
  if (got == wanted || fabs(got - wanted) <= tolerance || (isnan(got) && isnan(wanted))) return;
  const char *index = "";
  for (int d = array->rank - 1; d >= 0; k /= array->shape[d--])
    index = test_format("%s%" PRId64 "%s", d ? ", " : "", k % array->shape[d], index);
  test_fail(at, "%s[%s] is %.17g, not %.17g (within %.3g)", name, index, got, wanted, tolerance);
}

void harness_expect_values(td_loc at, const char *name, const td_array *array, size_t count, const double *values) {
  test_check_int(at, "the number of elements", td_array_elements(array), (int64_t)count);
  for (size_t k = 0; k < count; k++) harness_expect(at, name, array, (int64_t)k, values[k], 0);
}
