#include "interp/map.h"

#include <stdalign.h>

#include "core/base/integer.h"
#include "interp/rows.h"

static bool is_narrow_float(td_dtype dtype) { return td_dtype_in(dtype, TD_DTYPE_RANGE(TD_E4M3, TD_BF16)); }

/* Whether the op's definition on a narrow float is the f32 one, rounded once. */
static bool computes_in_f32(td_op op) {
  switch (op) {
  case TD_OP_FMA:
  case TD_OP_NEG:
  case TD_OP_ABS:
  case TD_OP_COPYSIGN:
  case TD_OP_SELECT:
  case TD_OP_CAST:
  case TD_OP_BITCAST: return false;
  default: return true;
  }
}

td_mapping td_mapping_of(const td_isa *isa, td_op op, td_dtype result, td_dtype operand) {
  td_mapping mapping = {.scalar = {op, result, operand},
                        .function = td_scalar_function((td_scalar_op){op, result, operand}),
                        .arity = td_ops[op].arity,
                        .operands = {op == TD_OP_SELECT ? TD_BOOL : operand, operand, operand}};
  if (op == TD_OP_SELECT) {
    static const td_dtype of_size[] = {[1] = TD_U8, [2] = TD_U16, [4] = TD_U32, [8] = TD_U64};
    result = operand = of_size[td_sizes[operand]];
  }
  mapping.loop = isa->find_loop(op, result, operand);
  if (!mapping.loop && is_narrow_float(operand) && computes_in_f32(op)) {
    mapping.loop = isa->find_loop(op, result == operand ? TD_F32 : result, TD_F32);
    mapping.widen = isa->find_loop(TD_OP_CAST, TD_F32, operand);
    if (result == operand) mapping.narrow = isa->find_loop(TD_OP_CAST, operand, TD_F32);
  }
  return mapping;
}

static void map_widened(const td_mapping *mapping, char *out, const td_loop_operand *in, int64_t groups,
                        td_upcoming *upcoming) {
  enum { BATCH = 16, WIDE_ADVANCE = TD_GROUP * sizeof(float) };
  alignas(64) float wide[TD_MAX_ARITY][BATCH * TD_GROUP], result[BATCH * TD_GROUP];
  td_loop_operand operands[TD_MAX_ARITY];
  for (int n = 0; n < mapping->arity; n++) {
    operands[n] = (td_loop_operand){(char *)wide[n], in[n].advance ? WIDE_ADVANCE : 0};
    if (!in[n].advance) td_run_loop(mapping->widen, wide[n], &in[n], 1, NULL);
  }
  for (int64_t done = 0; done < groups; done += BATCH) {
    int64_t batch = td_smaller(BATCH, groups - done);
    char *to = out + done * TD_GROUP * td_sizes[mapping->scalar.result];
    for (int n = 0; n < mapping->arity; n++)
      if (in[n].advance)
        td_run_loop(mapping->widen, wide[n], &(td_loop_operand){in[n].data + done * in[n].advance, in[n].advance},
                    batch, NULL);
    td_run_loop(mapping->loop, mapping->narrow ? (void *)result : to, operands, batch, upcoming);
    if (mapping->narrow)
      td_run_loop(mapping->narrow, to, &(td_loop_operand){(char *)result, WIDE_ADVANCE}, batch, NULL);
  }
}

static inline void map_groups(const td_mapping *mapping, char *out, const td_loop_operand *in, int64_t groups,
                              td_upcoming *upcoming) {
  if (mapping->widen) map_widened(mapping, out, in, groups, upcoming);
  else td_run_loop(mapping->loop, out, in, groups, upcoming);
}

static void map_each(const td_mapping *mapping, char *out, const char *const *in, const bool *is_uniform,
                     int64_t count) {
  int out_size = td_sizes[mapping->scalar.result];
  for (int64_t at = 0; at < count; at++) {
    td_bits args[TD_MAX_ARITY];
    for (int n = 0; n < mapping->arity; n++) {
      int size = td_sizes[mapping->operands[n]];
      args[n] = td_load_bits(in[n] + (is_uniform[n] ? 0 : at * size), size);
    }
    td_store_bits(out + at * out_size, mapping->function(args), out_size);
  }
}

void td_map_run(const td_mapping *mapping, char *out, const char *const *in, const bool *is_uniform, int64_t count,
                td_upcoming *upcoming) {
  if (!mapping->loop || count <= 2) {
    map_each(mapping, out, in, is_uniform, count);
    return;
  }
  alignas(64) char group[TD_MAX_ARITY + 1][TD_GROUP * sizeof(td_bits)];
  td_loop_operand operands[TD_MAX_ARITY];
  for (int n = 0; n < mapping->arity; n++) {
    int size = td_sizes[mapping->operands[n]];
    if (is_uniform[n]) td_fill(group[n], in[n], size, TD_GROUP);
    operands[n] = is_uniform[n] ? (td_loop_operand){group[n], 0} : (td_loop_operand){in[n], TD_GROUP * size};
  }
  int64_t groups = count / TD_GROUP, rest = count % TD_GROUP;
  if (groups) map_groups(mapping, out, operands, groups, upcoming);
  if (!rest) return;

  for (int n = 0; n < mapping->arity; n++) {
    if (is_uniform[n]) continue;
    memset(group[n], 0, (size_t)operands[n].advance);
    memcpy(group[n], in[n] + groups * operands[n].advance, (size_t)(rest * td_sizes[mapping->operands[n]]));
    operands[n].data = group[n];
  }
  int out_size = td_sizes[mapping->scalar.result];
  map_groups(mapping, group[TD_MAX_ARITY], operands, 1, NULL);
  memcpy(out + groups * TD_GROUP * out_size, group[TD_MAX_ARITY], (size_t)(rest * out_size));
}

/* For shorter rows, starting a loop costs more than copying them together first. */
enum { LONG_ROW = 128 };

/* Rows of whole groups need nothing between the walk and the loop. */
static void map_rows_of_groups(const td_mapping *mapping, td_row_walk *walk, const bool *is_uniform) {
  alignas(64) char group[TD_MAX_ARITY][TD_GROUP * sizeof(td_bits)];
  const char *spread[TD_MAX_ARITY] = {NULL};
  td_loop_operand operands[TD_MAX_ARITY];
  for (int n = 0; n < mapping->arity; n++)
    operands[n] = (td_loop_operand){group[n], TD_GROUP * walk->strides[n + 1][0]};
  int held = TD_HOLDS_OPERAND(mapping->scalar.op, mapping->scalar.operand) ? !is_uniform[0] : -1;
  /* The second axis has a loop of its own, since a step of the walk costs as much as a short row. */
  int64_t rows = walk->rank > 1 ? walk->sides[1] : 1, groups = walk->sides[0] / TD_GROUP, steps[TD_MAX_ARITY + 1];
  for (int n = 0; n <= mapping->arity; n++) steps[n] = walk->rank > 1 ? walk->strides[n][1] : 0;
  walk->sides[1] = 1;
  td_fetch idle = {.at = {(uintptr_t)operands, (uintptr_t)operands}};
  do {
    for (int64_t row = 0; row < rows; row++) {
      for (int n = 0; n < mapping->arity; n++) {
        const char *from = walk->row[n + 1] + row * steps[n + 1];
        if (!is_uniform[n] || n == held) operands[n].data = from;
        else if (from != spread[n]) td_fill(group[n], spread[n] = from, td_sizes[mapping->operands[n]], TD_GROUP);
      }
      mapping->loop(walk->row[0] + row * steps[0], operands, groups, &idle);
    }
  } while (td_next_row(walk));
}

/* Returns false, with nothing done, unless every tile has long rows with no gaps. */
static bool map_rows(const td_mapping *mapping, const td_type *type, const td_tile_view *out,
                     const td_tile_view *const *in) {
  const td_tile_view *tiles[TD_MAX_ARITY + 1] = {out};
  for (int n = 0; n < mapping->arity; n++) tiles[n + 1] = in[n];
  td_row_walk walk;
  td_start_walk(&walk, type, tiles, mapping->arity + 1);
  bool is_of_groups = mapping->loop && !mapping->widen && walk.sides[0] % TD_GROUP == 0;
  int64_t shortest = is_of_groups ? 2 * TD_GROUP : mapping->widen ? 4 * LONG_ROW : LONG_ROW;
  if (walk.sides[0] < shortest || walk.strides[0][0] != td_sizes[type->dtype]) return false;
  bool is_uniform[TD_MAX_ARITY];
  for (int n = 0; n < mapping->arity; n++) {
    is_uniform[n] = walk.strides[n + 1][0] == 0;
    if (!is_uniform[n] && walk.strides[n + 1][0] != td_sizes[mapping->operands[n]]) return false;
  }
  if (is_of_groups) map_rows_of_groups(mapping, &walk, is_uniform);
  else do
      td_map_run(mapping, walk.row[0], (const char *const *)&walk.row[1], is_uniform, walk.sides[0], NULL);
    while (td_next_row(&walk));
  return true;
}

void td_map(const td_mapping *mapping, const td_type *type, const td_tile_view *out, const td_tile_view *const *in,
            char *spare, td_upcoming *upcoming) {
  bool is_flat = out->form == TD_DENSE;
  for (int n = 0; n < mapping->arity; n++) is_flat &= in[n]->form != TD_STRIDED;
  if (!is_flat && map_rows(mapping, type, out, in)) return;

  int64_t count = td_type_elements(type);
  const char *data[TD_MAX_ARITY];
  bool is_uniform[TD_MAX_ARITY];
  for (int n = 0; n < mapping->arity; n++) {
    is_uniform[n] = in[n]->form == TD_UNIFORM;
    data[n] = in[n]->data;
    if (in[n]->form != TD_STRIDED) continue;
    td_type operand = td_with_dtype(*type, mapping->operands[n]);
    data[n] = td_elements(&operand, in[n], spare + (n + 1) * count * (int64_t)sizeof(td_bits));
  }
  td_map_run(mapping, out->form == TD_DENSE ? out->data : spare, data, is_uniform, count, upcoming);
  if (out->form == TD_DENSE) return;
  td_tile_view result = td_dense_tile(spare, type);
  td_copy_tile(type, out, &result);
}
