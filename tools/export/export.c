/* Gathers a kernel's forms: for each target the tuned ones, the default, and one that assumes nothing of its arrays. */
#include "tools/export/export.h"

#include <dlfcn.h>
#include <string.h>
#include <sys/stat.h>

#include "blockspec/proofs.h"
#include "core/base/error.h"
#include "core/base/file.h"
#include "core/base/guard.h"
#include "core/base/interrupt.h"
#include "core/ir/text/syntax.h"
#include "cuda/nvrtc.h"
#include "runtime/cache.h"
#include "runtime/options.h"
#include "tandem/export.h"

typedef struct gathering {
  td_kernel *kernel;
  const td_arg *args;
  const char *path;
  td_export_options options;
  td_resolved call;
  td_arena *arena;
  td_exported e;
} gathering;

const td_size_origin *td_origin_of_size(const td_binder *binder, int size) {
  for (int n = 0; n < binder->source_count; n++)
    if (binder->sources[n].size == size) return &binder->sources[n];
  return NULL;
}

static int add_trace(gathering *g, const td_instance *instance) {
  td_exported *e = &g->e;
  for (int n = 0; n < e->trace_count; n++)
    if (e->traces[n] == instance) return n;
  TD_PUSH(g->arena, e->traces, e->trace_count) = instance;
  const td_signature *signature = instance->trace.ir->signature;
  for (int n = 0; n < signature->size_count + signature->scalar_count; n++) {
    bool is_size = n < signature->size_count;
    const td_symbol *symbol = is_size ? &signature->sizes[n] : &signature->scalars[n - signature->size_count];
    if (is_size && (!instance->binder->is_used[n] || td_origin_of_size(instance->binder, n))) continue;
    if (td_find_symbol(e->numbers, e->number_count, symbol->name) < 0)
      TD_PUSH(g->arena, e->numbers, e->number_count) = *symbol;
  }
  return e->trace_count - 1;
}

static td_status add_form(gathering *g, td_instance *instance, const td_variant_key *key, const td_choice *choice,
                          td_error *err) {
  td_exported *e = &g->e;
  td_exported_program made = {.trace = add_trace(g, instance)};
  TD_TRY(td_variant_for(instance, key, TD_GENERATED, &made.variant, err));
  if (made.variant->prints)
    return td_fail(err, TD_ERR_UNSUPPORTED,
                   "kernel \"%s\" prints, which only the library can show; take those lines out to export it",
                   g->call.signature->name);
  int index = 0;
  while (index < e->program_count && e->programs[index].variant != made.variant) index++;
  if (index == e->program_count) {
    td_device_compiler compiler;
    TD_TRY(td_nvrtc_compiler(key->target.capability, 0, &compiler, err));
    TD_TRY(td_compile_cached(&compiler, g->arena, &made.variant->program, &made.binary, err));
    TD_PUSH(g->arena, e->programs, e->program_count) = made;
  }
  TD_PUSH(g->arena, e->forms, e->form_count) = (td_exported_form){index, choice};
  return TD_OK;
}

static td_status add_tuned_form(gathering *g, td_variant_key key, const td_choice *choice, td_error *err) {
  td_arg merged[TD_MOST_MERGED_ARGS];
  td_instance *instance;
  if (!td_merge_args(choice->params, g->args, merged)) return td_fail(err, TD_ERR_ARGUMENT, "too many arguments");
  TD_TRY(td_instance_under(g->kernel, merged, &choice->config, &instance, err));
  if (!td_same_operands(instance->trace.ir->signature, g->call.signature))
    return td_fail(err, TD_ERR_FILE, "%s: the config \"%s\" changes the kernel's operands", g->options.tuning,
                   choice->text);
  key.config = choice->config;
  return add_form(g, instance, &key, choice, err);
}

/* Facts only ever allow the generator something, so code for these is right for every call. */
static td_facts weakest_facts(const td_signature *signature) {
  td_facts facts = {.has_zero_size = true, .has_large_size = true};
  for (int n = 0; n < signature->operand_count; n++) {
    uint8_t size = (uint8_t)td_dtype_size(signature->operands[n].dtype);
    facts.operands[n] =
        (td_operand_facts){.unit_axis = -1, .alignment = size, .row_multiple = size, .shares_memory = true};
  }
  return facts;
}

static td_status add_target(gathering *g, const char *target, const td_choice *choices, td_error *err) {
  td_variant_key key;
  g->call.form = NULL; /* exported code makes none of a boxed form's tests */
  TD_TRY(td_resolved_key(&g->call, target, &key, err));
  if (!key.target.capability)
    return td_fail(err, TD_ERR_ARGUMENT, "only CUDA targets can be exported, and %s is none", target);
  char usual_name[16];
  td_cuda_target_name(key.target.capability, usual_name);
  for (const td_choice *choice = choices; choice; choice = choice->older)
    if (!strcmp(choice->target, usual_name) && !memcmp(&choice->asked, &g->call.config, sizeof choice->asked) &&
        !td_overridden_name(choice->params, &choice->config, g->args, &g->call.config))
      TD_TRY(add_tuned_form(g, key, choice, err));
  TD_TRY(add_form(g, g->call.instance, &key, NULL, err));
  key.facts = weakest_facts(g->call.signature);
  return add_form(g, g->call.instance, &key, NULL, err);
}

/* The default leaves out a target that this NVRTC lacks. Its first form fails, so nothing of it has been added. */
static td_status add_each_target(gathering *g, const td_choice *choices, td_error *err) {
  td_text added = {.arena = g->arena}, left_out = {.arena = g->arena};
  td_error why;
  char *rest = td_arena_string(g->arena, g->options.targets ? g->options.targets : "sm_80,sm_90a,sm_100,sm_120");
  for (const char *target; (target = strsep(&rest, ","));) {
    td_status status = add_target(g, target, choices, &why);
    bool is_left_out = status == TD_ERR_NO_DEVICE && !g->options.targets && added.length;
    if (status && !is_left_out) return td_fail(err, status, "%s", why.message);
    td_text *list = is_left_out ? &left_out : &added;
    td_append(list, "%s%s", list->length ? "," : "", target);
  }
  g->e.targets = added.data;
  g->e.left_out = left_out.data;
  return TD_OK;
}

static td_status add_targets(gathering *g, td_error *err) {
  td_tuning_records records = {0};
  if (g->options.tuning) TD_TRY(td_read_records(g->arena, g->options.tuning, true, &records, err));
  const td_choice *choices = td_choices_from(g->arena, g->call.instance, &records, NULL);
  TD_TRY(add_each_target(g, choices, err));
  if (!g->options.tuning) return TD_OK;
  for (int n = 0; n < g->e.form_count; n++)
    if (g->e.forms[n].choice) return TD_OK;
  return td_fail(
      err, TD_ERR_ARGUMENT,
      "%s has no timings of kernel \"%s\" on %s with these dtypes, ranks, parameters and options; export with "
      "the arguments that it was tuned with, or without the file",
      g->options.tuning, g->call.signature->name, g->e.targets);
}

/* The kernel's own source often has the same name. */
static td_status check_replaceable(const char *path, td_error *err) {
  struct stat old;
  TD_TRY(td_file_check_writable(path, err));
  if (stat(path, &old) != 0 || !S_ISREG(old.st_mode) || !old.st_size) return TD_OK;
  char start[sizeof TD_EXPORT_MARK] = "";
  FILE *stream = fopen(path, "rbe");
  if (!stream) return td_file_error(err, "read", path);
  bool is_export = fgets(start, sizeof start, stream) && !strcmp(start, TD_EXPORT_MARK);
  fclose(stream);
  if (is_export) return TD_OK;
  return td_fail(err, TD_ERR_FILE, "%s exists and is no export; choose another path, or remove it", path);
}

/* Both drafts are whole before either file is replaced. */
static td_status write_files(const char *const paths[2], const td_text texts[2], td_error *err) {
  td_file files[2] = {{0}, {0}};
  td_status status = TD_OK;
  for (int n = 0; n < 2 && !status; n++) {
    if ((status = td_file_begin(&files[n], paths[n], 0666, err))) break;
    fwrite(texts[n].data, 1, texts[n].length, files[n].stream);
    if (fflush(files[n].stream) || ferror(files[n].stream)) status = td_file_error(err, "write", paths[n]);
  }
  td_hold_interrupts();
  for (int n = 0; n < 2; n++)
    if (status) td_file_abandon(&files[n]);
    else status = td_file_commit(&files[n], err);
  td_release_interrupts();
  return status;
}

/* Of C or of C++, since the header serves both. */
static bool is_keyword(const char *name) {
  return td_lists_word(
      "alignas alignof and and_eq asm auto bitand bitor bool break case catch char char16_t char32_t char8_t "
      "class co_await co_return co_yield compl concept const const_cast consteval constexpr constinit "
      "continue decltype default delete do double dynamic_cast else enum explicit export extern false float "
      "for friend goto if inline int long mutable namespace new noexcept not not_eq nullptr operator or "
      "or_eq private protected public register reinterpret_cast requires restrict return short signed sizeof "
      "static static_assert static_cast struct switch template this thread_local throw true try typedef "
      "typeid typename typeof union unsigned using virtual void volatile wchar_t while xor xor_eq",
      name);
}

/* A function named `select` would build, and then take the C library's place in the whole program. A search of libm
   goes on to libc. */
static bool is_in_c_library(const char *name) {
  void *library = dlopen("libm.so.6", RTLD_LAZY);
  bool is_there = library && dlsym(library, name);
  if (library) dlclose(library);
  return is_there;
}

static const char *name_flaw(td_arena *arena, const char *name) {
  if (!td_is_name(name) || strchr(name, '.')) return "is not made of letters, digits and _";
  if (is_keyword(name)) return "is a keyword";
  if (!strcmp(name, "main") || is_in_c_library(name)) return "is taken by C or its library";
  const char *prefix = td_arena_format(arena, "%s_", name); /* of its other functions and its type */
  return strncasecmp(prefix, "td_", 3) && strncasecmp(prefix, "tdx_", 4) ? NULL : "is kept for tandem";
}

static td_status gather_and_write(gathering *g, td_error *err) {
  TD_TEMPORARY_ARENA(arena, err);
  const char *slash = strrchr(g->path, '/'), *stem = slash ? slash + 1 : g->path;
  g->arena = arena;
  g->e = (td_exported){.name = g->options.name ? g->options.name : stem,
                       .header = td_arena_format(arena, "%s.h", stem),
                       .example = &g->call.binding};
  const char *flaw = name_flaw(arena, g->e.name);
  if (flaw)
    return td_fail(err, TD_ERR_ARGUMENT, "\"%s\" cannot name a C function: it %s; give another name", g->e.name, flaw);
  if (!*stem || strpbrk(stem, "\"\\\n\r?"))
    return td_fail(err, TD_ERR_ARGUMENT, "an #include cannot name \"%s\"; choose a plainer path", g->e.header);
  add_trace(g, g->call.instance);
  const char *paths[] = {td_arena_format(arena, "%s.h", g->path), td_arena_format(arena, "%s.c", g->path)};
  TD_TRY(check_replaceable(paths[0], err));
  TD_TRY(check_replaceable(paths[1], err));
  TD_TRY(td_check_windows(g->call.instance->bound, &g->call.binding, err));
  TD_TRY(add_targets(g, err));
  if (g->e.left_out)
    td_fail(g->options.warning, TD_ERR_NO_DEVICE,
            "left out %s, which this NVRTC cannot compile for; a newer CUDA toolkit can", g->e.left_out);
  td_text texts[] = {{.arena = arena}, {.arena = arena}};
  td_write_export_header(&texts[0], &g->e);
  td_write_export_source(&texts[1], &g->e);
  return write_files(paths, texts, err);
}

td_status td_export_with(td_kernel *kernel, const td_arg *args, const char *path, const td_export_options *options,
                         td_error *err) {
  gathering g = {.kernel = kernel, .args = args, .path = path ? path : ""};
  td_status status = td_read_options(&g.options, sizeof g.options, options, "td_export_options", err);
  if (!status && g.options.warning) *g.options.warning = (td_error){0};
  if (!status) status = td_resolve(kernel, args, g.options.call, TD_TO_LOOK, &g.call, err);
  if (!status) status = gather_and_write(&g, err);
  td_release(&g.call);
  return status;
}
