/* Asynchronous work: the groups that a warp commits and waits for, and the data that is still on its way.

   An operation claims its shared memory when it is issued and holds it until it is waited for, so the shadow finds a
   fault whenever the data really moves. That is at once or at the last moment, which global memory can tell apart. */
#include "sim/machine/machine.h"

enum { MOST_PIECES = 1 << 16 };

static void move(const sim_piece *piece) {
  const char *from = piece->from ? piece->from : piece->data;
  if (!piece->combine) {
    memcpy(piece->to, from, piece->valid);
    memset(piece->to + piece->valid, 0, (size_t)(piece->bytes - piece->valid));
  }
  for (int at = 0; piece->combine && at < piece->valid; at += piece->size) {
    td_bits args[2] = {0};
    memcpy(&args[0], piece->to + at, piece->size), memcpy(&args[1], from + at, piece->size);
    memcpy(piece->to + at, &(td_bits){piece->combine(args)}, piece->size);
  }
}

bool td_sim_is_eager(sim_warp *w) { return (int)td_sim_random(w->machine, 2) < w->block->cluster->eagerness; }

void td_sim_move_piece(sim_warp *w, sim_pieces *later, const sim_piece *piece, bool now) {
  if (now || later->count == MOST_PIECES) {
    move(piece);
    return;
  }
  if (later->count == later->capacity) {
    sim_piece *items = TD_NEW(w->machine->arena, sim_piece, later->capacity = 2 * later->capacity + SIM_LANES);
    later->items = later->count ? memcpy(items, later->items, (size_t)later->count * sizeof *items) : items;
  }
  later->items[later->count++] = *piece;
}

void td_sim_land(sim_pieces *pieces, uint32_t until) {
  int landed = 0;
  while (landed < pieces->count && pieces->items[landed].time <= until) move(&pieces->items[landed++]);
  pieces->count -= landed;
  if (landed) memmove(pieces->items, pieces->items + landed, (size_t)pieces->count * sizeof *pieces->items);
}

sim_stamp td_sim_enqueue(sim_warp *w, sim_queue_kind kind, unsigned flags) {
  w->queues[kind].lanes |= w->lanes;
  return (sim_stamp){++w->queues[kind].issued, sim_pc(w), (uint16_t)sim_queue_actor(w, kind), .flags = (uint8_t)flags};
}

/* Each thread has groups of its own. One queue can stand for them all while the lanes that use it act together. */
static bool takes_part(const sim_warp *w, const sim_queue *queue) {
  if (queue->lanes & w->lanes && queue->lanes & ~w->lanes)
    td_sim_fault(w, "not modelled: lanes of one warp commit or wait for their groups separately");
  return !(queue->lanes & ~w->lanes);
}

void td_sim_commit(sim_warp *w, sim_queue_kind kind) {
  sim_queue *queue = &w->queues[kind];
  if (takes_part(w, queue)) queue->groups[queue->group_count++ % SIM_MOST_GROUPS] = queue->issued;
}

void td_sim_wait_for_groups(sim_warp *w, sim_queue_kind kind) {
  sim_queue *queue = &w->queues[kind];
  td_bits running = td_sim_uniform(w, 0);
  if (running >= SIM_MOST_GROUPS) td_sim_fault(w, "not modelled: %d groups or more in flight", SIM_MOST_GROUPS);
  if (!queue->lanes || !takes_part(w, queue) || queue->group_count <= running) return;
  uint32_t time = queue->groups[(queue->group_count - 1 - running) % SIM_MOST_GROUPS];
  queue->completed = (uint32_t)td_larger(queue->completed, time);
  td_sim_learn(w, queue->lanes, sim_queue_actor(w, kind), time);
  if (!sim_has(w, ".read")) td_sim_land(&queue->pieces, time);
}
