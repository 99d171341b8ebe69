#include <strata/runtime.h>

#include <cmath>

#include "support.h"

namespace strata {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;
using Tensors = std::vector<Tensor>;
using Grads = std::span<const Tensor>;

class CustomOperator : public ::testing::Test {
 protected:
  auto define_cube() {
    return define_op(lib, {.name = "cube", .arguments = {"x"}},
                     [](const Tensor& v) { return v * v * v; });
  }

  /// Gives 2x and 3x.
  auto define_pair() {
    return define_op(lib, {.name = "pair", .arguments = {"x"}},
                     [](const Tensor& v) { return std::tuple(v * 2, v * 3); });
  }

  Library lib{"custom"};
  Tensor x = tensor({1.0, 2.0});
  Tensor leaf = tensor({1.0, 2.0}).requires_grad_();
};

TEST_F(CustomOperator, IsOneNodeOfATraceAndItsKernelDoesNotRun) {
  int runs = 0;
  const auto cube = define_cube().shape(same_as_input).kernel(Key::cpu, [&](const Tensor& v) {
    ++runs;
    return v * v * v;
  });
  const auto graph = trace([&](const Tensor& v) { return cube(v); }, x);
  EXPECT_EQ(runs, 0);
  EXPECT_THAT(fmt::format("{}", graph),
              ::testing::AllOf(HasSubstr("cube"), ::testing::Not(HasSubstr("mul"))));
  EXPECT_THAT(graph(x), HasValues({1, 8}));
}

TEST_F(CustomOperator, WithInferredWritesIsFunctionalized) {
  const auto shift = define_op(lib, {.name = "shift_", .arguments = {"x", "by"}, .mutates = {"x"}},
                               [](const Tensor& v, double by) { v.add_(by); });
  const auto f = [&](const Tensor& v) {
    shift(v, 10);
    return v * 2;
  };
  EXPECT_THAT(functionalize(f)(x), HasValues({22, 24}));
  EXPECT_THAT(x, HasValues({11, 12}));
}

TEST_F(CustomOperator, IsHeldToItsSchemaOnlyUnderSchemaCheck) {
  const ExcludeKeys unchecked(Key::schema_check);  // The kernels lie on purpose.
  const auto same =
      define_op(lib, {.name = "same", .arguments = {"x"}}, [](const Tensor& v) { return v; });
  const auto nudge =
      define_op(lib, {.name = "nudge", .arguments = {"x", "by"}}, [](const Tensor& v, double by) {
        Tensor doubled = v * 2;
        *v.data<float>() += static_cast<float>(by);
        return doubled;
      });
  EXPECT_TRUE(same(x).shares_storage(x));
  EXPECT_THAT(nudge(x, 1), HasValues({2, 4}));
  SchemaCheckMode checker;
  const ModeScope scope(checker);
  EXPECT_THAT([&] { same(x); }, Fails<SchemaViolation>("custom::same", "alias"));
  EXPECT_THAT([&] { nudge(tensor({1.0, 2.0}), 1); },
              Fails<SchemaViolation>("custom::nudge", "mutat"));
  EXPECT_THAT([&] { nudge(tensor({1e6, 2e6}), 1); },
              Fails<SchemaViolation>("custom::nudge", "mutat"));
  EXPECT_NO_THROW(nudge(tensor({NAN, 2.0}), 0));
}

TEST_F(CustomOperator, GetsANewSymbolInTheRangeThatItAsksFor) {
  const auto op = define_cube().shape([](ShapeContext& context) {
    return TensorSpec({context.new_size(), context.new_size(), context.new_size(2, 5)},
                      DType::float32);
  });
  FakeMode mode;
  const ModeScope scope(mode);
  const Shape sizes = op(x).sym_sizes();
  EXPECT_EQ(range_of(sizes[0]), SymRange());
  EXPECT_EQ(range_of(sizes[2]), (SymRange{2, 5}));
  EXPECT_TRUE(sizes[2] > 1);
  EXPECT_THROW((void)static_cast<bool>(sizes[0] == sizes[1]), DataDependentError);
  for (const auto& range : {SymRange{-1, 4}, SymRange{3, 2}}) {
    op.shape([range](ShapeContext& context) {
      return TensorSpec({context.new_size(range.min, range.max)}, DType::float32);
    });
    EXPECT_THAT([&] { op(x); },
                Fails<ValueError>(fmt::format("between {} and {}", range.min, range.max)));
  }
}

TensorSpec any_length(ShapeContext& context) { return {{context.new_size()}, DType::float32}; }

TEST_F(CustomOperator, CannotAskForASymbolInARealCall) {
  const auto op = define_op(lib, {.name = "f", .arguments = {"x"}}, [](const Tensor&, Tensor&) {
                  }).shape(any_length);
  EXPECT_THAT([&] { op(x); }, Fails<DataDependentError>("custom::f", "only fake tensors"));
}

TEST_F(CustomOperator, AFakeModeThatDisallowsSymbolsQuotesTheShapeRule) {
  const auto op = define_cube().shape(any_length);
  const std::string where = fmt::format("tests/modes/custom_operator_test.cpp:{}", __LINE__ - 1);
  FakeMode mode({}, {.allows_unbacked = false});
  const ModeScope scope(mode);
  EXPECT_THAT([&] { op(x); }, Fails<DataDependentError>("custom::cube", where, "a size"));
  EXPECT_THAT([&] { return sum(x).item(); }, Fails<DataDependentError>("a number", "ops/src/"));
  op.shape(same_as_input);
  EXPECT_TRUE(is_fake(op(x)));
}

TEST_F(CustomOperator, PreparesItsBackwardOnceAfterTheKernelAndOnlyIfThatMayRun) {
  std::vector<std::string> events;
  const auto op = define_op(lib, {.name = "scale", .arguments = {"x", "n=2", "*", "by=0.5"}},
                            [&](const Tensor& v, int64_t n, double by) {
                              events.emplace_back("kernel");
                              return v * n * by;
                            })
                      .vjp([&](VjpContext&, Unused, int64_t n, double by) {
                        events.push_back(fmt::format("{} {}", n, by));
                        return [=](const Tensor& grad) { return grad * n * by; };
                      });
  op.call({x});
  {
    const NoGradScope off;
    op.call({leaf});
  }
  const std::vector<Keyword> keywords = {{"by", 4.0}};
  op.call(op.schema().bind(Values{leaf}, keywords))[0].as<Tensor>().sum().backward();
  EXPECT_THAT(events, ElementsAre("kernel", "kernel", "kernel", "2 4"));
  EXPECT_THAT(leaf.grad(), HasValues({8, 8}));
}

TEST_F(CustomOperator, CannotReadWhatItSavedOnceThatIsWritten) {
  const auto cube = define_cube().vjp([](VjpContext& context, const Tensor& v) {
    return [saved = context.save(v)](const Tensor& grad) {
      return 3 * saved.get() * saved.get() * grad;
    };
  });
  const Tensor input = leaf * 1;
  const Tensor y = cube(input).sum();
  input.add_(1);
  EXPECT_THAT([&] { y.backward(); },
              Fails<AutogradError>("custom::cube", "has since been written"));
}

TEST_F(CustomOperator, HasAGradientSlotForEachTensorOfAListAndNoneForOtherValues) {
  Needs needs;
  Tensors received;
  const auto op =
      define_op(lib, {.name = "swap", .arguments = {"n", "xs"}}, [](int64_t n, const Tensors& xs) {
        return std::tuple(n, Tensors{xs[1] * n, xs[0] * n}, ones({1}, DType::int64));
      }).vjp([&](VjpContext& context, int64_t n) {
        needs = context.needs();
        return [&, n](Grads grads) {
          received.assign(grads.begin(), grads.end());
          return Tensors{Tensor(), grads[0] * n};
        };
      });
  const auto backward = [&] { std::get<1>(op(3, {x, leaf}))[0].sum().backward(); };
  backward();
  EXPECT_THAT(needs, ElementsAre(false, true));
  EXPECT_THAT(received, ElementsAre(HasValues({1, 1}), HasValues({0, 0}),
                                    ::testing::Property(&Tensor::defined, false)));
  EXPECT_THAT(leaf.grad(), HasValues({3, 3}));
  op.vjp([](Grads grads) { return Tensors{grads[0]}; });
  EXPECT_THAT(backward, Fails<AutogradError>("custom::swap", "1 gradients for 2"));
}

TEST_F(CustomOperator, ANonDifferentiableResultKeepsItsSlotAndIsAConstantInEveryMode) {
  Tensors received;
  const auto pair = define_pair()
                        .non_differentiable_result(0)
                        .vjp([&](Grads grads) {
                          received.assign(grads.begin(), grads.end());
                          return grads[0] * 2 + grads[1] * 3;
                        })
                        .jvp(from_vjp);
  const auto [constant, varying] = pair(leaf);
  EXPECT_FALSE(constant.requires_grad());
  (constant + varying).sum().backward();
  EXPECT_THAT(received, ElementsAre(HasValues({0, 0}), HasValues({1, 1})));
  EXPECT_THAT(leaf.grad(), HasValues({3, 3}));

  const auto total = [&](const Tensor& v) {
    const auto [a, b] = pair(v);
    return (a + b).sum();
  };
  EXPECT_THAT(grad(total)(x), HasValues({3, 3}));
  EXPECT_THAT(jvp(total, x, ones({2})).second, HasValues(6));
  EXPECT_THAT(vmap(grad(total))(x), HasValues({3, 3}));
}

TEST_F(CustomOperator, ANonDifferentiableResultIsSavedAsAConstant) {
  const auto pair = define_pair().non_differentiable_result(0).vjp(
      [](Grads grads, const Result& constant) { return grads[1] * constant; });
  const auto total = [&](const Tensor& v) { return std::get<1>(pair(v)).sum(); };
  const Tensor first = gradients(total(leaf), {leaf}, {}, {.create_graph = true})[0];
  EXPECT_THAT(first, HasValues({2, 4}));
  EXPECT_FALSE(first.requires_grad());
  EXPECT_THAT(grad([&](const Tensor& v) { return grad(total)(v).sum(); })(x), HasValues({0, 0}));
}

TEST_F(CustomOperator, AResultIsDifferentiableAgainOnceTheLibraryThatMarkedItIsGone) {
  const auto pair = define_pair();
  {
    Library other("other");
    other.extend(pair).non_differentiable_result(1);
    EXPECT_FALSE(std::get<1>(pair(leaf)).requires_grad());
  }
  EXPECT_TRUE(std::get<1>(pair(leaf)).requires_grad());
}

TEST_F(CustomOperator, ItsBatchRuleSeesTheDimsWhereTheyAre) {
  int runs = 0;
  const auto op =
      define_op(lib, {.name = "f", .arguments = {"x", "n", "ys", "*", "by=0.5"}},
                [](const Tensor& v, int64_t, const Tensors&, double) { return v * 1; })
          .batch([&](const BatchCall& call) {
            ++runs;
            EXPECT_EQ(call.batch_size, 3);
            EXPECT_EQ(call.randomness, Randomness::same);
            EXPECT_THAT(call.dims, ElementsAre(ElementsAre(1), ElementsAre(),
                                               ElementsAre(std::nullopt, 1), ElementsAre()));
            EXPECT_THAT(call.args[0].as<Tensor>().sizes(), ElementsAre(2, 3));
            EXPECT_EQ(call.args[3].as<double>(), 0.25);
            return BatchResult{call.op.call(call.args), {1}};
          });
  const auto f = [&](const Tensor& v) { return op(v, 7, {x, v}, 0.25) + op(x, 7, {x}, 0.25); };
  const Tensor batch = tensor({{10.0, 20.0, 30.0}, {40.0, 50.0, 60.0}});
  EXPECT_THAT(vmap(f, {.in_dims = {1}, .randomness = Randomness::same})(batch),
              HasValues({{11, 42}, {21, 52}, {31, 62}}));
  EXPECT_EQ(runs, 1);
}

TEST_F(CustomOperator, ItsBatchRuleGivesADimForEachResultOrOneForAll) {
  BatchDims dims;
  const auto pair = define_pair().batch(
      [&](const BatchCall& call) { return BatchResult{call.op.call(call.args), dims}; });
  const auto second = [&] {
    return std::get<1>(vmap([&](const Tensor& v) { return pair(v); })(x));
  };
  dims = {0};
  EXPECT_THAT(second(), HasValues({3, 6}));
  dims = {0, std::nullopt};
  EXPECT_THAT(second(), HasValues({{3, 6}, {3, 6}}));
  dims = {0, 0, 0};
  EXPECT_THAT(second, Fails<DispatchError>("custom::pair", "2 tensors and 3 dims"));
  dims = {0, 1};
  EXPECT_THAT(second, Fails<DispatchError>("custom::pair", "at dim 1"));
}

}  // namespace
}  // namespace strata
