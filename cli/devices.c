#include <stdio.h>

#include "cli/command.h"
#include "tandem/call.h"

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

static cli_exit devices(const cli_line *line) {
  (void)line;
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
    .main = devices,
};
