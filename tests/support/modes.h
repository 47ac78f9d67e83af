/* One body that is a case in every mode: suite.name/interp, /checked, /opencl, /cuda, /portable, /compile and more.

       MODE_TEST(add, ragged) { CHECK_OK(td_call(td_kernel_of(add), args, ERR)); ... }

   The body is what a user would write. Each call that names no device, a ready op's too, goes to the mode's:
     opencl    the body runs once for each OpenCL device, or only for TEST_OPENCL=opencl:N
     portable  CUDA, with neither TMA nor wgmma
     sim90     the simulator, as sim:sm_90a; and sim80 as sim:sm_80. IN_CUDA includes them, but for a large test, and
               IN_GPU is the card alone
     compile   the interpreter; each call that succeeds is also compiled by NVRTC for sm_80, sm_90a, sm_100 and sm_120
   A mode whose device or compiler is absent is skipped, unless it is listed as in TEST_REQUIRE=opencl,cuda. */
#ifndef TESTS_SUPPORT_MODES_H
#define TESTS_SUPPORT_MODES_H

#include "tandem/call.h"
#include "tests/support/test.h"

typedef enum test_modes {
  IN_INTERP = 1 << 0,
  IN_CHECKED = 1 << 1,
  IN_OPENCL = 1 << 2,
  IN_GPU = 1 << 3,
  IN_PORTABLE = 1 << 4,
  IN_COMPILE = 1 << 5,
  IN_SIM90 = 1 << 6,
  IN_SIM80 = 1 << 7,
  IN_SIM = IN_SIM90 | IN_SIM80,
  IN_CUDA = IN_GPU | IN_SIM,
  IN_DEVICES = IN_OPENCL | IN_CUDA | IN_PORTABLE,
  IN_ALL = IN_INTERP | IN_CHECKED | IN_DEVICES | IN_COMPILE
} test_modes;

#define MODE_TEST(suite, name) MODE_TEST_DEFINE(suite, name, IN_ALL, false)
/* MODE_TEST_IN(streams, overlap, IN_CUDA | IN_OPENCL) */
#define MODE_TEST_IN(suite, name, modes) MODE_TEST_DEFINE(suite, name, modes, false)
#define LARGE_MODE_TEST(suite, name) LARGE_MODE_TEST_IN(suite, name, IN_ALL)
#define LARGE_MODE_TEST_IN(suite, name, modes) MODE_TEST_DEFINE(suite, name, (modes) & ~IN_SIM, true)

/* The running case's device, and whether its mode is one of `modes`. */
td_device *test_device(void);
bool test_mode_is(unsigned modes);

/* What the macros stand on. */

enum { TEST_MODE_COUNT = 8 };

typedef struct test_mode_case {
  test_case base;
  int mode;
  void (*body)(void);
  char name[120];
} test_mode_case;

void test_register_modes(test_mode_case cases[TEST_MODE_COUNT], test_case base, unsigned modes, void (*body)(void));

#define MODE_TEST_DEFINE(suite_, name_, modes, large)                                                           \
  static void suite_##_##name_##_body(void);                                                                    \
  __attribute__((constructor)) static void suite_##_##name_##_register(void) {                                  \
    static test_mode_case cases[TEST_MODE_COUNT];                                                               \
    test_case base = {.suite = #suite_, .name = #name_, .file = __FILE__, .line = __LINE__, .is_large = large}; \
    test_register_modes(cases, base, modes, suite_##_##name_##_body);                                           \
  }                                                                                                             \
  static void suite_##_##name_##_body(void)

#endif
