/* The ops that the generator adds. They stand here so that one printer serves every form of the IR. */
#ifndef TD_CORE_IR_LOWERED_OPS_H
#define TD_CORE_IR_LOWERED_OPS_H

/* Rows are as in core/ir/op.h. The ops from POINTER on appear once tiles have become the scalars of one thread. */
/* clang-format off */
#define TD_LOWERED_OPS(X) \
  X(STRIDE,      stride,      TD_PURE)        /* of operand `index` along axis, in elements */ \
  X(PHASE,       phase,       TD_PURE)        /* which of a call's launches this is; the host supplies it */ \
  X(KERNEL,      kernel,      TD_EFFECT)      /* (each td_result?) body runs on the device, the rest on the host */ \
  X(ID,          id,          TD_DECLARATION) /* what `instruction` says of the thread */ \
  X(VAR,         var,         TD_DECLARATION) /* a value in registers that loops and branches carry */ \
  X(GET,         get,         TD_READS)       /* (var); of one thread, one register */ \
  X(SET,         set,         TD_EFFECT)      /* (var, value); of one thread, one register */ \
  X(LOOP,        loop,        TD_EFFECT)      /* body, again and again */ \
  X(LEAVE,       leave,       TD_EFFECT)      /* (bool) leaves the LOOP that holds it directly */ \
  X(PIECE,       piece,       TD_PURE)        /* (x) from starts, in x's own threads; past x's end it is undefined */ \
  X(FUNNEL,      funnel,      TD_PURE)        /* (x, y) each run of steps[axis] of x, then y's, from starts[axis] on */ \
  X(OPAQUE,      opaque,      TD_PURE)        /* (x) in words of neighbours along axis; no compiler knows it for x */ \
  X(SLOT,        slot,        TD_PURE)        /* (buffer, token) one slot of it, or a view of that */ \
  X(COPY_IN,     copy_in,     TD_EFFECT)      /* an asynchronous load into the buffer at TD_COPY_BUFFER: TMA or cp.async */ \
  X(COPY_OUT,    copy_out,    TD_EFFECT)      /* a TMA store from there */ \
  X(LOCATE,      locate,      TD_PURE)        /* an access of rank 0 that only gives its address, as an i64 */ \
  X(MMA,         mma,         TD_EFFECT)      /* (var, a, b) var += a b; each operand is a tile or a buffer */ \
  X(MMA_READY,   mma_ready,   TD_EFFECT)      /* (var) its sums are complete in their registers by now */ \
  X(MMA_WAIT,    mma_wait,    TD_EFFECT)      /* (vars and buffers...) until at most `in_flight` MMAs are running */ \
  X(PRODUCE,     produce,     TD_EFFECT)      /* body fills the next slot of a ring */ \
  X(ACQUIRE,     acquire,     TD_EFFECT)      /* (position, mbarriers?) gives a ring's next slot, once it is empty */ \
  X(AWAIT,       await,       TD_EFFECT)      /* (position, mbarriers?) gives its next slot, once it is full */ \
  X(RELEASE,     release,     TD_EFFECT)      /* (position, mbarriers) frees its oldest slot */ \
  X(MERGE,       merge,       TD_EFFECT)      /* (var, ...) combines it across the parts of split-K, for its owner */ \
  X(ALL_REDUCE,  all_reduce,  TD_EFFECT)      /* (scalar, position) combines it across the blocks of a cluster */ \
  X(OWNS,        owns,        TD_DECLARATION) /* whether this block finishes this warp's share of a split */ \
  X(BARRIER,     barrier,     TD_EFFECT)      /* of the threads that compute */ \
  X(INSTRUCTION, instruction, TD_EFFECT)      /* (arguments...) row `instruction` of the target's table */ \
  X(TENSOR_MAP,  tensor_map,  TD_DECLARATION) /* how TMA sees an operand */ \
  X(POINTER,     pointer,     TD_PURE)        /* (array or buffer, bytes) and `skip` bytes further */ \
  X(ADDRESS,     address,     TD_PURE)        /* (pointer) as a number */ \
  X(FETCH,       fetch,       TD_READS)       /* (pointer, condition, value otherwise) */ \
  X(PUT,         put,         TD_EFFECT)      /* (pointer, condition, value) */ \
  X(MODIFY,      modify,      TD_EFFECT)      /* (pointer, value, expected?) an atomic of the target */ \
  X(JOIN,        join,        TD_PURE)        /* (parts...) elements into a word, or words into a vector */ \
  X(PART,        part,        TD_PURE)        /* (word or vector) one part of it */ \
  X(COMPUTE,     compute,     TD_PURE)        /* (arguments...) an instruction with no effect */ \
  X(MULTIPLY,    multiply,    TD_EFFECT)      /* (var, operands...) one matrix instruction */
/* clang-format on */

#endif
