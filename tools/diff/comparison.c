/* The two runs of a comparison, each on its own copy of the arrays. */
#include "tools/diff/comparison.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "core/base/error.h"
#include "core/ir/scalar.h"
#include "runtime/array.h"
#include "tools/diff/bounds/bounds.h"
#include "tools/diff/elements.h"
#include "tools/diff/verify.h"

enum { GUARD_BYTES = 16 * TD_MEMORY_ALIGNMENT };
/* What a kernel reads beside an input is NaN, and shows if it is copied to beside an output. */
enum { AROUND_INPUTS = 0xff, AROUND_OUTPUTS = 0xa5 };
/* Every dtype but bool holds it, or a number near it. */
enum { UNLIKELY_RESULT = 109 };

td_ir *td_private_form(const td_comparison *c) { return td_bind_blocks(c->arena, c->call.instance->trace.ir); }

td_array td_dense_like(td_arena *arena, const td_array *like, td_dtype dtype) {
  void *data = td_arena_alloc(arena, (size_t)td_array_elements(like), (size_t)td_dtype_size(dtype));
  return td_array_view(data, dtype, like->rank, like->shape);
}

static bool holds_output(const td_comparison *c, const void *buffer) {
  for (int n = 0; n < c->call.signature->operand_count; n++)
    if (c->call.signature->operands[n].is_output && c->before.arrays[n].data == buffer) return true;
  return false;
}

td_status td_comparison_begin(td_comparison *c, const td_resolved *call, td_error *err) {
  td_resolved_copy(&c->call, call);
  if (c->options.sample >= call->points) c->options.sample = 0;
  td_status status = td_stage_room(call, NULL, GUARD_BYTES, &c->before, err);
  for (int b = 0; b < c->before.buffer_count && !status; b++)
    memset(c->before.buffers[b], holds_output(c, c->before.buffers[b]) ? AROUND_OUTPUTS : AROUND_INPUTS,
           (size_t)c->before.sizes[b]);
  for (int n = 0; n < call->signature->operand_count && !status; n++)
    if (call->binding.arrays[n]->data)
      status = td_array_move(&c->before.arrays[n], call->binding.arrays[n], call->options.stream, err);
  td_stage_bind(&c->before, &c->call);
  return status;
}

void td_comparison_end(td_comparison *c) {
  td_stage_free(&c->before);
  td_stage_free(&c->expected);
  td_stage_free(&c->actual);
  td_stage_free(&c->remote);
}

static td_status copy_stage(const td_comparison *c, const td_stage *from, td_device *memory, td_stage *to,
                            td_error *err) {
  td_stage_free(to);
  TD_TRY(td_stage_room(&c->call, memory, GUARD_BYTES, to, err));
  for (int b = 0; b < from->buffer_count; b++) {
    td_array source = td_array_of(from->buffers[b], TD_U8, from->sizes[b]), target = source;
    source.device = from->memory;
    target.device = memory;
    target.data = to->buffers[b];
    TD_TRY(td_array_move(&target, &source, c->call.options.stream, err));
  }
  return TD_OK;
}

td_status td_comparison_find_order(td_comparison *c, td_error *err) {
  TD_TRY(td_call_order(&c->call, &c->device_order, &c->order, err));
  return c->order ? td_verify_order(c->arena, c->call.device, c->call.instance->bound, &c->order, err) : TD_OK;
}

static bool has_modelled_dot_of_8_bit_floats(const td_order *order) {
  for (int i = 0; order && i < order->op_count; i++)
    if (td_is_modelled(order->ops[i].unit) && td_is_8_bit_float_dot(order->ops[i].op)) return true;
  return false;
}

/* A derived tolerance follows the device's order from the start where no bound would serve: one on tensor cores for
   8-bit floats is too loose, and none covers a branch or an address that a sum decides. Sets `steering`. */
static td_error_flow *choose_order(td_comparison *c, td_ir *ir) {
  bool derives = !c->options.exact && !c->options.has_tolerance;
  c->follows_order |= c->options.exact || (td_can_settle(c) && has_modelled_dot_of_8_bit_floats(c->order));
  td_error_flow *flow = td_find_error_flow(ir, derives, (td_known_order){c->order, c->follows_order});
  c->steering = td_find_steering(flow);
  if (!c->steering || !td_can_settle(c)) return flow;
  c->follows_order = true;
  return choose_order(c, ir); /* an op that cannot be exact may steer it still */
}

void td_print_nothing(void *user, const char *text) { (void)user, (void)text; }

td_status td_interpret_form(const td_comparison *c, const td_ir *ir, const td_binding *binding, const td_order *order,
                            const td_coords *point, td_error *err) {
  td_debug debug = {.size = sizeof debug, .sample = point ? 0 : c->options.sample};
  if (point && point->rank) debug = (td_debug){sizeof debug, .points = point->at, 1, point->rank};
  td_interp_options options = {
      .threads = c->call.options.threads, .order = order, .print = td_print_nothing, .debug = &debug};
  return td_interp_run(td_interp_prepare(c->arena, ir), binding, &options, err);
}

static td_array unwritten(td_arena *arena, const td_array *output, td_dtype dtype) {
  td_array twin = td_dense_like(arena, output, dtype), everywhere = twin;
  everywhere.data = &(td_bits){td_bits_from_double(dtype, TD_NOT_WRITTEN)};
  memset(everywhere.strides, 0, sizeof everywhere.strides);
  td_copy_elements(&twin, &everywhere);
  return twin;
}

/* Whether all that the kernel does with this memory is to store to it. */
static bool is_only_stored(const td_comparison *c, int operand) {
  for (int n = 0; n < c->call.signature->operand_count; n++)
    if (n != operand && c->before.arrays[n].data == c->before.arrays[operand].data) return false;
  TD_WALK(node, &c->call.instance->bound->top) {
    if (node->op != TD_OP_READ && node->op != TD_OP_UPDATE) continue;
    if (td_access_memory(node)->op == TD_OP_ARRAY && td_access_memory(node)->attrs.index == operand) return false;
  }
  return true;
}

/* Starts each element that should be stored at a wrong value, so that a store that the device misses cannot hide. One
   with no bound may be under a mask that is uncertain, and the caller would get that value back. */
static void spoil(td_comparison *c, int operand) {
  const td_array *array = &c->before.arrays[operand];
  td_bits flipped = array->dtype == TD_BOOL ? 1 : ~(td_bits)0;
  TD_EACH_ELEMENT(at, array) {
    double allowed = td_allowed_at(&c->allowed[operand], at.position);
    if (allowed < 0 || isinf(allowed)) continue;
    td_set_bits_at(array, at.offset, td_bits_at(&c->expected.arrays[operand], at.offset) ^ flipped);
  }
}

static td_status refuse_sampling(const td_comparison *c, const int *twins, td_error *err) {
  const td_signature *signature = c->call.signature;
  for (int n = 0; n < signature->operand_count; n++)
    if (signature->operands[n].is_output && twins[n] < 0)
      return td_fail(err, TD_ERR_UNSUPPORTED, "kernel \"%s\": it has too many outputs to compare a sample of them",
                     signature->name);
  TD_WALK(node, &c->call.instance->bound->top)
    if (node->op == TD_OP_UPDATE && td_access_memory(node)->op == TD_OP_ARRAY)
      return td_fail_at(
          err, TD_ERR_UNSUPPORTED, node->loc, signature->name,
          "any grid point may take part in this atomic, so a sample cannot be compared; compare them all");
  return TD_OK;
}

static bool is_unwritten(const td_array *allowed) {
  int64_t count = td_array_elements(allowed), position = 0;
  while (position < count && td_allowed_at(allowed, position) < 0) position++;
  return count > 0 && position == count;
}

static td_status refuse_empty_sample(const td_comparison *c, td_error *err) {
  const td_signature *signature = c->call.signature;
  for (int n = 0; n < signature->operand_count; n++)
    if (signature->operands[n].is_output && is_unwritten(&c->allowed[n]))
      return td_fail(err, TD_ERR_UNSUPPORTED,
                     "kernel \"%s\": the sample of %" PRId64 " grid points writes nothing of \"%s\", so it would "
                     "not be compared; take more points, or all",
                     signature->name, c->options.sample, signature->operands[n].name);
  return TD_OK;
}

static td_status interpret(td_comparison *c, td_ir *ir, const td_coords *point, td_error *err) {
  const td_signature *signature = c->call.signature;
  int twins[TD_MAX_OPERANDS];
  if (!td_propagate_bounds(choose_order(c, ir), twins))
    return td_fail(err, TD_ERR_UNSUPPORTED,
                   "kernel \"%s\": a derived tolerance takes one more operand for each output, and %d is the most; "
                   "compare exactly, or state a tolerance",
                   signature->name, TD_MAX_OPERANDS);
  if (c->options.sample) TD_TRY(refuse_sampling(c, twins, err));
  TD_TRY(copy_stage(c, &c->before, NULL, &c->expected, err));

  td_binding binding = c->call.binding;
  for (int n = 0; n < signature->operand_count; n++) {
    binding.arrays[n] = &c->expected.arrays[n];
    if (twins[n] < 0) continue;
    c->allowed[n] = unwritten(c->arena, binding.arrays[n], ir->signature->operands[twins[n]].dtype);
    binding.arrays[twins[n]] = &c->allowed[n];
  }
  TD_TRY(td_interpret_form(c, ir, &binding, c->follows_order ? c->order : NULL, point, err));
  return c->options.sample ? refuse_empty_sample(c, err) : TD_OK;
}

td_status td_comparison_expect(td_comparison *c, td_ir *ir, const td_coords *point, td_error *err) {
  TD_TRY(interpret(c, ir, point, err));
  for (int n = 0; n < c->call.signature->operand_count && !c->steering; n++)
    if (c->allowed[n].data && is_only_stored(c, n)) spoil(c, n);
  return TD_OK;
}

td_status td_comparison_settle(td_comparison *c, td_error *err) {
  c->follows_order = true;
  return interpret(c, td_private_form(c), NULL, err);
}

td_status td_comparison_run(td_comparison *c, const td_resolved *call, td_error *err) {
  td_device *memory = call->device->driver ? call->device : NULL;
  td_stage *stage = memory ? &c->remote : &c->actual;
  td_resolved *run = TD_NEW(c->arena, td_resolved, 1);
  td_resolved_copy(run, call);
  run->memory = memory;
  for (int n = 0; n < call->signature->operand_count; n++) {
    const char *name = call->signature->operands[n].name;
    int operand = td_find_operand(c->call.signature, name);
    if (operand < 0 || c->before.arrays[operand].dtype != call->binding.arrays[n]->dtype ||
        !td_same_extents(&c->before.arrays[operand], call->binding.arrays[n]))
      return td_fail(err, TD_ERR_DIFFERENT, "kernel \"%s\": its two traces disagree on the operand \"%s\"",
                     call->signature->name, name);
    run->binding.arrays[n] = &stage->arrays[operand];
  }
  td_status status = copy_stage(c, &c->before, memory, stage, err);
  if (!status) status = td_run(run, err);
  if (!status && memory) status = td_synchronize(memory, call->options.stream, err);
  if (!status && memory) status = copy_stage(c, stage, NULL, &c->actual, err);
  td_stage_free(&c->remote);
  return status;
}

/* The sample's bounds stand in for those of the other elements, with a wide margin. */
static void mark_stores(td_comparison *c, int operand) {
  td_array *allowed = &c->allowed[operand];
  const td_array *before = &c->before.arrays[operand];
  double margin = 0;
  TD_EACH_ELEMENT(at, before) margin = fmax(margin, 16 * td_allowed_at(allowed, at.position));
  TD_EACH_ELEMENT(at, before) {
    double old = td_bits_to_double(before->dtype, td_bits_at(before, at.offset));
    double stored = td_bits_to_double(before->dtype, td_bits_at(&c->actual.arrays[operand], at.offset));
    if (td_allowed_at(allowed, at.position) >= 0 || !(fabs(stored - old) > margin)) continue;
    td_set_bits_at(&c->expected.arrays[operand], at.offset, td_bits_at(&c->actual.arrays[operand], at.offset));
    td_set_bits_at(allowed, at.position, td_bits_from_double(allowed->dtype, TD_MUST_CHANGE));
  }
}

td_status td_comparison_find_stores(td_comparison *c, td_error *err) {
  int count = c->call.signature->operand_count;
  /* The caller's array may hold the right values already. */
  for (int n = 0; n < count; n++) {
    const td_array *before = &c->before.arrays[n];
    if (!c->allowed[n].data || !is_only_stored(c, n)) continue;
    TD_EACH_ELEMENT(at, before)
      if (td_allowed_at(&c->allowed[n], at.position) < 0)
        td_set_bits_at(before, at.offset, td_bits_from_double(before->dtype, UNLIKELY_RESULT));
  }
  TD_TRY(td_comparison_run(c, &c->call, err));
  for (int n = 0; n < count; n++)
    if (c->allowed[n].data) mark_stores(c, n);
  return TD_OK;
}
