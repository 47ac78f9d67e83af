/* Loads and stores, each by the widest instruction that is legal: whole matrices, vectors, elements or bytes. */
#include "codegen/analysis/conflicts.h"
#include "codegen/thread/expand/expand.h"

enum { MATRIX_LANE_BITS = 5, MATRIX_BITS = 4 };

td_node *td_make_fetch(td_ir *ir, td_node *pointer, td_node *condition, td_node *otherwise) {
  return td_make(ir, TD_OP_FETCH, otherwise->type, TD_NODES(pointer, condition, otherwise));
}

static td_node *byte_pointer(td_ir *ir, const td_node *pointer, int byte) {
  td_node *copy = td_make_like(ir, pointer);
  copy->attrs.skip = (int64_t)((uint64_t)copy->attrs.skip + (uint64_t)byte);
  return copy;
}

static td_node *fetch_bytes(td_ir *ir, td_node *pointer, td_node *condition, td_node *fill) {
  td_node *bits = number(ir, TD_U64, 0);
  for (int byte = 0; byte < td_dtype_size(fill->type.dtype); byte++) {
    td_node *part = td_make_fetch(ir, byte_pointer(ir, pointer, byte), condition, number(ir, TD_U8, 0));
    bits = td_make_binary(ir, TD_OP_OR, bits, with(ir, TD_OP_SHL, cast(ir, part, TD_U64), (int64_t)8 * byte));
  }
  return choose(ir, condition, td_from_unsigned(ir, bits, fill->type.dtype), fill);
}

static void put_bytes(td_ir *ir, td_node *pointer, td_node *condition, td_node *value) {
  for (int byte = 0; byte < td_dtype_size(value->type.dtype); byte++) {
    td_node *part = cast(ir, with(ir, TD_OP_SHR, td_as_unsigned(ir, value), (int64_t)8 * byte), TD_U8);
    td_make_statement(ir, TD_OP_PUT, TD_NODES(byte_pointer(ir, pointer, byte), condition, part));
  }
}

/* The registers that one instruction moves: those that differ from a first one only in these index bits. */
typedef struct bundle {
  td_basis bits[MATRIX_BITS];
  int bit_count;
  bool is_matrices, is_transposed;
  int least_bits;       /* of the runs into which a bundle falls apart, if the mask or the tile's end cuts through it */
  td_layout addressing; /* which element each thread gives the address of */
} bundle;

static td_coord member_of(const bundle *b, td_coord coord, int member) {
  for (int i = 0; i < b->bit_count; i++)
    if (member >> i & 1) coord.at[b->bits[i].axis] |= 1 << b->bits[i].bit;
  return coord;
}

static bool leads_bundle(const bundle *b, const td_coord *coord) {
  for (int i = 0; i < b->bit_count; i++)
    if (coord->at[b->bits[i].axis] >> b->bits[i].bit & 1) return false;
  return true;
}

/* Takes the lowest index bit that is still free, since tensor cores want those in neighbouring registers. */
static bool take_lowest(bundle *b, td_registers *free) {
  int best = -1;
  for (int axis = 0; axis < free->type.rank; axis++)
    if (free->bits[axis] && (best < 0 || __builtin_ctz(free->bits[axis]) < __builtin_ctz(free->bits[best])))
      best = axis;
  if (best < 0) return false;
  b->bits[b->bit_count++] = td_basis_of(best, __builtin_ctz(free->bits[best]));
  free->bits[best] &= free->bits[best] - 1;
  return true;
}

static bool can_move_matrices(td_compiler *c, const td_node *access) {
  const td_buffer *buffer = td_buffer_of(td_memory_of(access));
  bool is_read = access->op == TD_OP_READ;
  if (!buffer || buffer->is_spilled || !td_target_has(c->target, is_read ? TD_DO_LOAD_MATRICES : TD_DO_STORE_MATRICES))
    return false;
  if (!td_has_flag(access, TD_FLAG_INSIDE) || !td_is_dense(access)) return false;
  return td_vector_width(c, access) * td_dtype_size(access->type.dtype) == TD_VECTOR_BYTES &&
         (is_read || !td_thread_bits_on(access->layout, TD_REPLICATED, c->thread_bits));
}

static bool bundle_matrices(td_compiler *c, const td_node *access, bundle *b) {
  if (!can_move_matrices(c, access)) return false;
  const td_basis *lanes = access->layout->threads;
  td_registers free = td_registers_of(&access->type, access->layout);
  int axis = td_fast_axis(c, access), size = td_dtype_size(access->type.dtype),
      in_word = td_log2_up(TD_WORD_BYTES / size);
  *b = (bundle){.is_matrices = true, .addressing = *access->layout};
  td_basis *rows = b->addressing.threads;
  if (td_basis_is(lanes[0], axis, in_word) && td_basis_is(lanes[1], axis, in_word + 1) &&
      td_register_run(&free, axis) == 1 << in_word) {
    while (b->bit_count < in_word) b->bits[b->bit_count] = td_basis_of(axis, b->bit_count), b->bit_count++;
    free.bits[axis] &= ~0u << in_word;
    rows[0] = lanes[2], rows[1] = lanes[3], rows[2] = lanes[4];
  } else if (size == 2 && td_basis_is(lanes[2], axis, 0) && td_basis_is(lanes[3], axis, 1) &&
             td_basis_is(lanes[4], axis, 2) && take_lowest(b, &free)) {
    b->is_transposed = true;
    rows[0] = b->bits[0], rows[1] = lanes[0], rows[2] = lanes[1];
  } else {
    return false;
  }
  for (int lane = 3; lane < MATRIX_LANE_BITS; lane++) {
    if (!take_lowest(b, &free)) return false;
    rows[lane] = b->bits[b->bit_count - 1];
  }
  /* Every lane takes part, so none may point into the padding. */
  for (int a = 0; a < access->type.rank; a++)
    if (access->type.shape[a] % (1 << td_log2_up((int64_t)td_index_bits_in_threads(&b->addressing, a) + 1)))
      return false;
  return true;
}

static bundle bundle_of(td_expander *e, const td_node *access) {
  bundle b;
  if (bundle_matrices(e->c, access, &b)) {
    b.least_bits = b.bit_count;
    return b;
  }
  b = (bundle){.addressing = td_layout_of(access),
               .bit_count = td_log2_up(td_longest_run(e, access)),
               .least_bits = td_log2_up(td_run_length(e, access))};
  for (int i = 0; i < b.bit_count; i++) b.bits[i] = td_basis_of(td_fast_axis(e->c, access), i);
  return b;
}

/* The bundle that a register belongs to. */
static bundle bundle_at(const td_locator *l, bundle b, td_coord coord) {
  if (b.least_bits == b.bit_count) return b;
  coord.at[b.bits[0].axis] &= -(1 << b.bit_count);
  if (!td_is_whole_run(l, coord, 1 << b.bit_count)) b.bit_count = b.least_bits;
  return b;
}

static td_locator locate_bundles(td_expander *e, const td_node *access, const bundle *b) {
  td_locator l = td_locate(e, access, b->addressing, td_make_id(e->c, TD_DO_THREAD));
  bool has_one_width = !b->is_matrices && b->least_bits == b->bit_count;
  if (l.touch) l.touch->reach = td_touched_by(e->c, access, has_one_width ? 1 << b->bit_count : 0);
  return l;
}

/* nvcc moves an address under its load's branch, and then works all of it out again in every step. */
static td_node *fetch_with_no_branch(td_compiler *c, td_node *pointer, td_node *condition, td_node *fill) {
  td_node *word = td_make_query(c, TD_DO_LOAD_IF, td_scalar_type(TD_U32),
                                TD_NODES(pointer, condition, td_as_unsigned(c->ir, fill)));
  return td_from_unsigned(c->ir, word, fill->type.dtype);
}

static td_node *fetch(td_compiler *c, const td_node *read, int bytes, td_node *pointer, td_node *condition,
                      td_node *fill) {
  if (td_is_misaligned(c, td_memory_of(read))) return fetch_bytes(c->ir, pointer, condition, fill);
  bool is_word_beside_dot = c->dot_count && td_has_flag(read, TD_FLAG_EARLY) && bytes == TD_WORD_BYTES;
  if (is_word_beside_dot && td_target_has(c->target, TD_DO_LOAD_IF))
    return fetch_with_no_branch(c, pointer, condition, fill);
  td_node *value = td_make_fetch(c->ir, pointer, condition, fill);
  value->attrs.sinks = read->attrs.sinks;
  return value;
}

static void load_bundle(const td_locator *l, const bundle *b, int number, td_coord coord, td_expanded *tile) {
  td_compiler *c = l->e->c;
  const td_node *read = l->access;
  int count = 1 << b->bit_count;
  td_node *elements[TD_VECTOR_BYTES];
  for (int i = 0; i < count; i++) elements[i] = read->args[TD_ACCESS_VALUE];
  td_node *fill = td_pack(c, elements, count), *pointer = td_pointer_at(l, number, &coord), *packed;
  if (b->is_matrices) {
    packed = td_make_query(c, b->is_transposed ? TD_DO_LOAD_TRANSPOSED : TD_DO_LOAD_MATRICES, fill->type, 1, &pointer);
  } else {
    td_node *condition = both(c->ir, td_holds(l, &coord, false), td_takes_part(l, number, &coord));
    packed = fetch(c, read, count * td_dtype_size(read->type.dtype), pointer, condition, fill);
  }
  td_unpack(c->ir, packed, read->type.dtype, count, elements);
  for (int i = 0; i < count; i++) {
    td_coord member = member_of(b, coord, i);
    tile->at[td_register_at(&tile->registers, &member)] = elements[i];
  }
}

void td_expand_read(td_expander *e, const td_node *read) {
  td_expanded *tile = td_expanded_new(e, read);
  if (read->attrs.is_shifted && td_load_shifted(e, read, tile)) return;
  bundle widest = bundle_of(e, read);
  td_locator l = locate_bundles(e, read, &widest);
  TD_EACH_REGISTER(r, coord, &tile->registers) {
    bundle b = bundle_at(&l, widest, coord);
    if (leads_bundle(&b, &coord)) load_bundle(&l, &b, r, coord, tile);
  }
}

static void store_bundle(const td_locator *l, const bundle *b, int number, td_coord coord) {
  td_compiler *c = l->e->c;
  int count = 1 << b->bit_count;
  td_node *elements[TD_VECTOR_BYTES];
  for (int i = 0; i < count; i++) {
    td_coord member = member_of(b, coord, i);
    elements[i] = td_element_by_coord(l->e, l->access->args[TD_ACCESS_VALUE], &member);
  }
  td_node *packed = td_pack(c, elements, count), *pointer = td_pointer_at(l, number, &coord);
  if (b->is_matrices) {
    td_make_instruction(c, b->is_transposed ? TD_DO_STORE_TRANSPOSED : TD_DO_STORE_MATRICES, TD_NODES(pointer, packed));
    return;
  }
  td_node *condition = both(c->ir, td_holds(l, &coord, true), td_takes_part(l, number, &coord));
  if (is_number(condition, false)) return;
  if (td_is_misaligned(c, td_memory_of(l->access))) put_bytes(c->ir, pointer, condition, packed);
  else td_make_statement(c->ir, TD_OP_PUT, TD_NODES(pointer, condition, packed));
}

void td_expand_write(td_expander *e, const td_node *write) {
  td_layout layout = td_layout_of(write);
  td_registers registers = td_registers_of(&write->type, &layout);
  bundle widest = bundle_of(e, write);
  td_locator l = locate_bundles(e, write, &widest);
  TD_EACH_REGISTER(r, coord, &registers) {
    bundle b = bundle_at(&l, widest, coord);
    if (leads_bundle(&b, &coord)) store_bundle(&l, &b, r, coord);
  }
  const td_buffer *buffer = td_buffer_of(td_memory_of(write));
  if (buffer && buffer->needs_proxy_fence) td_make_instruction(e->c, TD_DO_PROXY_FENCE, 0, NULL);
}
