#include "core/ir/text/tile_text.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "core/base/integer.h"
#include "core/ir/scalar.h"

/* NumPy's defaults. */
enum { LINE_WIDTH = 75, SUMMARY_THRESHOLD = 1000, EDGE_ITEMS = 3, PRECISION = 8 };

enum { WORD_BYTES = 64, ALL_DIGITS = 17 };

/* How every element of one tile is written, so that the columns line up. */
typedef struct printer {
  td_text *out;
  const td_type *type;
  const char *elements;
  bool is_summary, is_scientific;
  double least, most;          /* of the finite magnitudes other than zero */
  int before, after, exponent; /* the most digits ahead of the point, after it, and in the exponent */
  int width;                   /* of a whole word */
  size_t line_start;           /* in `out` */
} printer;

/* A finite number's digits on each side of the point. */
typedef struct decimal {
  char whole[WORD_BYTES / 2], fraction[WORD_BYTES / 2];
  int exponent;
} decimal;

static td_bits bits_at(const printer *p, int64_t element) {
  td_bits bits = 0;
  int size = td_dtype_size(p->type->dtype);
  memcpy(&bits, p->elements + element * size, (size_t)size);
  return bits;
}

/* The fewest digits that read back as this number, but no more than `limit` after the point. */
static decimal shortest(td_dtype dtype, td_bits bits, bool is_scientific, int limit) {
  double value = td_bits_to_double(dtype, bits);
  char text[WORD_BYTES];
  int digits = 0;
  for (; digits < ALL_DIGITS; digits++) {
    snprintf(text, sizeof text, "%.*e", digits, value);
    if (td_bits_from_double(dtype, strtod(text, NULL)) == bits) break;
  }
  if (!is_scientific) digits -= atoi(strchr(text, 'e') + 1);
  if (digits < 0) value = strtod(text, NULL);
  digits = (int)td_larger(0, td_smaller(digits, limit));
  snprintf(text, sizeof text, is_scientific ? "%.*e" : "%.*f", digits, value);

  /* What lies between the two runs of digits is the locale's point. */
  decimal d = {.exponent = is_scientific ? atoi(strchr(text, 'e') + 1) : 0};
  size_t whole = strspn(text, "-0123456789");
  const char *fraction = text + whole + strcspn(text + whole, "0123456789e");
  size_t length = strspn(fraction, "0123456789");
  while (length && fraction[length - 1] == '0') length--;
  memcpy(d.whole, text, whole);
  memcpy(d.fraction, fraction, length);
  return d;
}

static const char *non_finite_word(double value) { return isnan(value) ? "nan" : value < 0 ? "-inf" : "inf"; }

static int integer_word(td_dtype dtype, td_bits bits, int width, char *word) {
  if (dtype == TD_BOOL) return snprintf(word, WORD_BYTES, "%*s", width, bits ? "True" : "False");
  if (dtype == TD_U64) return snprintf(word, WORD_BYTES, "%*" PRIu64, width, bits);
  return snprintf(word, WORD_BYTES, "%*" PRId64, width, td_bits_to_int(dtype, bits));
}

/* From this magnitude on an exponent is shown. The floats that NumPy lacks go with f32. */
static double positional_limit(td_dtype dtype, bool is_scalar) {
  return dtype == TD_F16 ? 1e3 : dtype != TD_F64 ? 1e6 : is_scalar ? 1e16 : 1e8;
}

static void append_scalar(td_text *out, td_dtype dtype, td_bits bits) {
  double value = td_bits_to_double(dtype, bits);
  char word[WORD_BYTES];
  if (!td_dtype_in(dtype, TD_FLOAT)) {
    td_append_bytes(out, word, (size_t)integer_word(dtype, bits, 0, word));
  } else if (!isfinite(value)) {
    td_append(out, "%s", non_finite_word(value));
  } else if (value == 0 || (fabs(value) >= 1e-4 && fabs(value) < positional_limit(dtype, true))) {
    decimal d = shortest(dtype, bits, false, ALL_DIGITS + 4);
    td_append(out, "%s.%s", d.whole, *d.fraction ? d.fraction : "0");
  } else {
    decimal d = shortest(dtype, bits, true, ALL_DIGITS);
    td_append(out, "%s%s%se%+03d", d.whole, *d.fraction ? "." : "", d.fraction, d.exponent);
  }
}

static bool skips_after(const printer *p, int axis, int64_t index) {
  return p->is_summary && index == EDGE_ITEMS - 1 && p->type->shape[axis] > 2 * EDGE_ITEMS;
}

static void each_shown(printer *p, int axis, int64_t element, void (*visit)(printer *, td_bits)) {
  if (axis == p->type->rank) {
    visit(p, bits_at(p, element));
    return;
  }
  int64_t side = p->type->shape[axis];
  for (int64_t n = 0; n < side; n = skips_after(p, axis, n) ? side - EDGE_ITEMS : n + 1)
    each_shown(p, axis + 1, element * side + n, visit);
}

static void widen_range(printer *p, td_bits bits) {
  double magnitude = fabs(td_bits_to_double(p->type->dtype, bits));
  if (!isfinite(magnitude) || magnitude == 0) return;
  p->least = fmin(p->least, magnitude);
  p->most = fmax(p->most, magnitude);
}

static void widen_columns(printer *p, td_bits bits) {
  td_dtype dtype = p->type->dtype;
  double value = td_bits_to_double(dtype, bits);
  char word[WORD_BYTES];
  if (!td_dtype_in(dtype, TD_FLOAT)) {
    p->width = (int)td_larger(p->width, integer_word(dtype, dtype == TD_BOOL ? 0 : bits, 0, word));
  } else if (!isfinite(value)) {
    p->width = (int)td_larger(p->width, (int)strlen(non_finite_word(value)));
  } else {
    decimal d = shortest(dtype, bits, p->is_scientific, PRECISION);
    p->before = (int)td_larger(p->before, (int)strlen(d.whole));
    p->after = (int)td_larger(p->after, (int)strlen(d.fraction));
    if (p->is_scientific) p->exponent = (int)td_larger(p->exponent, abs(d.exponent) < 100 ? 2 : 3);
    p->width = (int)td_larger(p->width, p->before + 1 + p->after + (p->is_scientific ? 2 + p->exponent : 0));
  }
}

static void element_word(const printer *p, td_bits bits, char *word) {
  td_dtype dtype = p->type->dtype;
  double value = td_bits_to_double(dtype, bits);
  if (!td_dtype_in(dtype, TD_FLOAT)) {
    integer_word(dtype, bits, p->width, word);
  } else if (!isfinite(value)) {
    snprintf(word, WORD_BYTES, "%*s", p->width, non_finite_word(value));
  } else if (p->is_scientific) {
    char text[WORD_BYTES];
    snprintf(text, sizeof text, "%.*e", p->after, value);
    const char *exponent = strchr(text, 'e');
    snprintf(word, WORD_BYTES, "%*.*s.%.*se%+0*d", p->before, text[0] == '-' ? 2 : 1, text, p->after,
             exponent - p->after, p->exponent + 1, atoi(exponent + 1));
  } else {
    decimal d = shortest(dtype, bits, false, PRECISION);
    snprintf(word, WORD_BYTES, "%*s.%-*s", p->width - 1 - p->after, d.whole, p->after, d.fraction);
  }
}

static void break_line(printer *p, int breaks, int indent) {
  while (p->out->data[p->out->length - 1] == ' ') p->out->data[--p->out->length] = '\0';
  for (int n = 0; n < breaks; n++) td_append(p->out, "\n");
  p->line_start = p->out->length;
  td_append(p->out, "%*s", indent, "");
}

/* A line keeps room for the brackets that may close it. */
static void append_word(printer *p, const char *word, bool is_first) {
  size_t end = p->out->length - p->line_start + 1 + strlen(word);
  if (!is_first && end > (size_t)(LINE_WIDTH - p->type->rank)) break_line(p, 1, p->type->rank);
  else if (!is_first) td_append(p->out, " ");
  td_append(p->out, "%s", word);
}

static void append_axis(printer *p, int axis, int64_t element) {
  int64_t side = p->type->shape[axis];
  int axes_left = p->type->rank - 1 - axis;
  td_append(p->out, "[");
  for (int64_t n = 0; n < side; n = skips_after(p, axis, n) ? side - EDGE_ITEMS : n + 1) {
    if (axes_left) {
      if (n) break_line(p, axes_left, axis + 1);
      append_axis(p, axis + 1, element * side + n);
      if (!skips_after(p, axis, n)) continue;
      break_line(p, axes_left, axis + 1);
      td_append(p->out, "...");
    } else {
      char word[WORD_BYTES];
      element_word(p, bits_at(p, element * side + n), word);
      append_word(p, word, n == 0);
      if (skips_after(p, axis, n)) append_word(p, "...", false);
    }
  }
  td_append(p->out, "]");
}

void td_append_tile(td_text *out, const td_type *type, const void *elements) {
  printer p = {.out = out, .type = type, .elements = elements, .least = INFINITY, .line_start = out->length};
  if (!type->rank) {
    append_scalar(out, type->dtype, bits_at(&p, 0));
    return;
  }
  p.is_summary = td_type_elements(type) > SUMMARY_THRESHOLD;
  each_shown(&p, 0, 0, widen_range);
  p.is_scientific =
      p.most > 0 && (p.most >= positional_limit(type->dtype, false) || p.least < 1e-4 || p.most / p.least > 1e3);
  each_shown(&p, 0, 0, widen_columns);
  append_axis(&p, 0, 0);
}

void td_append_print(td_text *out, const td_node *print, const void *const *values) {
  const char *text = print->attrs.text;
  for (int n = 0; n < print->arg_count && strstr(text, "{}"); n++) {
    const char *hole = strstr(text, "{}");
    td_append_bytes(out, text, (size_t)(hole - text));
    td_append_tile(out, &print->args[n]->type, values[n]);
    text = hole + 2;
  }
  td_append(out, "%s", text);
}
