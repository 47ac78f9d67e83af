#include "blockspec/binder.h"

#include "tandem/kernel.h"
#include "tests/core/tracing.h"

static void product(td_builder *b) {
  td_val m = td_size(b, "m"), n = td_size(b, "n"), k = td_size(b, "k"), spare = td_size(b, "spare");
  td_require(b, td_eq(td_mod(k, 4), 0), "k is a multiple of 4");
  td_parallel(b, td_cdiv(m, td_param(b, "bm", 8)));
  td_parallel(b, td_sub(n, 1));
  td_input(b, "a", TD_F16, .shape = td_dims(m, k));
  td_input(b, "b", TD_F16, .shape = td_dims(n, k));
  td_output(b, "out", TD_F32, .shape = td_dims(m, td_add(n, spare)));
  td_print(b, "{}", td_scalar(b, "shift", TD_I8));
}

static td_binding binding;
static td_array unbound[TD_MAX_OPERANDS];
static int64_t points;

static td_status bind(const td_arg *args) {
  td_trace trace = trace_of(product, args);
  return td_bind_call(td_binder_new(test_arena(), &trace), args, &binding, unbound, &points, ERR);
}

#define A(...) td_bind("a", SHAPED(TD_F16, __VA_ARGS__))
#define B(...) td_bind("b", SHAPED(TD_F16, __VA_ARGS__))
#define NUMBERS td_bind("spare", 2), td_bind("shift", -3)
#define CHECK_REFUSED(part, ...) CHECK_ERROR(bind(td_args(__VA_ARGS__)), TD_ERR_ARGUMENT, part)

TEST(binder, finds_sizes_points_and_output_shapes) {
  CHECK_OK(bind(td_args(NUMBERS, B(5, 12), td_bind("bm", 4), A(9, 12))));
  CHECK_INT(points, 3 * 4);
  CHECK_BITS(binding.scalars[0], 0xfd);
  CHECK(binding.arrays[2] == &unbound[2] && !unbound[2].data && unbound[2].dtype == TD_F32);
  CHECK_BYTES(unbound[2].shape, ((int64_t[]){9, 7}), 2 * sizeof(int64_t));
  CHECK_BYTES(unbound[2].strides, ((int64_t[]){7, 1}), 2 * sizeof(int64_t));
  CHECK_OK(bind(td_args(A(0, 0), B(5, 0), NUMBERS, td_bind("out", SHAPED(TD_F32, 0, 7)))));
  CHECK_INT(points, 0);
}

TEST(binder, names_the_operand_and_both_shapes) {
  CHECK_REFUSED("\"b\" has shape [5, 16], but the kernel needs [n, k] = [5, 12]; k is 12 since \"a\" has shape [9, 12]",
                A(9, 12), B(5, 16), NUMBERS);
  CHECK_CONTAINS(test_error.message, "binder_test.c:12: kernel \"test\": ");
  CHECK_REFUSED("\"out\" has shape [9, 5], but the kernel needs [m, add(n, spare)] = [9, 7]", A(9, 12), B(5, 12),
                NUMBERS, td_bind("out", SHAPED(TD_F32, 9, 5)));
  CHECK_REFUSED("\"a\" has shape [9, 12], but the kernel needs [m, k] = [8, 12]; m is 8", A(9, 12), B(5, 12), NUMBERS,
                td_bind("m", 8));
  CHECK_REFUSED("\"a\" has rank 1, shape [9], but the kernel takes rank 2, shape [m, k]", A(9), B(5, 12), NUMBERS);
  CHECK_REFUSED("\"b\" is f32, but the kernel takes f16", A(9, 12), td_bind("b", SHAPED(TD_F32, 5, 12)), NUMBERS);
  CHECK_REFUSED("\"a\" has the negative extent -9", A(-9, 12), B(5, 12), NUMBERS);
}

TEST(binder, checks_names) {
  CHECK_REFUSED("no array for the input \"b\"", A(9, 12), NUMBERS);
  CHECK_REFUSED("no number for the scalar \"shift\"", A(9, 12), B(5, 12), td_bind("spare", 2));
  CHECK_REFUSED("no array gives size \"spare\"", A(9, 12), B(5, 12), td_bind("shift", 2));
  CHECK_REFUSED("no argument named \"c\"; its operands are a, b, out, and its scalars shift", A(9, 12),
                td_bind("c", 1));
  CHECK_REFUSED("gives \"a\" twice", A(9, 12), A(9, 12));
  CHECK_REFUSED("gives \"spare\" twice", NUMBERS, NUMBERS);
  CHECK_REFUSED("\"a\" is an input, and needs an array", td_bind("a", 1));
  CHECK_REFUSED("\"shift\" needs a number", td_bind("shift", SHAPED(TD_I8, 1)));
}

TEST(binder, checks_numbers) {
  CHECK_REFUSED("breaks a requirement: k is a multiple of 4; k is 10", A(9, 10), B(5, 10), NUMBERS);
  CHECK_REFUSED("the grid's extent sub(n, 1) is -1, which is negative", A(9, 12), B(0, 12), NUMBERS);
  CHECK_REFUSED("2^63 points or more", A(1LL << 40, 0), B(1LL << 40, 0), NUMBERS);
  CHECK_REFUSED("\"out\" would have shape", A(9, 12), B(5, 12), td_bind("shift", 0), td_bind("spare", INT64_MAX));
  CHECK_REFUSED("\"shift\": 200 cannot be i8", td_bind("shift", 200));
  CHECK_REFUSED("1.5 cannot be i64", td_bind("spare", 1.5));
  CHECK_REFUSED("a size is never negative", td_bind("spare", -1));
}
