#pragma once

#include <strata/autograd/autograd.h>
#include <strata/core/closeness.h>
#include <strata/dispatch/callable.h>
#include <strata/dispatch/detail/call_checks.h>

#include <functional>
#include <iosfwd>
#include <string>
#include <tuple>
#include <vector>

#pragma GCC visibility push(default)

namespace strata {

struct GradcheckOptions {
  /// The step of the central differences.
  double step = 1e-6;
  Tolerance tolerance{.relative = 1e-4, .absolute = 1e-6};
  /// Also checks the gradient of the gradient.
  bool second_order = false;
};

/// True if the check passed. It prints as the first disagreement, so `EXPECT_TRUE(result) <<
/// result` and `EXPECT_EQ(result.failure, "")` both explain themselves.
struct GradcheckResult {
  explicit operator bool() const { return failure.empty(); }

  std::string failure;
};

[[nodiscard]] inline std::string to_string(const GradcheckResult& result) {
  return result ? "the gradients agree" : result.failure;
}

namespace detail {

GradcheckResult check_gradients(const FlatFunction& f, std::vector<Tensor> inputs,
                                const GradcheckOptions& options);

}  // namespace detail

/// Compares the Jacobian that backward gives for `f(inputs...)` with finite differences. Inputs and
/// results are trees. Every floating or complex input is checked, in double precision, and the
/// inputs are left alone.
///
///     EXPECT_TRUE(gradcheck([](const Tensor& a, const Tensor& b) { return a * tanh(b); }, x, y));
///     EXPECT_TRUE(gradcheck({.second_order = true}, f, x));
template <class F, class... Inputs>
[[nodiscard]] GradcheckResult gradcheck(const GradcheckOptions& options, const F& f,
                                        const Inputs&... inputs) {
  if constexpr (!detail::CallableWith<const F, Inputs...>) {
    detail::refuse_arguments<const F, Inputs...>();
    return {};
  } else if constexpr (detail::PlainNumber<detail::ResultOf<const F, Inputs...>>) {
    detail::refuse_number_result<detail::ResultOf<const F, Inputs...>>();
    return {};
  } else {
    detail::refuse_hidden_tensors<
        detail::hides_tensors<std::tuple<std::decay_t<const Inputs>...>>()>();
    detail::FlatCallOf<const F, Inputs...> call(inputs...);
    return detail::check_gradients(call.over_tensors(f).run, call.leaves(), options);
  }
}

template <class F, class... Inputs>
  requires(!std::is_same_v<F, GradcheckOptions>)
[[nodiscard]] GradcheckResult gradcheck(const F& f, const Inputs&... inputs) {
  return gradcheck(GradcheckOptions{}, f, inputs...);
}

}  // namespace strata

template <>
struct fmt::formatter<strata::GradcheckResult>
    : strata::detail::TextFormatter<strata::GradcheckResult> {};

#pragma GCC visibility pop
