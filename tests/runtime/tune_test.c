#include "tandem.h"

#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "examples/elements.h"
#include "examples/kernels/gemm.h"
#include "interp/interp.h"
#include "runtime/call.h"
#include "tests/runtime/kernels.h"
#include "tests/support/process.h"

enum { IN_EACH_KIND = IN_INTERP | IN_OPENCL | IN_CUDA };

static void free_tuning(void *tuning) { td_tune_report_free(tuning); }

static const char *own_file(void) {
  return test_path(test_format("%s.txt", test_device() ? td_device_describe(test_device())->mode : "interp"));
}

static const td_tune_report *tuned(td_kernel *kernel, const td_arg *args, const char *space, const char *key) {
  td_tune_report *tuning;
  CHECK_OK(td_tune(kernel, args, ERR, .on = test_device() ? test_device() : td_device_at(0), .space = space, .key = key,
                   .file = own_file(), .report = &tuning));
  test_defer(free_tuning, tuning);
  return tuning;
}

/* The grid of add_one shows which block a call would have. */
static int64_t block_in_use(td_kernel *kernel, int size, const td_call_options *options) {
  td_array x = td_array_of(NULL, TD_F32, size);
  td_resolved call;
  td_call_options on_interp = options ? *options : (td_call_options){.size = sizeof on_interp};
  on_interp.on = td_device_at(0);
  CHECK_OK(td_resolve(kernel, td_args(td_bind("x", &x), td_bind("out", &x)), &on_interp, TD_TO_PREPARE, &call, ERR));
  return size / call.points;
}

/* Makes the file say that `config` takes one nanosecond. */
static void make_fastest(const char *config) {
  char *text = test_read_file(own_file(), NULL), *line = strstr(text, test_format("\t%s\t", config));
  CHECK(line);
  char *result = strchr(line + strlen(config) + 2, '\t');
  char *changed = test_format("%.*s\t1 ns%s", (int)(result - text), text, strchr(result, '\n'));
  test_write_file(own_file(), changed, strlen(changed));
}

static void prelu_in_place(td_builder *b) {
  int block = td_param(b, "block", 1);
  td_val n = td_size(b, "n"), i = td_parallel(b, td_cdiv(n, block));
  td_ref x = td_input(b, "x", TD_F32, .shape = td_dims(n), .block = td_dims(block), .index = td_dims(i));
  td_ref out =
      td_output(b, "out", TD_F32, .shape = td_dims(n), .block = td_dims(block), .index = td_dims(i), .alias = "x");
  td_val value = td_load(x);
  td_store(out, td_select(td_ge(value, 0), value, td_mul(value, td_scalar(b, "weight", TD_F32))));
}

MODE_TEST_IN(tune, never_changes_the_data_of_an_in_place_kernel, IN_EACH_KIND) {
  float values[] = {-8, 4};
  td_array host = td_array_of(values, TD_F32, 2), *x = counting(test_device(), 2);
  CHECK_OK(td_array_copy(x, &host, ERR));
  td_kernel *kernel = fresh_kernel(prelu_in_place, "prelu");
  const td_arg *args = td_args(td_bind("x", x), td_bind("out", x), td_bind("weight", 0.5));
  CHECK_INT(tuned(kernel, args, "block=2,4", NULL)->new_count, 3);
  CHECK_OK(td_call(kernel, args, ERR));
  CHECK_OK(td_array_copy(&host, x, ERR));
  CHECK_BYTES(values, ((float[]){-4, 4}), sizeof values);
}

static void copy_in_two_blocks(td_builder *b) {
  int block = td_param(b, "block", 8);
  td_val i = td_parallel(b, 2);
  td_ref x = td_input(b, "x", TD_F32, .shape = td_dims(16), .block = td_dims(block), .index = td_dims(i));
  td_ref out = td_output(b, "out", TD_F32, .shape = td_dims(16), .block = td_dims(block), .index = td_dims(i));
  td_store(out, td_load(x));
}

MODE_TEST_IN(tune, one_candidate_cannot_cover_for_another, IN_EACH_KIND) {
  td_kernel *kernel = fresh_kernel(copy_in_two_blocks, "copy");
  td_array *x = counting(NULL, 16), *out = counting(NULL, 16); /* it already holds the right answer */
  const td_tune_report *tuning = tuned(kernel, td_args(td_bind("x", x), td_bind("out", out)), "block=8,4,-1", NULL);
  CHECK_INT(tuning->trials[1]->outcome, TD_TRIAL_TIMED);
  CHECK_INT(tuning->trials[2]->outcome, TD_TRIAL_WRONG);
  CHECK_CONTAINS(tuning->trials[2]->reason, "out");
  CHECK_INT(tuning->trials[3]->outcome, TD_TRIAL_UNFIT);
  CHECK_CONTAINS(tuning->text, "block=-1  does not fit: ");
  memset(out->data, 0, 16 * sizeof(float));
  CHECK_OK(td_call(kernel, td_args(td_bind("x", x), td_bind("out", out)), ERR));
  check_counts_from(out, 1);
}

static const td_arg *gemm_args(int m, int n, int k) {
  td_array *arrays = test_alloc(2 * sizeof *arrays);
  for (int side = 0; side < 2; side++) {
    int rows = side ? n : m;
    arrays[side] = td_array_of(test_alloc((size_t)rows * (size_t)k * 2), TD_F16, rows, k);
    for (int at = 0; at < rows * k; at++) set_element(&arrays[side], at, test_random_uniform(-1, 1));
  }
  td_arg args[] = {td_bind("a", &arrays[0]), td_bind("b", &arrays[1]), td_bind("bn", 16), {0}};
  return memcpy(test_alloc(sizeof args), args, sizeof args);
}

MODE_TEST_IN(tune, serves_a_bucket_and_times_nothing_twice, IN_INTERP | IN_CUDA) {
  if (test_is_instrumented()) SKIP("it repeats what the other cases do, at a larger size");
  const td_arg *first = gemm_args(952, 16, 64), *second = gemm_args(969, 16, 64);
  const td_tune_report *tuning = tuned(fresh_kernel(gemm_plain, "gemm"), first, "bm=64; bk=32", "m");
  CHECK_CONTAINS(tuning->bucket, "m<=1024"); /* TANDEM_CONFIG may add options */
  CHECK(!strstr(tuning->bucket, "k<="));
  CHECK_INT(tuning->new_count, 3);
  /* A fresh kernel knows only what a new process would: the file. */
  CHECK_INT(tuned(fresh_kernel(gemm_plain, "gemm"), second, "bm=64; bk=32", "m")->new_count, 0);
  tuning = tuned(fresh_kernel(gemm_plain, "gemm"), second, "bm=64; bk=32; bm=64 bk=32", "m");
  CHECK_INT(tuning->new_count, 1);
  CHECK_STR(tuning->trials[3]->config, "bk=32 bm=64");
  CHECK(tuning->trials[2]->is_recalled && !tuning->trials[3]->is_recalled);
  CHECK_INT(tuned(fresh_kernel(gemm_plain, "gemm"), gemm_args(100, 16, 64), "bm=64", "m")->new_count, 2);
}

TEST(tune, calls_follow_the_fastest_within_its_bucket) {
  td_kernel *kernel = fresh_kernel(add_one, "add_one");
  const td_arg *args = td_args(td_bind("x", counting(NULL, 256)));
  CHECK_INT(block_in_use(kernel, 256, NULL), 32);
  tuned(kernel, args, "block=4,128", NULL);
  make_fastest("block=4");
  CHECK_STR(tuned(kernel, args, "block=4,128", NULL)->best->config, "block=4");
  CHECK_INT(block_in_use(kernel, 256, NULL), 4);
  CHECK_INT(block_in_use(kernel, 160, NULL), 4);
  CHECK_INT(block_in_use(kernel, 128, NULL), 32);
  CHECK_INT(block_in_use(kernel, 256, TD_OPTIONS(td_call_options, .warps = 2)), 32);
  CHECK_INT(block_in_use(fresh_kernel(add_one, "add_one"), 256, NULL), 32);
}

TEST(tune, the_same_config_for_a_wider_bucket_serves_all_of_it) {
  td_kernel *kernel = fresh_kernel(add_one, "add_one");
  const td_arg *args = td_args(td_bind("x", counting(NULL, 256)));
  const char *keys[] = {"n", ""};
  for (int n = 0; n < 2; n++) {
    tuned(fresh_kernel(add_one, "add_one"), args, "block=4", keys[n]);
    make_fastest("block=4"); /* "any" sorts ahead of "n<=256" */
    CHECK_STR(tuned(kernel, args, "block=4", keys[n])->best->config, "block=4");
    CHECK_INT(block_in_use(kernel, 1024, NULL), n ? 4 : 32);
  }
}

TEST(tune, serves_only_calls_with_the_same_passes_off) {
  td_kernel *kernel = fresh_kernel(add_one, "add_one");
  const td_arg *args = td_args(td_bind("x", counting(NULL, 256)));
  const td_call_options *options = TD_OPTIONS(td_call_options, .on = td_device_at(0), .passes_off = "roles,peel");
  for (int n = 0; n < 2; n++) {
    CHECK_OK(td_tune(kernel, args, ERR, .space = "block=4", .file = own_file(), .call = options));
    make_fastest("block=4");
  }
  CHECK_CONTAINS(test_read_file(own_file(), NULL), " off=peel,roles\t");
  CHECK_INT(block_in_use(kernel, 256, options), 4);
  CHECK_INT(block_in_use(kernel, 256, NULL), 32);
}

static void add_one_to_whole_blocks(td_builder *b) {
  td_require(b, td_eq(td_mod(td_size(b, "n"), td_param(b, "block", 32)), 0), "whole blocks");
  add_one(b);
}

TEST(tune, a_choice_that_a_size_refuses_gives_way_to_the_default) {
  td_kernel *kernel = fresh_kernel(add_one_to_whole_blocks, "whole");
  const td_arg *args = td_args(td_bind("x", counting(NULL, 256)));
  tuned(kernel, args, "block=128", NULL);
  make_fastest("block=128");
  tuned(kernel, args, "block=128", NULL);
  CHECK_INT(block_in_use(kernel, 256, NULL), 128);
  CHECK_INT(block_in_use(kernel, 192, NULL), 32);
}

/* Tunes `space`, which is one config, and makes that the fastest. */
static void adopt(td_kernel *kernel, const td_arg *args, const char *space) {
  CHECK_INT(tuned(kernel, args, space, NULL)->trials[1]->outcome, TD_TRIAL_TIMED);
  make_fastest(space);
  CHECK_STR(tuned(kernel, args, space, NULL)->best->config, space);
}

static int64_t points_of(td_kernel *kernel, const td_arg *args) {
  td_resolved call;
  CHECK_OK(td_resolve(kernel, args, TD_OPTIONS(td_call_options, .on = td_device_at(0)), TD_TO_RUN, &call, ERR));
  td_release(&call);
  return call.points;
}

TEST(tune, never_overrides_what_a_call_states) {
  td_kernel *kernel = fresh_kernel(add_one, "add_one");
  td_arg x = td_bind("x", counting(NULL, 256)), out = td_bind("out", counting(NULL, 256));
  adopt(kernel, td_args(x), "block=128");
  CHECK_INT(points_of(kernel, td_args(x, out)), 2);
  CHECK_INT(points_of(kernel, td_args(x, out, td_bind("block", 32))), 8);
  CHECK_INT(tuned(kernel, td_args(x, td_bind("block", 32)), "block=128", NULL)->trials[1]->outcome, TD_TRIAL_UNTRIED);
  td_tune_report *report;
  CHECK_OK(td_tune(kernel, td_args(x), ERR, .on = td_device_at(0), .space = "warps=2,4", .file = own_file(),
                   .call = TD_OPTIONS(td_call_options, .warps = 2), .report = &report));
  test_defer(free_tuning, report);
  CHECK(report->trials[1]->outcome == TD_TRIAL_TIMED && report->trials[2]->outcome == TD_TRIAL_UNTRIED);
}

TEST(tune, replaces_what_an_operator_chose_but_not_what_its_caller_did) {
  td_arg x = td_bind("x", counting(NULL, 8192)), weight = td_bind("weight", counting(NULL, 1));
  td_arg out = td_bind("out", counting(NULL, 8192));
  td_operator *prelu = td_operator_named("prelu");
  td_plan plan;
  CHECK_OK(td_operator_plan(prelu, td_args(x, weight, out), &plan, ERR));
  td_arg chosen = td_bind("block_columns", td_arg_named(plan.args, "block_columns")->value.i);
  int64_t untuned = points_of(plan.kernel, plan.args);
  adopt(plan.kernel, plan.args, "block_columns=256");
  CHECK(untuned != 32 && points_of(plan.kernel, plan.args) == 32);
  CHECK_OK(td_operator_plan(prelu, td_args(x, weight, out, chosen), &plan, ERR));
  CHECK_INT(points_of(plan.kernel, plan.args), untuned);
}

/* Kernels that are right for every size with their defaults, and only for some with other blocks. */

static void add_one_but_for_a_remainder(td_builder *b) {
  int block = td_param(b, "block", 1);
  td_val n = td_size(b, "n"), i = td_parallel(b, td_floor_div(n, block));
  td_ref x = td_input(b, "x", TD_F32, .shape = td_dims(n), .block = td_dims(block), .index = td_dims(i));
  td_store(td_output(b, "out", TD_F32, .shape = td_dims(n), .block = td_dims(block), .index = td_dims(i)),
           td_add(td_load(x), 1));
}

static void sum_but_for_a_remainder(td_builder *b) {
  int block = td_param(b, "block", 1);
  td_val n = td_size(b, "n");
  td_ref x = td_input(b, "x", TD_F32, .shape = td_dims(n)), sum = td_var(b, "sum", td_full(b, TD_F32, td_dims(1), 0));
  TD_FOR(b, i, 0, td_floor_div(n, block))
    td_store(sum, td_add(td_load(sum), td_sum(td_load(td_at(x, td_ds(td_mul(i, block), block))))));
  td_store(td_output(b, "out", TD_F32, .shape = td_dims(1)), td_load(sum));
}

static void sum_of_one_block(td_builder *b) {
  td_ref x = td_input(b, "x", TD_F32, .shape = td_dims(td_size(b, "n")), .block = td_dims(td_param(b, "block", 256)),
                      .fill = td_number(0));
  td_store(td_output(b, "out", TD_F32, .shape = td_dims(1)), td_sum(td_load(x)));
}

static void sum_with_its_padding(td_builder *b) {
  int block = td_param(b, "block", 1);
  td_val n = td_size(b, "n"), i = td_parallel(b, td_cdiv(n, block));
  td_ref x =
      td_input(b, "x", TD_F32, .shape = td_dims(n), .block = td_dims(block), .index = td_dims(i), .fill = td_number(1));
  td_atomic_add(td_output(b, "out", TD_F32, .shape = td_dims(1), .partial = true), td_sum(td_load(x)));
}

TEST(tune, a_config_breaks_no_other_size_in_its_bucket) {
  td_body_fn *bodies[] = {add_one_but_for_a_remainder, sum_but_for_a_remainder, sum_with_its_padding, sum_of_one_block};
  for (int n = 0; n < 4; n++) {
    td_kernel *kernel = fresh_kernel(bodies[n], "kernel");
    remove(own_file());
    adopt(kernel, td_args(td_bind("x", counting(NULL, 192)), td_bind("out", counting(NULL, n ? 1 : 192))),
          n < 3 ? "block=64" : "block=192");
    for (int size = 129; size <= 256; size++) {
      test_note("kernel %d at %d", n, size);
      td_array *out = counting(NULL, n ? 1 : size);
      CHECK_OK(td_call(kernel, td_args(td_bind("x", counting(NULL, size)), td_bind("out", out)), ERR,
                       .on = td_device_at(0), .new_outputs = (const char *[]){"out", NULL}));
      check_counts_from(out, n ? (float)(size * (size + 1)) / 2 : 2);
    }
    if (!n) CHECK_INT(block_in_use(kernel, 256, NULL), 64);
  }
}

/* No bound carries over a bitcast of a rounded sum. */
static void bits_of_a_sum(td_builder *b) {
  td_ref x = td_input(b, "x", TD_F32, .block = td_dims(td_param(b, "summed", 64)));
  td_store(td_output(b, "out", TD_I32, .shape = td_dims(1)), td_bitcast(td_sum(td_div(td_load(x), 3)), TD_I32));
}

TEST(tune, adopts_no_config_that_it_could_not_check) {
  const td_tune_report *tuning =
      tuned(fresh_kernel(bits_of_a_sum, "bits"), td_args(td_bind("x", counting(NULL, 64))), "summed=1", NULL);
  CHECK(tuning->trials[1]->outcome != TD_TRIAL_TIMED && tuning->best == tuning->trials[0]);
}

TEST(tune, a_choice_outlasts_its_traces) {
  td_kernel *kernel = fresh_kernel(add_one, "add_one");
  td_arg x = td_bind("x", counting(NULL, 256)), out = td_bind("out", counting(NULL, 256));
  adopt(kernel, td_args(x), "block=128");
  for (int n = 0; n < TD_MOST_TRACES + 10; n++) points_of(kernel, td_args(x, out, td_bind("block", 300 + n)));
  CHECK_INT(points_of(kernel, td_args(x, out)), 2);
}

TEST(tune, a_shipped_file_serves_a_program_that_never_tunes) {
  if (!test_is_child()) {
    tuned(fresh_kernel(add_one, "add_one"), td_args(td_bind("x", counting(NULL, 256))), "block=4,128", NULL);
    make_fastest("block=4");
    /* A choice holds for one instruction set, and Valgrind hides AVX-512 from this process alone. */
    test_await(TEST_SPAWN(test_format("TANDEM_TUNING=%s", own_file()), test_format("TANDEM_ISA=%s", td_interp_isa())));
    return;
  }
  td_kernel *kernel = fresh_kernel(add_one, "add_one");
  CHECK_INT(block_in_use(kernel, 256, NULL), 4);
  CHECK_INT(block_in_use(kernel, 512, NULL), 32);
  tuned(fresh_kernel(add_one, "add_one"), td_args(td_bind("x", counting(NULL, 512))), "block=8", NULL);
  make_fastest("block=8");
  CHECK_OK(td_use_tuning(own_file(), ERR));
  CHECK_INT(block_in_use(kernel, 512, NULL), 8);
  CHECK_INT(block_in_use(kernel, 256, NULL), 4);
}

TEST(tune, times_a_plan_whose_output_was_left_out) {
  td_array *x = counting(NULL, 64), shape_alone = td_array_of(NULL, TD_F32, 64);
  td_plan plan;
  double seconds;
  CHECK_OK(td_operator_plan(td_operator_named("softmax"), td_args(td_bind("x", x)), &plan, ERR));
  CHECK_OK(td_time(plan.kernel, plan.args, &seconds, ERR, .on = td_device_at(0)));
  CHECK(seconds > 0);
  CHECK_OK(td_tune(plan.kernel, plan.args, ERR, .on = td_device_at(0), .space = "block_rows=1,2", .file = own_file()));
  CHECK_CONTAINS(test_read_file(own_file(), NULL), " ns");
  CHECK_ERROR(td_time(td_kernel_of(add_one), td_args(td_bind("x", &shape_alone)), &seconds, ERR, .on = td_device_at(0)),
              TD_ERR_ARGUMENT, "\"x\" has elements but no data");
}

TEST(tune, a_file_that_it_cannot_read_is_left_alone) {
  const struct {
    const char *text, *message;
  } files[] = {{"my notes\n", "is no tuning file"},
               {"tandem tuning 2\n", "of version 2, and this tandem reads version 1"},
               {"tandem tuning 1\r\n\r\n<<<<<<< HEAD\r\n", "interp.txt:3: a line has 8 columns"},
               {"tandem tuning 1 \r \r<<<<<<< HEAD\r", "interp.txt:3: a line has 8 columns"},
               {"tandem tuning 1\na\tb\tc\td\te\tf\tg\tsoon\n", "interp.txt:2:"}};
  const td_arg *args = td_args(td_bind("x", counting(NULL, 4)));
  for (size_t n = 0; n < sizeof files / sizeof *files; n++) {
    test_write_file(own_file(), files[n].text, strlen(files[n].text));
    CHECK_ERROR(
        td_tune(td_kernel_of(add_one), args, ERR, .on = td_device_at(0), .space = "block=8", .file = own_file()),
        TD_ERR_FILE, files[n].message);
    CHECK_ERROR(td_use_tuning(own_file(), ERR), TD_ERR_FILE, files[n].message);
    CHECK_STR(test_read_file(own_file(), NULL), files[n].text);
  }
  CHECK_ERROR(td_use_tuning(test_path("absent"), ERR), TD_ERR_FILE, "absent");
}

TEST(tune, keeps_the_comments_of_a_file) {
  static const char start[] = "tandem tuning 1\n# Measured on an idle machine.\n";
  test_write_file(own_file(), start, strlen(start));
  const td_arg *args = td_args(td_bind("x", counting(NULL, 4)));
  tuned(fresh_kernel(add_one, "add_one"), args, "block=4", NULL);
  tuned(fresh_kernel(add_one, "add_one"), args, "block=8", NULL);
  const char *text = test_read_file(own_file(), NULL);
  CHECK_CONTAINS(text, test_format("%s# kernel\t", start));
  CHECK_CONTAINS(text, "\tresult\nadd_one\t");
}

static bool never_called(void *user, int64_t done, int64_t total) {
  (void)user;
  FAIL("step %d of %d was done", (int)done, (int)total);
  return false;
}

TEST(tune, a_file_that_it_cannot_write_is_refused_before_any_work) {
  CHECK_ERROR(td_tune(td_kernel_of(add_one), td_args(td_bind("x", counting(NULL, 4))), ERR, .on = td_device_at(0),
                      .space = "block=8", .file = test_path("absent/tuning.txt"), .on_progress = never_called),
              TD_ERR_FILE, "cannot write");
}

TEST(tune, a_bad_space_or_key_says_what_is_wrong) {
  const struct {
    const char *space, *key, *message;
  } cases[] = {
      {NULL, NULL, "nothing to tune"},
      {"blok=8", NULL, "\"blok\", which is no td_param"},
      {"block=8,", NULL, "\"block=8,\" where it needs"},
      {"block", NULL, "\"block\" where it needs"},
      {"block=99999999999", NULL, "where it needs"},
      {"block=8 block=4", NULL, "sets \"block\" twice"},
      {"warps=3", NULL, "power of two"},
      {"passes_off=1", NULL, "which is no td_param"},
      {"block=1,2,3,4,5,6,7 stages=1,2,3,4,5,6,7 split=1,2,3,4,5,6,7 cluster=1,2,3,4,5,6,7", NULL, "more than 2048"},
      {"block=8", "n,m", "\"m\", which is none of its sizes: n=4"}};
  const td_arg *args = td_args(td_bind("x", counting(NULL, 4)));
  for (size_t n = 0; n < sizeof cases / sizeof *cases; n++)
    CHECK_ERROR(
        td_tune(td_kernel_of(add_one), args, ERR, .on = td_device_at(0), .space = cases[n].space, .key = cases[n].key),
        TD_ERR_ARGUMENT, cases[n].message);
}

static bool stop_at_the_third(void *user, int64_t done, int64_t total) {
  int steps = ++*(int *)user;
  CHECK(done == steps && done <= total);
  return done < 3;
}

TEST(tune, keeps_its_budget_and_can_be_stopped) {
  td_kernel *kernel = fresh_kernel(add_one, "add_one");
  const td_arg *args = td_args(td_bind("x", counting(NULL, 64)));
  td_tune_report *tuning;
  int steps = 0;
  CHECK_ERROR(td_tune(kernel, args, ERR, .on = td_device_at(0), .space = "block=4,8", .file = own_file(),
                      .report = &tuning, .on_progress = stop_at_the_third, .user = &steps),
              TD_ERR_CANCELLED, "cancelled");
  CHECK(!tuning && access(own_file(), F_OK) != 0);
  CHECK_OK(td_tune(kernel, args, ERR, .on = td_device_at(0), .space = "block=4,8", .file = own_file(), .budget = 1e-9,
                   .report = &tuning));
  test_defer(free_tuning, tuning);
  CHECK(tuning->best == tuning->trials[0] && tuning->trials[2]->outcome == TD_TRIAL_UNTRIED);
  CHECK_INT(tuned(kernel, args, "block=4,8", NULL)->new_count, 2);
}

MODE_TEST_IN(tune, timing_leaves_the_arrays_alone, IN_EACH_KIND) {
  td_array *x = counting(test_device(), 64);
  double seconds;
  CHECK_OK(td_time(td_kernel_of(add_one), td_args(td_bind("x", x), td_bind("in_place", 1)), &seconds, ERR,
                   .on = test_device()));
  CHECK(seconds > 0);
  check_counts_from(x, 1);
}
