#include "runtime/array.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "core/base/error.h"
#include "core/overlap.h"

const char *td_array_memory_flaw(const td_array *array) {
  const char *flaw = td_array_flaw(array);
  if (flaw) return flaw;
  uint64_t start = td_array_origin(array, td_memory_is_handle(array->device));
  if (array->data && !(start & (uint64_t)(td_dtype_size(array->dtype) - 1))) return NULL;
  if (!td_array_elements(array)) return NULL;
  return array->data ? "starts at an address that is no multiple of its element's size" : "has elements but no data";
}

td_status td_memory_alloc(td_device *device, int64_t bytes, void **data, td_error *err) {
  *data = NULL;
  if (!bytes) return TD_OK;
  if (device) return device->driver->alloc(device, bytes, data, err);
  if (!posix_memalign(data, TD_MEMORY_ALIGNMENT, (size_t)bytes)) return TD_OK;
  *data = NULL;
  return td_fail(err, TD_ERR_MEMORY, "out of memory: the host cannot give %" PRId64 " bytes", bytes);
}

void td_memory_free(td_device *device, void *data) {
  if (!device) free(data);
  else if (data) device->driver->free(device, data);
}

td_status td_memory_borrow(td_device *device, void *stream, int64_t bytes, void **data, td_error *err) {
  if (device && device->driver->borrow) return device->driver->borrow(device, stream, bytes, data, err);
  return td_memory_alloc(device, bytes, data, err);
}

void td_memory_give_back(td_device *device, void *stream, void *data) {
  if (device && device->driver->give_back) device->driver->give_back(device, stream, data);
  else td_memory_free(device, data);
}

td_status td_array_alloc(td_device *device, td_dtype dtype, int rank, const int64_t *shape, td_array *array,
                         td_error *err) {
  td_array made = td_array_view(NULL, dtype, rank, shape);
  *array = (td_array){0};
  const char *flaw = td_array_flaw(&made);
  if (flaw) return td_fail(err, TD_ERR_ARGUMENT, "td_array_alloc: the array %s", flaw);
  made.device = device && device->driver ? device : NULL;
  TD_TRY(td_memory_alloc(made.device, td_array_elements(&made) * td_dtype_size(dtype), &made.data, err));
  *array = made;
  return TD_OK;
}

td_status td_array_clone(td_device *device, const td_array *from, td_array *array, td_error *err) {
  td_array made;
  td_status status = td_array_alloc(device, from->dtype, from->rank, from->shape, &made, err);
  if (!status && (status = td_array_copy(&made, from, err))) td_array_free(&made);
  if (!status || array != from) *array = made;
  return status;
}

void td_array_free(td_array *array) {
  if (!array) return;
  td_memory_free(td_array_device(array), array->data);
  *array = (td_array){0};
}

/* Moves the whole span of `from` over that of `to`, which has the same layout. */
static td_status move_span(const td_array *to, const td_array *from, void *stream, td_error *err) {
  td_span span = td_array_span(to);
  int64_t bytes = span.high - span.low;
  td_pointer target = {to->data, span.low}, source = {from->data, td_array_span(from).low};
  td_device *to_device = td_array_device(to), *from_device = td_array_device(from);
  if (to_device && from_device) {
    TD_TRY(to_device->driver->copy(to_device, stream, target, source, bytes, err));
    return td_synchronize(to_device, stream, err);
  }
  if (to_device)
    return to_device->driver->upload(to_device, stream, target, (char *)source.data + source.offset, bytes, err);
  return from_device->driver->download(from_device, stream, (char *)target.data + target.offset, source, bytes, err);
}

/* Host memory with the layout of a device's array; with the bytes of its span too, if `filled`. */
static td_status mirror(const td_array *array, bool filled, void *stream, td_array *image, td_error *err) {
  td_span span = td_array_span(array);
  *image = *array;
  image->device = NULL;
  image->offset -= span.low;
  TD_TRY(td_memory_alloc(NULL, span.high - span.low, &image->data, err));
  return filled ? move_span(image, array, stream, err) : TD_OK;
}

td_status td_array_move(const td_array *to, const td_array *from, void *stream, td_error *err) {
  if (!td_array_elements(to)) return TD_OK;
  td_device *to_device = td_array_device(to), *from_device = td_array_device(from);
  bool one_device = !to_device != !from_device || (to_device && to_device == from_device);
  if (one_device && td_same_layout(to, from) && td_array_is_compact(to)) return move_span(to, from, stream, err);

  td_array to_image = {0}, from_image = {0};
  td_status status = from_device ? mirror(from, true, stream, &from_image, err) : TD_OK;
  if (!status && to_device) status = mirror(to, !td_array_is_compact(to), stream, &to_image, err);
  if (!status) td_copy_elements(to_device ? &to_image : to, from_device ? &from_image : from);
  if (!status && to_device) status = move_span(to, &to_image, stream, err);
  free(to_image.data);
  free(from_image.data);
  return status;
}

td_status td_array_snapshot(const td_array *from, void *stream, td_array *copy, td_error *err) {
  td_device *device = td_array_device(from);
  td_footprint place = td_footprint_of(from, td_memory_is_handle(device));
  int64_t low = td_array_span(from).low, bytes = (int64_t)(place.end - place.begin);
  int64_t lead = (int64_t)(place.begin % TD_MEMORY_ALIGNMENT);
  void *data;
  TD_TRY(td_memory_borrow(device, stream, lead + bytes, &data, err));
  td_status status = TD_OK;
  if (device)
    status = device->driver->copy(device, stream, (td_pointer){data, lead}, (td_pointer){from->data, low}, bytes, err);
  else memcpy((char *)data + lead, (char *)from->data + low, (size_t)bytes);
  if (status) td_memory_give_back(device, stream, data);
  *copy = *from;
  copy->data = data;
  copy->offset += lead - low;
  return status;
}

td_status td_array_zero(const td_array *array, void *stream, td_error *err) {
  td_device *device = td_array_device(array);
  td_span span = td_array_span(array);
  td_pointer start = {array->data, span.low};
  int64_t bytes = span.high - span.low;
  if (!bytes) return TD_OK;
  if (device) return device->driver->zero(device, stream, start, bytes, err);
  memset((char *)start.data + start.offset, 0, (size_t)bytes);
  return TD_OK;
}

td_status td_array_copy(const td_array *to, const td_array *from, td_error *err) {
  const char *flaw = td_array_memory_flaw(to);
  if (flaw) return td_fail(err, TD_ERR_ARGUMENT, "td_array_copy: the destination %s", flaw);
  if ((flaw = td_array_memory_flaw(from))) return td_fail(err, TD_ERR_ARGUMENT, "td_array_copy: the source %s", flaw);
  if (to->dtype != from->dtype || !td_same_extents(to, from))
    return td_fail(err, TD_ERR_ARGUMENT,
                   "td_array_copy: the destination is %s%s but the source is %s%s; they must match",
                   td_dtype_name(to->dtype), td_array_shape_text(to).text, td_dtype_name(from->dtype),
                   td_array_shape_text(from).text);
  if (td_overlaps_itself(to))
    return td_fail(err, TD_ERR_ARGUMENT, "td_array_copy: elements of the destination overlap each other");
  td_device *device = td_array_device(to);
  bool overlaps = device == td_array_device(from) && td_arrays_overlap(to, from, td_memory_is_handle(device));
  td_array between = {0};
  td_status status = overlaps ? td_array_clone(device, from, &between, err) : TD_OK;
  if (!status) status = td_array_move(to, overlaps ? &between : from, NULL, err);
  td_array_free(&between);
  return status;
}
