#include <strata/io/dlpack.h>

#include <thread>

#include "planned.h"

namespace strata {
namespace {

using ::testing::HasSubstr;

class Planner : public PlanTest {
 protected:
  Tensor operator()(const Tensor& x) const { return relu(linear(x, weight, bias)); }

  [[nodiscard]] auto any_rows(const PlanOptions& options = {}) const {
    auto graph = trace({.symbolic = true}, [this](const Tensor& x) { return (*this)(x); }, rows(5));
    use_plans(graph, options);
    return graph;
  }

  static Tensor rows(int64_t count) { return randn({count, 128}); }

  Tensor weight = randn({512, 128}) / 32;
  Tensor bias = randn({512});
};

TEST_F(Planner, ServesAllSizesOfASymbolicGraphWithOnePlan) {
  const auto graph = any_rows();
  for (int64_t count = 2; count < 100; ++count) {
    const Tensor x = rows(count);
    EXPECT_THAT(graph(x), IsClose((*this)(x)));
  }
  EXPECT_EQ(plan_report(graph).plans_made, 1);
  EXPECT_EQ(plan_report(graph).planned_runs, 98);
}

TEST_F(Planner, KeepsThePlansThatWereUsedLast) {
  const auto scaled =
      compile([](const Tensor& x, double factor) { return x * factor; }, {.max_plans = 2});
  std::vector<int64_t> made;
  for (const double factor : {8, 9, 8, 10, 8, 9}) {
    EXPECT_THAT(scaled(bias, factor), IsClose(bias * factor));
    made.push_back(plan_report(scaled).plans_made);
  }
  EXPECT_THAT(made, ::testing::ElementsAre(1, 2, 2, 3, 3, 4));
  EXPECT_EQ(plan_report(scaled).plans_kept, 2);
}

TEST_F(Planner, ServesEveryBatchOfADataSetWithOnePlan) {
  const auto graph = any_rows();
  for (const Tensor& batch : rows(24).split(8)) {
    EXPECT_THAT(graph(batch), IsClose((*this)(batch)));
  }
  EXPECT_EQ(plan_report(graph).plans_made, 1);
  EXPECT_EQ(plan_report(graph).planned_runs, 3);
}

TEST_F(Planner, NoticesAChangedConstant) {
  const auto graph = any_rows();
  const Tensor x = rows(8);
  (void)graph(x);
  weight[3].mul_(-2);
  EXPECT_THAT(graph(x), IsClose((*this)(x)));
  EXPECT_EQ(plan_report(graph).plans_kept, 1);
}

TEST_F(Planner, ReadsAWeightAfreshOnceAPointerToItIsOut) {
  const std::vector<std::function<float*(const Tensor&)>> ways = {
      [](const Tensor& w) { return w.data<float>(); },
      [](const Tensor& w) { return w.span<float>().data(); },
      [](const Tensor& w) { return w.t().accessor<float, 2>().data(); },
      [](const Tensor& w) { return reinterpret_cast<float*>(w.raw_data()); },
      [](const Tensor& w) { return reinterpret_cast<float*>(w.storage().data()); },
      [](const Tensor& w) { return from_dlpack(to_dlpack(w)).data<float>(); },
  };
  const Tensor x = ones({64, 128});
  for (const auto& pointer_to : ways) {
    const Tensor w = ones({128, 128});
    const auto f = [&](const Tensor& v) { return linear(v, w * 2)[0][0].clone(); };
    const auto graph = planned(f, x);
    EXPECT_THAT(graph(x), HasValues(256));
    float* const first = pointer_to(w);
    for (const float value : {2.0F, 3.0F}) {
      *first = value;
      EXPECT_THAT(graph(x), HasValues(254 + (2 * value)));
      EXPECT_THAT(planned(f, x)(x), HasValues(254 + (2 * value)));
    }
    EXPECT_EQ(plan_report(graph).plans_made, 2);
    EXPECT_THAT(plan_report(graph).unpacked,
                ::testing::ElementsAre("a constant: float32[128, 128]"));
  }
}

TEST_F(Planner, PacksOutsideMemoryOnlyOnceItIsSealed) {
  std::vector<float> memory(size_t{128} * 128, 1);
  const Tensor w = from_blob(memory.data(), {128, 128});
  const Tensor x = ones({64, 128});
  auto graph = trace([](const Tensor& v, const Tensor& u) { return relu(linear(v, u)); }, x, w);
  use_plans(graph, {.weights = {1}});
  EXPECT_THAT(graph(x, w)[0][0], HasValues(128));
  memory[0] = 2;
  EXPECT_THAT(graph(x, w)[0][0], HasValues(129));
  EXPECT_THAT(plan_report(graph).unpacked, ::testing::ElementsAre("arg1: float32[128, 128]"));

  memory[0] = 3;
  w.storage().seal();
  (void)w.span<const float>();
  EXPECT_THAT(graph(x, w)[0][0], HasValues(130));
  EXPECT_THAT(plan_report(graph).unpacked, ::testing::IsEmpty());
  EXPECT_THAT(plan_report(graph).steps, ::testing::ElementsAre("mm + relu"));
}

TEST_F(Planner, FreezesNoNumberThatItReadsFromAnExposedConstant) {
  const Tensor factor = tensor(2.0);
  const auto graph =
      planned([&](const Tensor& v) { return (v * factor.item()) + factor; }, ones({1}));
  EXPECT_THAT(graph(ones({1})), HasValues({4}));
  auto* const value = factor.data<float>();
  (void)graph(ones({1}));
  *value = 3;
  EXPECT_THAT(graph(ones({1})), HasValues({6}));
}

TEST_F(Planner, LetsAWriteToAnInputReachAConstantInTheSameMemory) {
  const Tensor offset = ones({2});
  const auto graph = planned([&](const Tensor& v) { return v.mul_(2) + offset; }, ones({2}));
  EXPECT_THAT(graph(ones({2})), HasValues({3, 3}));
  EXPECT_THAT(graph(offset), HasValues({4, 4}));
}

TEST_F(Planner, NoticesAChangedOrReplacedWeightAmongTheInputs) {
  const auto f = [](const Tensor& x, const Tensor& w) { return linear(x, w * 2); };
  const Tensor x = rows(8);
  auto graph = trace(f, x, weight);
  use_plans(graph, {.weights = {1}});
  const Tensor both = stack({weight, -weight});
  for (const Tensor& w : {weight, weight, both[0], both[1]}) {
    EXPECT_THAT(graph(x, w), IsClose(f(x, w)));
  }
  both.add_(0.01);
  EXPECT_THAT(graph(x, both[1]), IsClose(f(x, both[1])));
  EXPECT_EQ(plan_report(graph).plans_made, 4);
  EXPECT_THAT(plan_report(graph).steps, ::testing::ElementsAre("mm"));
}

TEST_F(Planner, NoticesAnEditAndAnotherKernel) {
  auto graph = any_rows();
  const Tensor x = rows(8);
  (void)graph(x);
  Node& old = *graph.calls_of("aten::relu")[0];
  graph.replace(old, graph.insert_call(old, get_op("aten::silu"), {old.operands()[0]}));
  EXPECT_THAT(graph(x), IsClose(silu(linear(x, weight, bias))));

  Library overrides("aten", Library::Kind::implementation);
  overrides.extend("aten::silu").kernel(Key::cpu, [](const Tensor& y) { return -y; });
  EXPECT_THAT(graph(x), IsClose(-linear(x, weight, bias)));
  EXPECT_EQ(plan_report(graph).interpreted_runs, 0);
}

TEST_F(Planner, PlansGradientsAndInterpretsUnderAMode) {
  weight.requires_grad_();
  const auto graph = any_rows();
  const Tensor x = rows(8);
  EXPECT_THAT(gradients(graph(x).sum(), {weight})[0],
              IsClose(gradients((*this)(x).sum(), {weight})[0]));

  const NoGradScope no_grad;
  EXPECT_THAT(graph(x), IsClose((*this)(x)));
  CallNames calls;
  const ModeScope scope(calls);
  (void)graph(x);
  EXPECT_THAT(calls.names, ::testing::Contains("aten::relu"));
  EXPECT_EQ(plan_report(graph).planned_runs, 2);
  EXPECT_THAT(plan_report(graph).why_interpreted, HasSubstr("mode"));
}

TEST_F(Planner, ServesSeveralThreadsAtOnce) {
  const auto graph = any_rows({.max_plans = 2});
  const std::vector<Tensor> inputs = {rows(8), rows(9), rows(10), rows(8)};
  std::vector<Tensor> results(inputs.size());
  {
    std::vector<std::jthread> threads(inputs.size());
    for (size_t i = 0; i < inputs.size(); ++i) {
      threads[i] = std::jthread([&, i] {
        set_num_threads(1);
        for (int run = 0; run < 10; ++run) {
          results[i] = graph(inputs[i]);
        }
      });
    }
  }
  for (size_t i = 0; i < inputs.size(); ++i) {
    EXPECT_THAT(results[i], IsClose((*this)(inputs[i])));
  }
  EXPECT_EQ(plan_report(graph).planned_runs, 40);
}

TEST_F(Planner, SharesPackedWeightsBetweenPlans) {
  const auto graph = any_rows();
  (void)graph(rows(8));
  const size_t before = memory_stats().bytes_in_use;
  (void)graph(rows(1));
  EXPECT_EQ(plan_report(graph).plans_made, 2);
  EXPECT_LT(memory_stats().bytes_in_use - before, weight.storage().bytes() / 2);
}

TEST_F(Planner, DrawsAnewAndGivesFreshResultsOnEachRun) {
  const auto f = [](const Tensor& x) { return std::pair(x + randn({3}), ones({3}) * 2); };
  const Tensor x = zeros({3});
  const auto graph = planned(f, x);
  for (const int seed : {1, 2}) {
    manual_seed(seed);
    const auto [noisy, twos] = graph(x);
    manual_seed(seed);
    EXPECT_THAT(noisy, IsClose(f(x).first));
    EXPECT_THAT(twos, IsClose(full({3}, 2.0)));
    twos.zero_();
  }
}

TEST_F(Planner, RunsWhatDependsOnDataAndHigherOrderOperators) {
  const auto f = [&](const Tensor& x) {
    const Tensor y = (*this)(x);
    return std::pair(exp(-masked_select(y, y > 1)) * y.sum().item() / 4096,
                     map([](const Tensor& row) { return tanh(row).sum(); }, y));
  };
  EXPECT_THAT(checked_steps(f, rows(8)), ::testing::Contains("addmm + relu"));
}

TEST_F(Planner, ReportsBadArgumentsAsTheInterpreterDoes) {
  const auto graph =
      planned([&](const Tensor& at) { return embedding(weight, at); }, tensor({1, 2}));
  EXPECT_THAT([&] { return graph(tensor({1, 2, 3})); }, Fails<GuardError>("arg0", "dim 0"));
  EXPECT_THAT([&] { return graph(tensor({1, 512})); }, Fails<IndexError>("512"));
  EXPECT_THAT(graph(tensor({1, 2})), IsClose(weight.slice(0, 1, 3)));
}

TEST_F(Planner, RefusesAResultThatBreaksItsShapeRule) {
  Library lib("plan_test");
  const auto shrink = lib.define<Tensor(const Tensor&)>("shrink(Tensor x) -> Tensor")
                          .shape(same_as_input)
                          .kernel(Key::cpu, [](const Tensor& x) { return x.slice(0, 1).clone(); });
  const auto graph = planned([&](const Tensor& x) { return sin(shrink(x)); }, ones({4}));
  EXPECT_THAT([&] { return graph(ones({4})); }, Fails<GuardError>("float32[3]", "shape rule"));
}

TEST_F(Planner, ChecksItsOptions) {
  auto graph = trace([](const Tensor& x) { return -x; }, bias);
  EXPECT_THAT([&] { return plan_report(graph); }, Fails<GraphError>("use_plans"));
  EXPECT_THAT([&] { use_plans(graph, {.max_plans = 0}); }, Fails<ValueError>("max_plans"));
  EXPECT_THAT([&] { use_plans(graph, {.weights = {1}}); }, Fails<ValueError>("input 1"));
}

}  // namespace
}  // namespace strata
