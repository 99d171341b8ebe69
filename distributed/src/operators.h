#pragma once

#include <strata/dispatch/library.h>

namespace strata::distributed::detail {

void define_collectives(Library& lib);

}  // namespace strata::distributed::detail
