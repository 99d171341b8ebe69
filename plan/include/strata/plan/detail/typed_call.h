#pragma once

#include <strata/dispatch/detail/flat_call.h>
#include <strata/plan/detail/planner.h>

#include <functional>
#include <optional>
#include <string_view>
#include <tuple>

#pragma GCC visibility push(default)

namespace strata::detail {

inline void describe_text(std::string_view text, Words& words) {
  words.push_back(static_cast<int64_t>(text.size()));
  words.insert(words.end(), text.begin(), text.end());
}

/// Appends what the type of a tree leaves open of its structure. Unlike `tree_structure`, it seldom
/// allocates.
template <class Tree>
void describe_tree(const Tree& tree, Words& words) {
  using enum TreeStructure::Kind;
  if constexpr (DynamicTree<Tree>) {
    describe_text(to_string(tree.typed_structure()), words);
  } else if constexpr (is_instance<Tree, std::optional>) {
    words.push_back(tree.has_value() ? 1 : 0);
    if (tree) {
      describe_tree(*tree, words);
    }
  } else {
    if constexpr (tree_kind<Tree>() == list || tree_kind<Tree>() == map) {
      words.push_back(static_cast<int64_t>(tree.size()));
    }
    for_each_child(tree, [&]([[maybe_unused]] std::string_view key, const auto& child) {
      if constexpr (tree_kind<Tree>() == map) {
        describe_text(key, words);
      }
      describe_tree(child, words);
    });
  }
}

/// A call of a function over trees, as a planner sees it.
template <class F, class... Args>
class TypedCall final : PlannedCall {
 public:
  using Flat = FlatCallOf<F, Args...>;
  using Result = typename Flat::Result;

  explicit TypedCall(F& function, const Args&... given)
      : PlannedCall({}), function_(function), given_(given...), leaves_(flatten_values(given_)) {
    args = leaves_;
  }

  [[nodiscard]] Result run(Planner& planner, Arguments results = {}) {
    places = results;
    if (const std::optional<PlannedResults> planned = planner.try_run(*this)) {
      return unflatten_values(*static_cast<const Result*>(planned->skeleton.get()),
                              planned->values);
    }
    return Flat::invoke(function_, given_);
  }

 private:
  void describe(Words& words) const override {
    static char type = 0;  // Its address tells one list of argument types from another.
    words.push_back(reinterpret_cast<intptr_t>(&type));
    std::apply([&](const auto&... trees) { (describe_tree(trees, words), ...); }, given_);
  }

  [[nodiscard]] Values trace(Arguments stand_ins) override {
    const Result result =
        Flat::invoke(function_, unflatten_values(typename Flat::Inputs(given_), stand_ins));
    skeleton_ = std::make_shared<const Result>(skeleton_of(result));
    return flatten_values(result);
  }

  [[nodiscard]] std::shared_ptr<const void> skeleton() const override { return skeleton_; }

  F& function_;
  std::tuple<const Args&...> given_;
  Values leaves_;
  std::shared_ptr<const void> skeleton_;
};

}  // namespace strata::detail

#pragma GCC visibility pop
