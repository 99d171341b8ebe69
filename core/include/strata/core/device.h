#pragma once

#include <strata/core/key.h>
#include <strata/core/text.h>

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#pragma GCC visibility push(default)

namespace strata {

/// Where a tensor's elements live: a backend, and which of that backend's devices. CPU by default.
class Device {
 public:
  constexpr Device() = default;

  /// Throws ValueError unless `backend` is CPU or was claimed as a backend.
  explicit Device(Key backend, int index = 0);

  [[nodiscard]] constexpr Key key() const { return key_; }
  [[nodiscard]] constexpr int index() const { return index_; }
  [[nodiscard]] constexpr bool is_cpu() const { return key_ == Key::cpu; }
  friend constexpr bool operator==(Device, Device) = default;

 private:
  Key key_ = Key::cpu;
  uint8_t index_ = 0;
};

/// "cpu", or a backend's name with its index: "npu:0".
[[nodiscard]] std::string to_string(Device device);
[[nodiscard]] std::optional<Device> parse_device(std::string_view text);

}  // namespace strata

template <>
struct fmt::formatter<strata::Device> : strata::detail::TextFormatter<strata::Device> {};

#pragma GCC visibility pop
