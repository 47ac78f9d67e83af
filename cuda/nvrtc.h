/* NVIDIA's run-time compiler, opened when first needed. It works with no GPU and no driver. */
#ifndef TD_CUDA_NVRTC_H
#define TD_CUDA_NVRTC_H

#include "device/driver.h"

/* A compiler of cubins for compute capability 10 * major + minor. It is the newest NVRTC, 12.4 at least, whose
   output a driver for CUDA `driver_major` can load; 0 is for any driver. With none, or one that does not know the
   target, this gives TD_ERR_NO_DEVICE. */
td_status td_nvrtc_compiler(int capability, int driver_major, td_device_compiler *compiler, td_error *err);
/* Writes "sm_80", "sm_90a" and so on. */
void td_cuda_target_name(int capability, char name[16]);

#endif
