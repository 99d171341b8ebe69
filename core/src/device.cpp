#include <strata/core/device.h>
#include <strata/core/error.h>

#include <charconv>

namespace strata {
namespace {

bool is_device(Key backend, int index) {
  if (backend == Key::cpu) {
    return index == 0;
  }
  const bool is_claimed = backend < Key::fake && find_key(to_string(backend)) == backend;
  return is_claimed && index >= 0 && index <= UINT8_MAX;
}

}  // namespace

Device::Device(Key backend, int index) : key_(backend), index_(static_cast<uint8_t>(index)) {
  if (!is_device(backend, index)) {
    throw ValueError(
        "{}:{} is no device: it takes CPU, or a key claimed as a backend and an index up to 255",
        backend, index);
  }
}

std::string to_string(Device device) {
  return device.is_cpu() ? "cpu" : fmt::format("{}:{}", device.key(), device.index());
}

std::optional<Device> parse_device(std::string_view text) {
  const std::string_view name = text.substr(0, text.find(':'));
  int index = 0;
  if (name.size() < text.size()) {
    const char* const end = text.data() + text.size();
    const auto parsed = std::from_chars(text.data() + name.size() + 1, end, index);
    if (parsed.ec != std::errc() || parsed.ptr != end) {
      return std::nullopt;
    }
  }
  const std::optional<Key> key = name == "cpu" ? Key::cpu : find_key(name);
  if (!key || !is_device(*key, index)) {
    return std::nullopt;
  }
  return Device(*key, index);
}

}  // namespace strata
