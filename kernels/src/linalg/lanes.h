#pragma once

#include <algorithm>
#include <array>
#include <utility>

#include "linalg/matrices.h"

// Several matrices side by side, each in a lane of a vector.
namespace strata::cpu::linalg {

/// One element of each of `count` matrices is a `Value`. A complex number fills a vector alone.
template <class T>
struct Lanes {
  using Value = T;
  using Real = RealOf<T>;
  static constexpr int count = 1;
};

// Every processor has vectors of 16 bytes. Wider ones would gain little, since most of the time
// goes into filling the lanes.
template <>
struct Lanes<float> {
  using Value = float __attribute__((vector_size(16)));
  using Real = Value;
  static constexpr int count = 4;
};

template <>
struct Lanes<double> {
  using Value = double __attribute__((vector_size(16)));
  using Real = Value;
  static constexpr int count = 2;
};

/// Up to one matrix for each lane, from number `first` on. Spare lanes repeat the last.
struct Group {
  [[nodiscard]] int64_t index(int lane) const { return std::min(first + lane, last); }

  int64_t first;
  int64_t last;
};

template <class T>
class LaneMatrices {
 public:
  using Value = Lanes<T>::Value;

  LaneMatrices(const Matrices& all, const Group& group)
      : row_stride_(all.row_stride), column_stride_(all.column_stride) {
    for (int lane = 0; lane < Lanes<T>::count; ++lane) {
      starts_[lane] = all.at<T>(group.index(lane));
    }
  }

  [[nodiscard]] Value load(int row, int column) const {
    const int64_t at = (row * row_stride_) + (column * column_stride_);
    return [&]<size_t... Lane>(std::index_sequence<Lane...>) {
      return Value{starts_[Lane][at]...};
    }(std::make_index_sequence<Lanes<T>::count>());
  }

  void store(int row, int column, Value value) const {
    const int64_t at = (row * row_stride_) + (column * column_stride_);
    if constexpr (is_complex_number<T>) {
      starts_[0][at] = value;
    } else {
      for (int lane = 0; lane < Lanes<T>::count; ++lane) {
        starts_[lane][at] = value[lane];
      }
    }
  }

  [[nodiscard]] const auto& starts() const { return starts_; }

 private:
  std::array<T*, Lanes<T>::count> starts_;
  int64_t row_stride_;
  int64_t column_stride_;
};

}  // namespace strata::cpu::linalg
