/* Shows what the checked mode says of each faulty kernel, or of those named on the command line. */
#include "examples/bugs/bugs.h"
#include "examples/support.h"

static bool show(const bug *chosen, td_device *checked) {
  td_findings *findings = NULL;
  td_status status = run_bug(chosen, checked, 0, &findings, &err);
  if (status != TD_ERR_FINDING) check(status);
  for (int n = 0; n < td_findings_count(findings); n++) printf("%s\n\n", td_findings_at(findings, n)->report);
  td_findings_free(findings);
  return status == TD_ERR_FINDING;
}

int main(int argc, char **argv) {
  td_device *checked;
  check(td_device_open("checked", &checked, &err));
  int wanted = argc > 1 ? argc - 1 : BUG_COUNT, found = 0;
  for (int n = 0; n < BUG_COUNT; n++) {
    bool is_wanted = argc == 1;
    for (int arg = 1; arg < argc; arg++) is_wanted |= !strcmp(argv[arg], bugs[n].name);
    if (is_wanted) found += show(&bugs[n], checked);
  }
  printf("%d of %d bugs found\n", found, wanted);
  td_shutdown();
  return found == wanted ? EXIT_SUCCESS : EXIT_FAILURE;
}
