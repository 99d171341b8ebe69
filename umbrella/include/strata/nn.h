#pragma once

// Modules, optimisers and data loading.
// IWYU pragma: begin_exports
#include <strata/nn/any_module.h>
#include <strata/nn/module.h>
// IWYU pragma: end_exports
