#include <fmt/ranges.h>
#include <strata/dispatch/value_tree.h>

#include <algorithm>
#include <set>

namespace strata {
namespace {

using TreeKind = ValueTree::Kind;

std::string text_of(const ValueTree& tree, bool shows_leaves) {
  if (tree.kind() == TreeKind::leaf) {
    return shows_leaves ? to_string(tree.value()) : "*";
  }
  std::vector<std::string> items;
  for (const ValueTree& item : tree.items()) {
    const std::string text = text_of(item, shows_leaves);
    items.push_back(tree.kind() == TreeKind::map
                        ? fmt::format("'{}': {}", tree.keys()[items.size()], text)
                        : text);
  }
  const std::string_view brackets = tree.kind() == TreeKind::tuple  ? "()"
                                    : tree.kind() == TreeKind::list ? "[]"
                                                                    : "{}";
  return fmt::format("{}{}{}", brackets[0], fmt::join(items, ", "), brackets[1]);
}

void add_paths(const ValueTree& tree, const std::string& prefix, std::vector<std::string>& paths) {
  if (tree.kind() == TreeKind::leaf) {
    paths.push_back(prefix);
  }
  for (size_t i = 0; i < tree.items().size(); ++i) {
    add_paths(tree.items()[i],
              tree.kind() == TreeKind::map ? fmt::format("{}['{}']", prefix, tree.keys()[i])
                                           : fmt::format("{}[{}]", prefix, i),
              paths);
  }
}

bool add_leaves(const ValueTree& tree, const ValueTree& model, Values& leaves) {
  if (tree.kind() != model.kind() || tree.items().size() != model.items().size()) {
    return false;
  }
  if (tree.kind() == TreeKind::leaf) {
    leaves.push_back(tree.value());
  }
  for (size_t i = 0; i < model.items().size(); ++i) {
    const size_t own = tree.kind() != TreeKind::map || tree.keys()[i] == model.keys()[i]
                           ? i
                           : std::ranges::find(tree.keys(), model.keys()[i]) - tree.keys().begin();
    if (own == tree.items().size() || !add_leaves(tree.items()[own], model.items()[i], leaves)) {
      return false;
    }
  }
  return true;
}

/// `tree` with `leaves` from `next` on, and None once they run out.
ValueTree refill(const ValueTree& tree, Arguments leaves, size_t& next) {
  if (tree.kind() == TreeKind::leaf) {
    return ++next <= leaves.size() ? ValueTree(leaves[next - 1]) : ValueTree();
  }
  std::vector<ValueTree> items;
  items.reserve(tree.items().size());
  for (const ValueTree& item : tree.items()) {
    items.push_back(refill(item, leaves, next));
  }
  return {tree.kind(), std::move(items), tree.keys(), tree.origin()};
}

}  // namespace

ValueTree::ValueTree(TreeKind kind, std::vector<ValueTree> items, std::vector<std::string> keys,
                     Origin origin)
    : kind_(kind), items_(std::move(items)), keys_(std::move(keys)), origin_(std::move(origin)) {
  if (kind == TreeKind::leaf || keys_.size() != (kind == TreeKind::map ? items_.size() : 0)) {
    throw ValueError(
        "a container of {} items was given {} keys; a map needs one for each, and a tuple or a "
        "list none",
        items_.size(), keys_.size());
  }
  std::set<std::string_view> seen;
  for (const std::string& key : keys_) {
    if (!seen.insert(key).second) {
      throw ValueError("the key {:?} is given twice", key);
    }
  }
}

const Value& ValueTree::value() const {
  if (kind_ != TreeKind::leaf) {
    throw TypeError("expected one value, but got {}; pick one with [], or convert it with as<T>()",
                    *this);
  }
  return value_;
}

const ValueTree& ValueTree::operator[](size_t position) const {
  if (position >= items_.size()) {
    throw IndexError("there is no item {} in {}", position, *this);
  }
  return items_[position];
}

const ValueTree& ValueTree::operator[](std::string_view key) const {
  const auto found = std::ranges::find(keys_, key);
  if (found == keys_.end()) {
    throw IndexError("there is no key '{}' in {}", key, *this);
  }
  return items_[found - keys_.begin()];
}

Values ValueTree::leaves() const { return leaves_as_in(*this).value(); }

std::vector<std::string> ValueTree::paths() const {
  std::vector<std::string> paths;
  add_paths(*this, "", paths);
  return paths;
}

ValueTree ValueTree::with_leaves(Arguments leaves) const {
  size_t count = 0;
  ValueTree tree = refill(*this, leaves, count);
  detail::check_leaf_count(leaves.size(), count);
  return tree;
}

ValueTree ValueTree::structure() const {
  size_t count = 0;
  return refill(*this, {}, count);
}

std::optional<Values> ValueTree::leaves_as_in(const ValueTree& model) const {
  Values leaves;
  return add_leaves(*this, model, leaves) ? std::optional(std::move(leaves)) : std::nullopt;
}

void ValueTree::require_items(std::optional<size_t> count) const {
  if (kind_ == TreeKind::leaf || count.value_or(items_.size()) != items_.size()) {
    throw TypeError("expected {} items, but got {}", count ? std::to_string(*count) : "a list of",
                    *this);
  }
}

void ValueTree::require_keys(std::optional<size_t> count) const {
  if (kind_ != TreeKind::map) {
    throw TypeError("expected a map, but got {}", *this);
  }
  require_items(count);
}

std::string to_string(const ValueTree& tree) { return text_of(tree, true); }

std::string structure_text(const ValueTree& tree) { return text_of(tree, false); }

}  // namespace strata
