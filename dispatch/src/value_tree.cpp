#include <strata/dispatch/value_tree.h>

#include <algorithm>
#include <set>

namespace strata {
namespace {

using TreeKind = TreeStructure::Kind;

void check_boxed(const TreeStructure& node) {
  if (node.kind != TreeKind::tuple && node.kind != TreeKind::list && node.kind != TreeKind::map &&
      (node.kind != TreeKind::leaf || !node.children.empty())) {
    throw ValueError(
        "a ValueTree is made of tuples, lists, maps and leaves, but was given {} items "
        "of another kind",
        node.children.size());
  }
  if (node.keys.size() != (node.kind == TreeKind::map ? node.children.size() : 0)) {
    throw ValueError(
        "a container of {} items was given {} keys; a map needs one for each, and a tuple or a "
        "list none",
        node.children.size(), node.keys.size());
  }
  std::set<std::string_view> seen;
  for (const std::string& key : node.keys) {
    if (!seen.insert(key).second) {
      throw ValueError("the key {:?} is given twice", key);
    }
  }
  std::ranges::for_each(node.children, check_boxed);
}

bool add_leaves(const ValueTree& tree, const TreeStructure& model, Values& leaves) {
  if (tree.kind() != model.kind || tree.size() != model.children.size()) {
    return false;
  }
  if (tree.kind() == TreeKind::leaf) {
    leaves.push_back(tree.value());
  }
  const std::vector<ValueTree> items = tree.items();
  for (size_t i = 0; i < items.size(); ++i) {
    const size_t own = tree.kind() != TreeKind::map || tree.keys()[i] == model.keys[i]
                           ? i
                           : std::ranges::find(tree.keys(), model.keys[i]) - tree.keys().begin();
    if (own == items.size() || !add_leaves(items[own], model.children[i], leaves)) {
      return false;
    }
  }
  return true;
}

void assign_leaf_kinds(TreeStructure& node, Arguments& leaves) {
  if (node.kind == TreeKind::leaf) {
    node.kind = leaves[0].is_tensor() ? TreeKind::tensor
                : leaves[0].is_none() ? TreeKind::none
                                      : TreeKind::constant;
    leaves = leaves.subspan(1);
  }
  for (TreeStructure& child : node.children) {
    assign_leaf_kinds(child, leaves);
  }
}

}  // namespace

const Tensor& detail::placeholder_leaf() {
  static const Tensor& leaf = *new Tensor(TensorSpec({0}, default_dtype), Storage::placeholder(0));
  return leaf;
}

struct ValueTree::Contents {
  Contents(TreeStructure whole, Values all) : structure(std::move(whole)), leaves(std::move(all)) {}

  TreeStructure structure;
  Values leaves;
};

ValueTree::ValueTree(TreeStructure structure, Values leaves)
    : contents_(std::make_shared<const Contents>(std::move(structure), std::move(leaves))),
      node_(&contents_->structure),
      leaves_(contents_->leaves) {
  check_boxed(*node_);
  detail::check_leaf_count(leaves_.size(), node_->leaf_count());
}

ValueTree::ValueTree(TreeKind kind, const std::vector<ValueTree>& items,
                     std::vector<std::string> keys, Origin origin) {
  TreeStructure container{.kind = kind, .keys = std::move(keys), .origin = std::move(origin)};
  Values all;
  for (const ValueTree& item : items) {
    container.children.push_back(detail::box_tree(item, all));
  }
  *this = ValueTree(std::move(container), std::move(all));
}

const TreeStructure& ValueTree::structure() const {
  static const TreeStructure& one_leaf = *new TreeStructure{.kind = TreeKind::leaf};
  return contents_ ? *node_ : one_leaf;
}

Arguments ValueTree::own_leaves() const {
  static const Value& none = *new Value;
  return contents_ ? leaves_ : Arguments(&none, 1);
}

ValueTree ValueTree::subtree(size_t position, size_t earlier) const {
  ValueTree item = *this;
  item.node_ = &node_->children[position];
  item.leaves_ = leaves_.subspan(earlier, item.node_->leaf_count());
  return item;
}

std::vector<ValueTree> ValueTree::items() const {
  std::vector<ValueTree> all;
  all.reserve(size());
  for (size_t earlier = 0; all.size() < size(); earlier += all.back().leaves_.size()) {
    all.push_back(subtree(all.size(), earlier));
  }
  return all;
}

const Value& ValueTree::value() const {
  if (kind() != TreeKind::leaf) {
    throw TypeError("expected one value, but got {}; pick one with [], or convert it with as<T>()",
                    *this);
  }
  return own_leaves()[0];
}

ValueTree ValueTree::operator[](size_t position) const {
  if (position >= size()) {
    throw IndexError("there is no item {} in {}", position, *this);
  }
  size_t earlier = 0;
  for (size_t i = 0; i < position; ++i) {
    earlier += node_->children[i].leaf_count();
  }
  return subtree(position, earlier);
}

ValueTree ValueTree::operator[](std::string_view key) const {
  const auto found = std::ranges::find(keys(), key);
  if (found == keys().end()) {
    throw IndexError("there is no key '{}' in {}", key, *this);
  }
  return (*this)[static_cast<size_t>(found - keys().begin())];
}

ValueTree ValueTree::with_leaves(Arguments leaves) const { return {structure(), Values(leaves)}; }

ValueTree ValueTree::without_leaves() const { return {structure(), Values(own_leaves().size())}; }

std::optional<Values> ValueTree::leaves_as_in(const ValueTree& model) const {
  if (structure() == model.structure()) {
    return leaves();
  }
  Values reordered;
  return add_leaves(*this, model.structure(), reordered) ? std::optional(std::move(reordered))
                                                         : std::nullopt;
}

TreeStructure ValueTree::typed_structure() const {
  TreeStructure typed = structure();
  Arguments rest = own_leaves();
  assign_leaf_kinds(typed, rest);
  return typed;
}

void ValueTree::require_items(std::optional<size_t> count) const {
  if (kind() == TreeKind::leaf || count.value_or(size()) != size()) {
    throw TypeError("expected {} items, but got {}", count ? std::to_string(*count) : "a list of",
                    *this);
  }
}

void ValueTree::require_keys(std::optional<size_t> count) const {
  if (kind() != TreeKind::map) {
    throw TypeError("expected a map, but got {}", *this);
  }
  require_items(count);
}

std::string to_string(const ValueTree& tree) {
  const Values leaves = tree.leaves();
  size_t next = 0;
  return to_string(tree.structure(), [&] { return to_string(leaves[next++]); });
}

}  // namespace strata
