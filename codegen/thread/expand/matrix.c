/* Matrix instructions. An accumulator's registers go instruction by instruction, each in its fragments' order. */
#include "codegen/thread/expand/expand.h"

enum { MOST_OPERAND_ARGS = 8, MOST_FRAGMENT = 32, MOST_JOINED_STEPS = 4 };

static td_coord fragment_coord(const td_fragment *fragment, td_coord coord, int rank, int member) {
  for (int i = 0; i < fragment->register_bits; i++)
    if (member >> i & 1) coord.at[rank - 2 + fragment->registers[i].axis] += 1 << fragment->registers[i].bit;
  return coord;
}

/* Turns an index into the var into one into the instructions' result, or back. */
static td_coord turned(const td_mma *mma, td_coord coord) {
  return mma->is_swapped ? (td_coord){{coord.at[1], coord.at[0]}} : coord;
}

static bool starts_instruction(const td_mma *mma, td_coord coord, int rank) {
  coord = turned(mma, coord);
  return coord.at[rank - 2] % mma->form.unit->m == 0 && coord.at[rank - 1] % mma->form.columns == 0;
}

int td_place_accumulator(const td_node *var, td_expanded *tile) {
  const td_mma *mma = var->attrs.mma;
  const td_matrix_form *form = &mma->form;
  const td_fragment *fragment = form->unit->c;
  int rank = var->type.rank, count = 0;
  TD_EACH_REGISTER(r, coord, &tile->registers) {
    if (!starts_instruction(mma, coord, rank)) continue;
    for (int column = 0; column < form->columns; column += form->unit->n) {
      td_coord corner = turned(mma, coord);
      corner.at[rank - 1] += column;
      for (int member = 0; member < 1 << fragment->register_bits; member++, count++) {
        td_coord at = turned(mma, fragment_coord(fragment, corner, rank, member));
        int number = td_register_at(&tile->registers, &at);
        if (number >= 0) tile->places[number] = count;
      }
    }
  }
  return count;
}

/* Where ptxas 13.0 emulates an fp8 `mma.sync`, it widens a word that it knows to be 0 as if that were 8. */
static bool must_conceal(const td_matrix_unit *unit, const td_node *operand) {
  return unit->rounding == TD_UNIT_FP8_AS_F16 && operand->op != TD_OP_READ;
}

/* An operand from outside the loop is packed there, or each step would write registers that a wgmma is still reading.
 */
static int add_words(td_expander *e, const td_node *mma, int side, td_coord corner, td_node **args) {
  td_ir *ir = e->c->ir;
  const td_fragment *fragment = side ? mma->attrs.mma->form.unit->b : mma->attrs.mma->form.unit->a;
  td_node *operand = mma->args[1 + side], *loop = td_loop_around(mma), *elements[MOST_FRAGMENT];
  int count = 1 << fragment->register_bits, per_word = TD_WORD_BYTES / td_dtype_size(operand->type.dtype);
  bool packs_ahead = td_has_flag(mma, TD_FLAG_KEEPS);
  for (int member = 0; member < count; member++) {
    td_coord at = fragment_coord(fragment, corner, operand->type.rank, member);
    elements[member] = td_element_by_coord(e, operand, &at);
    packs_ahead = packs_ahead && !td_is_inside(elements[member], loop);
  }
  td_ir_cursor here = ir->at;
  if (packs_ahead) td_go_before(ir, loop);
  for (int i = 0; i < count; i += per_word)
    args[i / per_word] = td_as_unsigned(ir, td_pack(e->c, elements + i, per_word));
  ir->at = here;
  return count / per_word;
}

/* The offsets of the corner and of the slot stay apart, so that the rest of a descriptor is the same in every step.
   They are added before the swizzle, which the unit applies itself. */
static int add_address(td_expander *e, const td_node *mma, int side, td_coord corner, td_node **args) {
  td_compiler *c = e->c;
  const td_mma *plan = mma->attrs.mma;
  td_node *memory = mma->args[1 + side];
  td_layout groups = *plan->operands[side];
  int lane_bits = c->target->warp_bits;
  for (int i = 0; i < plan->form.unit->thread_bits; i++) groups.threads[i] = td_basis_of(TD_REPLICATED, 0);

  td_node *slot = i32(c->ir, 0);
  if (memory->op == TD_OP_SLOT) {
    memory = td_node_copy(c->ir, memory);
    slot = cast(c->ir, memory->args[1], TD_I32);
    memory->args[1] = i32(c->ir, 0);
  }
  td_node *access = td_make_read(c->ir, memory, &memory->type, NULL);
  td_locator l = td_locate(e, access, groups, with(c->ir, TD_OP_MUL, td_make_id(c, TD_DO_WARP), 1 << lane_bits));
  args[0] = td_pointer_at(&l, 0, &(td_coord){{0}});
  td_storage storage = *td_storage_in(memory);
  storage.swizzle = 0;
  int64_t skip = td_storage_offset(&storage, (int64_t[]){corner.at[0], corner.at[1]});
  int64_t slot_bytes = td_slot_bytes(td_buffer_of(td_without_slot(memory)));
  args[1] = with(c->ir, TD_OP_ADD, with(c->ir, TD_OP_MUL, slot, slot_bytes / TD_VECTOR_BYTES), skip / TD_VECTOR_BYTES);
  td_remove(access);
  return 2;
}

static bool is_in_registers(const td_node *operand) { return td_without_slot((td_node *)operand)->op != TD_OP_SCRATCH; }

static td_node *make_multiply(td_expander *e, const td_node *mma, const td_mma *plan, int number, td_coord coord,
                              int k) {
  td_ir *ir = e->c->ir;
  const td_matrix_form *form = &plan->form;
  const td_expanded *sum = td_expanded_of(e, mma->args[0]);
  td_node *args[2 + (1 + MOST_JOINED_STEPS) * MOST_OPERAND_ARGS] = {sum->array};
  int rank = sum->registers.type.rank, count = 1;
  for (int side = 0; side < 2; side++) {
    td_node *operand = mma->args[1 + side];
    td_coord corner = turned(mma->attrs.mma, coord);
    corner.at[rank - 1 - side] = k;
    int first = count;
    if (!is_in_registers(operand)) count += add_address(e, mma, side, corner, args + count);
    for (int step = 0; is_in_registers(operand) && step < form->steps; step++) {
      count += add_words(e, mma, side, corner, args + count);
      corner.at[rank - 1 - side] += form->unit->k;
    }
    for (int i = first; must_conceal(form->unit, operand) && i < count; i++)
      args[i] = td_compute(ir, TD_DO_OPAQUE_WORD, TD_U32, 1, &args[i]);
  }
  if (form->unit->reads_shared) args[count++] = i32(ir, k > 0 || !td_has_flag(mma, TD_FLAG_OVERWRITE));
  td_node *multiply = td_make_statement(ir, TD_OP_MULTIPLY, count, args);
  multiply->attrs.register_number = sum->places[number];
  multiply->attrs.mma = plan;
  return multiply;
}

/* The steps within one panel become one function. Each call names every sum, so fewer calls compile faster. */
static int joined_steps(const td_matrix_form *form, int depth) {
  if (!form->unit->reads_shared) return 1;
  /* The lowest bit that is set in any of these is the largest power of two that divides them all. */
  int steps = depth / form->unit->k | MOST_JOINED_STEPS;
  if (form->a.swizzle && !form->a.transposed) steps |= form->a.swizzle / form->a.step_bytes;
  if (!form->b.transposed) steps |= form->b.swizzle / form->b.step_bytes;
  return steps & -steps;
}

/* The MMA's plan, with what its descriptors say of the operands in shared memory. */
static const td_mma *with_descriptors(td_arena *arena, const td_node *mma) {
  td_mma *plan = td_arena_copy(arena, mma->attrs.mma, sizeof *plan);
  td_matrix_form *form = &plan->form;
  for (int side = 0; form->unit->reads_shared && side < 2; side++) {
    if (is_in_registers(mma->args[1 + side])) continue;
    const td_storage *storage = td_storage_in(mma->args[1 + side]);
    bool transposed = storage->digits[0].axis != 1 - side;
    int step_bytes = form->unit->k * (transposed ? storage->swizzle : td_dtype_size(form->unit->operand));
    *(side ? &form->b : &form->a) =
        (td_shared_operand){storage->swizzle, (int)storage->digits[0].stride, transposed, step_bytes};
  }
  form->steps = joined_steps(form, mma->args[1]->type.shape[mma->args[1]->type.rank - 1]);
  return plan;
}

static td_node *open_branch_never_taken(td_compiler *c) {
  return td_open_if(c->ir, td_make_query(c, TD_DO_NEVER, td_scalar_type(TD_BOOL), 0, NULL));
}

/* Once the tensor core has begun, no other instruction may touch a register that it uses. ptxas 13.0 takes those of an
   operand to be dead afterwards, even if the loop's next step wants them, unless something else reads them too. */
static void finish_registers(td_expander *e, const td_node *mma) {
  const td_mma *plan = mma->attrs.mma;
  td_node *operand = mma->args[1], *words[MOST_OPERAND_ARGS];
  const td_expanded *sum = td_expanded_of(e, mma->args[0]);
  td_node *keeping = td_has_flag(mma, TD_FLAG_KEEPS) ? open_branch_never_taken(e->c) : NULL;
  for (int k = 0; is_in_registers(operand) && k < operand->type.shape[1]; k += plan->form.unit->k) {
    TD_EACH_REGISTER(r, coord, &sum->registers) {
      td_coord corner = turned(plan, coord);
      if (!starts_instruction(plan, coord, 2) || corner.at[1]) continue;
      corner.at[1] = k;
      for (int i = 0, count = add_words(e, mma, 0, corner, words); i < count; i++)
        td_make_instruction(e->c, keeping ? TD_DO_KEEP : TD_DO_READY, 1, &words[i]);
    }
  }
  if (keeping) td_go_past(e->c->ir, keeping);
  if (!td_has_flag(mma, TD_FLAG_OVERWRITE | TD_FLAG_CHAINED)) td_make_instruction(e->c, TD_DO_PIN, 1, &sum->array);
}

void td_expand_mma(td_expander *e, const td_node *mma) {
  td_compiler *c = e->c;
  const td_mma *plan = with_descriptors(c->arena, mma);
  const td_matrix_form *form = &plan->form;
  td_expanded *sum = td_expanded_of(e, mma->args[0]);
  int rank = sum->registers.type.rank, count = 0;
  td_node **multiplies = NULL;
  for (int k = 0; k < mma->args[1]->type.shape[rank - 1]; k += form->steps * form->unit->k)
    TD_EACH_REGISTER(r, coord, &sum->registers)
      if (starts_instruction(plan, coord, rank))
        TD_PUSH(c->arena, multiplies, count) = make_multiply(e, mma, plan, r, coord, k);
  if (!form->unit->reads_shared) return;

  finish_registers(e, mma);
  td_make_instruction(c, TD_DO_MMA_FENCE, 0, NULL);
  for (int i = 0; i < count; i++) td_move_here(c->ir, multiplies[i]);
  td_make_instruction(c, TD_DO_MMA_COMMIT, 0, NULL);
}

/* A third of the way into the run of one thread's ops that the op before `wait` became. */
static void go_back_midway(td_ir *ir, const td_node *wait) {
  int run = 0;
  for (const td_node *node = wait->prev; node && node->op == wait->prev->op; node = node->prev) run++;
  for (int i = 0; i < run - run / 3; i++) td_go_before(ir, ir->at.before->prev);
}

/* The buffers that it names are read until here, which allocation and barriers learn from a pointer to each. */
void td_expand_mma_wait(td_expander *e, const td_node *wait) {
  td_compiler *c = e->c;
  td_node **args = TD_NEW(c->arena, td_node *, 3 + wait->arg_count);
  int count = 0;
  if (td_has_flag(wait, TD_FLAG_MIDWAY)) go_back_midway(c->ir, wait);
  args[count++] = i32(c->ir, wait->attrs.in_flight);
  /* Each has a number of its own, or else one wait's exit would settle the next one's. */
  if (td_has_flag(wait, TD_FLAG_DRAINS))
    args[count++] = td_make_id(c, TD_DO_WARP), args[count++] = i32(c->ir, -wait->id);
  for (int i = 0; i < wait->arg_count; i++) {
    if (wait->args[i]->op != TD_OP_SCRATCH) continue;
    args[count] = td_make_pointer(c->ir, wait->args[i], i32(c->ir, 0), 0);
    args[count++]->attrs.touch = td_touch_new(c, wait->args[i], false);
  }
  td_make_instruction(c, td_has_flag(wait, TD_FLAG_DRAINS) ? TD_DO_MMA_DRAIN : TD_DO_MMA_WAIT, count, args);
  for (int i = 0; i < wait->arg_count; i++)
    if (wait->args[i]->op == TD_OP_VAR) td_make_instruction(c, TD_DO_PIN, 1, &td_expanded_of(e, wait->args[i])->array);
}
