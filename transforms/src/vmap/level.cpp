#include "vmap/level.h"

#include <strata/core/detail/has_strides.h>
#include <strata/kernels/copy.h>
#include <strata/kernels/views.h>
#include <strata/ops/detail/clone_in_order.h>
#include <strata/transforms/detail/own_kernels.h>

#include <unordered_map>

#include "hooks.h"

namespace strata {
namespace {

TensorSpec one_example(const Tensor& value, int64_t dim) {
  const TensorSpec& all = value.spec();
  TensorSpec spec;
  for (int64_t d = 0; d < all.dim(); ++d) {
    if (d != dim) {
      spec.shape.push_back(all.shape[d]);
      spec.strides.push_back(all.strides[d]);
    }
  }
  spec.offset = all.offset;
  spec.dtype = all.dtype;
  return spec;
}

/// A new result must look like one that a plain call made, or it would lack views that such a one
/// has, a graph would misread it by its raw strides, and writes to it could collide. So each
/// example must be dense, in the order of `plain` if that is known, and apart from the others.
Tensor with_examples_apart(Tensor value, int64_t dim, const TensorSpec* plain) {
  if (dim == 0 && value.impl().is_contiguous && (plain == nullptr || plain->is_contiguous())) {
    return value;
  }
  const TensorSpec example = one_example(value, dim);
  const bool is_known_order =
      plain != nullptr && plain->dim() == example.dim() && plain->is_dense();
  if ((is_known_order ? detail::has_strides(example, plain->strides) : example.is_dense()) &&
      !value.spec().may_self_overlap()) {
    return value;
  }
  Dims order = {dim};
  for (const int64_t d : (is_known_order ? *plain : example).dim_order()) {
    order.push_back(d < dim ? d : d + 1);
  }
  return detail::clone_in_order(value, order);
}

/// The tensor at `position` among `results`, or null.
const TensorSpec* tensor_at(std::span<const ResultSpec> results, size_t position) {
  for (const ResultSpec& result : results) {
    const auto* const list = std::get_if<std::vector<TensorSpec>>(&result);
    const auto* const single = std::get_if<TensorSpec>(&result);
    const auto specs =
        list != nullptr ? std::span(*list) : std::span(single, single != nullptr ? 1 : 0);
    if (position < specs.size()) {
      return &specs[position];
    }
    position -= specs.size();
  }
  return nullptr;
}

/// A call on a device may read a CPU tensor of rank 0, but not the vector that is a batch of them,
/// nor the one to which a rule expands it. So this moves those among `values`, the unwrapped
/// `args`.
void move_cpu_scalars(const Op& op, Arguments args, Values& values) {
  Device device;
  for_each_tensor(args, [&](const Tensor& tensor) {
    device = tensor.device().is_cpu() ? device : tensor.device();
  });
  if (device.is_cpu() || op.has_tag(Tag::crosses_devices) || op.has_tag(Tag::view) ||
      std::ranges::find(args, Value::Kind::callable, &Value::kind) != args.end()) {
    return;
  }
  for (size_t i = 0; i < args.size(); ++i) {
    auto example = args[i].tensors().begin();
    const auto moved = [&](const Tensor& value) {
      example = std::find_if(example, args[i].tensors().end(), std::mem_fn(&Tensor::defined));
      const bool is_scalar = (example++)->dim() == 0 && value.device().is_cpu();
      // Pointwise rules broadcast, so they leave a scalar without a batch as it is.
      const bool stays = value.dim() == 0 && (value.spec().is_number || op.has_tag(Tag::pointwise));
      return is_scalar && !stays ? to(value, device) : value;
    };
    if (!op.schema().arguments[i].is_written() && !args[i].tensors().empty()) {
      values[i] = map_tensors(values[i], moved);
    }
  }
}

}  // namespace

struct VmapLevel::BatchedState final : State {
  [[nodiscard]] HookHandle add_hook(const Tensor& /*wrapper*/,
                                    std::function<Tensor(const Tensor&)> hook) override {
    if (!has_own_value) {
      throw AutogradError(
          "register_hook: the tensor is an argument of vmap, so the hook would outlast the call "
          "and see other uses too; register it on a clone(), and compute from that");
    }
    return detail::add_batched_hook(value, dim, std::move(hook));
  }

  int64_t dim = 0;
  /// Whether `value` was computed for this wrapper, so that its gradient is the wrapper's alone.
  bool has_own_value = false;
};

BatchDim VmapLevel::dim_of(const Tensor& tensor) const {
  const auto* const state = find_state<BatchedState>(tensor);
  return state != nullptr ? BatchDim(state->dim) : std::nullopt;
}

Tensor VmapLevel::wrap(Tensor value, BatchDim dim, Arguments relatives) const {
  if (!dim) {
    return value;
  }
  auto state = detail::make_ref<BatchedState>();
  state->dim = *dim;
  TensorSpec spec = one_example(value, *dim);
  if (!is_known(value.sym_sizes()[*dim] > 0) && !guard_or_false(batch_size_ > 0)) [[unlikely]] {
    // With no examples there is no memory, but one example's geometry must still lie somewhere.
    Tensor wrapper = make_wrapper({{0}, spec.dtype}, std::move(value), std::move(state), relatives);
    wrapper.storage().grow(INT64_MAX);
    wrapper.rebind(std::move(spec), wrapper.storage());
    return wrapper;
  }
  return make_wrapper(std::move(spec), std::move(value), std::move(state), relatives);
}

Tensor VmapLevel::batch_first(const Tensor& tensor) {
  const BatchDim dim = dim_of(tensor);
  return dim.value_or(0) == 0 ? value_of(tensor) : movedim(value_of(tensor), *dim, 0);
}

detail::Batched VmapLevel::run(const detail::FlatFunction& f, const detail::Batched& inputs) {
  std::vector<Tensor> wrapped;
  // For each storage, one wrapper for each distance between examples.
  std::unordered_map<const void*, Values> earlier;
  for (const Tensor& input : inputs.tensors) {
    const BatchDim dim = inputs.dims[wrapped.size()];
    if (!dim) {
      wrapped.push_back(input);
      continue;
    }
    overlap_.add_input(input, *dim);
    // Two inputs alias within each example only if their examples lie equally far apart.
    Values& others = earlier[input.storage().impl()];
    const Value* const alike = std::ranges::find_if(others, [&](const Value& other) {
      const auto& wrapper = other.as<Tensor>();
      return is_known(value_of(wrapper).sym_stride(*dim_of(wrapper)) == input.sym_stride(*dim));
    });
    const bool is_first = alike == others.end();
    wrapped.push_back(wrap(input, dim, Arguments(alike, is_first ? 0 : 1)));
    if (is_first) {
      others.emplace_back(wrapped.back());
    }
  }
  detail::Batched outputs;
  for (const Tensor& output : call_inside(f, wrapped)) {
    outputs.tensors.push_back(value_of(output));
    outputs.dims.push_back(dim_of(output));
  }
  return outputs;
}

void VmapLevel::note_uses(const Op& op, Arguments args) {
  for (size_t i = 0; i < args.size(); ++i) {
    const bool is_written = ((op.record().written >> i) & 1) != 0;
    for (const Tensor& tensor : args[i].tensors()) {
      // A batched input counts as read whole.
      if (!tensor.defined() || (!is_written && dim_of(tensor))) {
        continue;
      }
      if (!op.has_tag(Tag::view) && !op.has_tag(Tag::changes_metadata)) {
        overlap_.note_use(value_of(tensor), dim_of(tensor), is_written);
      }
    }
  }
}

Values VmapLevel::handle(const Op& op, Arguments args) {
  note_uses(op, args);
  const bool is_random = op.has_tag(Tag::random);
  if (is_random && randomness_ == Randomness::error) {
    throw ValueError(
        "a random operator was called under vmap; set .randomness to Randomness::different for a "
        "draw for each example, or to Randomness::same for one that all share");
  }
  if (!is_random && !tracks_any(args)) {
    return op.call(args);
  }
  return op.record().written != 0 ? call_writing(op, args) : call_batched(op, args);
}

Values VmapLevel::call_batched(const Op& op, Arguments args) {
  return op.has_tag(Tag::random) && randomness_ == Randomness::same && draws_ != nullptr
             ? share_draw(op, args)
             : call_pure(op, args);
}

Values VmapLevel::call_pure(const Op& op, Arguments args) {
  const detail::TableGuard guard;
  const detail::Table& table = guard.load(op.record());
  ShapeContext context(op);
  const ResultSpecs example_results = table.shape != nullptr && !table.has_tag(Tag::data_dependent)
                                          ? (*table.shape)(context, args)
                                          : ResultSpecs();
  static const BatchRule without_rule = batch_without_rule;
  return apply(table.batch != nullptr ? *table.batch : without_rule, op, args, example_results);
}

Values VmapLevel::handle(const Op& op, Arguments args, const BatchRule& rule, bool is_random) {
  if (is_random && randomness_ == Randomness::same && draws_ != nullptr) {
    throw ValueError("chunks cannot share the draws of its function; leave out .chunk_size");
  }
  note_uses(op, args);
  return is_random || tracks_any(args) ? apply(rule, op, args, {}) : op.call(args);
}

Values VmapLevel::apply(const BatchRule& rule, const Op& op, Arguments args,
                        std::span<const ResultSpec> example_results) {
  Values values = values_of(args);
  move_cpu_scalars(op, args, values);
  SmallVector<BatchDims, 6> dims;
  for (const Value& argument : args) {
    BatchDims& own = dims.emplace_back();
    for (const Tensor& tensor : argument.tensors()) {
      own.push_back(dim_of(tensor));
    }
  }
  const BatchCall call{op, batch_size_, randomness_, values, dims, example_results};
  return wrap_results(call, args, rule(call));
}

Values VmapLevel::wrap_results(const BatchCall& call, Arguments args, BatchResult batched) const {
  const Op& op = call.op;
  const Schema& schema = op.schema();
  size_t count = 0;
  for_each_tensor(batched.values, [&](const Tensor&) { ++count; });
  if (batched.values.size() != schema.results.size() ||
      (batched.dims.size() != 1 && batched.dims.size() != count)) {
    throw DispatchError(
        "the batch rule gave {} results with {} tensors and {} dims, which does not fit {}",
        batched.values.size(), count, batched.dims.size(), schema);
  }
  const detail::TableGuard guard;
  const detail::Table& table = guard.load(op.record());
  const bool keeps_layout = table.has_tag(Tag::view) || table.has_tag(Tag::addresses_storage) ||
                            table.has_tag(Tag::hides_view) || schema.returns_views();
  size_t next = 0;
  const auto wrap_next = [&](Tensor value) {
    const size_t position = next++;
    const BatchDim given = batched.dims[batched.dims.size() == 1 ? 0 : position];
    if (!given) {
      return value;
    }
    const int64_t dim = *given < 0 ? *given + value.dim() : *given;
    if (dim < 0 || dim >= value.dim() || !expect(value.sym_sizes()[dim] == batch_size_)) {
      throw DispatchError("the batch rule gave shape {}, which does not have {} examples at dim {}",
                          value.sym_sizes(), batch_size_, *given);
    }
    if (!keeps_layout) {
      value = with_examples_apart(std::move(value), dim, tensor_at(call.example_results, position));
    }
    bool is_new = true;
    for_each_tensor(call.args, [&](const Tensor& x) { is_new = is_new && !x.is_same(value); });
    Tensor wrapper = wrap(std::move(value), dim, args);
    find_state<BatchedState>(wrapper)->has_own_value = is_new;
    return wrapper;
  };
  Values results;
  for (Value& value : batched.values) {
    const size_t i = results.size();
    results.push_back(value.is_tensor() ? wrap_next(std::move(value).take_tensor())
                                        : map_tensors(value, wrap_next));
    if (schema.results[i].is_written()) {
      results[i] = args[schema.aliased_argument(i).value()];
    }
  }
  return results;
}

Values VmapLevel::share_draw(const Op& op, Arguments args) {
  const auto copy_of = [](Arguments values) {  // The function may write to a draw.
    return map_tensors(values, [](const Tensor& tensor) { return clone(tensor); });
  };
  if (draws_->next++ < draws_->kept.size()) {
    return copy_of(draws_->kept[draws_->next - 1]);
  }
  Values drawn = call_pure(op, args);
  if (tracks_any(drawn)) {
    throw ValueError(
        "its result depends on the example, so chunks cannot share it; leave out .chunk_size");
  }
  draws_->kept.push_back(copy_of(drawn));
  return drawn;
}

Values detail::batch_by_rule(Mode& level, const Op& op, Arguments args, const BatchRule& rule,
                             bool is_random) {
  auto* const own = dynamic_cast<VmapLevel*>(&level);
  return own != nullptr ? own->handle(op, args, rule, is_random) : level.handle(op, args);
}

}  // namespace strata
