#include <strata/ops/sliding_window.h>

#include "kernels/numeric_helpers.h"

namespace strata {
namespace {

TEST(SlidingWindow, GivesEachDimensionItsOwnValue) {
  const SlidingWindow window = convolution_window({{4, 3, 3, 5}, DType::float32}, {2}, {1, 2}, {1});
  EXPECT_TRUE(identical(window.kernel, {3, 5}));
  EXPECT_TRUE(identical(window.stride, {2, 2}));
  EXPECT_TRUE(identical(window.count_windows("input", {8, 3, 32, 31}), {16, 16}));
  EXPECT_TRUE(identical(window.covered_sizes({16, 16}), {31, 31}));
}

TEST(SlidingWindow, OfAPoolingMovesByItsOwnSizeUnlessTold) {
  EXPECT_TRUE(identical(pooling_window(2, {2, 3}, {}, {0}).stride, {2, 3}));
  EXPECT_THAT([] { return pooling_window(2, {2}, {}, {2}); }, Fails<ValueError>("at most half"));
}

TEST(SuggestMemoryFormat, IsChannelsLastOnlyWhereNothingElseFits) {
  const auto channels_last = [](const Shape& shape) {
    return contiguous(empty(shape), MemoryFormat::channels_last).spec();
  };
  const TensorSpec image = channels_last({2, 3, 4, 4});
  const TensorSpec plain(image.shape, image.dtype);
  EXPECT_EQ(suggest_memory_format(image, 2), MemoryFormat::channels_last);
  EXPECT_EQ(suggest_memory_format(plain, 2), MemoryFormat::contiguous);
  EXPECT_EQ(suggest_memory_format(channels_last({2, 3, 1, 1}), 2), MemoryFormat::contiguous);
  EXPECT_EQ(suggest_memory_format(plain, image), MemoryFormat::channels_last);
}

}  // namespace
}  // namespace strata
