#include "core/base/file.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "core/base/error.h"
#include "core/base/interrupt.h"

td_status td_file_error(td_error *err, const char *verb, const char *path) {
  if (errno == ENOMEM) return td_out_of_memory(err);
  return td_fail(err, TD_ERR_FILE, "cannot %s %s: %s", verb, path, strerror(errno));
}

typedef struct descriptor_path {
  char text[32];
} descriptor_path;

static descriptor_path path_of(int descriptor) {
  descriptor_path path;
  snprintf(path.text, sizeof path.text, "/proc/self/fd/%d", descriptor);
  return path;
}

static int folder_length(const char *path) {
  const char *slash = strrchr(path, '/');
  return slash ? (int)(slash + 1 - path) : 0;
}

/* Gives a name to the draft that is open as `unnamed`, or creates one if that is -1. It is beside the target, since a
   rename cannot cross file systems. Returns its descriptor, or -1 with errno set. */
static int name_draft(td_file *file, int unnamed, int permissions) {
  static atomic_uint serial;
  size_t capacity = strlen(file->target) + 48;
  char *draft = malloc(capacity);
  if (!draft) return -1;
  td_hold_interrupts();
  int descriptor;
  do {
    snprintf(draft, capacity, "%.*s.tandem-%ld-%u.tmp", folder_length(file->target), file->target, (long)getpid(),
             serial++);
    if (unnamed < 0) descriptor = open(draft, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, permissions);
    else descriptor = linkat(AT_FDCWD, path_of(unnamed).text, AT_FDCWD, draft, AT_SYMLINK_FOLLOW) ? -1 : unnamed;
  } while (descriptor < 0 && errno == EEXIST);
  if (descriptor >= 0) {
    file->draft = draft;
    return descriptor;
  }
  td_release_interrupts();
  free(draft);
  return -1;
}

/* A draft with no name vanishes however the process ends. NFS has no such files, and naming one later needs /proc. */
static int create_draft(td_file *file, int permissions) {
  char folder[PATH_MAX];
  snprintf(folder, sizeof folder, "%.*s.", folder_length(file->target), file->target);
  int descriptor = access("/proc/self/fd", X_OK) ? -1 : open(folder, O_WRONLY | O_TMPFILE | O_CLOEXEC, permissions);
  return descriptor >= 0 ? descriptor : name_draft(file, -1, permissions);
}

td_status td_file_begin(td_file *file, const char *path, int permissions, td_error *err) {
  *file = (td_file){.path = path};
  struct stat old;
  bool exists = stat(path, &old) == 0;
  if (exists && !S_ISREG(old.st_mode)) {
    file->stream = fopen(path, "wbe");
    return file->stream ? TD_OK : td_file_error(err, "write", path);
  }
  if (exists && access(path, W_OK) != 0) return td_file_error(err, "write", path);

  file->target = exists ? realpath(path, NULL) : strdup(path);
  int descriptor = file->target ? create_draft(file, exists ? 0600 : permissions) : -1;
  if (descriptor >= 0) {
    if (exists) fchmod(descriptor, old.st_mode & 0777);
    file->stream = fdopen(descriptor, "wb");
    if (file->stream) return TD_OK;
  }
  td_status status = td_file_error(err, "write", path);
  if (descriptor >= 0) close(descriptor);
  td_file_abandon(file);
  return status;
}

td_status td_file_commit(td_file *file, td_error *err) {
  bool written = !ferror(file->stream) && !fflush(file->stream);
  if (written && file->target && !file->draft) written = name_draft(file, fileno(file->stream), 0) >= 0;
  written &= fclose(file->stream) == 0;
  file->stream = NULL;
  if (written && file->draft) written = rename(file->draft, file->target) == 0;
  td_status status = written ? TD_OK : td_file_error(err, "write", file->path);
  td_file_abandon(file);
  return status;
}

void td_file_abandon(td_file *file) {
  if (file->stream) fclose(file->stream);
  if (file->draft) {
    unlink(file->draft); /* after a commit it is gone already */
    td_release_interrupts();
  }
  free(file->draft);
  free(file->target);
  *file = (td_file){0};
}

td_status td_file_check_writable(const char *path, td_error *err) {
  struct stat old;
  if (!stat(path, &old) && !S_ISREG(old.st_mode) && !S_ISDIR(old.st_mode)) return TD_OK; /* a pipe would see an end */
  td_file file;
  td_status status = td_file_begin(&file, path, 0600, err);
  td_file_abandon(&file);
  return status;
}

td_status td_file_write(const char *path, int permissions, const void *bytes, size_t size, td_error *err) {
  td_file file;
  TD_TRY(td_file_begin(&file, path, permissions, err));
  if (size) fwrite(bytes, 1, size, file.stream);
  return td_file_commit(&file, err);
}

static td_status read_stream(FILE *stream, const char *path, size_t limit, char **bytes, size_t *size, td_error *err) {
  for (size_t capacity = 1 << 16;; capacity *= 2) {
    char *larger = realloc(*bytes, capacity + 1);
    if (!larger) return td_out_of_memory(err);
    *bytes = larger;
    *size += fread(larger + *size, 1, capacity - *size, stream);
    larger[*size] = 0;
    if (ferror(stream)) return td_file_error(err, "read", path);
    if (*size > limit) return td_fail(err, TD_ERR_FILE, "%s is larger than the limit of %zu bytes", path, limit);
    if (*size < capacity) return TD_OK;
  }
}

td_status td_file_read(const char *path, size_t limit, char **bytes, size_t *size, td_error *err) {
  *bytes = NULL;
  *size = 0;
  FILE *stream = fopen(path, "rbe");
  if (!stream) return td_file_error(err, "read", path);
  td_status status = read_stream(stream, path, limit, bytes, size, err);
  fclose(stream);
  if (status != TD_OK) {
    free(*bytes);
    *bytes = NULL;
  }
  return status;
}
