#pragma once

#include <strata/core/error.h>
#include <strata/core/tensor_map.h>
#include <strata/io/load_options.h>

#include <cstddef>
#include <span>
#include <string>

#pragma GCC visibility push(default)

namespace strata {

/// Reads a safetensors, `.npz`, `.npy` or `torch.save` file, which it tells apart by content. The
/// array of a `.npy` file is named "0". Throws IoError as the format's own function does.
[[nodiscard]] TensorMap load_tensors(const std::string& path, const LoadOptions& options = {});

/// The same for the bytes of such a file. The tensors are copies, so `bytes` need not outlive them.
[[nodiscard]] TensorMap load_tensors(std::span<const std::byte> bytes);

/// Writes the format that the extension names: `.safetensors`, `.npz`, or `.npy` for one tensor.
/// Throws IoError, and then leaves an existing file as it was.
void save_tensors(const std::string& path, const TensorMap& tensors);

}  // namespace strata

#pragma GCC visibility pop
