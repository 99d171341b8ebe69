#include "input_guards.h"

#include <strata/core/detail/has_strides.h>
#include <strata/graph/detail/admission.h>
#include <strata/graph/detail/aliases.h>
#include <strata/kernels/detail/clone_in_order.h>

namespace strata::detail {
namespace {

[[noreturn]] void refuse(const Node& input, std::string_view reason) {
  throw GuardError("the graph was not traced for its input '{}': {}", input.name(), reason);
}

Tensor admit_layout(const Node& input, const TensorSpec& example, Tensor tensor,
                    bool needs_original, Bindings& bindings) {
  const TensorSpec wanted(tensor.sym_sizes(), expected_strides(example, tensor.spec(), bindings),
                          tensor.dtype());
  if (!has_strides(tensor.spec(), wanted.strides)) {
    if (needs_original) {
      refuse(input,
             fmt::format("it has strides {}, but must have {}, since the graph writes to it, "
                         "returns a view of it or reads it by offsets",
                         tensor.sym_strides(), wanted.strides));
    }
    // Without the example's gaps or repeats, but a dense tensor has every view that those allow.
    tensor = clone_in_order(tensor, wanted.dim_order());
  }
  if (needs_original || example.offset.is_symbolic()) {
    if (const auto reason = bindings.bind(example.offset, tensor.sym_storage_offset())) {
      refuse(input, fmt::format("as to its storage offset, {}", *reason));
    }
  }
  return tensor;
}

}  // namespace

InputGuards::InputGuards(const Graph& graph) {
  const Aliases aliases(graph);
  for (const Node* const input : graph.inputs()) {
    const MemoryUse& use = aliases.use_of(*input);
    inputs_.push_back({input, aliases.may_change(*input) || use.is_returned || use.is_addressed});
  }
  for (const Node* const node : graph.nodes()) {
    if (node->kind() == Node::Kind::constant) {
      constants_.push_back(node->constant());
    } else if (node->op() && node->op()->has_tag(Tag::changes_metadata)) {
      const auto input =
          std::ranges::find(inputs_, maker_of(node->operands()[0].ports()[0]).node, &Input::node);
      if (input != inputs_.end()) {
        input->changes_geometry = true;
      }
    }
  }
}

Values InputGuards::admit(Arguments args, Bindings& bindings) const {
  if (args.size() != inputs_.size()) {
    throw GuardError("the graph has {} inputs, but was given {}", inputs_.size(), args.size());
  }
  for (size_t i = 0; i < args.size(); ++i) {
    if (const auto reason = misfit(*inputs_[i].node, args[i], bindings)) {
      refuse(*inputs_[i].node, *reason);
    }
  }
  Values admitted(args);
  for (size_t i = 0; i < args.size(); ++i) {
    const auto [input, needs_original, changes_geometry] = inputs_[i];
    if (const auto* const spec = std::get_if<TensorSpec>(input->results().data())) {
      admitted[i] = admit_layout(*input, *spec, args[i].as<Tensor>(), needs_original, bindings);
    }
    const auto is_this_one = [&](const Value& other) {
      return other.is_tensor() && other.as<Tensor>().is_same(args[i].as<Tensor>());
    };
    if (changes_geometry && std::ranges::count_if(args, is_this_one) > 1) {
      refuse(*input, "the graph changes its geometry, and the same tensor is given twice");
    }
    if (input->depends_on_aliasing) {
      check_aliasing(args, i);
    }
  }
  if (const auto reason = bindings.check_guards()) {
    throw GuardError("the graph was not traced for these inputs: {}", *reason);
  }
  return admitted;
}

void InputGuards::check_aliasing(Arguments args, size_t index) const {
  const auto group_of = [&](size_t i) { return inputs_[i].node->aliased_input.value_or(i); };
  const Node& input = *inputs_[index].node;
  const auto& tensor = args[index].as<Tensor>();
  for (size_t other = 0; other < args.size(); ++other) {
    if (!args[other].is_tensor()) {
      continue;
    }
    const bool did_alias = group_of(other) == group_of(index);
    const auto& second = args[other].as<Tensor>();
    if (did_alias ? !tensor.shares_storage(second) : may_overlap(tensor, second)) {
      refuse(input,
             fmt::format("the graph writes to it, and it {} memory with '{}', unlike its example",
                         did_alias ? "does not share" : "shares", inputs_[other].node->name()));
    }
  }
  if (std::ranges::any_of(constants_,
                          [&](const Tensor& held) { return may_overlap(tensor, held); })) {
    refuse(input, "the graph writes to it, and it shares memory with a constant of the graph");
  }
}

}  // namespace strata::detail
