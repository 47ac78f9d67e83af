/* Range analysis: what is known of an integer or a bool before the kernel runs, in any form of the IR. */
#ifndef TD_CORE_IR_RANGE_H
#define TD_CORE_IR_RANGE_H

#include "core/ir/table.h"

/* It holds for every element of a tile, but not for its padding. */
typedef struct td_range {
  int64_t low, high; /* both included; all of int64_t for a float, or for a u64 that may be past INT64_MAX */
  int zeros;         /* low bits that are 0 */
  bool may_wrap;     /* the op itself may overflow */
} td_range;

/* The analysis of one IR. It derives a node's range when first asked. */
typedef struct td_ranges {
  td_arena *arena;
  td_table known;
  int64_t least_size, largest_size; /* of every size; the second also of every parallel axis's extent */
  int8_t size_zeros[TD_MAX_SIZES];
} td_ranges;

/* At first it assumes nothing of the sizes. */
td_ranges *td_ranges_new(td_arena *arena);
td_range td_range_of(td_ranges *ranges, const td_node *node);
/* Tells the analysis what it could not find out: that `node` lies in `range`, and does not overflow. Returns `node`. */
td_node *td_assume_range(td_ranges *ranges, td_node *node, td_range range);
/* Whether `a` is less than `b` because of how it was made: it is an index that counts up to `b`, or a remainder. */
bool td_is_below(td_ranges *ranges, const td_node *a, const td_node *b);
/* Whether `value` is `end` - 1. */
bool td_is_one_less(const td_node *value, const td_node *end);
bool td_range_fits(td_range range, td_dtype dtype);
/* The largest power of two, up to `limit`, that is known to divide `node`. */
int td_known_multiple(td_ranges *ranges, const td_node *node, int limit);

#endif
