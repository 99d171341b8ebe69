#include <strata/runtime.h>

#include <functional>

#include "support.h"
#include "transforms/differentiable_writes.h"

// What is checked, saved and refused when an operator that writes is differentiated.
namespace strata {
namespace {

using ::testing::Contains;

Tensor wave(const Dims& shape, double phase) {
  const Tensor all = ones(shape, DType::float64);
  return sin(arange(all.numel()).to(DType::float64) + phase).view(shape);
}

class WriteRules : public ::testing::TestWithParam<Spelling> {
 protected:
  DifferentiableWrites ops{GetParam()};
  Tensor x = wave({3, 4}, 1).clone().requires_grad_();
  Tensor w = wave({4}, 2).clone().requires_grad_();
};

INSTANTIATE_TEST_SUITE_P(Spellings, WriteRules,
                         ::testing::Values(Spelling::own_rules, Spelling::primitive_form,
                                           Spelling::composite_form));

TEST_P(WriteRules, PassOpcheck) {
  const Tensor a = wave({3, 4}, 1);
  const Tensor b = wave({3, 4}, 5);
  const Tensor by = wave({4}, 2);
  const std::vector<std::pair<Op, Sample>> calls = {
      {ops.add_norm_op, {a, b, by}},
      {ops.norm_op, {a, b, by}},
      {ops.turn_op, {by, a, b}},
      {ops.turn_op, {by, a, Value()}},
      {ops.store_op, {wave({2, 4}, 3), a, full({}, 3, DType::int64), b, arange(2, -1, -2)}},
      {ops.scale_all_op, {std::vector{a, b}, by}}};
  for (const auto& [op, sample] : calls) {
    const OpcheckReport report = opcheck(op, sample);
    EXPECT_THAT(report, Passes());
    for (const Check check : {Check::gradient, Check::second_gradient, Check::forward_mode}) {
      EXPECT_EQ(report[check].status, CheckResult::Status::passed) << to_string(report);
    }
  }
}

TEST_P(WriteRules, LetTheKernelGiveTheValuesOnTheTape) {
  ops.lib.extend(ops.add_norm_op).kernel(Key::cpu, [](const Tensor& y, const Tensor& r, Unused) {
    y.fill_(7);
    r.fill_(8);
  });
  const Tensor y = x * 1;
  const Tensor residual = x * 1;
  ops.add_norm_op.call({y, residual, w});
  EXPECT_THAT(y, IsClose(full_like(y, 7)));
  EXPECT_THAT(residual, IsClose(full_like(y, 8)));
  EXPECT_THAT(gradients(sum(residual), {x})[0], IsClose(full_like(y, 2)));
}

TEST_P(WriteRules, RefuseALeafBeforeAnythingIsWritten) {
  const Tensor y = x * 1;
  EXPECT_THAT([&] { ops.add_norm_op.call({y, x, w}); }, Fails<AutogradError>("'residual'", "leaf"));
  EXPECT_THAT(y, IsClose(wave({3, 4}, 1)));
  EXPECT_THAT(x, IsClose(wave({3, 4}, 1)));
}

TEST_P(WriteRules, RefuseWrittenTensorsThatOverlap) {
  const std::function<Tensor(const Tensor&)> f = [&](const Tensor& v) {
    const Tensor y = cat({v, v}, 1);
    ops.add_norm_op.call({y.slice(1, 0, 4), y.slice(1, 3, 7), detach(w)});
    return sum(y);
  };
  const auto refused = Fails<AutogradError>("'x' and 'residual' may share elements");
  const Tensor plain = detach(x);
  EXPECT_THAT([&] { return f(x); }, refused);
  EXPECT_THAT([&] { return grad(f)(plain); }, refused);
  EXPECT_THAT([&] { return trace(functionalize(f), plain)(x); }, refused);
  EXPECT_THAT([&] { return jvp(f, plain, plain); }, refused);
}

TEST_P(WriteRules, RaiseTheVersionOfEachWrittenTensor) {
  const Tensor residual = x * 1;
  const Tensor earlier = sum(residual * residual);
  ops.add_norm_op.call({x * 2, residual, w});
  EXPECT_THAT([&] { earlier.backward(); }, Fails<AutogradError>("has since been written"));

  const Tensor y = x * 1;
  const Tensor weight = w * 1;
  ops.add_norm_op.call({y, x * 2, weight});
  weight.mul_(2);
  EXPECT_THAT([&] { sum(y).backward(); }, Fails<AutogradError>("has since been written"));
}

class WritingOperatorRule : public ::testing::Test {
 protected:
  using Grads = std::span<const Tensor>;

  static void swap_elements(const Tensor& a, const Tensor& b) {
    const Tensor old = a.clone();
    a.copy_(b);
    b.copy_(old);
  }
  /// Has the gradient 3 + 20.
  [[nodiscard]] std::function<Tensor(const Tensor&)> loss() const {
    return [this](const Tensor& x) {
      const Tensor a = x * 2;
      const Tensor b = x * 3;
      swap_op(a, b);
      return sum(a + (10 * b));
    };
  }

  Library lib{"demo"};
  OpBuilder<TypedOp<void(const Tensor&, const Tensor&)>> swap_op = define_op(
      lib, {.name = "swap_", .arguments = {"a", "b"}, .mutates = {"a", "b"}}, swap_elements);
};

TEST_F(WritingOperatorRule, MayBeAddedAfterATrace) {
  const auto graph = trace(functionalize(loss()), ones({1}));
  const Tensor x = ones({1}).requires_grad_();
  EXPECT_THAT([&] { graph(x).backward(); }, Fails<MissingRuleError>("no vjp rule"));
  swap_op.vjp([](Grads grads) { return std::tuple(grads[1], grads[0]); });
  EXPECT_THAT(gradients(graph(x), {x})[0], HasValues({23}));
}

TEST_F(WritingOperatorRule, GivesTangentsInTheSameOrder) {
  const auto op =
      lib.define("grow_(Tensor(a!) x) -> Tensor")
          .kernel(Key::cpu, [](const Tensor& x) { return x.mul_(2) * 5; })
          .jvp([](const Tensor& tangent) { return std::tuple(2 * tangent, 10 * tangent); });
  const auto f = [&](const Tensor& x) {
    const Tensor y = x * 1;
    const Tensor z = op.call({y})[0].as<Tensor>();
    return y + (100 * z);
  };
  EXPECT_THAT(jvp(f, ones({1}), ones({1})).second, HasValues({1002}));
  swap_op.tag(Tag::linear);
  EXPECT_THAT(jvp(loss(), ones({1}), ones({1})).second, HasValues(23));
}

TEST_F(WritingOperatorRule, CopiesOnlyWhatItAsksFor) {
  const auto clones = [&] {
    CallNames calls;
    const ModeScope scope(calls);
    (void)loss()(ones({1}).requires_grad_());
    return std::ranges::count(calls.names, "aten::clone");
  };
  swap_op.vjp(
      [](Grads grads, Unused, const TensorSpec&) { return std::tuple(grads[1], grads[0]); });
  EXPECT_EQ(clones(), 0);
  swap_op.vjp([](Grads grads, Unused, const Tensor&) { return std::tuple(grads[1], grads[0]); });
  EXPECT_EQ(clones(), 1);
}

TEST_F(WritingOperatorRule, ThatIsWrongFailsOpcheck) {
  swap_op.vjp([](Grads grads) { return std::tuple(grads[0], grads[1]); });
  EXPECT_THAT(opcheck(swap_op, wave({3}, 1), wave({3}, 2)).failed(), Contains(Check::gradient));
}

TEST_F(WritingOperatorRule, ServesAKeywordOnlyOutAndAComposite) {
  const auto op = lib.define("twice(Tensor x, *, Tensor(a!) out) -> ()")
                      .composite([](const Tensor& x, const Tensor& out) { out.copy_(2 * x); })
                      .vjp(per_argument([](const Tensor& grad) { return 7 * grad; }));
  const auto f = [&](const Tensor& x) {
    const Tensor out = zeros({1});
    op.call({x, out});
    return sum(out);
  };
  const Tensor x = ones({1}).requires_grad_();
  EXPECT_THAT(gradients(f(x), {x})[0], HasValues({7}));
  EXPECT_THAT(grad(f)(ones({1})), HasValues({7}));
}

TEST_F(WritingOperatorRule, MayComeFromACompositeThatPassesItsArgumentsOn) {
  swap_op.writes_result_of(
      lib.define("swap(Tensor a, Tensor b) -> (Tensor, Tensor)")
          .composite([](const Tensor& a, const Tensor& b) { return std::tuple(b, a); }));
  const Tensor a = zeros({1, 1});
  const Tensor b = ones({1, 1});
  const auto f = [&](const Tensor& p, const Tensor& q) {
    swap_op(p, q);
    return p - q;
  };
  (void)functionalize(f)(a, b);
  EXPECT_THAT(cat({a, b}), HasValues({{1}, {0}}));
  (void)vmap(f)(a, b);
  EXPECT_THAT(cat({a, b}), HasValues({{0}, {1}}));
  const Tensor x = ones({1}).requires_grad_();
  EXPECT_THAT(gradients(loss()(x), {x})[0], HasValues({23}));
}

TEST_F(WritingOperatorRule, MayComeFromAFormThatCallsTheOperator) {
  const auto pure = lib.define("swap(Tensor a, Tensor b) -> (Tensor, Tensor)")
                        .composite([&](const Tensor& a, const Tensor& b) {
                          const std::tuple copies(a.clone(), b.clone());
                          std::apply(swap_op, copies);
                          return copies;
                        });
  swap_op.writes_result_of(pure);
  const Tensor x = ones({1}).requires_grad_();
  EXPECT_THAT(functionalize(loss())(ones({1})), HasValues(23));
  EXPECT_THROW(loss()(x).backward(), MissingRuleError);
  EXPECT_THROW((void)grad(loss())(ones({1})), MissingRuleError);
  pure.vjp([](Grads grads) { return std::tuple(grads[1], grads[0]); });
  EXPECT_THAT(gradients(loss()(x), {x})[0], HasValues({23}));
  EXPECT_THAT(grad(loss())(ones({1})), HasValues({23}));
}

TEST_F(WritingOperatorRule, LeavesAConstantOutputWithoutAHistory) {
  swap_op.writes_result_of(
      lib.define("swap(Tensor a, Tensor b) -> (Tensor, Tensor)")
          .kernel(Key::cpu,
                  [](const Tensor& a, const Tensor& b) { return std::tuple(b.clone(), a.clone()); })
          .vjp([](Grads grads) { return std::tuple(grads[1], grads[0]); })
          .non_differentiable_result(1));
  const Tensor x = ones({1}).requires_grad_();
  EXPECT_THAT(gradients(loss()(x), {x})[0], HasValues({3}));
  EXPECT_THAT(grad(loss())(ones({1})), HasValues({3}));
  const Tensor statistic = zeros({1});
  swap_op(x * 1, statistic);
  EXPECT_FALSE(statistic.requires_grad());
}

TEST_F(WritingOperatorRule, IsRefusedWithTheReason) {
  int count = 0;
  const auto refuses = [&](const char* writing, const char* pure, const char* reason) {
    const auto op = lib.define(fmt::format("op{}{}", ++count, writing));
    const Op form = lib.define(fmt::format("form{}{}", count, pure));
    EXPECT_THAT([&] { op.writes_result_of(form); }, Fails<SchemaError>(reason));
  };
  refuses("(Tensor x) -> Tensor", "(Tensor x) -> Tensor", "writes to no argument");
  refuses("(Tensor(a!) x) -> ()", "(Tensor(a!) x) -> Tensor(a!)", "must be pure");
  refuses("(Tensor(a!) x, Tensor(b!)[] ys) -> int", "(Tensor x, Tensor[] ys) -> Tensor",
          "must return (Tensor x, Tensor[] ys, int)");
  refuses("(Tensor(a!) x, int n) -> ()", "(Tensor x, float n) -> Tensor", "the same types");
  refuses("(Tensor(a!) out, Tensor x) -> ()", "(Tensor y) -> Tensor", "could take (out) or (x)");
  refuses("(Tensor(a!) x, Tensor(b) y) -> Tensor(b)", "(Tensor x) -> (Tensor, Tensor)",
          "returns a view");

  EXPECT_THAT([&] { swap_op.vjp([](const Tensor& grad) { return grad; }); },
              Fails<SchemaError>("counting its written arguments", "std::span"));
  swap_op.jvp(from_vjp);
  const Op pure = lib.define("swap(Tensor a, Tensor b) -> (Tensor, Tensor)");
  EXPECT_THAT([&] { swap_op.writes_result_of(pure); }, Fails<SchemaError>("rule of its own"));
}

TEST_F(WritingOperatorRule, IsNotGivenAValueOfAnotherShape) {
  swap_op.writes_result_of(
      lib.define("swap(Tensor a, Tensor b) -> (Tensor, Tensor)")
          .composite([](const Tensor& a, const Tensor& b) { return std::tuple(b, sum(a)); }));
  EXPECT_THAT([&] { return grad(loss())(ones({2})); }, Fails<ShapeError>("argument 'b'"));
}

}  // namespace
}  // namespace strata
