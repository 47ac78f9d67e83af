#include "opencl/matrix.h"

/* A lane holds one column of the sums, one of b, and a few neighbours along k from each of a's 8 rows. */
/* clang-format off */
#define ROWS {0, 0}, {0, 1}, {0, 2}
#define COLUMNS {{1, 0}, {1, 1}, {1, 2}, {1, 3}}
static const td_fragment sums = {COLUMNS, 3, {ROWS}};
static const td_fragment b16 = {COLUMNS, 4, {ROWS, {0, 3}}};
static const td_fragment b8 = {COLUMNS, 5, {ROWS, {0, 3}, {0, 4}}};
static const td_fragment a16_in_16 = {COLUMNS, 3, {ROWS}};
static const td_fragment a16_in_8 = {{{1, 1}, {1, 2}, {1, 3}}, 4, {{1, 0}, ROWS}};
static const td_fragment a8_in_16 = {{{1, 1}, {1, 2}, {1, 3}, {1, 4}}, 4, {{1, 0}, ROWS}};
static const td_fragment a8_in_8 = {{{1, 2}, {1, 3}, {1, 4}}, 5, {{1, 0}, {1, 1}, ROWS}};
/* clang-format on */

enum { B_WORDS = 8 };

static void write_words(td_text *out, const char *before, int first, int count) {
  for (int i = 0; i < count; i++) td_append(out, "%s%sw%d", i ? ", " : "", before, first + i);
}

static void define(td_text *out, const char *function, const td_matrix_form *form) {
  const td_matrix_unit *unit = form->unit;
  const char *operand = td_dtype_name(unit->operand), *sum = unit->accumulator == TD_F32 ? "float" : "int";
  const char *sign = unit->operand == TD_U8 ? "u" : "", *row = unit->n == 16 ? "short" : "int";
  const char *built_in = td_arena_format(out->arena, "intel_sub_group_%s_%s_matrix_mad_k%d", operand, operand, unit->k);
  int a_words = unit->n == 16 ? 4 : 8;
  /* Some compilers know the instruction but do not declare it. */
  td_append(out, "#ifndef %s\n%s8 __attribute__((overloadable)) %s(%s%s8, %sint8, %s8);\n#endif\n", built_in, sum,
            built_in, sign, row, sign, sum);
  td_append(out, "TD_FN void %s(%s *d, ", function, sum);
  write_words(out, "uint ", 0, a_words + B_WORDS);
  td_append(out, ") {\n  vstore8(%s(as_%s%s8((uint%d)(", built_in, sign, row, a_words);
  write_words(out, "", 0, a_words);
  td_append(out, ")), as_%sint8((uint8)(", sign);
  write_words(out, "", a_words, B_WORDS);
  td_append(out, ")), vload8(0, d)), 0, d);\n}\n");
}

#define UNIT(type, sum, bits, lanes, order)                                                                           \
  {                                                                                                                   \
    .operand_bytes_per_clock = 2048, .name = "Intel's XMX unit", .operand = (type), .accumulator = (sum), .m = 8,     \
    .n = (lanes), .k = 256 / (bits), .thread_bits = (lanes) == 16 ? 4 : 3, .a = &a##bits##_in_##lanes, .b = &b##bits, \
    .c = &sums, .rounding = (order), .define = define                                                                 \
  }
#define UNITS(lanes)                                                                                         \
  UNIT(TD_F16, TD_F32, 16, lanes, TD_UNIT_UNMEASURED), UNIT(TD_BF16, TD_F32, 16, lanes, TD_UNIT_UNMEASURED), \
      UNIT(TD_I8, TD_I32, 8, lanes, TD_UNIT_FMA), UNIT(TD_U8, TD_I32, 8, lanes, TD_UNIT_FMA)

const td_matrix_unit td_intel_units_8[] = {UNITS(8), {0}};
const td_matrix_unit td_intel_units_16[] = {UNITS(16), {0}};
