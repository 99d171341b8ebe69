#pragma once

#include <strata/core/tensor_map.h>
#include <strata/io/detail/byte_source.h>

// Each format's reader, for a file that is already open. They throw the cause alone.
namespace strata::detail {

[[nodiscard]] TensorMap read_safetensors(ByteSource& file);

}  // namespace strata::detail
