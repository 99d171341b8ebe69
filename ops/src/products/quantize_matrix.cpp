#include <strata/kernels/bitwise.h>
#include <strata/kernels/comparison.h>
#include <strata/kernels/copy.h>
#include <strata/kernels/factories.h>
#include <strata/kernels/narrow.h>
#include <strata/kernels/padding.h>
#include <strata/kernels/pointwise.h>
#include <strata/kernels/reductions.h>
#include <strata/kernels/views.h>

#include "products/narrow.h"
#include "support/checks.h"

namespace strata {
namespace {

/// The nearest multiples of `scales`, from `lowest` to `highest`.
Tensor nearest_codes(const Tensor& rows, const Tensor& scales, int lowest, int highest) {
  return to(clamp(round(rows / where(scales == 0, 1, scales)), lowest, highest), DType::int8);
}

NarrowMatrix int8_rows(const Tensor& rows) {
  const Tensor scales = amax(abs(rows), {1}, true) / 127;
  return {nearest_codes(rows, scales, -127, 127), scales};
}

NarrowMatrix int4_rows(const Tensor& rows) {
  const int64_t missing = (codes_per_group - (rows.size(1) % codes_per_group)) % codes_per_group;
  const Tensor groups = unflatten(constant_pad_nd(rows, {0, missing}), 1, {-1, codes_per_group});
  // The element furthest from zero gets the code -8, so that all sixteen are of use.
  const Tensor high = amax(groups, {2}, true);
  const Tensor low = amin(groups, {2}, true);
  const Tensor scales = to(where(high > -low, high, low) / -8, DType::bfloat16);
  const Tensor codes = nearest_codes(groups, to(scales, DType::float32), -8, 7);
  const Tensor nibbles = unflatten(bitwise_and(to(codes, DType::uint8), 15), 2, {2, 2, 8});
  const Tensor bytes = add(select(nibbles, 3, 0), select(nibbles, 3, 1), 16);
  return {flatten(transpose(bytes, 2, 3), 1), squeeze(scales, 2)};
}

}  // namespace

NarrowMatrix quantize_matrix(const Tensor& matrix, WeightFormat format) {
  require_rank({"matrix", matrix.spec()}, 2);
  require_floating(matrix.dtype(), "matrix");
  const int64_t rows = matrix.size(0);
  const int64_t columns = matrix.size(1);
  const int64_t groups = groups_in(columns);
  const auto make = [&](int64_t length, DType dtype) {
    return zeros({rows, length}, {dtype, matrix.device()});
  };
  NarrowMatrix narrow =
      format == WeightFormat::int8
          ? NarrowMatrix{make(columns, DType::int8), make(1, DType::float32), columns}
      : format == WeightFormat::int4
          ? NarrowMatrix{make(groups * codes_per_group / 2, DType::uint8),
                         make(groups, DType::bfloat16), columns}
          : NarrowMatrix{make(columns, DType::bfloat16), {}, columns};
  // A few rows at a time, which stay in the cache.
  const int64_t step = 1 + ((1 << 17) / (columns + 1));
  for (int64_t row = 0; row < rows && columns > 0; row += step) {
    const auto part = [&](const Tensor& x) { return slice(x, 0, row, row + step); };
    const Tensor given = part(detach(matrix));
    const Tensor some =
        to(given, format == WeightFormat::bfloat16 ? DType::bfloat16 : DType::float32);
    if (!all(isfinite(some)).item<bool>() &&
        (format != WeightFormat::bfloat16 || any(isfinite(some) != isfinite(given)).item<bool>())) {
      throw ValueError("the matrix has an element that is not finite, or too large for the format");
    }
    const NarrowMatrix done = format == WeightFormat::int8   ? int8_rows(some)
                              : format == WeightFormat::int4 ? int4_rows(some)
                                                             : NarrowMatrix{some, {}};
    copy_(part(narrow.codes), done.codes);
    if (done.scales.defined()) {
      copy_(part(narrow.scales), done.scales);
    }
  }
  return narrow;
}

}  // namespace strata
