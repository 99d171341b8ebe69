#pragma once

#include <strata/core/tensor.h>

#pragma GCC visibility push(default)

// Defined in <dlpack/dlpack.h>, which only those who look inside need to include.
struct DLManagedTensor;
struct DLManagedTensorVersioned;

// Exchange with other libraries, without copying. Both sides see each other's writes, but autograd
// notices only Strata's.
namespace strata {

/// Lends the elements of a CPU tensor, without its history. The receiver must call the result's
/// `deleter` once; until then the memory lives, whatever becomes of `tensor`. So that it also stays
/// in place, the storage can never grow again. Throws ValueError for another device.
[[nodiscard]] DLManagedTensor* to_dlpack(const Tensor& tensor);

/// The same in the form of DLPack 1.0.
[[nodiscard]] DLManagedTensorVersioned* to_dlpack_versioned(const Tensor& tensor);

/// A tensor over another library's host memory, which calls `managed->deleter` once its last view
/// is gone. Throws TypeError for a dtype that Strata lacks, and ValueError for another device, a
/// negative stride, or misaligned or read-only data; `managed` is then still the caller's.
[[nodiscard]] Tensor from_dlpack(DLManagedTensor* managed);
[[nodiscard]] Tensor from_dlpack(DLManagedTensorVersioned* managed);

}  // namespace strata

#pragma GCC visibility pop
