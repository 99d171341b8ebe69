#pragma once

#include <strata/higher_order/detail/branches.h>

#include <concepts>
#include <functional>
#include <initializer_list>
#include <tuple>
#include <utility>
#include <variant>

#pragma GCC visibility push(default)

namespace strata {

/// What `switch_case` goes by: an integer, a symbolic one, or an integer tensor's only element.
struct BranchIndex {
  // NOLINTBEGIN(google-explicit-constructor): it is written as any of these.
  template <std::integral T>
    requires(!std::same_as<T, bool>)
  BranchIndex(T index)  // It is clamped in any case, and not every integer is a SymInt.
      : BranchIndex(SymInt(index > 0 ? std::min<uint64_t>(index, INT64_MAX) : 0)) {}
  BranchIndex(SymInt index);
  BranchIndex(Tensor index);
  // NOLINTEND(google-explicit-constructor)

  std::variant<SymInt, Tensor> value;
};

namespace detail {

[[nodiscard]] BranchResult switch_trees(const BranchIndex& index, const Branches& branches,
                                        const FlatTrees& inputs);

template <class Functions>
constexpr void refuse_cases() {
  static_assert(always_false<Functions>,
                "the branches of switch_case are one or more functions in a std::tuple or a "
                "std::vector, which all take the operands and return the same type");
}

template <class... Operands>
struct CasesOn {
  template <class First, class... Others>
  static constexpr bool fit() {
    if constexpr (!CallableWith<First, Operands...> ||
                  !(CallableWith<Others, Operands...> && ...)) {
      return false;
    } else {
      return (BranchesAgree<ResultOf<First, Operands...>, ResultOf<Others, Operands...>> && ...);
    }
  }

  template <class First, class... Others>
  static auto choose(const BranchIndex& index, const Operands&... operands,
                     std::tuple<First&, Others&...> functions) {
    if constexpr (!fit<First, Others...>()) {
      refuse_cases<std::tuple<First, Others...>>();
      return refused_result<LikelyResult<First>>();
    } else {
      FlatCallOf<First, Operands...> call(operands...);
      const Branches branches =
          std::apply([&](auto&... each) { return branches_of(call, {call.over_tensors(each)...}); },
                     functions);
      return rebuild_chosen(call, switch_trees(index, branches, call.flat_inputs()));
    }
  }

  template <class List>
  static auto choose_from(const BranchIndex& index, const Operands&... operands, List& list) {
    using F = std::remove_reference_t<decltype(*list.begin())>;
    if constexpr (!fit<F>()) {
      refuse_cases<List>();
      return refused_result<LikelyResult<F>>();
    } else {
      FlatCallOf<F, Operands...> call(operands...);
      Branches branches = branches_of(call, {});
      branches.functions.reserve(list.size());
      for (F& f : list) {
        branches.functions.push_back(call.over_tensors(f));
      }
      return rebuild_chosen(call, switch_trees(index, branches, call.flat_inputs()));
    }
  }
};

}  // namespace detail

/// `branches[index](operands...)`, in a form that a trace keeps and `vmap` can batch. `branches` is
/// a tuple of functions, or a vector of them. An index below 0 takes the first, and one past the
/// end the last.
///
///     Tensor y = switch_case(kind, std::tuple([&] { return relu(x); }, [&] { return -x; }));
///
/// The functions follow the rules of those of `cond`. Throws ValueError if there are none, and
/// TypeError for an index that is floating or bool.
template <class Functions, class... Operands>
[[nodiscard]] auto switch_case(const BranchIndex& index, Functions&& branches,
                               const Operands&... operands) {
  using Cases = detail::CasesOn<Operands...>;
  if constexpr (requires { *branches.begin(), branches.size(); }) {
    return Cases::choose_from(index, operands..., branches);
  } else if constexpr (requires { requires std::tuple_size<std::decay_t<Functions>>::value > 0; }) {
    const auto tie = [](auto&... each) { return std::tie(each...); };
    return Cases::choose(index, operands..., std::apply(tie, branches));
  } else {
    detail::refuse_cases<Functions>();
    return detail::refused_result<Tensor>();
  }
}

/// The same for functions that return one tensor, which may stand in braces.
template <class... Operands>
[[nodiscard]] Tensor switch_case(
    const BranchIndex& index,
    std::type_identity_t<std::initializer_list<std::function<Tensor(const Operands&...)>>> branches,
    const Operands&... operands) {
  return detail::CasesOn<Operands...>::choose_from(index, operands..., branches);
}

}  // namespace strata

#pragma GCC visibility pop
