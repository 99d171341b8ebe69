#pragma once

// All of Strata but for <strata/testing/>, which needs Google Test. Each of these parts can be
// included alone, which compiles faster.
// IWYU pragma: begin_exports
#include <strata/export.h>
#include <strata/io.h>
#include <strata/nn.h>
#include <strata/runtime.h>
// IWYU pragma: end_exports
