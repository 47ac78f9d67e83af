/* Kernel cases: the file has the data, and the kernel is the one of the case's name. */
#include "tests/conformance/cases.h"

#include <inttypes.h>

enum { MAX_ARRAYS = 16, UNWRITTEN = -77 };

typedef struct kernel_case {
  double absolute, relative;
  int count, input_count;
  token names[MAX_ARRAYS];
  td_array arrays[MAX_ARRAYS]; /* the inputs, then the expected outputs */
} kernel_case;

static void read_array(trial *t, kernel_case *c) {
  static const td_dtype dtypes[] = {TD_I32, TD_F32, TD_F16, TD_BF16};
  reader *in = t->in;
  c->names[c->count] = read_token(in);
  td_dtype dtype = dtypes[read_choice(in, (const char *[]){"i32", "f32", "f16", "bf16", NULL})];
  int64_t shape[TD_MAX_RANK];
  int rank = read_list(in, TD_MAX_RANK, 0, shape);
  td_array *array = &c->arrays[c->count++];
  *array = trial_array(t, dtype, rank, shape);
  for (int64_t k = 0; !in->fault[0] && k < td_array_elements(array); k++)
    set_element(array, k, dtype == TD_I32 ? (double)read_int(in) : (double)read_float(in));
}

static const named_kernel *kernel_named(const char *name) {
  const named_kernel *const lists[] = {indexing_kernels, reducing_kernels, matrix_kernels};
  for (size_t i = 0; i < sizeof lists / sizeof lists[0]; i++)
    for (const named_kernel *kernel = lists[i]; kernel->name; kernel++)
      if (strcmp(kernel->name, name) == 0) return kernel;
  return NULL;
}

static void compare(trial *t, const kernel_case *c, int output, const td_array *result) {
  for (int64_t k = 0; k < td_array_elements(result); k++) {
    double got = get_element(result, k), wanted = get_element(&c->arrays[output], k);
    double allowed = result->dtype == TD_I32 ? 0 : c->absolute + c->relative * fabs(wanted);
    if (got == wanted || (isnan(got) && isnan(wanted)) || (isfinite(wanted) && fabs(got - wanted) <= allowed)) continue;
    trial_fail(t, "element %" PRId64 " of %s is %.9g, not %.9g", k, c->names[output].text, got, wanted);
  }
}

static void run(trial *t, const kernel_case *c, const named_kernel *kernel) {
  td_arg args[MAX_ARRAYS + 1] = {0};
  td_array results[MAX_ARRAYS] = {0};
  const td_array *aliased = NULL;
  for (int i = 0; i < c->count; i++) {
    const td_array *array = &c->arrays[i];
    if (i < c->input_count) {
      if (kernel->aliased && strcmp(kernel->aliased, c->names[i].text) == 0) aliased = array;
    } else if (aliased) {
      array = aliased;
    } else {
      results[i] = trial_array(t, array->dtype, array->rank, array->shape);
      array = &results[i];
      for (int64_t k = 0; array->data && k < td_array_elements(array); k++) set_element(array, k, UNWRITTEN);
    }
    args[i] = td_bind(c->names[i].text, array);
  }
  if (trial_ok(t, trial_call(t, kernel->body, NULL, args, NULL)))
    for (int i = c->input_count; i < c->count; i++) compare(t, c, i, args[i].value.array);
  for (int i = 0; i < c->count; i++) td_array_free(&results[i]);
}

void run_kernel_case(trial *t) {
  kernel_case c = {0};
  c.absolute = read_float(t->in);
  c.relative = read_float(t->in);
  while (c.count < MAX_ARRAYS && accept_word(t->in, "input")) read_array(t, &c);
  c.input_count = c.count;
  while (c.count < MAX_ARRAYS && accept_word(t->in, "output")) read_array(t, &c);

  const named_kernel *kernel = kernel_named(t->name.text);
  if (!kernel) trial_fail(t, "no kernel has this name");
  else if (c.count == c.input_count) trial_fail(t, "the case has no output");
  else if (!t->in->fault[0]) run(t, &c, kernel);
  for (int i = 0; i < c.count; i++) td_array_free(&c.arrays[i]);
}
