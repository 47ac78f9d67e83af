#include "core/ir/text/print.h"

#include "codegen/inspect.h"

static const char *const instruction_names[] = {
#define X(id) #id,
    TD_INSTRUCTIONS(X)
#undef X
};

static const char *const flag_names[] = {
#define X(id, name) #name,
    TD_LOWERED_FLAGS(X)
#undef X
};

static void print_number(td_text *out, const char *word, int64_t value) {
  if (value) td_append(out, " %s(%lld)", word, (long long)value);
}

static void print_attributes(td_text *out, const td_node *node) {
  const td_attrs *attrs = &node->attrs;
  switch (node->op) {
  case TD_OP_ID:
  case TD_OP_INSTRUCTION:
  case TD_OP_COMPUTE: td_append(out, " %s", instruction_names[attrs->instruction]); break;
  case TD_OP_SCRATCH:
    print_number(out, "slots", attrs->buffer->slots);
    print_number(out, "swizzle", attrs->buffer->storage.swizzle);
    print_number(out, "offset", attrs->buffer->offset);
    break;
  case TD_OP_GET:
  case TD_OP_SET:
  case TD_OP_MULTIPLY: print_number(out, "register", attrs->register_number); break;
  case TD_OP_MMA: td_append(out, " %s", attrs->mma->form.unit->name); break;
  case TD_OP_MMA_WAIT: print_number(out, "in_flight", attrs->in_flight); break;
  case TD_OP_RELEASE: print_number(out, "held", attrs->held); break;
  case TD_OP_ACQUIRE: print_number(out, "bytes", attrs->expected_bytes); break;
  case TD_OP_COPY_IN: print_number(out, "vector", attrs->vector); break;
  case TD_OP_POINTER: print_number(out, "skip", attrs->skip); break;
  case TD_OP_PART: print_number(out, "part", attrs->part); break;
  default: break;
  }
}

static void annotate(td_text *out, const td_node *node, void *user) {
  const td_compiler *c = user;
  print_attributes(out, node);
  for (int i = 0; i < TD_COUNT(flag_names); i++)
    if (td_has_flag(node, (uint32_t)TD_FLAG_LOWERED << i)) td_append(out, " %s", flag_names[i]);
  if (!node->layout) return;
  td_append(out, " ");
  td_print_layout(out, node->layout, c->thread_bits);
}

void td_print_lowered(td_text *out, const td_compiler *c) { td_print_ir(out, c->ir, annotate, (void *)c); }
