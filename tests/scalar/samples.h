/* The scalar functions, and arguments to try them on. */
#ifndef TESTS_SCALAR_SAMPLES_H
#define TESTS_SCALAR_SAMPLES_H

#include "core/ir/scalar.h"

enum { MOST_FUNCTIONS_OF_A_DTYPE = 96, ALL_SAMPLES = (1 << 16) + (1 << 12) };

/* Lists every op that the op table allows on this dtype, with each result that it can have. Returns their count. */
int sample_functions(td_dtype operand, td_scalar_op *functions);

typedef struct sample {
  td_bits args[3];
} sample;

/* Rows of arguments that last until the case ends. ALL_SAMPLES of them hold every pair of 8-bit values, or every 16-bit
   value in the first place. The other places have edge values, their pairs, near ties and random bits. */
sample *sample_arguments(td_dtype dtype, int count);
/* The row as `op` takes it: a select's condition is a bool. */
sample sample_for(td_scalar_op op, sample row);
/* "add of f16 to f16 at 0x3c00 0x0001 0x0000" */
const char *sample_text(td_scalar_op op, sample row);

#endif
