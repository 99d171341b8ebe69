#include <strata/autograd/detail/overwrite_scope.h>
#include <strata/core/detail/has_strides.h>
#include <strata/graph/detail/aliases.h>
#include <strata/nn/detail/observer.h>
#include <strata/ops/detail/clone_in_order.h>

#include <algorithm>

#include "precision/adapting_host.h"
#include "tensors.h"
#include "unflatten/routine.h"

namespace strata {
namespace {

using detail::Routine;

/// The tensors at `paths`, less those that went with a module that has been replaced.
std::vector<Tensor> state_at(const GraphModule& module, std::span<const std::string> paths) {
  std::vector<Tensor> tensors;
  for (const std::string& path : paths) {
    try {
      if (const Tensor& tensor = module.state(path); tensor.defined()) {
        tensors.push_back(tensor);
      }
    } catch (const nn::ModuleError&) {
      continue;  // A graph that reads it says so.
    }
  }
  return tensors;
}

/// The module whose state and children its routines use.
GraphModule& owner_of(GraphModule& module) {
  return module.body().owner ? *module.body().owner : module;
}

/// Runs the routines of one module.
class Host final : public detail::AdaptingHost {
 public:
  Host(GraphModule& module, const Routine& routine, detail::Widened& widened)
      : AdaptingHost(owner_of(module).body().conversion, widened),
        module_(owner_of(module)),
        routine_(routine) {}

  Values run(Values args, Bindings& bindings) {
    return routine_.graph.run(std::move(args), bindings, this);
  }

  /// `run` as a call of the module, which export can see.
  Values run_observed(Values args, Bindings& bindings) {
    detail::ModuleObserver* const observer = detail::observer_of_trees(module_);
    if (observer == nullptr) {
      const detail::ObservedCall observed(module_);
      return run(std::move(args), bindings);
    }
    Values results;
    const auto forward = [&](const ValueTree& inputs) {
      std::ranges::move(inputs.leaves(), args.begin());
      results = run(args, bindings);
      return visible(routine_.outputs, results);
    };
    Values leaves = observer->call(module_, visible(routine_.inputs, args), forward).leaves();
    std::ranges::move(leaves, results.begin());
    return results;
  }

  Tensor attribute(const Node& node) override {
    const Tensor& tensor = module_.state(node.target());
    if (!tensor.defined()) {
      throw nn::ModuleError("the graph reads '{}', which is undefined", node.target());
    }
    return tensor;
  }

  Values call_module(const Node& node, Values args, Bindings& bindings) override {
    const std::shared_ptr<const Routine>& callee = routine_.callees.at(&node);
    nn::AnyModule& child = module_.child(node.target());
    auto* const original = dynamic_cast<GraphModule*>(&child);
    if (original != nullptr && std::ranges::count(original->body().routines, callee) > 0) {
      check_owner(*original, node.target());
      return Host(*original, *callee, widened()).run_observed(std::move(args), bindings);
    }
    return call_replacement(child, *callee, node, settled(std::move(args)), bindings);
  }

  void before_write(const Node& node, Arguments args) override {
    if (detail::is_store(node) &&
        node.operands()[0].ports()[0].node->kind() == Node::Kind::attribute) {
      detail::forget_history(args[0].as<Tensor>());
    }
  }

  /// The tree of those of `values` that are not hidden.
  static ValueTree visible(const ValueTree& structure, Arguments values) {
    return structure.with_leaves(values.first(structure.leaves().size()));
  }

 private:
  /// "name@1" runs a graph of the original "name", so it must not outlast that one.
  void check_owner(const GraphModule& callee, std::string_view path) const {
    const std::string_view own_path = path.substr(0, path.rfind('@'));
    if (callee.body().owner && &module_.child(own_path) != callee.body().owner.get()) {
      throw nn::ModuleError(
          "'{0}' has been replaced, but one of its calls differed and goes to '{1}'; replace that "
          "too, or export with '{0}' preserved",
          own_path, path);
    }
  }

  /// What a replacement has `given`, in the layout that the caller's graph was traced for.
  [[nodiscard]] Tensor in_layout(const Node& node, const TensorSpec& traced, const Tensor& given,
                                 Bindings& bindings) const {
    TensorSpec wanted = traced;
    try {
      for (Shape* const numbers : {&wanted.shape, &wanted.strides}) {
        for (SymInt& number : *numbers) {
          number = bindings.evaluate(number).to_sym_int();
        }
      }
      wanted.offset = bindings.evaluate(traced.offset).to_sym_int();
    } catch (const ValueError&) {  // Without checks, a symbol may have no value.
      return given;
    }
    const bool has_shape = identical(wanted.shape, given.sym_sizes());
    const bool has_strides = has_shape && detail::has_strides(given.spec(), wanted.strides);
    if (has_strides && is_known(wanted.offset == given.sym_storage_offset())) {
      return given;
    }
    if (!detail::Aliases(routine_.graph, detail::Aliases::Unknown::does_not_alias)
             .use_of(node)
             .is_addressed) {
      return has_shape && !has_strides ? detail::clone_in_order(given, wanted.dim_order()) : given;
    }
    if (!has_shape || !wanted.is_dense() || !is_known(wanted.offset == 0)) {
      throw nn::ModuleError(
          "what has replaced '{}' returned {}, but its caller reads that by raw offsets, which are "
          "for {}",
          node.target(), given.spec(), wanted);
    }
    return detail::clone_in_order(given, wanted.dim_order());
  }

  Values call_replacement(nn::AnyModule& module, const Routine& replaced, const Node& node,
                          Arguments args, Bindings& bindings) const {
    if (node.results().size() > replaced.outputs.leaves().size()) {
      throw nn::ModuleError(
          "'{}' cannot be replaced: its callers use tensors that it makes but does not return",
          node.target());
    }
    const ValueTree outputs = module.call(visible(replaced.inputs, args));
    std::optional<Values> results =
        replaced.is_preserved ? outputs.leaves_as_in(replaced.outputs) : outputs.leaves();
    if (!results || results->size() != node.results().size()) {
      throw nn::ModuleError("the {} that has replaced '{}' returned {}, but must return {}",
                            module.type_name(), node.target(), outputs.structure(),
                            replaced.outputs.structure());
    }
    for (size_t i = 0; i < results->size(); ++i) {
      Value& result = (*results)[i];
      detail::bind_loosely(node.results()[i], result, bindings);
      if (const auto* const traced = std::get_if<TensorSpec>(&node.results()[i]);
          traced != nullptr && result.is_tensor()) {
        result = in_layout(node, *traced, result.as<Tensor>(), bindings);
      }
    }
    return std::move(*results);
  }

  GraphModule& module_;
  const Routine& routine_;
};

ValueTree call_directly(GraphModule& module, const Routine& routine, const ValueTree& inputs) {
  const detail::GraphModuleBody& body = module.body();
  const std::vector<Node*>& own = routine.graph.inputs();
  const auto run = [&](Values args, Bindings& bindings) {
    if (args.size() < own.size() && Port(*own[args.size()]).spec() != nullptr) {
      throw nn::ModuleError(
          "this {} reads '{}', which is not among its arguments, so only its parent can call it",
          body.type, own[args.size()]->name());
    }
    if (!routine.deferred_write.empty()) {
      throw nn::ModuleError(
          "this {} assigns to '{}' while its caller still uses the old tensor or writes to the new "
          "one, so only its parent can call it",
          body.type, routine.deferred_write);
    }
    const GraphModule& holder = owner_of(module);
    std::vector<Tensor> overwritten = state_at(holder, holder.body().overwritten_state);
    for (const size_t leaf :
         body.boundary ? std::span(body.boundary->written) : std::span<const size_t>()) {
      overwritten.push_back(args[leaf].as<Tensor>());
    }
    const detail::OverwriteScope scope(overwritten);
    args.resize(own.size());
    detail::Widened widened;
    Host host(module, routine, widened);
    return host.settled(host.run(std::move(args), bindings));
  };
  const std::vector<Tensor> written_state = state_at(module, body.written_state);
  const auto pass = [&](const detail::Boundary& boundary) {
    return Host::visible(routine.outputs, boundary.pass(boundary.leaves_of(inputs), run,
                                                        written_state, body.conversion));
  };
  // A child's routine may serve calls of several sizes, so only its constants are held to.
  return body.boundary ? pass(*body.boundary)
                       : pass({.graph = routine.graph,
                               .inputs = routine.inputs,
                               .checks = detail::Boundary::Checks::constants});
}

}  // namespace

GraphModule::GraphModule(std::unique_ptr<detail::GraphModuleBody> body) : body_(std::move(body)) {}
GraphModule::GraphModule(GraphModule&& other) noexcept = default;
GraphModule::~GraphModule() = default;

std::vector<Graph> GraphModule::graphs() const {
  std::vector<Graph> graphs;
  for (const auto& routine : body_->routines) {
    graphs.push_back(routine->graph);
  }
  return graphs;
}

GraphModule& GraphModule::submodule(std::string_view path) const {
  nn::AnyModule& found = child(path);
  auto* const module = dynamic_cast<GraphModule*>(&found);
  if (module == nullptr) {
    throw nn::ModuleError("'{}' has been replaced by a {}, which has no graph", path,
                          found.type_name());
  }
  return *module;
}

std::string GraphModule::type_name() const {
  return body_->type.empty() ? AnyModule::type_name() : body_->type;
}

void GraphModule::note_conversion(DType dtype) {
  body_->conversion = {body_->exported_dtype, dtype};
  if (body_->owner) {
    body_->owner->to(dtype);
  }
}

void GraphModule::note_move(Device device) {
  for (const auto& routine : body_->routines) {
    Graph(routine->graph).move_to(device);
  }
  if (body_->owner) {
    body_->owner->to(device);
  }
}

void GraphModule::check_replaceable(std::string_view path) const {
  const auto is_called = [](const nn::AnyModule& module) {
    const auto* const own = dynamic_cast<const GraphModule*>(&module);
    return own == nullptr || !own->body().routines.empty();
  };
  // One that holds tensors may be replaced for their sake, or to be rid of them.
  if (!is_called(*this) && slots().empty() &&
      std::ranges::none_of(descendants(),
                           [&](const auto& each) { return is_called(*each.second); })) {
    throw nn::ModuleError(
        "'{0}' cannot be replaced: it called no operator when it was exported, so no graph calls "
        "it. Export with '{0}' preserved",
        path);
  }
}

ValueTree GraphModule::forward_trees(const ValueTree& inputs) {
  const std::vector<const Routine*>& rotation = body_->rotation;
  if (rotation.empty()) {
    throw nn::ModuleError("this {} has no graph: it called no operator when it was exported",
                          type_name());
  }
  const size_t turn = rotation.size() == 1 ? 0 : body_->turn++ % rotation.size();
  try {
    return call_directly(*this, *rotation[turn], inputs);
  } catch (...) {
    body_->turn = 0;
    throw;
  }
}

}  // namespace strata
