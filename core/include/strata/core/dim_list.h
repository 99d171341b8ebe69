#pragma once

#include <strata/core/shape.h>

#include <concepts>
#include <cstdint>
#include <initializer_list>
#include <utility>

#pragma GCC visibility push(default)

namespace strata {

/// The dimensions to reduce: `1`, `{0, -1}` or a `Dims`. An empty list stands for all of them.
struct DimList {
  DimList() = default;
  // NOLINTBEGIN(google-explicit-constructor): a call names its dimensions as plain numbers.
  template <std::integral T>
    requires(!std::same_as<T, bool>)
  DimList(T dim) : dims{static_cast<int64_t>(dim)} {}
  DimList(std::initializer_list<int64_t> list) : dims(list) {}
  DimList(Dims list) : dims(std::move(list)) {}
  template <class Range>
    requires(std::is_class_v<Range> && !std::same_as<Range, Dims> &&
             std::convertible_to<const Range&, Dims>)
  DimList(const Range& list) : dims(list) {}
  // NOLINTEND(google-explicit-constructor)

  Dims dims;
};

}  // namespace strata

#pragma GCC visibility pop
