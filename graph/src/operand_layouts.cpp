#include "operand_layouts.h"

#include <strata/core/detail/declared_range.h>
#include <strata/graph/detail/admission.h>
#include <strata/graph/detail/numbers.h>
#include <strata/ops/detail/clone_in_order.h>

#include <algorithm>
#include <set>
#include <unordered_map>

#include "input_guards.h"

namespace strata::detail {
namespace {

/// For each symbol that stands for a stride and for no size, the position of its input.
using StrideOwners = std::unordered_map<int64_t, size_t>;

const TensorSpec* example_spec(const Graph& graph, size_t input) {
  return std::get_if<TensorSpec>(graph.inputs()[input]->results().data());
}

StrideOwners stride_owners(const Graph& graph) {
  StrideOwners owners;
  for (size_t i = 0; i < graph.inputs().size(); ++i) {
    if (const TensorSpec* const spec = example_spec(graph, i)) {
      for (const SymInt stride : spec->strides) {
        if (is_symbol(stride) &&
            std::ranges::count(spec->shape, stride.word(), &SymInt::word) == 0) {
          owners.emplace(stride.word(), i);
        }
      }
    }
  }
  return owners;
}

std::set<size_t> inputs_named(const std::vector<Scalar>& symbols, const StrideOwners& owners) {
  std::set<size_t> inputs;
  for (const Scalar& symbol : symbols) {
    if (const auto owner = owners.find(symbol.word()); owner != owners.end()) {
      inputs.insert(owner->second);
    }
  }
  return inputs;
}

/// Empty also if the arguments have some other fault, which a plain call reports.
std::set<size_t> inputs_off_their_strides(const Graph& graph, Arguments args,
                                          const StrideOwners& owners) {
  Bindings bindings(graph.shape_env());
  for (size_t i = 0; i < args.size(); ++i) {
    if (misfit(*graph.inputs()[i], args[i], bindings)) {
      return {};
    }
    if (const TensorSpec* const spec = example_spec(graph, i)) {
      const TensorSpec& given = args[i].as<Tensor>().spec();
      (void)expected_strides(*spec, given, bindings);
      (void)bindings.bind(spec->offset, given.offset);
    }
  }
  std::set<size_t> inputs;
  for (const SymBool guard : graph.shape_env().guards()) {
    std::set<size_t> named = inputs_named(symbols_of(guard), owners);
    if (!named.empty() && !guard_or_false(bindings.evaluate(guard).to_sym_bool())) {
      inputs.merge(named);
    }
  }
  return inputs;
}

/// A dense tensor in this order has every view that the example has.
Dims example_order(const TensorSpec& example) {
  const auto plain = [](Shape numbers) {
    for (SymInt& number : numbers) {
      number = declared_example(number).value_or(2);
    }
    return numbers;
  };
  return TensorSpec(plain(example.shape), plain(example.strides), example.dtype).dim_order();
}

}  // namespace

Values call_as_body(const Graph& graph, Arguments args) {
  const ShapeEnv& env = graph.shape_env();
  const StrideOwners owners = env.guards().empty() ? StrideOwners() : stride_owners(graph);
  if (owners.empty() || args.size() != graph.inputs().size()) {
    return graph.call(args);
  }
  const std::set<size_t> copied = inputs_off_their_strides(graph, args, owners);
  if (copied.empty()) {
    return graph.call(args);
  }
  const auto names_a_copy = [&](const std::vector<Scalar>& symbols) {
    return std::ranges::any_of(inputs_named(symbols, owners),
                               [&](size_t input) { return copied.contains(input); });
  };
  const InputGuards guards(graph);
  if (!std::ranges::all_of(copied, [&](size_t input) { return guards.takes_copy(input); }) ||
      std::ranges::any_of(graph.nodes(),
                          [&](const Node* node) { return names_a_copy(symbols_used_by(*node)); })) {
    return graph.call(args);  // It can tell a copy from the original, so it refuses.
  }

  Bindings bindings(env);
  Values admitted = guards.bind(args, bindings);
  for (const size_t input : copied) {
    admitted[input] =
        clone_in_order(args[input].as<Tensor>(), example_order(*example_spec(graph, input)));
  }
  for (const SymBool guard : env.guards()) {
    if (names_a_copy(symbols_of(guard))) {
      continue;
    }
    if (const auto reason = bindings.check({guard, {}})) {
      throw GuardError("the graph was not traced for these inputs: {}", *reason);
    }
  }
  return graph.run(std::move(admitted), bindings, nullptr);
}

}  // namespace strata::detail
