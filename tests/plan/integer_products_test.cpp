#include <strata/kernels/quantized.h>

#include <algorithm>

#include "planned.h"

namespace strata {
namespace {

class IntegerProducts : public PlanTest {
 protected:
  static int64_t count_steps(const std::vector<std::string>& steps, std::string_view name) {
    return std::ranges::count(steps, name);
  }

  static Tensor static_round_trip(const Tensor& x) {
    return dequantize_per_tensor(quantize_per_tensor(x, 0.03, 117, 0, 255, DType::uint8), 0.03, 117,
                                 0, 255, DType::uint8);
  }

  [[nodiscard]] Tensor weight(const Tensor& zeros = {}) const {
    return dequantize_per_channel(codes, scales, zeros, 0, -128, 127, DType::int8);
  }

  Tensor codes = randint(-128, 128, {48, 100}, DType::int8);
  Tensor scales = rand({48}, DType::float64) / 500;
  Tensor input = randn({2, 5, 100});
};

TEST_F(IntegerProducts, ServeStaticAndDynamicLayers) {
  const Tensor bias = randn({48});
  const Tensor zeros = randint(-9, 9, {48});
  const std::vector<std::function<Tensor(const Tensor&)>> layers = {
      [&](const Tensor& x) { return relu(linear(static_round_trip(x), weight(), bias)); },
      [&](const Tensor& x) { return linear(static_round_trip(x), weight(zeros)); },
      [&](const Tensor& x) {
        return linear(static_round_trip(x).transpose(0, 1)[1], weight(zeros * 0));
      },
      [&](const Tensor& x) {
        const auto [scale, zero] = choose_qparams(x, -128, 127, 1e-7, DType::int8);
        const Tensor q = quantize_per_tensor(x, scale, zero, -128, 127, DType::int8);
        return linear(dequantize_per_tensor(q, scale, zero, -128, 127, DType::int8),
                      codes * scales.to(DType::float32).unsqueeze(1));
      },
      [&](const Tensor& x) {
        const auto [scale, zero] = choose_qparams_per_token_asymmetric(x, DType::int8);
        const Tensor q = quantize_per_token(x, scale, zero, -128, 127, DType::int8);
        return linear(dequantize_per_token(q, scale, zero, -128, 127, DType::int8), weight(zeros));
      },
      [&](const Tensor& x) {
        const Tensor unsigned_codes = codes.to(DType::uint8).t().contiguous();
        return matmul(static_round_trip(x),
                      dequantize_per_tensor(unsigned_codes, 0.002, 131, 0, 255, DType::uint8));
      },
  };
  for (size_t i = 0; i < layers.size(); ++i) {
    SCOPED_TRACE(i);
    EXPECT_EQ(
        count_steps(checked_steps([&](const Tensor& x) { return layers[i](x); }, input), "_int_mm"),
        1);
  }
}

TEST_F(IntegerProducts, LetAFloatInputReadTheCodesOfASymmetricWeight) {
  const auto count_narrow = [&](const Tensor& zeros) {
    const auto layer = [&](const Tensor& x) { return relu(linear(x, weight(zeros))); };
    return std::ranges::count_if(checked_steps(layer, input), [](const std::string& step) {
      return step.starts_with("narrow_mm");
    });
  };
  EXPECT_EQ(count_narrow({}), 1);
  EXPECT_EQ(count_narrow(zeros({48}, DType::int64)), 1);
  EXPECT_EQ(count_narrow(ones({48}, DType::int64)), 0);
}

TEST_F(IntegerProducts, ServeSymbolicSizesAndFollowChangedWeights) {
  const Tensor zeros = zeros_like(scales).to(DType::int64);
  const auto layer = [&](const Tensor& x) { return linear(static_round_trip(x), weight(zeros)); };
  const auto compiled = compile(layer);
  for (const int64_t rows : {3, 4, 9}) {
    const Tensor x = randn({rows, rows + 2, 100});
    EXPECT_THAT(compiled(x), IsClose(layer(x)));
  }
  EXPECT_EQ(count_steps(plan_report(compiled).steps, "_int_mm"), 1);
  zeros.fill_(5);
  codes.neg_();
  const Tensor x = randn({4, 6, 100});
  EXPECT_THAT(compiled(x), IsClose(layer(x)));
}

TEST_F(IntegerProducts, LeaveAloneWhatTheyWouldChange) {
  const Tensor by_term = rand({100}) / 500;
  const Tensor wrapping = full({48}, 100, DType::int8);
  const std::vector<std::function<Tensor(const Tensor&)>> layers = {
      [&](const Tensor& x) { return linear(static_round_trip(x), codes * by_term); },
      [&](const Tensor& x) { return linear(static_round_trip(x), weight(wrapping)); },
      [&](const Tensor& x) { return linear(static_round_trip(x), weight() - 0.01); },
      [&](const Tensor& x) {
        return linear(static_round_trip(x), weight().to(DType::bfloat16).to(DType::float32));
      },
      [&](const Tensor& x) {
        const Tensor q = quantize_per_tensor(x, 0.03, 0, -128, 127, DType::int8);
        const Tensor numbers = q * 0.03;
        q.select(2, 0).zero_();
        return linear(numbers, weight(wrapping.to(DType::int64))) + q.select(2, 0).unsqueeze(2);
      },
  };
  for (size_t i = 0; i < layers.size(); ++i) {
    SCOPED_TRACE(i);
    const std::vector<std::string> steps =
        checked_steps([&](const Tensor& x) { return layers[i](x); }, input);
    // The subtraction that wraps gives codes of its own.
    EXPECT_EQ(count_steps(steps, "_int_mm"), i == 1 ? 1 : 0);
  }
}

TEST_F(IntegerProducts, ServeTheBodyOfALoopAndAPlanWithGradients) {
  const auto rows = [&](const Tensor& xs) {
    const Tensor w = weight();
    return map([&](const Tensor& x) { return linear(static_round_trip(x), w); }, xs);
  };
  EXPECT_EQ(count_steps(checked_steps(rows, input), "  _int_mm"), 1);

  scales.requires_grad_();
  const auto loss = [&](const Tensor& x) { return mean(linear(static_round_trip(x), weight())); };
  loss(input).backward();
  const Tensor once = scales.grad().clone();
  const auto compiled = compile(loss);
  compiled(input).backward();
  EXPECT_THAT(scales.grad(), IsClose(2 * once, Tolerance{1e-5, 1e-5}));
  EXPECT_EQ(count_steps(plan_report(compiled).steps, "_int_mm"), 1);
}

}  // namespace
}  // namespace strata
