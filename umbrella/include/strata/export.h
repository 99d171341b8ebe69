#pragma once

// Capturing modules as programs, and getting the modules back.
// IWYU pragma: begin_exports
#include <strata/export/export.h>
#include <strata/export/program.h>
#include <strata/export/unflatten.h>
// IWYU pragma: end_exports
