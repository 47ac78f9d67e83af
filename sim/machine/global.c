/* Global memory is the host's. An access must lie within an operand, the workspace or the log. */
#include "sim/machine/machine.h"

static bool allows(const sim_region *region, td_bits address, int64_t bytes, unsigned flags) {
  /* An atomic on a narrow element swaps the word around it. */
  td_bits slack = flags & SIM_ATOMIC ? (td_bits)bytes - 1 : 0;
  return address + slack >= region->begin && address < region->end && address + (td_bits)bytes - slack <= region->end;
}

char *td_sim_global(const sim_warp *w, td_bits address, int64_t bytes, int alignment, unsigned flags) {
  sim_machine *m = w->machine;
  if (address & ((td_bits)alignment - 1))
    td_sim_fault(w, "misaligned: a global address is %d past a multiple of %d", (int)(address % (td_bits)alignment),
                 alignment);
  if (!w->follows_launch)
    td_sim_fault(w,
                 "race: it touches global memory ahead of griddepcontrol.wait, while the launch before may still run");
  if (m->last_region && allows(m->last_region, address, bytes, flags)) return (char *)(uintptr_t)address;
  for (m->last_region = m->regions; m->last_region < m->regions + m->region_count; m->last_region++)
    if (allows(m->last_region, address, bytes, flags)) return (char *)(uintptr_t)address;
  td_sim_fault(w, "out of bounds: it %s %lld bytes of global memory outside every operand",
               flags & SIM_WRITES ? "writes" : "reads", (long long)bytes);
}
