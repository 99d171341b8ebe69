#pragma once

#include <strata/dispatch/detail/precision_scope.h>
#include <strata/graph/node.h>

#include <string_view>

#pragma GCC visibility push(default)

// Nodes keep a `PrecisionNote` in their metadata.
namespace strata::detail {

inline constexpr std::string_view precision_note_key = "precision";

[[nodiscard]] std::string_view to_string(PrecisionNote note);
/// `none` for any other text.
[[nodiscard]] PrecisionNote parse_precision_note(std::string_view text);

[[nodiscard]] PrecisionNote precision_note(const Node& node);
/// The note under which to make the call of a node that has `note`. What the caller of the graph
/// has settled holds for the parts of its composites too.
[[nodiscard]] inline PrecisionNote note_in_effect(PrecisionNote note) {
  const PrecisionNote outer = PrecisionNoteScope::current();
  return is_settled(note) || outer == PrecisionNote::none ? note : outer;
}

void set_precision_note(Node& node, PrecisionNote note);

}  // namespace strata::detail

#pragma GCC visibility pop
