#include <strata/kernels/views.h>
#include <strata/transforms/detail/all_examples.h>

#include <algorithm>

#include "vmap/level.h"

namespace strata::detail {
namespace {

Tensor without_undifferentiated_wrappers(Tensor tensor) {
  while (tensor.keys().has(Key::functionalize) || tensor.keys().has(Key::jvp)) {
    tensor = static_cast<TransformWrapper&>(*tensor.impl().wrapper).current(tensor);
  }
  return tensor;
}

std::vector<Tensor> replace_from_level(const FlatFunction& f, std::span<const Tensor> tensors,
                                       std::span<const std::vector<BatchDim>> dims, size_t level) {
  if (std::ranges::all_of(dims, [&](const auto& own) { return own.size() <= level; })) {
    return f(tensors);
  }
  Batched in{{tensors.begin(), tensors.end()}, std::vector<BatchDim>(tensors.size())};
  std::optional<SymInt> count;
  for (size_t i = 0; i < tensors.size(); ++i) {
    if (const BatchDim dim = level < dims[i].size() ? dims[i][level] : std::nullopt;
        dim && tensors[i].defined()) {
      in.dims[i] = dim;
      count = tensors[i].sym_size(*dim);
    }
  }
  const auto inner = [&](std::span<const Tensor> some) {
    return replace_from_level(f, some, dims, level + 1);
  };
  if (!count) {
    return inner(tensors);
  }
  Batched out = call_batched(inner, in, *count, Randomness::different);
  for (size_t i = 0; i < out.tensors.size(); ++i) {
    Tensor& given = out.tensors[i];
    const BatchDim from = out.dims[i];
    const BatchDim to = in.dims[i];
    if (from && !to) {
      throw ValueError(
          "vmap: a hook gave each example its own gradient for a tensor that they all share");
    }
    if (given.defined() && to) {
      Shape shape = given.sym_sizes();
      shape.insert(shape.begin(), *count);
      given = from ? movedim(given, *from, *to) : movedim(given.expand(shape), 0, *to);
    }
  }
  return std::move(out.tensors);
}

}  // namespace

AllExamples all_examples(const Tensor& tensor) {
  AllExamples all{tensor, {}};
  for (const ModeFrame* frame = thread_state.frames; frame != nullptr; frame = frame->next) {
    if (auto* const level = dynamic_cast<VmapLevel*>(frame->mode)) {
      const Tensor inner = without_undifferentiated_wrappers(all.tensor);
      all.dims.insert(all.dims.begin(), level->dim_of(inner));
      all.tensor = all.dims[0] ? level->value_of(inner) : all.tensor;
    }
  }
  return all;
}

std::vector<Tensor> replace_per_example(const FlatFunction& f, std::span<const Tensor> tensors,
                                        std::span<const std::vector<BatchDim>> dims) {
  return replace_from_level(f, tensors, dims, 0);
}

}  // namespace strata::detail
