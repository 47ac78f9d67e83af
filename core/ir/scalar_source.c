/* The scalar functions as text for generated code. */
#include "core/ir/scalar.h"

#include <string.h>

#include "core/base/integer.h"

/* The typedefs, then a string for each function: core/scalar/functions.h, as the build has preprocessed it. */
static const char *const texts[] = {
#include "scalar_text.inc"
};

enum { SLOT_COUNT = 4096 };
_Static_assert(2 * TD_COUNT(texts) < SLOT_COUNT, "the table of names needs room");

typedef struct function {
  const char *name, *definition;
  size_t name_length;
  bool is_written;
} function;

/* The functions by name, with open addressing. */
typedef struct library {
  function *slots;
  td_text *out;
} library;

static size_t name_length(const char *name) { return strspn(name, "_abcdefghijklmnopqrstuvwxyz0123456789"); }

/* The slot that holds this name, or the empty one where it belongs. */
static function *slot_for(const library *l, const char *name, size_t length) {
  uint32_t hash = 0;
  for (size_t i = 0; i < length; i++) hash = (hash + (unsigned char)name[i]) * 2654435761u;
  for (hash >>= 16;; hash++) {
    function *slot = &l->slots[hash % SLOT_COUNT];
    if (!slot->name || (slot->name_length == length && memcmp(slot->name, name, length) == 0)) return slot;
  }
}

static void define(library *l, const char *name, const char *definition) {
  size_t length = name_length(name);
  *slot_for(l, name, length) = (function){name, definition, length, false};
}

/* Writes the function with this name, if there is one, after those that it calls. */
static void write_function(library *l, const char *name) {
  function *f = slot_for(l, name, name_length(name));
  if (!f->name || f->is_written) return;
  f->is_written = true;
  for (const char *use = f->definition; (use = strstr(use, "td_")); use += name_length(use)) write_function(l, use);
  size_t length = strlen(f->definition);
  td_append_bytes(l->out, f->definition, length);
  if (f->definition[length - 1] != '\n') td_append(l->out, "\n");
}

void td_scalar_source(td_text *out, const char *const *names, int count, const td_scalar_override *overrides) {
  library l = {TD_NEW(out->arena, function, SLOT_COUNT), out};
  for (int i = 1; i < TD_COUNT(texts); i++) {
    const char *result_type = strstr(texts[i], "td_");
    define(&l, strstr(result_type + 1, "td_"), texts[i]);
  }
  for (; overrides && overrides->name; overrides++) define(&l, overrides->name, overrides->definition);

  td_append(out, "%s", texts[0]);
  for (int i = 0; i < count; i++) write_function(&l, names[i]);
}

const char *td_scalar_name(td_arena *arena, td_scalar_op op) {
  const char *name = td_ops[op.op].name, *operand = td_dtype_name(op.operand);
  if (td_ops[op.op].result != TD_GIVES_STATED) return td_arena_format(arena, "td_%s_%s", name, operand);
  return td_arena_format(arena, "td_%s_%s_to_%s", name, operand, td_dtype_name(op.result));
}
