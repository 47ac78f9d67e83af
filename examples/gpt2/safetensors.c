#include "examples/gpt2/safetensors.h"
#include "examples/support.h"

#include <ctype.h>
#include <errno.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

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
  file.header = calloc(length + 1, 1);
  if (file.bytes == MAP_FAILED || !file.header) stop("%s: %s", path, strerror(errno));
  close(descriptor);
  for (size_t from = sizeof length, to = 0; from < file.data_start; from++)
    if (!isspace((unsigned char)file.bytes[from])) file.header[to++] = file.bytes[from];
  return file;
}

void safetensors_close(safetensors *file) {
  munmap(file->bytes, file->size);
  free(file->header);
}

/* What follows `key` in the object that starts at `entry`, or "". */
static const char *field(const char *entry, const char *key) {
  const char *found = strstr(entry, key);
  return found && found < entry + strcspn(entry, "}") ? found + strlen(key) : "";
}

/* Reads "1,2,3]". Returns the count, or -1. */
static int read_list(const char *text, int capacity, int64_t *values) {
  int count = 0;
  for (char *end; *text != ']'; text = end + (*end == ',')) {
    if (count == capacity || !isdigit((unsigned char)*text)) return -1;
    values[count++] = strtoll(text, &end, 10);
  }
  return count;
}

static td_dtype read_dtype(const char *text) {
  if (strncmp(text, "F32\"", 4) == 0) return TD_F32;
  return strncmp(text, "F16\"", 4) == 0 ? TD_F16 : strncmp(text, "BF16\"", 5) == 0 ? TD_BF16 : TD_NO_DTYPE;
}

bool safetensors_find(const safetensors *file, const char *name, td_array *array) {
  const char *entry = NULL;
  for (int prefixed = 0; prefixed <= 1 && !entry; prefixed++) {
    char key[160];
    snprintf(key, sizeof key, "\"%s%s\":{", prefixed ? "transformer." : "", name);
    entry = strstr(file->header, key);
  }
  if (!entry) return false;

  int64_t shape[TD_MAX_RANK], range[2];
  td_dtype dtype = read_dtype(field(entry, "\"dtype\":\""));
  int rank = read_list(field(entry, "\"shape\":["), TD_MAX_RANK, shape);
  if (!dtype || rank < 0 || read_list(field(entry, "\"data_offsets\":["), 2, range) != 2)
    stop("%s: \"%s\" is not described as an array of F32, F16 or BF16", file->path, name);
  double bytes = td_dtype_size(dtype);
  for (int d = 0; d < rank; d++) bytes *= (double)shape[d];
  if ((size_t)range[1] > file->size - file->data_start || bytes != (double)(range[1] - range[0]))
    stop("%s: the data of \"%s\" is cut short, or is not the size of its shape", file->path, name);
  *array = td_array_view(file->bytes + file->data_start + range[0], dtype, rank, shape);
  return true;
}
