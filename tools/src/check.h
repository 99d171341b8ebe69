#pragma once

#include <strata/dispatch/plugin.h>

#include <iosfwd>
#include <span>
#include <string>
#include <vector>

namespace strata::tools {

struct CheckOptions {
  /// As `find_ops` takes them. With none, the plugins' operators, or else the whole database.
  std::vector<std::string> names;
  /// With none, every check.
  std::vector<std::string> checks;
  /// The backend to compare with the CPU, instead of running opcheck.
  std::string device;
  /// For a device. With none, every dtype.
  std::vector<std::string> dtypes;
};

/// The values that `CheckOptions::checks` may have.
[[nodiscard]] std::vector<std::string> check_names();

/// Runs opcheck on each operator's entry, and prints each failure and then the totals. A primitive
/// without an entry fails. Gives whether some operator passed and none failed.
[[nodiscard]] bool check_ops(const CheckOptions& options, std::span<const Plugin> plugins,
                             std::ostream& out, std::ostream& err);

/// Runs `check_backend` on the operators that are named, or else on all, and prints the report.
/// Gives whether some operator passed and none failed.
[[nodiscard]] bool check_device(const CheckOptions& options, std::ostream& out);

}  // namespace strata::tools
