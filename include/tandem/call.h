/* Running kernels: devices, arrays on them, kernels, arguments and calls. docs/production.md is the manual. */
#ifndef TANDEM_CALL_H
#define TANDEM_CALL_H

#include "tandem/base.h"

/* Devices */

typedef enum td_device_kind {
  TD_DEVICE_INTERP,
  TD_DEVICE_CHECKED,
  TD_DEVICE_CUDA,
  TD_DEVICE_OPENCL,
  TD_DEVICE_SIM
} td_device_kind;

/* It lasts as long as the process. */
typedef struct td_device_info {
  td_device_kind kind;
  int ordinal;          /* the N of "cuda:N" */
  const char *mode;     /* "interp", "checked", "cuda:0", "opencl:1" */
  const char *name;     /* as its maker calls it */
  const char *target;   /* "sm_90a", "opencl" and so on; NULL for the interpreter */
  const char *limits;   /* what it cannot give a defined result for, in words; NULL if nothing */
  int64_t memory_bytes; /* 0 for the interpreter */
  int units;            /* multiprocessors, compute units or host threads */
  bool is_gpu;
} td_device_info;

/* `mode` is "interp", "checked", "cuda", "cuda:N", "opencl" or "opencl:N". NULL stands for the environment's
   TANDEM_MODE, else the first CUDA GPU, else "interp". A device that was asked for by name and is absent gives
   TD_ERR_NO_DEVICE, never another device. One mode always gives one handle, which needs no closing.
   "sim:TARGET", such as "sim:sm_90a", runs a CUDA target's generated code on the CPU; it is never a default, and
   td_device_at does not list it. */
TD_API td_status td_device_open(const char *mode, td_device **device, td_error *err);
/* Device `index` of all that can be opened here, the interpreter's two first; NULL past the last. */
TD_API td_device *td_device_at(int index);
/* NULL for NULL. */
TD_API const td_device_info *td_device_describe(const td_device *device);
/* The device's CUcontext (its primary one) or cl_context, for making streams and memory; NULL for the interpreter. */
TD_API td_status td_device_context(td_device *device, void **context, td_error *err);
/* Waits for the work queued on a stream (see td_call_options), and reports a failure of that work. The interpreter,
   or a NULL device, has none. */
TD_API td_status td_synchronize(td_device *device, void *stream, td_error *err);

/* Arrays. To wrap device memory or to make a strided view, fill in or change the fields of a td_array. */

/* A dense row-major view of host memory. A rank outside 0 to TD_MAX_RANK gives a view that every call refuses. */
TD_API td_array td_array_view(void *data, td_dtype dtype, int rank, const int64_t *shape);
/* The same with its extents listed, one at least: `td_array_of(data, TD_F32, rows, columns)`. */
#define td_array_of(data, dtype, ...) td_array_view(data, dtype, TD_SHAPE(__VA_ARGS__))
/* A dense row-major array, not initialised, on `device`; on the host if that is NULL or the interpreter.
   TD_SHAPE(rows, columns) can stand for the rank and the shape. On failure `*array` is zeroed. */
TD_API td_status td_array_alloc(td_device *device, td_dtype dtype, int rank, const int64_t *shape, td_array *array,
                                td_error *err);
/* The same, with the dtype, the shape and the elements of `from`. */
TD_API td_status td_array_clone(td_device *device, const td_array *from, td_array *array, td_error *err);
/* Frees an array that the library allocated, and zeroes `*array`. NULL or a zeroed array is left alone. */
TD_API void td_array_free(td_array *array);
/* Copies between arrays of one dtype and shape, with any strides and on any devices; they may overlap. It runs after
   the work on their default streams, and returns when it is done. No byte outside the elements of `to` changes; but on
   a device the gaps between them are read and written back, so nothing else may write there meanwhile. */
TD_API td_status td_array_copy(const td_array *to, const td_array *from, td_error *err);
/* The product of its extents. */
TD_API int64_t td_array_elements(const td_array *array);

/* Kernels */

/* A body with all that has been traced and compiled from it. Threads may share one. */
typedef struct td_kernel td_kernel;

typedef struct td_kernel_desc {
  size_t size TD_ZERO;      /* of this struct; td_kernel_new sets it */
  td_body_fn *body TD_ZERO; /* required; it runs to trace, never at a warm call */
  const char *name TD_ZERO; /* in errors and profiles; copied; default "kernel" */
  const void *user TD_ZERO; /* for the body to read with td_user; it must outlive the kernel, unchanged */
} td_kernel_desc;

/* On failure *kernel is NULL. Nothing is traced until the first call. */
TD_API td_status td_kernel_create(const td_kernel_desc *desc, td_kernel **kernel, td_error *err);
/* td_kernel_new(body, &kernel, &err, .name = "gemm") */
#define td_kernel_new(function, kernel, ...)                                                      \
  td_kernel_create(TD_OPTIONS(td_kernel_desc, .body = (function), TD_REST_(__VA_ARGS__)), kernel, \
                   TD_FIRST_(__VA_ARGS__))
/* No call may be in progress. Its code stays loaded while queued work or a CUDA graph needs it. NULL is allowed. */
TD_API void td_kernel_free(td_kernel *kernel);

/* The process's one kernel for this body and `user`: made at first use, found without a lock after that, and never to
   be freed by the caller. NULL if memory ran out, which every function that takes a kernel reports as TD_ERR_MEMORY. */
TD_API td_kernel *td_kernel_shared(td_body_fn *body, const char *name, const void *user);
/* The same, named after its body: `td_call(td_kernel_of(gemm), args, &err)`. */
#define td_kernel_of(body) td_kernel_shared(body, #body, NULL)

/* A kernel from its text form, which holds one trace, for td_kernel_free. `file` names the text in errors, and may be
   NULL. On failure *kernel is NULL. */
TD_API td_status td_kernel_parse(const char *text, size_t length, const char *file, td_kernel **kernel, td_error *err);
/* The same from a .td file. */
TD_API td_status td_kernel_load(const char *path, td_kernel **kernel, td_error *err);

/* Arguments */

typedef enum td_arg_kind { TD_ARG_ARRAY, TD_ARG_NEW_ARRAY, TD_ARG_INT, TD_ARG_UINT, TD_ARG_FLOAT } td_arg_kind;

/* A value for the operand, scalar, size or compile-time parameter of that name. A list ends with a NULL name;
   a kernel that takes nothing may be given NULL for one. */
typedef struct td_arg {
  const char *name;
  td_arg_kind kind;
  union {
    const td_array *array;
    td_array *new_array;
    int64_t i;
    uint64_t u;
    double f;
  } value;
} td_arg;

#define TD_DEFINE_BIND(function, type, KIND, field)             \
  static inline td_arg function(const char *name, type value) { \
    td_arg arg = {name, KIND, {NULL}};                          \
    arg.value.field = value;                                    \
    return arg;                                                 \
  }
/* td_bind picks among these four. */
TD_DEFINE_BIND(td_bind_array, const td_array *, TD_ARG_ARRAY, array)
TD_DEFINE_BIND(td_bind_int, int64_t, TD_ARG_INT, i)
TD_DEFINE_BIND(td_bind_uint, uint64_t, TD_ARG_UINT, u)
TD_DEFINE_BIND(td_bind_float, double, TD_ARG_FLOAT, f)
/* An output that the call allocates, where its other arrays are. It starts as zeros, at no cost if the kernel provably
   writes all of it. If the call succeeds, `*value` is for td_array_free. */
TD_DEFINE_BIND(td_bind_new, td_array *, TD_ARG_NEW_ARRAY, new_array)
#undef TD_DEFINE_BIND

/* td_bind(name, value) takes a pointer to a td_array, or a number. td_args(td_bind(...), ...) is a list that lives to
   the end of the enclosing block. In C++, pass it straight to a macro or keep it as `auto args = td_args(...)`. */
#ifndef __cplusplus
// clang-format off
#define td_bind(name, value)                                                                        \
  _Generic((value), td_array *: td_bind_array, const td_array *: td_bind_array,                     \
           unsigned long: td_bind_uint, unsigned long long: td_bind_uint,                           \
           default: TD_IF_FLOAT_(value, td_bind_float, td_bind_int))(name, value)
// clang-format on
#define td_args(...) ((const td_arg[]){__VA_ARGS__, {NULL, TD_ARG_ARRAY, {NULL}}})
#define TD_ARG_LIST_(args) (args)
#else
extern "C++" {
inline td_arg td_bind(const char *name, const td_array *value) { return td_bind_array(name, value); }
template <class Number>
requires requires(Number n) { n *n; }
td_arg td_bind(const char *name, Number value) {
  if constexpr (requires { value % 2; }) {
    return Number(-1) > Number(0) ? td_bind_uint(name, uint64_t(value)) : td_bind_int(name, int64_t(value));
  } else {
    return td_bind_float(name, double(value));
  }
}
template <size_t count> struct td_arg_array_ {
  td_arg items[count + 1];
  operator const td_arg *() const & { return items; }
  operator const td_arg *() const && = delete; /* the pointer would outlive the list */
};
template <class... Args> td_arg_array_<sizeof...(Args)> td_args(Args... args) { return {{args..., td_arg{}}}; }
template <class List> const td_arg *td_arg_list_(const List &args) { return args; }
}
#define TD_ARG_LIST_(args) td_arg_list_(args)
#endif

/* Calls */

/* The fields from `warps` to `watchdog` change a kernel's speed and the order of its sums, never its meaning. Zero
   leaves each to the kernel's td_prefer, or else to the generator. The environment's TANDEM_CONFIG sets them for a
   whole process, as in "portable watchdog off=roles,pipeline". */
typedef struct td_call_options {
  size_t size TD_ZERO; /* of this struct; the macros set it */
  /* Where to run. Default: the device that holds the arrays, and for host arrays what td_device_open(NULL) gives. */
  td_device *on TD_ZERO;
  /* A CUstream or cudaStream_t of the primary context, or a cl_command_queue. Default: the device's default stream. */
  void *stream TD_ZERO;
  const char *like TD_ZERO;             /* a target, such as "sm_90a", whose order of sums the interpreter follows */
  const struct td_debug *debug TD_ZERO; /* findings, printing and stepping; see tandem/debug.h */
  int warps TD_ZERO;                    /* that compute; a power of two, or 12 for Hopper's dots of 192 rows */
  int stages TD_ZERO;                   /* of the pipeline: buffers for each copy */
  int cluster TD_ZERO;                  /* blocks that share their loads by multicast, or a long row: 1, 2, 4 or 8 */
  int split TD_ZERO;                    /* split-K: parts of a reduction axis, 1 to 1024; default: by the sizes */
  td_switch overlap TD_ZERO;            /* dependent launch: it may overlap the end of the one before it */
  /* "all", or some of "peel,promote,simplify,version,pipeline,roles,boxes" */
  const char *passes_off TD_ZERO;
  bool portable TD_ZERO; /* use neither TMA nor wgmma */
  bool watchdog TD_ZERO; /* a barrier wait that takes seconds traps */
  /* Device memory for what does not fit on the chip, dense and 16-byte aligned; td_prepare says how much helps.
     Default: the device keeps one for each stream. */
  const td_array *workspace TD_ZERO;
  int threads TD_ZERO; /* the most that the interpreter uses; default: OpenMP's */
  /* Gets each text that the kernel prints, with no newline at its end. Default: a line on stdout. */
  void (*print)(void *user, const char *text) TD_ZERO;
  void *print_user TD_ZERO;
  /* Names, up to a NULL, of dense outputs that the caller has just allocated. They start as td_bind_new's do. */
  const char *const *new_outputs TD_ZERO;
  /* A row's bits in a ready operator depend on that row alone; see docs/ops.md. In any kernel, no option or layout
     changes the order of a sum, `split` is ignored, and td_param(b, "invariant", 0) is 1. An argument or TANDEM_CONFIG
     may say "invariant" too. */
  bool invariant TD_ZERO;
} td_call_options;

/* Runs a kernel. With arrays on a device, it queues the work on the stream and returns. Host arrays given to a device
   go there and come back before it returns. A mix of the two is an error.

   An input that overlaps an output, and is not its declared alias, is read as it was before the call; the checked
   mode reports it. Outputs that overlap each other or themselves are an error. */
TD_API td_status td_call_with(td_kernel *kernel, const td_arg *args, const td_call_options *options, td_error *err);
/* td_call(kernel, args, &err, .on = gpu, .stream = stream) */
#define td_call(kernel, args, ...) td_call_with(kernel, TD_ARG_LIST_(args), TD_CALL_TAIL_(__VA_ARGS__))
#define TD_CALL_TAIL_(...) TD_OPTIONS(td_call_options, TD_REST_(__VA_ARGS__)), TD_FIRST_(__VA_ARGS__)

/* Traces, compiles and loads all that the same td_call would, so that its first run is quick, and runs nothing.
   `workspace_bytes`, which may be NULL, gets the size of the workspace that lets the call run at full speed. */
TD_API td_status td_prepare_with(td_kernel *kernel, const td_arg *args, int64_t *workspace_bytes,
                                 const td_call_options *options, td_error *err);
#define td_prepare(kernel, args, workspace_bytes, ...) \
  td_prepare_with(kernel, TD_ARG_LIST_(args), workspace_bytes, TD_CALL_TAIL_(__VA_ARGS__))

/* Looking at a kernel. These need no device and read no element, so outputs may be left out of `args` and `data` may be
   NULL. They follow no tuning, unless they say so. The caller frees each text with free(); on failure it is NULL. */

typedef struct td_operand_info {
  const char *name; /* it lives as long as the kernel */
  bool is_output;
  int alias;      /* the index of the input whose memory this output shares, or -1 */
  td_array array; /* as bound; for an output that is not, a dense array of its dtype and shape with no data */
} td_operand_info;

/* Sets `*count` to the number of operands, and describes the first `capacity`; with none, `operands` may be NULL. */
TD_API td_status td_kernel_operands(td_kernel *kernel, const td_arg *args, td_operand_info *operands, int capacity,
                                    int *count, td_error *err);
/* Writes the trace for these arguments as a .td file. The file is replaced only by a complete one. */
TD_API td_status td_kernel_save(td_kernel *kernel, const td_arg *args, const char *path, td_error *err);

/* The source for `target`: "sm_80", "sm_90a", "sm_100", "sm_120" or another "sm_N" from 80 up, "opencl" or
   "opencl-intel" ("opencl-intel8" for sub-groups of 8). "ir" gives the .td text, and "lowered" or "lowered:TARGET" the
   generator's IR (default sm_90a). "@PASS" after either gives it after that pass, and "@all" after each. */
TD_API td_status td_emit_with(td_kernel *kernel, const td_arg *args, const char *target, char **text,
                              const td_call_options *options, td_error *err);
#define td_emit(kernel, args, target, text, ...) \
  td_emit_with(kernel, TD_ARG_LIST_(args), target, text, TD_CALL_TAIL_(__VA_ARGS__))

/* Compiles for a CUDA `target` into the disk cache. It needs NVRTC (else TD_ERR_NO_DEVICE), and no GPU. */
TD_API td_status td_compile_with(td_kernel *kernel, const td_arg *args, const char *target,
                                 const td_call_options *options, td_error *err);
#define td_compile(kernel, args, target, ...) \
  td_compile_with(kernel, TD_ARG_LIST_(args), target, TD_CALL_TAIL_(__VA_ARGS__))

/* What the compiler did and why, and each slow path with the change that avoids it. A NULL `target` is that of the
   device that the call would run on, as tuned, or sm_90a for the interpreter. Registers and spills need NVRTC. */
TD_API td_status td_explain_with(td_kernel *kernel, const td_arg *args, const char *target, char **text,
                                 const td_call_options *options, td_error *err);
#define td_explain(kernel, args, target, text, ...) \
  td_explain_with(kernel, TD_ARG_LIST_(args), target, text, TD_CALL_TAIL_(__VA_ARGS__))

/* Frees the shared kernels and all that the devices hold, for leak checkers. No other thread may be in the library, and
   the caller's own kernels, operators and arrays must be freed first. Tuning files are forgotten. Device handles stay
   valid, and the library can be used on. */
TD_API void td_shutdown(void);

#endif
