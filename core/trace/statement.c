/* TD_WHEN, TD_FOR and TD_WHILE as C statements: which of their parts C runs, and the jumps that leave one.

   A TD_WHEN is a C loop, so it swallows a `continue` that was meant for a loop around it. The keyword's macro reports
   each one under a TD_WHEN. It was for a C loop inside the statement if anything is traced after it, or if C has
   been at or past its place already. */
#include "core/trace/builder.h"

enum { BODY = 1, OTHER };

void td_trace_reach(td_loc loc, int place, bool is_continue) {
  td_builder *b = td_running_builder;
  if (!b) return;
  td_text_place *furthest = &b->furthest;
  /* A macro's arguments are numbered ahead of its own text, so only the two orders together are the true one. */
  bool is_behind = place < furthest->count && loc.line < furthest->line;
  b->jump = is_continue && place != furthest->count && !is_behind ? loc : (td_loc){0};
  if (place > furthest->count) *furthest = (td_text_place){loc.line, place};
}

void td_refuse_skipped_effect(td_builder *b) {
  td_loc jump = b->open[b->depth].jump;
  if (!jump.line) return;
  td_begin_entry(b, jump, "TD_WHEN");
  td_reject(b, "its statement ends with this continue, but a jump is not traced; put what it skips in the else, or "
               "if it is for a C loop inside the statement, under an if");
}

static void refuse_break(td_builder *b, td_loc loc) {
  TD_ENTER(b, loc, "TD_WHEN", );
  td_reject(b, "its statement was left by break, which ends no loop from there; its condition is a number, so use if");
}

/* The rest of the region around the statement must then have no effect. */
static void pass_jump_outward(td_builder *b, bool is_traced) {
  td_loc jump = b->jump.line ? b->jump : b->open[b->depth].jump;
  if (jump.line) b->open[b->depth - is_traced].jump = jump;
}

static int next_traced_part(const td_statement *s, int part) {
  if (!part) return BODY;
  td_end_part(s->region.builder);
  if (part == BODY && s->is_branch) return td_trace_else(s->region), OTHER;
  td_trace_end(s->region);
  return 0;
}

static int next_part(td_statement *s) {
  td_builder *b = s->region.builder;
  /* A condition made of numbers alone has no builder to record it, so C itself takes the branch. */
  if (!b) return s->part ? 0 : s->region.as.u ? BODY : OTHER;
  if (s->part && td_repeats_part(b, &s->region)) return s->part;
  int part = next_traced_part(s, s->part);
  while (part && td_skips_part(b)) part = next_traced_part(s, part);
  return part;
}

bool td_trace_advance(td_statement *s) {
  td_builder *b = td_either_builder(s->region.builder, td_running_builder);
  bool is_traced = s->region.builder, was_left = s->part && !s->has_ended;
  /* A traced region that stays open is reported when one around it ends. */
  if (was_left && !is_traced) refuse_break(b, s->loc);
  if (was_left) return false;
  if (b && !b->error.status && s->part && s->is_branch && b->depth >= is_traced) pass_jump_outward(b, is_traced);
  if (b && !s->part) s->outer = b->furthest;
  s->part = next_part(s);
  s->has_ended = false;
  if (b) b->jump = (td_loc){0};
  if (b && s->is_branch) b->furthest = s->part ? (td_text_place){0} : s->outer;
  return s->part != 0;
}
