#include "codegen/layout.h"

#include "core/base/integer.h"

/* Memory serves this many neighbouring threads together, on every device that we know. */
enum { COALESCED_BITS = 5 };

td_layout td_uniform_layout(void) {
  td_layout layout;
  for (int i = 0; i < TD_MAX_THREAD_BITS; i++) layout.threads[i] = td_basis_of(TD_REPLICATED, 0);
  return layout;
}

int64_t td_padded_elements(const td_type *type) {
  int bits = 0;
  for (int axis = 0; axis < type->rank; axis++) bits += td_log2_up(type->shape[axis]);
  return (int64_t)1 << bits;
}

typedef struct layout_builder {
  td_layout layout;
  int assigned;
  int next[TD_MAX_RANK];
} layout_builder;

static void assign_bits(layout_builder *d, int axis, int end_bit, int thread_bits) {
  while (d->assigned < thread_bits && d->next[axis] < end_bit)
    d->layout.threads[d->assigned++] = td_basis_of(axis, d->next[axis]++);
}

td_layout td_blocked_layout(const td_type *type, int fast_axis, int vector, int thread_bits) {
  layout_builder d = {.layout = td_uniform_layout()};
  if (type->rank == 0) return d.layout;
  int fast_bits = td_log2_up(type->shape[fast_axis]);
  int spare_bits = (int)td_larger(td_log2_up(td_padded_elements(type)) - thread_bits, 0);
  d.next[fast_axis] = (int)td_smaller(td_log2_up(vector), td_smaller(fast_bits, spare_bits));
  assign_bits(&d, fast_axis, fast_bits, (int)td_smaller(COALESCED_BITS, thread_bits));
  /* Warps go to other rows first, where a row's reduction needs none of them, and to bits that divide their side, where
     they leave no thread in the padding. */
  for (int axis = type->rank - 1; axis >= 0; axis--)
    if (axis != fast_axis) assign_bits(&d, axis, __builtin_ctz((unsigned)type->shape[axis]), thread_bits);
  assign_bits(&d, fast_axis, fast_bits, thread_bits);
  for (int axis = type->rank - 1; axis >= 0; axis--) assign_bits(&d, axis, td_log2_up(type->shape[axis]), thread_bits);
  return d.layout;
}

/* The lowest bit of another axis that numbers registers, lies above any vector, and leaves no thread in the padding. */
static td_basis spare_basis(const td_layout *layout, const td_type *type, int but_axis, int fast_axis) {
  for (int axis = type->rank - 1; axis >= 0; axis--) {
    uint32_t taken = td_index_bits_in_threads(layout, axis),
             dividing = (uint32_t)(type->shape[axis] & -type->shape[axis]) - 1;
    uint32_t spare = dividing & ~(axis == fast_axis ? taken | (taken - 1) : taken);
    if (spare && axis != but_axis) return td_basis_of(axis, __builtin_ctz(spare));
  }
  return td_basis_of(TD_REPLICATED, 0);
}

td_layout td_layout_for_halving(const td_layout *layout, const td_type *type, int axis, int fast_axis) {
  td_layout raised = *layout;
  for (int i = axis == fast_axis ? COALESCED_BITS : 0; i < TD_MAX_THREAD_BITS; i++) {
    td_basis spare = spare_basis(&raised, type, axis, fast_axis);
    if (raised.threads[i].axis == axis && spare.axis != TD_REPLICATED) raised.threads[i] = spare;
  }
  int bit = td_log2_up(type->shape[axis]);
  for (int i = TD_MAX_THREAD_BITS - 1; i >= (axis == fast_axis ? COALESCED_BITS : 0); i--)
    if (raised.threads[i].axis == axis) raised.threads[i] = td_basis_of(axis, --bit);
  return raised;
}

td_layout td_renamed_layout(const td_layout *layout, const int8_t *to) {
  td_layout renamed = *layout;
  for (int i = 0; i < TD_MAX_THREAD_BITS; i++) {
    td_basis basis = layout->threads[i];
    if (basis.axis != TD_REPLICATED) renamed.threads[i] = td_basis_of(to[basis.axis], basis.bit);
  }
  return renamed;
}

td_layout td_reshaped_layout(const td_layout *layout, const td_type *from, const td_type *to) {
  td_layout reshaped = td_uniform_layout();
  for (int i = 0; i < TD_MAX_THREAD_BITS; i++) {
    td_basis basis = layout->threads[i];
    if (basis.axis == TD_REPLICATED || basis.bit >= td_log2_up(from->shape[basis.axis])) continue;
    int bit = basis.bit, axis = to->rank - 1;
    for (int later = basis.axis + 1; later < from->rank; later++) bit += td_log2_up(from->shape[later]);
    while (bit >= td_log2_up(to->shape[axis])) bit -= td_log2_up(to->shape[axis--]);
    reshaped.threads[i] = td_basis_of(axis, bit);
  }
  return reshaped;
}

bool td_reshape_keeps_axes(const td_type *from, const td_type *to, int8_t *places) {
  int next = 0;
  for (int axis = 0; axis < from->rank; axis++) {
    places[axis] = -1;
    if (from->shape[axis] == 1) continue;
    while (to->shape[next] == 1) next++;
    if (to->shape[next] != from->shape[axis]) return false;
    places[axis] = (int8_t)next++;
  }
  return true;
}

/* The elements in the axes from `*axis` back to the next side that is no power of two. Padding lies only after them. */
static int64_t next_unpadded_run(const td_type *type, int *axis) {
  int64_t run = 1;
  while (*axis >= 0 && td_is_power_of_two(run)) run *= type->shape[(*axis)--];
  return run;
}

bool td_reshape_keeps_bits(const td_type *from, const td_type *to) {
  for (int a = from->rank - 1, b = to->rank - 1; a >= 0 || b >= 0;)
    if (next_unpadded_run(from, &a) != next_unpadded_run(to, &b)) return false;
  return true;
}

td_layout td_layout_without_axis(const td_layout *layout, int axis) {
  int8_t to[TD_MAX_RANK];
  for (int i = 0; i < TD_MAX_RANK; i++) to[i] = (int8_t)(i == axis ? TD_REPLICATED : i);
  return td_renamed_layout(layout, to);
}

uint32_t td_thread_bits_on(const td_layout *layout, int axis, int thread_bits) {
  uint32_t bits = 0;
  for (int i = 0; i < thread_bits; i++)
    if (layout->threads[i].axis == axis) bits |= 1u << i;
  return bits;
}

uint32_t td_index_bits_in_threads(const td_layout *layout, int axis) {
  uint32_t bits = 0;
  for (int i = 0; i < TD_MAX_THREAD_BITS; i++)
    if (layout->threads[i].axis == axis) bits |= 1u << layout->threads[i].bit;
  return bits;
}

void td_print_layout(td_text *out, const td_layout *layout, int thread_bits) {
  td_append(out, "threads(");
  for (int i = 0; i < thread_bits; i++) {
    td_basis basis = layout->threads[i];
    if (basis.axis == TD_REPLICATED) td_append(out, "%s_", i ? " " : "");
    else td_append(out, "%s%c%d", i ? " " : "", 'i' + basis.axis, 1 << basis.bit);
  }
  td_append(out, ")");
}

td_registers td_registers_of(const td_type *type, const td_layout *layout) {
  td_registers registers = {.type = *type, .count = 1};
  for (int axis = 0; axis < type->rank; axis++) {
    registers.bits[axis] = ((1u << td_log2_up(type->shape[axis])) - 1) & ~td_index_bits_in_threads(layout, axis);
    registers.count <<= __builtin_popcount(registers.bits[axis]);
  }
  return registers;
}

bool td_register_index(const td_registers *registers, int number, td_coord *index) {
  bool exists = true;
  *index = (td_coord){{0}};
  for (int axis = registers->type.rank - 1; axis >= 0; axis--) {
    for (uint32_t left = registers->bits[axis]; left; left &= left - 1, number >>= 1)
      if (number & 1) index->at[axis] |= (int32_t)(left & -left);
    exists &= index->at[axis] < registers->type.shape[axis];
  }
  return exists;
}

int td_register_at(const td_registers *registers, const td_coord *index) {
  int number = 0, place = 1;
  for (int axis = registers->type.rank - 1; axis >= 0; axis--) {
    if (index->at[axis] >= registers->type.shape[axis]) return -1;
    for (uint32_t left = registers->bits[axis]; left; left &= left - 1, place <<= 1)
      if ((uint32_t)index->at[axis] & left & -left) number |= place;
  }
  return number;
}

int td_register_run(const td_registers *registers, int axis) { return 1 << __builtin_ctz(~registers->bits[axis]); }
