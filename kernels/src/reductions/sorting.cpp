#include "reductions/sorting.h"

#include <hwy/contrib/sort/vqsort.h>
#include <strata/kernels/parallel.h>
#include <strata/kernels/views.h>

#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>
#include <span>
#include <utility>

#include "support/elementwise.h"
#include "support/scratch_vector.h"
#include "support/staging.h"

// Each element becomes an unsigned key, with its position in the bits below. Sorting these records
// as plain integers is then stable, brings the positions along, and suits a vectorised quicksort.
namespace strata::cpu {
namespace {

template <class T>
using KeyOf = std::conditional_t<sizeof(T) == 4, uint32_t, uint64_t>;

/// Keys compare as the elements do, with NaN above all and the two zeros equal.
template <class T>
KeyOf<T> key_of(T value) {
  using Bits = KeyOf<T>;
  constexpr int top = std::numeric_limits<Bits>::digits - 1;
  constexpr Bits sign = Bits{1} << top;
  if constexpr (std::is_floating_point_v<T>) {
    const auto bits = std::bit_cast<Bits>(value + T{0});  // -0 + 0 is +0.
    const Bits if_negative = Bits{0} - (bits >> top);
    const Bits if_nan = Bits{0} - Bits{std::isnan(value)};
    return (bits ^ (if_negative | sign)) | if_nan;
  } else {
    return static_cast<Bits>(value) ^ sign;
  }
}

/// Orders one row after another, all of one length.
template <class Key>
class RowSorter {
 public:
  explicit RowSorter(int64_t length)
      : keys_(length),
        records_(length),
        position_bits_(std::bit_width(static_cast<uint64_t>(length))) {}

  /// Finds the first `count` positions of the row whose keys `key_at` gives.
  template <class KeyAt>
  void sort(int64_t count, KeyAt key_at) {
    const int64_t length = std::ssize(keys_);
#pragma omp simd
    for (int64_t i = 0; i < length; ++i) {
      keys_[i] = key_at(i);
      records_[i] = i;
    }
    if (count <= length / 128) {  // A small heap turns most elements away at one look.
      std::ranges::partial_sort(records_, records_.begin() + count, {},
                                [&](uint64_t i) { return std::pair(keys_[i], i); });
    } else {
      sort_by_key(records_);
    }
  }

  [[nodiscard]] int64_t position(int64_t rank) const { return position_in(records_[rank]); }

 private:
  [[nodiscard]] int64_t position_in(uint64_t record) const {
    return static_cast<int64_t>(record & ((uint64_t{1} << position_bits_) - 1));
  }

  /// Keys that differ in more bits than a record has room for are ordered by the leading ones, and
  /// those that then tie are sorted again.
  void sort_by_key(std::span<uint64_t> records) const {
    const int bits = position_bits_;
    const auto key_in = [&](uint64_t record) { return keys_[position_in(record)]; };
    Key lowest = 0;
    Key highest = ~Key{0};
    if (std::numeric_limits<Key>::digits + bits > 64) {
      const auto [low, high] = std::ranges::minmax(records, {}, key_in);
      lowest = key_in(low);
      highest = key_in(high);
    }
    const int dropped = std::max(static_cast<int>(std::bit_width(highest - lowest)) + bits - 64, 0);
    for (uint64_t& record : records) {
      record = (uint64_t{key_in(record) - lowest} >> dropped << bits) | position_in(record);
    }
    if (records.size() <= 32) {  // Highway seeds each sort by a system call.
      std::ranges::sort(records);
    } else {
      sorter_(records.data(), records.size(), hwy::SortAscending());
    }
    for (auto first = records.begin(); dropped > 0 && first != records.end();) {
      const auto last = std::find_if(first + 1, records.end(), [&](uint64_t record) {
        return (record ^ *first) >> bits != 0;
      });
      if (last - first > 1) {
        sort_by_key({first, last});
      }
      first = last;
    }
  }

  ScratchVector<Key> keys_;
  ScratchVector<uint64_t> records_;
  int position_bits_;
  hwy::Sorter sorter_;
};

/// `rows` and both results are contiguous.
template <class T>
void sort_rows(const Tensor& rows, bool descending, const Tensor& values, const Tensor& indices) {
  const int64_t length = rows.size(-1);
  const int64_t count = values.size(-1);
  const KeyOf<T> flip = descending ? ~KeyOf<T>{0} : 0;
  const auto sort_some = [&, length, count, flip](int64_t begin, int64_t end) {
    RowSorter<KeyOf<T>> sorter(length);
    for (int64_t row = begin; row < end; ++row) {
      const T* const from = rows.borrowed_data<T>() + (row * length);
      sorter.sort(count, [=](int64_t i) { return key_of(from[i]) ^ flip; });
      T* const value = values.borrowed_data<T>() + (row * count);
      int64_t* const index = indices.borrowed_data<int64_t>() + (row * count);
      for (int64_t i = 0; i < count; ++i) {
        index[i] = sorter.position(i);
        value[i] = from[index[i]];
      }
    }
  };
  parallel_for(rows.numel() / length, 1 + (elementwise_grain / 4 / length), sort_some);
}

Tensor with_dim_last(const Tensor& x, int64_t dim) {
  return x.dim() == 0 ? unsqueeze(x, 0) : movedim(x, dim, -1);
}

template <class T>
void sort_as(const Tensor& rows, bool descending, const Tensor& values, const Tensor& indices) {
  const auto stage = [](const Tensor& out, DType dtype) {
    const bool is_direct = out.dtype() == dtype && out.is_contiguous();
    return is_direct ? out : Tensor::allocate({out.sym_sizes(), dtype});
  };
  const Tensor value_rows = stage(values, dtype_of<T>);
  const Tensor index_rows = stage(indices, DType::int64);
  sort_rows<T>(staged_contiguous<T>(rows), descending, value_rows, index_rows);
  if (!value_rows.is_same(values)) {
    copy_(values, value_rows);
  }
  if (!index_rows.is_same(indices)) {
    copy_(indices, index_rows);
  }
}

/// How many of the elements come before `value`, found without a branch to mispredict.
template <class T>
int64_t count_before(const T* sequence, int64_t length, T value, bool right) {
  const auto comes_before = [key = key_of(value), right](T element) {
    return right ? key_of(element) <= key : key_of(element) < key;
  };
  int64_t first = 0;
  for (; length > 1; length -= length / 2) {
    first += (length / 2) * int64_t{comes_before(sequence[first + (length / 2) - 1])};
  }
  return first + int64_t{length == 1 && comes_before(sequence[first])};
}

}  // namespace

void sort(const Tensor& self, int64_t dim, bool descending, const Tensor& values,
          const Tensor& indices) {
  if (values.numel() == 0) {
    return;
  }
  const Tensor rows = with_dim_last(self, dim);
  const bool is_narrow = element_size(self.dtype()) <= 4;
  const auto sort_floats = is_narrow ? sort_as<float> : sort_as<double>;
  const auto sort_integers = is_narrow ? sort_as<int32_t> : sort_as<int64_t>;
  (is_floating(self.dtype()) ? sort_floats : sort_integers)(
      rows, descending, with_dim_last(values, dim), with_dim_last(indices, dim));
}

void searchsorted(const Tensor& sequence, const Tensor& values, bool right, const Tensor& out) {
  if (out.numel() == 0) {
    return;
  }
  const int64_t length = sequence.size(-1);
  const int64_t per_row = sequence.dim() == 1 ? values.numel() : values.size(-1);
  visit_accumulator(values.dtype(), [&]<class T>(std::type_identity<T>) {
    const Tensor rows = staged_contiguous<T>(sequence);
    const Tensor sought = staged_contiguous<T>(values);
    fill_staged<int64_t>(out, [&](const Tensor& stage) {
      parallel_for(out.numel(), elementwise_grain / 16, [&](int64_t begin, int64_t end) {
        const T* const from = sought.borrowed_data<T>();
        auto* const to = stage.borrowed_data<int64_t>();
        for (int64_t row = begin / per_row; begin < end; ++row) {
          const T* const elements = rows.borrowed_data<T>() + (row * length);
          for (const int64_t stop = std::min(end, (row + 1) * per_row); begin < stop; ++begin) {
            to[begin] = count_before(elements, length, from[begin], right);
          }
        }
      });
    });
  });
}

}  // namespace strata::cpu
