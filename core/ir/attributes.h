/* The constants of an op. core/ir/op.h and core/ir/lowered_ops.h say which each op has. */
#ifndef TD_CORE_IR_ATTRIBUTES_H
#define TD_CORE_IR_ATTRIBUTES_H

#include "core/ir/op.h"

enum {
  TD_FLAG_TF32 = 1 << 0,        /* DOT: the f32 operands lose their low 13 bits */
  TD_FLAG_GRID_AXIS = 1 << 1,   /* FOR: a sequential grid axis; `axis` counts all the grid's axes */
  TD_FLAG_REDUCTION = 1 << 2,   /* FOR: a grid axis that may be split */
  TD_FLAG_FILL_STATED = 1 << 3, /* READ: the kernel asked for its fill */
  TD_FLAG_LOCAL = 1 << 5,       /* SCRATCH: new each time that the kernel passes here */
  TD_FLAG_FIRST = 1 << 6,       /* EQ (index, begin): td_is_first of a grid axis */
  TD_FLAG_LAST = 1 << 7,        /* EQ (index, end - 1): td_is_last of a grid axis */
  TD_FLAG_FAST_ACCUM = 1 << 8,  /* DOT: fp8 sums may stay in a tensor core's short accumulator for all of k */
  TD_FLAG_UNMARKED = 1 << 9,    /* AXIS: td_infer_axes has yet to make it parallel or sequential */
  TD_FLAG_LOWERED = 1 << 10     /* this bit and those above are the generator's */
};

/* What an op does not have is zero, so that attributes compare as bytes. */
typedef struct td_attrs {
  td_bits bits; /* of one element: a constant, or a fill */
  const char *text;
  const struct td_stack *transforms; /* as stated by the kernel, or NULL */
  int32_t index;                     /* into the signature's sizes, scalars or operands */
  int32_t axis;
  td_op combine;
  uint32_t flags;
  int8_t axes[TD_MAX_RANK];

  /* An op has at most one member of each union. */
  union {
    struct {
      int32_t starts[TD_MAX_RANK], steps[TD_MAX_RANK];
    };
    struct { /* BLOCK and WINDOW: elements of padding ahead of the array and after it */
      int32_t halo[TD_MAX_RANK], halo_end[TD_MAX_RANK];
    };
  };
  union {
    struct td_buffer *buffer;                /* SCRATCH */
    const struct td_storage *view;           /* SLOT, if it sees its buffer in another shape */
    struct td_ring *ring;                    /* COPY_IN, MERGE and a ring's own ops */
    const struct td_mma *mma;                /* MMA and MULTIPLY, and the VAR that they add to */
    const struct td_layout *input_layout;    /* REDUCE, SCAN and SLICE */
    const struct td_tensor_map *tensor_map;  /* TENSOR_MAP */
    const struct td_touch *touch;            /* POINTER; NULL if the access needs no barrier */
    const struct td_atomic_spelling *atomic; /* MODIFY */
  };
  union {
    uint64_t epoch;         /* LOAD, while it is traced: two loads are alike only if no write lies between them */
    struct {                /* BLOCK and WINDOW: sets of the array's dimensions, a bit for each */
      uint32_t move_inside; /* the last window moves back inside the array */
      uint32_t at_offset;   /* WINDOW: it starts at an offset in elements, not at a multiple of its side */
    };
    int64_t skip;            /* POINTER and SLOT: bytes */
    int64_t expected_bytes;  /* ACQUIRE: that TMA will bring */
    int32_t instruction;     /* ID, INSTRUCTION and COMPUTE: a td_instruction */
    int32_t register_number; /* GET and SET of one thread; MULTIPLY: the first that it adds to */
    int32_t held;            /* RELEASE: slots that have been awaited and not released */
    int32_t part;            /* PART */
    int32_t in_flight;       /* MMA_WAIT: the MMAs that may still run */
    struct {                 /* a REDUCE or a SCAN that was chunked, along its axis */
      int32_t piece_side, piece_count;
    };
    struct {                  /* an access or a copy */
      int16_t stated_swizzle; /* bytes, if its block spec has one */
      int16_t vector;         /* elements that each cp.async moves */
      bool ends_row;          /* its mask only says where a row that a cluster shares ends; also of a SELECT */
      bool is_shifted;        /* it reads a plain buffer, and may take the aligned vectors around each of its own */
      bool sinks;             /* it had better be late than take registers; also of a FETCH */
    };
  };
} td_attrs;

#endif
