#include <strata/kernels/batching.h>
#include <strata/kernels/copy.h>
#include <strata/kernels/matmul.h>
#include <strata/kernels/pointwise.h>
#include <strata/kernels/views.h>

#include "builtin.h"
#include "products/row_folding.h"
#include "support/arithmetic_dtype.h"
#include "support/checks.h"
#include "support/precision.h"
#include "support/shape_parts.h"

namespace strata {
namespace {

void require_some_dims(NamedSpec x) {
  if (x.spec.dim() == 0) {
    throw ShapeError(
        "argument '{}' has shape [], but must have at least 1 dimension; to scale by it, use mul",
        x.name);
  }
}

/// Checks that the last dimension of `a` can be multiplied with dimension `inner` of `b`.
void check_product(NamedSpec a, NamedSpec b, int64_t inner) {
  if (!expect(a.spec.shape.back() == b.spec.shape[inner])) {
    throw ShapeError(
        "argument '{}' has shape {}, but '{}' has shape {}; dimension {} of '{}' must have size {}",
        b.name, b.spec.shape, a.name, a.spec.shape, inner, b.name, a.spec.shape.back());
  }
  require_same_dtype(a, b);
  require_arithmetic(a.spec.dtype);
  if (a.spec.dtype == DType::boolean) {
    throw TypeError(
        "arguments '{}' and '{}' have dtype bool; convert them to a number dtype with to()", a.name,
        b.name);
  }
}

void check_addend(NamedSpec addend, const Shape& product) {
  if (!broadcasts_to(addend.spec.shape, product)) {
    throw ShapeError(
        "argument '{}' has shape {}, which does not broadcast to the product's shape {}",
        addend.name, addend.spec.shape, product);
  }
}

TensorSpec matrix_product(NamedSpec a, NamedSpec b) {
  require_rank(a, 2);
  require_rank(b, 2);
  check_product(a, b, 0);
  return {{a.spec.shape[0], b.spec.shape[1]}, a.spec.dtype};
}

TensorSpec mm_shape(const TensorSpec& self, const TensorSpec& mat2) {
  return matrix_product({"self", self}, {"mat2", mat2});
}

TensorSpec addmm_shape(const TensorSpec& self, const TensorSpec& mat1, const TensorSpec& mat2) {
  TensorSpec product = matrix_product({"mat1", mat1}, {"mat2", mat2});
  require_same_dtype({"mat1", mat1}, {"self", self});
  check_addend({"self", self}, product.shape);
  return product;
}

TensorSpec stack_product(NamedSpec a, NamedSpec b) {
  require_rank(a, 3);
  require_rank(b, 3);
  if (!expect(a.spec.shape[0] == b.spec.shape[0])) {
    throw ShapeError(
        "argument '{}' has shape {}, but '{}' has shape {}; the batch sizes must be equal, or "
        "use matmul to broadcast them",
        b.name, b.spec.shape, a.name, a.spec.shape);
  }
  check_product(a, b, 1);
  return {{a.spec.shape[0], a.spec.shape[1], b.spec.shape[2]}, a.spec.dtype};
}

TensorSpec bmm_shape(const TensorSpec& self, const TensorSpec& mat2) {
  return stack_product({"self", self}, {"mat2", mat2});
}

SymInt product_flops(const TensorSpec& a, const TensorSpec& b) {
  return (is_complex(a.dtype) ? 8 : 2) * a.numel() * b.shape.back();
}

// The gradient of an operand is laid out like the operand. That of `weight.t()` thus reaches
// `weight` contiguous, and is accumulated without a copy.

Tensor product(const Tensor& a, const Tensor& b) { return a.dim() == 2 ? mm(a, b) : bmm(a, b); }
Tensor flipped(const Tensor& x) { return x.dim() == 2 ? t(x) : transpose(x, 1, 2); }
Tensor scaled(const Tensor& x, const Scalar& factor) { return factor.is(1) ? x : x * factor; }

bool is_column_major(const TensorSpec& x) {
  return is_known(x.strides[x.dim() - 2] == 1) && !is_known(x.strides.back() == 1);
}

Tensor left_gradient(const Tensor& grad, const TensorSpec& left, const Tensor& right) {
  return is_column_major(left) ? flipped(product(right, flipped(grad)))
                               : product(grad, flipped(right));
}

Tensor right_gradient(const Tensor& grad, const Tensor& left, const TensorSpec& right) {
  return is_column_major(right) ? flipped(product(flipped(grad), left))
                                : product(flipped(left), grad);
}

/// `x` as one matrix whose rows are its last dimension.
Tensor as_rows(const Tensor& x) {
  return x.dim() == 2 ? x : reshape(x, {numel(all_but_last(x.sym_sizes(), 1)), x.sym_size(-1)});
}

/// `x` as a stack of matrices, one for each position in `batch`.
Tensor as_stack(const Tensor& x, const Shape& batch) {
  const Shape matrix = {x.sym_size(-2), x.sym_size(-1)};
  return reshape(expand(x, joined(batch, matrix)), joined({numel(batch)}, matrix));
}

/// The products of two stacks of matrices that broadcast to `batch`, in row-major order.
Tensor stack_products(const Tensor& left, const Tensor& right, const Shape& batch) {
  Shape columns = right.sym_sizes();
  std::swap(columns.back(), columns[columns.size() - 2]);
  if (is_cheap_to_expand(left.sym_sizes(), columns, batch)) {
    return bmm(as_stack(left, batch), as_stack(right, batch));
  }
  return pair_rows_folded(left, transpose(right, -2, -1), batch,
                          [](const Tensor& a, const Tensor& b, const Shape& shared) {
                            return view(bmm(as_stack(a, shared), flipped(as_stack(b, shared))),
                                        joined(shared, {a.sym_size(-2), b.sym_size(-2)}));
                          });
}

/// `matmul` of operands that have been checked.
Tensor general_product(const Tensor& self, const Tensor& other) {
  if (self.dim() == 2 && other.dim() == 2) {
    return mm(self, other);
  }
  const Shape columns = other.dim() == 1 ? Shape() : Shape{other.sym_size(-1)};
  if (other.dim() <= 2) {
    return view(mm(as_rows(self), other.dim() == 1 ? unsqueeze(other, 1) : other),
                joined(all_but_last(self.sym_sizes(), 1), columns));
  }
  const Shape batch = common_batch(self.sym_sizes(), other.sym_sizes(), "self", "other");
  const Shape rows = self.dim() == 1 ? Shape() : Shape{self.sym_size(-2)};
  return view(stack_products(self.dim() == 1 ? unsqueeze(self, 0) : self, other, batch),
              joined(joined(batch, rows), columns));
}

Tensor matmul_composite(const Tensor& self, const Tensor& other) {
  require_some_dims({"self", self.spec()});
  require_some_dims({"other", other.spec()});
  check_product({"self", self.spec()}, {"other", other.spec()},
                std::max<int64_t>(other.dim() - 2, 0));
  return general_product(self, other);
}

Tensor linear_composite(const Tensor& input, const Tensor& weight, const Tensor& bias) {
  require_some_dims({"input", input.spec()});
  if (weight.dim() != 1) {
    require_rank({"weight", weight.spec()}, 2);
  }
  check_product({"input", input.spec()}, {"weight", weight.spec()}, weight.dim() - 1);
  if (!bias.defined()) {
    return general_product(input, t(weight));
  }
  const Shape shape =
      joined(all_but_last(input.sym_sizes(), 1), all_but_last(weight.sym_sizes(), 1));
  require_same_dtype({"input", input.spec()}, {"bias", bias.spec()});
  check_addend({"bias", bias.spec()}, shape);
  if (weight.dim() == 1 || (input.dim() != 2 && bias.dim() > 1)) {
    return general_product(input, t(weight)) + bias;
  }
  const Tensor rows = addmm(bias, as_rows(input), t(weight));
  return input.dim() == 2 ? rows : view(rows, shape);
}

/// The composite of a product whose right operand, called `name`, is a vector.
auto times_vector(int64_t left_rank, std::string_view name) {
  return [left_rank, name](const Tensor& self, const Tensor& vector) {
    require_rank({"self", self.spec()}, left_rank);
    require_rank({name, vector.spec()}, 1);
    check_product({"self", self.spec()}, {name, vector.spec()}, 0);
    return general_product(self, vector);
  };
}

Tensor outer_composite(const Tensor& self, const Tensor& vec2) {
  require_rank({"self", self.spec()}, 1);
  require_rank({"vec2", vec2.spec()}, 1);
  return unsqueeze(self, 1) * vec2;
}

/// `beta * addend + alpha * products`, where the products were made from widened operands.
Tensor with_addend(const Tensor& addend, const Scalar& beta, const Tensor& products,
                   const Scalar& alpha) {
  const auto factor = [&](const Scalar& given) {
    if (!is_inexact(addend.dtype())) {
      return Scalar(given.to<int64_t>());
    }
    return given.is_complex() && !is_complex(addend.dtype()) ? Scalar(given.to<double>()) : given;
  };
  const Tensor total = scaled(products, factor(alpha)) +
                       (beta.is(0) ? zero(addend) : scaled(widen(addend), factor(beta)));
  return contiguous(to(total, addend.dtype()));
}

Tensor baddbmm_composite(const Tensor& self, const Tensor& batch1, const Tensor& batch2,
                         const Scalar& beta, const Scalar& alpha) {
  require_same_dtype({"batch1", batch1.spec()}, {"self", self.spec()});
  // With nothing to multiply, ATen lets `batch2` have another dtype, which the result takes.
  const auto is_empty = [](const Tensor& x) { return guard_or_false(x.sym_numel() == 0); };
  const bool converts = batch1.dtype() != batch2.dtype() && (is_empty(batch1) || is_empty(batch2));
  const Tensor left = converts ? to(batch1, batch2.dtype()) : batch1;
  check_addend({"self", self.spec()},
               stack_product({"batch1", left.spec()}, {"batch2", batch2.spec()}).shape);
  return with_addend(to(self, left.dtype()), beta, bmm(widen(left), widen(batch2)), alpha);
}

Tensor product_jvp(std::span<const Tensor> tangents, const Tensor& left, const Tensor& right) {
  if (!tangents[1].defined()) {
    return tangents[0].defined() ? product(tangents[0], right) : Tensor();
  }
  const Tensor of_right = product(left, tangents[1]);
  return tangents[0].defined() ? product(tangents[0], right) + of_right : of_right;
}

Tensor addmm_jvp(std::span<const Tensor> tangents, Unused /*self*/, const Tensor& mat1,
                 const Tensor& mat2, const Scalar& beta, const Scalar& alpha) {
  Tensor of_self = tangents[0].defined() && !beta.is(0) ? scaled(tangents[0], beta) : Tensor();
  const Tensor of_product = product_jvp(tangents.subspan(1), mat1, mat2);
  if (!of_product.defined()) {
    return of_self;
  }
  return of_self.defined() ? add(of_self, of_product, alpha) : scaled(of_product, alpha);
}

/// Two batches of matrices, or of stacks of them, multiplied. A batch on one side only joins its
/// rows or its columns, which makes one large product.
std::pair<Tensor, BatchDim> batched_product(const Tensor& left, BatchDim left_dim,
                                            const Tensor& right, BatchDim right_dim) {
  if (left_dim && right_dim) {
    return {general_product(movedim(left, *left_dim, 0), movedim(right, *right_dim, 0)), 0};
  }
  if (!left_dim && !right_dim) {
    return {product(left, right), std::nullopt};
  }
  const int64_t dim = left_dim ? right.dim() - 2 : left.dim() - 1;
  const Tensor batch = left_dim ? movedim(left, *left_dim, dim) : movedim(right, *right_dim, dim);
  const Tensor merged = flatten(batch, dim, dim + 1);
  const Tensor result = left_dim ? product(merged, right) : product(left, merged);
  Shape shape = result.sym_sizes();
  shape[dim] = batch.sym_size(dim + 1);
  shape.insert(shape.begin() + dim, batch.sym_size(dim));
  return {view(result, shape), dim};
}

BatchResult product_batch(const BatchCall& call) {
  const auto [result, dim] = batched_product(call.args[0].as<Tensor>(), call.dim_of(0),
                                             call.args[1].as<Tensor>(), call.dim_of(1));
  return {{result}, {dim}};
}

BatchResult addmm_batch(const BatchCall& call) {
  const TensorSpec& result = example_result(call);
  const Tensor addend = batch_aligned(call, 2, 0);
  const auto& mat2 = call.args[2].as<Tensor>();
  const auto& beta = call.args[3].as<Scalar>();
  const auto& alpha = call.args[4].as<Scalar>();
  if (addend.dim() < 2 && !call.dim_of(2)) {  // A layer with a bias, on a batch of inputs.
    return {{view(addmm(addend, as_rows(batch_first(call, 1)), mat2, beta, alpha),
                  with_batch(call.batch_size, result.shape))}};
  }
  const auto [products, dim] = batched_product(widen(call.args[1].as<Tensor>()), call.dim_of(1),
                                               widen(mat2), call.dim_of(2));
  return {{with_addend(addend, beta, dim ? movedim(products, *dim, 0) : products, alpha)}};
}

}  // namespace

Tensor mm(const Tensor& self, const Tensor& mat2) { return call<"aten::mm">(self, mat2); }
Tensor addmm(const Tensor& self, const Tensor& mat1, const Tensor& mat2, const Scalar& beta,
             const Scalar& alpha) {
  return call<"aten::addmm">(self, mat1, mat2, beta, alpha);
}
Tensor bmm(const Tensor& self, const Tensor& mat2) { return call<"aten::bmm">(self, mat2); }
Tensor baddbmm(const Tensor& self, const Tensor& batch1, const Tensor& batch2, const Scalar& beta,
               const Scalar& alpha) {
  return call<"aten::baddbmm">(self, batch1, batch2, beta, alpha);
}
Tensor matmul(const Tensor& self, const Tensor& other) { return call<"aten::matmul">(self, other); }
Tensor linear(const Tensor& input, const Tensor& weight, const Tensor& bias) {
  return call<"aten::linear">(input, weight, bias);
}
Tensor mv(const Tensor& self, const Tensor& vec) { return call<"aten::mv">(self, vec); }
Tensor dot(const Tensor& self, const Tensor& tensor) { return call<"aten::dot">(self, tensor); }
Tensor outer(const Tensor& self, const Tensor& vec2) { return call<"aten::outer">(self, vec2); }

void define_matmul_ops(Builtins& libs) {
  Library& aten = libs.aten;
  for (const auto& [name, shape] : {std::pair("mm", &mm_shape), {"bmm", &bmm_shape}}) {
    aten.define(fmt::format("{}(Tensor self, Tensor mat2) -> Tensor", name))
        .shape(shape)
        .flops(product_flops)
        .tag(Tag::autocast_narrow)
        .tag(Tag::holomorphic)
        .vjp(per_argument(left_gradient, right_gradient))
        .jvp(product_jvp)
        .batch(product_batch);
  }
  aten.define(
          "addmm(Tensor self, Tensor mat1, Tensor mat2, *, Scalar beta=1, Scalar alpha=1) -> "
          "Tensor")
      .shape(addmm_shape)
      .flops([](Unused, const TensorSpec& mat1, const TensorSpec& mat2) {
        return product_flops(mat1, mat2);
      })
      .tag(Tag::autocast_narrow)
      .tag(Tag::holomorphic)
      .vjp(per_argument(
          [](const Tensor& grad, Unused, Unused, Unused, const Scalar& beta) {
            return scaled(grad, beta);
          },
          [](const Tensor& grad, Unused, const TensorSpec& mat1, const Tensor& mat2, Unused,
             const Scalar& alpha) { return scaled(left_gradient(grad, mat1, mat2), alpha); },
          [](const Tensor& grad, Unused, const Tensor& mat1, const TensorSpec& mat2, Unused,
             const Scalar& alpha) { return scaled(right_gradient(grad, mat1, mat2), alpha); }))
      .jvp(addmm_jvp)
      .batch(addmm_batch);

  aten.define(
          "baddbmm(Tensor self, Tensor batch1, Tensor batch2, *, Scalar beta=1, Scalar alpha=1) -> "
          "Tensor")
      .composite(baddbmm_composite)
      .tag(Tag::autocast_narrow);
  aten.define("matmul(Tensor self, Tensor other) -> Tensor")
      .composite(matmul_composite)
      .tag(Tag::autocast_narrow);
  aten.define("linear(Tensor input, Tensor weight, Tensor? bias=None) -> Tensor")
      .composite(linear_composite)
      .tag(Tag::autocast_narrow);
  aten.define("mv(Tensor self, Tensor vec) -> Tensor")
      .composite(times_vector(2, "vec"))
      .tag(Tag::autocast_narrow);
  aten.define("dot(Tensor self, Tensor tensor) -> Tensor")
      .composite(times_vector(1, "tensor"))
      .tag(Tag::autocast_narrow);
  aten.define("outer(Tensor self, Tensor vec2) -> Tensor").composite(outer_composite);
}

}  // namespace strata
