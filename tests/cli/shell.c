#include "tests/cli/shell.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>

shell_result shell(const char *format, ...) {
  va_list args;
  va_start(args, format);
  const char *line = test_format_list(format, args);
  va_end(args);
  test_note("`%s`", line);

  const char *script = test_format("ROOT=$PWD; export PATH=\"$PWD/%s:$PATH\" TANDEM_MODE=interp\n"
                                   "cd '%s' && { %s\n} </dev/null >.out 2>.err",
                                   test_build_path(""), test_path(""), line);
  int status = system(script);
  CHECK(WIFEXITED(status));
  return (shell_result){WEXITSTATUS(status), test_read_file(test_path(".out"), NULL),
                        test_read_file(test_path(".err"), NULL)};
}

void shell_check(td_loc at, shell_result result, int status, const char *part) {
  if (result.status != status || (!strstr(result.out, part) && !strstr(result.err, part)))
    test_fail(at, "exit status %d; expected %d and \"%s\"\nstdout: %.1000s\nstderr: %.1000s", result.status, status,
              part, result.out, result.err);
}
