/* tandem: block kernels that run in a CPU interpreter, on CUDA and on OpenCL. This includes the whole interface. */
#ifndef TANDEM_H
#define TANDEM_H

#define TD_VERSION "0.1.0"

#include "tandem/base.h"
#include "tandem/call.h"
#include "tandem/debug.h"
#include "tandem/diff.h"
#include "tandem/export.h"
#include "tandem/kernel.h"
#include "tandem/npy.h"
#include "tandem/ops.h"
#include "tandem/tune.h"
#include "tandem/view.h"

#endif
