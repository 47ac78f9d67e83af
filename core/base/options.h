/* Reading a public struct that starts with its size, and so may come from an older or a newer header. */
#ifndef TD_CORE_BASE_OPTIONS_H
#define TD_CORE_BASE_OPTIONS_H

#include "tandem/base.h"

/* Copies `from` into a struct of `size` bytes, with zeros for the fields that it lacks; NULL lacks them all. `type`
   names it in errors. */
td_status td_read_options(void *to, size_t size, const void *from, const char *type, td_error *err);

#endif
