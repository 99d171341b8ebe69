#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "trial.h"

// A failing call as C++ that can be pasted into a Google Test.
namespace strata::opchecking {

[[nodiscard]] bool can_be_written(Arguments args);

/// For each tensor of a call, the lowest and the highest of its elements, to two digits.
using Ranges = std::vector<std::pair<double, double>>;

[[nodiscard]] Ranges ranges_of(Arguments args);

/// With each floating tensor that is too long for a literal replaced by what a `Sampler` draws.
[[nodiscard]] Values with_long_tensors_drawn(Arguments args, const Ranges& ranges);

/// `drawn_in` is set if the arguments came from `with_long_tensors_drawn`.
[[nodiscard]] std::string reproducer(const Trial& trial, Check check, std::string_view fault,
                                     const std::optional<Ranges>& drawn_in);

}  // namespace strata::opchecking
