#include "core/trace/tokens.h"

#include <ctype.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

enum { LARGEST_SOURCE = 1 << 22 };

static bool is_letter(char c) { return isalnum((unsigned char)c) || c == '_'; }
bool td_is_word(const td_token *token) { return token->length && is_letter(token->text[0]); }

bool td_token_in(const td_token *token, const char *words) {
  for (const char *space = words; space[1]; space = strchr(space + 1, ' '))
    if (strncmp(space + 1, token->text, (size_t)token->length) == 0 && space[1 + token->length] == ' ') return true;
  return false;
}

static const char *read_source(td_arena *arena, const char *path) {
  struct stat about;
  if (stat(path, &about) || !S_ISREG(about.st_mode) || about.st_size > LARGEST_SOURCE) return "";
  char *text = TD_NEW(arena, char, about.st_size + 1);
  FILE *file = fopen(path, "re");
  if (!file) return "";
  text[fread(text, 1, (size_t)about.st_size, file)] = '\0';
  fclose(file);
  return text;
}

/* A comment and a blank count as tokens here. */
static const char *token_end(const char *at) {
  const char *end = at + 1;
  if (at[0] == '/' && at[1] == '/') return at + strcspn(at, "\n");
  if (at[0] == '/' && at[1] == '*') return (end = strstr(at + 2, "*/")) ? end + 2 : at + strlen(at);
  if (*at == '"' || *at == '\'') {
    while (*end && *end != *at && *end != '\n') end += *end == '\\' && end[1] ? 2 : 1;
    return end + (*end == *at);
  }
  while (is_letter(*at) && is_letter(*end)) end++;
  if (!strncmp(at, "<<=", 3) || !strncmp(at, ">>=", 3)) return at + 3;
  bool is_pair = (*end == '=' && strchr("=!<>+-*/%&|^", *at)) || (*end == *at && strchr("+-&", *at));
  return end + (is_pair || (*at == '-' && *end == '>'));
}

static void pair_brackets(td_token *tokens, int count) {
  const td_token *open = NULL;
  for (td_token *token = tokens; token < tokens + count; token++) {
    token->partner = token;
    if (open && td_token_in(token, " ) ] } ")) {
      token->partner = open;
      tokens[open - tokens].partner = token;
      open = open->opener;
    }
    token->opener = open;
    if (td_token_in(token, " ( [ { ")) open = token;
  }
}

const td_token *td_read_tokens(td_arena *arena, const char *path, const char *word) {
  const char *at = read_source(arena, path);
  if (!strstr(at, word)) return NULL;
  td_token *tokens = NULL;
  int count = 0, line = 1;
  TD_PUSH(arena, tokens, count) = (td_token){.text = ""};
  while (*at) {
    const char *end = token_end(at);
    bool is_blank = isspace((unsigned char)*at) || *at == '\\' || (*at == '/' && (at[1] == '/' || at[1] == '*'));
    if (!is_blank) TD_PUSH(arena, tokens, count) = (td_token){.text = at, .length = (int)(end - at), .line = line};
    while (at < end) line += *at++ == '\n';
  }
  TD_PUSH(arena, tokens, count) = (td_token){.text = ""};
  pair_brackets(tokens, count);
  return tokens;
}

bool td_heads_statement(const td_token *token) {
  if (!td_is_word(token) || !td_token_in(token + 1, " ( ")) return false;
  const td_token *next = token[1].partner + 1;
  return td_token_in(token, " if for while switch ") || td_is_word(next) || td_token_in(next, " { ");
}

const td_token *td_statement_end(const td_token *token) {
  if (td_token_in(token, " { ")) return token->partner + 1;
  if (td_token_in(token, " do ")) return td_statement_end(td_statement_end(token + 1));
  if (td_heads_statement(token)) {
    const td_token *end = td_statement_end(token[1].partner + 1);
    return td_token_in(token, " if TD_WHEN ") && td_token_in(end, " else ") ? td_statement_end(end + 1) : end;
  }
  while (token->length && token->partner >= token && !td_token_in(token, " ; ")) token = token->partner + 1;
  return token + td_token_in(token, " ; ");
}
