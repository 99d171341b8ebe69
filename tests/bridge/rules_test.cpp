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
}

TEST_F(Rules, AFakeOutArgumentIsResized) {
  FakeMode fakes;
  const Tensor out = fakes.from_real(empty({0}));
  get_op("kinds::twice.out").call({fakes.from_real(x), out});
  EXPECT_EQ(out.sizes(), (Dims{2, 3}));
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
