#pragma once

#include <strata/dispatch/callable.h>

#include <functional>
#include <optional>
#include <span>
#include <tuple>
#include <type_traits>
#include <vector>

#pragma GCC visibility push(default)

// Takes the C++ types off a call of `map` or the like, so that the rest is compiled once.
namespace strata::detail {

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

template <class Result, class... Args>
class TreeCall {
 public:
  static_assert(!std::is_void_v<Result>, "the function must return its results");

  explicit TreeCall(const Args&... args) : inputs_(args...) {}

  [[nodiscard]] FlatTrees inputs() const { return {tree_structure(inputs_), tree_leaves(inputs_)}; }

  /// `f` must outlive the result.
  template <class F>
  [[nodiscard]] TreeFunction bind(F& f) {
    const auto run = [this, &f](std::span<const Tensor> leaves) {
      auto args = tree_unflatten(inputs_, leaves);
      return tree_leaves(last_.emplace(std::apply(f, args)));
    };
    return {run, [this] { return tree_structure(last_.value()); }};
  }

  /// The last result, with `leaves` for its tensors.
  [[nodiscard]] Result rebuild(std::span<const Tensor> leaves) {
    return tree_unflatten(std::move(last_).value(), leaves);
  }

 private:
  std::tuple<std::decay_t<const Args>...> inputs_;
  std::optional<Result> last_;
};

template <class F, class... Args>
using TreeCallOf =
    TreeCall<std::remove_cvref_t<std::invoke_result_t<F&, std::decay_t<const Args>&...>>, Args...>;

}  // namespace strata::detail

#pragma GCC visibility pop
