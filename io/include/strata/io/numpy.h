#pragma once

#include <strata/core/error.h>
#include <strata/core/tensor_map.h>
#include <strata/io/load_options.h>

#include <string>

#pragma GCC visibility push(default)

namespace strata {

/// The array in a `.npy` file, as a contiguous tensor whatever the file's order and byte order.
/// uint16 loads as int32, and uint32 and uint64 as int64. Throws IoError if the file is missing,
/// truncated or inconsistent, or holds another dtype that Strata lacks.
[[nodiscard]] Tensor load_npy(const std::string& path, const LoadOptions& options = {});

/// The arrays in a `.npz` file, compressed or not, under the names that NumPy shows. Strings and
/// dates are left out, and arrays of objects are read as `load_torch_weights` reads containers.
[[nodiscard]] TensorMap load_npz(const std::string& path, const LoadOptions& options = {});

struct NpzOptions {
  /// As `numpy.savez_compressed`.
  bool compress = false;
};

// These write to `path` as it is, adding no extension. They throw IoError, also for bfloat16, which
// NumPy lacks, and then leave an existing file as it was.

void save_npy(const std::string& path, const Tensor& tensor);
void save_npz(const std::string& path, const TensorMap& tensors, const NpzOptions& options = {});

}  // namespace strata

#pragma GCC visibility pop
