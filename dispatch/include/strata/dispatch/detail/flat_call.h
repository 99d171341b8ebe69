#pragma once

#include <strata/core/tree.h>
#include <strata/dispatch/detail/hidden_tensors.h>
#include <strata/dispatch/value.h>

#include <functional>
#include <optional>
#include <span>
#include <tuple>
#include <type_traits>
#include <utility>
#include <vector>

#pragma GCC visibility push(default)

// Transforms, tracing and control flow are compiled once, for functions over flat lists. `FlatCall`
// makes such a function of one over trees.
namespace strata::detail {

using FlatFunction = std::function<std::vector<Tensor>(std::span<const Tensor>)>;
using BoxedFunction = std::function<Values(Arguments)>;

template <class... T>
inline constexpr bool always_false = false;

template <class... Trees>
constexpr void refuse_leaf() {
  static_assert(always_false<Trees...>,
                "an argument or a result has a leaf that is no tensor, number, string or other "
                "Value: list its `tree_fields`, or capture it instead of passing it");
}

/// Unlike `tree_leaves` it takes numbers and strings too, and an undefined tensor as None.
template <class Tree>
[[nodiscard]] Values flatten_values(const Tree& tree) {
  Values values;
  for_each_value(tree, [&]<class Leaf>(const Leaf& leaf) {
    if constexpr (std::is_convertible_v<Leaf, Value>) {
      values.emplace_back(leaf);
    } else {
      refuse_leaf<Leaf>();
    }
  });
  return values;
}

template <class Leaf>
void unbox_leaf(Leaf& leaf, const Value& value) {
  if constexpr (std::is_same_v<Leaf, Value>) {
    leaf = value;
  } else if constexpr (std::is_arithmetic_v<Leaf>) {
    using Wide = std::conditional_t<std::is_floating_point_v<Leaf>, double, int64_t>;
    leaf = static_cast<Leaf>(value.as<Scalar>().to<Wide>());
  } else if constexpr (!std::is_convertible_v<Leaf, Value>) {
    refuse_leaf<Leaf>();
  } else if constexpr (!std::is_pointer_v<Leaf>) {
    leaf = value.as<Leaf>();
  }
}

/// `like` with `values` for its leaves.
template <class Tree>
[[nodiscard]] Tree unflatten_values(Tree like, Arguments values) {
  size_t count = 0;
  for_each_value(like, [&](auto& leaf) {
    if (++count <= values.size()) {
      unbox_leaf(leaf, values[count - 1]);
    }
  });
  check_leaf_count(values.size(), count);
  return like;
}

/// What holds the place of a tensor in a skeleton.
[[nodiscard]] const Tensor& placeholder_leaf();

/// A tree of the same structure that keeps no tensor alive.
template <class Tree>
[[nodiscard]] Tree skeleton_of(Tree tree) {
  return tree_map([](const Tensor&) { return placeholder_leaf(); }, std::move(tree));
}

/// The tuple of a function's arguments.
struct FlatTrees {
  TreeStructure structure;
  std::vector<Tensor> leaves;
};

struct TreeFunction {
  FlatFunction run;
  /// The structure of what `run` last returned.
  std::function<TreeStructure()> result;
};

/// The arguments of a call, and the skeleton of its latest result: all that it takes to go between
/// its trees and flat lists.
///
///     FlatCallOf<F, Args...> call(args...);
///     return call.rebuild(transform(call.over_tensors(f).run, call.leaves()));
template <class Output, class... Args>
class FlatCall {
 public:
  /// The empty tuple stands for `void`.
  using Result = std::conditional_t<std::is_void_v<Output>, std::tuple<>, Output>;
  using Inputs = std::tuple<Args...>;

  explicit FlatCall(const Args&... args) : inputs_(args...) {}

  [[nodiscard]] const Inputs& inputs() const { return inputs_; }
  [[nodiscard]] std::vector<Tensor> leaves() const { return tree_leaves(inputs_); }
  [[nodiscard]] FlatTrees flat_inputs() const { return {tree_structure(inputs_), leaves()}; }

  /// `f` as a function of the arguments' tensors. Their other leaves stay as they were given. `f`
  /// and this call must outlive it.
  template <class F>
  [[nodiscard]] TreeFunction over_tensors(F& f) {
    refuse_hidden_tensors<hides_tensors<Result>()>();
    const auto run = [this, &f](std::span<const Tensor> tensors) {
      return tree_leaves(remember(invoke(f, tree_unflatten(inputs_, tensors))));
    };
    return {run, [this] { return tree_structure(skeleton()); }};
  }

  /// The same as a function of all the leaves, from and to those of `flatten_values`.
  template <class F>
  [[nodiscard]] BoxedFunction over_values(F& f) {
    return [this, &f](Arguments values) {
      return flatten_values(remember(invoke(f, unflatten_values(inputs_, values))));
    };
  }

  template <class F>
  [[nodiscard]] static Result invoke(F& f, Inputs inputs) {
    if constexpr (std::is_void_v<Output>) {
      std::apply(f, inputs);
      return {};
    } else {
      return std::apply(f, inputs);
    }
  }

  /// Keeps the skeleton of `result`, and passes it on.
  Result remember(Result result) {
    skeleton_.emplace(skeleton_of(result));
    return result;
  }

  [[nodiscard]] bool has_result() const { return skeleton_.has_value(); }
  [[nodiscard]] const Result& skeleton() const { return skeleton_.value(); }

  // The latest result, with these for its tensors or for all of its leaves.
  [[nodiscard]] Output rebuild(std::span<const Tensor> tensors) const {
    return static_cast<Output>(tree_unflatten(skeleton(), tensors));
  }
  [[nodiscard]] Output rebuild(Arguments values) const {
    return static_cast<Output>(unflatten_values(skeleton(), values));
  }

 private:
  Inputs inputs_;
  std::optional<Result> skeleton_;
};

template <class F, class... Args>
using FlatCallOf =
    FlatCall<std::remove_cvref_t<std::invoke_result_t<F&, std::decay_t<const Args>&...>>,
             std::decay_t<const Args>...>;

}  // namespace strata::detail

#pragma GCC visibility pop
