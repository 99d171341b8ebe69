#include "cpu/advanced_indexing.h"

#include <strata/kernels/advanced_indexing.h>
#include <strata/kernels/copy.h>
#include <strata/kernels/pointwise.h>
#include <strata/kernels/views.h>

#include "builtin.h"
#include "cpu/nonzero.h"
#include "families/in_place.h"
#include "families/selection.h"
#include "families/view.h"
#include "ops/checks.h"
#include "ops/precision.h"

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
  Selection selection = checked_put(self.spec(), specs_of(indices), values.spec(), accumulate);
  check_writable(self.spec(), "self");
  if (is_masked_fill(selection, values.spec(), accumulate)) {
    fill_where(self, indices[selection.indices[0].entry], selection.indices[0].dim, values);
    return self;
  }
  const Tensor target = accumulate ? widen(self) : self;
  const cpu::SelectedElements elements(target, indices, std::move(selection));
  check_values(values.spec(), elements.shape());
  if (accumulate) {
    elements.add(widen(values));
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
      .vjp(per_argument(masked_select_vjp));

  lib.define("index.Tensor(Tensor self, Tensor?[] indices) -> Tensor")
      .tag(Tag::data_dependent)
      .shape(index_spec)
      .kernel(Key::cpu, index_cpu)
      .vjp(per_argument([](const Tensor& grad, const TensorSpec& self, const Indices& indices) {
        return index_put(expanded_zeros(grad, self.shape), indices, grad, true);
      }));

  const Op put =
      lib.define(
             "index_put(Tensor self, Tensor?[] indices, Tensor values, bool accumulate=False) -> "
             "Tensor")
          .shape(index_put_spec)
          .kernel(
              Key::cpu,
              [](const Tensor& self, const Indices& indices, const Tensor& values, bool accumulate,
                 Tensor& out) { put_cpu(copy_(out, self), indices, values, accumulate); })
          .vjp(index_put_vjp);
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
Tensor nonzero(const Tensor& self) { return call<"aten::nonzero">(self); }

}  // namespace strata
