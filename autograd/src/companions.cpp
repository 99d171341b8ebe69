#include <strata/autograd/detail/companions.h>

#include "history.h"

namespace strata::autograd {

void add_companions(std::span<const Tensor> followers, std::span<const Tensor> leaders) {
  // A tensor of `grad` has none, but that transform leaves out no gradient.
  const auto node_of = [](const Tensor& tensor) {
    const Tensor known = unwrap(tensor, Purpose::differentiating);
    const Edge* const edge = find_edge(known);
    return edge != nullptr ? edge->node.get() : nullptr;
  };
  std::vector<const Node*> nodes(leaders.size());
  std::ranges::transform(leaders, nodes.begin(), node_of);
  for (const Tensor& follower : followers) {
    if (Node* const node = node_of(follower)) {
      node->observe().companions = nodes;
    }
  }
}

}  // namespace strata::autograd
