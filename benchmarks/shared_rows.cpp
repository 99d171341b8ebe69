// Compiled once for Strata and once for libtorch, so that the two cannot do different work. Inputs
// are standard normal, and each step allocates its result.
#include <cmath>
#include <cstdint>
#include <vector>

#include "library.h"
#include "row.h"

namespace bench {
namespace {

using lib::Tensor;

/// The sizes of a vector or a matrix.
using Sizes = std::vector<int64_t>;

/// Prepares `work(a)`.
template <class Work>
auto on_one(const Sizes& sizes, Work work) {
  return [=] { return [work, a = lib::randn(sizes)] { return work(a); }; };
}

/// Prepares `work(a, b)`.
template <class Work>
auto on_two(const Sizes& sizes, Work work, DType dtype = float32) {
  return [=] {
    return [work, a = lib::randn(sizes).to(dtype), b = lib::randn(sizes).to(dtype)] {
      return work(a, b);
    };
  };
}

constexpr auto plus = [](const Tensor& a, const Tensor& b) { return a + b; };
constexpr auto product = [](const Tensor& a, const Tensor& b) { return mm(a, b); };
constexpr auto total = [](const Tensor& a) { return a.sum(); };

/// Prepares a 3 by 3 convolution that keeps the sizes of its images.
auto convolving(bool is_channels_last) {
  return [=] {
    const auto make = [&](const Sizes& sizes) {
      return is_channels_last ? lib::randn(sizes).contiguous(channels_last) : lib::randn(sizes);
    };
    return [images = make({8, 64, 56, 56}), filters = make({64, 64, 3, 3})] {
      return conv2d(images, filters, {}, {1, 1}, {1, 1});
    };
  };
}

void add_small_rows() {
  small.row("empty_8", [] { return [] { return lib::empty({8}); }; });
  small.row("add_8", on_two({8}, plus));
  small.row("add_inplace_8", on_two({8}, [](const Tensor& a, const Tensor& b) { a.add_(b); }));
  small.row("mul_scalar_8", on_one({8}, [](const Tensor& a) { return a * 2.0; }));
  small.row("view_4x4", on_one({4, 4}, [](const Tensor& a) { return a.view({16}); }));
  small.row("sum_8", on_one({8}, total));
  small.row("mm_4", on_two({4, 4}, product));
  small.row("mm_32", on_two({32, 32}, product));
  small.row("add_8_grad", [] {
    return [w = lib::randn({8}).requires_grad_(), b = lib::randn({8})] { return w + b; };
  });
  small.row("chain100_fwd_bwd", [] {
    return [start = lib::randn({8}).requires_grad_(), b = lib::randn({8})] {
      Tensor x = start;
      for (int i = 0; i < 50; ++i) {
        x = tanh(x * b);
      }
      x.sum().backward();
    };
  });
}

void add_small_mixed_rows() {
  small_mixed.row("add_8_int64", on_two({8}, plus, int64));
  small_mixed.row("compare_8", on_two({8}, [](const Tensor& a, const Tensor& b) { return a > b; }));
  small_mixed.row("add_8_bf16", on_two({8}, plus, bfloat16));
  small_mixed.row("add_column_4x4", [] {
    return [a = lib::randn({4, 4}), column = lib::randn({4, 1})] { return a + column; };
  });
  small_mixed.row("add_transposed_4x4", [] {
    const Tensor a = lib::randn({4, 4});
    return [a, transposed = a.t()] { return a + transposed; };
  });
}

void add_large_rows() {
  const Sizes million = {1024, 1024};
  large.row("add_1M", on_two(million, plus));
  large.row("add_16M", on_one({4096, 4096}, [](const Tensor& a) { return a + a; }));
  large.row("add_bcast_1M", [] {
    return [a = lib::randn({1024, 1024}), row = lib::randn({1024})] { return a + row; };
  });
  large.row("exp_1M", on_one(million, [](const Tensor& a) { return exp(a); }));
  large.row("tanh_1M", on_one(million, [](const Tensor& a) { return tanh(a); }));
  large.row("gelu_1M", on_one(million, [](const Tensor& a) { return gelu(a); }));
  large.row("sum_1M", on_one(million, total));
  large.row("sum_dim0_1M", on_one(million, [](const Tensor& a) { return a.sum(0); }));
  large.row("argmax_dim1_1M", on_one(million, [](const Tensor& a) { return a.argmax(1); }));
  large.row("softmax_1M", on_one(million, [](const Tensor& a) { return softmax(a, 1); }));
  large.row("layer_norm_1M", [] {
    return [a = lib::randn({1024, 1024}), weight = lib::randn({1024}), bias = lib::randn({1024})] {
      return layer_norm(a, {1024}, weight, bias);
    };
  });
  large.row("transpose_copy_1M",
            on_one(million, [](const Tensor& a) { return a.t().contiguous(); }));
  large.row("sort_dim1_1M", on_one(million, [](const Tensor& a) { return sort(a, 1); }));
  large.row("randn_1M", [] { return [] { return lib::randn({1024, 1024}); }; });
  large.row("mm_256", on_two({256, 256}, product));
  large.row("mm_1024", on_two(million, product));
  large.row("mm_1024_bf16", on_two(million, product, bfloat16));
  large.row("mm_1024_f64", on_two(million, product, float64));
  large.row("sdpa_causal", on_one({4, 8, 256, 64}, [](const Tensor& a) {
              return scaled_dot_product_attention(a, a, a, {}, 0.0, true);
            }));
  large.row("conv3x3_nchw", convolving(false));
  large.row("conv3x3_nhwc", convolving(true));
}

/// Linear layers with ReLU between them, trained on one batch with cross-entropy and Adam.
class MlpStep {
 public:
  MlpStep(const Sizes& widths, int64_t batch)
      : parameters_(make_parameters(widths)),
        optimizer_(parameters_),
        inputs_(lib::randn({batch, widths.front()})),
        labels_(lib::randint(widths.back(), {batch})) {}

  void operator()() {
    optimizer_.zero_grad();
    Tensor x = inputs_;
    for (size_t i = 0; i < parameters_.size(); i += 2) {
      x = linear(i == 0 ? x : relu(x), parameters_[i], parameters_[i + 1]);
    }
    cross_entropy_loss(x, labels_).backward();
    optimizer_.step();
  }

 private:
  /// Each layer's weight, then its bias.
  static std::vector<Tensor> make_parameters(const Sizes& widths) {
    std::vector<Tensor> parameters;
    for (size_t i = 1; i < widths.size(); ++i) {
      const double scale = 1 / std::sqrt(static_cast<double>(widths[i - 1]));
      parameters.push_back((lib::randn({widths[i], widths[i - 1]}) * scale).requires_grad_());
      parameters.push_back(lib::zeros({widths[i]}).requires_grad_());
    }
    return parameters;
  }

  std::vector<Tensor> parameters_;
  Adam optimizer_;
  Tensor inputs_;
  Tensor labels_;
};

}  // namespace

void add_shared_rows() {
  add_small_rows();
  add_small_mixed_rows();
  add_large_rows();
  training.row("mlp_small_step", [] { return MlpStep({16, 64, 64, 10}, 32); });
  training.row("mlp_784_step", [] { return MlpStep({784, 256, 256, 10}, 128); });
}

}  // namespace bench
