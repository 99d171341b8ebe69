#pragma once

#include <strata/graph/node.h>

#include <optional>
#include <string>

// Holding one argument against the input that it is for.
namespace strata::detail {

/// Binds the symbols of `input` to the sizes or the number in `given`. Says why that cannot be
/// done, if so: another kind, dtype, rank, size or constant, or a size outside its range.
[[nodiscard]] std::optional<std::string> misfit(const Node& input, const Value& given,
                                                Bindings& bindings);

/// Binds every symbol of `input` to an argument that is known to fit it.
void bind_input(const Node& input, const Value& given, Bindings& bindings);

/// The strides that a graph expects of `given`. One that is a symbol by itself takes its value from
/// there.
[[nodiscard]] Shape expected_strides(const TensorSpec& example, const TensorSpec& given,
                                     Bindings& bindings);

}  // namespace strata::detail
