/* The simulated GPU: a few clusters of blocks of warps. A warp runs one instruction at a time in its active lanes. */
#ifndef TD_SIM_MACHINE_MACHINE_H
#define TD_SIM_MACHINE_MACHINE_H

#include <string.h>

#include "core/base/integer.h"
#include "sim/code.h"

#define SIM_ALL_LANES 0xffffffffu
#define SIM_EACH_LANE(lane, lanes)                                                                                  \
  for (uint32_t lane, lane##s_left = (lanes); lane##s_left && (lane = (uint32_t)__builtin_ctz(lane##s_left), true); \
       lane##s_left &= lane##s_left - 1)

/* A shared address has its block's rank above its offset, and CUDA keeps the first kilobyte for itself. A generic
   address in one of the two windows is a shared one, or the number of a parameter that is a tensor map. */
enum { SIM_RANK_SHIFT = 24, SIM_SHARED_START = 1024, SIM_CHUNK = 16, SIM_QUARTERS = 4 };
#define SIM_SHARED_WINDOW ((td_bits)1 << 62)
#define SIM_MAP_WINDOW ((td_bits)1 << 61)

enum { SIM_RESIDENT_CLUSTERS = 3, SIM_NAMED_BARRIERS = 16, SIM_MOST_MBARRIERS = 256, SIM_MOST_GROUPS = 64 };

/* Order is kept by vector clocks. An actor is a thread, a warp's queue of asynchronous work, or the copies that count
   on an mbarrier. A clock has an entry for each actor of the cluster. */
typedef struct sim_knowledge {
  uint32_t done;   /* all that the actor did up to this time happened before */
  uint32_t fenced; /* and up to this time, before a proxy fence too */
} sim_knowledge;
typedef sim_knowledge *sim_clock;

typedef enum sim_access_flags {
  SIM_READS = 0,
  SIM_WRITES = 1,
  SIM_ATOMIC = 2,
  SIM_ASYNC_PROXY = 4 /* TMA and wgmma, which see other writes only past a fence.proxy.async */
} sim_access_flags;

/* Who touched something, and when. Times start at 1. */
typedef struct sim_stamp {
  uint32_t time, pc;
  uint16_t actor;
  uint8_t flags;
  uint8_t swizzle; /* the span in bytes with which a tensor map or a descriptor reached it, 16 for none; else 0 */
} sim_stamp;

/* Up to 16 bytes that an asynchronous copy has yet to move. */
typedef struct sim_piece {
  char *to;
  const char *from; /* NULL if they are in `data` */
  char data[SIM_CHUNK];
  td_scalar_fn *combine; /* with what is there, in elements of `size` bytes; or NULL */
  uint32_t time;
  uint8_t bytes, valid, size; /* the bytes past `valid` are zeros */
} sim_piece;

typedef struct sim_pieces {
  sim_piece *items;
  int count, capacity;
} sim_pieces;

/* Asynchronous work that a warp commits in groups, and waits for in order. Its times count the instructions. */
typedef enum sim_queue_kind { SIM_CP_ASYNC, SIM_BULK_STORES, SIM_WGMMAS, SIM_QUEUE_COUNT } sim_queue_kind;
typedef struct sim_queue {
  uint32_t issued, completed, lanes;
  uint32_t groups[SIM_MOST_GROUPS], group_count; /* the times at the last commits */
  sim_pieces pieces;
} sim_queue;

/* A named barrier, a cluster's barrier or an mbarrier. */
typedef struct sim_barrier {
  uint32_t address, phase;
  int count, arrived;
  bool awaits_all; /* a named barrier with no count of its own: every warp that has not exited */
  sim_clock arrivals, completed;
  /* The rest is an mbarrier's. */
  int64_t expected_bytes, copied_bytes;
  sim_stamp made, copies; /* the second is what this phase's copies are stamped with */
  sim_pieces pieces;
} sim_barrier;

typedef struct sim_wgmma_register {
  uint32_t busy_until; /* a time of the warp's queue */
  uint32_t fences;     /* how many the warp had passed when it was last written */
  bool is_accumulator;
  const sim_instruction *user;
} sim_wgmma_register;

typedef struct sim_lanes_at {
  int pc;
  uint32_t lanes;
} sim_lanes_at;

struct sim_warp {
  struct sim_machine *machine;
  struct sim_block *block;
  int index, quarter; /* in its block */
  int first_actor;    /* its first lane's */
  sim_register *registers, *constants;

  const sim_instruction *at;
  int pc;
  uint32_t active, lanes;             /* at this pc; and of those, the ones that the guard lets through */
  sim_lanes_at parked[SIM_LANES + 1]; /* the other lanes, the furthest ahead first */
  int parked_count;
  const sim_instruction *drifted_at; /* the loop that its lanes left one by one, with no sync since */
  const void *awaited;               /* NULL if it can run */
  bool has_exited, follows_launch;

  uint32_t time;
  sim_clock clock, further; /* what all lanes know; and what `further_lanes` do, having waited by themselves */
  uint32_t further_lanes;
  sim_queue queues[SIM_QUEUE_COUNT];
  uint32_t cluster_phase, fences;
  int register_limit;
  sim_wgmma_register *wgmma_registers;
};

typedef struct sim_block {
  struct sim_cluster *cluster;
  int rank, running; /* warps */
  sim_warp *warps;
  char *shared;
  struct sim_shadow *shadow;
  sim_barrier named[SIM_NAMED_BARRIERS], *mbarriers[SIM_MOST_MBARRIERS];
  int mbarrier_count, spare_registers;
  sim_stamp *visits; /* for each actor, its last use of this block's memory that the block must outlive */
} sim_block;

typedef struct sim_cluster {
  int64_t number;
  sim_block *blocks;
  int running;   /* blocks */
  int actors;    /* so far */
  int eagerness; /* of 2 copies, how many move their data at once and not at the last moment */
  sim_barrier barrier;
} sim_cluster;

/* Global memory that the kernel may touch. */
typedef struct sim_region {
  uint64_t begin, end;
} sim_region;

/* What cuTensorMapEncodeTiled records. Dimension 0 is the fastest. */
typedef struct sim_tensor_map {
  const char *flaw;
  uint64_t address, extents[5], strides[5];
  uint16_t box[5];
  uint8_t rank, swizzle, dtype; /* a swizzle of 16 bytes is none */
} sim_tensor_map;

typedef struct sim_machine {
  const td_program *program;
  const sim_code *code;
  td_bits *parameters;
  sim_tensor_map *maps; /* by parameter */
  sim_region *regions, *last_region;
  int region_count;
  int64_t cluster_count;
  uint64_t random;
  td_arena *arena;
  td_error *err;

  int warps, blocks, most_actors; /* in a block; in a cluster */
  struct sim_matrices *matrices;
} sim_machine;

/* schedule.c */
/* A fault jumps to the arena's guard with TD_ERR_DEVICE. */
void td_sim_run(sim_machine *m);
uint32_t td_sim_random(sim_machine *m, uint32_t limit);
/* Lets the warps of a cluster that await `what` run again. */
void td_sim_wake(const sim_machine *m, const sim_cluster *cluster, const void *what);
/* The warp will try its instruction again once `what` wakes it. */
static inline void sim_retry_after(sim_warp *w, const void *what) { w->awaited = what, w->pc--; }

/* faults.c. A message starts with the kind of fault, as docs/simulator.md lists them. */
_Noreturn void td_sim_fault(const sim_warp *w, const char *format, ...) TD_PRINTF(2);
_Noreturn void td_sim_deadlock(const sim_machine *m, const sim_cluster *cluster);
/* As "`ldmatrix...` at file:line". */
const char *td_sim_describe(const sim_machine *m, const sim_instruction *in);

/* clocks.c */
static inline int sim_thread_actors(const sim_machine *m) { return m->blocks * m->warps * SIM_LANES; }
static inline int sim_queue_actor(const sim_warp *w, sim_queue_kind kind) {
  return sim_thread_actors(w->machine) + w->first_actor / SIM_LANES * SIM_QUEUE_COUNT + (int)kind;
}
static inline uint32_t sim_pc(const sim_warp *w) { return (uint32_t)(w->at - w->machine->code->instructions); }
static inline sim_stamp sim_stamp_of(const sim_warp *w, uint32_t lane, unsigned flags) {
  return (sim_stamp){w->time, sim_pc(w), (uint16_t)((uint32_t)w->first_actor + lane), .flags = (uint8_t)flags};
}
static inline sim_clock sim_clock_of(const sim_warp *w, uint32_t lane) {
  return w->further_lanes >> lane & 1 ? w->further : w->clock;
}
static inline bool sim_follows(const sim_warp *w, uint32_t lane, sim_stamp earlier) {
  return sim_clock_of(w, lane)[earlier.actor].done >= earlier.time || earlier.actor == (uint32_t)w->first_actor + lane;
}
/* `*to` is made when first needed. */
void td_sim_release(sim_warp *w, uint32_t lanes, sim_clock *to);
void td_sim_acquire(sim_warp *w, uint32_t lanes, const sim_knowledge *from);
void td_sim_learn(sim_warp *w, uint32_t lanes, int actor, uint32_t time);
void td_sim_sync_lanes(sim_warp *w);
void td_sim_proxy_fence(sim_warp *w);
sim_clock td_sim_clock(sim_machine *m, sim_clock *clock);

/* global.c and shared.c. Each checks an access, and gives the bytes. */
char *td_sim_global(const sim_warp *w, td_bits address, int64_t bytes, int alignment, unsigned flags);
/* `lane` orders it, and `stamp` says whose it is. It lies within one chunk, and is aligned to its size. */
char *td_sim_shared(const sim_warp *w, uint32_t lane, uint32_t address, int bytes, sim_stamp stamp);
sim_block *td_sim_block_at(const sim_warp *w, uint32_t address, int bytes);
void td_sim_clear_shared(sim_machine *m, sim_block *block);
static inline uint32_t sim_offset(uint32_t address) { return address % (1u << SIM_RANK_SHIFT) - SIM_SHARED_START; }
/* The block must not exit before this has happened. */
static inline void sim_visit(sim_block *block, sim_stamp stamp) { block->visits[stamp.actor] = stamp; }
/* The 16-byte chunks of each 128 bytes change places, by the bits of the address above those. */
static inline uint32_t sim_swizzled(uint32_t address, uint32_t span) {
  return address ^ (address >> 3 & (span - SIM_CHUNK));
}

/* queues.c */
/* Moves the piece now, or leaves it in `later`. */
void td_sim_move_piece(sim_warp *w, sim_pieces *later, const sim_piece *piece, bool now);
bool td_sim_is_eager(sim_warp *w);
void td_sim_land(sim_pieces *pieces, uint32_t until);
/* Stamps the next instruction of a queue. */
sim_stamp td_sim_enqueue(sim_warp *w, sim_queue_kind kind, unsigned flags);
void td_sim_commit(sim_warp *w, sim_queue_kind kind);
/* Until at most as many groups run as the instruction's operand says. */
void td_sim_wait_for_groups(sim_warp *w, sim_queue_kind kind);

/* What one model needs of another. */
void td_sim_check_wgmma_registers(sim_warp *w);
void td_sim_barriers_lose(sim_warp *w);
/* Counts bytes on the mbarrier at `address`. Their pieces go to the barrier's, under `*stamp`. */
sim_barrier *td_sim_count_bytes(sim_warp *w, uint32_t lane, uint32_t address, int64_t bytes, sim_stamp *stamp);

/* The current instruction's operands. */
static inline td_bits *sim_slot(const sim_warp *w, int index) {
  int slot = w->at->slots[index];
  return slot < 0 ? w->constants[-1 - slot] : w->registers[slot];
}
static inline td_bits *sim_operand(const sim_warp *w, int operand, int member) {
  return sim_slot(w, w->at->ptx->starts[operand] + member);
}
static inline int sim_members(const sim_warp *w, int operand) {
  return w->at->ptx->starts[operand + 1] - w->at->ptx->starts[operand];
}
static inline uint32_t sim_word(const sim_warp *w, int operand, uint32_t lane) {
  return (uint32_t)sim_operand(w, operand, 0)[lane];
}
static inline bool sim_has(const sim_warp *w, const char *modifier) { return strstr(w->at->ptx->mnemonic, modifier); }
/* An operand that must be the same in every lane that takes part. */
td_bits td_sim_uniform(const sim_warp *w, int operand);
void td_sim_expect_members(const sim_warp *w, int operand, int count);

#endif
