/* Drawing dots: of each dtype, from windows, registers or scratch, alone or summed over a grid axis or a loop. */
#include "core/ir/rules.h"
#include "tools/fuzz/author.h"

typedef struct product {
  td_dtype dtype, result;
  bool tf32, fast_accum, suits_tensor_cores;
  int batch, m, n, k; /* a batch of 0 is none */
} product;

static td_type matrix(const product *p, td_dtype dtype, int rows, int columns) {
  return p->batch ? (td_type){dtype, 3, {p->batch, rows, columns}} : (td_type){dtype, 2, {rows, columns}};
}

static product draw_product(fuzz_author *a) {
  product p = {.dtype = (td_dtype)PICK(a, TD_F32, TD_F16, TD_F16, TD_F16, TD_BF16, TD_E4M3, TD_E5M2, TD_I8, TD_U8,
                                       TD_F32, TD_F64)};
  p.result = td_dot_dtype(p.dtype);
  p.tf32 = p.dtype == TD_F32 && chance(a, 2);
  p.fast_accum = td_dtype_size(p.dtype) == 1 && chance(a, 3);
  p.suits_tensor_cores = chance(a, 2);
  p.m = p.suits_tensor_cores ? PICK(a, 64, 16, 128, 8, 32, 192) : PICK(a, 2, 1, 5, 16, 17, 40, 65);
  p.n = p.suits_tensor_cores ? PICK(a, 16, 8, 64, 128, 32, 176) : PICK(a, 2, 1, 3, 8, 20, 33, 72);
  p.k =
      p.suits_tensor_cores ? PICK(a, 32, 64, 128, 256 / td_dtype_size(p.dtype)) : PICK(a, 2, 1, 7, 16, 20, 48, 70, 150);
  if (p.m * p.n <= 64 * 64 && chance(a, 6)) p.batch = 1 + draw(a, 3);
  return p;
}

/* An operand as it is stored, and whether the dot takes its transpose. */
typedef struct operand {
  td_type stored;
  bool is_transposed;
  int summed; /* the stored axis */
} operand;

static operand draw_operand(fuzz_author *a, const product *p, bool is_right) {
  int kept = is_right ? p->n : p->m;
  bool sums_along_rows = !chance(a, 3);
  operand o = {.is_transposed = sums_along_rows == is_right};
  o.stored = sums_along_rows ? matrix(p, p->dtype, kept, p->k) : matrix(p, p->dtype, p->k, kept);
  o.summed = o.stored.rank - 2 + sums_along_rows;
  return o;
}

static void state_transforms(fuzz_author *a, const operand *o, td_spec *spec) {
  int last = o->stored.rank - 1, size = td_dtype_size(o->stored.dtype), width = PICK(a, 0, 0, 32, 64, 128);
  if (!width || o->stored.shape[last - 1] % 8 || o->stored.shape[last] * size % width ||
      (size != 2 && o->summed != last))
    return;
  spec->transforms[0] = td_tile(8, width / size);
  spec->transforms[1] = td_swizzle(width);
}

/* A value that may come straight from a block with other transforms passes through an op, or the dot would refuse it.
 */
static td_val computed(fuzz_author *a, td_val x) { return a->has_odd_transforms ? td_neg(x) : x; }

static td_val operand_value(fuzz_author *a, const operand *o) {
  td_spec spec = {.size = sizeof spec};
  int source = draw(a, 6);
  td_val x;
  if (source < 3 && fuzz_can_declare(a)) {
    state_transforms(a, o, &spec);
    x = td_load(fuzz_window(a, false, &o->stored, &spec));
    a->has_odd_transforms |= spec.transforms[0].kind != TD_TRANSFORM_NONE;
  } else if (source == 3 && (a->depth || !a->has_reduction)) {
    spec.block = fuzz_dims(&o->stored);
    state_transforms(a, o, &spec);
    td_ref staged = td_trace_scratch(a->b, HERE, NEW_NAME(a, "tmp"), o->stored.dtype, &spec);
    td_store(staged, fuzz_load(a, &o->stored));
    x = td_load(staged);
  } else {
    x = computed(a, source == 4 && a->value_count ? fuzz_conform(fuzz_pick(a), &o->stored) : fuzz_load(a, &o->stored));
  }
  return o->is_transposed ? td_transpose(x) : x;
}

/* As in a GEMM that slices whole arrays. */
static td_val summed_in_loop(fuzz_author *a, const product *p, const operand *sides, const td_type *result) {
  int steps = 1 + draw(a, 6);
  td_ref strips[2], total = td_var(a->b, NEW_NAME(a, "acc"), td_full(a->b, p->result, fuzz_dims(result), 0));
  fuzz_matrix matrices[2] = {0};
  for (int i = 0; i < 2; i++) {
    if (p->batch || chance(a, 3)) strips[i] = fuzz_strip(a, &sides[i].stored, sides[i].summed, steps);
    else matrices[i] = fuzz_whole_matrix(a, &sides[i].stored, sides[i].summed, steps);
  }
  td_val end = chance(a, 2) ? fuzz_index(a, steps + 1) : td_number(steps);
  /* As in attention: the left operand is the same in each step, and the product is the next one's operand. */
  td_ref steady = chance(a, 3) ? td_var(a->b, NEW_NAME(a, "tmp"), operand_value(a, &sides[0])) : (td_ref){0};
  td_type square = matrix(p, p->dtype, p->n, p->n);
  td_val third = p->n <= 128 && chance(a, 3) ? computed(a, fuzz_load(a, &square)) : (td_val){0};
  TD_FOR(a->b, step, 0, end) {
    td_val x[2];
    for (int i = 0; i < 2; i++) {
      x[i] = matrices[i].tile.rank ? fuzz_matrix_at(a, &matrices[i], step)
                                   : td_load(fuzz_strip_at(strips[i], &sides[i].stored, sides[i].summed, step));
      if (sides[i].is_transposed) x[i] = td_transpose(x[i]);
    }
    if (steady.builder) x[0] = td_load(steady);
    if (third.kind) x[0] = td_cast(td_dot(x[0], x[1], .tf32 = p->tf32), p->dtype), x[1] = third;
    td_store(total, td_dot(x[0], x[1], .acc = td_load(total), .tf32 = p->tf32, .fast_accum = p->fast_accum));
  }
  return td_load(total);
}

/* As in a GEMM with a grid axis for K. */
static void sum_over_grid(fuzz_author *a, const product *p, td_val x, td_val y, const td_type *result) {
  td_ref total = td_scratch(a->b, NEW_NAME(a, "acc"), p->result, .block = fuzz_dims(result),
                            .combine = a->has_reduction ? "add" : NULL);
  td_type stored = td_with_dtype(*result, chance(a, 2) ? p->dtype : p->result);
  td_ref out = fuzz_window(a, true, &stored, &(td_spec){0});
  TD_WHEN(fuzz_at_end(a, false)) td_store(total, 0);
  td_store(total, td_dot(x, y, .acc = td_load(total), .tf32 = p->tf32, .fast_accum = p->fast_accum));
  TD_WHEN(fuzz_at_end(a, true)) td_store(out, td_cast(td_load(total), stored.dtype));
}

void fuzz_dot(fuzz_author *a) {
  product p = draw_product(a);
  td_val left = {0};
  if (a->value_count && chance(a, 3)) {
    /* As in attention, where one dot's result is the next one's operand. */
    td_val earlier = fuzz_pick(a);
    td_type type = fuzz_type_of(earlier);
    if (type.rank == 2 && type.shape[0] <= 128 && type.shape[1] <= 256) {
      p = (product){p.dtype, p.result,      p.tf32, p.fast_accum, p.suits_tensor_cores,
                    0,       type.shape[0], p.n,    type.shape[1]};
      left = computed(a, td_cast(earlier, p.dtype));
    }
  }
  operand sides[2];
  for (int i = 0; i < 2; i++) sides[i] = draw_operand(a, &p, i);
  td_type result = matrix(&p, p.result, p.m, p.n);
  int use = fuzz_can_declare(a) ? draw(a, 4) : draw(a, 2);
  if (use == 2 && !left.kind) {
    fuzz_push(a, summed_in_loop(a, &p, sides, &result));
    return;
  }
  if (!left.kind) left = operand_value(a, &sides[0]);
  td_val right = operand_value(a, &sides[1]);
  if (use == 3) sum_over_grid(a, &p, left, right, &result);
  else
    fuzz_push(a, td_dot(left, right, .acc = use == 1 ? fuzz_partner(a, &result) : (td_val){0}, .tf32 = p.tf32,
                        .fast_accum = p.fast_accum));
}
