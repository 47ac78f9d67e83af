/* Our declarations of OpenCL against Khronos's own. Types are checked by compiling this file. */
#include "opencl/api.h"
#include "tests/support/test.h"

#if __has_include(<CL/cl.h>)
#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl.h>
#include <CL/cl_ext.h>

TEST(opencl_api, constants) {
#define X(ours, theirs, value) CHECK_INT(ours, theirs);
  TD_OPENCL_CONSTANTS(X)
#undef X
}

/* From here on our names stand for Khronos's types, so each row must spell its function's very type. */
#define td_cl_platform cl_platform_id
#define td_cl_device cl_device_id
#define td_cl_context cl_context
#define td_cl_queue cl_command_queue
#define td_cl_memory cl_mem
#define td_cl_event cl_event
#define td_cl_program cl_program
#define td_cl_kernel cl_kernel

#define X(result, name, parameters) _Static_assert(_Generic(&name, result(*) parameters : 1, default : 0), #name);
TD_OPENCL_FUNCTIONS(X)

#else
TEST(opencl_api, constants) { SKIP("the OpenCL headers are not installed"); }
#endif
