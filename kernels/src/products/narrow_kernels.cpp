#include "products/narrow_kernels.h"

#include <strata/kernels/detail/packed_layer.h>
#include <strata/kernels/matmul.h>
#include <strata/kernels/narrow.h>
#include <strata/kernels/parallel.h>
#include <strata/kernels/views.h>

#include "layers/row_loops.h"
#include "products/gemm.h"
#include "support/geometry.h"
#include "support/scratch_vector.h"
#include "support/staging.h"

namespace strata::cpu {
namespace {

/// `out = x @ weights^T`
void multiply_by_rows(const Tensor& x, const Tensor& codes, const Tensor& scales, bool exact,
                      const Tensor& out) {
  const detail::Epilogue none;
  const detail::TaskPtr task = detail::make_layer(
      {.packing = exact ? detail::Packing::rows : detail::Packing::rows_by_int16,
       .image_sizes = x.sizes(),
       .image_strides = {x.size(1), 1},
       .result_sizes = out.sizes(),
       .weight_sizes = {out.size(1), x.size(1)},
       .weight_strides = {},
       .row_strides = {out.size(1), 0, codes.size(1), scales.defined() ? scales.size(1) : 0},
       .weight_dtype = codes.dtype()},
      none);
  const std::array operands = {out.borrowed_raw_data(), x.borrowed_raw_data(),
                               codes.borrowed_raw_data(),
                               scales.defined() ? scales.borrowed_raw_data() : nullptr};
  const Storage scratch = Storage::allocate(static_cast<int64_t>(task->scratch_bytes()));
  task->run(operands.data(), scratch.borrowed_data());
}

/// For contiguous parts, whose dtypes are those of their format.
WeightRows rows_of(const Tensor& codes, const Tensor& scales, int64_t columns) {
  return {codes.dtype(),
          columns,
          codes.size(1) * element_size(codes.dtype()),
          scales.defined() ? scales.size(1) * element_size(scales.dtype()) : 0,
          codes.borrowed_raw_data(),
          scales.defined() ? scales.borrowed_raw_data() : nullptr};
}

/// `out = x @ weights`. Each thread widens a few rows of its own columns at a time.
void multiply_by_columns(const Tensor& x, const Tensor& codes, const Tensor& scales,
                         const Tensor& out) {
  const int64_t rows = x.size(0);
  const int64_t terms = x.size(1);
  const int64_t columns = out.size(1);
  const WeightRows weights = rows_of(codes, scales, columns);
  const float* const inputs = x.borrowed_data<float>();
  auto* const results = out.borrowed_data<float>();
  constexpr int64_t unit = 64;
  constexpr int64_t widest = 256;
  const int64_t depth = rows <= 6 ? 16 : 256;
  const int64_t grain = divide_up(1 << 18, unit * terms * std::min<int64_t>(rows, 1 << 18));
  parallel_for(divide_up(columns, unit), grain, [&](int64_t begin, int64_t end) {
    ScratchVector<float> wide(depth * widest);
    ScratchVector<float> sums(rows * widest);
    const int64_t last = std::min(columns, end * unit);
    for (int64_t column = begin * unit; column < last; column += widest) {
      const int64_t count = std::min(widest, last - column);
      for (int64_t term = 0; term < terms; term += depth) {
        const int64_t some = std::min(depth, terms - term);
        for (int64_t r = 0; r < some; ++r) {
          row_loops().widen(weights, term + r, column, count, wide.data() + (r * widest));
        }
        gemm(Gemm<float>{.m = rows,
                         .n = count,
                         .k = some,
                         .a = {inputs + term, terms, 1},
                         .b = {wide.data(), widest, 1},
                         .addend = {term > 0 ? sums.data() : nullptr, count, 1},
                         .alpha = 1,
                         .beta = 1,
                         .c = sums.data()});
      }
      for (int64_t r = 0; r < rows; ++r) {
        std::copy_n(sums.data() + (r * count), count, results + (r * columns) + column);
      }
    }
  });
}

void narrow_mm_cpu(const Tensor& self, const Tensor& codes, const Tensor& scales, int64_t columns,
                   bool transposed, bool exact, Tensor& out) {
  if (out.numel() == 0 || self.numel() == 0) {
    zero_(out);
    return;
  }
  const DType scale_dtype = scales.defined() ? scales.dtype() : codes.dtype();
  const bool has_loops = self.dtype() != DType::float64 &&
                         (scale_dtype == DType::bfloat16 ||
                          (codes.dtype() == DType::int8 && scale_dtype != DType::float64));
  // oneDNN has the processor's bfloat16 instructions, which pay from a few rows on.
  if (!has_loops || (self.dtype() == codes.dtype() && self.size(0) > 4)) {
    const bool are_alike = self.dtype() == codes.dtype();
    const DType dtype = accumulation_dtype(self.dtype());
    const Tensor matrix = are_alike ? codes : narrow_matrix({codes, scales, columns}, dtype);
    copy_(out, mm(are_alike ? self : to(self, dtype), transposed ? t(matrix) : matrix));
    return;
  }
  const Tensor x = staged_contiguous<float>(self);
  const Tensor dense_codes = contiguous(codes);
  const Tensor dense_scales = codes.dtype() == DType::int8 ? staged_contiguous<float>(scales)
                              : scales.defined()           ? contiguous(scales)
                                                           : scales;
  fill_staged<float>(out, [&](const Tensor& stage) {
    transposed ? multiply_by_rows(x, dense_codes, dense_scales, exact, stage)
               : multiply_by_columns(x, dense_codes, dense_scales, stage);
  });
}

/// The decomposition takes many passes to unpack int4.
Values narrow_matrix_cpu(const Op& op, Arguments args) {
  const auto& codes = args[0].as<Tensor>();
  const Tensor scales = args[1].as<Tensor>();
  const auto columns = args[2].as<int64_t>();
  if (codes.dtype() != DType::uint8 || codes.dim() != 2 || !scales.defined() ||
      scales.dtype() != DType::bfloat16 || args[3].as<DType>() != DType::float32 || columns <= 0 ||
      columns % int4_group != 0 || codes.size(1) != columns / 2 ||
      scales.sizes() != Dims{codes.size(0), columns / int4_group} || !codes.is_contiguous() ||
      !scales.is_contiguous()) {
    return op.decompose(args);
  }
  const WeightRows weights = rows_of(codes, scales, columns);
  Tensor matrix = Tensor::allocate({{codes.size(0), columns}, DType::float32});
  auto* const data = matrix.borrowed_data<float>();
  parallel_for(codes.size(0), divide_up(1 << 16, columns), [&](int64_t begin, int64_t end) {
    for (int64_t row = begin; row < end; ++row) {
      row_loops().widen(weights, row, 0, columns, data + (row * columns));
    }
  });
  return {std::move(matrix)};
}

}  // namespace

void register_narrow_kernels(Library& lib) {
  lib.extend("strata::narrow_mm").kernel(Key::cpu, narrow_mm_cpu);
  lib.extend("strata::narrow_matrix").kernel(Key::cpu, narrow_matrix_cpu);
}

}  // namespace strata::cpu
