#pragma once

#include <iosfwd>
#include <string>
#include <vector>

#include "libraries.h"

namespace strata::tools {

struct CheckOptions {
  /// As `find_ops` takes them. With none, the plugins' operators, or else the whole database.
  std::vector<std::string> names;
  /// Calls, as `parse_sample` takes them. Their operators count as named, and get no other samples.
  std::vector<std::string> samples;
  /// Each `OP=OTHER`, as `parse_references` takes them. OP counts as named.
  std::vector<std::string> references;
  /// As in `OpcheckOptions`.
  bool huge = false;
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
/// without an entry fails, unless it is an extension's: that gets a guessed sample. Gives whether
/// some operator passed and none failed.
[[nodiscard]] bool check_ops(const CheckOptions& options, const Libraries& libraries,
                             std::ostream& out, std::ostream& err);

/// Runs `check_backend` on the operators that are named, or else on all, and prints the report.
/// Gives whether some operator passed and none failed.
[[nodiscard]] bool check_device(const CheckOptions& options, std::ostream& out);

}  // namespace strata::tools
