#include "tandem/export.h"

#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "core/base/system.h"
#include "examples/kernels/gemm.h"
#include "runtime/call.h"
#include "tandem/ops.h"
#include "tests/cuda/fixture.h"
#include "tests/runtime/kernels.h"

#define COMPILE "${CC:-cc} -std=c11 -O1 -Wall -Wextra -pedantic -Wshadow -Werror "

static const char *output_of(const char *command) {
  int status = system(test_format("(%s) >%s 2>&1", command, test_path("output"))); // NOLINT(cert-env33-c)
  const char *output = test_read_file(test_path("output"), NULL);
  CHECK_MSG(!status, "%s:\n%s", command, output);
  return output;
}

static void export_and_run_a_gemm(const char *target, const char *before, const char *after) {
  td_array a = td_array_of(NULL, TD_F16, 1024, 4096);
  CHECK_OK(td_export(td_kernel_of(gemm_plain), td_args(td_bind("a", &a), td_bind("b", &a), td_bind("bn", 64)),
                     test_path("gemm"), ERR, .targets = target));
  output_of(test_format(COMPILE "-I%s tests/cuda/export/main.c %s -o %s -pthread -ldl -lm", test_path(""),
                        test_path("gemm.c"), test_path("program")));
  CHECK_STR(output_of(test_format("%s %s %s", before, test_path("program"), after)), "done\n");
}

MODE_TEST_IN(export, a_gemm_is_right_with_neither_tandem_nor_nvrtc, IN_GPU) {
  export_and_run_a_gemm(td_device_describe(test_device())->target, "", "");
}

TEST(export, a_gemm_builds_and_launches_with_neither_tandem_nor_nvrtc) {
  WITH_NVRTC_ON_THE_MOCK();
  export_and_run_a_gemm("sm_90a", test_format("LD_PRELOAD=%s", getenv("TANDEM_CUDA_DRIVER")), "--launch-only");
}

/* out = x * scale + i for the ith block, on matrices. */
static void scale_rows(td_builder *b) {
  int rows = td_param(b, "rows", 8);
  td_val m = td_size(b, "m"), i = td_parallel(b, td_cdiv(m, rows));
  td_require(b, td_lt(m, td_size(b, "limit")), "m is under \"the limit\" (100%s) */");
  td_ref x = td_input(b, "x", TD_F16, .shape = td_dims(m, 64), .block = td_dims(rows, 64), .index = td_dims(i, 0));
  td_ref out = td_output(b, "int", TD_F16, .shape = td_dims(m, 64), .block = td_dims(rows, 64), .index = td_dims(i, 0));
  td_val scale = td_cast(td_exp(td_mul(td_scalar(b, "scale", TD_F32), 3)), TD_F16);
  td_store(out, td_add(td_mul(td_load(x), scale), td_cast(i, TD_F16)));
}

typedef struct exported_array {
  void *data;
  int64_t shape[2], strides[2];
} exported_array;
typedef const char *scale_fn(const exported_array *x, const exported_array *out, int64_t limit, float scale,
                             void *stream);
typedef const char *gemm_fn(const exported_array *a, const exported_array *b, const exported_array *out, void *stream);

static const exported_array *as_exported(const td_array *array) {
  exported_array view = {
      (char *)array->data + array->offset, {array->shape[0], array->shape[1]}, {array->strides[0], array->strides[1]}};
  return memcpy(test_alloc(sizeof view), &view, sizeof view);
}

/* Builds the export as a shared library, and stores its function of that name. */
static void load_export(const char *name, void *function) {
  output_of(test_format(COMPILE "-shared -fPIC %s.c -o %s.so -pthread -ldl -lm", test_path(name), test_path(name)));
  void *library = dlopen(test_format("%s.so", test_path(name)), RTLD_NOW);
  CHECK_MSG(library && !td_find_functions(library, &name, 1, function), "%s", dlerror());
}

/* Has the library make the call, and gives all that the driver saw of it. The mock goes on keeping as much. */
static mock_launch launch_by_library(td_kernel *kernel, const td_arg *args) {
  mock_state *mock = test_mock();
  td_resolved call;
  const td_variant *variant;
  CHECK_OK(td_resolve(kernel, args, NULL, TD_TO_RUN, &call, ERR));
  CHECK_OK(td_resolved_variant(&call, NULL, TD_LOADED, &variant, ERR));
  memset(mock->parameter_sizes, 0, sizeof mock->parameter_sizes);
  for (int n = 0; n < variant->program.parameter_count; n++) {
    const td_parameter *p = &variant->program.parameters[n];
    mock->parameter_sizes[n] = p->kind == TD_PARAMETER_TENSOR_MAP ? offsetof(mock_tensor_map, swizzle) + sizeof(int)
                               : p->kind == TD_PARAMETER_SCALAR   ? (size_t)td_dtype_size(p->dtype)
                                                                  : sizeof(uint64_t);
  }
  mock->keeps_launches = true;
  CHECK_OK(td_call(kernel, args, ERR));
  mock_launch seen = mock->latest;
  mock->latest = (mock_launch){0};
  return seen;
}

static void check_launched_alike(const char *failure, const mock_launch *expected) {
  const mock_state *mock = test_mock();
  CHECK_MSG(!failure, "%s", failure);
  CHECK_BITS(mock->latest.code, expected->code);
  CHECK(mock->latest.blocks == expected->blocks && mock->latest.threads == expected->threads);
  CHECK(mock->latest.cluster == expected->cluster && mock->latest.shared_bytes == expected->shared_bytes);
  for (int n = 0; mock->parameter_sizes[n]; n++)
    CHECK_BYTES(&mock->latest.parameters[n], &expected->parameters[n], mock->parameter_sizes[n]);
}

/* In blocks this wide, no size calls for a cluster, so the export's one program is the library's at each. */
TEST(export, launches_a_gemm_as_the_library_does) {
  WITH_NVRTC_ON_THE_MOCK();
  td_device *gpu = test_open_gpu("cuda");
  td_kernel *kernel = td_kernel_of(gemm_plain);
  td_array *b = test_matrix(gpu, 2048, 4096);
  gemm_fn *gemm;
  CHECK_OK(td_export(kernel, td_args(td_bind("a", b), td_bind("b", b), td_bind("bn", 192)), test_path("gemm"), ERR,
                     .targets = "sm_90a"));
  load_export("gemm", (void *)&gemm);
  test_own_stream(gpu);
  const int rows[] = {1, 969, 16294};
  for (int n = 0; n < 3; n++) {
    td_array *a = test_matrix(gpu, rows[n], 4096), *out = test_matrix(gpu, rows[n], 2048);
    mock_launch expected =
        launch_by_library(kernel, td_args(td_bind("a", a), td_bind("b", b), td_bind("out", out), td_bind("bn", 192)));
    check_launched_alike(gemm(as_exported(a), as_exported(b), as_exported(out), NULL), &expected);
  }
}

static void add_row_5(td_builder *b) {
  td_val first = td_load(td_at(td_input(b, "a", TD_F16), 5, td_ds(0, 8)));
  td_val second = td_load(td_input(b, "b", TD_F16, .block = td_dims(1, 8), .index = td_dims(3, 0)));
  td_store(td_output(b, "out", TD_F16, .shape = td_dims(1, 8)), td_add(first, second));
}

TEST(export, refuses_an_array_too_small_for_a_constant_index) {
  WITH_NVRTC_ON_THE_MOCK();
  td_device *gpu = test_open_gpu("cuda");
  td_array *fits = test_matrix(gpu, 6, 8);
  gemm_fn *add;
  CHECK_OK(td_export(td_kernel_of(add_row_5), td_args(td_bind("a", fits), td_bind("b", fits)), test_path("add"), ERR,
                     .targets = "sm_90a"));
  load_export("add", (void *)&add);
  test_own_stream(gpu);
  const exported_array *a = as_exported(fits), *out = as_exported(test_matrix(gpu, 1, 8));
  CHECK(!add(a, as_exported(test_matrix(gpu, 4, 8)), out, NULL));
  CHECK_CONTAINS(add(a, as_exported(test_matrix(gpu, 3, 8)), out, NULL), "outside b");
  CHECK_CONTAINS(add(as_exported(test_matrix(gpu, 5, 8)), a, out, NULL), "outside a");
  CHECK_CONTAINS(add(as_exported(test_matrix(gpu, 6, 7)), a, out, NULL), "outside a");
}

/* The number of rows of `b` says which rows of `a` are read. */
static void chosen_rows(td_builder *b) {
  td_val n = td_extent(b, "b", 0);
  td_ref a = td_input(b, "a", TD_F16);
  td_input(b, "b", TD_F16);
  td_ref computed = td_input(b, "a", TD_F16, .block = td_dims(1, 8), .index = td_dims(td_sub(n, 2), 0));
  td_ref out = td_output(b, "out", TD_F16, .shape = td_dims(1, 8));
  td_store(out, td_load(computed));
  TD_WHEN(td_ne(n, 3)) td_store(out, td_add(td_load(out), 1));
  else td_store(out, td_load(td_at(a, 5, td_ds(0, 8))));
  td_val is_there = td_lt(9, td_extent(b, "a", 0));
  td_store(out, td_add(td_load(out), td_load(td_at(a, 9, td_ds(0, 8)), .mask = is_there)));
}

TEST(export, checks_computed_and_conditional_indices_as_the_library_does) {
  WITH_NVRTC_ON_THE_MOCK();
  td_device *gpu = test_open_gpu("cuda");
  td_kernel *kernel = td_kernel_of(chosen_rows);
  td_array *out = test_matrix(gpu, 1, 8), *example = test_matrix(gpu, 6, 8);
  gemm_fn *choose;
  CHECK_OK(td_export(kernel, td_args(td_bind("a", example), td_bind("b", example)), test_path("choose"), ERR,
                     .targets = "sm_90a"));
  load_export("choose", (void *)&choose);
  test_own_stream(gpu);
  for (int rows = 1; rows < 8; rows++)
    for (int n = 1; n < 8; n++) {
      td_array *a = test_matrix(gpu, rows, 8), *b = test_matrix(gpu, n, 8);
      bool is_outside = n < 2 || n - 2 >= rows || (n == 3 && rows <= 5);
      td_status status = td_call(kernel, td_args(td_bind("a", a), td_bind("b", b), td_bind("out", out)), NULL);
      CHECK_INT(status, is_outside ? TD_ERR_ARGUMENT : TD_OK);
      const char *failure = choose(as_exported(a), as_exported(b), as_exported(out), NULL);
      if (is_outside) CHECK_CONTAINS(failure, "export_test.c:");
      else CHECK_MSG(!failure, "%s", failure);
    }
}

TEST(export, checks_its_arguments_and_chooses_by_size_and_layout) {
  WITH_NVRTC_ON_THE_MOCK();
  td_device *gpu = test_open_gpu("cuda");
  td_kernel *kernel = td_kernel_of(scale_rows);
  td_array *x = test_matrix(gpu, 600, 64), *out = test_matrix(gpu, 600, 64);
  const td_arg *args = td_args(td_bind("x", x), td_bind("int", out), td_bind("limit", 1000), td_bind("scale", 0.25));
  x->shape[0] = out->shape[0] = 512;
  const char *tuning = test_use_as_fastest(kernel, args, "rows=32 warps=2");
  CHECK_OK(td_export(kernel, args, test_path("scale"), ERR, .targets = "sm_80,sm_90a", .tuning = tuning));
  scale_fn *scale;
  load_export("scale", (void *)&scale);
  CHECK_CONTAINS(scale(as_exported(x), as_exported(out), 1000, 0.25f, NULL), "scale: this thread has no CUDA context");

  td_cu_stream stream = test_own_stream(gpu);
  test_begin_capture(stream);
  CHECK(!scale(as_exported(x), as_exported(out), 1000, 0.25f, stream));
  test_end_capture(stream);
  CHECK_INT(test_mock()->broken_captures, 0);
  const int rows[] = {256, 257, 512, 513}, blocks[] = {32, 9, 16, 65};
  mock_launch fast;
  for (int n = 0; n < 4; n++) {
    x->shape[0] = out->shape[0] = rows[n];
    fast = launch_by_library(kernel, args);
    CHECK_INT(fast.blocks, blocks[n]);
    check_launched_alike(scale(as_exported(x), as_exported(out), 1000, 0.25f, NULL), &fast);
  }

  td_array shifted = *x, reversed = *x, transposed = *x, narrow = *x, odd = *x;
  shifted.offset = 2, reversed.offset = 512L * 128, reversed.strides[0] = -64;
  transposed.strides[0] = 1, transposed.strides[1] = 600;
  const td_array *slow[] = {&shifted, &reversed, &transposed};
  memset(test_mock()->parameter_sizes, 0, sizeof test_mock()->parameter_sizes);
  for (int n = 0; n < 3; n++) {
    test_note("layout %d", n);
    CHECK(!scale(as_exported(slow[n]), as_exported(out), 1000, 0.25f, NULL));
    CHECK(test_mock()->latest.code != fast.code);
  }
  narrow.shape[1] = 63, odd.offset = 1;
  CHECK_STR(scale(as_exported(&narrow), as_exported(out), 1000, 1, NULL),
            "scale: axis 1 of \"x\" has extent 63, but the kernel needs 64");
  CHECK_CONTAINS(scale(as_exported(x), as_exported(out), 100, 1, NULL), "m is under \"the limit\" (100%s) */");
  CHECK_CONTAINS(scale(as_exported(x), as_exported(out), -1, 1, NULL), "the size limit is negative");
  CHECK_CONTAINS(scale(as_exported(&odd), as_exported(out), 1000, 1, NULL), "no multiple of its element's size");
  CHECK_CONTAINS(scale(as_exported(x), NULL, 1000, 1, NULL), "\"int\" is NULL");
}

/* out = x, and rest = -x. */
static void copy_twice(td_builder *b) {
  td_val x = td_load(td_input(b, "x", TD_F16, .shape = td_dims(8, 32), .block = td_dims(8, 32)));
  td_store(td_output(b, "out", TD_F16, .shape = td_dims(8, 32), .block = td_dims(8, 32)), x);
  td_store(td_output(b, "rest", TD_F16, .shape = td_dims(8, 32), .block = td_dims(8, 32)), td_neg(x));
}

TEST(export, copies_an_overlapped_input_and_refuses_outputs_that_overlap) {
  WITH_NVRTC_ON_THE_MOCK();
  td_device *gpu = test_open_gpu("cuda");
  char *data = test_matrix(gpu, 9, 96)->data;
  td_array like = td_array_of(NULL, TD_F16, 8, 32);
  CHECK_OK(
      td_export(td_kernel_of(copy_twice), td_args(td_bind("x", &like)), test_path("sum"), ERR, .targets = "sm_90a"));
  gemm_fn *run;
  load_export("sum", (void *)&run);
  test_own_stream(gpu);
  mock_state *mock = test_mock();
  long allocations = mock->allocations, bytes = mock->bytes;

  /* Three bands of columns of one matrix interleave, and share nothing. */
  exported_array x = {data, {8, 32}, {96, 1}}, out = x, rest = x, next_row = x, sliding = x;
  out.data = data + 64, rest.data = data + 128, next_row.data = data + 192;
  CHECK(!run(&x, &out, &rest, NULL));
  CHECK_INT(mock->allocations, allocations);
  CHECK(!run(&x, &next_row, &rest, NULL));
  CHECK_INT(mock->allocations, allocations + 1);
  CHECK_INT(mock->bytes, bytes);
  CHECK_CONTAINS(run(&out, &x, &next_row, NULL), "\"out\" and \"rest\" overlap");
  sliding.strides[0] = 31;
  CHECK_CONTAINS(run(&x, &sliding, &rest, NULL), "\"out\" overlap each other");
}

TEST(export, by_default_leaves_out_the_targets_that_its_nvrtc_lacks) {
  ON_THE_MOCK(test_mock_compiler_setting(), "TANDEM_CACHE_MIB=0", "MOCK_NVRTC_VERSION=1204");
  const td_arg *args = td_args(td_bind("x", counting(NULL, 8)));
  td_error warning;
  CHECK_OK(td_export(td_kernel_of(add_one), args, test_path("k"), ERR, .warning = &warning));
  CHECK_INT(warning.status, TD_ERR_NO_DEVICE);
  CHECK_CONTAINS(warning.message, " sm_100,sm_120,");
  CHECK_CONTAINS(test_read_file(test_path("k.h"), NULL), " for sm_80,sm_90a.");
  CHECK_ERROR(td_export(td_kernel_of(add_one), args, test_path("k"), ERR, .targets = "sm_80,sm_100"), TD_ERR_NO_DEVICE,
              "sm_100");
  CHECK_OK(td_export(td_kernel_of(add_one), args, test_path("k"), ERR, .targets = "sm_80", .warning = &warning));
  CHECK_INT(warning.status, TD_OK);
}

TEST(export, on_a_gpu_that_it_was_not_made_for_says_so) {
  WITH_NVRTC_ON_THE_MOCK();
  const char *(*load)(void);
  CHECK_OK(td_export(td_kernel_of(add_one), td_args(td_bind("x", counting(NULL, 8)), td_bind("in_place", 1)),
                     test_path("add_load"), ERR, .name = "add", .targets = "sm_80"));
  load_export("add_load", (void *)&load);
  test_own_stream(test_open_gpu("cuda"));
  CHECK_CONTAINS(load(), "Mock H100 is sm_90, and the kernel was exported for sm_80");
}

/* An operator's plan changes the views, and only the header can tell the caller how. */
TEST(export, its_header_shows_the_views_that_an_operator_planned) {
  WITH_A_MOCK_COMPILER();
  td_array x = td_array_of(NULL, TD_F16, 2, 3, 7, 7), weight = td_array_of(NULL, TD_F16, 3);
  td_plan plan;
  CHECK_OK(
      td_operator_plan(td_operator_named("prelu"), td_args(td_bind("x", &x), td_bind("weight", &weight)), &plan, ERR));
  CHECK_OK(td_export(plan.kernel, plan.args, test_path("prelu"), ERR, .targets = "sm_80"));
  const char *header = test_read_file(test_path("prelu.h"), NULL);
  CHECK_CONTAINS(header, "; made for shape [294] and strides [1]\n");
  CHECK_CONTAINS(header, "; made for shape [1, 3, 1] and strides [0, 1, 0]\n");
  CHECK_CONTAINS(header, "span1: i64; made for 49\n");
}

static void print_one(td_builder *b) { td_print(b, "one"); }

static void read_block_3(td_builder *b) {
  td_ref x = td_input(b, "x", TD_F32, .shape = td_dims(td_size(b, "n")), .block = td_dims(4), .index = td_dims(3));
  td_store(td_output(b, "out", TD_F32, .shape = td_dims(4), .block = td_dims(4)), td_load(x));
}

TEST(export, a_refusal_writes_nothing) {
  td_kernel *kernel = td_kernel_of(add_one);
  const td_arg *args = td_args(td_bind("x", counting(NULL, 8)));
  const char *path = test_path("k");
  CHECK_ERROR(td_export(kernel, args, test_path("my-kernel"), ERR), TD_ERR_ARGUMENT,
              "\"my-kernel\" cannot name a C function");
  static const char *const names[][2] = {{"switch", "is a keyword"}, {"xor", "is a keyword"}, {"select", "is taken"},
                                         {"exp", "is taken"},        {"main", "is taken"},    {"tdx", "is kept"},
                                         {"td_add_f32", "is kept"}};
  for (size_t i = 0; i < sizeof names / sizeof *names; i++)
    CHECK_ERROR(td_export(kernel, args, path, ERR, .name = names[i][0]), TD_ERR_ARGUMENT, names[i][1]);
  CHECK_ERROR(td_export(kernel, args, test_path("a\"b"), ERR, .name = "k"), TD_ERR_ARGUMENT, "an #include cannot name");
  CHECK_ERROR(td_export(kernel, args, path, ERR, .targets = "opencl"), TD_ERR_ARGUMENT, "only CUDA targets");
  CHECK_ERROR(td_export(kernel, args, path, ERR, .targets = "hopper"), TD_ERR_ARGUMENT, "is no target");
  CHECK_ERROR(td_export(kernel, args, path, ERR, .tuning = test_path("absent")), TD_ERR_FILE, "absent");
  CHECK_ERROR(td_export(td_kernel_of(print_one), NULL, path, ERR), TD_ERR_UNSUPPORTED, "prints");
  CHECK_ERROR(td_export(td_kernel_of(read_block_3), args, path, ERR), TD_ERR_ARGUMENT, "outside");
  CHECK(access(test_path("k.h"), F_OK) && access(test_path("k.c"), F_OK));
}

TEST(export, replaces_an_export_and_no_other_file) {
  WITH_A_MOCK_COMPILER();
  td_kernel *kernel = td_kernel_of(add_one);
  const td_arg *args = td_args(td_bind("x", counting(NULL, 8)));
  CHECK_OK(td_export(kernel, args, test_path("k"), ERR, .targets = "sm_80"));
  CHECK_OK(td_export(kernel, args, test_path("k"), ERR, .targets = "sm_90a"));
  test_write_file(test_path("k.c"), "/* Mine. */", 11);
  CHECK_ERROR(td_export(kernel, args, test_path("k"), ERR, .targets = "sm_80"), TD_ERR_FILE,
              "k.c exists and is no export");
  CHECK_STR(test_read_file(test_path("k.c"), NULL), "/* Mine. */");
  CHECK_CONTAINS(test_read_file(test_path("k.h"), NULL), "for sm_90a.");
}

static const char *declarations_in(const char *header) {
  return output_of(test_format("sed '/^#include/d' %s | ${CC:-cc} -E -P -xc - | tr -d ' \\n'", header));
}

TEST(export, declares_what_version_1_did) {
  WITH_A_MOCK_COMPILER();
  td_kernel *kernel;
  td_array x = td_array_of(NULL, TD_F32, 5, 96);
  CHECK_OK(td_kernel_load("tests/release/version1/reproducer/kernel.td", &kernel, ERR));
  td_status status =
      td_export(kernel, td_args(td_bind("x", &x), td_bind("scale", 1)), test_path("sums"), ERR, .targets = "sm_80");
  td_kernel_free(kernel);
  CHECK_OK(status);
  const char *stored = declarations_in("tests/release/version1/export.h.txt");
  CHECK_CONTAINS(stored, "sums_load(void);");
  CHECK_CONTAINS(declarations_in(test_path("sums.h")), stored);
}
