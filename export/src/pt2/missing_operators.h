#pragma once

#include <strata/export/pt2.h>

#include <map>
#include <string>

namespace strata::pt2 {

/// The number of calls of each operator that is not defined here.
using MissingOperators = std::map<std::string, int64_t>;

/// Says that `source` cannot be loaded, and lists each with the one remedy that works for it.
[[nodiscard]] UnsupportedOperatorsError error_for(const MissingOperators& missing,
                                                  std::string_view source);

}  // namespace strata::pt2
