#pragma once

// Collectives and data-parallel training on MPI. Link `strata::distributed`.
// IWYU pragma: begin_exports
#include <strata/distributed/collectives.h>
#include <strata/distributed/data_parallel.h>
#include <strata/distributed/world.h>
// IWYU pragma: end_exports
