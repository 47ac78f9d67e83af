/* Atomics: the target's own where it has one, or else a loop that compares and swaps the word around the element. */
#include "codegen/thread/expand/expand.h"

static const td_atomic_spelling *swap_of(const td_compiler *c, td_dtype word) {
  const td_atomic_spelling *row = c->target->atomics;
  while (row->combine != TD_OP_EQ || !td_dtype_in(word, row->dtypes)) row++;
  return row;
}

static td_node *make_modify(td_compiler *c, const td_atomic_spelling *spelling, td_node *pointer, td_node *value,
                            td_node *expected) {
  td_node *modify = td_make(c->ir, TD_OP_MODIFY, value->type, TD_NODES(pointer, value, expected));
  modify->attrs.atomic = spelling;
  c->program->uses_64_bit_atomics |= td_dtype_size(value->type.dtype) == 8;
  return modify;
}

/* Moves `*pointer` back to the start of its word, and gives the element's place in that word, in bits. */
static td_node *align_to_word(td_ir *ir, td_node **pointer) {
  td_node *address = td_make(ir, TD_OP_ADDRESS, td_scalar_type(TD_I64), 1, pointer);
  td_node *bytes = with(ir, TD_OP_AND, address, TD_WORD_BYTES - 1);
  td_node *offset = sub(ir, cast(ir, (*pointer)->args[1], TD_I64), bytes);
  *pointer = td_make_like(ir, *pointer);
  (*pointer)->args[1] = offset;
  return with(ir, TD_OP_MUL, cast(ir, bytes, TD_U32), 8);
}

static td_node *updated(td_ir *ir, td_op combine, td_node *old, td_node *value, td_node *expected) {
  if (expected)
    return choose(ir, td_make_binary(ir, TD_OP_EQ, td_as_unsigned(ir, old), td_as_unsigned(ir, expected)), value, old);
  return combine == TD_OP_NONE ? value : td_make_binary(ir, combine, old, value);
}

static td_node *in_any_lane(td_compiler *c, td_node *condition) {
  if (!td_target_has(c->target, TD_DO_ANY)) return condition;
  return td_make_query(c, TD_DO_ANY, condition->type, 1, &condition);
}

/* A warp goes round until all its lanes are done. Lanes that left one by one could stay apart, and code from
   ptxas 13.0 then hangs at a later barrier or skips a matrix instruction. */
static void update_by_swapping(td_compiler *c, td_op combine, td_node *takes_part, td_node *pointer, td_node *value,
                               td_node *expected, td_node *result) {
  td_ir *ir = c->ir;
  int size = td_dtype_size(value->type.dtype);
  td_dtype word = size == 8 ? TD_U64 : TD_U32;
  td_node *shift = size < TD_WORD_BYTES ? align_to_word(ir, &pointer) : number(ir, word, 0);
  td_node *mask = td_make_binary(ir, TD_OP_SHL, td_make_constant(ir, word, ~(td_bits)0 >> (64 - 8 * size)), shift);
  /* The first guess is zero, which costs one more try and spares a load that another thread may be racing. */
  td_node *guess = td_make_var(ir, td_scalar_type(word), "guess");
  td_node *pending = td_make_var(ir, td_scalar_type(TD_BOOL), "pending");
  td_make_set(ir, pending, takes_part);
  td_node *loop = td_open_node(ir, TD_OP_LOOP, TD_NO_DTYPE, 0, NULL);
  loop->attrs.flags = TD_FLAG_INDEPENDENT;
  td_node *attempt = td_open_if(ir, td_make_get(ir, pending));
  td_node *before = td_make_get(ir, guess);
  td_node *old = td_from_unsigned(ir, td_make_binary(ir, TD_OP_SHR, before, shift), value->type.dtype);
  td_node *bits = cast(ir, td_as_unsigned(ir, updated(ir, combine, old, value, expected)), word);
  td_node *others = td_make_binary(ir, TD_OP_AND, before, td_make_map(ir, TD_OP_NOT, word, 1, &mask));
  td_node *after = td_make_binary(ir, TD_OP_OR, others, td_make_binary(ir, TD_OP_SHL, bits, shift));
  td_node *seen = make_modify(c, swap_of(c, word), pointer, after, before);
  td_make_set(ir, result, old);
  td_make_set(ir, guess, seen);
  td_make_set(ir, pending, td_make_binary(ir, TD_OP_NE, seen, before));
  td_go_past(ir, attempt);
  td_make_statement(ir, TD_OP_LEAVE, TD_NODES(negation(ir, in_any_lane(c, td_make_get(ir, pending)))));
  td_go_past(ir, loop);
}

static void reduce_run(const td_locator *l, const td_atomic_spelling *native, int number, const td_coord *coord) {
  td_compiler *c = l->e->c;
  td_node *elements[TD_VECTOR_BYTES];
  td_coord member = *coord;
  for (int i = 0; i < native->width; i++) {
    if (i) member.at[td_fast_axis(c, l->access)]++;
    elements[i] = td_element_by_coord(l->e, l->access->args[TD_ACCESS_VALUE], &member);
  }
  make_modify(c, native, td_pointer_at(l, number, coord), td_pack(c, elements, native->width), NULL);
}

/* The form of an atomic that also acquires, if the target has one; else the same. */
static const td_atomic_spelling *acquiring(const td_atomic_spelling *plain, td_dtype dtype) {
  for (const td_atomic_spelling *row = plain; row && row->use; row++)
    if (row->acquires && row->combine == plain->combine && td_dtype_in(dtype, row->dtypes)) return row;
  return plain;
}

/* Behind a barrier, the fence of the threads that make an atomic speaks for the whole block. */
static void fence_holders(const td_locator *l) {
  td_ir *ir = l->e->c->ir;
  td_node *branch = td_open_if(ir, td_holds(l, &(td_coord){{0}}, true));
  td_make_instruction(l->e->c, TD_DO_FENCE, 0, NULL);
  td_go_past(ir, branch);
}

void td_expand_update(td_expander *e, const td_node *update) {
  td_compiler *c = e->c;
  td_ir *ir = c->ir;
  td_dtype dtype = update->type.dtype;
  const td_node *memory = td_memory_of(update);
  if (td_is_misaligned(c, memory))
    td_give_up(c, TD_ERR_ARGUMENT, "an atomic needs the elements of \"%s\" to be aligned to their %d bytes",
               ir->signature->operands[memory->attrs.index].name, td_dtype_size(dtype));

  td_node *compared = update->args[TD_ACCESS_EXPECTED];
  const td_atomic_spelling *native = td_atomic_for(c, update, td_run_length(e, update));
  td_expanded *tile = td_expanded_new(e, update);
  td_locator l = td_locate(e, update, td_layout_of(update), td_make_id(c, TD_DO_THREAD));
  /* A lock releases the accesses of the whole block, and acquires for all of it. */
  bool is_lock = c->takes_locks && td_may_be_lock(update);
  bool acquires = is_lock && !td_has_flag(update, TD_FLAG_NO_RESULT);
  if (acquires) native = acquiring(native, dtype);
  if (is_lock) {
    td_make_statement(ir, TD_OP_BARRIER, 0, NULL);
    fence_holders(&l);
  }
  if (td_has_flag(update, TD_FLAG_NO_RESULT) && !td_dtype_in(dtype, TD_FLOAT))
    l.touch->commuting_op = update->attrs.combine;
  int width = native ? native->width : 0;
  TD_EACH_REGISTER(r, coord, &tile->registers) {
    if (width > 1 && coord.at[td_fast_axis(c, update)] % width) continue;
    td_node *value = td_element(e, update->args[TD_ACCESS_VALUE], r),
            *expected = compared ? td_element(e, compared, r) : NULL;
    td_node *result = td_make_var(ir, td_scalar_type(dtype), "old");
    td_node *takes_part = both(ir, td_holds(&l, &coord, true), td_takes_part(&l, r, &coord));
    if (native) {
      td_node *branch = td_open_if(ir, takes_part);
      if (width) reduce_run(&l, native, r, &coord);
      else td_make_set(ir, result, make_modify(c, native, td_pointer_at(&l, r, &coord), value, expected));
      td_go_past(ir, branch);
    } else {
      update_by_swapping(c, update->attrs.combine, takes_part, td_pointer_at(&l, r, &coord), value, expected, result);
    }
    tile->at[r] = td_make_get(ir, result);
  }
  if (!acquires) return;
  if (!native || !native->acquires) fence_holders(&l);
  td_make_statement(ir, TD_OP_BARRIER, 0, NULL);
}
