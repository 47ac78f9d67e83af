/* Follows an element of an access's tile back through the ops that only move elements. */
#ifndef TD_BLOCKSPEC_LANES_H
#define TD_BLOCKSPEC_LANES_H

#include "core/ir/ir.h"

/* For each axis of a tile, 1 + the axis of the access that it runs along; 0 where its side is 1. */
typedef union td_lane_map {
  uint8_t along[TD_MAX_RANK];
  uint64_t all;
} td_lane_map;

/* Of a tile that has the access's shape. */
static inline td_lane_map td_own_lanes(const td_type *type) {
  td_lane_map lanes = {.all = 0};
  for (int axis = 0; axis < type->rank; axis++) lanes.along[axis] = (uint8_t)(type->shape[axis] > 1 ? axis + 1 : 0);
  return lanes;
}

/* Steps from a node that only moves elements to its argument. A reshape may add and drop sides of 1. */
static inline bool td_look_through(const td_node **at, td_lane_map *lanes) {
  const td_node *node = *at;
  if (node->op != TD_OP_BROADCAST && node->op != TD_OP_TRANSPOSE && node->op != TD_OP_RESHAPE) return false;
  const td_type *from = &node->args[0]->type;
  td_lane_map inner = {.all = 0};
  for (int axis = 0, to = 0; axis < node->type.rank; axis++) {
    if (node->type.shape[axis] == 1) continue;
    if (node->op == TD_OP_TRANSPOSE) inner.along[node->attrs.axes[axis]] = lanes->along[axis];
    if (node->op == TD_OP_BROADCAST && from->shape[axis] > 1) inner.along[axis] = lanes->along[axis];
    if (node->op != TD_OP_RESHAPE) continue;
    while (from->shape[to] == 1) to++;
    if (from->shape[to] != node->type.shape[axis]) return false;
    inner.along[to++] = lanes->along[axis];
  }
  *at = node->args[0], *lanes = inner;
  return true;
}

#endif
