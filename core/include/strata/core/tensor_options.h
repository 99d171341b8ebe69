#pragma once

#include <strata/core/device.h>
#include <strata/core/dtype.h>

#include <optional>

#pragma GCC visibility push(default)

namespace strata {

/// What a factory makes: `zeros({2, 3}, DType::int64)`, `zeros({2, 3}, {DType::int64, device})`.
struct TensorOptions {
  // NOLINTBEGIN(google-explicit-constructor)
  TensorOptions() = default;
  TensorOptions(DType type) : dtype(type) {}
  TensorOptions(Device place) : device(place) {}
  TensorOptions(std::optional<DType> type, std::optional<Device> place)
      : dtype(type), device(place) {}
  // NOLINTEND(google-explicit-constructor)

  std::optional<DType> dtype;
  std::optional<Device> device;
};

}  // namespace strata

#pragma GCC visibility pop
