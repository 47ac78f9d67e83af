/* PReLU, on the pointwise template. */
#include "ops/pointwise.h"

#include <inttypes.h>

enum { X, WEIGHT, OUT };

static void prelu(td_builder *b, const td_val *in, td_val *out, const void *user) {
  (void)b, (void)user;
  td_val weight = td_cast(in[WEIGHT], td_dtype_of(in[X]));
  out[0] = td_select(td_ge(in[X], 0), in[X], td_mul(weight, in[X]));
}

static int channel_axis(const td_array *x) { return x->rank > 1; }

static td_status infer(td_request *request) {
  const td_array *x = request->arrays[X], *weight = request->arrays[WEIGHT];
  if (td_expect_float(request, X)) return TD_ERR_ARGUMENT;
  request->outputs[0] = *x;
  if (!weight) return TD_OK;
  int64_t size = td_array_elements(weight), channels = x->rank ? x->shape[channel_axis(x)] : 1;
  if (size != 1 && x->rank == 0)
    return td_reject_call(
        request, "\"weight\" has %" PRId64 " elements, but a 0-d \"x\" has 1 channel and takes 1 weight", size);
  if (size != 1 && size != channels)
    return td_reject_call(request,
                          "\"weight\" has %" PRId64 " elements, but \"x\" %s has %" PRId64
                          " channels; give one weight, or one for each channel",
                          size, td_array_shape_text(x).text, channels);
  bool is_a_list = weight->rank == 0;
  for (int d = 0; d < weight->rank; d++) is_a_list |= weight->shape[d] == size;
  if (!is_a_list)
    return td_reject_call(request, "\"weight\" has the shape %s, but its elements must lie along one axis",
                          td_array_shape_text(weight).text);
  return TD_OK;
}

/* Views the weight as [channels, 1, ...], which broadcasts along the other axes of x. */
static td_status plan(td_request *request) {
  const td_array *x = request->arrays[X];
  if (!request->arrays[WEIGHT]) return td_pointwise_plan(request);
  td_array *weight = td_plan_view(request, WEIGHT);
  int64_t size = td_array_elements(weight), stride = 0;
  for (int d = 0; d < weight->rank; d++)
    if (weight->shape[d] > 1) stride = weight->strides[d];
  weight->rank = x->rank - channel_axis(x);
  for (int d = 0; d < weight->rank; d++) weight->shape[d] = d ? 1 : size, weight->strides[d] = d ? 0 : stride;
  return td_pointwise_plan(request);
}

td_operator td_prelu_operator = {
    .info = {"prelu", "x= weight= out=: x where x >= 0, else weight * x", 2, 3, {"x", "weight", "out"}},
    .numbers = 1 << WEIGHT,
    .infer = infer,
    .plan = plan,
    .body = td_pointwise_body,
    .desc.pointwise = {.body = prelu, .unpromoted = 1 << X | 1 << WEIGHT},
};
