/* Setting up and launching a loaded function, in terms of the driver alone, so that exported kernels share this text.
 */
#ifndef TD_CUDA_FUNCTION_H
#define TD_CUDA_FUNCTION_H

#include <stdbool.h>

#include "cuda/api.h"

/* Filled in before any CUDA device exists. */
extern td_cuda_functions td_cu;

typedef struct td_cuda_block {
  int threads, cluster, shared_bytes; /* the cluster is at least 1 */
  bool overlap;
} td_cuda_block;

/* Dimension d, the fastest first, is the array's axis `axes[d]`. */
typedef struct td_cuda_map {
  int rank, swizzle;
  const int *axes, *box;
  int float_type; /* the td_cu_map_type of floats that it adds, or 0 */
} td_cuda_map;

static inline td_cu_launch_config td_cuda_launch_config(td_cuda_block block, int64_t clusters, td_cu_stream stream,
                                                        td_cu_launch_attribute attributes[2]) {
  unsigned cluster = (unsigned)block.cluster, most = INT32_MAX / cluster, count = 0;
  if (cluster > 1)
    attributes[count++] = (td_cu_launch_attribute){TD_CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION, {cluster, 1, 1}};
  if (block.overlap)
    attributes[count++] = (td_cu_launch_attribute){TD_CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION, {1}};
  return (td_cu_launch_config){.grid = {(clusters < most ? (unsigned)clusters : most) * cluster, 1, 1},
                               .block = {(unsigned)block.threads, 1, 1},
                               .shared_bytes = (unsigned)block.shared_bytes,
                               .stream = stream,
                               .attributes = attributes,
                               .attribute_count = count};
}

/* Allows the function its shared memory and its cluster, and counts the clusters that `units` multiprocessors hold. */
static inline td_cu_result td_cuda_set_up(td_cu_function function, td_cuda_block block, int units, int *resident) {
  enum { LARGEST_PORTABLE_CLUSTER = 8 };
  td_cu_result result = 0;
  *resident = 0;
  if (block.shared_bytes)
    result = td_cu.cuFuncSetAttribute(function, TD_CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES, block.shared_bytes);
  if (!result && block.cluster > LARGEST_PORTABLE_CLUSTER)
    result = td_cu.cuFuncSetAttribute(function, TD_CU_FUNC_ATTRIBUTE_NON_PORTABLE_CLUSTER_SIZE_ALLOWED, 1);
  if (result) return result;
  if (block.cluster > 1) {
    td_cu_launch_attribute attributes[2];
    block.overlap = false;
    td_cu_launch_config config = td_cuda_launch_config(block, units, NULL, attributes);
    return td_cu.cuOccupancyMaxActiveClusters(resident, function, &config);
  }
  result =
      td_cu.cuOccupancyMaxActiveBlocksPerMultiprocessor(resident, function, block.threads, (size_t)block.shared_bytes);
  *resident *= units;
  return result;
}

/* For an array whose elements have `size` bytes, and whose strides count elements. */
static inline td_cu_result td_cuda_encode_map(td_cuda_map map, void *address, int size, const int64_t *shape,
                                              const int64_t *strides, td_cu_tensor_map *encoded) {
  /* Unless TMA adds floats, the element's size is all that its type must say. */
  static const td_cu_map_type types[] = {[1] = TD_CU_TENSOR_MAP_DATA_TYPE_UINT8,
                                         [2] = TD_CU_TENSOR_MAP_DATA_TYPE_UINT16,
                                         [4] = TD_CU_TENSOR_MAP_DATA_TYPE_UINT32,
                                         [8] = TD_CU_TENSOR_MAP_DATA_TYPE_UINT64};
  static const td_cu_map_swizzle swizzles[] = {[0] = TD_CU_TENSOR_MAP_SWIZZLE_NONE,
                                               [32 / 32] = TD_CU_TENSOR_MAP_SWIZZLE_32B,
                                               [64 / 32] = TD_CU_TENSOR_MAP_SWIZZLE_64B,
                                               [128 / 32] = TD_CU_TENSOR_MAP_SWIZZLE_128B};
  static const uint32_t unit_steps[5] = {1, 1, 1, 1, 1};
  uint64_t extents[5], steps[5], inner_bytes = 0;
  uint32_t box[5];
  for (int dim = 0; dim < map.rank; dim++) {
    extents[dim] = (uint64_t)shape[map.axes[dim]];
    box[dim] = (uint32_t)map.box[dim];
    if (dim == 0) steps[dim] = (uint64_t)size;
    else if (extents[dim] > 1) steps[dim] = (uint64_t)strides[map.axes[dim]] * (uint64_t)size;
    else steps[dim] = inner_bytes < (1ULL << 39) ? (inner_bytes + 15) / 16 * 16 : 16; /* never used, but checked */
    inner_bytes = steps[dim] * extents[dim];
  }
  /* Where rows straddle the cache's lines, fetching lines in pairs costs a sixth of a product's speed. */
  td_cu_map_promotion promotion =
      map.rank > 1 && steps[1] % 128 ? TD_CU_TENSOR_MAP_L2_PROMOTION_L2_128B : TD_CU_TENSOR_MAP_L2_PROMOTION_L2_256B;
  return td_cu.cuTensorMapEncodeTiled(encoded, map.float_type ? (td_cu_map_type)map.float_type : types[size],
                                      (uint32_t)map.rank, address, extents, steps + 1, box, unit_steps,
                                      TD_CU_TENSOR_MAP_INTERLEAVE_NONE, swizzles[map.swizzle / 32], promotion,
                                      TD_CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE);
}

#endif
