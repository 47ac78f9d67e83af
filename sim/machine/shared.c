/* Shared memory, with a shadow that finds races: an access must follow the last write, and a write the reads since. */
#include "sim/machine/machine.h"

typedef struct cell {
  sim_stamp write, reads[SIM_QUARTERS]; /* the last read by each quarter of the block's warps */
} cell;

/* A chunk has one cell until it is touched in part. Then it has one for each part of that size, its grain. */
typedef struct sim_shadow {
  uint8_t *grains; /* 0 for a chunk that nothing has touched */
  cell *whole, **split;
} sim_shadow;

void td_sim_clear_shared(sim_machine *m, sim_block *block) {
  size_t chunks = (size_t)td_divide_up(m->program->shared_bytes, SIM_CHUNK);
  if (!block->shadow) {
    block->shared = TD_NEW(m->arena, char, chunks *SIM_CHUNK);
    block->shadow = TD_NEW(m->arena, sim_shadow, 1);
    *block->shadow = (sim_shadow){TD_NEW(m->arena, uint8_t, chunks), TD_NEW(m->arena, cell, chunks),
                                  TD_NEW(m->arena, cell *, chunks)};
  }
  memset(block->shared, td_sim_random(m, 2) ? 0xff : 0x7b, chunks * SIM_CHUNK); /* NaNs, or huge numbers */
  memset(block->shadow->grains, 0, chunks);
}

sim_block *td_sim_block_at(const sim_warp *w, uint32_t address, int bytes) {
  const sim_machine *m = w->machine;
  uint32_t rank = address >> SIM_RANK_SHIFT, offset = sim_offset(address);
  if (rank >= (uint32_t)m->blocks || (int64_t)offset + bytes > m->program->shared_bytes)
    td_sim_fault(w, "out of bounds: it touches byte %d of %d in the shared memory of rank %u of %d", (int)offset,
                 (int)m->program->shared_bytes, rank, m->blocks);
  if (address & ((uint32_t)bytes - 1))
    td_sim_fault(w, "misaligned: byte %u of shared memory is no multiple of %d", offset, bytes);
  sim_block *block = &w->block->cluster->blocks[rank];
  if (!block->running) td_sim_fault(w, "early exit: it touches the shared memory of rank %u, which has exited", rank);
  return block;
}

static const char *source_of(const sim_warp *w, sim_stamp stamp) {
  return td_sim_describe(w->machine, &w->machine->code->instructions[stamp.pc]);
}

static _Noreturn void report_race(const sim_warp *w, uint32_t address, sim_stamp now, sim_stamp earlier) {
  const sim_machine *m = w->machine;
  const char *who = earlier.actor < sim_thread_actors(m)
                        ? td_arena_format(m->arena, " in thread %d, with no barrier between them",
                                          earlier.actor % m->program->threads)
                        : ", and nothing here has waited for that";
  td_sim_fault(w, "race: it %s byte %u of shared memory, which is %s by %s%s",
               now.flags & SIM_WRITES ? "writes" : "reads", sim_offset(address),
               earlier.flags & SIM_WRITES ? "written" : "read", source_of(w, earlier), who);
}

static bool is_fenced(const sim_warp *w, uint32_t lane, sim_stamp access) {
  return access.flags & SIM_ASYNC_PROXY || sim_clock_of(w, lane)[access.actor].fenced >= access.time;
}

static void check_async_access(const sim_warp *w, uint32_t lane, uint32_t address, sim_stamp now, sim_stamp write) {
  if (!is_fenced(w, lane, write))
    td_sim_fault(w, "proxy fence: no fence.proxy.async shows it byte %u of shared memory as written by %s",
                 sim_offset(address), source_of(w, write));
  if (now.swizzle && write.swizzle && now.swizzle != write.swizzle && !(now.flags & SIM_WRITES))
    td_sim_fault(w, "swizzle: it reads with a span of %d bytes what %s wrote with one of %d", now.swizzle,
                 source_of(w, write), write.swizzle);
}

static inline void touch(const sim_warp *w, uint32_t lane, uint32_t address, sim_stamp now, cell *c) {
  if (!sim_follows(w, lane, c->write) && !(now.flags & c->write.flags & SIM_ATOMIC))
    report_race(w, address, now, c->write);
  if (now.flags & SIM_ASYNC_PROXY) check_async_access(w, lane, address, now, c->write);
  if (!(now.flags & SIM_WRITES)) {
    c->reads[w->quarter] = now;
    return;
  }
  for (int i = 0; i < SIM_QUARTERS; i++) {
    if (!sim_follows(w, lane, c->reads[i])) report_race(w, address, now, c->reads[i]);
    if (now.flags & SIM_ASYNC_PROXY && !is_fenced(w, lane, c->reads[i]))
      td_sim_fault(w,
                   "proxy fence: it overwrites byte %u of shared memory, but no fence.proxy.async ends the read by %s",
                   sim_offset(address), source_of(w, c->reads[i]));
  }
  *c = (cell){.write = now};
}

static cell *cells_of(const sim_shadow *shadow, uint32_t chunk) {
  return shadow->grains[chunk] == SIM_CHUNK ? &shadow->whole[chunk] : shadow->split[chunk];
}

static void split(const sim_warp *w, sim_shadow *shadow, uint32_t chunk, int grain) {
  const cell *coarse = cells_of(shadow, chunk);
  if (!shadow->split[chunk]) shadow->split[chunk] = TD_NEW(w->machine->arena, cell, SIM_CHUNK);
  for (int i = SIM_CHUNK / grain - 1; i >= 0; i--) shadow->split[chunk][i] = coarse[i * grain / shadow->grains[chunk]];
  shadow->grains[chunk] = (uint8_t)grain;
}

char *td_sim_shared(const sim_warp *w, uint32_t lane, uint32_t address, int bytes, sim_stamp stamp) {
  sim_block *block = td_sim_block_at(w, address, bytes);
  sim_shadow *shadow = block->shadow;
  uint32_t offset = sim_offset(address), chunk = offset / SIM_CHUNK;
  if (!shadow->grains[chunk]) shadow->whole[chunk] = (cell){0}, shadow->grains[chunk] = SIM_CHUNK;
  if (bytes < shadow->grains[chunk]) split(w, shadow, chunk, bytes);
  int shift = __builtin_ctz(shadow->grains[chunk]);
  cell *cells = cells_of(shadow, chunk) + (offset % SIM_CHUNK >> shift);
  for (int i = 0; i < bytes >> shift; i++) touch(w, lane, address, stamp, &cells[i]);
  if (bytes == SIM_CHUNK && stamp.flags & SIM_WRITES) shadow->whole[chunk] = *cells, shadow->grains[chunk] = SIM_CHUNK;
  return block->shared + offset;
}
