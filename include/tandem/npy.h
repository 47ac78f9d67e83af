/* NumPy's .npy files.

   NumPy has no bf16 or 8-bit floats. They are written as a structure of one field that is named after the dtype and
   holds its bits: [('bf16', '<u2')], [('e4m3', '|u1')] or [('e5m2', '|u1')]. NumPy loads that as it is, and
   `array.view(ml_dtypes.bfloat16)` gives the numbers. What NumPy saves from ml_dtypes is read too, as far as it says
   what it holds: '<V2' as bf16, and '<f1' as e5m2. */
#ifndef TANDEM_NPY_H
#define TANDEM_NPY_H

#include "tandem/base.h"

/* Reads versions 1 to 3, in either byte order and in C or Fortran order, into a new dense row-major host array, which
   the caller frees with td_array_free. On failure `*array` is zeroed. `path` may be a pipe. */
TD_API td_status td_npy_load(const char *path, td_array *array, td_error *err);
/* The same from the bytes of a file. */
TD_API td_status td_npy_parse(const void *bytes, size_t size, td_array *array, td_error *err);
/* Writes an array with any strides, on any device. A file at `path` is replaced only by a complete one. */
TD_API td_status td_npy_save(const char *path, const td_array *array, td_error *err);

#endif
