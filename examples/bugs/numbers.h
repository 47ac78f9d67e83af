/* Kernels that compute with padding, or with numbers out of range. */
#ifndef EXAMPLES_BUGS_NUMBERS_H
#define EXAMPLES_BUGS_NUMBERS_H

#include "tandem/kernel.h"

/* The largest of some negative numbers comes out as 0, which lies past the end of the row. */
static inline void zero_in_a_maximum(td_builder *b) {
  td_val row = td_parallel(b, td_extent(b, "x", 0));
  td_ref x = td_input(b, "x", TD_F32, .block = td_dims(TD_SQUEEZED, 16), .index = td_dims(row, 0));
  td_ref out = td_output(b, "out", TD_F32, .block = td_dims(TD_SQUEEZED), .index = td_dims(row));
  td_val negative = td_neg(td_abs(td_load(x))); /* BUG */
  td_store(out, td_reduce_max(negative));
}

/* A softmax whose block is wider than its rows, so that exp(0) joins each sum. */
static inline void padding_in_a_softmax(td_builder *b) {
  td_val row = td_parallel(b, td_extent(b, "x", 0));
  td_ref x = td_input(b, "x", TD_F32, .block = td_dims(1, 16), .index = td_dims(row, 0));
  td_ref out = td_output(b, "out", TD_F32, .block = td_dims(1, 16), .index = td_dims(row, 0));
  td_val scores = td_load(x); /* BUG */
  td_val weights = td_exp(td_sub(scores, td_reduce_max(scores)));
  td_store(out, td_div(weights, td_sum(weights)));
}

/* A variance. The padding does no harm to the mean, but each zero then lies a whole mean away from it. */
static inline void padding_in_a_variance(td_builder *b) {
  td_ref x = td_input(b, "x", TD_F32, .block = td_dims(16));
  td_ref out = td_output(b, "out", TD_F32);
  td_val count = td_cast(td_extent(b, "x", 0), TD_F32);
  td_val values = td_load(x); /* BUG */
  td_val centred = td_sub(values, td_div(td_sum(values), count));
  td_store(out, td_div(td_sum(td_mul(centred, centred)), count));
}

/* Averages of groups, one of which is empty. */
static inline void average_of_nothing(td_builder *b) {
  td_ref totals = td_input(b, "totals", TD_I32), counts = td_input(b, "counts", TD_I32);
  td_ref out = td_output(b, "out", TD_I32);
  td_val averages = td_floor_div(td_load(totals), td_load(counts)); /* BUG */
  td_store(out, averages);
}

/* A softmax in f16 that does not subtract the maximum. The infinity becomes a NaN only two lines later. */
static inline void exp_overflows(td_builder *b) {
  td_ref x = td_input(b, "x", TD_F16), out = td_output(b, "out", TD_F16);
  td_val weights = td_exp(td_load(x)); /* BUG */
  td_val total = td_sum(weights);
  td_store(out, td_div(weights, total));
}

#endif
