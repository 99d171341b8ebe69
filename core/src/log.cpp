#include <fmt/ranges.h>
#include <spdlog/logger.h>
#include <spdlog/sinks/stdout_color_sinks.h>
#include <strata/core/detail/mutex.h>
#include <strata/core/log.h>

#include <algorithm>
#include <array>
#include <cctype>
#include <cstdio>
#include <cstdlib>
#include <memory>
#include <mutex>
#include <string>

#include "names.h"

namespace strata {
namespace {

using Sink = std::function<void(LogLevel, std::string_view)>;

constexpr std::array<std::string_view, 6> level_names = {"trace", "debug", "info",
                                                         "warn",  "error", "off"};
constexpr std::array spdlog_levels = {spdlog::level::trace, spdlog::level::debug,
                                      spdlog::level::info,  spdlog::level::warn,
                                      spdlog::level::err,   spdlog::level::off};

/// Strata's own logger, kept out of spdlog's registry, which belongs to the application.
struct Log {
  Log() {
    logger.set_level(spdlog::level::trace);
    logger.set_pattern("[strata %^%l%$] %v");
  }

  spdlog::logger logger{"strata", std::make_shared<spdlog::sinks::stderr_color_sink_st>()};
  detail::RecursiveMutex mutex;
  Sink sink;
};

Log& the_log() {
  static Log& log = *new Log;  // Never destroyed: static tensors may log as they die.
  return log;
}

LogLevel level_from_environment() {
  const char* const setting = std::getenv("STRATA_LOG");  // NOLINT(concurrency-mt-unsafe)
  if (setting == nullptr || *setting == '\0') {
    return LogLevel::off;
  }
  std::string name = setting;
  std::ranges::transform(name, name.begin(), [](unsigned char c) { return std::tolower(c); });
  const auto level = find_enumerator<LogLevel>(level_names, name);
  if (!level) {
    fmt::print(stderr, "strata: STRATA_LOG is '{}', which is none of {}\n", setting,
               fmt::join(level_names, ", "));
  }
  return level.value_or(LogLevel::off);
}

}  // namespace

// Constant-initialised, so that calls from other static initialisers find logging off.
constinit std::atomic<LogLevel> detail::log_level{LogLevel::off};

[[maybe_unused]] const bool environment_read = (set_log_level(level_from_environment()), true);

void set_log_level(LogLevel level) { detail::log_level.store(level, std::memory_order_relaxed); }

void set_log_sink(Sink sink) {
  const std::scoped_lock lock(the_log().mutex);
  the_log().sink = std::move(sink);
}

void detail::write_log(LogLevel level, std::string_view message) {
  Log& log = the_log();
  const std::scoped_lock lock(log.mutex);
  if (log.sink) {
    log.sink(level, message);
  } else {
    log.logger.log(spdlog_levels[static_cast<size_t>(level)], message);
  }
}

}  // namespace strata
