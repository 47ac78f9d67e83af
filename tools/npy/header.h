/* The header of a .npy file: a Python dictionary that gives the dtype, the order and the shape. */
#ifndef TD_TOOLS_NPY_HEADER_H
#define TD_TOOLS_NPY_HEADER_H

#include "tandem/base.h"

typedef struct td_npy_header {
  td_dtype dtype;
  bool is_swapped; /* the file's byte order is not this machine's */
  bool is_fortran;
  int rank;
  int64_t shape[TD_MAX_RANK];
} td_npy_header;

/* `text` ends with a NUL. `name` starts each message. */
td_status td_npy_header_parse(const char *text, const char *name, td_npy_header *header, td_error *err);

enum { TD_NPY_HEADER_ROOM = 320 };
/* Writes the dictionary for a row-major array in this machine's byte order, and returns its length. */
int td_npy_header_print(const td_array *array, char text[TD_NPY_HEADER_ROOM]);

#endif
