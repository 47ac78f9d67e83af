/* Happens-before. A warp's lanes are separate threads: only a sync tells each what the others have done. */
#include "sim/machine/machine.h"

sim_clock td_sim_clock(sim_machine *m, sim_clock *clock) {
  return *clock ? *clock : (*clock = TD_NEW(m->arena, sim_knowledge, m->most_actors));
}

static void raise_to(uint32_t *time, uint32_t other) { *time = other > *time ? other : *time; }

static void join(const sim_warp *w, sim_clock to, const sim_knowledge *from) {
  int actors = w->block->cluster->actors;
#pragma omp simd
  for (int actor = 0; actor < actors; actor++) {
    to[actor].done = from[actor].done > to[actor].done ? from[actor].done : to[actor].done;
    to[actor].fenced = from[actor].fenced > to[actor].fenced ? from[actor].fenced : to[actor].fenced;
  }
}

/* The clocks that take what `lanes` learn; gives how many. Lanes that learn apart from the rest share one. */
static int clocks_of(sim_warp *w, uint32_t lanes, sim_clock clocks[2]) {
  int count = 0;
  if (lanes == SIM_ALL_LANES) {
    clocks[count++] = w->clock;
  } else {
    if (!w->further_lanes) join(w, td_sim_clock(w->machine, &w->further), w->clock);
    w->further_lanes |= lanes;
  }
  if (w->further_lanes) clocks[count++] = w->further;
  return count;
}

void td_sim_release(sim_warp *w, uint32_t lanes, sim_clock *to) {
  join(w, td_sim_clock(w->machine, to), lanes & w->further_lanes ? w->further : w->clock);
  SIM_EACH_LANE(lane, lanes) (*to)[(uint32_t)w->first_actor + lane].done = w->time;
  w->time++;
}

void td_sim_acquire(sim_warp *w, uint32_t lanes, const sim_knowledge *from) {
  sim_clock clocks[2];
  for (int i = clocks_of(w, lanes, clocks); i--;) join(w, clocks[i], from);
}

void td_sim_learn(sim_warp *w, uint32_t lanes, int actor, uint32_t time) {
  sim_clock clocks[2];
  for (int i = clocks_of(w, lanes, clocks); i--;) raise_to(&clocks[i][actor].done, time);
}

void td_sim_sync_lanes(sim_warp *w) {
  if (w->further_lanes) join(w, w->clock, w->further);
  w->further_lanes = 0, w->drifted_at = NULL;
  for (int lane = 0; lane < SIM_LANES; lane++) w->clock[w->first_actor + lane].done = w->time;
  w->time++;
}

void td_sim_proxy_fence(sim_warp *w) {
  sim_clock clocks[2];
  for (int i = clocks_of(w, w->lanes, clocks); i--;) {
    for (sim_knowledge *k = clocks[i], *end = k + w->block->cluster->actors; k < end; k++)
      raise_to(&k->fenced, k->done);
    SIM_EACH_LANE(lane, w->lanes) clocks[i][(uint32_t)w->first_actor + lane].fenced = w->time;
  }
  w->time++;
}
