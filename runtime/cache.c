#include "runtime/cache.h"

#include <dirent.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#include "core/base/error.h"
#include "core/base/file.h"
#include "core/base/system.h"
#include "core/base/text.h"

enum { DEFAULT_MEBIBYTES = 256, ABANDONED_SECONDS = 600, NAME_LENGTH = 16 + 4 };

/* An entry is this, then the key, the log with its NUL, and the binary. It holds its whole key, so two keys with one
   hash can never be taken for each other. */
typedef struct entry_header {
  char format[16];
  uint64_t key_size, log_size, binary_size;
  uint64_t checksum; /* of the log and the binary */
} entry_header;
static const char format_and_version[16] = "tandem cache 1\n";

uint64_t td_hash_bytes(uint64_t hash, const void *bytes, size_t size) {
  for (size_t n = 0; n < size; n++) hash = (hash ^ ((const unsigned char *)bytes)[n]) * 0x100000001b3u;
  return hash;
}

static void make_folders(char *path) {
  if (!access(path, F_OK)) return;
  for (char *slash = path; (slash = strchr(slash + 1, '/'));) {
    *slash = 0;
    mkdir(path, 0700);
    *slash = '/';
  }
  mkdir(path, 0700);
}

char *td_cache_path(td_arena *arena, const char *name) {
  const char *own = td_environment("TANDEM_CACHE_DIR"), *caches = td_environment("XDG_CACHE_HOME");
  const char *home = td_environment("HOME");
  char *folder = own                          ? td_arena_string(arena, own)
                 : caches && caches[0] == '/' ? td_arena_format(arena, "%s/tandem", caches)
                 : home                       ? td_arena_format(arena, "%s/.cache/tandem", home)
                                              : NULL;
  if (!folder) return NULL;
  make_folders(folder);
  return td_arena_format(arena, "%s/%s", folder, name);
}

static int64_t size_limit(void) {
  const char *text = td_environment("TANDEM_CACHE_MIB");
  char *end = NULL;
  double mebibytes = text ? strtod(text, &end) : DEFAULT_MEBIBYTES;
  if (text && (*end || !(mebibytes >= 0 && mebibytes < 1e9))) mebibytes = DEFAULT_MEBIBYTES;
  return (int64_t)(mebibytes * (1 << 20));
}

/* Moving a kernel in its file compiles nothing, so a cached binary may name old lines. A profiler needs today's. */
static bool lines_matter(void) {
  return td_environment("TANDEM_EXACT_LINES") || td_environment("NV_COMPUTE_PROFILER_PERFWORKS_DIR") ||
         td_environment("CUDA_INJECTION64_PATH");
}

static td_text key_of(td_arena *arena, const td_device_compiler *compiler, const char *source) {
  td_text key = {.arena = arena};
  bool keep_lines = lines_matter();
  td_append(&key, "%s\n", compiler->identity);
  for (const char *line = source, *next; *line; line = next) {
    next = strchrnul(line, '\n');
    next += *next != 0;
    if (keep_lines || strncmp(line + strspn(line, " "), "#line ", 6) != 0)
      td_append_bytes(&key, line, (size_t)(next - line));
  }
  return key;
}

/* A binary is code that will run, so it must come from this user or from root. */
static bool is_trusted(const struct stat *file) {
  return S_ISREG(file->st_mode) && (file->st_uid == geteuid() || !file->st_uid) && !(file->st_mode & 022);
}

static bool read_entry(td_arena *arena, const char *path, const td_text *key, td_binary *binary) {
  struct stat named, opened;
  if (stat(path, &named) || named.st_size < (off_t)(sizeof(entry_header) + key->length) || named.st_size > 1 << 30)
    return false;
  size_t size = (size_t)named.st_size;
  char *bytes = TD_NEW(arena, char, size);
  int file = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
  if (file < 0) return false;
  bool is_whole = !fstat(file, &opened) && is_trusted(&opened) && read(file, bytes, size) == (ssize_t)size;
  if (is_whole) futimens(file, NULL); /* the entries used longest ago go first */
  close(file);

  entry_header header;
  memcpy(&header, bytes, sizeof header);
  const char *log = bytes + sizeof header + key->length;
  size_t rest = size - sizeof header - key->length;
  if (!is_whole || memcmp(header.format, format_and_version, sizeof header.format) != 0 ||
      header.key_size != key->length || memcmp(bytes + sizeof header, key->data, key->length) != 0 ||
      !header.log_size || header.log_size > rest || header.binary_size != rest - header.log_size ||
      log[header.log_size - 1] || header.checksum != td_hash_bytes(TD_HASH_START, log, rest))
    return false;
  /* The copy is aligned, as loaders expect. */
  *binary = (td_binary){td_arena_copy(arena, log + header.log_size, header.binary_size), header.binary_size, log};
  return true;
}

static void write_entry(const char *path, const td_text *key, const td_binary *binary) {
  entry_header header = {.key_size = key->length, .log_size = strlen(binary->log) + 1, .binary_size = binary->size};
  memcpy(header.format, format_and_version, sizeof header.format);
  header.checksum =
      td_hash_bytes(td_hash_bytes(TD_HASH_START, binary->log, header.log_size), binary->data, binary->size);
  unlink(path); /* a damaged entry must not pass on its permissions, nor a link its target */
  td_file file;
  if (td_file_begin(&file, path, 0600, NULL)) return;
  fwrite(&header, sizeof header, 1, file.stream);
  fwrite(key->data, 1, key->length, file.stream);
  fwrite(binary->log, 1, header.log_size, file.stream);
  fwrite(binary->data, 1, binary->size, file.stream);
  td_file_commit(&file, NULL);
}

typedef struct listed_entry {
  char name[NAME_LENGTH + 1];
  int64_t used, size; /* in nanoseconds, and in bytes */
} listed_entry;

static int newer_first(const void *a, const void *b) {
  int64_t first = ((const listed_entry *)a)->used, second = ((const listed_entry *)b)->used;
  return (first < second) - (first > second);
}

static bool is_entry_name(const char *name) {
  return strspn(name, "0123456789abcdef") == 16 && !strcmp(name + 16, ".bin");
}

/* Removes the entries that do not fit, and the drafts of writers that died. Other files are never touched. */
static void trim(const char *path, int64_t limit) {
  DIR *folder = opendir(path);
  if (!folder) return;
  listed_entry *entries = NULL;
  size_t count = 0, capacity = 0;
  for (const struct dirent *item; (item = readdir(folder));) {
    bool is_draft = !strncmp(item->d_name, ".tandem-", 8);
    struct stat file;
    if (!(is_draft || is_entry_name(item->d_name)) || fstatat(dirfd(folder), item->d_name, &file, 0)) continue;
    if (is_draft) {
      if (file.st_mtime + ABANDONED_SECONDS < time(NULL)) unlinkat(dirfd(folder), item->d_name, 0);
      continue;
    }
    if (count == capacity) {
      listed_entry *larger = realloc(entries, (capacity = 2 * capacity + 256) * sizeof *entries);
      if (!larger) break;
      entries = larger;
    }
    entries[count] = (listed_entry){.used = file.st_mtime * 1000000000 + file.st_mtim.tv_nsec, .size = file.st_size};
    memcpy(entries[count++].name, item->d_name, NAME_LENGTH);
  }
  if (count) qsort(entries, count, sizeof *entries, newer_first);
  for (size_t n = 0; n < count; n++)
    if ((limit -= entries[n].size) < 0) unlinkat(dirfd(folder), entries[n].name, 0);
  free(entries);
  closedir(folder);
}

/* Where TANDEM_DUMP wants this program's files, less their endings; or NULL. */
static const char *dump_stem(td_arena *arena, const td_device_compiler *compiler, const td_program *program,
                             uint64_t hash) {
  const char *folder = td_environment("TANDEM_DUMP");
  if (!folder) return NULL;
  make_folders(td_arena_string(arena, folder));
  const char *target = compiler->architecture ? td_arena_format(arena, "sm_%d", compiler->architecture) : "opencl";
  return td_arena_format(arena, "%s/%.100s-%s-%08" PRIx32, folder, program->entry, target, (uint32_t)hash);
}

static void dump(td_arena *arena, const char *stem, const char *ending, const void *bytes, size_t size) {
  if (stem && size) td_file_write(td_arena_format(arena, "%s.%s", stem, ending), 0666, bytes, size, NULL);
}

td_status td_compile_cached(const td_device_compiler *compiler, td_arena *arena, const td_program *program,
                            td_binary *binary, td_error *err) {
  td_text key = key_of(arena, compiler, program->source);
  uint64_t hash = td_hash_bytes(TD_HASH_START, key.data, key.length);
  int64_t limit = size_limit();
  char *folder = limit && compiler->identity[0] ? td_cache_path(arena, "kernels") : NULL;
  const char *path = folder ? td_arena_format(arena, "%s/%016" PRIx64 ".bin", folder, hash) : NULL;
  const char *stem = dump_stem(arena, compiler, program, hash);
  dump(arena, stem, compiler->architecture ? "cu" : "cl", program->source, strlen(program->source));

  if (!path || !read_entry(arena, path, &key, binary)) {
    TD_TRY(compiler->compile(compiler, arena, program, binary, err));
    if (path && binary->size) {
      make_folders(folder);
      write_entry(path, &key, binary);
      trim(folder, limit);
    }
  }
  dump(arena, stem, compiler->architecture ? "cubin" : "bin", binary->data, binary->size);
  dump(arena, stem, "log", binary->log, strlen(binary->log));
  return TD_OK;
}
