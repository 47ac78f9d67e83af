#include "cli/job.h"

#include <limits.h>
#include <string.h>

#include "cli/files.h"
#include "cli/value.h"
#include "core/base/file.h"
#include "core/base/system.h"
#include "runtime/kernel.h"
#include "tandem/npy.h"
#include "tandem/ops.h"

const cli_option cli_job_options[] = {
    {"--seed", "N", "for random arrays; default 0"},
    {"--start", "NAME=VALUE", "what an output holds before the run; default zeros; may repeat"},
    {0}};

const cli_option cli_mode_options[] = {
    {"--on", "MODE",
     "interp, checked, cuda[:N], opencl[:N] or sim:TARGET; default TANDEM_MODE, else CUDA, else interp"},
    {"--threads", "N", "the most that the interpreter uses"},
    {0}};

const cli_option cli_config_options[] = {
    {"--warps", "N", "warps that compute"},
    {"--stages", "N", "depth of the pipeline of loads"},
    {"--cluster", "N", "blocks that share their loads"},
    {"--split", "N", "parts of a reduction axis (split-K)"},
    {"--off", "PASSES", "all, or some of peel,promote,simplify,version,pipeline,roles,boxes"},
    {"--portable", NULL, "use neither TMA nor wgmma"},
    {"--overlap", "0|1", "programmatic dependent launch: overlap the end of the launch before"},
    {"--watchdog", NULL, "trap a barrier wait that takes seconds"},
    {"--invariant", NULL, "a row's bits do not depend on the batch or on tuning"},
    {0}};

typedef struct assignment {
  const char *name, *value;
} assignment;

typedef struct assignments {
  assignment *items;
  int count;
} assignments;

typedef struct loader {
  cli_job *job;
  cli_job_needs needs;
  uint64_t seed;
  td_operator *op;               /* of a ready op, */
  const td_signature *signature; /* or else of a .td file */
  assignments given, starts;
  td_arg *args;
  int arg_count;
} loader;

static const char *value_of(const assignments *list, const char *name) {
  for (int i = 0; i < list->count; i++)
    if (!strcmp(list->items[i].name, name)) return list->items[i].value;
  return NULL;
}

static void add_assignment(assignments *list, const char *word) {
  const char *equals = strchr(word, '=');
  if (!equals || equals == word || !equals[1]) cli_fail(CLI_BAD_USAGE, "expected NAME=VALUE, but got \"%s\"", word);
  const char *name = td_arena_format(&cli_arena, "%.*s", (int)(equals - word), word);
  if (value_of(list, name)) cli_fail(CLI_BAD_USAGE, "%s is given twice", name);
  TD_PUSH(&cli_arena, list->items, list->count) = (assignment){name, equals + 1};
}

/* Keeps a NULL name after the last argument. */
static void add_arg(loader *self, td_arg arg) {
  TD_PUSH(&cli_arena, self->args, self->arg_count) = (td_arg){0};
  self->args[self->arg_count - 2] = arg;
}

static void add_output(cli_job *job, const char *name) {
  TD_PUSH(&cli_arena, job->outputs, job->output_count) = (cli_output){.name = name};
}

static bool is_output(const cli_job *job, const char *name) {
  for (int i = 0; i < job->output_count; i++)
    if (!strcmp(job->outputs[i].name, name)) return true;
  return false;
}

static const char *ready_names(void) {
  td_text names = {.arena = &cli_arena};
  for (int i = 0; td_operator_at(i); i++) td_append(&names, " %s", td_operator_describe(td_operator_at(i))->name);
  return names.data;
}

static void open_kernel(loader *self) {
  cli_job *job = self->job;
  if ((self->op = td_operator_named(job->name))) {
    const td_operator_info *info = td_operator_describe(self->op);
    for (int i = info->input_count; i < info->operand_count; i++) add_output(job, info->operands[i]);
    return;
  }
  if (!strpbrk(job->name, "./") || strchr(job->name, '='))
    cli_fail(CLI_BAD_USAGE, "\"%s\" is neither a .td file nor a ready op; those are%s", job->name, ready_names());
  cli_check(td_kernel_load(job->name, &job->kernel, &cli_error));
  cli_note_input(job->name, CLI_OTHER_FILE, "the kernel");
  self->signature = td_kernel_file_signature(job->kernel);
  for (int i = 0; i < self->signature->operand_count; i++)
    if (self->signature->operands[i].is_output) add_output(job, self->signature->operands[i].name);
}

static const td_array *read_array(const loader *self, const char *name, const char *text) {
  return cli_read_array(name, text, self->seed, self->needs);
}

/* A number will do for a .td file's operand of rank 0. */
static const char *as_recipe(const loader *self, assignment given) {
  for (int i = 0; self->signature && i < self->signature->operand_count; i++) {
    const td_operand *operand = &self->signature->operands[i];
    if (operand->rank == 0 && !strcmp(operand->name, given.name))
      return td_arena_format(&cli_arena, "full:%s::%s", td_dtype_name(operand->dtype), given.value);
  }
  return NULL;
}

static void bind_input(loader *self, assignment given) {
  td_arg arg;
  bool is_number = cli_read_number(given.name, given.value, &arg);
  const char *array = is_number ? as_recipe(self, given) : given.value;
  add_arg(self, array ? td_bind_array(given.name, read_array(self, given.name, array)) : arg);
}

/* An output that aliases an input is that input's array; any other is new. */
static const td_array *default_output(const loader *self, const char *name) {
  if (self->op) {
    td_array like;
    cli_check(td_operator_output(self->op, self->args, name, &like, &cli_error));
    return cli_zeros(&like, self->needs);
  }
  td_operand_info operands[TD_MAX_OPERANDS], *operand = operands;
  int count;
  cli_check(td_kernel_operands(self->job->kernel, self->args, operands, TD_MAX_OPERANDS, &count, &cli_error));
  while (strcmp(operand->name, name) != 0) operand++;
  if (operand->alias >= 0) return td_arg_named(self->args, operands[operand->alias].name)->value.array;
  return cli_zeros(&operand->array, self->needs);
}

/* Says so before the run, not after it, if an output has nowhere to go. */
static void check_path(const cli_output *output) {
  td_arg number;
  if (cli_read_number(output->name, output->path, &number))
    cli_fail(CLI_BAD_USAGE, "%s is an output: it takes a file to write, not the number %s", output->name, output->path);
  cli_claim_output(output->path, CLI_ARRAY_FILE, output->name);
  cli_check(td_file_check_writable(output->path, &cli_error));
}

/* Those with a stated start come first, since their shapes may be all that binds a size. */
static void bind_outputs(loader *self) {
  cli_job *job = self->job;
  for (cli_output *output = job->outputs; output < job->outputs + job->output_count; output++) {
    const char *value = value_of(&self->given, output->name), *start = value_of(&self->starts, output->name);
    bool is_recipe = value && cli_is_recipe(value);
    if (is_recipe && start) cli_fail(CLI_BAD_USAGE, "%s would start as both %s and %s", output->name, value, start);
    if (is_recipe) start = value;
    else output->path = value;
    if (start) add_arg(self, td_bind_array(output->name, output->array = read_array(self, output->name, start)));
  }
  for (cli_output *output = job->outputs; output < job->outputs + job->output_count; output++) {
    if (output->path && self->needs == CLI_ELEMENTS) check_path(output);
    if (!output->array) add_arg(self, td_bind_array(output->name, output->array = default_output(self, output->name)));
  }
}

static int count_option(const cli_line *line, const char *name) { return (int)cli_integer(line, name, 0, 1, INT_MAX); }

static td_switch switch_option(const cli_line *line, const char *name) {
  return !cli_has(line, name) ? TD_DEFAULT : cli_integer(line, name, 0, 0, 1) ? TD_ON : TD_OFF;
}

td_call_options cli_call_options(const cli_line *line) {
  td_call_options options = {.size = sizeof options,
                             .like = cli_value(line, "--like"),
                             .warps = count_option(line, "--warps"),
                             .stages = count_option(line, "--stages"),
                             .cluster = count_option(line, "--cluster"),
                             .split = count_option(line, "--split"),
                             .passes_off = cli_value(line, "--off"),
                             .portable = cli_has(line, "--portable"),
                             .overlap = switch_option(line, "--overlap"),
                             .watchdog = cli_has(line, "--watchdog"),
                             .threads = count_option(line, "--threads"),
                             .invariant = cli_has(line, "--invariant")};
  if (cli_has(line, "--on")) cli_check(td_device_open(cli_value(line, "--on"), &options.on, &cli_error));
  return options;
}

td_device *cli_default_device(bool needs_interpreter) {
  td_device *device;
  cli_check(td_device_open(NULL, &device, &cli_error));
  if (needs_interpreter && td_device_describe(device)->target) cli_check(td_device_open("interp", &device, &cli_error));
  return device;
}

cli_job *cli_load_job(const cli_line *line, cli_job_needs needs) {
  if (line->word_count == 0)
    cli_fail(CLI_BAD_USAGE, "%s needs a KERNEL: a .td file, or one of%s", line->command->name, ready_names());
  cli_job *job = TD_NEW(&cli_arena, cli_job, 1);
  loader self = {.job = job, .needs = needs, .seed = (uint64_t)cli_integer(line, "--seed", 0, 0, INT64_MAX)};
  TD_PUSH(&cli_arena, self.args, self.arg_count) = (td_arg){0};
  job->name = line->words[0];
  open_kernel(&self);
  cli_note_input(td_environment("TANDEM_TUNING"), CLI_TUNING_FILE, "the timings");
  for (int i = 1; i < line->word_count; i++) add_assignment(&self.given, line->words[i]);
  for (int i = 0; cli_value_at(line, "--start", i); i++) {
    add_assignment(&self.starts, cli_value_at(line, "--start", i));
    if (!is_output(job, self.starts.items[i].name))
      cli_fail(CLI_BAD_USAGE, "--start: %s has no output named %s", job->name, self.starts.items[i].name);
  }
  job->options = cli_call_options(line);
  if (!job->options.on && cli_offers(line->command, "--on"))
    job->options.on = cli_default_device(job->options.like != NULL);

  for (int i = 0; i < self.given.count; i++)
    if (!is_output(job, self.given.items[i].name)) bind_input(&self, self.given.items[i]);
  bind_outputs(&self);
  job->args = self.args;
  if (self.op) {
    td_plan *plan = TD_NEW(&cli_arena, td_plan, 1);
    cli_check(td_operator_plan(self.op, self.args, plan, &cli_error));
    job->kernel = plan->kernel;
    job->args = plan->args;
  }
  return job;
}

void cli_save_outputs(const cli_job *job) {
  for (const cli_output *output = job->outputs; output < job->outputs + job->output_count; output++)
    if (output->path) cli_check(td_npy_save(output->path, output->array, &cli_error));
}
