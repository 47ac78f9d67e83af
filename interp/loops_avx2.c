#include "interp/isa.h"

#ifdef __x86_64__
#include "interp/loops_x86.h"

#define ISA td_isa_avx2
#define ISA_NAME "avx2"
#define VECTOR_BYTES 32
#define DOT_ROWS 6
#define fuse_f32 _mm256_fmadd_ps
#define fuse_f64 _mm256_fmadd_pd
#include "interp/loops.h"
#endif
