/* Starts clusters, gives their warps turns in a random order, and sees blocks out. */
#include "sim/machine/machine.h"

enum { SHORTEST_TURN = 8, TURN_LENGTHS = 14, REGISTER_FILE = 65536, WARPGROUP = 4 };

uint32_t td_sim_random(sim_machine *m, uint32_t limit) {
  m->random = m->random * 6364136223846793005u + 1442695040888963407u;
  return (uint32_t)((m->random >> 32) * limit >> 32);
}

static void build_cluster(sim_machine *m, sim_cluster *cluster) {
  cluster->blocks = TD_NEW(m->arena, sim_block, m->blocks);
  cluster->actors = m->blocks * m->warps * (SIM_LANES + SIM_QUEUE_COUNT);
  for (int rank = 0; rank < m->blocks; rank++) {
    sim_block *block = &cluster->blocks[rank];
    *block = (sim_block){cluster, rank, .warps = TD_NEW(m->arena, sim_warp, m->warps),
                         .visits = TD_NEW(m->arena, sim_stamp, m->most_actors)};
    for (int index = 0; index < m->warps; index++) {
      sim_warp *w = &block->warps[index];
      *w = (sim_warp){m, block, index, .constants = m->code->constants, .time = 1};
      w->quarter = index * SIM_QUARTERS / m->warps, w->first_actor = (rank * m->warps + index) * SIM_LANES;
      w->registers = TD_NEW(m->arena, sim_register, m->code->registers);
      w->wgmma_registers = TD_NEW(m->arena, sim_wgmma_register, m->code->wgmma_registers);
      td_sim_clock(m, &w->clock);
    }
  }
}

/* Times go on from those of the cluster that was here before, so no clock needs clearing. */
static void start_warp(sim_warp *w) {
  td_sim_sync_lanes(w);
  w->pc = 0, w->active = SIM_ALL_LANES;
  w->awaited = NULL, w->has_exited = false;
  w->follows_launch = !w->machine->program->overlap;
  w->cluster_phase = w->block->cluster->barrier.phase;
  w->register_limit = REGISTER_FILE / w->machine->program->threads / 8 * 8;
  for (sim_queue *queue = w->queues; queue < w->queues + SIM_QUEUE_COUNT; queue++)
    queue->lanes = queue->group_count = 0, queue->completed = queue->issued;
}

static void start_cluster(sim_machine *m, sim_cluster *cluster, int64_t number) {
  if (!cluster->blocks) build_cluster(m, cluster);
  cluster->number = number, cluster->running = m->blocks;
  cluster->eagerness = (int)td_sim_random(m, 3);
  cluster->barrier.arrived = 0, cluster->barrier.count = sim_thread_actors(m);
  for (sim_block *block = cluster->blocks; block < cluster->blocks + m->blocks; block++) {
    block->running = m->warps, block->mbarrier_count = block->spare_registers = 0;
    for (int id = 0; id < SIM_NAMED_BARRIERS; id++) block->named[id].arrived = 0;
    td_sim_clear_shared(m, block);
    for (int index = 0; index < m->warps; index++) start_warp(&block->warps[index]);
  }
}

void td_sim_wake(const sim_machine *m, const sim_cluster *cluster, const void *what) {
  for (sim_block *block = cluster->blocks; block < cluster->blocks + m->blocks; block++)
    for (sim_warp *w = block->warps; w < block->warps + m->warps; w++)
      if (w->awaited == what) w->awaited = NULL;
}

static bool was_awaited(const sim_machine *m, const sim_block *block, sim_stamp visit) {
  for (const sim_warp *w = block->warps; w < block->warps + m->warps; w++)
    if (w->clock[visit.actor].done >= visit.time) return true;
  return false;
}

static void leave_block(sim_warp *w) {
  const sim_machine *m = w->machine;
  const sim_block *block = w->block;
  for (const sim_stamp *visit = block->visits; visit < block->visits + block->cluster->actors; visit++) {
    if (was_awaited(m, block, *visit)) continue;
    w->at = &m->code->instructions[visit->pc];
    td_sim_fault(w, "early exit: the block exits, and has not waited for this to be done with its shared memory");
  }
  for (int index = 0; index < m->warps; index++)
    if (block->warps[index].queues[SIM_WGMMAS].issued !=
        block->warps[index / WARPGROUP * WARPGROUP].queues[SIM_WGMMAS].issued)
      td_sim_fault(&block->warps[index], "lanes apart: the warps of a warpgroup ran different numbers of wgmmas");
  block->cluster->running--;
}

void td_sim_exit(sim_warp *w) {
  td_sim_sync_lanes(w);
  for (sim_queue *queue = w->queues; queue < w->queues + SIM_QUEUE_COUNT; queue++)
    td_sim_land(&queue->pieces, UINT32_MAX);
  w->awaited = w, w->has_exited = true;
  w->block->running--;
  td_sim_barriers_lose(w);
  if (!w->block->running) leave_block(w);
}

/* The lanes that are furthest behind run, so lanes that part meet again at the first place that they share. */
static void park(sim_warp *w, int pc, uint32_t lanes) {
  int at = w->parked_count;
  while (at && w->parked[at - 1].pc < pc) at--;
  if (at && w->parked[at - 1].pc == pc) {
    w->parked[at - 1].lanes |= lanes;
    return;
  }
  for (int i = w->parked_count++; i > at; i--) w->parked[i] = w->parked[i - 1];
  w->parked[at] = (sim_lanes_at){pc, lanes};
}

static uint32_t lanes_where(const td_bits *condition) {
  uint32_t lanes = 0;
  for (int lane = 0; lane < SIM_LANES; lane++) lanes |= (uint32_t)(condition[lane] != 0) << lane;
  return lanes;
}

void td_sim_branch(sim_warp *w) {
  int target = w->at->number;
  uint32_t staying = w->at->slots[0] < 0 ? 0 : w->active & lanes_where(sim_slot(w, 0));
  bool some_have_left = target < w->pc && w->parked_count && w->parked[w->parked_count - 1].pc == w->pc;
  if (some_have_left) w->drifted_at = w->at;
  if (!staying) w->pc = target;
  else if (staying != w->active) park(w, target, w->active & ~staying), w->active = staying;
}

void td_sim_no_op(sim_warp *w) { (void)w; }

static void check_together(const sim_warp *w) {
  unsigned flags = w->at->ptx->flags;
  if (flags & (SIM_TOGETHER | SIM_ALIGNED) && w->lanes != SIM_ALL_LANES)
    td_sim_fault(w, "lanes apart: it needs the whole warp, and only the lanes 0x%08x reach it", w->lanes);
  if (flags & SIM_ALIGNED && w->drifted_at)
    td_sim_fault(w, "lanes apart: they left %s at different steps, and no __syncwarp has joined them",
                 td_sim_describe(w->machine, w->drifted_at));
}

static void take_turn(sim_warp *w, int length) {
  for (const sim_instruction *code = w->machine->code->instructions; length && !w->awaited; length--) {
    if (w->parked_count && w->parked[w->parked_count - 1].pc <= w->pc) {
      park(w, w->pc, w->active);
      w->pc = w->parked[--w->parked_count].pc, w->active = w->parked[w->parked_count].lanes;
    }
    const sim_instruction *in = w->at = &code[w->pc++];
    w->lanes = in->is_guarded ? w->active & lanes_where(sim_slot(w, in->slot_count - 1)) : w->active;
    if (!w->lanes) continue;
    if (in->touches_wgmma) td_sim_check_wgmma_registers(w);
    if (in->ptx) check_together(w);
    in->model(w);
  }
}

static sim_warp *choose_warp(sim_machine *m, const sim_cluster *cluster) {
  int count = m->blocks * m->warps, first = (int)td_sim_random(m, (uint32_t)count);
  int step = td_sim_random(m, 2) ? 1 : count - 1;
  for (int i = 0, at = first; i < count; i++, at = (at + step) % count) {
    sim_warp *w = &cluster->blocks[at / m->warps].warps[at % m->warps];
    if (!w->awaited) return w;
  }
  td_sim_deadlock(m, cluster);
}

void td_sim_run(sim_machine *m) {
  m->warps = m->program->threads / SIM_LANES, m->blocks = (int)td_larger(m->program->cluster, 1);
  m->most_actors = m->blocks * (m->warps * (SIM_LANES + SIM_QUEUE_COUNT) + SIM_MOST_MBARRIERS);
  sim_cluster *resident[SIM_RESIDENT_CLUSTERS];
  /* Clusters start from any one on, going up or down. */
  int64_t count = m->cluster_count, next = td_sim_random(m, (uint32_t)count);
  int64_t step = td_sim_random(m, 2) ? 1 : count - 1;
  for (int64_t left = count, running = 0; left || running;) {
    bool has_room = left && running < SIM_RESIDENT_CLUSTERS;
    if (has_room) resident[running++] = TD_NEW(m->arena, sim_cluster, 1);
    int64_t chosen = has_room ? running - 1 : td_sim_random(m, (uint32_t)running);
    sim_cluster *cluster = resident[chosen];
    if (cluster->running) take_turn(choose_warp(m, cluster), SHORTEST_TURN << td_sim_random(m, TURN_LENGTHS));
    else if (left) start_cluster(m, cluster, next), next = (next + step) % count, left--;
    else resident[chosen] = resident[--running];
  }
}
