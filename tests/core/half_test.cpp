#include <gmock/gmock.h>
#include <strata/core/half.h>

#include <cmath>

namespace strata {
namespace {

template <class T>
class NarrowFloat : public ::testing::Test {};
using NarrowTypes = ::testing::Types<Half, BFloat16>;
TYPED_TEST_SUITE(NarrowFloat, NarrowTypes, );

TYPED_TEST(NarrowFloat, EveryValueSurvivesARoundTrip) {
  for (uint32_t bits = 0; bits <= UINT16_MAX; ++bits) {
    const float wide = std::bit_cast<TypeParam>(static_cast<uint16_t>(bits));
    if (std::isnan(wide)) {
      ASSERT_TRUE(std::isnan(static_cast<float>(TypeParam(wide))));
    } else {
      ASSERT_EQ(std::bit_cast<uint16_t>(TypeParam(wide)), bits);
    }
  }
}

TYPED_TEST(NarrowFloat, MidpointsRoundToTheEvenNeighbour) {
  const auto value_of = [](uint16_t bits) -> float { return std::bit_cast<TypeParam>(bits); };
  for (uint16_t bits = 0; std::isfinite(value_of(bits + 1)); ++bits) {
    const float midpoint = value_of(bits) + ((value_of(bits + 1) - value_of(bits)) / 2);
    ASSERT_EQ(std::bit_cast<uint16_t>(TypeParam(midpoint)), bits + (bits & 1));
    ASSERT_EQ(std::bit_cast<uint16_t>(TypeParam(std::nextafter(midpoint, 0.0F))), bits);
  }
}

TEST(Half, OverflowsToInfinity) {
  EXPECT_EQ(static_cast<float>(Half(65519.0F)), 65504.0F);
  EXPECT_EQ(static_cast<float>(Half(-65520.0F)), -INFINITY);
}

}  // namespace
}  // namespace strata
