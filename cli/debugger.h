/* The prompt behind `tandem run --break`. It reads commands from stdin and answers on stdout. */
#ifndef TD_CLI_DEBUGGER_H
#define TD_CLI_DEBUGGER_H

#include "cli/command.h"
#include "tandem/debug.h"

/* Sets `user` and `on_op`, to stop at each --break of the line. */
void cli_attach_debugger(const cli_line *line, td_debug *debug);
/* After the run: fails if it never stopped, and names the lines that would have. */
void cli_check_debugger_stopped(const td_debug *debug);

#endif
