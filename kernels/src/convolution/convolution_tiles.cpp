#include "convolution/convolution_tiles.h"

#include <strata/kernels/pointwise.h>
#include <strata/kernels/views.h>

#include "support/geometry.h"

namespace strata::cpu {
namespace {

using enum Convolution::Part;
using ConvolveTile = std::function<void(const Convolution&)>;

/// Where a tile lies in tensors whose samples are already the tile's.
class TilePlace {
 public:
  TilePlace(const Windows& whole, const std::array<int64_t, 3>& first, const TileShape& shape,
            PatchEdges edges)
      : whole_(whole), windows_(whole), first_(first) {
    for (size_t a = 0; a < whole.size(); ++a) {
      WindowAxis& axis = windows_[a];
      axis.count = std::min(shape.counts[a], whole[a].count - first[a]);
      if (!is_cut(a)) {
        continue;
      }
      const int64_t start = (first[a] * axis.stride) - axis.padding;
      const int64_t end = start + ((axis.count - 1) * axis.stride) + axis.reach();
      const bool clips = edges == PatchEdges::clipped;
      // A clipped patch keeps an element even if no window meets it, so that it is never empty.
      start_[a] = clips ? std::clamp<int64_t>(start, 0, axis.size - 1) : start;
      axis.size = (clips ? std::clamp(end, start_[a] + 1, axis.size) : end) - start_[a];
      axis.padding = start_[a] - start;
    }
  }

  [[nodiscard]] const Windows& windows() const { return windows_; }

  [[nodiscard]] Tensor features_in(Tensor all) const {
    for (size_t a = 0; a < whole_.size(); ++a) {
      all = is_cut(a) ? narrow(all, dim_of(a), first_[a], windows_[a].count) : all;
    }
    return all;
  }

  /// Its elements are not set.
  [[nodiscard]] Tensor new_patch(const Tensor& all, const Staging& staging) const {
    Shape shape = all.sym_sizes();
    for (size_t a = 0; a < whole_.size(); ++a) {
      if (is_cut(a)) {
        *(shape.end() + dim_of(a)) = windows_[a].size;
      }
    }
    return Tensor::allocate({shape, contiguous_strides(shape, staging.layout), staging.dtype});
  }

  [[nodiscard]] Tensor patch_of(const Tensor& all, const Staging& staging) const {
    Tensor inside = overlap(all, false);
    for (size_t a = 0; a < whole_.size(); ++a) {
      if (is_cut(a) && inside.size(dim_of(a)) < windows_[a].size) {
        Tensor patch = zero_(new_patch(all, staging));
        copy_(overlap(patch, true), inside);
        return patch;
      }
    }
    return inside;
  }

  /// What the patch and the image have in common, as a view of `x`, which is one of the two.
  [[nodiscard]] Tensor overlap(Tensor x, bool is_patch) const {
    for (size_t a = 0; a < whole_.size(); ++a) {
      if (is_cut(a)) {
        const Steps inside = steps_inside(start_[a], 1, windows_[a].size, whole_[a].size);
        const int64_t first = inside.first + (is_patch ? 0 : start_[a]);
        x = narrow(x, dim_of(a), inside.count > 0 ? first : 0, inside.count);
      }
    }
    return x;
  }

 private:
  static int64_t dim_of(size_t axis) { return static_cast<int64_t>(axis) - 3; }
  [[nodiscard]] bool is_cut(size_t axis) const { return windows_[axis].count < whole_[axis].count; }

  Windows whole_;
  Windows windows_;
  std::array<int64_t, 3> first_;
  /// Where the patch begins in the image.
  std::array<int64_t, 3> start_{};
};

/// Fills the task's features, or adds to its image or weight, which have the accumulator's dtype.
void convolve_boxes(const Convolution& task, const TileShape& shape, PatchEdges edges,
                    const ConvolveTile& convolve_tile) {
  const MemoryFormat layout = suggest_memory_format(task[image].spec(), task[features].spec());
  const Staging patches{task[image].dtype(), layout};
  const auto run = [&](const TilePlace& place) {
    Convolution tile = task;
    tile.windows = place.windows();
    tile[features] = place.features_in(task[features]);
    tile[image] = task.result == image ? place.new_patch(task[image], patches)
                                       : place.patch_of(task[image], patches);
    if (task.result == weight) {
      tile[weight] = Tensor::allocate(task[weight].spec().like(task[weight].dtype(), layout));
    }
    convolve_tile(tile);
    if (task.result == weight) {
      add_(task[weight], tile[weight]);
    } else if (task.result == image) {
      add_(place.overlap(task[image], false), place.overlap(tile[image], true));
    }
  };
  for (int64_t z = 0; z < task.windows[0].count; z += shape.counts[0]) {
    for (int64_t y = 0; y < task.windows[1].count; y += shape.counts[1]) {
      for (int64_t x = 0; x < task.windows[2].count; x += shape.counts[2]) {
        run(TilePlace(task.windows, {z, y, x}, shape, edges));
      }
    }
  }
}

/// Calls `add_to` with the task, whose result starts at zero and has the accumulator's dtype. It is
/// rounded once, after the bias is added.
template <class AddTo>
void accumulate_result(const Convolution& task, const AddTo& add_to) {
  const Tensor& out = task[task.result];
  const Staging staging{accumulation_dtype(out.dtype()),
                        suggest_memory_format(out.spec(), out.dim() - 2)};
  staging.output(out, [&](const Tensor& total) {
    Convolution wide = task;
    wide[task.result] = zero_(total);
    const Convolution with_bias = wide;
    wide.bias = {};
    add_to(wide);
    with_bias.add_bias();
  });
}

template <class Visit>
void for_each_sample_range(const Convolution& task, int64_t samples, const Visit& visit) {
  const int64_t batch = task[image].size(0);
  for (int64_t first = 0; first < batch; first += samples) {
    Convolution some = task;
    for (const Convolution::Part part : {image, features}) {
      some[part] = narrow(task[part], 0, first, std::min(samples, batch - first));
    }
    visit(some);
  }
}

}  // namespace

TileShape::TileShape(const Convolution& task)
    : samples(task[image].size(0)),
      counts{task.windows[0].count, task.windows[1].count, task.windows[2].count} {}

double TileShape::windows_per_sample() const {
  return static_cast<double>(counts[0] * counts[1] * counts[2]);
}

double TileShape::patch_per_sample(const Windows& windows) const {
  double elements = 1;
  for (size_t a = 0; a < windows.size(); ++a) {
    const WindowAxis& axis = windows[a];
    elements *= static_cast<double>(
        counts[a] == axis.count ? axis.size : ((counts[a] - 1) * axis.stride) + axis.reach());
  }
  return elements;
}

bool TileShape::halve(const std::array<int64_t, 3>& least) {
  // Rows are kept longer, since loops run along them.
  constexpr std::array<int64_t, 3> weights = {8, 8, 1};
  const auto urgency = [&](size_t a) { return counts[a] > least[a] ? counts[a] * weights[a] : 0; };
  const size_t axis = std::ranges::max({size_t{0}, size_t{1}, size_t{2}}, {}, urgency);
  if (urgency(axis) == 0) {
    return false;
  }
  counts[axis] = std::max(divide_up(counts[axis], 2), least[axis]);
  return true;
}

void convolve_in_tiles(const Convolution& task, const TileShape& shape, PatchEdges edges,
                       const ConvolveTile& convolve_tile) {
  const TileShape whole(task);
  const auto in_boxes = [&](const Convolution& some) {
    convolve_boxes(some, shape, edges, convolve_tile);
  };
  if (shape == whole) {
    convolve_tile(task);
  } else if (task.result == weight) {
    accumulate_result(task, [&](const Convolution& wide) {
      for_each_sample_range(wide, shape.samples, in_boxes);
    });
  } else if (shape.counts == whole.counts) {
    for_each_sample_range(task, shape.samples, convolve_tile);
  } else if (task.result == image) {
    for_each_sample_range(task, shape.samples,
                          [&](const Convolution& some) { accumulate_result(some, in_boxes); });
  } else {
    for_each_sample_range(task, shape.samples, in_boxes);
  }
}

}  // namespace strata::cpu
