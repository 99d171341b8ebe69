#include "model/inputs.h"

#include <fmt/ranges.h>
#include <strata/io/tensor_files.h>
#include <strata/kernels/factories.h>
#include <strata/kernels/random.h>

#include <algorithm>

#include "model/text.h"

namespace strata::tools {
namespace {

const TensorSpec* spec_of(const Node& input) {
  return std::get_if<TensorSpec>(input.results().data());
}

/// Whether it is a number or a string that export fixed.
bool is_fixed(const Node& input) {
  const auto* const value = std::get_if<Value>(input.results().data());
  return value != nullptr && !(value->is_number() && value->as<Scalar>().is_symbolic());
}

/// The tensors of all files. Each `.npy` file takes the next number, and NumPy's "arr_3" is "3".
TensorMap read_files(const std::vector<std::string>& files) {
  TensorMap all;
  for (const std::string& file : files) {
    for (auto& [key, tensor] : load_tensors(file)) {
      std::string name = key.starts_with("arr_") ? key.substr(4) : key;
      if (file.ends_with(".npy")) {
        name = std::to_string(all.size());
      }
      if (!all.emplace(name, std::move(tensor)).second) {
        throw ValueError("the input {:?} is given twice, the second time in {}", name, file);
      }
    }
  }
  return all;
}

Scalar example_value(const Scalar& number) { return example_of(number).value_or(1); }

}  // namespace

std::vector<const Node*> user_inputs(const ExportedProgram& program) {
  std::vector<const Node*> inputs;
  for (size_t i = 0; i < program.signature.inputs.size(); ++i) {
    if (program.signature.inputs[i].kind == InputSpec::Kind::user) {
      inputs.push_back(program.graph.inputs()[i]);
    }
  }
  return inputs;
}

std::string inputs_table(const ExportedProgram& program) {
  Table table("rll");
  for (const Node* const input : user_inputs(program)) {
    table.add({std::to_string(table.size()), input->name(),
               describe(input->results()[0]) + (is_fixed(*input) ? ", fixed" : "")});
  }
  return table.text();
}

ValueTree read_inputs(const ExportedProgram& program, const std::vector<std::string>& files) {
  const std::vector<const Node*> inputs = user_inputs(program);
  TensorMap given = read_files(files);
  // Numbers may count every input, or only those that are not fixed.
  size_t last_open = 0;
  for (size_t i = 0; i < inputs.size(); ++i) {
    last_open = is_fixed(*inputs[i]) ? last_open : i;
  }
  const bool counts_fixed = given.contains(std::to_string(last_open));

  Values values;
  std::vector<std::string> faults;
  size_t number = 0;
  for (const Node* const input : inputs) {
    auto entry = given.extract(input->name());
    if (counts_fixed || !is_fixed(*input)) {
      entry = entry.empty() ? given.extract(std::to_string(number)) : std::move(entry);
      ++number;
    }
    if (!entry.empty()) {
      const Tensor& tensor = entry.mapped();
      values.push_back(spec_of(*input) == nullptr && tensor.numel() == 1 ? Value(tensor.item())
                                                                         : Value(tensor));
    } else if (is_fixed(*input)) {
      values.push_back(std::get<Value>(input->results()[0]));
    } else {
      faults.push_back(fmt::format("no tensor is given for {:?}", input->name()));
    }
  }
  for (const auto& [key, tensor] : given) {
    faults.push_back(fmt::format("the tensor {:?} is left over", key));
  }
  if (!faults.empty()) {
    throw ValueError("{}. Give --inputs a file with these, each under its number or its name:\n{}",
                     fmt::join(faults, "; "), inputs_table(program));
  }
  return program.modules[0].calls[0].inputs.with_leaves(values);
}

ValueTree example_inputs(const ExportedProgram& program) {
  Values values;
  for (const Node* const input : user_inputs(program)) {
    if (const TensorSpec* const spec = spec_of(*input)) {
      Shape shape;
      for (const SymInt size : spec->shape) {
        shape.push_back(example_value(size).to_sym_int());
      }
      values.emplace_back(is_inexact(spec->dtype) ? randn(shape, spec->dtype)
                                                  : ones(shape, spec->dtype));
    } else {
      const auto& value = std::get<Value>(input->results()[0]);
      values.push_back(is_fixed(*input) ? value : example_value(value.as<Scalar>()));
    }
  }
  return program.modules[0].calls[0].inputs.with_leaves(values);
}

}  // namespace strata::tools
