#include <strata/kernels/quantized.h>
#include <strata/kernels/quantized_matmul.h>
#include <strata/runtime.h>

#include <cmath>

#include "instruction_sets.h"
#include "support.h"

// tests/export/quantized_files_test.cpp holds these operators to PyTorch's own results.
namespace strata {
namespace {

TEST(IntMm, IsExactForAnySizesStridesAndExtremes) {
  manual_seed(1);
  const ForceThreads threads(3);
  on_each_instruction_set([] {
    for (const auto [m, k, n] : {std::array<int64_t, 3>{1, 1, 1},
                                 {1, 300, 37},
                                 {7, 65, 18},
                                 {70, 129, 35},
                                 {3, 401, 333},
                                 {9, 1, 5},
                                 {9, 63, 1},
                                 {3, 0, 2},
                                 {0, 4, 2}}) {
      for (const DType dtype : {DType::int8, DType::uint8}) {
        // Sums of two such products saturate in 16 bits.
        const Tensor a =
            where(rand({m, k}) < 0.7, dtype == DType::int8 ? 127 : 255, randint(256, {m, k}))
                .to(dtype);
        const Tensor b = where(rand({k, n}) < 0.7, -128, randint(256, {k, n})).to(DType::int8);
        const auto wanted = IsClose(mm(a.to(DType::int32), b.to(DType::int32)));
        EXPECT_THAT(int_mm(a, b), wanted);
        EXPECT_THAT(int_mm(a, b.t().contiguous().t()), wanted);
        EXPECT_THAT(int_mm(a.t().contiguous().t(), stack({b, b}, 2).select(2, 1)), wanted);
      }
    }
  });
}

TEST(IntMm, HoldsTheLongestSumExactly) {
  constexpr int64_t k = 1 << 16;
  for (const int64_t m : {1, 8}) {
    const Tensor b = full({2, k}, -127, DType::int8);
    b[0][0].fill_(-126);
    EXPECT_THAT(int_mm(full({m, k}, 255, DType::uint8), b.t())[0],
                HasValues({(k * 255 * -127) + 255, k * 255 * -127}));
  }
}

TEST(IntMm, RefusesOtherDTypesAndSizes) {
  const Tensor a = ones({2, 3}, DType::int8);
  EXPECT_THAT([&] { return int_mm(a, a); }, Fails<ShapeError>("must have size 3"));
  EXPECT_THAT([&] { return int_mm(a, a.t().to(DType::uint8)); },
              Fails<TypeError>("int8 and uint8"));
}

TEST(Int4Product, MatchesItsDequantisedWeightsInEveryLayout) {
  manual_seed(2);
  const ForceThreads threads(3);
  const Int4Layout before = int4_layout();
  for (const Int4Layout layout : {Int4Layout::portable, Int4Layout::avx2, Int4Layout::avx512}) {
    set_int4_layout(layout);
    for (const auto [m, k, n, group] : {std::array<int64_t, 4>{1, 64, 16, 32},
                                        {2, 128, 96, 64},
                                        {11, 256, 112, 256},
                                        {69, 128, 144, 128}}) {
      const Tensor codes = randint(16, {n, k}, DType::int32);
      const Tensor packed = convert_weight_to_int4pack_for_cpu(codes);
      for (const DType dtype : {DType::float32, DType::bfloat16}) {
        const Tensor x = randn({k, m}).to(dtype).t();
        const Tensor qparams = (randn({k / group, n, 2}) / 16).to(dtype);
        const Tensor by_row = qparams.to(DType::float64).transpose(0, 1);
        const Tensor weight =
            (codes.view({n, -1, group}) - 8) * by_row.narrow(2, 0, 1) + by_row.narrow(2, 1, 1);
        const Tensor wanted = linear(x.to(DType::float64), weight.reshape({n, k})).to(dtype);
        on_each_instruction_set([&, group = group] {
          EXPECT_THAT(weight_int4pack_mm_for_cpu(x, packed, group, qparams), IsClose(wanted));
        });
      }
    }
  }
  set_int4_layout(before);
}

TEST(Int4Product, RefusesWhatDoesNotFit) {
  const Tensor packed = zeros({16, 32}, DType::uint8);
  const auto product = [&](int64_t k, int64_t group, const Tensor& qparams) {
    return [=] { return weight_int4pack_mm_for_cpu(ones({1, k}), packed, group, qparams); };
  };
  EXPECT_THAT(product(64, 16, ones({4, 16, 2})), Fails<ShapeError>("'qGroupSize' is 16"));
  EXPECT_THAT(product(32, 32, ones({1, 16, 2})), Fails<ShapeError>("'mat2'", "[16, 16]"));
  EXPECT_THAT(product(64, 32, ones({1, 16, 2})), Fails<ShapeError>("[2, 16, 2]"));
  EXPECT_THAT(product(64, 32, ones({2, 16, 2}, DType::bfloat16)), Fails<TypeError>("bfloat16"));
  EXPECT_THAT([] { return convert_weight_to_int4pack_for_cpu(zeros({8, 2}, DType::int32)); },
              Fails<ShapeError>("multiple of 16"));
}

TEST(Quantize, CastsToBytesWrapOnEveryInstructionSet) {
  const Tensor x =
      tensor({-129.9F, 255.5F, -0.9F, 0x1p31F - 128, 3e9F, -1e30F, NAN, INFINITY}).repeat({5});
  on_each_instruction_set([&] {
    EXPECT_THAT(x.to(DType::int8),
                IsClose(tensor({127, -1, 0, -128, 0, 0, 0, 0}, DType::int8).repeat({5})));
    EXPECT_THAT(x.to(DType::int8).to(DType::float32)[1], HasValues(-1.0));
  });
}

TEST(Quantize, RefusesArgumentsThatDisagree) {
  const Tensor x = ones({2, 4});
  const Tensor codes = x.to(DType::int8);
  EXPECT_THAT([&] { return quantize_per_tensor(x, 1, 0, 0, 255, DType::int8); },
              Fails<ValueError>("0 and 255", "int8"));
  EXPECT_THAT([&] { return quantize_per_tensor(x, 0, 0, 0, 127, DType::int8); },
              Fails<ValueError>("'scale' is 0"));
  EXPECT_THAT([&] { return quantize_per_tensor(x, x, x, 0, 127, DType::int8); },
              Fails<ShapeError>("one element"));
  EXPECT_THAT([&] { return dequantize_per_tensor(codes, 1, 0, 0, 255, DType::uint8); },
              Fails<TypeError>("'input' is int8"));
  EXPECT_THAT([&] { return dequantize_per_channel(codes, ones({4}), {}, 0, 0, 127, DType::int8); },
              Fails<ShapeError>("'scales'", "2 channels"));
  EXPECT_THAT([&] { return dequantize_per_channel_group(codes, x, {}, 0, 7, DType::int8, 3); },
              Fails<ShapeError>("'group_size' is 3"));
  EXPECT_THAT(
      [&] {
        return quantize_per_channel_group(x * NAN, ones({2, 1}), ones({2, 1}), 0, 7, DType::int8,
                                          8);
      },
      Fails<ValueError>("NaN"));
  EXPECT_THAT([&] { return choose_qparams(x, 1, 7, 1e-7, DType::int8); },
              Fails<ValueError>("includes 0"));
}

TEST(FakeQuantize, PassesTheGradientOfWhatIsNotClamped) {
  const Tensor x = tensor({-3.0F, 0.3F, 3.6F, INFINITY}).requires_grad_();
  const Tensor y = fake_quantize_per_tensor_affine(x, 0.5, 0, -4, 7);
  EXPECT_THAT(y, HasValues({-2.0, 0.5, 3.5, 3.5}));
  sum(y * 2).backward();
  EXPECT_THAT(x.grad(), HasValues({0.0, 2.0, 2.0, 0.0}));
}

}  // namespace
}  // namespace strata
