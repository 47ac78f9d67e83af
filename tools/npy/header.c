#include "tools/npy/header.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "core/base/dtype.h"
#include "core/base/error.h"

#define NATIVE_ORDER (__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__ ? '<' : '>')

/* NumPy's code for each dtype. One that NumPy lacks is `wrapped`: its bits are a structure's only field. */
static const struct {
  const char *code;
  bool wrapped;
  const char *ml_dtypes_code;
} codes[TD_DTYPE_COUNT] = {
    [TD_BOOL] = {.code = "b1"},
    [TD_I8] = {.code = "i1"},
    [TD_I16] = {.code = "i2"},
    [TD_I32] = {.code = "i4"},
    [TD_I64] = {.code = "i8"},
    [TD_U8] = {.code = "u1"},
    [TD_U16] = {.code = "u2"},
    [TD_U32] = {.code = "u4"},
    [TD_U64] = {.code = "u8"},
    [TD_E4M3] = {.code = "u1", .wrapped = true},
    [TD_E5M2] = {.code = "u1", .wrapped = true, .ml_dtypes_code = "f1"},
    [TD_F16] = {.code = "f2"},
    [TD_BF16] = {.code = "u2", .wrapped = true, .ml_dtypes_code = "V2"},
    [TD_F32] = {.code = "f4"},
    [TD_F64] = {.code = "f8"},
};

int td_npy_header_print(const td_array *array, char text[TD_NPY_HEADER_ROOM]) {
  char order = td_dtype_size(array->dtype) == 1 ? '|' : NATIVE_ORDER;
  const char *code = codes[array->dtype].code;
  char *end = text;
  if (codes[array->dtype].wrapped)
    end += sprintf(end, "{'descr': [('%s', '%c%s')]", td_dtype_name(array->dtype), order, code);
  else end += sprintf(end, "{'descr': '%c%s'", order, code);
  end += sprintf(end, ", 'fortran_order': False, 'shape': (");
  for (int axis = 0; axis < array->rank; axis++)
    end += sprintf(end, "%s%" PRId64, axis ? ", " : "", array->shape[axis]);
  end += sprintf(end, "%s), }", array->rank == 1 ? "," : "");
  return (int)(end - text);
}

typedef struct parser {
  const char *text, *at, *name;
  td_npy_header *header;
  td_error *err;
} parser;

enum { WORD_ROOM = 32 };

static bool refuse(const parser *p, const char *cause) {
  td_fail(p->err, TD_ERR_FILE, "%s: %s", p->name, cause);
  return false;
}

static bool expected(const parser *p, const char *what) {
  td_fail(p->err, TD_ERR_FILE, "%s: the header is damaged: expected %s at its byte %td", p->name, what,
          p->at - p->text);
  return false;
}

static void skip_space(parser *p) { p->at += strspn(p->at, " \t\r\n"); }

static bool accept(parser *p, const char *token) {
  skip_space(p);
  if (strncmp(p->at, token, strlen(token)) != 0) return false;
  p->at += strlen(token);
  return true;
}

/* A quoted string, cut to fit and made printable, since it may end up in a message. */
static bool accept_string(parser *p, char word[WORD_ROOM]) {
  skip_space(p);
  const char *end = *p->at == '\'' || *p->at == '"' ? strchr(p->at + 1, *p->at) : NULL;
  if (!end) return false;
  int length = 0;
  for (const char *c = p->at + 1; c < end && length < WORD_ROOM - 1; c++)
    word[length++] = *c >= ' ' && *c <= '~' ? *c : '?';
  word[length] = 0;
  p->at = end + 1;
  return true;
}

static const char *why_unsupported(const char *code) {
  switch (code[0]) {
  case 'O': return "Python objects; save an array of numbers";
  case 'c': return "complex numbers; save the real and imaginary parts apart";
  case 'S':
  case 'U': return "strings; save an array of numbers";
  case 'M':
  case 'm': return "dates or durations; save array.view('i8')";
  case 'V': return "raw bytes; for an 8-bit float, save array.view([('e4m3', 'u1')]) or array.view([('e5m2', 'u1')])";
  default: return "a dtype that tandem lacks; there are bool, integers of 8 to 64 bits and floats of up to 64";
  }
}

/* Records the byte order at the start of `descr`, and returns the code after it. */
static const char *take_order(parser *p, const char *descr) {
  p->header->is_swapped = (descr[0] == '<' || descr[0] == '>') && descr[0] != NATIVE_ORDER;
  return descr + (descr[0] && strchr("<>|=", descr[0]));
}

static bool parse_structure(parser *p) {
  char field[WORD_ROOM], descr[WORD_ROOM];
  if (accept(p, "(") && accept_string(p, field) && accept(p, ",") && accept_string(p, descr) && accept(p, ")") &&
      accept(p, "]")) {
    td_dtype dtype = p->header->dtype = td_dtype_named(field);
    if (codes[dtype].wrapped && !strcmp(take_order(p, descr), codes[dtype].code)) return true;
  }
  return refuse(p, "it holds a structured array; save each field as an array of its own");
}

static bool parse_descr(parser *p) {
  if (accept(p, "[")) return parse_structure(p);
  char descr[WORD_ROOM];
  if (!accept_string(p, descr)) return expected(p, "a dtype in quotes");
  const char *code = take_order(p, descr);
  for (td_dtype dtype = TD_BOOL; dtype < TD_DTYPE_COUNT; dtype++) {
    const char *plain = codes[dtype].wrapped ? codes[dtype].ml_dtypes_code : codes[dtype].code;
    p->header->dtype = dtype;
    if (plain && !strcmp(code, plain)) return true;
  }
  td_fail(p->err, TD_ERR_FILE, "%s: its dtype '%s' means %s", p->name, descr, why_unsupported(code));
  return false;
}

static bool parse_order(parser *p) {
  p->header->is_fortran = accept(p, "True");
  return p->header->is_fortran || accept(p, "False") || expected(p, "True or False");
}

static bool parse_extent(parser *p, int64_t *extent) {
  skip_space(p);
  if (*p->at == '-') return refuse(p, "its shape has a negative extent");
  if (*p->at < '0' || *p->at > '9') return expected(p, "an extent");
  for (*extent = 0; *p->at >= '0' && *p->at <= '9'; p->at++)
    if (__builtin_mul_overflow(*extent, 10, extent) || __builtin_add_overflow(*extent, *p->at - '0', extent))
      return refuse(p, "its shape has an extent of 2^63 or more");
  accept(p, "L"); /* Python 2 wrote this after a long integer */
  return true;
}

static bool parse_shape(parser *p) {
  if (!accept(p, "(")) return expected(p, "a shape in parentheses");
  for (bool more = true; !accept(p, ")"); more = accept(p, ",")) {
    if (!more) return expected(p, "',' or ')'");
    if (p->header->rank == TD_MAX_RANK) {
      td_fail(p->err, TD_ERR_FILE, "%s: it has more than %d axes; reshape it", p->name, TD_MAX_RANK);
      return false;
    }
    if (!parse_extent(p, &p->header->shape[p->header->rank++])) return false;
  }
  return true;
}

static bool parse_dictionary(parser *p) {
  enum { KEYS = 3 };
  static const struct {
    const char *name;
    bool (*parse)(parser *);
  } keys[KEYS] = {{"descr", parse_descr}, {"fortran_order", parse_order}, {"shape", parse_shape}};
  bool seen[KEYS] = {false};

  if (!accept(p, "{")) return expected(p, "'{'");
  for (int count = 0; count < KEYS; count++) {
    char word[WORD_ROOM] = "";
    if (count == 0 || accept(p, ",")) accept_string(p, word);
    int key = 0;
    while (key < KEYS && strcmp(word, keys[key].name) != 0) key++;
    if (key == KEYS || seen[key]) return expected(p, "each of 'descr', 'fortran_order' and 'shape' once");
    seen[key] = true;
    if (!accept(p, ":")) return expected(p, "':'");
    if (!keys[key].parse(p)) return false;
  }
  accept(p, ",");
  if (!accept(p, "}")) return expected(p, "'}'");
  skip_space(p);
  return !*p->at || expected(p, "only spaces");
}

td_status td_npy_header_parse(const char *text, const char *name, td_npy_header *header, td_error *err) {
  *header = (td_npy_header){0};
  return parse_dictionary(&(parser){text, text, name, header, err}) ? TD_OK : TD_ERR_FILE;
}
