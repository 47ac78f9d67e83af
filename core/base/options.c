#include "core/base/options.h"

#include <string.h>

#include "core/base/error.h"

td_status td_read_options(void *to, size_t size, const void *from, const char *type, td_error *err) {
  size_t given = from ? *(const size_t *)from : 0;
  if (from && (given < sizeof given || given > 1 << 16))
    return td_fail(err, TD_ERR_ARGUMENT, "a %s has a `size` of %zu; set it to sizeof(%s)", type, given, type);
  for (size_t at = size; at < given; at++)
    if (((const char *)from)[at])
      return td_fail(err, TD_ERR_ARGUMENT, "a %s sets a field that this version of tandem lacks; update it", type);
  if (given < size) memset(to, 0, size);
  if (given) memcpy(to, from, given < size ? given : size);
  memcpy(to, &size, sizeof size);
  return TD_OK;
}
