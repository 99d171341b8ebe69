#pragma once

#include "../builtin_entries.h"

namespace strata::entries {

[[nodiscard]] Entries special();

}  // namespace strata::entries
