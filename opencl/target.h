/* The generator's tables for OpenCL devices. */
#ifndef TD_OPENCL_TARGET_H
#define TD_OPENCL_TARGET_H

#include "codegen/codegen.h"

/* `matrix_lanes` is 8 or 16, the smallest sub-group, for a device with Intel's XMX units, and 0 for any other. The
   source is OpenCL C 1.2, and needs at most 256 work-items in a group and 32 KiB of local memory. */
const td_target *td_opencl_target(int matrix_lanes);

#endif
