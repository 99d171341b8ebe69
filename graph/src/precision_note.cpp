#include <strata/graph/detail/precision_note.h>

#include <algorithm>
#include <array>

namespace strata::detail {
namespace {

/// Files hold these names.
constexpr std::array<std::string_view, 9> note_names{"",
                                                     "no_autocast",
                                                     "autocast_cast",
                                                     "named_dtype",
                                                     "no_copy",
                                                     "part_of_write",
                                                     "part_of_narrow",
                                                     "part_of_wide",
                                                     "part_of_typed"};

}  // namespace

std::string_view to_string(PrecisionNote note) { return note_names.at(static_cast<size_t>(note)); }

PrecisionNote parse_precision_note(std::string_view text) {
  const auto* const found = std::ranges::find(note_names, text);
  return found != note_names.end() ? static_cast<PrecisionNote>(found - note_names.begin())
                                   : PrecisionNote::none;
}

PrecisionNote precision_note(const Node& node) {
  const auto found = node.metadata.find(precision_note_key);
  return found != node.metadata.end() ? parse_precision_note(found->second) : PrecisionNote::none;
}

void set_precision_note(Node& node, PrecisionNote note) {
  if (note != PrecisionNote::none) {
    node.metadata[std::string(precision_note_key)] = to_string(note);
  } else if (!node.metadata.empty()) {
    node.metadata.erase(std::string(precision_note_key));
  }
}

}  // namespace strata::detail
