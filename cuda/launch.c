/* Loading a cubin, and launching it with its tensor maps, its cluster and its overlap. */
#include <stdlib.h>

#include "codegen/codegen.h"
#include "core/base/error.h"
#include "core/base/integer.h"
#include "cuda/context.h"

enum { MOST_TENSOR_MAPS = 128 };

typedef struct cuda_module {
  td_module base;
  td_cu_module module;
  td_cu_function function;
} cuda_module;

static td_cuda_block block_of(const td_program *program) {
  return (td_cuda_block){program->threads, (int)td_larger(program->cluster, 1), (int)program->shared_bytes,
                         program->overlap};
}

static td_status prepare_function(td_device *device, const td_program *program, cuda_module *m, td_error *err) {
  td_cu_result result = td_cu.cuModuleGetFunction(&m->function, m->module, program->entry);
  if (result) return td_cuda_check(device, result, "find the kernel in its module", err);
  int resident;
  result = td_cuda_set_up(m->function, block_of(program), device->info.units, &resident);
  m->base.resident_clusters = resident;
  if (result || resident)
    return td_cuda_check(device, result, "give the kernel its shared memory and its cluster", err);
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
  return td_cuda_encode_map((td_cuda_map){map->rank, map->swizzle, map->axes, map->box},
                            (char *)array->data + array->offset, td_dtype_size(array->dtype), array->shape,
                            array->strides, encoded);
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
  td_cu_launch_config config = td_cuda_launch_config(block_of(program), launch->clusters, launch->stream, attributes);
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
