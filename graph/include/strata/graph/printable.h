#pragma once

#include <string>
#include <string_view>

#pragma GCC visibility push(default)

namespace strata {

/// `text` made safe to show: control characters, invisible ones such as those that reverse the
/// direction of text, and bytes that are no UTF-8 become escapes. A second pass changes nothing.
[[nodiscard]] std::string printable(std::string_view text, bool keeps_lines = false);

}  // namespace strata

#pragma GCC visibility pop
