#pragma once

#include <strata/core/tree.h>
#include <strata/dispatch/value.h>

#include <functional>
#include <iterator>
#include <type_traits>
#include <utility>
#include <variant>

#pragma GCC visibility push(default)

// A tree carries what it does not know along untouched. That is right for numbers and options. But
// a transform would take the tensors of a struct that lacks `tree_fields` for constants, and give
// them back as their own derivatives. Such tensors are *hidden*.
namespace strata::detail {

// `Outer` are the types that are being looked into, since a struct may hold others of its type.
template <class T, class... Outer>
consteval bool hides_tensors();
template <class T, class... Outer>
consteval bool may_hold_tensor();

/// Initialises any field of an aggregate.
struct AnyField {
  template <class T>
  // NOLINTNEXTLINE(google-explicit-constructor): the conversion is its purpose.
  operator T() const&& {
    __builtin_unreachable();
  }
};

/// Initialises any that holds no tensor. For the others it has a deleted conversion rather than
/// none, or the compiler would try it on their own fields.
template <class... Outer>
struct TensorFreeField {
  template <class T>
    requires(!may_hold_tensor<std::remove_cv_t<T>, Outer...>())
  // NOLINTNEXTLINE(google-explicit-constructor): the conversion is its purpose.
  operator T() const&& {
    __builtin_unreachable();
  }
  template <class T>
    requires(may_hold_tensor<std::remove_cv_t<T>, Outer...>())
  operator T() const&& = delete;
};

template <class T, class Each, size_t... I>
consteval bool takes_fields(std::index_sequence<I...> /*fields*/) {
  return requires { T{std::conditional_t<I == 0, Each, Each>()...}; };
}

/// Counts the fields of `T` from `Count` up, and then tries them all.
template <class T, size_t Count, class... Outer>
consteval bool fields_may_hold_tensor() {
  constexpr std::make_index_sequence<Count> fields;
  if constexpr (Count > 64) {
    return !std::is_trivially_copyable_v<T>;
  } else if constexpr (takes_fields<T, AnyField>(fields) &&
                       !takes_fields<T, AnyField>(std::make_index_sequence<Count + 1>())) {
    return !takes_fields<T, TensorFreeField<T, Outer...>>(fields);
  } else {
    return fields_may_hold_tensor<T, Count + 1, Outer...>();
  }
}

/// Whether a `T` holds or points to a tensor, or is a class that cannot be looked into.
template <class T, class... Outer>
consteval bool may_hold_tensor() {
  if constexpr (std::is_pointer_v<T>) {
    return may_hold_tensor<std::remove_cv_t<std::remove_pointer_t<T>>, Outer...>();
  } else if constexpr (!std::is_class_v<T> || !requires { sizeof(T); } ||
                       (std::is_same_v<T, Outer> || ...) || is_instance<T, std::function> ||
                       std::is_same_v<T, TensorSpec> || std::is_same_v<T, CallablePtr> ||
                       std::is_same_v<T, Generator>) {
    return false;  // What a function captures is a constant, as for the one that is transformed.
  } else if constexpr (std::is_convertible_v<T, const Tensor&> || std::is_same_v<T, Value> ||
                       DynamicTree<T>) {
    return true;
  } else if constexpr (is_instance<T, std::pair> || is_instance<T, std::tuple> ||
                       is_instance<T, std::variant> || is_instance<T, std::optional> ||
                       is_instance<T, std::reference_wrapper>) {
    return []<template <class...> class Holder, class... Parts>(const Holder<Parts...>*) {
      return (may_hold_tensor<std::remove_cvref_t<Parts>, Outer...>() || ...);
    }(static_cast<const T*>(nullptr));
  } else if constexpr (requires { typename T::element_type; }) {
    return may_hold_tensor<std::remove_cv_t<typename T::element_type>, T, Outer...>();
  } else if constexpr (requires(T list) { list.begin(), std::declval<typename T::value_type>(); }) {
    return may_hold_tensor<std::remove_cv_t<typename T::value_type>, T, Outer...>();
  } else if constexpr (std::is_aggregate_v<T> && !std::is_empty_v<T>) {
    return fields_may_hold_tensor<T, 1, Outer...>();
  } else {
    return !std::is_trivially_copyable_v<T>;
  }
}

/// Whether a tree of type `T` has a constant that may hold a tensor.
template <class T, class... Outer>
consteval bool hides_tensors() {
  using enum TreeStructure::Kind;
  if constexpr (std::is_void_v<T> || std::is_same_v<T, Tensor> || DynamicTree<T> ||
                (std::is_same_v<T, Outer> || ...)) {
    return false;
  } else if constexpr (is_instance<T, std::optional> || tree_kind<T>() == list) {
    return hides_tensors<typename T::value_type, Outer...>();
  } else if constexpr (tree_kind<T>() == map) {
    return hides_tensors<typename T::mapped_type, Outer...>();
  } else if constexpr (tree_kind<T>() == record) {
    return std::apply(
        []<class... Fields>(const Fields&... fields) {
          return (hides_tensors<std::remove_cvref_t<decltype(std::declval<T>().*fields.member)>, T,
                                Outer...>() ||
                  ...);
        },
        T::tree_fields);
  } else if constexpr (tree_kind<T>() == tuple) {
    return []<size_t... I>(std::index_sequence<I...>) {
      return (hides_tensors<std::remove_cvref_t<std::tuple_element_t<I, T>>, Outer...>() || ...);
    }(std::make_index_sequence<std::tuple_size_v<T>>());
  } else {
    return may_hold_tensor<T>();
  }
}

/// It does not take the types, so that nested transforms give one error between them.
template <bool Hides>
constexpr void refuse_hidden_tensors() {
  static_assert(!Hides,
                "an argument or a result has a class that is no tree, so its tensors would go "
                "unseen: list its `tree_fields`, or capture it instead of passing it");
}

/// Makes each constant of `structure`, which is that of `tree`, a `leaf` if it may hold a tensor.
template <class Tree>
void mark_hidden_tensors(const Tree& tree, TreeStructure& structure) {
  if constexpr (!hides_tensors<Tree>()) {
    return;
  } else if constexpr (is_instance<Tree, std::optional>) {
    if (tree) {
      mark_hidden_tensors(*tree, structure);
    }
  } else if constexpr (tree_kind<Tree>() == TreeStructure::Kind::constant) {
    structure.kind = TreeStructure::Kind::leaf;
  } else {
    auto next = structure.children.begin();
    for_each_child(
        tree, [&](std::string_view, const auto& child) { mark_hidden_tensors(child, *next++); });
  }
}

}  // namespace strata::detail

#pragma GCC visibility pop
