/* The words of a report. */
#include <stdio.h>

#include "core/base/error.h"
#include "sim/machine/machine.h"

enum { MOST_WAITS_LISTED = 4 };

static const char *name_of(const sim_machine *m, const sim_instruction *in) {
  if (in->ptx) return td_arena_format(m->arena, "`%s`", in->ptx->opcode->name);
  return in->model == td_sim_load     ? "a load"
         : in->model == td_sim_store  ? "a store"
         : in->model == td_sim_branch ? "a loop"
                                      : "a statement";
}

const char *td_sim_describe(const sim_machine *m, const sim_instruction *in) {
  const sim_site *site = in->site;
  const char *place = site->loc.file ? td_arena_format(m->arena, " at %.120s:%d", site->loc.file, site->loc.line) : "";
  return td_arena_format(m->arena, "%s%s (generated line %d)", name_of(m, in), place, site->line);
}

void td_sim_fault(const sim_warp *w, const char *format, ...) {
  const sim_machine *m = w->machine;
  char text[sizeof m->err->message];
  va_list args;
  va_start(args, format);
  vsnprintf(text, sizeof text, format, args);
  va_end(args);
  int kind = (int)strcspn(text, ":");
  td_fail_at(m->err, TD_ERR_DEVICE, w->at->site->loc, m->program->entry,
             "%.*s: %s (generated line %d) in warp %d of block %lld%s", kind, text, name_of(m, w->at),
             w->at->site->line, w->index, (long long)w->block->cluster->number * m->blocks + w->block->rank,
             text + kind);
  longjmp(*m->arena->guard, TD_ERR_DEVICE);
}

/* NULL for a warp that awaits registers. */
static const sim_barrier *barrier_of(const sim_warp *w) { return w->awaited == w->block ? NULL : w->awaited; }

static bool lacks_only_bytes(const sim_barrier *barrier) {
  return barrier && barrier->arrived == barrier->count && barrier->expected_bytes != barrier->copied_bytes;
}

static void append_wait(td_text *out, const sim_warp *w) {
  const sim_barrier *barrier = barrier_of(w);
  td_append(out, "\n  warp %d of rank %d waits in %s", w->index, w->block->rank, td_sim_describe(w->machine, w->at));
  if (barrier && barrier->address)
    td_append(out, " on the mbarrier at byte %u, in phase %u,", sim_offset(barrier->address), barrier->phase);
  if (barrier) td_append(out, " with %d of %d arrivals", barrier->arrived, barrier->count);
}

void td_sim_deadlock(const sim_machine *m, const sim_cluster *cluster) {
  const sim_warp *listed[MOST_WAITS_LISTED] = {0};
  td_text waits = {.arena = m->arena};
  for (int n = 0, count = 0; n < m->blocks * m->warps; n++) {
    const sim_warp *w = &cluster->blocks[n / m->warps].warps[n % m->warps];
    if (w->has_exited) continue;
    if (lacks_only_bytes(barrier_of(w)))
      td_sim_fault(w, "byte count: its mbarrier expects %lld bytes, and the copies bring only %lld",
                   (long long)barrier_of(w)->expected_bytes, (long long)barrier_of(w)->copied_bytes);
    bool is_new = count < MOST_WAITS_LISTED;
    for (int i = 0; i < count; i++) is_new &= listed[i]->at != w->at;
    if (is_new) append_wait(&waits, listed[count++] = w);
  }
  td_sim_fault(listed[0], "deadlock: no warp of its cluster can go on%s", waits.data);
}

td_bits td_sim_uniform(const sim_warp *w, int operand) {
  const td_bits *values = sim_operand(w, operand, 0);
  td_bits first = values[__builtin_ctz(w->lanes)];
  SIM_EACH_LANE(lane, w->lanes)
    if (values[lane] != first) td_sim_fault(w, "bad operand: its operand %d differs from lane to lane", operand);
  return first;
}

void td_sim_expect_members(const sim_warp *w, int operand, int count) {
  if (sim_members(w, operand) != count)
    td_sim_fault(w, "bad operand: its operand %d has %d members and needs %d", operand, sim_members(w, operand), count);
}
