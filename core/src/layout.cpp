#include <strata/core/layout.h>

#include "names.h"

namespace strata {
namespace {

constexpr std::array<std::string_view, 4> format_names = {"contiguous_format", "preserve_format",
                                                          "channels_last", "channels_last_3d"};

}  // namespace

std::string_view to_string(Layout /*layout*/) { return "strided"; }

std::string_view to_string(MemoryFormat format) {
  return format_names.at(static_cast<size_t>(format));
}

std::optional<MemoryFormat> parse_memory_format(std::string_view name) {
  return find_enumerator<MemoryFormat>(format_names, name);
}

}  // namespace strata
