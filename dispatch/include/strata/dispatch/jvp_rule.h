#pragma once

#include <strata/dispatch/detail/vjp_adapter.h>

#include <functional>
#include <span>

#pragma GCC visibility push(default)

// A *jvp rule* turns the tangents of an operator's tensor arguments into those of its tensor
// results. It takes the tangents and then the leading arguments, and calls public operators:
//
//     .jvp([](const Tensor& tangent, const Tensor& x) { return 3 * x * x * tangent; })
//
// With several tensor arguments it takes a `std::span<const Tensor>`, with a slot for each as in a
// vjp rule, which is undefined where the tangent is zero. It may return a broadcastable shape or
// another dtype, a tuple for several results, and an undefined tensor for zero.
//
// `.jvp(from_vjp)` has the rule worked out by differentiating the vjp rule. Operators tagged
// `view`, `linear` or `pointwise` need neither. For any other, forward mode is an error.
namespace strata {

struct FromVjp {};
inline constexpr FromVjp from_vjp;

/// Empty for `from_vjp`.
using JvpRule = std::function<Gradients(std::span<const Tensor> tangents, Arguments)>;

namespace detail {

/// Throws SchemaError unless the operator has exactly one tensor argument.
void check_one_tangent(const Schema& schema);

template <class F, class Tangent, class... P>
JvpRule box_jvp_rule(const Schema& schema, F rule, TypeList<Tangent, P...> /*parameters*/) {
  check_leading_arguments(schema, cpp_types<P...>, "the jvp rule");
  if constexpr (std::is_same_v<Plain<Tangent>, Tensor>) {
    check_one_tangent(schema);
  }
  return [rule = std::move(rule)](std::span<const Tensor> tangents, Arguments args) {
    Gradients out;
    append_gradients(out, with_unboxed<P...>(args, [&](const auto&... each) {
                       return rule(as_gradient_parameter<Plain<Tangent>>(tangents), each...);
                     }));
    return out;
  };
}

template <class F>
JvpRule make_jvp_rule(const Schema& schema, F rule) {
  if constexpr (std::is_same_v<F, FromVjp>) {
    return {};
  } else if constexpr (std::is_same_v<F, JvpRule>) {
    return rule;
  } else {
    return box_jvp_rule(schema, std::move(rule), typename Traits<F>::Parameters());
  }
}

}  // namespace detail

}  // namespace strata

#pragma GCC visibility pop
