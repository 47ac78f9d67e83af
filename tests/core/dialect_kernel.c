#include "tests/core/dialect_kernel.h"

#include <math.h>

#include "tandem/kernel.h"

static td_val both(td_val x, td_val y) { return td_sub(td_exp(x), td_log(y)); }

void test_dialect_kernel(td_builder *b) {
  int bm = td_param(b, "bm", 128), bn = td_param(b, "bn", 256);
  td_val m = td_size(b, "m"), n = td_size(b, "n"), k = td_size(b, "k");
  td_val i = td_parallel(b, td_cdiv(m, bm));
  td_val j = td_parallel(b, td_cdiv(n, bn));
  td_val step = td_sequential(b, td_max(td_cdiv(k, 64), 1));
  td_prefer(b, "stages", 3);
  td_require(b, td_and(td_lt(td_size(b, "p"), 9u), td_gt(td_size(b, "q"), 2L)), "p and q are in range");

  td_ref lhs = td_input(b, "a", TD_F16, .shape = td_dims(m, k), .block = td_dims(bm, 64), .index = td_dims(i, step),
                        .transforms = {td_tile(8, 64), td_swizzle(128)});
  td_ref rhs = td_input(b, "b", TD_F16, .shape = td_dims(n, k), .block = td_dims(bn, 64), .index = td_dims(j, step));
  td_ref out = td_output(b, "out", TD_F16, .shape = td_dims(m, n), .block = td_dims(bm, bn), .index = td_dims(i, j));
  td_ref acc = td_scratch(b, "acc", TD_F32, .block = td_dims(bm, bn));
  TD_WHEN(td_is_first(step)) td_store(acc, 0);
  td_store(acc, td_dot(td_load(lhs), td_transpose(td_load(rhs)), .acc = td_load(acc)));
  TD_WHEN(td_is_last(step)) td_store(out, td_cast(td_load(acc), TD_F16));

  td_ref x = td_input(b, "x", TD_F32, .block = td_dims(TD_SQUEEZED, TD_WHOLE, 4), .fill = td_number(-INFINITY));
  td_ref y = td_output(b, "y", TD_F32, .block = td_dims(4, 4), .transforms = {td_transpose_axes(1, 0)},
                       .move_inside = td_axes(-1));
  td_ref state = td_var(b, "state", 0.25f);
  TD_FOR(b, t, 0, n)
    TD_FOR(b, u, 0, t, 2) {
      td_val old, rows = both(td_load(td_at(x, td_ds(t, 4, 2))), td_load(td_at(x, td_arange(b, 4), TD_ALL)));
      td_atomic_add(td_permute_ref(y, 1, 0), rows, .mask = td_lt(td_iota(b, td_shape_of(y), 1), u), .old = &old);
      TD_WHEN(td_lt(t, u)) td_print(b, "never");
      else td_print(b, "{} {}", td_slice(td_concat(td_cumsum(old, 0), td_permute(old, 1, 0), 1), 2), td_rank_of(old));
    }
  TD_WHILE(b, td_lt(td_load(state), td_scalar(b, "limit", TD_F32)))
    td_store(state, both(td_sum(td_load(y), .axes = td_axes(0, -1)), td_full(b, td_dtype_of(y), TD_NO_DIMS, 1)));
  td_assert(b, td_is_finite(td_load(state)), "the state is finite");
}
