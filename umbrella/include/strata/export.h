#pragma once

// Capturing modules as programs, saving them, and getting the modules back.
// IWYU pragma: begin_exports
#include <strata/export/export.h>
#include <strata/export/instance.h>
#include <strata/export/plans.h>
#include <strata/export/program.h>
#include <strata/export/pt2.h>
#include <strata/export/quantize.h>
#include <strata/export/rewrite.h>
#include <strata/export/unflatten.h>
// IWYU pragma: end_exports
