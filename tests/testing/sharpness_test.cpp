#include "float32_ops.h"

// Rules that are only a little wrong, and the one check that must say so.
namespace strata::float32_ops {
namespace {

using Arg = const Tensor&;

/// Leaves out the checks of other derivatives, which are built on the gradient.
std::vector<Check> blamed_for(const Op& op, const Sample& sample) {
  return opcheck(op, sample,
                 {.checks = {Check::fake, Check::trace, Check::gradient, Check::vmap},
                  .variants = false})
      .failed();
}

struct WrongFormula {
  std::string name;
  Formula f;
  Gradient gradient;
};

std::ostream& operator<<(std::ostream& out, const WrongFormula& wrong) { return out << wrong.name; }

Tensor log_softmax_of_rows(Arg x) { return log_softmax(x, -1); }

const std::vector<WrongFormula> wrong_formulas = {
    {"OffByTwoPercent", log_softmax_of_rows,
     [](Arg g, Arg x) { return 1.02 * (g - (softmax(x, -1) * sum(g, -1, true))); }},
    {"LogSoftmaxLacksItsSum", log_softmax_of_rows, [](Arg g, Arg) { return g; }},
    {"SoftmaxLacksItsMean", [](Arg x) { return softmax(x, -1); },
     [](Arg g, Arg x) { return g * softmax(x, -1); }},
    {"TheLastColumnIsOff", [](Arg x) { return relu(x); },
     [](Arg g, Arg x) { return g * (x > 0) * last_column_times(x, 1.03); }},
    {"OneInnerColumnIsLost", [](Arg x) { return 2 * x; },
     [](Arg g, Arg x) { return 2 * g * (arange(x.sym_size(-1)) != 7); }},
    {"ALongSumIsOff", chained_squares, [](Arg g, Arg x) { return 2.04 * g * x; }},
    {"ALongSumLosesItsLastColumn", chained_squares,
     [](Arg g, Arg x) { return 2 * g * x * last_column_times(x, 0); }},
    {"AMeanIsOff", [](Arg x) { return mean(x); },
     [](Arg g, Arg x) { return 1.02 * g * ones_like(x) / x.sym_numel(); }},
    {"TheSignOfTheIncomingGradientIsLost", [](Arg x) { return 2 * x; },
     [](Arg g, Arg) { return 2 * abs(g); }},
    {"ItHasTheWrongShape", [](Arg x) { return 2 * x; }, [](Arg g, Arg) { return 2 * g.t(); }},
    {"ItThrows", [](Arg x) { return 2 * x; },
     [](Arg, Arg) -> Tensor { throw std::logic_error("no"); }},
};

class WrongGradient : public ::testing::TestWithParam<WrongFormula> {};

TEST_P(WrongGradient, FailsOnlyTheGradientCheck) {
  Library lib("wrong");
  const Op op = define_unary(lib, GetParam().f, GetParam().gradient);
  EXPECT_EQ(blamed_for(op, {normal_sample({256, 512})}), std::vector{Check::gradient});
}

INSTANTIATE_TEST_SUITE_P(Float32, WrongGradient, ::testing::ValuesIn(wrong_formulas),
                         ::testing::PrintToStringParamName());

class Sharpness : public ::testing::Test {
 protected:
  Library lib_{"wrong"};
};

TEST_F(Sharpness, FindsASmallTermOrTheWeightAtAnyScale) {
  for (const double scale : {1e-3, 1.0, 1e3}) {
    const Sample sample{scale * normal_sample({256, 512}), normal_sample({512}, 1)};
    const auto fault_with = [&](double mean_term, double of_weight) {
      Library lib("scaled");
      return opcheck(define_rms_norm(lib, mean_term, of_weight), sample,
                     {.checks = {Check::gradient}, .variants = false})[Check::gradient]
          .detail;
    };
    EXPECT_EQ(fault_with(1, 1), "");
    EXPECT_THAT(fault_with(0, 1), ::testing::HasSubstr("the gradient by 'x'"));
    EXPECT_THAT(fault_with(1, 1.02), ::testing::HasSubstr("the gradient by 'weight'"));
  }
}

TEST_F(Sharpness, FindsATangentThatIsOffInTheLastColumn) {
  const Op op = define_unary(
                    lib_, [](Arg x) { return sin(x); }, [](Arg g, Arg x) { return g * cos(x); })
                    .jvp([](Arg t, Arg x) { return t * cos(x) * last_column_times(x, 1.02); });
  EXPECT_THAT(opcheck(op, Sample{normal_sample({256, 512})}, {.checks = {Check::forward_mode}}),
              FailsAt(Check::forward_mode));
}

TEST_F(Sharpness, FindsASecondGradientThatLacksATerm) {
  const Op op = define_unary(lib_, log_softmax_of_rows, [](Arg g, Arg x) {
    return g - (detach(softmax(x, -1)) * sum(g, -1, true));
  });
  EXPECT_THAT(opcheck(op, Sample{normal_sample({256, 512})},
                      {.checks = {Check::gradient, Check::second_gradient}, .variants = false}),
              FailsAt(Check::second_gradient));
}

TEST_F(Sharpness, FindsAGradientThatIsWrongOnlyInANarrowDType) {
  for (const DType dtype : {DType::bfloat16, DType::float16, DType::float32}) {
    Library lib("narrow");
    const auto op = lib.define("square(Tensor x) -> Tensor")
                        .shape(same_as_input)
                        .kernel(Key::cpu, [](Arg x, Tensor& out) { out.copy_(x * x); })
                        .vjp([=](Arg g, Arg x) { return g * x * (x.dtype() == dtype ? 2.2 : 2); });
    const Tensor x = normal_sample({4, 16});
    EXPECT_THAT(opcheck(op, x.to(DType::float64)), Passes());
    EXPECT_THAT(opcheck(op, x.to(dtype))[Check::gradient].detail,
                ::testing::StartsWith(fmt::format("in {}, the gradient by 'x'", dtype)));
  }
}

TEST_F(Sharpness, LongSumsExcuseNoMoreThanTheirRounding) {
  const auto op = define_unary(
                      lib_, [](Arg x) { return cumsum(x, -1); },
                      [](Arg g, Arg) { return flip(cumsum(flip(g, {-1}), -1), {-1}); })
                      .batch([](const BatchCall& call) {
                        return BatchResult{{1.0001 * cumsum(batch_first(call, 0), -1)}};
                      });
  EXPECT_EQ(blamed_for(op, {normal_sample({256, 512})}), std::vector{Check::vmap});
}

TEST_F(Sharpness, AWrongShapeRuleIsNotBlamedOnVmap) {
  const auto op = lib_.define("twice(Tensor x) -> Tensor")
                      .kernel(Key::cpu, [](Arg x) { return x * 2; })
                      .shape([](const TensorSpec& x) { return TensorSpec({x.numel()}, x.dtype); });
  EXPECT_EQ(
      opcheck(op, Sample{normal_sample({3, 4})}, {.checks = {Check::fake, Check::vmap}}).failed(),
      std::vector{Check::fake});
}

}  // namespace
}  // namespace strata::float32_ops
