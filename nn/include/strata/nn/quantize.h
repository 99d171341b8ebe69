#pragma once

#include <strata/kernels/narrow.h>
#include <strata/nn/any_module.h>

#include <functional>
#include <string>
#include <string_view>
#include <vector>

#pragma GCC visibility push(default)

namespace strata {

/// Throws ValueError unless `name` is "bfloat16", "int8" or "int4".
[[nodiscard]] WeightFormat parse_weight_format(std::string_view name);

struct QuantizeOptions {
  /// Whether to convert the weight at a path, such as "blocks.0.fc.weight". A tied one is converted
  /// only if all of its paths pass. By default, all are.
  std::function<bool(std::string_view path)> filter = {};
};

/// Converts the floating parameters of rank 2 in place, and gives their paths.
///
///     quantize_weights(model, WeightFormat::int8);
///
/// In the module's state, "fc.weight" gives way to the buffers "fc.weight_codes" and
/// "fc.weight_scales". The member itself can still be read, but not written or trained. Throws
/// ValueError, and changes nothing, for a weight that the format cannot hold.
std::vector<std::string> quantize_weights(nn::AnyModule& module, WeightFormat format,
                                          const QuantizeOptions& options = {});

}  // namespace strata

#pragma GCC visibility pop
