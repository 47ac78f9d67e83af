#include "codegen/log.h"

#include <string.h>

#include "core/base/error.h"
#include "core/ir/text/tile_text.h"

size_t td_log_length(const uint64_t *words) {
  return words[TD_LOG_USED] < TD_LOG_WORDS - TD_LOG_RECORDS ? TD_LOG_RECORDS + words[TD_LOG_USED] : TD_LOG_WORDS;
}

static const td_node *message_with(const td_ir *bound, uint64_t id) {
  TD_WALK(node, &bound->top)
    if ((node->op == TD_OP_PRINT || node->op == TD_OP_ASSERT) && (uint64_t)node->origin->id == id) return node;
  return NULL;
}

static size_t record_length(const td_node *message) {
  size_t length = 0;
  if (message->op == TD_OP_PRINT) {
    for (int i = 0; i < message->arg_count; i++) length += (size_t)td_type_elements(&message->args[i]->type);
    return length;
  }
  for (const td_node *owner = message->region->owner; owner; owner = owner->region->owner)
    length += owner->op == TD_OP_GRID ? (size_t)owner->arg_count : (owner->attrs.flags & TD_FLAG_GRID_AXIS) != 0;
  return length;
}

static const char *printed_text(td_arena *arena, const td_node *print, const uint64_t *words) {
  const void **values = TD_NEW(arena, const void *, print->arg_count);
  for (int i = 0; i < print->arg_count; i++) {
    size_t size = (size_t)td_dtype_size(print->args[i]->type.dtype),
           count = (size_t)td_type_elements(&print->args[i]->type);
    char *elements = td_arena_alloc(arena, count, size);
    for (size_t n = 0; n < count; n++) memcpy(elements + n * size, words++, size);
    values[i] = elements;
  }
  td_text text = {.arena = arena};
  td_append_print(&text, print, values);
  return text.data ? text.data : "";
}

td_status td_read_log(td_arena *arena, const td_ir *bound, const uint64_t *words,
                      void (*print)(void *user, const char *text), void *user, td_error *err) {
  const td_node *failure = words[TD_LOG_FAILURE] ? message_with(bound, words[TD_LOG_FAILURE] - 1) : NULL;
  td_text where = {.arena = arena};
  size_t at = TD_LOG_RECORDS, end = td_log_length(words);
  while (at < end) {
    const td_node *message = message_with(bound, words[at]);
    size_t length = message ? record_length(message) : end;
    if (at + 1 + length > end) break;
    if (message->op == TD_OP_PRINT) print(user, printed_text(arena, message, words + at + 1));
    if (message->op == TD_OP_ASSERT && !where.length) {
      failure = message;
      for (size_t i = 0; i < length; i++)
        td_append(&where, "%s%lld%s", i ? ", " : " at grid point (", (long long)words[at + 1 + i],
                  i + 1 < length ? "" : ")");
    }
    at += 1 + length;
  }
  if (at < TD_LOG_RECORDS + words[TD_LOG_USED]) print(user, "(the kernel printed more than its log holds)");
  if (!failure) return TD_OK;
  return td_fail_at(err, TD_ERR_FINDING, failure->loc, bound->signature->name, "assertion failed%s: %s",
                    where.length ? where.data : "", failure->attrs.text);
}
