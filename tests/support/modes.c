/* The test programs are linked with --wrap for td_call_with and td_device_open, so every call comes through here. */
#include "tests/support/modes.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

td_status __real_td_call_with(td_kernel *kernel, const td_arg *args, const td_call_options *options, td_error *err);
td_status __real_td_device_open(const char *mode, td_device **device, td_error *err);

/* In the order of the bits of test_modes. */
static const struct {
  const char *name, *device;
} all_modes[TEST_MODE_COUNT] = {{"interp", "interp"},    {"checked", "checked"}, {"opencl", "opencl"},
                                {"cuda", "cuda"},        {"portable", "cuda"},   {"compile", "interp"},
                                {"sim90", "sim:sm_90a"}, {"sim80", "sim:sm_80"}};

/* Both are zero outside a MODE_TEST. */
static unsigned current_mode;
static td_device *current_device;

td_device *test_device(void) { return current_device; }
bool test_mode_is(unsigned modes) { return current_mode & modes; }

/* TEST_REQUIRE lists the modes that must not be skipped. */
static void skip_unless_required(const char *reason) {
  const char *required = getenv("TEST_REQUIRE"), *mode = all_modes[__builtin_ctz(current_mode)].name;
  CHECK_MSG(!required || !strstr(required, mode), "%s", reason);
  SKIP("%s", reason);
}

static void leave_mode(void *unused) {
  (void)unused;
  current_mode = 0;
  current_device = NULL;
}

static void run_on_each_opencl_device(void (*body)(void)) {
  for (int i = 0; (current_device = td_device_at(i)); i++) {
    const td_device_info *info = td_device_describe(current_device);
    if (info->kind != TD_DEVICE_OPENCL) continue;
    test_seed(1);
    test_set_place(test_format("%s (%s)", info->mode, info->name));
    body();
  }
}

static void run_in_mode(const test_case *base) {
  const test_mode_case *test = (const test_mode_case *)base;
  test_defer(leave_mode, NULL);
  current_mode = 1u << test->mode;
  if (test_mode_is(IN_SIM) && test_is_instrumented()) SKIP("under Valgrind or a sanitizer, only tests/sim/ simulates");
  if (test_mode_is(IN_DEVICES) && test_is_instrumented()) SKIP("drivers are not run under Valgrind or a sanitizer");

  const char *chosen = test_mode_is(IN_OPENCL) ? getenv("TEST_OPENCL") : NULL;
  td_status status = td_device_open(chosen ? chosen : all_modes[test->mode].device, &current_device, ERR);
  if (status == TD_ERR_NO_DEVICE && !chosen) skip_unless_required(ERR->message);
  CHECK_MSG(status == TD_OK, "%s", ERR->message);

  if (test_mode_is(IN_OPENCL) && !chosen) run_on_each_opencl_device(test->body);
  else test->body();
}

void test_register_modes(test_mode_case cases[TEST_MODE_COUNT], test_case base, unsigned modes, void (*body)(void)) {
  for (int mode = 0; mode < TEST_MODE_COUNT; mode++) {
    if (!(modes >> mode & 1)) continue;
    test_mode_case *test = &cases[mode];
    *test = (test_mode_case){.base = base, .mode = mode, .body = body};
    snprintf(test->name, sizeof test->name, "%s/%s", base.name, all_modes[mode].name);
    test->base.name = test->name;
    test->base.body = run_in_mode;
    test->base.uses_device = (IN_DEVICES & ~IN_SIM) >> mode & 1;
    test_register(&test->base);
  }
}

static void compile_for_each_target(td_kernel *kernel, const td_arg *args, const td_call_options *options) {
  static const char *const targets[] = {"sm_80", "sm_90a", "sm_100", "sm_120"};
  for (size_t i = 0; i < sizeof targets / sizeof *targets; i++) {
    td_error err;
    td_status status = td_compile_with(kernel, args, targets[i], options, &err);
    if (status == TD_ERR_NO_DEVICE) skip_unless_required(err.message);
    CHECK_MSG(status == TD_OK, "compiling for %s: %s", targets[i], err.message);
  }
}

/* Valgrind and the sanitizers are there to watch our generator, not NVIDIA's compiler. */
static void generate_for_each_target(td_kernel *kernel, const td_arg *args, const td_call_options *options) {
  static const char *const targets[] = {"sm_80", "sm_90a", "opencl"};
  for (size_t i = 0; i < sizeof targets / sizeof *targets; i++) {
    td_error err;
    char *source = NULL;
    td_status status = td_emit_with(kernel, args, targets[i], &source, options, &err);
    free(source);
    CHECK_MSG(status == TD_OK, "generating for %s: %s", targets[i], err.message);
  }
}

td_status __wrap_td_call_with(td_kernel *kernel, const td_arg *args, const td_call_options *options, td_error *err) {
  if (!current_device) return __real_td_call_with(kernel, args, options, err);
  td_call_options in_mode = options ? *options : (td_call_options){.size = sizeof in_mode};
  if (!in_mode.on) in_mode.on = current_device;
  in_mode.portable |= test_mode_is(IN_PORTABLE);
  td_status status = __real_td_call_with(kernel, args, &in_mode, err);
  if (status == TD_OK && test_mode_is(IN_COMPILE))
    (test_is_instrumented() ? generate_for_each_target : compile_for_each_target)(kernel, args, &in_mode);
  return status;
}

td_status __wrap_td_device_open(const char *mode, td_device **device, td_error *err) {
  return __real_td_device_open(!mode && current_device ? td_device_describe(current_device)->mode : mode, device, err);
}
