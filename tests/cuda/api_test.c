/* Our declarations of the driver and of NVRTC against NVIDIA's own. Types are checked by compiling this file. */
#include "cuda/api.h"
#include "tests/support/test.h"

#if __has_include(<cuda.h>) && __has_include(<nvrtc.h>)
#include <cuda.h>
#include <cudaTypedefs.h>
#include <nvrtc.h>
#include <string.h>

#define TEXT_OF(name) #name
#define SYMBOL_OF(name) TEXT_OF(name)

TEST(cuda_api, constants) {
#define X(name, value) CHECK_INT(TD_##name, name);
  TD_CUDA_CONSTANTS(X)
#undef X
  CHECK_INT(TD_CU_STREAM_PER_THREAD, (uintptr_t)CU_STREAM_PER_THREAD);
}

TEST(cuda_api, layouts) {
#define X(ours, type, theirs) CHECK_INT(sizeof(ours), sizeof(theirs));
  TD_CUDA_TYPES(X)
  X(td_cu_launch_attribute, , CUlaunchAttribute)
  X(td_cu_launch_config, , CUlaunchConfig)
  X(td_cu_tensor_map, , CUtensorMap)
#undef X
  CHECK_INT(alignof(td_cu_tensor_map) % alignof(CUtensorMap), 0);
  CHECK_INT(offsetof(td_cu_launch_attribute, value), offsetof(CUlaunchAttribute, value.clusterDim.x));
  CHECK_INT(offsetof(td_cu_launch_attribute, value[2]), offsetof(CUlaunchAttribute, value.clusterDim.z));
  CHECK_INT(offsetof(td_cu_launch_attribute, value),
            offsetof(CUlaunchAttribute, value.programmaticStreamSerializationAllowed));
  CHECK_INT(offsetof(td_cu_launch_config, grid), offsetof(CUlaunchConfig, gridDimX));
  CHECK_INT(offsetof(td_cu_launch_config, block), offsetof(CUlaunchConfig, blockDimX));
  CHECK_INT(offsetof(td_cu_launch_config, shared_bytes), offsetof(CUlaunchConfig, sharedMemBytes));
  CHECK_INT(offsetof(td_cu_launch_config, stream), offsetof(CUlaunchConfig, hStream));
  CHECK_INT(offsetof(td_cu_launch_config, attributes), offsetof(CUlaunchConfig, attrs));
  CHECK_INT(offsetof(td_cu_launch_config, attribute_count), offsetof(CUlaunchConfig, numAttrs));
}

TEST(cuda_api, symbols) {
  /* Later toolkits gave two functions new versions. Ours are what older drivers have, and all still export them. */
#define X(name, version, parameters) \
  if (!strstr("cuEventElapsedTime cuStreamGetCaptureInfo", #name)) CHECK_STR(#name #version, SYMBOL_OF(name));
  TD_CUDA_FUNCTIONS(X)
  TD_NVRTC_FUNCTIONS(X)
#undef X
}

/* From here on our names stand for NVIDIA's types, so each row must spell its function's very type. */
#define td_cu_pointer CUdeviceptr
#define td_cu_context CUcontext
#define td_cu_stream CUstream
#define td_cu_module CUmodule
#define td_cu_function CUfunction
#define td_cu_event CUevent
#define td_cu_graph CUgraph
#define td_cu_graph_exec CUgraphExec
#define td_cu_graph_node CUgraphNode
#define td_cu_user_object CUuserObject
#define td_cu_result CUresult
#define td_cu_device_attribute CUdevice_attribute
#define td_cu_function_attribute CUfunction_attribute
#define td_cu_capture_mode CUstreamCaptureMode
#define td_cu_capture_status CUstreamCaptureStatus
#define td_cu_map_type CUtensorMapDataType
#define td_cu_map_interleave CUtensorMapInterleave
#define td_cu_map_swizzle CUtensorMapSwizzle
#define td_cu_map_promotion CUtensorMapL2promotion
#define td_cu_map_fill CUtensorMapFloatOOBfill
#define td_cu_launch_config CUlaunchConfig
#define td_cu_tensor_map CUtensorMap
#define td_nvrtc_program nvrtcProgram

/* CUDA 13's header declares that older version only for the driver's own build. */
#undef cuStreamGetCaptureInfo
#define cuStreamGetCaptureInfo (*(PFN_cuStreamGetCaptureInfo_v11030)NULL)

#define X(name, version, parameters) _Static_assert(_Generic(&name, RESULT(*) parameters : 1, default : 0), #name);
#define RESULT CUresult
TD_CUDA_FUNCTIONS(X)
#undef RESULT
#define RESULT nvrtcResult
TD_NVRTC_FUNCTIONS(X)

#else
TEST(cuda_api, constants) { SKIP("the CUDA toolkit's headers are not installed"); }
#endif
