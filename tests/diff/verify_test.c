/* The models of the hardware, against the device. */
#include "tools/diff/verify.h"

#include "core/ir/scalar.h"
#include "tandem/kernel.h"
#include "tests/diff/fixtures.h"

static void check_all_match(td_device *device, int count) {
  td_verification found;
  CHECK_OK(td_verify_models(device, td_device_describe(device)->target, &found, ERR));
  CHECK_MSG(found.count >= count, "%d checks", found.count);
  for (int i = 0; i < found.count; i++) CHECK_MSG(!found.checks[i].differing, "%s", found.checks[i].name);
}

MODE_TEST_IN(verify, the_models_match_the_device, IN_GPU) { check_all_match(test_device(), 8); }

LARGE_TEST(verify, like_gives_the_simulators_bits_on_every_target) {
  static const char *const modes[] = {"sim:sm_80", "sim:sm_86", "sim:sm_89", "sim:sm_90a", "sim:sm_100", "sim:sm_120"};
  for (size_t i = 0; i < sizeof modes / sizeof *modes; i++) {
    td_device *device;
    test_note("%s", modes[i]);
    CHECK_OK(td_device_open(modes[i], &device, ERR));
    check_all_match(device, 8);
  }
}

/* Ada has no tensor core in common with sm_120. */
TEST(verify, a_wrong_model_is_found_and_set_aside) {
  if (test_is_instrumented()) SKIP("it simulates millions of elements");
  td_device *ada;
  td_verification found;
  CHECK_OK(td_device_open("sim:sm_89", &ada, ERR));
  CHECK_OK(td_verify_models(ada, "sm_120", &found, ERR));
  CHECK_INT(found.count, 10);
  for (int i = 0; i < found.count; i++) CHECK_INT(found.checks[i].differing > 0, found.checks[i].dot_of != TD_NO_DTYPE);

  td_node operand = {.type.dtype = TD_F16}, dot = {.op = TD_OP_DOT, .args = (td_node *[]){&operand}};
  td_order stated = {&(td_op_order){&dot, .unit = TD_UNIT_BLACKWELL}, 1, .approximator = TD_BY_SPECIAL_UNIT};
  td_arena arena = {0};
  const td_order *order = td_verified_order(&arena, &stated, &found);
  td_dot_unit unit = order->ops[0].unit;
  td_approximator approximator = order->approximator;
  td_arena_free(&arena);
  CHECK_INT(unit, TD_UNIT_UNMEASURED);
  CHECK_INT(approximator, TD_BY_SPECIAL_UNIT);
}

static void check_every_f32(td_op op) {
  td_model_check check;
  const char *target = td_device_describe(test_device())->target;
  CHECK_OK(td_verify_approximation(test_device(), target, op, TD_BLOCKS_OF_EVERY_F32, &check, ERR));
  CHECK_INT(check.inputs, 1LL << 32);
  CHECK_INT(check.differing, 0);
}

#define EVERY_F32(name, op) \
  LARGE_MODE_TEST_IN(verify, name##_of_every_f32, IN_GPU) { check_every_f32(op); }
EVERY_F32(div_approx, TD_OP_DIV_APPROX)
EVERY_F32(rsqrt_approx, TD_OP_RSQRT_APPROX)
EVERY_F32(exp2_approx, TD_OP_EXP2_APPROX)
EVERY_F32(log2_approx, TD_OP_LOG2_APPROX)
EVERY_F32(tanh_approx, TD_OP_TANH_APPROX)

enum { CONSTANTS = 16 };

static void approximations_of_constants(td_builder *b) {
  td_val x = td_load(td_input(b, "x", TD_F32, .shape = td_dims(32)));
  td_ref out = td_output(b, "out", TD_F32, .shape = td_dims(CONSTANTS, 4, 32));
  for (int i = 0; i < CONSTANTS; i++) {
    td_val constant = td_cast(td_full(b, TD_F64, td_dims(32), 0.37 * (i + 1)), TD_F32);
    td_store(td_at(out, i, 0), td_div_approx(x, constant));
    td_store(td_at(out, i, 1), td_rsqrt_approx(constant));
    td_store(td_at(out, i, 2), td_exp2_approx(constant));
    td_store(td_at(out, i, 3), td_log2_approx(constant));
  }
}

/* ptxas would fold these to other bits than the hardware's. */
MODE_TEST_IN(verify, approximations_of_constants_are_exact, IN_CUDA) {
  const td_arg *args = td_args(td_bind("x", NORMAL(TD_F32, 32)), td_bind("out", NORMAL(TD_F32, CONSTANTS, 4, 32)));
  CHECK_OK(td_diff(td_kernel_of(approximations_of_constants), args, ERR, IN_THIS_MODE, .exact = true));
}
