#pragma once

#include <strata/core/shape.h>

#include <concepts>
#include <cstdint>
#include <initializer_list>
#include <utility>

#pragma GCC visibility push(default)

namespace strata::nn {

/// A layer's kernel size, stride or the like: `{3, 5}` for each dimension, or `3` for them all.
struct Sizes {
  Sizes() = default;
  // NOLINTBEGIN(google-explicit-constructor): a caller writes plain numbers.
  template <std::integral T>
    requires(!std::same_as<T, bool>)
  Sizes(T size) : values{static_cast<int64_t>(size)} {}
  Sizes(std::initializer_list<int64_t> list) : values(list) {}
  Sizes(Dims list) : values(std::move(list)) {}
  // NOLINTEND(google-explicit-constructor)

  Dims values;
};

}  // namespace strata::nn

#pragma GCC visibility pop
