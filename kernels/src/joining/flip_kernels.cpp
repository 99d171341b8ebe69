
#include <strata/kernels/parallel.h>

#include <algorithm>
#include <span>

#include "register.h"
#include "support/geometry.h"
#include "support/transfer.h"

namespace strata::cpu {
namespace {

/// Walks `self` backward along the flipped dimensions, which no tensor's own strides can do.
void flip_cpu(const Tensor& self, const Dims& dims, Tensor& out) {
  if (out.numel() == 0) {
    return;
  }
  const int64_t bytes = element_size(self.dtype());
  const Dims flipped = wrap_dims(dims, self.dim(), "dims");
  std::byte* from = self.borrowed_raw_data();
  Axes axes;
  for (int64_t d = 0; d < self.dim(); ++d) {
    Axis& axis =
        axes.emplace_back(self.size(d), Offsets{out.stride(d) * bytes, self.stride(d) * bytes});
    if (std::ranges::find(flipped, d) != flipped.end()) {
      from += (axis.size - 1) * axis.strides[1];
      axis.strides[1] = -axis.strides[1];
    }
  }
  simplify(axes);
  axes.resize(std::max<size_t>(axes.size(), 2));
  const Axis columns = axes[0];
  const Axis rows = axes[1];
  const std::span<const Axis> outer = std::span(axes).subspan(1);
  parallel_for(
      count_positions(outer), 1 + ((1 << 16) / columns.size), [&](int64_t begin, int64_t end) {
        for (int64_t count = 0; begin < end; begin += count) {
          const Odometer place(outer, begin);
          count = std::min(rows.size - place.index(0), end - begin);
          copy_tile(
              {out.borrowed_raw_data() + place.offsets()[0], rows.strides[0], columns.strides[0]},
              {from + place.offsets()[1], rows.strides[1], columns.strides[1]},
              {count, columns.size}, bytes);
        }
      });
}

}  // namespace

void register_flip_kernel(Library& lib) { lib.extend("flip").kernel(Key::cpu, flip_cpu); }

}  // namespace strata::cpu
