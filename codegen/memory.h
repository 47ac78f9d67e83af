/* Arrays and buffers as the passes see them, and what can be told of an access to one. */
#ifndef TD_CODEGEN_MEMORY_H
#define TD_CODEGEN_MEMORY_H

#include "codegen/compiler.h"
#include "core/ir/storage.h"

enum {
  TD_WORD_BYTES = 4,
  TD_VECTOR_BYTES = 16,             /* the most that a thread moves at once */
  TD_MAX_SWIZZLE = 128,             /* bytes */
  TD_COPY_BUFFER = TD_ACCESS_VALUE, /* a copy has its buffer where an access has its value */
  TD_WARPGROUP_BITS = 7,            /* of the thread's number */
  TD_PARTS_OPERAND = -3,            /* the index of the ARRAY through which split-K merges */
  TD_COUNTER_OPERAND = -2,          /* the index of the ARRAY that tasks are drawn from */
  TD_LOG_OPERAND = -1               /* the index of the ARRAY that print and assert write */
};

/* What a SCRATCH becomes: memory of one block of threads. */
typedef struct td_buffer {
  td_storage storage;
  int slots;              /* copies of the storage, for a ring */
  bool is_spilled;        /* to the workspace; else it is in shared memory */
  bool is_operand;        /* of a dot, and so the last to be spilled */
  bool is_batch;          /* of the loads of several steps */
  bool is_fixed;          /* it cannot be spilled */
  bool is_permanent;      /* no other overlaps it, as where asynchronous work uses it past its last mention */
  bool is_sequenced;      /* its own accesses are already kept apart */
  bool needs_proxy_fence; /* TMA or wgmma reads it */
  int64_t offset;
} td_buffer;

/* Shared by all the POINTERs that one access to a tile became. */
typedef struct td_touch {
  td_node *memory;
  bool writes;
  const struct td_touched *reach; /* NULL if it may be any element */
  td_op commuting_op;             /* of an atomic that gives the same in any order */
} td_touch;

static inline td_buffer *td_buffer_of(const td_node *memory) {
  return memory->op == TD_OP_SCRATCH ? memory->attrs.buffer : NULL;
}
static inline td_node *td_without_slot(td_node *memory) { return memory->op == TD_OP_SLOT ? memory->args[0] : memory; }
static inline td_node *td_memory_of(const td_node *access) { return td_without_slot(access->args[TD_ACCESS_MEMORY]); }

/* How a buffer, or a view of one, is stored. */
static inline const td_storage *td_storage_in(const td_node *memory) {
  if (memory->op == TD_OP_SLOT && memory->attrs.view) return memory->attrs.view;
  return &td_without_slot((td_node *)memory)->attrs.buffer->storage;
}

int64_t td_buffer_alignment(const td_buffer *buffer);
int64_t td_slot_bytes(const td_buffer *buffer);
/* A storage that is cut along `fast_axis` into swizzled panels, of `swizzle` bytes or, if 0, of the best width. */
td_storage td_panel_storage(const td_type *type, int fast_axis, int swizzle);
/* Decides where the buffer goes. */
td_buffer *td_buffer_new(td_compiler *c, td_storage storage, bool is_operand);
td_node *td_make_buffer(td_compiler *c, const td_type *type, td_storage storage, bool is_operand);
td_node *td_make_plain_buffer(td_compiler *c, const td_type *type);
/* A buffer's bytes from `skip` on, seen as a tile of another type. */
td_node *td_make_view(td_ir *ir, td_node *buffer, const td_type *type, td_storage storage, int64_t skip);
/* Shared memory for the whole launch, as barriers and other blocks need. */
td_node *td_make_fixed_buffer(td_compiler *c, const td_type *type);

/* An access to a buffer, of a tile with `shape` that starts at `starts`, or at 0 if that is NULL. */
td_node *td_make_read(td_ir *ir, td_node *buffer, const td_type *shape, td_node *const *starts);
td_node *td_make_write(td_ir *ir, td_node *buffer, const td_type *shape, td_node *const *starts, td_node *value);
/* Moves an access along a tile's axis, in place. */
void td_advance_access(td_ir *ir, td_node *access, int axis, td_node *elements);

/* How many of a thread's 32-bit registers a value or a var takes. */
static inline int td_register_words(const td_node *node) {
  return td_register_count(node) * (int)td_divide_up(td_dtype_size(node->type.dtype), TD_WORD_BYTES);
}

/* How many elements of a tile that is loaded share a register, until something takes them apart. */
int td_elements_in_a_word(const td_compiler *c, const td_node *value);
/* A var in the value's layout. It keeps a load's words as they come, so that storing them waits for nothing. */
td_node *td_make_var_for(td_compiler *c, const td_node *value, const char *name);

/* One of the ARRAYs that are no operand, such as TD_LOG_OPERAND. `length` may be NULL. */
td_node *td_make_own_array(td_compiler *c, int index, const char *name, td_dtype dtype, td_node *length);
/* A pointer `bytes` and `skip` more into an array or a buffer. */
td_node *td_make_pointer(td_ir *ir, td_node *memory, td_node *bytes, int64_t skip);

td_operand_facts td_facts_for(const td_compiler *c, const td_node *array);
bool td_is_read_only(const td_compiler *c, const td_node *memory);
/* Whether `node` gives the same wherever it is computed. An op that reports its order must stay one op, in its step. */
bool td_is_stable(const td_compiler *c, const td_node *node);
/* Whether this is an array whose elements may not lie at multiples of their size. */
bool td_is_misaligned(const td_compiler *c, const td_node *memory);
bool td_may_overlap(const td_compiler *c, const td_node *a, const td_node *b);
/* Whether it is an integer atomic on an array. NULL is none. */
bool td_may_be_lock(const td_node *node);
/* Whether `root` or a node in its regions may change `memory`. */
bool td_may_write(const td_compiler *c, td_node *root, const td_node *memory);
/* An integer as a node, which may be NULL, and a small constant to add to it. */
typedef struct td_offset_value {
  td_node *base;
  int64_t fixed;
} td_offset_value;

td_offset_value td_as_sum(td_node *value);
td_node *td_make_sum(td_ir *ir, td_offset_value sum);
/* Whether two accesses to one memory run along the same dimensions in the same steps. */
bool td_walks_alike(const td_node *a, const td_node *b);
bool td_is_gather(const td_node *access);
/* No gather, and each axis of the tile that has several elements runs along one dimension in steps of 1. */
bool td_is_box(const td_node *access);
/* A box with no mask, and a dimension for every axis. */
bool td_is_dense(const td_node *access);
/* Whether nothing but the array's own edges bounds an access along a dimension. */
bool td_has_own_bounds(const td_node *access, int dim);
/* Whether it is a box, or gathers rows that each run along the fast axis. */
bool td_has_contiguous_rows(td_compiler *c, const td_node *access);
/* The tile's axis whose neighbours are neighbours in memory, or -1. */
int td_fast_axis(const td_compiler *c, const td_node *access);
/* How many elements along that axis make a run that is aligned, and that lies wholly in or wholly out of range. */
int td_vector_width(td_compiler *c, const td_node *access);
/* The same, but the tile may end within a run. */
int td_aligned_width(td_compiler *c, const td_node *access);
/* The widest of the target's atomics that does an update on at most `width` elements at once, or NULL. */
const td_atomic_spelling *td_atomic_for(const td_compiler *c, const td_node *update, int width);
/* The elements in the widest. Longer runs would have each instruction of a warp touch a little of many lines. */
int td_atomic_width(const td_compiler *c, const td_node *update);
bool td_is_constant_along(const td_node *value, int axis);
/* The longest runs along `axis`, up to `limit`, in which a mask is sure not to change. `mask` may be NULL. */
int td_mask_run(td_compiler *c, const td_node *mask, int axis, int limit);

#endif
