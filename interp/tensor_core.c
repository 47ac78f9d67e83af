/* One step of the tensor core adds 32 bytes' worth of products to the accumulator. The products are exact. All terms
   are aligned to the largest exponent among them and lose, toward zero, what falls off a fixed-point grid. They add up
   exactly on that grid, and the sum is cut, toward zero again, to a float. */
#include "interp/tensor_core.h"

#include "core/base/integer.h"
#include "core/scalar/dialect.h"

enum {
  PANEL = 32,        /* columns that the fast path takes at once */
  GROUP = 8,         /* products that it adds at once; every depth is a multiple */
  DEEPEST = 32,      /* products in the longest step */
  LOWEST_TOP = -133, /* the grid never sinks below this exponent */
  OF_ZERO = -1000,   /* an exponent that keeps a zero from placing the grid */
  TAME_OPERAND = 37, /* exponents up to this size keep every quantity of the fast path a normal f32 */
  TAME_SUM = 100,
  ALIGNMENT = 64
};

typedef struct unit {
  int depth;          /* products in a step */
  int least_exponent; /* which the operands' subnormals count as having */
  int grid_bits;      /* below the top exponent */
  int sum_bits;       /* fraction bits that the sum keeps */
  uint32_t used_bits; /* of an operand */
} unit;

static const unit units[TD_DTYPE_COUNT] = {
    [TD_E4M3] = {32, -6, 13, 13, ~0u},   [TD_E5M2] = {32, -14, 13, 13, ~0u},     [TD_F16] = {16, -14, 25, 23, ~0u},
    [TD_BF16] = {16, -126, 25, 23, ~0u}, [TD_F32] = {8, -126, 25, 23, ~0x1fffu},
};

/* Operands with their exponents, and zeros up to a whole number of steps. */
typedef struct packed {
  float *values;
  int16_t *exponents;
} packed;

typedef struct problem {
  unit unit;
  int64_t depth;     /* k, in whole steps */
  packed rows;       /* [m, depth] */
  packed panel;      /* [depth, PANEL] */
  bool *row_is_tame; /* [m] */
  bool panel_is_tame;
} problem;

#define INLINE static inline __attribute__((always_inline))

INLINE int larger(int a, int b) { return a > b ? a : b; }
INLINE double power_of_two(int exponent) { return TD_FLOAT64((uint64_t)(exponent + 1023) << 52); }

INLINE int exponent_of(float x, int least) {
  return x == 0 ? OF_ZERO : larger((int)(TD_BITS32(x) >> 23 & 0xff) - 127, least);
}

INLINE int is_wild(int exponent, int limit) {
  return (exponent != OF_ZERO) & ((exponent < -limit) | (exponent > limit));
}

INLINE double cut_fraction(double x, int bits) { return TD_FLOAT64(TD_BITS64(x) & ~(uint64_t)0 << (52 - bits)); }

/* Fills `padded` places from `at`, and returns whether the fast path can take them. */
INLINE bool pack(const unit *u, packed to, int64_t at, const float *from, int64_t count, int64_t padded) {
  float *values = to.values + at;
  int16_t *exponents = to.exponents + at;
  uint32_t used_bits = u->used_bits;
  int least = u->least_exponent, wild = 0;
#pragma omp simd reduction(| : wild)
  for (int64_t i = 0; i < count; i++) {
    float value = TD_FLOAT32(TD_BITS32(from[i]) & used_bits);
    int exponent = exponent_of(value, least);
    values[i] = value;
    exponents[i] = (int16_t)exponent;
    wild |= is_wild(exponent, TAME_OPERAND);
  }
  for (int64_t i = count; i < padded; i++) {
    values[i] = 0;
    exponents[i] = OF_ZERO;
  }
  return !wild;
}

/* One step for any values. `a` and `b` index its first operands. */
static float general_step(const problem *p, int64_t a, int64_t b, float c) {
  const unit *u = &p->unit;
  double products[DEEPEST], ordinary_sum = c;
  int top = larger(exponent_of(c, -126), LOWEST_TOP);
  for (int i = 0; i < u->depth; i++, a++, b += PANEL) {
    products[i] = (double)p->rows.values[a] * p->panel.values[b];
    ordinary_sum += products[i];
    top = larger(top, p->rows.exponents[a] + p->panel.exponents[b]);
  }
  if (!isfinite(ordinary_sum)) return (float)ordinary_sum;

  double to_grid = power_of_two(u->grid_bits - top);
  int64_t on_grid = (int64_t)(c * to_grid);
  for (int i = 0; i < u->depth; i++) on_grid += (int64_t)(products[i] * to_grid);

  double sum = cut_fraction((double)on_grid / to_grid, u->sum_bits);
  if (fabs(sum) >= 0x1p128) return sum > 0 ? INFINITY : -INFINITY;
  if (fabs(sum) >= 0x1p-126) return (float)sum;
  double least = power_of_two(-126 - u->sum_bits);
  return (float)((double)(int64_t)(sum / least) * least);
}

/* One step for a row of the panel's sums. Products of tame operands are exact in f32, and add up within 32 bits. */
INLINE void tame_step(const problem *p, int64_t a, int64_t b, float *restrict sums) {
  const unit u = p->unit;
  int16_t tops[PANEL];
  float to_grid[PANEL], from_grid[PANEL];
  int32_t on_grid[PANEL] = {0};

#pragma omp simd
  for (int j = 0; j < PANEL; j++) tops[j] = (int16_t)larger((int)(TD_BITS32(sums[j]) >> 23 & 0xff) - 127, -TAME_SUM);
  for (int first = 0; first < u.depth; first += GROUP) {
    const int16_t *x = p->rows.exponents + a + first, *y = p->panel.exponents + b + (int64_t)first * PANEL;
    for (int j = 0; j < PANEL; j++) {
      int16_t top = tops[j];
#pragma GCC unroll 8
      for (int i = 0; i < GROUP; i++) {
        int16_t exponent = (int16_t)(x[i] + y[i * PANEL + j]);
        top = (int16_t)(exponent > top ? exponent : top);
      }
      tops[j] = top;
    }
  }
#pragma omp simd
  for (int j = 0; j < PANEL; j++) {
    to_grid[j] = TD_FLOAT32((uint32_t)(127 + u.grid_bits - tops[j]) << 23);
    from_grid[j] = TD_FLOAT32((uint32_t)(127 - u.grid_bits + tops[j]) << 23);
  }
  for (int first = 0; first < u.depth; first += GROUP) {
    const float *x = p->rows.values + a + first, *y = p->panel.values + b + (int64_t)first * PANEL;
    for (int j = 0; j < PANEL; j++) {
      int32_t sum = on_grid[j];
#pragma GCC unroll 8
      for (int i = 0; i < GROUP; i++) sum += (int32_t)(x[i] * y[i * PANEL + j] * to_grid[j]);
      on_grid[j] = sum;
    }
  }
#pragma omp simd
  for (int j = 0; j < PANEL; j++) {
    double sum = (double)on_grid[j] + (double)(int32_t)(sums[j] * to_grid[j]);
    sums[j] = (float)cut_fraction(sum, u.sum_bits) * from_grid[j];
  }
}

INLINE void row_times_panel(const problem *p, int64_t row, float *acc, int width) {
  float sums[PANEL] = {0};
  memcpy(sums, acc, (size_t)width * sizeof *acc);
  int wild = !p->row_is_tame[row] || !p->panel_is_tame;
  for (int j = 0; j < PANEL; j++) wild |= is_wild(exponent_of(sums[j], -126), TAME_SUM);

  for (int64_t at = 0; at < p->depth; at += p->unit.depth) {
    int64_t a = row * p->depth + at, b = at * PANEL;
    if (!wild) tame_step(p, a, b, sums);
    for (int j = 0; wild && j < width; j++) sums[j] = general_step(p, a, b + j, sums[j]);
  }
  memcpy(acc, sums, (size_t)width * sizeof *acc);
}

INLINE void multiply(problem *p, const float *a, const float *b, float *acc, int64_t m, int64_t n, int64_t k) {
  for (int64_t row = 0; row < m; row++)
    p->row_is_tame[row] = pack(&p->unit, p->rows, row * p->depth, a + row * k, k, p->depth);
  for (int64_t column = 0; column < n; column += PANEL) {
    int width = (int)td_smaller(PANEL, n - column);
    p->panel_is_tame = true;
    for (int64_t at = 0; at < k; at++)
      p->panel_is_tame &= pack(&p->unit, p->panel, at * PANEL, b + at * n + column, width, PANEL);
    pack(&p->unit, p->panel, k * PANEL, b, 0, (p->depth - k) * PANEL);
    for (int64_t row = 0; row < m; row++) row_times_panel(p, row, acc + row * n + column, width);
  }
}

#ifdef __x86_64__
__attribute__((target("avx2"))) static void multiply_avx2(problem *p, const float *a, const float *b, float *acc,
                                                          int64_t m, int64_t n, int64_t k) {
  multiply(p, a, b, acc, m, n, k);
}
#endif

size_t td_hopper_workspace(int64_t m, int64_t k) {
  return (size_t)((m + PANEL) * td_round_up(k, DEEPEST)) * (sizeof(float) + sizeof(int16_t)) + (size_t)m + ALIGNMENT;
}

void td_hopper_dot(const td_isa *isa, td_dtype operands, const float *a, const float *b, float *acc, int64_t m,
                   int64_t n, int64_t k, void *workspace) {
  problem p = {.unit = units[operands], .depth = td_round_up(k, units[operands].depth)};
  p.panel.values = (float *)(void *)((char *)workspace + -(uintptr_t)workspace % ALIGNMENT);
  p.rows.values = p.panel.values + PANEL * p.depth;
  p.panel.exponents = (int16_t *)(p.rows.values + m * p.depth);
  p.rows.exponents = p.panel.exponents + PANEL * p.depth;
  p.row_is_tame = (bool *)(p.rows.exponents + m * p.depth);
#ifdef __x86_64__
  if (isa != &td_isa_portable) {
    multiply_avx2(&p, a, b, acc, m, n, k);
    return;
  }
#else
  (void)isa;
#endif
  multiply(&p, a, b, acc, m, n, k);
}
