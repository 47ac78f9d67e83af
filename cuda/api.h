/* The few declarations of the CUDA driver and of NVRTC that we use, so that building needs no toolkit. A test holds
   each row against NVIDIA's headers. */
#ifndef TD_CUDA_API_H
#define TD_CUDA_API_H

#include <stdalign.h>
#include <stddef.h>
#include <stdint.h>

/* clang-format off */

/* Each is TD_ and NVIDIA's name. */
#define TD_CUDA_CONSTANTS(X) \
  X(CUDA_ERROR_OUT_OF_MEMORY, 2) \
  X(CUDA_ERROR_NO_DEVICE, 100) \
  X(CUDA_ERROR_INVALID_IMAGE, 200) \
  X(CUDA_ERROR_NO_BINARY_FOR_GPU, 209) \
  X(CUDA_ERROR_ILLEGAL_ADDRESS, 700) \
  X(CUDA_ERROR_LAUNCH_OUT_OF_RESOURCES, 701) \
  X(CUDA_ERROR_LAUNCH_TIMEOUT, 702) \
  X(CUDA_ERROR_ASSERT, 710) \
  X(CUDA_ERROR_HARDWARE_STACK_ERROR, 714) \
  X(CUDA_ERROR_LAUNCH_FAILED, 719) \
  X(CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT, 16) \
  X(CU_DEVICE_ATTRIBUTE_L2_CACHE_SIZE, 38) \
  X(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, 75) \
  X(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, 76) \
  X(CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES, 8) \
  X(CU_FUNC_ATTRIBUTE_NON_PORTABLE_CLUSTER_SIZE_ALLOWED, 14) \
  X(CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION, 4) \
  X(CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION, 6) \
  X(CU_STREAM_NON_BLOCKING, 1) \
  X(CU_STREAM_CAPTURE_STATUS_NONE, 0) \
  X(CU_STREAM_CAPTURE_STATUS_ACTIVE, 1) \
  X(CU_STREAM_CAPTURE_MODE_RELAXED, 2) \
  X(CU_USER_OBJECT_NO_DESTRUCTOR_SYNC, 1) \
  X(CU_GRAPH_USER_OBJECT_MOVE, 1) \
  X(CU_TENSOR_MAP_DATA_TYPE_UINT8, 0) \
  X(CU_TENSOR_MAP_DATA_TYPE_UINT16, 1) \
  X(CU_TENSOR_MAP_DATA_TYPE_UINT32, 2) \
  X(CU_TENSOR_MAP_DATA_TYPE_UINT64, 4) \
  X(CU_TENSOR_MAP_DATA_TYPE_FLOAT16, 6) \
  X(CU_TENSOR_MAP_DATA_TYPE_FLOAT32, 7) \
  X(CU_TENSOR_MAP_DATA_TYPE_BFLOAT16, 9) \
  X(CU_TENSOR_MAP_INTERLEAVE_NONE, 0) \
  X(CU_TENSOR_MAP_SWIZZLE_NONE, 0) \
  X(CU_TENSOR_MAP_SWIZZLE_32B, 1) \
  X(CU_TENSOR_MAP_SWIZZLE_64B, 2) \
  X(CU_TENSOR_MAP_SWIZZLE_128B, 3) \
  X(CU_TENSOR_MAP_L2_PROMOTION_L2_128B, 2) \
  X(CU_TENSOR_MAP_L2_PROMOTION_L2_256B, 3) \
  X(CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE, 0) \
  X(NVRTC_ERROR_OUT_OF_MEMORY, 1) \
  X(NVRTC_ERROR_INVALID_OPTION, 5) \
  X(NVRTC_ERROR_BUILTIN_OPERATION_FAILURE, 7)

/* Our name, what it is to us, and NVIDIA's name. */
#define TD_CUDA_TYPES(X) \
  X(td_cu_pointer,            unsigned long long, CUdeviceptr) \
  X(td_cu_context,            void *, CUcontext) \
  X(td_cu_stream,             void *, CUstream) \
  X(td_cu_module,             void *, CUmodule) \
  X(td_cu_function,           void *, CUfunction) \
  X(td_cu_event,              void *, CUevent) \
  X(td_cu_graph,              void *, CUgraph) \
  X(td_cu_graph_exec,         void *, CUgraphExec) \
  X(td_cu_graph_node,         void *, CUgraphNode) \
  X(td_cu_user_object,        void *, CUuserObject) \
  X(td_cu_result,             int, CUresult) \
  X(td_cu_device_attribute,   int, CUdevice_attribute) \
  X(td_cu_function_attribute, int, CUfunction_attribute) \
  X(td_cu_capture_mode,       int, CUstreamCaptureMode) \
  X(td_cu_capture_status,     int, CUstreamCaptureStatus) \
  X(td_cu_map_type,           int, CUtensorMapDataType) \
  X(td_cu_map_interleave,     int, CUtensorMapInterleave) \
  X(td_cu_map_swizzle,        int, CUtensorMapSwizzle) \
  X(td_cu_map_promotion,      int, CUtensorMapL2promotion) \
  X(td_cu_map_fill,           int, CUtensorMapFloatOOBfill) \
  X(td_nvrtc_program,         void *, nvrtcProgram)

/* Name, the version in its symbol, parameters. All are in drivers for CUDA 12.0 and later. */
#define TD_CUDA_FUNCTIONS(X) \
  X(cuInit, , (unsigned)) \
  X(cuDriverGetVersion, , (int *)) \
  X(cuGetErrorName, , (td_cu_result, const char **)) \
  X(cuGetErrorString, , (td_cu_result, const char **)) \
  X(cuDeviceGetCount, , (int *)) \
  X(cuDeviceGet, , (int *, int)) \
  X(cuDeviceGetName, , (char *, int, int)) \
  X(cuDeviceTotalMem, _v2, (size_t *, int)) \
  X(cuDeviceGetAttribute, , (int *, td_cu_device_attribute, int)) \
  X(cuDevicePrimaryCtxRetain, , (td_cu_context *, int)) \
  X(cuDevicePrimaryCtxRelease, _v2, (int)) \
  X(cuCtxGetCurrent, , (td_cu_context *)) \
  X(cuCtxGetId, , (td_cu_context, unsigned long long *)) \
  X(cuCtxGetDevice, , (int *)) \
  X(cuCtxPushCurrent, _v2, (td_cu_context)) \
  X(cuCtxPopCurrent, _v2, (td_cu_context *)) \
  X(cuMemAlloc, _v2, (td_cu_pointer *, size_t)) \
  X(cuMemFree, _v2, (td_cu_pointer)) \
  X(cuMemAllocAsync, , (td_cu_pointer *, size_t, td_cu_stream)) \
  X(cuMemFreeAsync, , (td_cu_pointer, td_cu_stream)) \
  X(cuMemcpyHtoDAsync, _v2, (td_cu_pointer, const void *, size_t, td_cu_stream)) \
  X(cuMemcpyDtoHAsync, _v2, (void *, td_cu_pointer, size_t, td_cu_stream)) \
  X(cuMemcpyDtoDAsync, _v2, (td_cu_pointer, td_cu_pointer, size_t, td_cu_stream)) \
  X(cuMemsetD8Async, , (td_cu_pointer, unsigned char, size_t, td_cu_stream)) \
  X(cuStreamCreate, , (td_cu_stream *, unsigned)) \
  X(cuStreamDestroy, _v2, (td_cu_stream)) \
  X(cuStreamSynchronize, , (td_cu_stream)) \
  X(cuStreamGetId, , (td_cu_stream, unsigned long long *)) \
  X(cuStreamGetCaptureInfo, _v2, (td_cu_stream, td_cu_capture_status *, uint64_t *, td_cu_graph *, \
                                  const td_cu_graph_node **, size_t *)) \
  X(cuStreamIsCapturing, , (td_cu_stream, td_cu_capture_status *)) \
  X(cuStreamBeginCapture, _v2, (td_cu_stream, td_cu_capture_mode)) \
  X(cuStreamEndCapture, , (td_cu_stream, td_cu_graph *)) \
  X(cuThreadExchangeStreamCaptureMode, , (td_cu_capture_mode *)) \
  X(cuGraphInstantiateWithFlags, , (td_cu_graph_exec *, td_cu_graph, unsigned long long)) \
  X(cuGraphLaunch, , (td_cu_graph_exec, td_cu_stream)) \
  X(cuGraphDestroy, , (td_cu_graph)) \
  X(cuGraphExecDestroy, , (td_cu_graph_exec)) \
  X(cuUserObjectCreate, , (td_cu_user_object *, void *, void (*)(void *), unsigned, unsigned)) \
  X(cuUserObjectRelease, , (td_cu_user_object, unsigned)) \
  X(cuGraphRetainUserObject, , (td_cu_graph, td_cu_user_object, unsigned, unsigned)) \
  X(cuEventCreate, , (td_cu_event *, unsigned)) \
  X(cuEventDestroy, _v2, (td_cu_event)) \
  X(cuEventRecord, , (td_cu_event, td_cu_stream)) \
  X(cuEventElapsedTime, , (float *, td_cu_event, td_cu_event)) \
  X(cuModuleLoadData, , (td_cu_module *, const void *)) \
  X(cuModuleUnload, , (td_cu_module)) \
  X(cuModuleGetGlobal, _v2, (td_cu_pointer *, size_t *, td_cu_module, const char *)) \
  X(cuModuleGetFunction, , (td_cu_function *, td_cu_module, const char *)) \
  X(cuFuncSetAttribute, , (td_cu_function, td_cu_function_attribute, int)) \
  X(cuOccupancyMaxActiveBlocksPerMultiprocessor, , (int *, td_cu_function, int, size_t)) \
  X(cuOccupancyMaxActiveClusters, , (int *, td_cu_function, const td_cu_launch_config *)) \
  X(cuLaunchKernelEx, , (const td_cu_launch_config *, td_cu_function, void **, void **)) \
  X(cuTensorMapEncodeTiled, , (td_cu_tensor_map *, td_cu_map_type, uint32_t, void *, const uint64_t *, \
                               const uint64_t *, const uint32_t *, const uint32_t *, td_cu_map_interleave, \
                               td_cu_map_swizzle, td_cu_map_promotion, td_cu_map_fill))

#define TD_NVRTC_FUNCTIONS(X) \
  X(nvrtcVersion, , (int *, int *)) \
  X(nvrtcGetNumSupportedArchs, , (int *)) \
  X(nvrtcGetSupportedArchs, , (int *)) \
  X(nvrtcCreateProgram, , (td_nvrtc_program *, const char *, const char *, int, const char *const *, \
                           const char *const *)) \
  X(nvrtcDestroyProgram, , (td_nvrtc_program *)) \
  X(nvrtcCompileProgram, , (td_nvrtc_program, int, const char *const *)) \
  X(nvrtcGetProgramLogSize, , (td_nvrtc_program, size_t *)) \
  X(nvrtcGetProgramLog, , (td_nvrtc_program, char *)) \
  X(nvrtcGetCUBINSize, , (td_nvrtc_program, size_t *)) \
  X(nvrtcGetCUBIN, , (td_nvrtc_program, char *))

#define X(name, value) TD_##name = (value),
enum { TD_CUDA_CONSTANTS(X) TD_CU_STREAM_PER_THREAD = 2 };
#undef X

#define X(name, type, theirs) typedef type name;
TD_CUDA_TYPES(X)
#undef X

/* clang-format on */

typedef struct td_cu_launch_attribute {
  int id;
  alignas(8) unsigned value[16];
} td_cu_launch_attribute;

typedef struct td_cu_launch_config {
  unsigned grid[3], block[3], shared_bytes;
  td_cu_stream stream;
  td_cu_launch_attribute *attributes;
  unsigned attribute_count;
} td_cu_launch_config;

typedef struct td_cu_tensor_map {
  alignas(128) uint64_t opaque[16];
} td_cu_tensor_map;

typedef struct td_cuda_functions {
#define X(name, version, parameters) td_cu_result(*name) parameters;
  TD_CUDA_FUNCTIONS(X)
#undef X
} td_cuda_functions;

#endif
