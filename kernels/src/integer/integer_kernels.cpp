#include <strata/dispatch/library.h>
#include <strata/kernels/views.h>

#include "integer/integer_products.h"
#include "support/elementwise.h"
#include "support/staging.h"

namespace strata::cpu {
namespace {

/// With fewer rows, oneDNN spends more on packing the weights than VNNI saves.
constexpr int64_t fewest_rows_for_vnni = 8;
/// Its set-up takes as long as this many multiplications.
constexpr int64_t least_work_for_vnni = 1 << 18;

bool has_adjacent_bytes(const Tensor& x) { return x.stride(1) == 1 && x.stride(0) >= x.size(1); }

/// `x` if the elements of each row are adjacent, and otherwise a copy in which they are.
Tensor with_adjacent_bytes(const Tensor& x) {
  if (has_adjacent_bytes(x)) {
    return x;
  }
  Tensor copy = Tensor::allocate({x.sym_sizes(), x.dtype()});
  copy_elements(copy, x);
  return copy;
}

void int_mm_cpu(const Tensor& self, const Tensor& mat2, Tensor& out) {
  if (self.numel() == 0 || mat2.numel() == 0) {
    fill_elements(out, 0);
    return;
  }
  // The loop of our own would have to transpose such weights first.
  const bool has_rows = mat2.size(1) > 1 && has_adjacent_bytes(mat2);
  const bool uses_onednn = (has_rows || self.size(0) >= fewest_rows_for_vnni) &&
                           mat2.numel() >= least_work_for_vnni / self.size(0) &&
                           has_exact_onednn_bytes();
  const bool transposes = !(uses_onednn && has_rows);
  const Tensor a = with_adjacent_bytes(self);
  const Tensor b = with_adjacent_bytes(transposes ? t(mat2) : mat2);
  (uses_onednn ? multiply_bytes_on_onednn
               : multiply_bytes)({.m = out.size(0),
                                  .n = out.size(1),
                                  .k = self.size(1),
                                  .is_a_signed = self.dtype() == DType::int8,
                                  .a = a.borrowed_raw_data(),
                                  .a_stride = a.stride(0),
                                  .b = b.borrowed_data<int8_t>(),
                                  .b_stride = b.stride(0),
                                  .has_b_columns = transposes,
                                  .c = out.borrowed_data<int32_t>()});
}

void int4_product_cpu(const Tensor& self, const Tensor& mat2, int64_t group_size,
                      const Tensor& scales_and_zeros, Tensor& out) {
  if (self.numel() == 0 || mat2.numel() == 0) {
    fill_elements(out, 0);
    return;
  }
  const Tensor a = staged_contiguous<float>(self);
  const Tensor packed = contiguous(mat2);
  const Tensor scales = contiguous(scales_and_zeros);
  fill_staged<float>(out, [&](const Tensor& stage) {
    multiply_int4({.m = out.size(0),
                   .n = out.size(1),
                   .k = self.size(1),
                   .group_size = group_size,
                   .a = a.borrowed_data<float>(),
                   .packed = packed.borrowed_data<uint8_t>(),
                   .blocks = detail::Int4Blocks(int4_layout()),
                   .scales = scales.borrowed_raw_data(),
                   .scales_dtype = scales.dtype(),
                   .c = stage.borrowed_data<float>()});
  });
}

}  // namespace

void register_integer_product_kernels(Library& lib) {
  lib.extend("_int_mm").kernel(Key::cpu, int_mm_cpu);
  lib.extend("_weight_int4pack_mm_for_cpu").kernel(Key::cpu, int4_product_cpu);
}

}  // namespace strata::cpu
