#include "support/geometry.h"

#include <algorithm>

namespace strata::cpu {
namespace {

bool continues(const Axis& inner, const Axis& outer) {
  return std::ranges::equal(inner.strides, outer.strides, {},
                            [&](int64_t stride) { return stride * inner.size; });
}

}  // namespace

void simplify(Axes& axes, size_t leader) {
  axes.erase(std::ranges::remove(axes, 1, &Axis::size).begin(), axes.end());
  if (axes.empty()) {
    axes.emplace_back();
    return;
  }
  // An insertion sort: it is stable and allocates nothing.
  for (size_t i = 1; i < axes.size(); ++i) {
    for (size_t j = i; j > 0 && axes[j].strides[leader] < axes[j - 1].strides[leader]; --j) {
      std::swap(axes[j], axes[j - 1]);
    }
  }
  size_t last = 0;
  for (size_t i = 1; i < axes.size(); ++i) {
    if (continues(axes[last], axes[i])) {
      axes[last].size *= axes[i].size;
    } else {
      axes[++last] = axes[i];
    }
  }
  axes.resize(last + 1);
}

int64_t count_positions(std::span<const Axis> axes) {
  int64_t count = 1;
  for (const Axis& axis : axes) {
    count *= axis.size;
  }
  return count;
}

Odometer::Odometer(std::span<const Axis> axes, int64_t position)
    : axes_(axes), indices_(axes.size(), 0) {
  for (size_t a = 0; a != axes.size() && position != 0; ++a) {
    indices_[a] = position % axes[a].size;
    position /= axes[a].size;
    move(axes[a], indices_[a]);
  }
}

}  // namespace strata::cpu
