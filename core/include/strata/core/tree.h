#pragma once

#include <strata/core/tensor.h>

#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <tuple>
#include <type_traits>
#include <utility>
#include <vector>

#pragma GCC visibility push(default)

// A *tree* is a nest of tuples, pairs, arrays, vectors, string-keyed maps, optionals, `ValueTree`s
// and opted-in structs, with tensors at the leaves. Anything else in it, and any undefined tensor,
// is carried along untouched. A struct opts in by listing its fields:
//
//     struct Layer {
//       Tensor weight, bias;
//       static constexpr std::tuple tree_fields{Field{"weight", &Layer::weight},
//                                               Field{"bias", &Layer::bias}};
//     };
namespace strata {

template <class Owner, class Member>
struct Field {
  std::string_view name;
  Member Owner::* member;
};

template <class Owner, class Member>
Field(const char*, Member Owner::*) -> Field<Owner, Member>;

/// The containers of a tree, with their lengths and keys, apart from its contents.
struct TreeStructure {
  /// A `leaf` is the place of any one value, as in a `ValueTree`. A `record` is an opted-in struct.
  enum class Kind : uint8_t { tensor, none, constant, leaf, tuple, list, map, record };

  /// What PyTorch calls a container of a type of its own, kept so that it can be saved again.
  struct Origin {
    std::string type;
    std::string context;
  };

  /// Of the kinds `tensor` and `leaf`.
  [[nodiscard]] size_t leaf_count() const;

  /// One for each of those, in order: "[0].weight", "['bias']".
  [[nodiscard]] std::vector<std::string> paths() const;

  /// Origins are not compared.
  friend bool operator==(const TreeStructure& a, const TreeStructure& b) {
    return a.kind == b.kind && a.keys == b.keys && a.children == b.children;
  }

  Kind kind = Kind::none;
  std::vector<TreeStructure> children = {};
  /// One for each child of a map or record.
  std::vector<std::string> keys = {};
  Origin origin = {};
};

/// "(Tensor, [Tensor, None], {'scale': constant})". A `leaf` is a star.
[[nodiscard]] std::string to_string(const TreeStructure& structure);

/// The same, with `next_leaf()` for each `leaf` in turn.
[[nodiscard]] std::string to_string(const TreeStructure& structure,
                                    const std::function<std::string()>& next_leaf);

namespace detail {

template <class T, template <class...> class Template>
inline constexpr bool is_instance = false;
template <template <class...> class Template, class... Args>
inline constexpr bool is_instance<Template<Args...>, Template> = true;

/// A tree whose structure is known only at run time, so that it walks itself.
template <class T>
concept DynamicTree = requires(const T& tree) { tree.typed_structure(); };

template <class T>
consteval TreeStructure::Kind tree_kind() {
  using enum TreeStructure::Kind;
  if constexpr (std::is_same_v<T, Tensor>) {
    return tensor;
  } else if constexpr (requires { T::tree_fields; }) {
    return record;
  } else if constexpr (requires { std::tuple_size<T>::value; }) {
    return tuple;
  } else if constexpr (is_instance<T, std::vector> && !std::is_same_v<T, std::vector<bool>>) {
    return list;
  } else if constexpr (is_instance<T, std::map>) {
    static_assert(std::is_same_v<typename T::key_type, std::string>,
                  "a tree's maps have string keys");
    return map;
  } else {
    static_assert(!requires { typename T::hasher; }, "a tree needs an order: use std::map");
    return constant;
  }
}

/// Whether `Test<Part>::value` holds for the type of each part of `T`, and for `T` itself.
template <class T, template <class> class Test>
consteval bool all_parts() {
  using enum TreeStructure::Kind;
  if constexpr (!Test<T>::value) {
    return false;
  } else if constexpr (is_instance<T, std::optional> || tree_kind<T>() == list) {
    return all_parts<typename T::value_type, Test>();
  } else if constexpr (tree_kind<T>() == map) {
    return all_parts<typename T::mapped_type, Test>();
  } else if constexpr (tree_kind<T>() == record) {
    return std::apply(
        []<class... Members>(const Field<T, Members>&...) {
          return (all_parts<Members, Test>() && ...);
        },
        T::tree_fields);
  } else if constexpr (tree_kind<T>() == tuple) {
    return []<size_t... I>(std::index_sequence<I...>) {
      return (all_parts<std::tuple_element_t<I, T>, Test>() && ...);
    }(std::make_index_sequence<std::tuple_size_v<T>>());
  } else {
    return true;
  }
}

/// Calls `visit(key, child)` for each child of a container, in order. Positions have no key.
template <class Node, class Visit>
void for_each_child(Node& node, const Visit& visit) {
  using enum TreeStructure::Kind;
  constexpr auto kind = tree_kind<std::remove_const_t<Node>>();
  if constexpr (kind == record) {
    std::apply([&](const auto&... field) { (visit(field.name, node.*field.member), ...); },
               Node::tree_fields);
  } else if constexpr (kind == tuple) {
    std::apply([&](auto&... child) { (visit(std::string_view(), child), ...); }, node);
  } else if constexpr (kind == list) {
    for (auto& child : node) {
      visit(std::string_view(), child);
    }
  } else if constexpr (kind == map) {
    for (auto& [key, child] : node) {
      visit(std::string_view(key), child);
    }
  }
}

/// Calls `visit` on all that is no container: on constants and undefined tensors too.
template <class Tree, class Visit>
void for_each_value(Tree& tree, const Visit& visit) {
  using enum TreeStructure::Kind;
  using Plain = std::remove_const_t<Tree>;
  if constexpr (DynamicTree<Plain>) {
    tree.for_each_value(visit);
  } else if constexpr (is_instance<Plain, std::optional>) {
    if (tree) {
      for_each_value(*tree, visit);
    }
  } else if constexpr (tree_kind<Plain>() == tensor || tree_kind<Plain>() == constant) {
    visit(tree);
  } else {
    for_each_child(tree, [&](std::string_view, auto& child) { for_each_value(child, visit); });
  }
}

/// For a leaf of a copy that nobody else has. An assignment would be taken for a change of one of
/// the caller's variables; see `HandleWatch`.
inline void replace_leaf(Tensor& leaf, Tensor value) noexcept {
  std::destroy_at(&leaf);
  std::construct_at(&leaf, std::move(value));
}

void check_leaf_count(size_t given, size_t needed);
void check_same_structure(const TreeStructure& first, const TreeStructure& other);

}  // namespace detail

/// Calls `visit` on each tensor, in order. It may assign to those of a mutable tree.
template <class Tree, class Visit>
void for_each_leaf(Tree& tree, const Visit& visit) {
  detail::for_each_value(tree, [&]<class Leaf>(Leaf& leaf) {
    if constexpr (std::is_same_v<std::remove_const_t<Leaf>, Tensor>) {
      if (leaf.defined()) {
        visit(leaf);
      }
    }
  });
}

template <class Tree>
[[nodiscard]] TreeStructure tree_structure(const Tree& tree) {
  using Kind = TreeStructure::Kind;
  if constexpr (std::is_same_v<Tree, Tensor>) {
    return {.kind = tree.defined() ? Kind::tensor : Kind::none};
  } else if constexpr (detail::DynamicTree<Tree>) {
    return tree.typed_structure();
  } else if constexpr (detail::is_instance<Tree, std::optional>) {
    return tree ? tree_structure(*tree) : TreeStructure{};
  } else {
    TreeStructure structure{.kind = detail::tree_kind<Tree>()};
    detail::for_each_child(tree, [&](std::string_view key, const auto& child) {
      structure.children.push_back(tree_structure(child));
      if (structure.kind == Kind::map || structure.kind == Kind::record) {
        structure.keys.emplace_back(key);
      }
    });
    return structure;
  }
}

template <class Tree>
[[nodiscard]] std::vector<Tensor> tree_leaves(const Tree& tree) {
  std::vector<Tensor> leaves;
  for_each_leaf(tree, [&](const Tensor& leaf) { leaves.push_back(leaf); });
  return leaves;
}

/// A copy of `like` with `leaves` in the place of its tensors. Throws ValueError if the count
/// differs.
template <class Tree>
[[nodiscard]] Tree tree_unflatten(Tree like, std::span<const Tensor> leaves) {
  size_t count = 0;
  for_each_leaf(like, [&](Tensor& leaf) {
    if (count < leaves.size()) {
      detail::replace_leaf(leaf, leaves[count]);
    }
    ++count;
  });
  detail::check_leaf_count(leaves.size(), count);
  return like;
}

/// A copy of `tree` with each tensor replaced by `f(tensor, matching tensors of others...)`. Throws
/// ValueError if the structures differ.
///
///     params = tree_map([&](const Tensor& p, const Tensor& g) { return p - rate * g; }, params,
///     grads);
template <class F, class Tree, class... Others>
[[nodiscard]] Tree tree_map(F&& f, Tree tree, const Others&... others) {
  (detail::check_same_structure(tree_structure(tree), tree_structure(others)), ...);
  [&](const auto&... other_leaves) {
    size_t index = 0;
    for_each_leaf(tree, [&](Tensor& leaf) {
      detail::replace_leaf(leaf, f(std::as_const(leaf), other_leaves[index]...));
      ++index;
    });
  }(tree_leaves(others)...);
  return tree;
}

}  // namespace strata

template <>
struct fmt::formatter<strata::TreeStructure>
    : strata::detail::TextFormatter<strata::TreeStructure> {};

#pragma GCC visibility pop
