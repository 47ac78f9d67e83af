#include <math.h>
#include <string.h>
#include <unistd.h>

#include "core/base/integer.h"
#include "tandem.h"
#include "tests/cli/kernels.h"
#include "tests/cli/shell.h"
#include "tests/support/cleanups.h"
#include "tests/support/modes.h"

static const td_array *load(const char *name) {
  td_array *array = test_alloc(sizeof *array);
  CHECK_OK(td_npy_load(test_path(name), array, ERR));
  test_defer(test_free_array, array);
  return array;
}

static void check_file(const char *name, const float *expected, size_t bytes) {
  const td_array *array = load(name);
  CHECK_INT(array->dtype, TD_F32);
  CHECK_INT(td_array_elements(array), bytes / sizeof(float));
  CHECK_BYTES(array->data, expected, bytes);
}
#define CHECK_FILE(name, ...) check_file(name, (float[]){__VA_ARGS__}, sizeof((float[]){__VA_ARGS__}))

MODE_TEST_IN(cli, runs_a_ready_op_on_files, IN_INTERP | IN_CHECKED | IN_OPENCL | IN_CUDA) {
  td_array x = td_array_of(((float[]){-2, 4, -6, 8, -10, -12}), TD_F32, 2, 3);
  td_array weight = td_array_of(((float[]){0.5f, 2, 3}), TD_F32, 3);
  CHECK_OK(td_npy_save(test_path("x.npy"), &x, ERR));
  CHECK_OK(td_npy_save(test_path("w.npy"), &weight, ERR));
  test_write_file(test_path("y.npy"), "not an array", 12);
  const char *mode = td_device_describe(test_device())->mode;
  CHECK_EXIT(tandem("run prelu x=x.npy weight=w.npy out=y.npy --on %s", mode), 0, "out: f32[2, 3] -> y.npy");
  CHECK_FILE("y.npy", -1, 4, -18, 8, -20, -36);
}

TEST(cli, prints_an_output_that_has_no_file) {
  CHECK_EXIT(tandem("run gemm a=arange:f16:2x3 b=ones:f16:1x3"), 0, "out: f16[2, 1]\n[[ 3.]\n [12.]]\n");
  CHECK_EXIT(tandem("run softmax x=zeros:f32:0x5"), 0, "out: f32[0, 5]\n[]\n");
}

TEST(cli, fills_an_array_with_any_integer_of_64_bits) {
  CHECK_EXIT(tandem("run max x=full:i64:2:-9223372036854775807"), 0, "-9223372036854775807");
  CHECK_EXIT(tandem("run max x=full:u64:2:0xfffffffffffffffe"), 0, "18446744073709551614");
  CHECK_EXIT(tandem("run max x=full:i64:2:9223372036854775808"), 2, "a number that i64 holds");
  CHECK_EXIT(tandem("run max x=full:u64:2:-1"), 2, "a number that u64 holds");
}

TEST(cli, pipes_an_array_from_one_run_to_the_next) {
  CHECK_EXIT(tandem("run prelu x=full:f32:2:-4 weight=0.5 out=/dev/stdout | tandem run prelu x=/dev/stdin weight=3"), 0,
             "[-6. -6.]");
}

TEST(cli, runs_a_file_with_scalars) {
  save_scale_kernel("scale.td");
  CHECK_EXIT(tandem("run scale.td x=arange:f32:6 scale=-1.5 out=y.npy"), 0, "ran scale.td on interp");
  CHECK_FILE("y.npy", -0.0f, -1.5f, -3, -4.5f, -6, -7.5f);
  CHECK_EXIT(tandem("run scale.td x=y.npy scale=-2 out=y.npy"), 0, "");
  CHECK_FILE("y.npy", 0, 3, 6, 9, 12, 15);
  CHECK_EXIT(tandem("run scale.td x=ones:f32:2 scale=-0 out=y.npy"), 0, "");
  CHECK_FILE("y.npy", -0.0f, -0.0f);
}

TEST(cli, binds_aliases_starts_and_numbers_of_rank_0) {
  save_in_place_kernel("k.td");
  CHECK_EXIT(tandem("run k.td x=arange:f32:4 bias=0.5 out=y.npy total=t.npy --start total=full:f32::10"), 0,
             "x is [0. 1. 2. 3.]\n");
  CHECK_FILE("y.npy", 0.5f, 1.5f, 2.5f, 3.5f);
  CHECK_FILE("t.npy", 16);
  CHECK_EXIT(tandem("run k.td x=full:f32:4:false bias=true total=full:f32::7"), 0, "[1. 1. 1. 1.]\ntotal: f32[]\n7");
  CHECK_EXIT(tandem("run k.td x=y.npy bias=1 out=a.npy total=a.npy"), 2,
             "out and total would both be written to a.npy");
  CHECK_EXIT(tandem("run k.td x=y.npy bias=1 out=a.npy total=./a.npy"), 2, "would both be written");
  CHECK_EXIT(tandem("run k.td x=y.npy bias=1 total=ones:f32: --start total=t.npy"), 2, "total would start as both");
}

TEST(cli, runs_what_it_emits) {
  CHECK_EXIT(tandem("emit softmax x=zeros:f32:3x4 --start out=zeros:f32:3x4 --target ir >softmax.td"), 0, "");
  CHECK_EXIT(tandem("run softmax.td x=ones:f32:2x4 out=y.npy"), 0, "");
  CHECK_FILE("y.npy", 0.25f, 0.25f, 0.25f, 0.25f, 0.25f, 0.25f, 0.25f, 0.25f);
}

TEST(cli, draws_random_arrays_from_the_seed) {
  enum { COUNT = 20000 };
  save_scale_kernel("k.td");
  const char *draw = "tandem run k.td scale=1 x=random:f32:20000";
  CHECK_EXIT(shell("%s out=a.npy && %s out=b.npy && cmp a.npy b.npy", draw, draw), 0, "");
  CHECK_EXIT(shell("%s out=b.npy --seed 1 && %s:2..3 out=c.npy && cmp a.npy b.npy", draw, draw), 1, "differ");
  const float *normal = load("a.npy")->data, *uniform = load("c.npy")->data;
  double sum = 0, squares = 0, uniform_sum = 0;
  for (int i = 0; i < COUNT; i++) {
    sum += normal[i];
    squares += normal[i] * normal[i];
    uniform_sum += uniform[i];
    CHECK(uniform[i] >= 2 && uniform[i] <= 3);
  }
  CHECK_NEAR(sum / COUNT, 0, 0.03);
  CHECK_NEAR(squares / COUNT, 1, 0.04);
  CHECK_NEAR(uniform_sum / COUNT, 2.5, 0.01);
}

TEST(cli, reports_findings_and_keeps_the_old_output) {
  int line = save_racing_kernel("k.td");
  test_write_file(test_path("y.npy"), "old", 3);
  shell_result result = tandem("run k.td x=ones:f32:8 out=y.npy --on checked");
  CHECK_EXIT(result, 1, "1 finding; no output was written");
  CHECK_CONTAINS(result.err, test_format("kernels.c:%d", line));
  CHECK_STR(test_read_file(test_path("y.npy"), NULL), "old");
}

TEST(cli, prints_findings_as_json_alone) {
  save_racing_kernel("racing.td");
  save_in_place_kernel("prints.td");
  shell_result bad = tandem("run racing.td x=ones:f32:8 --json");
  CHECK_INT(bad.status, 1);
  CHECK_CONTAINS(bad.out, "\"kind\": \"race\"");
  shell_result good = tandem("run prints.td x=ones:f32:4 bias=1 --json");
  CHECK_INT(good.status, 0);
  CHECK_STR(good.out, "{\"version\": 1, \"findings\": []}\n");
}

TEST(cli, finds_the_source_of_an_infinity_on_request) {
  int line = save_scale_kernel("k.td");
  CHECK_EXIT(tandem("run k.td x=full:f32:4:1e30 scale=1e30 --on checked"), 0, "with no findings");
  CHECK_EXIT(tandem("run k.td x=full:f32:4:1e30 scale=1e30 --non-finite"), 1, test_format("kernels.c:%d", line));
}

TEST(cli, runs_chosen_points) {
  save_scale_kernel("k.td");
  CHECK_EXIT(tandem("run k.td x=ones:f32:10 scale=2 out=y.npy --at 0 --at 2"), 0, "ran part of k.td");
  CHECK_FILE("y.npy", 2, 2, 2, 2, 0, 0, 0, 0, 2, 2);
  CHECK_EXIT(tandem("run k.td x=ones:f32:10 scale=2 --at 3"), 2, "3");
  CHECK_EXIT(tandem("run k.td x=ones:f32:10 scale=2 --at 1,x"), 2, "--at takes one index for each parallel axis");
}

TEST(cli, computes_a_targets_bits) {
  save_dot_kernel("dot.td");
  const char *gemm = "tandem run dot.td x=random:f16:16x256";
  CHECK_EXIT(shell("%s out=plain.npy && %s out=like.npy --like sm_90a", gemm, gemm), 0, "");
  const float *plain = load("plain.npy")->data, *like = load("like.npy")->data;
  int different = 0;
  for (int i = 0; i < 16 * 16; i++) {
    CHECK_NEAR(like[i], plain[i], 1e-3);
    different += like[i] != plain[i];
  }
  CHECK(different > 0);
}

static shell_result debug(const char *commands, const char *options) {
  return shell("printf '%s' | tandem run k.td x=arange:f32:10 scale=10 out=y.npy %s", commands, options);
}

TEST(cli, stops_steps_and_prints) {
  int line = save_scale_kernel("k.td");
  shell_result result = debug("print scaled\\np x\\np nothing\\nlist\\nnext\\np out\\nc\\n",
                              test_format("--break kernels.c:%d --at 1", line));
  CHECK_EXIT(result, 0, test_format("tests/cli/kernels.c:%d: at grid point (1), after mul -> scaled: f32[4]\n", line));
  CHECK_CONTAINS(result.out, "print scaled\n[40. 50. 60. 70.]\n");
  CHECK_CONTAINS(result.out, "p x\n[4. 5. 6. 7.]\n");
  CHECK_CONTAINS(result.out, "nothing here is named \"nothing\"");
  CHECK_CONTAINS(result.out, "  out: ref f32[4]");
  CHECK_CONTAINS(result.out, test_format("kernels.c:%d: at grid point (1), after write", line + 1));
  CHECK_CONTAINS(result.out, "p out\n[40. 50. 60. 70.]\n");
}

TEST(cli, continues_to_later_points_and_quits) {
  const char *at_product = test_format("--break %d", save_scale_kernel("k.td"));
  shell_result result = debug("continue 2\\np\\nquit\\n", at_product);
  CHECK_EXIT(result, 0, "p\n[80. 90.  0.  0.]\n");
  CHECK(!strstr(result.out, "grid point (1)"));
  CHECK(access(test_path("y.npy"), F_OK) != 0);
  CHECK_EXIT(debug("", at_product), 0, "out: f32[10] -> y.npy");
}

TEST(cli, names_the_lines_that_run_when_a_break_is_never_reached) {
  int line = save_scale_kernel("k.td");
  CHECK_EXIT(debug("", test_format("--break ernels.c:%d", line)), 2, test_format("%d, %d", line, line + 1));
}
