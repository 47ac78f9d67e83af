/* Template: the loops over a matrix's rows, which are often too short to be worth a call each. The instruction set may
   supply WIDEN_8_F16. */

/* With a constant count, each of these is a few vector instructions. */
#define FOLD(op, to, from, count) \
  _Pragma("omp simd") for (int n = 0; n < (count); n++)(to)[n] = td_##op##_f32((from)[n], (from)[n + (count)])

#define DEFINE_FOLD(op)                                                                          \
  static void fold_##op(float *out, const float *in, int64_t rows, int64_t side, float *spare) { \
    for (; rows; rows--, in += side) {                                                           \
      const float *from = in;                                                                    \
      for (int64_t half = side / 2; half >= TD_GROUP; half /= 2, from = spare)                   \
        for (int64_t at = 0; at < half; at += TD_GROUP)                                          \
          EACH_IN_GROUP spare[at + n] = td_##op##_f32(from[at + n], from[half + at + n]);        \
      float of_16[16], of_8[8], of_4[4];                                                         \
      FOLD(op, of_16, from, 16);                                                                 \
      FOLD(op, of_8, of_16, 8);                                                                  \
      FOLD(op, of_4, of_8, 4);                                                                   \
      *out++ = td_##op##_f32(td_##op##_f32(of_4[0], of_4[2]), td_##op##_f32(of_4[1], of_4[3]));  \
    }                                                                                            \
  }
DEFINE_FOLD(add)
DEFINE_FOLD(min)
DEFINE_FOLD(max)
DEFINE_FOLD(fmax)

/* One instruction picks the lesser or the greater, in any order, unless there is a NaN or the result is a zero. A sum
   finds the NaN, and such a row is folded by the definition. */
#define PICK(order, a, b) ((a)order(b) ? (a) : (b))
#define PICK_HALF(order, count)                                                                            \
  _Pragma("omp simd") for (int n = 0; n < (count); n++) best[n] = PICK(order, best[n], best[n + (count)]), \
                                                        sum[n] += sum[n + (count)]
#define DEFINE_PICK(op, order)                                                                   \
  static void pick_##op(float *out, const float *in, int64_t rows, int64_t side, float *spare) { \
    for (; rows; rows--, in += side, out++) {                                                    \
      float best[16], sum[16];                                                                   \
      _Pragma("omp simd") for (int n = 0; n < 16; n++) best[n] = PICK(order, in[n], in[n + 16]), \
                                                       sum[n] = in[n] + in[n + 16];              \
      for (const float *at = in + TD_GROUP; at < in + side; at += TD_GROUP)                      \
        _Pragma("omp simd") for (int n = 0; n < 16; n++) {                                       \
          float better = PICK(order, at[n], at[n + 16]);                                         \
          best[n] = PICK(order, best[n], better), sum[n] += at[n] + at[n + 16];                  \
        }                                                                                        \
      PICK_HALF(order, 8);                                                                       \
      PICK_HALF(order, 4);                                                                       \
      PICK_HALF(order, 2);                                                                       \
      *out = PICK(order, best[0], best[1]);                                                      \
      if (*out == 0 || __builtin_isnan(sum[0] + sum[1])) fold_##op(out, in, 1, side, spare);     \
    }                                                                                            \
  }
DEFINE_PICK(min, <)
DEFINE_PICK(max, >)
DEFINE_PICK(fmax, >)

static inline __attribute__((always_inline)) void widen_8(td_dtype dtype, float *to, const char *from) {
  uint16_t narrow[8];
  if (dtype == TD_F32) {
    memcpy(to, from, 8 * sizeof *to);
#ifdef WIDEN_8_F16
  } else if (dtype == TD_F16) {
    WIDEN_8_F16(to, from);
#endif
  } else {
    memcpy(narrow, from, sizeof narrow);
#pragma omp simd
    for (int n = 0; n < 8; n++)
      to[n] = dtype == TD_F16 ? td_cast_f16_to_f32(narrow[n]) : td_cast_bf16_to_f32(narrow[n]);
  }
}

#define DEFINE_PACK(name, dtype, size)                                                                                \
  static void pack_##name(char *to, int64_t pitch, const char *from, int64_t stride, int64_t rows, int64_t columns) { \
    for (; rows; rows--, to += pitch, from += stride)                                                                 \
      for (int64_t n = 0; n < columns; n += 16) {                                                                     \
        widen_8(dtype, (float *)(void *)to + n, from + n * (size));                                                   \
        widen_8(dtype, (float *)(void *)to + n + 8, from + (n + 8) * (size));                                         \
      }                                                                                                               \
  }
DEFINE_PACK(f16, TD_F16, 2)
DEFINE_PACK(bf16, TD_BF16, 2)
DEFINE_PACK(f32, TD_F32, 4)
