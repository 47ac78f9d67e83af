/* One step of the tensor core adds a few products to the accumulator. The products are exact. All terms
   are aligned to the largest exponent among them and lose, toward zero, what falls off a fixed-point grid. They add up
   exactly on that grid, and the sum is cut, toward zero again, to a float. */
#include "interp/tensor_core.h"

#include "core/base/integer.h"
#include "core/scalar/dialect.h"

enum {
  PANEL = 32,        /* columns that the fast path takes at once */
  GROUP = 8,         /* products that it adds at once; every depth is a multiple, or half of it */
  MOST_IN_WORD = 16, /* products whose sum on the grid fits 32 bits */
  DEEPEST = 32,      /* products in the longest step */
  OF_ZERO = -1000,   /* an exponent that keeps a zero from placing the grid */
  TAME_OPERAND = 37, /* exponents up to this size keep every quantity of the fast path a normal f32 */
  TAME_SUM = 100,
  ALIGNMENT = 64
};

typedef struct unit {
  int depth;          /* products in a step */
  int grid_bits;      /* below the top exponent */
  int sum_bits;       /* fraction bits that the sum keeps */
  int lowest_top;     /* the grid never sinks below this exponent */
  int least_exponent; /* which the operands' subnormals count as having */
  uint32_t used_bits; /* of an operand */
  /* Of each DEEPEST products, one step from zero takes the even pairs and a second the odd ones. Their sum is then
     added to the accumulator, rounding to nearest. */
  bool interleaves;
} unit;

#define STEP(products, grid, sum, top) \
  { .depth = (products), .grid_bits = (grid), .sum_bits = (sum), .lowest_top = (top) }

/* For 16-bit floats, tf32 and 8-bit floats. docs/numbers.md says what each row rests on. */
static const unit units[TD_UNIT_UNMEASURED][3] = {
    [TD_UNIT_AMPERE] = {STEP(8, 24, 23, -132), STEP(4, 24, 23, -132), STEP(16, 13, 13, -132)},
    [TD_UNIT_HOPPER] = {STEP(16, 25, 23, -133), STEP(8, 25, 23, -133), STEP(32, 13, 13, -133)},
    [TD_UNIT_BLACKWELL] = {STEP(16, 25, 23, -133), STEP(8, 25, 23, -133), STEP(32, 25, 23, -133)},
};

static unit unit_of(td_dot_unit model, td_dtype operands) {
  bool is_widened = model == TD_UNIT_FP8_AS_F16;
  if (is_widened) model = TD_UNIT_HOPPER, operands = TD_F16;
  unit u = units[model][operands == TD_F32 ? 1 : td_dtype_size(operands) == 1 ? 2 : 0];
  u.least_exponent = operands == TD_E4M3 ? -6 : operands == TD_E5M2 || operands == TD_F16 ? -14 : -126;
  u.used_bits = operands == TD_F32 ? ~0x1fffu : ~0u;
  u.interleaves = is_widened;
  return u;
}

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
  int top = larger(exponent_of(c, -126), u->lowest_top);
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

/* One step for a row of the panel's sums. Products of tame operands are exact in f32. */
INLINE void tame_step(const problem *p, int64_t a, int64_t b, float *restrict sums, int group) {
  const unit u = p->unit;
  int16_t tops[PANEL];
  float to_grid[PANEL], from_grid[PANEL];
  int32_t on_grid[DEEPEST / MOST_IN_WORD][PANEL] = {0};

#pragma omp simd
  for (int j = 0; j < PANEL; j++) tops[j] = (int16_t)larger((int)(TD_BITS32(sums[j]) >> 23 & 0xff) - 127, -TAME_SUM);
  for (int first = 0; first < u.depth; first += group) {
    const int16_t *x = p->rows.exponents + a + first, *y = p->panel.exponents + b + (int64_t)first * PANEL;
    for (int j = 0; j < PANEL; j++) {
      int16_t top = tops[j];
#pragma GCC unroll 8
      for (int i = 0; i < group; i++) {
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
  for (int first = 0; first < u.depth; first += group) {
    const float *x = p->rows.values + a + first, *y = p->panel.values + b + (int64_t)first * PANEL;
    for (int j = 0; j < PANEL; j++) {
      int32_t sum = on_grid[first / MOST_IN_WORD][j];
#pragma GCC unroll 8
      for (int i = 0; i < group; i++) sum += (int32_t)(x[i] * y[i * PANEL + j] * to_grid[j]);
      on_grid[first / MOST_IN_WORD][j] = sum;
    }
  }
#pragma omp simd
  for (int j = 0; j < PANEL; j++) {
    double sum = (double)on_grid[0][j] + (double)on_grid[1][j] + (double)(int32_t)(sums[j] * to_grid[j]);
    sums[j] = (float)cut_fraction(sum, u.sum_bits) * from_grid[j];
  }
}

INLINE void step(const problem *p, int64_t row, int64_t at, float *sums, int width, bool wild) {
  int64_t a = row * p->depth + at, b = at * PANEL;
  if (wild)
    for (int j = 0; j < width; j++) sums[j] = general_step(p, a, b + j, sums[j]);
  else if (p->unit.depth < GROUP) tame_step(p, a, b, sums, GROUP / 2);
  else tame_step(p, a, b, sums, GROUP);
}

INLINE void row_times_panel(const problem *p, int64_t row, float *acc, int width) {
  float sums[PANEL] = {0};
  memcpy(sums, acc, (size_t)width * sizeof *acc);
  int wild = !p->row_is_tame[row] || !p->panel_is_tame;
  for (int j = 0; j < PANEL; j++) wild |= is_wild(exponent_of(sums[j], -126), TAME_SUM);

  for (int64_t at = 0; !p->unit.interleaves && at < p->depth; at += p->unit.depth) step(p, row, at, sums, width, wild);
  for (int64_t at = 0; p->unit.interleaves && at < p->depth; at += DEEPEST) {
    float partial[PANEL] = {0};
    for (int half = 0; half < DEEPEST; half += p->unit.depth) step(p, row, at + half, partial, width, wild);
    for (int j = 0; j < PANEL; j++) sums[j] += partial[j];
  }
  memcpy(acc, sums, (size_t)width * sizeof *acc);
}

/* Where the steps want element `k` of a row or a column. */
INLINE int64_t place_of(const unit *u, int64_t k) {
  return u->interleaves ? k - k % DEEPEST + (k & 2) * (DEEPEST / 4) + k % DEEPEST / 4 * 2 + (k & 1) : k;
}

INLINE bool pack_row(const problem *p, int64_t row, const float *from, int64_t k) {
  if (!p->unit.interleaves) return pack(&p->unit, p->rows, row * p->depth, from, k, p->depth);
  bool is_tame = true;
  for (int64_t at = 0; at < p->depth; at++)
    is_tame &= pack(&p->unit, p->rows, row * p->depth + place_of(&p->unit, at), from + (at < k ? at : 0), at < k, 1);
  return is_tame;
}

INLINE void multiply(problem *p, const float *a, const float *b, float *acc, int64_t m, int64_t n, int64_t k) {
  for (int64_t row = 0; row < m; row++) p->row_is_tame[row] = pack_row(p, row, a + row * k, k);
  for (int64_t column = 0; column < n; column += PANEL) {
    int width = (int)td_smaller(PANEL, n - column);
    p->panel_is_tame = true;
    for (int64_t at = 0; at < k; at++)
      p->panel_is_tame &= pack(&p->unit, p->panel, place_of(&p->unit, at) * PANEL, b + at * n + column, width, PANEL);
    for (int64_t at = k; at < p->depth; at++) pack(&p->unit, p->panel, place_of(&p->unit, at) * PANEL, b, 0, PANEL);
    for (int64_t row = 0; row < m; row++) row_times_panel(p, row, acc + row * n + column, width);
  }
}

#ifdef __x86_64__
__attribute__((target("avx2"))) static void multiply_avx2(problem *p, const float *a, const float *b, float *acc,
                                                          int64_t m, int64_t n, int64_t k) {
  multiply(p, a, b, acc, m, n, k);
}
#endif

size_t td_tensor_core_workspace(int64_t m, int64_t k) {
  return (size_t)((m + PANEL) * td_round_up(k, DEEPEST)) * (sizeof(float) + sizeof(int16_t)) + (size_t)m + ALIGNMENT;
}

void td_tensor_core_dot(const td_isa *isa, td_dot_unit model, td_dtype operands, const float *a, const float *b,
                        float *acc, int64_t m, int64_t n, int64_t k, void *workspace) {
  problem p = {.unit = unit_of(model, operands)};
  p.depth = td_round_up(k, p.unit.interleaves ? DEEPEST : p.unit.depth);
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
