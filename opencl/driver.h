/* OpenCL devices, GPUs first, through a loader that is opened when first needed. */
#ifndef TD_OPENCL_DRIVER_H
#define TD_OPENCL_DRIVER_H

#include "device/driver.h"

/* 0 where there is no loader. */
int td_opencl_count(void);
/* An error says what is missing, and what to install. It makes no context. */
td_status td_opencl_open(int ordinal, td_device **device, td_error *err);

#endif
