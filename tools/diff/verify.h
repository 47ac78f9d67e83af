/* Holds the interpreter's models of tensor cores and of the special function unit against a device. */
#ifndef TD_TOOLS_DIFF_VERIFY_H
#define TD_TOOLS_DIFF_VERIFY_H

#include "core/ir/order.h"
#include "tandem/call.h"

/* An `_approx` op is tried in blocks of inputs. So many of them hold every f32. */
enum { TD_VERIFIED_BLOCK = 1 << 12, TD_BLOCKS_OF_EVERY_F32 = 1 << 20 };

/* How one op compared. */
typedef struct td_model_check {
  char name[40];
  td_dtype dot_of;   /* TD_NO_DTYPE for an `_approx` op */
  int64_t inputs;    /* that were tried */
  int64_t differing; /* results of a dot; blocks of an `_approx` op */
} td_model_check;

typedef struct td_verification {
  td_model_check checks[16];
  int count;
} td_verification;

/* All of these compare `device` with the interpreter `like` a target, which should be the device's own. A difference is
   no error. */
td_status td_verify_approximation(td_device *device, const char *like, td_op op, int64_t blocks, td_model_check *check,
                                  td_error *err);
/* Every model, in seconds. */
td_status td_verify_models(td_device *device, const char *like, td_verification *verification, td_error *err);

/* A copy of `order`, in `arena`, that calls unmeasured what failed its verification. */
const td_order *td_verified_order(td_arena *arena, const td_order *order, const td_verification *verification);
/* Replaces the order of `ir` on a card by that, unless the models were measured on its generation or play no part. It
   verifies each card once. */
td_status td_verify_order(td_arena *arena, td_device *device, const td_ir *ir, const td_order **order, td_error *err);

#endif
