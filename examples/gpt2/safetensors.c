#include "examples/gpt2/safetensors.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "examples/support.h"

safetensors safetensors_open(const char *path) {
  int descriptor = open(path, O_RDONLY);
  struct stat status;
  if (descriptor < 0 || fstat(descriptor, &status) != 0) stop("%s: %s", path, strerror(errno));
  safetensors file = {.path = path, .size = (size_t)status.st_size};
  uint64_t length;
  if (read(descriptor, &length, sizeof length) != sizeof length || length > file.size - sizeof length)
    stop("%s is cut short, or is no safetensors file", path);
  file.data_start = sizeof length + length;
  file.bytes = mmap(NULL, file.size, PROT_READ, MAP_PRIVATE, descriptor, 0);
  if (file.bytes == MAP_FAILED) stop("%s: %s", path, strerror(errno));
  close(descriptor);
  json_error_t why;
  if (!(file.header = json_loadb(file.bytes + sizeof length, length, 0, &why)))
    stop("%s: its header: %s", path, why.text);
  return file;
}

void safetensors_close(safetensors *file) {
  munmap(file->bytes, file->size);
  json_decref(file->header);
}

/* A list of numbers that are not negative. Returns its length, or -1. */
static int read_list(const json_t *list, size_t capacity, int64_t *values) {
  if (!json_is_array(list) || json_array_size(list) > capacity) return -1;
  for (size_t i = 0; i < json_array_size(list); i++)
    if (!json_is_integer(json_array_get(list, i)) || (values[i] = json_integer_value(json_array_get(list, i))) < 0)
      return -1;
  return (int)json_array_size(list);
}

static td_dtype read_dtype(const char *name) {
  if (!name) return TD_NO_DTYPE;
  return !strcmp(name, "F32") ? TD_F32 : !strcmp(name, "F16") ? TD_F16 : !strcmp(name, "BF16") ? TD_BF16 : TD_NO_DTYPE;
}

bool safetensors_find(const safetensors *file, const char *name, td_array *array) {
  char prefixed[160];
  snprintf(prefixed, sizeof prefixed, "transformer.%s", name);
  const json_t *entry = json_object_get(file->header, name);
  if (!entry && !(entry = json_object_get(file->header, prefixed))) return false;

  int64_t shape[TD_MAX_RANK], range[2];
  td_dtype dtype = read_dtype(json_string_value(json_object_get(entry, "dtype")));
  int rank = read_list(json_object_get(entry, "shape"), TD_MAX_RANK, shape);
  if (!dtype || rank < 0 || read_list(json_object_get(entry, "data_offsets"), 2, range) != 2)
    stop("%s: \"%s\" is not described as an array of F32, F16 or BF16", file->path, name);
  double bytes = td_dtype_size(dtype);
  for (int d = 0; d < rank; d++) bytes *= (double)shape[d];
  if ((size_t)range[1] > file->size - file->data_start || bytes != (double)(range[1] - range[0]))
    stop("%s: the data of \"%s\" is cut short, or is not the size of its shape", file->path, name);
  *array = td_array_view(file->bytes + file->data_start + range[0], dtype, rank, shape);
  return true;
}
