#pragma once

#include <strata/dispatch/detail/call_checks.h>
#include <strata/dispatch/detail/flat_call.h>

#include <functional>
#include <optional>
#include <type_traits>
#include <vector>

#pragma GCC visibility push(default)

// The functions of `cond` and `switch_case`, which may return numbers beside their tensors.
namespace strata::detail {

template <class T>
concept CppNumber = std::is_arithmetic_v<T> && sizeof(T) <= sizeof(int64_t);

template <class T>
concept MaybeSymbolic =
    std::is_same_v<T, SymInt> || std::is_same_v<T, SymBool> || std::is_base_of_v<Scalar, T>;

template <class T>
using IsNoCppNumber = std::bool_constant<!CppNumber<T>>;

/// Whether a result of the type `Other` can stand for a `First`. A conversion between C++ numbers
/// could change one.
template <class First, class Other>
concept BranchesAgree = std::is_same_v<First, Other> ||
                        (std::is_convertible_v<Other, First> && all_parts<First, IsNoCppNumber>());

/// A leaf of a result that is neither a tensor nor null.
struct OtherLeaf {
  /// Nothing if it is no number.
  std::optional<Scalar> number = std::nullopt;
  bool may_be_symbolic = true;
};

struct Branches {
  std::vector<TreeFunction> functions;
  /// Those of the result that any of them last returned.
  std::function<std::vector<OtherLeaf>()> other_leaves;
};

/// The result of the branch that was taken.
struct BranchResult {
  std::vector<Tensor> tensors;
  /// Empty if those that a function last returned stand.
  std::vector<Scalar> numbers = {};
};

/// `call` must outlive the result.
template <class Call>
[[nodiscard]] Branches branches_of(const Call& call, std::vector<TreeFunction> functions) {
  const auto other_leaves = [&call] {
    std::vector<OtherLeaf> leaves;
    for_each_value(call.skeleton(), [&]<class Leaf>(const Leaf& leaf) {
      if constexpr (CppNumber<Leaf> || MaybeSymbolic<Leaf>) {
        leaves.push_back({Scalar(leaf), MaybeSymbolic<Leaf>});
      } else if constexpr (std::is_same_v<Leaf, Value>) {
        if (!leaf.is_none()) {
          leaves.push_back(leaf.is_number() ? OtherLeaf{leaf.template as<Scalar>()} : OtherLeaf{});
        }
      } else if constexpr (!std::is_same_v<Leaf, Tensor>) {
        leaves.emplace_back();
      }
    });
    return leaves;
  };
  return {std::move(functions), other_leaves};
}

template <class Output, class... Args>
[[nodiscard]] Output rebuild_chosen(const FlatCall<Output, Args...>& call,
                                    const BranchResult& chosen) {
  auto result = tree_unflatten(call.skeleton(), chosen.tensors);
  if (size_t next = 0; !chosen.numbers.empty()) {
    for_each_value(result, [&]<class Leaf>(Leaf& leaf) {
      if constexpr (std::is_base_of_v<Scalar, Leaf>) {
        leaf = chosen.numbers[next++];
      } else if constexpr (CppNumber<Leaf> || MaybeSymbolic<Leaf>) {
        unbox_leaf(leaf, chosen.numbers[next++]);
      } else if constexpr (std::is_same_v<Leaf, Value>) {
        leaf = leaf.is_none() ? Value() : Value(chosen.numbers[next++]);
      }
    });
  }
  return static_cast<Output>(std::move(result));
}

}  // namespace strata::detail

#pragma GCC visibility pop
