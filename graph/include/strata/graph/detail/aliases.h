#pragma once

#include <strata/graph/graph.h>

#include <unordered_map>
#include <vector>

namespace strata::detail {

/// What a graph does with one piece of memory, through any view of it.
struct MemoryUse {
  bool is_written = false;
  bool is_returned = false;
  /// Read by raw offsets.
  bool is_addressed = false;
  /// An input's or a constant's. Two of those may turn out to be the same.
  bool is_outside = false;
};

/// Groups the nodes of a graph by the memory that their results may share, going by schemas and
/// tags.
class Aliases {
 public:
  /// A composite's schema need not be honest, and a module has none.
  enum class Unknown : uint8_t { may_alias, does_not_alias };

  explicit Aliases(const Graph& graph, Unknown unknown = Unknown::may_alias);

  [[nodiscard]] bool may_share(const Node& a, const Node& b) const {
    return group_of(a) == group_of(b);
  }

  [[nodiscard]] const MemoryUse& use_of(const Node& node) const { return uses_[group_of(node)]; }

  /// Whether the graph may write to the memory of `node`, if only through another input.
  [[nodiscard]] bool may_change(const Node& node) const {
    return use_of(node).is_written || (use_of(node).is_outside && writes_outside_);
  }

  /// Notes that the two now share their memory.
  void join(const Node& a, const Node& b);

 private:
  [[nodiscard]] size_t group_of(const Node& node) const;
  void add_call(const Node& node, const Op& op);
  void add_module_call(const Node& node);

  Unknown unknown_;
  std::unordered_map<const Node*, size_t> indices_;
  /// A union-find forest. Only a root's use counts.
  std::vector<size_t> parents_;
  std::vector<MemoryUse> uses_;
  bool writes_outside_ = false;
};

/// What first gave the tensor that `port` gives: an in-place call only passes it on.
[[nodiscard]] Port maker_of(Port port);

}  // namespace strata::detail
