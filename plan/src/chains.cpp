#include <strata/kernels/detail/pointwise_chain.h>

#include <algorithm>
#include <ranges>

#include "buffers.h"
#include "plan_builder.h"

namespace strata::planning {
namespace {

using Chain = detail::PointwiseChain;

bool is_number(const Operand& operand) {
  const Tensor constant = constant_of(operand);
  return constant.defined() && constant.spec().is_number;
}

/// Whether `node` is a pointwise call with nothing to convert, and nothing but single elements to
/// broadcast.
bool is_link(Node& node) {
  const std::optional<Op>& op = node.op();
  if (!op || !Chain::can_link(*op) || !is_ordinary_call(node)) {
    return false;
  }
  const TensorSpec* const result = known_spec(node);
  if (result == nullptr || !is_floating(result->dtype) || is_half_precision(result->dtype) ||
      result->numel().word() == 0) {
    return false;
  }
  bool fits = true;
  detail::for_each_port(node.operands(), [&](const Port& port) {
    const TensorSpec* const spec = known_spec(port);
    fits = fits && spec != nullptr &&
           (is_number(port) || same_layout(*spec, *result) ||
            (spec->dtype == result->dtype && spec->numel().word() == 1));
  });
  return fits;
}

/// Links in order, grouped so that nothing outside a group reads any but its last.
std::vector<std::vector<Node*>> find_chains(const Graph& graph) {
  std::vector<std::vector<Node*>> chains;
  std::unordered_map<const Node*, size_t> chain_of;
  const std::vector<Node*> nodes = graph.nodes();
  for (Node* const node : std::views::reverse(nodes)) {
    if (!is_link(*node)) {
      continue;
    }
    const auto chain_or_new = [&](const Node* user) {
      const auto found = chain_of.find(user);
      return found != chain_of.end() ? found->second : chains.size();
    };
    size_t chain = node->users().empty() ? chains.size() : chain_or_new(node->users()[0]);
    const bool joins =
        chain < chains.size() &&
        same_layout(*Port(*node).spec(), *Port(*chains[chain].front()).spec()) &&
        std::ranges::all_of(node->users(), [&](Node* user) { return chain_or_new(user) == chain; });
    if (!joins) {
      chain = chains.size();
      chains.emplace_back();
    }
    chains[chain].push_back(node);
    chain_of.emplace(node, chain);
  }
  for (std::vector<Node*>& chain : chains) {
    std::ranges::reverse(chain);
  }
  return chains;
}

detail::Routine routine_for(Chain chain, std::vector<TensorSpec> specs, TensorSpec result) {
  return [chain = std::move(chain), specs = std::move(specs),
          result = std::move(result)](Arguments args) {
    const auto spare = std::ranges::find_if(
        args, [&](const Value& operand) { return is_spare(operand.as<Tensor>(), result); });
    Tensor out =
        spare != args.end() ? recycled(spare->as<Tensor>(), result) : Tensor::allocate(result);
    SmallVector<Tensor, 4> inputs;
    for (size_t i = 0; i < args.size(); ++i) {
      inputs.push_back(with_layout(args[i].as<Tensor>(), specs[i]));
    }
    chain.run({inputs.begin(), inputs.end()}, out);
    return Values{std::move(out)};
  };
}

void install(PlanBuilder& builder, std::span<Node* const> nodes) {
  std::vector<Chain::Link> links;
  std::vector<Operand> inputs;
  std::vector<TensorSpec> specs;
  detail::PortMap<Chain::Source> known;
  const auto source_of = [&](const Operand& operand) -> Chain::Source {
    if (operand.literal() != nullptr) {
      return *operand.literal();
    }
    const Port port = operand.ports()[0];
    if (port.node == nullptr || is_number(port)) {
      return port.node == nullptr ? Value() : Value(constant_of(port).item());
    }
    const auto [entry, is_new] = known.emplace(port, Chain::Input{inputs.size()});
    if (is_new) {
      inputs.emplace_back(port);
      specs.emplace_back(port.spec()->shape, port.spec()->strides, port.spec()->dtype);
    }
    return entry->second;
  };
  for (Node* const node : nodes) {
    Chain::Link link{node->op().value(), {}};
    std::ranges::transform(node->operands(), std::back_inserter(link.sources), source_of);
    known.emplace(*node, Chain::Earlier{links.size()});
    links.push_back(std::move(link));
  }
  const TensorSpec result = *Port(*nodes.back()).spec();
  Chain chain(links, specs, result);
  builder.fuse(nodes, std::move(inputs), result,
               routine_for(std::move(chain), std::move(specs), result));
}

}  // namespace

void fuse_pointwise(PlanBuilder& builder) {
  for (const std::vector<Node*>& chain : find_chains(builder.graph)) {
    install(builder, chain);
  }
}

}  // namespace strata::planning
