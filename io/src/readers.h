#pragma once

#include <strata/io/detail/zip.h>
#include <strata/io/tensor_files.h>

#include <string_view>

// Each format's reader, for a file that is already open. They throw the cause alone.
namespace strata::detail {

/// The name of a tensor that a file holds on its own.
inline constexpr const char* sole_tensor_name = "0";

/// Any of the formats below, by content.
[[nodiscard]] TensorFile read_tensor_file(InputFile& file);

[[nodiscard]] TensorMap read_safetensors(ByteSource& file);
[[nodiscard]] TensorFile read_npy(InputFile& file);
[[nodiscard]] TensorFile read_npz(const ZipReader& archive);

/// Whether PyTorch wrote the archive, be it weights or a program.
[[nodiscard]] bool is_from_torch(const ZipReader& archive);
[[nodiscard]] TensorFile read_torch_weights(const ZipReader& archive, bool keep_requires_grad);

/// Whether it has the format that `torch.save` wrote before PyTorch 1.6.
[[nodiscard]] bool is_legacy_torch(const InputFile& file);
[[nodiscard]] TensorFile read_legacy_torch(const InputFile& file);

}  // namespace strata::detail
