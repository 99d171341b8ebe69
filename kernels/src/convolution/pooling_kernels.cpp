#include "convolution/pooling.h"
#include "register.h"

namespace strata::cpu {
namespace {

template <int64_t Rank>
void max_pool_cpu(const Tensor& self, const Dims& kernel_size, const Dims& stride,
                  const Dims& padding, const Dims& dilation, bool /*ceil_mode*/, Tensor& out,
                  Tensor& indices) {
  const SlidingWindow window = pooling_window(Rank, kernel_size, stride, padding, dilation);
  max_pool({Rank, windows_of(window, self.sym_sizes(), out.sym_sizes())}, self, out, indices);
}

template <int64_t Rank>
void max_pool_backward_cpu(const Tensor& grad_output, const Tensor& /*self*/,
                           const Dims& /*kernel_size*/, const Dims& /*stride*/,
                           const Dims& /*padding*/, const Dims& /*dilation*/, bool /*ceil_mode*/,
                           const Tensor& indices, Tensor& out) {
  max_pool_backward(Rank, grad_output, indices, out);
}

Pooling averaging(const SlidingWindow& window, const Tensor& images, const Tensor& means,
                  bool count_include_pad, std::optional<int64_t> divisor_override) {
  return {.rank = window.rank(),
          .windows = windows_of(window, images.sym_sizes(), means.sym_sizes()),
          .counts_padding = count_include_pad,
          .divisor = divisor_override};
}

template <int64_t Rank>
void average_pool_cpu(const Tensor& self, const Dims& kernel_size, const Dims& stride,
                      const Dims& padding, bool /*ceil_mode*/, bool count_include_pad,
                      std::optional<int64_t> divisor_override, Tensor& out) {
  const SlidingWindow window = pooling_window(Rank, kernel_size, stride, padding);
  average_pool(averaging(window, self, out, count_include_pad, divisor_override), self, out);
}

template <int64_t Rank>
void average_pool_backward_cpu(const Tensor& grad_output, const Tensor& /*self*/,
                               const Dims& kernel_size, const Dims& stride, const Dims& padding,
                               bool /*ceil_mode*/, bool count_include_pad,
                               std::optional<int64_t> divisor_override, Tensor& out) {
  const SlidingWindow window = pooling_window(Rank, kernel_size, stride, padding);
  average_pool_backward(averaging(window, out, grad_output, count_include_pad, divisor_override),
                        grad_output, out);
}

Pooling adapting(int64_t rank, const Tensor& images, const Tensor& means) {
  return {.rank = rank,
          .windows =
              windows_of(pooling_window(rank, {1}, {}, {0}), images.sym_sizes(), means.sym_sizes()),
          .is_adaptive = true};
}

template <int64_t Rank>
void adaptive_pool_cpu(const Tensor& self, const Shape& /*output_size*/, Tensor& out) {
  average_pool(adapting(Rank, self, out), self, out);
}

template <int64_t Rank>
void adaptive_pool_backward_cpu(const Tensor& grad_output, const Tensor& /*self*/, Tensor& out) {
  average_pool_backward(adapting(Rank, out, grad_output), grad_output, out);
}

template <int64_t Rank>
void register_pools(Library& lib) {
  const auto extend = [&](fmt::string_view name) {
    return lib.extend(fmt::format(fmt::runtime(name), Rank));
  };
  extend("max_pool{}d_with_indices").kernel(Key::cpu, max_pool_cpu<Rank>);
  extend("max_pool{}d_with_indices_backward").kernel(Key::cpu, max_pool_backward_cpu<Rank>);
  extend("avg_pool{}d").kernel(Key::cpu, average_pool_cpu<Rank>);
  extend("avg_pool{}d_backward").kernel(Key::cpu, average_pool_backward_cpu<Rank>);
  extend("_adaptive_avg_pool{}d").kernel(Key::cpu, adaptive_pool_cpu<Rank>);
  extend("_adaptive_avg_pool{}d_backward").kernel(Key::cpu, adaptive_pool_backward_cpu<Rank>);
}

}  // namespace

void register_pooling_kernels(Library& lib) {
  register_pools<2>(lib);
  register_pools<3>(lib);
}

}  // namespace strata::cpu
