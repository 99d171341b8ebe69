#pragma once

#include <strata/core/error.h>
#include <strata/core/tensor_map.h>
#include <strata/io/load_options.h>

#include <map>
#include <string>

#pragma GCC visibility push(default)

namespace strata {

/// The tensors of a safetensors file, each with a storage of its own. U16 loads as
/// int32, and U32 and U64 as int64. Throws IoError if the file is missing, truncated or
/// inconsistent, or holds another dtype that Strata lacks.
[[nodiscard]] TensorMap load_safetensors(const std::string& path, const LoadOptions& options = {});

/// The file's `__metadata__` block, which may be empty. Reads only the header.
[[nodiscard]] std::map<std::string, std::string> load_safetensors_metadata(const std::string& path);

/// Writes the values of `tensors`, whatever their strides and history. A tensor with two names is
/// written twice. Throws IoError, and then leaves an existing file as it was.
///
///     save_safetensors("model.safetensors", {{"weight", w}, {"bias", b}}, {{"epoch", "3"}});
void save_safetensors(const std::string& path, const TensorMap& tensors,
                      const std::map<std::string, std::string>& metadata = {});

}  // namespace strata

#pragma GCC visibility pop
