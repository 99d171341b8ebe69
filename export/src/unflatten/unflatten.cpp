#include <strata/graph/detail/numbers.h>
#include <strata/graph/subgraph.h>
#include <strata/io/detail/limits.h>

#include <algorithm>
#include <map>
#include <set>

#include "paths.h"
#include "tensors.h"
#include "training/statistics.h"
#include "unflatten/equivalence.h"
#include "unflatten/outline.h"
#include "unflatten/writes.h"

namespace strata {
namespace detail {
namespace {

/// Symbols that depend on data, by their words.
using Symbols = std::map<int64_t, Scalar>;

std::unique_ptr<GraphModuleBody> body_of_type(std::string type) {
  auto body = std::make_unique<GraphModuleBody>();
  body->type = std::move(type);
  return body;
}

/// The modules of a program with their state, to which routines are then added.
class Tree {
 public:
  Tree(const ExportedProgram& program, const ProgramIndex& index)
      : root(body_of_type(program.modules[0].type)) {
    for (const ModuleEntry& entry : std::span(program.modules).subspan(1)) {
      add_module(entry);
    }
    for (const InputSpec& input : program.signature.inputs) {
      if (input.kind == InputSpec::Kind::parameter || input.kind == InputSpec::Kind::buffer) {
        add_state(input, program.tensor_for(input));
      }
    }
    // A file may hold state for which its graph has no input.
    for (const auto& [path, tensor] : program.state) {
      using enum InputSpec::Kind;
      add_state({.kind = tensor.requires_grad() ? parameter : buffer, .name = {}, .path = path},
                tensor);
    }
    for (const size_t position : overwritten_inputs(program)) {
      for (const std::string& path : index.paths_of(*program.graph.inputs()[position])) {
        for (std::string_view holder = path; !holder.empty();) {
          holder = parent_of(holder);
          at(holder).body().overwritten_state.emplace_back(relative_to(holder, path));
        }
      }
    }
    for (const Node* const node : program.graph.nodes()) {
      note_calls_in_bodies(*node, node->modules, index);
    }
  }

  /// Gives the module at `path` a routine, unless it has an equivalent one. Returns the path by
  /// which to call it, and the routine that is there.
  std::pair<std::string, std::shared_ptr<const Routine>> add(const std::string& path,
                                                             Routine routine) {
    GraphModule& module = at(path);
    History& history = histories_[&module];
    auto& [suffix, kept] = history.by_key[equivalence_key(routine)];
    GraphModuleBody& body = module.body();
    if (!kept) {
      suffix = routine.is_preserved || history.calls == 0 ? "" : fmt::format("@{}", history.calls);
      kept = std::make_shared<const Routine>(std::move(routine));
      if (suffix.empty()) {
        body.routines.push_back(kept);
      }
    } else {
      note_other_call(*kept, routine);
    }
    if (kept->is_preserved || history.calls == 0) {
      body.rotation.push_back(kept.get());
    }
    ++history.calls;
    if (!suffix.empty() && !has_child(at(parent_of(path)), last_name_of(path + suffix))) {
      GraphModuleBody& sibling = at(path + suffix).body();
      sibling.type = body.type;
      sibling.routines = {kept};
      sibling.rotation = {kept.get()};
      sibling.owner = std::static_pointer_cast<GraphModule>(module.shared_from_this());
    }
    return {path + suffix, kept};
  }

  GraphModule root;

 private:
  struct History {
    size_t calls = 0;
    std::unordered_map<std::string, std::pair<std::string, std::shared_ptr<const Routine>>> by_key;
  };

  static bool has_child(const GraphModule& module, std::string_view name) {
    return module.find_child(name).has_value();
  }

  /// Made empty, with those above it, if it is not there yet.
  GraphModule& at(std::string_view path) {
    if (std::cmp_greater_equal(std::ranges::count(path, '.'), limits::module_nesting)) {
      throw ExportError("modules may nest {} deep at most", limits::module_nesting);
    }
    if (path.empty()) {
      return root;
    }
    GraphModule& parent = at(parent_of(path));
    const std::string_view name = last_name_of(path);
    return !name.empty() && has_child(parent, name)
               ? parent.submodule(name)
               : parent.add_module(std::string(name), GraphModule(body_of_type({})));
  }

  void note_calls_in_bodies(const Node& holder, const ModuleStack& outside,
                            const ProgramIndex& index) {
    for (const Subgraph* const body : subgraphs_of(holder)) {
      for (const Node* const node : body->graph().nodes()) {
        for (const ModuleFrame& frame : node->modules) {
          if (!frame.path.empty() && index.has_module(frame.path) &&
              std::ranges::count(outside, frame.path, &ModuleFrame::path) == 0) {
            at(frame.path).body().is_called_in_body = true;
          }
        }
        note_calls_in_bodies(*node, outside, index);
      }
    }
  }

  void add_module(const ModuleEntry& entry) {
    GraphModule& parent = at(parent_of(entry.path));
    if (!entry.same_as) {
      at(entry.path).body().type = entry.type;
    } else if (!has_child(parent, last_name_of(entry.path))) {
      parent.add_module(std::string(last_name_of(entry.path)), at(*entry.same_as));
    }
  }

  void add_state(const InputSpec& input, const Tensor& tensor) {
    GraphModule& module = at(parent_of(input.path));
    const std::string name(last_name_of(input.path));
    if (!placed_.emplace(&module, name).second) {  // Under another path of a shared module.
      return;
    }
    // Into an empty slot, so that a frozen parameter stays frozen.
    Tensor& slot = input.kind == InputSpec::Kind::parameter
                       ? module.add_parameter(name, {})
                       : module.add_buffer(name, {}, {.is_persistent = input.is_persistent});
    slot = tensor;
  }

  std::unordered_map<const GraphModule*, History> histories_;
  std::set<std::pair<const GraphModule*, std::string>> placed_;
};

/// What the routines of one program are made from.
struct Sources {
  const ExportedProgram& program;
  const ProgramIndex& index;
  Tree& tree;
  std::unordered_map<const Node*, Tensor> constants = {};
  DeferredWrites deferred_writes = {};
};

ResultSpec spec_of(const Operand& leaf) {
  const TensorSpec* const spec = leaf.ports().empty() ? nullptr : leaf.ports()[0].spec();
  return spec != nullptr             ? ResultSpec(*spec)
         : leaf.literal() != nullptr ? *leaf.literal()
                                     : Value();
}

/// Writes the routine for one call, and before it those for the calls that it makes.
class RoutineWriter {
 public:
  RoutineWriter(const Sources& sources, const ModuleCall& call)
      : sources_(sources), call_(call), routine_{Graph(sources.program.graph.shape_env())} {}

  Routine write() {
    for (const Operand& argument : call_.arguments) {
      add_input(argument);
    }
    for (const auto& step : call_.steps) {
      if (const auto* const node = std::get_if<const Node*>(&step)) {
        copy(**node);
      } else {
        add_call(*std::get<std::unique_ptr<ModuleCall>>(step));
      }
    }
    graph().set_outputs(follow(call_.results));
    note_symbols(graph().output());
    for (const auto& [word, symbol] : call_.parent != nullptr ? needed_ : Symbols()) {
      graph().add_input(Value(symbol), to_string(symbol));
    }
    describe_trees();
    return std::move(routine_);
  }

 private:
  Graph& graph() { return routine_.graph; }

  void add_input(const Operand& argument) {
    if (argument.ports().empty() || argument.ports()[0].node == nullptr) {
      graph().add_input(spec_of(argument), "arg");
      return;
    }
    const Port& port = argument.ports()[0];
    // The root's inputs may be numbers too.
    ResultSpec spec = port.spec() != nullptr ? *port.spec() : port.node->results()[0];
    values_.emplace(port, graph().add_input(std::move(spec), port.node->name()));
  }

  /// What gives `port` here. Constants and state are read on first use.
  Port follow(const Port& port) {
    if (const auto known = values_.find(port); known != values_.end()) {
      return known->second;
    }
    if (const auto twin = twins_.find(port.node); twin != twins_.end()) {
      return {*twin->second, port.result, port.item};
    }
    const auto constant = sources_.constants.find(port.node);
    Node& read =
        constant != sources_.constants.end()
            ? graph().add_constant(constant->second)
            : graph().insert_attribute(graph().output(),
                                       sources_.index.way_to(*port.node, call_.frame.path).value(),
                                       *port.spec());
    if (read.kind() == Node::Kind::attribute) {
      attributes_.push_back(port);
    }
    return values_[port] = read;
  }

  std::vector<Operand> follow(std::span<const Operand> operands) {
    return map_ports(operands, [&](const Port& port) { return follow(port); });
  }

  void copy(const Node& node) {
    Node& twin = graph().insert_copy(graph().output(), node, follow(node.operands()));
    twin.modules.clear();
    twins_.emplace(&node, &twin);
    note_symbols(twin);
  }

  void add_call(const ModuleCall& call) {
    std::vector<Operand> operands = follow(call.arguments);
    RoutineWriter writer(sources_, call);
    const auto [path, routine] = sources_.tree.add(call.frame.path, writer.write());
    for (const auto& [word, symbol] : writer.needed_) {
      operands.emplace_back(symbol);
    }
    std::vector<ResultSpec> results;
    std::ranges::transform(call.results, std::back_inserter(results), spec_of);
    std::vector<Scalar> defined;
    for (const auto& [word, symbol] : writer.defined_) {
      defined.push_back(symbol);
    }
    Node& node = graph().insert_module_call(graph().output(),
                                            std::string(relative_to(call_.frame.path, path)),
                                            std::move(operands), std::move(results), defined);
    routine_.callees.emplace(&node, routine);
    // A replacement may assign other tensors to its buffers, so they are read again.
    std::erase_if(attributes_, [&](const Port& state) {
      return sources_.index.way_to(*state.node, call.frame.path) && values_.erase(state) > 0;
    });
    note_symbols(node);
    for (uint32_t i = 0; i < call.results.size(); ++i) {
      for_each_port(std::span(call.results).subspan(i, 1),
                    [&](const Port& port) { values_.emplace(port, Port(node, i)); });
    }
  }

  void note_symbols(const Node& node) {
    for (const Scalar& symbol : symbols_used_by(node)) {
      if (!defined_.contains(symbol.word()) && !example_of(symbol)) {
        needed_.emplace(symbol.word(), symbol);
      }
    }
    for (const Scalar& symbol : node.defined_symbols()) {
      defined_.emplace(symbol.word(), symbol);
    }
  }

  void describe_trees() {
    const CallSignature* const signature =
        call_.parent != nullptr ? call_.signature : sources_.program.modules[0].calls.data();
    routine_.is_preserved = signature != nullptr;
    if (const auto deferred = sources_.deferred_writes.find(signature);
        deferred != sources_.deferred_writes.end()) {
      routine_.deferred_write = deferred->second;
    }
    if (signature != nullptr) {
      routine_.inputs = signature->inputs;
      routine_.outputs = signature->outputs;
      return;
    }
    const auto tuple_of = [](size_t count) {
      return ValueTree(ValueTree::Kind::tuple, std::vector<ValueTree>(count));
    };
    routine_.inputs = std::pair(tuple_of(call_.arguments.size()), call_inputs()[1]);
    routine_.outputs = call_.results.size() == 1 ? ValueTree() : tuple_of(call_.results.size());
  }

  const Sources& sources_;
  const ModuleCall& call_;
  Routine routine_;
  PortMap<Port> values_;
  /// Those of its keys that are read from the module's state.
  std::vector<Port> attributes_;
  std::unordered_map<const Node*, Node*> twins_;
  Symbols needed_;
  Symbols defined_;
};

void refuse_joint(const ExportedProgram& program) {
  if (program.is_joint()) {
    throw ExportError(
        "a joint program cannot be unflattened, since its backward pass belongs to no module; "
        "export it without a loss");
  }
}

}  // namespace
}  // namespace detail

GraphModule unflatten(const ExportedProgram& program, UnflattenOptions options) {
  detail::refuse_joint(program);
  return unflatten(program.clone(), options);
}

GraphModule unflatten(ExportedProgram&& program, UnflattenOptions options) {
  detail::refuse_joint(program);
  program.verify();
  ExportedProgram own = std::move(program);
  const detail::ModeObstacles obstacles = detail::mode_obstacles(own);
  detail::update_statistics_in_place(own);
  const detail::ProgramIndex index(own);
  detail::Tree tree(own, index);
  detail::GraphModuleBody& root = tree.root.body();
  root.boundary = detail::boundary_of(own);
  root.boundary->checks =
      options.checks_inputs ? detail::Boundary::Checks::all : detail::Boundary::Checks::none;
  for (const OutputSpec& output : own.signature.outputs) {
    if (output.is_mutation() && output.kind != OutputSpec::Kind::input_mutation) {
      root.written_state.push_back(output.target);
    }
  }

  detail::Sources sources{own, index, tree};
  for (const Node* const node : own.graph.nodes()) {
    if (node->kind() == Node::Kind::constant) {
      sources.constants.emplace(node, node->constant());
    }
  }
  for (size_t i = 0; i < own.signature.inputs.size(); ++i) {
    if (const InputSpec& input = own.signature.inputs[i]; input.kind == InputSpec::Kind::constant) {
      sources.constants.emplace(own.graph.inputs()[i], own.tensor_for(input));
    }
  }
  sources.deferred_writes = detail::restore_writes(own, index);
  (void)tree.add("", detail::RoutineWriter(sources, *detail::outline(own, index)).write());
  detail::restore_modes(tree.root, own, obstacles);
  return std::move(tree.root);
}

}  // namespace strata
