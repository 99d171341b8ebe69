#pragma once

#include <strata/core/error.h>
#include <strata/core/tensor_map.h>
#include <strata/io/load_options.h>

#include <string>

#pragma GCC visibility push(default)

namespace strata {

/// The tensors in a file that `torch.save` wrote, on the CPU and not requiring grad. The file is
/// read as data: nothing in it is run.
///
/// Keys and positions in nested containers are joined with dots. Numbers and NumPy's values become
/// tensors too. Other values are left out, but for the tensors in their attributes;
/// `load_tensor_file` lists them. Tensors keep their strides, and share storage as they did.
/// Throws IoError if the file is missing, damaged or TorchScript, or if a tensor would be lost.
///
///     // torch.save({"model": net.state_dict(), "epoch": 3}, "last.pt")
///     TensorMap saved = load_torch_weights("last.pt");  // "epoch", "model.fc.weight", ...
[[nodiscard]] TensorMap load_torch_weights(const std::string& path,
                                           const LoadOptions& options = {});

namespace detail {

/// The same for a file's bytes, but tensors require grad if they did. Throws the cause alone.
[[nodiscard]] TensorMap load_torch_weights(const Storage& bytes);

}  // namespace detail

}  // namespace strata

#pragma GCC visibility pop
