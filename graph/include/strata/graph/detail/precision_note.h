#pragma once

#include <strata/dispatch/detail/precision_scope.h>
#include <strata/graph/node.h>

#include <string_view>

#pragma GCC visibility push(default)

// Nodes keep a `PrecisionNote` in their metadata.
namespace strata::detail {

[[nodiscard]] std::string_view to_string(PrecisionNote note);
/// `none` for any other text.
[[nodiscard]] PrecisionNote parse_precision_note(std::string_view text);

[[nodiscard]] PrecisionNote precision_note(const Node& node);
void set_precision_note(Node& node, PrecisionNote note);

}  // namespace strata::detail

#pragma GCC visibility pop
