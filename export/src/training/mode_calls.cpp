#include "training/mode_calls.h"

#include <strata/graph/subgraph.h>

#include <algorithm>
#include <unordered_map>

#include "paths.h"

namespace strata::detail {
namespace {

/// What decomposition makes of `batch_norm` in evaluation mode.
bool is_evaluating_norm(const Op& op) {
  return op.name() == "aten::_native_batch_norm_legit_no_training";
}

/// `literal_at(i)` is null for a tensor.
template <class LiteralAt>
bool follows_mode(const Op& op, const LiteralAt& literal_at) {
  const std::optional<size_t> position = mode_argument(op);
  if (!position) {
    return is_evaluating_norm(op);
  }
  const Value* const given = literal_at(*position);
  if (given == nullptr || (given->is_number() && given->as<Scalar>().is_symbolic())) {
    return false;
  }
  const std::optional<size_t> statistic = op.schema().find_argument("running_mean");
  return statistic ? literal_at(*statistic) == nullptr : !op.schema().find_argument("momentum");
}

void add_mode_calls(const Graph& graph, std::string_view path, const Node* holder,
                    std::vector<ModeCall>& calls) {
  for (const Node* const node : graph.nodes()) {
    if (is_mode_call(*node)) {
      calls.push_back({node, std::string(module_path(*node, path)), holder});
    }
    for (const Subgraph* const body : subgraphs_of(*node)) {
      add_mode_calls(body->graph(), module_path(*node, path), holder != nullptr ? holder : node,
                     calls);
    }
  }
}

/// Finds the modules of a program for the calls in the subgraphs of one of its nodes.
class Adoption {
 public:
  using Entries = std::unordered_map<std::string_view, const ModuleEntry*>;

  Adoption(const Entries& entries, const Node& holder)
      : entries_(entries), outer_(holder.modules) {}

  [[nodiscard]] bool is_ours(const ModuleStack& stack) const {
    const auto is_same = [](const ModuleFrame& a, const ModuleFrame& b) {
      return a.path == b.path && (a.path.empty() || a.type == b.type);
    };
    return stack.empty() || (entries_.contains(stack.back().path) &&
                             std::ranges::mismatch(outer_, stack, is_same).in1 == outer_.end());
  }

  void operator()(Graph& body) const {
    for (Node* const node : body.nodes()) {
      if (!is_ours(node->modules)) {
        node->modules = rebased(node->modules.back());
      }
      edit_bodies(body, *node, *this);
    }
  }

 private:
  /// The other program's root is one of the holder's modules.
  [[nodiscard]] ModuleStack rebased(const ModuleFrame& frame) const {
    ModuleStack stack = outer_;
    for (const ModuleFrame& root : outer_) {
      const std::string path = root.path.empty() ? frame.path : root.path + '.' + frame.path;
      const auto found = entries_.find(path);
      if (found != entries_.end() && found->second->type == frame.type &&
          is_beneath(path, outer_.back().path)) {
        stack.push_back({path, frame.type, frame.call});
        break;
      }
    }
    return stack;
  }

  const Entries& entries_;
  const ModuleStack& outer_;
};

}  // namespace

std::optional<size_t> mode_argument(const Op& op) {
  const std::vector<Parameter>& arguments = op.schema().arguments;
  const auto found = std::ranges::find_if(arguments, [](const Parameter& argument) {
    const std::string& name = argument.name;
    return !argument.type.is_list &&
           (argument.type.base == Type::Base::boolean
                ? name == "train" || name == "training" || name == "use_input_stats"
                : argument.type.base == Type::Base::floating && name == "dropout_p");
  });
  return found != arguments.end() ? std::optional<size_t>(found - arguments.begin()) : std::nullopt;
}

bool is_attention(const Op& op) {
  const std::optional<size_t> position = mode_argument(op);
  return position && op.schema().arguments[*position].type.base == Type::Base::floating;
}

bool is_mode_call(const Op& op, Arguments args) {
  return follows_mode(op, [&](size_t i) { return args[i].is_tensor() ? nullptr : &args[i]; });
}

bool is_mode_call(const Node& node) {
  static const Value absent;
  return node.op() && follows_mode(*node.op(), [&](size_t i) {
           const Operand& operand = node.operands()[i];
           const bool is_absent = !operand.ports().empty() && operand.ports()[0].node == nullptr;
           return is_absent ? &absent : operand.literal();
         });
}

const Operand* operand_named(const Node& call, std::string_view name) {
  const std::optional<size_t> position = call.op().value().schema().find_argument(name);
  return position ? &call.operands()[*position] : nullptr;
}

bool ModeCall::is_training() const {
  const std::optional<size_t> position = mode_argument(node->op().value());
  if (!position) {
    return false;
  }
  const Value& given = *node->operands()[*position].literal();
  return given.is_none() ? !is_attention(node->op().value()) : given.as<double>() != 0;
}

double ModeCall::dropout_p() const {
  return operand_named(*node, "dropout_p")->literal()->as<std::optional<double>>().value_or(0);
}

std::vector<ModeCall> mode_calls(const Graph& graph, std::string_view path) {
  std::vector<ModeCall> calls;
  add_mode_calls(graph, path, nullptr, calls);
  return calls;
}

std::string_view module_path(const Node& node, std::string_view otherwise) {
  return node.modules.empty() ? otherwise : std::string_view(node.modules.back().path);
}

void edit_bodies(Graph& graph, Node& node, const std::function<void(Graph&)>& edit) {
  for (size_t i = 0; i < node.operands().size(); ++i) {
    const Value* const literal = node.operands()[i].literal();
    const Subgraph* const body = literal != nullptr ? Subgraph::find(*literal) : nullptr;
    if (body != nullptr && !mode_calls(body->graph()).empty()) {
      Graph copy = body->graph().clone();
      edit(copy);
      graph.set_operand(node, i, body->with_graph(std::move(copy)).share());
    }
  }
}

void adopt_bodies(ExportedProgram& program) {
  Adoption::Entries entries;
  for (const ModuleEntry& entry : program.modules) {
    entries.emplace(entry.path, &entry);
  }
  for (Node* const node : program.graph.nodes()) {
    const Adoption adoption(entries, *node);
    const auto has_strangers = [&](const Subgraph* body) {
      return std::ranges::any_of(mode_calls(body->graph()), [&](const ModeCall& call) {
        return !adoption.is_ours(call.node->modules);
      });
    };
    if (std::ranges::any_of(subgraphs_of(*node), has_strangers)) {
      edit_bodies(program.graph, *node, adoption);
    }
  }
}

}  // namespace strata::detail
