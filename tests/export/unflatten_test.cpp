#include <thread>

#include "export/models.h"

namespace strata::models {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;

Tensor run(nn::AnyModule& module, const Tensor& x) { return module(x); }

/// Each test runs on a functional program and on one that keeps its writes, before and after
/// saving.
class Unflatten : public ::testing::TestWithParam<std::tuple<bool, bool>> {
 protected:
  template <class M>
  static GraphModule rebuilt_with(ExportOptions options, M& module, const Tensor& x) {
    const auto [is_functional, is_saved] = GetParam();
    options.functional = is_functional;
    const ExportedProgram program = export_program(module, options, x);
    return is_saved ? unflatten(through_file(program)) : unflatten(program);
  }

  template <class M>
  static GraphModule rebuilt(M& module, const Tensor& x,
                             const std::vector<std::string>& preserved = {}) {
    return rebuilt_with({.preserved = preserved}, module, x);
  }
};

INSTANTIATE_TEST_SUITE_P(FunctionalAndSaved, Unflatten,
                         ::testing::Combine(::testing::Bool(), ::testing::Bool()));

TEST(UnflattenedGraph, SinksStateAndWritesItInPlace) {
  Custom root = counting_root();
  const ExportedProgram program = export_program(root, tensor({1.0, 2.0}));
  const std::string before = to_string(program);
  GraphModule module = unflatten(program);
  EXPECT_EQ(to_string(module.graphs()[0]),
            "graph(args_0: float32[2]):\n"
            "  c: float32[2] = self.c(args_0)\n"
            "  return (c)\n");
  EXPECT_THAT(steps_of(module.submodule("c").graphs()[0]),
              ElementsAre("n", "aten::add", "aten::copy_", "w", "aten::mul", "aten::add"));
  EXPECT_THAT(run(module, tensor({1.0, 2.0})), HasValues({3, 5}));
  EXPECT_THAT(run(module, tensor({1.0, 2.0})), HasValues({4, 6}));
  EXPECT_THAT(module.buffer("c.n"), HasValues({2}));
  EXPECT_THAT(program.state.at("c.n"), HasValues({0}));
  EXPECT_EQ(to_string(program), before);
  module.parameter("c.w") = tensor({10.0});
  EXPECT_THAT(run(module, tensor({1.0, 2.0})), HasValues({13, 23}));
  EXPECT_THAT([&] { return module.graphs()[0](ones({2})); }, Fails<GraphError>("call that module"));
}

TEST_P(Unflatten, KeepsPathsOrderAndUnusedState) {
  Custom root([](Custom& self, const Tensor& x) { return self.run("ab", self.run("z.deep", x)); });
  root.add_module("z", identity()).add_module("deep", Scale());
  root.add_module("a", Scale()).add_buffer("cache", ones({3}), {.is_persistent = false});
  root.add_module("ab", Scale()).requires_grad_(false);
  GraphModule module = rebuilt(root, ones({2}));
  EXPECT_THAT(paths_of(module), ElementsAre("z", "z.deep", "a", "ab"));
  EXPECT_THAT(steps_of(module.graphs()[0]), ElementsAre("z.deep", "ab"));
  EXPECT_EQ(to_string(module), to_string(root));
  EXPECT_EQ(module.state_dict().size(), 3);
  EXPECT_TRUE(module.parameter("a.w").requires_grad());
  EXPECT_FALSE(module.parameter("ab.w").requires_grad());
  EXPECT_THAT([&] { return run(module.child("a"), ones({2})); },
              Fails<nn::ModuleError>("no graph"));
}

TEST_P(Unflatten, KeepsTiedWeightsTied) {
  Custom root([](Custom& self, const Tensor& x) { return self.run("b", self.run("a", x)); });
  root.add_module("a", Scale());
  root.add_module("b", Scale()).w = root.parameter("a.w");
  GraphModule module = rebuilt(root, ones({2}));
  module.load_state_dict(root.state_dict());
  EXPECT_EQ(module.parameters().size(), 1);
  EXPECT_THAT(steps_of(module.submodule("b").graphs()[0]), ElementsAre("w", "aten::mul"));
  const Tensor y = run(module, tensor({1.0, 2.0}));
  EXPECT_THAT(y, HasValues({4, 18}));
  sum(y).backward();
  EXPECT_THAT(module.parameter("a.w").grad(), HasValues({4, 12}));
  EXPECT_THAT(module.parameter("b.w").grad(), HasValues({4, 12}));
  module.parameter("a.w").detach().fill_(1);
  EXPECT_THAT(run(module, tensor({1.0, 2.0})), HasValues({1, 2}));
}

TEST_P(Unflatten, KeepsOneStatefulModuleUnderTwoNames) {
  Custom root([](Custom& self, const Tensor& x) { return self.run("b", self.run("a", x)); });
  Custom& counter = root.add_module(
      "a", Custom([](Custom& self, const Tensor& x) { return x * self.buffer("n").add_(1); }));
  counter.add_buffer("n", zeros({}));
  root.add_module("b", counter);
  for (const std::vector<std::string>& preserved : {std::vector<std::string>{}, {"b"}}) {
    GraphModule module = rebuilt(root, ones({2}), preserved);
    EXPECT_THAT(run(module, tensor({1.0, 2.0})), HasValues({2, 4}));
    EXPECT_THAT(run(module, tensor({1.0, 2.0})), HasValues({12, 24}));
    EXPECT_THAT(module.buffer("a.n"), HasValues(4));
    EXPECT_EQ(&module.child("a"), &module.child("b"));
  }
}

TEST_P(Unflatten, KeepsTensorsThatShareMemory) {
  Custom root([](Custom& self, const Tensor& x) {
    self.buffer("part").add_(x);
    return self.buffer("whole") * 1;
  });
  root.add_buffer("part", root.add_buffer("whole", zeros({4})).slice(0, 1, 3));
  GraphModule module = rebuilt(root, ones({2}));
  EXPECT_THAT(run(module, ones({2})), HasValues({0, 1, 1, 0}));
  EXPECT_THAT(run(module, ones({2})), HasValues({0, 2, 2, 0}));
  EXPECT_TRUE(module.buffer("part").shares_storage(module.buffer("whole")));
}

TEST_P(Unflatten, PassesOutsideValuesDownAndResultsUp) {
  Tensor aside;
  Custom root([&](Custom& self, const Tensor& x) { return self.run("outer", x) + aside; });
  const Tensor& bias = root.add_parameter("bias", tensor({10.0}));
  Custom& outer = root.add_module(
      "outer", Custom([](Custom& self, const Tensor& x) { return self.run("inner", x); }));
  outer.add_module("inner", Custom([&](Custom&, const Tensor& x) {
                     aside = x * x;
                     return x + bias;
                   }));
  GraphModule module = rebuilt(root, ones({1}));
  EXPECT_THAT(steps_of(module.graphs()[0]), ElementsAre("bias", "outer", "aten::add"));
  EXPECT_THAT(run(module, tensor({3.0})), HasValues({22}));
  const auto [square, shifted] =
      module.child("outer.inner")(tensor({3.0}), tensor({1.0})).as<std::pair<Tensor, Tensor>>();
  EXPECT_THAT(square, HasValues({9}));
  EXPECT_THAT(shifted, HasValues({4}));
}

TEST_P(Unflatten, MovesACallOfASiblingToTheirParent) {
  Custom root([](Custom& self, const Tensor& x) { return self.run("user", x); });
  const Scale& used = root.add_module("used", Scale());
  root.add_module("user", Custom([&](Custom&, const Tensor& x) { return used(x + 1) - 1; }));
  GraphModule module = rebuilt(root, ones({2}));
  EXPECT_THAT(steps_of(module.graphs()[0]), ElementsAre("user", "used", "user@1"));
  EXPECT_THAT(run(module, ones({2})), HasValues({3, 5}));
  EXPECT_THAT([&] { return rebuilt(root, ones({2}), {"user"}); },
              Fails<ExportError>(R"("user" calls "used")"));
}

TEST(UnflattenedGraph, NeedsEachNodesModules) {
  Scale scale;
  ExportedProgram program = export_program(scale, ones({2}));
  program.graph.calls_of("aten::mul")[0]->modules.clear();
  EXPECT_THAT([&] { return unflatten(program); }, Fails<ExportError>(R"("mul" does not say)"));
}

Custom with_buffer(Custom::Body body) {
  Custom module(std::move(body));
  module.add_buffer("b", tensor({1.0}));
  return module;
}

TEST_P(Unflatten, WritesAfterTheLastReadOfTheOldValue) {
  Custom root = with_buffer([](Custom& self, const Tensor& x) {
    const Tensor view = self.buffer("b").view({1, 1});
    const Tensor next = x + 5;
    Tensor old = view * 2;
    self.buffer("b").copy_(next);
    return old;
  });
  GraphModule module = rebuilt(root, zeros({1}));
  EXPECT_THAT(run(module, zeros({1})), IsClose(tensor({{2.0}})));
  EXPECT_THAT(module.buffer("b"), HasValues({5}));
}

/// As PyTorch writes them: the final value is whatever was copied, even an input.
TEST(UnflattenedGraph, TakesAnyValueForAMutation) {
  Custom root = with_buffer([](Custom& self, const Tensor& x) {
    const Tensor next = x + 5;
    return std::pair(next, self.buffer("b").view({1}) * 2);
  });
  const auto mutating = [&](bool from_input) {
    ExportedProgram program = export_program(root, zeros({1}));
    const std::span<const Operand> own = program.graph.output().operands();
    program.graph.set_outputs(
        {from_input ? Operand(*program.graph.inputs()[1]) : own[0], own[0], own[1]});
    program.signature.outputs = {{OutputSpec::Kind::buffer_mutation, "b"}, {}, {}};
    return unflatten(std::move(program));
  };
  GraphModule module = mutating(false);
  const ValueTree first = module(zeros({1}));
  EXPECT_THAT(Tensor(first[1]), HasValues({2}));
  EXPECT_THAT(Tensor(module(ones({1}))[1]), HasValues({10}));
  EXPECT_THAT(Tensor(first[0]), HasValues({5}));
  GraphModule other = mutating(true);
  EXPECT_THAT(Tensor(other(tensor({7.0}))[1]), HasValues({2}));
  EXPECT_THAT(other.buffer("b"), HasValues({7}));
}

TEST_P(Unflatten, ReturnsAViewOfABufferOnlyIfEagerDid) {
  Custom root = with_buffer([](Custom& self, const Tensor& x) {
    const Tensor next = x + 5;
    self.buffer("b").copy_(next);
    return std::pair(next, self.buffer("b").view({1, 1}));
  });
  GraphModule module = rebuilt(root, zeros({1}));
  const ValueTree first = module(zeros({1}));
  (void)module(ones({1}));
  EXPECT_THAT(Tensor(first[0]), HasValues({5}));
  EXPECT_THAT(Tensor(first[1]), IsClose(tensor({{6.0}})));
}

TEST_P(Unflatten, WritesToInputsOfAnyLayout) {
  Custom root([](Custom& self, const Tensor& x) { return self.run("c", x) + x; });
  root.add_module("c", Custom([](Custom&, const Tensor& x) {
                    x[0].mul_(3);
                    return sum(x);
                  }));
  for (const std::vector<std::string>& preserved : {std::vector<std::string>{}, {"c"}}) {
    GraphModule module = rebuilt(root, ones({2, 2}), preserved);
    for (const Tensor& x : {ones({2, 2}), ones({2, 2}).t(), ones({3, 2, 2})[1]}) {
      EXPECT_THAT(run(module, x), IsClose(tensor({{11.0, 11.0}, {9.0, 9.0}})));
      EXPECT_THAT(x, IsClose(tensor({{3.0, 3.0}, {1.0, 1.0}})));
    }
  }
}

TEST(UnflattenedGraph, RefusesAnInputThatOverlapsWhatItWrites) {
  Custom root = counting_root();
  GraphModule module = unflatten(export_program(root, ones({1})));
  EXPECT_THAT([&] { return module(module.buffer("c.n")); }, Fails<GuardError>("shares memory"));
}

TEST_P(Unflatten, WritesToAParameterWithoutGrad) {
  Custom root([](Custom& self, const Tensor& x) {
    {
      const NoGradScope no_grad;
      self.parameter("w").mul_(2);
    }
    return x * self.parameter("w");
  });
  root.add_parameter("w", tensor({3.0}));
  GraphModule module = rebuilt(root, ones({1}));
  const Tensor y = run(module, tensor({5.0}));
  y.backward();
  EXPECT_THAT(y, HasValues({30}));
  EXPECT_THAT(module.parameter("w"), HasValues({6}));
  EXPECT_THAT(module.parameter("w").grad(), HasValues({5}));
}

/// d(x) + d(2 * x) + d(x[None]), where d is relu at rank 1 and a sum otherwise.
Custom thrice() {
  Custom root([](Custom& self, const Tensor& x) {
    const Tensor first = self.run("d", x);
    const Tensor two = first + self.run("d", 2 * x);
    return two + self.run("d", x.unsqueeze(0));
  });
  root.add_module("d",
                  Custom([](Custom&, const Tensor& x) { return x.dim() == 1 ? relu(x) : sum(x); }));
  return root;
}

TEST_P(Unflatten, MergesEquivalentCalls) {
  Custom root = thrice();
  GraphModule module = rebuilt(root, ones({2}));
  EXPECT_THAT(steps_of(module.graphs()[0]), ElementsAre("d", "aten::mul", "d", "aten::add",
                                                        "aten::unsqueeze", "d@2", "aten::add"));
  EXPECT_THAT(paths_of(module), ElementsAre("d", "d@2"));
  EXPECT_THAT(run(module, tensor({1.0, 2.0})), HasValues({6, 9}));
}

TEST_P(Unflatten, RunsThePreservedGraphsOfAModuleInTurn) {
  Custom root = thrice();
  GraphModule module = rebuilt(root, ones({2}), {"d"});
  EXPECT_THAT(paths_of(module), ElementsAre("d"));
  EXPECT_THAT(run(module, tensor({1.0, 2.0})), HasValues({6, 9}));
  nn::AnyModule& d = module.child("d");
  for (int round = 0; round < 2; ++round) {
    EXPECT_THAT(run(d, tensor({-1.0, 2.0})), HasValues({0, 2}));
    EXPECT_THAT(run(d, tensor({-1.0, 3.0})), HasValues({0, 3}));
    EXPECT_THAT(run(d, tensor({{-1.0, 3.0}})), HasValues(2));
  }
  (void)run(d, ones({2}));
  EXPECT_THAT([&] { return d(); }, Fails<GuardError>("((*), {})"));
  (void)run(d, ones({2}));
  EXPECT_THAT(run(d, ones({2})), HasValues({1, 1}));
}

TEST_P(Unflatten, SwapsAPreservedChildAtAllItsCalls) {
  Custom root = thrice();
  GraphModule module = rebuilt(root, ones({2}), {"d"});
  module.replace("d", identity());
  EXPECT_THAT(run(module, tensor({1.0, 2.0})), IsClose(tensor({{4.0, 8.0}})));
  module.replace("d", root.child("d"));
  EXPECT_THAT(run(module, tensor({1.0, 2.0})), HasValues({6, 9}));
  module.replace("d", Custom([](Custom&, const Tensor& x) { return std::pair(x, x); }));
  EXPECT_THAT([&] { return module(ones({2})); },
              Fails<nn::ModuleError>("replaced 'd' returned (*, *), but must return *"));
}

TEST_P(Unflatten, SwapsAChildThatReturnedItsArgument) {
  Custom root([](Custom& self, const Tensor& x) { return self.run("c", x) * 10 + x; });
  root.add_module("c", identity());
  GraphModule module = rebuilt(root, ones({2}), {"c"});
  module.replace("c", Scale());
  EXPECT_THAT(run(module, ones({2})), HasValues({21, 31}));
}

TEST_P(Unflatten, LaterCallsSeeEarlierWrites) {
  Custom root = counting_root(2);
  for (const std::vector<std::string>& preserved : {std::vector<std::string>{}, {"c"}}) {
    GraphModule module = rebuilt(root, ones({1}), preserved);
    EXPECT_THAT(run(module, ones({1})), HasValues({8}));
    EXPECT_THAT(run(module, ones({1})), HasValues({14}));
    EXPECT_THAT(module.buffer("c.n"), HasValues({4}));
  }
}

TEST_P(Unflatten, AStatefulPreservedChildStandsAlone) {
  Custom root = counting_root(2);
  root.body = [inner = root.body](Custom& self, const Tensor& x) {
    const Tensor y = inner(self, x);
    return y + 100 * self.buffer("c.n");
  };
  GraphModule module = rebuilt(root, ones({1}), {"c"});
  EXPECT_EQ(module.submodule("c").graphs().size(), 1);
  EXPECT_THAT(run(module.child("c"), ones({1})), HasValues({3}));
  EXPECT_THAT(run(module, ones({1})), HasValues({311}));
  module.replace("c", Counting());
  EXPECT_THAT(run(module, ones({1})), HasValues({208}));
}

struct Batch {
  Tensor values;
  Tensor unused;
  static constexpr std::tuple tree_fields{Field{"values", &Batch::values},
                                          Field{"unused", &Batch::unused}};
};

struct Fuse : nn::Module<Fuse> {
  static TensorMap forward(const Batch& batch, double scale, const std::vector<Tensor>& others) {
    const Tensor flat = batch.values.view({2 * batch.values.sym_size(0)});
    return {{"spare", flat + 1}, {"total", flat * scale + sum(others[0]) - 2 * sum(others[1])}};
  }
};

struct Fusing : nn::Module<Fusing> {
  Fuse& fuse = add_module("fuse", Fuse());

  [[nodiscard]] std::tuple<Tensor, int, SymInt> forward(const Tensor& x) const {
    return {fuse(Batch{x, -x}, 3.0, std::vector{x, x}).at("total"), 7, x.sym_size(0) + 1};
  }
};

TEST(PreservedSignature, TakesAndGivesTheOriginalTrees) {
  Fusing root;
  const Tensor x = ones({3, 2});
  GraphModule module =
      unflatten(export_program(root, {.dynamic = {{x, 0, "n"}}, .preserved = {"fuse"}}, x));
  const auto [total, seven, size] = module(ones({1, 2})).as<std::tuple<Tensor, int, int64_t>>();
  EXPECT_THAT(total, HasValues({1, 1}));
  EXPECT_EQ(seven, 7);
  EXPECT_EQ(size, 2);

  const Batch batch{randn({4, 2}), ones({1})};
  const std::vector others{randn({4, 2}), randn({4, 2})};
  nn::AnyModule& fuse = module.child("fuse");
  const auto results = fuse(batch, 3.0, others).as<TensorMap>();
  EXPECT_THAT(results.at("total"), IsClose(Fuse::forward(batch, 3, others)["total"]));
  EXPECT_THAT(results.at("spare"), IsClose(batch.values.flatten() + 1));
  EXPECT_THAT([&] { return fuse(batch, 4.0, others); }, Fails<GuardError>("args[1]", "it is 4"));

  module.replace("fuse", root.fuse);
  EXPECT_THAT(Tensor(module(x)[0]), IsClose(std::get<0>(root(x))));
}

TEST(PreservedSignature, NeedsAModuleThatIsCalledPlainly) {
  Custom root([](Custom& self, const Tensor& x) {
    return vmap([&](const Tensor& row) { return self.run("c", row); })(x);
  });
  root.add_module("c", Scale());
  const Tensor x = ones({3, 2});
  EXPECT_THAT([&] { return export_program(root, {.preserved = {"c"}}, x); },
              Fails<ExportError>("'c'", "inside a transform"));
  EXPECT_THAT([&] { return export_program(root, {.preserved = {"d"}}, x); },
              Fails<nn::ModuleError>("no module 'd'"));
  EXPECT_THAT(Tensor(unflatten(export_program(root, x))(x)), IsClose(root(x)));
}

TEST_P(Unflatten, CarriesSizesThatDependOnData) {
  Custom root([](Custom& self, const Tensor& x) {
    const Tensor picked = self.run("pick", x);
    return self.run("count", x) + ones({picked.sym_size(0)}).sum();
  });
  SymInt count;
  root.add_module("pick", Custom([&](Custom&, const Tensor& x) {
                    Tensor picked = masked_select(x, gt(x, 0));
                    count = picked.sym_size(0);
                    check(count < 3, "too many");
                    return picked;
                  }));
  root.add_module("count", Custom([&](Custom&, const Tensor& x) { return x * count; }));
  GraphModule module = rebuilt(root, tensor({1.0, -1.0, -1.0}));
  EXPECT_THAT(run(module, tensor({1.0, -1.0, 2.0})), HasValues({4, 0, 6}));
  EXPECT_THAT([&] { return module(ones({3})); }, Fails<GuardError>("too many"));
}

TEST_P(Unflatten, HoldsControlFlowAndCustomOperators) {
  Library lib("exported");
  const auto cube = lib.define<Tensor(const Tensor&)>("cube(Tensor x) -> Tensor")
                        .kernel(Key::cpu, [](const Tensor& x) { return x * x * x; })
                        .shape(same_as_input)
                        .vjp([](const Tensor& grad, const Tensor& x) { return 3 * x * x * grad; });
  Custom root([](Custom& self, const Tensor& x) { return self.run("rows", self.run("rows", x)); });
  Custom& rows =
      root.add_module("rows", Custom([&](Custom& self, const Tensor& xs) {
                        const auto step = [&](const Tensor& row) {
                          return cond(
                              gt(sum(row), 0), [&] { return tanh(self.run("scale", row)); },
                              [&] { return cube(row); });
                        };
                        return map(step, xs);
                      }));
  rows.add_module("scale", Scale());
  const Tensor example = randn({3, 2});
  GraphModule module = rebuilt_with({.dynamic = {{example, 0, "n"}}}, root, example);
  EXPECT_THAT(paths_of(module), ElementsAre("rows", "rows.scale"));
  EXPECT_THAT(to_string(module.submodule("rows").graphs()[0]), HasSubstr("higher_order::cond"));
  const Tensor x = tensor({{0.1, 0.2}, {-1.0, 0.5}, {0.3, -0.1}, {-0.5, -0.5}});
  const Tensor expected = root(x);
  const Tensor got = module(x);
  EXPECT_THAT(got, IsClose(expected));
  sum(expected + got).backward();
  EXPECT_THAT(module.parameter("rows.scale.w").grad(), IsClose(rows.parameter("scale.w").grad()));
}

TEST_P(Unflatten, CanBeExportedAgain) {
  Custom root = counting_root(3);
  GraphModule first = rebuilt(root, ones({1}));
  GraphModule second = rebuilt(first, ones({1}));
  EXPECT_THAT(run(second, ones({1})), IsClose(root(ones({1}))));
  EXPECT_THAT(second.buffer("c.n"), HasValues({3}));
  EXPECT_EQ(second.child("c").type_name(), "strata::models::Counting");

  Custom other = thrice();
  GraphModule preserved = rebuilt(other, ones({2}), {"d"});
  GraphModule again = rebuilt(preserved, ones({2}), {"d"});
  again.replace("d", identity());
  EXPECT_THAT(run(again, tensor({1.0, 2.0})), IsClose(tensor({{4.0, 8.0}})));
}

TEST(UnflattenedGraph, ServesSeveralThreadsAndTransforms) {
  Custom root = thrice();
  const Tensor example = ones({2});
  GraphModule module = unflatten(
      export_program(root, {.dynamic = {{example, 0, "n"}}, .preserved = {"d"}}, example));
  std::vector<Tensor> results(4);
  {
    std::vector<std::jthread> threads(4);
    for (int64_t i = 0; i < 4; ++i) {
      threads[i] = std::jthread([&, i] { results[i] = run(module, ones({i + 1})); });
    }
  }
  for (int64_t i = 0; i < 4; ++i) {
    EXPECT_THAT(results[i], IsClose(root(ones({i + 1}))));
  }
  const Tensor xs = randn({3, 5});
  const auto slopes = [&](nn::AnyModule& m) {
    return vmap(grad([&](const Tensor& x) { return sum(run(m, x)); }))(xs);
  };
  EXPECT_THAT(slopes(module), IsClose(slopes(root)));
}

}  // namespace
}  // namespace strata::models
