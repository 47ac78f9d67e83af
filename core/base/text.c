#include "core/base/text.h"

#include <stdio.h>
#include <string.h>

static void reserve(td_text *text, size_t more) {
  if (text->length + more < text->capacity) return;
  size_t capacity = 2 * (text->length + more) + 64;
  char *data = td_arena_alloc(text->arena, capacity, 1);
  if (text->length) memcpy(data, text->data, text->length);
  text->data = data;
  text->capacity = capacity;
}

void td_append_bytes(td_text *text, const char *bytes, size_t count) {
  reserve(text, count);
  memcpy(text->data + text->length, bytes, count);
  text->length += count;
  text->data[text->length] = '\0';
}

void td_append_list(td_text *text, const char *format, va_list args) {
  va_list again;
  va_copy(again, args);
  size_t count = (size_t)vsnprintf(NULL, 0, format, again);
  va_end(again);
  reserve(text, count);
  vsnprintf(text->data + text->length, count + 1, format, args);
  text->length += count;
}

void td_append(td_text *text, const char *format, ...) {
  va_list args;
  va_start(args, format);
  td_append_list(text, format, args);
  va_end(args);
}

void td_append_quoted(td_text *text, const char *string) {
  td_append(text, "\"");
  for (const unsigned char *c = (const unsigned char *)string; *c; c++) {
    if (*c == '"' || *c == '\\') td_append(text, "\\%c", *c);
    else if (*c < ' ' || *c > '~' || (c[0] == '?' && c[1] == '?')) td_append(text, "\\%03o", *c);
    else td_append(text, "%c", *c);
  }
  td_append(text, "\"");
}

static void write_line(td_text *text, const char *format, va_list args, const char *ending) {
  td_append(text, "%*s", 2 * text->indent, "");
  td_append_list(text, format, args);
  td_append(text, "%s", ending);
}

void td_append_shell_path(td_text *text, const char *path) {
  static const char plain[] = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-+./";
  const char *quote = path[strspn(path, plain)] ? "'" : "";
  td_append(text, "%s%s", quote, *path == '-' ? "./" : "");
  for (; *path; path++)
    if (*path == '\'') td_append(text, "'\\''");
    else td_append_bytes(text, path, 1);
  td_append(text, "%s", quote);
}

void td_line(td_text *text, const char *format, ...) {
  va_list args;
  va_start(args, format);
  write_line(text, format, args, "\n");
  va_end(args);
}

void td_open(td_text *text, const char *format, ...) {
  va_list args;
  va_start(args, format);
  write_line(text, format, args, " {\n");
  va_end(args);
  text->indent++;
}

void td_close(td_text *text) {
  text->indent--;
  td_line(text, "}");
}

/* The bytes of the well-formed UTF-8 sequence at `text`, or 0. */
static int sequence_length(const unsigned char *text) {
  int length = *text < 0x80 ? 1 : *text < 0xc2 ? 0 : *text < 0xe0 ? 2 : *text < 0xf0 ? 3 : *text < 0xf5 ? 4 : 0;
  int low = *text == 0xe0   ? 0xa0
            : *text == 0xf0 ? 0x90
                            : 0x80,
      high = *text == 0xed   ? 0x9f
             : *text == 0xf4 ? 0x8f
                             : 0xbf;
  for (int n = 1; n < length; n++, low = 0x80, high = 0xbf)
    if (text[n] < low || text[n] > high) return 0;
  return length;
}

void td_append_json(td_text *text, const char *string) {
  td_append(text, "\"");
  for (const unsigned char *at = (const unsigned char *)string; *at;) {
    int length = sequence_length(at);
    if (!length) td_append(text, "\\ufffd");
    else if (*at == '"' || *at == '\\' || *at == '\n') td_append(text, "\\%c", *at == '\n' ? 'n' : *at);
    else if (*at < ' ' || *at == '<') td_append(text, "\\u%04x", *at);
    else td_append_bytes(text, (const char *)at, (size_t)length);
    at += length ? length : 1;
  }
  td_append(text, "\"");
}

bool td_lists_word(const char *list, const char *word) {
  size_t length = strlen(word);
  for (const char *at = list; length && (at = strstr(at, word)); at++)
    if ((at == list || at[-1] == ' ') && (!at[length] || at[length] == ' ')) return true;
  return false;
}

size_t td_mark_length(const char *bytes, size_t count) {
  return count >= 3 && !memcmp(bytes, "\xef\xbb\xbf", 3) ? 3 : 0;
}
