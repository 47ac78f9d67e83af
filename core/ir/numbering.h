/* Value numbering: finding the node that already computes a value. */
#ifndef TD_CORE_IR_NUMBERING_H
#define TD_CORE_IR_NUMBERING_H

#include "core/ir/ir.h"

/* CONST, SIZE and SCALAR of rank 0. They stand at the head of the top region, and print where they are used. */
bool td_is_leaf(const td_node *node);
/* Whether this is an integer division whose divisor may be zero, which the checked mode reports where it stands. */
bool td_may_divide_by_zero(const td_node *node);
/* Whether `node` stands in `region`, or in one around it. */
bool td_is_visible(const td_node *node, const td_region *region);

/* A hash that takes in one more word. */
static inline uint64_t td_mix(uint64_t hash, uint64_t word) {
  hash = (hash ^ word) * 0x9e3779b97f4a7c15u;
  return hash ^ hash >> 29;
}

/* The set's place for nodes like this one. It holds NULL if there is none yet, and must then be filled. */
td_node **td_find_alike(td_arena *arena, td_node_set *set, const td_node *node);

#endif
