#include "model/inspect.h"

#include <fmt/ranges.h>
#include <strata/autograd/grad_mode.h>
#include <strata/export/program.h>
#include <strata/io/text_file.h>
#include <strata/modes/fake.h>
#include <strata/modes/flop_counter.h>
#include <strata/modes/memory_counter.h>

#include <algorithm>
#include <ostream>
#include <set>

#include "model/inputs.h"
#include "model/picture.h"
#include "model/text.h"

namespace strata::tools {
namespace {

/// The root's path, then that of each module on the way to `path`.
std::vector<std::string> ancestors_of(const std::string& path) {
  std::vector<std::string> ancestors{""};
  for (size_t dot = path.find('.'); dot != std::string::npos; dot = path.find('.', dot + 1)) {
    ancestors.push_back(path.substr(0, dot));
  }
  return ancestors;
}

struct Costs {
  std::map<std::string, std::string> flops;
  std::string summary;
};

/// Runs `program` on fakes, which also take the place of its own tensors.
Costs measure(ExportedProgram program) {
  FakeMode fakes;
  program.state = fakes.from_real(program.state);
  program.constants = fakes.from_real(program.constants);
  const ModeScope faking(fakes);
  const ValueTree inputs = example_inputs(program);
  FlopCounter flops;
  MemoryCounter memory;
  try {
    const NoGradScope no_grad;
    const ModeScope counting_flops(flops);
    const ModeScope counting_memory(memory);
    (void)program.call(inputs);
  } catch (const Error& error) {
    return {{}, fmt::format("  unknown without data: {}\n", printable(error.what()))};
  }
  Table table("ll");
  table.add({"inputs", fmt::format("{}", fmt::join(inputs.leaves(), ", "))});
  table.add({"FLOPs", rounded(flops.total())});
  table.add({"peak memory", rounded(memory.peak_bytes(), "B") + " beside weights and inputs"});
  Costs costs{{}, table.text()};
  for (const auto& [path, counts] : flops.by_module()) {
    const SymInt count = counts.forward + counts.backward;
    costs.flops[path] = is_known(count == 0) ? "" : rounded(count);
  }
  return costs;
}

struct Weights {
  explicit Weights(const ExportedProgram& program) {
    std::set<std::pair<std::string, const void*>> counted;
    std::set<const void*> storages;
    for (const InputSpec& input : program.signature.inputs) {
      if (input.kind == InputSpec::Kind::user) {
        continue;
      }
      const Tensor& tensor = program.tensor_for(input);
      bytes += storages.insert(tensor.storage().impl()).second ? tensor.storage().bytes() : 0;
      if (input.kind != InputSpec::Kind::parameter) {
        continue;
      }
      const std::vector<std::string> owners = ancestors_of(input.path);
      for (const std::string& module : owners) {
        counts[module] +=
            counted.emplace(module, tensor.impl_or_null()).second ? tensor.numel() : 0;
      }
      std::string& text = own[owners.back()];
      text += fmt::format("{}{}{}", text.empty() ? "" : " ",
                          input.path.substr(input.path.rfind('.') + 1), tensor.sym_sizes());
    }
  }

  /// By module: how many numbers the parameters in it and beneath it hold, tied ones counted once.
  /// Expanded ones could overflow a plain integer.
  std::map<std::string, SymInt> counts;
  /// By module: its own parameters.
  std::map<std::string, std::string> own;
  int64_t bytes = 0;
};

std::string interface_text(const ExportedProgram& program) {
  Table ranges("ll");
  for (const auto& [name, range] : program.ranges()) {
    ranges.add({name, to_string(range)});
  }
  Table outputs("rl");
  Table writes("l");
  for (size_t i = 0; i < program.signature.outputs.size(); ++i) {
    const Operand& value = program.graph.output().operands()[i];
    const TensorSpec* const spec = value.ports().empty() ? nullptr : value.ports()[0].spec();
    if (const OutputSpec& output = program.signature.outputs[i]; output.is_mutation()) {
      writes.add({output.target});
    } else {
      outputs.add(
          {std::to_string(outputs.size()), spec != nullptr ? describe(*spec) : to_string(value)});
    }
  }
  return fmt::format("Inputs\n{}{}{}\nOutputs\n{}{}{}", inputs_table(program),
                     ranges.size() > 0 ? "\nRanges\n" : "", ranges.text(), outputs.text(),
                     writes.size() > 0 ? "\nWrites to\n" : "", writes.text());
}

}  // namespace

void inspect_model(const InspectOptions& options, std::ostream& out) {
  ExportedProgram program = load_model_for_fakes(options.model);
  if (!options.svg.empty()) {
    save_text(options.svg, picture_of(program));
  }
  const std::string interface = interface_text(program);
  const std::string graph = options.graph ? "\nGraph\n" + to_string(program.graph) : "";
  const std::vector<ModuleEntry> modules = program.modules;
  Weights weights(program);
  Costs costs = measure(std::move(program));

  Table tree("llrrl");
  tree.add({"path", "type", "parameters", "FLOPs"});
  for (const ModuleEntry& module : modules) {
    const SymInt count = weights.counts[module.path];
    const std::string indent(std::ranges::count(module.path, '.'), ' ');
    tree.add({module.path.empty() ? "(root)" : indent + module.path,
              std::string(short_type(module.type)), is_known(count == 0) ? "" : rounded(count),
              costs.flops[module.path], weights.own[module.path]});
  }
  out << fmt::format("{}\nModules\n{}\nWeights\n  {} parameters; {} with buffers and constants\n",
                     interface, tree.text(), weights.counts[""], rounded(weights.bytes, "B"))
      << "\nOne call without gradients\n"
      << costs.summary << graph;
}

}  // namespace strata::tools
