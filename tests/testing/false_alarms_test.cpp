#include "float32_ops.h"

// Right operators, which must pass.
namespace strata::float32_ops {
namespace {

auto HasPassed(Check check) {
  return ::testing::ResultOf([=](const OpcheckReport& report) { return report[check].status; },
                             CheckResult::Status::passed);
}

struct RightFormula {
  std::string name;
  Formula f;
  Gradient gradient;
};

std::ostream& operator<<(std::ostream& out, const RightFormula& right) { return out << right.name; }

using In = const Tensor&;

Tensor standardized(In x) {
  const Tensor centred = x - mean(x, -1, true);
  return centred * rsqrt(mean(centred * centred, -1, true) + 1e-5);
}

const std::vector<RightFormula> right_formulas = {
    {"LogSoftmax", [](In x) { return log_softmax(x, -1); },
     [](In g, In x) { return g - (softmax(x, -1) * sum(g, -1, true)); }},
    {"Softmax", [](In x) { return softmax(x, -1); },
     [](In g, In x) { return softmax(x, -1) * (g - sum(g * softmax(x, -1), -1, true)); }},
    {"LayerNorm", standardized,
     [](In g, In x) {
       const Tensor y = standardized(x);
       return (g - mean(g, -1, true) - (y * mean(g * y, -1, true))) *
              rsqrt(mean(square(x - mean(x, -1, true)), -1, true) + 1e-5);
     }},
    {"ChainedSum", chained_squares, [](In g, In x) { return 2 * g * x; }},
    {"Mean", [](In x) { return mean(x); },
     [](In g, In x) { return g * ones_like(x) / x.sym_numel(); }},
    {"Cumsum", [](In x) { return cumsum(x, -1); },
     [](In g, In) { return flip(cumsum(flip(g, {-1}), -1), {-1}); }},
    {"Clamp", [](In x) { return clamp(x, -0.5, 0.5); },
     [](In g, In x) { return g * (abs(x) < 0.5); }},
    {"SumOfKinks", [](In x) { return sum(abs(x - 0.25)); },
     [](In g, In x) { return g * sign(x - 0.25); }},
    {"Max", [](In x) { return x - amax(x, -1, true); },
     [](In g, In x) { return g - ((x == amax(x, -1, true)) * sum(g, -1, true)); }},
    {"Jumps", [](In x) { return floor(4 * x) * x; }, [](In g, In x) { return g * floor(4 * x); }},
    {"Steep", [](In x) { return sin(200 * x); }, [](In g, In x) { return 200 * g * cos(200 * x); }},
    {"Pole", [](In x) { return 1 / x; }, [](In g, In x) { return -g / (x * x); }},
    {"LargeValued", [](In x) { return 1e4 + tanh(x); },
     [](In g, In x) { return g * (1 - square(tanh(x))); }},
    {"Cancelling", [](In x) { return log(1 + (x * x)); },
     [](In g, In x) { return 2 * g * x / (1 + (x * x)); }},
};

class RightGradient : public ::testing::TestWithParam<RightFormula> {};

TEST_P(RightGradient, PassesAtAnySizeAndScale) {
  Library lib("right");
  const Op op = define_unary(lib, GetParam().f, GetParam().gradient).jvp(from_vjp);
  const OpcheckOptions options{
      .checks = {Check::gradient, Check::second_gradient, Check::forward_mode}, .variants = false};
  for (const Tensor& x : {normal_sample({256, 512}), normal_sample({3, 5}),
                          1e3 * normal_sample({8, 512}), 1e-3 * normal_sample({8, 512})}) {
    const OpcheckReport report = opcheck(op, Sample{x}, options);
    EXPECT_THAT(report, Passes());
    EXPECT_THAT(report, HasPassed(Check::gradient));
  }
}

INSTANTIATE_TEST_SUITE_P(Float32, RightGradient, ::testing::ValuesIn(right_formulas),
                         ::testing::PrintToStringParamName());

class NoFalseAlarm : public ::testing::Test {
 protected:
  Library lib_{"right"};
};

TEST_F(NoFalseAlarm, AtOrBesideAKink) {
  const Op op =
      define_unary(lib_, [](In x) { return relu(x - 1); }, [](In g, In x) { return g * (x > 1); });
  EXPECT_THAT(opcheck(op, tensor({1.0, 1.000001, 0.99999, 1.0001, 0.999, 1.01})), Passes());
}

TEST_F(NoFalseAlarm, ForALargeKernelThatRefusesOtherDTypesAndStrides) {
  const OpcheckReport report =
      opcheck(define_rms_norm(lib_), Sample{normal_sample({256, 512}), normal_sample({512}, 1)},
              {.variants = false});
  EXPECT_THAT(report, Passes());
  for (const Check check :
       {Check::trace, Check::gradient, Check::second_gradient, Check::forward_mode, Check::vmap}) {
    EXPECT_THAT(report, HasPassed(check));
  }
}

TEST_F(NoFalseAlarm, WhereABatchRuleSumsInAnotherOrder) {
  const auto op = define_unary(lib_, chained_squares, [](In g, In x) { return 2 * g * x; })
                      .jvp(from_vjp)
                      .batch([](const BatchCall& call) {
                        return BatchResult{{sum(square(batch_first(call, 0)), {1, 2})}};
                      });
  EXPECT_THAT(opcheck(op, normal_sample({256, 512})), Passes());
}

TEST_F(NoFalseAlarm, ForAProductWithABatchRule) {
  const auto op =
      lib_.define("product(Tensor a, Tensor b) -> Tensor")
          .shape([](const TensorSpec& a, const TensorSpec& b) {
            return TensorSpec({a.shape[0], b.shape[1]}, a.dtype);
          })
          .kernel(Key::cpu,
                  [](In a, In b, Tensor& out) {
                    require_float32(a);
                    out.copy_(mm(a, b));
                  })
          .vjp([](In g, In a, In b) { return std::pair(mm(g, b.t()), mm(a.t(), g)); })
          .jvp(from_vjp)
          .batch([](const BatchCall& call) {
            return BatchResult{{flip(
                matmul(flip(batch_first(call, 0), {2}), flip(batch_first(call, 1), {1, 2})), {2})}};
          });
  EXPECT_THAT(opcheck(op, Sample{normal_sample({256, 512}), normal_sample({512, 16}, 1)},
                      {.variants = false}),
              Passes());
}

TEST_F(NoFalseAlarm, ForTheRoundingOfHalfTypes) {
  for (const DType dtype : {DType::bfloat16, DType::float16}) {
    for (const Shape& shape : {Shape{1}, Shape{3, 4}, Shape{16, 512}}) {
      const Tensor x = (3 * normal_sample(shape)).to(dtype);
      const OpcheckOptions options{.checks = {Check::gradient}, .variants = false};
      for (const OpcheckReport& report :
           {opcheck("aten::tanh", Sample{x}, options), opcheck("aten::sigmoid", Sample{x}, options),
            opcheck("aten::log_softmax.int", Sample{x, -1}, options),
            opcheck("aten::layer_norm", Sample{x, Shape{shape.back()}}, options)}) {
        EXPECT_THAT(report, HasPassed(Check::gradient));
      }
    }
  }
}

TEST_F(NoFalseAlarm, ForSizesThatDependOnData) {
  for (const bool is_tagged : {false, true}) {
    Library lib("sized");
    const auto op = lib.define("keep(Tensor x, float least) -> Tensor")
                        .shape([](ShapeContext& context, const TensorSpec& x) {
                          return TensorSpec({context.new_size()}, x.dtype);
                        })
                        .kernel(Key::cpu,
                                [](In x, double least) {
                                  require_float32(x);
                                  return masked_select(x, x > least);
                                })
                        .vjp([](In g, In x, double least) {
                          return masked_scatter(zeros_like(x), x > least, g);
                        });
    if (is_tagged) {
      op.tag(Tag::data_dependent);
    }
    const Tensor x = tensor({0.5, 1.0001, 2.0, 0.999, 1.02, -1.0});
    for (const double least : {1.0, 5.0, -5.0}) {
      EXPECT_THAT(opcheck(op, x, least), ::testing::AllOf(Passes(), HasPassed(Check::gradient)));
    }
  }
}

TEST_F(NoFalseAlarm, ForAKernelWithoutAnyRule) {
  const auto op = lib_.define("positive(Tensor x) -> Tensor").kernel(Key::cpu, [](In x) {
    require_float32(x);
    return masked_select(x, x > 1);
  });
  const Sample sample{tensor({1.01, 2.0, 0.5})};
  const OpcheckReport report = opcheck(op, sample);
  EXPECT_THAT(report, Passes());
  EXPECT_THAT(report[Check::fake].detail, ::testing::HasSubstr("no shape rule"));
  EXPECT_THAT(opcheck(op, sample, {.needs_rules = true}), FailsAt(Check::fake));
}

TEST_F(NoFalseAlarm, ForAKernelThatOnlyWrites) {
  const auto op =
      lib_.define("store_(Tensor key, Tensor(a!) keys, Tensor(b!) counts, Tensor slots) -> ()")
          .kernel(Key::cpu, [](In key, In keys, In counts, In slots) {
            require_dense_float32(keys);
            for (int64_t i = 0; i < slots.numel(); ++i) {
              keys[slots[i].item<int64_t>()].copy_(key[i]);
              counts[slots[i].item<int64_t>()].add_(1);
            }
          });
  const Sample sample{normal_sample({2, 4}), normal_sample({5, 4}), zeros({5}), tensor({3, 0})};
  EXPECT_THAT(opcheck(op, sample, {.variants = false}),
              ::testing::AllOf(Passes(), HasPassed(Check::vmap)));
}

TEST_F(NoFalseAlarm, ForABackwardKernelThatIsOpaque) {
  const auto backward = lib_.define<Tensor(In, In)>("backward(Tensor grad, Tensor x) -> Tensor")
                            .kernel(Key::cpu, [](In grad, In x) {
                              require_dense_float32(x);
                              return (2 * grad * x).contiguous();
                            });
  const auto op = lib_.define("forward(Tensor x) -> Tensor")
                      .shape(same_as_input)
                      .kernel(Key::cpu, [](In x, Tensor& out) { out.copy_(x * x); })
                      .vjp([=](In grad, In x) { return backward(grad, x); });
  const OpcheckReport report = opcheck(op, normal_sample({3, 4}).requires_grad_());
  EXPECT_THAT(report,
              ::testing::AllOf(Passes(), HasPassed(Check::gradient), HasPassed(Check::vmap)));
  EXPECT_EQ(report[Check::second_gradient].status, CheckResult::Status::skipped);
}

TEST_F(NoFalseAlarm, FromExamplesThatAKernelCouldNotTrust) {
  bool was_invalid = false;
  const auto op =
      lib_.define("score(Tensor boxes, Tensor scores, Tensor pairs) -> Tensor")
          .shape([](Unused, const TensorSpec& scores) { return same_as_input(scores); })
          .kernel(Key::cpu,
                  [&](In boxes, In scores, In pairs, Tensor& out) {
                    was_invalid =
                        was_invalid ||
                        any(select(boxes, -1, 0) > select(boxes, -1, 1)).item<bool>() ||
                        any(slice(scores, -1, 1) > slice(scores, -1, 0, -1)).item<bool>() ||
                        any(select(pairs, -1, 0) > 1).item<bool>();
                    out.copy_(scores * sum(boxes, -1) * sum(pairs, -1));
                  })
          .batch([](const BatchCall& call) {
            return BatchResult{
                call.op.call({batch_first(call, 0), batch_first(call, 1), batch_first(call, 2)})};
          });
  const Sample sample{tensor({{3.0, 4.0}, {0.0, 2.0}, {1.0, 5.0}}), tensor({0.9, 0.5, 0.1}),
                      tensor({{1, 7}, {0, 9}, {1, 5}})};
  EXPECT_THAT(opcheck(op, sample, {.checks = {Check::vmap}, .variants = false}),
              HasPassed(Check::vmap));
  EXPECT_FALSE(was_invalid);
}

}  // namespace
}  // namespace strata::float32_ops
