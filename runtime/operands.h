/* What a call's arrays must be: in one place, present, and apart where they are written. */
#ifndef TD_RUNTIME_OPERANDS_H
#define TD_RUNTIME_OPERANDS_H

#include "runtime/call.h"

/* Checks each array by itself, and finds the one place where they all are. */
td_status td_check_arrays(const char *kernel, const td_arg *args, td_purpose purpose, td_device **memory,
                          td_error *err);
/* Checks a bound call's arrays against its trace and each other, gives aliases their arrays, and fills `operands`. */
td_status td_check_operands(const td_arg *args, td_purpose purpose, td_resolved *call, td_error *err);

#endif
