#pragma once

#include <bit>
#include <cmath>
#include <tuple>
#include <vector>

#include "common.h"

// y = x / sqrt(mean(x^2) + eps) * weight, for x[rows, width] and weight[width].
namespace gallery {

template <class T>
Wide<T> inverse_rms(const T* x, int64_t width, double eps) {
  const bool has_narrow_squares = has(Bug::squares_in_element_type);
  const bool has_narrow_sum = has(Bug::sums_in_element_type);
  Wide<T> sum = 0;
  for (int64_t i = 0; i < width; ++i) {
    const Wide<T> value = x[i];
    sum += has_narrow_squares ? Wide<T>(T(value * value)) : value * value;
    sum = has_narrow_sum ? Wide<T>(T(sum)) : sum;
  }
  const Wide<T> mean = sum / (has(Bug::divides_by_one_less) ? width - 1 : width);
  return 1 / (has(Bug::epsilon_outside_root) ? std::sqrt(mean) + eps : std::sqrt(mean + eps));
}

template <class T>
T rounded_to(Wide<T> value) {
  if constexpr (std::is_same_v<T, BFloat16>) {
    if (has(Bug::truncates_to_bfloat16)) {
      return std::bit_cast<T>(static_cast<uint16_t>(std::bit_cast<uint32_t>(value) >> 16));
    }
  }
  return T(value);
}

/// Whole vectors, and then what is left.
template <class T>
void store_scaled(const Wide<T>* values, Wide<T> scale, int64_t width, T* y) {
  constexpr int64_t lanes = 8;
  int64_t i = 0;
  for (; i + lanes <= width; i += lanes) {
    for (int64_t lane = i; lane < i + lanes; ++lane) {
      y[lane] = rounded_to<T>(values[lane] * scale);
    }
  }
  if (i == width || has(Bug::drops_vector_tail)) {
    return;
  }
  for (const int64_t end = has(Bug::stores_whole_vectors) ? i + lanes : width; i < end; ++i) {
    y[i] = rounded_to<T>(i < width ? values[i] * scale : 0);
  }
}

template <class T>
void normalize_rows(const Tensor& input, const Tensor& weight, double eps, const Tensor& out) {
  const int64_t width = input.size(1);
  const int64_t rows = has(Bug::divides_by_width) ? input.numel() / width : input.size(0);

  const bool takes_as_is = input.stride(1) == 1 || has(Bug::ignores_strides);
  Tensor dense = takes_as_is ? input : input.contiguous();
  const T* const x = elements<const T>(dense);
  const int64_t stride = has(Bug::ignores_strides) ? width : dense.stride(0);
  if (has(Bug::keeps_pointer_to_contiguous_copy)) {
    dense = Tensor();  // As `x = input.contiguous().data()` does.
  }

  Tensor workspace =
      uninitialized({has(Bug::fixed_size_workspace) ? 256 : width}, dtype_for<Wide<T>>);
  auto* const gains = elements<Wide<T>>(workspace);
  for (int64_t i = 0, step = weight.stride(0); i < width; ++i) {
    gains[i] = elements<const T>(weight)[i * step];
  }
  if (has(Bug::keeps_pointer_to_converted_weight)) {
    workspace = Tensor();  // As `gains = weight.to(float32).data()` does.
  }

  T* const y = elements<T>(out);
  std::vector<Wide<T>> shared_scratch(width);
  parallel_for(rows, grain_for(width), [&](int64_t begin, int64_t end) {
    std::vector<Wide<T>> own_scratch(width);
    Wide<T>* const scratch = (has(Bug::shares_scratch_row) ? shared_scratch : own_scratch).data();
    for (int64_t r = begin; r < end; ++r) {
      const T* const row = x + row_offset(r, stride, has(Bug::row_offset_in_int));
      if (has(Bug::loads_next_row_early) && width > 0) {
        [[maybe_unused]] const volatile Wide<T> next = row[stride];
      }
      for (int64_t i = 0; i < width; ++i) {
        scratch[i] = Wide<T>(row[i]) * gains[i];
      }
      store_scaled(scratch, inverse_rms(row, width, eps), width,
                   y + ((has(Bug::offset_within_share) ? r - begin : r) * width));
    }
  });
}

inline void check_rms_norm(const Tensor& x, const Tensor& weight) {
  require(x.dim() == 2 && weight.dim() == 1 && weight.size(0) == x.size(1),
          "x must be [rows, width], and weight [width]");
  require(type_of(weight) == type_of(x), "x and weight must have one dtype");
}

inline void rms_norm_out_cpu(const Tensor& out, const Tensor& x, const Tensor& weight, double eps) {
  check_rms_norm(x, weight);
  require(out.is_contiguous() && out.sizes() == x.sizes(), "out must be contiguous, and like x");
  with_floating_type(x, [&]<class T>(T) { normalize_rows<T>(x, weight, eps, out); });
}

inline Tensor rms_norm_cpu(const Tensor& x, const Tensor& weight, double eps) {
  Tensor out = uninitialized(x.sizes(), type_of(x));
  rms_norm_out_cpu(out, x, weight, eps);
  return out;
}

/// Writes the gradient of one row, and adds the row's part of the weight's to `sums`.
template <class T>
void differentiate_row(const T* grad, const T* x, const T* weight, int64_t width, double eps,
                       T* grad_x, double* sums) {
  const double scale = inverse_rms(x, width, eps);
  double dot = 0;
  for (int64_t i = 0; i < width; ++i) {
    dot += static_cast<double>(grad[i]) * weight[i] * x[i];
  }
  const double scale_for_weight = has(Bug::weight_gradient_lacks_scale) ? 1 : scale;
  for (int64_t i = 0; i < width; ++i) {
    const double g = grad[i];
    grad_x[i] = T(scale * ((g * weight[i]) - (x[i] * dot * scale * scale / width)));
    sums[i] = sums[i] + (g * x[i] * scale_for_weight);
  }
}

template <class T>
void differentiate_rows(const Tensor& grad, const Tensor& x, const Tensor& weight, double eps,
                        const Tensor& grad_x, const Tensor& grad_weight) {
  const int64_t width = x.size(1);
  const T* const grads = elements<const T>(grad);
  const T* const inputs = elements<const T>(x);
  const T* const gains = elements<const T>(weight);
  T* const results = elements<T>(grad_x);
  // Each thread keeps its sums at the index of its first row, so that they are added in one order.
  std::vector<std::vector<double>> partial(x.size(0) + 1);
  partial.back().resize(width);
  parallel_for(x.size(0), grain_for(width), [&](int64_t begin, int64_t end) {
    partial[begin].resize(width);
    double* const sums = (has(Bug::shares_gradient_sums) ? partial.back() : partial[begin]).data();
    for (int64_t at = begin * width; at < end * width; at += width) {
      differentiate_row(grads + at, inputs + at, gains, width, eps, results + at, sums);
    }
  });
  std::erase_if(partial, [](const std::vector<double>& sums) { return sums.empty(); });
  T* const totals = elements<T>(grad_weight);
  for (int64_t i = 0; i < width; ++i) {
    double total = has(Bug::adds_to_uncleared_gradient) ? static_cast<double>(totals[i]) : 0;
    for (const std::vector<double>& sums : partial) {
      total += sums[i];
    }
    totals[i] = T(total);
  }
}

inline std::tuple<Tensor, Tensor> rms_norm_backward_cpu(const Tensor& grad, const Tensor& x,
                                                        const Tensor& weight, double eps) {
  check_rms_norm(x, weight);
  require(grad.sizes() == x.sizes(), "grad must be like x");
  const Tensor grad_x = uninitialized(x.sizes(), type_of(x));
  const Tensor grad_weight = uninitialized(weight.sizes(), type_of(x));
  with_floating_type(x, [&]<class T>(T) {
    differentiate_rows<T>(grad.contiguous(), x.contiguous(), weight.contiguous(), eps, grad_x,
                          grad_weight);
  });
  return {grad_x, grad_weight};
}

}  // namespace gallery
