#include <strata/core/allocator.h>
#include <strata/kernels/convolution.h>
#include <strata/kernels/pointwise.h>
#include <strata/kernels/reductions.h>

#include "kernels/numeric_helpers.h"

namespace strata {
namespace {

struct LargeConvolution {
  Shape image;
  Shape filters;
  Shape stride;
  Shape padding;
  Shape dilation = {1};
  int64_t groups = 1;

  [[nodiscard]] Tensor features(const Tensor& x, const Tensor& w, const Tensor& b = {}) const {
    return convolution(x, w, b, stride, padding, dilation, false, {0}, groups);
  }

  /// The features, and the gradients of the image and the weight.
  [[nodiscard]] std::array<Tensor, 3> passes(const Tensor& x, const Tensor& w,
                                             const Tensor& grad) const {
    const auto [of_image, of_weight, of_bias] =
        convolution_backward(grad, x, w, std::nullopt, stride, padding, dilation, false, {0},
                             groups, {true, true, false});
    return {features(x, w), of_image, of_weight};
  }

  /// The same by one shifted view of the image for each element of the kernel, in float64.
  [[nodiscard]] std::array<Tensor, 3> passes_by_shifts(const Tensor& x, const Tensor& w,
                                                       const Tensor& grad) const {
    const int64_t rank = x.dim() - 2;
    const auto at = [](const Shape& values, int64_t d) {
      return values[values.size() == 1 ? 0 : d].guard();
    };
    Shape wide = image;
    for (int64_t d = 0; d < rank; ++d) {
      wide[d + 2] += 2 * at(padding, d);
    }
    const auto inside = [&](Tensor all) {
      for (int64_t d = 0; d < rank; ++d) {
        all = narrow(all, d + 2, at(padding, d), image[d + 2]);
      }
      return all;
    };
    const Tensor padded = zeros(wide, DType::float64);
    copy_(inside(padded), x);
    const Tensor of_padded = zeros_like(padded);
    const Tensor y = zeros(grad.sym_sizes(), DType::float64);
    const Tensor of_weight = zeros(filters, DType::float64);
    const int64_t taps = w[0][0].numel();
    for (int64_t i = 0; i < w.numel(); ++i) {
      const int64_t out = i / taps / w.size(1);
      const int64_t in = (out / (w.size(0) / groups) * w.size(1)) + (i / taps % w.size(1));
      const auto shifted = [&](Tensor all) {
        for (int64_t d = rank - 1, rest = i; d >= 0; rest /= w.size(d + 2), --d) {
          all = slice(all, d + 2, rest % w.size(d + 2) * at(dilation, d), std::nullopt,
                      at(stride, d));
          all = narrow(all, d + 2, 0, y.size(d + 2));
        }
        return select(all, 1, in);
      };
      const auto factor = flatten(w)[i].item<double>();
      add_(select(y, 1, out), shifted(padded), factor);
      add_(shifted(of_padded), select(grad, 1, out), factor);
      copy_(flatten(of_weight)[i], sum(shifted(padded) * select(grad, 1, out)));
    }
    return {y, inside(of_padded), of_weight};
  }
};

// Each is cut into tiles, for the length of its rows, its copies or its columns.
TEST(ConvolutionTiles, JoinUpInEveryPass) {
  const std::vector<LargeConvolution> cases = {
      {{2, 2, 40001}, {3, 2, 5}, {1}, {4}},
      {{1, 4, 130000}, {2, 2, 3}, {3}, {700}, {300}, 2},
      {{1, 1, 5000}, {1, 1, 2}, {1}, {39000}},
      {{1, 1, 610, 590}, {1, 1, 5, 4}, {1}, {2, 5}},
      {{5, 1, 300, 300}, {1, 1, 2, 2}, {1}, {1}},
      {{1, 1, 90, 91, 92}, {1, 1, 3, 2, 3}, {1, 2, 1}, {1, 0, 2}, {1, 1, 2}},
      {{1, 2, 3, 35000}, {2, 2, 2, 3}, {1}, {1}}};
  for (const LargeConvolution& each : cases) {
    const Tensor x = small_integers(each.image);
    const Tensor w = small_integers(each.filters);
    const Tensor grad = small_integers(each.features(x, w).sym_sizes());
    const auto expected = each.passes_by_shifts(x, w, grad);
    for (const DType dtype : {DType::float32, DType::bfloat16, DType::float64}) {
      const bool is_last = x.dim() == 4 && x.size(1) > 1;
      const Tensor input = is_last ? contiguous(x, MemoryFormat::channels_last) : x;
      const auto actual = each.passes(to(input, dtype), to(w, dtype), to(grad, dtype));
      for (size_t i = 0; i < actual.size(); ++i) {
        EXPECT_TRUE(all(actual[i] == to(expected[i], dtype)).item<bool>())
            << fmt::format("pass {} over {} in {}", i, each.image, dtype);
      }
    }
  }
}

TEST(ConvolutionTiles, TakeTheBiasOnce) {
  for (const DType dtype : {DType::float32, DType::float16, DType::int32}) {
    const Tensor x = zeros({2, 1, 40000}, dtype);
    const Tensor w = ones({1, 1, 3}, dtype);
    const Tensor bias = full({1}, 5, dtype);
    EXPECT_TRUE(all(conv1d(x, w, bias) == 5).item<bool>());
    EXPECT_TRUE(all(conv_transpose1d(x, w, bias, {4}, {1}, {2}) == 5).item<bool>());
  }
}

TEST(ConvolutionTiles, KeepWhatIsUnfoldedSmall) {
  const std::vector<LargeConvolution> cases = {{{1, 1, 360, 480}, {1, 1, 11, 11}, {1}, {5}},
                                               {{1, 1, 30'000}, {1, 1, 701}, {1}, {350}},
                                               {{1, 1, 56, 56, 56}, {1, 1, 5, 5, 5}, {1}, {2}}};
  for (const LargeConvolution& each : cases) {
    for (const DType dtype : {DType::float32, DType::float16, DType::float64}) {
      const Tensor x = ones(each.image, dtype);
      const Tensor w = ones(each.filters, dtype);
      reset_peak_memory();
      const size_t before = memory_stats().bytes_in_use;
      (void)with_threads(2, [&] { return each.passes(x, w, x)[0]; });
      EXPECT_LT(memory_stats().peak_bytes_in_use - before, 64 << 20)
          << fmt::format("{} in {}", each.image, dtype);
    }
  }
}

TEST(ConvolutionPrimitives, AreBoundedAndAgeOut) {
  const Tensor w = ones({16, 16, 3});
  const Tensor x = ones({1, 16, 1000});
  size_t most = 0;
  for (int64_t length = 8; length < 608; ++length) {
    (void)conv1d(narrow(x, 2, 0, length), w);
    most = std::max(most, memory_stats().bytes_in_primitives);
  }
  EXPECT_GT(most, 8 << 20);
  EXPECT_LE(most, 64 << 20);
  const Tensor clip = ones({1, 16, 4});
  for (int call = 0; call < 17'000; ++call) {
    (void)conv1d(clip, w);
  }
  EXPECT_LT(memory_stats().bytes_in_primitives, 1 << 20);
}

}  // namespace
}  // namespace strata
