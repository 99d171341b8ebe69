#include "optimizers/optimizer_steps.h"

#include <strata/core/detail/stack.h>
#include <strata/kernels/parallel.h>

#include <cmath>

#include "support/elementwise.h"
#include "support/transfer.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "optimizers/optimizer_steps.cpp"
#include "simd/simd.h"
// Compiled for each target.
#include "simd/vector-inl.h"

// The loops take an array for each operand, or null, of whole vectors of float or double.
HWY_BEFORE_NAMESPACE();
namespace strata::HWY_NAMESPACE {
namespace {

template <class T>
void sgd_loop(T* const* arrays, int64_t count, const detail::SgdStep& step) {
  const hn::ScalableTag<T> d;
  T* const self = arrays[0];
  const T* const grad = arrays[1];
  T* const buffer = arrays[2];
  const auto sign = hn::Set(d, step.maximize ? -1 : 1);
  const auto lr = vec::splat(sign, step.lr);
  const auto momentum = vec::splat(sign, step.momentum);
  const auto share = vec::splat(sign, 1 - step.dampening);
  const auto decay = vec::splat(sign, step.weight_decay);
  const bool decays = step.weight_decay != 0;
  const bool nesterov = step.nesterov;
  for (int64_t i = 0; i < count; i += vec::lanes<decltype(d)>) {
    const auto x = hn::LoadU(d, self + i);
    auto g = hn::LoadU(d, grad + i) * sign;
    if (decays) {
      g = hn::MulAdd(decay, x, g);
    }
    if (buffer != nullptr) {
      const auto velocity = hn::MulAdd(share, g, hn::LoadU(d, buffer + i) * momentum);
      hn::StoreU(velocity, d, buffer + i);
      g = nesterov ? hn::MulAdd(momentum, velocity, g) : velocity;
    }
    hn::StoreU(hn::NegMulAdd(lr, g, x), d, self + i);
  }
}

template <class T>
void adam_loop(T* const* arrays, int64_t count, const detail::AdamStep& step) {
  const hn::ScalableTag<T> d;
  T* const self = arrays[0];
  const T* const grad = arrays[1];
  T* const means = arrays[2];
  T* const squares = arrays[3];
  T* const peaks = arrays[4];
  const auto sign = hn::Set(d, step.maximize ? -1 : 1);
  // Both averages start at zero, and these two factors undo that bias.
  const auto rate = vec::splat(sign, step.lr / (1 - std::pow(step.beta1, step.number)));
  const auto scale = vec::splat(sign, 1 / std::sqrt(1 - std::pow(step.beta2, step.number)));
  const auto mean_share = vec::splat(sign, 1 - step.beta1);
  const auto square_share = vec::splat(sign, 1 - step.beta2);
  const auto beta2 = vec::splat(sign, step.beta2);
  const auto eps = vec::splat(sign, step.eps);
  const auto shrink = vec::splat(sign, step.decoupled ? 1 - (step.lr * step.weight_decay) : 1);
  const auto decay = vec::splat(sign, step.weight_decay);
  const bool decays_gradient = step.weight_decay != 0 && !step.decoupled;
  for (int64_t i = 0; i < count; i += vec::lanes<decltype(d)>) {
    const auto x = hn::LoadU(d, self + i);
    auto g = hn::LoadU(d, grad + i) * sign;
    if (decays_gradient) {
      g = hn::MulAdd(decay, x, g);
    }
    auto mean = hn::LoadU(d, means + i);
    mean = hn::MulAdd(mean_share, g - mean, mean);
    hn::StoreU(mean, d, means + i);
    auto square = hn::MulAdd(square_share * g, g, hn::LoadU(d, squares + i) * beta2);
    hn::StoreU(square, d, squares + i);
    if (peaks != nullptr) {
      square = vec::maximum(square, hn::LoadU(d, peaks + i));
      hn::StoreU(square, d, peaks + i);
    }
    const auto direction = mean / hn::MulAdd(hn::Sqrt(square), scale, eps);
    hn::StoreU(hn::NegMulAdd(rate, direction, x * shrink), d, self + i);
  }
}

template <class T>
void rmsprop_loop(T* const* arrays, int64_t count, const detail::RmspropStep& step) {
  const hn::ScalableTag<T> d;
  T* const self = arrays[0];
  const T* const grad = arrays[1];
  T* const squares = arrays[2];
  T* const velocities = arrays[3];
  T* const means = arrays[4];
  const auto sign = hn::Set(d, step.maximize ? -1 : 1);
  const auto lr = vec::splat(sign, step.lr);
  const auto alpha = vec::splat(sign, step.alpha);
  const auto share = vec::splat(sign, 1 - step.alpha);
  const auto eps = vec::splat(sign, step.eps);
  const auto decay = vec::splat(sign, step.weight_decay);
  const auto momentum = vec::splat(sign, step.momentum);
  const bool decays = step.weight_decay != 0;
  for (int64_t i = 0; i < count; i += vec::lanes<decltype(d)>) {
    const auto x = hn::LoadU(d, self + i);
    auto g = hn::LoadU(d, grad + i) * sign;
    if (decays) {
      g = hn::MulAdd(decay, x, g);
    }
    auto square = hn::MulAdd(share * g, g, hn::LoadU(d, squares + i) * alpha);
    hn::StoreU(square, d, squares + i);
    if (means != nullptr) {
      auto mean = hn::LoadU(d, means + i);
      mean = hn::MulAdd(share, g - mean, mean);
      hn::StoreU(mean, d, means + i);
      // Rounding can take the variance of a steady gradient below zero.
      square = vec::maximum(hn::NegMulAdd(mean, mean, square), hn::Zero(d));
    }
    auto direction = g / (hn::Sqrt(square) + eps);
    if (velocities != nullptr) {
      direction = hn::MulAdd(momentum, hn::LoadU(d, velocities + i), direction);
      hn::StoreU(direction, d, velocities + i);
    }
    hn::StoreU(hn::NegMulAdd(lr, direction, x), d, self + i);
  }
}

// Highway exports only plain functions.
void sgd_floats(float* const* arrays, int64_t count, const detail::SgdStep& step) {
  sgd_loop(arrays, count, step);
}
void sgd_doubles(double* const* arrays, int64_t count, const detail::SgdStep& step) {
  sgd_loop(arrays, count, step);
}
void adam_floats(float* const* arrays, int64_t count, const detail::AdamStep& step) {
  adam_loop(arrays, count, step);
}
void adam_doubles(double* const* arrays, int64_t count, const detail::AdamStep& step) {
  adam_loop(arrays, count, step);
}
void rmsprop_floats(float* const* arrays, int64_t count, const detail::RmspropStep& step) {
  rmsprop_loop(arrays, count, step);
}
void rmsprop_doubles(double* const* arrays, int64_t count, const detail::RmspropStep& step) {
  rmsprop_loop(arrays, count, step);
}

}  // namespace
}  // namespace strata::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace strata {
namespace {

HWY_EXPORT(sgd_floats);
HWY_EXPORT(sgd_doubles);
HWY_EXPORT(adam_floats);
HWY_EXPORT(adam_doubles);
HWY_EXPORT(rmsprop_floats);
HWY_EXPORT(rmsprop_doubles);

using cpu::StepOperands;

template <class T, class Step>
using Loop = void (*)(T* const* arrays, int64_t count, const Step& step);

constexpr size_t operand_count = std::tuple_size_v<StepOperands>;
constexpr size_t gradient = 1;
/// A whole number of vectors on every target.
constexpr int64_t run_length = 16;
constexpr int64_t block_length = 1024;

/// The operands as dense tensors in one layout that overlap nothing. Most are that already; the
/// others are copied.
StepOperands lined_up(const StepOperands& operands) {
  const TensorSpec& self = operands[0].spec();
  const Shape strides = self.is_dense() ? self.strides : contiguous_strides(self.shape);
  StepOperands flat = operands;
  for (Tensor& x : flat) {
    if (!x.defined()) {
      continue;
    }
    bool is_in_line = std::ranges::count_if(operands, [&](const Tensor& other) {
                        return x.shares_storage(other);
                      }) == 1;
    for (int64_t d = 0; d < self.dim(); ++d) {
      is_in_line = is_in_line && (self.shape[d] == 1 || x.sym_strides()[d] == strides[d]);
    }
    if (!is_in_line) {
      const Tensor copy = Tensor::allocate({self.shape, strides, x.dtype()});
      cpu::copy_elements(copy, x);
      x = copy;
    }
  }
  return flat;
}

/// Runs `loop` on up to a block of elements, by way of a buffer for each operand that is not of
/// type `T` or ends within a vector.
template <class T, class Step>
void run_block(const StepOperands& flat, int64_t begin, int64_t count, Loop<T, Step> loop,
               const Step& step) {
  const int64_t padded = (count + run_length - 1) / run_length * run_length;
  const auto place = [&](size_t i) {
    return flat[i].borrowed_raw_data() + (begin * element_size(flat[i].dtype()));
  };
  const detail::Scratch<std::array<std::array<T, block_length>, operand_count>> room;
  auto& buffers = *room;
  std::array<T*, operand_count> arrays{};
  for (size_t i = 0; i < operand_count; ++i) {
    if (!flat[i].defined()) {
      continue;
    }
    if (flat[i].dtype() == dtype_of<T> && count == padded) {
      arrays[i] = reinterpret_cast<T*>(place(i));
    } else {
      arrays[i] = buffers[i].data();
      cpu::convert(arrays[i], dtype_of<T>, place(i), flat[i].dtype(), count);
      std::fill(arrays[i] + count, arrays[i] + padded, 0);
    }
  }
  loop(arrays.data(), padded, step);
  for (size_t i = 0; i < operand_count; ++i) {
    if (i != gradient && arrays[i] == buffers[i].data()) {
      cpu::convert(place(i), flat[i].dtype(), arrays[i], dtype_of<T>, count);
    }
  }
}

template <class Step>
void run(const StepOperands& operands, const Step& step, Loop<float, Step> on_floats,
         Loop<double, Step> on_doubles) {
  const int64_t count = operands[0].numel();
  if (count == 0) {
    return;
  }
  const StepOperands flat = lined_up(operands);
  const int64_t blocks = (count + block_length - 1) / block_length;
  parallel_for(blocks, cpu::elementwise_grain / block_length, [&](int64_t first, int64_t last) {
    for (int64_t begin = first * block_length; begin < last * block_length; begin += block_length) {
      const int64_t length = std::min(block_length, count - begin);
      if (flat[0].dtype() == DType::float64) {
        run_block(flat, begin, length, on_doubles, step);
      } else {
        run_block(flat, begin, length, on_floats, step);
      }
    }
  });
  for (size_t i = 0; i < operand_count; ++i) {
    if (i != gradient && !flat[i].is_same(operands[i])) {
      cpu::copy_elements(operands[i], flat[i]);
    }
  }
}

}  // namespace

void cpu::take_step(const StepOperands& operands, const detail::SgdStep& step) {
  run(operands, step, HWY_DYNAMIC_DISPATCH(sgd_floats), HWY_DYNAMIC_DISPATCH(sgd_doubles));
}

void cpu::take_step(const StepOperands& operands, const detail::AdamStep& step) {
  run(operands, step, HWY_DYNAMIC_DISPATCH(adam_floats), HWY_DYNAMIC_DISPATCH(adam_doubles));
}

void cpu::take_step(const StepOperands& operands, const detail::RmspropStep& step) {
  run(operands, step, HWY_DYNAMIC_DISPATCH(rmsprop_floats), HWY_DYNAMIC_DISPATCH(rmsprop_doubles));
}

}  // namespace strata
#endif
