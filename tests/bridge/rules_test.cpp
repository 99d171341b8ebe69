#include "extensions.h"

namespace strata {
namespace {

using ::testing::HasSubstr;
using ::testing::ThrowsMessage;

using Rules = WithKinds;

Tensor bridged_cube(const Tensor& x) { return result_of("kinds::cube", {x}); }

TEST_F(Rules, RightOperatorsPassOpcheck) {
  const Tensor y = x.to(DType::float64);
  const OpcheckReport report = opcheck("kinds::cube", y.clone().requires_grad_());
  EXPECT_THAT(report, Passes());
  for (const Check check : {Check::fake, Check::trace, Check::gradient, Check::vmap}) {
    EXPECT_EQ(report[check].status, CheckResult::Status::passed) << to_string(check);
  }
  EXPECT_THAT(opcheck("kinds::bare_cube", y), Passes());
  EXPECT_THAT(opcheck("kinds::inferred", y, y[0], 0.5), Passes());
  EXPECT_THAT(opcheck("kinds::scale_", y, 0.5), Passes());
  EXPECT_THAT(opcheck("kinds::accumulate", y, y + 1), Passes());
  EXPECT_THAT(opcheck("kinds::last_row", y), Passes());
  EXPECT_THAT(opcheck("kinds::noise_from", y, Generator(1)), Passes());
  EXPECT_THAT(
      opcheck("kinds::add_all", std::vector{y, y[0] + 1}, y + 2, std::vector{Tensor(), y + 3}),
      Passes());
}

TEST_F(Rules, EachFaultFailsItsCheck) {
  EXPECT_THAT(opcheck("kinds::overrun", x), FailsAt(Check::memory));
  EXPECT_THAT(opcheck("kinds::shared_copy", x), FailsAt(Check::threads));
  EXPECT_THAT(opcheck("kinds::untagged_noise", x), FailsAt(Check::repeatability));
  EXPECT_THAT(opcheck("kinds::secret_view", x), FailsAt(Check::schema));
  EXPECT_THAT(opcheck("kinds::secret_write", x), FailsAt(Check::schema));
  EXPECT_THAT(opcheck("kinds::wrong_meta", x), FailsAt(Check::fake));
  EXPECT_THAT(opcheck("kinds::wrong_cube", x), FailsAt(Check::gradient));
}

TEST_F(Rules, TheAutogradKernelServesTheTapeAndTransforms) {
  const auto loss = [](const Tensor& t) { return sum(bridged_cube(t)); };
  EXPECT_THAT(grad(loss)(x), IsClose(3 * x * x));
  EXPECT_THAT(vmap(grad(loss))(x), IsClose(3 * x * x));
  const Tensor leaf = x.clone().requires_grad_();
  loss(leaf).backward();
  EXPECT_THAT(leaf.grad(), IsClose(3 * x * x));
}

TEST_F(Rules, AGradientThatLibtorchCannotGiveIsAnError) {
  const auto backward_of = [&](const char* op) {
    return [=, this] { sum(result_of(op, {x.clone().requires_grad_()})).backward(); };
  };
  EXPECT_THROW(backward_of("kinds::bare_cube")(), MissingRuleError);
  EXPECT_THAT(backward_of("kinds::raw_copy"),
              ThrowsMessage<MissingRuleError>(HasSubstr("records no gradient")));
  for (int round = 0; round < 2; ++round) {  // libtorch gives some warnings only once.
    EXPECT_THAT(backward_of("kinds::calls_bare_cube"),
                ThrowsMessage<MissingRuleError>(HasSubstr("calls kinds::bare_cube")));
  }
  EXPECT_THAT(backward_of("kinds::untagged_noise"),
              ThrowsMessage<MissingRuleError>(HasSubstr("draws random numbers")));
}

TEST_F(Rules, AKernelThatReadsDataIsNoShapeRule) {
  EXPECT_THAT([&] { return result_of("kinds::raw_copy", {FakeMode().from_real(x)}); },
              ThrowsMessage<ValueError>(HasSubstr("needs a Meta kernel")));
  EXPECT_THAT(result_of("kinds::raw_copy", {x}), IsClose(x));
  EXPECT_FALSE(get_op("kinds::raw_copy").has_shape_rule());
  EXPECT_THAT(kinds.why_no_shape_rule(get_op("kinds::raw_copy")), HasSubstr("reads a tensor's"));
}

TEST_F(Rules, AFakeOutArgumentIsResized) {
  FakeMode fakes;
  const Tensor out = fakes.from_real(empty({0}));
  get_op("kinds::twice.out").call({fakes.from_real(x), out});
  EXPECT_EQ(out.sizes(), (Dims{2, 3}));
}

TEST_F(Rules, AResizeThatCannotBeFollowedIsAnError) {
  for (const char* const name : {"kinds::twice.out", "kinds::twice_on_cpu"}) {
    const auto twice = [name](const Tensor& a) {
      Tensor out = new_empty(a, {0});
      get_op(name).call({a, out});
      return out;
    };
    const auto refusal = ThrowsMessage<Error>(HasSubstr("that has the result's shape"));
    EXPECT_THAT(twice(x), IsClose(x * 2));
    EXPECT_THAT([&] { return vmap(twice)(x); }, refusal);
    EXPECT_THAT([&] { return functionalize(twice)(x); }, refusal);
    EXPECT_THAT([&] { return trace(twice, x); }, refusal);
  }
}

TEST_F(Rules, AnOperatorThatWritesHasItsGradient) {
  const Tensor weight = tensor({2.0, 3.0, 4.0}, DType::float32);
  const auto loss = [](const Tensor& a, const Tensor& w) {
    const Tensor hidden = a.clone();
    const Tensor residual = a * 2;
    get_op("kinds::add_scale_").call({hidden, residual, w});
    return sum(hidden + residual);  // 3 a (w + 1)
  };
  EXPECT_THAT(grad(loss)(x, weight), HasValues({{9, 12, 15}, {9, 12, 15}}));
  EXPECT_THAT(vmap(grad([&](const Tensor& a) { return loss(a, weight); }))(x),
              HasValues({{9, 12, 15}, {9, 12, 15}}));
  const Tensor leaf = weight.clone().requires_grad_();
  loss(x, leaf).backward();
  EXPECT_THAT(leaf.grad(), HasValues({15, 21, 27}));

  const auto scaled = [](const Tensor& a) { return sum(result_of("kinds::scale_", {a * a, 5.0})); };
  EXPECT_THAT(grad(scaled)(x), IsClose(10 * x));
}

TEST_F(Rules, TheGradientOfAnOperatorThatWritesIsChecked) {
  const Sample sample{x, x + 1, x[0] + 2};
  const OpcheckReport report = opcheck("kinds::add_scale_", sample);
  EXPECT_THAT(report, Passes());
  EXPECT_EQ(report[Check::gradient].status, CheckResult::Status::passed);
  EXPECT_THAT(opcheck("kinds::wrong_add_scale_", sample), FailsAt(Check::gradient));
  EXPECT_THAT(opcheck("kinds::unmarked_add_scale_", sample)[Check::gradient].detail,
              HasSubstr("it writes to 'residual', but libtorch's tape does not show that"));

  const Tensor written = x.clone().requires_grad_() * 1;
  get_op("kinds::raw_clear_").call({written});
  EXPECT_THAT([&] { sum(written).backward(); },
              ThrowsMessage<MissingRuleError>(HasSubstr("mark_dirty")));
}

TEST_F(Rules, ASymbolicTraceGuardsSizesButNoOffset) {
  const Tensor rows = arange(12).to(DType::float32).view({4, 3});
  const Tensor later = rows.slice(0, 2);
  const auto cubed = trace({.symbolic = true}, bridged_cube, x);
  EXPECT_THAT(cubed(later), IsClose(later * later * later));
  EXPECT_THAT([&] { return cubed(rows); }, ThrowsMessage<GuardError>(HasSubstr("s0 == 2")));

  const auto offset_of = [&](const char* op) {
    const auto offset = [op](const Tensor& a) { return result_of(op, {a}).sym_storage_offset(); };
    return trace({.symbolic = true}, offset, x)(later).guard();
  };
  EXPECT_EQ(offset_of("kinds::last_row"), 9);
  EXPECT_THROW(offset_of("kinds::first_stored"), GuardError);
}

TEST_F(Rules, WhatNeedsAMissingRuleIsSkipped) {
  const OpcheckReport report =
      opcheck("kinds::count", Sample{linspace(1.0, 2.0, 76)}, {.variants = false});
  EXPECT_THAT(report, Passes());
  for (const Check check : {Check::fake, Check::trace, Check::vmap}) {
    EXPECT_EQ(report[check].status, CheckResult::Status::skipped) << to_string(check);
  }
}

// export_model.py writes these files.
using Exported = WithKinds;

TEST_F(Exported, AProgramFromPyTorchCallsTheExtension) {
  const TensorMap expected = load_torch_weights(build_folder() / "lib/model.pt");
  const Tensor y = load_program(build_folder() / "lib/model.pt2")(expected.at("x"));
  EXPECT_THAT(y, IsClose(expected.at("y")));
}

}  // namespace
}  // namespace strata
