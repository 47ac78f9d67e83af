#include "interp/findings.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

enum { LONGEST_SOURCE_LINE = 240, LARGEST_SOURCE_FILE = 16 << 20 };

struct td_findings {
  td_arena arena;
  td_finding *items;
  int count;
  const char *json;
};

int td_findings_count(const td_findings *findings) { return findings ? findings->count : 0; }

const td_finding *td_findings_at(const td_findings *findings, int index) {
  return index >= 0 && index < td_findings_count(findings) ? &findings->items[index] : NULL;
}

const char *td_findings_json(const td_findings *findings) {
  return findings ? findings->json : "{\"version\": 1, \"findings\": []}";
}

void td_findings_free(td_findings *findings) {
  if (findings) td_arena_free(&findings->arena);
  free(findings);
}

/* A .td file may name any path, so only a plain file of modest size is read, and no control character is kept. */
static void read_line(td_loc loc, char line[LONGEST_SOURCE_LINE + 1]) {
  int length = 0, descriptor = loc.file ? open(loc.file, O_RDONLY | O_NONBLOCK | O_CLOEXEC | O_NOCTTY) : -1;
  struct stat about;
  bool is_plain =
      descriptor >= 0 && !fstat(descriptor, &about) && S_ISREG(about.st_mode) && about.st_size <= LARGEST_SOURCE_FILE;
  FILE *file = is_plain ? fdopen(descriptor, "r") : NULL;
  for (int c, number = 1; file && number <= loc.line && (c = getc(file)) != EOF;) {
    if (c == '\n') number++;
    else if (number == loc.line && length < LONGEST_SOURCE_LINE && (length || c > ' '))
      line[length++] = (char)(c < ' ' || c == 0x7f ? ' ' : c);
  }
  if (file) fclose(file);
  else if (descriptor >= 0) close(descriptor);
  while (length && line[length - 1] == ' ') length--;
  line[length] = '\0';
}

const char *td_source_line(td_arena *arena, td_loc loc) {
  char line[LONGEST_SOURCE_LINE + 1];
  read_line(loc, line);
  return td_arena_string(arena, line);
}

const char *td_ref_name(const td_signature *signature, const td_node *ref) {
  if (ref->op == TD_OP_WINDOW) return signature->operands[ref->args[0]->attrs.index].name;
  return ref->name ? ref->name : "scratch";
}

const char *td_coords_text(td_arena *arena, const td_coords *coords, const char *brackets) {
  td_text text = {.arena = arena};
  td_append(&text, "%c", brackets[0]);
  for (int n = 0; n < coords->rank; n++) {
    if (brackets[0] == '(' && coords->at[n] < 0) td_append(&text, "%s*", n ? ", " : "");
    else td_append(&text, "%s%" PRId64, n ? ", " : "", coords->at[n]);
  }
  td_append(&text, "%c", brackets[1]);
  return text.data;
}

static void append_place(td_text *text, const td_finding *finding) {
  td_arena *arena = text->arena;
  const char *lead = "\n  at ";
  if (finding->point.rank > 0) {
    td_append(text, "%sgrid point %s", lead, td_coords_text(arena, &finding->point, "()"));
    lead = ", ";
  }
  if (finding->in_block.rank > 0) {
    td_append(text, "%selement %s of the %s", lead, td_coords_text(arena, &finding->in_block, "[]"),
              *finding->ref ? "block" : "tile");
    lead = ", ";
  }
  if (finding->in_array.rank > 0) {
    td_append(text, "%s%s%s", lead, finding->ref, td_coords_text(arena, &finding->in_array, "[]"));
    lead = ", ";
  }
  if (finding->count > 1) td_append(text, "%s%" PRId64 " times in all", *lead == ',' ? "; " : "\n  ", finding->count);
}

static const char *report_of(td_arena *arena, const td_finding *finding, const char *kernel) {
  td_text text = {.arena = arena};
  if (finding->loc.file) td_append(&text, "%s:%d: ", finding->loc.file, finding->loc.line);
  td_append(&text, "kernel \"%s\": %s: %s", kernel, td_finding_kind_name(finding->kind), finding->message);
  if (*finding->source) td_append(&text, "\n  %5d | %s", finding->loc.line, finding->source);
  const char *other = td_source_line(arena, finding->other_loc);
  if (*other && finding->other_loc.line != finding->loc.line)
    td_append(&text, "\n  %5d | %s", finding->other_loc.line, other);
  append_place(&text, finding);
  if (*finding->fix) td_append(&text, "\n  fix: %s", finding->fix);
  return text.data;
}

static void json_string(td_text *json, const char *key, const char *value) {
  td_append(json, ", \"%s\": ", key);
  if (value) td_append_json(json, value);
  else td_append(json, "null");
}

static void json_coords(td_text *json, const char *key, const td_coords *coords) {
  td_append(json, ", \"%s\": %s", key, coords->rank < 0 ? "null" : td_coords_text(json->arena, coords, "[]"));
}

static const char *json_of(td_findings *findings) {
  td_text json = {.arena = &findings->arena};
  td_append(&json, "{\"version\": 1, \"findings\": [");
  for (const td_finding *f = findings->items; f < findings->items + findings->count; f++) {
    td_append(&json, "%s\n  {\"kind\": \"%s\"", f == findings->items ? "" : ",", td_finding_kind_name(f->kind));
    json_string(&json, "file", f->loc.file);
    td_append(&json, ", \"line\": %d", f->loc.line);
    json_string(&json, "source", f->source);
    json_string(&json, "other_file", f->other_loc.file);
    td_append(&json, ", \"other_line\": %d", f->other_loc.line);
    json_string(&json, "ref", f->ref);
    td_append(&json, ", \"dim\": %d", f->dim);
    json_coords(&json, "point", &f->point);
    json_coords(&json, "other_point", &f->other_point);
    json_coords(&json, "in_block", &f->in_block);
    json_coords(&json, "in_array", &f->in_array);
    td_append(&json, ", \"count\": %" PRId64, f->count);
    json_string(&json, "message", f->message);
    json_string(&json, "fix", f->fix);
    json_string(&json, "report", f->report);
    td_append(&json, "}");
  }
  td_append(&json, "\n]}");
  return json.data;
}

static td_loc copy_loc(td_arena *arena, const td_node *node) {
  return node && node->loc.file ? (td_loc){td_arena_string(arena, node->loc.file), node->loc.line} : (td_loc){0};
}

static void describe(td_findings *findings, const td_faults *faults, const td_signature *signature) {
  td_arena *arena = &findings->arena;
  findings->items = TD_NEW(arena, td_finding, faults->count);
  for (const td_fault *fault = faults->items; fault < faults->items + faults->count; fault++) {
    td_finding *finding = &findings->items[findings->count++];
    *finding = (td_finding){.kind = fault->kind,
                            .loc = copy_loc(arena, fault->node),
                            .source = td_source_line(arena, fault->node->loc),
                            .other_loc = copy_loc(arena, fault->corrupted_at ? fault->corrupted_at : fault->other),
                            .ref = fault->ref ? td_arena_string(arena, td_ref_name(signature, fault->ref)) : "",
                            .dim = fault->dim,
                            .point = fault->point,
                            .other_point = fault->other_point,
                            .in_block = fault->in_block,
                            .in_array = fault->in_array,
                            .count = fault->count};
    td_write_message(arena, signature, fault, finding);
    finding->report = report_of(arena, finding, signature->name);
  }
  findings->json = json_of(findings);
}

td_findings *td_findings_new(td_faults *faults, const td_signature *signature) {
  td_sort_faults(faults);
  td_findings *volatile findings = calloc(1, sizeof *findings);
  if (!findings) return NULL;
  jmp_buf guard;
  findings->arena.guard = &guard;
  if (setjmp(guard)) {
    td_findings_free(findings);
    return NULL;
  }
  describe(findings, faults, signature);
  findings->arena.guard = NULL;
  return findings;
}
