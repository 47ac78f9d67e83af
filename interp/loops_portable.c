#include "core/scalar/functions.h"

typedef float floats __attribute__((vector_size(16)));
typedef double doubles __attribute__((vector_size(16)));

static inline floats fuse_f32(floats a, floats b, floats c) {
  for (int n = 0; n < 4; n++) c[n] = td_fma_f32(a[n], b[n], c[n]);
  return c;
}

static inline doubles fuse_f64(doubles a, doubles b, doubles c) {
  for (int n = 0; n < 2; n++) c[n] = td_fma_f64(a[n], b[n], c[n]);
  return c;
}

#define ISA td_isa_portable
#define ISA_NAME "portable"
#define VECTOR_BYTES 16
#define DOT_ROWS 4
#include "interp/loops.h"
