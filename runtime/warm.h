/* The cache of warm calls: what a kernel's recent calls resolved to. A call that repeats one, but for its addresses,
   skips its operator's plan, the search for its trace, tuning and program, its checks, and its launch's arithmetic. */
#ifndef TD_RUNTIME_WARM_H
#define TD_RUNTIME_WARM_H

#include "runtime/call.h"

enum { TD_CALL_KEY_WORDS = 400 };

/* All that decides how a call resolves. */
typedef struct td_call_key {
  uint64_t hash;
  int count; /* 0 for a call with too many arguments to remember */
  uint64_t words[TD_CALL_KEY_WORDS];
} td_call_key;

typedef struct td_warm_calls td_warm_calls;

/* NULL if memory ran out. */
td_warm_calls *td_warm_calls_new(void);
/* Only along with the traces that it pins. NULL is allowed. */
void td_warm_calls_free(td_warm_calls *warm);
/* For a call whose device and config are known, and whose arrays have been checked. */
void td_call_key_of(const td_resolved *call, const td_arg *args, bool is_planned, td_call_key *key);
/* Neither waits: where another thread is in the way, they do nothing. `args` are those of the key. */
bool td_recall_call(td_warm_calls *warm, const td_call_key *key, const td_arg *args, td_resolved *call);
void td_remember_call(td_warm_calls *warm, const td_call_key *key, const td_arg *args, const td_resolved *call);
/* For every kernel. */
void td_forget_warm_calls(void);

#endif
