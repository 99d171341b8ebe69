#pragma once

#include <iosfwd>
#include <string>
#include <vector>

namespace strata::tools {

struct ReplayOptions {
  /// Files, or folders to search for .jsonl files.
  std::vector<std::string> paths;
  std::string under = "eager";
};

/// The values that `ReplayOptions::under` may have.
[[nodiscard]] std::vector<std::string> replay_mode_names();

/// Runs every recorded call, and prints each mismatch and then the totals. A line or a file that
/// cannot be read counts as one failure. Gives whether a case passed and none failed.
[[nodiscard]] bool replay_files(const ReplayOptions& options, std::ostream& out, std::ostream& err);

}  // namespace strata::tools
