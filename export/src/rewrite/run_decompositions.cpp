#include <strata/dispatch/key_scope.h>
#include <strata/export/rewrite.h>
#include <strata/graph/detail/node_call.h>
#include <strata/graph/detail/numbers.h>
#include <strata/graph/detail/precision_note.h>

#include <algorithm>

#include "rewrite/bodies.h"
#include "training/mode_calls.h"

namespace strata {
namespace rewriting {
namespace {

std::vector<const Node*> calls_in(const Fragment& fragment) {
  std::vector<const Node*> calls;
  std::ranges::copy_if(fragment.graph.nodes(), std::back_inserter(calls),
                       [](const Node* node) { return node->op().has_value(); });
  return calls;
}

/// Whether the call was told to cast its first operand, and found nothing to do. It would under
/// `Autocast`, or after `to(dtype)`.
bool skipped_cast(const Node& node, const Fragment& parts) {
  const auto is_dtype = [](const Operand& operand) {
    return operand.literal() != nullptr && operand.literal()->kind() == Value::Kind::dtype;
  };
  return std::ranges::any_of(node.operands(), is_dtype) && node.operands()[0].ports().size() == 1 &&
         !node.operands()[0].is_list() && !node.op().value().schema().is_mutating() &&
         detail::precision_note(node) != detail::PrecisionNote::no_copy &&
         detail::has_idle_cast(*parts.graph.inputs()[0]);
}

/// Whether `parts` gives all that later nodes read of `node`.
bool stands_for(const Fragment& parts, Node& node) {
  const std::vector<Port> ports = result_ports(node);
  bool does = parts.result_count() == ports.size();
  for (const Node* const user : node.users()) {
    detail::for_each_port(user->operands(), [&](const Port& port) {
      const auto index = static_cast<size_t>(std::ranges::find(ports, port) - ports.begin());
      does = does &&
             (port.node != &node || (index < ports.size() && parts.result(index).node != nullptr));
    });
  }
  return does && std::ranges::all_of(node.defined_symbols(), [&](const Scalar& symbol) {
           return std::ranges::any_of(calls_in(parts), [&](const Node* call) {
             return std::ranges::count(call->defined_symbols(), symbol.word(), &Scalar::word) > 0;
           });
         });
}

/// Works out the edits for one graph. Each call is traced on the layouts that Strata gives its
/// operands, which need not be those that a file recorded: the parts of `reshape` depend on them.
class Decomposer {
 public:
  struct Task {
    const Decompositions& table;
    const DecomposeOptions& options;
    ModeLosses losses = {};
  };

  Decomposer(Task& task, const Graph& graph, Device device, std::string_view path)
      : task_(task), all_{graph}, places_(graph, device), path_(path) {}

  GraphEdits run() && {
    for (Node* const node : all_.graph.nodes()) {
      if (is_traceable(*node)) {
        visit(*node);
      }
    }
    rewrite_bodies(all_, "run_decompositions", [&](Graph& body, const Node& holder) {
      GraphEdits edits =
          Decomposer(task_, body, places_.device_of(holder), detail::module_path(holder, path_))
              .run();
      const bool has_any = !edits.edits.empty() || !edits.bodies.empty();
      edits.apply();
      return has_any;
    });
    return std::move(all_);
  }

 private:
  [[nodiscard]] std::vector<Example> examples_for(const Node& node) const {
    std::vector<Example> examples;
    detail::for_each_port(node.operands(), [&](const Port& port) {
      const auto changed = layouts_.find(port);
      examples.push_back(places_.example_of(
          *port.node, changed != layouts_.end() ? changed->second : *port.spec()));
    });
    return examples;
  }

  [[nodiscard]] Fragment trace(const Node& node, FragmentOptions options) const {
    options.subject = fmt::format("the decomposition of {}", node.op().value());
    options.allows_data = true;
    options.original = &node;
    return trace_call(all_.graph.shape_env(), node.op().value(), node.operands(),
                      examples_for(node), options);
  }

  void visit(Node& node) {
    const Op& op = node.op().value();
    const bool is_listed = task_.table.find(op) != nullptr;
    const bool is_kept =
        (op.is_composite() || is_listed) && task_.options.keeps && task_.options.keeps(node);
    // A check of symbols may be the very reason that they are known to pass it.
    if (node.results().empty() && !op.schema().is_mutating() && !is_listed &&
        !detail::symbols_used_by(node).empty()) {
      return;
    }
    std::optional<Fragment> parts;
    bool casts_first = false;
    try {
      parts = trace(node, {});
      casts_first = !is_kept && skipped_cast(node, *parts);
      if (casts_first && parts->sources[0] && shows_copies()) {
        return;
      }
      if (casts_first) {
        parts = trace(node, {.casts_first = true});
      }
    } catch (const Error& error) {
      if (is_listed && !is_kept) {
        throw GraphError("run_decompositions: nothing was changed, since '{}' cannot be traced: {}",
                         node.name(), error.what());
      }
      log_message(LogLevel::info, "'{}' stays whole: {}", node.name(), error.what());
      return;
    }
    if (may_view_unseen(op, examples_for(node), *parts) && shows_copies()) {
      return;
    }
    if (!is_kept && std::ranges::any_of(calls_in(*parts), [&](const Node* call) {
          return task_.table.find(*call->op()) != nullptr;
        })) {
      parts = with_table(node, *parts, casts_first);
    }
    const std::vector<const Node*> calls = calls_in(*parts);
    const bool is_itself = calls.size() == 1 && calls[0]->op() == op;
    const std::vector<Port> ports = result_ports(node);
    for (size_t i = 0; i < std::min(ports.size(), parts->result_count()); ++i) {
      if (const TensorSpec* const spec = parts->result(i).spec()) {
        layouts_.emplace(ports[i], *spec);
      }
    }
    if (!is_kept && (!is_itself || is_listed) && stands_for(*parts, node)) {
      add_edit(node, std::move(*parts));
    }
  }

  /// Its results must be as the `plain` ones are, in layout and in the memory that they share.
  [[nodiscard]] Fragment with_table(Node& node, const Fragment& plain, bool casts_first) const {
    std::vector<Promise> promises;
    for (size_t i = 0; i < plain.result_count() && plain.result(i).node != nullptr; ++i) {
      Promise& promise = promises.emplace_back(Promise{*plain.result(i).spec()});
      for (size_t input = 0; input < plain.written.size(); ++input) {
        promise.may_share.push_back(plain.sources[i] == input);
      }
      promise.may_share_others = plain.sources[i].has_value();
    }
    if (promises.size() != plain.result_count() || !node.defined_symbols().empty()) {
      promises.clear();
    }
    try {
      Fragment parts = trace(node, {.decompositions = task_.table,
                                    .promises = std::move(promises),
                                    .casts_first = casts_first});
      refuse_outside_effects(parts, "its function");
      if (parts.written != plain.written || !stands_for(parts, node) ||
          (parts.sources != plain.sources && shows_copies())) {
        throw GraphError("its function does not give, write and view what the operator does");
      }
      return parts;
    } catch (const Error& error) {
      throw GraphError("run_decompositions: nothing was changed, since '{}' cannot be replaced: {}",
                       node.name(), error.what());
    }
  }

  /// Otherwise a copy can stand for a view, or for the tensor itself.
  [[nodiscard]] bool shows_copies() const {
    if (!shows_copies_) {
      shows_copies_ = std::ranges::any_of(all_.graph.nodes(), [](const Node* node) {
        return node->op() && (node->op()->schema().is_mutating() || adds_hook(*node->op()) ||
                              node->op()->has_tag(Tag::addresses_storage));
      });
    }
    return *shows_copies_;
  }

  void add_edit(Node& node, Fragment parts) {
    Edit& edit = all_.edits.emplace_back(Edit{.fragment = std::move(parts),
                                              .inputs = readings_of(node),
                                              .erased = {&node},
                                              .position = &node,
                                              .modules = node.modules,
                                              .without_grad = node.without_grad,
                                              .note = detail::precision_note(node)});
    const std::vector<Port> ports = result_ports(node);
    for (size_t i = 0; i < ports.size(); ++i) {
      if (edit.fragment.result(i).node != nullptr) {
        edit.results.emplace_back(ports[i], i);
      }
    }
    task_.losses.note(node, detail::module_path(node, path_));
  }

  Task& task_;
  GraphEdits all_;
  Places places_;
  std::string path_;
  detail::PortMap<TensorSpec> layouts_;
  mutable std::optional<bool> shows_copies_;
};

}  // namespace
}  // namespace rewriting

void run_decompositions(ExportedProgram& program, const Decompositions& decompositions,
                        const DecomposeOptions& options) {
  const CleanStateScope unseen;
  program.verify();
  if (program.converted_to) {
    throw ExportError(
        "run_decompositions: the program has been converted to {}, and the parts of its calls "
        "would be those for its old dtype; unflatten it and export that first",
        *program.converted_to);
  }
  rewriting::Decomposer::Task task{decompositions, options};
  const Device device = program.state.empty() ? Device() : program.state.begin()->second.device();
  rewriting::Decomposer(task, program.graph, device, "").run().apply();
  task.losses.apply(program);
}

}  // namespace strata
