#pragma once

#include <strata/strata.h>

#include <vector>

/// Throws unless the model's unflattened program gives what the model does for each of `inputs`.
inline void check_export(strata::nn::AnyModule& model, const strata::ExportedProgram& program,
                         const std::vector<strata::Tensor>& inputs) {
  strata::GraphModule unflattened = unflatten(program);
  const strata::InferenceScope no_autograd;
  for (const strata::Tensor& x : inputs) {
    if (const auto difference = strata::describe_difference(unflattened(x), model(x))) {
      throw strata::Error("the exported model differs on {}: {}", x.sym_sizes(), *difference);
    }
    fmt::print("The exported model matches on an input of shape {}\n", x.sym_sizes());
  }
}
