/* The tandem command: finds the subcommand, and prints help. */
#include <errno.h>
#include <stdio.h>
#include <string.h>

#include "cli/command.h"
#include "cli/value.h"
#include "core/base/integer.h"
#include "core/base/interrupt.h"
#include "tandem.h"

/* Each is `const cli_command cli_NAME`, in cli/NAME.c. */
#define CLI_COMMANDS(X) X(run) X(diff) X(view) X(emit) X(explain) X(tune) X(export) X(fuzz) X(devices)

#define X(name) extern const cli_command cli_##name;
CLI_COMMANDS(X)
#undef X
#define X(name) &cli_##name,
static const cli_command *const commands[] = {CLI_COMMANDS(X)};
#undef X

static void print_kernels_and_values(FILE *to) {
  fputs("\nKERNEL is a .td file or a ready op:\n", to);
  for (int i = 0; td_operator_at(i); i++) {
    const td_operator_info *info = td_operator_describe(td_operator_at(i));
    fprintf(to, "  %-11s %s\n", info->name, info->usage);
  }
  fprintf(to, "\n%s", cli_value_help);
}

static void print_overview(FILE *to) {
  fputs("usage: tandem COMMAND [KERNEL NAME=VALUE...] [OPTION...]\n\n", to);
  for (int i = 0; i < TD_COUNT(commands); i++) fprintf(to, "  %-9s%s\n", commands[i]->name, commands[i]->summary);
  print_kernels_and_values(to);
  fputs("\nTry: tandem run gemm a=random:f16:128x512 b=random:f16:256x512 out=c.npy\n"
        "`tandem COMMAND --help` lists a command's options. The exit status is 0 for success, 1 for a finding or a\n"
        "difference, 2 for bad usage or input, 3 for a missing device, 4 if memory ran out or a device failed.\n",
        to);
}

static void print_help(const cli_command *command) {
  printf("usage: tandem %s", command->name);
  if (command->words) printf(" %s", command->words);
  printf("%s\n\n%s.\n", command->options[0] ? " [OPTION...]" : "", command->summary);
  if (command->details) printf("\n%s", command->details);
  if (command->options[0]) putchar('\n');
  for (int list = 0; list < TD_COUNT(command->options); list++)
    for (const cli_option *option = command->options[list]; option && option->name; option++)
      printf("  %-20s %s\n", td_arena_format(&cli_arena, "%s %s", option->name, option->value ? option->value : ""),
             option->help);
  if (command->words && strstr(command->words, "KERNEL")) print_kernels_and_values(stdout);
}

static const cli_command *command_named(const char *name) {
  td_text names = {.arena = &cli_arena};
  for (int i = 0; i < TD_COUNT(commands); i++) {
    if (!strcmp(commands[i]->name, name)) return commands[i];
    td_append(&names, "%s%s", i ? ", " : "", commands[i]->name);
  }
  cli_fail(CLI_BAD_USAGE, "there is no command \"%s\"; there are %s", name, names.data);
}

static bool asks_for_help(const char *arg) { return !strcmp(arg, "--help") || !strcmp(arg, "-h"); }

static cli_exit dispatch(int count, char **args) {
  if (count == 0) {
    print_overview(stderr);
    return CLI_BAD_USAGE;
  }
  if (!strcmp(args[0], "--version")) {
    printf("tandem %s\n", td_library_version());
    return CLI_SUCCESS;
  }
  if (asks_for_help(args[0]) || !strcmp(args[0], "help")) {
    if (count > 1) print_help(command_named(args[1]));
    else print_overview(stdout);
    return CLI_SUCCESS;
  }
  const cli_command *command = command_named(args[0]);
  for (int i = 1; i < count; i++) {
    if (!asks_for_help(args[i])) continue;
    print_help(command);
    return CLI_SUCCESS;
  }
  static cli_line line;
  line = cli_parse(command, count - 1, args + 1);
  return command->main(&line);
}

int main(int argc, char **argv) {
  static jmp_buf guard;
  td_catch_interrupts();
  cli_arena.guard = &guard;
  if (setjmp(guard)) cli_fail(CLI_BROKEN, "out of memory");
  cli_exit status = dispatch(argc - 1, argv + 1);
  if (fflush(stdout) != 0 || ferror(stdout))
    cli_fail(CLI_BAD_USAGE, "cannot write to standard output: %s", strerror(errno));
  return (int)status;
}
