#include <strata/autograd/detail/overwrite_scope.h>
#include <strata/graph/detail/aliases.h>
#include <strata/nn/detail/hooked_call.h>
#include <strata/nn/detail/observer.h>
#include <strata/plan/detail/typed_call.h>

#include <algorithm>

#include "precision/adapting_host.h"
#include "precision/conversion.h"
#include "tensors.h"
#include "unflatten/routine.h"
#include "unflatten/seams.h"

namespace strata {
namespace {

using detail::Routine;
using detail::visible_part;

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

  /// `invoke(args)` as a call of the module, which modes and export can see.
  template <class Invoke>
  Values observed(Values args, const Invoke& invoke) {
    detail::ModuleObserver* const observer = detail::observer_of_trees(module_);
    if (observer == nullptr) {
      const detail::EnteredModule entered(module_);
      return invoke(std::move(args));
    }
    Values results;
    const auto forward = [&](const ValueTree& inputs) {
      std::ranges::move(inputs.leaves(), args.begin());
      results = invoke(args);
      return visible_part(routine_.outputs, results);
    };
    Values leaves = observer->call(module_, visible_part(routine_.inputs, args), forward).leaves();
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
      return call_original(*original, *callee, node, std::move(args), bindings);
    }
    return call_replacement(child, *callee, node, settled(std::move(args)), bindings);
  }

  void before_write(const Node& node, Arguments args) override {
    if (detail::is_store(node) &&
        node.operands()[0].ports()[0].node->kind() == Node::Kind::attribute) {
      detail::forget_history(args[0].as<Tensor>());
    }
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

  Values call_original(GraphModule& module, const Routine& callee, const Node& node, Values args,
                       Bindings& bindings) {
    Host host(module, callee, widened());
    const auto plain = [&](Values given) { return host.run(std::move(given), bindings); };
    const GraphModule& owner = owner_of(module);
    if (!detail::has_hooks(module) && !detail::has_hooks(owner)) [[likely]] {
      return host.observed(std::move(args), plain);
    }
    // A call of "name@1" is one of "name" too.
    const auto of_owner = [&](Values given) {
      return detail::run_with_hooks(owner, routine_, node, std::move(given), [&](Values last) {
        return host.settled(plain(std::move(last)));
      });
    };
    return host.observed(settled(std::move(args)), [&](Values given) {
      return &module == &owner
                 ? of_owner(std::move(given))
                 : detail::run_with_hooks(module, routine_, node, std::move(given), of_owner);
    });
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
    return detail::relaid(routine_.graph, node, wanted, given,
                          fmt::format("what has replaced '{}'", node.target()));
  }

  Values call_replacement(nn::AnyModule& module, const Routine& replaced, const Node& node,
                          Arguments args, Bindings& bindings) const {
    if (node.results().size() > replaced.outputs.leaves().size()) {
      throw nn::ModuleError(
          "'{}' cannot be replaced: its callers use tensors that it makes but does not return",
          node.target());
    }
    const ValueTree outputs = module.call(visible_part(replaced.inputs, args));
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

/// Whether no graph calls it, or any module beneath it.
bool is_idle(const nn::AnyModule& module) {
  const auto* const own = dynamic_cast<const GraphModule*>(&module);
  return own != nullptr && own->body().routines.empty() &&
         std::ranges::all_of(module.children(),
                             [](const auto& child) { return is_idle(*child.second); });
}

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
    return visible_part(routine.outputs, boundary.pass(boundary.leaves_of(inputs), run,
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

void GraphModule::check_conversion(DType dtype) const { detail::check_graph_conversion(dtype); }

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
  // One that holds tensors may be replaced for their sake, or to be rid of them.
  if (is_idle(*this) && slots().empty()) {
    throw nn::ModuleError(
        "'{0}' cannot be replaced: it called no operator when it was exported, so no graph calls "
        "it. Export with '{0}' preserved",
        path);
  }
}

void GraphModule::check_hookable() const {
  if (body_->is_called_in_body) {
    throw nn::ModuleError(
        "this {} cannot take hooks: it was called inside the body of a higher-order operator, "
        "which "
        "runs without it. Hook the module that holds the body",
        type_name());
  }
  if (is_idle(*this)) {
    throw nn::ModuleError(
        "this {} cannot take hooks: it called no operator when it was exported, so no graph calls "
        "it. Export with it preserved",
        type_name());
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
    const auto call = [&](const ValueTree& given, int64_t routine) {
      (void)is_training();  // A plan then serves only while this module stays as it is.
      return call_directly(*this, *rotation[routine], given);
    };
    const auto run = [&, routine = static_cast<int64_t>(turn)](const ValueTree& given) {
      return body_->planner ? detail::TypedCall(call, given, routine).run(*body_->planner)
                            : call_directly(*this, *rotation[turn], given);
    };
    return body_->owner ? detail::call_with_hooks(*body_->owner, inputs, run) : run(inputs);
  } catch (...) {
    body_->turn = 0;
    throw;
  }
}

}  // namespace strata
