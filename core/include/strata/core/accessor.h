#pragma once

#include <array>
#include <cassert>
#include <concepts>
#include <cstddef>
#include <cstdint>

#pragma GCC visibility push(default)

namespace strata {

/// Indexes the elements of a tensor of rank `N` as fast as a pointer does, whatever its strides.
/// Like a span, it owns nothing, and checks bounds only where `assert` is on.
///
///     auto m = x.accessor<float, 2>();
///     m(i, j) = m[j][i];
template <class T, size_t N>
class Accessor {
 public:
  Accessor(T* data, std::array<int64_t, N> sizes, std::array<int64_t, N> strides)
      : data_(data), sizes_(sizes), strides_(strides) {}

  [[nodiscard]] int64_t size(size_t dim) const { return sizes_[dim]; }
  [[nodiscard]] int64_t stride(size_t dim) const { return strides_[dim]; }
  [[nodiscard]] T* data() const { return data_; }

  template <std::integral... Index>
    requires(sizeof...(Index) == N)
  T& operator()(Index... index) const {
    [[maybe_unused]] size_t dim = 0;
    int64_t offset = 0;
    ((offset += step(dim++, static_cast<int64_t>(index))), ...);
    return data_[offset];
  }

  /// An element for rank 1, otherwise an accessor of one rank less.
  decltype(auto) operator[](int64_t index) const
    requires(N > 0)
  {
    if constexpr (N == 1) {
      return (*this)(index);
    } else {
      return Accessor<T, N - 1>(data_ + step(0, index), tail(sizes_), tail(strides_));
    }
  }

 private:
  [[nodiscard]] int64_t step(size_t dim, int64_t index) const {
    assert(index >= 0 && index < sizes_[dim]);
    return index * strides_[dim];
  }

  static auto tail(const std::array<int64_t, N>& values) {
    std::array<int64_t, N - 1> rest{};
    for (size_t i = 1; i < N; ++i) {
      rest[i - 1] = values[i];
    }
    return rest;
  }

  T* data_;
  std::array<int64_t, N> sizes_;
  std::array<int64_t, N> strides_;
};

}  // namespace strata

#pragma GCC visibility pop
