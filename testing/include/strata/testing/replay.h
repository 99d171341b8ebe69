#pragma once

#include <strata/io/recorded_call.h>

#include <array>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#pragma GCC visibility push(default)

// Runs opcheck's checks on a recorded call, with the recording in the place of the eager results.
//
//     EXPECT_THAT(replay_call(RecordedCall::parse(line), ReplayMode::vmap).mismatches, IsEmpty());
namespace strata {

/// How a call, and its backward pass, is made. docs/command.md says what each must give.
enum class ReplayMode : uint8_t {
  eager,
  schema_check,
  fake,
  functionalize,
  trace,
  vmap,
  jvp,
  compile
};

inline constexpr std::array all_replay_modes = {
    ReplayMode::eager, ReplayMode::schema_check, ReplayMode::fake, ReplayMode::functionalize,
    ReplayMode::trace, ReplayMode::vmap,         ReplayMode::jvp,  ReplayMode::compile};

/// As `strata replay --under` takes it: "schema-check".
[[nodiscard]] std::string_view to_string(ReplayMode mode);

/// Throws ValueError, listing the names, if there is no such mode.
[[nodiscard]] ReplayMode parse_replay_mode(std::string_view name);

struct ReplayResult {
  /// A sentence for each fault. The case passes if there is none.
  std::vector<std::string> mismatches;
  /// Whether `vmap` ran a loop for want of a batch rule.
  bool took_loop = false;
  /// Whether the mode rightly refused a call that depends on data, which was then made plainly.
  bool was_refused = false;
};

/// Works on copies, and moves no generator. Throws DispatchError if the operator is not defined.
[[nodiscard]] ReplayResult replay_call(const RecordedCall& call,
                                       ReplayMode mode = ReplayMode::eager);

}  // namespace strata

#pragma GCC visibility pop
