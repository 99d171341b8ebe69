#pragma once

#include <strata/core/closeness.h>
#include <strata/dispatch/detail/kernel_adapter.h>
#include <strata/dispatch/op.h>

#include <array>
#include <concepts>
#include <cstdint>
#include <functional>
#include <initializer_list>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#pragma GCC visibility push(default)

// Finds the bugs in an operator's kernel and rules, from a sample of arguments:
//
//     EXPECT_THAT(opcheck(cube, randn({4, 3})), Passes());
//
// It works on copies, on a thread of its own, and leaves the generators where they were.
// Derivatives are taken by the tensors that require grad, or if none does, by all floating ones.
namespace strata {

/// In the order in which they run. One that would only repeat an earlier failure is skipped.
enum class Check : uint8_t {
  /// The kernel touches nothing outside its tensors, writes all of its results, reads nothing that
  /// has not been written, and does not crash.
  memory,
  /// The kernel mutates and aliases just as the schema says.
  schema,
  /// No backend kernel records gradients itself.
  autograd_registration,
  /// Four threads give what one does.
  threads,
  /// A second run gives the same bits.
  repeatability,
  /// The results depend neither on the arguments' strides nor on whether two of them are one
  /// tensor.
  layout,
  /// Offsets and counts do not overflow 32 bits.
  index_width,
  /// The results are those of the reference, the decomposition, the CPU and a wider dtype.
  values,
  /// Fake results have the real ones' sizes, strides, offsets, dtypes, devices and aliasing.
  fake,
  /// A functionalized symbolic trace gives the same results, writes and gradients.
  trace,
  // These three compare with finite differences.
  gradient,
  second_gradient,
  forward_mode,
  /// `vmap` gives what a loop does, whichever arguments are batched and along whichever dimension.
  vmap,
};

inline constexpr std::array all_checks = {
    Check::memory,       Check::schema,        Check::autograd_registration,
    Check::threads,      Check::repeatability, Check::layout,
    Check::index_width,  Check::values,        Check::fake,
    Check::trace,        Check::gradient,      Check::second_gradient,
    Check::forward_mode, Check::vmap};

[[nodiscard]] std::string_view to_string(Check check);

/// Throws ValueError, listing the names, if there is no such check.
[[nodiscard]] Check parse_check(std::string_view name);

/// The arguments of one call, in the schema's order or by name.
///
///     Sample{x, 1}    Sample{x, y}.with("alpha", 2)
struct Sample {
  Sample(std::initializer_list<Value> positional) : args(positional) {}
  explicit Sample(Arguments positional) : args(positional) {}

  [[nodiscard]] Sample with(std::string name, Value value) && {
    keywords.emplace_back(std::move(name), std::move(value));
    return std::move(*this);
  }

  Values args;
  std::vector<Keyword> keywords;
};

/// A plain way to compute what an operator should, in any of the forms that a kernel may have.
///
///     .reference = [](const Tensor& x, double eps) { return x * rsqrt(mean(x * x, -1, true) +
///     eps); }
class Reference {
 public:
  Reference() = default;

  template <class F>
    requires(!std::same_as<F, Reference>)
  Reference(F function)  // NOLINT(google-explicit-constructor): it is written as the function.
      : adapt_([function = std::move(function)](const Schema& schema) {
          return detail::make_kernel(schema, function);
        }) {}

  explicit operator bool() const { return static_cast<bool>(adapt_); }

  /// The function on boxed arguments. Throws SchemaError if its signature does not fit `op`.
  [[nodiscard]] std::function<Values(Arguments)> bind(const Op& op) const;

 private:
  std::function<detail::KernelPtr(const Schema&)> adapt_;
};

struct OpcheckOptions {
  std::vector<Check> checks = {all_checks.begin(), all_checks.end()};
  /// For comparing results that should be equal. The default suits the dtype.
  std::optional<Tolerance> tolerance = std::nullopt;
  /// Also tries the sample with other sizes, strides and magnitudes, without elements, with one
  /// tensor in two places, and with its dimensions counted from the end, wherever the operator
  /// accepts that.
  bool variants = true;
  /// Also traces with static sizes.
  bool static_trace = false;
  /// Fails a derivative for which there is no rule. Otherwise that is skipped, unless it is the
  /// gradient and an argument requires grad.
  bool needs_rules = false;
  /// Throws OpcheckError at the first failure.
  bool throws = false;
  Reference reference = {};
  /// Holds half types to float32, and that to float64. False suits an operator that works on the
  /// bits of its floats.
  bool widens = true;
  /// Also repeats the sample up to over 2^31 elements, which takes gigabytes and seconds.
  bool huge = false;
};

class OpcheckError : public Error {
 public:
  using Error::Error;
};

struct CheckResult {
  enum class Status : uint8_t { skipped, passed, failed };

  Check check;
  Status status = Status::skipped;
  /// For a failure, the first call that showed it.
  std::string input = {};
  /// What was expected and what was found, or why the check was skipped.
  std::string detail = {};
  /// For a failure, C++ for a Google Test that shows it on the smallest sample found.
  std::string reproducer = {};
};

struct OpcheckReport {
  /// Whether no check failed.
  explicit operator bool() const { return failed().empty(); }

  [[nodiscard]] std::vector<Check> failed() const;

  /// Throws ValueError if that check was not among the options.
  [[nodiscard]] const CheckResult& operator[](Check check) const;

  /// Adds the results for another sample. Of each check, the worst and earliest is kept.
  void merge(const OpcheckReport& other);

  std::string op;
  std::vector<CheckResult> results;
};

/// A line for each check, and for a failure its input, what went wrong and its reproducer.
[[nodiscard]] std::string to_string(const OpcheckReport& report);

/// An operator, or its name. The overload may be left out if there is only one.
struct OpOrName {
  // NOLINTBEGIN(google-explicit-constructor): it is written as either.
  OpOrName(const Op& handle) : op(handle) {}
  /// Throws DispatchError if the name fits no operator, or several.
  OpOrName(const std::string& name);
  OpOrName(const char* name) : OpOrName(std::string(name)) {}
  // NOLINTEND(google-explicit-constructor)

  Op op;
};

/// A sample that the operator refuses is a failure, with the operator's own error. Throws TypeError
/// for one that does not fit the schema.
[[nodiscard]] OpcheckReport opcheck(const OpOrName& op, const Sample& sample,
                                    const OpcheckOptions& options = {});

template <std::convertible_to<Value>... Args>
[[nodiscard]] OpcheckReport opcheck(const OpOrName& op, const Args&... args) {
  return opcheck(op, Sample{Value(args)...});
}

}  // namespace strata

template <>
struct fmt::formatter<strata::Check> : strata::detail::TextFormatter<strata::Check> {};
template <>
struct fmt::formatter<strata::OpcheckReport>
    : strata::detail::TextFormatter<strata::OpcheckReport> {};

#pragma GCC visibility pop
