/* What a trace holds, when it serves another call, and that its key depends on the kernel alone. */
#include <stdio.h>
#include <stdlib.h>

#include "core/base/integer.h"
#include "core/ir/text/print.h"
#include "core/ir/verify.h"
#include "tandem/kernel.h"
#include "tests/core/dialect_kernel.h"
#include "tests/core/tracing.h"

static void numbers(td_builder *b) {
  td_val half = td_scalar(b, "half", TD_F16), byte = td_scalar(b, "byte", TD_U8), n = td_size(b, "n");
  td_print(b, "{} {} {} {}", td_mul(half, 0.1), td_add(byte, n), td_sub(2.0, byte), td_add(n, td_cdiv(7, 2)));
  td_print(b, "{} {} {} {}", 3, 0.5, 1LL << 40, td_cast(0.1, TD_F64));
}

TEST(trace, gives_numbers_their_dtypes) {
  const char *text = text_of(trace_of(numbers, NULL), false);
  CHECK_CONTAINS(text, "f16 = mul $half, f16(0.1)\n");
  CHECK_CONTAINS(text, "i64 = cast $byte\n");
  CHECK_CONTAINS(text, "u8 = sub u8(2), $byte\n");
  CHECK_CONTAINS(text, "i64 = add $n, 4\n");
  CHECK_CONTAINS(text, "print i32(3), f32(0.5), 1099511627776, f64(0.1) ");
}

static int evaluations;
static int counted(int value) { return evaluations++, value; }

static void counting(td_builder *b) {
  td_trace_once(b);
  td_ref s = td_scratch(b, "s", TD_I32, .block = td_dims(counted(4), counted(4)));
  TD_FOR(b, i, counted(0), counted(2))
    TD_WHEN(td_lt(i, counted(1))) td_store(td_at(s, counted(0), td_ds(counted(0), counted(2))), counted(7));
  TD_WHILE(b, td_lt(td_load(td_at(s, 0, 0)), counted(0))) td_print(b, "{}", counted(1));
}

TEST(trace, evaluates_each_argument_once) {
  evaluations = 0;
  trace_of(counting, NULL);
  CHECK_INT(evaluations, 11);
}

static void asking(td_builder *b) {
  td_ref x = td_input(b, "x", TD_NO_DTYPE);
  td_print(b, "{} {}", td_param(b, "block", 64), td_has(b, "bias"));
  td_print(b, "{} {}", td_static(td_lt(td_extent(b, "x", 0), 100)), td_load(td_at(x, 0)));
}

TEST(trace, serves_calls_with_the_same_answers) {
  td_trace trace = trace_of(asking, td_args(td_bind("x", SHAPED(TD_F32, 10, 50))));
  CHECK(td_trace_matches(&trace, td_args(td_bind("x", SHAPED(TD_F32, 99, 50)))));
  CHECK(td_trace_matches(&trace, td_args(td_bind("block", 64), td_bind("x", SHAPED(TD_F32, 0, 50)))));
  CHECK(!td_trace_matches(&trace, td_args(td_bind("x", SHAPED(TD_F32, 100, 50)))));
  CHECK(!td_trace_matches(&trace, td_args(td_bind("x", SHAPED(TD_F32, 10, 51)))));
  CHECK(!td_trace_matches(&trace, td_args(td_bind("x", SHAPED(TD_F16, 10, 50)))));
  CHECK(!td_trace_matches(&trace, td_args(td_bind("x", SHAPED(TD_F32, 10, 50, 1)))));
  CHECK(!td_trace_matches(&trace, td_args(td_bind("x", SHAPED(TD_F32, 10, 50)), td_bind("block", 32))));
  CHECK(!td_trace_matches(&trace, td_args(td_bind("x", SHAPED(TD_F32, 10, 50)), td_bind("bias", 1))));
  CHECK(!td_trace_matches(&trace, NULL));
  CHECK_CONTAINS(text_of(trace, false), "\"x.1 is 50, as when it was traced\"");
}

static void slicing(td_builder *b) {
  td_ref x = td_input(b, "x", TD_F32, .block = td_dims(TD_WHOLE, TD_WHOLE));
  td_print(b, "{} {}", td_load(td_at(x, td_ds(0, 4), 3)), td_load(td_at(x, td_arange(b, 2), td_ds(1, 2))));
}

TEST(trace, pins_nothing_of_an_array_that_is_only_sliced) { CHECK_INT(trace_of(slicing, NULL).question_count, 0); }

static void pinning_early(td_builder *b) {
  td_arange(b, td_size(b, "n"));
  td_input(b, "x", TD_F32, .shape = td_dims(td_size(b, "n")));
}

TEST(trace, says_what_a_question_lacks) {
  td_trace trace;
  CHECK_ERROR(try_tracing(asking, NULL, &trace), TD_ERR_ARGUMENT,
              "needs the dtype of \"x\", but the call gives no array");
  CHECK_ERROR(try_tracing(asking, td_args(td_bind("x", SHAPED(TD_F32, 1, 1)), td_bind("block", 0.5)), &trace),
              TD_ERR_ARGUMENT, "\"block\" must be a whole number");
  CHECK_ERROR(try_tracing(pinning_early, td_args(td_bind("x", SHAPED(TD_F32, 4))), &trace), TD_ERR_ARGUMENT,
              "declare that first, or use td_extent");
  CHECK_OK(try_tracing(pinning_early, td_args(td_bind("n", 4)), &trace));
}

static void gathers(td_builder *b) {
  td_ref x = td_input(b, "x", TD_F32, .block = td_dims(3, 4, 5));
  td_val v = td_arange(b, 2);
  td_print(b, "{} {} {}", td_load(td_at(x, TD_ALL, v, v)), td_load(td_at(x, v, TD_ALL, v)),
           td_load(td_at(x, 0, TD_ALL, v)));
  td_print(b, "{} {}", td_load(td_at(x, TD_ALL, td_expand(v, 1), td_arange(b, 3))), td_load(td_at(x, TD_ALL, v)));
}

TEST(trace, places_gathered_axes_as_numpy_does) {
  const char *shapes[] = {"[3, 2]", "[2, 4]", "[2, 4]", "[3, 2, 3]", "[3, 2, 5]"}, **next = shapes;
  td_trace trace = trace_of(gathers, NULL);
  TD_EACH(node, &trace.ir->top)
    if (node->op == TD_OP_LOAD) CHECK_STR(td_shape_text(test_arena(), &node->type), *next++);
  CHECK_INT(next - shapes, TD_COUNT(shapes));
}

/* The same kernel, as a compiler would trace it that takes arguments from the left, or from the right. */
static void difference(td_builder *b, bool from_left) {
  const char *sizes[] = {"m", "n"};
  td_val size[2], term[2];
  td_ref x[2];
  for (int i = 0; i < 2; i++) size[i != from_left] = td_size(b, sizes[i != from_left]);
  x[0] = td_input(b, "x", TD_F32, .shape = td_dims(size[0]));
  x[1] = td_input(b, "y", TD_F32, .shape = td_dims(size[1]));
  td_ref out = td_output(b, "out", TD_F32, .shape = TD_NO_DIMS);
  for (int i = 0; i < 2; i++) term[i != from_left] = td_add(td_sum(td_load(x[i != from_left])), td_load(out));
  if (from_left) td_exp(term[0]);
  td_store(out, td_sub(term[0], term[1]));
  td_store(out, td_neg(td_load(out)));
}
static void from_the_left(td_builder *b) { difference(b, true); }
static void from_the_right(td_builder *b) { difference(b, false); }

TEST(trace, has_one_key_whatever_the_order_of_arguments) {
  const td_arg *args = td_args(td_bind("x", SHAPED(TD_F32, 3)), td_bind("y", SHAPED(TD_F32, 4)));
  const char *key = text_of(trace_of(from_the_left, args), false);
  CHECK_STR(text_of(trace_of(from_the_right, args), false), key);
  CHECK(!strstr(key, __FILE__) && !strstr(key, "exp"));
  CHECK_CONTAINS(strstr(key, "store"), "load");
}

TEST(trace, has_one_key_in_c_and_cpp_under_gcc_and_clang) {
  static const char *const compilers[] = {"gcc -std=c11", "clang -std=c11", "g++ -std=c++20 -xc++",
                                          "clang++ -std=c++20 -xc++"};
  if (test_is_instrumented() || system("(command -v g++ && command -v clang++) >/dev/null"))
    SKIP("it needs g++, clang++ and a plain build");
  const char *key = text_of(trace_of(test_dialect_kernel, NULL), false);
  for (int i = 0; i < TD_COUNT(compilers); i++) {
    test_note("%s", compilers[i]);
    CHECK_INT(system(test_format(
                  "%s -I. -Iinclude -Wall -Wextra -pedantic -Wshadow -Werror -c tests/core/dialect_kernel.c -o %s && "
                  "cc -I. -Iinclude tests/core/dialects/main.c %s %s -Wl,--gc-sections -lm -o %s && %s > %s",
                  compilers[i], test_path("kernel.o"), test_path("kernel.o"), test_build_path("libtandem.a"),
                  test_path("key"), test_path("key"), test_path("key.td"))),
              0);
    CHECK_STR(test_read_file(test_path("key.td"), NULL), key);
  }
}

static void long_chain(td_builder *b) {
  td_val x = td_size(b, "n");
  for (int i = 0; i < (test_is_instrumented() ? 1000 : TD_MAX_NODES - 100); i++) x = td_add(x, 1);
  td_parallel(b, x);
}

TEST(trace, takes_a_chain_as_long_as_the_limit) {
  td_trace again;
  const char *text = text_of(trace_of(long_chain, NULL), false);
  CHECK_OK(try_parsing(text, &again));
  CHECK(strcmp(text_of(again, false), text) == 0);
}

TEST(verify, finds_broken_structure) {
  td_trace trace = trace_of(counting, NULL);
  td_node *inner = NULL, *last = NULL;
  TD_WALK(node, &trace.ir->top) {
    if (node->op == TD_OP_LT && !inner) inner = node;
    if (node->op == TD_OP_LT) last = node;
  }
  CHECK(inner && !td_verify_structure(test_arena(), trace.ir).message);
  td_node *own = last->args[0];
  last->args[0] = inner;
  CHECK_CONTAINS(td_verify_structure(test_arena(), trace.ir).message, "outside the region");
  last->args[0] = inner->args[1];
  CHECK_CONTAINS(td_verify_structure(test_arena(), trace.ir).message, "operand 0 is i64, but must be i32");
  last->args[0] = own;
  inner->args[0] = last;
  CHECK_CONTAINS(td_verify_structure(test_arena(), trace.ir).message, "not made before this use");
}
