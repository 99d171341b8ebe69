#include <strata/kernels/batching.h>
#include <strata/kernels/copy.h>
#include <strata/kernels/factories.h>
#include <strata/kernels/indexing.h>
#include <strata/kernels/pointwise.h>
#include <strata/kernels/rearranging.h>
#include <strata/kernels/views.h>

#include "builtin.h"

namespace strata {
namespace {

Tensor roll_composite(const Tensor& self, const Shape& shifts, const Dims& dims) {
  if (dims.empty() && shifts.size() == 1) {
    return view(roll_composite(reshape(self, {self.sym_numel()}), shifts, {0}), self.sym_sizes());
  }
  if (shifts.empty() || shifts.size() != dims.size()) {
    throw ValueError(
        "arguments 'shifts' and 'dims' are {} and {}, but need a shift for each dimension", shifts,
        dims);
  }
  Tensor rolled = self;
  for (size_t i = 0; i < dims.size(); ++i) {
    const SymInt size = self.sym_size(dims[i]);
    const SymInt cut = size - (shifts[i] % sym_max(size, 1));
    rolled = cat({slice(rolled, dims[i], cut), slice(rolled, dims[i], 0, cut)}, dims[i]);
  }
  return rolled;
}

enum class Triangle : uint8_t { lower, upper };

/// Where the last two dimensions lie outside the triangle.
Tensor outside(Triangle triangle, const Tensor& self, SymInt diagonal) {
  if (self.dim() < 2) {
    throw ShapeError("argument 'self' has shape {}, but needs two dimensions at least",
                     self.sym_sizes());
  }
  const SymInt rows = self.sym_size(-2);
  const SymInt columns = self.sym_size(-1);
  const SymInt first = sym_max(sym_min(diagonal, columns), -rows);  // Further out, nothing changes.
  const Tensor edge = unsqueeze(arange(first, first + rows, 1, self.device()), 1);
  const Tensor column = arange(columns, self.device());
  return triangle == Triangle::lower ? column > edge : column < edge;
}

void define_triangle(Library& lib, std::string_view name, Triangle triangle) {
  lib.define(fmt::format("{}(Tensor self, SymInt diagonal=0) -> Tensor", name))
      .composite([triangle](const Tensor& self, SymInt diagonal) {
        return contiguous(masked_fill(self, outside(triangle, self, diagonal), 0));
      });
  lib.define(fmt::format("{}_(Tensor(a!) self, SymInt diagonal=0) -> Tensor(a!)", name))
      .composite([triangle](const Tensor& self, SymInt diagonal) {
        return masked_fill_(self, outside(triangle, self, diagonal), 0);
      });
}

Tensor diff_composite(const Tensor& self, int64_t n, int64_t dim, const Tensor& prepend,
                      const Tensor& append) {
  if (n < 0) {
    throw ValueError("argument 'n' is {}, but may not be negative", n);
  }
  (void)self.sym_size(dim);
  if (n == 0) {
    return clone(self);
  }
  const std::vector<Tensor> parts = tree_leaves(std::tuple(prepend, self, append));
  Tensor rest = parts.size() == 1 ? self : cat(parts, dim);
  for (int64_t round = 0; round < n && (round == 0 || !is_known(rest.sym_size(dim) == 0));
       ++round) {
    const Tensor later = slice(rest, dim, 1);
    const Tensor earlier = narrow(rest, dim, 0, later.sym_size(dim));
    rest = rest.dtype() == DType::boolean ? later != earlier : later - earlier;
  }
  return rest;
}

}  // namespace

void define_rearranging_ops(Builtins& libs) {
  Library& lib = libs.aten;
  lib.define("flip(Tensor self, int[] dims) -> Tensor")
      .shape([](const TensorSpec& self, const Dims& dims) {
        (void)wrap_dims(dims, self.dim(), "dims");
        return self.like(self.dtype);
      })
      .vjp([](const Tensor& grad, Unused, const Dims& dims) { return flip(grad, dims); })
      .tag(Tag::linear)
      .batch(batch_along("dims"));
  lib.define("roll(Tensor self, SymInt[1] shifts, int[1] dims=[]) -> Tensor")
      .composite(roll_composite);
  define_triangle(lib, "tril", Triangle::lower);
  define_triangle(lib, "triu", Triangle::upper);
  lib.define(
         "diff(Tensor self, int n=1, int dim=-1, Tensor? prepend=None, Tensor? append=None) -> "
         "Tensor")
      .composite(diff_composite);
}

Tensor flip(const Tensor& self, const Dims& dims) { return call<"aten::flip">(self, dims); }

Tensor roll(const Tensor& self, const Shape& shifts, const Dims& dims) {
  return call<"aten::roll">(self, shifts, dims);
}

Tensor tril(const Tensor& self, SymInt diagonal) { return call<"aten::tril">(self, diagonal); }
Tensor triu(const Tensor& self, SymInt diagonal) { return call<"aten::triu">(self, diagonal); }
Tensor tril_(const Tensor& self, SymInt diagonal) { return call<"aten::tril_">(self, diagonal); }
Tensor triu_(const Tensor& self, SymInt diagonal) { return call<"aten::triu_">(self, diagonal); }

Tensor diff(const Tensor& self, int64_t n, int64_t dim, const Tensor& prepend,
            const Tensor& append) {
  return call<"aten::diff">(self, n, dim, prepend, append);
}

}  // namespace strata
