#pragma once

#include <string>
#include <string_view>

#pragma GCC visibility push(default)

namespace strata::detail {

/// `text` as a JSON string, quotes included. Bytes that are no UTF-8 become U+FFFD.
[[nodiscard]] std::string json_string(std::string_view text);

}  // namespace strata::detail

#pragma GCC visibility pop
