#pragma once

#include <strata/core/error.h>
#include <strata/core/tensor_map.h>
#include <strata/io/load_options.h>

#include <cstddef>
#include <span>
#include <string>
#include <vector>

#pragma GCC visibility push(default)

namespace strata {

/// Reads a safetensors, `.npz`, `.npy` or `torch.save` file, which it tells apart by content; or
/// all shards of a model, given their index or their folder. The array of a `.npy` file is named
/// "0". Throws IoError as the format's own function does.
[[nodiscard]] TensorMap load_tensors(const std::string& path, const LoadOptions& options = {});

/// The same for the bytes of such a file. The tensors are copies, so `bytes` need not outlive them.
[[nodiscard]] TensorMap load_tensors(std::span<const std::byte> bytes);

/// A value in a file that is neither a tensor nor a number.
struct LeftOut {
  friend bool operator==(const LeftOut&, const LeftOut&) = default;

  /// As a tensor in its place would be named. Empty for the file's outermost value.
  std::string name;
  /// Such as "str", "None" or "argparse.Namespace".
  std::string type;
};

struct TensorFile {
  TensorMap tensors;
  std::vector<LeftOut> left_out;
};

/// As `load_tensors`, and also lists what that leaves out.
[[nodiscard]] TensorFile load_tensor_file(const std::string& path, const LoadOptions& options = {});
[[nodiscard]] TensorFile load_tensor_file(std::span<const std::byte> bytes);

/// Writes the format that the extension names: `.safetensors`, `.npz`, or `.npy` for one tensor.
/// Throws IoError, and then leaves an existing file as it was.
void save_tensors(const std::string& path, const TensorMap& tensors);

}  // namespace strata

#pragma GCC visibility pop
