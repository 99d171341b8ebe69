#include <strata/higher_order/body.h>
#include <strata/kernels/copy.h>
#include <strata/kernels/factories.h>
#include <strata/kernels/indexing.h>
#include <strata/kernels/matmul.h>
#include <strata/kernels/pointwise.h>
#include <strata/kernels/reductions.h>
#include <strata/kernels/views.h>

#include <algorithm>
#include <limits>
#include <numbers>

#include "graph_reader.h"
#include "value_table.h"

// `flex_attention` is read as plain operators on the whole matrix of scores, as PyTorch computes it
// without compiling. They stand in a `checkpoint`, so that backward keeps no such matrix.
//
// Its arguments: query, key, value, score_mod, mask_mod, scale, options for PyTorch's compiler, and
// what each of the two functions captures.
namespace strata::pt2 {
namespace {

/// Batch, head, query and key.
constexpr size_t score_rank = 4;

/// A node that holds only the function `argument`, with these dtypes for its first inputs. PyTorch
/// traces it with narrower ones than it runs it with.
Json with_input_dtypes(const Json& argument, const std::vector<DType>& dtypes) {
  if (argument.find("as_graph") == nullptr) {
    throw IoError("its score_mod and its block mask must each be one subgraph");
  }
  Json graph = argument["as_graph"]["graph"];
  const Array inputs = graph["inputs"].items();
  for (size_t i = 0; i < std::min(dtypes.size(), inputs.size()); ++i) {
    graph.at("tensor_values").at(inputs[i]["as_tensor"]["name"].string()).at("dtype") =
        write_dtype(dtypes[i]);
  }
  Array nodes = graph["nodes"].items();
  std::erase_if(nodes, [](const Json& node) {
    return operator_name(node["target"].string()) == "aten::_assert_tensor_metadata";
  });
  graph.at("nodes") = std::move(nodes);
  return tagged("inputs",
                Array(1, node_input("", tagged("as_graph", tagged("graph", std::move(graph))))));
}

/// `f` at every position of the scores, with size 1 along each dim that it ignores. `operands` has
/// the indices along the four dims from `first`, and before them what has all four.
Tensor at_every_position(const Subgraph& f, const Tensors& operands, size_t first, size_t dim = 0) {
  if (dim == score_rank) {
    const Tensors results = f(operands);
    if (results.size() != 1 || results[0].dim() != 0) {
      throw IoError("its score_mod and its mask_mod must each give one tensor of rank 0");
    }
    return results[0];
  }
  std::vector<BatchDim> dims(operands.size());
  std::fill_n(dims.begin(), first, 0);
  dims[first + dim] = 0;
  const auto inner = [&](std::span<const Tensor> some) {
    return Tensors{at_every_position(f, {some.begin(), some.end()}, first, dim + 1)};
  };
  const auto [results, found] = detail::call_batched(
      inner, {operands, dims}, operands[first + dim].sym_size(0), Randomness::error);
  return found[0] ? movedim(results[0], *found[0], 0) : unsqueeze(results[0], 0);
}

/// Repeats each head of a key or a value for the query heads that share it.
Tensor with_heads(const Tensor& shared, SymInt heads) {
  const Shape& shape = shared.sym_sizes();
  if (is_known(shape[1] == heads)) {
    return shared;
  }
  return flatten(
      expand(unsqueeze(shared, 2), {shape[0], shape[1], heads / shape[1], shape[2], shape[3]}), 1,
      2);
}

/// The dims of the tensor that `meta` describes, outermost in memory first.
Dims order_in_memory(const Json& meta) {
  const Array& strides = meta["strides"].items();
  Dims order{0, 1, 2, 3};
  if (strides.size() == order.size()) {
    std::ranges::sort(order, std::greater(),
                      [&](int64_t d) { return std::pair(hint_of(strides[d]), -d); });
  }
  return order;
}

struct FlexAttention {
  /// Takes the query, key and value, and then the captured tensors.
  Tensors operator()(std::span<const Tensor> operands) const {
    const Tensor query = to(operands[0], dtype);
    const Tensor key = with_heads(to(operands[1], dtype), query.sym_size(1));
    const Tensor value = with_heads(to(operands[2], dtype), query.sym_size(1));
    const Tensor scores = matmul(to(query, wide), transpose(to(key, wide), -2, -1)) * scale;
    Tensors indices(score_rank);
    std::ranges::transform(scores.sym_sizes(), indices.begin(),
                           [&](SymInt size) { return arange(size, scores.device()); });

    const Tensor is_kept =
        at_every_position(mask_mod, joined(indices, operands.subspan(3 + score_captures)), 0);
    // What score_mod makes of a masked score, be it NaN, must not reach the gradients.
    const Tensors given = joined(Tensors{where(is_kept, scores, detach(scores))}, indices);
    const Tensor modified =
        at_every_position(score_mod, joined(given, operands.subspan(3, score_captures)), 1);
    constexpr double lowest = -std::numeric_limits<double>::infinity();
    const Tensor logits =
        masked_fill(expand(to(modified, wide), scores.sym_sizes()), logical_not(is_kept), lowest);

    // A row that is masked whole gives zeros.
    const Tensor largest = amax(detach(logits), -1, true);
    const Tensor is_empty = eq(largest, lowest);
    const Tensor weights = exp(logits - masked_fill(largest, is_empty, 0));
    const Tensor total = masked_fill(sum(weights, -1, true), is_empty, 1);
    const Tensor attended = matmul(to(weights / total, dtype), value);

    // Later views rely on the layout that the file gives the result.
    Dims back(order.size());
    for (size_t d = 0; d < order.size(); ++d) {
      back[order[d]] = static_cast<int64_t>(d);
    }
    const auto in_bits = [&](const Tensor& statistic) {
      return to(squeeze(statistic, -1) / std::numbers::ln2, statistics_dtype);
    };
    return {permute(contiguous(permute(attended, order)), back), in_bits(log(total) + largest),
            in_bits(largest)};
  }

  const Subgraph& score_mod;
  const Subgraph& mask_mod;
  size_t score_captures;
  Scalar scale;
  DType dtype;
  DType wide;
  DType statistics_dtype;
  Dims order;
};

}  // namespace

void GraphReader::read_flex_attention(const Json& node) {
  const Array& outputs = node["outputs"].items();
  if (outputs.size() < 2 || outputs.size() > 3) {
    throw IoError("it has {} results, but must have 2 or 3", outputs.size());
  }
  const DType dtype = read_dtype(meta_of(outputs[0])["dtype"]);
  const DType wide = dtype == DType::float64 ? dtype : DType::float32;

  std::vector<Port> ports;
  for (const size_t position : {0, 1, 2}) {
    if (ports.emplace_back(port_in(operand(argument_at(node, position)))).spec()->dim() != 4) {
      throw IoError("its query, key and value must have rank 4");
    }
  }
  const auto read_function = [&](size_t position, const std::vector<DType>& dtypes) {
    std::vector<Operand> operands(dtypes.size(), ports[0]);  // Any tensor holds their places.
    for (const Operand& captured : items_of(argument_at(node, position + 4))) {
      operands.push_back(captured);
      if (captured.literal() == nullptr) {
        ports.push_back(port_in(captured));
      }
    }
    return read_body(with_input_dtypes(argument_at(node, position), dtypes), 0, operands);
  };
  constexpr DType index = DType::int64;
  const Operand score_mod = read_function(3, {wide, index, index, index, index});
  const size_t score_captures = ports.size() - 3;
  const Operand mask_mod = read_function(4, {index, index, index, index});

  const FlexAttention attention{.score_mod = Subgraph::of(*score_mod.literal()),
                                .mask_mod = Subgraph::of(*mask_mod.literal()),
                                .score_captures = score_captures,
                                .scale = number_in(operand(argument_at(node, 5))),
                                .dtype = dtype,
                                .wide = wide,
                                .statistics_dtype = read_dtype(meta_of(outputs[1])["dtype"]),
                                .order = order_in_memory(meta_of(outputs[0]))};
  Tensors examples(ports.size());
  std::ranges::transform(ports, examples.begin(),
                         [](const Port& port) { return example_tensor(*port.spec()); });
  const CallablePtr body = capture({attention}, examples).bodies[0];
  const Op checkpoint = get_op("higher_order::checkpoint");
  ShapeContext context(checkpoint);
  Node& call =
      add_call(checkpoint, {body, ports}, {Subgraph::of(body).result_specs(context, examples)});
  for (uint32_t i = 0; i < outputs.size(); ++i) {
    define(outputs[i]["as_tensor"]["name"].string(), Port(call, 0, i));
  }
}

}  // namespace strata::pt2
