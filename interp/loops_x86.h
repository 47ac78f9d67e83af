/* What AVX2 and AVX-512 do alike, where a compiler would not find the instruction. */
#include <immintrin.h>

#include "interp/isa.h"

static inline void widen_8_f16(float *to, const char *from) {
  _mm256_storeu_ps(to, _mm256_cvtph_ps(_mm_loadu_si128((const void *)from)));
}

static void widen_f16(void *out, const td_loop_operand *in, int64_t groups, const td_fetch *fetch) {
  td_fetch lines = *fetch;
  float *to = out;
  for (td_loop_operand from = *in; groups; groups--, to += TD_GROUP, from.data += from.advance, td_fetch_lines(&lines))
#pragma GCC unroll 4
    for (int n = 0; n < TD_GROUP; n += 8) widen_8_f16(to + n, from.data + 2 * n);
}

/* The instruction keeps a NaN's payload and the scalar definition does not, so it is dropped first. */
static inline __m256 without_payload(__m256 wide) {
  __m256 payload = _mm256_castsi256_ps(_mm256_set1_epi32(0x003ffffe)),
         quiet = _mm256_castsi256_ps(_mm256_set1_epi32(1));
  __m256 is_nan = _mm256_cmp_ps(wide, wide, _CMP_UNORD_Q);
  return _mm256_or_ps(_mm256_andnot_ps(_mm256_and_ps(is_nan, payload), wide), _mm256_and_ps(is_nan, quiet));
}

static void narrow_f16(void *out, const td_loop_operand *in, int64_t groups, const td_fetch *fetch) {
  td_fetch lines = *fetch;
  uint16_t *to = out;
  for (td_loop_operand from = *in; groups;
       groups--, to += TD_GROUP, from.data += from.advance, td_fetch_lines(&lines)) {
    __m256 wide[4];
    for (int n = 0; n < 4; n++) wide[n] = _mm256_loadu_ps((const void *)(from.data + 32 * n));
    __m256 nans =
        _mm256_or_ps(_mm256_cmp_ps(wide[0], wide[1], _CMP_UNORD_Q), _mm256_cmp_ps(wide[2], wide[3], _CMP_UNORD_Q));
    if (_mm256_movemask_ps(nans))
      for (int n = 0; n < 4; n++) wide[n] = without_payload(wide[n]);
    for (int n = 0; n < 4; n++)
      _mm_storeu_si128((void *)(to + 8 * n), _mm256_cvtps_ph(wide[n], _MM_FROUND_TO_NEAREST_INT));
  }
}

/* to[k * to_pitch + j] = from[j][k]. The loads cross the vectors' halves, which leaves only cheap shuffles. */
static inline void transpose_8_by_8(float *to, int to_pitch, const char *from, int64_t from_stride) {
#pragma GCC unroll 2
  for (int k = 0; k < 8; k += 4) {
    __m256 rows[4];
#pragma GCC unroll 4
    for (int j = 0; j < 4; j++) {
      __m128 low = _mm_loadu_ps((const void *)(from + j * from_stride + 4 * k));
      __m128 high = _mm_loadu_ps((const void *)(from + (j + 4) * from_stride + 4 * k));
      rows[j] = _mm256_insertf128_ps(_mm256_castps128_ps256(low), high, 1);
    }
    __m256 first_01 = _mm256_unpacklo_ps(rows[0], rows[1]), last_01 = _mm256_unpackhi_ps(rows[0], rows[1]);
    __m256 first_23 = _mm256_unpacklo_ps(rows[2], rows[3]), last_23 = _mm256_unpackhi_ps(rows[2], rows[3]);
    _mm256_storeu_ps(to + (k + 0) * to_pitch, _mm256_shuffle_ps(first_01, first_23, 0x44));
    _mm256_storeu_ps(to + (k + 1) * to_pitch, _mm256_shuffle_ps(first_01, first_23, 0xee));
    _mm256_storeu_ps(to + (k + 2) * to_pitch, _mm256_shuffle_ps(last_01, last_23, 0x44));
    _mm256_storeu_ps(to + (k + 3) * to_pitch, _mm256_shuffle_ps(last_01, last_23, 0xee));
  }
}

#define WIDEN_F16 widen_f16
#define WIDEN_8_F16 widen_8_f16
#define NARROW_F16 narrow_f16
#define TRANSPOSE_8_BY_8 transpose_8_by_8
