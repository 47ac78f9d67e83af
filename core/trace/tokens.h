/* A C or C++ source file as tokens, with just enough syntax to find where a statement ends. */
#ifndef TD_CORE_TRACE_TOKENS_H
#define TD_CORE_TRACE_TOKENS_H

#include <stdbool.h>

#include "core/base/arena.h"

typedef struct td_token {
  const char *text;
  int length, line;
  const struct td_token *partner; /* of a bracket; else the token itself */
  const struct td_token *opener;  /* the innermost bracket around it, or NULL */
} td_token;

/* The tokens of a regular file, between two that have no length. NULL if it cannot be read, or lacks `word`. */
const td_token *td_read_tokens(td_arena *arena, const char *path, const char *word);
/* Whether the token is one of `words`, which has a space ahead of each and one at its end. */
bool td_token_in(const td_token *token, const char *words);
bool td_is_word(const td_token *token);
/* Whether a statement such as `if (...) x;` starts here, or one that a macro heads in the same way. */
bool td_heads_statement(const td_token *token);
/* The token after the statement that starts here. */
const td_token *td_statement_end(const td_token *token);

#endif
