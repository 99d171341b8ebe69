#pragma once

#include <strata/dispatch/detail/call_checks.h>
#include <strata/dispatch/library.h>
#include <strata/modes/vmap.h>

#include <functional>
#include <memory>
#include <span>
#include <string>
#include <vector>

#pragma GCC visibility push(default)

// `custom_vjp`, `custom_jvp` and `custom_vmap` all call one operator, `higher_order::custom_call`,
// which takes the function and its rule as an argument. So the rule survives every transform, and
// tracing.
namespace strata::detail {

/// Takes a function's arguments and then the derivatives to be carried through it.
using FlatDerivative =
    std::function<std::vector<Tensor>(std::span<const Tensor>, std::span<const Tensor>)>;

/// Every batch dimension, in and out, is 0.
using FlatBatchRule = std::function<Batched(SymInt, const Batched&)>;

/// A function over tensors with exactly one of the three rules.
struct CustomFunction {
  std::string name;
  FlatFunction body;
  FlatDerivative vjp = {};
  FlatDerivative jvp = {};
  FlatBatchRule vmap = {};
  /// Asks for, or has, the vmap rule that loops over the examples.
  bool is_sequential = false;
  /// Whether to look for tensors that the rule captures, which takes a call of it on fakes.
  bool rule_may_hold_tensors = false;
};

[[nodiscard]] std::vector<Tensor> call_custom(CustomFunction function, std::vector<Tensor> args);

/// One entry for each tensor of `model`: the next of `leaves` where `given` has a tensor, and an
/// undefined one where it has None. Throws ValueError if the structures differ otherwise.
[[nodiscard]] std::vector<Tensor> align_leaves(const TreeStructure& model,
                                               const TreeStructure& given,
                                               std::span<const Tensor> leaves);

template <class Model, class Given>
[[nodiscard]] std::vector<Tensor> leaves_in_place_of(const Model& model, const Given& given) {
  return align_leaves(tree_structure(model), tree_structure(given), tree_leaves(given));
}

/// One call of `F`. The tape and graphs keep this for as long as they keep the call.
template <class F, class... Args>
struct CustomTrees {
  using Call = FlatCallOf<const F, Args...>;
  using Result = typename Call::Result;

  [[nodiscard]] typename Call::Inputs arguments(std::span<const Tensor> leaves) const {
    return tree_unflatten(call.inputs(), leaves);
  }

  /// Only the first run changes anything, as later ones may be on several threads.
  std::vector<Tensor> run(std::span<const Tensor> leaves) {
    const Result output = Call::invoke(f, arguments(leaves));
    return tree_leaves(call.has_result() ? output : call.remember(output));
  }

  F f;
  Call call;
};

/// Calls `f(args...)` as a `CustomFunction`, to which `add_rule(function, trees)` gives its rule.
template <class F, class AddRule, class... Args>
auto call_with_rule(const char* name, const F& f, const AddRule& add_rule, const Args&... args) {
  using Trees = CustomTrees<F, Args...>;
  refuse_hidden_tensors<hides_tensors<typename Trees::Result>()>();
  const auto trees = std::make_shared<Trees>(Trees{f, typename Trees::Call(skeleton_of(args)...)});
  CustomFunction function{
      .name = name, .body = [trees](std::span<const Tensor> leaves) { return trees->run(leaves); }};
  add_rule(function, trees);
  return trees->call.rebuild(
      call_custom(std::move(function), tree_leaves(std::tuple<const Args&...>(args...))));
}

}  // namespace strata::detail

#pragma GCC visibility pop
