#pragma once

#include <strata/core/tensor.h>

#include <cstdint>
#include <optional>

#pragma GCC visibility push(default)

// ATen's products of 8-bit and 4-bit matrices. The operands may have any strides.
namespace strata {

/// int8 or uint8 [m, k] times int8 [k, n] gives int32 [m, n], exactly. Sums wrap, which none does
/// for a k of up to 65,536.
[[nodiscard]] Tensor int_mm(const Tensor& self, const Tensor& mat2);

/// `mm(self * scale_a, mat2 * scale_b) + bias` for float8 matrices, worked out in float32. A scale
/// is one float32, or one for each row of `self`, or for each column of `mat2`. The result has the
/// dtype of `self` by default. If `out_dtype` names a float8 dtype, it is first divided by any
/// `scale_result`.
[[nodiscard]] Tensor scaled_mm(const Tensor& self, const Tensor& mat2, const Tensor& scale_a,
                               const Tensor& scale_b, const Tensor& bias = {},
                               const Tensor& scale_result = {},
                               std::optional<DType> out_dtype = std::nullopt);

/// The orders in which PyTorch packs 4-bit codes. It goes by the processor that it runs on, and a
/// packed tensor does not say which that was.
enum class Int4Layout : uint8_t { portable, avx2, avx512 };

/// The layout that the two operators below use. At first it is the one that PyTorch would use here:
/// what ATEN_CPU_CAPABILITY names (`default`, `avx2` or `avx512`), or else the processor's.
[[nodiscard]] Int4Layout int4_layout();
/// For the whole process. Every layout works on every processor.
void set_int4_layout(Int4Layout layout);

/// Packs int32 [n, k] codes from 0 to 15 into uint8 [n, k / 2]. n is a multiple of 16, and k is
/// even. `inner_k_tiles` has no effect.
[[nodiscard]] Tensor convert_weight_to_int4pack_for_cpu(const Tensor& self,
                                                        int64_t inner_k_tiles = 1);

/// `linear(self, weight)` for `self` of [m, k], where `mat2` holds the packed codes of the [n, k]
/// weight. A code stands for `(code - 8) * scale + zero`. Each `group_size` codes of a row share a
/// scale and a zero, in `scales_and_zeros` of [k / group_size, n, 2]. That has the dtype of `self`,
/// which is float32 or a half type, and both have gradients. `group_size` is 32, 64, 128 or 256.
[[nodiscard]] Tensor weight_int4pack_mm_for_cpu(const Tensor& self, const Tensor& mat2,
                                                int64_t group_size, const Tensor& scales_and_zeros);

}  // namespace strata

#pragma GCC visibility pop
