/* Small integer helpers for the host's own bookkeeping. A kernel's arithmetic is in core/ir/scalar.h. */
#ifndef TD_CORE_BASE_INTEGER_H
#define TD_CORE_BASE_INTEGER_H

#include <stdbool.h>
#include <stdint.h>

#define TD_COUNT(array) ((int)(sizeof(array) / sizeof *(array)))

static inline int64_t td_smaller(int64_t a, int64_t b) { return a < b ? a : b; }
static inline int64_t td_larger(int64_t a, int64_t b) { return a > b ? a : b; }
/* -1, 0 or 1, for sorting. */
static inline int td_compare(int64_t a, int64_t b) { return (a > b) - (a < b); }
/* For a >= 0 and b > 0. */
static inline int64_t td_divide_up(int64_t a, int64_t b) { return a / b + (a % b != 0); }
static inline int64_t td_round_up(int64_t a, int64_t b) { return td_divide_up(a, b) * b; }
static inline bool td_is_power_of_two(int64_t a) { return a > 0 && (a & (a - 1)) == 0; }
/* The least n with 2^n >= a. */
static inline int td_log2_up(int64_t a) { return a <= 1 ? 0 : 64 - __builtin_clzll((uint64_t)a - 1); }

#endif
