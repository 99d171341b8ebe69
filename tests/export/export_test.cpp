#include <limits>

#include "export/models.h"

namespace strata::models {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::Key;
using ::testing::Pair;

TEST(Export, GivesAFunctionalGraphWithItsSignature) {
  Custom root = counting_root();
  root.add_module("unused", Scale()).add_buffer("cache", ones({1}), {.is_persistent = false});
  const ExportedProgram program = export_program(root, tensor({1.0, 2.0}));
  EXPECT_EQ(to_string(program),
            "graph(c.w: float32[1], unused.w: float32[2], c.n: float32[1], "
            "unused.cache: float32[1], args_0: float32[2]):\n"
            "  add: float32[1] = aten::add.Scalar(c.n, 1)  # in c\n"
            "  mul: float32[2] = aten::mul.Tensor(args_0, c.w)  # in c\n"
            "  add_1: float32[2] = aten::add.Tensor(mul, add)  # in c\n"
            "  return (add, add_1)\n"
            "inputs:\n"
            "  c.w: parameter\n"
            "  unused.w: parameter\n"
            "  c.n: buffer\n"
            "  unused.cache: non-persistent buffer\n"
            "  args_0: user\n"
            "outputs:\n"
            "  add: buffer_mutation of c.n\n"
            "  add_1: user\n");
  EXPECT_THAT(program.state, ElementsAre(Key("c.n"), Key("c.w"), Key("unused.w")));
  EXPECT_THAT(program.constants, ElementsAre(Key("unused.cache")));
  ASSERT_EQ(program.modules.size(), 3);
  EXPECT_EQ(program.modules[0].calls.size(), 1);
  EXPECT_TRUE(program.modules[1].calls.empty());
  EXPECT_EQ(program.modules[2].path, "unused");
  EXPECT_THAT(program.graph.calls_of("aten::mul")[0]->modules,
              ElementsAre(ModuleFrame{"", "strata::models::Custom"},
                          ModuleFrame{"c", "strata::models::Counting"}));
}

TEST(Export, LeavesTheModuleAloneAndRunsOnItsOwnState) {
  Custom root = counting_root();
  const ExportedProgram program = export_program(root, tensor({1.0, 2.0}));
  EXPECT_THAT(Tensor(program(tensor({1.0, 2.0}))), HasValues({3, 5}));
  const Tensor second = program(tensor({1.0, 2.0}));
  EXPECT_THAT(second, HasValues({4, 6}));
  sum(second).backward();
  EXPECT_THAT(program.state.at("c.w").grad(), HasValues({3}));
  EXPECT_THAT(root.buffer("c.n"), HasValues({0}));
  EXPECT_FALSE(root.parameter("c.w").grad().defined());
}

TEST(Export, LiftsCapturedTensorsAsConstants) {
  const Tensor offset = tensor({10.0, 20.0});
  Custom root([&](Custom&, const Tensor& x) { return (x + offset).mul_(tensor({2.0, 3.0})); });
  const ExportedProgram program = export_program(root, ones({2}));
  EXPECT_EQ(program.signature.inputs[1].kind, InputSpec::Kind::constant);
  EXPECT_EQ(program.signature.inputs[2].kind, InputSpec::Kind::user);
  offset.zero_();
  EXPECT_THAT(Tensor(program(ones({2}))), HasValues({22, 63}));
  EXPECT_THAT(Tensor(unflatten(program)(ones({2}))), HasValues({22, 63}));
}

TEST(Export, KeepsLayersWholeUnlessTheModuleDifferentiatesThem) {
  bool differentiates = false;
  Custom root([&](Custom& self, const Tensor& x) {
    const Tensor y = sum(tanh(linear(x, self.parameter("w"))));
    return differentiates ? gradients(y, {self.parameter("w")})[0] : y;
  });
  root.add_parameter("w", randn({2, 3}));
  const Tensor x = randn({4, 3});
  EXPECT_THAT(steps_of(export_program(root, x).graph),
              ElementsAre("aten::linear", "aten::tanh", "aten::sum"));
  EXPECT_TRUE(
      export_program(root, {.keeps_layers = false}, x).graph.calls_of("aten::linear").empty());
  differentiates = true;
  EXPECT_THAT(Tensor(export_program(root, x)(x)), IsClose(root(x)));
}

TEST(Export, TakesAssignmentToABufferAsAWrite) {
  Custom root([](Custom& self, const Tensor& x) {
    Tensor old = self.buffer("a");
    self.buffer("a") = self.buffer("b") + x;
    self.buffer("b") = old;
    return old;
  });
  root.add_buffer("a", tensor({1.0}));
  root.add_buffer("b", tensor({2.0}));
  GraphModule module = unflatten(export_program(root, tensor({10.0})));
  for (int call = 0; call < 3; ++call) {
    EXPECT_THAT(Tensor(module(tensor({10.0}))), IsClose(root(tensor({10.0}))));
  }
  EXPECT_THAT([&] { return export_program(root, ones({2})); },
              Fails<ExportError>("assigns float32[2] to 'a'"));
  EXPECT_TRUE(root.buffer("a").has_data());
}

TEST(Export, LeavesNoFakeInASlotThatTheModuleFills) {
  Custom root([](Custom& self, const Tensor& x) { return self.buffer("cache") = x * 2; });
  root.add_buffer("cache", {});
  EXPECT_THAT([&] { return export_program(root, ones({2})); }, Fails<ExportError>("'cache'"));
  EXPECT_FALSE(root.buffer("cache").defined());
}

TEST(Export, JointProgramGivesGradients) {
  Custom root([](Custom& self, const Tensor& x) { return sum(self.parameter("w") * x); });
  root.add_parameter("w", tensor({2.0}));
  const ExportedProgram program = export_program(root, {.loss = 0}, tensor({3.0}).requires_grad_());
  using enum OutputSpec::Kind;
  EXPECT_THAT(program.signature.outputs,
              ElementsAre(OutputSpec{loss}, OutputSpec{parameter_gradient, "w"},
                          OutputSpec{input_gradient, "args_0"}));
  const ValueTree results = program(tensor({3.0}));
  EXPECT_THAT(Tensor(results[0]), HasValues(6));
  EXPECT_THAT(Tensor(results[1]["w"]), HasValues({3}));
  EXPECT_THAT(Tensor(results[1]["args_0"]), HasValues({2}));
  EXPECT_THAT([&] { return unflatten(program); }, Fails<ExportError>("joint"));
  Scale scale;
  EXPECT_THAT([&] { return export_program(scale, {.loss = 0}, ones({2})); },
              Fails<ExportError>("one element", "float32[2]"));
}

TEST(Verify, RejectsASignatureThatDoesNotFit) {
  Custom root = counting_root();
  const ExportedProgram good = export_program(root, ones({2}));
  const auto with = [&](void (*damage)(ExportedProgram&)) {
    return [&good, damage] {
      ExportedProgram program = good.clone();
      damage(program);
      program.verify();
    };
  };
  using Program = ExportedProgram;
  EXPECT_THAT(with([](Program& p) { p.signature.inputs.pop_back(); }),
              Fails<ExportError>("lists 2 inputs"));
  EXPECT_THAT(with([](Program& p) { p.signature.outputs.pop_back(); }),
              Fails<ExportError>("lists 1 outputs"));
  EXPECT_THAT(with([](Program& p) { p.signature.inputs[0].name = "w"; }),
              Fails<ExportError>("graph calls it"));
  EXPECT_THAT(with([](Program& p) { p.signature.inputs[0].kind = InputSpec::Kind::user; }),
              Fails<ExportError>("out of order"));
  EXPECT_THAT(with([](Program& p) { std::swap(p.signature.outputs[0], p.signature.outputs[1]); }),
              Fails<ExportError>("out of order"));
  EXPECT_THAT(with([](Program& p) { p.signature.outputs[0].target = "c.w"; }),
              Fails<ExportError>("no buffer input"));
  EXPECT_THAT(with([](Program& p) { p.state.erase("c.n"); }), Fails<ExportError>("not among"));
  EXPECT_THAT(with([](Program& p) { p.state["c.n"] = ones({3}); }),
              Fails<ExportError>("does not fit"));
  EXPECT_THAT(with([](Program& p) { p.modules.clear(); }), Fails<ExportError>("root"));
}

struct TwoInputs : nn::Module<TwoInputs> {
  static Tensor forward(const Tensor& x, const Tensor& y, double scale) {
    return (x * scale).reshape({x.sym_size(0), -1}).sum(1) + y.slice(0, 1).view({-1, 2}).sum(1);
  }
};

class Inputs : public ::testing::Test {
 protected:
  static ExportedProgram exported(double scale = 2) {
    const DynamicSize n("n", {.min = 2, .max = 6});
    const Tensor x = ones({3, 4});
    const Tensor y = ones({7});
    TwoInputs module;
    return export_program(module, {.dynamic = {{x, 0, n}, {y, -1, 2 * n + 1}}}, x, y, scale);
  }
};

TEST_F(Inputs, MayHaveAnySizeInRange) {
  const ExportedProgram program = exported();
  EXPECT_THAT(program.ranges(), ElementsAre(Pair("n", SymRange{2, 6})));
  GraphModule module = unflatten(program);
  for (const int64_t n : {2, 6}) {
    const Tensor x = randn({5, n}).t().slice(1, 1);
    const Tensor y = randn({2 * n + 1});
    EXPECT_THAT(Tensor(module(x, y, 2.0)), IsClose(TwoInputs::forward(x, y, 2)));
    EXPECT_THAT(Tensor(program(x, y, 2.0)), IsClose(TwoInputs::forward(x, y, 2)));
  }
}

TEST_F(Inputs, AreCheckedBeforeAnythingRuns) {
  GraphModule module = unflatten(exported());
  const Tensor x = ones({2, 4});
  const Tensor y = ones({5});
  const auto calling = [&](const auto&... args) {
    return [=, &module] { return module(args...); };
  };
  EXPECT_THAT(calling(ones({1, 4}), ones({3}), 2.0),
              Fails<GuardError>("args[0]", "dim 0", "n is 1", "[2, 6]"));
  EXPECT_THAT(calling(ones({7, 4}), ones({15}), 2.0), Fails<GuardError>("n is 7"));
  EXPECT_THAT(calling(ones({2, 5}), y, 2.0), Fails<GuardError>("dim 1", "expected 4, but got 5"));
  EXPECT_THAT(calling(x, ones({7}), 2.0), Fails<GuardError>("args[1]", "2*n + 1", "got 7"));
  EXPECT_THAT(calling(x.to(DType::float64), y, 2.0), Fails<GuardError>("float64", "float32"));
  EXPECT_THAT(calling(ones({8}), y, 2.0), Fails<GuardError>("float32[8]", "float32[n, 4]"));
  EXPECT_THAT(calling(1.0, y, 2.0), Fails<GuardError>("args[0]", "it is 1"));
  EXPECT_THAT(calling(x, y, 3.0), Fails<GuardError>("args[2]", "it is 3"));
  EXPECT_THAT(calling(x, y, 2), Fails<GuardError>("args[2]"));
  EXPECT_THAT(calling(x, y, keyword("scale", 2.0)),
              Fails<GuardError>("((*, *, *), {})", "((*, *), {'scale': *})"));
  const double nan = std::numeric_limits<double>::quiet_NaN();
  EXPECT_EQ(Tensor(exported(nan)(x, y, -nan)).size(0), 2);
}

TEST_F(Inputs, NeedNotBeChecked) {
  GraphModule module = unflatten(exported(), {.checks_inputs = false});
  EXPECT_THAT(Tensor(module(ones({1, 4}), ones({3}), 5.0)), HasValues({10}));
}

TEST(DynamicSizes, MayBeDerivedAndHaveAnExampleOfOne) {
  Custom root([](Custom&, const Tensor& x) { return x.slice(0, 1).view({-1, 2}) + 1; });
  const Tensor x = ones({3});
  const ExportedProgram program =
      export_program(root, {.dynamic = {{x, 0, 2 * DynamicSize("n") + 1}}}, x);
  EXPECT_EQ(Tensor(program(x)).sizes(), (Dims{1, 2}));
  EXPECT_EQ(Tensor(program(ones({9}))).sizes(), (Dims{4, 2}));
  EXPECT_THAT([&] { return program(ones({4})); }, Fails<GuardError>("no integer n"));
}

TEST(DynamicSizes, ErrorSaysWhereTheCodeFixesOne) {
  Custom root([](Custom& self, const Tensor& x) { return self.run("inner", relu(x)); });
  Custom& inner = root.add_module("inner", identity());
  const Tensor x = ones({4, 3});
  const auto exporting = [&](Custom::Body body, const DynamicSize& size) {
    inner.body = std::move(body);
    return [&, size] { return export_program(root, {.dynamic = {{x, 0, size}}}, x); };
  };
  EXPECT_THAT(exporting([](Custom&, const Tensor& v) { return v.view({v.size(0), 3}); }, "batch"),
              Fails<ExportError>("'batch' was declared dynamic", "'inner' (strata::models::Custom)",
                                 "batch == 4", "before its call of aten::view"));
  EXPECT_THAT(exporting([](Custom&, const Tensor& v) { return v + ones({4, 3}); }, "batch"),
              Fails<ExportError>("'inner'", "in its call of aten::add"));
  const auto branch = [](Custom&, const Tensor& v) { return v.sym_size(0) > 2 ? v * 2 : v; };
  EXPECT_THAT(exporting(branch, {"batch", {.min = 1, .max = 8}}),
              Fails<ExportError>("[1, 8]", "serves only [3, 8]", "'inner'"));
  const ExportedProgram narrowed = exporting(branch, "batch")();
  EXPECT_THAT(narrowed.ranges(), ElementsAre(Pair("batch", SymRange{.min = 3})));
  EXPECT_THAT([&] { return narrowed(ones({2, 3})); }, Fails<GuardError>("batch = 2"));
}

TEST(DynamicSizes, MustFitTheExamples) {
  Custom root([](Custom&, const Tensor& x) { return mm(x, x); });
  const Tensor x = ones({4, 4});
  const auto declaring = [&](const std::vector<DynamicDim>& dims) {
    return [&, dims] { return export_program(root, {.dynamic = dims}, x); };
  };
  EXPECT_THAT(declaring({{ones({4}), 0, "n"}}), Fails<ExportError>("not among the examples"));
  EXPECT_THAT(declaring({{x, 2, "n"}}), Fails<ExportError>("dim 2 of args[0]"));
  EXPECT_THAT(declaring({{x, 0, {"n", {5, 9}}}}), Fails<ExportError>("is 4", "[5, 9]"));
  EXPECT_THAT(declaring({{x, 0, "n"}, {x, -2, "m"}}), Fails<ExportError>("twice"));
  EXPECT_THAT(declaring({{x, 0, "n"}, {x, 1, DynamicSize("n") + 1}}),
              Fails<ExportError>("makes 'n' 3"));
  EXPECT_THAT(declaring({{x, 0, "n"}, {x, 1, "m"}}),
              Fails<ExportError>("declared free", "aten::mm"));
}

struct Head : nn::Module<Head> {
  static Tensor forward(const Tensor& x, SymInt count) { return x.narrow(0, 0, count) * 2; }
};

TEST(DynamicSizes, IncludeIntegerArguments) {
  Head head;
  GraphModule module = unflatten(export_program(head, ones({5}), SymInt(3)));
  EXPECT_THAT(Tensor(module(ones({5}), 2)), HasValues({2, 2}));
  EXPECT_THAT([&] { return module(ones({5}), 6); }, Fails<GuardError>("6"));
}

TEST(Trace, RefusesToKeepACompositeThatAliases) {
  const TraceOptions all{.keeps = [](const Op&, Arguments) { return true; }};
  const auto flat = [](const Tensor& x) { return x.reshape({-1}); };
  EXPECT_THAT([&] { return trace(all, flat, ones({2, 2})); }, Fails<TraceError>("kept whole"));
  const auto product = [](const Tensor& x) { return matmul(x, x); };
  EXPECT_THAT(to_string(trace(all, product, ones({2, 2}))), HasSubstr("aten::matmul"));
  EXPECT_THAT(to_string(trace(all, vmap(product), ones({3, 2, 2}))), HasSubstr("aten::bmm"));
}

}  // namespace
}  // namespace strata::models
