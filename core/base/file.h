/* Whole files: read at once, and written so that a reader sees the old contents or the new, never a part. */
#ifndef TD_CORE_BASE_FILE_H
#define TD_CORE_BASE_FILE_H

#include <stdio.h>

#include "tandem/base.h"

/* A file being written. Write to `stream` without checking: td_file_commit reports any failure. */
typedef struct td_file {
  FILE *stream;
  const char *path;
  char *target; /* NULL where `path` is a pipe or a device, which is written in place */
  char *draft;  /* NULL while it has no name. While it has one, interrupts are held */
} td_file;

/* Starts a replacement for `path`, or for the file that it links to, which keeps its permissions. A new file gets
   `permissions`, less the umask. After success, end with td_file_commit or td_file_abandon. */
td_status td_file_begin(td_file *file, const char *path, int permissions, td_error *err);
td_status td_file_commit(td_file *file, td_error *err);
void td_file_abandon(td_file *file);
/* Whether td_file_begin would succeed, to be asked before long work. It leaves nothing behind. */
td_status td_file_check_writable(const char *path, td_error *err);
/* All three steps for bytes that are at hand. */
td_status td_file_write(const char *path, int permissions, const void *bytes, size_t size, td_error *err);

/* The contents with a NUL after them, for the caller to free. A file of more than `limit` bytes is an error. */
td_status td_file_read(const char *path, size_t limit, char **bytes, size_t *size, td_error *err);

/* Fails with "cannot VERB PATH: " and errno's reason. */
td_status td_file_error(td_error *err, const char *verb, const char *path);

#endif
