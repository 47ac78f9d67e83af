/* Errors, element types, devices and arrays: what every other header builds on. These rules hold in all of them:

   - Any function may be called from any thread. None exits, aborts, or prints unasked.
   - A pointer may be NULL only where that is said, and as a `td_error *` or the options of a function `..._with`.
   - A function keeps no pointer that it is given, unless it says so.
   - A struct that starts with `size` may gain fields, and zero is the default of each. So may one that the library
     allocates and gives out by pointer, such as a report; other structs never change. An enum may gain values.
   - A name that ends in an underscore serves the macros, and may change. */
#ifndef TANDEM_BASE_H
#define TANDEM_BASE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
#define TD_API extern "C" __attribute__((visibility("default")))
#else
#define TD_API __attribute__((visibility("default")))
#endif

/* TD_OPTIONS(type, .field = value, ...) points at such a struct, with `size` set and the other fields zero. It lives to
   the end of the block, and in C++ to the end of the statement. C++ wants fields in the order of their declaration;
   TD_ZERO there lets one be left out. TD_SHAPE(extent...) is two arguments: a count, and that many int64_t. */
#ifdef __cplusplus
extern "C++" {
template <class Type> const Type *td_address_of_(const Type &temporary) { return &temporary; }
template <size_t count> struct td_extent_array_ { int64_t items[count]; };
template <class... Extents> td_extent_array_<sizeof...(Extents)> td_extents_(Extents... n) { return {{int64_t(n)...}}; }
}
#define TD_ZERO = {}
#define TD_OPTIONS(type, ...) td_address_of_(type{.size = sizeof(type), __VA_ARGS__})
#define TD_SHAPE(...) int(sizeof(td_extents_(__VA_ARGS__)) / sizeof(int64_t)), td_extents_(__VA_ARGS__).items
#else
#define TD_ZERO
#define TD_OPTIONS(type, ...) (&(const type){.size = sizeof(type), __VA_ARGS__})
#define TD_SHAPE(...) (int)(sizeof((int64_t[]){__VA_ARGS__}) / sizeof(int64_t)), ((const int64_t[]){__VA_ARGS__})
#endif

/* Split the `&err, options...` at the end of a macro's arguments, where the options may be left out. */
#define TD_FIRST_(...) TD_FIRST_OF_(__VA_ARGS__, )
#define TD_FIRST_OF_(first, ...) first
#define TD_REST_(...) TD_REST_OF_(__VA_ARGS__, )
#define TD_REST_OF_(first, ...) __VA_ARGS__

/* One of two functions, by whether x is of any floating type, _Float16 and its like included. x is not evaluated. */
#define TD_IF_FLOAT_(x, yes, no) \
  __builtin_choose_expr(__builtin_classify_type(x) == __builtin_classify_type(0.0), yes, no)

/* The most axes that an array, a block, a tile or a grid can have. */
#define TD_MAX_RANK 8

/* What a function that can fail returns. */
typedef enum td_status {
  TD_OK = 0,
  TD_ERR_KERNEL,      /* the kernel breaks a rule of the language */
  TD_ERR_ARGUMENT,    /* an argument or option is missing, or has the wrong dtype, rank, size or device */
  TD_ERR_FILE,        /* a file cannot be read, parsed or written */
  TD_ERR_NO_DEVICE,   /* the device, its driver or its compiler is absent or too old */
  TD_ERR_UNSUPPORTED, /* the device cannot give a defined result */
  TD_ERR_DEVICE,      /* the device or its compiler reported a failure */
  TD_ERR_MEMORY,      /* out of host or device memory; the call can be tried again */
  TD_ERR_FINDING,     /* the checked mode found a fault, or an assertion in the kernel failed */
  TD_ERR_DIFFERENT,   /* two modes disagree */
  TD_ERR_CANCELLED,   /* a callback stopped the call */
  TD_ERR_INTERNAL     /* a fault in tandem itself */
} td_status;

/* Why a function failed. It is written only on failure. */
typedef struct td_error {
  td_status status;
  char message[1020]; /* starts with "file:line: " when a line of the kernel is at fault */
} td_error;

/* An option that is on or off, or else left to the kernel. */
typedef enum td_switch { TD_DEFAULT = 0, TD_ON, TD_OFF } td_switch;

/* A line of a kernel's source. */
typedef struct td_loc {
  const char *file;
  int line;
} td_loc;

/* The type of an element. */
typedef enum td_dtype {
  TD_NO_DTYPE = 0, /* in an option: not stated */
  TD_BOOL,         /* one byte, 0 or 1 */
  TD_I8,
  TD_I16,
  TD_I32,
  TD_I64,
  TD_U8,
  TD_U16,
  TD_U32,
  TD_U64,
  TD_E4M3, /* 8-bit float with no infinity (e4m3fn) */
  TD_E5M2,
  TD_F16,
  TD_BF16,
  TD_F32,
  TD_F64
} td_dtype;

/* "f16", "i32" and so on; NULL for a value that is no dtype. */
TD_API const char *td_dtype_name(td_dtype dtype);
/* The dtype with that name, or TD_NO_DTYPE. */
TD_API td_dtype td_dtype_named(const char *name);
/* Bytes in an element; 0 for a value that is no dtype. */
TD_API int td_dtype_size(td_dtype dtype);

/* A kernel's body: a function that is traced. See tandem/kernel.h. */
typedef struct td_builder td_builder;
typedef void td_body_fn(td_builder *b);

/* A place where kernels run: the interpreter, or one CUDA or OpenCL device. */
typedef struct td_device td_device;

/* A strided view of memory, which it does not own. It maps one to one onto a DLPack tensor. */
typedef struct td_array {
  void *data;        /* on the host and on CUDA an address; on OpenCL a cl_mem */
  int64_t offset;    /* bytes from `data` to the element whose indices are all 0 */
  td_device *device; /* where the memory is; NULL for the host */
  td_dtype dtype;
  int rank;
  int64_t shape[TD_MAX_RANK];
  int64_t strides[TD_MAX_RANK]; /* in elements; they may be zero or negative */
} td_array;

#endif
