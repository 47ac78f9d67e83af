#include "core/ir/text/lexer.h"

#include <errno.h>
#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "core/base/error.h"
#include "core/ir/number.h"
#include "core/ir/text/syntax.h"

void td_lexer_fail(td_lexer *lexer, td_status status, td_position at, const char *format, ...) {
  td_error cause;
  va_list args;
  va_start(args, format);
  td_fail_at_list(&cause, status, (td_loc){0}, NULL, format, args);
  va_end(args);
  td_fail(lexer->err, status, "%.300s:%d:%d: %s", lexer->file, at.line, at.column, cause.message);
  longjmp(*lexer->arena->guard, status);
}

#define FAIL(lexer, at, ...) td_lexer_fail(lexer, TD_ERR_FILE, at, __VA_ARGS__)

void td_lexer_expected(td_lexer *lexer, const char *what) {
  if (lexer->kind == TD_TOKEN_END) FAIL(lexer, lexer->at, "expected %s, but the text ends here", what);
  if (lexer->kind == TD_TOKEN_NEWLINE) FAIL(lexer, lexer->at, "expected %s, but the line ends here", what);
  if (lexer->kind == TD_TOKEN_STRING) FAIL(lexer, lexer->at, "expected %s, but found a string", what);
  const char *sigil = lexer->kind == TD_TOKEN_VALUE ? "%" : lexer->kind == TD_TOKEN_SYMBOL ? "$" : "";
  FAIL(lexer, lexer->at, "expected %s, but found `%s%s`", what, sigil, lexer->text);
}

static int peek(const td_lexer *lexer) { return lexer->next < lexer->end ? (unsigned char)*lexer->next : EOF; }

static char take(td_lexer *lexer) {
  char c = *lexer->next++;
  if (c == '\n') lexer->cursor = (td_position){lexer->cursor.line + 1, 1};
  else lexer->cursor.column += (c & 0xc0) != 0x80; /* a column is a character of UTF-8 */
  return c;
}

static bool is_digit(int c) { return c >= '0' && c <= '9'; }

static void read_run(td_lexer *lexer, td_token_kind kind) {
  const char *also = kind == TD_TOKEN_NUMBER ? "+-" : kind == TD_TOKEN_VALUE ? "~" : "";
  size_t length = 0;
  while (td_is_name_char(peek(lexer), false) || (peek(lexer) > 0 && strchr(also, peek(lexer)))) {
    if (length == sizeof lexer->buffer - 1)
      FAIL(lexer, lexer->at, "a name or a number has more than %zu characters", length);
    lexer->buffer[length++] = take(lexer);
  }
  if (length == 0) FAIL(lexer, lexer->at, "a name must follow `%c`", lexer->next[-1]);
  lexer->buffer[length] = '\0';
  lexer->kind = kind;
}

static char read_escape(td_lexer *lexer) {
  td_position at = lexer->cursor;
  take(lexer);
  int c = peek(lexer), code = 0;
  if (c == '"' || c == '\\') return take(lexer);
  if (c == 'n' || c == 't') return take(lexer) == 'n' ? '\n' : '\t';
  for (int i = 0; i < 3 && peek(lexer) >= '0' && peek(lexer) <= '7'; i++) code = 8 * code + take(lexer) - '0';
  if (code < 1 || code > 255) FAIL(lexer, at, "a backslash comes before \", \\, n, t or an octal code from 1 to 377");
  return (char)code;
}

static void read_string(td_lexer *lexer) {
  td_text text = {.arena = lexer->arena};
  take(lexer);
  while (peek(lexer) != '"') {
    if (peek(lexer) == EOF || peek(lexer) == '\n' || peek(lexer) == '\0')
      FAIL(lexer, lexer->at, "this string has no closing quote");
    char c = (char)(peek(lexer) == '\\' ? read_escape(lexer) : take(lexer));
    td_append_bytes(&text, &c, 1);
  }
  take(lexer);
  lexer->text = text.data ? text.data : "";
  lexer->kind = TD_TOKEN_STRING;
}

void td_lexer_advance(td_lexer *lexer) {
  while (peek(lexer) == ' ' || peek(lexer) == '\t' || peek(lexer) == '\r') take(lexer);
  lexer->at = lexer->cursor;
  if (peek(lexer) == '#')
    while (peek(lexer) != '\n' && peek(lexer) != EOF) take(lexer);
  int c = peek(lexer);
  lexer->text = lexer->buffer;
  if (c == EOF) lexer->kind = TD_TOKEN_END;
  else if (c == '"') read_string(lexer);
  else if (c == '-' || is_digit(c)) read_run(lexer, TD_TOKEN_NUMBER);
  else if (td_is_name_char(c, true)) read_run(lexer, TD_TOKEN_WORD);
  else if (c == '%' || c == '$') read_run(lexer, take(lexer) == '%' ? TD_TOKEN_VALUE : TD_TOKEN_SYMBOL);
  else if (c == '\n' || (c > ' ' && c <= '~')) {
    lexer->kind = c == '\n' ? TD_TOKEN_NEWLINE : TD_TOKEN_MARK;
    lexer->buffer[0] = take(lexer);
    lexer->buffer[1] = '\0';
  } else {
    FAIL(lexer, lexer->at, "the byte 0x%02x cannot stand outside a string or a comment; a .td file is UTF-8 text", c);
  }
}

void td_lexer_start(td_lexer *lexer) {
  size_t length = (size_t)(lexer->end - lexer->next);
  lexer->cursor = (td_position){1, 1};
  if (length > TD_MAX_TEXT) FAIL(lexer, lexer->cursor, "the text has more than %d bytes", TD_MAX_TEXT);
  lexer->next += td_mark_length(lexer->next, length);
  td_lexer_advance(lexer);
}

bool td_lexer_is(const td_lexer *lexer, const char *text) {
  return (lexer->kind == TD_TOKEN_WORD || lexer->kind == TD_TOKEN_MARK) && strcmp(lexer->text, text) == 0;
}

bool td_lexer_accept(td_lexer *lexer, const char *text) {
  if (!td_lexer_is(lexer, text)) return false;
  td_lexer_advance(lexer);
  return true;
}

void td_lexer_expect(td_lexer *lexer, const char *text) {
  if (!td_lexer_accept(lexer, text)) td_lexer_expected(lexer, td_arena_format(lexer->arena, "`%s`", text));
}

const char *td_lexer_string(td_lexer *lexer) {
  if (lexer->kind != TD_TOKEN_STRING) td_lexer_expected(lexer, "a string in quotes");
  const char *text = lexer->text;
  td_lexer_advance(lexer);
  return text;
}

/* Digits with a point and an exponent. strtod gets them without the point, which each locale spells in its own way. */
static bool read_decimal(const char *text, double *value) {
  char plain[sizeof((td_lexer *)0)->buffer + 16], *to = plain, *end = NULL;
  long exponent = 0;
  if (*text == '-') *to++ = *text++;
  if (!is_digit(*text)) return false;
  while (is_digit(*text)) *to++ = *text++;
  if (*text == '.')
    for (text++; is_digit(*text); exponent--) *to++ = *text++;
  if (*text == 'e' || *text == 'E') {
    long stated = strtol(text + 1, &end, 10);
    if (end == text + 1 || stated < -9999 || stated > 9999) return false;
    exponent += stated;
    text = end;
  }
  snprintf(to, sizeof plain - (size_t)(to - plain), "e%ld", exponent);
  *value = strtod(plain, NULL);
  return !*text && isfinite(*value);
}

static bool read_whole(const char *text, int base, td_val *number) {
  char *end;
  errno = 0;
  if (*text == '-') *number = td_int_number(strtoll(text, &end, base));
  else *number = (td_val){.kind = TD_VAL_UINT, .as.u = strtoull(text, &end, base)};
  return end != text && !*end && !errno;
}

static bool read_number(const char *text, td_dtype dtype, td_val *number) {
  if (dtype == TD_BOOL && (strcmp(text, "true") == 0 || strcmp(text, "false") == 0)) text = *text == 't' ? "1" : "0";
  if (!td_dtype_in(dtype, TD_FLOAT)) return read_whole(text, 10, number);
  *number = (td_val){.kind = TD_VAL_FLOAT, .as.f = *text == 'n' ? NAN : *text == '-' ? -INFINITY : INFINITY};
  return strcmp(text, "nan") == 0 || strcmp(text + (*text == '-'), "inf") == 0 || read_decimal(text, &number->as.f);
}

td_bits td_lexer_number(td_lexer *lexer, td_dtype dtype) {
  td_val number;
  td_number_fault fault;
  td_bits bits;
  bool is_bits = strncmp(lexer->text, "0x", 2) == 0 && dtype != TD_BOOL;
  if ((lexer->kind != TD_TOKEN_NUMBER && lexer->kind != TD_TOKEN_WORD) ||
      !(is_bits ? read_whole(lexer->text, 16, &number) : read_number(lexer->text, dtype, &number)))
    td_lexer_expected(lexer, td_arena_format(lexer->arena, "a number that %s can hold", td_dtype_name(dtype)));
  if (is_bits && (bits = td_bits_from_int(dtype, number.as.i)) != number.as.u)
    FAIL(lexer, lexer->at, "%s has more bits than %s", lexer->text, td_dtype_name(dtype));
  if (!is_bits && !td_number_as(number, dtype, &bits, &fault)) FAIL(lexer, lexer->at, "%s", fault.text);
  td_lexer_advance(lexer);
  return bits;
}

int64_t td_lexer_integer(td_lexer *lexer, int64_t low, int64_t high) {
  td_position at = lexer->at;
  int64_t value = (int64_t)td_lexer_number(lexer, TD_I64);
  if (value < low || value > high)
    FAIL(lexer, at, "expected a number from %" PRId64 " to %" PRId64 ", but found %" PRId64, low, high, value);
  return value;
}
