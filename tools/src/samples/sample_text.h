#pragma once

#include <strata/dispatch/op.h>

#include <string_view>

namespace strata::tools {

struct SampleCall {
  Op op;
  /// One for each argument of the schema.
  Values args;
};

/// The one operator that a name stands for. Throws if there is none, or several.
[[nodiscard]] Op parse_op(std::string_view text);

/// Reads a call such as `ext::gather(float32[4, 8], int64[3] in 0..3, dim=0)`. A tensor is a dtype
/// and sizes, which `in LOW..HIGH` or `of [ELEMENTS]` may follow. Any other value is written as a
/// schema's default is. Throws ValueError.
[[nodiscard]] SampleCall parse_sample(std::string_view text);

}  // namespace strata::tools
