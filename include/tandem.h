/* tandem: block kernels that run in a CPU interpreter, on CUDA and on OpenCL. This includes the whole interface.
   Every name that starts with td_ or TD_ is kept for the library, declared here or not. */
#ifndef TANDEM_H
#define TANDEM_H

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

/* The version of these headers, and that of the library which the program is running with. */
#define TD_VERSION "0.2.0"
TD_API const char *td_library_version(void);

#endif
