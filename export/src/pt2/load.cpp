#include "load.h"

#include <strata/graph/detail/ports.h>

#include <algorithm>
#include <numeric>
#include <ranges>

#include "autocast_blocks.h"
#include "conjugates.h"
#include "graph_reader.h"
#include "idle_casts.h"
#include "input_sizes.h"
#include "modules.h"
#include "paths.h"
#include "training_modes.h"
#include "vmap_regions.h"

namespace strata::pt2 {
namespace {

template <class Forms>
const auto& form_of(const Forms& forms, const Json& spec) {
  const std::string& tag = spec.choice().first;
  const auto* const found =
      std::ranges::find_if(forms, [&](const auto& form) { return form.tag == tag; });
  if (found == forms.end()) {
    throw IoError("its signature has a {}, which Strata lacks; export the model without {}",
                  in_quotes(tag), tag == "custom_obj" ? "script objects" : "side effects");
  }
  return *found;
}

/// The positions in `specs` of all but tokens, sorted as `key` has it. `values` are the graph's
/// inputs or outputs.
template <class Key>
std::vector<size_t> positions_by(const Array& specs, const Array& values, const Key& key) {
  if (specs.size() != values.size()) {
    throw IoError("its signature lists {} values where its graph has {}", specs.size(),
                  values.size());
  }
  std::vector<size_t> positions(specs.size());
  std::iota(positions.begin(), positions.end(), 0);
  std::erase_if(positions, [&](size_t i) { return specs[i].find("token") != nullptr; });
  std::ranges::sort(positions, {}, [&](size_t i) { return std::pair(key(specs[i]), i); });
  return positions;
}

Json member_or(const Json& object, std::string_view key, const Json& otherwise) {
  const Json* const member = object.find(key);
  return member != nullptr ? *member : otherwise;
}

/// All of a program but its tensors.
class ProgramReader {
 public:
  explicit ProgramReader(const Json& program)
      : module_(program["graph_module"]),
        reader_(module_["graph"], {ModuleFrame()}),
        sizes_(program, reader_) {}

  ExportedProgram read(const std::set<std::string>& left_out) && {
    program_.graph = reader_.graph();
    const Array& entries = module_["module_call_graph"].items();
    if (entries.empty() || !entries[0]["fqn"].string().empty()) {
      throw IoError("its list of modules does not start with the root");
    }
    read_inputs(left_out);
    sizes_.add_guards();
    std::vector<Node*> tokens;
    for (const Json& spec : module_["signature"]["input_specs"].items()) {
      if (const Json* const token = spec.find("token")) {
        tokens.push_back(&reader_.add_token((*token)["arg"]["name"].string()));
      }
    }
    reader_.read_nodes();
    reader_.check_copied_views();
    read_outputs();
    for (const Json& entry : entries) {
      concerning("module", entry["fqn"].string(), [&] { read_module(entry); });
    }
    for (Node* const token : tokens) {
      if (token->users().empty() && !is_in_a_signature(*token)) {
        program_.graph.erase(*token);
      }
    }
    check_shared_modules();
    share_types(program_.graph);
    return std::move(program_);
  }

 private:
  void read_inputs(const std::set<std::string>& left_out) {
    const Array& specs = module_["signature"]["input_specs"].items();
    const Array& inputs = module_["graph"]["inputs"].items();
    const auto kind_of = [](const Json& spec) { return form_of(input_forms, spec).kind; };
    for (const size_t i : positions_by(specs, inputs, kind_of)) {
      const auto& form = form_of(input_forms, specs[i]);
      const Json& spec = specs[i].choice().second;
      if (form.key != nullptr && left_out.contains(spec[form.key].string())) {
        continue;
      }
      const std::string* const own = name_in(inputs[i]);
      const std::string name = own != nullptr ? *own : member_or(spec, "name", "x").string();
      Node& node = program_.graph.add_input(
          concerning("input", name,
                     [&] { return sizes_.example(member_or(spec, "strata_value", inputs[i])); }),
          checked_name(member_or(spec, "strata_name", name).string()));
      program_.graph.set_input_device(node, Device());
      if (const auto* const number = std::get_if<Value>(node.results().data()); own != nullptr) {
        reader_.define(name, number != nullptr ? Operand(*number) : Operand(node));
      }
      input_names_[name] = node.name();
      program_.signature.inputs.push_back(
          {.kind = form.kind,
           .name = node.name(),
           .path = form.key != nullptr ? checked_name(spec[form.key].string()) : "",
           .is_persistent = member_or(spec, "persistent", true).boolean()});
    }
  }

  void read_outputs() {
    using enum OutputSpec::Kind;
    const Array& specs = module_["signature"]["output_specs"].items();
    const Array& outputs = module_["graph"]["outputs"].items();
    const auto section_of = [](const Json& spec) {
      const OutputSpec output{form_of(output_forms, spec).kind};
      return output.is_mutation() ? 0 : output.is_gradient() ? 2 : 1;
    };
    std::vector<Operand> operands;
    for (const size_t i : positions_by(specs, outputs, section_of)) {
      const auto& form = form_of(output_forms, specs[i]);
      const Json& spec = specs[i].choice().second;
      std::string target = form.key != nullptr ? spec[form.key].string() : "";
      if ((form.kind == input_mutation || form.kind == input_gradient) &&
          input_names_.contains(target)) {
        target = input_names_[target];
      }
      program_.signature.outputs.push_back({form.kind, std::move(target)});
      operands.push_back(reader_.operand(member_or(spec, "strata_value", outputs[i])));
    }
    program_.graph.set_outputs(std::move(operands));
  }

  [[nodiscard]] ValueTree tree_of(const Json& text) const {
    return read_tree(text.string(), module_.find("treespec_namedtuple_fields"));
  }

  /// Lists the module after its parents, if it is not listed yet.
  ModuleEntry& entry_for(const std::string& path) {
    if (!positions_.contains(path)) {
      if (const size_t dot = path.rfind('.'); dot != std::string::npos) {
        entry_for(path.substr(0, dot));
      }
      positions_[path] = program_.modules.size();
      program_.modules.push_back({.path = path});
    }
    return program_.modules[positions_[path]];
  }

  [[nodiscard]] std::vector<Operand> leaves_of(const Json& arguments) const {
    std::vector<Operand> leaves;
    for (const Json& argument : arguments.items()) {
      // A value that nothing uses may have been dropped from the graph.
      const std::string* const name = name_in(argument);
      const bool is_dropped = name != nullptr && !reader_.is_defined(*name);
      leaves.push_back(is_dropped ? Value() : reader_.operand(argument));
    }
    return leaves;
  }

  void read_module(const Json& json) {
    const auto [path, call] = read_call_name(checked_name(json["fqn"].string()));
    ModuleEntry& entry = entry_for(path);
    entry.type = member_or(json, "strata_type", entry.type).string();
    if (const Json* const first = json.find("strata_same_as")) {
      entry.same_as = first->string();
    }
    if (const Json* const signature = json.find("signature")) {
      const size_t count = std::max<size_t>(entry.calls.size(), call + 1);
      call_count_ += count - entry.calls.size();
      if (call_count_ > module_["module_call_graph"].items().size()) {
        throw IoError("its earlier calls are not listed");
      }
      entry.calls.resize(count);
      entry.calls[call] = {
          tree_of((*signature)["in_spec"]),
          tree_of((*signature)["out_spec"]),
          {leaves_of((*signature)["inputs"]), {path, {}, call}, CallOperands::Side::arguments},
          {leaves_of((*signature)["outputs"]), {path, {}, call}, CallOperands::Side::results}};
      if (const Json* const assigned = signature->find("strata_assigned")) {
        entry.calls[call].assigned = {
            leaves_of(*assigned), {path, {}, call}, CallOperands::Side::results};
        for (const Json& buffer : (*signature)["strata_assigned_paths"].items()) {
          entry.calls[call].assigned_paths.push_back(buffer.string());
        }
      }
    }
  }

  [[nodiscard]] bool is_in_a_signature(const Node& node) const {
    bool is_found = false;
    const auto look_in = [&](const std::vector<Operand>& operands) {
      detail::for_each_port(operands, [&](const Port& port) { is_found |= port.node == &node; });
    };
    for (const ModuleEntry& entry : program_.modules) {
      for (const CallSignature& call : entry.calls) {
        look_in(call.arguments);
        look_in(call.results);
        look_in(call.assigned);
      }
    }
    return is_found;
  }

  /// A shared module is listed in full under each path. If it were not, a short list could unfold
  /// into an enormous tree.
  void check_shared_modules() const {
    const std::vector<ModuleEntry>& modules = program_.modules;
    std::map<std::string_view, size_t> beneath;
    for (const ModuleEntry& entry : std::views::reverse(std::span(modules).subspan(1))) {
      beneath[detail::parent_of(entry.path)] += 1 + beneath[entry.path];
    }
    for (const ModuleEntry& entry : modules) {
      if (entry.same_as && beneath[entry.path] != beneath[*entry.same_as]) {
        throw IoError("the module {} is said to be {}, but has other modules beneath it",
                      in_quotes(entry.path), in_quotes(*entry.same_as));
      }
    }
  }

  /// PyTorch names a module's type only in the stacks, and not in every one.
  void share_types(const Graph& graph) {
    for (const Node* const node : graph.nodes()) {
      for (const ModuleFrame& frame : node->modules) {
        ModuleEntry& entry = entry_for(frame.path);
        entry.type = entry.type.empty() ? frame.type : entry.type;
      }
    }
    for (Node* const node : graph.nodes()) {
      if (!node->modules.empty()) {
        node->modules[0].type = program_.modules[0].type;
      }
    }
  }

  const Json& module_;
  GraphReader reader_;
  InputSizes sizes_;
  ExportedProgram program_;
  /// The graph's name for each input of the file.
  std::map<std::string, std::string> input_names_;
  std::map<std::string, size_t> positions_;
  /// Of the calls that the modules have room for. Each needs an entry of its own in the file.
  size_t call_count_ = 0;
};

}  // namespace

ExportedProgram read_program(Json json, MissingOperators& unsupported,
                             const std::set<std::string>& left_out) {
  GraphReader::count_unsupported(json["graph_module"]["graph"], unsupported);
  if (unsupported.contains(vmap_start)) {
    Json& graph = json.at("graph_module").at("graph");
    graph = fold_vmap_regions(graph);
    unsupported.clear();
    GraphReader::count_unsupported(graph, unsupported);
  }
  if (!unsupported.empty()) {
    return {};
  }
  ExportedProgram program = ProgramReader(json).read(left_out);
  program.graph.verify();
  if (json.find("torch_version") != nullptr) {
    refuse_lazy_writes(program.graph);
    distrust_idle_casts(program.graph);
    complete_autocast(program);
  }
  read_modes(json, program);
  return program;
}

}  // namespace strata::pt2
