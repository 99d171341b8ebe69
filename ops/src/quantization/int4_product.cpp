// PyTorch's packed 4-bit weights, and the product that reads them.
#include <strata/kernels/batching.h>
#include <strata/kernels/bitwise.h>
#include <strata/kernels/copy.h>
#include <strata/kernels/joining.h>
#include <strata/kernels/matmul.h>
#include <strata/kernels/pointwise.h>
#include <strata/kernels/reductions.h>
#include <strata/kernels/views.h>
#include <strata/ops/detail/int4_blocks.h>

#include <atomic>
#include <cstdlib>

#include "quantization/quantization.h"
#include "support/checks.h"
#include "support/precision.h"
#include "support/shape_parts.h"

namespace strata::quantization {
namespace {

Int4Layout layout_of_pytorch_here() {
  const char* const setting = std::getenv("ATEN_CPU_CAPABILITY");  // NOLINT(concurrency-mt-unsafe)
  const std::string_view name = setting != nullptr ? setting : "";
  if (name == "default" || name == "avx2" || name == "avx512") {
    return name == "default" ? Int4Layout::portable
           : name == "avx2"  ? Int4Layout::avx2
                             : Int4Layout::avx512;
  }
#ifdef __x86_64__
  if (__builtin_cpu_supports("avx512vl") && __builtin_cpu_supports("avx512bw") &&
      __builtin_cpu_supports("avx512dq")) {
    return Int4Layout::avx512;
  }
  if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma")) {
    return Int4Layout::avx2;
  }
#endif
  return Int4Layout::portable;
}

std::atomic<Int4Layout>& chosen_int4_layout() {
  static std::atomic<Int4Layout> layout = layout_of_pytorch_here();
  return layout;
}

/// Joins what `f(part, count, half, is_split)` makes of the whole blocks of `x` and of its short
/// one. A part is `count` blocks of `2 * half` rows each.
template <class F>
Tensor by_blocks(const Tensor& x, Int4Layout layout, const F& f) {
  const detail::Int4Blocks blocks(layout);
  const SymInt count = x.sym_size(-2) / blocks.rows;
  const SymInt rest = x.sym_size(-2) % blocks.rows;
  return cat({f(narrow(x, -2, 0, count * blocks.rows), count, blocks.rows / 2, blocks.is_split),
              f(narrow(x, -2, count * blocks.rows, rest), 1, rest / 2, false)},
             -2);
}

void require_packable_rows(NamedSpec x) {
  require_rank(x, 2);
  if (!expect(x.spec.shape[0] % 16 == 0)) {
    throw ShapeError("argument '{}' has shape {}, but its rows must be a multiple of 16; pad it",
                     x.name, x.spec.shape);
  }
}

Tensor pack_int4(const Tensor& self, int64_t /*inner_k_tiles*/) {
  require_packable_rows({"self", self.spec()});
  const SymInt k = self.sym_size(1);
  if (!expect(k % 2 == 0)) {
    throw ShapeError("argument 'self' has shape {}, but must have an even number of columns",
                     self.sym_sizes());
  }
  if (self.dtype() != DType::int32) {
    throw TypeError("argument 'self' is {}, but must be int32; convert it with to()", self.dtype());
  }
  return by_blocks(to(self, DType::uint8), int4_layout(),
                   [&](const Tensor& part, SymInt count, SymInt half, bool is_split) {
                     const Tensor pairs = is_split
                                              ? reshape(part, {count, 2, half, k})
                                              : transpose(reshape(part, {count, half, 2, k}), 1, 2);
                     const Tensor bytes = bitwise_or(select(pairs, 1, 0), select(pairs, 1, 1) * 16);
                     return reshape(transpose(bytes, 1, 2), {part.sym_size(0), k / 2});
                   });
}

TensorSpec int4_product_shape(const TensorSpec& self, const TensorSpec& mat2, int64_t group_size,
                              const TensorSpec& scales) {
  require_rank({"self", self}, 2);
  require_packable_rows({"mat2", mat2});
  if (self.dtype != DType::float32 && !is_half_precision(self.dtype)) {
    throw TypeError("argument 'self' is {}, but must be float32, float16 or bfloat16", self.dtype);
  }
  if (mat2.dtype != DType::uint8) {
    throw TypeError(
        "argument 'mat2' is {}, but must be the uint8 that convert_weight_to_int4pack_for_cpu "
        "gives",
        mat2.dtype);
  }
  require_same_dtype({"self", self}, {"qScaleAndZeros", scales});
  const SymInt k = self.shape[1];
  if ((group_size != 32 && group_size != 64 && group_size != 128 && group_size != 256) ||
      !expect(k % group_size == 0)) {
    throw ShapeError(
        "argument 'qGroupSize' is {}, but must be 32, 64, 128 or 256, and divide the {} columns of "
        "'self'",
        group_size, k);
  }
  require_shape({"mat2", mat2}, {mat2.shape[0], k / 2});
  require_shape({"qScaleAndZeros", scales}, {k / group_size, mat2.shape[0], 2});
  return {{self.shape[0], mat2.shape[0]}, self.dtype};
}

/// `code - 8` as float32 [..., n, groups, group_size].
Tensor centred_groups(const Tensor& packed, int64_t group_size) {
  const Tensor codes = to(detail::unpack_int4(packed, int4_layout()), DType::float32) - 8;
  return unflatten(codes, -1, {codes.sym_size(-1) / group_size, group_size});
}

/// As float32 [..., n, k]. Only derivatives and batches of weights need it.
Tensor int4_weight(const Tensor& packed, int64_t group_size, const Tensor& scales) {
  const Tensor by_row = transpose(widen(scales), -3, -2);
  return flatten(
      centred_groups(packed, group_size) * narrow(by_row, -1, 0, 1) + narrow(by_row, -1, 1, 1), -2,
      -1);
}

Tensor int4_input_gradient(const Tensor& grad, Unused /*self*/, const Tensor& packed,
                           int64_t group_size, const Tensor& scales) {
  return mm(widen(grad), int4_weight(packed, group_size, scales));
}

Tensor int4_scales_gradient(const Tensor& grad, const Tensor& self, const Tensor& packed,
                            int64_t group_size) {
  const Tensor codes = centred_groups(packed, group_size);
  const Tensor of_weight = reshape(mm(t(widen(grad)), widen(self)), codes.sym_sizes());
  return transpose(stack({sum(of_weight * codes, -1), sum(of_weight, -1)}, -1), 0, 1);
}

Tensor int4_product_jvp(std::span<const Tensor> tangents, const Tensor& self, const Tensor& packed,
                        int64_t group_size, const Tensor& scales) {
  const auto term = [&](const Tensor& x, const Tensor& factors) {
    return x.defined() && factors.defined()
               ? weight_int4pack_mm_for_cpu(widen(x), packed, group_size, widen(factors))
               : Tensor();
  };
  const Tensor of_input = term(tangents[0], scales);
  const Tensor of_scales = term(self, tangents[2]);
  return !of_input.defined() ? of_scales : of_scales.defined() ? of_input + of_scales : of_input;
}

BatchResult int4_product_batch(const BatchCall& call) {
  const TensorSpec& result = example_result(call);
  const auto group_size = call.args[2].as<int64_t>();
  const Tensor inputs = batch_first(call, 0);
  if (call.dim_of(1) || call.dim_of(3)) {
    const Tensor weights =
        int4_weight(batch_aligned(call, 2, 1), group_size, batch_aligned(call, 3, 3));
    return {{to(bmm(widen(inputs), transpose(weights, 1, 2)), result.dtype)}};
  }
  const Tensor rows = weight_int4pack_mm_for_cpu(flatten(inputs, 0, 1), call.args[1].as<Tensor>(),
                                                 group_size, call.args[3].as<Tensor>());
  return {{view(rows, with_batch(call.batch_size, result.shape))}};
}

}  // namespace
}  // namespace strata::quantization

namespace strata {

Int4Layout int4_layout() { return quantization::chosen_int4_layout(); }
void set_int4_layout(Int4Layout layout) { quantization::chosen_int4_layout() = layout; }

Tensor detail::unpack_int4(const Tensor& packed, Int4Layout layout) {
  const Shape batch = all_but_last(packed.sym_sizes(), 2);
  const SymInt k = 2 * packed.sym_size(-1);
  return quantization::by_blocks(
      packed, layout, [&](const Tensor& part, SymInt count, SymInt half, bool is_split) {
        const Tensor bytes = transpose(reshape(part, joined(batch, {count, k, half})), -2, -1);
        const Tensor pairs =
            stack({bitwise_and(bytes, 15), bitwise_right_shift(bytes, 4)}, is_split ? -3 : -2);
        return reshape(pairs, joined(batch, {part.sym_size(-2), k}));
      });
}

void define_int4_product_ops(Library& aten) {
  using namespace quantization;
  aten.define("_convert_weight_to_int4pack_for_cpu(Tensor self, int innerKTiles) -> Tensor")
      .composite(pack_int4);
  aten.define(
          "_weight_int4pack_mm_for_cpu(Tensor self, Tensor mat2, int qGroupSize, Tensor "
          "qScaleAndZeros) -> Tensor")
      .shape(int4_product_shape)
      .vjp(per_argument(int4_input_gradient, no_gradient, int4_scales_gradient))
      .jvp(int4_product_jvp)
      .batch(int4_product_batch)
      .flops([](const TensorSpec& a, const TensorSpec& b) { return 2 * a.numel() * b.shape[0]; });
}

}  // namespace strata
