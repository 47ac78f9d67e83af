#include "blockspec/binder.h"

#include <inttypes.h>
#include <string.h>

#include "core/array.h"
#include "core/base/error.h"
#include "core/base/guard.h"
#include "core/ir/number.h"
#include "core/ir/ref.h"
#include "core/ir/text/print.h"
#include "core/ir/text/syntax.h"

static void add_sources(td_arena *arena, td_binder *binder, int operand) {
  const td_signature *signature = binder->signature;
  const td_node *block = binder->blocks[operand];
  for (int axis = 0; axis < td_block_rank(block); axis++) {
    const td_node *extent = td_block_args(block, TD_BLOCK_EXTENTS)[axis];
    if (extent->op == TD_OP_SIZE)
      TD_PUSH(arena, binder->sources, binder->source_count) = (td_size_origin){extent->attrs.index, operand, axis};
  }
  for (int size = 0; size < signature->size_count; size++) {
    char name[TD_MAX_NAME + 1];
    int axis = td_extent_in_name(signature->sizes[size].name, name);
    if (axis >= 0 && axis < td_block_rank(block) && strcmp(name, signature->operands[operand].name) == 0)
      TD_PUSH(arena, binder->sources, binder->source_count) = (td_size_origin){size, operand, axis};
  }
}

const td_binder *td_binder_new(td_arena *arena, const td_trace *trace) {
  td_binder *binder = TD_NEW(arena, td_binder, 1);
  const td_signature *signature = binder->signature = trace->ir->signature;
  binder->trace = *trace;
  td_node **results = NULL;
  TD_EACH(node, &trace->ir->top) {
    if (node->op == TD_OP_BLOCK) binder->blocks[node->attrs.index] = node;
    if (node->op == TD_OP_SIZE) binder->is_used[node->attrs.index] = true;
    if (node->op != TD_OP_REQUIRE && (node->op != TD_OP_AXIS || node->attrs.flags & TD_FLAG_GRID_AXIS)) continue;
    TD_PUSH(arena, binder->checks, binder->check_count) = node;
    TD_PUSH(arena, results, binder->result_count) = node->args[0];
  }
  for (int i = 0; i < signature->operand_count; i++) {
    binder->first_extent[i] = binder->result_count;
    for (int axis = 0; axis < signature->operands[i].rank; axis++)
      TD_PUSH(arena, results, binder->result_count) = td_block_args(binder->blocks[i], TD_BLOCK_EXTENTS)[axis];
  }
  for (int outputs = 0; outputs < 2; outputs++)
    for (int i = 0; i < signature->operand_count; i++)
      if (signature->operands[i].is_output == outputs) add_sources(arena, binder, i);
  binder->formula = td_formula_new(arena, trace->ir, results, binder->result_count);
  return binder;
}

/* One call. It has an arena only while it words a failure. */
typedef struct call {
  const td_binder *binder;
  const td_signature *signature;
  const td_arg *args;
  td_binding *binding;
  td_error *err;
  td_arena *arena;
  td_loc loc;
  const int64_t *results; /* of the binder's formula, once the sizes are bound */
} call;

#define NO_LOC ((td_loc){0})

/* Writes the words of a failure. It may set the call's `loc`. */
typedef const char *explain_fn(call *c, int which);

static td_status fail_with(call *c, explain_fn *explain, int which) {
  TD_TEMPORARY_ARENA(arena, c->err);
  c->arena = arena;
  const char *message = explain(c, which);
  return td_fail_at(c->err, TD_ERR_ARGUMENT, c->loc, c->signature->name, "%s", message);
}

#define FAIL(c, loc, ...) td_fail_at((c)->err, TD_ERR_ARGUMENT, loc, (c)->signature->name, __VA_ARGS__)

static const char *spec_text(call *c, int operand) {
  const td_node *block = c->binder->blocks[operand];
  td_text text = {.arena = c->arena};
  td_append(&text, "[");
  for (int axis = 0; axis < td_block_rank(block); axis++)
    td_append(&text, "%s%s", axis ? ", " : "",
              td_expression_text(c->arena, c->signature, td_block_args(block, TD_BLOCK_EXTENTS)[axis]));
  td_append(&text, "]");
  return text.data;
}

static const char *explain_unknown(call *c, int which) {
  td_text text = {.arena = c->arena};
  td_append(&text, "it takes no argument named \"%.80s\"; its operands are", c->args[which].name);
  for (int i = 0; i < c->signature->operand_count; i++)
    td_append(&text, "%s %s", i ? "," : "", c->signature->operands[i].name);
  if (!c->signature->operand_count) td_append(&text, " none");
  for (int i = 0; i < c->signature->scalar_count; i++)
    td_append(&text, "%s %s", i ? "," : ", and its scalars", c->signature->scalars[i].name);
  return text.data;
}

static const char *explain_rank(call *c, int which) {
  const td_operand *operand = &c->signature->operands[which];
  const td_array *array = c->binding->arrays[which];
  c->loc = operand->loc;
  return td_arena_format(c->arena, "\"%s\" has rank %d, shape %s, but the kernel takes rank %d, shape %s",
                         operand->name, array->rank, td_array_shape_text(array).text, operand->rank,
                         spec_text(c, which));
}

static const td_size_origin *source_in_call(const call *c, int size) {
  for (int i = 0; i < c->binder->source_count; i++)
    if (c->binder->sources[i].size == size && c->binding->arrays[c->binder->sources[i].operand])
      return &c->binder->sources[i];
  return NULL;
}

static void append_size(call *c, td_text *text, int size) {
  const char *name = c->signature->sizes[size].name;
  const td_size_origin *source = td_arg_named(c->args, name) ? NULL : source_in_call(c, size);
  td_append(text, "; %s is %" PRId64, name, c->binding->sizes[size]);
  if (!source) return;
  const td_array *array = c->binding->arrays[source->operand];
  td_append(text, " since \"%s\" has shape %s", c->signature->operands[source->operand].name,
            td_array_shape_text(array).text);
}

/* The nodes of the top region come after their arguments, so one pass back from `node` finds all that it uses. */
static void append_inputs_of(call *c, td_text *text, const td_node *node) {
  bool *is_needed = TD_NEW(c->arena, bool, c->binder->trace.ir->node_count);
  is_needed[node->id] = true;
  for (; node; node = node->prev)
    for (int i = 0; is_needed[node->id] && i < node->arg_count; i++) is_needed[node->args[i]->id] = true;
  TD_EACH(leaf, &c->binder->trace.ir->top) {
    if (is_needed[leaf->id] && leaf->op == TD_OP_SIZE) append_size(c, text, leaf->attrs.index);
    if (is_needed[leaf->id] && leaf->op == TD_OP_SCALAR)
      td_append(text, "; %s is %s", c->signature->scalars[leaf->attrs.index].name,
                td_number_text(c->arena, leaf->type.dtype, c->binding->scalars[leaf->attrs.index]));
  }
}

static const char *explain_shape(call *c, int which) {
  const td_operand *operand = &c->signature->operands[which];
  const td_array *array = c->binding->arrays[which];
  const int64_t *wanted = c->results + c->binder->first_extent[which];
  td_array needed = td_array_view(NULL, operand->dtype, operand->rank, wanted);
  td_text text = {.arena = c->arena};
  c->loc = operand->loc;
  if (array)
    td_append(&text, "\"%s\" has shape %s, but the kernel needs %s = %s", operand->name,
              td_array_shape_text(array).text, spec_text(c, which), td_array_shape_text(&needed).text);
  else
    td_append(&text, "\"%s\" would have shape %s = %s, which no array can", operand->name, spec_text(c, which),
              td_array_shape_text(&needed).text);
  for (int axis = 0; axis < operand->rank; axis++)
    if (array ? array->shape[axis] != wanted[axis] : wanted[axis] < 0)
      append_inputs_of(c, &text, td_block_args(c->binder->blocks[which], TD_BLOCK_EXTENTS)[axis]);
  return text.data;
}

static const char *explain_check(call *c, int which) {
  const td_node *check = c->binder->checks[which];
  td_text text = {.arena = c->arena};
  c->loc = check->loc;
  if (check->op == TD_OP_REQUIRE) td_append(&text, "the call breaks a requirement: %s", check->attrs.text);
  else
    td_append(&text, "the grid's extent %s is %" PRId64 ", %s",
              td_expression_text(c->arena, c->signature, check->args[0]), c->results[which],
              c->results[which] < 0 ? "which is negative" : "which gives it 2^63 points or more");
  append_inputs_of(c, &text, check->args[0]);
  return text.data;
}

static td_status bind_array(call *c, int index, const td_arg *arg) {
  const td_operand *operand = &c->signature->operands[index];
  if (arg->kind == TD_ARG_NEW_ARRAY && operand->is_output) return TD_OK;
  const td_array *array = c->binding->arrays[index] = arg->kind == TD_ARG_ARRAY ? arg->value.array : NULL;
  if (!array)
    return FAIL(c, operand->loc, "\"%s\" is an %s, and needs an array", operand->name,
                operand->is_output ? "output" : "input");
  if (array->rank < 0 || array->rank > TD_MAX_RANK || !td_dtype_name(array->dtype))
    return FAIL(c, NO_LOC, "\"%s\" is no valid array: it needs a dtype, and a rank from 0 to %d", operand->name,
                TD_MAX_RANK);
  if (array->dtype != operand->dtype)
    return FAIL(c, operand->loc, "\"%s\" is %s, but the kernel takes %s", operand->name, td_dtype_name(array->dtype),
                td_dtype_name(operand->dtype));
  if (array->rank != operand->rank) return fail_with(c, explain_rank, index);
  for (int axis = 0; axis < array->rank; axis++)
    if (array->shape[axis] < 0)
      return FAIL(c, NO_LOC, "\"%s\" has the negative extent %" PRId64 " along axis %d", operand->name,
                  array->shape[axis], axis);
  return TD_OK;
}

static td_status bind_number(call *c, const td_symbol *symbol, const td_arg *arg, td_bits *bits) {
  td_val number = td_arg_number(arg);
  td_number_fault fault;
  if (!number.kind) return FAIL(c, symbol->loc, "\"%s\" needs a number, not an array", symbol->name);
  return td_number_as(number, symbol->dtype, bits, &fault)
             ? TD_OK
             : FAIL(c, symbol->loc, "\"%s\": %s", symbol->name, fault.text);
}

static td_status bind_arguments(call *c) {
  const td_signature *signature = c->signature;
  uint64_t operands = 0;
  bool is_given[TD_MAX_SCALARS] = {0};
  for (const td_arg *arg = c->args; arg && arg->name; arg++) {
    int index = td_find_operand(signature, arg->name);
    if (index >= 0 ? operands >> index & 1 : td_arg_named(c->args, arg->name) != arg)
      return FAIL(c, NO_LOC, "the call gives \"%.80s\" twice", arg->name);
    if (index >= 0) {
      operands |= (uint64_t)1 << index;
      TD_TRY(bind_array(c, index, arg));
    } else if ((index = td_find_symbol(signature->scalars, signature->scalar_count, arg->name)) >= 0) {
      is_given[index] = true;
      TD_TRY(bind_number(c, &signature->scalars[index], arg, &c->binding->scalars[index]));
    } else if ((index = td_find_symbol(signature->sizes, signature->size_count, arg->name)) >= 0) {
      TD_TRY(bind_number(c, &signature->sizes[index], arg, (td_bits *)&c->binding->sizes[index]));
      if (c->binding->sizes[index] < 0)
        return FAIL(c, signature->sizes[index].loc, "size \"%s\" is %" PRId64 ", but a size is never negative",
                    arg->name, c->binding->sizes[index]);
    } else if (!td_trace_asked(&c->binder->trace, arg->name) && strcmp(arg->name, TD_INVARIANT) != 0) {
      return fail_with(c, explain_unknown, (int)(arg - c->args));
    }
  }
  for (int i = 0; i < signature->operand_count; i++)
    if (!(operands >> i & 1) && !signature->operands[i].is_output)
      return FAIL(c, signature->operands[i].loc, "the call gives no array for the input \"%s\"",
                  signature->operands[i].name);
  for (int i = 0; i < signature->scalar_count; i++)
    if (!is_given[i])
      return FAIL(c, signature->scalars[i].loc, "the call gives no number for the scalar \"%s\"",
                  signature->scalars[i].name);
  return TD_OK;
}

/* The first source of a size gives its value. The others are checked with the rest of their shapes. */
static td_status bind_sizes(call *c) {
  const td_binder *binder = c->binder;
  int64_t *sizes = c->binding->sizes;
  for (int i = 0; i < binder->source_count; i++) {
    const td_size_origin *source = &binder->sources[i];
    const td_array *array = c->binding->arrays[source->operand];
    if (array && sizes[source->size] < 0) sizes[source->size] = array->shape[source->axis];
  }
  for (int size = 0; size < c->signature->size_count; size++) {
    if (sizes[size] >= 0) continue;
    sizes[size] = 0;
    if (!binder->is_used[size]) continue;
    const td_symbol *symbol = &c->signature->sizes[size];
    for (int i = 0; i < binder->source_count; i++)
      if (binder->sources[i].size == size)
        return FAIL(c, symbol->loc, "no input gives size \"%s\"; pass an array for \"%s\", or a number named %s",
                    symbol->name, c->signature->operands[binder->sources[i].operand].name, symbol->name);
    return FAIL(c, symbol->loc, "no array gives size \"%s\"; pass a number of that name, or put it alone in a .shape",
                symbol->name);
  }
  return TD_OK;
}

static td_status check_results(call *c, td_array *unbound, int64_t *points) {
  const td_binder *binder = c->binder;
  const td_signature *signature = c->signature;
  const int64_t *values = c->results;
  for (int i = 0; i < signature->operand_count; i++) {
    const td_array *array = c->binding->arrays[i];
    for (int axis = 0; array && axis < array->rank; axis++)
      if (array->shape[axis] != values[binder->first_extent[i] + axis]) return fail_with(c, explain_shape, i);
  }
  *points = 1;
  for (int i = 0; i < binder->check_count; i++) {
    bool fails = binder->checks[i]->op == TD_OP_REQUIRE
                     ? !values[i]
                     : values[i] < 0 || __builtin_mul_overflow(*points, values[i], points);
    if (fails) return fail_with(c, explain_check, i);
  }
  for (int i = 0; i < signature->operand_count; i++) {
    if (c->binding->arrays[i]) continue;
    const td_operand *output = &signature->operands[i];
    unbound[i] = td_array_view(NULL, output->dtype, output->rank, values + binder->first_extent[i]);
    if (td_array_flaw(&unbound[i])) return fail_with(c, explain_shape, i);
  }
  for (int i = 0; i < signature->operand_count; i++)
    if (!c->binding->arrays[i]) c->binding->arrays[i] = &unbound[i];
  return TD_OK;
}

td_status td_bind_call(const td_binder *binder, const td_arg *args, td_binding *binding,
                       td_array unbound[TD_MAX_OPERANDS], int64_t *points, td_error *err) {
  call c = {.binder = binder, .signature = binder->signature, .args = args, .binding = binding, .err = err};
  for (int i = 0; i < c.signature->operand_count; i++) binding->arrays[i] = NULL;
  for (int i = 0; i < c.signature->size_count; i++) binding->sizes[i] = -1;
  TD_TRY(bind_arguments(&c));
  TD_TRY(bind_sizes(&c));
  td_bits results[binder->result_count + 1];
  td_formula_eval(binder->formula, binding, results);
  c.results = (const int64_t *)results;
  return check_results(&c, unbound, points);
}
