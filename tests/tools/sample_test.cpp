#include <gmock/gmock.h>
#include <strata/strata.h>
#include <strata/testing/matchers.h>

#include "run_command.h"
#include "samples/guess.h"
#include "samples/sample_text.h"

namespace strata::tools {
namespace {

using ::testing::AllOf;
using ::testing::ElementsAre;
using ::testing::EndsWith;
using ::testing::HasSubstr;
using ::testing::ThrowsMessage;

class SampleText : public ::testing::Test {
 protected:
  SampleText() {
    lib.define(
        "many(Tensor x, Tensor?[] rest, int[] sizes, str how='a', *, ScalarType? dtype=None) -> "
        "Tensor");
    lib.define("norm(Tensor x, Tensor weight, float eps) -> Tensor")
        .kernel(Key::cpu, [](const Tensor& x, const Tensor& weight, double eps) {
          return (x * weight + eps).contiguous();
        });
  }

  Library lib{"sampled"};
};

TEST_F(SampleText, ReadsComplexNumbersAsPythonWritesThem) {
  using Complex = std::complex<double>;
  const Values args =
      parse_sample(
          "add.Tensor(complex128[4] of [1, -2j, 1e-1+2e+1j, -3-1e-2j], complex64[4], alpha=1-0.5j)")
          .args;
  EXPECT_THAT(args[0].as<Tensor>(),
              HasValues({Complex(1, 0), Complex(0, -2), Complex(0.1, 20), Complex(-3, -0.01)}));
  EXPECT_GE(min(imag(args[1].as<Tensor>())).item<double>(), 0.9);
  EXPECT_EQ(args[2].as<Scalar>().to<Complex>(), Complex(1, -0.5));
  EXPECT_THROW((void)parse_sample("add.Tensor(complex64[1] of [1+j], complex64[1])"), ValueError);
  EXPECT_EQ(run({"check", "--sample", "mul.Scalar(complex64[2, 3], 2-1j)"}).status, 0);
}

TEST_F(SampleText, GivesEveryArgument) {
  const Values args = parse_sample(
                          "many(int32[2, 2] of [1, 2, 3, 4], [None, float64[50] in -3..-2], [1, "
                          "2], dtype=float16, how='x, [y=')")
                          .args;
  EXPECT_THAT(args[0].as<Tensor>(), IsClose(tensor({{1, 2}, {3, 4}}, DType::int32)));
  EXPECT_FALSE(args[1].tensors()[0].defined());
  EXPECT_THAT(args[1].tensors()[1].floor(), IsClose(full({50}, -3.0, DType::float64)));
  EXPECT_EQ(args[2].as<Dims>(), (Dims{1, 2}));
  EXPECT_EQ(args[3].as<std::string>(), "x, [y=");
  EXPECT_EQ(args[4].as<DType>(), DType::float16);
}

TEST_F(SampleText, SaysWhatIsWrong) {
  for (const auto& [text, words] : std::initializer_list<std::pair<const char*, const char*>>{
           {"sampled::norm", "write it as a call"},
           {"sampled::norm(float33[2], float32[2], 1.0)", "'float33[2]' is no tensor"},
           {"sampled::norm(float32[2] at 3, float32[2], 1.0)", "'at 3' cannot follow a tensor"},
           {"sampled::norm(float32[2], float32[2], small)", "'small' is no float"},
           {"sampled::norm(float32[2], float32[2], 1.0, 2)", "'2' is no argument"},
           {"sampled::norm(float32[2], float32[2])", "eps"}}) {
    EXPECT_THAT([call = text] { return parse_sample(call); },
                ThrowsMessage<ValueError>(HasSubstr(words)));
  }
}

TEST_F(SampleText, CheckSkipsWhatNeedsAMissingRule) {
  EXPECT_THAT(run({"check", "--sample", "sampled::norm(float32[4, 8], float32[8], 1e-6)"}).out,
              AllOf(HasSubstr("layout: passed"), HasSubstr("fake, trace: skipped"),
                    HasSubstr("no shape rule"), EndsWith("1 passed, 0 failed, 0 skipped\n")));
}

TEST_F(SampleText, AGuessGoesByNamesAndThenByWhatTheKernelAccepts) {
  const Guess guess = guess_sample(get_op("sampled::norm"));
  EXPECT_THAT(guess.calls, ElementsAre("sampled::norm(float32[4, 19], float32[19], 1e-05)",
                                       "sampled::norm(float16[4, 19], float16[19], 1e-05)",
                                       "sampled::norm(bfloat16[4, 19], bfloat16[19], 1e-05)",
                                       "sampled::norm(float64[4, 19], float64[19], 1e-05)"));
  EXPECT_THAT(guess.alternatives,
              ElementsAre("sampled::norm(float32[19, 19], float32[19], 1e-05)"));

  const Op product =
      lib.define("product(Tensor a, Tensor b) -> Tensor")
          .kernel(Key::cpu, [](const Tensor& a, const Tensor& b) { return mm(a, b); });
  EXPECT_EQ(guess_sample(product).calls.at(0), "sampled::product(float32[4, 19], float32[19, 5])");
  const Op conv = lib.define("conv(Tensor x, Tensor weight, Tensor bias) -> Tensor")
                      .kernel(Key::cpu, [](const Tensor& x, const Tensor& w, const Tensor& b) {
                        return conv2d(x, w, b);
                      });
  EXPECT_EQ(guess_sample(conv).calls.at(0),
            "sampled::conv(float32[2, 3, 4, 19], float32[5, 3, 3, 3], float32[5])");
}

TEST_F(SampleText, AKernelThatChecksNothingGetsTheSizesThatItsNamesSuggest) {
  const auto guess_for = [&](const char* schema) {
    const auto lax = [](const Op& /*op*/, Arguments /*args*/) { return Values(); };
    return guess_sample(lib.define(schema).kernel(Key::cpu, lax)).calls.at(0);
  };
  EXPECT_EQ(guess_for("silu_and_mul(Tensor! out, Tensor x) -> ()"),
            "sampled::silu_and_mul(float32[4, 19], float32[4, 38])");
  EXPECT_EQ(guess_for("turn(Tensor! query, Tensor cache, Tensor! scale) -> ()"),
            "sampled::turn(float32[4, 19], float32[7, 19], float32[4, 1])");
  EXPECT_EQ(guess_for("nms(Tensor boxes, Tensor scores) -> ()"),
            "sampled::nms(float32[6, 4] of [0, 2, 10, 14, 1, 3, 11, 15, 4, 6, 14, 18, 20, 22, 30, "
            "34, 21, 23, 31, 35, 24, 26, 34, 38], float32[6])");
}

TEST_F(SampleText, CheckTakesAnotherOperatorForAReference) {
  lib.define("swish(Tensor x) -> Tensor").kernel(Key::cpu, [](const Tensor& x) {
    return (x * sigmoid(x)).contiguous();
  });
  const auto against = [](const std::string& other) {
    return run({"check", "--sample", "sampled::swish(float32[4, 8])", "--checks", "values",
                "--reference", "sampled::swish" + other});
  };
  EXPECT_THAT(against("=aten::silu").out, EndsWith("1 passed, 0 failed, 0 skipped\n"));
  EXPECT_THAT(against("=aten::gelu").out, HasSubstr("fault: against the reference"));
  EXPECT_THAT(against("=aten::mm").err, HasSubstr("does not have the arguments and results of"));
  EXPECT_THAT(against("=swish").err, HasSubstr("always agrees with itself"));
  EXPECT_THAT(against("").err, HasSubstr("write it as OP=OTHER"));
  EXPECT_THAT(run({"check", "--checks", "values", "--reference", "aten::sin=aten::cos"}).out,
              EndsWith("0 passed, 1 failed, 0 skipped\n"));
}

}  // namespace
}  // namespace strata::tools
