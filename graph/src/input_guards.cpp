#include "input_guards.h"

#include <strata/core/detail/declared_range.h>
#include <strata/core/detail/fake_storage.h>
#include <strata/core/detail/has_strides.h>
#include <strata/core/detail/may_overlap.h>
#include <strata/core/detail/overlap_sweep.h>
#include <strata/dispatch/mode.h>
#include <strata/graph/detail/admission.h>
#include <strata/graph/detail/aliases.h>
#include <strata/ops/detail/clone_in_order.h>

#include <unordered_set>

#include "body.h"

namespace strata::detail {
namespace {

[[noreturn]] void refuse(const Node& input, std::string_view reason) {
  throw GuardError("the graph was not traced for its input '{}': {}", input.name(), reason);
}

/// Whether `given` has the very dtype, sizes and strides of a static example, as it mostly does.
bool repeats_example(const Node& input, const Value& given) {
  const auto* const example = std::get_if<TensorSpec>(input.results().data());
  if (example == nullptr || !given.is_tensor()) {
    return false;
  }
  const TensorImpl& tensor = given.as<Tensor>().impl();
  return !tensor.is_symbolic && tensor.spec.dtype == example->dtype &&
         identical(tensor.spec.shape, example->shape) &&
         identical(tensor.spec.strides, example->strides);
}

bool is_traced_fake(const Tensor& tensor) {
  return tensor.keys().has(Key::fake) && tensor.impl().wrapper;
}

}  // namespace

InputGuards::InputGuards(const Graph& graph) : env_(graph.shape_env()) {
  const Aliases aliases(graph);
  for (const Node* const input : graph.inputs()) {
    const MemoryUse& use = aliases.use_of(*input);
    const bool shows_copy = use.is_written || use.is_returned || use.is_addressed;
    inputs_.push_back({.node = input,
                       .needs_original = shows_copy || aliases.may_change(*input),
                       .is_only_read = !shows_copy});
  }
  other_strides_ = OtherStrides(graph, aliases);
  for (const Node* const node : graph.nodes()) {
    checks_aliasing_ = checks_aliasing_ || node->depends_on_aliasing;
    is_static_ = is_static_ && symbols_used_by(*node).empty() && node->defined_symbols().empty();
    if (node->kind() == Node::Kind::constant) {
      constants_.push_back(node->constant());
      if (node->depends_on_aliasing || is_traced_fake(node->constant())) {
        checked_constants_.push_back(node);
        is_static_ = false;
      }
    } else if (node->op() && node->op()->has_tag(Tag::changes_metadata)) {
      const auto input =
          std::ranges::find(inputs_, maker_of(node->operands()[0].ports()[0]).node, &Input::node);
      if (input != inputs_.end()) {
        input->changes_geometry = true;
      }
    }
  }
  std::unordered_set<int64_t> offsets;
  const auto takes_any_offset = [&](const Input& input) {
    const TensorSpec* const spec = std::get_if<TensorSpec>(input.node->results().data());
    if (spec == nullptr || !spec->offset.is_symbolic()) {
      return !input.needs_original;
    }
    return is_symbol(spec->offset) && declared_range(spec->offset) == SymRange() &&
           offsets.insert(spec->offset.word()).second;
  };
  is_static_ = is_static_ && std::ranges::all_of(inputs_, [&](const Input& input) {
                 return !input.changes_geometry && !input.node->depends_on_aliasing &&
                        takes_any_offset(input);
               });
}

bool InputGuards::waves_through(Arguments args) const {
  return is_static_ && env_.guards().empty() &&
         std::ranges::equal(inputs_, args, [](const Input& input, const Value& given) {
           return repeats_example(*input.node, given);
         });
}

Values InputGuards::admit(Arguments args, Bindings& bindings, bool* kept_strides) const {
  Values admitted = bind(args, bindings, kept_strides);
  if (const auto reason = bindings.check_guards()) {
    throw GuardError("the graph was not traced for these inputs: {}", *reason);
  }
  return admitted;
}

Values InputGuards::bind(Arguments args, Bindings& bindings, bool* kept_strides,
                         bool any_strides) const {
  if (args.size() != inputs_.size()) {
    throw GuardError("the graph has {} inputs, but was given {}", inputs_.size(), args.size());
  }
  SmallVector<bool, 8> repeats;
  for (size_t i = 0; i < args.size(); ++i) {
    if (repeats.emplace_back(repeats_example(*inputs_[i].node, args[i]))) {
      continue;
    }
    if (const auto reason = misfit(*inputs_[i].node, args[i], bindings)) {
      refuse(*inputs_[i].node, *reason);
    }
  }
  const Sharing sharing = checks_aliasing_ ? sharing_of(args) : Sharing();
  Values admitted(args);
  for (size_t i = 0; i < args.size(); ++i) {
    const auto [input, needs_original, changes_geometry, is_only_read] = inputs_[i];
    if (const auto* const spec = std::get_if<TensorSpec>(input->results().data())) {
      if (any_strides) {
        (void)expected_strides(*spec, args[i].as<Tensor>().spec(), bindings);
      } else if (!repeats[i]) {
        admitted[i] = admit_layout(args, i, bindings, kept_strides);
      }
      if (needs_original || spec->offset.is_symbolic()) {
        const SymInt offset = admitted[i].as<Tensor>().sym_storage_offset();
        if (const auto reason = bindings.bind(spec->offset, offset)) {
          refuse(*input, fmt::format("as to its storage offset, {}", *reason));
        }
      }
    }
    const auto is_this_one = [&](const Value& other) {
      return other.is_tensor() && other.as<Tensor>().is_same(args[i].as<Tensor>());
    };
    if (changes_geometry && std::ranges::count_if(args, is_this_one) > 1) {
      refuse(*input, "the graph changes its geometry, and the same tensor is given twice");
    }
    if (input->depends_on_aliasing) {
      if (sharing.may_differ[i]) {
        check_aliasing(args, i);
      }
      if (FakeStorage* const fake = as_fake(args[i].as<Tensor>().storage())) {
        fake->has_fixed_aliases = true;  // A graph that is traced from this one depends on it too.
      }
    }
  }
  check_constants(args, sharing);
  return admitted;
}

Tensor InputGuards::admit_layout(Arguments args, size_t index, Bindings& bindings,
                                 bool* kept_strides) const {
  const Input& input = inputs_[index];
  const auto& example = std::get<TensorSpec>(input.node->results()[0]);
  const auto& tensor = args[index].as<Tensor>();
  const TensorSpec wanted(tensor.sym_sizes(), expected_strides(example, tensor.spec(), bindings),
                          tensor.dtype());
  if (has_strides(tensor.spec(), wanted.strides)) {
    return tensor;
  }
  if (!input.needs_original || (input.is_only_read && !overlaps_another(args, index))) {
    // Without the example's gaps or repeats, but a dense tensor has every view that those allow.
    return clone_in_order(tensor, wanted.dim_order());
  }
  if (kept_strides == nullptr || !other_strides_.suits(*input.node)) {
    throw StridesError(
        *input.node,
        fmt::format("the graph was not traced for its input '{}': it has strides {}, but must have "
                    "{}, since the function went by them and "
                    "a copy would show: the graph writes to its memory, returns a view of it or "
                    "reads it by offsets",
                    input.node->name(), tensor.sym_strides(), wanted.strides));
  }
  *kept_strides = true;
  return tensor;
}

bool InputGuards::overlaps_another(Arguments args, size_t index) const {
  const auto overlaps = [&](const Tensor& other) {
    return may_overlap(args[index].as<Tensor>(), other);
  };
  for (size_t other = 0; other < args.size(); ++other) {
    if (other != index && std::ranges::any_of(args[other].tensors(), overlaps)) {
      return true;
    }
  }
  return std::ranges::any_of(constants_, overlaps);
}

InputGuards::Sharing InputGuards::sharing_of(Arguments args) const {
  SmallVector<OwnedTensor, 8> tensors;
  for (size_t i = 0; i < args.size(); ++i) {
    tensors.push_back({args[i].is_tensor() ? &args[i].as<Tensor>() : nullptr, group_of(i)});
  }
  for (const Tensor& constant : constants_) {
    tensors.push_back({&constant, args.size()});
  }
  Sharing sharing{.may_differ = may_overlap_others(tensors), .overlapping = {}};
  SmallVector<bool, 8> is_split(args.size(), false);
  for (size_t i = 0; i < args.size(); ++i) {
    if (const size_t first = group_of(i); first != i) {
      is_split[first] = is_split[first] || !args[i].is_tensor() || !args[first].is_tensor() ||
                        !args[i].as<Tensor>().shares_storage(args[first].as<Tensor>());
    }
  }
  for (size_t i = 0; i < args.size(); ++i) {
    if (sharing.may_differ[i]) {
      sharing.overlapping.push_back(i);
    }
    sharing.may_differ[i] = sharing.may_differ[i] || is_split[group_of(i)];
  }
  return sharing;
}

void InputGuards::check_constants(Arguments args, const Sharing& sharing) const {
  for (const Node* const node : checked_constants_) {
    if (is_traced_fake(node->constant()) && current_mode(Key::proxy) == nullptr) {
      throw GuardError(
          "the graph holds a {} tensor of the trace within which it was made, and can run only "
          "there; pass that tensor to the inner trace() as an argument",
          Value(node->constant()));
    }
    for (const size_t i : sharing.overlapping) {
      if (node->depends_on_aliasing && may_overlap(args[i].as<Tensor>(), node->constant())) {
        refuse(*inputs_[i].node,
               "it shares memory with a constant whose writes were functionalized; pass a clone");
      }
    }
  }
}

void InputGuards::check_aliasing(Arguments args, size_t index) const {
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
