#pragma once

#include <strata/core/tensor.h>

#include <cstdint>

#pragma GCC visibility push(default)

// How Strata reads memory that may be a device's. The bytes come through the backend's `copy_`, as
// one contiguous block of uint8, after the work that is queued on the current stream. No mode sees
// the copy.
namespace strata::detail {

/// A new CPU storage that holds the bytes of `storage` from `begin` up to `end`.
[[nodiscard]] Storage copy_to_host(const Storage& storage, int64_t begin, int64_t end);

/// A tensor whose elements the host may read: `tensor` itself if it is on the CPU or has no data,
/// and otherwise a copy with the same strides.
[[nodiscard]] Tensor readable_on_host(const Tensor& tensor);

}  // namespace strata::detail

#pragma GCC visibility pop
