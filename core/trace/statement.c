/* Mistakes in a region's C statement that no run of the body can show: C gives `continue` the very effect of reaching
   the statement's end, and assigning to a variable calls nothing. So they are looked for in the source, where that can
   be read. What a C `if` guards may never run, and is given the benefit of the doubt. */
#include <string.h>

#include "core/trace/builder.h"

typedef struct span {
  const td_token *first, *end;
} span;

static bool is_loop_head_end(const td_token *token) {
  return td_token_in(token, " ) ") && td_token_in(token->partner - 1, " TD_FOR TD_WHILE for while ");
}

static bool ends_a_loop(span statement) {
  const td_token *before = td_token_in(statement.end, " } ") ? statement.end->partner - 1 : statement.first - 1;
  return is_loop_head_end(before) || is_loop_head_end(statement.first - 1);
}

static const td_token *own_continue(span body) {
  for (const td_token *at = body.first; at < body.end;) {
    if (td_token_in(at, " continue ")) return at;
    bool is_loop = td_token_in(at, " do ") || (td_heads_statement(at) && !td_token_in(at, " if switch else "));
    at = is_loop ? td_statement_end(at) : at + 1;
  }
  return NULL;
}

/* A variable with the members and subscripts that follow it; empty if none starts here. */
static span place_at(const td_token *at) {
  if (!td_is_word(at) || td_token_in(at - 1, " . -> ")) return (span){at, at};
  const td_token *end = at + 1;
  while (td_token_in(end, " [ . -> ") && end[1].length) end = *end->text == '[' ? end->partner + 1 : end + 2;
  return (span){at, end};
}

static bool same_text(const td_token *a, const td_token *b) {
  return a->length == b->length && memcmp(a->text, b->text, (size_t)a->length) == 0;
}

static bool mentions(const td_token *at, span place) {
  bool same = place_at(at).end - at == place.end - place.first;
  for (int i = 0; same && place.first + i < place.end; i++) same = same_text(at + i, place.first + i);
  return same;
}

static bool is_declared_in(span body, const td_token *name) {
  for (const td_token *at = body.first; at < name; at++) {
    bool follows_type = (td_is_word(at - 1) && !td_token_in(at - 1, " else return ")) || td_token_in(at - 1, " * & ");
    bool is_in_list = td_token_in(at - 1, " , ") && at->opener && *at->opener->text == '{';
    bool is_loop_variable = td_token_in(at + 1, " = ") && td_token_in(at - 1, " ( , ");
    if (same_text(at, name) && (follows_type || is_in_list || is_loop_variable)) return true;
  }
  return false;
}

static bool opens_an_op(const td_token *open) {
  return strncmp(open[-1].text, "td_", 3) == 0 || strncmp(open[-1].text, "TD_", 3) == 0;
}

/* By a statement of its own, or by an increment that is an op's argument. */
static bool is_assigned(span place) {
  const td_token *first = place.first - td_token_in(place.first - 1, " ++ -- ");
  bool increments = first < place.first || td_token_in(place.end, " ++ -- ");
  if (increments && first->opener && *first->opener->text == '(' && opens_an_op(first->opener)) return true;
  return td_token_in(first - 1, " ; { } ) else ") &&
         (increments || td_token_in(place.end, " = += -= *= /= %= &= |= ^= <<= >>= "));
}

static bool is_argument_of_op(const td_token *at) {
  bool is_argument = false;
  for (const td_token *open = at->opener; open && *open->text != '{'; open = open->opener)
    is_argument |= opens_an_op(open);
  return is_argument && !td_token_in(at - 1, " & ");
}

/* Whether the next thing that surely happens to `place` is that an op reads it. */
static bool is_read_next(span code, span place) {
  const td_token *doubt_end = code.first;
  for (const td_token *at = code.first; at < code.end; at++) {
    if (at >= doubt_end && td_token_in(at, " if switch ? return ")) doubt_end = td_statement_end(at);
    if (!mentions(at, place)) continue;
    const td_token *after = place_at(at).end;
    if (at < doubt_end) return false;
    if (is_argument_of_op(at)) return true;
    if (td_token_in(after, " = ")) return is_read_next((span){after, td_statement_end(after)}, place);
    if (td_is_word(at - 1) || td_token_in(at - 1, " & , ")) return false;
  }
  return false;
}

static void check_assignment(td_builder *b, span place, span body, bool repeats) {
  /* The tracer refuses the value of an op once it has left its region, and knows the line that uses it. */
  const td_token *value = place.end + 1, *block = body.first->opener;
  bool is_of_op = td_token_in(place.end, " = ") && td_is_word(value) && td_token_in(value + 1, " ( ") &&
                  !td_token_in(value, " td_number ");
  while (block && *block->text != '{') block = block->opener;
  bool is_read_later =
      !is_of_op && block && !td_token_in(body.end, " else ") && is_read_next((span){body.end, block->partner}, place);
  if (!is_read_later && !(repeats && is_read_next(body, place))) return;
  b->loc.line = place.first->line;
  td_reject(b,
            "%.*s is assigned here and read %s, but C runs the statement only once, to trace it; keep the state in a "
            "td_var",
            (int)(place.end[-1].text + place.end[-1].length - place.first->text), place.first->text,
            is_read_later ? "after the region" : "in the loop's next step");
}

static void check_statement(td_builder *b, const td_token *head) {
  span body = {td_token_in(head, " TD_WHILE ") ? head + 1 : head[1].partner + 1, td_statement_end(head)};
  for (const td_token *at = body.first; at < body.end; at++)
    if (td_token_in(at, " # ")) return;
  bool repeats = !td_token_in(head, " TD_WHEN ");
  const td_token *jump = repeats || ends_a_loop((span){head, body.end}) ? NULL : own_continue(body);
  if (jump) {
    b->loc.line = jump->line;
    td_reject(b, "its statement is left by continue; a jump is not traced, so put the rest under a TD_WHEN");
  }
  for (const td_token *at = body.first; at < body.end; at = td_token_in(at, " if ") ? td_statement_end(at) : at + 1) {
    span place = place_at(at);
    if (place.end > at && is_assigned(place) && !is_declared_in(body, at)) check_assignment(b, place, body, repeats);
  }
}

void td_check_region_source(td_builder *b) {
  if (!b->loc.file) return;
  td_source_file *file = b->files;
  while (file->name != b->loc.file) file++;
  if (!file->is_read) file->tokens = td_read_tokens(b->arena, file->name, "TD_");
  file->is_read = true;
  /* Compilers disagree on which line of a macro's call is its __LINE__. */
  for (const td_token *at = file->tokens; at && (++at)->length && at->line <= b->loc.line;)
    if (at[1].partner->line >= b->loc.line && td_token_in(at, " TD_WHEN TD_FOR TD_WHILE ") &&
        td_token_in(at + 1, " ( "))
      check_statement(b, at);
}
