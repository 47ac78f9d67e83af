/* NVIDIA's run-time compiler, opened when first needed. It works with no GPU and no driver. */
#ifndef TD_CUDA_NVRTC_H
#define TD_CUDA_NVRTC_H

#include "device/driver.h"

/* A compiler of cubins for compute capability 10 * major + minor. Where several are installed, the first call chooses
   one that a driver for CUDA `driver_major` can load; 0 is for any driver. */
td_status td_nvrtc_compiler(int capability, int driver_major, td_device_compiler *compiler, td_error *err);
/* Writes "sm_80", "sm_90a" and so on. */
void td_cuda_target_name(int capability, char name[16]);

#endif
