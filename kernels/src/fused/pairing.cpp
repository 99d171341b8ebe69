#include "fused/pairing.h"

#include <algorithm>

namespace strata::cpu {

namespace {

using detail::FusedNode;

/// Nothing unless `node` does just that to two floating inputs.
std::optional<Arithmetic> arithmetic_of(const FusedNode& node, std::span<const FusedNode> nodes,
                                        std::span<const Scalar> numbers) {
  if (node.kind != FusedNode::Kind::apply || node.pair || !is_floating(node.dtype)) {
    return std::nullopt;
  }
  if (const int32_t alpha = node.inputs[2];
      alpha != FusedNode::absent &&
      (nodes[alpha].kind != FusedNode::Kind::number || !numbers[nodes[alpha].index].is(1))) {
    return std::nullopt;
  }
  constexpr std::array<std::string_view, 4> names = {"aten::add", "aten::mul", "aten::sub",
                                                     "aten::rsub"};
  const auto* const found = std::ranges::find(names, node.op.value().name());
  return found != names.end() ? std::optional(static_cast<Arithmetic>(found - names.begin()))
                              : std::nullopt;
}

}  // namespace

detail::FusedBody with_pairs(const detail::FusedBody& body, std::span<const Scalar> numbers) {
  std::vector<FusedNode> nodes = body.nodes;
  std::vector<int> readers(nodes.size());
  for (const FusedNode& node : nodes) {
    for (const int32_t input : node.inputs) {
      if (input != FusedNode::absent) {
        ++readers[input];
      }
    }
  }
  std::vector<bool> is_taken(nodes.size());
  for (FusedNode& node : nodes) {
    std::optional<Arithmetic> second = arithmetic_of(node, nodes, numbers);
    for (size_t side = 0; second && side < 2 && !node.pair; ++side) {
      const int32_t input = node.inputs[side];
      const FusedNode& maker = nodes[input];
      const std::optional<Arithmetic> first = readers[input] == 1 && maker.axes == node.axes
                                                  ? arithmetic_of(maker, nodes, numbers)
                                                  : std::nullopt;
      if (!first) {
        continue;
      }
      if (side == 1 && *second >= Arithmetic::subtract) {
        second = *second == Arithmetic::subtract ? Arithmetic::take_from : Arithmetic::subtract;
      }
      const size_t left = *first == Arithmetic::take_from ? 1 : 0;
      node.inputs = {maker.inputs[left], maker.inputs[1 - left], node.inputs[1 - side],
                     FusedNode::absent};
      node.pair = {{std::min(*first, Arithmetic::subtract), *second}};
      is_taken[input] = true;
    }
  }
  detail::FusedBody paired{{}, body.whole};
  std::vector<int32_t> places(nodes.size());
  for (size_t i = 0; i < nodes.size(); ++i) {
    if (!is_taken[i]) {
      places[i] = static_cast<int32_t>(paired.nodes.size());
      for (int32_t& input : paired.nodes.emplace_back(std::move(nodes[i])).inputs) {
        input = input != FusedNode::absent ? places[input] : input;
      }
    }
  }
  return paired;
}

}  // namespace strata::cpu
