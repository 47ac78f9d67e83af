/* A kernel as a pair of C files that need neither tandem nor a GPU compiler. docs/export.md is the manual. */
#ifndef TANDEM_EXPORT_H
#define TANDEM_EXPORT_H

#include "tandem/call.h"

typedef struct td_export_options {
  size_t size TD_ZERO;      /* of this struct; the macro sets it */
  const char *name TD_ZERO; /* of the C function; default: the last part of the path */
  /* CUDA targets with commas between them. Default: those of sm_80, sm_90a, sm_100 and sm_120 that NVRTC has. */
  const char *targets TD_ZERO;
  const char *tuning TD_ZERO;          /* a tuning file, whose fastest configs then serve their buckets; default none */
  const td_call_options *call TD_ZERO; /* the generator's options */
  td_error *warning TD_ZERO; /* receives which default targets were left out; its status is TD_OK if none was */
} td_export_options;

/* Writes PATH.h and PATH.c, for the trace that these arguments give. The function there takes any sizes, strides and
   scalars that the trace does, and is fastest on arrays laid out like those in `args`, which need no data. It needs
   NVRTC, and no GPU. A file that is there already is replaced only if it is an export. */
TD_API td_status td_export_with(td_kernel *kernel, const td_arg *args, const char *path,
                                const td_export_options *options, td_error *err);
/* td_export(kernel, args, "generated/gemm", &err, .targets = "sm_90a") */
#define td_export(kernel, args, path, ...)                                                               \
  td_export_with(kernel, TD_ARG_LIST_(args), path, TD_OPTIONS(td_export_options, TD_REST_(__VA_ARGS__)), \
                 TD_FIRST_(__VA_ARGS__))

#endif
