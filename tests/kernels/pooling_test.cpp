#include <strata/autograd/autograd.h>
#include <strata/dispatch/library.h>
#include <strata/kernels/pooling.h>
#include <strata/kernels/reductions.h>
#include <strata/modes/trace.h>

#include "kernels/instruction_sets.h"
#include "kernels/numeric_helpers.h"

namespace strata {
namespace {

TEST(MaxPool, TakesTheFirstOfEqualElementsAndKeepsNan) {
  const auto [maxima, indices] =
      max_pool1d_with_indices(tensor({{2.0, 2.0, quiet_nan, 9.0, -infinity, -infinity, 5.0}}), {2});
  EXPECT_THAT(maxima, HasValues({{2.0, quiet_nan, -infinity}}));
  EXPECT_THAT(indices, HasValues({{0, 2, 4}}));
}

TEST(MaxPool, CeilModeKeepsAWindowThatStartsInside) {
  const Tensor x = tensor({{-1, -2, -3, -4, -5}}, DType::int8);
  EXPECT_THAT(max_pool1d(x, {2}, {}, {0}, {1}, true), HasValues({{-1, -3, -5}}));
  EXPECT_THAT(max_pool1d(x, {2}, {}, {1}, {1}, true), HasValues({{-1, -2, -4}}));
}

TEST(MaxPool, AWindowOfPaddingAloneGivesTheLowestValueAndNoGradient) {
  EXPECT_THAT(max_pool1d(tensor({{3}}, DType::int8), {2}, {1}, {1}, {2}), HasValues({{-128}}));
  const Tensor x = tensor({{3.0}}).requires_grad_();
  const Tensor y = max_pool1d(x, {2}, {1}, {1}, {2});
  EXPECT_THAT(y, HasValues({{-infinity}}));
  sum(y).backward();
  EXPECT_THAT(x.grad(), HasValues({{0}}));
}

TEST(MaxPool, BackwardRefusesAnIndexOutsideTheImage) {
  const auto backward = [](int64_t index) {
    return get_op("aten::max_pool2d_with_indices_backward")
        .call({ones({1, 1, 1}), ones({1, 2, 2}), 2, 2, 0, 1, false, full({1, 1, 1}, index)});
  };
  EXPECT_THAT([&] { return backward(4); }, Fails<IndexError>("'indices' holds 4"));
  EXPECT_THAT([&] { return backward(-2); }, Fails<IndexError>("'indices' holds -2"));
}

TEST(AvgPool, CountsThePaddingButNotWhatOverhangsIt) {
  const Tensor x = tensor({{3.0, 6.0, 9.0, 12.0}});
  EXPECT_THAT(avg_pool1d(x, {3}, {2}, {1}, true), HasValues({{3, 9, 6}}));
  EXPECT_THAT(avg_pool1d(x, {3}, {2}, {1}, true, false), HasValues({{4.5, 9.0, 12.0}}));
}

TEST(AvgPool, TruncatesIntegers) {
  EXPECT_THAT(avg_pool1d(tensor({{-1, -2, 3, 4}}), {2}), HasValues({{-1, 3}}));
  EXPECT_EQ(avg_pool2d(full({1, 1, 1}, INT64_MIN), {1}, {}, {0}, false, true, -1).item<int64_t>(),
            INT64_MIN);
}

TEST(AdaptiveAvgPool, OverlapsWindowsThatDoNotDivideEvenly) {
  const Tensor x = tensor({{1.0, 2.0, 6.0}});
  EXPECT_THAT(adaptive_avg_pool1d(x, {1}), HasValues({{3}}));
  EXPECT_THAT(adaptive_avg_pool1d(x, {2}), HasValues({{1.5, 4.0}}));
  EXPECT_THAT(adaptive_avg_pool1d(x, {4}), HasValues({{1.0, 1.5, 4.0, 6.0}}));
}

/// Windows of 3 by 3, with a stride of 2 and padding of 1, and the gradients of their sums.
struct PlainPools {
  explicit PlainPools(const Tensor& x) {
    const int64_t height = x.size(2);
    const int64_t width = x.size(3);
    const std::vector<double> elements = x.to_vector<double>();
    maxima_gradient.resize(elements.size());
    sums_gradient.resize(elements.size());
    for (int64_t plane = 0; plane < x.numel(); plane += height * width) {
      for (int64_t y = 0; y < height; y += 2) {
        for (int64_t z = 0; z < width; z += 2) {
          int64_t best = -1;
          sums.push_back(0);
          for (int64_t i = std::max<int64_t>(y - 1, 0); i < std::min(y + 2, height); ++i) {
            for (int64_t j = std::max<int64_t>(z - 1, 0); j < std::min(z + 2, width); ++j) {
              const int64_t at = plane + (i * width) + j;
              best = best < 0 || elements[at] > elements[best] ? at : best;
              sums.back() += elements[at];
              ++sums_gradient[at];
            }
          }
          maxima.push_back(elements[best]);
          indices.push_back(static_cast<double>(best - plane));
          ++maxima_gradient[best];
        }
      }
    }
  }

  std::vector<double> maxima;
  std::vector<double> indices;
  std::vector<double> sums;
  std::vector<double> maxima_gradient;
  std::vector<double> sums_gradient;
};

void expect_plain_results(const Tensor& x, MemoryFormat layout, const PlainPools& plain) {
  const Tensor input = clone(x, layout).requires_grad_();
  const auto [maxima, indices] = max_pool2d_with_indices(input, {3}, {2}, {1});
  const Tensor sums = avg_pool2d(input, {3}, {2}, {1}, false, true, 1);
  EXPECT_TRUE(maxima.is_contiguous(layout) && sums.is_contiguous(layout));
  EXPECT_EQ(maxima.to_vector<double>(), plain.maxima);
  EXPECT_EQ(indices.to_vector<double>(), plain.indices);
  EXPECT_EQ(sums.to_vector<double>(), plain.sums);
  sum(maxima).backward();
  EXPECT_EQ(input.grad().to_vector<double>(), plain.maxima_gradient);
  input.set_grad({});
  sum(sums).backward();
  EXPECT_EQ(input.grad().to_vector<double>(), plain.sums_gradient);
}

TEST(Pooling, MatchesAPlainLoopInEachLayoutAndKeepsIt) {
  // Too few channels for a vector; vectors and a remainder; and enough to share one sample out.
  for (const Shape& shape : {Shape{2, 3, 5, 6}, Shape{3, 19, 9, 8}, Shape{1, 53, 30, 31}}) {
    const Tensor x = small_integers(shape);
    const PlainPools plain(x);
    on_each_instruction_set([&] {
      for (const DType dtype : {DType::bfloat16, DType::float32, DType::float64}) {
        for (const auto layout : {MemoryFormat::contiguous, MemoryFormat::channels_last}) {
          SCOPED_TRACE(fmt::format("{}{} as {}", dtype, shape, layout));
          (void)with_threads(2,
                             [&] { return expect_plain_results(to(x, dtype), layout, plain), x; });
        }
      }
    });
  }
}

TEST(Pooling, OneSymbolicTraceServesEverySize) {
  const auto f = [](const Tensor& x) {
    return adaptive_avg_pool2d(avg_pool2d(max_pool2d(x, {3}, {2}, {1}, {1}, true), {2}), {2, 3});
  };
  const auto graph = trace({.symbolic = true}, f, randn({4, 2, 9, 8}));
  const Tensor other = randn({1, 3, 16, 21});
  EXPECT_THAT(graph(other), IsClose(f(other)));
}

TEST(Pooling, NamesTheArgumentThatDoesNotFit) {
  const Tensor x = ones({1, 4, 4});
  EXPECT_THAT([&] { return max_pool2d(x, {5}); }, Fails<ShapeError>("is too small"));
  EXPECT_THAT([&] { return max_pool2d(x, {0}); }, Fails<ValueError>("'kernel_size' is [0]"));
  EXPECT_THAT([&] { return max_pool2d(x, {3}, {1}, {2}); }, Fails<ValueError>("at most half"));
  EXPECT_THAT([&] { return max_pool3d(x, {1}); }, Fails<ShapeError>("must have 4 dimensions"));
  EXPECT_THAT([&] { return max_pool1d(x, {1, 1}); }, Fails<ValueError>("must have one value"));
  EXPECT_THAT([&] { return avg_pool2d(x, {2}, {}, {0}, false, true, 0); },
              Fails<ValueError>("'divisor_override'"));
  EXPECT_THAT([&] { return adaptive_avg_pool2d(x, {-1}); },
              Fails<ValueError>("'output_size' is [-1]"));
}

}  // namespace
}  // namespace strata
