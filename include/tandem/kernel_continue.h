/* C gives a `continue` under a TD_WHEN the very effect of reaching the statement's end, so only the keyword itself can
   tell the tracer. Outside such a statement the macro's test is a constant, and it compiles to the keyword. */
#ifndef TANDEM_KERNEL_CONTINUE_H
#define TANDEM_KERNEL_CONTINUE_H

/* Shadowing, and a keyword as a macro, are meant here. */
#if __INCLUDE_LEVEL__
#pragma GCC system_header
#endif

/* A TD_WHEN declares a larger type of this name. A lambda could not see a variable. */
struct td_in_when_ {
  char unused;
};
/* clang-format off */
#ifdef __cplusplus
#define TD_DECLARE_IN_WHEN_ struct td_in_when_ { char unused[2]; } *td_in_when_unused_ [[maybe_unused]] = nullptr
#else
#define TD_DECLARE_IN_WHEN_ (void)sizeof(struct td_in_when_ { char unused[2]; })
#endif

#ifdef __CUDA_ARCH__
#define TD_REACH_(is_continue) (void)0
#else
#define TD_REACH_(is_continue) \
  (sizeof(struct td_in_when_) > 1 ? td_trace_reach(td_loc_(__FILE__, __LINE__), __COUNTER__, is_continue) : (void)0)
#endif

#define continue switch (TD_REACH_(true), 0) default: continue
/* clang-format on */

#endif
