#include "rewrite/sketcher.h"

#include <strata/core/detail/fake_storage.h>
#include <strata/dispatch/key_scope.h>
#include <strata/graph/detail/fakes.h>
#include <strata/modes/fake.h>

#include <algorithm>
#include <set>

namespace strata::rewriting {
namespace {

/// Records whole calls, and makes up the results of those that fail.
class Sketcher final : public Mode {
 public:
  explicit Sketcher(bool pads_lists) : Mode(Key::pre_autograd), pads_lists_(pads_lists) {}

  Tensor add_input(const TensorSpec& spec) { return stand_in(graph.add_input(spec)); }

  Values handle(const Op& op, Arguments args) override {
    std::vector<Operand> operands = operands_of(args);
    const Op pure = op.record().written == 1 ? op.functional_form().value_or(op) : op;
    const bool stands_in = pure.schema().arguments.size() == args.size();
    Node& node =
        graph.record_call(stands_in ? pure : op, std::move(operands), describe(op, args), {});
    Values results;
    for (uint32_t r = 0; r < node.results().size(); ++r) {
      const ResultSpec& result = node.results()[r];
      if (op.schema().results[r].is_written() && args[0].is_tensor()) {
        ports_[args[0].as<Tensor>().impl_or_null()] = {node, r};
        results.push_back(args[0]);
      } else if (const auto* const list = std::get_if<std::vector<TensorSpec>>(&result)) {
        std::vector<Tensor> tensors(list->size());
        for (uint32_t item = 0; item < tensors.size(); ++item) {
          tensors[item] = stand_in({node, r, item});
        }
        results.emplace_back(std::move(tensors));
      } else {
        const auto* const value = std::get_if<Value>(&result);
        results.push_back(value != nullptr ? *value : Value(stand_in({node, r})));
      }
    }
    return results;
  }

  std::vector<Operand> operands_of(Arguments values) {
    std::vector<Operand> operands;
    operands.reserve(values.size());
    for (const Value& value : values) {
      if (value.kind() == Value::Kind::callable) {
        throw GraphError("it calls a higher-order operator; match the calls in its function");
      }
      std::vector<Port> ports(value.tensors().size());
      std::ranges::transform(value.tensors(), ports.begin(),
                             [&](const Tensor& tensor) { return port_of(tensor); });
      if (value.kind() == Value::Kind::tensor_list) {
        operands.emplace_back(std::move(ports));
      } else {
        operands.push_back(value.is_tensor() ? Operand(ports[0]) : Operand(value));
      }
    }
    return operands;
  }

  Graph graph;

 private:
  Port port_of(const Tensor& tensor) {
    if (!tensor.defined()) {
      return {};
    }
    Port& port = ports_[tensor.impl_or_null()];
    return port = port.node != nullptr ? port : graph.add_constant(tensor);
  }

  Tensor stand_in(const Port& port) {
    const Tensor& fake = kept_.emplace_back(
        *port.spec(), make_fake_storage(graph.shape_env(), INT64_MAX, {}), Key::fake);
    ports_[fake.impl_or_null()] = port;
    return fake;
  }

  [[nodiscard]] std::vector<ResultSpec> describe(const Op& op, Arguments args) const {
    TensorSpec like = cube(2, default_dtype);
    if (!args.empty() && args[0].is_tensor()) {
      like = cube(args[0].as<Tensor>().dim(), args[0].as<Tensor>().dtype());
    }
    std::vector<ResultSpec> results;
    try {
      std::ranges::transform(op.call(args), std::back_inserter(results), detail::result_spec_of);
    } catch (const Error&) {
      if (op.name() == "aten::item") {
        throw GraphError("it reads a number from data; make that number a parameter");
      }
      for (const Parameter& result : op.schema().results) {
        if (!result.type.holds_tensors()) {
          throw;
        }
        results.push_back(result.type.is_list ? ResultSpec(std::vector(2, like)) : like);
      }
    }
    for (ResultSpec& result : results) {
      auto* const list = std::get_if<std::vector<TensorSpec>>(&result);
      if (list != nullptr && pads_lists_) {
        list->resize(long_list, list->empty() ? like : list->front());
      }
    }
    return results;
  }

  bool pads_lists_;
  std::unordered_map<const void*, Port> ports_;
  /// So that no address is used twice.
  std::vector<Tensor> kept_;
};

}  // namespace

Graph record_calls(const detail::BoxedFunction& f,
                   const std::vector<std::optional<Scalar>>& numbers,
                   const std::vector<TensorSpec>& specs, bool pads_lists) {
  Sketcher sketcher(pads_lists);
  FakeMode fakes(sketcher.graph.shape_env(), {.allows_unbacked = false});
  Values args;
  size_t next = 0;
  for (const std::optional<Scalar>& number : numbers) {
    args.push_back(number ? Value(*number) : Value(sketcher.add_input(specs[next++])));
  }
  const CleanStateScope clean;
  const ModeScope fake_scope(fakes);
  const ModeScope sketch_scope(sketcher);
  sketcher.graph.set_outputs(sketcher.operands_of(f(args)));
  return sketcher.graph;
}

// The rank of the third tensor serves for all after it.
std::vector<std::vector<Example>> guesses_for(const Term& call) {
  std::vector<Example> own;
  std::set<int64_t> sizes{any_size};
  for (const TermOperand& operand : call.operands) {
    if (operand.literal && operand.literal->kind() == Value::Kind::sym_int_list) {
      const std::vector<Scalar> listed = detail::numbers_in(*operand.literal);
      sizes.insert(listed.empty() || listed.back().to<int64_t>() < 2 ? any_size
                                                                     : listed.back().to<int64_t>());
    }
  }
  detail::for_each_port(call.node->operands(),
                        [&](const Port& port) { own.push_back({*port.spec(), {}}); });
  std::vector<std::vector<Example>> guesses{own};
  const auto add = [&](int64_t ranks, int64_t size, DType dtype) -> std::vector<Example>& {
    std::vector<Example>& guess = guesses.emplace_back(own);
    for (size_t i = 0; i < own.size(); ++i) {
      const int64_t rank = 1 + ((ranks >> (2 * std::min<size_t>(i, 2))) & 3);
      guess[i].spec = own[i].spec.is_number ? own[i].spec : cube(rank, dtype, size);
    }
    return guess;
  };
  for (int64_t ranks = 0; ranks < int64_t{1} << (2 * std::min<size_t>(own.size(), 3)); ++ranks) {
    for (const int64_t size : sizes) {
      add(ranks, size, DType::float32);
      add(ranks, size, DType::bfloat16);
    }
    if (!own.empty()) {  // Indices, targets and masks mostly come last.
      add(ranks, any_size, DType::float32).back().spec.dtype = DType::int64;
      add(ranks, any_size, DType::float32).back().spec.dtype = DType::boolean;
    }
  }
  return guesses;
}

}  // namespace strata::rewriting
