/* Layouts: which thread, and which of its registers, holds each element of a tile.

   Pad each side of a tile to a power of two, and an element's index is a string of bits. A layout names the index bit
   that each bit of the thread's number stands for. The index bits left over number the thread's registers, so a layout
   is linear over bits and says nothing of the tile's shape. A register that lies wholly in the padding does not exist:
   a side of 176 costs 176, not 256. A thread whose own bits put it in the padding holds anything. */
#ifndef TD_CODEGEN_LAYOUT_H
#define TD_CODEGEN_LAYOUT_H

#include "core/base/text.h"
#include "core/ir/ir.h"

enum { TD_MAX_THREAD_BITS = 10, TD_REPLICATED = -1 };

/* One bit of the index along an axis. Threads that differ only in a TD_REPLICATED bit hold the same elements. */
typedef struct td_basis {
  int8_t axis, bit;
} td_basis;

typedef struct td_layout {
  td_basis threads[TD_MAX_THREAD_BITS];
} td_layout;

static inline td_basis td_basis_of(int axis, int bit) {
  return axis < 0 ? (td_basis){TD_REPLICATED, 0} : (td_basis){(int8_t)axis, (int8_t)bit};
}
static inline bool td_basis_is(td_basis basis, int axis, int bit) { return basis.axis == axis && basis.bit == bit; }

/* Every thread holds every element. */
td_layout td_uniform_layout(void);
/* Neighbouring threads hold neighbouring runs of `vector` elements along `fast_axis`. */
td_layout td_blocked_layout(const td_type *type, int fast_axis, int vector, int thread_bits);
/* The same, with the threads along `axis` moved to other axes, or else to its highest bits, so that neighbours meet
   in registers. Those that coalesce along `fast_axis` stay. */
td_layout td_layout_for_halving(const td_layout *layout, const td_type *type, int axis, int fast_axis);
/* Axis a becomes axis to[a], which may be TD_REPLICATED. */
td_layout td_renamed_layout(const td_layout *layout, const int8_t *to);
/* The layout after a reshape that moves no element, which is one that td_reshape_keeps_bits accepts. Threads in the
   padding become replicas. */
td_layout td_reshaped_layout(const td_layout *layout, const td_type *from, const td_type *to);
bool td_reshape_keeps_bits(const td_type *from, const td_type *to);
/* If a reshape only adds and drops sides of 1, gives each axis of `from` its place in `to`, or -1. */
bool td_reshape_keeps_axes(const td_type *from, const td_type *to, int8_t *places);
td_layout td_layout_without_axis(const td_layout *layout, int axis);
/* The bits of the thread's number that stand for `axis`, which may be TD_REPLICATED. */
uint32_t td_thread_bits_on(const td_layout *layout, int axis, int thread_bits);
/* The bits of the index along `axis` that threads stand for. */
uint32_t td_index_bits_in_threads(const td_layout *layout, int axis);
void td_print_layout(td_text *out, const td_layout *layout, int thread_bits);

/* The registers of one tile in one layout, numbered in row-major order. */
typedef struct td_registers {
  td_type type;
  uint32_t bits[TD_MAX_RANK]; /* of the index along each axis */
  int count;                  /* with those in the padding */
} td_registers;

/* An index into a tile. */
typedef struct td_coord {
  int32_t at[TD_MAX_RANK];
} td_coord;

td_registers td_registers_of(const td_type *type, const td_layout *layout);
/* How many a value or a var has in its own layout; a scalar has one. */
static inline int td_register_count(const td_node *node) {
  return node->layout ? td_registers_of(&node->type, node->layout).count : 1;
}
/* The index that a register holds in thread 0. Returns false for a register in the padding. */
bool td_register_index(const td_registers *registers, int number, td_coord *index);
/* The register that holds `index` in thread 0, or -1 if that lies in the padding. */
int td_register_at(const td_registers *registers, const td_coord *index);
/* How many elements from index 0 along `axis` one thread holds in a row: a power of two. */
int td_register_run(const td_registers *registers, int axis);

/* The elements of a tile once each side is a power of two. */
int64_t td_padded_elements(const td_type *type);

#endif
