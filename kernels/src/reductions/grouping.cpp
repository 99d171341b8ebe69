// Finding which slices belong together: equal rows, and segments.
#include <strata/kernels/parallel.h>

#include <algorithm>
#include <cmath>
#include <numeric>
#include <span>

#include "special/registration.h"
#include "support/staging.h"

namespace strata::cpu {
namespace {

/// As in `sort`, NaN is above all, and equal rows keep their order.
template <class T>
void order_rows(const T* rows, int64_t width, std::span<int64_t> order) {
  std::iota(order.begin(), order.end(), 0);
  std::sort(order.begin(), order.end(), [=](int64_t first, int64_t second) {
    for (int64_t i = 0; i < width; ++i) {
      const T a = rows[(first * width) + i];
      const T b = rows[(second * width) + i];
      if (a != b && !(std::isnan(a) && std::isnan(b))) {
        return a < b || std::isnan(b);
      }
    }
    return first < second;
  });
}

void row_order_cpu(const Tensor& self, Tensor& out) {
  if (out.numel() == 0) {
    return;
  }
  const int64_t count = self.size(-2);
  const int64_t width = self.size(-1);
  visit_accumulator(self.dtype(), [&]<class T>(std::type_identity<T>) {
    const Tensor rows = staged_contiguous<T>(self);
    parallel_for(out.numel() / count, 1 + (1024 / count), [&](int64_t begin, int64_t end) {
      for (int64_t i = begin; i < end; ++i) {
        order_rows(rows.borrowed_data<T>() + (i * count * width), width,
                   {out.borrowed_data<int64_t>() + (i * count), static_cast<size_t>(count)});
      }
    });
  });
}

void number_by_offsets(std::span<const int64_t> offsets, std::span<int64_t> numbers) {
  for (size_t i = 0; i < offsets.size(); ++i) {
    const int64_t start = i > 0 ? offsets[i - 1] : 0;
    if (offsets[i] < start || offsets[i] > std::ssize(numbers)) {
      throw ValueError("argument 'offsets' holds {} after {}, but must rise from 0 to at most {}",
                       offsets[i], start, numbers.size());
    }
    if (i > 0) {
      std::ranges::fill(numbers.subspan(start, offsets[i] - start), i - 1);
    }
  }
}

void number_by_lengths(std::span<const int64_t> lengths, std::span<int64_t> numbers, bool partial) {
  std::span<int64_t> rest = numbers;
  for (int64_t segment = 0; const int64_t length : lengths) {
    if (length < 0) {
      throw ValueError("argument 'lengths' holds {}, but may hold no negative length", length);
    }
    if (length > std::ssize(rest)) {
      throw ValueError(
          "argument 'lengths' adds up to more than {}, the size of 'data' along 'axis'",
          numbers.size());
    }
    std::ranges::fill(rest.first(length), segment++);
    rest = rest.subspan(length);
  }
  if (!rest.empty() && !partial) {
    throw ValueError("argument 'lengths' adds up to {}, but 'data' has size {} along 'axis'",
                     numbers.size() - rest.size(), numbers.size());
  }
}

void segment_numbers_cpu(const Tensor& bounds, int64_t size, bool are_offsets, bool partial,
                         Tensor& out) {
  const Tensor given = staged_contiguous<int64_t>(bounds);
  const int64_t listed = bounds.size(-1);
  const int64_t rows =
      listed > 0 ? bounds.numel() / listed : out.numel() / std::max<int64_t>(size, 1);
  for (int64_t row = 0; row < rows; ++row) {
    const std::span list(given.borrowed_data<int64_t>() + (row * listed),
                         static_cast<size_t>(listed));
    const std::span numbers(out.borrowed_data<int64_t>() + (row * size), static_cast<size_t>(size));
    std::ranges::fill(numbers, listed - (are_offsets ? 1 : 0));
    if (are_offsets) {
      number_by_offsets(list, numbers);
    } else {
      number_by_lengths(list, numbers, partial);
    }
  }
}

}  // namespace

void register_grouping_kernels(Library& lib) {
  lib.extend("strata::row_order").kernel(Key::cpu, row_order_cpu);
  lib.extend("strata::segment_numbers").kernel(Key::cpu, segment_numbers_cpu);
}

}  // namespace strata::cpu
