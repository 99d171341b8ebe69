#pragma once

#include <strata/core/text.h>

#include <cstdint>
#include <optional>
#include <string_view>

#pragma GCC visibility push(default)

namespace strata {

/// Every tensor is strided. The type exists because ATen's schemas name it.
enum class Layout : uint8_t { strided };

/// The order in which a new tensor's dimensions lie in memory.
enum class MemoryFormat : uint8_t {
  contiguous,
  /// As the input's do.
  preserve,
  /// NHWC, for rank 4.
  channels_last,
  /// NDHWC, for rank 5.
  channels_last_3d,
};

[[nodiscard]] std::string_view to_string(Layout layout);

/// PyTorch's name: "contiguous_format", "preserve_format", "channels_last", "channels_last_3d".
[[nodiscard]] std::string_view to_string(MemoryFormat format);
[[nodiscard]] std::optional<MemoryFormat> parse_memory_format(std::string_view name);

}  // namespace strata

template <>
struct fmt::formatter<strata::Layout> : strata::detail::TextFormatter<strata::Layout> {};
template <>
struct fmt::formatter<strata::MemoryFormat> : strata::detail::TextFormatter<strata::MemoryFormat> {
};

#pragma GCC visibility pop
