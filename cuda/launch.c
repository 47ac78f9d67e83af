/* Launching a module with its tensor maps (TMA descriptors), its cluster and its dependent launch. */
#include "codegen/codegen.h"
#include "cuda/context.h"
#include "cuda/target.h"

static td_cu_result encode_map(const td_tensor_map *map, const td_array *array, td_cu_tensor_map *encoded) {
  return td_cuda_encode_map((td_cuda_map){map->rank, map->swizzle, map->axes, map->box, td_cuda_float_type(map)},
                            (char *)array->data + array->offset, td_dtype_size(array->dtype), array->shape,
                            array->strides, encoded);
}

static td_status launch_in_context(td_device *device, td_cuda_module *m, const td_launch *launch, td_error *err) {
  const td_program *program = launch->program;
  const td_array *const *arrays = launch->binding->arrays;
  td_cu_tensor_map maps[TD_MOST_TENSOR_MAPS], *map = maps;
  int64_t clusters = launch->clusters;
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
    case TD_PARAMETER_COUNTER:
      words[n] = td_cuda_counter(m, launch->stream);
      if (!words[n] && !program->workspace_bytes) clusters = (int64_t)launch->scalars[0];
      break;
    case TD_PARAMETER_LOG: words[n] = td_cuda_address(launch->log); break;
    case TD_PARAMETER_TENSOR_MAP: {
      td_cu_result result = encode_map(&p->map, arrays[p->map.operand], map);
      if (result) return td_cuda_check(device, result, "describe an operand for TMA", err);
      values[n] = map++;
    }
    }
  }
  td_cu_launch_attribute attributes[2];
  td_cu_launch_config config = td_cuda_launch_config(m->block, clusters, launch->stream, attributes);
  td_cu_result result = td_cuda_hold(m, launch->stream);
  if (!result) result = td_cu.cuLaunchKernelEx(&config, m->function, values, NULL);
  return td_cuda_check(device, result, "launch the kernel", err);
}

td_status td_cuda_launch(td_device *device, td_module *module, const td_launch *launch, td_error *err) {
  td_cuda_visit visit = td_cuda_enter(device, false);
  if (!visit.result) visit.status = launch_in_context(device, (td_cuda_module *)module, launch, err);
  return td_cuda_leave(&visit, "launch the kernel", err);
}
