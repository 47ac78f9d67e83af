/* A row that starts at any element of a buffer, loaded as vectors: each is cut from the two aligned ones around it. */
#include "codegen/thread/expand/expand.h"

enum { VECTOR_WORDS = TD_VECTOR_BYTES / TD_WORD_BYTES };

static td_node *funnel_shift(td_ir *ir, td_node *low, td_node *high, td_node *bits) {
  td_node *pair = td_make_binary(ir, TD_OP_OR, with(ir, TD_OP_SHL, cast(ir, high, TD_U64), 32), cast(ir, low, TD_U64));
  return cast(ir, td_make_binary(ir, TD_OP_SHR, pair, cast(ir, bits, TD_U64)), TD_U32);
}

/* Sets `words` from the pairs of aligned vectors that `l` finds, leaving out `skipped` words and `bits` more of each.
 */
static void shift_vectors(const td_locator *l, td_node *words, int skipped, td_node *bits) {
  td_compiler *c = l->e->c;
  td_ir *ir = c->ir;
  td_registers registers = td_registers_of(&l->access->type, &l->layout);
  int axis = td_fast_axis(c, l->access), size = td_dtype_size(l->access->type.dtype), next = 0;
  td_node *zero = number(ir, TD_U32, 0), *zeros = td_pack(c, (td_node *[]){zero, zero, zero, zero}, VECTOR_WORDS);
  TD_EACH_REGISTER(r, coord, &registers) {
    if (coord.at[axis] % (TD_VECTOR_BYTES / size)) continue;
    td_node *pointer = td_pointer_at(l, r, &coord), *holds = td_holds(l, &coord, false), *around[2 * VECTOR_WORDS];
    td_node *second = td_make_like(ir, pointer);
    second->attrs.skip += TD_VECTOR_BYTES;
    td_unpack(ir, td_make_fetch(ir, pointer, holds, zeros), TD_U32, VECTOR_WORDS, around);
    td_unpack(ir, td_make_fetch(ir, second, holds, zeros), TD_U32, VECTOR_WORDS, around + VECTOR_WORDS);
    for (td_node **word = around + skipped; word < around + skipped + VECTOR_WORDS; word++) {
      td_node *shifted = size < TD_WORD_BYTES ? funnel_shift(ir, word[0], word[1], bits) : word[0];
      td_make_set(ir, words, shifted)->attrs.register_number = next++;
    }
  }
}

/* All threads skip as many words, so a branch picks them for less than selects would. */
bool td_load_shifted(td_expander *e, const td_node *read, td_expanded *tile) {
  td_compiler *c = e->c;
  td_ir *ir = c->ir;
  int axis = td_fast_axis(c, read), size = td_dtype_size(read->type.dtype), count = TD_VECTOR_BYTES / size, vectors = 0;
  if (td_register_run(&tile->registers, axis) < count) return false;
  td_node *start = td_access_dim(read, axis)[TD_DIM_START], *aligned = td_node_copy(ir, read);
  td_node *bytes = with(ir, TD_OP_MUL, cast(ir, with(ir, TD_OP_AND, start, count - 1), TD_I32), size);
  td_node *bits = with(ir, TD_OP_MUL, with(ir, TD_OP_AND, bytes, TD_WORD_BYTES - 1), 8);
  td_access_dim(aligned, axis)[TD_DIM_START] = with(ir, TD_OP_AND, start, -count);
  td_locator l = td_locate(e, aligned, *read->layout, td_make_id(c, TD_DO_THREAD));
  TD_EACH_REGISTER(r, coord, &tile->registers) vectors += coord.at[axis] % count == 0;
  td_node *words = td_make_var(ir, (td_type){TD_U32, 1, {vectors * VECTOR_WORDS}}, "shifted");

  td_ir_cursor after = ir->at;
  for (int skipped = 0; skipped < VECTOR_WORDS; skipped++) {
    bool is_last = skipped == VECTOR_WORDS - 1;
    td_node *branch =
        is_last ? NULL : td_open_if(ir, with(ir, TD_OP_LT, bytes, (int64_t)(skipped + 1) * TD_WORD_BYTES));
    shift_vectors(&l, words, skipped, bits);
    if (branch) td_open_else(ir, branch);
  }
  ir->at = after;
  vectors = 0;
  TD_EACH_REGISTER(r, coord, &tile->registers) {
    if (coord.at[axis] % count) continue;
    td_node *elements[TD_VECTOR_BYTES];
    int numbers[TD_VECTOR_BYTES];
    td_unpack(ir, td_get_vector(c, words, vectors++, VECTOR_WORDS), read->type.dtype, count, elements);
    td_run_of(&tile->registers, coord, axis, count, numbers);
    for (int i = 0; i < count && numbers[i] >= 0; i++) tile->at[numbers[i]] = elements[i];
  }
  return true;
}
