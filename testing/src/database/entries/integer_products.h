#pragma once

#include "../builtin_entries.h"

namespace strata::entries {

[[nodiscard]] Entries integer_products();

}  // namespace strata::entries
