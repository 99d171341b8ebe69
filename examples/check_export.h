#pragma once

#include <strata/strata.h>

#include <filesystem>
#include <string>
#include <vector>

/// Saves the model's program beside the executable, loads it again and unflattens it. Throws unless
/// that gives what the model does for each of `inputs`.
inline void check_export(strata::nn::AnyModule& model, const strata::ExportedProgram& program,
                         const std::vector<strata::Tensor>& inputs) {
  const std::string file = std::filesystem::read_symlink("/proc/self/exe").string() + ".pt2";
  save_program(program, file);
  fmt::print("Exported to {}\n", file);

  strata::GraphModule reloaded = unflatten(strata::load_program(file));
  const strata::InferenceScope no_autograd;
  for (const strata::Tensor& x : inputs) {
    if (const auto difference = strata::describe_difference(reloaded(x), model(x))) {
      throw strata::Error("the reloaded model differs on {}: {}", x.sym_sizes(), *difference);
    }
    fmt::print("Reloaded and unflattened, it predicts the same for an input of shape {}\n",
               x.sym_sizes());
  }
}
