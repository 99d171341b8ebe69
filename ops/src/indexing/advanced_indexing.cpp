
#include <strata/kernels/advanced_indexing.h>
#include <strata/kernels/batching.h>
#include <strata/kernels/copy.h>
#include <strata/kernels/cumulative.h>
#include <strata/kernels/factories.h>
#include <strata/kernels/indexing.h>
#include <strata/kernels/pointwise.h>
#include <strata/kernels/views.h>
#include <strata/ops/indexing_rules.h>
#include <strata/ops/selection.h>

#include "builtin.h"
#include "families/in_place.h"
#include "families/part_rules.h"
#include "families/view.h"
#include "support/arithmetic_dtype.h"
#include "support/checks.h"

namespace strata {
namespace {

using Indices = std::vector<Tensor>;

TensorSpec nonzero_spec(ShapeContext& context, const TensorSpec& self) {
  return {{context.new_size(0, self.numel().known()), self.dim()}, DType::int64};
}

TensorSpec index_spec(ShapeContext& context, const TensorSpec& self, const IndexSpecs& indices) {
  const Selection selection(self, indices);
  return {selection.is_counted
              ? selection.shape_with_count(context.new_size(0, selection.max_count))
              : selection.shape(selection.positions),
          self.dtype};
}

TensorSpec masked_select_spec(ShapeContext& context, const TensorSpec& self,
                              const TensorSpec& mask) {
  return {{context.new_size(0, numel(masked_shape(self, mask)).known())}, self.dtype};
}

Tensor masked_select_vjp(const Tensor& grad, const TensorSpec& self, const Tensor& mask) {
  const Shape shape = masked_shape(self, mask.spec());
  return index_put(expanded_zeros(grad, shape), {expand(mask, shape)}, grad);
}

/// Numbers the places where `mask` holds from 1, along its last dimension, and gives the others 0.
Tensor mask_ranks(const Tensor& mask) { return cumsum(mask, -1) * mask; }

Tensor masked_scatter_source_vjp(const Tensor& grad, Unused /*self*/, const Tensor& mask,
                                 const TensorSpec& source) {
  const Tensor by_rank = scatter(expanded_zeros(grad, {source.numel() + 1}), 0,
                                 mask_ranks(flatten(expand_as(mask, grad))), flatten(grad));
  return view(slice(by_rank, 0, 1), source.shape);
}

BatchResult masked_scatter_batch(const BatchCall& call) {
  const Shape& example = example_result(call).shape;
  const Shape shape = with_batch(call.batch_size, example);
  const Tensor mask = expand(batch_aligned(call, std::ssize(example), 1), shape);
  const Tensor source =
      reshape(batch_first(call, 2), {call.batch_size, example_spec(call, 2).numel()});
  const Tensor by_rank = cat({expanded_zeros(source, {call.batch_size, 1}), source}, 1);
  const Tensor taken =
      gather(by_rank, 1, mask_ranks(reshape(mask, {call.batch_size, numel(example)})));
  return {
      {contiguous(where(mask, view(taken, shape), batch_aligned(call, std::ssize(example), 0)))}};
}

TensorSpec index_put_spec(const TensorSpec& self, const IndexSpecs& indices,
                          const TensorSpec& values, bool accumulate) {
  put_selection(self, indices, values, accumulate);
  return self.like(self.dtype);
}

struct IndexedElements {
  [[nodiscard]] Tensor read(const Tensor& whole) const { return index(whole, indices); }
  [[nodiscard]] Tensor add(const Tensor& whole, const Tensor& part) const {
    return index_put(whole, indices, part, true);
  }
  void put_(const Tensor& whole, const Tensor& part, bool accumulate) const {
    index_put_(whole, indices, part, accumulate);
  }

  [[nodiscard]] bool has_mask() const {
    return std::ranges::any_of(indices, [](const Tensor& each) {
      return each.defined() && (each.dtype() == DType::boolean || each.dtype() == DType::uint8);
    });
  }

  Indices indices;
};

class IndexPutPullback final : public detail::OverwritePullback {
 public:
  IndexPutPullback(VjpContext& context, Arguments args)
      : indices_(context, args[1]), accumulate_(args[3].as<bool>()) {}

  [[nodiscard]] Gradients run(std::span<const Tensor> grads, const Needs& needs) const override {
    const Tensor& grad = grads[0];
    const Indices indices = indices_.get();
    Gradients gradients(needs.size());
    if (needs.front()) {
      gradients.front() = accumulate_ ? grad : index_put(grad, indices, expanded_zeros(grad, {}));
    }
    if (needs.back()) {
      gradients.back() = index(grad, indices);
    }
    return gradients;
  }

  [[nodiscard]] Gradients run_in_place(const Tensor& grad, const Needs& needs) const override {
    const Indices indices = indices_.get();
    Gradients gradients(needs.size());
    if (needs.back()) {
      gradients.back() = index(grad, indices);
    }
    gradients.front() = accumulate_ ? grad : index_put_(grad, indices, expanded_zeros(grad, {}));
    return gradients;
  }

 private:
  detail::Kept<Indices> indices_;
  bool accumulate_;
};

MadePullback index_put_vjp(VjpContext& context, Arguments args) {
  return {std::make_unique<IndexPutPullback>(context, args)};
}

Tensor index_put_jvp(std::span<const Tensor> tangents, const Tensor& self, const Indices& indices,
                     const Tensor& values, bool accumulate) {
  return index_put(tangent_or_zeros(tangents.front(), self), indices,
                   tangent_or_zeros(tangents.back(), values), accumulate);
}

/// What one example selects.
Selection example_selection(const BatchCall& call) {
  IndexSpecs specs(call.args[1].tensors().size());
  for (size_t i = 0; i < specs.size(); ++i) {
    if (call.args[1].tensors()[i].defined()) {
      specs[i] = example_spec(call, 1, i);
    }
  }
  return {example_spec(call, 0), specs};
}

/// The indices, with the batch as a first dimension of the positions.
Indices batched_indices(const BatchCall& call, const Selection& selection) {
  Indices indices(call.args[1].tensors().size());
  for (const Selection::Index& index : selection.indices) {
    indices[index.entry] = batch_aligned(call, std::ssize(selection.positions), 1, index.entry);
    if (call.dim_of(1, index.entry) && is_mask(indices[index.entry].dtype())) {
      throw ValueError(
          "vmap cannot batch the mask in argument 'indices[{}]', as each example could select "
          "another number of elements; choose with where() instead",
          index.entry);
    }
  }
  return indices;
}

/// The same for a batch of `self`, of which each example picks its own. The positions then come
/// first in what is selected, wherever they stand for one example.
Indices indices_into_batch(const BatchCall& call, const Selection& selection) {
  Indices indices = batched_indices(call, selection);
  const Tensor examples =
      arange(call.batch_size, {DType::int64, call.args[0].as<Tensor>().device()});
  indices.insert(indices.begin(),
                 view(examples, with_batch(call.batch_size, Shape(selection.positions.size(), 1))));
  return indices;
}

/// Has the `count` dimensions after the batch change places with the `others` after them.
Tensor swap_blocks(Tensor x, int64_t count, int64_t others) {
  for (int64_t moved = 0; others > 0 && moved < count; ++moved) {
    x = movedim(x, 1, count + others);
  }
  return x;
}

BatchResult index_batch(const BatchCall& call) {
  const Selection selection = example_selection(call);
  if (!call.dim_of(0)) {
    return {{index(call.args[0].as<Tensor>(), batched_indices(call, selection))},
            {selection.place}};
  }
  const Tensor selected = index(batch_first(call, 0), indices_into_batch(call, selection));
  return {{contiguous(swap_blocks(selected, std::ssize(selection.positions), selection.place))}};
}

BatchResult index_put_batch(const BatchCall& call) {
  const Selection selection = example_selection(call);
  const Tensor self = batch_first(call, 0);
  const auto accumulate = call.args[3].as<bool>();
  Tensor values = batch_first(call, 2);
  if (is_masked_fill(selection, example_spec(call, 2), accumulate)) {
    const auto [entry, first_dim] = selection.indices[0];
    Tensor mask = batch_aligned(call, first_dim + example_spec(call, 1, entry).dim(), 1, entry);
    for (int64_t d = first_dim + example_spec(call, 1, entry).dim() + 1; d < self.dim(); ++d) {
      mask = unsqueeze(mask, -1);
    }
    values = reshape(values, with_batch(call.batch_size, Shape(self.sym_sizes().size() - 1, 1)));
    return {{copy(detach(self), where(to(mask, DType::boolean), to(values, self.dtype()), self))}};
  }
  const int64_t positions = std::ssize(selection.positions);
  while (values.dim() <= positions + std::ssize(selection.kept)) {
    values = unsqueeze(values, 1);
  }
  return {{index_put(self, indices_into_batch(call, selection),
                     swap_blocks(values, selection.place, positions), accumulate)}};
}

}  // namespace

Shape masked_shape(const TensorSpec& self, const TensorSpec& mask) {
  if (mask.dtype != DType::boolean) {
    throw TypeError("argument 'mask' is {}, but must be bool", mask.dtype);
  }
  return broadcast_shapes(self.shape, mask.shape, "self", "mask");
}

TensorSpec masked_scatter_spec(const TensorSpec& self, const TensorSpec& mask,
                               const TensorSpec& source) {
  require_same_dtype({"self", self}, {"source", source});
  return {masked_shape(self, mask), self.dtype};
}

void check_put_values(const TensorSpec& values, const Shape& selected) {
  if (!broadcasts_to(values.shape, selected)) {
    throw ShapeError(
        "argument 'values' has shape {}, which does not broadcast to the shape {} that 'indices' "
        "selects",
        values.shape, selected);
  }
}

bool is_masked_fill(const Selection& selection, const TensorSpec& values, bool accumulate) {
  return !accumulate && selection.is_counted && selection.indices.size() == 1 &&
         !is_storage_dtype(values.dtype) && is_known(values.numel() == 1);
}

Selection put_selection(const TensorSpec& self, IndexSpecSpan indices, const TensorSpec& values,
                        bool accumulate) {
  if (accumulate) {
    require_arithmetic(self.dtype);
  }
  Selection selection(self, indices);
  if (!is_masked_fill(selection, values, accumulate) || is_storage_dtype(self.dtype)) {
    require_same_dtype({"self", self}, {"values", values});
  }
  Shape selected = selection.shape(selection.positions);
  // Until the kernel has counted, `values` is taken to have the right size for the mask.
  const int64_t facing = selection.counted_dim() + values.dim() - std::ssize(selected);
  if (selection.is_counted && facing >= 0) {
    selected = selection.shape_with_count(values.shape[facing]);
  }
  check_put_values(values, selected);
  return selection;
}

void define_advanced_indexing_ops(Builtins& libs) {
  Library& lib = libs.aten;
  lib.define("nonzero(Tensor self) -> Tensor")
      .tag(Tag::data_dependent)
      .tag(Tag::non_differentiable)
      .shape(nonzero_spec);

  lib.define("masked_select(Tensor self, Tensor mask) -> Tensor")
      .tag(Tag::data_dependent)
      .shape(masked_select_spec)
      .vjp(per_argument(masked_select_vjp))
      .tag(Tag::linear);

  const Op masked =
      lib.define("masked_scatter(Tensor self, Tensor mask, Tensor source) -> Tensor")
          .shape(masked_scatter_spec)
          .vjp(per_argument(
              [](const Tensor& grad, Unused, const Tensor& mask) { return where(mask, 0, grad); },
              [](const Tensor&) { return Tensor(); }, masked_scatter_source_vjp))
          .tag(Tag::linear)
          .batch(masked_scatter_batch);
  define_written_form(lib, in_place_schema(masked.schema()), masked);

  lib.define("index.Tensor(Tensor self, Tensor?[] indices) -> Tensor")
      .tag(Tag::cpu_indices)
      .tag(Tag::data_dependent)
      .shape(index_spec)
      .vjp(gather_vjp<IndexedElements, Indices>)
      .tag(Tag::linear)
      .batch(index_batch);

  const Op put =
      lib.define(
             "index_put(Tensor self, Tensor?[] indices, Tensor values, bool accumulate=False) -> "
             "Tensor")
          .shape(index_put_spec)
          .vjp(index_put_vjp)
          .tag(Tag::cpu_indices)
          .jvp(index_put_jvp)
          .batch(index_put_batch);
  define_written_form(lib, in_place_schema(put.schema()), put);
}

Tensor index(const Tensor& self, const Indices& indices) {
  return call<"aten::index.Tensor">(self, indices);
}
Tensor index_put(const Tensor& self, const Indices& indices, const Tensor& values,
                 bool accumulate) {
  return call<"aten::index_put">(self, indices, values, accumulate);
}
Tensor index_put_(const Tensor& self, const Indices& indices, const Tensor& values,
                  bool accumulate) {
  return call<"aten::index_put_">(self, indices, values, accumulate);
}
Tensor masked_select(const Tensor& self, const Tensor& mask) {
  return call<"aten::masked_select">(self, mask);
}
Tensor masked_scatter(const Tensor& self, const Tensor& mask, const Tensor& source) {
  return call<"aten::masked_scatter">(self, mask, source);
}
Tensor masked_scatter_(const Tensor& self, const Tensor& mask, const Tensor& source) {
  return call<"aten::masked_scatter_">(self, mask, source);
}
Tensor nonzero(const Tensor& self) { return call<"aten::nonzero">(self); }

}  // namespace strata
