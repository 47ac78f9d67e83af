/* Loading a cubin, and launching it with its tensor maps, its cluster and its overlap. */
#include <stdlib.h>

#include "codegen/codegen.h"
#include "core/error.h"
#include "core/integer.h"
#include "cuda/context.h"

enum { MOST_TENSOR_MAPS = 128, LARGEST_PORTABLE_CLUSTER = 8 };

typedef struct cuda_module {
  td_module base;
  td_cu_module module;
  td_cu_function function;
} cuda_module;

static td_cu_launch_config launch_config(const td_program *program, int64_t clusters, void *stream,
                                         td_cu_launch_attribute attributes[2]) {
  unsigned cluster = (unsigned)td_larger(program->cluster, 1), count = 0;
  if (cluster > 1)
    attributes[count++] = (td_cu_launch_attribute){TD_CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION, {cluster, 1, 1}};
  if (program->overlap)
    attributes[count++] = (td_cu_launch_attribute){TD_CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION, {1}};
  return (td_cu_launch_config){.grid = {(unsigned)td_smaller(clusters, INT32_MAX / cluster) * cluster, 1, 1},
                               .block = {(unsigned)program->threads, 1, 1},
                               .shared_bytes = (unsigned)program->shared_bytes,
                               .stream = stream,
                               .attributes = attributes,
                               .attribute_count = count};
}

static td_cu_result count_resident(const td_device *device, const td_program *program, cuda_module *m) {
  int count = 0;
  td_cu_result result;
  if (program->cluster > 1) {
    td_cu_launch_attribute attributes[2];
    td_cu_launch_config config = launch_config(program, device->info.units, NULL, attributes);
    config.attribute_count = 1; /* the cluster's size alone */
    result = td_cu.cuOccupancyMaxActiveClusters(&count, m->function, &config);
  } else {
    result = td_cu.cuOccupancyMaxActiveBlocksPerMultiprocessor(&count, m->function, program->threads,
                                                               (size_t)program->shared_bytes);
    count *= device->info.units;
  }
  m->base.resident_clusters = count;
  return result;
}

static td_status prepare_function(td_device *device, const td_program *program, cuda_module *m, td_error *err) {
  td_cu_result result = td_cu.cuModuleGetFunction(&m->function, m->module, program->entry);
  if (result) return td_cuda_check(device, result, "find the kernel in its module", err);
  if (program->shared_bytes)
    result = td_cu.cuFuncSetAttribute(m->function, TD_CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES,
                                      (int)program->shared_bytes);
  if (!result && program->cluster > LARGEST_PORTABLE_CLUSTER)
    result = td_cu.cuFuncSetAttribute(m->function, TD_CU_FUNC_ATTRIBUTE_NON_PORTABLE_CLUSTER_SIZE_ALLOWED, 1);
  if (result) return td_cuda_check(device, result, "give the kernel its shared memory and its cluster", err);
  td_status status = td_cuda_check(device, count_resident(device, program, m), "work out the kernel's occupancy", err);
  if (status || m->base.resident_clusters) return status;
  return td_fail(err, TD_ERR_UNSUPPORTED,
                 "%s cannot hold \"%s\": %d threads and %d bytes of shared memory a block, in clusters of %d; use "
                 "fewer warps or stages, or a smaller cluster",
                 device->info.mode, program->entry, program->threads, (int)program->shared_bytes, program->cluster);
}

td_status td_cuda_load(td_device *device, const td_program *program, const td_binary *binary, td_module **module,
                       td_error *err) {
  int maps = 0;
  for (int n = 0; n < program->parameter_count; n++) maps += program->parameters[n].kind == TD_PARAMETER_TENSOR_MAP;
  if (maps > MOST_TENSOR_MAPS)
    return td_fail(err, TD_ERR_UNSUPPORTED, "\"%s\" needs %d tensor maps, and a launch holds %d; call it as `portable`",
                   program->entry, maps, MOST_TENSOR_MAPS);
  cuda_module *m = calloc(1, sizeof *m);
  if (!m) return td_out_of_memory(err);
  td_cuda_visit visit;
  td_status status = td_cuda_enter(device, true, &visit, err);
  if (!status) {
    status = td_cuda_check(device, td_cu.cuModuleLoadData(&m->module, binary->data), "load the kernel", err);
    if (!status && (status = prepare_function(device, program, m, err))) td_cu.cuModuleUnload(m->module);
    td_cuda_leave(&visit);
  }
  if (status) free(m);
  else *module = &m->base;
  return status;
}

void td_cuda_unload(td_device *device, td_module *module) {
  cuda_module *m = (cuda_module *)module;
  td_cuda_visit visit;
  if (!td_cuda_enter(device, true, &visit, NULL)) {
    td_cu.cuModuleUnload(m->module);
    td_cuda_leave(&visit);
  }
  free(m);
}

static td_cu_result encode_map(const td_tensor_map *map, const td_array *array, td_cu_tensor_map *encoded) {
  /* A bulk copy only moves bits, so the element's size is all that its type must say. */
  static const td_cu_map_type types[] = {[1] = TD_CU_TENSOR_MAP_DATA_TYPE_UINT8,
                                         [2] = TD_CU_TENSOR_MAP_DATA_TYPE_UINT16,
                                         [4] = TD_CU_TENSOR_MAP_DATA_TYPE_UINT32,
                                         [8] = TD_CU_TENSOR_MAP_DATA_TYPE_UINT64};
  static const td_cu_map_swizzle swizzles[] = {[0] = TD_CU_TENSOR_MAP_SWIZZLE_NONE,
                                               [32 / 32] = TD_CU_TENSOR_MAP_SWIZZLE_32B,
                                               [64 / 32] = TD_CU_TENSOR_MAP_SWIZZLE_64B,
                                               [128 / 32] = TD_CU_TENSOR_MAP_SWIZZLE_128B};
  static const uint32_t unit_steps[5] = {1, 1, 1, 1, 1};
  uint64_t size = (uint64_t)td_dtype_size(array->dtype), extents[5], strides[5], inner_bytes = 0;
  uint32_t box[5];
  for (int dim = 0; dim < map->rank; dim++) {
    int axis = map->axes[dim];
    extents[dim] = (uint64_t)array->shape[axis];
    box[dim] = (uint32_t)map->box[dim];
    if (dim == 0) strides[dim] = size;
    else if (extents[dim] > 1) strides[dim] = (uint64_t)array->strides[axis] * size;
    else strides[dim] = inner_bytes < (1ULL << 39) ? (inner_bytes + 15) / 16 * 16 : 16; /* never used, but checked */
    inner_bytes = strides[dim] * extents[dim];
  }
  return td_cu.cuTensorMapEncodeTiled(encoded, types[size], (uint32_t)map->rank, (char *)array->data + array->offset,
                                      extents, strides + 1, box, unit_steps, TD_CU_TENSOR_MAP_INTERLEAVE_NONE,
                                      swizzles[map->swizzle / 32], TD_CU_TENSOR_MAP_L2_PROMOTION_L2_256B,
                                      TD_CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE);
}

static td_status launch_in_context(td_device *device, const cuda_module *m, const td_launch *launch, td_error *err) {
  const td_program *program = launch->program;
  const td_array *const *arrays = launch->binding->arrays;
  td_cu_tensor_map maps[MOST_TENSOR_MAPS], *map = maps;
  uint64_t words[TD_MAX_PARAMETERS];
  void *values[TD_MAX_PARAMETERS];
  for (int n = 0; n < program->parameter_count; n++) {
    const td_parameter *p = &program->parameters[n];
    values[n] = &words[n];
    switch (p->kind) {
    case TD_PARAMETER_ARRAY:
      words[n] = td_cuda_address((td_pointer){arrays[p->index]->data, arrays[p->index]->offset});
      break;
    case TD_PARAMETER_SCALAR: words[n] = launch->scalars[p->index]; break;
    case TD_PARAMETER_WORKSPACE: words[n] = td_cuda_address(launch->workspace); break;
    case TD_PARAMETER_LOG: words[n] = td_cuda_address(launch->log); break;
    case TD_PARAMETER_TENSOR_MAP: {
      td_cu_result result = encode_map(&p->map, arrays[p->map.operand], map);
      if (result) return td_cuda_check(device, result, "describe an operand for bulk copies", err);
      values[n] = map++;
    }
    }
  }
  td_cu_launch_attribute attributes[2];
  td_cu_launch_config config = launch_config(program, launch->clusters, launch->stream, attributes);
  return td_cuda_check(device, td_cu.cuLaunchKernelEx(&config, m->function, values, NULL), "launch the kernel", err);
}

td_status td_cuda_launch(td_device *device, td_module *module, const td_launch *launch, td_error *err) {
  td_cuda_visit visit;
  td_status status = td_cuda_enter(device, false, &visit, err);
  if (status) return status;
  status = launch_in_context(device, (const cuda_module *)module, launch, err);
  td_cuda_leave(&visit);
  return status;
}
