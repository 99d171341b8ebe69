#include "fused/nest.h"

#include <algorithm>
#include <utility>

#include "support/geometry.h"

namespace strata::cpu {
namespace {

/// What the buffers of one tile may take, which leaves part of the L1 cache for its operands.
constexpr int64_t tile_bytes = 24 << 10;
/// Shorter rows would spend their time between calls.
constexpr int64_t shortest_row = 64;
/// A row of up to this many elements fills a vector too poorly to be the innermost axis.
constexpr int64_t starving_row = 12;
/// Reducing up to this many elements within a tile is cheaper than keeping totals across tiles.
constexpr int64_t short_reduction = 32;
/// The side of a tile along which an operand is transposed.
constexpr int64_t transposed_side = 32;

/// How many bytes the buffers take at most, for each element of a tile.
int64_t bytes_in_buffers(const FusedBody& body) {
  std::vector<size_t> last_use(body.nodes.size());
  for (size_t i = 0; i < body.nodes.size(); ++i) {
    for (const int32_t input : body.nodes[i].inputs) {
      if (input != FusedNode::absent) {
        last_use[input] = i;
      }
    }
  }
  std::vector<int64_t> freed(body.nodes.size());
  int64_t live = 0;
  int64_t most = 0;
  for (size_t i = 0; i < body.nodes.size(); ++i) {
    const FusedNode& node = body.nodes[i];
    const bool is_read_in_place = node.kind == FusedNode::Kind::load && !node.overwritten_by;
    if (last_use[i] != 0 && node.axes != 0 && !is_read_in_place) {
      live += element_size(node.dtype);
      freed[last_use[i]] += element_size(node.dtype);
    }
    most = std::max(most, live);
    live -= freed[i];
  }
  return most;
}

}  // namespace

Nest::Nest(const FusedBody& body, const Dims& given_sizes, std::span<const Dims> given_strides)
    : strides(given_strides.size()) {
  for (const FusedNode& node : body.nodes) {
    if (node.kind == FusedNode::Kind::load || node.kind == FusedNode::Kind::store) {
      accesses_.push_back({node.index, element_size(node.dtype),
                           static_cast<double>(count(given_sizes, node.axes))});
    }
  }
  sort_axes(given_sizes, given_strides);
  merge_axes(body);
  lengthen_rows(body);
  choose_tiles(body);
  choose_order();
}

AxisSet Nest::translate(AxisSet given) const {
  AxisSet own = 0;
  for (size_t axis = 0; axis < origins_.size(); ++axis) {
    own |= static_cast<AxisSet>(has_axis(given, origins_[axis])) << axis;
  }
  return own;
}

int64_t Nest::count(const Dims& box, AxisSet axes) {
  int64_t positions = 1;
  for (size_t axis = 0; axis < box.size(); ++axis) {
    positions *= has_axis(axes, axis) ? box[axis] : 1;
  }
  return positions;
}

/// Each operand votes, with as many votes as it has elements, for the order in which it lies.
void Nest::sort_axes(const Dims& given_sizes, std::span<const Dims> given_strides) {
  const auto lies_inside = [&](int64_t a, int64_t b) {
    double votes = 0;
    for (const Access& access : accesses_) {
      const Dims& own = given_strides[access.operand];
      if (own[a] != 0 && own[b] != 0 && own[a] != own[b]) {
        votes += own[a] < own[b] ? access.elements : -access.elements;
      }
    }
    return votes;
  };
  for (int64_t axis = std::ssize(given_sizes) - 1; axis >= 0; --axis) {
    const int64_t* place = origins_.end();
    for (const int64_t* other = origins_.end(); other-- != origins_.begin();) {
      const double votes = lies_inside(axis, *other);
      if (votes < 0) {
        break;
      }
      place = votes > 0 ? other : place;
    }
    if (given_sizes[axis] > 1) {
      origins_.insert(place, axis);
    }
  }
  for (const int64_t axis : origins_) {
    sizes.push_back(given_sizes[axis]);
    for (const Access& access : accesses_) {
      strides[access.operand].push_back(given_strides[access.operand][axis] * access.item_size);
    }
  }
}

void Nest::merge_axes(const FusedBody& body) {
  for (size_t axis = sizes.size(); axis-- > 1;) {
    const auto tells_apart = [&](AxisSet axes) {
      return has_axis(axes, origins_[axis]) != has_axis(axes, origins_[axis - 1]);
    };
    const auto node_tells = [&](const FusedNode& node) {
      return tells_apart(node.axes) || tells_apart(node.reduced);
    };
    const auto has_seam = [&](const Access& access) {
      const Dims& own = strides[access.operand];
      return own[axis] != own[axis - 1] * sizes[axis - 1];
    };
    if (std::ranges::none_of(body.nodes, node_tells) && std::ranges::none_of(accesses_, has_seam)) {
      sizes[axis - 1] *= sizes[axis];
      sizes.erase(sizes.begin() + axis);
      origins_.erase(origins_.begin() + axis);
      for (const Access& access : accesses_) {
        strides[access.operand].erase(strides[access.operand].begin() + axis);
      }
    }
  }
}

/// Vectors cannot run along a short axis that values are reduced over, such as that of
/// three coordinates. So they run along the next one, and the operands are transposed as they load.
void Nest::lengthen_rows(const FusedBody& body) {
  if (sizes.size() < 2 || sizes[0] > starving_row || sizes[1] <= 2 * sizes[0]) {
    return;
  }
  if (std::ranges::any_of(body.nodes, [&](const FusedNode& node) {
        return node.kind != FusedNode::Kind::load && node.kind != FusedNode::Kind::convert &&
               (translate(node.axes) & 3U) == 2U;
      })) {
    std::swap(sizes[0], sizes[1]);
    std::swap(origins_[0], origins_[1]);
    for (const Access& access : accesses_) {
      std::swap(strides[access.operand][0], strides[access.operand][1]);
    }
  }
}

/// The axis along which a large operand's elements lie closest, if that is not the innermost.
std::optional<size_t> Nest::transposed_axis() const {
  for (const Access& access : accesses_) {
    const Dims& own = strides[access.operand];
    if (own.size() > 1 && own[0] > access.item_size) {
      if (const auto* const unit = std::ranges::find(own, access.item_size); unit != own.end()) {
        return unit - own.begin();
      }
    }
  }
  return std::nullopt;
}

void Nest::choose_tiles(const FusedBody& body) {
  AxisSet whole = translate(body.whole);
  for (const FusedNode& node : body.nodes) {
    if (const AxisSet wider = whole | translate(node.reduced);
        count(sizes, wider) <= short_reduction) {
      whole = wider;
    }
  }
  extents = Dims(sizes.size(), 1);
  for (size_t axis = 0; axis < sizes.size(); ++axis) {
    extents[axis] = has_axis(whole, axis) ? sizes[axis] : 1;
  }
  if (const std::optional<size_t> axis = transposed_axis(); axis && !has_axis(whole, *axis)) {
    extents[*axis] = std::min(sizes[*axis], transposed_side);
  }
  const int64_t per_element = bytes_in_buffers(body);
  const int64_t budget =
      per_element == 0 ? 1 << 15 : std::clamp<int64_t>(tile_bytes / per_element, 512, 4096);
  for (size_t axis = 0; axis < sizes.size(); ++axis) {
    const int64_t room = std::max(budget / (count(extents) / extents[axis]), extents[axis]);
    if (const int64_t wanted = axis == 0 ? std::max(room, shortest_row) : room;
        wanted < sizes[axis]) {
      // Even tiles, of whole vectors.
      const int64_t even = divide_up(sizes[axis], divide_up(sizes[axis], wanted));
      extents[axis] = std::min(sizes[axis], even < 16 ? even : divide_up(even, 16) * 16);
      break;
    }
    extents[axis] = sizes[axis];
  }
}

void Nest::choose_order() {
  for (size_t axis = 0; axis < sizes.size(); ++axis) {
    if (extents[axis] < sizes[axis]) {
      order.push_back(static_cast<int64_t>(axis));
      cut |= 1U << axis;
    }
  }
  // An operand that has to be gathered is kept for as long as the tiles move only across it.
  for (const Access& access : accesses_) {
    const Dims& own = strides[access.operand];
    if (order.size() > 1 && own[0] > access.item_size && own[order[0]] != 0 && own[order[1]] == 0) {
      std::swap(order[0], order[1]);
      return;
    }
  }
}

}  // namespace strata::cpu
