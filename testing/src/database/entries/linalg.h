#pragma once

#include "../builtin_entries.h"

namespace strata::entries {

Entries linalg();

}  // namespace strata::entries
