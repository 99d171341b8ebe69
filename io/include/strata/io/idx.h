#pragma once

#include <strata/core/error.h>
#include <strata/core/tensor.h>

#include <string>

#pragma GCC visibility push(default)

namespace strata {

/// Reads an IDX file, the format of MNIST and Fashion-MNIST, whether gzipped or not. The tensor has
/// the file's shape and element type: uint8, int8, int16, int32, float32 or float64.
/// Throws IoError if the file is missing, damaged, not IDX, or not as long as its header says.
///
///     Tensor images = load_idx("train-images-idx3-ubyte.gz");  // uint8[60000, 28, 28]
[[nodiscard]] Tensor load_idx(const std::string& path);

}  // namespace strata

#pragma GCC visibility pop
