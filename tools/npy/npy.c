/* A .npy file is a magic string, a version, the header's length, the header, and the elements. */
#include "tandem/npy.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "core/base/error.h"
#include "core/base/file.h"
#include "core/base/guard.h"
#include "tandem/call.h"
#include "tools/npy/header.h"

static const char magic[] = "\x93NUMPY";
enum { MAGIC_BYTES = sizeof magic - 1, MAX_HEADER_BYTES = 1 << 16, DATA_ALIGNMENT = 64 };

typedef struct source {
  FILE *stream;
  const char *name;
  int64_t left; /* bytes not yet read, or -1 for a pipe */
} source;

static td_status cut_short(const source *from, const char *part, int64_t needed, int64_t found, td_error *err) {
  return td_fail(err, TD_ERR_FILE,
                 "%s is cut short: its %s should take %" PRId64 " bytes, but only %" PRId64 " are left", from->name,
                 part, needed, found);
}

static td_status read_part(source *from, const char *part, void *to, size_t bytes, td_error *err) {
  size_t found = bytes ? fread(to, 1, bytes, from->stream) : 0;
  if (ferror(from->stream)) return td_file_error(err, "read", from->name);
  if (found < bytes) return cut_short(from, part, (int64_t)bytes, (int64_t)found, err);
  if (from->left >= 0) from->left -= (int64_t)bytes;
  return TD_OK;
}

static td_status read_header_length(source *from, size_t *length, td_error *err) {
  unsigned char start[MAGIC_BYTES + 2] = {0}, digits[4] = {0};
  td_status status = read_part(from, "signature", start, sizeof start, err);
  if (ferror(from->stream)) return status;
  if (!memcmp(start, "PK\3\4", 4))
    return td_fail(err, TD_ERR_FILE, "%s is a zip archive such as .npz; unzip it and use a .npy inside", from->name);
  if (memcmp(start, magic, MAGIC_BYTES) != 0)
    return td_fail(err, TD_ERR_FILE, "%s is not a .npy file: it does not start with \\x93NUMPY", from->name);
  if (status != TD_OK) return status;

  int major = start[MAGIC_BYTES], minor = start[MAGIC_BYTES + 1];
  if (major < 1 || major > 3 || minor != 0)
    return td_fail(err, TD_ERR_FILE, "%s has format version %d.%d; tandem reads 1.0, 2.0 and 3.0", from->name, major,
                   minor);
  TD_TRY(read_part(from, "header's length", digits, major == 1 ? 2 : 4, err));
  *length = digits[0] | digits[1] << 8 | digits[2] << 16 | (size_t)digits[3] << 24;
  if (*length > MAX_HEADER_BYTES)
    return td_fail(err, TD_ERR_FILE, "%s claims a header of %zu bytes; that of an array of numbers is under %d",
                   from->name, *length, MAX_HEADER_BYTES);
  return TD_OK;
}

static td_status read_header(source *from, td_npy_header *header, td_error *err) {
  TD_TEMPORARY_ARENA(arena, err);
  size_t length = 0;
  TD_TRY(read_header_length(from, &length, err));
  char *text = TD_NEW(arena, char, length + 1);
  TD_TRY(read_part(from, "header", text, length, err));
  return td_npy_header_parse(text, from->name, header, err);
}

/* -1 if the strides would overflow, which they can for an empty array too. */
static int64_t data_bytes(const td_npy_header *header) {
  int64_t bytes = td_dtype_size(header->dtype);
  bool is_empty = false;
  for (int axis = 0; axis < header->rank; axis++) {
    if (header->shape[axis] == 0) is_empty = true;
    else if (__builtin_mul_overflow(bytes, header->shape[axis], &bytes)) return -1;
  }
  return is_empty ? 0 : bytes;
}

static void make_native(const td_npy_header *header, unsigned char *data, int64_t bytes) {
  int size = td_dtype_size(header->dtype);
  if (header->dtype == TD_BOOL)
    for (int64_t at = 0; at < bytes; at++) data[at] = data[at] != 0;
  for (int64_t at = 0; header->is_swapped && at < bytes; at += size) {
    for (int64_t low = at, high = at + size - 1; low < high; low++, high--) {
      unsigned char byte = data[low];
      data[low] = data[high];
      data[high] = byte;
    }
  }
}

/* Replaces an array whose memory is in fact column-major. */
static td_status make_row_major(td_array *array, td_error *err) {
  td_array as_stored = *array, reordered = {0};
  for (int axis = 0; axis < array->rank; axis++)
    as_stored.strides[axis] = axis ? as_stored.strides[axis - 1] * array->shape[axis - 1] : 1;
  td_status status = td_array_clone(NULL, &as_stored, &reordered, err);
  td_array_free(array);
  *array = reordered;
  return status;
}

static td_status read_array(source *from, td_array *array, td_error *err) {
  td_npy_header header = {0};
  TD_TRY(read_header(from, &header, err));
  int64_t bytes = data_bytes(&header);
  if (bytes < 0) return td_fail(err, TD_ERR_FILE, "%s claims a shape of 2^63 bytes or more", from->name);
  if (from->left >= 0 && bytes > from->left) return cut_short(from, "data", bytes, from->left, err);

  td_status status = td_array_alloc(NULL, header.dtype, header.rank, header.shape, array, err);
  if (status == TD_OK) status = read_part(from, "data", array->data, (size_t)bytes, err);
  if (status == TD_OK) make_native(&header, array->data, bytes);
  if (status == TD_OK && header.is_fortran && header.rank > 1) status = make_row_major(array, err);
  if (status != TD_OK) td_array_free(array);
  return status;
}

td_status td_npy_load(const char *path, td_array *array, td_error *err) {
  if (!path || !array) return td_fail(err, TD_ERR_ARGUMENT, "td_npy_load needs a path and an array to fill in");
  *array = (td_array){0};
  source from = {fopen(path, "rbe"), path, -1};
  if (!from.stream) return td_file_error(err, "read", path);
  struct stat info;
  if (fstat(fileno(from.stream), &info) == 0 && S_ISREG(info.st_mode)) from.left = info.st_size;
  td_status status = read_array(&from, array, err);
  fclose(from.stream);
  return status;
}

td_status td_npy_parse(const void *bytes, size_t size, td_array *array, td_error *err) {
  if ((!bytes && size) || !array)
    return td_fail(err, TD_ERR_ARGUMENT, "td_npy_parse needs bytes and an array to fill in");
  *array = (td_array){0};
  source from = {fmemopen((void *)(size ? bytes : ""), size, "rb"), "the buffer", (int64_t)size};
  if (!from.stream) return td_out_of_memory(err);
  td_status status = read_array(&from, array, err);
  fclose(from.stream);
  return status;
}

static void write_header(FILE *stream, const td_array *array) {
  char text[TD_NPY_HEADER_ROOM];
  int before = MAGIC_BYTES + 4, printed = td_npy_header_print(array, text);
  int length = (before + printed + DATA_ALIGNMENT) / DATA_ALIGNMENT * DATA_ALIGNMENT - before;
  fprintf(stream, "%s%c%c%c%c%-*s\n", magic, 1, 0, length & 0xff, length >> 8, length - 1, text);
}

static bool is_dense_on_host(const td_array *array) {
  if (array->device || !array->data || !td_dtype_size(array->dtype) || array->rank < 0 || array->rank > TD_MAX_RANK)
    return false;
  int64_t stride = 1;
  for (int axis = array->rank - 1; axis >= 0; axis--)
    if (array->shape[axis] < 0 || array->strides[axis] != stride ||
        __builtin_mul_overflow(stride, array->shape[axis], &stride))
      return false;
  return true;
}

static td_status save_dense(const char *path, const td_array *array, td_error *err) {
  td_file file;
  TD_TRY(td_file_begin(&file, path, 0666, err));
  write_header(file.stream, array);
  size_t count = (size_t)td_array_elements(array);
  if (count) fwrite((const char *)array->data + array->offset, (size_t)td_dtype_size(array->dtype), count, file.stream);
  return td_file_commit(&file, err);
}

td_status td_npy_save(const char *path, const td_array *array, td_error *err) {
  if (!path || !array) return td_fail(err, TD_ERR_ARGUMENT, "td_npy_save needs a path and an array");
  if (is_dense_on_host(array)) return save_dense(path, array, err);
  td_array dense = {0};
  td_status status = td_array_clone(NULL, array, &dense, err);
  if (status == TD_OK) status = save_dense(path, &dense, err);
  td_array_free(&dense);
  return status;
}
