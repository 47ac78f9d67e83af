/* The parts of the DLPack 1.3 ABI that a consumer needs. They are declared here, as the drivers' are, so that a C
   compiler alone builds the package: distributions ship older headers. test_dlpack.py holds them to the upstream one.
 */
#ifndef TD_PYTHON_DLPACK_H
#define TD_PYTHON_DLPACK_H

#include <stdint.h>

enum { DL_MAJOR = 1, DL_MINOR = 3 };
enum { DL_CPU = 1, DL_CUDA = 2, DL_CUDA_HOST = 3, DL_CUDA_MANAGED = 13 };
enum { DL_INT = 0, DL_UINT = 1, DL_FLOAT = 2, DL_BFLOAT = 4, DL_BOOL = 6, DL_E4M3FN = 10, DL_E5M2 = 12 };
enum { DL_READ_ONLY = 1, DL_IS_COPY = 2 };

typedef struct dl_tensor {
  void *data;
  int32_t device_type, device_id;
  int32_t rank;
  uint8_t code, bits;
  uint16_t lanes;
  int64_t *shape, *strides;
  uint64_t byte_offset;
} dl_tensor;

typedef struct dl_unversioned {
  dl_tensor tensor;
  void *context;
  void (*deleter)(struct dl_unversioned *self);
} dl_unversioned;

/* Only the fields up to the deleter keep their places across major versions. */
typedef struct dl_versioned {
  uint32_t major, minor;
  void *context;
  void (*deleter)(struct dl_versioned *self);
  uint64_t flags;
  dl_tensor tensor;
} dl_versioned;

/* A type's __dlpack_c_exchange_api__. Its functions return 0, or set a Python exception. */
typedef struct dl_exchange {
  uint32_t major, minor;
  const struct dl_exchange *older;
  void (*allocate)(void), (*to_managed)(void), (*from_managed)(void);
  int (*borrow)(void *object, dl_tensor *tensor); /* may be NULL */
  int (*current_stream)(int32_t device_type, int32_t device_id, void **stream);
} dl_exchange;

#endif
