/* Results that planning, threads and instruction sets must not change. */
#include <stdlib.h>

#include "interp/interp.h"
#include "interp/isa.h"
#include "runtime/call.h"
#include "tests/interp/running.h"
#include "tests/support/cleanups.h"

static void forget_isa(void *unused) { (void)unused, unsetenv("TANDEM_ISA"); }

/* A kernel is planned at its first call, for the instruction set that is chosen then. */
static td_kernel *kernel_for(td_body_fn *body, const td_isa *isa) {
  td_kernel *kernel;
  setenv("TANDEM_ISA", isa->name, 1);
  test_defer(forget_isa, NULL);
  CHECK_STR(td_interp_isa(), isa->name);
  CHECK_OK(td_kernel_new(body, &kernel, ERR));
  test_defer(test_free_kernel, kernel);
  return kernel;
}

static bool carry_on(void *user, td_pause *pause) { return (void)user, pause; }

/* Runs on 1, 2 and 7 threads, checked and watched, with every instruction set. */
static void check_same_bits(td_body_fn *body, const td_arg *args, const td_array *out) {
  td_debug watching = {sizeof watching, .on_op = carry_on};
  td_device *plain = device_named("interp");
  const td_call_options ways[] = {{sizeof *ways, plain, .threads = 1},
                                  {sizeof *ways, plain, .threads = 2},
                                  {sizeof *ways, plain, .threads = 7},
                                  {sizeof *ways, device_named("checked"), .threads = 2},
                                  {sizeof *ways, plain, .debug = &watching}};
  void *first = test_alloc(bytes_of(out));
  for (int set = 0; td_isa_available(set); set++) {
    td_kernel *kernel = kernel_for(body, td_isa_available(set));
    for (size_t way = 0; way < sizeof ways / sizeof *ways; way++) {
      memset(out->data, 0, bytes_of(out));
      CHECK_OK(td_call_with(kernel, args, &ways[way], ERR));
      if (!set && !way) memcpy(first, out->data, bytes_of(out));
      CHECK_MSG(!memcmp(first, out->data, bytes_of(out)), "%s differs in way %zu", td_isa_available(set)->name, way);
    }
  }
}

static void mixed(td_builder *b) {
  td_val i = td_parallel(b, td_cdiv(td_extent(b, "x", 0), 5));
  td_ref x = td_input(b, "x", TD_F16, .block = td_dims(5, 70), .index = td_dims(i, 0), .fill = td_number(0));
  td_val weights = td_tanh(td_load(td_input(b, "w", TD_F16)));
  td_val scores = td_dot(td_load(x), td_transpose(weights));
  td_val raised = td_exp(td_sub(scores, td_reduce_max(scores, .axes = td_axes(1), .keep_dims = true)));
  td_val shares = td_div(raised, td_sum(raised, .axes = td_axes(1), .keep_dims = true));
  td_val noisy = td_fma(td_random_normal(i, td_arange(b, 45)), td_erf(shares), td_log(td_add(td_cumsum(shares, 1), 1)));
  td_store(td_output(b, "out", TD_F32, .block = td_dims(5, 45), .index = td_dims(i, 0)), noisy);
}

static void float_atomics(td_builder *b) {
  td_val i = td_parallel(b, td_extent(b, "x", 0));
  td_ref x = td_input(b, "x", TD_F32, .block = td_dims(TD_SQUEEZED, 4), .index = td_dims(i, 0));
  td_atomic_add(td_output(b, "out", TD_F32, .partial = true), td_load(x));
}

TEST(results, do_not_depend_on_threads_or_instruction_sets) {
  td_array *out = zeros(TD_F32, 68, 45), *sums = zeros(TD_F32, 4);
  check_same_bits(
      mixed, td_args(td_bind("x", noise(TD_F16, 68, 70)), td_bind("w", noise(TD_F16, 45, 70)), td_bind("out", out)),
      out);
  check_same_bits(float_atomics, td_args(td_bind("x", noise(TD_F32, 2000, 4)), td_bind("out", sums)), sums);
}

static void whole_dot(td_builder *b) {
  td_val acc = td_load(td_input(b, "acc", TD_NO_DTYPE));
  td_val sum = td_dot(td_load(td_input(b, "a", TD_NO_DTYPE)), td_load(td_input(b, "b", TD_NO_DTYPE)), .acc = acc);
  td_store(td_output(b, "out", td_dtype_of(acc)), sum);
}

/* Row-major, column-major, or with gaps along both axes. */
static td_array *laid_out(td_dtype dtype, int64_t rows, int64_t columns, int layout) {
  td_array *array = zeros(dtype, 2 * rows * columns);
  *array = td_array_of(array->data, dtype, rows, columns);
  array->strides[0] = layout == 0 ? columns : layout == 1 ? 1 : 2 * columns;
  array->strides[1] = layout == 0 ? 1 : layout == 1 ? rows : 2;
  return fill_with_noise(array);
}

static void check_dot(td_kernel *kernel, td_dtype dtype, int64_t m, int64_t n, int64_t k) {
  td_dtype wide = dtype == TD_F64 ? TD_F64 : dtype <= TD_U64 ? TD_I32 : TD_F32;
  td_array *a = laid_out(dtype, m, k, (int)test_random_int(0, 2)),
           *b = laid_out(dtype, k, n, (int)test_random_int(0, 2));
  td_array *acc = laid_out(wide, m, n, 0), *out = laid_out(wide, m, n, (int)test_random_int(0, 2));
  CHECK_OK(td_call(kernel, td_args(td_bind("a", a), td_bind("b", b), td_bind("acc", acc), td_bind("out", out)), ERR,
                   .on = device_named("interp")));
  for (int64_t at = 0; at < m * n; at++) {
    double sum = get_element(acc, at);
    for (int64_t step = 0; step < k; step++) {
      double left = get_element(a, at / n * k + step), right = get_element(b, step * n + at % n);
      sum = wide == TD_F32 ? fmaf((float)left, (float)right, (float)sum) : fma(left, right, sum);
    }
    CHECK_FLOAT(get_element(out, at), sum);
  }
}

TEST(results, a_dot_is_one_fma_for_each_k_in_ascending_order) {
  static const td_dtype dtypes[] = {TD_F32, TD_F16, TD_BF16, TD_E4M3, TD_E5M2, TD_F64, TD_I8, TD_U8};
  static const int64_t shapes[][3] = {{1, 1, 1}, {7, 5, 3}, {14, 32, 16}, {9, 33, 21}, {3, 40, 139}, {2, 290, 9}};
  for (int set = 0; td_isa_available(set); set++) {
    td_kernel *kernel = kernel_for(whole_dot, td_isa_available(set));
    for (int n = 0; n < (test_is_instrumented() ? 12 : 8 * 6 * 3); n++) {
      const int64_t *shape = shapes[n % 6];
      test_note("%s, %s, shape %d", td_isa_available(set)->name, td_dtype_name(dtypes[n / 6 % 8]), n % 6);
      check_dot(kernel, dtypes[n / 6 % 8], shape[0], shape[1], shape[2]);
    }
  }
}

/* Each load must keep the values that it had, although it may be a view and each result may be computed in place. */
static void hazards(td_builder *b) {
  td_ref x = td_input(b, "x", TD_F32), out = td_output(b, "out", TD_F32);
  td_ref s = td_scratch(b, "s", TD_F32, .block = td_dims(40, 40));
  td_val original = td_load(x);
  td_store(s, original);
  td_val before = td_load(s);
  td_store(s, td_add(td_transpose(td_load(s)), 1));
  td_store(td_at(s, td_ds(1, 39)), td_mul(td_load(td_at(s, td_ds(0, 39))), 2));
  td_store(s, td_sub(td_load(s), td_load(td_at(s, 0))));
  td_store(s, td_dot(td_load(s), td_cast(td_eq(td_iota(b, td_dims(40, 40), 0), 39), TD_F32), .acc = td_load(s)));
  TD_FOR(b, pass, 0, 3) {
    td_store(out, td_add(td_transpose(original), td_cast(pass, TD_F32)));
    td_store(s, td_add(td_load(s), td_add(before, td_load(out))));
  }
  td_store(out, td_load(s));
}

TEST(results, loads_keep_their_values_when_memory_changes) {
  for (int is_in_place = 0; is_in_place < 2; is_in_place++) {
    td_array *x = counting(TD_F32, 40, 40), *out = is_in_place ? x : zeros(TD_F32, 40, 40);
    RUN(hazards, td_bind("x", x), td_bind("out", out));
    for (int i = 0; i < 40; i++)
      for (int j = 0; j < 40; j++) {
        int own = i ? 2 * (40 * j + i) - (40 * j + 1) : 0, last = i ? 2 * (40 * 39 + i) - (40 * 39 + 1) : 0;
        CHECK_FLOAT(get_element(out, 40 * i + j), own + last + 3 * (40 * i + j) + 3 * (40 * j + i) + 3);
      }
  }
}

/* An op may overwrite an operand that nothing needs later, but not while it reads that through a view too. */
static void ops_on_dying_operands(td_builder *b) {
  td_val doubled = td_mul(td_load(td_input(b, "x", TD_F32)), 2);
  td_val symmetric = td_add(doubled, td_transpose(doubled));
  td_val first_column = td_slice(symmetric, TD_ALL, td_ds(0, 1));
  td_store(td_output(b, "out", TD_F32), td_neg(td_sub(symmetric, first_column)));
}

TEST(results, an_op_in_place_sees_its_operands_as_they_were) {
  td_array *x = zeros(TD_F32, 64, 64), *out = zeros(TD_F32, 64, 64);
  for (int n = 0; n < 64 * 64; n++) set_element(x, n, n);
  check_same_bits(ops_on_dying_operands, td_args(td_bind("x", x), td_bind("out", out)), out);
  for (int n = 0; n < 64 * 64; n++) CHECK_FLOAT(get_element(out, n) + 130 * (n % 64), 0);
}

static void masked_in_place(td_builder *b) {
  td_val doubled = td_mul(td_load(td_input(b, "x", TD_F32)), 2);
  td_val kept = td_select(td_lt(td_arange(b, 64), td_scalar(b, "count", TD_I64)), doubled, -1);
  td_store(td_output(b, "out", TD_F32), td_neg(kept));
}

TEST(results, a_select_in_place_changes_only_what_is_masked) {
  td_array *x = noise(TD_F32, 64), *out = zeros(TD_F32, 64);
  for (int count = 63; count <= 64; count++) {
    check_same_bits(masked_in_place, td_args(td_bind("x", x), td_bind("out", out), td_bind("count", count)), out);
    for (int n = 0; n < 64; n++) CHECK_FLOAT(get_element(out, n), n < count ? -2 * get_element(x, n) : 1);
  }
}

/* A comparison and its select run as one loop, here with operands that lie before, under and after the result. */
static void choices(td_builder *b) {
  td_val i = td_parallel(b, 3), limit = td_cast(td_sub(i, 1), TD_F32);
  td_ref x = td_input(b, "x", TD_F32, .block = td_dims(160), .index = td_dims(i));
  td_ref out = td_output(b, "out", TD_F32, .block = td_dims(160), .index = td_dims(i));
  td_val old = td_load(x);
  td_store(out, td_select(td_lt(old, limit), limit, old));
  for (int start = 0; start <= 32; start += 16) {
    td_val compared = td_load(td_at(out, td_ds(start, 128))), other = td_load(td_at(x, td_ds(start, 128)));
    td_store(td_at(out, td_ds(16, 128)), td_select(td_le(compared, 0.5), td_neg(other), other));
  }
}

TEST(results, a_select_sees_what_was_compared_before_it_stored) {
  td_array *x = noise(TD_F32, 480), *out = zeros(TD_F32, 480);
  set_element(x, 40, NAN);
  check_same_bits(choices, td_args(td_bind("x", x), td_bind("out", out)), out);
  for (int block = 0; block < 3; block++) {
    const float *in = (const float *)x->data + 160 * block, limit = (float)(block - 1);
    float wanted[160], chosen[128];
    for (int n = 0; n < 160; n++) wanted[n] = in[n] < limit ? limit : in[n];
    for (int start = 0; start <= 32; start += 16) {
      for (int n = 0; n < 128; n++) chosen[n] = wanted[start + n] <= 0.5f ? -in[start + n] : in[start + n];
      memcpy(wanted + 16, chosen, sizeof chosen);
    }
    for (int n = 0; n < 160; n++) CHECK_FLOAT(get_element(out, 160 * block + n), wanted[n]);
  }
}

/* Windows that move forward by an odd stride, backward, and not at all. */
static void moving_windows(td_builder *b) {
  td_val row = td_parallel(b, 2), i = td_parallel(b, 700), zero = td_number(0);
  td_val place = td_param(b, "squares", 0) ? td_mul(i, i) : td_mul(i, 7), back = td_sub(td_size(b, "last"), i);
  td_ref x = td_input(b, "x", TD_F32, .block = td_dims(32), .offset = td_dims(place), .halo_end = td_dims(1 << 20),
                      .fill = zero);
  td_ref y =
      td_input(b, "y", TD_F32, .block = td_dims(32), .index = td_dims(back), .halo = td_dims(1000), .fill = zero);
  td_ref bias = td_input(b, "bias", TD_F32, .block = td_dims(32), .index = td_dims(row));
  td_ref out = td_output(b, "out", TD_F32, .block = td_dims(TD_SQUEEZED, 32), .index = td_dims(row, i),
                         .halo_end = td_dims(0, 1000));
  td_val scale = td_cast(td_add(td_arange(b, 32), td_param(b, "scales", 0) ? i : row), TD_F32),
         sum = td_fma(td_load(x), scale, td_load(bias));
  td_store(out, td_select(td_lt(td_load(y), 1), td_add(sum, td_load(x)), td_load(y)));
}

/* In the first three forms one window leaves its array early, and past each edge lies more memory. In the last two,
   something does not move evenly. */
TEST(results, fast_forwarding_gives_what_its_points_would_one_by_one) {
  td_array *bias = noise(TD_F32, 64), *around_out = zeros(TD_F32, 2, 701 * 32);
  td_array x = *noise(TD_F32, 5000), y = *noise(TD_F32, 30000), out = *around_out;
  y.offset = 1000 * sizeof(float);
  y.shape[0] -= 1000;
  for (int form = 0; form < 5; form++) {
    test_note("form %d", form);
    x.shape[0] = form == 0 ? 3001 : 5000;
    out.shape[1] = form == 1 ? 680 * 32 + 9 : 700 * 32;
    check_same_bits(moving_windows,
                    td_args(td_bind("x", &x), td_bind("y", &y), td_bind("bias", bias), td_bind("out", &out),
                            td_bind("last", form == 2 ? 705 : 740), td_bind("squares", form == 3),
                            td_bind("scales", form == 4)),
                    around_out);
  }
}

static void ordered(td_builder *b) {
  td_val x = td_load(td_input(b, "x", TD_F32));
  td_store(td_output(b, "sum", TD_F32), td_sum(x, .axes = td_axes(1)));
  td_store(td_output(b, "running", TD_F32), td_cumsum(x, 1));
}

static void run_in_order(td_body_fn *body, const td_arg *args, td_order *order) {
  td_call_options options = {sizeof options, device_named("checked"), .threads = 2};
  td_resolved call;
  CHECK_OK(td_resolve(td_kernel_shared(body, "ordered", NULL), args, &options, TD_TO_RUN, &call, ERR));
  int count = 0;
  TD_WALK(node, &call.instance->bound->top)
    if (node->op == TD_OP_REDUCE || node->op == TD_OP_SCAN) order->ops[count++].op = node->origin;
  CHECK_OK(td_run_interpreter(&call, order, ERR));
}

TEST(results, sums_and_scans_follow_a_stated_order) {
  td_array *x = noise(TD_F32, 40, 11, 3), *sum = zeros(TD_F32, 40, 3), *running = zeros(TD_F32, 40, 11, 3);
  td_op_order ops[] = {{.digit_count = 3, .digits = {{2, 3}, {6, 2}, {1, 2}}},
                       {.digit_count = 2, .digits = {{1, 4}, {4, 3}}}};
  run_in_order(ordered, td_args(td_bind("x", x), td_bind("sum", sum), td_bind("running", running)),
               &(td_order){.ops = ops, .op_count = 2});
  for (int line = 0; line < 120; line++) {
    float v[12] = {[11] = -0.0f}, before = -0.0f, run = 0;
    for (int n = 0; n < 11; n++) v[n] = (float)get_element(x, (line / 3 * 11 + n) * 3 + line % 3);
    float even = (v[0] + v[2] + v[4]) + (v[6] + v[8] + v[10]), odd = (v[1] + v[3] + v[5]) + (v[7] + v[9] + v[11]);
    CHECK_FLOAT(get_element(sum, line), even + odd);
    for (int n = 0; n < 11; n++) {
      run = n % 4 ? run + v[n] : v[n];
      CHECK_FLOAT(get_element(running, (line / 3 * 11 + n) * 3 + line % 3), before + run);
      if (n % 4 == 3) before += run;
    }
  }
}

static void split_sum(td_builder *b) {
  td_val i = td_parallel(b, 2), step = td_reduction(b, td_extent(b, "x", 0));
  td_ref x = td_input(b, "x", TD_F32, .block = td_dims(TD_SQUEEZED, 20), .index = td_dims(step, i));
  td_ref out = td_output(b, "out", TD_F32, .block = td_dims(20), .index = td_dims(i));
  td_ref acc = td_scratch(b, "acc", TD_F32, .block = td_dims(20), .combine = "add");
  TD_WHEN(td_is_first(step)) td_store(acc, 0.1);
  td_store(acc, td_add(td_load(acc), td_load(x)));
  TD_WHEN(td_is_last(step)) td_store(out, td_load(acc));
}

TEST(results, the_parts_of_a_split_axis_merge_in_ascending_order) {
  td_array *x = noise(TD_F32, 10, 40), *out = zeros(TD_F32, 40);
  for (int parts = 1; parts <= 12; parts++) {
    test_note("%d parts", parts);
    run_in_order(split_sum, td_args(td_bind("x", x), td_bind("out", out)), &(td_order){.parts = parts});
    for (int column = 0, steps = (10 + parts - 1) / parts; column < 40; column++) {
      float total = -0.0f;
      for (int first = 0; first < 10; first += steps) {
        float part = first ? -0.0f : 0.1f;
        for (int step = first; step < first + steps && step < 10; step++)
          part += (float)get_element(x, 40 * step + column);
        total += part;
      }
      CHECK_FLOAT(get_element(out, column), total);
    }
  }
}

static void through_transforms(td_builder *b) {
  td_val i = td_parallel(b, td_cdiv(td_extent(b, "x", 0), 16));
  td_ref x = td_input(b, "x", TD_I32, .block = td_dims(16, 32), .index = td_dims(i, 0), .fill = td_number(-1),
                      .transforms = {td_tile(8, 16), td_swizzle(64)});
  td_ref out = td_output(b, "out", TD_I32, .block = td_dims(16, 32), .index = td_dims(i, 0),
                         .transforms = {td_transpose_axes(1, 0), td_tile(4, 2)});
  td_ref s = td_scratch(b, "s", TD_I32, .block = td_dims(32, 16), .transforms = {td_tile(4, 8), td_swizzle(32)});
  td_store(td_permute_ref(s, 1, 0), td_load(x));
  td_atomic_add(td_at(s, td_ds(1, 16, 2)), td_transpose(td_load(td_at(x, TD_ALL, td_ds(0, 16)))));
  td_store(out, td_transpose(td_load(s)));
  td_store(td_at(out, TD_ALL, 0), td_load(td_at(out, TD_ALL, 31)));
}

TEST(results, transformed_blocks_keep_their_logical_shape) {
  td_array *out = zeros(TD_I32, 37, 32);
  check_same_bits(through_transforms, td_args(td_bind("x", counting(TD_I32, 37, 32)), td_bind("out", out)), out);
  for (int at = 0; at < 37 * 32; at++) {
    int first = at / 32 * 32, column = at % 32 ? at % 32 : 31;
    CHECK_INT(get_element(out, at), first + column + (column % 2 ? first + column / 2 : 0));
  }
}
