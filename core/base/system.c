#include "core/base/system.h"

#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

const char *td_find_functions(void *library, const char *const *names, int count, void *functions) {
  for (int n = 0; n < count; n++) {
    void *function = dlsym(library, names[n]);
    if (!function) return names[n];
    memcpy((char *)functions + (size_t)n * sizeof function, (const void *)&function, sizeof function);
  }
  return NULL;
}

const char *td_environment(const char *name) {
  const char *value = getenv(name);
  return value && *value ? value : NULL;
}

double td_now(void) {
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  return (double)now.tv_sec + (double)now.tv_nsec * 1e-9;
}
