#include "cpu/advanced_indexing.h"

#include <strata/kernels/advanced_indexing.h>
#include <strata/kernels/batching.h>
#include <strata/kernels/copy.h>
#include <strata/kernels/cumulative.h>
#include <strata/kernels/factories.h>
#include <strata/kernels/indexing.h>
#include <strata/kernels/pointwise.h>
#include <strata/kernels/views.h>

#include "builtin.h"
#include "cpu/nonzero.h"
#include "families/in_place.h"
#include "families/selection.h"
#include "families/view.h"
#include "support/checks.h"
#include "support/precision.h"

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

Tensor index_cpu(const Tensor& self, const Indices& indices) {
  return cpu::SelectedElements(self, indices, Selection(self.spec(), specs_of(indices))).read();
}

/// The shape that the arguments of `masked_select` broadcast to.
Shape masked_shape(const TensorSpec& self, const TensorSpec& mask) {
  if (mask.dtype != DType::boolean) {
    throw TypeError("argument 'mask' is {}, but must be bool", mask.dtype);
  }
  return broadcast_shapes(self.shape, mask.shape, "self", "mask");
}

TensorSpec masked_select_spec(ShapeContext& context, const TensorSpec& self,
                              const TensorSpec& mask) {
  return {{context.new_size(0, numel(masked_shape(self, mask)).known())}, self.dtype};
}

Tensor masked_select_cpu(const Tensor& self, const Tensor& mask) {
  const Shape shape = masked_shape(self.spec(), mask.spec());
  return index_cpu(expand(self, shape), {expand(mask, shape)});
}

Tensor masked_select_vjp(const Tensor& grad, const TensorSpec& self, const Tensor& mask) {
  const Shape shape = masked_shape(self, mask.spec());
  return index_put(expanded_zeros(grad, shape), {expand(mask, shape)}, grad);
}

TensorSpec masked_scatter_spec(const TensorSpec& self, const TensorSpec& mask,
                               const TensorSpec& source) {
  require_same_dtype({"self", self}, {"source", source});
  return {masked_shape(self, mask), self.dtype};
}

/// Writes to `self`, which has the shape of the result.
Tensor masked_scatter_cpu(const Tensor& self, const Tensor& mask, const Tensor& source) {
  const Tensor target = self.dim() == 0 ? unsqueeze(self, 0) : self;
  const Indices indices = {expand_as(mask, target)};
  const cpu::SelectedElements elements(target, indices,
                                       Selection(target.spec(), specs_of(indices)));
  const SymInt count = elements.shape()[0];
  if (count > source.numel()) {
    throw IndexError("argument 'mask' selects {} elements, but 'source' has only {}", count,
                     source.numel());
  }
  elements.write(narrow(flatten(source), 0, 0, count));
  return self;
}

/// Numbers the places where `mask` holds from 1, along its last dimension, and gives the others 0.
Tensor turns_of(const Tensor& mask) { return cumsum(mask, -1) * mask; }

Tensor masked_scatter_source_vjp(const Tensor& grad, Unused /*self*/, const Tensor& mask,
                                 const TensorSpec& source) {
  const Tensor by_turn = scatter(expanded_zeros(grad, {source.numel() + 1}), 0,
                                 turns_of(flatten(expand_as(mask, grad))), flatten(grad));
  return view(slice(by_turn, 0, 1), source.shape);
}

BatchResult masked_scatter_batch(const BatchCall& call) {
  const Shape& example = example_result(call).shape;
  const Shape shape = with_batch(call.batch_size, example);
  const Tensor mask = expand(batch_aligned(call, std::ssize(example), 1), shape);
  const Tensor source =
      reshape(batch_first(call, 2), {call.batch_size, example_spec(call, 2).numel()});
  const Tensor by_turn = cat({expanded_zeros(source, {call.batch_size, 1}), source}, 1);
  const Tensor taken =
      gather(by_turn, 1, turns_of(reshape(mask, {call.batch_size, numel(example)})));
  return {
      {contiguous(where(mask, view(taken, shape), batch_aligned(call, std::ssize(example), 0)))}};
}

void check_values(const TensorSpec& values, const Shape& selected) {
  if (!broadcasts_to(values.shape, selected)) {
    throw ShapeError(
        "argument 'values' has shape {}, which does not broadcast to the shape {} that 'indices' "
        "selects",
        values.shape, selected);
  }
}

/// Whether the call is `self[mask] = number`, which needs no positions.
bool is_masked_fill(const Selection& selection, const TensorSpec& values, bool accumulate) {
  return !accumulate && selection.is_counted && selection.indices.size() == 1 &&
         is_known(values.numel() == 1);
}

/// Checks all of a call to `index_put` that needs no data.
Selection checked_put(const TensorSpec& self, const IndexSpecs& indices, const TensorSpec& values,
                      bool accumulate) {
  Selection selection(self, indices);
  if (!is_masked_fill(selection, values, accumulate)) {
    require_same_dtype({"self", self}, {"values", values});
  }
  Shape selected = selection.shape(selection.positions);
  // Until the kernel has counted, `values` is taken to have the right size for the mask.
  const int64_t facing = selection.counted_dim() + values.dim() - std::ssize(selected);
  if (selection.is_counted && facing >= 0) {
    selected = selection.shape_with_count(values.shape[facing]);
  }
  check_values(values, selected);
  return selection;
}

TensorSpec index_put_spec(const TensorSpec& self, const IndexSpecs& indices,
                          const TensorSpec& values, bool accumulate) {
  checked_put(self, indices, values, accumulate);
  return self.like(self.dtype);
}

void fill_where(const Tensor& self, Tensor mask, int64_t first_dim, const Tensor& value) {
  while (first_dim + mask.dim() < self.dim()) {
    mask = unsqueeze(mask, -1);
  }
  masked_fill_(self, to(mask, DType::boolean), view(value, {}));
}

Tensor put_cpu(const Tensor& self, const Indices& indices, const Tensor& values, bool accumulate) {
  const Selection selection =
      checked_put(self.spec(), specs_of(indices), values.spec(), accumulate);
  check_writable(self.spec(), "self");
  if (is_masked_fill(selection, values.spec(), accumulate)) {
    fill_where(self, indices[selection.indices[0].entry], selection.indices[0].dim, values);
    return self;
  }
  const Tensor target = accumulate ? widen(self) : self;
  const cpu::SelectedElements elements(target, indices, selection);
  check_values(values.spec(), elements.shape());
  if (accumulate) {
    elements.combine(cpu::Combine::add, widen(values));
  } else {
    elements.write(values);
  }
  return target.is_same(self) ? self : copy_(self, target);
}

auto index_put_vjp(VjpContext& context, Unused /*self*/, const Indices& indices, Unused /*values*/,
                   bool accumulate) {
  std::vector<Saved> saved;
  saved.reserve(indices.size());
  for (const Tensor& each : indices) {
    saved.push_back(context.save(each));
  }
  return [saved = std::move(saved), accumulate](const Tensor& grad, const Needs& needs) {
    Indices kept(saved.size());
    std::ranges::transform(saved, kept.begin(), &Saved::get);
    Gradients gradients(needs.size());
    if (needs.front()) {
      gradients.front() = accumulate ? grad : index_put(grad, kept, expanded_zeros(grad, {}));
    }
    if (needs.back()) {
      gradients.back() = index(grad, kept);
    }
    return gradients;
  };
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

void define_advanced_indexing_ops(Builtins& libs) {
  Library& lib = libs.aten;
  lib.define("nonzero(Tensor self) -> Tensor")
      .tag(Tag::data_dependent)
      .tag(Tag::non_differentiable)
      .shape(nonzero_spec)
      .kernel(Key::cpu, cpu::nonzero);

  lib.define("masked_select(Tensor self, Tensor mask) -> Tensor")
      .tag(Tag::data_dependent)
      .shape(masked_select_spec)
      .kernel(Key::cpu, masked_select_cpu)
      .vjp(per_argument(masked_select_vjp))
      .tag(Tag::linear);

  const Op masked =
      lib.define("masked_scatter(Tensor self, Tensor mask, Tensor source) -> Tensor")
          .shape(masked_scatter_spec)
          .kernel(Key::cpu, [](const Tensor& self, const Tensor& mask, const Tensor& source,
                               Tensor& out) { masked_scatter_cpu(copy_(out, self), mask, source); })
          .vjp(per_argument(
              [](const Tensor& grad, Unused, const Tensor& mask) { return where(mask, 0, grad); },
              [](const Tensor&) { return Tensor(); }, masked_scatter_source_vjp))
          .tag(Tag::linear)
          .batch(masked_scatter_batch);
  define_written_form(lib, in_place_schema(masked.schema()), masked)
      .kernel(Key::cpu, [](const Tensor& self, const Tensor& mask, const Tensor& source) {
        check_destination(self.spec(), masked_scatter_spec(self.spec(), mask.spec(), source.spec()),
                          "self");
        return masked_scatter_cpu(self, mask, source);
      });

  lib.define("index.Tensor(Tensor self, Tensor?[] indices) -> Tensor")
      .tag(Tag::cpu_indices)
      .tag(Tag::data_dependent)
      .shape(index_spec)
      .kernel(Key::cpu, index_cpu)
      .vjp(per_argument([](const Tensor& grad, const TensorSpec& self, const Indices& indices) {
        return index_put(expanded_zeros(grad, self.shape), indices, grad, true);
      }))
      .tag(Tag::linear)
      .batch(index_batch);

  const Op put =
      lib.define(
             "index_put(Tensor self, Tensor?[] indices, Tensor values, bool accumulate=False) -> "
             "Tensor")
          .shape(index_put_spec)
          .kernel(
              Key::cpu,
              [](const Tensor& self, const Indices& indices, const Tensor& values, bool accumulate,
                 Tensor& out) { put_cpu(copy_(out, self), indices, values, accumulate); })
          .vjp(index_put_vjp)
          .tag(Tag::cpu_indices)
          .jvp(index_put_jvp)
          .batch(index_put_batch);
  define_written_form(lib, in_place_schema(put.schema()), put).kernel(Key::cpu, put_cpu);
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
