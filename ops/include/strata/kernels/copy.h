#pragma once

#include <strata/core/tensor.h>

#include <optional>

#pragma GCC visibility push(default)

// Copies, casts and fills. Elements are converted as by `convert_element`.
namespace strata {

/// Writes `src`, broadcast and cast, to `self` and returns `self`. The two may overlap in any way.
/// Throws ShapeError if the elements of `self` overlap each other.
Tensor copy_(const Tensor& self, const Tensor& src);

/// With `non_blocking`, a copy between the host and a device is only enqueued on the device's
/// current stream. Synchronize before you read a pinned `self`, or write to a pinned `src`. A `src`
/// that is not pinned has been read on return, and a `self` on CPU that is not pinned has been
/// written. In a graph, in control flow, and under a transform or a mode, the copy always blocks.
Tensor copy_(const Tensor& self, const Tensor& src, bool non_blocking);

/// What `copy_` would leave in `self`, as a new tensor.
[[nodiscard]] Tensor copy(const Tensor& self, const Tensor& src);

/// A dense copy. `preserve` keeps the order in which the dimensions lie in memory.
[[nodiscard]] Tensor clone(const Tensor& self, MemoryFormat memory_format = MemoryFormat::preserve);

/// `self` itself if it is laid out in `memory_format`, and otherwise a copy that is.
[[nodiscard]] Tensor contiguous(const Tensor& self,
                                MemoryFormat memory_format = MemoryFormat::contiguous);

/// `self` itself if it has that dtype or is on that device, and otherwise a converted copy.
[[nodiscard]] Tensor to(const Tensor& self, DType dtype);
[[nodiscard]] Tensor to(const Tensor& self, Device device);
[[nodiscard]] Tensor to(const Tensor& self, Device device, DType dtype);
/// What `options` leaves out stays as it is: `to(x, other.options())`.
[[nodiscard]] Tensor to(const Tensor& self, const TensorOptions& options);

/// See `copy_`. A result on CPU is pinned, and must not be read before its stream is synchronized.
[[nodiscard]] Tensor to(const Tensor& self, Device device, bool non_blocking);

/// A copy of a CPU tensor in memory that is pinned for `device`, by default for the backend that
/// was registered last. It is `self` if that is pinned already or there is no such backend. Under
/// fakes, tracing and transforms the copy is not pinned.
[[nodiscard]] Tensor pin_memory(const Tensor& self, std::optional<Device> device = std::nullopt);

/// `to` the device and dtype of `other`.
[[nodiscard]] Tensor type_as(const Tensor& self, const Tensor& other);

/// `to`, but always a copy: ATen's `_to_copy`. What is left out stays as in `self`.
[[nodiscard]] Tensor to_copy(const Tensor& self, std::optional<DType> dtype,
                             std::optional<Device> device = std::nullopt,
                             std::optional<MemoryFormat> memory_format = std::nullopt);

/// Sets every element to `value`, a number or a 0-dim tensor, and returns `self`. Throws ValueError
/// for a number that the dtype has no room for.
Tensor fill_(const Tensor& self, const Scalar& value);
Tensor fill_(const Tensor& self, const Tensor& value);
Tensor zero_(const Tensor& self);

/// What `fill_` or `zero_` would leave in `self`, as a new tensor.
[[nodiscard]] Tensor fill(const Tensor& self, const Scalar& value);
[[nodiscard]] Tensor fill(const Tensor& self, const Tensor& value);
[[nodiscard]] Tensor zero(const Tensor& self);

}  // namespace strata

#pragma GCC visibility pop
