#pragma once

#include <strata/core/tensor_map.h>
#include <strata/io/detail/zip.h>

#include <string_view>

// Each format's reader, for a file that is already open. They throw the cause alone.
namespace strata::detail {

/// The name of a tensor that a file holds on its own.
inline constexpr const char* sole_tensor_name = "0";

[[nodiscard]] TensorMap read_safetensors(ByteSource& file);
[[nodiscard]] Tensor read_npy(ByteSource& file);
[[nodiscard]] TensorMap read_npz(const ZipReader& archive);

/// Whether PyTorch wrote the archive, be it weights or a program.
[[nodiscard]] bool is_from_torch(const ZipReader& archive);
[[nodiscard]] TensorMap read_torch_weights(const ZipReader& archive, bool keep_requires_grad);

/// Throws if the file is a bare pickle, as `torch.save` once wrote.
void refuse_legacy_torch(const InputFile& file);

}  // namespace strata::detail
