#include "unfused.h"

#include <strata/kernels/parallel.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <bit>
#include <numeric>

namespace strata::planning {

bool is_within(const Tensor& tensor, float bound) {
  // Magnitudes, NaN's among them, are ordered as their bits are. Adding `room` to one that is too
  // large carries into the sign bit, which leaves the loop without a branch.
  constexpr uint32_t magnitude = INT32_MAX;
  const uint32_t room = magnitude - std::bit_cast<uint32_t>(bound);
  const float* const elements = tensor.borrowed_data<float>();
  std::atomic<uint32_t> carried = 0;
  parallel_for(tensor.numel(), 1 << 15, [&carried, room, elements](int64_t begin, int64_t end) {
    const auto carry = [&](int64_t i) {
      return (std::bit_cast<uint32_t>(elements[i]) & magnitude) + room;
    };
    std::array<uint32_t, 8> lanes{};
    int64_t i = begin;
    for (; i + std::ssize(lanes) <= end; i += std::ssize(lanes)) {
#pragma GCC unroll 8
      for (int64_t lane = 0; lane < 8; ++lane) {
        lanes[lane] |= carry(i + lane);
      }
    }
    uint32_t all = std::accumulate(lanes.begin(), lanes.end(), 0U, std::bit_or());
    for (; i < end; ++i) {
      all |= carry(i);
    }
    carried |= all;
  });
  return carried <= magnitude;
}

Unfused::Unfused(std::span<Node* const> nodes, std::span<const Operand> operands) {
  const Node* previous = nullptr;
  const auto source_of = [&](const Operand& operand) -> Source {
    if (const Value* const literal = operand.literal()) {
      return *literal;
    }
    const Port& port = operand.ports()[0];
    if (port.node == nullptr) {
      return Value();
    }
    if (port.node == previous) {
      return Previous();
    }
    const auto given =
        std::ranges::find(operands, port, [](const Operand& each) { return each.ports()[0]; });
    return given != operands.end() ? Source(static_cast<size_t>(given - operands.begin()))
                                   : Source(Value(port.node->constant()));
  };
  for (const Node* const node : nodes) {
    auto& sources = calls_.emplace_back(*node->op(), std::vector<Source>()).second;
    std::ranges::transform(node->operands(), std::back_inserter(sources), source_of);
    previous = node;
  }
}

Tensor Unfused::run(Arguments args) const {
  Tensor result;
  for (const auto& [op, sources] : calls_) {
    Values given;
    for (const Source& source : sources) {
      if (const auto* const position = std::get_if<size_t>(&source)) {
        given.push_back(args[*position]);
      } else {
        const auto* const fixed = std::get_if<Value>(&source);
        given.push_back(fixed != nullptr ? *fixed : Value(result.contiguous()));  // For views.
      }
    }
    result = op.call(given)[0].as<Tensor>();
  }
  return result;
}

}  // namespace strata::planning
