#pragma once

#include <strata/io/tensor_files.h>

#include <string>

#include "input_file.h"

// Models whose weights are spread over several files, as Hugging Face's libraries save them.
// Failures throw the cause alone.
namespace strata::detail {

/// The files that `index`, which lies at `path`, names in its "weight_map".
[[nodiscard]] TensorFile read_shards(InputFile& index, const std::string& path,
                                     const LoadOptions& options);

/// The one model's weights in a folder, be they one file or many.
[[nodiscard]] TensorFile read_model_folder(const std::string& folder, const LoadOptions& options);

}  // namespace strata::detail
