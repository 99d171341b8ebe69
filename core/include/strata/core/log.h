#pragma once

#include <strata/core/text.h>

#include <atomic>
#include <cstdint>
#include <functional>
#include <string_view>

#pragma GCC visibility push(default)

namespace strata {

enum class LogLevel : uint8_t { trace, debug, info, warn, error, off };

namespace detail {
extern std::atomic<LogLevel> log_level;
void write_log(LogLevel level, std::string_view message);
}  // namespace detail

/// Overrides the level taken from the `STRATA_LOG` environment variable, which defaults to `off`.
void set_log_level(LogLevel level);

/// Sends messages to `sink` instead of standard error. An empty function restores the default.
void set_log_sink(std::function<void(LogLevel, std::string_view)> sink);

[[nodiscard]] inline bool logs(LogLevel level) {
  return level >= detail::log_level.load(std::memory_order_relaxed);
}

template <class... Args>
void log_message(LogLevel level, fmt::format_string<Args...> format, Args&&... args) {
  if (logs(level)) {
    detail::write_log(level, fmt::vformat(format, fmt::make_format_args(args...)));
  }
}

}  // namespace strata

#pragma GCC visibility pop
