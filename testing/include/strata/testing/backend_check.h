#pragma once

#include <strata/testing/op_database.h>

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#pragma GCC visibility push(default)

// Holds the operators on a backend to the CPU's results:
//
//     const BackendReport report = check_backend(Device(npu));
//     fmt::print("{}", report);
namespace strata {

/// What runs when an operator is called on a backend's tensors.
enum class Coverage : uint8_t {
  /// The backend's own kernel.
  native,
  /// A default kernel, which serves every backend, as those of views and control flow do.
  generic,
  /// A composite's decomposition.
  decomposed,
  /// The backend's fallback.
  fallback,
  /// Nothing, so the call is an error.
  missing,
};

[[nodiscard]] std::string_view to_string(Coverage coverage);
[[nodiscard]] Coverage coverage_of(const Op& op, Device device);

struct BackendCheckOptions {
  /// With none, every operator.
  std::vector<Op> ops = {};
  /// A sample is left out if it has a tensor of another dtype. Without a complex dtype here, so is
  /// a call that makes complex numbers.
  DTypes dtypes = every_dtype;
  /// The default suits each result's dtype.
  std::optional<Tolerance> tolerance = std::nullopt;
};

struct OpConformance {
  [[nodiscard]] bool has_failed() const { return !fault.empty(); }

  std::string op;
  Coverage coverage = Coverage::missing;
  /// How many calls were compared with the CPU's. None if the operator has no samples.
  int64_t calls = 0;
  /// How many of those a native kernel handed to `cpu_fallback`.
  int64_t calls_fallen_back = 0;
  /// For a failure, the first call that showed it, and what was wrong.
  std::string input = {};
  std::string fault = {};
  /// The primitives without a kernel on the backend that its calls reached, forward or backward.
  std::vector<std::string> reached = {};
};

struct BackendReport {
  struct Demand {
    std::string primitive;
    /// How many operators reach it.
    int64_t operators = 0;
  };

  /// Whether no operator failed.
  explicit operator bool() const;

  /// The primitives that would gain most from a native kernel, first those that most operators
  /// reach.
  [[nodiscard]] std::vector<Demand> most_wanted() const;

  /// The totals by coverage, the head of `most_wanted()`, and how many passed and failed.
  [[nodiscard]] std::string summary() const;

  Device device;
  std::vector<OpConformance> ops = {};
};

/// One line, and for a failure its input and what went wrong.
[[nodiscard]] std::string to_string(const OpConformance& result);
/// Each operator, and then the summary.
[[nodiscard]] std::string to_string(const BackendReport& report);

/// Calls each operator on the CPU and on `device`, and compares values, dtypes, strides, writes,
/// aliasing, errors and gradients. Samples come from the op database, or for a composite without an
/// entry from its schema. It runs in a clean dispatch state, and leaves the generators where they
/// were. Throws ValueError if `device` is the CPU.
[[nodiscard]] BackendReport check_backend(Device device, const BackendCheckOptions& options = {});

}  // namespace strata

template <>
struct fmt::formatter<strata::Coverage> : strata::detail::TextFormatter<strata::Coverage> {};
template <>
struct fmt::formatter<strata::OpConformance>
    : strata::detail::TextFormatter<strata::OpConformance> {};
template <>
struct fmt::formatter<strata::BackendReport>
    : strata::detail::TextFormatter<strata::BackendReport> {};

#pragma GCC visibility pop
