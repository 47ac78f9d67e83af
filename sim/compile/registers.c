/* Drops what is never used, and lets slots whose lives do not overlap share a register, so that a warp's registers stay
   in the cache. The operands of wgmma keep registers of their own, since a warp tracks which of those are in flight. */
#include "sim/compile/compiler.h"

enum { PINNED = -2, UNUSED = -1 };

static bool is_wgmma(const sim_instruction *in) { return in->ptx && (in->ptx->flags & SIM_WGMMA); }

/* For each slot, the last instruction that needs it. Arithmetic that nothing needs loses its model. */
static int *find_deaths(sim_compiler *c) {
  int *deaths = TD_NEW(c->arena, int, c->slot_count);
  for (int slot = 0; slot < c->slot_count; slot++) deaths[slot] = UNUSED;
  for (int at = c->count - 1; at >= 0; at--) {
    sim_instruction *in = &c->instructions[at];
    if (in->function && deaths[in->slots[0]] == UNUSED) *in = (sim_instruction){0};
    for (int i = 0; i < in->slot_count; i++)
      if (in->slots[i] >= 0 && deaths[in->slots[i]] == UNUSED) deaths[in->slots[i]] = at;
  }
  /* What a loop finds there when it starts must last through all its steps. */
  for (int end = 0; end < c->count; end++) {
    int top = c->instructions[end].model == td_sim_branch ? c->labels[c->instructions[end].number - 1] : end;
    for (int at = top; at < end; at++)
      for (int i = 0, slot; i < c->instructions[at].slot_count; i++)
        if ((slot = c->instructions[at].slots[i]) >= 0 && c->births[slot] <= top && deaths[slot] < end)
          deaths[slot] = end;
  }
  return deaths;
}

static void pin_wgmma_operands(const sim_compiler *c, int *deaths, int *registers, sim_code *code) {
  for (const sim_instruction *in = c->instructions; in < c->instructions + c->count; in++) {
    if (!is_wgmma(in)) continue;
    bool a_is_in_registers = in->ptx->starts[2] - in->ptx->starts[1] > 1;
    for (int i = 0, slot; i < in->ptx->starts[a_is_in_registers ? 2 : 1]; i++)
      if ((slot = in->slots[i]) >= 0 && deaths[slot] != PINNED)
        deaths[slot] = PINNED, registers[slot] = code->registers++;
  }
  code->wgmma_registers = code->registers;
}

/* Slots are numbered in the order of their births. */
static void share_the_rest(const sim_compiler *c, const int *deaths, int *registers, sim_code *code) {
  int *dying = TD_NEW(c->arena, int, c->count), *next = TD_NEW(c->arena, int, c->slot_count);
  int *spare = TD_NEW(c->arena, int, c->slot_count), spare_count = 0;
  for (int at = 0, slot = 1; at < c->count; at++) {
    for (; slot < c->slot_count && c->births[slot] == at; slot++) {
      if (deaths[slot] < 0) continue;
      registers[slot] = spare_count ? spare[--spare_count] : code->registers++;
      next[slot] = dying[deaths[slot]], dying[deaths[slot]] = slot;
    }
    for (int dead = dying[at]; dead; dead = next[dead]) spare[spare_count++] = registers[dead];
  }
}

static void close_gaps(sim_compiler *c) {
  int *places = TD_NEW(c->arena, int, c->count), kept = 0;
  for (int at = 0; at < c->count; at++) {
    places[at] = kept;
    if (c->instructions[at].model) c->instructions[kept++] = c->instructions[at];
  }
  c->count = kept;
  for (sim_instruction *in = c->instructions; in < c->instructions + kept; in++)
    if (in->model == td_sim_branch) in->number = places[c->labels[in->number - 1]];
}

void td_sim_allocate_registers(sim_compiler *c, sim_code *code) {
  int *deaths = find_deaths(c), *registers = TD_NEW(c->arena, int, c->slot_count);
  pin_wgmma_operands(c, deaths, registers, code);
  share_the_rest(c, deaths, registers, code);
  close_gaps(c);
  for (sim_instruction *in = c->instructions; in < c->instructions + c->count; in++)
    for (int i = 0; i < in->slot_count; i++) {
      if (in->slots[i] < 0) continue;
      in->touches_wgmma |= deaths[in->slots[i]] == PINNED && !is_wgmma(in);
      in->slots[i] = registers[in->slots[i]];
    }
}
