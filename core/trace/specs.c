/* Declaring memory: the block specs of inputs and outputs, and scratch. */
#include <inttypes.h>

#include "core/ir/ref.h"
#include "core/trace/builder.h"

static bool is_stated(const td_dims *dims) { return dims->stated || dims->count; }

static const td_stack *stack_of(td_builder *b, const td_spec *spec) {
  td_stack stack = {0};
  for (int i = 0; i < TD_MAX_TRANSFORMS; i++) {
    const td_transform *transform = &spec->transforms[i];
    if (transform->kind) stack.transforms[stack.count++] = *transform;
  }
  return stack.count ? td_arena_copy(b->arena, &stack, sizeof stack) : NULL;
}

/* What a BLOCK and a SCRATCH have in common. */
static td_node memory_model(td_builder *b, td_op op, const char *name, td_dtype dtype, const td_spec *spec) {
  td_need_dtype(b, dtype);
  td_node model = {.op = op, .type.dtype = dtype, .name = name, .attrs.transforms = stack_of(b, spec)};
  if (!spec->fill.kind) return model;
  const td_node *fill = td_node_of(b, spec->fill, dtype);
  if (fill->op != TD_OP_CONST || fill->type.dtype != dtype)
    td_reject(b,
              "the fill of \"%s\" must be a constant of %s, as td_number gives; for others, load with .mask and .other",
              name, td_dtype_name(dtype));
  model.attrs.bits = fill->attrs.bits;
  model.attrs.flags = TD_FLAG_FILL_STATED;
  return model;
}

static int rank_of(td_builder *b, const char *name, const td_spec *spec) {
  const struct {
    const char *option;
    const td_dims *dims;
  } lists[] = {{"shape", &spec->shape},   {"block", &spec->block}, {"index", &spec->index},
               {"offset", &spec->offset}, {"halo", &spec->halo},   {"halo_end", &spec->halo_end}};
  int first = -1;
  for (int i = 0; i < TD_COUNT(lists); i++) {
    if (!is_stated(lists[i].dims)) continue;
    td_need_count(b, "axes", lists[i].dims->count, TD_MAX_RANK);
    if (first < 0) first = i;
    if (lists[i].dims->count != lists[first].dims->count)
      td_reject(b, "\"%s\" has %d axes in its .%s but %d in its .%s; each has one for every axis of the array", name,
                lists[first].dims->count, lists[first].option, lists[i].dims->count, lists[i].option);
  }
  if (first >= 0) return lists[first].dims->count;
  int input = td_find_operand(b->signature, spec->alias ? spec->alias : name);
  return input < 0 ? td_ask_rank(b, name) : b->signature->operands[input].rank;
}

static td_node *entry_or_zero(td_builder *b, const td_dims *dims, int axis) {
  return td_index_node(b, is_stated(dims) ? dims->at[axis] : td_int_number(0));
}

static int32_t halo_of(td_builder *b, const td_dims *dims, int axis) {
  int64_t halo = td_pinned_value(b, entry_or_zero(b, dims, axis));
  if (halo < 0 || halo > INT32_MAX) td_reject(b, "a halo must be from 0 to %d, not %" PRId64, INT32_MAX, halo);
  return (int32_t)halo;
}

static int add_operand(td_builder *b, td_operand operand, const char *alias) {
  td_signature *signature = b->signature;
  td_claim_name(b, operand.name);
  if (signature->operand_count == TD_MAX_OPERANDS) td_reject(b, "a kernel has at most %d operands", TD_MAX_OPERANDS);
  if (!operand.is_output && (alias || operand.is_partial)) td_reject(b, ".alias and .partial are for outputs");
  if (alias && (operand.alias = td_find_operand(signature, alias)) < 0)
    td_reject(b, "\"%s\" aliases \"%.80s\", but no input of that name has been declared yet", operand.name, alias);
  TD_PUSH(b->arena, signature->operands, signature->operand_count) = operand;
  return signature->operand_count - 1;
}

/* The operand of that name, if this is another window on it; else -1. */
static int earlier_operand(td_builder *b, const char *name, bool is_output, const td_spec *spec) {
  int index = td_find_operand(b->signature, name);
  if (index < 0 || b->signature->operands[index].is_output != is_output) return -1;
  if (spec->alias || spec->partial)
    td_reject(b, "\"%s\" has a window already; .alias and .partial go with its first", name);
  return index;
}

/* Those of an operand's first window; NULL if there is none, or if the verifier is going to refuse that rank. */
static td_node *const *extents_of(const td_builder *b, int index, int rank) {
  TD_EACH(node, &b->ir->top)
    if (node->op == TD_OP_BLOCK && node->attrs.index == index && td_block_rank(node) == rank)
      return td_block_args(node, TD_BLOCK_EXTENTS);
  return NULL;
}

static void set_sides(td_builder *b, td_node *block, const td_spec *spec) {
  for (int d = 0; d < td_block_rank(block); d++) {
    td_val_kind kind = is_stated(&spec->block) ? spec->block.at[d].kind : TD_VAL_WHOLE;
    block->attrs.axes[d] = (int8_t)(kind == TD_VAL_SQUEEZED ? -1 : block->type.rank++);
    if (kind == TD_VAL_SQUEEZED || (kind == TD_VAL_WHOLE && !block->attrs.transforms)) continue;
    td_node *side =
        kind == TD_VAL_WHOLE ? td_block_args(block, TD_BLOCK_EXTENTS)[d] : td_index_node(b, spec->block.at[d]);
    block->type.shape[block->type.rank - 1] = td_pinned_side(b, side);
  }
}

static td_node *declare(td_builder *b, const char *given_name, td_dtype dtype, bool is_output, const td_spec *given) {
  td_spec spec;
  td_read_op_options(b, &spec, sizeof spec, given);
  const char *name = td_keep_name(b, given_name);
  if (spec.combine) td_reject(b, ".combine is for scratch");
  td_node *args[TD_BLOCK_ARGS * TD_MAX_RANK];
  int earlier = earlier_operand(b, name, is_output, &spec);
  if (!dtype)
    dtype = earlier >= 0 ? b->signature->operands[earlier].dtype : td_ask_dtype(b, spec.alias ? spec.alias : name);
  td_node block = memory_model(b, TD_OP_BLOCK, name, dtype, &spec);
  int rank = rank_of(b, name, &spec);
  block.args = args;
  block.arg_count = TD_BLOCK_ARGS * rank;
  block.attrs.index =
      earlier >= 0
          ? earlier
          : add_operand(b, (td_operand){name, b->loc, block.type.dtype, rank, is_output, spec.partial, -1}, spec.alias);
  block.attrs.move_inside = td_axes_in(b, spec.move_inside, rank);
  td_node *const *known = extents_of(b, earlier >= 0 ? earlier : b->signature->operands[block.attrs.index].alias, rank);
  for (int d = 0; d < rank; d++) {
    td_node *extent = is_stated(&spec.shape) ? td_index_node(b, spec.shape.at[d])
                      : known                ? known[d]
                                             : td_extent_node(b, name, d);
    td_note_source(b, extent, name, d);
    td_block_args(&block, TD_BLOCK_EXTENTS)[d] = extent;
    td_block_args(&block, TD_BLOCK_INDICES)[d] = entry_or_zero(b, &spec.index, d);
    td_block_args(&block, TD_BLOCK_OFFSETS)[d] = entry_or_zero(b, &spec.offset, d);
    block.attrs.halo[d] = halo_of(b, &spec.halo, d);
    block.attrs.halo_end[d] = halo_of(b, &spec.halo_end, d);
  }
  set_sides(b, &block, &spec);
  return td_record(b, block);
}

td_ref td_trace_input(td_builder *b, td_loc loc, const char *name, td_dtype dtype, const td_spec *spec) {
  TD_ENTER(b, loc, "input", td_invalid_ref(b));
  return td_ref_of(b, declare(b, name, dtype, false, spec));
}

td_ref td_trace_output(td_builder *b, td_loc loc, const char *name, td_dtype dtype, const td_spec *spec) {
  TD_ENTER(b, loc, "output", td_invalid_ref(b));
  return td_ref_of(b, declare(b, name, dtype, true, spec));
}

static td_node *scratch(td_builder *b, const char *name, td_dtype dtype, const td_spec *given) {
  td_spec spec;
  td_read_op_options(b, &spec, sizeof spec, given);
  if (is_stated(&spec.shape) || is_stated(&spec.index) || is_stated(&spec.offset) || is_stated(&spec.halo) ||
      is_stated(&spec.halo_end) || spec.move_inside || spec.alias || spec.partial)
    td_reject(b, "scratch has no array: its options are .block, .fill, .transforms and .combine");
  td_node model = memory_model(b, TD_OP_SCRATCH, td_keep_name(b, name), dtype, &spec);
  td_need_count(b, "sides", spec.block.count, TD_MAX_RANK);
  for (; model.type.rank < spec.block.count; model.type.rank++) {
    td_val side = spec.block.at[model.type.rank];
    if (side.kind == TD_VAL_SQUEEZED || side.kind == TD_VAL_WHOLE)
      td_reject(b, "scratch has no array, so each side must be a number");
    model.type.shape[model.type.rank] = td_pinned_side(b, td_index_node(b, side));
  }
  if (spec.combine && !(model.attrs.combine = td_op_named(spec.combine)))
    td_reject(b, ".combine is \"add\", \"mul\", \"min\" or \"max\", not \"%.40s\"", spec.combine);
  if (b->depth) model.attrs.flags |= TD_FLAG_LOCAL;
  return td_record(b, model);
}

td_ref td_trace_scratch(td_builder *b, td_loc loc, const char *name, td_dtype dtype, const td_spec *spec) {
  TD_ENTER(b, loc, "scratch", td_invalid_ref(b));
  return td_ref_of(b, scratch(b, name, dtype, spec));
}

td_ref td_trace_var(td_builder *b, td_loc loc, const char *name, td_val initial) {
  TD_ENTER(b, loc, "var", td_invalid_ref(b));
  td_node *value = td_node_of(b, initial, TD_NO_DTYPE);
  td_node *var = td_record(
      b,
      (td_node){.op = TD_OP_SCRATCH, .type = value->type, .name = td_keep_name(b, name), .attrs.flags = TD_FLAG_LOCAL});
  td_record(b, (td_node){.op = TD_OP_STORE, TD_ARGS(var, value, NULL)});
  return td_ref_of(b, var);
}

static td_node *window_start(td_builder *b, td_node *block, int axis) {
  if (block->op == TD_OP_BLOCK) axis = td_axis_in(b, axis, td_block_rank(block));
  return td_record(b, (td_node){.op = TD_OP_START, .type = td_scalar_type(TD_I64), TD_ARGS(block), .attrs.axis = axis});
}

td_val td_trace_window_start(td_loc loc, td_ref window, int axis) {
  td_builder *b = window.builder;
  TD_ENTER(b, loc, "window_start", td_invalid(b));
  return td_val_of(b, window_start(b, td_plain_ref_node(b, window), axis));
}
