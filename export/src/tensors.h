#pragma once

#include <strata/export/program.h>

#include <string>
#include <vector>

namespace strata::detail {

/// Gives `program` copies of its tensors. They keep their geometry, their ties, the memory that
/// they share, and whether they are leaves that require grad.
void copy_tensors(ExportedProgram& program);

/// Equal for two constants that are interchangeable: small ones go by value, others by identity.
[[nodiscard]] std::string constant_key(const Tensor& constant);

/// Whether `node` is a `copy_`, which gives all of its first operand a new value. That is how a
/// graph with writes in place assigns to a buffer.
[[nodiscard]] bool is_store(const Node& node);

/// The positions of the inputs that a run of `program` gives a new value as a whole.
[[nodiscard]] std::vector<size_t> overwritten_inputs(const ExportedProgram& program);

/// Whether the write for `mutation`, whose value comes from `value`, is made with grad mode off.
[[nodiscard]] inline bool writes_without_grad(const OutputSpec& mutation, const Port& value) {
  return mutation.kind == OutputSpec::Kind::parameter_mutation || value.node->without_grad;
}

}  // namespace strata::detail
