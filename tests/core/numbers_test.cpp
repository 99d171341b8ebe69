#include <gmock/gmock.h>
#include <strata/core/promotion.h>

#include <cmath>

namespace strata {
namespace {

using ::testing::AllOf;
using ::testing::HasSubstr;
using ::testing::ThrowsMessage;
using enum DType;

TEST(DType, NamesAndSizesMatchTheElementTypes) {
  for (const DType dtype : all_dtypes) {
    EXPECT_EQ(parse_dtype(to_string(dtype)), dtype);
    visit_any_dtype(dtype, [&]<class T>(std::type_identity<T>) {
      EXPECT_EQ(dtype_of<T>, dtype);
      EXPECT_EQ(element_size(dtype), sizeof(T));
      EXPECT_EQ(is_inexact(dtype), !std::is_integral_v<T>);
      EXPECT_EQ(is_complex(dtype), (requires(T z) { z.imag(); }));
    });
  }
  EXPECT_EQ(parse_dtype("complex32"), std::nullopt);
}

TEST(Conversion, FloatsTruncateAndThenWrap) {
  EXPECT_EQ(convert_element<int32_t>(-2.9), -2);
  EXPECT_EQ(convert_element<uint8_t>(-1.5F), 255);
  EXPECT_EQ(convert_element<int8_t>(Half(200.0F)), -56);
  EXPECT_EQ(convert_element<int64_t>(NAN), INT64_MIN);
  EXPECT_EQ(convert_element<int64_t>(0x1p63), INT64_MIN);
}

TEST(Conversion, AnythingButZeroIsTrue) {
  EXPECT_TRUE(convert_element<bool>(0.25));
  EXPECT_TRUE(convert_element<bool>(NAN));
  EXPECT_TRUE(convert_element<bool>(int32_t{256}));
  EXPECT_FALSE(convert_element<bool>(BFloat16(-0.0F)));
}

TEST(Promotion, FollowsATensTable) {
  // Rows and columns are in the order of `all_dtypes`, and digits index it too.
  const std::array<std::string_view, 10> table = {
      "0123456789", "1133456789", "2323456789", "3333456789", "4444456789",
      "5555556789", "6666666889", "7777778789", "8888888889", "9999999999"};
  for (size_t a = 0; a < table.size(); ++a) {
    for (size_t b = 0; b < table.size(); ++b) {
      EXPECT_EQ(promote_types(all_dtypes[a], all_dtypes[b]), all_dtypes[table[a][b] - '0']);
    }
  }
}

TEST(Promotion, ALowerRankCountsOnlyWithAHigherCategory) {
  const auto vector = [](DType dtype) { return TensorSpec({2}, dtype); };
  const auto zero_dim = [](DType dtype) { return TensorSpec({}, dtype); };
  EXPECT_EQ(promoted_dtype(vector(int8), zero_dim(int64)), int8);
  EXPECT_EQ(promoted_dtype(vector(float16), zero_dim(float64), Scalar(1.5)), float16);
  EXPECT_EQ(promoted_dtype(vector(int32), zero_dim(float64)), float64);
  EXPECT_EQ(promoted_dtype(vector(int32), Scalar(1.5)), float32);
  EXPECT_EQ(promoted_dtype(vector(boolean), Scalar(2)), int64);
  EXPECT_EQ(promoted_dtype(vector(boolean), zero_dim(int8), Scalar(2)), int8);
  TensorSpec number = zero_dim(float64);
  number.is_number = true;
  EXPECT_EQ(promoted_dtype(zero_dim(int64), number), float32);
}

TEST(Promotion, ACastMayLosePrecisionButNotCategory) {
  EXPECT_TRUE(can_cast(float64, float16));
  EXPECT_TRUE(can_cast(int64, uint8));
  EXPECT_FALSE(can_cast(float16, int64));
  EXPECT_FALSE(can_cast(uint8, boolean));
}

TEST(Scalar, KeepsItsKindAndEveryBit) {
  EXPECT_EQ(Scalar(INT64_MAX).to<int64_t>(), INT64_MAX);
  EXPECT_TRUE(std::signbit(Scalar(-0.0).to<double>()));
  EXPECT_EQ(fmt::format("{} {} {} {}", Scalar(true), Scalar(2), Scalar(2.0), Scalar(INFINITY)),
            "True 2 2.0 inf");
  // As a number, an integer may have the bits that would name an expression in a SymInt.
  const int64_t reserved = INT64_MIN + (int64_t{1} << 48);
  EXPECT_EQ(Scalar(reserved).to<int64_t>(), reserved);
  EXPECT_THROW((void)Scalar(reserved).to_sym_int(), ShapeError);
}

TEST(Scalar, FitsWhereTheDTypeHasRoom) {
  EXPECT_TRUE(Scalar(255).fits(uint8));
  EXPECT_FALSE(Scalar(256).fits(uint8));
  EXPECT_FALSE(Scalar(-1).fits(uint8));
  EXPECT_TRUE(Scalar(-128.9).fits(int8));
  EXPECT_FALSE(Scalar(0x1p63).fits(int64));
  EXPECT_FALSE(Scalar(NAN).fits(int32));
  EXPECT_FALSE(Scalar(70000).fits(float16));
  EXPECT_TRUE(Scalar(INFINITY).fits(float16));
}

TEST(SymInt, PlainDivisionRoundsDown) {
  for (int64_t a = -7; a <= 7; ++a) {
    for (const int64_t b : {-3, -1, 1, 2}) {
      const auto quotient =
          static_cast<int64_t>(std::floor(static_cast<double>(a) / static_cast<double>(b)));
      EXPECT_EQ((SymInt(a) / b).guard(), quotient);
      EXPECT_EQ((SymInt(a) % b).guard(), a - (quotient * b));
    }
  }
}

TEST(SymInt, PlainArithmeticNeverWraps) {
  EXPECT_THROW((void)(SymInt(INT64_MAX) + 1), ShapeError);
  EXPECT_THROW((void)(SymInt(INT64_MAX) * 2), ShapeError);
  EXPECT_THROW((void)-SymInt(INT64_MIN), ShapeError);
  EXPECT_THROW((void)(SymInt(INT64_MIN) / -1), ShapeError);
  EXPECT_THROW((void)(SymInt(INT64_MIN) + (int64_t{1} << 48)), ShapeError);
  EXPECT_THROW((void)(SymInt(1) % 0), ValueError);
  EXPECT_EQ((SymInt(INT64_MIN) % -1).guard(), 0);
}

TEST(Shape, BroadcastsFromTheLastDimension) {
  EXPECT_EQ(broadcast_shapes({3, 1, 0}, {4, 1}), (Shape{3, 4, 0}));
  EXPECT_TRUE(broadcasts_to({1, 3}, {2, 0, 3}));
  EXPECT_FALSE(broadcasts_to({2, 3}, {1, 3}));
  EXPECT_FALSE(broadcasts_to({1, 3}, {3}));
  EXPECT_THAT([] { return broadcast_shapes({2, 3}, {4}, "x", "y"); },
              ThrowsMessage<ShapeError>(AllOf(HasSubstr("'y' has shape [4]"), HasSubstr("'x'"))));
}

TEST(Shape, StridesFollowTheFormat) {
  EXPECT_EQ(contiguous_strides({2, 0, 3}), (Shape{3, 3, 1}));
  EXPECT_EQ(contiguous_strides({2, 3, 4, 5}, MemoryFormat::channels_last), (Shape{60, 1, 15, 3}));
  EXPECT_EQ(dense_strides({2, 3}, {1, 0}), (Shape{1, 2}));
  EXPECT_THROW((void)contiguous_strides({2, 3}, MemoryFormat::channels_last), ShapeError);
  EXPECT_THROW((void)dense_strides({2, 3}, {0, 2}), ShapeError);
  EXPECT_THROW((void)dense_strides({2, 3}, {0}), ShapeError);
}

TEST(Shape, DimensionsCountFromEitherEnd) {
  EXPECT_EQ(wrap_dims({-1, 0}, 3), (Dims{2, 0}));
  EXPECT_EQ(wrap_dim(-1, 0), 0);
  EXPECT_THAT([] { return wrap_dim(3, 3, "axis"); },
              ThrowsMessage<ShapeError>(AllOf(HasSubstr("'axis' is 3"), HasSubstr("[-3, 2]"))));
  EXPECT_THAT([] { return wrap_dims({2, -1}, 3); }, ThrowsMessage<ShapeError>(HasSubstr("twice")));
}

TEST(TensorSpec, LikeKeepsTheOrderOfDimensionsAndClosesGaps) {
  const TensorSpec sliced({2, 3}, {2, 8}, float32, 5);
  EXPECT_EQ(to_string(sliced), "float32[2, 3] strides [2, 8] offset 5");
  EXPECT_EQ(to_string(sliced.like(int8)), "int8[2, 3] strides [1, 2]");
  EXPECT_EQ(to_string(sliced.like(int8, MemoryFormat::contiguous)), "int8[2, 3]");
}

}  // namespace
}  // namespace strata
