#include "products/narrow.h"

#include <strata/core/promotion.h>
#include <strata/kernels/batching.h>
#include <strata/kernels/bitwise.h>
#include <strata/kernels/copy.h>
#include <strata/kernels/embedding.h>
#include <strata/kernels/factories.h>
#include <strata/kernels/joining.h>
#include <strata/kernels/matmul.h>
#include <strata/kernels/narrow.h>
#include <strata/kernels/padding.h>
#include <strata/kernels/pointwise.h>
#include <strata/kernels/reductions.h>
#include <strata/kernels/views.h>

#include "support/checks.h"
#include "support/shape_parts.h"

// The operators on narrow matrices. The dtype of the codes tells the format. Autocast and `to` may
// give the floating parts another precision, so any is taken.
namespace strata {
namespace {

void check_narrow(const TensorSpec& codes, const std::optional<TensorSpec>& scales,
                  int64_t columns) {
  require_rank({"codes", codes}, 2);
  const bool is_scaled = codes.dtype == DType::int8 || codes.dtype == DType::uint8;
  if (!is_scaled && !is_floating(codes.dtype)) {
    throw TypeError("argument 'codes' has dtype {}, but must be int8, uint8 or floating",
                    codes.dtype);
  }
  if (is_scaled != scales.has_value()) {
    throw TypeError("codes of dtype {} {} scales", codes.dtype, is_scaled ? "need" : "take no");
  }
  if (columns < 0 || columns > INT64_MAX / 2) {
    throw ValueError("argument 'columns' is {}, which is no size", columns);
  }
  const bool is_int4 = codes.dtype == DType::uint8;
  require_shape({"codes", codes},
                {codes.shape[0], is_int4 ? groups_in(columns) * codes_per_group / 2 : columns});
  if (scales) {
    require_floating(scales->dtype, "scales");
    require_shape({"scales", *scales}, {codes.shape[0], is_int4 ? groups_in(columns) : 1});
  }
}

void check_narrow(const Tensor& codes, const Tensor& scales, int64_t columns) {
  check_narrow(codes.spec(), scales.defined() ? std::optional(scales.spec()) : std::nullopt,
               columns);
}

/// [..., 16 * groups] gives the int8 codes [..., groups, 32].
Tensor int4_codes(const Tensor& bytes) {
  const SymInt groups = bytes.sym_size(-1) / (codes_per_group / 2);
  const Tensor halves = transpose(unflatten(bytes, -1, {groups, 8, 2}), -2, -1);
  const Tensor nibbles = stack({bitwise_and(halves, 15), bitwise_right_shift(halves, 4)}, -2);
  return flatten(to(bitwise_xor(nibbles, 8), DType::int8) - 8, -3);
}

/// For any number of leading dimensions.
Tensor widened_rows(const Tensor& codes, const Tensor& scales, int64_t columns, DType dtype) {
  require_floating(dtype, "dtype");
  if (!scales.defined()) {
    return to(codes, dtype);
  }
  const Tensor factors = to(scales, promote_types(accumulation_dtype(dtype), scales.dtype()));
  if (codes.dtype() == DType::int8) {
    return contiguous(to(codes * factors, dtype));
  }
  const Tensor all = flatten(int4_codes(codes) * unsqueeze(factors, -1), -2);
  return contiguous(to(slice(all, -1, 0, columns), dtype));
}

TensorSpec narrow_matrix_shape(const TensorSpec& codes, const std::optional<TensorSpec>& scales,
                               int64_t columns, DType dtype) {
  check_narrow(codes, scales, columns);
  require_floating(dtype, "dtype");
  return {{codes.shape[0], columns}, dtype};
}

Tensor narrow_matrix_composite(const Tensor& codes, const Tensor& scales, int64_t columns,
                               DType dtype) {
  check_narrow(codes, scales, columns);
  const Tensor matrix = widened_rows(codes, scales, columns, dtype);
  return matrix.is_same(codes) ? clone(matrix, MemoryFormat::contiguous) : contiguous(matrix);
}

Tensor narrow_embedding_composite(const Tensor& codes, const Tensor& scales, int64_t columns,
                                  const Tensor& indices, DType dtype) {
  check_narrow(codes, scales, columns);
  return widened_rows(embedding(codes, indices),
                      scales.defined() ? embedding(scales, indices) : scales, columns, dtype);
}

TensorSpec narrow_mm_shape(const TensorSpec& self, const TensorSpec& codes,
                           const std::optional<TensorSpec>& scales, int64_t columns,
                           bool transposed) {
  require_rank({"self", self}, 2);
  require_floating(self.dtype, "self");
  check_narrow(codes, scales, columns);
  const Shape sizes = transposed ? Shape{columns, codes.shape[0]} : Shape{codes.shape[0], columns};
  if (!expect(self.shape[1] == sizes[0])) {
    throw ShapeError("the input has rows of {} elements, but the weight takes {}", self.shape[1],
                     sizes[0]);
  }
  return {{self.shape[0], sizes[1]}, self.dtype};
}

Tensor narrow_linear_composite(const Tensor& input, const Tensor& codes, const Tensor& scales,
                               int64_t columns, const Tensor& bias, bool transposed) {
  if (input.dim() == 0) {
    throw ShapeError("argument 'input' has shape [], but must have at least 1 dimension");
  }
  const Shape batch = all_but_last(input.sym_sizes(), 1);
  const Tensor rows = narrow_mm(reshape(input, {numel(batch), input.sym_size(-1)}),
                                {codes, scales, columns}, transposed);
  Tensor product = view(rows, joined(batch, {rows.sym_size(1)}));
  if (!bias.defined()) {
    return product;
  }
  require_same_dtype({"input", input.spec()}, {"bias", bias.spec()});
  require_broadcasts_to({"bias", bias.spec()}, {"the product", product.spec()});
  return contiguous(product + bias);
}

Tensor int8pack_mm_composite(const Tensor& self, const Tensor& mat2, const Tensor& scales) {
  require_rank({"mat2", mat2.spec()}, 2);
  require_shape({"scales", scales.spec()}, {mat2.sym_size(0)});
  if (mat2.dtype() != DType::int8) {
    throw TypeError("argument 'mat2' has dtype {}, but must be int8", mat2.dtype());
  }
  return narrow_mm(self, {mat2, unsqueeze(scales, 1), mat2.size(1)}, true, true);
}

Tensor matrix_gradient(const Tensor& grad, const Tensor& self, bool transposed) {
  return transposed ? mm(t(grad), self) : mm(t(self), grad);
}

Tensor narrow_input_gradient(const Tensor& grad, Unused /*self*/, const Tensor& codes,
                             const Tensor& scales, int64_t columns, bool transposed) {
  return narrow_mm(grad, {codes, scales, columns}, !transposed, true);
}

Tensor codes_gradient(const Tensor& grad, const Tensor& self, Unused /*codes*/, Unused /*scales*/,
                      Unused /*columns*/, bool transposed) {
  return matrix_gradient(grad, self, transposed);
}

Tensor scales_gradient(const Tensor& grad, const Tensor& self, const Tensor& codes,
                       Unused /*scales*/, int64_t columns, bool transposed) {
  const Tensor of_matrix = matrix_gradient(grad, self, transposed);
  if (codes.dtype() == DType::int8) {
    return sum(of_matrix * codes, 1, true);
  }
  const int64_t groups = groups_in(columns);
  const Tensor filled = constant_pad_nd(of_matrix, {0, (groups * codes_per_group) - columns});
  return sum(unflatten(filled, 1, {groups, codes_per_group}) * int4_codes(codes), 2);
}

BatchResult narrow_mm_batch(const BatchCall& call) {
  const auto columns = call.args[3].as<int64_t>();
  const bool transposed = call.args[4].as<bool>();
  const Tensor inputs = batch_first(call, 0);
  if (call.dim_of(1) || call.dim_of(2)) {
    const Tensor matrices =
        widened_rows(batch_first(call, 1), batch_first(call, 2), columns,
                     accumulation_dtype(promote_types(inputs.dtype(), default_dtype)));
    return {
        {to(bmm(to(inputs, matrices.dtype()), transposed ? transpose(matrices, 1, 2) : matrices),
            inputs.dtype())}};
  }
  Values args(call.args.begin(), call.args.end());
  args[0] = flatten(inputs, 0, 1);
  return {{view(call.op.call(args)[0].as<Tensor>(),
                with_batch(call.batch_size, example_result(call).shape))}};
}

}  // namespace

Tensor narrow_matrix(const NarrowMatrix& weight, DType dtype) {
  return call<"strata::narrow_matrix">(weight.codes, weight.scales, weight.columns, dtype);
}
Tensor narrow_mm(const Tensor& self, const NarrowMatrix& weight, bool transposed, bool exact) {
  return call<"strata::narrow_mm">(self, weight.codes, weight.scales, weight.columns, transposed,
                                   exact);
}
Tensor narrow_linear(const Tensor& input, const NarrowMatrix& weight, const Tensor& bias,
                     bool transposed) {
  return call<"strata::narrow_linear">(input, weight.codes, weight.scales, weight.columns, bias,
                                       transposed);
}
Tensor narrow_embedding(const NarrowMatrix& weight, const Tensor& indices, DType dtype) {
  return call<"strata::narrow_embedding">(weight.codes, weight.scales, weight.columns, indices,
                                          dtype);
}
Tensor weight_int8pack_mm(const Tensor& self, const Tensor& mat2, const Tensor& scales) {
  return call<"aten::_weight_int8pack_mm">(self, mat2, scales);
}

void define_narrow_ops(Builtins& libs) {
  libs.strata
      .define(
          "narrow_mm(Tensor self, Tensor codes, Tensor? scales, int columns, bool transposed, bool "
          "exact=False) -> Tensor")
      .shape(narrow_mm_shape)
      .flops([](const TensorSpec& self, const TensorSpec& codes, Unused, int64_t columns) {
        return 2 * self.shape[0] * codes.shape[0] * columns;
      })
      .tag(Tag::autocast_narrow)
      .vjp(per_argument(narrow_input_gradient, codes_gradient, scales_gradient))
      .jvp(from_vjp)
      .batch(narrow_mm_batch);
  libs.strata
      .define(
          "narrow_linear(Tensor input, Tensor codes, Tensor? scales, int columns, Tensor? "
          "bias=None, bool transposed=True) -> Tensor")
      .composite(narrow_linear_composite)
      .tag(Tag::autocast_narrow);
  libs.strata
      .define(
          "narrow_matrix(Tensor codes, Tensor? scales, int columns, ScalarType dtype) -> Tensor")
      .shape(narrow_matrix_shape)
      .composite(narrow_matrix_composite);
  libs.strata
      .define(
          "narrow_embedding(Tensor codes, Tensor? scales, int columns, Tensor indices, ScalarType "
          "dtype) -> Tensor")
      .composite(narrow_embedding_composite);
  libs.aten.define("_weight_int8pack_mm(Tensor self, Tensor mat2, Tensor scales) -> Tensor")
      .composite(int8pack_mm_composite);
}

}  // namespace strata
