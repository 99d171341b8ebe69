// A sum of products of three tensors, and `bilinear`, which is one. Two matrix products would keep
// the first one's result for backward, and that can be far larger than the operands.
#include <strata/kernels/batching.h>
#include <strata/kernels/copy.h>
#include <strata/kernels/matmul.h>
#include <strata/kernels/pointwise.h>
#include <strata/kernels/views.h>

#include <algorithm>
#include <array>
#include <string>

#include "builtin.h"
#include "support/arithmetic_dtype.h"
#include "support/bounded.h"
#include "support/checks.h"
#include "support/precision.h"
#include "support/shape_parts.h"

namespace strata {
namespace {

/// The dimensions of a product, and which of them its three factors and its result have.
class TripleProduct {
 public:
  static constexpr size_t result = 3;

  /// `lacking` lists the dimensions that each of the four does not have.
  TripleProduct(const std::array<TensorSpec, 3>& factors, const std::array<Dims, 4>& lacking) {
    constexpr std::array names = {"expand1", "expand2", "expand3", "sumdim"};
    const int64_t rank = factors[0].dim() + std::ssize(lacking[0]);
    if (rank < 1 || rank > 'z' - 'a' + 1) {
      throw ShapeError("the product has {} dimensions, but must have from 1 to 26", rank);
    }
    for (size_t i = 0; i < dims_.size(); ++i) {
      const Dims absent = wrap_dims(lacking[i], rank, names[i]);
      for (int64_t d = 0; d < rank; ++d) {
        if (std::ranges::count(absent, d) == 0) {
          dims_[i].push_back(d);
        }
      }
    }
    sizes_ = Shape(static_cast<size_t>(rank), 1);
    for (size_t i = 0; i < factors.size(); ++i) {
      require_rank({factor_names[i], factors[i]}, std::ssize(dims_[i]));
      for (int64_t own = 0; own < factors[i].dim(); ++own) {
        sizes_[dims_[i][own]] = factors[i].shape[own];
      }
    }
    for (size_t i = 0; i < factors.size(); ++i) {
      require_shape({factor_names[i], factors[i]}, shape_of(i));
      require_same_dtype({factor_names[0], factors[0]}, {factor_names[i], factors[i]});
    }
  }

  [[nodiscard]] const Shape& sizes() const { return sizes_; }

  [[nodiscard]] Shape shape_of(size_t tensor) const {
    Shape shape;
    for (const int64_t d : dims_[tensor]) {
      shape.push_back(sizes_[d]);
    }
    return shape;
  }

  /// Where `tensor` has dimension `dim` of the product, if it does.
  [[nodiscard]] std::optional<int64_t> place_of(size_t tensor, int64_t dim) const {
    const auto* const found = std::ranges::find(dims_[tensor], dim);
    return found == dims_[tensor].end() ? std::nullopt
                                        : std::optional(found - dims_[tensor].begin());
  }

  /// For `einsum`. A dimension that no factor has is left out of the result.
  [[nodiscard]] std::string equation() const {
    std::string text;
    for (size_t i = 0; i < dims_.size(); ++i) {
      text += std::array{"", ",", ",", "->"}[i];
      for (const int64_t d : dims_[i]) {
        if (const auto label = static_cast<char>('a' + d);
            i != result || text.find(label) != std::string::npos) {
          text += label;
        }
      }
    }
    return text;
  }

 private:
  static constexpr std::array factor_names = {"i1", "i2", "i3"};

  std::array<Dims, 4> dims_;
  Shape sizes_;
};

Tensor trilinear(const Tensor& i1, const Tensor& i2, const Tensor& i3, const Dims& expand1,
                 const Dims& expand2, const Dims& expand3, const Dims& sumdim, int64_t unroll_dim) {
  return call<"aten::_trilinear">(i1, i2, i3, expand1, expand2, expand3, sumdim, unroll_dim);
}

TensorSpec trilinear_shape(const TensorSpec& i1, const TensorSpec& i2, const TensorSpec& i3,
                           const Dims& expand1, const Dims& expand2, const Dims& expand3,
                           const Dims& sumdim, int64_t unroll_dim) {
  const TripleProduct whole({i1, i2, i3}, {expand1, expand2, expand3, sumdim});
  if (unroll_dim < 0 || unroll_dim >= std::ssize(whole.sizes())) {
    throw ShapeError("argument 'unroll_dim' is {}, but the product has {} dimensions", unroll_dim,
                     whole.sizes().size());
  }
  require_arithmetic(i1.dtype);
  if (i1.dtype == DType::boolean) {
    throw TypeError("argument 'i1' is bool, but must hold numbers");
  }
  return {whole.shape_of(TripleProduct::result), i1.dtype};
}

SymInt trilinear_flops(const TensorSpec& i1, const TensorSpec& i2, const TensorSpec& i3,
                       const Dims& expand1, const Dims& expand2, const Dims& expand3,
                       const Dims& sumdim) {
  return 2 * numel(TripleProduct({i1, i2, i3}, {expand1, expand2, expand3, sumdim}).sizes());
}

/// Takes `unroll_dim` in pieces, so that the product of two factors stays small.
void trilinear_in_pieces(const Tensor& i1, const Tensor& i2, const Tensor& i3, const Dims& expand1,
                         const Dims& expand2, const Dims& expand3, const Dims& sumdim,
                         int64_t unroll_dim, Tensor& out) {
  const TripleProduct whole({i1.spec(), i2.spec(), i3.spec()}, {expand1, expand2, expand3, sumdim});
  zero_(out);
  if (numel(whole.sizes()) == 0) {
    return;
  }
  const std::array tensors = {widen(i1), widen(i2), widen(i3), widen(out)};
  const int64_t length = whole.sizes()[unroll_dim].guard();
  int64_t cost = 1;
  for (size_t i = 0; i < tensors.size(); ++i) {
    cost = std::max(cost, tensors[i].numel() / (whole.place_of(i, unroll_dim) ? length : 1));
  }
  const int64_t step = std::max<int64_t>(small_temporary / cost, 1);
  const std::string equation = whole.equation();
  for (int64_t first = 0; first < length; first += step) {
    const auto piece = [&](size_t i) {
      const std::optional<int64_t> dim = whole.place_of(i, unroll_dim);
      return dim ? slice(tensors[i], *dim, first, first + step) : tensors[i];
    };
    const Tensor total = piece(TripleProduct::result);
    add_(total, reshape(einsum(equation, {piece(0), piece(1), piece(2)}), total.sym_sizes()));
  }
  if (is_half_precision(out.dtype())) {
    copy_(out, tensors[TripleProduct::result]);
  }
}

/// A factor's gradient is the same product, with the result's gradient in that factor's place. It
/// is constant along a dimension that only this factor has.
auto trilinear_vjp() {
  return per_argument(
      [](const Tensor& grad, const TensorSpec& i1, const Tensor& i2, const Tensor& i3,
         const Dims& expand1, const Dims& expand2, const Dims& expand3, const Dims& sumdim,
         int64_t unroll_dim) {
        return expand(trilinear(grad, i2, i3, sumdim, expand2, expand3, expand1, unroll_dim),
                      i1.shape);
      },
      [](const Tensor& grad, const Tensor& i1, const TensorSpec& i2, const Tensor& i3,
         const Dims& expand1, const Dims& expand2, const Dims& expand3, const Dims& sumdim,
         int64_t unroll_dim) {
        return expand(trilinear(i1, grad, i3, expand1, sumdim, expand3, expand2, unroll_dim),
                      i2.shape);
      },
      [](const Tensor& grad, const Tensor& i1, const Tensor& i2, const TensorSpec& i3,
         const Dims& expand1, const Dims& expand2, const Dims& expand3, const Dims& sumdim,
         int64_t unroll_dim) {
        return expand(trilinear(i1, i2, grad, expand1, expand2, sumdim, expand3, unroll_dim),
                      i3.shape);
      });
}

/// The batch is one more dimension of the product, which a shared factor lacks.
BatchResult trilinear_batch(const BatchCall& call) {
  const int64_t rank = example_spec(call, 0).dim() + std::ssize(call.args[3].as<Dims>());
  std::array<Tensor, 3> factors;
  std::array<Dims, 4> lacking;
  for (size_t i = 0; i < lacking.size(); ++i) {
    for (const int64_t d : wrap_dims(call.args[3 + i].as<Dims>(), rank)) {
      lacking[i].push_back(d + 1);
    }
  }
  for (size_t i = 0; i < factors.size(); ++i) {
    factors[i] = call.dim_of(i) ? batch_first(call, i) : call.args[i].as<Tensor>();
    if (!call.dim_of(i)) {
      lacking[i].push_back(0);
    }
  }
  return {{trilinear(factors[0], factors[1], factors[2], lacking[0], lacking[1], lacking[2],
                     lacking[3], call.args[7].as<int64_t>() + 1)}};
}

Tensor bilinear_composite(const Tensor& input1, const Tensor& input2, const Tensor& weight,
                          const Tensor& bias) {
  require_rank({"weight", weight.spec()}, 3);
  const Shape batch = all_but_last(input1.sym_sizes(), 1);
  require_shape({"input1", input1.spec()}, joined(batch, {weight.sym_size(1)}));
  require_shape({"input2", input2.spec()}, joined(batch, {weight.sym_size(2)}));
  require_same_dtype({"weight", weight.spec()}, {"input1", input1.spec()});
  require_same_dtype({"weight", weight.spec()}, {"input2", input2.spec()});
  // The product may not be rounded before a bias is added.
  const auto factor = [&](const Tensor& x) { return bias.defined() ? widen(x) : x; };
  const auto as_matrix = [&](const Tensor& x) {
    return reshape(factor(x), {numel(batch), x.sym_size(-1)});
  };
  // The product's dimensions are the rows, the results, and the features of each input.
  Tensor result = view(trilinear(as_matrix(input1), factor(weight), as_matrix(input2), {1, 3}, {0},
                                 {1, 2}, {2, 3}, 1),
                       joined(batch, {weight.sym_size(0)}));
  if (bias.defined()) {
    require_shape({"bias", bias.spec()}, {weight.sym_size(0)});
    require_same_dtype({"weight", weight.spec()}, {"bias", bias.spec()});
    result = result + bias;
  }
  return round_to(result, weight.dtype());
}

}  // namespace

void define_trilinear_ops(Builtins& libs) {
  Library& aten = libs.aten;
  aten.define(
          "_trilinear(Tensor i1, Tensor i2, Tensor i3, int[] expand1, int[] expand2, int[] "
          "expand3, int[] sumdim, int unroll_dim=1) -> Tensor")
      .shape(trilinear_shape)
      .default_kernel(trilinear_in_pieces)
      .flops(trilinear_flops)
      .tag(Tag::autocast_narrow)
      .tag(Tag::holomorphic)
      .vjp(trilinear_vjp())
      .jvp(from_vjp)
      .batch(trilinear_batch);
  aten.define("bilinear(Tensor input1, Tensor input2, Tensor weight, Tensor? bias=None) -> Tensor")
      .composite(bilinear_composite)
      .tag(Tag::autocast_narrow);
}

}  // namespace strata
