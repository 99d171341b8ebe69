#include <strata/dispatch/library.h>
#include <strata/graph/detail/aliases.h>
#include <strata/graph/detail/outside_effects.h>

#include "body.h"

namespace strata::detail {
namespace {

class HostFunction final : public Callable {
 public:
  HostFunction(std::string name, std::function<Values(Arguments)> run)
      : name_(std::move(name)), run_(std::move(run)) {}

  [[nodiscard]] Values call(Arguments args) const override { return run_(args); }
  [[nodiscard]] std::string describe() const override { return fmt::format("<{}>", name_); }

 private:
  std::string name_;
  std::function<Values(Arguments)> run_;
};

Op define_host_op(std::string_view schema) {
  // Never destroyed: graphs hold these operators.
  static Library& library = *new Library("host", Library::Kind::fragment);
  return library.define(schema).tag(Tag::effectful).composite([](const Op&, Arguments args) {
    return args[0].as<CallablePtr>()->call(args.subspan(1));
  });
}

}  // namespace

CallablePtr host_function(std::string name, std::function<Values(Arguments)> run) {
  return std::make_shared<const HostFunction>(std::move(name), std::move(run));
}

const Op& host_call_op() {
  static const Op op = define_host_op("call(Callable function, Tensor(a!)[] tensors) -> ()");
  return op;
}

const Op& host_read_op() {
  (void)host_call_op();  // So that two threads never define one each at once.
  static const Op op = define_host_op("read(Callable function) -> Tensor");
  return op;
}

bool is_host_guard(const Node& node) {
  return node.op() && is_host_op(*node.op()) &&
         node.operands()[0].literal()->as<CallablePtr>()->describe() ==
             fmt::format("<{}>", host_guard_name);
}

std::string outside_effect_of(const Graph& graph) {
  const Aliases aliases(graph, Aliases::Unknown::does_not_alias);
  for (const Node* const node : graph.nodes()) {
    if (node->op() && is_host_op(*node->op())) {
      return fmt::format("runs {} on the host", node->operands()[0]);
    }
    if (node->kind() == Node::Kind::constant && aliases.use_of(*node).is_written) {
      return fmt::format("writes to a {} tensor from outside the trace", Value(node->constant()));
    }
  }
  return {};
}

void free_strides(const Node& input) {
  if (std::optional<InputPlace>& place = GraphBody::of(input).place_of(input)) {
    place->has_free_strides = true;
  }
}

}  // namespace strata::detail
