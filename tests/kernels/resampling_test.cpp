#include <strata/runtime.h>

#include <cmath>

#include "support.h"

namespace strata {
namespace {

using ::testing::ElementsAre;

Tensor one_to_four() { return arange(1.0, 5.0).view({1, 1, 4}); }
Tensor square_image() { return one_to_four().view({1, 1, 2, 2}); }

TEST(Pad, EachModeFillsTheBorderInItsWay) {
  const Tensor x = one_to_four();
  EXPECT_THAT(pad(x, {2, -1}, "constant", 9)[0][0], HasValues({9, 9, 1, 2, 3}));
  EXPECT_THAT(pad(x, {3, 2}, "reflect")[0][0], HasValues({4, 3, 2, 1, 2, 3, 4, 3, 2}));
  EXPECT_THAT(pad(x, {-1, 2}, "replicate")[0][0], HasValues({2, 3, 4, 4, 4}));
  EXPECT_THAT(pad(x, {1, 2}, "circular")[0][0], HasValues({4, 1, 2, 3, 4, 1, 2}));
  EXPECT_THAT(pad(x, {-1, 1}, "circular")[0][0], HasValues({2, 3, 4, 2}));
  EXPECT_THAT(pad(square_image(), {1, 0, 0, 1}, "reflect")[0][0],
              HasValues({{2, 1, 2}, {4, 3, 4}, {2, 1, 2}}));
}

TEST(Pad, RefusesWhatTheTensorCannotGive) {
  const Tensor x = one_to_four();
  EXPECT_THAT([&] { return pad(x, {4, 0}, "reflect"); }, Fails<ShapeError>("its 4 elements"));
  EXPECT_THAT([&] { return pad(x, {-3, -2}); }, Fails<ShapeError>("cuts more"));
  EXPECT_THAT([&] { return pad(x, {1}); }, Fails<ShapeError>("two entries"));
  EXPECT_THAT([&] { return pad(x, {1, 1}, "mirror"); }, Fails<ValueError>("'mirror'", "reflect"));
  EXPECT_THAT([&] { return pad(x, {INT64_MAX, 1}); }, ::testing::Throws<ShapeError>());
}

TEST(Upsample, GivesKnownValues) {
  const Tensor x = square_image();
  EXPECT_THAT(upsample_nearest2d(x, Shape{2, 5})[0][0],
              HasValues({{1, 1, 1, 2, 2}, {3, 3, 3, 4, 4}}));
  EXPECT_THAT(upsample_bilinear2d(x, Shape{3, 3}, true)[0][0],
              HasValues({{1, 1.5, 2}, {2, 2.5, 3}, {3, 3.5, 4}}));
  EXPECT_THAT(upsample_bilinear2d(x, std::nullopt, false, std::vector{1.0, 2.0})[0][0][0],
              HasValues({1, 1.25, 1.75, 2}));
  EXPECT_THAT(upsample_bicubic2d(x, Shape{2, 4}, false)[0][0][0],
              HasValues({0.89453125, 1.2265625, 1.7734375, 2.10546875}));
  EXPECT_THAT(upsample_linear1d(one_to_four().to(DType::uint8), Shape{2}, false)[0][0],
              HasValues({2, 4}));
  EXPECT_THAT([&] { return upsample_nearest2d(x, std::nullopt); },
              Fails<ValueError>("give either"));
  EXPECT_THAT([&] { return upsample_nearest2d(x, Shape{0, 1}); },
              Fails<ShapeError>("must be positive"));
}

TEST(Upsample, OneTraceServesEverySize) {
  const auto f = [](const Tensor& x) {
    return upsample_bilinear2d(x, std::nullopt, false, std::vector{2.0, 1.5});
  };
  const Tensor other = randn({2, 3, 5, 7});
  EXPECT_THAT(trace({.symbolic = true}, f, randn({2, 3, 4, 4}))(other), IsClose(f(other)));
}

TEST(Images, StayChannelsLast) {
  const Tensor x = randn({2, 3, 4, 5});
  const std::vector<std::function<Tensor(const Tensor&)>> calls = {
      [](const Tensor& v) { return pad(v, {1, 1, 2, 0}); },
      [](const Tensor& v) { return pad(v, {1, 1, 2, 0}, "reflect"); },
      [](const Tensor& v) { return upsample_nearest2d(v, Shape{7, 3}); },
      [](const Tensor& v) { return upsample_bilinear2d(v, Shape{7, 3}, false); }};
  for (const auto& call : calls) {
    const Tensor y = call(x.contiguous(MemoryFormat::channels_last));
    EXPECT_TRUE(y.is_contiguous(MemoryFormat::channels_last));
    EXPECT_THAT(y, IsClose(call(x)));
  }
}

TEST(GridSampler, PadsWhatLiesOutside) {
  const Tensor grid = tensor({{0.0, 0.0}, {1.0, -1.0}, {2.0, -1.0}, {5.0, 1.0}}).view({1, 1, 4, 2});
  const auto sample = [&](GridPadding padding) {
    return grid_sampler_2d(square_image(), grid, Interpolation::bilinear, padding, true).view({4});
  };
  EXPECT_THAT(sample(GridPadding::zeros), HasValues({2.5, 2, 1, 0}));
  EXPECT_THAT(sample(GridPadding::border), HasValues({2.5, 2, 2, 4}));
  EXPECT_THAT(sample(GridPadding::reflection), HasValues({2.5, 2, 1.5, 4}));
}

TEST(GridSampler, ReadsNothingAtCoordinatesThatAreNoNumbers) {
  const Tensor grid =
      tensor({{NAN, 0.0F}, {INFINITY, -INFINITY}, {1e30F, 0.0F}}).view({1, 3, 1, 2});
  for (const auto padding : {GridPadding::zeros, GridPadding::border, GridPadding::reflection}) {
    for (const auto how :
         {Interpolation::bilinear, Interpolation::nearest, Interpolation::bicubic}) {
      const Tensor y = grid_sampler_2d(zeros({1, 2, 3, 3}), grid, how, padding);
      EXPECT_THAT(y.sizes(), ElementsAre(1, 2, 3, 1));
      EXPECT_TRUE(all(logical_or(y == 0, isnan(y))).item<bool>());
    }
  }
}

TEST(GridSampler, IsDifferentiableTwiceByImageAndGrid) {
  const Generator generator(3);
  const Tensor image = randn({1, 2, 3, 3}, DType::float64, generator);
  const Tensor grid = randn({1, 2, 2, 2}, DType::float64, generator);
  for (const auto how : {Interpolation::bilinear, Interpolation::bicubic}) {
    const auto f = [how](const Tensor& x, const Tensor& at) {
      return grid_sampler_2d(x, at, how, GridPadding::reflection);
    };
    EXPECT_EQ(gradcheck({.second_order = true}, f, image, grid).failure, "");
  }
}

Tensor ones_with_a_bad_pixel(double value) {
  const Tensor image = ones({1, 1, 9, 9});
  image[{0, 0, 3, 3}].fill_(value);
  return image;
}

int64_t count_spoilt(const Tensor& x) { return sum(~isfinite(x)).item<int64_t>(); }

TEST(Upsample, APixelOfNoWeightSpoilsNothing) {
  for (const double bad : {NAN, INFINITY}) {
    const Tensor x = ones_with_a_bad_pixel(bad);
    const auto antialiased = [&](const char* name, int64_t size) {
      return get_op(name).call({x, Shape{size, size}, false})[0].as<Tensor>();
    };
    EXPECT_THAT(upsample_bilinear2d(x, Shape{9, 9}, false), IsClose(x));
    EXPECT_THAT(upsample_bicubic2d(x, Shape{9, 9}, true), IsClose(x));
    EXPECT_THAT(antialiased("aten::_upsample_bicubic2d_aa", 9), IsClose(x));
    // The pixel, and the points that lie strictly between it and its neighbours.
    EXPECT_EQ(count_spoilt(upsample_bilinear2d(x, Shape{17, 17}, true)), 3 * 3);
    EXPECT_EQ(count_spoilt(upsample_bilinear2d(x, Shape{27, 27}, false)), 5 * 5);
    // These read pixels 1, 4 and 7 alone, or those within less than 3 of them.
    EXPECT_EQ(count_spoilt(upsample_bicubic2d(x, Shape{3, 3}, false)), 0);
    EXPECT_EQ(count_spoilt(antialiased("aten::_upsample_bilinear2d_aa", 3)), 2 * 2);
  }
}

TEST(GridSampler, APixelOfNoWeightSpoilsNothingButStillGivesTheSlope) {
  const Tensor on_pixel_2 = full({1, 1, 1, 2}, -0.5).requires_grad_();
  const auto sample = [&](const Tensor& image) {
    return grid_sampler_2d(image, on_pixel_2, Interpolation::bilinear, GridPadding::zeros, true);
  };
  EXPECT_THAT(sample(ones_with_a_bad_pixel(NAN)).sum(), HasValues(1));
  const Tensor ramp = arange(81.0).view({1, 1, 9, 9});
  EXPECT_THAT(flatten(gradients(sample(ramp), {on_pixel_2})[0]), HasValues({4, 36}));
}

}  // namespace
}  // namespace strata
