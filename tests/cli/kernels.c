#include "tests/cli/kernels.h"

#include "tandem.h"
#include "tests/support/test.h"

static int marked_line;
#define MARKED(expression) (marked_line = __LINE__, expression)

static void scale(td_builder *b) {
  td_val n = td_size(b, "n"), i = td_parallel(b, td_cdiv(n, 4));
  td_ref x = td_input(b, "x", TD_F32, .shape = td_dims(n), .block = td_dims(4), .index = td_dims(i));
  td_ref out = td_output(b, "out", TD_F32, .shape = td_dims(n), .block = td_dims(4), .index = td_dims(i));
  td_val block = td_load(x);
  td_val scaled = MARKED(td_named(td_mul(block, td_scalar(b, "scale", TD_F32)), "scaled"));
  td_store(out, scaled);
}

static void racing(td_builder *b) {
  td_val n = td_size(b, "n"), i = td_parallel(b, td_cdiv(n, 4));
  td_val j = td_parallel(b, 2);
  td_ref x = td_input(b, "x", TD_F32, .shape = td_dims(n), .block = td_dims(4), .index = td_dims(i));
  td_ref out = td_output(b, "out", TD_F32, .shape = td_dims(n), .block = td_dims(4), .index = td_dims(i));
  MARKED(td_store(out, td_add(td_load(x), td_cast(j, TD_F32))));
}

static void in_place(td_builder *b) {
  td_ref x = td_input(b, "x", TD_F32, .shape = td_dims(4));
  td_ref bias = td_input(b, "bias", TD_F32, .shape = TD_NO_DIMS);
  td_ref out = td_output(b, "out", TD_F32, .shape = td_dims(4), .alias = "x");
  td_ref total = td_output(b, "total", TD_F32, .shape = TD_NO_DIMS, .partial = true);
  td_val old = td_load(x);
  td_print(b, "x is {}", old);
  td_atomic_add(total, td_sum(old));
  td_store(out, td_add(old, td_load(bias)));
}

static void dot(td_builder *b) {
  td_val x = td_load(td_input(b, "x", TD_F16, .shape = td_dims(16, 256)));
  td_store(td_output(b, "out", TD_F32, .shape = td_dims(16, 16)), td_dot(x, td_transpose(x)));
}

static int save(td_body_fn *body, const char *name, const char *file, td_arg extra) {
  td_kernel *kernel;
  td_array x = body == dot ? td_array_of(NULL, TD_F16, 16, 256) : td_array_of(NULL, TD_F32, 4);
  CHECK_OK(td_kernel_new(body, &kernel, ERR, .name = name));
  CHECK_OK(td_kernel_save(kernel, td_args(td_bind("x", &x), extra), test_path(file), ERR));
  td_kernel_free(kernel);
  return marked_line;
}

int save_scale_kernel(const char *file) { return save(scale, "scale", file, td_bind("scale", 1.0)); }

int save_racing_kernel(const char *file) { return save(racing, "racing", file, (td_arg){0}); }

void save_in_place_kernel(const char *file) {
  td_array bias = td_array_view(NULL, TD_F32, 0, NULL);
  save(in_place, "in_place", file, td_bind("bias", &bias));
}

void save_dot_kernel(const char *file) { save(dot, "dot", file, (td_arg){0}); }
