#pragma once

#include <gmock/gmock.h>
#include <strata/core/closeness.h>
#include <strata/core/nested_list.h>
#include <strata/core/tensor.h>
#include <strata/testing/opcheck.h>

#include <optional>

#pragma GCC visibility push(default)

namespace strata {

/// Matches a tensor with the dtype and shape of `expected` whose elements are close to its own, as
/// `describe_difference` judges. A failure gives how many differ, and the worst with its index.
///
///     EXPECT_THAT(exp(zeros({2})), IsClose(ones({2})));
[[nodiscard]] ::testing::Matcher<const Tensor&> IsClose(
    const Tensor& expected, std::optional<Tolerance> tolerance = std::nullopt);

/// `IsClose` to a literal, in whichever dtype the tensor has.
///
///     EXPECT_THAT(x.grad(), HasValues({{1, 2}, {3, 4}}));
[[nodiscard]] ::testing::Matcher<const Tensor&> HasValues(
    NestedList expected, std::optional<Tolerance> tolerance = std::nullopt);

/// Matches a report in which no check failed.
///
///     EXPECT_THAT(opcheck(cube, randn({4, 3})), Passes());
[[nodiscard]] ::testing::Matcher<const OpcheckReport&> Passes();

/// Matches a report whose first failure is that of `check`.
[[nodiscard]] ::testing::Matcher<const OpcheckReport&> FailsAt(Check check);

}  // namespace strata

#pragma GCC visibility pop
