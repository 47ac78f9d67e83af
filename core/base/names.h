/* Comparing the names of arguments, operands and settings. */
#ifndef TD_CORE_BASE_NAMES_H
#define TD_CORE_BASE_NAMES_H

#include "tandem/call.h"

/* Names are a few bytes long and a warm call compares many, so this beats strcmp. */
static inline bool td_same_name(const char *a, const char *b) {
  while (*a == *b && *a) a++, b++;
  return *a == *b;
}

/* The argument of that name, or NULL. `args` and `name` may be NULL. */
static inline const td_arg *td_arg_named(const td_arg *args, const char *name) {
  for (; args && name && args->name; args++)
    if (td_same_name(args->name, name)) return args;
  return NULL;
}

#endif
