/* A reproducer is a folder: kernel.td, options.txt, report.txt, and arrays under before/, expected/ and actual/.
   docs/diff.md describes the lines of options.txt. */
#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "core/base/error.h"
#include "core/base/file.h"
#include "core/base/guard.h"
#include "core/base/integer.h"
#include "core/base/interrupt.h"
#include "core/ir/scalar.h"
#include "runtime/array.h"
#include "runtime/options.h"
#include "tandem.h"
#include "tools/diff/comparison.h"
#include "tools/diff/diff.h"

#define HEADING "tandem reproducer"
enum { VERSION = 1, MOST_NAMES_TRIED = 10000, MOST_OPTION_BYTES = 1 << 20 };

static const char *const array_folders[] = {"before", "expected", "actual"};

static void append_config(td_text *out, const td_config *config) {
#define X(field) \
  if (config->field) td_line(out, #field " %d", config->field);
  TD_CONFIG_NUMBERS(X)
#undef X
#define X(field) \
  if (config->field) td_line(out, #field " %d", config->field == 1);
  TD_CONFIG_SWITCHES(X)
#undef X
#define X(id, name) \
  if (config->passes_off >> TD_PASS_##id & 1) td_line(out, "off " #name);
  TD_OPTIONAL_PASSES(X)
#undef X
}

static void append_options(td_text *out, const td_comparison *c) {
  const td_signature *signature = c->call.signature;
  td_line(out, HEADING " %d\nmode %s", VERSION, c->call.device->info.mode);
  if (c->call.options.like) td_line(out, "like %s", c->call.options.like);
  if (c->options.exact) td_line(out, "exact 1");
  if (c->options.sample) td_line(out, "sample %" PRId64, c->options.sample);
  if (c->options.has_tolerance)
    td_line(out, "tolerance %#" PRIx64 " %#" PRIx64 " %#" PRIx64, td_bits_from_double(TD_F64, c->options.absolute),
            td_bits_from_double(TD_F64, c->options.relative), td_bits_from_double(TD_F64, c->options.ulps));
  append_config(out, &c->call.config);
  for (int i = 0; i < signature->size_count; i++)
    td_line(out, "size %s %" PRId64, signature->sizes[i].name, c->call.binding.sizes[i]);
  for (int i = 0; i < signature->scalar_count; i++)
    td_line(out, "scalar %s %#" PRIx64, signature->scalars[i].name, c->call.binding.scalars[i]);
  for (int n = 0; n < signature->operand_count; n++) {
    const td_array *array = &c->before.arrays[n];
    int buffer = 0;
    while (buffer < c->before.buffer_count && c->before.buffers[buffer] != array->data) buffer++;
    td_append(out, "array %s %d %" PRId64, signature->operands[n].name, buffer, array->offset);
    for (int axis = 0; axis < array->rank; axis++) td_append(out, " %" PRId64, array->strides[axis]);
    td_append(out, "\n");
  }
}

/* The folder is filled under another name, and renamed once it is whole. */
typedef struct draft {
  const td_comparison *comparison;
  const char *report, *final_name;
  char *folder;
  const char **made; /* in order, to be removed if it fails */
  int made_count;
} draft;

static const char *path_in(draft *d, const char *name) {
  const char *path = td_arena_format(d->comparison->arena, "%s/%s", d->folder, name);
  return TD_PUSH(d->comparison->arena, d->made, d->made_count) = path;
}

static td_status write_text(draft *d, const char *name, const char *text, td_error *err) {
  return td_file_write(path_in(d, name), 0666, text, strlen(text), err);
}

static td_status write_arrays(draft *d, const char *folder, const td_stage *stage, bool with_inputs, td_error *err) {
  const td_signature *signature = d->comparison->call.signature;
  const char *path = path_in(d, folder);
  if (mkdir(path, 0777)) return td_file_error(err, "create", path);
  for (int n = 0; n < signature->operand_count; n++) {
    if (!with_inputs && !signature->operands[n].is_output) continue;
    path = path_in(d, td_arena_format(d->comparison->arena, "%s/%s.npy", folder, signature->operands[n].name));
    TD_TRY(td_npy_save(path, &stage->arrays[n], err));
  }
  return TD_OK;
}

/* The mode alone does not tell another machine's user which target to imitate. */
static const char *signed_report(const draft *d) {
  const td_device_info *device = &d->comparison->call.device->info;
  return td_arena_format(d->comparison->arena, "%srecorded by tandem " TD_VERSION " on %s%s%s\n", d->report,
                         device->name, device->target ? ", target " : "", device->target ? device->target : "");
}

static td_status fill_draft(draft *d, td_error *err) {
  const td_comparison *c = d->comparison;
  td_arena *arena = c->arena;
  TD_GUARD(arena, err);
  td_text kernel = {.arena = arena}, options = {.arena = arena};
  td_trace_text(&kernel, c->call.instance->trace.ir, true);
  append_options(&options, c);
  TD_TRY(write_text(d, "kernel.td", kernel.data, err));
  TD_TRY(write_text(d, "options.txt", options.data, err));
  TD_TRY(write_text(d, "report.txt", signed_report(d), err));
  const td_stage *stages[] = {&c->before, &c->expected, &c->actual};
  for (int i = 0; i < TD_COUNT(stages); i++) TD_TRY(write_arrays(d, array_folders[i], stages[i], !i, err));

  const char *wanted = d->final_name;
  for (int number = 2; rename(d->folder, d->final_name) != 0; number++) {
    if ((errno != ENOTEMPTY && errno != EEXIST && errno != ENOTDIR) || number == MOST_NAMES_TRIED)
      return td_file_error(err, "create", d->final_name);
    d->final_name = td_arena_format(arena, "%s-%d", wanted, number);
  }
  return TD_OK;
}

/* Nothing here may jump to the arena's guard, since interrupts are held. */
static td_status write_draft(draft *d, size_t room, td_error *err) {
  for (int number = 0;; number++) {
    snprintf(d->folder, room, "%s.draft%d", d->final_name, number);
    if (mkdir(d->folder, 0777) == 0) break;
    if (errno != EEXIST || number == MOST_NAMES_TRIED) return td_file_error(err, "create", d->final_name);
  }
  td_status status = fill_draft(d, err);
  while (status && d->made_count) remove(d->made[--d->made_count]);
  if (status) rmdir(d->folder);
  return status;
}

td_status td_write_reproducer(const td_comparison *c, const char *report, const char **folder, td_error *err) {
  int length = (int)strlen(c->options.reproducer);
  while (length > 1 && c->options.reproducer[length - 1] == '/') length--;
  size_t room = (size_t)length + 32;
  draft d = {.comparison = c,
             .report = report,
             .final_name = td_arena_format(c->arena, "%.*s", length, c->options.reproducer),
             .folder = TD_NEW(c->arena, char, room)};
  td_hold_interrupts();
  td_status status = write_draft(&d, room, err);
  td_release_interrupts();
  if (!status) *folder = d.final_name;
  return status;
}

/* Replaying */

typedef struct replay {
  const char *folder;
  td_diff_options given, recorded;
  td_call_options call;
  td_config config;
  td_text passes_off;
  const char *mode, *like;
  char *text; /* of options.txt */
  td_kernel *kernel;
  td_arg *args;
  int arg_count, array_count;
  td_array loaded[TD_MAX_OPERANDS], arrays[TD_MAX_OPERANDS];
  int buffer_of[TD_MAX_OPERANDS];
  void *buffers[TD_MAX_OPERANDS + 1];
} replay;

enum { MOST_NUMBERS = TD_MAX_RANK + 2 };

/* A key, perhaps a name, and numbers. */
typedef struct line {
  const char *key, *name;
  int count; /* -1 if one of them is no number */
  int64_t numbers[MOST_NUMBERS];
} line;

static line split_line(char *text) {
  line l = {.name = ""};
  char *rest;
  l.key = strtok_r(text, " \t\r", &rest);
  for (char *word, *end; l.key && l.count >= 0 && (word = strtok_r(NULL, " \t\r", &rest));) {
    int64_t number = (int64_t)strtoull(word, &end, 0);
    if (!*end && l.count < MOST_NUMBERS) l.numbers[l.count++] = number;
    else if (!*l.name && !l.count) l.name = word;
    else l.count = -1;
  }
  return l;
}

static bool is_line(const line *l, const char *key, bool has_name, int count) {
  return strcmp(l->key, key) == 0 && has_name == (*l->name != 0) && l->count == count;
}

static bool read_scalar(td_arena *arena, replay *r, const line *l) {
  const td_signature *signature = td_kernel_file_signature(r->kernel);
  int index = td_find_symbol(signature->scalars, signature->scalar_count, l->name);
  if (index < 0) return false;
  td_dtype dtype = signature->scalars[index].dtype;
  td_bits bits = td_bits_from_int(dtype, l->numbers[0]);
  td_arg arg = dtype == TD_U64 ? td_bind_uint(l->name, bits) : td_bind(l->name, td_bits_to_int(dtype, bits));
  if (td_dtype_in(dtype, TD_FLOAT)) arg = td_bind(l->name, td_bits_to_double(dtype, bits));
  TD_PUSH(arena, r->args, r->arg_count) = arg;
  return true;
}

/* False if the line makes no sense. A file that is at fault sets `*status` too. */
static bool read_array(td_arena *arena, replay *r, const line *l, td_status *status, td_error *err) {
  int n = r->array_count;
  if (n == TD_MAX_OPERANDS || l->count < 2 || (uint64_t)l->numbers[0] > TD_MAX_OPERANDS || strchr(l->name, '/'))
    return false;
  const char *path = td_arena_format(arena, "%s/%s/%s.npy", r->folder, array_folders[0], l->name);
  if ((*status = td_npy_load(path, &r->loaded[n], err))) return false;
  td_array *array = &r->arrays[r->array_count++];
  *array = r->loaded[n];
  r->buffer_of[n] = (int)l->numbers[0];
  array->offset = l->numbers[1];
  if (l->count != 2 + array->rank) {
    *status = td_fail(err, TD_ERR_FILE, "%s has rank %d, but its \"array\" line in options.txt is for rank %d", path,
                      array->rank, l->count - 2);
    return false;
  }
  for (int axis = 0; axis < array->rank; axis++) array->strides[axis] = l->numbers[2 + axis];
  TD_PUSH(arena, r->args, r->arg_count) = td_bind(l->name, array);
  return !td_array_flaw(array) && td_array_span(array).low >= 0 && array->offset % td_dtype_size(array->dtype) == 0;
}

static bool read_line(td_arena *arena, replay *r, const line *l, td_status *status, td_error *err) {
  if (is_line(l, "mode", true, 0)) r->mode = l->name;
  else if (is_line(l, "like", true, 0)) r->like = l->name;
  else if (is_line(l, "off", true, 0)) td_append(&r->passes_off, "%s,", l->name);
  else if (is_line(l, "exact", false, 1)) r->recorded.exact = l->numbers[0] != 0;
  else if (is_line(l, "sample", false, 1)) r->recorded.sample = l->numbers[0];
  else if (is_line(l, "size", true, 1)) TD_PUSH(arena, r->args, r->arg_count) = td_bind(l->name, l->numbers[0]);
  else if (is_line(l, "scalar", true, 1)) return read_scalar(arena, r, l);
  else if (strcmp(l->key, "array") == 0) return read_array(arena, r, l, status, err);
  else if (is_line(l, "tolerance", false, 3)) {
    r->recorded.has_tolerance = true;
    r->recorded.absolute = td_bits_to_double(TD_F64, (td_bits)l->numbers[0]);
    r->recorded.relative = td_bits_to_double(TD_F64, (td_bits)l->numbers[1]);
    r->recorded.ulps = td_bits_to_double(TD_F64, (td_bits)l->numbers[2]);
  } else {
    return is_line(l, l->key, false, 1) && (uint64_t)l->numbers[0] <= INT16_MAX &&
           td_config_set(&r->config, l->key, strlen(l->key), (int)l->numbers[0]);
  }
  return true;
}

static td_status read_folder(td_arena *arena, replay *r, td_error *err) {
  const char *path = td_arena_format(arena, "%s/options.txt", r->folder);
  size_t size;
  TD_TRY(td_file_read(path, MOST_OPTION_BYTES, &r->text, &size, err));
  char *rest = r->text + td_mark_length(r->text, size);
  if (strncmp(rest, HEADING " ", sizeof HEADING) != 0)
    return td_fail(err, TD_ERR_FILE, "%s: it does not start with \"" HEADING "\"", path);
  long version = strtol(rest + sizeof HEADING, NULL, 10);
  if (version != VERSION)
    return td_fail(err, TD_ERR_FILE, "%s: this is version %ld, but this tandem reads version %d", path, version,
                   VERSION);
  TD_TRY(td_kernel_load(td_arena_format(arena, "%s/kernel.td", r->folder), &r->kernel, err));

  strsep(&rest, "\n");
  for (int number = 2; rest; number++) {
    line l = split_line(strsep(&rest, "\n"));
    td_status status = TD_OK;
    if (l.key && !read_line(arena, r, &l, &status, err))
      return status ? status : td_fail(err, TD_ERR_FILE, "%s:%d: this \"%s\" line is not valid", path, number, l.key);
  }
  TD_PUSH(arena, r->args, r->arg_count) = (td_arg){0};
  const td_signature *signature = td_kernel_file_signature(r->kernel);
  for (int n = 0; n < signature->operand_count; n++)
    if (!td_arg_named(r->args, signature->operands[n].name))
      return td_fail(err, TD_ERR_FILE, "%s has no \"array\" line for \"%s\"; is it cut short?", path,
                     signature->operands[n].name);
  return TD_OK;
}

/* Gives the arrays the strides, the alignment and the overlaps that they had. */
static td_status lay_out(replay *r, td_error *err) {
  int64_t sizes[TD_MAX_OPERANDS + 1] = {0};
  for (int n = 0; n < r->array_count; n++)
    sizes[r->buffer_of[n]] = td_larger(sizes[r->buffer_of[n]], td_array_span(&r->arrays[n]).high);
  for (int b = 0; b < TD_COUNT(sizes); b++) TD_TRY(td_memory_alloc(NULL, sizes[b], &r->buffers[b], err));
  for (int n = 0; n < r->array_count; n++) {
    r->arrays[n].data = r->buffers[r->buffer_of[n]];
    TD_TRY(td_array_move(&r->arrays[n], &r->loaded[n], NULL, err));
    td_array_free(&r->loaded[n]);
  }
  return TD_OK;
}

/* A device and a target to imitate are two ways to say whose results count, so either replaces the other. */
static td_status choose_device(replay *r, td_error *err) {
  td_call_options *call = &r->call;
  if (r->given.on) call->on = r->given.on;
  td_error why;
  if (!call->on && td_device_open(call->like ? "interp" : r->mode, &call->on, &why))
    return td_fail(err, why.status, "%s was recorded on %s, and another mode can replay it; %s", r->folder,
                   r->mode ? r->mode : "the default device", why.message);
  if (!call->like && !call->on->driver) call->like = r->like;
  return TD_OK;
}

static td_status run_replay(replay *r, td_error *err) {
  TD_TEMPORARY_ARENA(arena, err);
  r->passes_off.arena = arena;
  TD_TRY(td_read_options(&r->call, sizeof r->call, r->given.call, "td_call_options", err));
  TD_TRY(read_folder(arena, r, err));
  TD_TRY(lay_out(r, err));
  TD_TRY(choose_device(r, err));

#define X(field) \
  if (!r->call.field) r->call.field = r->config.field;
  TD_CONFIG_NUMBERS(X)
  TD_CONFIG_SWITCHES(X)
#undef X
  if (!r->call.passes_off) r->call.passes_off = r->passes_off.data;
  td_diff_options options = r->given;
  if (!options.exact && !options.has_tolerance) {
    options.has_tolerance = r->recorded.has_tolerance;
    options.exact = r->recorded.exact;
    options.absolute = r->recorded.absolute;
    options.relative = r->recorded.relative;
    options.ulps = r->recorded.ulps;
  }
  if (!options.sample) options.sample = r->recorded.sample;

  /* This machine's tuning must not replace the recorded config. */
  td_resolved *call = TD_NEW(arena, td_resolved, 1);
  TD_TRY(td_check_diff_options(&options, err));
  TD_TRY(td_resolve(r->kernel, r->args, &r->call, TD_TO_TUNE, call, err));
  TD_TRY(td_require_second_mode(call, err));
  return td_diff_resolved(call, &options, err);
}

td_status td_diff_replay_with(const char *folder, const td_diff_options *options, td_error *err) {
  replay r = {.folder = folder};
  td_status status = td_read_diff_options(&r.given, options, err);
  if (!status && !folder) status = td_fail(err, TD_ERR_ARGUMENT, "td_diff_replay: the folder is NULL");
  if (!status) status = run_replay(&r, err);
  for (int n = 0; n < r.array_count; n++) td_array_free(&r.loaded[n]);
  for (int b = 0; b < TD_COUNT(r.buffers); b++) td_memory_free(NULL, r.buffers[b]);
  td_kernel_free(r.kernel);
  free(r.text);
  return status;
}
