#include <strata/kernels/batching.h>
#include <strata/kernels/views.h>

#include <algorithm>
#include <numeric>

#include "builtin.h"
#include "families/part_rules.h"
#include "families/view.h"

// Views that reorder dimensions, or add and drop those of size 1.
namespace strata {
namespace {

TensorSpec permute_spec(const TensorSpec& self, const Dims& dims) {
  if (dims.size() != self.shape.size()) {
    throw ShapeError("argument 'dims' is {}, but must name each dimension of shape {} once", dims,
                     self.shape);
  }
  TensorSpec result = self;
  size_t position = 0;
  for (const int64_t d : wrap_dims(dims, self.dim(), "dims")) {
    result.shape[position] = self.shape[d];
    result.strides[position++] = self.strides[d];
  }
  return result;
}

Tensor permute_vjp(const Tensor& grad, Unused /*self*/, const Dims& dims) {
  Dims inverse(dims.size());
  for (size_t position = 0; position < dims.size(); ++position) {
    inverse[wrap_dim(dims[position], grad.dim())] = static_cast<int64_t>(position);
  }
  return permute(grad, inverse);
}

TensorSpec transpose_spec(const TensorSpec& self, int64_t dim0, int64_t dim1) {
  const int64_t a = wrap_dim(dim0, self.dim(), "dim0");
  const int64_t b = wrap_dim(dim1, self.dim(), "dim1");
  TensorSpec result = self;
  if (a != b) {
    std::swap(result.shape[a], result.shape[b]);
    std::swap(result.strides[a], result.strides[b]);
  }
  return result;
}

TensorSpec t_spec(const TensorSpec& self) {
  if (self.dim() > 2) {
    throw ShapeError("argument 'self' has shape {}, but needs rank 2 at most; use transpose()",
                     self.shape);
  }
  return transpose_spec(self, 0, -1);
}

Dims all_dims(int64_t rank) {
  Dims dims(static_cast<size_t>(rank));
  std::iota(dims.begin(), dims.end(), 0);
  return dims;
}

Tensor movedim_composite(const Tensor& self, const Dims& source, const Dims& destination) {
  if (source.size() != destination.size()) {
    throw ShapeError("arguments 'source' and 'destination' are {} and {}, but must be equally long",
                     source, destination);
  }
  const Dims from = wrap_dims(source, self.dim(), "source");
  const Dims to = wrap_dims(destination, self.dim(), "destination");
  Dims order(static_cast<size_t>(self.dim()));
  int64_t unmoved = 0;
  for (int64_t d = 0; d < self.dim(); ++d) {
    if (const auto* const moved = std::ranges::find(to, d); moved != to.end()) {
      order[d] = from[moved - to.begin()];
      continue;
    }
    while (std::ranges::find(from, unmoved) != from.end()) {
      ++unmoved;
    }
    order[d] = unmoved++;
  }
  return permute(self, order);
}

TensorSpec squeeze_dims_spec(const TensorSpec& self, const Dims& dim) {
  const Dims named = wrap_dims(dim, self.dim());
  TensorSpec result = restrided(self, {}, {});
  for (int64_t d = 0; d < self.dim(); ++d) {
    if (std::ranges::find(named, d) == named.end() || self.shape[d] != 1) {
      result.shape.push_back(self.shape[d]);
      result.strides.push_back(self.strides[d]);
    }
  }
  return result;
}

TensorSpec squeeze_dim_spec(const TensorSpec& self, int64_t dim) {
  return squeeze_dims_spec(self, {dim});
}

TensorSpec unsqueeze_spec(const TensorSpec& self, int64_t dim) {
  const int64_t d = wrap_dim(dim, self.dim() + 1);
  TensorSpec result = self;
  result.shape.insert(result.shape.begin() + d, 1);
  result.strides.insert(result.strides.begin() + d,
                        d < self.dim() ? sym_max(self.shape[d], 1) * self.strides[d] : 1);
  return result;
}

BatchResult permute_batch(const BatchCall& call) {
  Dims order = {0};
  for (const int64_t dim : wrap_dims(call.args[1].as<Dims>(), example_result(call).dim())) {
    order.push_back(dim + 1);
  }
  return {{permute(batch_first(call, 0), order)}};
}

BatchResult t_batch(const BatchCall& call) {
  const Tensor self = batch_first(call, 0);
  return {{self.dim() == 3 ? transpose(self, 1, 2) : alias(self)}};
}

BatchResult unsqueeze_batch(const BatchCall& call) {
  const Tensor self = batch_first(call, 0);
  return {{unsqueeze(self, wrap_dim(call.args[1].as<int64_t>(), self.dim()) + 1)}};
}

}  // namespace

void define_dimension_ops(Builtins& libs) {
  Library& lib = libs.aten;
  define_view(lib, "permute(Tensor(a) self, int[] dims) -> Tensor(a)", permute_spec)
      .vjp(view_vjp(permute_vjp, permute))
      .batch(permute_batch);
  define_in_place_view(
      lib,
      define_view(lib, "transpose.int(Tensor(a) self, int dim0, int dim1) -> Tensor(a)",
                  transpose_spec)
          .vjp(view_vjp([](const Tensor& grad, Unused, int64_t dim0,
                           int64_t dim1) { return transpose(grad, dim0, dim1); },
                        transpose))
          .batch(batch_along("dim0", "dim1")),
      "");
  define_in_place_view(lib, define_view(lib, "t(Tensor(a) self) -> Tensor(a)", t_spec)
                                .vjp(view_vjp(t, t))
                                .batch(t_batch));
  lib.define("movedim.int(Tensor(a) self, int source, int destination) -> Tensor(a)")
      .composite([](const Tensor& self, int64_t source, int64_t destination) {
        return movedim_composite(self, {source}, {destination});
      });
  lib.define("movedim.intlist(Tensor(a) self, int[] source, int[] destination) -> Tensor(a)")
      .composite(movedim_composite);

  define_in_place_view(lib, define_view(lib, "squeeze.dims(Tensor(a) self, int[] dim) -> Tensor(a)",
                                        squeeze_dims_spec)
                                .vjp(view_vjp(reshape_back))
                                .batch(batch_along("dim")));
  lib.define("squeeze_(Tensor(a!) self) -> Tensor(a!)").composite([](const Tensor& self) {
    return call<"aten::squeeze_.dims">(self, all_dims(self.dim()));
  });
  define_in_place_view(
      lib, define_view(lib, "squeeze.dim(Tensor(a) self, int dim) -> Tensor(a)", squeeze_dim_spec)
               .vjp(view_vjp(reshape_back))
               .batch(batch_along("dim")));
  lib.define("squeeze(Tensor(a) self) -> Tensor(a)").composite([](const Tensor& self) {
    return squeeze(self, all_dims(self.dim()));
  });
  define_in_place_view(
      lib,
      define_view(lib, "unsqueeze(Tensor(a) self, int dim) -> Tensor(a)", unsqueeze_spec)
          .vjp(view_vjp([](const Tensor& grad, Unused, int64_t dim) { return squeeze(grad, dim); }))
          .batch(unsqueeze_batch));
}

Tensor permute(const Tensor& self, const Dims& dims) { return call<"aten::permute">(self, dims); }

Tensor transpose(const Tensor& self, int64_t dim0, int64_t dim1) {
  return call<"aten::transpose.int">(self, dim0, dim1);
}

Tensor transpose_(const Tensor& self, int64_t dim0, int64_t dim1) {
  return call<"aten::transpose_">(self, dim0, dim1);
}

Tensor t(const Tensor& self) { return call<"aten::t">(self); }

Tensor t_(const Tensor& self) { return call<"aten::t_">(self); }

Tensor movedim(const Tensor& self, int64_t source, int64_t destination) {
  return call<"aten::movedim.int">(self, source, destination);
}

Tensor movedim(const Tensor& self, const Dims& source, const Dims& destination) {
  return call<"aten::movedim.intlist">(self, source, destination);
}

Tensor squeeze(const Tensor& self) { return call<"aten::squeeze">(self); }

Tensor squeeze(const Tensor& self, int64_t dim) { return call<"aten::squeeze.dim">(self, dim); }

Tensor squeeze(const Tensor& self, const Dims& dim) {
  return call<"aten::squeeze.dims">(self, dim);
}

Tensor squeeze_(const Tensor& self, int64_t dim) { return call<"aten::squeeze_.dim">(self, dim); }

Tensor unsqueeze(const Tensor& self, int64_t dim) { return call<"aten::unsqueeze">(self, dim); }

Tensor unsqueeze_(const Tensor& self, int64_t dim) { return call<"aten::unsqueeze_">(self, dim); }

}  // namespace strata
