#include "graph_reader.h"
#include "graph_writer.h"

// PyTorch has nothing that could give a root its gradient, so the node keeps its own name, and
// PyTorch refuses the file. Its arguments are the root, the operands, `exact` and then the bodies.
namespace strata::pt2 {

void GraphWriter::write_custom_root(Node& node) {
  const Json root = list_of(arguments(node.operands()[1]));
  Array operands = arguments(node.operands()[2]);
  const Array bodies = write_bodies(node, operands);
  if (bodies.size() == 2) {
    throw IoError("it has one solver, but must have both or neither");
  }
  Array args{root, list_of(operands), argument(node.operands()[5])};
  args.insert(args.end(), bodies.begin(), bodies.end());
  add_higher_order("custom_root", args, new_results(node));
}

void GraphReader::read_custom_root(const Json& node) {
  const std::vector<Operand> root = carried(argument_at(node, 0));
  const std::vector<Operand> shared = items_of(argument_at(node, 1));
  const std::vector<Operand> all = joined(joined(root, root), shared);
  const bool has_solvers = node["inputs"].items().size() > 4;
  const auto solver = [&](size_t position) {
    return has_solvers ? read_body(node, position, all) : Operand(Value());
  };
  add_higher_order("higher_order::custom_root", node,
                   {read_body(node, 3, all), tensors_among(root), tensors_among(shared), solver(4),
                    solver(5), argument_at(node, 2)["as_bool"].boolean()});
}

}  // namespace strata::pt2
