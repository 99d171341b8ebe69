#pragma once

#include <strata/export/program.h>

#include <string>

namespace strata::detail {

/// Gives `program` copies of its tensors. They keep their geometry, their ties, the memory that
/// they share, and whether they are leaves that require grad.
void copy_tensors(ExportedProgram& program);

/// Equal for two constants that are interchangeable: small ones go by value, others by identity.
[[nodiscard]] std::string constant_key(const Tensor& constant);

/// Whether the write for `mutation`, whose value comes from `value`, is made with grad mode off.
[[nodiscard]] inline bool writes_without_grad(const OutputSpec& mutation, const Port& value) {
  return mutation.kind == OutputSpec::Kind::parameter_mutation || value.node->without_grad;
}

}  // namespace strata::detail
