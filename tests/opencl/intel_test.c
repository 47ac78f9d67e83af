/* The code for Intel's XMX units, with no Intel GPU: run on PoCL against a model of the instruction, and compiled by
   Intel's offline compiler. Neither shows what the hardware computes. */
#include "codegen/codegen.h"
#include "device/driver.h"
#include "examples/elements.h"
#include "opencl/target.h"
#include "tandem.h"
#include "tests/support/modes.h"

#include <stdio.h>
#include <stdlib.h>

static const char model_text[] = {
#include "embed/tests/opencl/intel_model.cl.inc"
};

/* A real OpenCL device that claims the XMX units, and puts the model into each program that it loads. */
typedef struct modelled_device {
  td_device device;
  td_driver driver;
  td_device *real;
  int lanes, programs;
} modelled_device;

/* Only a kernel can declare local memory, so each of the generator's multiplyN functions gets it as a parameter. */
static char *with_model(const char *source, int lanes) {
  char *text;
  size_t size;
  FILE *out = open_memstream(&text, &size);
  fprintf(out, "#define LANES %d\n%s", lanes, model_text);
  const char *kernel = strstr(source, "__kernel"), *body = strchr(kernel, '{');
  for (const char *at = source; *at; at++) {
    int length = 0;
    if (strncmp(at, "multiply", 8) == 0) sscanf(at, "multiply%*[0-9](%n", &length);
    fwrite(at, 1, length ? (size_t)length : 1, out);
    if (at == body) fputs("\n  __local uint8 model[256];", out);
    if (length) fputs(at < kernel ? "__local uint8 *model, " : "model, ", out), at += length - 1;
  }
  fclose(out);
  return text;
}

static td_status load_with_model(td_device *device, const td_program *program, const td_binary *binary,
                                 td_module **module, td_error *err) {
  modelled_device *m = (modelled_device *)device;
  td_program changed = *program;
  char *source = with_model(program->source, m->lanes);
  changed.source = source;
  m->programs += strstr(program->source, "_matrix_mad_k") != NULL;
  td_status status = m->real->driver->load(device, &changed, binary, module, err);
  free(source);
  return status;
}

/* The one device that runs the model: the first of the case's that is no GPU. */
static td_device *host_of_the_model(void) {
  td_device *device;
  for (int i = 0; (device = td_device_at(i)); i++) {
    const td_device_info *info = td_device_describe(device);
    if (info->kind == TD_DEVICE_OPENCL && !info->is_gpu && (!getenv("TEST_OPENCL") || device == test_device()))
      return device;
  }
  SKIP("the model of Intel's XMX units needs OpenCL on a CPU");
}

static modelled_device *modelled(int lanes) {
  static modelled_device devices[2];
  modelled_device *m = &devices[lanes == 16];
  if (!m->real) {
    *m = (modelled_device){.driver = *test_device()->driver, .real = test_device(), .lanes = lanes};
    m->driver.load = load_with_model;
    m->device = (td_device){
        .info = m->real->info, .driver = &m->driver, .state = m->real->state, .target = td_opencl_target(lanes)};
  }
  return m;
}

/* Small integers, whose sums are exact in any order. */
static td_array *drawn(td_dtype dtype, double scale, int rank, const int64_t *shape) {
  td_array *array = test_alloc(sizeof *array);
  *array = td_array_view(NULL, dtype, rank, shape);
  array->data = test_alloc((size_t)(td_array_elements(array) * td_dtype_size(dtype)));
  int64_t low = dtype == TD_U8 ? 0 : dtype == TD_I8 ? -128 : -3, high = dtype == TD_U8 ? 255 : dtype == TD_I8 ? 127 : 3;
  for (int64_t k = 0; k < td_array_elements(array); k++)
    set_element(array, k, scale * (double)test_random_int(low, high));
  return array;
}

static void agrees_with_the_interpreter(int lanes, const char *name, const td_arg *inputs, double tolerance) {
  if (test_device() != host_of_the_model()) return;
  modelled_device *m = modelled(lanes);
  td_device *interpreter;
  td_array shape, *results[2];
  td_arg args[16] = {0};
  CHECK_OK(td_device_open("interp", &interpreter, ERR));
  CHECK_OK(td_operator_output(td_operator_named(name), inputs, "out", &shape, ERR));
  for (int i = 0; inputs[i].name; i++) args[i + 1] = inputs[i];
  int programs = m->programs;
  for (int i = 0; i < 2; i++) {
    args[0] = td_bind("out", results[i] = drawn(shape.dtype, 1, shape.rank, shape.shape));
    CHECK_OK(td_apply(td_operator_named(name), args, ERR, .on = i ? &m->device : interpreter));
  }
  CHECK_MSG(m->programs > programs, "the kernel does not use the matrix instruction");
  for (int64_t k = 0; k < td_array_elements(&shape); k++) {
    test_note("element %d", (int)k);
    CHECK_NEAR(get_element(results[1], k), get_element(results[0], k), tolerance);
  }
}

static void ragged_gemm(int lanes, td_dtype dtype, bool transpose_b) {
  td_array *a = drawn(dtype, 1, TD_SHAPE(45, 83)),
           *b = drawn(dtype, 1, TD_SHAPE(transpose_b ? 83 : 37, transpose_b ? 37 : 83));
  agrees_with_the_interpreter(lanes, "gemm",
                              td_args(td_bind("a", a), td_bind("b", b), td_bind("transpose_b", transpose_b),
                                      td_bind("bm", 32), td_bind("bn", 32), td_bind("bk", 64 / td_dtype_size(dtype))),
                              0);
}

static void causal_attention(int lanes) {
  td_array *q = drawn(TD_F16, 0.25, TD_SHAPE(1, 2, 37, 16)), *k = drawn(TD_F16, 0.25, TD_SHAPE(1, 2, 50, 16));
  td_array *v = drawn(TD_F16, 0.25, k->rank, k->shape);
  agrees_with_the_interpreter(lanes, "attention",
                              td_args(td_bind("q", q), td_bind("k", k), td_bind("v", v), td_bind("causal", 1),
                                      td_bind("exact", 1), td_bind("bq", 16), td_bind("bk", 16)),
                              0x1p-11);
}

/* A misspelt built-in or a wrong number of lanes also "builds", so this looks for the instruction in the assembly. */
static void compiles_to_dpas(const char *target, const char *device) {
  if (test_is_instrumented() || system("command -v ocloc >/dev/null") != 0)
    SKIP("it needs Intel's ocloc, run natively");
  static const td_dtype dtypes[] = {TD_F16, TD_BF16, TD_I8, TD_U8};
  for (size_t i = 0; i < sizeof dtypes / sizeof dtypes[0]; i++) {
    td_array a = td_array_of(NULL, dtypes[i], 64, 128);
    td_plan plan;
    char *source;
    CHECK_OK(td_operator_plan(td_operator_named("gemm"),
                              td_args(td_bind("a", &a), td_bind("b", &a), td_bind("bm", 32), td_bind("bn", 32)), &plan,
                              ERR));
    CHECK_OK(td_emit(plan.kernel, plan.args, target, &source, ERR));
    test_defer(free, source);
    test_write_file(test_path("gemm.cl"), source, strlen(source));
    const char *command =
        test_format("cd '%s' && rm -f *.asm && IGC_ShaderDumpEnable=1 IGC_DumpToCurrentDir=1 ocloc compile -device %s "
                    "-file gemm.cl "
                    "-options -cl-std=CL1.2 >log 2>&1 && ! grep -q INVALID log && grep -q 'dpas\\.8x8' *.asm",
                    test_path("."), device);
    CHECK_MSG(system(command) == 0, "no dpas for %s: %s", td_dtype_name(dtypes[i]),
              test_read_file(test_path("log"), NULL));
  }
}

#define FOR_LANES(lanes, target, device)                                                               \
  MODE_TEST_IN(intel_##lanes, f16, IN_OPENCL) { ragged_gemm(lanes, TD_F16, false); }                   \
  MODE_TEST_IN(intel_##lanes, bf16_with_b_as_k_by_n, IN_OPENCL) { ragged_gemm(lanes, TD_BF16, true); } \
  MODE_TEST_IN(intel_##lanes, i8, IN_OPENCL) { ragged_gemm(lanes, TD_I8, false); }                     \
  MODE_TEST_IN(intel_##lanes, u8_with_b_as_k_by_n, IN_OPENCL) { ragged_gemm(lanes, TD_U8, true); }     \
  TEST(intel_##lanes, compiles_to_dpas) { compiles_to_dpas(target, device); }

FOR_LANES(8, "opencl-intel8", "dg2")
FOR_LANES(16, "opencl-intel", "pvc")

/* Two barriers for each modelled instruction make PoCL slow to compile these. */
MODE_TEST_IN(intel_16, attention, IN_OPENCL) { causal_attention(16); }
LARGE_MODE_TEST_IN(intel_8, attention, IN_OPENCL) { causal_attention(8); }
