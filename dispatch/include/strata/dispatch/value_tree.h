#pragma once

#include <strata/dispatch/callable.h>
#include <strata/dispatch/detail/flat_call.h>
#include <strata/dispatch/detail/signature.h>

#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <tuple>
#include <utility>
#include <vector>

#pragma GCC visibility push(default)

namespace strata {

class ValueTree;

namespace detail {

/// Whether a part of a C++ tree can be put into a `ValueTree`, and made again from there.
template <class T>
struct FitsValueTree {
  static constexpr bool value = [] {
    if constexpr (!std::is_default_constructible_v<T> || requires { typename T::hasher; }) {
      return false;
    } else if constexpr (is_instance<T, std::map>) {
      return std::is_same_v<typename T::key_type, std::string>;
    } else {
      return tree_kind<T>() != TreeStructure::Kind::constant || is_instance<T, std::optional> ||
             std::is_arithmetic_v<T> ||
             is_any_of<T, ValueTree, Value, Scalar, SymInt, DType, Device, MemoryFormat, Dims,
                       Shape, std::string, const char*>;
    }
  }();
};

/// Adds the leaves of `tree` to `leaves`, and gives the structure that a `ValueTree` of it has.
template <class T>
TreeStructure box_tree(const T& tree, Values& leaves);

}  // namespace detail

/// A tree (see <strata/core/tree.h>) whose leaves are tensors, numbers, strings and the like.
template <class T>
concept TreeOfValues = std::is_same_v<std::decay_t<const T>, ValueTree> ||
                       detail::all_parts<std::decay_t<const T>, detail::FitsValueTree>();

/// A tree whose structure is known only at run time, as the arguments and results of a loaded
/// model are: a `TreeStructure`, and a `Value` for each leaf. It converts from and to the C++ types
/// that make trees, and `tree_map`, `vmap` and the like take it as they do those.
///
///     Tensor logits = model(images);
///     auto [mean, spread] = encoder(x).as<std::pair<Tensor, Tensor>>();
///     Tensor hidden = bert(ids)["last_hidden_state"];
///
/// Its copies and subtrees share its contents, which never change.
class ValueTree {
 public:
  /// One of `leaf`, `tuple`, `list` and `map`. An opted-in struct is a map, with its fields in
  /// order.
  using Kind = TreeStructure::Kind;
  using Origin = TreeStructure::Origin;

  /// The leaf None.
  ValueTree() = default;

  // NOLINTBEGIN(google-explicit-constructor): it stands in for the C++ types.
  template <class T>
    requires(!std::is_same_v<T, ValueTree> && TreeOfValues<T>)
  ValueTree(const T& tree) {
    Values leaves;
    TreeStructure structure = detail::box_tree(tree, leaves);
    *this = ValueTree(std::move(structure), std::move(leaves));
  }
  ValueTree(std::nullopt_t /*none*/) {}
  operator Tensor() const { return as<Tensor>(); }
  // NOLINTEND(google-explicit-constructor)

  /// A container. A map has a key for each item, and the others none; otherwise this throws
  /// ValueError.
  ValueTree(Kind kind, const std::vector<ValueTree>& items, std::vector<std::string> keys = {},
            Origin origin = {});

  /// Throws ValueError unless `structure` has only the four kinds, no key twice in a map, and that
  /// many leaves.
  ValueTree(TreeStructure structure, Values leaves);

  [[nodiscard]] const TreeStructure& structure() const;
  [[nodiscard]] Kind kind() const { return structure().kind; }
  [[nodiscard]] const std::vector<std::string>& keys() const { return structure().keys; }
  [[nodiscard]] const Origin& origin() const { return structure().origin; }

  /// The number of its items, of which a leaf has none.
  [[nodiscard]] size_t size() const { return structure().children.size(); }
  [[nodiscard]] std::vector<ValueTree> items() const;

  /// Throws TypeError for a container.
  [[nodiscard]] const Value& value() const;

  // Both throw IndexError, and show what there is.
  [[nodiscard]] ValueTree operator[](size_t position) const;
  [[nodiscard]] ValueTree operator[](std::string_view key) const;

  /// Throws TypeError if the structure does not fit `T`. A tuple or a vector takes the items of any
  /// container.
  template <TreeOfValues T>
  [[nodiscard]] T as() const {
    T tree{};
    read_into(tree);
    return tree;
  }

  /// All of them in order, None included.
  [[nodiscard]] Values leaves() const { return {own_leaves().begin(), own_leaves().end()}; }

  /// One for each leaf: "[0]['mask']".
  [[nodiscard]] std::vector<std::string> paths() const { return structure().paths(); }

  /// The same structure with other leaves. Throws ValueError if their count differs.
  [[nodiscard]] ValueTree with_leaves(Arguments leaves) const;

  /// The same structure with None for each leaf.
  [[nodiscard]] ValueTree without_leaves() const;

  /// The leaves in the order in which `model` has them, or nothing unless the two have the same
  /// structure. The order of a map's keys is no part of that.
  [[nodiscard]] std::optional<Values> leaves_as_in(const ValueTree& model) const;

  // What makes it a tree to the functions of <strata/core/tree.h>.

  /// With the kind `tensor`, `none` or `constant` for each leaf.
  [[nodiscard]] TreeStructure typed_structure() const;

  /// `visit` gets each tensor as a `Tensor`, and each other leaf as a `Value`.
  template <class Visit>
  void for_each_value(const Visit& visit) const {
    for (const Value& leaf : own_leaves()) {
      leaf.is_tensor() ? visit(leaf.as<Tensor>()) : visit(leaf);
    }
  }
  template <class Visit>
  void for_each_value(const Visit& visit) {
    Values changed = leaves();
    for (Value& leaf : changed) {
      if (leaf.is_tensor()) {
        Tensor tensor = leaf.as<Tensor>();
        visit(tensor);
        leaf = std::move(tensor);
      } else {
        visit(leaf);
      }
    }
    *this = with_leaves(changed);
  }

 private:
  struct Contents;

  [[nodiscard]] Arguments own_leaves() const;
  /// The item at `position`, before which this tree has `earlier` leaves.
  [[nodiscard]] ValueTree subtree(size_t position, size_t earlier) const;

  template <class T>
  void read_into(T& tree) const;

  /// Throws TypeError unless this is a container, with `count` items if that is given.
  void require_items(std::optional<size_t> count = std::nullopt) const;
  void require_keys(std::optional<size_t> count = std::nullopt) const;

  /// Of the whole tree that this is a part of. Null for the leaf None.
  std::shared_ptr<const Contents> contents_;
  const TreeStructure* node_ = nullptr;
  Arguments leaves_;
};

struct KeywordInput {
  std::string name;
  ValueTree value;
};

/// An argument that is passed by name, to a model that was exported with it so.
///
///     bert(ids, keyword("attention_mask", mask));
[[nodiscard]] inline KeywordInput keyword(std::string name, ValueTree value) {
  return {std::move(name), std::move(value)};
}

/// The arguments of a call as one tree: a tuple of the positional ones, and a map of the keywords.
template <class... Args>
[[nodiscard]] ValueTree call_inputs(const Args&... args) {
  using enum ValueTree::Kind;
  TreeStructure both{.kind = tuple, .children = {{.kind = tuple}, {.kind = map}}};
  Values leaves;
  [[maybe_unused]] const auto add_positional = [&]<class Arg>(const Arg& arg) {
    if constexpr (!std::is_same_v<Arg, KeywordInput>) {
      both.children[0].children.push_back(detail::box_tree(arg, leaves));
    }
  };
  [[maybe_unused]] const auto add_keyword = [&]<class Arg>(const Arg& arg) {
    if constexpr (std::is_same_v<Arg, KeywordInput>) {
      both.children[1].keys.push_back(arg.name);
      both.children[1].children.push_back(detail::box_tree(arg.value, leaves));
    }
  };
  (add_positional(args), ...);
  (add_keyword(args), ...);
  return {std::move(both), std::move(leaves)};
}

/// "(float32[2], {'scale': 0.5})"
[[nodiscard]] std::string to_string(const ValueTree& tree);

template <class T>
TreeStructure detail::box_tree(const T& tree, Values& leaves) {
  using enum TreeStructure::Kind;
  constexpr TreeStructure::Kind kind = tree_kind<T>();
  if constexpr (std::is_same_v<T, ValueTree>) {
    tree.for_each_value([&](const auto& value) { leaves.emplace_back(value); });
    return tree.structure();
  } else if constexpr (is_instance<T, std::optional>) {
    return tree ? box_tree(*tree, leaves) : box_tree(std::nullopt, leaves);
  } else if constexpr (kind == tensor || kind == constant) {
    leaves.emplace_back(tree);
    return {.kind = leaf};
  } else {
    TreeStructure structure{.kind = kind == record ? map : kind};
    for_each_child(tree, [&](std::string_view key, const auto& child) {
      structure.children.push_back(box_tree(child, leaves));
      if (structure.kind == map) {
        structure.keys.emplace_back(key);
      }
    });
    return structure;
  }
}

template <class T>
void ValueTree::read_into(T& tree) const {
  constexpr Kind wanted = detail::tree_kind<T>();
  if constexpr (std::is_same_v<T, ValueTree>) {
    tree = *this;
  } else if constexpr (std::is_pointer_v<T>) {
    tree = value().as<std::string>().c_str();
  } else if constexpr (detail::is_instance<T, std::optional>) {
    if (kind() == Kind::leaf && value().is_none()) {
      tree.reset();
    } else {
      read_into(tree.emplace());
    }
  } else if constexpr (wanted == Kind::tensor || wanted == Kind::constant) {
    detail::unbox_leaf(tree, value());
  } else {
    if constexpr (wanted == Kind::list) {
      require_items();
      tree.resize(size());
    } else if constexpr (wanted == Kind::tuple) {
      require_items(std::tuple_size_v<T>);
    } else if constexpr (wanted == Kind::record) {
      require_keys(std::tuple_size_v<decltype(T::tree_fields)>);
    } else {
      require_keys();
      tree.clear();
      for (const std::string& key : keys()) {
        tree.try_emplace(key);
      }
    }
    size_t position = 0;
    size_t earlier = 0;
    detail::for_each_child(tree, [&](std::string_view key, auto& child) {
      const bool is_keyed = wanted == Kind::record || wanted == Kind::map;
      const ValueTree item = is_keyed ? (*this)[key] : subtree(position++, earlier);
      earlier += item.leaves_.size();
      item.read_into(child);
    });
  }
}

}  // namespace strata

template <>
struct fmt::formatter<strata::ValueTree> : strata::detail::TextFormatter<strata::ValueTree> {};

#pragma GCC visibility pop
