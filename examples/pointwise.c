/* A fused bias, GELU and scale from a scalar body: any shapes that broadcast, any strides, any mix of dtypes. */
#include "examples/support.h"

static void bias_gelu(td_builder *b, const td_val *in, td_val *out, const void *user) {
  (void)b, (void)user;
  td_val z = td_add(in[0], in[1]);
  td_val gelu = td_mul(td_mul(z, 0.5), td_add(td_erf(td_mul(z, sqrt(0.5))), 1));
  out[0] = td_mul(gelu, in[2]);
}

int main(void) {
  td_operator *op;
  check(td_pointwise_new(bias_gelu, &op, &err, .name = "bias_gelu", .inputs = {"x", "bias", "scale"}));

  td_array x = random_array(TD_F16, TD_SHAPE(4, 50, 96)), bias = random_array(TD_F32, TD_SHAPE(96)), out;
  check(td_apply(op, td_args(td_bind("x", &x), td_bind("bias", &bias), td_bind("scale", 3), td_bind_new("out", &out)),
                 &err));

  double difference = 0;
  for (int64_t i = 0; i < td_array_elements(&x); i++) {
    double z = get_element(&x, i) + get_element(&bias, i % 96);
    difference = worse(difference, get_element(&out, i), 3 * z / 2 * (1 + erf(z / sqrt(2))));
  }

  td_array_free(&x), td_array_free(&bias), td_array_free(&out);
  td_operator_free(op);
  return verdict("3 gelu(x + bias), promoted to f32", difference, 2e-6);
}
