// Several matrices side by side, each in a lane of a vector. Include it after "simd/simd.h".
#if defined(STRATA_CPU_LANES_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef STRATA_CPU_LANES_INL_H
#undef STRATA_CPU_LANES_INL_H
#else
#define STRATA_CPU_LANES_INL_H
#endif

#include <hwy/highway.h>

#include <algorithm>
#include <array>
#include <utility>

#include "linalg/matrices.h"

HWY_BEFORE_NAMESPACE();
namespace strata::cpu::linalg::HWY_NAMESPACE {

/// One element of each of `count` matrices is a `Value`. A complex number fills a vector alone.
template <class T>
struct Lanes {
  using Value = T;
  using Real = RealOf<T>;
  static constexpr int count = 1;
};

// Wider vectors would gain little, since most of the time then goes into filling the lanes. These
// are the compiler's own, whose operators are those of a complex number, so one loop serves both.
inline constexpr int vector_bytes = HWY_MAX_BYTES >= 32 ? 32 : 16;

template <>
struct Lanes<float> {
  using Value = float __attribute__((vector_size(vector_bytes)));
  using Real = Value;
  static constexpr int count = vector_bytes / sizeof(float);
};

template <>
struct Lanes<double> {
  using Value = double __attribute__((vector_size(vector_bytes)));
  using Real = Value;
  static constexpr int count = vector_bytes / sizeof(double);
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
    const std::optional<int64_t> step = all.even_step();
    T* const first = all.at<T>(0);
    for (int lane = 0; lane < Lanes<T>::count; ++lane) {
      starts_[lane] = step ? first + (group.index(lane) * *step) : all.at<T>(group.index(lane));
    }
  }

  [[nodiscard]] Value load(int row, int column) const {
    return gathered((row * row_stride_) + (column * column_stride_),
                    std::make_index_sequence<Lanes<T>::count>());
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
  template <size_t... Lane>
  [[nodiscard]] Value gathered(int64_t at, std::index_sequence<Lane...> /*lanes*/) const {
    return Value{starts_[Lane][at]...};
  }

  std::array<T*, Lanes<T>::count> starts_;
  int64_t row_stride_;
  int64_t column_stride_;
};

}  // namespace strata::cpu::linalg::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
