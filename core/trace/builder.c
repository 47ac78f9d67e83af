#include "core/trace/builder.h"

#include <string.h>

#include "core/base/error.h"
#include "core/base/options.h"
#include "core/ir/build.h"
#include "core/ir/canonical.h"
#include "core/ir/ref.h"
#include "core/ir/rules.h"
#include "core/ir/text/syntax.h"

_Thread_local td_builder *td_running_builder;

static const char *keep_file(td_builder *b, const char *file) {
  for (int i = b->file_count - 1; i >= 0; i--)
    if (strcmp(b->files[i], file) == 0) return b->files[i];
  const char *copy = td_arena_string(b->arena, file);
  TD_PUSH(b->arena, b->files, b->file_count) = copy;
  return copy;
}

void td_begin_entry(td_builder *b, td_loc loc, const char *entry) {
  b->entry = entry;
  b->jump = (td_loc){0};
  b->loc = (td_loc){loc.file ? keep_file(b, loc.file) : NULL, loc.line};
}

/* Only the arena jumps without having written a message. */
void td_note_failure(td_builder *b) {
  if (!b->error.status) td_out_of_memory(&b->error);
}

void td_reject_as(td_builder *b, td_status status, const char *format, ...) {
  va_list args;
  va_start(args, format);
  td_fail_at_list(&b->error, status, (td_loc){0}, NULL, format, args);
  va_end(args);
  /* The macros that open regions are spelled in capitals, and come with their prefix. */
  const char *prefix = b->entry[0] == 'T' ? "" : "td_";
  td_fail_at(&b->error, status, b->loc, b->signature->name, "%s%s: %s", prefix, b->entry, b->error.message);
  longjmp(b->guard, 1);
}

void td_trace_refuse(td_builder *b, td_loc loc, const char *format, ...) {
  if (!b || b->error.status) return;
  va_list args;
  va_start(args, format);
  td_fail_at_list(&b->error, TD_ERR_ARGUMENT, loc, b->signature->name, format, args);
  va_end(args);
}

const void *td_trace_user(const td_builder *b) { return b ? b->user : NULL; }

const char *td_trace_error(const td_builder *b) { return b && b->error.status ? b->error.message : NULL; }

void td_trace_elementwise(td_builder *b, bool is_on) {
  if (b) b->is_elementwise = is_on;
}

void td_refuse_in_template(td_builder *b) {
  if (b->is_elementwise)
    td_reject(b, "a template's body must be elementwise: it sees one padded block of merged axes, so it cannot combine "
                 "elements, move them, or use their places or their number; write a kernel, or pass the result in");
}

const char *td_keep_name(td_builder *b, const char *name) {
  if (!td_is_name(name))
    td_reject(b, "\"%.80s\" is no name: use up to %d letters, digits, _ and dots, with a letter or _ first",
              name ? name : "", TD_MAX_NAME);
  return td_arena_string(b->arena, name);
}

void td_claim_name(td_builder *b, const char *name) {
  const char *role = td_role_of_name(b->signature, name);
  if (role) td_reject(b, "\"%s\" is already the name of %s", name, role);
}

void td_read_op_options(td_builder *b, void *to, size_t size, const void *from) {
  td_error why;
  if (td_read_options(to, size, from, "struct of options", &why)) td_reject(b, "%s", why.message);
}

td_node *td_record(td_builder *b, td_node model) {
  const char *fault = td_node_fault(b->arena, b->signature, &model);
  if (fault) td_reject(b, "%s", fault);
  if (b->ir->node_count >= TD_MAX_NODES && !b->retrace)
    td_reject(b, "the kernel has more than %d ops; a C loop repeats its ops, and TD_FOR does not", TD_MAX_NODES);
  td_op_class op_class = td_ops[model.op].op_class;
  if (op_class == TD_EFFECT && model.op != TD_OP_REQUIRE) td_refuse_skipped_effect(b);
  td_region *region = b->open[b->depth].region;
  td_node *node;
  model.loc = b->loc;
  if (op_class == TD_READS) model.attrs.epoch = b->epoch;
  if (op_class == TD_PURE || op_class == TD_READS) {
    b->ir->at = (td_ir_cursor){region, NULL, b->loc, NULL};
    node = td_make_shared(b->ir, &model);
  } else {
    node = td_insert(region, NULL, td_node_copy(b->ir, &model));
    node->origin = node;
    b->epoch += op_class == TD_EFFECT;
  }
  if (node->id == b->node_count) {
    td_traced_node described = td_describe_node(b, node);
    described.digest = td_digest(b, node);
    TD_PUSH(b->arena, b->nodes, b->node_count) = described;
  }
  if (op_class != TD_PURE) td_count_op(b, node);
  return node;
}

/* A handle names the region in which it was given out. Its node may be an equal one from further out, but C would
   suggest that a variable assigned under a TD_WHEN is assigned only then, so the handle must not leave. */
static uint64_t handle_of(const td_builder *b, const td_node *node) {
  return (uint64_t)b->open[b->depth].serial << 32 | (uint32_t)node->id;
}

static td_node *node_of_handle(td_builder *b, const td_builder *owner, uint64_t handle, const char *what) {
  if (!owner) td_reject(b, "a %s was never set", what);
  if (owner != b || (uint32_t)handle >= (uint32_t)b->node_count) td_reject(b, "a %s belongs to another kernel", what);
  td_node *node = b->nodes[(uint32_t)handle].node;
  for (int depth = b->depth; depth >= 0; depth--)
    if (b->open[depth].serial == handle >> 32) return node;
  td_reject(b,
            "the %s from line %d is used outside the TD_WHEN or loop that made it; carry state out in a td_var that "
            "is declared ahead of it",
            what, node->loc.line);
}

td_val td_val_of(td_builder *b, const td_node *node) {
  return (td_val){.builder = b, .kind = TD_VAL_TRACED, .as.u = handle_of(b, node)};
}

td_ref td_ref_of(td_builder *b, const td_node *node) { return (td_ref){b, (int64_t)handle_of(b, node)}; }

td_node *td_ref_node(td_builder *b, td_ref ref) {
  td_node *node = node_of_handle(b, ref.builder, (uint64_t)ref.id, "ref");
  if (!td_is_ref(node)) td_reject(b, "a ref is needed here");
  return node;
}

td_node *td_plain_ref_node(td_builder *b, td_ref ref) {
  td_node *node = td_ref_node(b, ref);
  if (b->nodes[node->id].strided) td_reject(b, "a strided view can only be indexed, once, and then loaded or stored");
  return node;
}

static td_node *number_node(td_builder *b, td_val number, td_dtype dtype) {
  td_bits bits;
  td_number_fault fault;
  if (!dtype && number.kind == TD_VAL_FLOAT) dtype = TD_F32;
  if (!dtype) dtype = td_number_as(number, TD_I32, &bits, &fault) ? TD_I32 : td_exact_dtype(number);
  if (!td_number_as(number, dtype, &bits, &fault)) td_reject(b, "%s", fault.text);
  return td_constant(b, dtype, bits);
}

td_node *td_node_of(td_builder *b, td_val x, td_dtype dtype) {
  if (td_is_number(x)) return number_node(b, x, dtype);
  if (x.kind == TD_VAL_CONSTANT) {
    td_need_dtype(b, x.dtype);
    return td_constant(b, x.dtype, x.dtype == TD_BOOL ? x.as.u != 0 : td_bits_from_int(x.dtype, x.as.i));
  }
  if (x.kind == TD_VAL_INVALID && x.as.u == TD_ERR_MEMORY) longjmp(b->guard, TD_ERR_MEMORY);
  if (x.kind == TD_VAL_INVALID && !x.builder)
    td_reject(b, "a value comes from an op on numbers alone that has no result; start from td_full to see why");
  if (x.kind == TD_VAL_SIDE) td_refuse_in_template(b);
  if (x.kind == TD_VAL_SQUEEZED || x.kind == TD_VAL_WHOLE) td_reject(b, "TD_SQUEEZED and TD_WHOLE belong in a .block");
  td_node *node = node_of_handle(b, x.kind == TD_VAL_NONE || x.kind == TD_VAL_SIDE ? NULL : x.builder, x.as.u, "value");
  if (!td_is_value(node)) td_reject(b, "a value is needed here");
  return node;
}

td_node *td_index_node(td_builder *b, td_val x) {
  td_node *node = td_node_of(b, x, TD_I64);
  if (!td_dtype_in(node->type.dtype, TD_INTEGER))
    td_reject(b, "a size or an index must be an integer, not %s", td_type_text(b->arena, &node->type));
  return td_convert(b, node, TD_I64);
}

int td_axis_in(td_builder *b, int axis, int rank) {
  if (axis < -rank || axis >= rank) td_reject(b, "there is no axis %d in a rank of %d", axis, rank);
  return axis < 0 ? axis + rank : axis;
}

unsigned td_axes_in(td_builder *b, uint32_t given, int rank) {
  if (given == TD_ALL_AXES) return (1u << rank) - 1;
  unsigned axes = 0;
  if (given && (!(given & TD_AXIS_SET) || (int32_t)given >> TD_MAX_RANK == -1))
    td_reject(b, "a set of axes is wanted, not the number %d; write td_axes(%d)", (int16_t)given, (int16_t)given);
  for (int bit = 0; bit < 32; bit++)
    if ((given & ~TD_AXIS_SET) >> bit & 1) axes |= 1u << td_axis_in(b, bit < 16 ? bit : bit - 32, rank);
  return axes;
}

void td_start_kernel(td_builder *b, const char *name) {
  b->signature = TD_NEW(b->arena, td_signature, 1);
  b->signature->name = td_arena_string(b->arena, name ? name : "kernel");
  b->ir = td_ir_new(b->arena, b->signature);
  b->open[0] = (struct td_open_region){.region = &b->ir->top, .serial = ++b->last_serial};
}

static void start(td_builder *b, const char *name) {
  TD_ENTER(b, (td_loc){0}, "kernel", );
  td_start_kernel(b, name);
}

void td_run_body(td_builder *b, const td_kernel_desc *kernel) {
  td_builder *outer = td_running_builder;
  b->arena->guard = &b->guard;
  start(b, kernel->name);
  td_running_builder = b;
  if (!b->error.status) kernel->body(b);
  td_running_builder = outer;
}

static void finish_kernel(td_builder *b) {
  b->first_op_count = b->op_count;
  td_need_closed(b, NULL);
  td_record_requirements(b);
  td_need_operands_of_extents(b);
  td_drop_unused(b);
  TD_WALK(node, &b->ir->top)
    if (node->op == TD_OP_LOAD) node->attrs.epoch = 0;
  td_violation fault = td_verify_trace(b->arena, b->ir);
  if (fault.node) td_blame(b, fault.node);
  if (fault.message) td_reject(b, "%s", fault.message);
  td_make_canonical(b->ir, b->signature);
}

static void finish(td_builder *b) {
  TD_ENTER(b, (td_loc){0}, "kernel", );
  finish_kernel(b);
}

void td_blame(td_builder *b, const td_node *node) {
  b->loc = node->loc;
  b->entry = b->nodes[node->id].entry;
}

td_status td_trace_body(td_arena *arena, const td_kernel_desc *kernel, const td_arg *args, td_trace *trace,
                        td_error *err) {
  jmp_buf *outer = arena->guard;
  td_builder b = {.arena = arena, .args = args, .user = kernel->user};
  td_run_body(&b, kernel);
  finish(&b);
  td_check_statements(&b, kernel);
  arena->guard = outer;
  *trace = (td_trace){b.ir, b.questions, b.question_count};
  return b.error.status ? td_fail(err, b.error.status, "%s", b.error.message) : TD_OK;
}
