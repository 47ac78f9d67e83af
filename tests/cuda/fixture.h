/* Cases on the mock driver, and acting as a program that uses CUDA itself, on the mock or on a real GPU. */
#ifndef TESTS_CUDA_FIXTURE_H
#define TESTS_CUDA_FIXTURE_H

#include "cuda/context.h"
#include "tests/cuda/mock/mock.h"
#include "tests/support/process.h"

/* The rest of the case runs in a process whose CUDA driver is the mock. Further "NAME=VALUE" settings may be given. */
#define ON_THE_MOCK(...) IN_OWN_PROCESS(test_mock_setting(), __VA_ARGS__)
/* The same for a case that compiles, which is skipped where it cannot. */
#define WITH_NVRTC_ON_THE_MOCK()                                                        \
  do {                                                                                  \
    if (test_is_instrumented()) SKIP("NVRTC is not run under Valgrind or a sanitizer"); \
    ON_THE_MOCK(NULL);                                                                  \
    td_device_compiler compiler;                                                        \
    td_device *first = test_open_gpu("cuda");                                           \
    if (first->driver->compiler(first, &compiler, ERR)) SKIP("%s", ERR->message);       \
  } while (0)
const char *test_mock_setting(void);
mock_state *test_mock(void);

/* Skips the case if there is no such GPU. */
td_device *test_open_gpu(const char *mode);
/* Of f16, not initialised, until the case ends. */
td_array *test_matrix(td_device *gpu, int rows, int columns);
/* Makes the GPU's context current until the case ends, and gives a stream that lasts as long. */
td_cu_stream test_own_stream(td_device *gpu);
/* Starts a capture in the strictest mode, and ends it; the graph lasts until the case ends. */
void test_begin_capture(td_cu_stream stream);
td_cu_graph_exec test_end_capture(td_cu_stream stream);

#endif
