#include "interp/isa.h"

#ifdef __x86_64__
#include "interp/loops_x86.h"

#define ISA td_isa_avx512
#define ISA_NAME "avx512"
#define VECTOR_BYTES 64
#define DOT_ROWS 8
#define fuse_f32 _mm512_fmadd_ps
#define fuse_f64 _mm512_fmadd_pd
#include "interp/loops.h"
#endif
