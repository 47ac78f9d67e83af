/* Tokens, with the preprocessor's #define and #line. */
#include <stdlib.h>

#include "sim/compile/compiler.h"

typedef struct token_list {
  sim_token *items;
  int count;
} token_list;

typedef struct sim_macro {
  token_list parameters, body;
  bool is_function, is_expanding;
} sim_macro;

typedef struct lexer {
  sim_compiler *c;
  const char *at;
  sim_site next; /* of the line that follows */
  const sim_site *site;
} lexer;

static bool is_digit(char x) { return x >= '0' && x <= '9'; }
static bool is_word(char x) { return is_digit(x) || x == '_' || ((x | 32) >= 'a' && (x | 32) <= 'z'); }

sim_name *td_sim_name(sim_compiler *c, const char *text, size_t length) {
  uint32_t hash = 0;
  for (size_t i = 0; i < length; i++) hash = hash * 31 + (unsigned char)text[i];
  sim_name **bucket = &c->names[hash % SIM_NAME_BUCKETS], *name = *bucket;
  while (name && (strncmp(name->text, text, length) != 0 || name->text[length])) name = name->next;
  if (name) return name;
  name = TD_NEW(c->arena, sim_name, 1);
  *name = (sim_name){*bucket, .text = memcpy(TD_NEW(c->arena, char, length + 1), text, length)};
  return *bucket = name;
}

static char escaped(const char **at) {
  if (!is_digit(**at)) return ++*at, (*at)[-1] == 'n' ? '\n' : (*at)[-1] == 't' ? '\t' : (*at)[-1];
  int code = 0;
  for (int digits = 0; digits < 3 && is_digit(**at); digits++) code = 8 * code + *(*at)++ - '0';
  return (char)code;
}

static const char *string(lexer *l) {
  const char *end = ++l->at;
  while (*end && *end != '"') end += *end == '\\' && end[1] ? 2 : 1;
  char *text = TD_NEW(l->c->arena, char, end - l->at + 1), *out = text;
  while (l->at < end) *out++ = *l->at++ == '\\' ? escaped(&l->at) : l->at[-1];
  l->at += *end != 0;
  return text;
}

static size_t number_length(const char *at) {
  char exponent = (at[1] | 32) == 'x' ? 'p' : 'e';
  size_t n = 1;
  while (is_word(at[n]) || at[n] == '.' || ((at[n] == '-' || at[n] == '+') && (at[n - 1] | 32) == exponent)) n++;
  return n;
}

static size_t sign_length(const char *at) {
  bool is_doubled = at[1] == at[0] && strchr("<>&|+-#", at[0]);
  if (is_doubled) return at[2] == '=' && strchr("<>", at[0]) ? 3 : 2;
  return at[1] == '=' && strchr("+-*/%&|^<>=!", at[0]) ? 2 : 1;
}

/* SIM_END at the end of the line. */
static sim_token next_token(lexer *l) {
  while (*l->at == ' ' || *l->at == '\t' || (*l->at == '\\' && l->at[1] == '\n')) l->at += *l->at == '\\' ? 2 : 1;
  if (l->at[0] == '/' && l->at[1] == '/') l->at = strchrnul(l->at, '\n');
  if (!*l->at || *l->at == '\n') return (sim_token){SIM_END, "the end", .site = l->site};
  if (*l->at == '"') return (sim_token){SIM_STRING, string(l), .site = l->site};
  sim_token_kind kind = is_digit(*l->at) ? SIM_NUMBER : is_word(*l->at) ? SIM_NAME : SIM_SIGN;
  size_t length = kind == SIM_NUMBER ? number_length(l->at) : kind == SIM_SIGN ? sign_length(l->at) : 1;
  while (kind == SIM_NAME && is_word(l->at[length])) length++;
  sim_name *name = td_sim_name(l->c, l->at, length);
  l->at += length;
  return (sim_token){kind, name->text, kind == SIM_NAME ? name : NULL, l->site};
}

static void add(sim_compiler *c, token_list *list, sim_token token) {
  TD_PUSH(c->arena, list->items, list->count) = token;
}

static void add_rest_of_line(lexer *l, token_list *list) {
  for (sim_token token; (token = next_token(l)).kind != SIM_END;) add(l->c, list, token);
}

static void define(lexer *l) {
  sim_name *name = next_token(l).name;
  if (!name) td_sim_refuse(l->c, "a #define without a name");
  sim_macro *macro = name->macro = TD_NEW(l->c->arena, sim_macro, 1);
  macro->is_function = *l->at == '(';
  for (sim_token token; macro->is_function && (token = next_token(l)).kind != SIM_END && !sim_is(&token, ")");)
    if (token.name) add(l->c, &macro->parameters, token);
  add_rest_of_line(l, &macro->body);
}

static void directive(lexer *l) {
  sim_token word = next_token(l);
  if (sim_is(&word, "define")) {
    define(l);
  } else if (sim_is(&word, "line")) {
    l->next.loc.line = (int)strtol(next_token(l).text, NULL, 10);
    sim_token file = next_token(l);
    if (file.kind == SIM_STRING) l->next.loc.file = td_arena_string(l->c->kept, file.text);
  } else if (!sim_is(&word, "pragma")) {
    td_sim_refuse(l->c, "#%s", word.text);
  }
  l->at = strchrnul(l->at, '\n');
}

/* Takes the tokens after an opening parenthesis, and gives the one after the closing one. */
static const sim_token *split_arguments(sim_compiler *c, const sim_token *at, const sim_token *end, token_list *args) {
  for (int depth = 0, count = 0; at < end && count < SIM_MOST_ARGUMENTS; at++) {
    if (!depth && sim_is(at, ")")) return at + 1;
    depth += sim_is(at, "(") - sim_is(at, ")");
    if (!depth && sim_is(at, ",")) count++;
    else add(c, &args[count], *at);
  }
  td_sim_refuse(c, "a macro whose arguments do not end");
}

static token_list substitute(sim_compiler *c, const sim_macro *macro, const token_list *args, const sim_site *site) {
  token_list out = {0};
  for (int i = 0; i < macro->body.count; i++) {
    sim_token token = macro->body.items[i];
    int n = 0;
    while (n < macro->parameters.count && macro->parameters.items[n].name != token.name) n++;
    if (n < macro->parameters.count) {
      for (int k = 0; k < args[n].count; k++) add(c, &out, args[n].items[k]);
    } else if (sim_is(&token, "##") && out.count && i + 1 < macro->body.count) {
      sim_token *left = &out.items[out.count - 1];
      left->text = td_arena_format(c->arena, "%s%s", left->text, macro->body.items[++i].text);
      left->name = td_sim_name(c, left->text, strlen(left->text));
    } else {
      token.site = site;
      add(c, &out, token);
    }
  }
  return out;
}

static void expand(sim_compiler *c, token_list in, token_list *out) {
  if (!in.count) return;
  for (const sim_token *at = in.items, *end = at + in.count; at < end;) {
    const sim_token *token = at++;
    sim_macro *macro = token->name ? token->name->macro : NULL;
    if (!macro || macro->is_expanding || (macro->is_function && (at == end || !sim_is(at, "(")))) {
      add(c, out, *token);
      continue;
    }
    token_list args[SIM_MOST_ARGUMENTS] = {0};
    if (macro->is_function) at = split_arguments(c, at + 1, end, args);
    for (int n = 0; n < macro->parameters.count; n++) {
      token_list written = args[n];
      args[n] = (token_list){0};
      expand(c, written, &args[n]);
    }
    macro->is_expanding = true;
    expand(c, substitute(c, macro, args, token->site), out);
    macro->is_expanding = false;
  }
}

const sim_token *td_sim_tokens(sim_compiler *c, const char *source) {
  lexer l = {c, source, .next.line = 1};
  token_list written = {0}, expanded = {0};
  do {
    l.site = td_arena_copy(c->kept, &l.next, sizeof l.next);
    l.next.line++, l.next.loc.line++;
    l.at += strspn(l.at, " ");
    if (*l.at == '#') l.at++, directive(&l);
    else add_rest_of_line(&l, &written);
  } while (*l.at++);
  expand(c, written, &expanded);
  for (int i = 0; i < 2; i++) add(c, &expanded, (sim_token){SIM_END, "the end", .site = l.site});
  return expanded.items;
}
