/* What a kernel's recent calls resolved to. A call that repeats one, but for its addresses, need not search the traces,
   bind its sizes, look for a tuning or a program, or work out its launch's scalars. */
#ifndef TD_RUNTIME_RECENT_H
#define TD_RUNTIME_RECENT_H

#include "runtime/call.h"

enum { TD_CALL_KEY_WORDS = 128 };

/* All that decides a call's trace, binding, tuned config and program. */
typedef struct td_call_key {
  uint64_t hash;
  int count; /* 0 for a call with too many arguments to remember */
  uint64_t words[TD_CALL_KEY_WORDS];
} td_call_key;

typedef struct td_recent_calls td_recent_calls;

/* NULL if memory ran out. Free it with free(). */
td_recent_calls *td_recent_calls_new(void);
/* For a call whose device and config are known, and whose arrays have been checked. */
void td_call_key_of(const td_resolved *call, const td_arg *args, td_call_key *key);
/* Neither waits: where another thread is using the key's slot, they do nothing. */
bool td_recall_call(td_recent_calls *recent, const td_call_key *key, const td_arg *args, td_resolved *call);
void td_remember_call(td_recent_calls *recent, const td_call_key *key, const td_arg *args, const td_resolved *call);

/* A program's formula, with what it gave for recent sizes, scalars and strides. */
typedef struct td_recent_formula td_recent_formula;

/* It lives in `arena`, whose guard must be set. */
td_recent_formula *td_recent_formula_new(td_arena *arena, const td_formula *formula);
/* As td_formula_eval. It does not wait either. */
void td_recent_formula_eval(td_recent_formula *recent, const td_binding *binding, td_bits *results);

#endif
