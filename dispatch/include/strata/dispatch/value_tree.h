#pragma once

#include <strata/dispatch/callable.h>
#include <strata/dispatch/detail/signature.h>

#include <map>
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

template <class T>
consteval bool fits_value_tree() {
  if constexpr (!std::is_default_constructible_v<T>) {
    return false;
  } else if constexpr (is_instance<T, std::optional> ||
                       (is_instance<T, std::vector> && !std::is_same_v<T, std::vector<bool>>)) {
    return fits_value_tree<typename T::value_type>();
  } else if constexpr (is_instance<T, std::map>) {
    return std::is_same_v<typename T::key_type, std::string> &&
           fits_value_tree<typename T::mapped_type>();
  } else if constexpr (requires { T::tree_fields; }) {
    return std::apply(
        []<class... Members>(const Field<T, Members>&...) {
          return (fits_value_tree<Members>() && ...);
        },
        T::tree_fields);
  } else if constexpr (requires { std::tuple_size<T>::value; }) {
    return []<size_t... I>(std::index_sequence<I...>) {
      return (fits_value_tree<std::tuple_element_t<I, T>>() && ...);
    }(std::make_index_sequence<std::tuple_size_v<T>>());
  } else {
    return std::is_arithmetic_v<T> ||
           is_any_of<T, ValueTree, Value, Tensor, Scalar, SymInt, DType, Device, MemoryFormat, Dims,
                     Shape, std::string, const char*>;
  }
}

}  // namespace detail

/// A tree (see <strata/core/tree.h>) whose leaves are tensors, numbers, strings and the like.
template <class T>
concept TreeOfValues = detail::fits_value_tree<std::decay_t<const T>>();

/// A tree whose structure is known only at run time, as the arguments and results of a loaded
/// model are. It converts from and to the C++ types that make trees.
///
///     Tensor logits = model(images);
///     auto [mean, spread] = encoder(x).as<std::pair<Tensor, Tensor>>();
///     Tensor hidden = bert(ids)["last_hidden_state"];
class ValueTree {
 public:
  /// An opted-in struct is a map, with its fields in order.
  enum class Kind : uint8_t { leaf, tuple, list, map };

  /// What PyTorch calls a container of a type of its own, kept so that it can be saved again.
  struct Origin {
    std::string type;
    std::string context;
  };

  /// The leaf None.
  ValueTree() = default;

  // NOLINTBEGIN(google-explicit-constructor): it stands in for the C++ types.
  template <class T>
    requires(!std::is_same_v<T, ValueTree> && TreeOfValues<T>)
  ValueTree(const T& tree) {
    assign(tree);
  }
  ValueTree(std::nullopt_t /*none*/) {}
  operator Tensor() const { return as<Tensor>(); }
  // NOLINTEND(google-explicit-constructor)

  /// A container. A map has a key for each item, and the others none; otherwise this throws
  /// ValueError.
  ValueTree(Kind kind, std::vector<ValueTree> items, std::vector<std::string> keys = {},
            Origin origin = {});

  [[nodiscard]] Kind kind() const { return kind_; }
  [[nodiscard]] const std::vector<ValueTree>& items() const { return items_; }
  [[nodiscard]] const std::vector<std::string>& keys() const { return keys_; }
  [[nodiscard]] const Origin& origin() const { return origin_; }

  /// Throws TypeError for a container.
  [[nodiscard]] const Value& value() const;

  // Both throw IndexError, and show what there is.
  [[nodiscard]] const ValueTree& operator[](size_t position) const;
  [[nodiscard]] const ValueTree& operator[](std::string_view key) const;

  /// Throws TypeError if the structure does not fit `T`. A tuple or a vector takes the items of any
  /// container.
  template <TreeOfValues T>
  [[nodiscard]] T as() const {
    T tree{};
    read_into(tree);
    return tree;
  }

  /// All of them in order, None included.
  [[nodiscard]] Values leaves() const;

  /// One for each leaf: "[0]['mask']".
  [[nodiscard]] std::vector<std::string> paths() const;

  /// The same structure with other leaves. Throws ValueError if their count differs.
  [[nodiscard]] ValueTree with_leaves(Arguments leaves) const;

  /// The same structure with None for each leaf.
  [[nodiscard]] ValueTree structure() const;

  /// The leaves in the order in which `model` has them, or nothing unless the two have the same
  /// structure. The order of a map's keys is no part of that.
  [[nodiscard]] std::optional<Values> leaves_as_in(const ValueTree& model) const;

 private:
  template <class T>
  void assign(const T& tree);
  template <class T>
  void read_into(T& tree) const;

  /// Throws TypeError unless this is a container, with `count` items if that is given.
  void require_items(std::optional<size_t> count = std::nullopt) const;
  void require_keys(std::optional<size_t> count = std::nullopt) const;

  Kind kind_ = Kind::leaf;
  Value value_;
  std::vector<ValueTree> items_;
  std::vector<std::string> keys_;
  Origin origin_;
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
  std::vector<ValueTree> positional;
  std::vector<ValueTree> named;
  std::vector<std::string> names;
  [[maybe_unused]] const auto add = [&]<class Arg>(const Arg& arg) {
    if constexpr (std::is_same_v<Arg, KeywordInput>) {
      names.push_back(arg.name);
      named.push_back(arg.value);
    } else {
      positional.emplace_back(arg);
    }
  };
  (add(args), ...);
  using enum ValueTree::Kind;
  return {tuple,
          {ValueTree(tuple, std::move(positional)),
           ValueTree(map, std::move(named), std::move(names))}};
}

/// "(float32[2], {'scale': 0.5})"
[[nodiscard]] std::string to_string(const ValueTree& tree);

/// The same with a star for each leaf.
[[nodiscard]] std::string structure_text(const ValueTree& tree);

template <class T>
void ValueTree::assign(const T& tree) {
  using Static = TreeStructure::Kind;
  constexpr Static kind = detail::tree_kind<T>();
  if constexpr (detail::is_instance<T, std::optional>) {
    *this = tree ? ValueTree(*tree) : ValueTree();
  } else if constexpr (kind == Static::tensor || kind == Static::constant) {
    value_ = tree;
  } else {
    kind_ = kind == Static::tuple ? Kind::tuple : kind == Static::list ? Kind::list : Kind::map;
    detail::for_each_child(tree, [&](std::string_view key, const auto& child) {
      items_.emplace_back(child);
      if (kind_ == Kind::map) {
        keys_.emplace_back(key);
      }
    });
  }
}

template <class T>
void ValueTree::read_into(T& tree) const {
  using Static = TreeStructure::Kind;
  constexpr Static kind = detail::tree_kind<T>();
  if constexpr (std::is_same_v<T, ValueTree>) {
    tree = *this;
  } else if constexpr (std::is_same_v<T, Value>) {
    tree = value();
  } else if constexpr (std::is_pointer_v<T>) {
    tree = value().as<std::string>().c_str();
  } else if constexpr (detail::is_instance<T, std::optional>) {
    if (kind_ == Kind::leaf && value_.is_none()) {
      tree.reset();
    } else {
      read_into(tree.emplace());
    }
  } else if constexpr (kind == Static::tensor || kind == Static::constant) {
    tree = detail::unflatten_values(std::move(tree), {&value(), 1});
  } else {
    if constexpr (kind == Static::list) {
      require_items();
      tree.resize(items_.size());
    } else if constexpr (kind == Static::tuple) {
      require_items(std::tuple_size_v<T>);
    } else if constexpr (kind == Static::record) {
      require_keys(std::tuple_size_v<decltype(T::tree_fields)>);
    } else {
      require_keys();
      tree.clear();
      for (const std::string& key : keys_) {
        tree.try_emplace(key);
      }
    }
    size_t position = 0;
    detail::for_each_child(tree, [&](std::string_view key, auto& child) {
      const bool is_keyed = kind == Static::record || kind == Static::map;
      (is_keyed ? (*this)[key] : items_[position++]).read_into(child);
    });
  }
}

}  // namespace strata

template <>
struct fmt::formatter<strata::ValueTree> : strata::detail::TextFormatter<strata::ValueTree> {};

#pragma GCC visibility pop
