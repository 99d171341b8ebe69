#include <strata/core/shape_env.h>
#include <strata/kernels/batching.h>
#include <strata/kernels/indexing.h>
#include <strata/kernels/views.h>

#include "builtin.h"
#include "families/part_rules.h"
#include "families/view.h"
#include "families/view_scatter.h"

// Views of a part of one dimension, and the copies that replace such a part.
namespace strata {
namespace {

using Bound = std::optional<SymInt>;

int64_t sliced_dim(const TensorSpec& self, int64_t dim) {
  if (self.dim() == 0) {
    throw ShapeError("argument 'self' has rank 0, so it has no dim {} to take a part of", dim);
  }
  return wrap_dim(dim, self.dim());
}

/// `index + size` if `index` is negative, without branching on a value that may come from data.
SymInt from_start(SymInt index, SymInt size) {
  if (index.word() >= 0) {  // Symbols are negative words.
    return index;
  }
  return index - (sym_max(sym_min(index, 0), -1) * size);
}

SymInt clamped_bound(SymInt bound, SymInt size) {
  if (bound.word() == INT64_MAX) {  // How exported programs write "to the end".
    return size;
  }
  return sym_min(sym_max(from_start(bound, size), 0), size);
}

TensorSpec part_of(const TensorSpec& self, int64_t dim, SymInt start, SymInt length) {
  TensorSpec part = self;
  part.shape[dim] = length;
  part.offset += start * self.strides[dim];
  return part;
}

TensorSpec select_spec(const TensorSpec& self, int64_t dim, SymInt index) {
  const int64_t d = sliced_dim(self, dim);
  const SymInt size = self.shape[d];
  if (!expect(index >= -size) || !expect(index < size)) {
    throw IndexError("argument 'index' is {}, but dim {} of shape {} has size {}", index, d,
                     self.shape, size);
  }
  TensorSpec result = part_of(self, d, from_start(index, size), 1);
  result.shape.erase(&result.shape[d]);
  result.strides.erase(&result.strides[d]);
  return result;
}

TensorSpec slice_spec(const TensorSpec& self, int64_t dim, Bound start, Bound end, SymInt step) {
  const int64_t d = sliced_dim(self, dim);
  if (!expect(step > 0)) {
    throw ValueError("argument 'step' is {}, but must be positive", step);
  }
  const SymInt size = self.shape[d];
  const SymInt last = end ? clamped_bound(*end, size) : size;
  SymInt first = 0;
  SymInt span = last;
  if (start && start->word() > 0 && start->word() < INT32_MAX && size.is_symbolic() &&
      !is_symbol(size)) {
    // The size may be that of a slice. In these forms clamps merge and offsets cancel, so a chain
    // of slices does not gain a term with each.
    first = size - sym_max(size - *start, 0);
    span = sym_max(last - *start, 0);
  } else {
    first = start ? clamped_bound(*start, size) : 0;
    span = sym_max(last - first, 0);
  }
  TensorSpec result = part_of(self, d, first, ((span - 1) / step) + 1);
  if (!is_known(result.shape[d] <= 1)) {  // A step that is never taken may be too long to multiply.
    result.strides[d] *= step;
  }
  return result;
}

Tensor select_vjp(const Tensor& grad, const TensorSpec& self, int64_t dim, SymInt index) {
  return select_scatter(expanded_zeros(grad, self.shape), grad, dim, index);
}

Tensor slice_vjp(const Tensor& grad, const TensorSpec& self, int64_t dim, Bound start, Bound end,
                 SymInt step) {
  return slice_scatter(expanded_zeros(grad, self.shape), grad, dim, start, end, step);
}

Tensor narrow_composite(const Tensor& self, int64_t dim, SymInt start, SymInt length) {
  const int64_t d = sliced_dim(self.spec(), dim);
  const SymInt size = self.sym_size(d);
  if (!expect(start >= -size) || !expect(start <= size) || !expect(length >= 0) ||
      !expect(length <= size - from_start(start, size))) {
    throw IndexError(
        "arguments 'start' and 'length' are {} and {}, but dim {} of shape {} has size {}", start,
        length, d, self.sym_sizes(), size);
  }
  return slice(self, d, from_start(start, size), from_start(start, size) + length);
}

std::vector<TensorSpec> split_with_sizes_spec(const TensorSpec& self, const Shape& split_sizes,
                                              int64_t dim) {
  const int64_t d = sliced_dim(self, dim);
  std::vector<TensorSpec> parts;
  SymInt start = 0;
  for (const SymInt length : split_sizes) {
    if (!expect(length >= 0)) {
      throw ValueError("argument 'split_sizes' is {}, but no size may be negative", split_sizes);
    }
    parts.push_back(part_of(self, d, start, length));
    start += length;
  }
  if (!expect(start == self.shape[d])) {
    throw ShapeError(
        "argument 'split_sizes' is {}, which sums to {}, but dim {} of shape {} has size {}",
        split_sizes, start, d, self.shape, self.shape[d]);
  }
  return parts;
}

std::vector<TensorSpec> split_spec(const TensorSpec& self, SymInt split_size, int64_t dim) {
  const SymInt size = self.shape[sliced_dim(self, dim)];
  if (guard_or_false((size == 0) & (split_size >= 0))) {
    return {self};
  }
  if (!expect(split_size > 0)) {
    throw ValueError("argument 'split_size' is {}, but must be positive", split_size);
  }
  const int64_t whole_parts = ((size - 1) / split_size).guard();
  Shape lengths(static_cast<size_t>(whole_parts), split_size);
  lengths.push_back(size - (whole_parts * split_size));
  return split_with_sizes_spec(self, lengths, dim);
}

std::vector<TensorSpec> unbind_spec(const TensorSpec& self, int64_t dim) {
  std::vector<TensorSpec> parts(static_cast<size_t>(self.shape[sliced_dim(self, dim)].guard()));
  for (size_t index = 0; index < parts.size(); ++index) {
    parts[index] = select_spec(self, dim, index);
  }
  return parts;
}

Tensor split_vjp(const std::vector<Tensor>& grads, Unused /*self*/, Unused /*sizes*/, int64_t dim) {
  return cat(grads, dim);
}

std::vector<Tensor> chunk_composite(const Tensor& self, int64_t chunks, int64_t dim) {
  if (chunks < 1) {
    throw ValueError("argument 'chunks' is {}, but must be positive", chunks);
  }
  const SymInt size = self.sym_size(sliced_dim(self.spec(), dim));
  if (guard_or_false(size ==
                     0)) {  // Any number of pieces makes up nothing, so `split` cannot tell.
    return split_with_sizes(self, Shape(static_cast<size_t>(chunks), 0), dim);
  }
  return split(self, ((size - 1) / chunks) + 1, dim);
}

std::vector<Tensor> split_at_composite(const Tensor& self, const Shape& indices, int64_t dim) {
  std::vector<Tensor> pieces;
  for (size_t i = 0; i <= indices.size(); ++i) {
    pieces.push_back(slice(self, dim, i > 0 ? Bound(indices[i - 1]) : std::nullopt,
                           i < indices.size() ? Bound(indices[i]) : std::nullopt));
  }
  return pieces;
}

std::vector<Tensor> split_evenly_composite(const Tensor& self, SymInt sections, int64_t dim) {
  if (!expect(sections > 0)) {
    throw ValueError("argument 'sections' is {}, but must be positive", sections);
  }
  const SymInt size = self.sym_size(sliced_dim(self.spec(), dim));
  Shape cuts;
  for (int64_t i = 1; i < sections; ++i) {
    cuts.push_back((i * (size / sections)) + sym_min(i, size % sections));
  }
  return split_at_composite(self, cuts, dim);
}

std::vector<Tensor> split_by_tensor_composite(const Tensor& self, const Tensor& where,
                                              int64_t dim) {
  if (where.dtype() != DType::int64 || where.dim() > 1) {
    throw TypeError("argument 'tensor_indices_or_sections' is {}, but must be int64 of rank 0 or 1",
                    Value(where));
  }
  if (where.dim() == 0) {
    return split_evenly_composite(self, item(where).to_sym_int(), dim);
  }
  Shape cuts;
  for (const Tensor& cut : unbind(where)) {
    cuts.push_back(item(cut).to_sym_int());
  }
  return split_at_composite(self, cuts, dim);
}

Tensor narrow_by_tensor_composite(const Tensor& self, int64_t dim, const Tensor& start,
                                  SymInt length) {
  if (start.dim() != 0 || !is_integer(start.dtype())) {
    throw TypeError("argument 'start' is {}, but must be an integer of rank 0", Value(start));
  }
  return narrow(self, dim, item(start).to_sym_int(), length);
}

}  // namespace

void define_slicing_ops(Builtins& libs) {
  Library& lib = libs.aten;
  define_view(lib, "select.int(Tensor(a) self, int dim, SymInt index) -> Tensor(a)", select_spec)
      .vjp(view_vjp(select_vjp, select))
      .batch(batch_along("dim"));
  define_scatter(lib, "select_scatter(Tensor self, Tensor src, int dim, SymInt index) -> Tensor",
                 select_spec, select, select_scatter)
      .batch(batch_along("dim"));

  define_view(lib,
              "slice.Tensor(Tensor(a) self, int dim=0, SymInt? start=None, SymInt? end=None, "
              "SymInt step=1) -> Tensor(a)",
              slice_spec)
      .vjp(view_vjp(slice_vjp, slice))
      .batch(batch_along("dim"));
  define_scatter(lib,
                 "slice_scatter(Tensor self, Tensor src, int dim=0, SymInt? start=None, "
                 "SymInt? end=None, SymInt step=1) -> Tensor",
                 slice_spec, slice, slice_scatter)
      .batch(batch_along("dim"));
  lib.define("narrow(Tensor(a) self, int dim, SymInt start, SymInt length) -> Tensor(a)")
      .composite(narrow_composite);
  lib.define("narrow.Tensor(Tensor(a) self, int dim, Tensor start, SymInt length) -> Tensor(a)")
      .tag(Tag::data_dependent)
      .composite(narrow_by_tensor_composite);

  define_view(lib, "split.Tensor(Tensor(a -> *) self, SymInt split_size, int dim=0) -> Tensor(a)[]",
              split_spec)
      .vjp(split_vjp)
      .batch(batch_along("dim"));
  define_view(
      lib, "split_with_sizes(Tensor(a -> *) self, SymInt[] split_sizes, int dim=0) -> Tensor(a)[]",
      split_with_sizes_spec)
      .vjp(split_vjp)
      .batch(batch_along("dim"));
  lib.define("chunk(Tensor(a -> *) self, int chunks, int dim=0) -> Tensor(a)[]")
      .composite(chunk_composite);
  lib.define(
         "tensor_split.indices(Tensor(a -> *) self, SymInt[] indices, int dim=0) -> Tensor(a)[]")
      .composite(split_at_composite);
  lib.define(
         "tensor_split.sections(Tensor(a -> *) self, SymInt sections, int dim=0) -> Tensor(a)[]")
      .composite(split_evenly_composite);
  lib.define(
         "tensor_split.tensor_indices_or_sections(Tensor(a -> *) self, "
         "Tensor tensor_indices_or_sections, int dim=0) -> Tensor(a)[]")
      .tag(Tag::data_dependent)
      .composite(split_by_tensor_composite);
  define_view(lib, "unbind.int(Tensor(a -> *) self, int dim=0) -> Tensor(a)[]", unbind_spec)
      .vjp([](const std::vector<Tensor>& grads, Unused, int64_t dim) { return stack(grads, dim); })
      .batch(batch_along("dim"));
}

Tensor select(const Tensor& self, int64_t dim, SymInt index) {
  return call<"aten::select.int">(self, dim, index);
}

Tensor select_scatter(const Tensor& self, const Tensor& src, int64_t dim, SymInt index) {
  return call<"aten::select_scatter">(self, src, dim, index);
}

Tensor slice(const Tensor& self, int64_t dim, Bound start, Bound end, SymInt step) {
  return call<"aten::slice.Tensor">(self, dim, start, end, step);
}

Tensor slice_scatter(const Tensor& self, const Tensor& src, int64_t dim, Bound start, Bound end,
                     SymInt step) {
  return call<"aten::slice_scatter">(self, src, dim, start, end, step);
}

Tensor narrow(const Tensor& self, int64_t dim, SymInt start, SymInt length) {
  return call<"aten::narrow">(self, dim, start, length);
}

std::vector<Tensor> split(const Tensor& self, std::initializer_list<SymInt> sizes, int64_t dim) {
  return split_with_sizes(self, sizes, dim);
}
std::vector<Tensor> split(const Tensor& self, SymInt split_size, int64_t dim) {
  return call<"aten::split.Tensor", std::vector<Tensor>>(self, split_size, dim);
}

std::vector<Tensor> split_with_sizes(const Tensor& self, const Shape& split_sizes, int64_t dim) {
  return call<"aten::split_with_sizes", std::vector<Tensor>>(self, split_sizes, dim);
}

std::vector<Tensor> chunk(const Tensor& self, int64_t chunks, int64_t dim) {
  return call<"aten::chunk", std::vector<Tensor>>(self, chunks, dim);
}

std::vector<Tensor> detail::split_in_sections(const Tensor& self, SymInt sections, int64_t dim) {
  return call<"aten::tensor_split.sections", std::vector<Tensor>>(self, sections, dim);
}

std::vector<Tensor> tensor_split(const Tensor& self, const Shape& indices, int64_t dim) {
  return call<"aten::tensor_split.indices", std::vector<Tensor>>(self, indices, dim);
}

std::vector<Tensor> unbind(const Tensor& self, int64_t dim) {
  return call<"aten::unbind.int", std::vector<Tensor>>(self, dim);
}

}  // namespace strata
