#include <inttypes.h>
#include <stdio.h>

#include "cli/command.h"
#include "tandem/call.h"
#include "tools/diff/verify.h"

static const cli_option options[] = {
    {"--verify", NULL, "check the models of tensor cores and approximate functions against each CUDA GPU"},
    {"--on", "MODE", "verify only this device"},
    {0}};

static void print_device(const td_device_info *info, bool is_default) {
  printf("%c %-9s %s", is_default ? '*' : ' ', info->mode, info->name);
  if (info->target)
    printf(", %d units, %.1f GiB, target %s", info->units, (double)info->memory_bytes / (1 << 30), info->target);
  else printf(", %d thread%s", info->units, info->units == 1 ? "" : "s");
  printf("\n");
  if (info->limits) printf("%12s%s\n", "", info->limits);
}

static void say_why_absent(const char *mode) {
  td_device *device;
  if (td_device_open(mode, &device, &cli_error) != TD_OK) printf("\nAbsent: %s\n", cli_error.message);
}

static bool verify_device(td_device *device) {
  const td_device_info *info = td_device_describe(device);
  if (!info->target) cli_fail(CLI_BAD_USAGE, "%s has no hardware to verify; name a device, such as cuda", info->mode);
  print_device(info, false);
  td_verification found;
  cli_check(td_verify_models(device, info->target, &found, &cli_error));
  bool all_match = true;
  for (const td_model_check *check = found.checks; check < found.checks + found.count; check++) {
    printf("%12s%-22s %s on %" PRId64 " %s\n", "", check->name, check->differing ? "DIFFERS from its model" : "equal",
           check->inputs, check->dot_of ? "results" : "inputs");
    all_match &= !check->differing;
  }
  return all_match;
}

static cli_exit verify(const char *mode) {
  td_device *device;
  cli_check(td_device_open(mode ? mode : "cuda", &device, &cli_error));
  bool all_match = verify_device(device);
  for (int i = 0; !mode && td_device_at(i); i++)
    if (td_device_at(i) != device && td_device_describe(td_device_at(i))->kind == TD_DEVICE_CUDA)
      all_match &= verify_device(td_device_at(i));
  if (!all_match) puts("For what differs, `like` gives other bits than the device, and an exact diff is refused.");
  return all_match ? CLI_SUCCESS : CLI_FINDING;
}

static cli_exit devices(const cli_line *line) {
  if (cli_has(line, "--verify")) return verify(cli_value(line, "--on"));
  if (cli_has(line, "--on")) cli_fail(CLI_BAD_USAGE, "--on goes with --verify");
  td_device *usual = NULL;
  td_error why;
  if (td_device_open(NULL, &usual, &why) != TD_OK) fprintf(stderr, "tandem: there is no default: %s\n", why.message);
  for (int i = 0; td_device_at(i); i++) print_device(td_device_describe(td_device_at(i)), td_device_at(i) == usual);
  say_why_absent("cuda");
  say_why_absent("opencl");
  return CLI_SUCCESS;
}

const cli_command cli_devices = {
    .name = "devices",
    .summary = "List the modes that work on this machine",
    .details = "A star marks the default. Under a device stands what it cannot give a defined result for.\n",
    .options = {options},
    .main = devices,
};
