#include "indexing/nonzero.h"

#include <strata/kernels/parallel.h>

#include <algorithm>
#include <cstring>
#include <numeric>

#include "support/elementwise.h"
#include "support/geometry.h"
#include "support/staging.h"

namespace strata::cpu {
namespace {

/// Short enough to be counted in 16 bits, of which a vector holds many.
constexpr int64_t chunk_length = 32768;

int64_t count_set(const uint8_t* flags, int64_t length) {
  uint16_t count = 0;
#pragma omp simd reduction(+ : count)
  for (int64_t i = 0; i < length; ++i) {
    count = static_cast<uint16_t>(count + (flags[i] != 0 ? 1 : 0));
  }
  return count;
}

/// Fills `out` with the positions in [begin, end) whose flag is set, for which it has just room.
void list_set(const uint8_t* flags, int64_t begin, int64_t end, std::span<int64_t> out) {
  constexpr int64_t group = sizeof(uint64_t);
  // A branch on each flag would be mispredicted, so every position is written, and kept if set.
  size_t found = 0;
  int64_t i = begin;
  for (; i + group <= end && found + group <= out.size(); i += group) {
    uint64_t any = 0;
    std::memcpy(&any, flags + i, group);
    if (any != 0) {
#pragma GCC unroll 8
      for (int64_t j = 0; j < group; ++j) {
        out[found] = i + j;
        found += flags[i + j] != 0 ? 1 : 0;
      }
    }
  }
  for (; found < out.size(); ++i) {
    out[found] = i;
    found += flags[i] != 0 ? 1 : 0;
  }
}

/// The row-major positions of the elements that are not zero.
Tensor flat_positions(const Tensor& self) {
  const Tensor mask = staged_contiguous<bool>(self);
  const auto* const flags = reinterpret_cast<const uint8_t*>(mask.borrowed_raw_data());
  const int64_t length = mask.numel();
  const int64_t chunks = (length + chunk_length - 1) / chunk_length;
  const auto start = [&](int64_t chunk) { return std::min(chunk * chunk_length, length); };

  Dims found_before(static_cast<size_t>(chunks) + 1, 0);
  parallel_for(chunks, 4, [&](int64_t begin, int64_t end) {
    for (int64_t c = begin; c < end; ++c) {
      found_before[c + 1] = count_set(flags + start(c), start(c + 1) - start(c));
    }
  });
  std::partial_sum(found_before.begin(), found_before.end(), found_before.begin());

  Tensor positions = Tensor::allocate({{found_before.back()}, DType::int64});
  parallel_for(chunks, 1,
               [&, out = positions.borrowed_data<int64_t>()](int64_t begin, int64_t end) {
                 for (int64_t c = begin; c < end; ++c) {
                   list_set(flags, start(c), start(c + 1),
                            {out + found_before[c], out + found_before[c + 1]});
                 }
               });
  return positions;
}

/// Calls `visit(i, row, column)` for each of the rising `positions` in the nest `axes`. `row`
/// stands on the outer axes, so that dividing is needed only where a whole row is skipped.
template <class Visit>
void locate(std::span<const int64_t> positions, std::span<const Axis> axes, const Visit& visit) {
  const int64_t length = axes[0].size;
  parallel_for(std::ssize(positions), elementwise_grain, [&](int64_t i, int64_t end) {
    while (i < end) {
      Odometer row(axes.subspan(1), positions[i] / length);
      for (int64_t start = positions[i] / length * length;
           i < end && positions[i] - start < 4 * length; start += length, row.advance()) {
        for (; i < end && positions[i] - start < length; ++i) {
          visit(i, row, positions[i] - start);
        }
      }
    }
  });
}

Axes axes_to_scan(const Tensor& self) {
  Axes axes;
  for (int64_t dim = self.dim() - 1; dim >= 0; --dim) {
    axes.push_back({.size = self.size(dim)});
  }
  return axes;
}

}  // namespace

Tensor nonzero(const Tensor& self) {
  const Tensor positions = flat_positions(self);
  const int64_t rank = self.dim();
  TensorSpec spec({positions.numel(), rank}, DType::int64);
  if (rank == 1) {
    return positions.make_view(spec);
  }
  Tensor result = Tensor::allocate(spec);
  if (rank > 1) {
    locate(positions.borrowed_span<int64_t>(), axes_to_scan(self),
           [rank, out = result.borrowed_data<int64_t>()](int64_t i, const Odometer& row,
                                                         int64_t column) {
             int64_t* const last = out + ((i + 1) * rank) - 1;
             *last = column;
             for (int64_t outer = 1; outer < rank; ++outer) {
               last[-outer] = row.index(static_cast<size_t>(outer - 1));
             }
           });
  }
  return result;
}

Tensor nonzero_offsets(const Tensor& mask, const Dims& strides) {
  Tensor offsets = flat_positions(mask);
  Axes axes = axes_to_scan(mask);
  int64_t row_major = 1;  // As the leader, it keeps the axes in their order.
  for (size_t a = 0; a < axes.size(); row_major *= axes[a++].size) {
    axes[a].strides = {row_major, strides[axes.size() - 1 - a]};
  }
  simplify(axes);
  const std::span<int64_t> out = offsets.borrowed_span<int64_t>();
  locate(out, axes,
         [out, step = axes[0].strides[1]](int64_t i, const Odometer& row, int64_t column) {
           out[i] = row.offsets()[1] + (column * step);
         });
  return offsets;
}

}  // namespace strata::cpu
