#include <strata/core/promotion.h>
#include <strata/testing/matchers.h>

#include <functional>
#include <ostream>
#include <utility>

namespace strata {
namespace {

class Closeness {
 public:
  using is_gtest_matcher = void;

  /// `expected` is told the dtype of the tensor being matched, where that is known.
  Closeness(std::function<Tensor(std::optional<DType>)> expected,
            std::optional<Tolerance> tolerance)
      : expected_(std::move(expected)), tolerance_(tolerance) {}

  bool MatchAndExplain(const Tensor& actual, std::ostream* explanation) const {
    const Tensor expected =
        expected_(actual.defined() ? std::optional(actual.dtype()) : std::nullopt);
    const std::optional<std::string> difference = describe_difference(actual, expected, tolerance_);
    if (difference && explanation != nullptr) {
      *explanation << *difference;
    }
    return !difference;
  }

  void DescribeTo(std::ostream* out) const { *out << "is close to " << expected_(std::nullopt); }
  void DescribeNegationTo(std::ostream* out) const {
    *out << "is not close to " << expected_(std::nullopt);
  }

 private:
  std::function<Tensor(std::optional<DType>)> expected_;
  std::optional<Tolerance> tolerance_;
};

}  // namespace

::testing::Matcher<const Tensor&> IsClose(const Tensor& expected,
                                          std::optional<Tolerance> tolerance) {
  return Closeness([expected](std::optional<DType>) { return expected; }, tolerance);
}

::testing::Matcher<const Tensor&> HasValues(NestedList expected,
                                            std::optional<Tolerance> tolerance) {
  return Closeness(
      [expected = std::move(expected)](std::optional<DType> dtype) {
        // Never an integer dtype for floats, which would make 1 match 1.5.
        const Tensor natural = expected.to_tensor();
        const bool fits = dtype && (natural.numel() == 0 || can_cast(natural.dtype(), *dtype) ||
                                    (*dtype == DType::boolean && !is_inexact(natural.dtype())));
        return fits ? expected.to_tensor(dtype) : natural;
      },
      tolerance);
}

::testing::Matcher<const OpcheckReport&> Passes() {
  return ::testing::Property("failed", &OpcheckReport::failed, ::testing::IsEmpty());
}

::testing::Matcher<const OpcheckReport&> FailsAt(Check check) {
  const auto first_failure = [](const OpcheckReport& report) {
    return std::string(report ? "none" : to_string(report.failed()[0]));
  };
  return ::testing::ResultOf("first failure", first_failure, std::string(to_string(check)));
}

}  // namespace strata
