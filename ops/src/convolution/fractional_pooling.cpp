// Max pooling whose windows lie at random steps (Graham, "Fractional max-pooling", 2014).
#include <strata/kernels/indexing.h>
#include <strata/kernels/rearranging.h>
#include <strata/kernels/views.h>

#include "special/definitions.h"
#include "support/checks.h"
#include "support/leading_batch.h"
#include "support/shape_parts.h"

namespace strata {
namespace {

/// `samples` has a number for each plane and pooled dimension.
TensorSpec fractional_argmax_shape(const TensorSpec& self, const Dims& kernel_size,
                                   const Dims& output_size, const TensorSpec& samples) {
  require_floating(self.dtype, "self");
  require_same_dtype({"self", self}, {"random_samples", samples});
  const int64_t rank = std::ssize(kernel_size);
  if (rank < 1 || rank > 3 || std::ssize(output_size) != rank || self.dim() < rank) {
    throw ShapeError(
        "arguments 'kernel_size' and 'output_size' are {} and {}, but must both give the last 1 to "
        "3 dimensions of 'self', of shape {}",
        kernel_size, output_size, self.shape);
  }
  Shape shape = all_but_last(self.shape, rank);
  require_shape({"random_samples", samples}, joined(shape, {rank}));
  for (int64_t d = 0; d < rank; ++d) {
    if (kernel_size[d] <= 0 || output_size[d] < 0 ||
        !expect(self.shape[self.dim() - rank + d] - kernel_size[d] >= output_size[d] - 1)) {
      throw ShapeError(
          "argument 'self' has shape {}, which has no room for {} different windows of size {}",
          self.shape, output_size, kernel_size);
    }
    shape.push_back(output_size[d]);
  }
  return {std::move(shape), DType::int64};
}

Dims for_each_pooled_dim(const Dims& sizes, std::string_view name, int64_t rank) {
  if (sizes.size() != 1 && std::ssize(sizes) != rank) {
    throw ValueError("argument '{}' is {}, but must have 1 or {} numbers", name, sizes, rank);
  }
  return sizes.size() == 1 ? Dims(static_cast<size_t>(rank), sizes[0]) : sizes;
}

std::tuple<Tensor, Tensor> fractional_max_pool(const Tensor& self, const Dims& kernel_size,
                                               const Dims& output_size,
                                               const Tensor& random_samples, int64_t rank) {
  const bool is_batched = self.dim() == rank + 2;
  if ((!is_batched && self.dim() != rank + 1) || !expect(self.sym_size(-rank - 1) > 0)) {
    throw ShapeError(
        "argument 'self' has shape {}, but must have channels and {} more dimensions, perhaps "
        "after "
        "a batch",
        self.sym_sizes(), rank);
  }
  const SymInt batch = is_batched ? self.sym_size(0) : 1;
  if (random_samples.dim() != 3 || !expect(random_samples.sym_size(0) >= batch)) {
    throw ShapeError("argument 'random_samples' has shape {}, but must have shape {}",
                     random_samples.sym_sizes(), Shape{batch, self.sym_size(-rank - 1), rank});
  }
  Tensor samples = is_batched ? narrow(random_samples, 0, 0, batch) : select(random_samples, 0, 0);
  if (rank == 2) {  // ATen has the width's number first.
    samples = flip(samples, {-1});
  }
  const Tensor indices = call<"strata::fractional_argmax">(
      self, for_each_pooled_dim(kernel_size, "kernel_size", rank),
      for_each_pooled_dim(output_size, "output_size", rank), samples);
  return {view(gather(flatten(self, -rank), -1, flatten(indices, -rank)), indices.sym_sizes()),
          indices};
}

}  // namespace

void define_fractional_pooling_ops(Builtins& libs) {
  libs.strata
      .define(
          "fractional_argmax(Tensor self, int[] kernel_size, int[] output_size, Tensor "
          "random_samples) -> Tensor")
      .shape(fractional_argmax_shape)
      .batch(batch_all_first)
      .tag(Tag::non_differentiable);
  for (const int64_t rank : {2, 3}) {
    libs.aten
        .define(fmt::format("fractional_max_pool{0}d(Tensor self, int[{0}] kernel_size, int[{0}] "
                            "output_size, Tensor random_samples) -> (Tensor, Tensor)",
                            rank))
        .composite([rank](const Tensor& self, const Dims& kernel_size, const Dims& output_size,
                          const Tensor& random_samples) {
          return fractional_max_pool(self, kernel_size, output_size, random_samples, rank);
        });
  }
}

}  // namespace strata
