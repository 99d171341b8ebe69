#include <strata/graph/detail/aliases.h>

#include <algorithm>

#include "graph_writer.h"

// Where PyTorch's loops treat memory otherwise than a plain loop whose results are cloned. Its scan
// hands the first step a copy of each row, and both loops return their last carry as it is.
namespace strata::pt2 {

Dims with_rows_as_operands(Dims positions, int64_t first, const Array& xs, const Array& operands) {
  const int64_t end = first + std::ssize(xs);
  for (int64_t& position : positions) {
    if (position >= end) {
      ++position;  // Past the number of the step.
    } else if (position >= first) {
      const std::string& name = *name_in(xs[position - first]);
      const auto is_whole = [&](const Json& operand) { return *name_in(operand) == name; };
      const auto last = std::ranges::find_if(operands.crbegin(), operands.crend(), is_whole);
      position = end + (operands.crend() - last);
    }
  }
  std::ranges::sort(positions);
  return positions;
}

Dims GraphWriter::rows_in_written_memory(const Node& scan, const Dims& written,
                                         bool is_reverse) const {
  if (written.empty()) {
    return {};
  }
  std::vector<Port> all;
  detail::for_each_port(scan.operands().subspan(1, 3),
                        [&](const Port& port) { all.push_back(port); });
  const detail::Aliases aliases(graph_, detail::Aliases::Unknown::does_not_alias);
  const auto is_written = [&](int64_t at) { return std::ranges::count(written, at) > 0; };
  const auto first = std::ssize(scan.operands()[1].ports());
  Dims rows;
  for (int64_t x = first; x < first + std::ssize(scan.operands()[2].ports()); ++x) {
    bool is_shared = false;
    for (int64_t other = 0; other < std::ssize(all); ++other) {
      is_shared = is_shared || (other != x && (is_written(x) || is_written(other)) &&
                                aliases.may_share(*all[x].node, *all[other].node));
    }
    if (is_shared && is_reverse) {
      throw IoError(
          "it scans in reverse over memory that it writes through another operand, which a file "
          "cannot express; scan over a clone");
    }
    if (is_shared || is_written(x)) {
      rows.push_back(x - first);
    }
  }
  return rows;
}

void GraphWriter::select_own_rows(JsonGraph& body, size_t first, const Array& xs,
                                  const Dims& rows) {
  if (rows.empty()) {
    return;
  }
  ValueTable& values = file_.values;
  const Json step = new_tensor("step", {{}, DType::int64});
  const Json index = values.add("index", "as_sym_int", spelling_.step_meta(Scalar::Kind::integer));
  JsonGraph start;
  GraphWriter writer(Graph(), file_, start, modules_);
  writer.add_node(target_for("aten::item"), Array(1, node_input("self", step)), Array(1, index))
      .at("metadata")
      .at("strata_step") = "1";
  for (const int64_t row : rows) {
    Json& input = body.inputs.at(first + row);
    const Json selected =
        std::exchange(input, values.add("row", "as_tensor", values.meta_of(*name_in(input))));
    const Array args{node_input("self", xs[row]), node_input("dim", write_literal(0)),
                     node_input("index", index)};
    writer.add_node(target_for("aten::select.int"), args, Array(1, selected))
        .at("metadata")
        .at("strata_same_as") = *name_in(input);
  }
  body.inputs.insert(body.inputs.begin() + std::ssize(xs) + static_cast<int64_t>(first), step);
  body.nodes.insert(body.nodes.begin(), start.nodes.begin(), start.nodes.end());
}

void GraphWriter::separate_carry(Node& loop, size_t count) {
  if (!loop.op().value().schema().is_mutating()) {
    return;
  }
  const Graph& body = subgraphs_of(loop).back()->graph();
  const detail::Aliases aliases(body, detail::Aliases::Unknown::does_not_alias);
  const auto maker = [&](size_t i) { return body.output().operands()[i].ports()[0].node; };
  for (uint32_t item = 0; item < count; ++item) {
    bool is_shared = aliases.use_of(*maker(item)).is_outside;
    for (size_t earlier = 0; earlier < item; ++earlier) {
      is_shared = is_shared || aliases.may_share(*maker(earlier), *maker(item));
    }
    if (is_shared) {
      const Json last = argument(Port(loop, 0, item));
      define({loop, 0, item}, write_clones({&last, 1}).at(0));
    }
  }
}

}  // namespace strata::pt2
