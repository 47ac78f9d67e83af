/* Every faulty kernel of this folder, with the arrays that show its fault. The line to blame is marked BUG. */
#ifndef EXAMPLES_BUGS_BUGS_H
#define EXAMPLES_BUGS_BUGS_H

#include "examples/bugs/addresses.h"
#include "examples/bugs/numbers.h"
#include "examples/bugs/races.h"
#include "examples/bugs/unwritten.h"
#include "examples/elements.h"
#include "tandem/debug.h"

enum { MOST_BUG_OPERANDS = 3, MOST_BUG_ELEMENTS = 512 };

/* An array that holds 0, 1, 2 and so on. With no columns it has rank 1, and with no dtype it is the first again. */
typedef struct bug_operand {
  const char *name;
  td_dtype dtype;
  int64_t rows, columns;
} bug_operand;

typedef struct bug {
  const char *name;
  td_body_fn *body;
  td_finding_kind kind;
  bug_operand operands[MOST_BUG_OPERANDS];
} bug;

/* clang-format off */
#define BUG(body, kind, ...) {#body, body, TD_FINDING_##kind, {__VA_ARGS__}}
#define ROW(name, dtype, length) {name, TD_##dtype, length, 0}
#define MATRIX(name, rows, columns) {name, TD_F32, rows, columns}
#define FIRST_AGAIN(name) {name, TD_NO_DTYPE, 0, 0}

static const bug bugs[] = {
  BUG(offset_as_block_index,     WINDOW_OUT_OF_RANGE, ROW("x", F32, 24), ROW("out", F32, 24)),
  BUG(slice_off_by_one,          INDEX_OUT_OF_RANGE,  ROW("x", F32, 24), ROW("out", F32, 24)),
  BUG(gather_past_the_table,     INDEX_OUT_OF_RANGE,  ROW("tokens", I32, 6), MATRIX("table", 6, 4), MATRIX("out", 6, 4)),
  BUG(position_in_32_bits,       INDEX_OVERFLOW,      ROW("frames", I32, 8), ROW("ring", F32, 7), ROW("out", F32, 8)),
  BUG(accumulator_not_cleared,   UNINITIALIZED,       MATRIX("a", 16, 32), MATRIX("b", 32, 16), MATRIX("out", 16, 16)),
  BUG(cleared_on_the_wrong_axis, UNINITIALIZED,       MATRIX("x", 3, 24), ROW("out", F32, 24)),
  BUG(grid_rounded_down,         UNWRITTEN,           ROW("x", F32, 30), ROW("out", F32, 30)),
  BUG(sum_over_a_parallel_axis,  RACE,                ROW("x", F32, 32), ROW("out", F32, 1)),
  BUG(stencil_in_place,          RACE,                ROW("x", F32, 32), FIRST_AGAIN("out")),
  BUG(transpose_onto_itself,     OVERLAP,             MATRIX("x", 8, 8), FIRST_AGAIN("out")),
  BUG(zero_in_a_maximum,         PADDING,             MATRIX("x", 3, 10), ROW("out", F32, 3)),
  BUG(padding_in_a_softmax,      PADDING,             MATRIX("x", 3, 10), MATRIX("out", 3, 10)),
  BUG(padding_in_a_variance,     PADDING,             ROW("x", F32, 10), ROW("out", F32, 1)),
  BUG(average_of_nothing,        DIVISION_BY_ZERO,    ROW("totals", I32, 4), ROW("counts", I32, 4), ROW("out", I32, 4)),
  BUG(exp_overflows,             NOT_FINITE,          ROW("x", F16, 16), ROW("out", F16, 16)),
};
/* clang-format on */

enum { BUG_COUNT = sizeof bugs / sizeof *bugs };

static inline td_status run_bug(const bug *chosen, td_device *device, int threads, td_findings **findings,
                                td_error *err) {
  double memory[MOST_BUG_OPERANDS][MOST_BUG_ELEMENTS];
  td_array arrays[MOST_BUG_OPERANDS];
  td_arg args[MOST_BUG_OPERANDS + 1] = {{0}};
  for (int n = 0; n < MOST_BUG_OPERANDS && chosen->operands[n].name; n++) {
    const bug_operand *operand = &chosen->operands[n];
    int64_t shape[] = {operand->rows, operand->columns};
    arrays[n] = operand->dtype ? td_array_view(memory[n], operand->dtype, shape[1] ? 2 : 1, shape) : arrays[0];
    for (int64_t i = 0; i < td_array_elements(&arrays[n]); i++) set_element(&arrays[n], i, (double)i);
    args[n] = td_bind(operand->name, &arrays[n]);
  }
  td_debug debug = {sizeof debug, .findings = findings, .find_non_finite = true};
  return td_call(td_kernel_shared(chosen->body, chosen->name, NULL), args, err, .on = device, .threads = threads,
                 .debug = &debug);
}

#endif
