#include "indexing/embedding.h"

#include <strata/kernels/factories.h>
#include <strata/kernels/indexing.h>
#include <strata/kernels/parallel.h>

#include <algorithm>
#include <cmath>
#include <vector>

#include "support/elementwise.h"
#include "support/staging.h"

namespace strata::cpu {
namespace {

Tensor positions_below(int64_t size, const Tensor& index, std::string_view name) {
  Tensor positions = staged_contiguous<int64_t>(index);
  for (const int64_t position : positions.borrowed_span<int64_t>()) {
    if (position < 0 || position >= size) {
      throw IndexError("argument '{}' holds {}, but there are {} rows", name, position, size);
    }
  }
  return positions;
}

/// Calls `visit(i, row, elements, start)` for each of `indices`, with its row, the elements of
/// that, and the offset of its bag in `out`. Each thread has bags of its own, which it fills in
/// order.
template <class T, class Visit>
void visit_members(const Tensor& weight, const Tensor& indices, const Tensor& bags,
                   const Tensor& out, const Visit& visit) {
  const Tensor rows = positions_below(weight.size(0), indices, "indices");
  const Tensor targets = positions_below(out.size(0), bags, "bags");
  const int64_t count = rows.numel();
  const int64_t width = out.size(1);
  if (count == 0 || width == 0) {
    return;
  }
  // A table that is of no use as it lies may be far larger than the part that is looked up.
  const bool is_direct = weight.dtype() == dtype_of<T> && weight.stride(1) == 1;
  const Tensor table = is_direct ? weight : staged_contiguous<T>(index_select(weight, 0, rows));
  const int64_t per_bag = 1 + (count / out.size(0) * width);
  parallel_for(out.size(0), 1 + (elementwise_grain / per_bag), [&](int64_t begin, int64_t end) {
    const int64_t* const row = rows.borrowed_data<int64_t>();
    const int64_t* const bag = targets.borrowed_data<int64_t>();
    const T* const first = table.borrowed_data<T>();
    const int64_t stride = table.stride(0);
    for (int64_t i = 0; i < count; ++i) {
      if (bag[i] >= begin && bag[i] < end) {
        visit(i, row[i], first + ((is_direct ? row[i] : i) * stride), bag[i] * width);
      }
    }
  });
}

}  // namespace

void bag_numbers(const Tensor& offsets, const Tensor& out) {
  const int64_t bags = offsets.size(-1);
  const int64_t count = out.size(-1);
  const Tensor all_starts = staged_contiguous<int64_t>(offsets);
  if (bags == 0) {
    zero_(out);
  }
  for (int64_t row = 0; row * bags < offsets.numel(); ++row) {
    const int64_t* const starts = all_starts.borrowed_data<int64_t>() + (row * bags);
    int64_t* const numbers = out.borrowed_data<int64_t>() + (row * count);
    for (int64_t bag = 0; bag < bags; ++bag) {
      if (bag == 0 ? starts[0] != 0 : starts[bag] < starts[bag - 1] || starts[bag] > count) {
        throw IndexError(
            "element {} of argument 'offsets' is {}, but they must rise from 0 to at most {}, the "
            "number of indices",
            bag, starts[bag], count);
      }
      if (bag > 0) {
        std::fill(numbers + starts[bag - 1], numbers + starts[bag], bag - 1);
      }
    }
    std::fill(numbers + starts[bags - 1], numbers + count, bags - 1);
  }
}

void bag_sum(const Tensor& weight, const Tensor& indices, const Tensor& bags, const Tensor& factors,
             const Tensor& out) {
  visit_floating_accumulator(out.dtype(), [&]<class T>(std::type_identity<T>) {
    const Tensor scales = factors.defined() ? staged_contiguous<T>(factors) : Tensor();
    fill_staged<T>(out, [&](const Tensor& stage) {
      const auto add = [scale = scales.defined() ? scales.borrowed_data<T>() : nullptr,
                        totals = zero_(stage).template borrowed_data<T>(), width = out.size(1)](
                           int64_t i, int64_t /*row*/, const T* elements, int64_t start) {
        const T factor = scale != nullptr ? scale[i] : 1;
#pragma omp simd
        for (int64_t j = 0; j < width; ++j) {
          totals[start + j] += factor * elements[j];
        }
      };
      visit_members<T>(weight, indices, bags, out, add);
    });
  });
}

void bag_argmax(const Tensor& weight, const Tensor& indices, const Tensor& bags,
                const Tensor& out) {
  visit_floating_accumulator(weight.dtype(), [&]<class T>(std::type_identity<T>) {
    const Tensor maxima = zeros(out.sym_sizes(), dtype_of<T>);
    const auto compare = [best = maxima.borrowed_data<T>(),
                          chosen = fill_(out, -1).borrowed_data<int64_t>(), width = out.size(1)](
                             int64_t /*i*/, int64_t row, const T* elements, int64_t start) {
      const bool is_first = chosen[start] < 0;
      for (int64_t j = 0; j < width; ++j) {
        const T held = best[start + j];
        const bool wins = is_first || (!(elements[j] <= held) && !std::isnan(held));
        best[start + j] = wins ? elements[j] : held;
        chosen[start + j] = wins ? row : chosen[start + j];
      }
    };
    visit_members<T>(weight, indices, bags, out, compare);
  });
}

}  // namespace strata::cpu
