/* A block's named barriers, and the barrier of its cluster. Both count threads, a warp at a time. */
#include "sim/machine/machine.h"

static void arrive(sim_warp *w, sim_barrier *barrier) {
  td_sim_release(w, SIM_ALL_LANES, &barrier->arrivals);
  barrier->arrived += SIM_LANES;
}

static void complete_named(sim_machine *m, sim_block *block, sim_barrier *barrier) {
  if (!barrier->arrived || barrier->arrived < barrier->count) return;
  for (sim_warp *w = block->warps; w < block->warps + m->warps; w++)
    if (w->awaited == barrier)
      w->awaited = NULL, td_sim_sync_lanes(w), td_sim_acquire(w, SIM_ALL_LANES, barrier->arrivals);
  memset(barrier->arrivals, 0, (size_t)block->cluster->actors * sizeof *barrier->arrivals);
  barrier->arrived = 0;
}

static void named_barrier(sim_warp *w) {
  td_bits id = td_sim_uniform(w, 0);
  bool has_count = w->at->ptx->operand_count > 1;
  int count = has_count ? (int)td_sim_uniform(w, 1) : w->block->running * SIM_LANES;
  if (id >= SIM_NAMED_BARRIERS || count <= 0 || count % SIM_LANES)
    td_sim_fault(w, "bad operand: barrier %d for %d threads", (int)id, count);
  sim_barrier *barrier = &w->block->named[id];
  if (barrier->arrived && barrier->count != count)
    td_sim_fault(w, "bad operand: it counts %d threads on barrier %d, where others count %d", count, (int)id,
                 barrier->count);
  barrier->count = count, barrier->awaits_all = !has_count;
  arrive(w, barrier);
  if (sim_has(w, ".sync")) w->awaited = barrier;
  complete_named(w->machine, w->block, barrier);
}

static void complete_cluster(sim_warp *w) {
  sim_cluster *cluster = w->block->cluster;
  sim_barrier *barrier = &cluster->barrier;
  if (!barrier->arrived || barrier->arrived < barrier->count) return;
  memcpy(td_sim_clock(w->machine, &barrier->completed), barrier->arrivals,
         (size_t)cluster->actors * sizeof *barrier->arrivals);
  barrier->arrived = 0, barrier->phase++;
  td_sim_wake(w->machine, cluster, barrier);
}

/* A warp's `cluster_phase` counts its arrivals. */
static void cluster_arrive(sim_warp *w) {
  sim_barrier *barrier = &w->block->cluster->barrier;
  if (w->cluster_phase++ != barrier->phase)
    td_sim_fault(w, "arrival count: the warp arrives twice with no wait between");
  arrive(w, barrier);
  complete_cluster(w);
}

static void cluster_wait(sim_warp *w) {
  sim_barrier *barrier = &w->block->cluster->barrier;
  if (w->cluster_phase != barrier->phase || !barrier->completed) sim_retry_after(w, barrier);
  else td_sim_acquire(w, SIM_ALL_LANES, barrier->completed), w->drifted_at = NULL;
}

void td_sim_barriers_lose(sim_warp *w) {
  for (sim_barrier *barrier = w->block->named; barrier < w->block->named + SIM_NAMED_BARRIERS; barrier++)
    if (barrier->awaits_all) barrier->count -= SIM_LANES, complete_named(w->machine, w->block, barrier);
  sim_barrier *barrier = &w->block->cluster->barrier;
  if (w->cluster_phase != barrier->phase) barrier->arrived -= SIM_LANES;
  barrier->count -= SIM_LANES;
  complete_cluster(w);
}

/* clang-format off */
const sim_opcode td_sim_barrier_opcodes[] = {
    SIM_OPCODE("bar.sync", "", named_barrier, 1, SIM_ALIGNED, 80),
    SIM_OPCODE("bar.arrive", "", named_barrier, 2, SIM_ALIGNED, 80),
    SIM_OPCODE("barrier.sync", "aligned", named_barrier, 1, SIM_TOGETHER, 80),
    SIM_OPCODE("barrier.arrive", "aligned", named_barrier, 2, SIM_TOGETHER, 80),
    SIM_OPCODE("barrier.cluster.arrive", "release relaxed aligned", cluster_arrive, 0, SIM_TOGETHER, 90),
    SIM_OPCODE("barrier.cluster.wait", "acquire aligned", cluster_wait, 0, SIM_TOGETHER, 90),
    {0}};
/* clang-format on */
