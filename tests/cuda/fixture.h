/* Cases on the mock driver, and acting as a program that uses CUDA itself, on the mock or on a real GPU. */
#ifndef TESTS_CUDA_FIXTURE_H
#define TESTS_CUDA_FIXTURE_H

#include "cuda/context.h"
#include "tests/cuda/mock/mock.h"
#include "tests/support/process.h"

/* The rest of the case runs in a process whose CUDA driver is the mock. Further "NAME=VALUE" settings may be given. */
#define ON_THE_MOCK(...) IN_OWN_PROCESS(test_mock_setting(), __VA_ARGS__)
/* The same with the mock's compiler too, and an empty disk cache. */
#define WITH_A_MOCK_COMPILER() \
  ON_THE_MOCK(test_mock_compiler_setting(), test_format("TANDEM_CACHE_DIR=%s", test_path("cache")))
/* The same with the real compiler; the case is skipped where there is none. */
#define WITH_NVRTC_ON_THE_MOCK()                                                        \
  do {                                                                                  \
    if (test_is_instrumented()) SKIP("NVRTC is not run under Valgrind or a sanitizer"); \
    ON_THE_MOCK(NULL);                                                                  \
    td_device_compiler compiler;                                                        \
    td_device *first = test_open_gpu("cuda");                                           \
    if (first->driver->compiler(first, &compiler, ERR)) SKIP("%s", ERR->message);       \
  } while (0)
const char *test_mock_setting(void);
const char *test_mock_compiler_setting(void);
mock_state *test_mock(void);
/* Stores x, f32 [n], in place. The mock runs nothing, so this is a kernel that it gets right, and can tune. */
void test_copy_in_place(td_builder *b);
/* For other kernels: writes and uses a tuning file in which `config` is fastest for the call's "m". Returns its path.
 */
const char *test_use_as_fastest(td_kernel *kernel, const td_arg *args, const char *config);

/* One of the mock's, which is never absent. */
td_device *test_open_gpu(const char *mode);
/* Of f16, not initialised, until the case ends. */
td_array *test_matrix(td_device *gpu, int rows, int columns);
/* Makes the GPU's context current until the case ends, and gives a stream that lasts as long. */
td_cu_stream test_own_stream(td_device *gpu);
/* Starts a capture in the strictest mode, and ends it; the graph lasts until the case ends. */
void test_begin_capture(td_cu_stream stream);
td_cu_graph_exec test_end_capture(td_cu_stream stream);

#endif
