// Products of tensors that are made of `mul` and the matrix products.
#include <strata/core/promotion.h>
#include <strata/kernels/copy.h>
#include <strata/kernels/factories.h>
#include <strata/kernels/indexing.h>
#include <strata/kernels/matmul.h>
#include <strata/kernels/pointwise.h>
#include <strata/kernels/rearranging.h>
#include <strata/kernels/reductions.h>
#include <strata/kernels/views.h>

#include <algorithm>

#include "builtin.h"
#include "families/derived.h"
#include "indexing/positions.h"
#include "support/bounded.h"
#include "support/checks.h"
#include "support/conjugate.h"
#include "support/precision.h"
#include "support/shape_parts.h"

namespace strata {
namespace {

using Tensors = std::vector<Tensor>;

Tensor addmv_composite(const Tensor& self, const Tensor& mat, const Tensor& vec, const Scalar& beta,
                       const Scalar& alpha) {
  require_rank({"vec", vec.spec()}, 1);
  return squeeze(addmm(unsqueeze(self, -1), mat, unsqueeze(vec, 1), beta, alpha), 1);
}

Tensor addr_composite(const Tensor& self, const Tensor& vec1, const Tensor& vec2,
                      const Scalar& beta, const Scalar& alpha) {
  const DType dtype = promoted_dtype(self.spec(), vec1.spec(), vec2.spec());
  const auto factor = [&](const Scalar& given, std::string_view name) {
    const bool is_bool = given.dtype() == DType::boolean;
    if (is_bool ? dtype != DType::boolean
                : !can_cast(given.dtype(), promote_types(dtype, DType::int64))) {
      throw TypeError("argument '{}' is {}, which cannot scale {} operands; pass an integer", name,
                      given, dtype);
    }
    return dtype == DType::boolean ? Scalar(!given.is(0)) : given;
  };
  const Tensor product = outer(widen(to(vec1, dtype)), widen(to(vec2, dtype)));
  require_broadcasts_to({"self", self.spec()}, {"the product", product.spec()});
  const Scalar scale = factor(beta, "beta");
  // As in `addmm`, a `beta` of 0 keeps a NaN in `self` from spreading.
  const Tensor addend = beta.is(0) ? zeros_like(self) : widen(to(self, dtype)) * scale;
  return to(add(addend, product, factor(alpha, "alpha")), dtype);
}

Tensor addbmm_composite(const Tensor& self, const Tensor& batch1, const Tensor& batch2,
                        const Scalar& beta, const Scalar& alpha) {
  require_rank({"batch1", batch1.spec()}, 3);
  require_rank({"batch2", batch2.spec()}, 3);
  require_shape({"batch2", batch2.spec()},
                {batch1.sym_size(0), batch1.sym_size(2), batch2.sym_size(2)});
  return addmm(self, flatten(transpose(batch1, 0, 1), 1), flatten(batch2, 0, 1), beta, alpha);
}

/// An operand of `tensordot` as a matrix, with a column for each term of the sums.
struct Contracted {
  Contracted(const Tensor& x, const Dims& summed) {
    Dims order;
    for (int64_t d = 0; d < x.dim(); ++d) {
      if (std::ranges::count(summed, d) == 0) {
        order.push_back(d);
        kept.push_back(x.sym_size(d));
      }
    }
    SymInt terms = 1;
    for (const int64_t d : summed) {
      order.push_back(d);
      terms *= x.sym_size(d);
    }
    matrix = reshape(permute(x, order), {numel(kept), terms});
  }

  Shape kept;
  Tensor matrix;
};

Tensor tensordot_composite(const Tensor& self, const Tensor& other, const Dims& dims_self,
                           const Dims& dims_other) {
  require_same_dtype({"self", self.spec()}, {"other", other.spec()});
  if (dims_self.size() != dims_other.size()) {
    throw ValueError(
        "arguments 'dims_self' and 'dims_other' are {} and {}, but must be as long as each other",
        dims_self, dims_other);
  }
  const Dims left = wrap_dims(dims_self, self.dim(), "dims_self");
  const Dims right = wrap_dims(dims_other, other.dim(), "dims_other");
  const auto summed = [](const Tensor& terms, int64_t dim) {
    return sum(terms, dim, true, is_half_precision(terms.dtype()) ? DType::float32 : terms.dtype());
  };
  Tensor x = self;
  Tensor y = other;
  for (size_t i = 0; i < left.size(); ++i) {
    const SymInt size = broadcast_shapes({self.sym_size(left[i])}, {other.sym_size(right[i])})[0];
    // What has size 1 along a sum is a common factor of its terms.
    const auto is_factor = [&](SymInt own) {
      return !is_known(own == size) && guard_or_false(own == 1);
    };
    if (is_factor(self.sym_size(left[i]))) {
      y = summed(y, right[i]);
    } else if (is_factor(other.sym_size(right[i]))) {
      x = summed(x, left[i]);
    }
  }
  const bool is_widened = x.dtype() != y.dtype();
  const Contracted a(is_widened ? widen(x) : x, left);
  const Contracted b(is_widened ? widen(y) : y, right);
  return view(round_to(mm(a.matrix, t(b.matrix)), self.dtype()), joined(a.kept, b.kept));
}

Tensor inner_composite(const Tensor& self, const Tensor& other) {
  if (self.dim() == 0 || other.dim() == 0) {
    return self * other;
  }
  require_shape({"other", other.spec()},
                joined(all_but_last(other.sym_sizes(), 1), {self.sym_size(-1)}));
  return tensordot(self, other, {-1}, {-1});
}

Tensor vecdot_composite(const Tensor& x, const Tensor& y, int64_t dim) {
  require_inexact(x.dtype(), "x");
  require_same_dtype({"x", x.spec()}, {"y", y.spec()});
  return round_to(inner_products(conjugated(widen(x)), widen(y), dim), x.dtype());
}

/// Multiplies first the neighbours whose product is smallest, as far as their sizes are known.
Tensor multi_dot_composite(const Tensors& given) {
  Tensors tensors = given;
  if (tensors.size() < 2) {
    throw ValueError("argument 'tensors' has {} tensors, but needs two at least", tensors.size());
  }
  for (size_t i = 0; i < tensors.size(); ++i) {
    if (tensors[i].dim() != 1 || (i != 0 && i + 1 != tensors.size())) {
      require_rank({fmt::format("tensors[{}]", i), tensors[i].spec()}, 2);
    }
  }
  const auto product_size = [&](int64_t i) {
    return numel(all_but_last(tensors[i].sym_sizes(), 1)) *
           (tensors[i + 1].dim() == 1 ? 1 : tensors[i + 1].sym_size(1));
  };
  while (tensors.size() > 1) {
    int64_t best = 0;
    for (int64_t i = 1; i + 1 < std::ssize(tensors); ++i) {
      best = is_known(product_size(i) < product_size(best)) ? i : best;
    }
    tensors[best] = matmul(tensors[best], tensors[best + 1]);
    tensors.erase(tensors.begin() + best + 1);
  }
  return tensors[0];
}

Tensor kron_composite(const Tensor& self, const Tensor& other) {
  Shape outer_shape;
  Shape inner_shape;
  Shape merged;
  for (int64_t d = -std::max(self.dim(), other.dim()); d < 0; ++d) {
    const auto size_of = [d](const Tensor& x) { return -d <= x.dim() ? x.sym_size(d) : 1; };
    outer_shape = joined(outer_shape, {size_of(self), 1});
    inner_shape = joined(inner_shape, {1, size_of(other)});
    merged.push_back(size_of(self) * size_of(other));
  }
  return view(contiguous(view(self, outer_shape) * view(other, inner_shape)), merged);
}

Tensor linalg_cross_composite(const Tensor& self, const Tensor& other, int64_t dim) {
  require_same_dtype({"self", self.spec()}, {"other", other.spec()});
  require_rank({"other", other.spec()}, self.dim());
  if (!expect(self.sym_size(dim) == 3) || !expect(other.sym_size(dim) == 3)) {
    throw ShapeError(
        "arguments 'self' and 'other' have shapes {} and {}, but need size 3 along dim {}",
        self.sym_sizes(), other.sym_sizes(), dim);
  }
  const auto next = [dim](const Tensor& x) { return roll(x, {-1}, {dim}); };
  const Tensor a = widen(self);
  const Tensor b = widen(other);
  return round_to(next((a * next(b)) - (next(a) * b)), self.dtype());
}

/// Without `dim`, it takes the first dimension of size 3.
Tensor cross_composite(const Tensor& self, const Tensor& other, std::optional<int64_t> dim) {
  for (int64_t d = 0; !dim && d < self.dim(); ++d) {
    if (self.sym_size(d) == 3) {
      dim = d;
    }
  }
  return linalg_cross_composite(self, other, dim.value_or(-1));
}

Tensor trace_composite(const Tensor& self) {
  require_rank({"self", self.spec()}, 2);
  return sum(diagonal(self));
}

/// A product for each group, as in a mixture of experts. An operand of rank 3 has a matrix for
/// each. Otherwise `offs` says where each group ends: along the rows of `self`, the columns of
/// `mat2`, or if both are matrices along the sums. What lies past the last end gives zeros.
Tensor grouped_mm_composite(const Tensor& self, const Tensor& mat2, const Tensor& offs,
                            const Tensor& bias, std::optional<DType> out_dtype) {
  if (bias.defined() || out_dtype.value_or(self.dtype()) != self.dtype()) {
    throw ValueError("as in PyTorch, 'bias' must be absent and 'out_dtype' that of 'self', {}",
                     self.dtype());
  }
  if (!offs.defined()) {
    return bmm(self, mat2);
  }
  require_positions({"offs", offs.spec()});
  require_rank({"offs", offs.spec()}, 1);
  const bool splits_rows = mat2.dim() == 3;
  const bool splits_columns = self.dim() == 3;
  if (splits_columns && !splits_rows) {
    return contiguous(t(grouped_mm_composite(t(mat2), transpose(self, 1, 2), offs, {}, {})));
  }
  require_rank({"self", self.spec()}, 2);
  require_shape({"mat2", mat2.spec()}, joined(splits_rows ? offs.sym_sizes() : Shape(),
                                              {self.sym_size(1), mat2.sym_size(-1)}));
  const int64_t dim = splits_rows ? 0 : 1;
  const Tensors matrices = splits_rows ? unbind(mat2) : Tensors();
  Tensors products;
  SymInt start = 0;
  for (const Tensor& offset : unbind(offs)) {
    const SymInt end = item(offset).to_sym_int();
    if (!expect(start <= end) || !expect(end <= self.sym_size(dim))) {
      throw IndexError("argument 'offs' holds {} after {}, but must rise to at most {}", end, start,
                       self.sym_size(dim));
    }
    products.push_back(
        mm(narrow(self, dim, start, end - start),
           splits_rows ? matrices[products.size()] : narrow(mat2, 0, start, end - start)));
    start = end;
  }
  if (!splits_rows) {
    return stack(products);
  }
  products.push_back(new_zeros(self, {self.sym_size(0) - start, mat2.sym_size(2)}));
  return cat(products);
}

}  // namespace

void define_product_ops(Builtins& libs) {
  Library& lib = libs.aten;
  for (const Op& op : std::initializer_list<Op>{
           lib.define("addmv(Tensor self, Tensor mat, Tensor vec, *, Scalar beta=1, Scalar "
                      "alpha=1) -> Tensor")
               .composite(addmv_composite),
           lib.define("addr(Tensor self, Tensor vec1, Tensor vec2, *, Scalar beta=1, Scalar "
                      "alpha=1) -> Tensor")
               .composite(addr_composite),
           lib.define("addbmm(Tensor self, Tensor batch1, Tensor batch2, *, Scalar beta=1, Scalar "
                      "alpha=1) -> Tensor")
               .composite(addbmm_composite),
           get_op("aten::addmm"),
           get_op("aten::baddbmm"),
       }) {
    define_assigning_form(lib, op);
  }
  lib.define("tensordot(Tensor self, Tensor other, int[] dims_self, int[] dims_other) -> Tensor")
      .composite(tensordot_composite)
      .tag(Tag::autocast_narrow);
  lib.define("inner(Tensor self, Tensor other) -> Tensor")
      .composite(inner_composite)
      .tag(Tag::autocast_narrow);
  lib.define("linalg_vecdot(Tensor x, Tensor y, *, int dim=-1) -> Tensor")
      .composite(vecdot_composite)
      .tag(Tag::autocast_narrow);
  lib.define("linalg_multi_dot(Tensor[] tensors) -> Tensor").composite(multi_dot_composite);
  lib.define("kron(Tensor self, Tensor other) -> Tensor").composite(kron_composite);
  lib.define("linalg_cross(Tensor self, Tensor other, *, int dim=-1) -> Tensor")
      .composite(linalg_cross_composite);
  lib.define("cross(Tensor self, Tensor other, int? dim=None) -> Tensor")
      .composite(cross_composite);
  lib.define("trace(Tensor self) -> Tensor").composite(trace_composite);
  lib.define(
         "_grouped_mm(Tensor self, Tensor mat2, Tensor? offs=None, Tensor? bias=None, ScalarType? "
         "out_dtype=None) -> Tensor")
      .composite(grouped_mm_composite)
      .tag(Tag::data_dependent);
}

Tensor tensordot(const Tensor& self, const Tensor& other, const Dims& dims_self,
                 const Dims& dims_other) {
  return call<"aten::tensordot">(self, other, dims_self, dims_other);
}

Tensor kron(const Tensor& self, const Tensor& other) { return call<"aten::kron">(self, other); }

}  // namespace strata
