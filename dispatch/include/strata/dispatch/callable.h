#pragma once

#include <strata/core/tree.h>
#include <strata/dispatch/value.h>

#include <functional>
#include <optional>
#include <type_traits>
#include <utility>
#include <vector>

#pragma GCC visibility push(default)

namespace strata {

/// A function over a flat list of values, such as a graph.
class Callable {
 public:
  virtual ~Callable() = default;

  // NOLINTNEXTLINE(modernize-use-nodiscard): a call may be made for its effect.
  virtual Values call(Arguments args) const = 0;

  /// A few words, for when it is printed as an argument.
  [[nodiscard]] virtual std::string describe() const { return "<callable>"; }

  /// The generators that a call may draw from, once each.
  [[nodiscard]] virtual std::vector<Generator> generators() const { return {}; }

 protected:
  Callable() = default;
  Callable(const Callable&) = default;
  Callable(Callable&&) = default;
  Callable& operator=(const Callable&) = default;
  Callable& operator=(Callable&&) = default;
};

// Transforms work on flat lists, and these carry trees to and from them. Unlike `tree_leaves` they
// take every leaf, numbers and strings too, and an undefined tensor as None.
namespace detail {

template <class Tree, class Visit>
void for_each_value(Tree& tree, const Visit& visit) {
  using Plain = std::remove_const_t<Tree>;
  constexpr TreeStructure::Kind kind = tree_kind<Plain>();
  if constexpr (is_instance<Plain, std::optional>) {
    if (tree) {
      for_each_value(*tree, visit);
    }
  } else if constexpr (kind == TreeStructure::Kind::tensor ||
                       kind == TreeStructure::Kind::constant) {
    static_assert(
        std::is_convertible_v<Plain, Value>,
        "this leaf is no tensor, number, string or other Value; list its `tree_fields`, or "
        "capture it instead of passing it");
    visit(tree);
  } else {
    for_each_child(tree, [&](std::string_view, auto& child) { for_each_value(child, visit); });
  }
}

template <class Tree>
[[nodiscard]] Values flatten_values(const Tree& tree) {
  Values values;
  for_each_value(tree, [&](const auto& leaf) { values.emplace_back(leaf); });
  return values;
}

/// `like` with `values` for its leaves.
template <class Tree>
[[nodiscard]] Tree unflatten_values(Tree like, Arguments values) {
  size_t count = 0;
  for_each_value(like, [&]<class Leaf>(Leaf& leaf) {
    if (++count > values.size()) {
      return;
    }
    const Value& value = values[count - 1];
    if constexpr (std::is_arithmetic_v<Leaf>) {
      using Wide = std::conditional_t<std::is_floating_point_v<Leaf>, double, int64_t>;
      leaf = static_cast<Leaf>(value.as<Scalar>().to<Wide>());
    } else if constexpr (!std::is_pointer_v<Leaf>) {
      leaf = value.as<Leaf>();
    }
  });
  check_leaf_count(values.size(), count);
  return like;
}

using BoxedFunction = std::function<Values(Arguments)>;

using FlatFunction = std::function<std::vector<Tensor>(std::span<const Tensor>)>;

/// What `F` returns for `Args`, with the empty tuple standing for `void`.
template <class F, class... Args>
using ResultTree =
    std::conditional_t<std::is_void_v<std::invoke_result_t<F&, Args&...>>, std::tuple<>,
                       std::remove_cvref_t<std::invoke_result_t<F&, Args&...>>>;

/// One call of `f` in flat form, which remembers the structure of the result.
template <class F, class... Args>
class FlatCall {
 public:
  using Result = ResultTree<F, Args...>;

  explicit FlatCall(F& f, const Args&... args) : f_(f), inputs_(args...) {}

  [[nodiscard]] const std::tuple<Args...>& inputs() const { return inputs_; }

  /// Calls `f` with `args` in the place of the leaves of the inputs.
  Values operator()(Arguments args) {
    std::tuple<Args...> inputs = unflatten_values(inputs_, args);
    if constexpr (std::is_void_v<std::invoke_result_t<F&, Args&...>>) {
      std::apply(f_, inputs);
      result_.emplace();
    } else {
      result_.emplace(std::apply(f_, inputs));
    }
    Values values = flatten_values(*result_);
    for_each_leaf(*result_, [](Tensor& leaf) { leaf = Tensor(); });
    return values;
  }

  /// The result of that call, without its tensors.
  [[nodiscard]] const Result& skeleton() const { return result_.value(); }

 private:
  F& f_;
  std::tuple<Args...> inputs_;
  std::optional<Result> result_;
};

/// `f` as a function of the tensors in `args` alone. Each call leaves its result, as a tree, in
/// `last`.
template <class F, class... Args>
[[nodiscard]] FlatFunction over_tensors(const F& f, const std::tuple<Args...>& args,
                                        std::optional<ResultTree<const F, Args...>>& last) {
  return [&](std::span<const Tensor> leaves) {
    std::tuple<Args...> inputs = tree_unflatten(args, leaves);
    if constexpr (std::is_void_v<std::invoke_result_t<const F&, Args&...>>) {
      std::apply(f, inputs);
      last.emplace();
    } else {
      last.emplace(std::apply(f, inputs));
    }
    return tree_leaves(*last);
  };
}

}  // namespace detail

}  // namespace strata

#pragma GCC visibility pop
