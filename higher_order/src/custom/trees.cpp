#include <strata/higher_order/custom_vmap.h>

#include <algorithm>

// Holding what a hand-written rule returns against the trees that it should match.
namespace strata {
namespace {

using Kind = TreeStructure::Kind;

bool align(const TreeStructure& model, const TreeStructure& given, std::span<const Tensor>& leaves,
           std::vector<Tensor>& aligned) {
  if (given.kind == Kind::none) {
    aligned.resize(aligned.size() + model.leaf_count());
    return true;
  }
  if (given.kind != model.kind || given.keys != model.keys) {
    return false;
  }
  if (given.kind == Kind::tensor) {
    aligned.push_back(leaves.front());
    leaves = leaves.subspan(1);
  }
  return std::ranges::equal(model.children, given.children, [&](const auto& a, const auto& b) {
    return align(a, b, leaves, aligned);
  });
}

}  // namespace

BatchFlags::BatchFlags(const TreeStructure& tree, std::span<const BatchDim>& dims)
    : kind_(tree.kind == Kind::constant ? Kind::none : tree.kind), keys_(tree.keys) {
  if (kind_ == Kind::tensor) {
    flag_ = dims.front().has_value();
    dims = dims.subspan(1);
  }
  for (const TreeStructure& each : tree.children) {
    children_.emplace_back(each, dims);
  }
}

BatchFlags::operator bool() const {
  if (kind_ != Kind::tensor) {
    throw ValueError("the flags {} are not those of one tensor; pick one with []", *this);
  }
  return flag_;
}

const BatchFlags& BatchFlags::child(size_t position) const {
  if (position >= children_.size()) {
    throw IndexError("the flags {} have no child {}", *this, position);
  }
  return children_[position];
}

const BatchFlags& BatchFlags::operator[](const char* key) const {
  const auto found = std::ranges::find(keys_, key);
  if (found == keys_.end()) {
    throw IndexError("the flags {} have no child '{}'", *this, key);
  }
  return children_[static_cast<size_t>(found - keys_.begin())];
}

std::optional<std::vector<BatchDim>> BatchFlags::dims_for(const TreeStructure& tree) const {
  const bool keys_differ = kind_ == Kind::map && tree.kind == Kind::map && keys_ != tree.keys;
  if ((kind_ == Kind::tensor) != (tree.kind == Kind::tensor) || size() != tree.children.size() ||
      keys_differ) {
    return std::nullopt;
  }
  std::vector<BatchDim> dims;
  if (kind_ == Kind::tensor) {
    dims.push_back(flag_ ? BatchDim(0) : std::nullopt);
  }
  for (size_t i = 0; i < size(); ++i) {
    const auto inner = children_[i].dims_for(tree.children[i]);
    if (!inner) {
      return std::nullopt;
    }
    dims.insert(dims.end(), inner->begin(), inner->end());
  }
  return dims;
}

std::string to_string(const BatchFlags& flags) {
  if (flags.kind_ == Kind::tensor) {
    return flags.flag_ ? "True" : "False";
  }
  std::string text;
  for (const BatchFlags& each : flags.children_) {
    text += (text.empty() ? "" : ", ") + to_string(each);
  }
  return flags.kind_ == Kind::none ? "None" : '(' + text + ')';
}

namespace detail {

std::vector<BatchDim> check_rule_result(std::string_view rule, const TreeStructure& out,
                                        const BatchFlags& out_batched,
                                        const std::optional<TreeStructure>& expected) {
  std::optional<std::vector<BatchDim>> dims = out_batched.dims_for(out);
  if (!dims) {
    throw ValueError("the vmap rule {} returned {} with the flags {}, which have another structure",
                     rule, out, out_batched);
  }
  if (!expected || *expected != out) {
    throw ValueError("the vmap rule {} returned {}, but the function returns {}", rule, out,
                     expected ? to_string(*expected) : "another type");
  }
  return std::move(*dims);
}

void throw_no_vmap_rule() {
  throw ValueError(
      "custom_vmap: the function has no rule; give it one with def_vmap() before calling it");
}

std::vector<Tensor> align_leaves(const TreeStructure& model, const TreeStructure& given,
                                 std::span<const Tensor> leaves) {
  std::vector<Tensor> aligned;
  if (!align(model, given, leaves, aligned)) {
    throw ValueError("the hand-written rule returned {}, but should return {}", given, model);
  }
  return aligned;
}

}  // namespace detail

}  // namespace strata
