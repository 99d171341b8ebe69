#pragma once

#include <map>
#include <optional>
#include <unordered_map>

#include "ir/uses.h"

namespace strata::planning {

/// Fusible steps that are becoming one loop. The first gives it its axes. Another may join if its
/// dimensions can be laid along those so that it needs, of what the loop writes, only the element
/// at hand.
class FusionGroup {
 public:
  /// How a step relates to the group.
  enum class Bond : uint8_t { none, shares_input, depends };

  FusionGroup(const Program& program, const Uses& uses, const Step& first);

  [[nodiscard]] Bond bond_with(const Step& step) const;
  /// Says whether it has joined.
  [[nodiscard]] bool try_add(const Step& step);

  [[nodiscard]] bool is_scalar() const { return sizes_.empty(); }
  /// Whether a fusible step after `position` is the next to read one of its results.
  [[nodiscard]] bool is_awaited(size_t position) const { return awaited_until_ > position; }
  [[nodiscard]] bool writes_shared_buffer() const;

  [[nodiscard]] Step finish() const;

 private:
  using Node = detail::FusedNode;
  /// For each dimension of a step, its axes, innermost first.
  using Mapping = SmallVector<Dims, 6>;

  /// Elements that the loop reads or writes.
  struct Access {
    BufferId buffer;
    /// With a dimension for each axis.
    TensorSpec spec;
    int32_t load = Node::absent;
    /// The node that was last written to them.
    int32_t stored = Node::absent;
  };

  /// The dimensions that a step goes through.
  [[nodiscard]] static const TensorSpec& domain(const Step& step);

  [[nodiscard]] std::optional<Mapping> map_step(const Step& step, const View* view, size_t access);
  /// Lays `dims` along `axes`, splitting those as needed. Both are innermost first.
  [[nodiscard]] bool lay_along(const Shape& shape, const Dims& dims, Dims axes, Mapping& mapping);
  /// The axis keeps `inner` positions, and a new one goes around it.
  int64_t split(int64_t axis, SymInt inner);

  [[nodiscard]] TensorSpec along_axes(const TensorSpec& spec, const Mapping& mapping) const;
  /// What would have to be whole once `step` has joined, or nothing if it cannot.
  [[nodiscard]] std::optional<detail::AxisSet> admit(const Step& step,
                                                     const Mapping& mapping) const;
  [[nodiscard]] bool can_be_whole(detail::AxisSet axes) const;
  [[nodiscard]] static bool collides(const Access& access, const View& view);

  void add(const Step& step, const Mapping& mapping);
  [[nodiscard]] int32_t add_map(const Step& step, const Mapping& mapping);
  [[nodiscard]] int32_t add_reduction(const Step& step, const Mapping& mapping);
  [[nodiscard]] int32_t add_number(const Scalar& number, DType via, DType dtype);
  [[nodiscard]] int32_t append(Node node);
  [[nodiscard]] int32_t converted(int32_t node, DType dtype);
  [[nodiscard]] int32_t value_of(const View& view, const Mapping& mapping);
  [[nodiscard]] Access& access_to(const View& view, const Mapping& mapping);
  [[nodiscard]] std::span<const size_t> accesses_in(BufferId buffer) const;
  [[nodiscard]] bool is_needed_outside(const Access& access) const;

  const Program& program_;
  const Uses& uses_;
  std::string name_;
  size_t members_ = 0;
  size_t awaited_until_ = 0;

  Shape sizes_;
  /// The axes as the first step has them in memory, innermost first.
  Dims order_;
  detail::AxisSet whole_ = 0;
  std::vector<Node> nodes_;
  /// For each node, the axes of the reduction that it is the result of, if any.
  std::vector<detail::AxisSet> reductions_;
  std::map<std::pair<int32_t, DType>, int32_t> conversions_;
  std::vector<Scalar> numbers_;
  std::vector<Access> accesses_;
  /// By the root of their buffer.
  std::unordered_map<BufferId, std::vector<size_t>> by_root_;
  /// How many of each buffer's uses are by members.
  std::unordered_map<BufferId, size_t> own_uses_;
};

}  // namespace strata::planning
