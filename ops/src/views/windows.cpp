#include <strata/kernels/batching.h>
#include <strata/kernels/factories.h>
#include <strata/kernels/indexing.h>
#include <strata/kernels/views.h>

#include <algorithm>

#include "builtin.h"
#include "families/view_scatter.h"

// Views that step through a tensor in a way of their own: along a diagonal, or in windows.
namespace strata {
namespace {

TensorSpec diagonal_spec(const TensorSpec& self, int64_t offset, int64_t dim1, int64_t dim2) {
  const int64_t rows = wrap_dim(dim1, self.dim(), "dim1");
  const int64_t columns = wrap_dim(dim2, self.dim(), "dim2");
  if (rows == columns) {
    throw ShapeError(
        "arguments 'dim1' and 'dim2' are {} and {}, but must name two dimensions of shape {}", dim1,
        dim2, self.shape);
  }
  // The diagonal starts some way along one of the two, and runs until either ends.
  const int64_t along = offset >= 0 ? columns : rows;
  const int64_t start = offset == INT64_MIN ? INT64_MAX : std::abs(offset);
  const SymInt rest = self.shape[along] - sym_min(start, self.shape[along]);
  const SymInt length = sym_min(rest, self.shape[rows + columns - along]);

  TensorSpec result = self;
  result.shape.clear();
  result.strides.clear();
  for (int64_t d = 0; d < self.dim(); ++d) {
    if (d != rows && d != columns) {
      result.shape.push_back(self.shape[d]);
      result.strides.push_back(self.strides[d]);
    }
  }
  result.shape.push_back(length);
  result.strides.push_back(self.strides[rows] + self.strides[columns]);
  result.offset += sym_min(length, 1) * start * self.strides[along];
  return result;
}

TensorSpec unfold_spec(const TensorSpec& self, int64_t dimension, int64_t size, int64_t step) {
  const int64_t d = wrap_dim(dimension, self.dim(), "dimension");
  const SymInt length = self.dim() == 0 ? 1 : self.shape[d];
  if (step < 1 || size < 0 || !expect(size <= length)) {
    throw ValueError(
        "arguments 'size' and 'step' are {} and {}, but must be from 0 to {}, and positive", size,
        step, length);
  }
  TensorSpec result = self;
  result.shape.push_back(size);
  result.strides.push_back(self.dim() == 0 ? 1 : self.strides[d]);
  if (self.dim() > 0) {
    result.shape[d] = ((length - size) / step) + 1;
    result.strides[d] *= is_known(result.shape[d] == 1) ? 1 : step;
  }
  return result;
}

/// Windows may overlap, so each element's gradient is a sum over those that show it.
Tensor unfold_vjp(const Tensor& grad, const TensorSpec& self, int64_t dimension, int64_t size,
                  int64_t step) {
  if (self.dim() == 0) {
    return grad.sum();
  }
  const int64_t d = wrap_dim(dimension, self.dim());
  const Tensor positions = flatten(unfold(arange(self.shape[d], grad.device()), 0, size, step));
  return index_add(expanded_zeros(grad, self.shape), d, positions,
                   flatten(movedim(grad, -1, d + 1), d, d + 1));
}

BatchResult unfold_batch(const BatchCall& call) {
  const Tensor self = batch_first(call, 0);
  const auto size = call.args[2].as<int64_t>();
  if (self.dim() == 1) {
    return {{narrow(unsqueeze(self, 1), 1, 0, size)}};
  }
  const int64_t dimension = wrap_dim(call.args[1].as<int64_t>(), self.dim() - 1);
  return {{unfold(self, dimension + 1, size, call.args[3].as<int64_t>())}};
}

}  // namespace

void define_window_ops(Builtins& libs) {
  Library& lib = libs.aten;
  define_view(lib, "diagonal(Tensor(a) self, int offset=0, int dim1=0, int dim2=1) -> Tensor(a)",
              diagonal_spec)
      .vjp([](const Tensor& grad, const TensorSpec& self, int64_t offset, int64_t dim1,
              int64_t dim2) {
        return diagonal_scatter(expanded_zeros(grad, self.shape), grad, offset, dim1, dim2);
      })
      .batch(batch_along("dim1", "dim2"));
  define_scatter(
      lib,
      "diagonal_scatter(Tensor self, Tensor src, int offset=0, int dim1=0, int dim2=1) -> Tensor",
      diagonal_spec, diagonal, diagonal_scatter)
      .batch(batch_along("dim1", "dim2"));

  define_view(lib, "unfold(Tensor(a) self, int dimension, int size, int step) -> Tensor(a)",
              unfold_spec)
      .vjp(unfold_vjp)
      .batch(unfold_batch);
}

Tensor diagonal(const Tensor& self, int64_t offset, int64_t dim1, int64_t dim2) {
  return call<"aten::diagonal">(self, offset, dim1, dim2);
}

Tensor diagonal_scatter(const Tensor& self, const Tensor& src, int64_t offset, int64_t dim1,
                        int64_t dim2) {
  return call<"aten::diagonal_scatter">(self, src, offset, dim1, dim2);
}

Tensor unfold(const Tensor& self, int64_t dimension, int64_t size, int64_t step) {
  return call<"aten::unfold">(self, dimension, size, step);
}

}  // namespace strata
