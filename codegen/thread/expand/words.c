/* Packing elements into the words and vectors that memory and tensor cores take. */
#include "codegen/thread/expand/expand.h"

td_type td_packed_type(td_dtype dtype, int count) {
  int bytes = count * td_dtype_size(dtype);
  if (count == 1) return td_scalar_type(dtype);
  return bytes <= TD_WORD_BYTES ? td_scalar_type(td_unsigned_of(bytes)) : (td_type){TD_U32, 1, {bytes / TD_WORD_BYTES}};
}

/* The value that these are all the parts of, in order; or NULL. */
static td_node *whole_of(td_node *const *parts, int count, const td_type *type) {
  for (int i = 0; i < count; i++)
    if (parts[i]->op != TD_OP_PART || parts[i]->attrs.part != i || parts[i]->args[0] != parts[0]->args[0]) return NULL;
  td_node *whole = parts[0]->args[0];
  return whole->type.dtype == type->dtype && td_same_shape(&whole->type, type) ? whole : NULL;
}

static bool is_rounded_f32(const td_node *node) {
  return node->op == TD_OP_CAST && node->args[0]->type.dtype == TD_F32;
}

static td_node *pack_word(td_compiler *c, td_node *const *elements, int count) {
  td_dtype dtype = elements[0]->type.dtype;
  if (count == 1) return td_as_unsigned(c->ir, elements[0]);
  td_type type = td_packed_type(dtype, count);
  td_node *whole = whole_of(elements, count, &type);
  if (whole) return whole;

  td_instruction pair = dtype == TD_F16 ? TD_DO_PAIR_F16 : TD_DO_PAIR_BF16;
  if ((dtype == TD_F16 || dtype == TD_BF16) && td_target_has(c->target, pair) && is_rounded_f32(elements[0]) &&
      is_rounded_f32(elements[1]))
    return td_compute(c->ir, pair, type.dtype, TD_NODES(elements[0]->args[0], elements[1]->args[0]));
  td_bits bits = 0;
  for (int i = 0; i < count; i++) {
    if (elements[i]->op != TD_OP_CONST) return td_make(c->ir, TD_OP_JOIN, type, count, elements);
    bits |= elements[i]->attrs.bits << 8 * td_dtype_size(dtype) * i;
  }
  return td_make_constant(c->ir, type.dtype, bits);
}

static td_node *half_of(td_ir *ir, td_node *wide, int half) {
  return cast(ir, with(ir, TD_OP_SHR, td_as_unsigned(ir, wide), (int64_t)32 * half), TD_U32);
}

td_node *td_pack(td_compiler *c, td_node *const *elements, int count) {
  if (count == 1) return elements[0];
  td_type type = td_packed_type(elements[0]->type.dtype, count);
  if (type.rank == 0) return pack_word(c, elements, count);
  td_node *words[TD_VECTOR_BYTES / TD_WORD_BYTES];
  int per_word = count / type.shape[0];
  for (int i = 0; i < type.shape[0]; i++)
    words[i] =
        per_word ? pack_word(c, elements + (ptrdiff_t)i * per_word, per_word) : half_of(c->ir, elements[i / 2], i % 2);
  td_node *whole = whole_of(words, type.shape[0], &type);
  return whole ? whole : td_make(c->ir, TD_OP_JOIN, type, type.shape[0], words);
}

static td_node *make_part(td_ir *ir, td_node *whole, td_dtype dtype, int number) {
  if (whole->op == TD_OP_JOIN && whole->type.rank) return whole->args[number];
  td_node *part = td_make(ir, TD_OP_PART, td_scalar_type(dtype), 1, &whole);
  part->attrs.part = number;
  return part;
}

static void unpack_word(td_ir *ir, td_node *word, td_dtype dtype, int count, td_node **elements) {
  for (int i = 0; i < count; i++)
    elements[i] = count == 1 ? td_from_unsigned(ir, word, dtype) : make_part(ir, word, dtype, i);
}

void td_unpack(td_ir *ir, td_node *packed, td_dtype dtype, int count, td_node **elements) {
  if (count == 1) {
    elements[0] = packed;
  } else if (packed->type.rank == 0) {
    unpack_word(ir, packed, dtype, count, elements);
  } else if (td_dtype_size(dtype) > TD_WORD_BYTES) {
    for (int i = 0; i < count; i++) {
      td_node *low = cast(ir, make_part(ir, packed, TD_U32, 2 * i), TD_U64);
      td_node *high = with(ir, TD_OP_SHL, cast(ir, make_part(ir, packed, TD_U32, 2 * i + 1), TD_U64), 32);
      elements[i] = td_from_unsigned(ir, td_make_binary(ir, TD_OP_OR, low, high), dtype);
    }
  } else {
    int per_word = count / packed->type.shape[0];
    for (int i = 0; i < packed->type.shape[0]; i++)
      unpack_word(ir, make_part(ir, packed, TD_U32, i), dtype, per_word, elements + (ptrdiff_t)i * per_word);
  }
}

static td_node *get_register(td_ir *ir, td_node *var, int64_t number) {
  td_node *get = td_make(ir, TD_OP_GET, td_scalar_type(var->type.dtype), 1, &var);
  get->attrs.register_number = (int32_t)td_smaller(number, td_type_elements(&var->type) - 1);
  return get;
}

td_node *td_get_vector(td_compiler *c, td_node *var, int vector, int width) {
  td_node *elements[TD_VECTOR_BYTES];
  for (int i = 0; i < width; i++) elements[i] = get_register(c->ir, var, vector * width + i);
  return td_pack(c, elements, width);
}

void td_combine_vector(td_compiler *c, td_node *var, int vector, int width, td_op combine, td_node *packed) {
  td_ir *ir = c->ir;
  td_node *elements[TD_VECTOR_BYTES];
  td_unpack(ir, packed, var->type.dtype, width, elements);
  for (int i = 0, number = vector * width; i < width && number < td_type_elements(&var->type); i++, number++) {
    td_node *value = combine ? td_make_binary(ir, combine, get_register(ir, var, number), elements[i]) : elements[i];
    td_make_set(ir, var, value)->attrs.register_number = number;
  }
}
