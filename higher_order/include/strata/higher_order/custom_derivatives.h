#pragma once

#include <strata/higher_order/detail/custom_call.h>

#include <tuple>
#include <utility>

#pragma GCC visibility push(default)

// Functions over trees with a derivative written by hand. The tape and every transform use the
// rule: the other mode of differentiation transposes it, `vmap` batches it, and a trace keeps it.
//
// `f` and the rule must be copyable and write to no argument. A tensor whose derivative is wanted
// must be an argument: the rule can say nothing of one that `f` captures, so that is an error.
// The rule may capture tensors of the transform, trace or body that the call stands in.
namespace strata {

namespace detail {

template <class Backward, class Output, class... Args>
concept CustomVjpRule =
    std::is_constructible_v<std::tuple<Args...>,
                            const Plain<std::invoke_result_t<const Backward&, Output, Args...>>&>;

template <class Forward, class... Args>
concept CustomJvpRule = !std::is_void_v<std::invoke_result_t<const Forward&, Args..., Args...>>;

template <class Backward, class... Args>
constexpr void refuse_custom_vjp_rule() {
  static_assert(always_false<Backward, Args...>,
                "the rule of custom_vjp is called as backward(grad, args...), and returns the "
                "gradient of the only argument, or a std::tuple with that of each");
}

template <class Forward, class... Args>
constexpr void refuse_custom_jvp_rule() {
  static_assert(always_false<Forward, Args...>,
                "the rule of custom_jvp is called as forward(tangents..., args...), with a tangent "
                "for each argument, and returns the tangent of the result");
}

}  // namespace detail

/// `backward(grad, args...)` gives the gradient of the only argument, or a tuple with that of each.
/// An undefined tensor stands for zero.
///
///     auto straight_through = custom_vjp([](const Tensor& x) { return sign(x); },
///                                        [](const Tensor& grad, const Tensor&) { return grad; });
template <class F, class Backward>
[[nodiscard]] auto custom_vjp(F f, Backward backward) {
  return [f = std::move(f), backward = std::move(backward)]<class... Args>(const Args&... args) {
    if constexpr (!detail::CallableWith<const F, Args...>) {
      detail::refuse_arguments<const F, Args...>();
      return detail::refused_result<detail::LikelyResult<F>>();
    } else if constexpr (!detail::CustomVjpRule<Backward, detail::ResultOf<const F, Args...>,
                                                std::decay_t<const Args>...>) {
      detail::refuse_custom_vjp_rule<Backward, Args...>();
      return detail::refused_result<detail::LikelyResult<F>>();
    } else {
      const auto add_rule = [&](detail::CustomFunction& function, const auto& trees) {
        // It runs after its caller has returned, so a tensor of that one must be its own copy.
        function.rule_may_hold_tensors = !std::is_trivially_destructible_v<Backward>;
        function.vjp = [backward, trees](std::span<const Tensor> leaves,
                                         std::span<const Tensor> grads) {
          const auto given =
              std::apply(backward, std::tuple_cat(std::make_tuple(trees->call.rebuild(grads)),
                                                  trees->arguments(leaves)));
          return detail::leaves_in_place_of(trees->call.inputs(), std::tuple<Args...>(given));
        };
      };
      return detail::call_with_rule("custom_vjp", f, add_rule, args...);
    }
  };
}

/// `forward(tangents..., args...)` is given a tangent for each argument, and gives that of the
/// result. It must be linear in the tangents.
///
///     auto softplus = custom_jvp([](const Tensor& x) { return log(1 + exp(x)); },
///                                [](const Tensor& tangent, const Tensor& x) { return tangent *
///                                sigmoid(x); });
template <class F, class Forward>
[[nodiscard]] auto custom_jvp(F f, Forward forward) {
  return [f = std::move(f), forward = std::move(forward)]<class... Args>(const Args&... args) {
    if constexpr (!detail::CallableWith<const F, Args...>) {
      detail::refuse_arguments<const F, Args...>();
      return detail::refused_result<detail::LikelyResult<F>>();
    } else if constexpr (!detail::CustomJvpRule<Forward, std::decay_t<const Args>...>) {
      detail::refuse_custom_jvp_rule<Forward, Args...>();
      return detail::refused_result<detail::LikelyResult<F>>();
    } else {
      const auto add_rule = [&](detail::CustomFunction& function, const auto& trees) {
        function.rule_may_hold_tensors = std::is_class_v<Forward> && !std::is_empty_v<Forward>;
        function.jvp = [forward, trees](std::span<const Tensor> leaves,
                                        std::span<const Tensor> tangents) {
          return detail::leaves_in_place_of(
              trees->call.skeleton(),
              std::apply(forward,
                         std::tuple_cat(trees->arguments(tangents), trees->arguments(leaves))));
        };
      };
      return detail::call_with_rule("custom_jvp", f, add_rule, args...);
    }
  };
}

}  // namespace strata

#pragma GCC visibility pop
