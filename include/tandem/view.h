/* A picture of a call, as one HTML page that needs no other file and no network. */
#ifndef TANDEM_VIEW_H
#define TANDEM_VIEW_H

#include "tandem/call.h"

/* Runs the kernel on host arrays in the checked mode, whatever `on` says, so its outputs are written. The page shows
   which block of each operand each grid point touches; padding, overlaps and gaps; findings in place; and how stated
   transforms lay a block out over memory banks. Findings do not make this fail: they are on the page, and go to
   `debug->findings` if that is given. The caller frees `*html` with free(). */
TD_API td_status td_view_with(td_kernel *kernel, const td_arg *args, char **html, const td_call_options *options,
                              td_error *err);
/* td_view(kernel, args, &html, &err) */
#define td_view(kernel, args, html, ...) td_view_with(kernel, TD_ARG_LIST_(args), html, TD_CALL_TAIL_(__VA_ARGS__))

#endif
