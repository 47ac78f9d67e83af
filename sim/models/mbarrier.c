/* mbarriers. A phase ends when it has all its arrivals and the copies have brought the bytes that those announced.
   Copies take as long as they may: they finish only when some thread asks. */
#include "sim/machine/machine.h"

enum { MBARRIER_BYTES = 8, LARGEST_COUNT = (1 << 20) - 1 };

static void initialise(sim_warp *w) {
  SIM_EACH_LANE(lane, w->lanes) {
    sim_block *block = w->block;
    uint32_t address = sim_word(w, 0, lane), count = sim_word(w, 1, lane);
    if (count < 1 || count > LARGEST_COUNT) td_sim_fault(w, "bad operand: an mbarrier for %u arrivals", count);
    if (block->mbarrier_count == SIM_MOST_MBARRIERS)
      td_sim_fault(w, "not modelled: over %d mbarriers", SIM_MOST_MBARRIERS);
    /* Its bytes hold its number, so that whatever overwrites them destroys it. */
    sim_stamp stamp = sim_stamp_of(w, lane, SIM_WRITES);
    uint64_t number = (uint64_t)block->mbarrier_count++;
    memcpy(td_sim_shared(w, lane, address, MBARRIER_BYTES, stamp), &number, sizeof number);
    sim_barrier *barrier = block->mbarriers[number];
    if (!barrier) {
      barrier = block->mbarriers[number] = TD_NEW(w->machine->arena, sim_barrier, 1);
      barrier->copies = (sim_stamp){1, .actor = (uint16_t)block->cluster->actors++};
    }
    barrier->address = address, barrier->count = (int)count, barrier->made = stamp;
    barrier->phase = 0, barrier->arrived = 0, barrier->expected_bytes = barrier->copied_bytes = 0;
  }
}

static sim_barrier *find(const sim_warp *w, uint32_t lane, uint32_t address) {
  const sim_block *block = td_sim_block_at(w, address, MBARRIER_BYTES);
  uint64_t number;
  memcpy(&number, block->shared + sim_offset(address), sizeof number);
  if (number >= (uint64_t)block->mbarrier_count || block->mbarriers[number]->address != address)
    td_sim_fault(w, "race: byte %u of rank %d holds no mbarrier, or none yet", sim_offset(address), block->rank);
  sim_barrier *barrier = block->mbarriers[number];
  if (!sim_follows(w, lane, barrier->made))
    td_sim_fault(w, "race: no barrier lies between it and %s",
                 td_sim_describe(w->machine, &w->machine->code->instructions[barrier->made.pc]));
  return barrier;
}

static bool can_complete(const sim_barrier *barrier) {
  return barrier->arrived == barrier->count && barrier->expected_bytes == barrier->copied_bytes;
}

static void complete(sim_warp *w, sim_barrier *barrier) {
  td_sim_land(&barrier->pieces, UINT32_MAX);
  barrier->arrivals[barrier->copies.actor].done = barrier->copies.time++;
  memcpy(td_sim_clock(w->machine, &barrier->completed), barrier->arrivals,
         (size_t)w->block->cluster->actors * sizeof *barrier->arrivals);
  barrier->phase++, barrier->arrived = 0, barrier->expected_bytes = barrier->copied_bytes = 0;
}

static void note_progress(sim_warp *w, sim_barrier *barrier) {
  if (barrier->arrived == barrier->count && barrier->copied_bytes > barrier->expected_bytes)
    td_sim_fault(w, "byte count: its mbarrier expects %lld bytes, and the copies bring %lld",
                 (long long)barrier->expected_bytes, (long long)barrier->copied_bytes);
  if (!can_complete(barrier)) return;
  if (!barrier->copied_bytes) complete(w, barrier);
  td_sim_wake(w->machine, w->block->cluster, barrier);
}

static sim_block *owner(const sim_warp *w, const sim_barrier *barrier) {
  return &w->block->cluster->blocks[barrier->address >> SIM_RANK_SHIFT];
}

sim_barrier *td_sim_count_bytes(sim_warp *w, uint32_t lane, uint32_t address, int64_t bytes, sim_stamp *stamp) {
  sim_barrier *barrier = find(w, lane, address);
  stamp->time = barrier->copies.time, stamp->actor = barrier->copies.actor, stamp->pc = sim_pc(w);
  sim_visit(owner(w, barrier), *stamp);
  barrier->copied_bytes += bytes;
  note_progress(w, barrier);
  return barrier;
}

static void count_arrivals(sim_warp *w, sim_barrier *barrier, int64_t count) {
  if (count < 1 || count > barrier->count - barrier->arrived)
    td_sim_fault(w, "arrival count: phase %u of the mbarrier at byte %u has had %d of its %d arrivals, and is not over",
                 barrier->phase, sim_offset(barrier->address), barrier->arrived, barrier->count);
  barrier->arrived += (int)count;
  note_progress(w, barrier);
}

static void expect_bytes(sim_warp *w) {
  SIM_EACH_LANE(lane, w->lanes) find(w, lane, sim_word(w, 0, lane))->expected_bytes += sim_word(w, 1, lane);
}

static void arrive(sim_warp *w) {
  bool expects = sim_has(w, ".expect_tx"), has_number = w->at->ptx->operand_count > 2;
  SIM_EACH_LANE(lane, w->lanes) {
    sim_barrier *barrier = find(w, lane, sim_word(w, 1, lane));
    uint32_t number = has_number ? sim_word(w, 2, lane) : 1;
    if (owner(w, barrier) != w->block) {
      if (!sim_has(w, ".shared::cluster")) td_sim_fault(w, "out of bounds: its mbarrier is in another block");
      sim_visit(owner(w, barrier), sim_stamp_of(w, lane, SIM_WRITES));
    }
    if (expects) barrier->expected_bytes += number;
    td_sim_release(w, 1u << lane, &barrier->arrivals);
    count_arrivals(w, barrier, expects ? 1 : number);
  }
}

/* It tells of the thread's copies and of nothing else. Without .noinc it also adds the arrival that it makes. */
static void arrive_after_copies(sim_warp *w) {
  sim_queue *queue = &w->queues[SIM_CP_ASYNC];
  td_sim_land(&queue->pieces, queue->issued);
  SIM_EACH_LANE(lane, w->lanes) {
    sim_barrier *barrier = find(w, lane, sim_word(w, 0, lane));
    td_sim_clock(w->machine, &barrier->arrivals)[sim_queue_actor(w, SIM_CP_ASYNC)].done = queue->issued;
    if (sim_has(w, ".noinc")) count_arrivals(w, barrier, 1);
  }
}

/* It never times out. The lanes that name the same barrier and parity go together. */
static void wait(sim_warp *w) {
  for (uint32_t left = w->lanes, same; left; left &= ~same) {
    uint32_t first = (uint32_t)__builtin_ctz(left), address = sim_word(w, 1, first), parity = sim_word(w, 2, first);
    same = 0;
    SIM_EACH_LANE(lane, left)
      same |= (uint32_t)(sim_word(w, 1, lane) == address && sim_word(w, 2, lane) == parity) << lane;
    sim_barrier *barrier = find(w, first, address);
    if (parity > 1 || owner(w, barrier) != w->block)
      td_sim_fault(w, "bad operand: a parity of %u, or another block's mbarrier", parity);
    if (barrier->phase % 2 == parity && can_complete(barrier)) complete(w, barrier);
    if (barrier->phase % 2 == parity) {
      sim_retry_after(w, barrier);
      return;
    }
    if (barrier->phase) td_sim_acquire(w, same, barrier->completed);
  }
  SIM_EACH_LANE(lane, w->lanes) sim_slot(w, 0)[lane] = true;
}

#define LOCAL "shared shared::cta cta cluster "

/* clang-format off */
const sim_opcode td_sim_mbarrier_opcodes[] = {
    SIM_OPCODE("mbarrier.init", LOCAL, initialise, 2, 0, 80),
    SIM_OPCODE("mbarrier.expect_tx", LOCAL "relaxed", expect_bytes, 2, 0, 90),
    SIM_OPCODE("mbarrier.arrive.expect_tx", LOCAL "shared::cluster release", arrive, 3, 0, 90),
    SIM_OPCODE("mbarrier.arrive", LOCAL "shared::cluster release", arrive, 2, 0, 80),
    SIM_OPCODE("mbarrier.try_wait.parity", LOCAL "acquire", wait, 3, SIM_RESULT, 90),
    SIM_OPCODE("cp.async.mbarrier.arrive", LOCAL "noinc", arrive_after_copies, 1, 0, 80),
    {0}};
/* clang-format on */
