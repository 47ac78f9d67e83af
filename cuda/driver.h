/* NVIDIA GPUs, through a driver that is opened when first needed. */
#ifndef TD_CUDA_DRIVER_H
#define TD_CUDA_DRIVER_H

#include "device/driver.h"

/* 0 where there is no driver that works. */
int td_cuda_count(void);
/* An error says what is missing, and what to install. It makes no context. */
td_status td_cuda_open(int ordinal, td_device **device, td_error *err);

#endif
