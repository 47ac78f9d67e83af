/* The kernel behind the files in version1/. The tuning file holds a hash of its trace, so it must not change. */
#ifndef TESTS_RELEASE_SUM_OF_SQUARES_H
#define TESTS_RELEASE_SUM_OF_SQUARES_H

#include "tandem.h"

static void sum_of_squares(td_builder *b) {
  int rows = td_param(b, "rows", 2);
  td_val m = td_size(b, "m"), i = td_parallel(b, td_cdiv(m, rows));
  td_ref x = td_input(b, "x", TD_F32, .shape = td_dims(m, 96), .block = td_dims(rows, 96), .index = td_dims(i, 0));
  td_ref out = td_output(b, "out", TD_F32, .shape = td_dims(m), .block = td_dims(rows), .index = td_dims(i));
  td_val scaled = td_mul(td_load(x), td_scalar(b, "scale", TD_F32));
  td_store(out, td_sum(td_mul(scaled, scaled), .axes = td_axes(1)));
}

#endif
