/* Where a block's elements lie once its transforms are applied: mixed-radix digits and one XOR. */
#ifndef TD_CORE_IR_STORAGE_H
#define TD_CORE_IR_STORAGE_H

#include "core/ir/ir.h"
#include "tandem/trace.h"

enum { TD_MAX_DIGITS = TD_MAX_STORED_RANK };

/* The transforms that take a logical block to its storage. A ref sees that storage through their inverses, the last
   one first, and then through its views (core/ir/ref.h). */
typedef struct td_stack {
  int count;
  td_transform transforms[TD_MAX_TRANSFORMS];
  unsigned squeezed; /* one bit for each axis of a window that its block lacks, and the transforms pass over */
} td_stack;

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
/* NULL if a block of `type` can take the stack; else why not, with the number of that transform in `*refused`. */
const char *td_stack_fault(td_arena *arena, const td_type *type, const td_stack *stack, int *refused);
/* Words that give the transforms, and the nearest block, for swizzled tiles whose rows run along axis `fast`. */
const char *td_swizzle_advice(td_arena *arena, const td_type *block, int slow, int fast, int width);
/* The byte offset of the element at a logical index. */
int64_t td_storage_offset(const td_storage *storage, const int64_t *index);

/* Tensor cores read swizzled rows TD_SWIZZLE_ROWS at a time. */
enum { TD_SWIZZLE_SHIFT = 3, TD_SWIZZLE_ROWS = 8 };
static inline int64_t td_swizzle_mask(int width) { return width ? width - 16 : 0; }
/* It is its own inverse. */
static inline int64_t td_swizzled(int64_t offset, int width) {
  return offset ^ (offset >> TD_SWIZZLE_SHIFT & td_swizzle_mask(width));
}

#endif
