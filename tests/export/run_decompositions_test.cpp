#include <strata/export/rewrite.h>
#include <strata/io.h>
#include <strata/modes/autocast.h>
#include <strata/nn.h>

#include "export/models.h"

namespace strata::models {
namespace {

size_t composites_in(const Graph& graph) {
  size_t count = 0;
  for (const Node* const node : graph.nodes()) {
    count += node->op() && node->op()->is_composite() ? 1 : 0;
    for (const Subgraph* const body : subgraphs_of(*node)) {
      count += composites_in(body->graph());
    }
  }
  return count;
}

TEST(RunDecompositions, KeepsRangesModulesAndGradients) {
  manual_seed(0);
  nn::Sequential model{nn::Linear(4, 6), nn::LayerNorm(6), nn::SiLU(), nn::Linear(6, 2)};
  const Tensor x = randn({2, 3, 4});
  ExportedProgram program = through_file(export_program(
      model, {.dynamic = {{x, 0, DynamicSize("n", {1, 9})}}, .preserved = {"1"}}, x));
  const auto ranges = program.ranges();
  run_decompositions(
      program, Decompositions().add("aten::silu", [](const Tensor& a) { return a * sigmoid(a); }));
  EXPECT_EQ(composites_in(program.graph), 0);
  EXPECT_THAT(program.graph.calls_of("aten::silu"), ::testing::IsEmpty());
  EXPECT_EQ(program.ranges(), ranges);

  GraphModule tree = unflatten(through_file(program));
  for (const int64_t n : {1, 9}) {
    const Tensor input = randn({n, 3, 4}).requires_grad_();
    EXPECT_THAT(Tensor(tree(input)), IsClose(model(input)));
    EXPECT_THAT(gradients(Tensor(program(input)).sum(), {input})[0],
                IsClose(gradients(model(input).sum(), {input})[0]));
  }
  const Tensor hidden = randn({2, 3, 6});
  EXPECT_THAT(Tensor(tree.child("1")(hidden)), IsClose(model.child("1")(hidden)));
}

TEST(RunDecompositions, ReachesSubgraphsAndKeepsGradModes) {
  const auto f = [](const Tensor& x) {
    std::optional<NoGradScope> no_grad(std::in_place);
    const Tensor scale = softmax(x, 0);
    no_grad.reset();
    return scale * map([](const Tensor& row) { return silu(row); }, x);
  };
  Custom model([&](Custom&, const Tensor& x) { return f(x); });
  const Tensor x = linspace(-1, 2, 6).view({2, 3}).clone().requires_grad_();
  ExportedProgram program = export_program(model, x);
  const ExportedProgram before = program.clone();
  run_decompositions(
      program, Decompositions().add("aten::silu", [](const Tensor& a) { return a * sigmoid(a); }));
  EXPECT_EQ(composites_in(program.graph), 0);
  const Graph& body = subgraphs_of(*program.graph.calls_of("higher_order::map")[0])[0]->graph();
  EXPECT_THAT(steps_of(body), ::testing::ElementsAre("aten::sigmoid", "aten::mul"));
  EXPECT_THAT(gradients(Tensor(through_file(program)(x)).sum(), {x})[0],
              IsClose(gradients(f(x).sum(), {x})[0]));
}

TEST(RunDecompositions, KeepsStatisticsAndRefusesALaterSwitch) {
  manual_seed(0);
  nn::Sequential model{nn::BatchNorm1d(3), nn::Dropout(0.5)};
  const Tensor x = randn({5, 3});
  ExportedProgram program = export_program(model, x);
  ExportedProgram switchable = program.clone();
  run_decompositions(program);
  EXPECT_EQ(composites_in(program.graph), 0);
  GraphModule tree = unflatten(through_file(program));
  manual_seed(1);
  const Tensor expected = model(x);
  manual_seed(1);
  EXPECT_THAT(Tensor(tree(x)), IsClose(expected));
  EXPECT_THAT(tree.state("0.running_var"), IsClose(model.state("0.running_var")));
  EXPECT_THROW(program.eval(), nn::ModuleError);
  EXPECT_THROW(tree.eval(), nn::ModuleError);

  run_decompositions(switchable, {},
                     {.keeps = [](const Node& node) { return node.modules.back().path == "1"; }});
  EXPECT_NO_THROW(switchable.eval("1"));
  EXPECT_THROW(switchable.eval("0"), nn::ModuleError);
}

TEST(RunDecompositions, RefusesAFunctionOfAnotherShapeAndMendsAnotherLayout) {
  Custom model([](Custom&, const Tensor& x) { return silu(softmax(x, 0)).view({-1}); });
  const Tensor x = linspace(-1, 2, 6).view({2, 3}).clone();
  ExportedProgram program = export_program(model, x);
  const std::string before = to_string(program);
  const auto summed = Decompositions().add("aten::silu", [](const Tensor& a) { return a.sum(0); });
  EXPECT_THAT([&] { run_decompositions(program, summed); }, Fails<GraphError>("same shape"));
  EXPECT_EQ(to_string(program), before);

  run_decompositions(program, Decompositions().add("aten::silu", [](const Tensor& a) {
    const Tensor columns = a.t().contiguous();
    return (columns * sigmoid(columns)).t();
  }));
  EXPECT_THAT(Tensor(program(x)), IsClose(model(x)));
}

TEST(RunDecompositions, KeepsSizesThatDependOnData) {
  Custom model([](Custom&, const Tensor& x) {
    const Tensor kept = masked_select(x, x > 0);
    return softmax(kept, 0) * kept.sym_size(0);
  });
  const Tensor x = linspace(-1, 2, 6);
  ExportedProgram program = export_program(model, x);
  run_decompositions(program);
  EXPECT_EQ(composites_in(program.graph), 0);
  EXPECT_THAT(Tensor(unflatten(through_file(program))(-x)), IsClose(model(-x)));
}

TEST(RunDecompositions, KeepsWhatAutocastDoes) {
  const Tensor x = linspace(-1, 2, 9).view({3, 3}).clone();
  const auto expect_same = [&](const std::function<Tensor(const Tensor&)>& f,
                               const Decompositions& table = {}) {
    Custom model([&](Custom&, const Tensor& a) { return f(a); });
    ExportedProgram program = export_program(model, x);
    run_decompositions(program, table);
    EXPECT_EQ(composites_in(program.graph), 0);
    Autocast autocast;
    const ModeScope scope(autocast);
    EXPECT_THAT(Tensor(through_file(program)(x)), IsClose(f(x))) << to_string(program);
  };
  expect_same([](const Tensor& a) {
    const Tensor wide = mm(a, a).to(DType::float32);
    return wide * sigmoid(wide);
  });
  expect_same([](const Tensor& a) { return softmax(mm(a, a), 1, DType::float32); });
  expect_same([](const Tensor& a) { return layer_norm(mm(a, a), {3}); });
  expect_same([](const Tensor& a) { return addmm(a, a, a); },
              Decompositions().add("aten::addmm",
                                   [](const Tensor& bias, const Tensor& a, const Tensor& b,
                                      const Scalar&, const Scalar&) { return mm(a, b) + bias; }));
}

TEST(RunDecompositions, HoldsAFunctionToWhatAReplacementIs) {
  Custom model([](Custom&, const Tensor& x) {
    return map([](const Tensor& row) { return sigmoid(row); }, x);
  });
  const Tensor x = linspace(-1, 2, 6).view({2, 3}).clone();
  ExportedProgram program = export_program(model, x);
  const Tensor count = zeros({});
  const auto counting =
      Decompositions().add("aten::sigmoid", [&](const Tensor& a) { return a * count.add_(1); });
  EXPECT_THAT([&] { run_decompositions(program, counting); }, Fails<GraphError>("from outside"));

  const Tensor scale = ones({}).requires_grad_();
  run_decompositions(
      program, Decompositions().add("aten::sigmoid", [&](const Tensor& a) { return a * scale; }));
  EXPECT_THAT(gradients(Tensor(program(x)).sum(), {scale})[0], IsClose(x.sum()));
}

TEST(RunDecompositions, TakesPyTorchsProgramsApart) {
  const std::string file = STRATA_TEST_DATA "/classifier";
  ExportedProgram program = load_program(file + ".pt2");
  const ExportedProgram whole = program.clone();
  run_decompositions(program);
  EXPECT_EQ(composites_in(program.graph), 0);
  const Tensor x = load_tensors(file + ".npz").at("inputs");
  EXPECT_THAT(Tensor(unflatten(through_file(program))(x)), IsClose(whole(x)));
}

}  // namespace
}  // namespace strata::models
