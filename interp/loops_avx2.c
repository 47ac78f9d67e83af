#include "interp/isa.h"

#ifdef __x86_64__
#include "interp/loops_x86.h"

static inline void spread_bools(int32_t *lanes, const void *bools) {
#pragma GCC unroll 4
  for (int n = 0; n < TD_GROUP; n += 8)
    _mm256_storeu_si256((void *)(lanes + n),
                        _mm256_cvtepu8_epi32(_mm_loadl_epi64((const void *)((const char *)bools + n))));
}

static inline void pack_bools(void *bools, const int32_t *lanes) {
  const __m256i_u *from = (const void *)lanes;
  __m256i bytes = _mm256_packs_epi16(_mm256_packs_epi32(from[0], from[1]), _mm256_packs_epi32(from[2], from[3]));
  _mm256_storeu_si256(bools, _mm256_permutevar8x32_epi32(bytes, _mm256_setr_epi32(0, 4, 1, 5, 2, 6, 3, 7)));
}

#define MOVES_BOOLS true
#define ISA td_isa_avx2
#define ISA_NAME "avx2"
#define VECTOR_BYTES 32
#define DOT_ROWS 6
#define fuse_f32 _mm256_fmadd_ps
#define fuse_f64 _mm256_fmadd_pd
#include "interp/loops.h"
#endif
