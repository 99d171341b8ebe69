#include "value_table.h"

#include <algorithm>
#include <cctype>
#include <set>

#include "format.h"

namespace strata::pt2 {
namespace {

using Names = std::vector<std::string>;

/// Subgraphs are closed, so it does not look into them.
void add_names(const Json& arguments, Names& names) {
  if (arguments.is<Array>()) {
    std::ranges::for_each(arguments.items(), [&](const Json& item) { add_names(item, names); });
  } else if (arguments.is<Object>()) {
    for (const auto& [key, member] : arguments.members()) {
      if (key == "name" || key == "as_name") {
        names.push_back(member.string());
      } else if (key != "as_graph") {
        add_names(member, names);
      }
    }
  }
}

void add_uses(const Json& node, Names& names) {
  for (const Json& input : node["inputs"].items()) {
    add_names(input["arg"], names);
  }
}

Names defined_in(const JsonGraph& json_graph) {
  Names names;
  add_names(json_graph.inputs, names);
  for (const Json& node : json_graph.nodes) {
    add_names(node["outputs"], names);
  }
  return names;
}

Json argument_for(const std::string& tag, const std::string& name) {
  return tagged(tag, tagged(tag == "as_tensor" ? "name" : "as_name", name));
}

std::string stack_of(const Json& node) { return node["metadata"]["nn_module_stack"].string(); }

}  // namespace

ValueTable::ValueTable(const Json& graph) {
  const auto adopt = [&](const std::string& table, const std::string& tag) {
    if (const Json* const metas = graph.find(table)) {
      for (const auto& [name, meta] : metas->members()) {
        entries_[name] = {argument_for(tag, name), meta};
      }
    }
  };
  adopt("tensor_values", "as_tensor");
  using enum Scalar::Kind;
  for (const Scalar::Kind kind : {boolean, integer, floating}) {
    adopt(number_table(kind), number_tag(kind));
  }
}

const ValueTable::Entry& ValueTable::entry(const std::string& name) const {
  const auto found = entries_.find(name);
  if (found == entries_.end()) {
    throw IoError("the value {} is not described", in_quotes(name));
  }
  return found->second;
}

std::string ValueTable::new_name(std::string_view stem) {
  std::string name(stem);
  std::ranges::replace_if(
      name, [](unsigned char c) { return c > 127 || std::isalnum(c) == 0; }, '_');
  name.erase(0, name.find_first_not_of("_0123456789"));
  return fmt::format("{}_{}", name.empty() ? "value" : name, count_++);
}

Json ValueTable::add(std::string_view stem, const std::string& tag, Json meta) {
  const std::string name = new_name(stem);
  Json argument = argument_for(tag, name);
  entries_[name] = {argument, std::move(meta)};
  return argument;
}

Array ValueTable::close(const std::vector<JsonGraph*>& json_graphs) const {
  Array outside;
  std::set<std::string> seen;
  for (const JsonGraph* const json_graph : json_graphs) {
    std::ranges::copy(defined_in(*json_graph), std::inserter(seen, seen.end()));
    Names used;
    std::ranges::for_each(json_graph->nodes, [&](const Json& node) { add_uses(node, used); });
    add_names(json_graph->outputs, used);
    for (const std::string& name : used) {
      if (seen.insert(name).second) {
        outside.push_back(entry(name).argument);
      }
    }
  }
  for (JsonGraph* const json_graph : json_graphs) {
    json_graph->inputs.insert(json_graph->inputs.end(), outside.begin(), outside.end());
  }
  return outside;
}

/// PyTorch passes no float or bool into a region. The calls that take one, or that give no tensor,
/// keep their mark instead.
bool ValueTable::belongs_in_region(const Json& node) const {
  if (node["metadata"].find("strata_without_grad") == nullptr) {
    return false;
  }
  Names used;
  add_uses(node, used);
  Names made;
  add_names(node["outputs"], made);
  const auto tag_of = [&](const std::string& name) { return entry(name).argument.choice().first; };
  const auto is_tensor = [&](const std::string& name) { return tag_of(name) == "as_tensor"; };
  const auto can_pass = [&](const std::string& name) {
    return is_tensor(name) || tag_of(name) == "as_sym_int";
  };
  return !made.empty() && std::ranges::all_of(made, is_tensor) &&
         std::ranges::all_of(used, can_pass);
}

Json ValueTable::region(Array nodes) {
  const Json metadata = tagged("nn_module_stack", stack_of(nodes[0]));
  JsonGraph inner{.inputs = {}, .nodes = std::move(nodes), .outputs = {}};
  for (Json& node : inner.nodes) {
    Object own = node["metadata"].members();
    own.erase("strata_without_grad");
    node.at("metadata") = std::move(own);
  }
  for (const std::string& name : defined_in(inner)) {
    inner.outputs.push_back(entry(name).argument);
  }
  const Array operands = close({&inner});
  Json node = Object{{"target", "torch.ops.higher_order.wrap_with_set_grad_enabled"},
                     {"name", new_name("no_grad")},
                     {"outputs", inner.outputs},
                     {"metadata", metadata},
                     {"is_hop_single_tensor_return", false}};
  node.at("inputs").append(node_input("", write_literal(false)));
  node.at("inputs").append(node_input("", subgraph("submod", finish(std::move(inner)))));
  for (const Json& operand : operands) {
    node.at("inputs").append(node_input("", operand));
  }
  return node;
}

Json ValueTable::finish(JsonGraph json_graph) {
  Array nodes;
  for (auto first = json_graph.nodes.begin(); first != json_graph.nodes.end();) {
    // A region stays within one call of a module, so that it can be unflattened.
    const auto last = std::find_if(first, json_graph.nodes.end(), [&](const Json& node) {
      return !belongs_in_region(node) || stack_of(node) != stack_of(*first);
    });
    nodes.push_back(first == last ? std::move(*first) : region({first, last}));
    first = first == last ? first + 1 : last;
  }
  json_graph.nodes = std::move(nodes);

  Json graph = Object{{"tensor_values", Object()},
                      {"sym_int_values", Object()},
                      {"sym_bool_values", Object()},
                      {"sym_float_values", Object()}};
  for (const std::string& name : defined_in(json_graph)) {
    const auto& [argument, meta] = entry(name);
    const std::optional<Scalar::Kind> kind = number_kind(argument.choice().first);
    graph.at(kind ? number_table(*kind) : "tensor_values").at(name) = meta;
  }
  graph.at("inputs") = std::move(json_graph.inputs);
  graph.at("nodes") = std::move(json_graph.nodes);
  graph.at("outputs") = std::move(json_graph.outputs);
  return graph;
}

Json ValueTable::subgraph(std::string_view stem, Json graph) {
  Json argument = tagged("name", new_name(stem));
  argument.at("graph") = std::move(graph);
  return tagged("as_graph", std::move(argument));
}

Json list_of(const Array& arguments) {
  Array names;
  for (const Json& argument : arguments) {
    names.push_back(tagged("name", *name_in(argument)));
  }
  return tagged("as_tensors", std::move(names));
}

Json node_input(std::string_view name, Json argument, bool is_keyword) {
  Json input = Object{{"name", name}, {"kind", is_keyword ? 2 : 1}};
  input.at("arg") = std::move(argument);
  return input;
}

}  // namespace strata::pt2
