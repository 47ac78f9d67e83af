/* Text that grows in an arena, with indented lines for printers and emitters. */
#ifndef TD_CORE_BASE_TEXT_H
#define TD_CORE_BASE_TEXT_H

#include <stdarg.h>
#include <stdbool.h>

#include "core/base/arena.h"

#define TD_PRINTF(format_at) __attribute__((format(printf, format_at, (format_at) + 1)))

/* Start with `td_text text = {.arena = arena}`. `data` is NUL-terminated once anything has been written. */
typedef struct td_text {
  td_arena *arena;
  char *data;
  size_t length, capacity;
  int indent;
} td_text;

void td_append(td_text *text, const char *format, ...) TD_PRINTF(2);
void td_append_list(td_text *text, const char *format, va_list args);
void td_append_bytes(td_text *text, const char *bytes, size_t count);
/* Appends `string` as a C string literal of printable ASCII, so that a user's text stays text. */
void td_append_quoted(td_text *text, const char *string);
/* Appends `string` as a JSON string of valid UTF-8. It has no <, so that a page's script can hold it. */
void td_append_json(td_text *text, const char *string);
/* Appends `path` as one word for a shell, which a command does not take for an option. */
void td_append_shell_path(td_text *text, const char *path);
/* One indented line. */
void td_line(td_text *text, const char *format, ...) TD_PRINTF(2);
/* A line that ends in " {"; the lines after it are indented until td_close. */
void td_open(td_text *text, const char *format, ...) TD_PRINTF(2);
void td_close(td_text *text);

/* Whether `word` is one of those in `list`, which has a space between each two. */
bool td_lists_word(const char *list, const char *word);
/* The bytes of the byte-order mark that some editors put at a file's start; 0 if it has none. */
size_t td_mark_length(const char *bytes, size_t count);

#endif
