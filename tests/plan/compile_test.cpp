#include <strata/strata.h>

#include "planned.h"

// What a compiled function notices, and what it leaves to the function itself.
namespace strata {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;
using Compile = PlanTest;

struct Moments {
  Tensor mean;
  std::optional<Tensor> spread;
  int64_t count = 0;
  static constexpr std::tuple tree_fields{Field{"mean", &Moments::mean},
                                          Field{"spread", &Moments::spread},
                                          Field{"count", &Moments::count}};
};

TEST_F(Compile, TakesAndGivesTheTypesOfTheFunction) {
  const auto f = compile([](const TensorMap& parts, const std::string& key, bool has_spread) {
    const Tensor& x = parts.at(key);
    return Moments{x.mean(), has_spread ? std::optional(x.var()) : std::nullopt, std::ssize(parts)};
  });
  const TensorMap parts = {{"a", tensor({1.0, 3.0})}, {"b", tensor({2.0, 6.0})}};
  for (int round = 0; round < 2; ++round) {
    const Moments first = f(parts, std::string("a"), false);
    EXPECT_THAT(first.mean, HasValues(2));
    EXPECT_FALSE(first.spread.has_value());
    EXPECT_EQ(first.count, 2);
    EXPECT_THAT(f(parts, std::string("b"), true).spread.value_or(Tensor()), HasValues(8));
    EXPECT_THAT(
        f(TensorMap{{"a", parts.at("b")}, {"c", parts.at("a")}}, std::string("a"), false).mean,
        HasValues(4));
  }
  EXPECT_EQ(plan_report(f).plans_made, 3);
  EXPECT_EQ(plan_report(f).planned_runs, 6);
}

TEST_F(Compile, MakesASizeSymbolicOnceItHasVaried) {
  const auto plain = [](const Tensor& x, SymInt start) {
    return softmax(x.slice(0, start) * x.sym_size(0), 1);
  };
  const auto f = compile(plain);
  for (int64_t rows = 10; rows < 40; ++rows) {
    const Tensor x = randn({rows, 3});
    EXPECT_THAT(f(x, SymInt(rows / 4)), IsClose(plain(x, rows / 4)));
  }
  EXPECT_LE(plan_report(f).plans_made, 3);
  EXPECT_EQ(plan_report(f).interpreted_runs, 0);
}

TEST_F(Compile, TracesAgainWhenABranchOnASizeGoesTheOtherWay) {
  const auto f = compile([](const Tensor& x) { return x.sym_size(0) > 4 ? x.sum() : -x.sum(); });
  for (const int64_t n : {2, 3, 5, 4, 9, 1, 0}) {
    EXPECT_THAT(f(ones({n})), HasValues(n > 4 ? n : -n));
  }
  EXPECT_EQ(plan_report(f).interpreted_runs, 0);
}

TEST_F(Compile, ReadsCapturedTensorsAfresh) {
  Tensor w = ones({16, 16});
  const auto f = compile([&](const Tensor& x) { return matmul(x, w)[0]; });
  const Tensor x = ones({16});
  EXPECT_THAT(f(x), HasValues(16));
  w.mul_(2);
  EXPECT_THAT(f(x), HasValues(32));
  const Tensor old = w;
  w = w + 1;
  EXPECT_THAT(f(x), HasValues(48));
  Tensor other = eye(16);
  std::swap(w, other);
  EXPECT_THAT(f(x), HasValues(1));
  EXPECT_EQ(plan_report(f).interpreted_runs, 0);
}

TEST_F(Compile, StopsPackingAWeightThatKeepsChanging) {
  const Tensor w = zeros({16, 16});
  const auto f = compile([&](const Tensor& x) { return mm(x, w)[0][0]; });
  for (int step = 1; step < 100; ++step) {
    w.add_(1);
    EXPECT_THAT(f(ones({4, 16})), HasValues(16 * step));
  }
  EXPECT_EQ(plan_report(f).plans_made, 5);
  EXPECT_EQ(plan_report(f).planned_runs, 99);
}

TEST_F(Compile, StopsMakingPlansThatServeOnlyOnce) {
  const auto f = compile([](const Tensor& x, double shift) { return x + shift; });
  for (int step = 0; step < 200; ++step) {
    EXPECT_THAT(f(zeros({}), step + 0.5), HasValues(step + 0.5));
  }
  EXPECT_LT(plan_report(f).plans_made, 40);
  EXPECT_THAT(plan_report(f).why_interpreted, HasSubstr("too few calls"));
}

TEST_F(Compile, FollowsAModule) {
  nn::Sequential model{nn::Linear(4, 16), nn::BatchNorm1d(16), nn::Dropout(0.5)};
  const auto compiled = compile(model);
  const Tensor x = randn({6, 4});
  const auto expect_same = [&] {
    const TensorMap before =
        tree_map([](const Tensor& each) { return each.detach().clone(); }, model.state_dict());
    manual_seed(1);
    const Tensor actual = compiled(x);
    const TensorMap after =
        tree_map([](const Tensor& each) { return each.detach().clone(); }, model.state_dict());
    model.load_state_dict(before);
    manual_seed(1);
    EXPECT_THAT(actual, IsClose(Tensor(model(x))));
    expect_close(after, model.state_dict());
  };
  expect_same();
  model.eval();
  expect_same();
  model.replace("0", nn::Linear(4, 16));
  expect_same();
  model.train();
  expect_same();
  EXPECT_EQ(plan_report(compiled).interpreted_runs, 0) << plan_report(compiled).why_interpreted;
}

TEST_F(Compile, NoticesAModuleOrAGraphThatHasTakenThePlaceOfAnother) {
  std::optional<nn::Linear> layer(std::in_place, 2, 2);
  nn::ModuleList<nn::Linear> more{nn::Linear(2, 2)};
  auto graph = trace([](const Tensor& x) { return -x; }, ones({2}));
  const auto plain = [&](Tensor x) {
    for (const nn::Linear& each : more) {
      x = each(x);
    }
    return graph(layer.value()(x));
  };
  const auto f = compile(plain);
  const std::vector<Tensor> kept = layer.value().parameters();
  const std::array<std::function<void()>, 4> changes = {
      [] {}, [&] { layer.emplace(2, 2); }, [&] { more.push_back(nn::Linear(2, 2)); },
      [&] { graph = trace([](const Tensor& x) { return x * 3; }, ones({2})); }};
  for (const auto& change : changes) {
    change();
    EXPECT_THAT(f(ones({2})), IsClose(plain(ones({2}))));
  }
  EXPECT_EQ(plan_report(f).planned_runs, 4);
}

TEST_F(Compile, CopiesOnlyAtTheSizesAtWhichTheFunctionDoes) {
  const auto plain = [](const Tensor& x) {
    const Tensor h = x * 2;
    h.slice(1, 0, 4).contiguous().add_(1);
    h.slice(1, 0, 5).reshape({-1}).mul_(3);
    return h.sum();
  };
  const auto f = compile(plain);
  for (const int64_t columns : {6, 7, 5, 4, 9}) {
    EXPECT_THAT(f(ones({3, columns})), IsClose(plain(ones({3, columns}))));
  }
}

TEST_F(Compile, GivesEmptyResultsThatAreAlike) {
  const auto [a, b] = compile([] { return std::pair(arange(0), arange(0)); })();
  EXPECT_EQ(a.numel() + b.numel(), 0);
  EXPECT_FALSE(a.is_same(b));
}

TEST_F(Compile, LeavesForkedDrawsAndMemoryOfItsOwnToTheFunction) {
  const auto peek = compile([] {
    const ForkGenerators fork({default_generator()});
    return rand({2});
  });
  const auto wraps = compile([](const Tensor& x) {
    std::vector<float> own = {1, 2};
    return from_blob(own.data(), {2}) * x;
  });
  for (int call = 0; call < 2; ++call) {
    const Tensor preview = peek();
    EXPECT_THAT(rand({2}), IsClose(preview));
    EXPECT_THAT(wraps(ones({2})), HasValues({1, 2}));
  }
  EXPECT_THAT(plan_report(wraps).why_interpreted, HasSubstr("from_blob"));
}

TEST_F(Compile, CallsAModuleItselfWhileThatHasAHook) {
  nn::Linear model(2, 2);
  const auto compiled = compile(model);
  (void)compiled(ones({2}));
  int calls = 0;
  HookHandle hook = model.register_forward_hook(
      [&](const nn::AnyModule&, const ValueTree&, const ValueTree&) { ++calls; });
  (void)compiled(ones({2}));
  (void)compiled(ones({2}));
  EXPECT_EQ(calls, 2);
  hook.remove();
  (void)compiled(ones({2}));
  EXPECT_EQ(plan_report(compiled).planned_runs, 2);
  EXPECT_THAT(plan_report(compiled).why_interpreted, HasSubstr("hooks"));
}

TEST_F(Compile, CallsTheFunctionItselfWhereNoPlanCouldDoTheSame) {
  Tensor total = zeros({});
  const auto stores = compile([&](const Tensor& x) { total = total + x; });
  const auto branches = compile([](const Tensor& x) { return x.item<double>() > 0 ? x : -x; });
  for (const double value : {1, -2, 4}) {
    stores(tensor(value));
    EXPECT_THAT(branches(tensor(value)), HasValues(std::abs(value)));
  }
  EXPECT_THAT(total, HasValues(3));
  EXPECT_THAT(plan_report(stores).why_interpreted, HasSubstr("variable"));
  EXPECT_EQ(plan_report(branches).interpreted_runs, 3);
}

TEST_F(Compile, PlansAFunctionOnceItHasFilledItsCache) {
  Tensor table;
  const auto f = compile([&](const Tensor& x) {
    if (!table.defined()) {
      table = arange(3) * 2;
    }
    return x + table;
  });
  for (int call = 0; call < 3; ++call) {
    EXPECT_THAT(f(ones({3})), HasValues({1, 3, 5}));
  }
  EXPECT_EQ(plan_report(f).planned_runs, 2);
}

TEST_F(Compile, RefusesAFunctionThatCollectsTensors) {
  std::vector<Tensor> seen;
  const auto f = compile([&](const Tensor& x) { return seen.emplace_back(sin(x)); });
  EXPECT_THAT([&] { return f(ones({2})); }, Fails<TraceError>("leaves a tensor outside"));
}

TEST_F(Compile, ThrowsWhatTheFunctionWouldAfterTheSameWrites) {
  const Tensor count = zeros({});
  const auto f = compile([&](const Tensor& table, const Tensor& at) {
    count.add_(1);
    Tensor row = index_select(table, 0, at);
    count.add_(10);
    return row;
  });
  (void)f(ones({3}), tensor({2}));
  EXPECT_THAT([&] { return f(ones({3}), tensor({3})); }, Fails<IndexError>("index_select"));
  EXPECT_THAT(count, HasValues(12));
  EXPECT_THAT([&] { return f(ones({3}), ones({1})); }, Fails<TypeError>("index_select"));
  EXPECT_THAT(count, HasValues(13));
}

TEST_F(Compile, LetsAWriteReachAnotherArgumentInTheSameMemory) {
  const auto f = compile([](const Tensor& a, const Tensor& b) { return a.add_(1) * b; });
  const Tensor x = ones({4});
  EXPECT_THAT(f(x.slice(0, 0, 2), x.slice(0, 2)), HasValues({2, 2}));
  EXPECT_THAT(f(x.slice(0, 0, 2), x.slice(0, 1, 3)), HasValues({9, 3}));
  EXPECT_THAT(f(x, x), HasValues({16, 16, 4, 4}));
}

TEST_F(Compile, LetsAWriteReachAnotherCapturedTensorInTheSameMemory) {
  const Tensor all = zeros({3});
  const Tensor last = all[2];
  const auto f = compile([&] { return all.add_(1).sum() * last; });
  EXPECT_THAT(f(), HasValues(3));
  EXPECT_THAT(f(), HasValues(12));
  EXPECT_EQ(plan_report(f).planned_runs, 2);
}

TEST_F(Compile, UpdatesALargeTensorInPlace) {
  const auto write_row = [](const Tensor& cache, const Tensor& at, const Tensor& row) {
    index_put_(cache, {at}, row);
    return cache[7].sum();
  };
  const auto functional = [&](const Tensor& cache, const Tensor& at, const Tensor& row) {
    return functionalize(write_row)(cache, at, row);
  };
  const auto expect_in_place = [](const auto& f) {
    const Tensor cache = zeros({512, 64});
    EXPECT_THAT(f(cache, tensor({7}), ones({1, 64})), HasValues(64));
    EXPECT_THAT(cache.sum(), HasValues(64));
    EXPECT_THAT(plan_report(f).steps, ElementsAre(HasSubstr("index_put"), "sum"));
    EXPECT_LT(plan_report(f).arena_bytes, 4096);
  };
  expect_in_place(compile(write_row));
  expect_in_place(compile(functional));
}

TEST_F(Compile, UpdatesACarryInPlace) {
  const auto f = compile([](const Tensor& start) {
    const auto step = [](const Tensor& all, const Tensor& at) {
      return std::pair(index_put(all, {at.view({1})}, all[0] + 1), at);
    };
    return scan(step, start, arange(1, 5)).first;
  });
  EXPECT_THAT(f(zeros({512, 64})).sum(), HasValues(4 * 64));
  EXPECT_LT(plan_report(f).arena_bytes, 4096);
  EXPECT_THAT(plan_report(f).boxed, ::testing::IsEmpty());
}

TEST_F(Compile, ReportsWhatItBoxesAndWhatEachStepTakes) {
  Library lib("compile_test");
  const auto twice = lib.define<Tensor(const Tensor&)>("twice(Tensor x) -> Tensor")
                         .shape(same_as_input)
                         .kernel(Key::cpu, [](const Tensor& x) { return x * 2; });
  const auto f = compile([&](const Tensor& x) { return cos(twice(softmax(sin(x), 0))); });
  (void)f(randn({1000}));
  const PlanReport report = plan_report(f);
  EXPECT_THAT(report.steps, ElementsAre("sin", "_softmax", "twice", "cos"));
  EXPECT_THAT(report.step_seconds,
              ::testing::AllOf(::testing::SizeIs(4), ::testing::Each(::testing::Gt(0))));
  EXPECT_THAT(report.boxed, ElementsAre("twice: its kernel is not built in"));
  EXPECT_GE(report.arena_bytes, 4000);
  EXPECT_THAT(to_string(report), HasSubstr("us  _softmax\n"));
}

TEST_F(Compile, WritesIntoGivenResults) {
  const auto f = compile([](const Tensor& x, const Tensor& y) { return std::pair(x + y, x); });
  const Tensor x = tensor({1.0, 2.0});
  const Tensor y = tensor({10.0, 20.0});
  const std::pair results(empty({2}), empty({4}).slice(0, 0, 4, 2));
  f.into(results, x, y);
  EXPECT_THAT(results.first, HasValues({11, 22}));
  EXPECT_THAT(results.second, HasValues({1, 2}));
  f.into({x, y}, x, y);
  EXPECT_THAT(x, HasValues({11, 22}));
  EXPECT_THAT(y, HasValues({1, 2}));
  EXPECT_THAT([&] { f.into({empty({3}), y}, x, y); }, Fails<ShapeError>("result 0"));
}

TEST_F(Compile, CompilesAnUnflattenedModule) {
  nn::Sequential model{nn::Linear(4, 16), nn::ReLU(), nn::Linear(16, 2)};
  const Tensor x = randn({3, 4});
  GraphModule module = unflatten(export_program(model, x));
  EXPECT_THAT([&] { return plan_report(module); }, Fails<GraphError>("use_plans"));
  use_plans(module);
  const NoGradScope no_grad;
  EXPECT_THAT(Tensor(module(x)), IsClose(Tensor(model(x))));
  EXPECT_THAT(plan_report(module).steps, ::testing::Contains("addmm + relu"));
  module.replace("1", nn::Tanh());
  model.replace("1", nn::Tanh());
  EXPECT_THAT(Tensor(module(x)), IsClose(Tensor(model(x))));
  EXPECT_EQ(plan_report(module).planned_runs, 2);
}

TEST_F(Compile, TracesAgainForSizesThatABoxedBodyRefuses) {
  const auto by_rows = [](const Tensor& x) { return dropout(stack(unbind(x)), 0.5); };
  const auto compiled = compile([&](const Tensor& x) { return checkpoint(by_rows, x); });
  for (const int64_t rows : {3, 4, 5, 3}) {
    EXPECT_EQ(compiled(ones({rows, 2})).sizes(), Dims({rows, 2}));
  }
}

}  // namespace
}  // namespace strata
