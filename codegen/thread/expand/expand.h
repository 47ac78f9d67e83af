/* Expansion: each op on tiles becomes the ops of one thread on the scalars in its registers. */
#ifndef TD_CODEGEN_THREAD_EXPAND_EXPAND_H
#define TD_CODEGEN_THREAD_EXPAND_EXPAND_H

#include "codegen/schedule/schedule.h"

/* What a tile became: a scalar for each register, NULL for one in the padding. */
typedef struct td_expanded {
  td_registers registers;
  td_node **at;
  /* Of a var instead: the array that it became, and each register's place in that. */
  td_node *array;
  int *places;
} td_expanded;

typedef struct td_expander {
  td_compiler *c;
  td_table tiles;
  td_node *strides[TD_MAX_OPERANDS][TD_MAX_RANK]; /* in bytes, made on the host when first needed */
} td_expander;

/* Runs over the registers that exist, declaring their number and their index. */
#define TD_EACH_REGISTER(number, coord, registers)                                                             \
  for (int number = 0; number < (registers)->count; number++)                                                  \
    for (td_coord coord, *coord##_once = &coord; coord##_once && td_register_index(registers, number, &coord); \
         coord##_once = NULL)

td_layout td_layout_of(const td_node *node);
td_expanded *td_expanded_new(td_expander *e, const td_node *node);
static inline td_expanded *td_expanded_of(const td_expander *e, const td_node *node) {
  return td_lookup(&e->tiles, node);
}
/* A register of a tile, or the value itself if it has rank 0. */
td_node *td_element(const td_expander *e, td_node *value, int number);
/* The same by index; zero in the padding. */
td_node *td_element_by_coord(td_expander *e, td_node *value, const td_coord *coord);
/* The numbers of `count` registers in a row along an axis. */
void td_run_of(const td_registers *registers, td_coord first, int axis, int count, int *numbers);
/* The bits of `id` that `mask` picks, packed together. */
td_node *td_gather_bits(td_ir *ir, td_node *id, uint32_t mask);
/* What thread `id` adds to the index along `axis` of each of its registers; i32. */
td_node *td_thread_offset(td_compiler *c, td_node *id, const td_layout *layout, int axis);
/* Whether this thread is the first of those that differ only in `bits`. */
td_node *td_is_first_in(td_compiler *c, uint32_t bits);

/* An instruction with no effect. */
td_node *td_compute(td_ir *ir, td_instruction instruction, td_dtype dtype, int count, td_node *const *args);

/* Elements side by side, as the widest value that memory moves: an element, a word or a vector of words. */
td_type td_packed_type(td_dtype dtype, int count);
td_node *td_pack(td_compiler *c, td_node *const *elements, int count);
void td_unpack(td_ir *ir, td_node *packed, td_dtype dtype, int count, td_node **elements);

/* The array of registers that a var became; a var of rank 0 is its own. */
static inline td_node *td_registers_var(const td_expander *e, td_node *var) {
  return var->type.rank ? td_expanded_of(e, var)->array : var;
}
/* Packs `width` of those registers, from `vector` * `width` on. The last one fills up what is left. */
td_node *td_get_vector(td_compiler *c, td_node *var, int vector, int width);
/* Combines such a vector into them, or with TD_OP_NONE sets them. */
void td_combine_vector(td_compiler *c, td_node *var, int vector, int width, td_op combine, td_node *packed);

/* Finds the elements of an access in memory. */
typedef struct td_locator {
  td_expander *e;
  const td_node *access;
  td_touch *touch;
  td_node *offsets[TD_MAX_RANK]; /* this thread's, along each axis of the tile; i64 */
  td_layout layout;
} td_locator;

td_touch *td_touch_new(td_compiler *c, td_node *memory, bool writes);
td_locator td_locate(td_expander *e, const td_node *access, td_layout layout, td_node *id);
td_node *td_pointer_at(const td_locator *l, int number, const td_coord *coord);
/* Whether this thread has the element at all: it is not in the padding, and if `alone`, no other thread has it too. */
td_node *td_holds(const td_locator *l, const td_coord *coord, bool alone);
/* Whether the element is in range, and its mask holds. */
td_node *td_takes_part(const td_locator *l, int number, const td_coord *coord);
/* How many registers in a row along the access's fast axis one instruction can move, wherever they lie; and where
   neither the mask nor the tile's end cuts through them. */
int td_run_length(td_expander *e, const td_node *access);
int td_longest_run(td_expander *e, const td_node *access);
bool td_is_whole_run(const td_locator *l, td_coord first, int length);
/* To an access's first element, for a use that needs no barrier. */
td_node *td_first_pointer(td_expander *e, const td_node *access);
td_node *td_make_fetch(td_ir *ir, td_node *pointer, td_node *condition, td_node *otherwise);

/* An op on two words of 16-bit floats; NULL if the target has none. */
td_node *td_on_pairs(td_compiler *c, td_op op, td_dtype dtype, td_node *a, td_node *b);
/* Folds neighbours, then neighbouring pairs, and so on. NULL stands for the identity. */
td_node *td_fold_tree(td_compiler *c, td_op combine, td_node **values, int count);

/* Each fills in the node's tile. */
void td_expand_read(td_expander *e, const td_node *read);
void td_expand_write(td_expander *e, const td_node *write);
void td_expand_update(td_expander *e, const td_node *update);
/* These say whether they did. */
bool td_load_shifted(td_expander *e, const td_node *read, td_expanded *tile);
bool td_expand_comparison(td_expander *e, const td_node *node);
bool td_expand_in_pairs(td_expander *e, const td_node *node);
bool td_expand_division(td_expander *e, const td_node *node);
void td_expand_reduce(td_expander *e, const td_node *reduce);
void td_expand_scan(td_expander *e, const td_node *scan);
void td_expand_slice(td_expander *e, const td_node *slice);
/* Gives the number of registers that a tensor core's accumulator needs. */
int td_place_accumulator(const td_node *var, td_expanded *tile);
void td_expand_mma(td_expander *e, const td_node *mma);
void td_expand_mma_wait(td_expander *e, const td_node *wait);
void td_expand_copy(td_expander *e, const td_node *copy);
/* Gives the token of an ACQUIRE or an AWAIT. */
td_node *td_expand_ring_op(td_compiler *c, td_node *node);
void td_expand_cluster_merge(td_expander *e, const td_node *merge);
void td_expand_workspace_merge(td_expander *e, const td_node *merge);
td_node *td_expand_all_reduce(td_compiler *c, const td_node *node);
td_node *td_owns_its_warp(td_compiler *c);

#endif
