/* The few declarations of OpenCL 1.2 that we use, so that building needs no headers. A test holds each row against
   Khronos's. */
#ifndef TD_OPENCL_API_H
#define TD_OPENCL_API_H

#include <stddef.h>
#include <stdint.h>

/* clang-format off */

/* Our name, Khronos's (a macro, so it cannot be pasted into ours), and the value. */
#define TD_OPENCL_CONSTANTS(X) \
  X(TD_CL_MEM_OBJECT_ALLOCATION_FAILURE, CL_MEM_OBJECT_ALLOCATION_FAILURE, -4) \
  X(TD_CL_OUT_OF_HOST_MEMORY, CL_OUT_OF_HOST_MEMORY, -6) \
  X(TD_CL_BUILD_PROGRAM_FAILURE, CL_BUILD_PROGRAM_FAILURE, -11) \
  X(TD_CL_INVALID_BUFFER_SIZE, CL_INVALID_BUFFER_SIZE, -61) \
  X(TD_CL_PLATFORM_NAME, CL_PLATFORM_NAME, 0x0902) \
  X(TD_CL_DEVICE_TYPE_CPU, CL_DEVICE_TYPE_CPU, 1 << 1) \
  X(TD_CL_DEVICE_TYPE_GPU, CL_DEVICE_TYPE_GPU, 1 << 2) \
  X(TD_CL_DEVICE_TYPE_ACCELERATOR, CL_DEVICE_TYPE_ACCELERATOR, 1 << 3) \
  X(TD_CL_DEVICE_MAX_COMPUTE_UNITS, CL_DEVICE_MAX_COMPUTE_UNITS, 0x1002) \
  X(TD_CL_DEVICE_SINGLE_FP_CONFIG, CL_DEVICE_SINGLE_FP_CONFIG, 0x101B) \
  X(TD_CL_DEVICE_GLOBAL_MEM_CACHE_SIZE, CL_DEVICE_GLOBAL_MEM_CACHE_SIZE, 0x101E) \
  X(TD_CL_DEVICE_GLOBAL_MEM_SIZE, CL_DEVICE_GLOBAL_MEM_SIZE, 0x101F) \
  X(TD_CL_DEVICE_NAME, CL_DEVICE_NAME, 0x102B) \
  X(TD_CL_DRIVER_VERSION, CL_DRIVER_VERSION, 0x102D) \
  X(TD_CL_DEVICE_EXTENSIONS, CL_DEVICE_EXTENSIONS, 0x1030) \
  X(TD_CL_DEVICE_SUB_GROUP_SIZES_INTEL, CL_DEVICE_SUB_GROUP_SIZES_INTEL, 0x4108) \
  X(TD_CL_FP_DENORM, CL_FP_DENORM, 1 << 0) \
  X(TD_CL_FP_CORRECTLY_ROUNDED_DIVIDE_SQRT, CL_FP_CORRECTLY_ROUNDED_DIVIDE_SQRT, 1 << 7) \
  X(TD_CL_MEM_READ_WRITE, CL_MEM_READ_WRITE, 1 << 0) \
  X(TD_CL_PROGRAM_BINARY_SIZES, CL_PROGRAM_BINARY_SIZES, 0x1165) \
  X(TD_CL_PROGRAM_BINARIES, CL_PROGRAM_BINARIES, 0x1166) \
  X(TD_CL_PROGRAM_BUILD_LOG, CL_PROGRAM_BUILD_LOG, 0x1183) \
  X(TD_CL_KERNEL_WORK_GROUP_SIZE, CL_KERNEL_WORK_GROUP_SIZE, 0x11B0)

/* Result, name, parameters. */
#define TD_OPENCL_FUNCTIONS(X) \
  X(int32_t, clGetPlatformIDs, (uint32_t, td_cl_platform *, uint32_t *)) \
  X(int32_t, clGetPlatformInfo, (td_cl_platform, uint32_t, size_t, void *, size_t *)) \
  X(int32_t, clGetDeviceIDs, (td_cl_platform, uint64_t, uint32_t, td_cl_device *, uint32_t *)) \
  X(int32_t, clGetDeviceInfo, (td_cl_device, uint32_t, size_t, void *, size_t *)) \
  X(td_cl_context, clCreateContext, (const intptr_t *, uint32_t, const td_cl_device *, \
                                     void (*)(const char *, const void *, size_t, void *), void *, int32_t *)) \
  X(int32_t, clReleaseContext, (td_cl_context)) \
  X(td_cl_queue, clCreateCommandQueue, (td_cl_context, td_cl_device, uint64_t, int32_t *)) \
  X(int32_t, clReleaseCommandQueue, (td_cl_queue)) \
  X(int32_t, clFinish, (td_cl_queue)) \
  X(td_cl_memory, clCreateBuffer, (td_cl_context, uint64_t, size_t, void *, int32_t *)) \
  X(int32_t, clReleaseMemObject, (td_cl_memory)) \
  X(int32_t, clEnqueueWriteBuffer, (td_cl_queue, td_cl_memory, uint32_t, size_t, size_t, const void *, uint32_t, \
                                    const td_cl_event *, td_cl_event *)) \
  X(int32_t, clEnqueueReadBuffer, (td_cl_queue, td_cl_memory, uint32_t, size_t, size_t, void *, uint32_t, \
                                   const td_cl_event *, td_cl_event *)) \
  X(int32_t, clEnqueueCopyBuffer, (td_cl_queue, td_cl_memory, td_cl_memory, size_t, size_t, size_t, uint32_t, \
                                   const td_cl_event *, td_cl_event *)) \
  X(int32_t, clEnqueueFillBuffer, (td_cl_queue, td_cl_memory, const void *, size_t, size_t, size_t, uint32_t, \
                                   const td_cl_event *, td_cl_event *)) \
  X(td_cl_program, clCreateProgramWithSource, (td_cl_context, uint32_t, const char **, const size_t *, int32_t *)) \
  X(td_cl_program, clCreateProgramWithBinary, (td_cl_context, uint32_t, const td_cl_device *, const size_t *, \
                                               const unsigned char **, int32_t *, int32_t *)) \
  X(int32_t, clBuildProgram, (td_cl_program, uint32_t, const td_cl_device *, const char *, \
                              void (*)(td_cl_program, void *), void *)) \
  X(int32_t, clGetProgramInfo, (td_cl_program, uint32_t, size_t, void *, size_t *)) \
  X(int32_t, clGetProgramBuildInfo, (td_cl_program, td_cl_device, uint32_t, size_t, void *, size_t *)) \
  X(int32_t, clReleaseProgram, (td_cl_program)) \
  X(td_cl_kernel, clCreateKernel, (td_cl_program, const char *, int32_t *)) \
  X(int32_t, clGetKernelWorkGroupInfo, (td_cl_kernel, td_cl_device, uint32_t, size_t, void *, size_t *)) \
  X(int32_t, clReleaseKernel, (td_cl_kernel)) \
  X(int32_t, clSetKernelArg, (td_cl_kernel, uint32_t, size_t, const void *)) \
  X(int32_t, clEnqueueNDRangeKernel, (td_cl_queue, td_cl_kernel, uint32_t, const size_t *, const size_t *, \
                                      const size_t *, uint32_t, const td_cl_event *, td_cl_event *))

#define X(name, theirs, value) name = (value),
enum { TD_OPENCL_CONSTANTS(X) };
#undef X

/* clang-format on */

typedef void *td_cl_platform, *td_cl_device, *td_cl_context, *td_cl_queue, *td_cl_memory, *td_cl_event, *td_cl_program,
    *td_cl_kernel;

#endif
