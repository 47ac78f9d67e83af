#include "sim/tensor_map.h"

#include "core/array.h"

#define td_cu td_sim_cu
#include "cuda/function.h"
#include "cuda/target.h"

_Static_assert(sizeof(sim_tensor_map) <= sizeof(td_cu_tensor_map), "ours stands in for the driver's");

static const char *flaw_of(const sim_tensor_map *map, const uint32_t *box, const uint32_t *steps) {
  uint32_t row_bytes = box[0] * (uint32_t)td_dtype_size(map->dtype);
  if (map->address % 16) return "its address is no multiple of 16";
  if (row_bytes % 16) return "its box's rows are no multiple of 16 bytes";
  if (map->swizzle > SIM_CHUNK && row_bytes > map->swizzle) return "its box's rows are longer than its swizzle";
  for (int d = 0; d < map->rank; d++) {
    if (map->extents[d] < 1 || map->extents[d] > 1ULL << 32) return "an extent is not from 1 to 2^32";
    if (map->strides[d] % 16 || map->strides[d] >> 40) return "a stride is no multiple of 16 below 2^40";
    if (box[d] < 1 || box[d] > 256) return "a side of its box is not from 1 to 256";
    if (steps[d] != 1) return "it steps over elements, which is not modelled";
  }
  return NULL;
}

static td_cu_result encode_tiled(td_cu_tensor_map *encoded, td_cu_map_type type, uint32_t rank, void *address,
                                 const uint64_t *extents, const uint64_t *strides, const uint32_t *box,
                                 const uint32_t *steps, td_cu_map_interleave interleave, td_cu_map_swizzle swizzle,
                                 td_cu_map_promotion promotion, td_cu_map_fill fill) {
  /* In the order of CUtensorMapDataType. */
  static const td_dtype dtypes[] = {TD_U8, TD_U16, TD_U32, TD_I32, TD_U64, TD_I64, TD_F16, TD_F32, TD_F64, TD_BF16};
  sim_tensor_map map = {"its rank is not from 1 to 5, or an option of it is not modelled",
                        .address = (uintptr_t)address};
  if (rank >= 1 && rank <= 5 && type < TD_COUNT(dtypes) && swizzle <= TD_CU_TENSOR_MAP_SWIZZLE_128B && !interleave &&
      !fill) {
    map.rank = (uint8_t)rank, map.swizzle = (uint8_t)(SIM_CHUNK << swizzle), map.dtype = (uint8_t)dtypes[type];
    for (uint32_t d = 0; d < rank; d++)
      map.extents[d] = extents[d], map.strides[d] = d ? strides[d - 1] : 0, map.box[d] = (uint16_t)box[d];
    map.flaw = flaw_of(&map, box, steps);
  }
  (void)promotion;
  memcpy(encoded, &map, sizeof map);
  return 0;
}

td_cuda_functions td_sim_cu = {.cuTensorMapEncodeTiled = encode_tiled};

sim_tensor_map td_sim_encode_map(const td_tensor_map *map, const td_array *array) {
  td_cu_tensor_map encoded;
  sim_tensor_map decoded;
  td_cuda_encode_map((td_cuda_map){map->rank, map->swizzle, map->axes, map->box, td_cuda_float_type(map)},
                     td_array_address(array), td_dtype_size(array->dtype), array->shape, array->strides, &encoded);
  memcpy(&decoded, &encoded, sizeof decoded);
  return decoded;
}
