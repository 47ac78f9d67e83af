/* Where a block's elements lie once its transforms are applied: mixed-radix digits and one XOR. */
#ifndef TD_CORE_STORAGE_H
#define TD_CORE_STORAGE_H

#include "core/ir.h"

enum { TD_MAX_DIGITS = 24 };

/* Adds index[axis] / divisor % count * stride bytes to an element's offset. */
typedef struct td_digit {
  int axis;
  int64_t divisor, count, stride;
} td_digit;

typedef struct td_storage {
  int digit_count;
  td_digit digits[TD_MAX_DIGITS]; /* the stored axes, the slowest first; their counts are the physical shape */
  int swizzle;                    /* 32, 64 or 128 bytes, or 0 */
  int64_t bytes;
} td_storage;

/* The storage of a block of `type` under a stack that the verifier has accepted; row-major if `stack` is NULL. */
td_storage td_storage_of(const td_type *type, const struct td_stack *stack);
/* The byte offset of the element at a logical index. */
int64_t td_storage_offset(const td_storage *storage, const int64_t *index);

/* A swizzle is offset ^= offset >> TD_SWIZZLE_SHIFT & td_swizzle_mask(width). */
enum { TD_SWIZZLE_SHIFT = 3 };
static inline int64_t td_swizzle_mask(int width) { return width ? width - 16 : 0; }

#endif
