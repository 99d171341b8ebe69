#include <strata/kernels/batching.h>
#include <strata/kernels/copy.h>
#include <strata/kernels/factories.h>
#include <strata/kernels/pointwise.h>
#include <strata/kernels/views.h>

#include "builtin.h"
#include "families/in_place.h"
#include "families/view.h"
#include "support/arithmetic_dtype.h"

// Views by raw geometry. Their gradients go through the storage: a gradient is laid out as its
// tensor is, and read back through the other geometry. Autograd handles writes to views with these
// too.
namespace strata {
namespace {

using Offset = std::optional<SymInt>;

TensorSpec as_strided_spec(const TensorSpec& self, const Shape& size, const Shape& stride,
                           Offset storage_offset) {
  if (size.size() != stride.size()) {
    throw ShapeError("arguments 'size' and 'stride' are {} and {}, but must be equally long", size,
                     stride);
  }
  return {size, stride, self.dtype, storage_offset.value_or(self.offset)};
}

Tensor view_with(const Tensor& self, const TensorSpec& geometry) {
  return as_strided(self, geometry.shape, geometry.strides, geometry.offset);
}

/// A vector of `extent` zeros to which each element of `values` is added, at its place in
/// `geometry`.
Tensor strided_sum(const Tensor& values, const TensorSpec& geometry, SymInt extent) {
  return call<"strata::strided_sum">(values, geometry.strides, geometry.offset, extent);
}

void add_into(const Tensor& target, const Tensor& values) {
  if (!target.spec().may_self_overlap()) {
    add_(target, values);
    return;
  }
  // Slices along some dimension are free of overlap sooner or later; the shortest takes fewest
  // calls.
  int64_t dim = 0;
  for (int64_t d = 1; d < target.dim(); ++d) {
    dim = target.size(d) < target.size(dim) ? d : dim;
  }
  for (int64_t index = 0; index < target.size(dim); ++index) {
    add_into(select(target, dim, index), select(values, dim, index));
  }
}

void strided_sum_kernel(const Tensor& values, const Shape& stride, SymInt storage_offset,
                        SymInt /*extent*/, Tensor& out) {
  add_into(as_strided(zero_(out), values.sym_sizes(), stride, storage_offset), values);
}

/// Two geometries over the least range of storage that holds them both.
struct StorageRange {
  StorageRange(TensorSpec whole_spec, TensorSpec part_spec)
      : whole(std::move(whole_spec)), part(std::move(part_spec)) {
    const SymInt start = sym_min(whole.offset, part.offset);
    whole.offset -= start;
    part.offset -= start;
    extent = sym_max(whole.extent(), part.extent());
  }

  TensorSpec whole;
  TensorSpec part;
  SymInt extent;
};

Tensor as_strided_vjp(const Tensor& grad, const TensorSpec& self, const Shape& size,
                      const Shape& stride, Offset storage_offset) {
  const StorageRange range(self, as_strided_spec(self, size, stride, storage_offset));
  Tensor result = view_with(strided_sum(grad, range.part, range.extent), range.whole);
  if (!self.may_self_overlap()) {
    return result;
  }
  // Elements of `self` that share an address share its gradient.
  return result / view_with(strided_sum(ones_like(result), range.whole, range.extent), range.whole);
}

/// The result keeps the geometry of `self`, since that is what gives the other geometry its
/// meaning.
TensorSpec scatter_result(const TensorSpec& self) {
  return self.may_self_overlap() ? TensorSpec(self.shape, self.dtype)
                                 : restrided(self, self.shape, self.strides);
}

/// It takes the tensor for the size of its storage, which bounds the part.
TensorSpec as_strided_scatter_spec(const Tensor& self, const TensorSpec& src, const Shape& size,
                                   const Shape& stride, Offset storage_offset) {
  TensorSpec result = scatter_result(self.spec());
  const SymInt bytes = self.spec().may_self_overlap() ? result.numel() * element_size(result.dtype)
                                                      : self.storage().sym_bytes();
  const Tensor part(as_strided_spec(result, size, stride, storage_offset),
                    Storage::placeholder(bytes));
  check_scatter_source(src, part.spec());
  check_writable(part.spec(), "stride");
  return result;
}

Tensor as_strided_scatter_kernel(const Tensor& self, const Tensor& src, const Shape& size,
                                 const Shape& stride, Offset storage_offset) {
  const TensorSpec spec = as_strided_scatter_spec(self, src.spec(), size, stride, storage_offset);
  const TensorSpec part = as_strided_spec(spec, size, stride, storage_offset);
  const Tensor source =
      self.spec().may_self_overlap() ? clone(self, MemoryFormat::contiguous) : self;
  const TensorSpec memory({sym_max(spec.extent(), part.extent())}, spec.dtype);
  Tensor out =
      copy_(Tensor::allocate(memory, self.device()), source.make_view(memory)).make_view(spec);
  copy_(out.make_view(part), src);
  return out;
}

Gradients as_strided_scatter_vjp(const Tensor& grad, const TensorSpec& self, Unused /*src*/,
                                 const Shape& size, const Shape& stride, Offset storage_offset) {
  const TensorSpec result = scatter_result(self);
  const auto [whole, part, extent] =
      StorageRange(result, as_strided_spec(result, size, stride, storage_offset));
  const Tensor laid_out = strided_sum(grad, whole, extent);
  const Tensor outside_part =
      as_strided_scatter(laid_out, expanded_zeros(grad, size), size, stride, part.offset);
  return {view_with(outside_part, whole), view_with(laid_out, part)};
}

// Under vmap, the storage of example i is the whole storage shifted by i times the batch's stride.

/// The geometry of `count` examples that lie `step` apart.
TensorSpec repeated(const TensorSpec& example, SymInt count, SymInt step) {
  return {with_batch(count, example.shape), with_batch(step, example.strides), example.dtype,
          example.offset};
}

SymInt batch_stride(const BatchCall& call) {
  const BatchDim dim = call.dim_of(0);
  return dim ? call.args[0].as<Tensor>().sym_stride(*dim) : 0;
}

BatchResult as_strided_batch(const BatchCall& call) {
  return {call.op.call({call.args[0], with_batch(call.batch_size, call.args[1].as<Shape>()),
                        with_batch(batch_stride(call), call.args[2].as<Shape>()), call.args[3]})};
}

BatchResult strided_sum_batch(const BatchCall& call) {
  const auto extent = call.args[3].as<SymInt>();
  const Values sums =
      call.op.call({batch_first(call, 0), with_batch(extent, call.args[1].as<Shape>()),
                    call.args[2], call.batch_size * extent});
  return {{view(sums[0].as<Tensor>(), {call.batch_size, extent})}};
}

/// Scatters into a new buffer, in which each example has a range of its own.
BatchResult as_strided_scatter_batch(const BatchCall& call) {
  const SymInt count = call.batch_size;
  const TensorSpec& whole = example_result(call);
  const TensorSpec part = as_strided_spec(whole, call.args[2].as<Shape>(), call.args[3].as<Shape>(),
                                          call.args[4].as<Offset>());
  const SymInt extent = sym_max(whole.extent(), part.extent());
  const Tensor ranges = clone(
      example_spec(call, 0).may_self_overlap()
          ? batch_first(call, 0)
          : as_strided(call.args[0].as<Tensor>(), {count, extent}, {batch_stride(call), 1}, 0),
      MemoryFormat::contiguous);
  const TensorSpec parts = repeated(part, count, extent);
  const Tensor written =
      as_strided_scatter(ranges, batch_first(call, 1), parts.shape, parts.strides, parts.offset);
  return {{view_with(written, repeated(whole, count, extent))}};
}

}  // namespace

void define_as_strided_ops(Builtins& libs) {
  define_in_place_view(libs.aten,
                       define_view(libs.aten,
                                   "as_strided(Tensor(a) self, SymInt[] size, SymInt[] stride, "
                                   "SymInt? storage_offset=None) -> Tensor(a)",
                                   as_strided_spec)
                           .tag(Tag::addresses_storage)
                           .vjp(as_strided_vjp)
                           .jvp(from_vjp)
                           .batch(as_strided_batch));

  // What functionalization reads a view with when it is asked to remove views.
  libs.strata
      .define(
          "strided_copy(Tensor self, SymInt[] size, SymInt[] stride, SymInt? storage_offset=None) "
          "-> Tensor")
      .tag(Tag::addresses_storage)
      .shape([](const TensorSpec& self, const Shape& size, const Shape& stride, Offset offset) {
        return as_strided_spec(self, size, stride, offset).like(self.dtype);
      })
      .default_kernel([](const Tensor& self, const Shape& size, const Shape& stride, Offset offset,
                         Tensor& out) { copy_(out, as_strided(self, size, stride, offset)); })
      .vjp(as_strided_vjp)
      .jvp(from_vjp)
      .batch(as_strided_batch);

  libs.aten
      .define(
          "as_strided_scatter(Tensor self, Tensor src, SymInt[] size, SymInt[] stride, "
          "SymInt? storage_offset=None) -> Tensor")
      .tag(Tag::addresses_storage)
      .shape(as_strided_scatter_spec)
      .default_kernel(as_strided_scatter_kernel)
      .vjp(as_strided_scatter_vjp)
      .jvp(from_vjp)
      .batch(as_strided_scatter_batch);

  libs.strata
      .define(
          "strided_sum(Tensor values, SymInt[] stride, SymInt storage_offset, SymInt extent) -> "
          "Tensor")
      .shape([](const TensorSpec& values, Unused, Unused, SymInt extent) {
        require_arithmetic(values.dtype);
        return TensorSpec({extent}, values.dtype);
      })
      .default_kernel(strided_sum_kernel)
      .vjp([](const Tensor& grad, const TensorSpec& values, const Shape& stride, SymInt offset) {
        // A copy, so that the offset counts from the gradient's first element.
        return as_strided(clone(grad, MemoryFormat::contiguous), values.shape, stride, offset);
      })
      .tag(Tag::linear)
      .batch(strided_sum_batch);
}

Tensor as_strided(const Tensor& self, const Shape& size, const Shape& stride,
                  Offset storage_offset) {
  return call<"aten::as_strided">(self, size, stride, storage_offset);
}

Tensor as_strided_(const Tensor& self, const Shape& size, const Shape& stride,
                   Offset storage_offset) {
  return call<"aten::as_strided_">(self, size, stride, storage_offset);
}

Tensor as_strided_scatter(const Tensor& self, const Tensor& src, const Shape& size,
                          const Shape& stride, Offset storage_offset) {
  return call<"aten::as_strided_scatter">(self, src, size, stride, storage_offset);
}

}  // namespace strata
