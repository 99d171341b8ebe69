#include <strata/dispatch/key_scope.h>
#include <strata/export/pt2.h>

#include <algorithm>

#include "archive.h"
#include "graph_writer.h"
#include "modules.h"
#include "training_modes.h"

namespace strata {
namespace pt2 {
namespace {

/// That of PyTorch 2.14.
constexpr int64_t schema_minor = 20;

template <class Forms, class Kind>
const auto& form_for(const Forms& forms, Kind kind) {
  return *std::ranges::find(forms, kind, &Forms::value_type::kind);
}

bool is_fixed(const Value* literal) {
  return literal != nullptr && !(literal->is_number() && literal->as<Scalar>().is_symbolic());
}

/// A fixed input or output. PyTorch takes None and real numbers, and perhaps strings; any other is
/// None to it, and stands in `spec`.
Json fixed_value(const Value& value, bool takes_strings, Json& spec) {
  if (value.is_none() || (value.is_number() && !value.as<Scalar>().is_complex()) ||
      (takes_strings && value.kind() == Value::Kind::string)) {
    return write_literal(value);
  }
  spec.at("strata_value") = write_literal(value);
  return write_literal({});
}

class ProgramWriter {
 public:
  explicit ProgramWriter(const ExportedProgram& program)
      : constants(program.constants),
        program_(program),
        writer_(program.graph, file_, json_graph_, {{"", program.modules[0].type}}) {}

  Json write() {
    for (const ModuleEntry& module : std::span(program_.modules).subspan(1)) {
      for (int64_t call = 0; call < std::ssize(module.calls); ++call) {
        file_.preserved[write_call_name(module.path, call)] = &module.calls[call];
      }
    }
    for (size_t i = 0; i < program_.signature.inputs.size(); ++i) {
      write_input(program_.signature.inputs[i], *program_.graph.inputs()[i]);
    }
    writer_.write_nodes();
    for (size_t i = 0; i < program_.signature.outputs.size(); ++i) {
      write_output(program_.signature.outputs[i], program_.graph.output().operands()[i]);
    }
    Json module = Object{{"module_call_graph", write_modules()}};
    lift_constants();
    module.at("treespec_namedtuple_fields") = named_tuples_;
    module.at("signature") = Object{{"input_specs", input_specs_}, {"output_specs", output_specs_}};
    module.at("graph") = file_.values.finish(std::move(json_graph_));

    Json whole =
        Object{{"schema_version", Object{{"major", schema_major}, {"minor", schema_minor}}},
               {"opset_version", Object()},
               {"range_constraints", file_.ranges},
               {"verifiers", Array(1, "TRAINING")}};
    whole.at("graph_module") = std::move(module);
    return whole;
  }

  /// The program's, and those that its graphs hold.
  TensorMap constants;
  std::set<std::string> parameters;

 private:
  void write_input(const InputSpec& input, Node& node) {
    Json spec = tagged("strata_name", input.name);
    if (const auto* const value = std::get_if<Value>(node.results().data()); is_fixed(value)) {
      json_graph_.inputs.push_back(fixed_value(*value, true, spec));
      spec.at("name") = file_.values.new_name(input.name);
      spec.at("value") = json_graph_.inputs.back();
      input_specs_.push_back(tagged("constant_input", std::move(spec)));
      return;
    }
    const auto& form = form_for(input_forms, input.kind);
    const bool is_user = input.kind == InputSpec::Kind::user;
    const Json argument = writer_.add_input(node, is_user ? input.name : input.path,
                                            !is_user && program_.tensor_for(input).requires_grad());
    json_graph_.inputs.push_back(argument);
    input_names_[input.name] = *name_in(argument);
    spec.at("arg") = is_user ? argument : argument.choice().second;
    if (!is_user) {
      spec.at(form.key) = input.path;
    }
    if (input.kind == InputSpec::Kind::buffer) {
      spec.at("persistent") = input.is_persistent;
    } else if (input.kind == InputSpec::Kind::parameter) {
      parameters.insert(input.path);
    }
    input_specs_.push_back(tagged(form.tag, std::move(spec)));
  }

  void write_output(const OutputSpec& output, const Operand& operand) {
    using enum OutputSpec::Kind;
    const auto& form = form_for(output_forms, output.kind);
    Json spec = Object();
    const Json& argument = json_graph_.outputs.emplace_back(
        is_fixed(operand.literal()) ? fixed_value(*operand.literal(), false, spec)
                                    : writer_.argument(operand, ""));
    spec.at("arg") = output.kind == user ? argument : argument.choice().second;
    if (form.key != nullptr) {
      const bool targets_input = output.kind == input_mutation || output.kind == input_gradient;
      spec.at(form.key) = targets_input ? input_names_.at(output.target) : output.target;
    }
    output_specs_.push_back(tagged(form.tag, std::move(spec)));
  }

  void lift_constants() {
    auto position =
        std::ranges::find(program_.signature.inputs, InputSpec::Kind::user, &InputSpec::kind) -
        program_.signature.inputs.begin();
    const auto& form = form_for(input_forms, InputSpec::Kind::constant);
    for (const auto& [argument, tensor] : file_.constants) {
      std::string path = *name_in(argument);
      while (program_.state.contains(path) || !constants.emplace(path, tensor).second) {
        path += '_';
      }
      json_graph_.inputs.insert(json_graph_.inputs.begin() + position, argument);
      input_specs_.insert(
          input_specs_.begin() + position++,
          tagged(form.tag, Object{{"arg", argument.choice().second}, {form.key, path}}));
    }
  }

  Json write_signature(const CallSignature& call, const std::string& name) {
    const auto leaves = [&](const std::vector<Operand>& operands) {
      Array arguments;
      for (const Operand& operand : operands) {
        arguments.push_back(writer_.argument(operand, name));
      }
      return arguments;
    };
    Json signature = Object{{"inputs", leaves(call.arguments)},
                            {"outputs", leaves(call.results)},
                            {"in_spec", write_tree(call.inputs, named_tuples_)},
                            {"out_spec", write_tree(call.outputs, named_tuples_)}};
    if (!call.assigned.empty()) {
      signature.at("strata_assigned_paths") =
          Array(call.assigned_paths.begin(), call.assigned_paths.end());
      signature.at("strata_assigned") = leaves(call.assigned);
    }
    return signature;
  }

  Array write_modules() {
    Array entries;
    for (const ModuleEntry& module : program_.modules) {
      for (int64_t call = 0; call == 0 || call < std::ssize(module.calls); ++call) {
        const std::string name = write_call_name(module.path, call);
        Json& entry = entries.emplace_back(Object{{"fqn", name}, {"strata_type", module.type}});
        entry.at(std::string(mode_key)) = write_mode(module.mode);
        if (module.same_as) {
          entry.at("strata_same_as") = *module.same_as;
        }
        if (!module.calls.empty()) {
          entry.at("signature") = write_signature(module.calls[call], name);
        }
      }
    }
    return entries;
  }

  const ExportedProgram& program_;
  FileParts file_;
  JsonGraph json_graph_;
  GraphWriter writer_;
  Array input_specs_;
  Array output_specs_;
  Json named_tuples_ = Object();
  /// The file's name for each input of the graph.
  std::map<std::string, std::string> input_names_;
};

}  // namespace
}  // namespace pt2

void save_program(const ExportedProgram& program, const std::string& path) {
  const CleanStateScope unseen;
  detail::with_file("save", path, [&] {
    program.verify();
    if (program.converted_to) {
      throw IoError(
          "it has been converted to {}, but its graph holds the old dtypes; unflatten it, and save "
          "an export of that",
          *program.converted_to);
    }
    pt2::ProgramWriter writer(program);
    pt2::ArchiveWriter archive;
    archive.add_program(writer.write());
    archive.add_tensors("weights", program.state, writer.parameters);
    archive.add_tensors("constants", writer.constants, {});
    archive.save(path);
  });
}

}  // namespace strata
