#pragma once

#include <strata/dispatch/op.h>

#include <string>
#include <vector>

// Which C++ function stands for which built-in operator.
namespace strata::tools {

struct DeclaredFunction {
  /// As a call writes it within `strata`: "add_", "operator&", "low_level::softmax".
  std::string name;
  /// Within `<strata/...>`: "kernels/pointwise.h".
  std::string header;
};

[[nodiscard]] bool is_built_in(const Op& op);

/// Whether it writes its results to keyword-only arguments.
[[nodiscard]] bool is_out_form(const Op& op);

/// The functions for the operator's name, one for each header that declares any. Such a function
/// has that name without a leading underscore. Where that would give two operators one name, the
/// one with the underscore is in `low_level`. Python's `__and__` and its kin are C++ operators.
[[nodiscard]] std::vector<DeclaredFunction> functions_of(const Op& op);

/// Whether the function that writes to `out` is declared too.
[[nodiscard]] bool has_out_function(const DeclaredFunction& function);

/// A sentence for each function that a built-in operator should have and lacks.
[[nodiscard]] std::vector<std::string> missing_functions();

}  // namespace strata::tools
