// A PyTorch extension that knows nothing of Strata. Its kernel has a bug, which
// docs/pytorch_extensions.md goes on to find.
#include <ATen/Parallel.h>
#include <ATen/ops/empty.h>
#include <torch/library.h>

#include <cmath>

namespace {

constexpr int64_t lanes = 8;

at::Tensor rms_norm_meta(const at::Tensor& x, const at::Tensor& weight, double /*eps*/) {
  TORCH_CHECK(x.dim() == 2 && weight.dim() == 1 && weight.size(0) == x.size(1),
              "x must be [rows, width], and weight [width]");
  TORCH_CHECK(x.scalar_type() == at::kFloat && weight.scalar_type() == at::kFloat,
              "only float32 is supported");
  return at::empty(x.sizes(), x.options());
}

at::Tensor rms_norm_cpu(const at::Tensor& x, const at::Tensor& weight, double eps) {
  const at::Tensor out = rms_norm_meta(x, weight, eps);
  const at::Tensor dense_x = x.contiguous();
  const at::Tensor dense_weight = weight.contiguous();
  const auto* const scales = dense_weight.const_data_ptr<float>();
  const int64_t width = x.size(1);
  at::parallel_for(0, x.size(0), 1, [&](int64_t begin, int64_t end) {
    for (int64_t row = begin; row < end; ++row) {
      const float* const from = dense_x.const_data_ptr<float>() + (row * width);
      float* const to = out.mutable_data_ptr<float>() + (row * width);
      double squares = 0;
      for (int64_t i = 0; i < width; ++i) {
        squares += from[i] * from[i];
      }
      const auto scale = static_cast<float>(1 / std::sqrt((squares / width) + eps));
      for (int64_t i = 0; i + lanes <= width; i += lanes) {
        for (int64_t lane = i; lane < i + lanes; ++lane) {
          to[lane] = from[lane] * scale * scales[lane];
        }
      }
    }
  });
  return out;
}

}  // namespace

TORCH_LIBRARY(norms, m) {
  m.def("rms_norm(Tensor x, Tensor weight, float eps) -> Tensor");
  m.impl("rms_norm", at::kCPU, rms_norm_cpu);
  m.impl("rms_norm", at::kMeta, rms_norm_meta);
}
