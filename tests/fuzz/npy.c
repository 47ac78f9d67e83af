/* Any bytes give an array that survives being saved and loaded, or an error with a message. */
#include "tandem/npy.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "tandem/call.h"

static bool survives_a_round_trip(const td_array *array) {
  char path[64];
  snprintf(path, sizeof path, "build/fuzz/npy-%ld.npy", (long)getpid());
  td_array again;
  if (td_npy_save(path, array, NULL) != TD_OK || td_npy_load(path, &again, NULL) != TD_OK) return false;
  remove(path);
  size_t bytes = (size_t)td_array_elements(array) * (size_t)td_dtype_size(array->dtype);
  bool same = again.dtype == array->dtype && again.rank == array->rank &&
              !memcmp(again.shape, array->shape, (size_t)array->rank * sizeof(int64_t)) &&
              (bytes == 0 || !memcmp(again.data, array->data, bytes));
  td_array_free(&again);
  return same;
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size) {
  td_array array;
  td_error err = {0};
  td_status status = td_npy_parse(bytes, size, &array, &err);
  if (status == TD_OK ? !survives_a_round_trip(&array) : err.status != status || !err.message[0] || array.data) abort();
  td_array_free(&array);
  return 0;
}
