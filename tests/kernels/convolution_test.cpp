#include <strata/autograd/autograd.h>
#include <strata/autograd/transforms.h>
#include <strata/kernels/convolution.h>
#include <strata/kernels/pointwise.h>
#include <strata/kernels/reductions.h>
#include <strata/modes/trace.h>

#include <random>

#include "kernels/numeric_helpers.h"

namespace strata {
namespace {

constexpr auto channels_last = MemoryFormat::channels_last;

TEST(Convolution, SlidesTheKernelWithoutFlippingIt) {
  const Tensor x = tensor({{1.0, 2.0, 3.0, 4.0, 5.0}});
  const Tensor w = tensor({{{1.0, 10.0}}});
  EXPECT_THAT(conv1d(x, w, tensor({0.5})), HasValues({{21.5, 32.5, 43.5, 54.5}}));
  EXPECT_THAT(conv1d(x, w, {}, {2}, {1}), HasValues({{10, 32, 54}}));
  EXPECT_THAT(conv1d(x, w, {}, {1}, {0}, {3}), HasValues({{41, 52}}));
}

TEST(Convolution, SamePaddingPutsTheOddElementLast) {
  const Tensor x = tensor({{{1.0, 2.0}, {3.0, 4.0}}});
  EXPECT_THAT(conv2d(x, ones({1, 1, 2, 3}), {}, {1}, ConvPadding::same),
              HasValues({{{10, 10}, {7, 7}}}));
  EXPECT_THAT(conv2d(x, ones({1, 1, 2, 1}), {}, {1}, ConvPadding::valid), HasValues({{{4, 6}}}));
}

TEST(Convolution, TransposedSpreadsEachElement) {
  EXPECT_THAT(conv_transpose1d(tensor({{1.0, 2.0}}), tensor({{{1.0, 10.0, 100.0}}}), tensor({0.5}),
                               {2}, {0}, {1}),
              HasValues({{1.5, 10.5, 102.5, 20.5, 200.5, 0.5}}));
}

TEST(Convolution, MatchesAPlainLoop) {
  const Tensor x = small_integers({2, 4, 9, 8}, DType::int32);
  const Tensor w = small_integers({6, 2, 3, 2}, DType::int32);
  const Tensor expected = zeros({2, 6, 5, 9}, DType::int32);
  const auto in = x.accessor<int32_t, 4>();
  const auto filters = w.accessor<int32_t, 4>();
  for (int64_t i = 0; i < expected.numel(); ++i) {
    const int64_t filter = i / 45 % 6;
    for (int64_t k = 0; k < 12; ++k) {
      const int64_t row = (i / 9 % 5 * 2) + (k / 2 % 3) - 1;
      const int64_t column = (i % 9) + (k % 2 * 3) - 2;
      if (row >= 0 && row < 9 && column >= 0 && column < 8) {
        expected.data<int32_t>()[i] += in[i / 270][(filter / 3 * 2) + (k / 6)][row][column] *
                                       filters[filter][k / 6][k / 2 % 3][k % 2];
      }
    }
  }
  for (const DType dtype : {DType::int32, DType::float16, DType::bfloat16, DType::float32}) {
    for (const Tensor& input : in_several_layouts(to(x, dtype))) {
      EXPECT_THAT(conv2d(input, to(w, dtype), {}, {2, 1}, {1, 2}, {1, 3}, 2),
                  IsClose(to(expected, dtype), exactly));
    }
  }
}

struct Geometry {
  Shape image;
  Shape filters;
  Shape stride;
  Shape padding = {0};
  Shape dilation = {1};
  int64_t groups = 1;
  bool transposed = false;
  Shape extra = {0};
};

Tensor integers_laid_out(const Shape& shape, bool is_channels_last) {
  const Tensor x = small_integers(shape);
  return is_channels_last ? movedim(contiguous(movedim(x, 1, -1)), -1, 1) : x;
}

// float32 and bfloat16 may run on oneDNN, and float64 runs on columns.
void expect_kernels_to_agree(const Geometry& g, const Tensor& x, const Tensor& w,
                             const Tensor& b = {}) {
  SCOPED_TRACE(fmt::format("{} by {}, stride {}, padding {}, dilation {}, transposed {}", x.spec(),
                           w.spec(), g.stride, g.padding, g.dilation, g.transposed));
  Tensor grad;
  const auto results_in = [&](DType dtype) {
    const Tensor y = convolution(to(x, dtype), to(w, dtype), b.defined() ? to(b, dtype) : b,
                                 g.stride, g.padding, g.dilation, g.transposed, g.extra, g.groups);
    grad = grad.defined() ? grad : small_integers(y.sym_sizes());
    const auto [of_input, of_weight, of_bias] = convolution_backward(
        to(grad, dtype), to(x, dtype), to(w, dtype), std::nullopt, g.stride, g.padding, g.dilation,
        g.transposed, g.extra, g.groups, {true, true, false});
    return std::array{y, of_input, of_weight};
  };
  const auto expected = results_in(DType::float64);
  for (const DType dtype : {DType::float32, DType::bfloat16}) {
    const auto actual = results_in(dtype);
    for (size_t i = 0; i < actual.size(); ++i) {
      EXPECT_THAT(actual[i], IsClose(to(expected[i], dtype), exactly)) << "result " << i;
    }
  }
}

TEST(Convolution, BothKernelsAgreeOnAssortedGeometries) {
  std::mt19937 random(1);  // NOLINT(bugprone-random-generator-seed): a failure must repeat.
  const auto pick = [&](std::initializer_list<int64_t> choices) {
    return choices.begin()[random() % choices.size()];
  };
  for (int trial = 0; trial < 60; ++trial) {
    const int64_t rank = pick({1, 2, 2, 3});
    const bool transposed = pick({0, 0, 1}) == 1;
    const int64_t groups = pick({1, 1, 2, 17});
    const int64_t in = groups > 2 ? 1 : pick({1, 3, 16, 19});
    const int64_t out = groups > 2 ? pick({1, 1, 2}) : pick({1, 5, 16, 32});
    Geometry g{.image = {pick({1, 3}), groups * in},
               .filters = transposed ? Shape{groups * in, out} : Shape{groups * out, in},
               .stride = {},
               .padding = {},
               .dilation = {},
               .groups = groups,
               .transposed = transposed,
               .extra = {}};
    for (int64_t d = 0; d < rank; ++d) {
      const int64_t kernel = pick({1, 2, 3, 3, 4});
      const int64_t stride = pick({1, 1, 2, 3});
      const int64_t dilation = pick({1, 1, 1, 2});
      g.filters.push_back(kernel);
      g.stride.push_back(stride);
      g.dilation.push_back(dilation);
      g.padding.push_back(pick({0, 1, 1, 2}) % (kernel + pick({0, 0, 0, 1})));
      g.extra.push_back(pick({0, 1}) % (transposed ? std::max(stride, dilation) : 1));
      g.image.push_back((kernel * dilation) + pick({1, 2, rank == 3 ? 3 : 17}));
    }
    const Tensor x = integers_laid_out(g.image, pick({0, 1}) == 1);
    const Tensor w = integers_laid_out(g.filters, pick({0, 1}) == 1);
    expect_kernels_to_agree(g, x, w, pick({0, 1}) == 0 ? Tensor() : small_integers({groups * out}));
  }
}

// On some processor, oneDNN 2.6 or 3.13 gives a wrong result for each, or leaves a buffer.
// Where oneDNN lacks a kernel for them, these run on Strata's own.
TEST(Convolution, TakesManyChannelsLast) {
  for (const Geometry& g : {Geometry{{2, 64, 9, 17}, {32, 64, 3, 3}, {1}, {1}},
                            {{3, 67, 13, 11}, {16, 67, 2, 3}, {2, 1}, {0, 2}, {1, 2}},
                            {{1, 64, 6, 5}, {16, 64, 1, 2}, {1}, {3}},
                            {{70, 64, 3, 3}, {160, 64, 3, 3}, {1}},
                            {{2, 64, 4, 3, 14}, {16, 64, 3, 2, 3}, {1}, {1, 0, 1}}}) {
    const Tensor x = integers_laid_out(g.image, true);
    expect_kernels_to_agree(g, x, integers_laid_out(g.filters, true));
    expect_kernels_to_agree(g, x, small_integers(g.filters), small_integers({g.filters[0]}));
  }
}

TEST(Convolution, IsRightWhereOnednnIsNot) {
  const std::vector<Geometry> geometries = {
      {{2, 2, 303}, {2, 2, 3}, {100}},
      {{1, 32, 19, 73}, {1, 32, 2, 3}, {4, 3}},
      {{1, 2, 18, 3}, {32, 2, 7, 3}, {1, 5}, {0, 1}},
      {{2, 32, 26, 11}, {5, 32, 4, 4}, {2, 7}, {9, 3}, {3, 1}},
      {{1, 17, 6, 71}, {17, 1, 3, 1}, {1, 2}, {1, 0}, {2, 1}, 17},
      {{2, 39, 20, 6}, {12, 39, 1, 1}, {1}, {0}, {2, 1}},
      {{1, 3, 2, 5, 3}, {40, 3, 2, 2, 2}, {2, 1, 2}, {1, 0, 0}, {1, 2, 1}},
      {{1, 40, 17, 13}, {5, 40, 1, 5}, {2}, {0, 2}},
      {{1, 32, 124}, {6, 32, 11}, {3}, {15}, {3}},
      {{2, 33, 39}, {24, 33, 41}, {1}, {20}},
      {{1, 16, 7, 7}, {64, 16, 9, 9}, {1}, {4}},
      {{1, 2, 16, 18}, {12, 2, 1, 1}, {2, 1}},
  };
  for (const Geometry& g : geometries) {
    for (const bool is_last : {false, true}) {
      expect_kernels_to_agree(g, integers_laid_out(g.image, is_last),
                              integers_laid_out(g.filters, is_last));
    }
  }
}

TEST(Convolution, ResultsAndGradientsAreChannelsLastIfAnOperandIs) {
  const Tensor x = randn({2, 3, 5, 5});
  const Tensor w = randn({4, 3, 3, 3});
  EXPECT_TRUE(conv2d(x, w).is_contiguous());
  EXPECT_TRUE(conv2d(x, contiguous(w, channels_last)).is_contiguous(channels_last));
  const auto [of_input, of_weight, of_bias] =
      convolution_backward(ones({2, 4, 3, 3}), contiguous(x, channels_last), w, std::nullopt, {1},
                           {0}, {1}, false, {0}, 1, {true, false, true});
  EXPECT_TRUE(of_input.is_contiguous(channels_last));
  EXPECT_FALSE(of_weight.defined());
  EXPECT_THAT(of_bias, HasValues({18, 18, 18, 18}));
}

TEST(Convolution, EmptyOperandsContributeNothing) {
  EXPECT_EQ(conv2d(ones({0, 2, 4, 4}), ones({3, 2, 2, 2})).sizes(), (Dims{0, 3, 3, 3}));
  EXPECT_THAT(conv1d(ones({1, 0, 2}), ones({1, 0, 1}), tensor({7.0})), HasValues({{{7, 7}}}));
  const Tensor w = ones({1, 1, 2}).requires_grad_();
  sum(conv1d(ones({0, 1, 4}), w)).backward();
  EXPECT_THAT(w.grad(), HasValues({{{0, 0}}}));
}

TEST(Convolution, TakesStridesAndPaddingFarBeyondTheImage) {
  constexpr int64_t vast = int64_t{1} << 40;
  const Tensor x = tensor({{1.0, 2.0, 3.0}});
  EXPECT_THAT(conv1d(x, ones({1, 1, 2}), {}, {INT64_MAX}), HasValues({{3}}));
  EXPECT_THAT(conv1d(x, ones({1, 1, 3}), {}, {1}, {vast}, {vast}), HasValues({{1, 2, 3}}));
  EXPECT_THROW((void)conv1d(x, ones({1, 1, 3}), {}, {1}, {INT64_MAX}), ShapeError);
}

TEST(Convolution, OneSymbolicTraceServesEverySize) {
  const Tensor w = randn({3, 2, 3, 3});
  const auto f = [&](const Tensor& x) {
    return conv_transpose2d(conv2d(x, w, {}, {2}, {1}), w, {}, {2}, {1}, {1});
  };
  const auto graph = trace({.symbolic = true}, f, randn({4, 2, 7, 8}));
  const Tensor other = randn({1, 2, 12, 5});
  EXPECT_THAT(graph(other), IsClose(f(other)));
  const auto gradient = grad([&](const Tensor& x) { return sum(f(x) * f(x)); });
  EXPECT_THAT(trace({.symbolic = true}, gradient, randn({4, 2, 7, 8}))(other),
              IsClose(gradient(other)));
}

TEST(Convolution, NamesTheArgumentThatDoesNotFit) {
  const Tensor x = ones({1, 4, 5, 5});
  const Tensor w = ones({6, 4, 3, 3});
  EXPECT_THAT([&] { return conv2d(x, ones({6, 3, 3, 3})); },
              Fails<ShapeError>("must have 3 channels"));
  EXPECT_THAT([&] { return conv2d(x, ones({6, 4, 6, 1})); }, Fails<ShapeError>("is too small"));
  EXPECT_THAT([&] { return conv2d(x, w, ones({5})); }, Fails<ShapeError>("'bias' has shape [5]"));
  EXPECT_THAT([&] { return conv2d(x, w, {}, {0}); }, Fails<ValueError>("'stride' is [0]"));
  EXPECT_THAT([&] { return conv2d(x, w, {}, {1}, {1, 1, 1}); },
              Fails<ValueError>("'padding' is [1, 1, 1]"));
  EXPECT_THAT([&] { return conv2d(x, w, {}, {1}, {0}, {1}, 0); },
              Fails<ValueError>("'groups' is 0"));
  EXPECT_THAT([&] { return conv2d(x, w, {}, {1}, {0}, {1}, 4); },
              Fails<ShapeError>("multiple of 'groups'"));
  EXPECT_THAT([&] { return conv2d(x, w, {}, {2}, ConvPadding::same); },
              Fails<ValueError>("must be 1"));
  EXPECT_THAT([&] { return conv2d(x, to(w, DType::float64)); },
              Fails<TypeError>("'weight' has dtype float64"));
  EXPECT_THAT([&] { return conv_transpose2d(x, ones({4, 1, 1, 1}), {}, {2}, {0}, {2}); },
              Fails<ValueError>("'output_padding' is [2]"));
}

TEST(Columns, HoldOneWindowEachAndSumBackWhereTheyOverlap) {
  const Tensor columns = im2col(tensor({{{1, 2, 3}, {4, 5, 6}}}), {2});
  EXPECT_THAT(columns, HasValues({{1, 2}, {2, 3}, {4, 5}, {5, 6}}));
  EXPECT_THAT(col2im(columns, {2, 3}, {2}), HasValues({{{1, 4, 3}, {4, 10, 6}}}));
  EXPECT_THAT([&] { return col2im(columns, {3, 3}, {2}); },
              Fails<ShapeError>("4, the windows that fit"));
}

TEST(Convolution, RefusesAnOutputPaddingThatMeansNothing) {
  const Tensor x = ones({1, 1, 1});
  EXPECT_THAT([&] { return convolution(x, x, {}, {1}, {0}, {1}, false, {-1}, 1); },
              Fails<ValueError>("'output_padding' is [-1]"));
  EXPECT_THAT(
      [&] {
        return convolution_backward(x, x, x, std::nullopt, {1}, {0}, {1}, false, {1}, 1,
                                    {true, true, true});
      },
      Fails<ValueError>("unless 'transposed'"));
}

}  // namespace
}  // namespace strata
