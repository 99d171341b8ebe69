// What is built on `linalg_vector_norm`, and on batch and group normalization.
#include <strata/core/promotion.h>
#include <strata/kernels/copy.h>
#include <strata/kernels/indexing.h>
#include <strata/kernels/normalization.h>
#include <strata/kernels/norms.h>
#include <strata/kernels/pointwise.h>
#include <strata/kernels/reductions.h>
#include <strata/kernels/views.h>

#include <cmath>

#include "builtin.h"
#include "families/derived.h"
#include "families/in_place.h"
#include "linalg/define_linalg.h"
#include "support/bounded.h"
#include "support/checks.h"
#include "support/precision.h"

namespace strata {
namespace {

using MaybeDims = std::optional<Dims>;
using MaybeDType = std::optional<DType>;
using MaybeScalar = std::optional<Scalar>;

/// Serves every overload of `norm`, each of which has some of `p`, `dim`, `keepdim` and `dtype`.
Values legacy_norm(const Op& op, Arguments args) {
  const auto argument = [&](std::string_view name) { return named_argument(op, args, name); };
  const auto& self = args[0].as<Tensor>();
  return {linalg_vector_norm(to(self, argument("dtype").as<MaybeDType>().value_or(self.dtype())),
                             argument("p").as<MaybeScalar>().value_or(2),
                             argument("dim").as<MaybeDims>().value_or(Dims()),
                             argument("keepdim").as<std::optional<bool>>().value_or(false))};
}

/// The rows and the columns of the matrices in `self`.
Dims matrix_dims(const Tensor& self, const Dims& dim) {
  if (self.dim() < 2 || dim.size() != 2) {
    throw ShapeError("argument 'dim' is {}, but must name two dimensions of shape {}", dim,
                     self.sym_sizes());
  }
  return wrap_dims(dim, self.dim());
}

Tensor matrix_norm(const Tensor& self, const Scalar& ord, const Dims& dim, bool keepdim,
                   MaybeDType dtype) {
  const Dims dims = matrix_dims(self, dim);
  const auto order = ord.to<double>();
  if (std::abs(order) != 1 && std::abs(order) != 2 && !std::isinf(order)) {
    throw ValueError("argument 'ord' is {}, but must be 1, -1, 2, -2 or infinite", ord);
  }
  const bool by_column = std::abs(order) == 1;
  const Tensor sizes = std::abs(order) == 2
                           ? linalg_ops::singular_values_along(self, dims, dtype)
                           : linalg_vector_norm(self, 1, dims[by_column ? 0 : 1], true, dtype);
  if (order > 0 && guard_or_false(sizes.sym_size(dims[by_column ? 1 : 0]) == 0)) {
    return sum(sizes, dims, keepdim);  // The greatest of no norms is 0.
  }
  return order > 0 ? amax(sizes, dims, keepdim) : amin(sizes, dims, keepdim);
}

Tensor named_matrix_norm(const Tensor& self, const std::string& ord, const Dims& dim, bool keepdim,
                         MaybeDType dtype) {
  if (ord != "fro" && ord != "nuc") {
    throw ValueError("argument 'ord' is '{}', but must be 'fro' or 'nuc'", ord);
  }
  const Dims dims = matrix_dims(self, dim);
  return ord == "fro" ? linalg_vector_norm(self, 2, dims, keepdim, dtype)
                      : sum(linalg_ops::singular_values_along(self, dims, dtype), dims, keepdim);
}

/// The dimensions of a vector or a matrix.
Dims norm_dims(const Tensor& self, const MaybeDims& dim) {
  const int64_t count = dim ? std::ssize(*dim) : self.dim();
  if (count != 1 && count != 2) {
    throw ShapeError(
        "the norm would span {} dimensions, but must span one or two; name them in 'dim'", count);
  }
  return dim.value_or(count == 1 ? Dims{0} : Dims{0, 1});
}

Tensor linalg_norm_composite(const Tensor& self, const MaybeScalar& ord, const MaybeDims& dim,
                             bool keepdim, MaybeDType dtype) {
  const Dims dims = ord || dim ? norm_dims(self, dim) : Dims();
  return ord && dims.size() == 2 ? matrix_norm(self, *ord, dims, keepdim, dtype)
                                 : linalg_vector_norm(self, ord.value_or(2), dims, keepdim, dtype);
}

Tensor named_linalg_norm(const Tensor& self, const std::string& ord, const MaybeDims& dim,
                         bool keepdim, MaybeDType dtype) {
  return named_matrix_norm(self, ord, norm_dims(self, dim), keepdim, dtype);
}

Tensor dist_composite(const Tensor& self, const Tensor& other, const Scalar& p) {
  return round_to(linalg_vector_norm(widen(self) - widen(other), p),
                  promoted_dtype(self.spec(), other.spec()));
}

Tensor pairwise_distance_composite(const Tensor& x1, const Tensor& x2, double p, double eps,
                                   bool keepdim) {
  const DType dtype = promoted_dtype(x1.spec(), x2.spec());
  const Shape shape = broadcast_shapes(x1.sym_sizes(), x2.sym_sizes(), "x1", "x2");
  if (is_floating(dtype) && p > 0 && dwarfs_operands(shape, x1, x2) && is_known(shape.back() > 1)) {
    // `cdist` holds no differences. In float64, `eps` survives being added before they are taken.
    const auto points = [&](const Tensor& x) {
      return unsqueeze(expanded_along(to(x, DType::float64), shape, -1), -2);
    };
    const Tensor distances = squeeze(cdist(points(x1) + eps, points(x2), p), -1);
    return to(keepdim ? distances : squeeze(distances, -1), dtype);
  }
  return round_to(linalg_vector_norm(widen(x1) - widen(x2) + eps, p, -1, keepdim), dtype);
}

Tensor cosine_similarity_composite(const Tensor& x1, const Tensor& x2, int64_t dim, double eps) {
  const DType dtype = promoted_dtype(x1.spec(), x2.spec());
  require_floating(dtype, "x1");
  if (eps < 0) {
    throw ValueError("argument 'eps' is {}, but may not be negative", eps);
  }
  const Shape shape = broadcast_shapes(x1.sym_sizes(), x2.sym_sizes(), "x1", "x2");
  const auto direction = [&](const Tensor& x) {
    const Tensor vectors = expanded_along(widen(to(x, dtype)), shape, dim);
    return vectors / clamp_min(linalg_vector_norm(vectors, 2, dim, true), eps);
  };
  return to(inner_products(direction(x1), direction(x2), dim), dtype);
}

/// The norm of each slice along `dim`, in a shape that broadcasts against `x`.
Tensor slice_norms(const Tensor& x, const Scalar& order, int64_t dim) {
  const int64_t kept = wrap_dim(dim, x.dim());
  Dims others;
  for (int64_t d = 0; d < x.dim(); ++d) {
    if (d != kept) {
      others.push_back(d);
    }
  }
  return others.empty() ? abs(x) : linalg_vector_norm(x, order, others, true);
}

/// Here -1 is no dimension, and asks for the norm of the whole.
Tensor norm_except_dim(const Tensor& v, int64_t pow, int64_t dim) {
  return dim == -1 ? linalg_vector_norm(v, pow) : slice_norms(v, pow, dim);
}

std::tuple<Tensor, Tensor> weight_and_norms(const Tensor& v, const Tensor& g, int64_t dim) {
  const Tensor wide = widen(v);
  const Tensor norms = norm_except_dim(wide, 2, dim);
  return {to(wide * (g / norms), promote_types(v.dtype(), g.dtype())), norms};
}

Tensor weight_norm_composite(const Tensor& v, const Tensor& g, int64_t dim) {
  return std::get<0>(weight_and_norms(v, g, dim));
}

Tensor renorm_composite(const Tensor& self, const Scalar& p, int64_t dim, const Scalar& maxnorm) {
  if (self.dim() < 2 || p.to<double>() <= 0 || maxnorm.to<double>() < 0) {
    throw ValueError(
        "arguments 'self', 'p' and 'maxnorm' are {}, {} and {}, but must have two dimensions, be "
        "positive and be at least 0",
        self.spec(), p, maxnorm);
  }
  const Tensor x = widen(self);
  const Tensor norms = slice_norms(x, p, dim);
  return to(x * where(norms > maxnorm, maxnorm / (norms + 1e-7), 1), self.dtype());
}

/// Shortens the rows that an embedding is about to read. The write is outside any gradient.
Tensor renorm_rows(const Tensor& self, const Tensor& indices, double max_norm, double norm_type) {
  require_rank({"self", self.spec()}, 2);
  const Tensor table = detach(self);
  const Tensor rows = flatten(indices);
  index_copy_(table, 0, rows,
              renorm_composite(index_select(table, 0, rows), norm_type, 0, max_norm));
  return self;
}

Tensor instance_norm_composite(const Tensor& input, const Tensor& weight, const Tensor& bias,
                               const Tensor& running_mean, const Tensor& running_var,
                               bool use_input_stats, double momentum, double eps,
                               bool /*cudnn_enabled*/) {
  if (!use_input_stats) {
    return batch_norm(input, weight, bias, running_mean, running_var, false, momentum, eps);
  }
  if (input.dim() < 3) {
    throw ShapeError("argument 'input' has shape {}, but must be [batch, channels, positions, ...]",
                     input.sym_sizes());
  }
  const Tensor result = group_norm(contiguous(input), input.size(1), weight, bias, eps);
  if (running_mean.defined() || running_var.defined()) {
    for (const auto& [name, running] :
         {std::pair{"running_mean", running_mean}, {"running_var", running_var}}) {
      if (!running.defined()) {
        throw ValueError("argument '{}' is undefined; give both running statistics or neither",
                         name);
      }
      require_shape({name, running.spec()}, {input.sym_size(1)});
      require_floating(running.dtype(), name);
      check_writable(running.spec(), name);
    }
    const auto [variances, means] = var_mean(widen(flatten(detach(input), 2)), 2);
    lerp_(detach(running_mean), to(mean(means, 0), running_mean.dtype()), momentum);
    lerp_(detach(running_var), to(mean(variances, 0), running_var.dtype()), momentum);
  }
  return result;
}

void define_general_norms(Library& lib) {
  for (const std::string_view schema :
       {"norm.Scalar(Tensor self, Scalar p=2) -> Tensor",
        "norm.ScalarOpt_dtype(Tensor self, Scalar? p, *, ScalarType dtype) -> Tensor",
        "norm.ScalarOpt_dim(Tensor self, Scalar? p, int[1] dim, bool keepdim=False) -> Tensor",
        "frobenius_norm.dim(Tensor self, int[1] dim, bool keepdim=False) -> Tensor"}) {
    lib.define(schema).composite(legacy_norm).tag(Tag::reduction);
  }
  lib.define(
         "norm.ScalarOpt_dim_dtype(Tensor self, Scalar? p, int[1] dim, bool keepdim, *, ScalarType "
         "dtype) -> Tensor")
      .composite(legacy_norm)
      .tag(Tag::reduction);
  lib.define(
         "linalg_norm(Tensor self, Scalar? ord=None, int[1]? dim=None, bool keepdim=False, *, "
         "ScalarType? dtype=None) -> Tensor")
      .composite(linalg_norm_composite)
      .tag(Tag::reduction);
  lib.define(
         "linalg_norm.ord_str(Tensor self, str ord, int[1]? dim=None, bool keepdim=False, *, "
         "ScalarType? dtype=None) -> Tensor")
      .composite(named_linalg_norm)
      .tag(Tag::reduction);
  lib.define(
         "linalg_matrix_norm(Tensor self, Scalar ord, int[] dim=[-2, -1], bool keepdim=False, *, "
         "ScalarType? dtype=None) -> Tensor")
      .composite(matrix_norm)
      .tag(Tag::reduction);
  lib.define(
         "linalg_matrix_norm.str_ord(Tensor self, str ord=\"fro\", int[] dim=[-2, -1], bool "
         "keepdim=False, *, ScalarType? dtype=None) -> Tensor")
      .composite(named_matrix_norm)
      .tag(Tag::reduction);
}

}  // namespace

void define_norm_composite_ops(Builtins& libs) {
  Library& lib = libs.aten;
  define_general_norms(lib);
  lib.define("dist(Tensor self, Tensor other, Scalar p=2) -> Tensor")
      .composite(dist_composite)
      .tag(Tag::autocast_wide);
  lib.define(
         "pairwise_distance(Tensor x1, Tensor x2, float p=2., float eps=1e-06, bool keepdim=False) "
         "-> Tensor")
      .composite(pairwise_distance_composite);
  lib.define("cosine_similarity(Tensor x1, Tensor x2, int dim=1, float eps=1e-08) -> Tensor")
      .composite(cosine_similarity_composite)
      .tag(Tag::autocast_wide);
  lib.define("norm_except_dim(Tensor v, int pow=2, int dim=0) -> Tensor")
      .composite(norm_except_dim);
  lib.define("_weight_norm(Tensor v, Tensor g, int dim=0) -> Tensor")
      .composite(weight_norm_composite);
  lib.define("_weight_norm_interface(Tensor v, Tensor g, int dim=0) -> (Tensor, Tensor)")
      .composite(weight_and_norms);
  lib.define(
         "embedding_renorm_(Tensor(a!) self, Tensor indices, float max_norm, float norm_type) -> "
         "Tensor(a!)")
      .composite(renorm_rows);
  define_assigning_form(
      lib, lib.define("renorm(Tensor self, Scalar p, int dim, Scalar maxnorm) -> Tensor")
               .composite(renorm_composite));
  lib.define(
         "instance_norm(Tensor input, Tensor? weight, Tensor? bias, Tensor? running_mean, Tensor? "
         "running_var, bool use_input_stats, float momentum, float eps, bool cudnn_enabled) -> "
         "Tensor")
      .composite(instance_norm_composite);
}

Tensor cosine_similarity(const Tensor& x1, const Tensor& x2, int64_t dim, double eps) {
  return call<"aten::cosine_similarity">(x1, x2, dim, eps);
}

Tensor instance_norm(const Tensor& input, const Tensor& weight, const Tensor& bias,
                     const Tensor& running_mean, const Tensor& running_var, bool use_input_stats,
                     double momentum, double eps) {
  return call<"aten::instance_norm">(input, weight, bias, running_mean, running_var,
                                     use_input_stats, momentum, eps, false);
}

}  // namespace strata
