/* The tokens of the text form. A failure jumps to the arena's guard with its status, the message already written. */
#ifndef TD_CORE_IR_TEXT_LEXER_H
#define TD_CORE_IR_TEXT_LEXER_H

#include "core/base/dtype.h"
#include "core/base/text.h"

typedef enum td_token_kind {
  TD_TOKEN_END,
  TD_TOKEN_NEWLINE,
  TD_TOKEN_WORD,
  TD_TOKEN_VALUE,  /* %name */
  TD_TOKEN_SYMBOL, /* $name */
  TD_TOKEN_NUMBER,
  TD_TOKEN_STRING,
  TD_TOKEN_MARK /* one character of punctuation */
} td_token_kind;

typedef struct td_position {
  int line, column;
} td_position;

/* Set the first five fields, and call td_lexer_start. */
typedef struct td_lexer {
  td_arena *arena;
  td_error *err;
  const char *file, *next, *end;

  td_position cursor; /* of `next` */
  td_token_kind kind; /* the current token's */
  td_position at;
  const char *text; /* with no sigil, quotes or escapes; a string's lasts, the others' only until the next token */
  char buffer[128];
} td_lexer;

void td_lexer_start(td_lexer *lexer);
void td_lexer_advance(td_lexer *lexer);
_Noreturn void td_lexer_fail(td_lexer *lexer, td_status status, td_position at, const char *format, ...) TD_PRINTF(4);
/* Fails with "expected `what`, but found" the current token. */
_Noreturn void td_lexer_expected(td_lexer *lexer, const char *what);

/* Whether the current token is this word or mark; td_lexer_accept then passes it, and td_lexer_expect insists. */
bool td_lexer_is(const td_lexer *lexer, const char *text);
bool td_lexer_accept(td_lexer *lexer, const char *text);
void td_lexer_expect(td_lexer *lexer, const char *text);

/* Each reads one token. */
const char *td_lexer_string(td_lexer *lexer);
int64_t td_lexer_integer(td_lexer *lexer, int64_t low, int64_t high);
td_bits td_lexer_number(td_lexer *lexer, td_dtype dtype);

#endif
