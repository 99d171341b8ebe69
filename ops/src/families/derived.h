#pragma once

#include <strata/dispatch/library.h>

#include <string>
#include <string_view>
#include <vector>

// Composites that add nothing to another operator but a name or a form. Operators are named within
// `aten`, with their overload: "abs", "mul.Tensor".
namespace strata {

/// Defines `name` with the schema of `original`.
void define_synonym(Library& lib, std::string_view name, std::string_view original,
                    SourceLocation where = {});

/// Defines an operator that passes its arguments to `original` in order. A number may so fill the
/// place of a tensor, and trailing arguments may be left at their defaults.
void define_forwarder(Library& lib, std::string_view schema, std::string_view original,
                      SourceLocation where = {});

/// Defines the in-place form of `functional`, which copies the result into its first argument.
void define_assigning_form(Library& lib, const Op& functional, SourceLocation where = {});

/// Defines the `out` form of a reduction or a scan, as `overload` of the same name. It has an
/// argument for each result, called as in `outputs`, and copies the results into them. Each must
/// have its result's shape and dtype. A `dtype` argument that is left out is taken from the output.
void define_copying_out_form(Library& lib, const Op& functional, std::string_view overload,
                             const std::vector<std::string>& outputs, SourceLocation where = {});

/// For a boxed kernel that serves several overloads: the argument `name`, or none if `op` lacks it.
[[nodiscard]] const Value& named_argument(const Op& op, Arguments args, std::string_view name);

}  // namespace strata
