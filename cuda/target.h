/* The generator's tables for NVIDIA GPUs. */
#ifndef TD_CUDA_TARGET_H
#define TD_CUDA_TARGET_H

#include "codegen/codegen.h"

/* The array of a module that draws tasks; see cuda/counters.c. */
#define TD_CUDA_COUNTERS "td_task_counters"
#define TD_CUDA_COUNTER_COUNT 4096

/* The target for compute capability 10 * major + minor, or NULL below 80. Compile its source with --fmad=false, for
   sm_90a where the capability is 90. A tensor map is a 128-byte parameter. */
const td_target *td_cuda_target(int capability);

/* The td_cu_map_type of the floats that a map adds, or 0. */
int td_cuda_float_type(const td_tensor_map *map);

#endif
