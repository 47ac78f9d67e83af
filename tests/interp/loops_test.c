/* Every instruction set that this CPU has, against the scalar definitions. */
#include "core/ir/each_scalar.h"
#include "interp/map.h"
#include "tests/support/test.h"

static const td_scalar_op every_op[] = {
#define TD_SCALAR_FUNCTION(op, function, arity, result, operand, ...) {op, result, operand},
    TD_SCALAR_FUNCTIONS
#undef TD_SCALAR_FUNCTION
};

static td_bits some_element(td_dtype dtype) {
  static const double special[] = {0,     -0.0, 1,    -1,     0.5,     2.5,      31,        64, 65520,
                                   1e-40, 6e-8, 3e38, 0x1p31, -0x1p63, INFINITY, -INFINITY, NAN};
  int kind = (int)test_random_int(dtype == TD_BOOL, 2);
  if (!kind) return test_random() >> (64 - 8 * td_sizes[dtype]);
  return td_bits_from_double(dtype, kind == 1 ? special[test_random() % (sizeof special / sizeof *special)]
                                              : test_random_uniform(-12, 12));
}

static bool is_nan(td_dtype dtype, td_bits bits) { return isnan(td_bits_to_double(dtype, bits)); }

/* The sign and payload of a NaN that arithmetic made are not defined. */
static void check_mapping(const td_mapping *mapping, const char *const *in, const bool *is_uniform, int64_t count) {
  td_scalar_op op = mapping->scalar;
  int size = td_sizes[op.result];
  char *out = test_alloc((size_t)((count + 1) * size));
  td_map_run(mapping, out, in, is_uniform, count, NULL);
  CHECK_BITS(td_load_bits(out + count * size, size), 0);
  for (int64_t n = 0; n < count; n++) {
    td_bits args[TD_MAX_ARITY] = {0}, got = td_load_bits(out + n * size, size);
    for (int arg = 0; arg < mapping->arity; arg++)
      args[arg] = td_load_bits(in[arg] + (is_uniform[arg] ? 0 : n * td_sizes[mapping->operands[arg]]),
                               td_sizes[mapping->operands[arg]]);
    td_bits wanted = td_scalar_eval(op, args);
    bool keeps_nans = op.op == TD_OP_SELECT || op.op == TD_OP_BITCAST || op.op == TD_OP_NEG || op.op == TD_OP_ABS ||
                      (op.op == TD_OP_CAST && op.operand == TD_F32);
    CHECK_MSG(got == wanted || (!keeps_nans && is_nan(op.result, got) && is_nan(op.result, wanted)),
              "%llx, %llx gave %llx, not %llx", (unsigned long long)args[0], (unsigned long long)args[1],
              (unsigned long long)got, (unsigned long long)wanted);
  }
}

TEST(loops, give_the_scalar_definitions_bits) {
  int count = test_is_instrumented() ? 37 : 613;
  for (const td_scalar_op *op = every_op; op < every_op + sizeof every_op / sizeof *every_op; op++)
    for (int set = 0; td_isa_available(set); set++) {
      const td_isa *isa = td_isa_available(set);
      test_note("%s of %s to %s in %s", td_ops[op->op].name, td_dtype_name(op->operand), td_dtype_name(op->result),
                isa->name);
      td_mapping mapping = td_mapping_of(isa, op->op, op->result, op->operand);
      const char *in[TD_MAX_ARITY];
      for (int arg = 0; arg < mapping.arity; arg++) {
        int size = td_sizes[mapping.operands[arg]];
        char *elements = test_alloc((size_t)count * (size_t)size);
        for (int64_t n = 0; n < count; n++)
          td_store_bits(elements + n * size, some_element(mapping.operands[arg]), size);
        in[arg] = elements;
      }
      for (int uniform = -1; uniform < mapping.arity; uniform++)
        check_mapping(&mapping, in, (bool[]){uniform == 0, uniform == 1, uniform == 2}, count);
    }
}

/* Every f16, and the f32 on and around each tie between two of them. */
TEST(loops, convert_f16_as_the_scalar_definitions_do) {
  enum { HALVES = 1 << 16, AROUND = 4 };
  uint16_t *halves = test_alloc(HALVES * sizeof *halves);
  uint32_t *floats = test_alloc(AROUND * HALVES * sizeof *floats);
  for (uint32_t n = 0; n < HALVES; n++) {
    halves[n] = (uint16_t)n;
    float low = td_cast_f16_to_f32((td_f16)n), high = td_cast_f16_to_f32((td_f16)(n + 1));
    uint32_t tie = isfinite(low) && isfinite(high) ? TD_BITS32((low + high) / 2) : TD_BITS32(low) + 0x1000;
    memcpy(&floats[AROUND * n], (uint32_t[]){TD_BITS32(low), tie - 1, tie, tie + 1}, AROUND * sizeof *floats);
  }
  for (int set = 0; td_isa_available(set); set++) {
    test_note("%s", td_isa_available(set)->name);
    td_mapping widen = td_mapping_of(td_isa_available(set), TD_OP_CAST, TD_F32, TD_F16);
    td_mapping narrow = td_mapping_of(td_isa_available(set), TD_OP_CAST, TD_F16, TD_F32);
    check_mapping(&widen, (const char *[]){(char *)halves}, (bool[]){false}, HALVES);
    check_mapping(&narrow, (const char *[]){(char *)floats}, (bool[]){false}, AROUND * HALVES);
  }
}

TEST(loops, pick_what_the_definitions_do) {
  static const td_op ops[] = {TD_OP_MIN, TD_OP_MAX, TD_OP_FMAX};
  static const float rare[] = {0, -0.0f, NAN, INFINITY, -INFINITY};
  for (int trial = 0; trial < 600; trial++) {
    int side = TD_GROUP << trial % 4;
    float row[8 * TD_GROUP], spare[4 * TD_GROUP], got, sign = trial / 4 % 2 ? 1 : -1;
    for (int n = 0; n < side; n++) row[n] = sign * (float)test_random_uniform(1, 9);
    for (int64_t left = test_random_int(0, 3); left; left--)
      row[test_random_int(0, side - 1)] = rare[test_random_int(0, 4)];
    td_scalar_op op = {ops[trial % 3], TD_F32, TD_F32};
    td_bits wanted = td_load_bits((char *)row, 4);
    for (int n = 1; n < side; n++) wanted = td_scalar_eval(op, (td_bits[]){wanted, td_load_bits((char *)&row[n], 4)});
    for (int set = 0; td_isa_available(set); set++) {
      const td_isa *isa = td_isa_available(set);
      (td_fold_loop *[]){isa->fold_min, isa->fold_max, isa->fold_fmax}[trial % 3](&got, row, 1, side, spare);
      if (is_nan(TD_F32, wanted)) CHECK(isnan(got));
      else CHECK_BITS(td_load_bits((char *)&got, 4), wanted);
    }
  }
}
