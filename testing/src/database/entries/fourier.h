#pragma once

#include "../builtin_entries.h"

namespace strata::entries {

[[nodiscard]] Entries fourier();

}  // namespace strata::entries
