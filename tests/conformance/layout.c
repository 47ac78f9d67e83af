/* Layout cases: where a stack of transforms puts each element, and that a kernel sees the logical block through it. */
#include "tests/conformance/cases.h"

#include <inttypes.h>

typedef struct layout_case {
  td_dtype dtype;
  int rank, count;
  int64_t shape[TD_MAX_RANK];
  td_transform transforms[TD_MAX_TRANSFORMS];
} layout_case;

static void read_case(reader *in, layout_case *c) {
  c->dtype = (td_dtype[]){TD_U8, TD_U16, TD_U32}[read_choice(in, (const char *[]){"1", "2", "4", NULL})];
  expect_word(in, "logical");
  c->rank = read_list(in, TD_MAX_RANK, 1, c->shape);
  expect_word(in, "transforms");
  c->count = read_between(in, 0, TD_MAX_TRANSFORMS);
  for (td_transform *transform = c->transforms; transform < c->transforms + c->count; transform++) {
    static const td_transform_kind kinds[] = {TD_TRANSFORM_TILE, TD_TRANSFORM_TRANSPOSE, TD_TRANSFORM_SWIZZLE};
    transform->kind = kinds[read_choice(in, (const char *[]){"tile", "transpose", "swizzle", NULL})];
    transform->count = read_between(in, 0, TD_MAX_STORED_RANK);
    for (int i = 0; i < transform->count; i++) transform->values[i] = read_int(in);
  }
  expect_word(in, "expect");
}

static void copy_through_stack(td_builder *b) {
  const layout_case *c = td_user(b);
  td_spec spec = {sizeof spec, .block = {.count = c->rank, .stated = true}};
  for (int d = 0; d < c->rank; d++) spec.block.at[d] = td_number(c->shape[d]);
  memcpy(spec.transforms, c->transforms, sizeof spec.transforms);
  td_ref in = td_trace_input(b, (td_loc){__FILE__, __LINE__}, "in", c->dtype, &spec);
  td_store(td_output(b, "out", c->dtype, .block = spec.block), td_load(in));
}

static td_status run_copy(trial *t, const layout_case *c) {
  td_array in = trial_array(t, c->dtype, c->rank, c->shape), out = trial_array(t, c->dtype, c->rank, c->shape);
  td_status status = TD_ERR_FILE;
  if (!t->in->fault[0]) {
    size_t bytes = (size_t)(td_array_elements(&in) * td_dtype_size(c->dtype));
    for (size_t i = 0; i < bytes; i++) ((uint8_t *)in.data)[i] = (uint8_t)(i % 251 + 1);
    status = trial_call(t, copy_through_stack, c, td_args(td_bind("in", &in), td_bind("out", &out)), NULL);
    if (!status && memcmp(in.data, out.data, bytes) != 0)
      trial_fail(t, "a copy through the transforms changed the block");
  }
  td_array_free(&in), td_array_free(&out);
  return status;
}

static void check_offsets(trial *t, const layout_case *c, const td_stored_block *stored, const td_array *offsets) {
  reader *in = t->in;
  int64_t physical[TD_MAX_STORED_RANK];
  int rank = read_list(in, TD_MAX_STORED_RANK, 1, physical);
  if (rank != stored->rank || memcmp(physical, stored->shape, (size_t)rank * sizeof physical[0]) != 0)
    trial_fail(t, "the physical shape differs");

  expect_word(in, "checksum");
  int64_t wanted = read_int(in), sum = 0;
  const int64_t *offset = offsets->data;
  for (int64_t k = td_array_elements(offsets); k-- > 0;) sum = (sum + (k + 1) * offset[k]) % INT32_MAX;

  expect_word(in, "samples");
  for (int left = read_between(in, 0, INT32_MAX); left > 0 && !in->fault[0]; left--) {
    expect_word(in, "at");
    int64_t k = 0;
    for (int d = 0; d < c->rank; d++) k = k * c->shape[d] + read_between(in, 0, (int32_t)c->shape[d] - 1);
    int32_t sample = read_int(in);
    if (offset[k] != sample) trial_fail(t, "element %" PRId64 " is at byte %" PRId64 ", not %d", k, offset[k], sample);
  }
  if (sum != wanted) trial_fail(t, "the checksum is %" PRId64 ", not %" PRId64, sum, wanted);
}

void run_layout_case(trial *t) {
  layout_case c = {0};
  read_case(t->in, &c);
  td_array offsets = trial_array(t, TD_I64, c.rank, c.shape);
  if (t->in->fault[0]) return;
  td_stored_block stored = {.size = sizeof stored};
  td_status status =
      td_transform_block(c.dtype, c.rank, c.shape, c.transforms, c.count, &stored, offsets.data, &t->err);

  if (read_choice(t->in, (const char *[]){"physical", "error", NULL}) == 0) {
    trial_ok(t, status);
    check_offsets(t, &c, &stored, &offsets);
    trial_ok(t, run_copy(t, &c));
  } else {
    int wanted = read_int(t->in);
    if (status != TD_ERR_KERNEL || stored.refused != wanted)
      trial_fail(t, "transform %d was not the one refused: %s", wanted, status ? t->err.message : "all were accepted");
    if (run_copy(t, &c) != TD_ERR_KERNEL) trial_fail(t, "a kernel that states these transforms was not refused");
  }
  td_array_free(&offsets);
}
