#include "tandem.h"

const char *td_library_version(void) { return TD_VERSION; }
