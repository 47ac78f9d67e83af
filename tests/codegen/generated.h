/* What the generator makes of a call, with no device and no compiler. */
#ifndef TESTS_CODEGEN_GENERATED_H
#define TESTS_CODEGEN_GENERATED_H

#include "codegen/codegen.h"
#include "tests/kernels/harness.h"

const td_program *generated_program(td_kernel *kernel, const td_arg *args, const char *target,
                                    const td_call_options *options);
/* GENERATED(body, td_args(...), "sm_90a", .warps = 4) */
#define GENERATED(body, args, ...)                                    \
  generated_program(td_kernel_of(body), args, TD_FIRST_(__VA_ARGS__), \
                    TD_OPTIONS(td_call_options, TD_REST_(__VA_ARGS__)))
/* How many of a program's remarks are of this kind. */
int remarks(const td_program *program, td_remark_kind kind);
/* Runs just these passes, with commas between them, on the lines of a .td file, whose arrays are dense and aligned. */
const char *ir_after(const char *passes, const char *target, const char *lines);
int occurrences(const char *text, const char *part);

/* In a kernel: stores all of "out", which takes the value's shape and so need not be bound. */
void store_result(td_builder *b, td_val value);
/* A kernel: each row of "x" less its maximum. If "rereads" is not 0, it then copies that column over the first. */
void subtract_top(td_builder *b);
/* RUN_WITH(body, td_args(...), .split = 2) is RUN with options. A ring that deadlocks traps. */
#define RUN_WITH(body, args, ...) \
  harness_run(TEST_HERE, td_kernel_of(body), args, TD_OPTIONS(td_call_options, .watchdog = true, __VA_ARGS__))
/* Integers from -3 to 3, whose sums are exact in any order. */
td_array *small_integers(td_array *array);

#endif
