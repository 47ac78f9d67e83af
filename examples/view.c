/* Draws a GEMM whose output has a wrong index map: build/examples/view > gemm.html */
#include <stdio.h>
#include <stdlib.h>

#include "tandem.h"

static void gemm(td_builder *b) {
  td_val m = td_size(b, "m"), n = td_size(b, "n"), k = td_size(b, "k");
  td_val i = td_parallel(b, td_cdiv(m, 128));
  td_val j = td_parallel(b, td_cdiv(n, 128));
  td_val step = td_sequential(b, td_cdiv(k, 64));
  td_val column = td_min(j, 3); /* the bug: a bound left over from a smaller n */

  td_ref lhs = td_input(b, "a", TD_F16, .shape = td_dims(m, k), .block = td_dims(128, 64), .index = td_dims(i, step),
                        .transforms = {td_tile(8, 64), td_swizzle(128)});
  td_ref rhs = td_input(b, "b", TD_F16, .shape = td_dims(n, k), .block = td_dims(128, 64), .index = td_dims(j, step));
  td_ref out =
      td_output(b, "out", TD_F16, .shape = td_dims(m, n), .block = td_dims(128, 128), .index = td_dims(i, column));
  td_ref acc = td_scratch(b, "acc", TD_F32, .block = td_dims(128, 128));

  TD_WHEN(td_is_first(step)) td_store(acc, 0);
  td_store(acc, td_dot(td_load(lhs), td_transpose(td_load(rhs)), .acc = td_load(acc)));
  TD_WHEN(td_is_last(step)) td_store(out, td_cast(td_load(acc), TD_F16));
}

int main(void) {
  enum { M = 440, N = 640, K = 480 };
  static uint16_t a_data[M][K], b_data[N][K], out_data[M][N];
  td_array a = td_array_of(a_data, TD_F16, M, K), b = td_array_of(b_data, TD_F16, N, K);
  td_array out = td_array_of(out_data, TD_F16, M, N);
  char *html;
  td_error err;
  if (td_view(td_kernel_of(gemm), td_args(td_bind("a", &a), td_bind("b", &b), td_bind("out", &out)), &html, &err)) {
    fprintf(stderr, "%s\n", err.message);
    return 1;
  }
  fputs(html, stdout);
  free(html);
  return 0;
}
