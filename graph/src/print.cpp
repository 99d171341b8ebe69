#include <fmt/ranges.h>
#include <strata/graph/detail/node_call.h>
#include <strata/graph/graph.h>
#include <strata/graph/printable.h>

#include <algorithm>

#include "body.h"

namespace strata {
namespace {

std::string spec_text(const TensorSpec& spec) {
  return fmt::format("{}{}", spec.dtype, spec.shape);
}

std::string result_text(const ResultSpec& result) {
  if (const auto* const spec = std::get_if<TensorSpec>(&result)) {
    return spec_text(*spec);
  }
  if (const auto* const value = std::get_if<Value>(&result)) {
    return to_string(*value);
  }
  std::vector<std::string> items;
  std::ranges::transform(std::get<std::vector<TensorSpec>>(result), std::back_inserter(items),
                         spec_text);
  return fmt::format("[{}]", fmt::join(items, ", "));
}

std::string results_text(const Node& node) {
  std::vector<std::string> results;
  std::ranges::transform(node.results(), std::back_inserter(results), result_text);
  return results.size() == 1 ? results[0] : fmt::format("({})", fmt::join(results, ", "));
}

std::string declaration(const Node& node) {
  return node.results().empty() ? node.name()
                                : fmt::format("{}: {}", node.name(), results_text(node));
}

/// The operands, leaving out those that the schema's defaults would fill in.
std::string call_text(const Node& node, const Op& op) {
  std::vector<std::string> shown;
  bool needs_names = false;
  for (size_t i = 0; i < node.operands().size(); ++i) {
    const Parameter& argument = op.schema().arguments[i];
    const std::string text = to_string(node.operands()[i]);
    const bool is_default = argument.default_value && to_string(*argument.default_value) == text;
    needs_names = needs_names || is_default || argument.is_keyword_only;
    if (!is_default) {
      shown.push_back(needs_names ? fmt::format("{}={}", argument.name, text) : text);
    }
  }
  return fmt::format("{}({})", op, fmt::join(shown, ", "));
}

std::string statement(const Node& node) {
  if (const std::optional<Op>& op = node.op()) {
    return op->schema().results.empty()
               ? call_text(node, *op)
               : fmt::format("{} = {}", declaration(node), call_text(node, *op));
  }
  if (node.kind() == Node::Kind::assertion) {
    const bool has_message = to_string(node.operands()[1]) != R"("")";
    return fmt::format("check({})", fmt::join(node.operands().first(has_message ? 2 : 1), ", "));
  }
  if (node.kind() == Node::Kind::attribute) {
    return fmt::format("{} = self.{}", declaration(node), node.target());
  }
  if (node.kind() == Node::Kind::module_call) {
    return fmt::format("{}{}self.{}({})", node.results().empty() ? "" : declaration(node),
                       node.results().empty() ? "" : " = ", node.target(),
                       fmt::join(node.operands(), ", "));
  }
  if (node.kind() == Node::Kind::output) {
    return fmt::format("return ({})", fmt::join(node.operands(), ", "));
  }
  return declaration(node);
}

/// Each subgraph stands before the node that uses it, one level further in.
std::string graph_text(const Graph& graph, const std::string& indent) {
  std::vector<std::string> inputs;
  for (const Node* const input : graph.inputs()) {
    inputs.push_back(printable(declaration(*input)));
  }
  std::string text = fmt::format("graph({}):\n", fmt::join(inputs, ", "));
  for (const SymBool guard : graph.shape_env().guards()) {
    text += fmt::format("{}guard {}\n", indent, printable(to_string(guard)));
  }
  for (const Node* const node : graph.nodes()) {
    for (const Subgraph* const subgraph : subgraphs_of(*node)) {
      text += fmt::format("{}{} = {}", indent, subgraph->name(),
                          graph_text(subgraph->graph(), indent + "  "));
    }
    if (node->kind() != Node::Kind::input) {
      text += fmt::format("{}{}\n", indent, *node);
    }
  }
  return text;
}

/// What stands between the quotes of a DOT string that shows `text` as one line.
std::string dot_text(std::string_view text) {
  std::string result;
  for (const char c : printable(text)) {
    if (c == '&') {
      result += "&amp;";
    } else {
      result += c == '"' || c == '\\' ? std::string{'\\', c} : std::string{c};
    }
  }
  return result;
}

std::string dot_id(const Node& node) { return '"' + dot_text(node.name()) + '"'; }

std::string dot_attributes(const Node& node) {
  if (const std::optional<Op>& op = node.op()) {
    return fmt::format(R"(label="{}\n{}")", dot_text(call_text(node, *op)),
                       dot_text(declaration(node)));
  }
  const bool is_signature = node.kind() == Node::Kind::input || node.kind() == Node::Kind::output;
  return fmt::format(R"(label="{}", fillcolor={})", dot_text(statement(node)),
                     is_signature ? "lightblue" : "lightyellow");
}

}  // namespace

std::string to_string(const Port& port) {
  if (port.node == nullptr) {
    return "None";
  }
  const std::optional<Op>& op = port.node->op();
  std::string text = port.node->name();
  if (port.result > 0 || (op ? op->schema().results.size() : port.node->results().size()) > 1) {
    text += fmt::format("[{}]", port.result);
  }
  return port.item ? fmt::format("{}[{}]", text, *port.item) : text;
}

std::string to_string(const Operand& operand) {
  if (const Value* const literal = operand.literal()) {
    return to_string(*literal);
  }
  const std::string ports = fmt::format("{}", fmt::join(operand.ports(), ", "));
  return operand.is_list() ? '[' + ports + ']' : ports;
}

std::string to_string(const Node& node) {
  std::vector<std::string> notes;
  if (node.modules.size() > 1) {
    const ModuleFrame& module = node.modules.back();
    notes.push_back(module.call == 0 ? fmt::format("in {}", module.path)
                                     : fmt::format("in {}@{}", module.path, module.call));
  }
  if (node.without_grad) {
    notes.emplace_back("no grad");
  }
  for (const auto& [key, value] : node.metadata) {
    if (!detail::is_bookkeeping(key, value)) {
      notes.push_back(fmt::format("{}={:?}", key, value));
    }
  }
  return printable(notes.empty()
                       ? statement(node)
                       : fmt::format("{}  # {}", statement(node), fmt::join(notes, ", ")));
}

std::string to_string(const Graph& graph) { return graph_text(graph, "  "); }

std::string to_dot(const Graph& graph) {
  std::string text =
      "digraph strata {\n"
      "  node [shape=box, style=\"rounded,filled\", fillcolor=white, fontname=monospace];\n";
  std::map<int64_t, const Node*> definers;
  for (const Node* const node : graph.nodes()) {
    const std::string id = dot_id(*node);
    text += fmt::format("  {} [{}];\n", id, dot_attributes(*node));
    detail::for_each_port(node->operands(), [&](const Port& port) {
      text += fmt::format("  {} -> {};\n", dot_id(*port.node), id);
    });
    for (const Scalar& symbol : detail::symbols_used_by(*node)) {
      if (const auto found = definers.find(symbol.word()); found != definers.end()) {
        text += fmt::format("  {} -> {} [style=dashed];\n", dot_id(*found->second), id);
      }
    }
    for (const Scalar& symbol : node->defined_symbols()) {
      definers.emplace(symbol.word(), node);
    }
  }
  return text + "}\n";
}

}  // namespace strata
