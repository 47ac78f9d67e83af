#include "cuda/matrix.h"

#include "core/base/integer.h"
#include "core/ir/storage.h"

/* mma.sync uses a fragment's first five thread bits. wgmma stacks four warps along the rows with the other two. */
/* clang-format off */
#define ROWS {0, 0}, {0, 1}, {0, 2}, {0, 4}, {0, 5}
#define COLUMNS {1, 0}, {1, 1}, {1, 2}
static const td_fragment sums = {{{1, 1}, {1, 2}, ROWS}, 2, {{1, 0}, {0, 3}}};
static const td_fragment a32 = {{{1, 0}, {1, 1}, ROWS}, 2, {{0, 3}, {1, 2}}};
static const td_fragment a16 = {{{1, 1}, {1, 2}, ROWS}, 3, {{1, 0}, {0, 3}, {1, 3}}};
static const td_fragment a8 = {{{1, 2}, {1, 3}, ROWS}, 4, {{1, 0}, {1, 1}, {0, 3}, {1, 4}}};
static const td_fragment b32 = {{{0, 0}, {0, 1}, COLUMNS}, 1, {{0, 2}}};
static const td_fragment b16 = {{{0, 1}, {0, 2}, COLUMNS}, 2, {{0, 0}, {0, 3}}};
static const td_fragment b8 = {{{0, 2}, {0, 3}, COLUMNS}, 3, {{0, 0}, {0, 1}, {0, 4}}};
/* clang-format on */

enum { A_WORDS = 4, B_WORDS = 2 };

static const char *ptx_type(td_dtype dtype) {
  return dtype == TD_F32 ? "tf32" : dtype == TD_I8 ? "s8" : td_dtype_name(dtype);
}

static bool sums_integers(const td_matrix_form *form) { return form->unit->accumulator == TD_I32; }

/* Writes a run of numbers, each between two texts, eight to a line. */
static void write_list(td_text *out, const char *before, const char *after, int first, int count,
                       const char *line_break) {
  for (int i = 0; i < count; i++)
    td_append(out, "%s%s%s%d%s", i ? ", " : "", i && i % 8 == 0 ? line_break : "", before, first + i, after);
}

static void write_registers(td_text *out, int first, int count) {
  td_append(out, "{");
  write_list(out, "%", "", first, count, "\"\n    \"");
  td_append(out, "}");
}

static void write_outputs(td_text *out, const td_matrix_form *form) {
  td_append(out, "\n    : ");
  write_list(out, sums_integers(form) ? "\"+r\"(d[" : "\"+f\"(d[", "])", 0, form->columns / 2, "\n      ");
  td_append(out, "\n    : ");
}

static void define_mma(td_text *out, const char *function, const td_matrix_form *form) {
  const char *operand = ptx_type(form->unit->operand), *sum = sums_integers(form) ? "s32" : "f32";
  td_append(out, "TD_FN void %s(td_%s *d, ", function, td_dtype_name(form->unit->accumulator));
  write_list(out, "td_u32 w", "", 0, A_WORDS + B_WORDS, "");
  td_append(out, ") {\n  asm(\"mma.sync.aligned.m16n8k%d.row.col.%s.%s.%s.%s \"\n", form->unit->k, sum, operand,
            operand, sum);
  td_append(out, "    \"{%%0, %%1, %%2, %%3}, {%%4, %%5, %%6, %%7}, {%%8, %%9}, {%%0, %%1, %%2, %%3};\"");
  write_outputs(out, form);
  write_list(out, "\"r\"(w", ")", 0, A_WORDS + B_WORDS, "");
  td_append(out, ");\n}\n");
}

/* A descriptor holds an address, the distance between panels, that between groups of 8 rows, and the swizzle. */
static void write_descriptor(td_text *out, char name, const td_shared_operand *operand) {
  uint64_t panels = operand->transposed ? (uint64_t)operand->panel_bytes >> 4 : 1;
  uint64_t groups = (uint64_t)(TD_SWIZZLE_ROWS * operand->swizzle) >> 4,
           mode = (uint64_t)(8 - td_log2_up(operand->swizzle));
  td_append(out, "\"l\"(0x%llxull << 32 | ((shared_address(%c) & 0x3ffff) >> 4) + 0x%llxu + %c_skip)",
            (unsigned long long)(mode << 30 | groups), name, (unsigned long long)(panels & 0x3fff) << 16, name);
}

/* Its descriptors are in the registers a and b, and whether it adds is in p. */
static void write_wgmma(td_text *out, const td_matrix_form *form, int step) {
  const td_matrix_unit *unit = form->unit;
  const char *operand = ptx_type(unit->operand);
  td_append(out, "\n    \"wgmma.mma_async.sync.aligned.m64n%dk%d.%s.%s.%s \"\n    \"", form->columns, unit->k,
            sums_integers(form) ? "s32" : "f32", operand, operand);
  write_registers(out, 0, form->columns / 2);
  td_append(out, form->a.swizzle ? ", a" : ", ");
  if (!form->a.swizzle) write_registers(out, form->columns / 2 + step * A_WORDS, A_WORDS);
  td_append(out, ", b, p%s", sums_integers(form) ? "" : ", 1, 1");
  if (unit->reads_transposed && form->a.swizzle) td_append(out, ", %d", form->a.transposed);
  if (unit->reads_transposed) td_append(out, ", %d", form->b.transposed);
  td_append(out, ";\"");
}

static void define_wgmma(td_text *out, const char *function, const td_matrix_form *form) {
  bool a_is_shared = form->a.swizzle;
  int words = form->steps * A_WORDS, sums_end = form->columns / 2, a_end = sums_end + (a_is_shared ? 1 : words);
  td_append(out, "TD_FN void %s(td_%s *d, ", function, td_dtype_name(form->unit->accumulator));
  if (a_is_shared) td_append(out, "const char *a, int a_skip");
  else write_list(out, "td_u32 w", "", 0, words, "");
  td_append(out, ", const char *b, int b_skip, int adds) {\n");
  td_append(out, "  asm volatile(\"{.reg .pred p; .reg .b64 a, b; setp.ne.b32 p, %%%d, 0; mov.b64 b, %%%d;", a_end + 1,
            a_end);
  if (a_is_shared) td_append(out, " mov.b64 a, %%%d;", sums_end);
  td_append(out, "\"");
  for (int step = 0; step < form->steps; step++) {
    if (step) td_append(out, "\n    \"setp.eq.b32 p, 0, 0; add.u64 b, b, %d;\"", form->b.step_bytes >> 4);
    if (step && a_is_shared) td_append(out, " \"add.u64 a, a, %d;\"", form->a.step_bytes >> 4);
    write_wgmma(out, form, step);
  }
  td_append(out, " \"}\"");
  write_outputs(out, form);
  if (a_is_shared) write_descriptor(out, 'a', &form->a);
  else write_list(out, "\"r\"(w", ")", 0, words, "");
  td_append(out, ",\n      ");
  write_descriptor(out, 'b', &form->b);
  td_append(out, ", \"r\"(adds));\n}\n");
}

#define MMA(type, sum, bits, order)                                                                                    \
  {                                                                                                                    \
    .name = "mma.sync", .operand = (type), .accumulator = (sum), .m = 16, .n = 8, .k = 256 / (bits), .thread_bits = 5, \
    .operand_bytes_per_clock = 2048, .a = &a##bits, .b = &b##bits, .c = &sums, .rounding = (order),                    \
    .define = define_mma                                                                                               \
  }
#define WGMMA(type, sum, bits, order, least_rows)                                                                      \
  {                                                                                                                    \
    .name = "wgmma", .operand = (type), .accumulator = (sum), .m = 64, .n = 8, .k = 256 / (bits), .thread_bits = 7,    \
    .operand_bytes_per_clock = 4096, .min_rows = (least_rows), .reads_shared = true, .reads_transposed = (bits) == 16, \
    .column_multiple = (sum) == TD_I32 ? 16 : 8, .max_columns = 256, .a = &a##bits, .b = &b##bits, .c = &sums,         \
    .rounding = (order), .define = define_wgmma                                                                        \
  }
#define INTEGER_MMA MMA(TD_I8, TD_I32, 8, TD_UNIT_FMA), MMA(TD_U8, TD_I32, 8, TD_UNIT_FMA)
#define FP8_MMA(order) MMA(TD_E4M3, TD_F32, 8, order), MMA(TD_E5M2, TD_F32, 8, order)
#define WIDE_MMA(order) MMA(TD_F16, TD_F32, 16, order), MMA(TD_BF16, TD_F32, 16, order), MMA(TD_F32, TD_F32, 32, order)

/* Under half of wgmma's rows, mma.sync wastes less. But it rounds fp8 in another way, so fp8 keeps to wgmma. */
const td_matrix_unit td_hopper_units[] = {WGMMA(TD_F16, TD_F32, 16, TD_UNIT_HOPPER, 33),
                                          WGMMA(TD_BF16, TD_F32, 16, TD_UNIT_HOPPER, 33),
                                          WGMMA(TD_F32, TD_F32, 32, TD_UNIT_HOPPER, 33),
                                          WGMMA(TD_I8, TD_I32, 8, TD_UNIT_FMA, 33),
                                          WGMMA(TD_U8, TD_I32, 8, TD_UNIT_FMA, 33),
                                          WGMMA(TD_E4M3, TD_F32, 8, TD_UNIT_HOPPER, 1),
                                          WGMMA(TD_E5M2, TD_F32, 8, TD_UNIT_HOPPER, 1),
                                          WIDE_MMA(TD_UNIT_HOPPER),
                                          INTEGER_MMA,
                                          FP8_MMA(TD_UNIT_FP8_AS_F16),
                                          {0}};
const td_matrix_unit td_ampere_units[] = {WIDE_MMA(TD_UNIT_AMPERE), INTEGER_MMA, {0}};
const td_matrix_unit td_ada_units[] = {WIDE_MMA(TD_UNIT_AMPERE), INTEGER_MMA, FP8_MMA(TD_UNIT_AMPERE), {0}};
const td_matrix_unit td_sm_100_units[] = {WIDE_MMA(TD_UNIT_BLACKWELL), INTEGER_MMA, FP8_MMA(TD_UNIT_FP8_AS_F16), {0}};
const td_matrix_unit td_sm_120_units[] = {WIDE_MMA(TD_UNIT_BLACKWELL), INTEGER_MMA, FP8_MMA(TD_UNIT_BLACKWELL), {0}};
