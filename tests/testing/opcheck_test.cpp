#include <strata/runtime.h>
#include <strata/testing/op_database.h>

#include "support.h"

namespace strata {
namespace {

using ::testing::AllOf;
using ::testing::HasSubstr;
using Status = CheckResult::Status;

// It takes float32 alone, as a first kernel usually does.
void cube_cpu(const Tensor& x, Tensor& out) {
  std::ranges::transform(x.to_vector<float>(), out.data<float>(),
                         [](float v) { return v * v * v; });
}

class Opcheck : public ::testing::Test {
 protected:
  Library lib_{"checked"};
  OpBuilder<Op> cube_ =
      lib_.define("cube(Tensor x) -> Tensor").kernel(Key::cpu, cube_cpu).shape(same_as_input);
  Tensor x_ = tensor({{1.0, -2.0, 0.5}, {0.25, 1.5, -1.0}});

  void add_gradient(double factor = 3) const {
    cube_.vjp([factor](const Tensor& grad, const Tensor& x) { return factor * x * x * grad; });
  }
};

TEST_F(Opcheck, RunsEveryCheckOnAnOperatorWithAllItsRules) {
  add_gradient();
  cube_.jvp(from_vjp).batch(batch_pointwise);
  const OpcheckReport report = opcheck(cube_, Sample{x_.requires_grad_()},
                                       {.reference = [](const Tensor& x) { return pow(x, 3); }});
  for (const Check check : all_checks) {
    EXPECT_EQ(report[check].status, Status::passed) << report;
  }
}

TEST_F(Opcheck, SkipsADerivativeThatNobodyAskedFor) {
  const OpcheckReport report = opcheck(cube_, x_);
  EXPECT_THAT(report, Passes());
  for (const Check check : {Check::autograd_registration, Check::gradient, Check::forward_mode}) {
    EXPECT_EQ(report[check].status, Status::skipped) << report;
  }
  EXPECT_THAT(report[Check::gradient].detail, HasSubstr("no vjp rule"));
}

TEST_F(Opcheck, NeedsTheGradientOfAnArgumentThatRequiresOne) {
  EXPECT_THAT(opcheck(cube_, x_.requires_grad_()), FailsAt(Check::gradient));
}

TEST_F(Opcheck, AReportGivesTheCheckTheInputAndBothValues) {
  add_gradient(6);
  EXPECT_THAT(to_string(opcheck(cube_, tensor({2.0}))),
              AllOf(HasSubstr("gradient: FAILED"), HasSubstr("checked::cube(x=float32[1])"),
                    HasSubstr("x = [2]"), HasSubstr("the gradient by 'x' at [0] is"),
                    HasSubstr("but finite differences give"), HasSubstr("schema: passed")));
}

TEST_F(Opcheck, CanThrowAtTheFirstFailure) {
  add_gradient(6);
  EXPECT_THAT([&] { return opcheck(cube_, Sample{x_}, {.throws = true}); },
              Fails<OpcheckError>("gradient: FAILED"));
}

TEST_F(Opcheck, RunsOnlyTheChosenChecks) {
  add_gradient(6);
  const OpcheckReport report = opcheck(cube_, Sample{x_}, {.checks = {parse_check("fake")}});
  EXPECT_THAT(report, Passes());
  EXPECT_EQ(report.results.size(), 1);
  EXPECT_THAT([&] { return report[Check::vmap]; }, Fails<ValueError>("'vmap' was not among"));
}

TEST_F(Opcheck, RefusesWhatItCannotMakeSenseOf) {
  EXPECT_THAT([] { return parse_check("speed"); }, Fails<ValueError>("'speed'", "forward_mode"));
  EXPECT_THAT([&] { return opcheck("aten::add", x_, x_); },
              Fails<DispatchError>("several overloads", "aten::add.Tensor"));
  EXPECT_THAT([&] { return opcheck("checked::cub", x_); }, Fails<DispatchError>("checked::cub"));
  EXPECT_THAT([&] { return opcheck(cube_, x_, x_); }, Fails<TypeError>("cube"));
}

TEST_F(Opcheck, ASampleThatTheOperatorRefusesIsAFailure) {
  const OpcheckReport report = opcheck("aten::mm", x_, x_);
  EXPECT_THAT(report, FailsAt(Check::schema));
  EXPECT_THAT(report[Check::schema].detail, HasSubstr("aten::mm"));
}

TEST_F(Opcheck, TakesKeywordsAndLeavesItsArgumentsAndTheGeneratorAlone) {
  const Tensor before = x_.clone();
  const Generator::State state = default_generator().state();
  EXPECT_THAT(opcheck("aten::add_.Tensor", Sample{x_, before}.with("alpha", 2)), Passes());
  EXPECT_THAT(opcheck("aten::normal_", x_), Passes());
  EXPECT_THAT(x_, IsClose(before));
  EXPECT_EQ(x_.storage().version(), 0);
  EXPECT_EQ(default_generator().state(), state);
}

TEST_F(Opcheck, TheTolerancesDecideWhatIsEqual) {
  cube_.batch([](const BatchCall& call) {
    return BatchResult{{batch_pointwise(call).values[0].as<Tensor>() * 1.001}};
  });
  EXPECT_THAT(opcheck(cube_, x_), FailsAt(Check::vmap));
  EXPECT_THAT(opcheck(cube_, Sample{x_}, {.tolerance = Tolerance{.relative = 0.01}}), Passes());
}

TEST_F(Opcheck, AnEntryNeedsARuleForAllThatItSupports) {
  add_gradient();
  OpEntry entry{.op = "checked::cube",
                .samples = [](Sampler& make) { return Samples{{make({2, 3})}}; },
                .dtypes = {DType::float32}};
  EXPECT_THAT(opcheck(entry), FailsAt(Check::forward_mode));
  entry.supports.forward_mode = false;
  EXPECT_THAT(opcheck(entry), Passes());
  entry.dtypes = floating_dtypes;
  EXPECT_THAT(opcheck(entry), FailsAt(Check::schema));
}

TEST_F(Opcheck, TheDatabaseListsAnEntryWhileItsOperatorIsDefined) {
  add_op_entry(
      {.op = "checked::cube", .samples = [](Sampler& make) { return Samples{{make({2})}}; }});
  EXPECT_EQ(op_entries("checked").size(), 1);
  lib_ = Library("other");
  EXPECT_EQ(op_entries("checked").size(), 0);
  EXPECT_THAT([] { add_op_entry({.op = "checked::cube", .samples = {}}); },
              Fails<ValueError>("checked::cube", ".samples"));
}

TEST_F(Opcheck, ATangentMustAgreeWithTheGradientMoreCloselyThanDifferencesTell) {
  add_gradient();
  cube_.jvp([](const Tensor& tangent, const Tensor& x) { return 3.003 * x * x * tangent; });
  const OpcheckReport report = opcheck(cube_, x_);
  EXPECT_THAT(report, FailsAt(Check::forward_mode));
  EXPECT_THAT(report[Check::forward_mode].detail, HasSubstr("the cotangents times the jvp"));
}

TEST_F(Opcheck, AViewMustStayOneUnderVmap) {
  const auto same = lib_.define("same(Tensor(a) x) -> Tensor(a)").composite([](const Tensor& x) {
    return x.keys().has(Key::vmap) ? x.clone() : alias(x);
  });
  const OpcheckReport report = opcheck(same, x_);
  EXPECT_THAT(report, FailsAt(Check::vmap));
  EXPECT_THAT(report[Check::vmap].detail, HasSubstr("should share storage with argument 'x'"));
}

TEST_F(Opcheck, AKernelForACompositeMustGiveWhatTheDecompositionDoes) {
  const auto twice = lib_.define("twice(Tensor x) -> Tensor")
                         .composite([](const Tensor& x) { return x + x; })
                         .kernel(Key::cpu, [](const Tensor& x) { return x * 2; });
  EXPECT_THAT(opcheck(twice, x_), Passes());
  twice.kernel(Key::cpu, [](const Tensor& x) { return x * 3; });
  EXPECT_THAT(opcheck(twice, Sample{x_}, {.checks = {Check::values}})[Check::values].detail,
              HasSubstr("in the place of the decomposition, output 0 is wrong"));
}

}  // namespace
}  // namespace strata
