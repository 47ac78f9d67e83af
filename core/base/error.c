#include "core/base/error.h"

#include <stdio.h>
#include <string.h>

td_status td_fail_at_list(td_error *err, td_status status, td_loc loc, const char *kernel, const char *format,
                          va_list args) {
  if (!err) return status;
  /* Written aside first, since the arguments may quote the message that this one replaces. */
  char message[sizeof err->message];
  int length = 0;
  if (loc.file) length += snprintf(message, sizeof message, "%.300s:%d: ", loc.file, loc.line);
  if (kernel) length += snprintf(message + length, sizeof message - (size_t)length, "kernel \"%.100s\": ", kernel);
  vsnprintf(message + length, sizeof message - (size_t)length, format, args);
  memcpy(err->message, message, strlen(message) + 1);
  return err->status = status;
}

td_status td_fail_at(td_error *err, td_status status, td_loc loc, const char *kernel, const char *format, ...) {
  va_list args;
  va_start(args, format);
  td_fail_at_list(err, status, loc, kernel, format, args);
  va_end(args);
  return status;
}

td_status td_fail(td_error *err, td_status status, const char *format, ...) {
  va_list args;
  va_start(args, format);
  td_fail_at_list(err, status, (td_loc){0}, NULL, format, args);
  va_end(args);
  return status;
}

td_status td_out_of_memory(td_error *err) { return td_fail(err, TD_ERR_MEMORY, "out of host memory"); }
