#include <gmock/gmock.h>
#include <strata/runtime.h>
#include <strata/testing/matchers.h>

#include <array>
#include <span>

namespace strata {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::ThrowsMessage;

template <class Memory>
concept SharedByFromBlob = requires(Memory memory) { from_blob(memory, Shape{2}); };

static_assert(SharedByFromBlob<float*> && SharedByFromBlob<std::span<float>>);
static_assert(!SharedByFromBlob<const float*> && !SharedByFromBlob<std::span<const float>>);

TEST(FromBlob, SharesASpan) {
  std::array<int32_t, 6> memory = {0, 1, 2, 3, 4, 5};
  from_blob(std::span(memory)).add_(1);
  from_blob(std::span(memory), {2, 3})[1].zero_();
  from_blob(std::span(memory), {2}, {2}).neg_();
  EXPECT_THAT(memory, ElementsAre(-1, 2, -3, 0, 0, 0));
}

TEST(FromBlob, TakesStridesAndADeleter) {
  std::array<float, 6> memory = {0, 1, 2, 3, 4, 5};
  EXPECT_THAT(from_blob(memory.data(), {2, 2}, {1, 3}), IsClose(tensor({{0.0, 3.0}, {1.0, 4.0}})));
  EXPECT_THAT(from_blob(memory.data() + 1, {2}, {0}), IsClose(tensor({1.0, 1.0})));
  EXPECT_TRUE(from_blob(memory.data(), {2, 3}, {}).is_contiguous());

  int deletions = 0;
  EXPECT_THAT(from_blob(memory.data(), {2}, {4}, [&](void*) { ++deletions; }),
              IsClose(tensor({0.0, 4.0})));
  EXPECT_EQ(deletions, 1);
}

TEST(FromBlob, StaysWithinASpan) {
  std::array<float, 6> memory = {};
  const std::span<float> elements = memory;
  EXPECT_THAT([&] { (void)from_blob(elements, {2, 2}); },
              ThrowsMessage<ShapeError>(HasSubstr("has 6 elements, but float32[2, 2] takes 4")));
  EXPECT_THROW((void)from_blob(elements, {2, 2}, {5, 1}), ShapeError);
  EXPECT_THROW((void)from_blob(elements, {2}, {-1}), ShapeError);
  EXPECT_THROW((void)tensor(elements, {2, 2}, {1}), ShapeError);
  EXPECT_THROW((void)tensor(elements, {-2, -3}), ShapeError);
  EXPECT_THROW((void)tensor(elements, {5}, {int64_t{1} << 61}), Error);
}

TEST(TensorOfSpan, CopiesConstMemory) {
  static constexpr std::array<double, 6> table = {0, 1, 2, 3, 4, 5};
  const std::span elements = table;
  const Tensor x = tensor(elements, {2, 3});
  x.mul_(2);
  EXPECT_THAT(x, IsClose(tensor({{0, 2, 4}, {6, 8, 10}}, DType::float64)));
  EXPECT_FALSE(x.storage().is_exposed());
  EXPECT_THAT(tensor(elements, DType::int64), IsClose(arange(6)));
  EXPECT_THAT(tensor(elements, {2, 2}, {1, 3}, DType::int64), IsClose(tensor({{0, 3}, {1, 4}})));
  EXPECT_THAT(tensor(elements, {2, 2}, {0, 1}, DType::int64), IsClose(tensor({{0, 1}, {0, 1}})));
  EXPECT_EQ(tensor(elements.first(0)).numel(), 0);
  EXPECT_EQ(tensor(elements.last(1), Shape()).item<double>(), 5);
}

TEST(TensorOfSpan, IsFreshInEachRunOfATrace) {
  static constexpr std::array<float, 2> table = {1, 2};
  const auto graph =
      trace([](const Tensor& x) { return tensor(std::span(table)).add_(x); }, ones({2}));
  (void)graph(ones({2}));
  EXPECT_THAT(graph(ones({2})), IsClose(tensor({2.0, 3.0})));
}

}  // namespace
}  // namespace strata
