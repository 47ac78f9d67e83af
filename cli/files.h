/* Which files a command may write: none that it reads, and none under another format's name. A refusal ends it. */
#ifndef TD_CLI_FILES_H
#define TD_CLI_FILES_H

typedef enum cli_format { CLI_OTHER_FILE, CLI_ARRAY_FILE, CLI_PAGE_FILE, CLI_TUNING_FILE } cli_format;

/* `role` is as in "the kernel". A NULL path is ignored. */
void cli_note_input(const char *path, cli_format format, const char *role);
/* Call it once every input is noted, and before any long work. It notes the output too, against a second one. */
void cli_claim_output(const char *path, cli_format format, const char *role);

#endif
