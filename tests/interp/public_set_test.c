/* The tensor cores' models against Khattak and Mikaitis's recordings. Set TEST_RECORDED_DOTS to the folder
   model_validation of github.com/north-numerical-computing/MATLAB-tensor-core. */
#include <stdlib.h>
#include <string.h>

#include "codegen/target.h"
#include "core/scalar/dialect.h"
#include "cuda/target.h"
#include "interp/tensor_core.h"
#include "tests/support/test.h"

enum { CASES = 5000, DEEPEST = 32 };

/* A file has the bits of f32 values, in this base. Returns how many each case has. */
static int read_floats(const char *path, int base, float *values) {
  int count = 0;
  for (char *text = test_read_file(path, NULL); *text && count < CASES * DEEPEST; text += strspn(text, " \r\n"))
    values[count++] = TD_FLOAT32((uint32_t)strtoul(text, &text, base));
  CHECK_MSG(count && count % CASES == 0, "%s has %d values", path, count);
  return count / CASES;
}

static void check_set(const char *root, const char *card, const char *type, const td_matrix_unit *unit) {
  const char *folder = test_format("%s/%s/%s", root, card, type);
  float *a = test_alloc(4 * sizeof(float) * CASES * DEEPEST), *b = a + CASES * DEEPEST, *c = b + CASES * DEEPEST,
        *d = c + CASES * DEEPEST;
  int k = read_floats(test_format("%s/a_%s_%s.txt", folder, card, type), 16, a);
  CHECK_INT(read_floats(test_format("%s/b_%s_%s.txt", folder, card, type), 16, b), k);
  CHECK_INT(read_floats(test_format("%s/c_%s_fp32.txt", folder, card), 2, c), 1);
  CHECK_INT(read_floats(test_format("%s/d_%s_fp32.txt", folder, card), 2, d), 1);
  bool started_at_zero = unit->reads_shared && td_dtype_size(unit->operand) == 1; /* as their script says of wgmma */
  void *workspace = test_alloc(td_tensor_core_workspace(1, k));
  int wrong = 0;
  for (int i = 0; i < CASES; i++) {
    float sum = started_at_zero ? 0 : c[i];
    td_tensor_core_dot(td_isa_chosen(), unit->rounding, unit->operand, a + i * k, b + i * k, &sum, 1, 1, k, workspace);
    wrong += TD_BITS32(sum) != TD_BITS32(d[i]);
  }
  CHECK_MSG(!wrong, "%s: %d of %d results differ", folder, wrong, CASES);
}

LARGE_TEST(tensor_core, gives_the_results_of_the_public_set) {
  static const struct {
    const char *name;
    int capability;
  } cards[] = {{"A100", 80}, {"A2", 86}, {"Ada", 89}, {"L40S", 89}, {"H100", 90}, {"H200", 90}, {"B200", 100}};
  static const char *const types[TD_DTYPE_COUNT] = {
      [TD_E4M3] = "E4M3", [TD_E5M2] = "E5M2", [TD_F16] = "fp16", [TD_BF16] = "bf16", [TD_F32] = "tf32"};
  const char *root = getenv("TEST_RECORDED_DOTS");
  if (!root) SKIP("TEST_RECORDED_DOTS is not set");
  int sets = 0;
  for (size_t i = 0; i < sizeof cards / sizeof *cards; i++)
    for (td_dtype dtype = TD_E4M3; dtype <= TD_F32; dtype++) {
      const td_matrix_unit *unit = td_cuda_target(cards[i].capability)->units;
      while (unit->name && unit->operand != dtype) unit++;
      if (!unit->name) continue;
      check_set(root, cards[i].name, types[dtype], unit);
      sets++;
    }
  CHECK_INT(sets, 31);
}
