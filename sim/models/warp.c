/* Where a thread is, and what the lanes of a warp do together. */
#include "sim/machine/machine.h"

static void give(sim_warp *w, td_bits value) {
  SIM_EACH_LANE(lane, w->lanes) sim_slot(w, 0)[lane] = value;
}

void td_sim_parameter(sim_warp *w) { give(w, w->machine->parameters[w->at->number]); }
void td_sim_shared_base(sim_warp *w) {
  give(w, SIM_SHARED_WINDOW | (td_bits)w->block->rank << SIM_RANK_SHIFT | SIM_SHARED_START);
}

static void lane_number(sim_warp *w) {
  SIM_EACH_LANE(lane, w->lanes) sim_slot(w, 0)[lane] = lane;
}
static void thread_number(sim_warp *w) {
  SIM_EACH_LANE(lane, w->lanes) sim_slot(w, 0)[lane] = (td_bits)w->index * SIM_LANES + lane;
}
static void thread_count(sim_warp *w) { give(w, (td_bits)w->machine->program->threads); }
static void block_number(sim_warp *w) {
  give(w, (td_bits)(w->block->cluster->number * w->machine->blocks + w->block->rank));
}
static void block_count(sim_warp *w) { give(w, (td_bits)(w->machine->cluster_count * w->machine->blocks)); }
static void one(sim_warp *w) { give(w, 1); }
static void rank(sim_warp *w) { give(w, (td_bits)w->block->rank); }
static void ticks(sim_warp *w) { give(w, w->time); }

/* These join lanes that have drifted apart, but order no memory. */
static void join_lanes(sim_warp *w, int mask_operand) {
  if ((uint32_t)td_sim_uniform(w, mask_operand) != SIM_ALL_LANES)
    td_sim_fault(w, "not modelled: a mask that leaves lanes out");
  w->drifted_at = NULL;
}

static void sync_warp(sim_warp *w) { join_lanes(w, 0), td_sim_sync_lanes(w); }

static void shuffle(sim_warp *w) {
  join_lanes(w, 4);
  if (td_sim_uniform(w, 3) != SIM_LANES - 1) td_sim_fault(w, "not modelled: a shuffle within part of a warp");
  sim_register from;
  memcpy(from, sim_operand(w, 1, 0), sizeof from);
  uint32_t own = sim_has(w, ".bfly") ? SIM_LANES - 1 : 0;
  SIM_EACH_LANE(lane, w->lanes) sim_slot(w, 0)[lane] = from[((lane & own) ^ sim_word(w, 2, lane)) % SIM_LANES];
}

static void vote(sim_warp *w) {
  join_lanes(w, 2);
  uint32_t ballot = 0;
  SIM_EACH_LANE(lane, w->lanes) ballot |= (uint32_t)(sim_word(w, 1, lane) != 0) << lane;
  give(w, sim_has(w, ".any") ? ballot != 0 : sim_has(w, ".all") ? ballot == SIM_ALL_LANES : ballot);
}

static void reduce_lanes(sim_warp *w) {
  join_lanes(w, 2);
  int64_t sum = 0, least = INT32_MAX, most = INT32_MIN;
  SIM_EACH_LANE(lane, w->lanes) {
    int32_t value = (int32_t)sim_word(w, 1, lane);
    sum += value, least = td_smaller(least, value), most = td_larger(most, value);
  }
  give(w, (uint32_t)(sim_has(w, ".add") ? sum : sim_has(w, ".min") ? least : most));
}

/* Which lane is not stated, only that it is always the same one. */
static void elect(sim_warp *w) {
  enum { ELECTED = 5 };
  join_lanes(w, 1), td_sim_expect_members(w, 0, 2), give(w, ELECTED);
  SIM_EACH_LANE(lane, w->lanes) sim_slot(w, 1)[lane] = lane == ELECTED;
}

/* Registers go to and from a pool of the block's, which starts empty. */
static void set_register_limit(sim_warp *w) {
  int limit = (int)td_sim_uniform(w, 0), growth = limit - w->register_limit;
  if (limit < 24 || limit > 256 || limit % 8 || (sim_has(w, ".inc") ? growth < 0 : growth > 0))
    td_sim_fault(w, "bad operand: a thread cannot go from %d registers to %d", w->register_limit, limit);
  if (growth > w->block->spare_registers) {
    sim_retry_after(w, w->block);
    return;
  }
  w->block->spare_registers -= growth, w->register_limit = limit;
  td_sim_wake(w->machine, w->block->cluster, w->block);
}

static void follow_launch(sim_warp *w) { w->follows_launch = true; }
static void trap(sim_warp *w) { td_sim_fault(w, "trap: the kernel stops itself"); }

/* clang-format off */
const sim_opcode td_sim_warp_opcodes[] = {
    SIM_OPCODE("%laneid", "", lane_number, 1, SIM_RESULT, 80),
    SIM_OPCODE("%tid.x", "", thread_number, 1, SIM_RESULT, 80),
    SIM_OPCODE("%ntid.x", "", thread_count, 1, SIM_RESULT, 80),
    SIM_OPCODE("%ctaid.x", "", block_number, 1, SIM_RESULT, 80),
    SIM_OPCODE("%nctaid.x", "", block_count, 1, SIM_RESULT, 80),
    SIM_OPCODE("%cluster_ctarank", "", rank, 1, SIM_RESULT, 90),
    SIM_OPCODE("%nctaid.z", "", one, 1, SIM_RESULT, 80),
    SIM_OPCODE("%clock64", "", ticks, 1, SIM_RESULT, 80),
    SIM_OPCODE("bar.warp.sync", "", sync_warp, 1, SIM_TOGETHER, 80),
    SIM_OPCODE("shfl.sync", "idx bfly", shuffle, 5, SIM_RESULT | SIM_TOGETHER, 80),
    SIM_OPCODE("vote.sync", "any all ballot", vote, 3, SIM_RESULT | SIM_TOGETHER, 80),
    SIM_OPCODE("redux.sync", "add min max", reduce_lanes, 3, SIM_RESULT | SIM_TOGETHER, 80),
    SIM_OPCODE("elect.sync", "", elect, 2, SIM_RESULT | SIM_TOGETHER, 90),
    SIM_OPCODE("setmaxnreg", "inc dec sync aligned", set_register_limit, 1, SIM_ALIGNED | SIM_ONE_GENERATION, 90),
    SIM_OPCODE("griddepcontrol.wait", "", follow_launch, 0, 0, 90),
    SIM_OPCODE("trap", "", trap, 0, 0, 80),
    /* These change only the timing. */
    SIM_OPCODE("griddepcontrol.launch_dependents", "", td_sim_no_op, 0, 0, 90),
    SIM_OPCODE("prefetch.tensormap", "", td_sim_no_op, 1, 0, 90),
    SIM_OPCODE("nanosleep", "", td_sim_no_op, 1, 0, 80),
    {0}};
/* clang-format on */
