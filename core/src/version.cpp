#include <strata/core/version.h>

const char* strata::version() { return STRATA_VERSION; }
