// Exported and loaded programs on the test device.
#include "devices/on_device.h"
#include "export/models.h"

namespace strata {
namespace {

using ::testing::HasSubstr;

/// Its factories and its constant name no device.
struct SmallTransformer : nn::Module<SmallTransformer> {
  nn::Embedding& tokens = add_module("tokens", nn::Embedding(11, 8));
  nn::Embedding& positions = add_module("positions", nn::Embedding(9, 8));
  nn::LayerNorm& norm = add_module("norm", nn::LayerNorm(8));
  nn::MultiheadAttention& attention =
      add_module("attention", nn::MultiheadAttention(8, 2, {.batch_first = true}));
  nn::Sequential& mlp =
      add_module("mlp", nn::Sequential{nn::Linear(8, 16), nn::GELU(), nn::Linear(16, 8)});
  nn::Linear& head = add_module("head", nn::Linear(8, 11, {.bias = false}));
  Tensor& calls = add_buffer("calls", zeros({1}));

  SmallTransformer() { head.weight = tokens.weight; }

  [[nodiscard]] Tensor forward(const Tensor& ids) const {
    calls.add_(1);
    Tensor x = tokens(ids) + positions(arange(ids.sym_size(1)));
    const Tensor h = norm(x);
    x = x + std::get<0>(attention(h, h, h, {.is_causal = true}));
    x = x + (mlp(x) * tensor({1.0, 2.0, 3.0, 4.0, 4.0, 3.0, 2.0, 1.0}));
    return head(x) + calls;
  }
};

Tensor token_ids(int64_t length) { return randint(11, {2, length}, {}, Generator(length)); }

ExportedProgram loaded_transformer() {
  manual_seed(0);
  SmallTransformer model;
  const Tensor ids = token_ids(5);
  return models::through_file(export_program(model, {.dynamic = {{ids, 1, "length"}}}, ids));
}

constexpr Tolerance transformer_tolerance{1e-4, 1e-4};

TEST(ProgramOnDevice, ALoadedTransformerGivesTheCpusResultsAndGradients) {
  expect_cpu_results(
      [](Device device) {
        ExportedProgram program = loaded_transformer();
        program.to(device);
        const Tensor first = program(token_ids(3).to(device));
        const Tensor second = program(token_ids(7).to(device));
        mean(second * second).backward();
        return std::vector{first, second, program.state.at("head.weight").grad(),
                           program.state.at("calls")};
      },
      transformer_tolerance);
}

TEST(ProgramOnDevice, AnUnflattenedTransformerMovesAsAnyModuleDoes) {
  const ExportedProgram program = loaded_transformer();
  expect_cpu_results(
      [&](Device device) {
        GraphModule model = unflatten(program);
        nn::SGD optimizer(model.parameters(), {.lr = 1e-3});
        model.to(device);
        const Tensor before = model(token_ids(4).to(device));
        mean(before * before).backward();
        optimizer.step();
        const Tensor after = model(token_ids(6).to(device));
        return std::vector{before, after};
      },
      transformer_tolerance);
  EXPECT_TRUE(Tensor(program(token_ids(4))).device().is_cpu());
}

TEST(ProgramOnDevice, AMovedProgramCanBeSavedClonedAndMovedBack) {
  const Tensor ids = token_ids(4);
  const Tensor expected = loaded_transformer()(ids);
  ExportedProgram program = loaded_transformer();
  program.to(test_device());
  const ExportedProgram again = models::through_file(program);
  EXPECT_TRUE(again.state.at("head.weight").shares_storage(again.state.at("tokens.weight")));
  EXPECT_THAT(Tensor(again(ids)), IsClose(expected, transformer_tolerance));
  EXPECT_THAT(Tensor(program.clone()(ids.to(test_device()))),
              IsOnDeviceAndClose(expected, transformer_tolerance));
  program.to(Device());
  EXPECT_THAT(Tensor(program(ids)), IsClose(expected, transformer_tolerance));
}

TEST(ProgramOnDevice, FactoriesAndConstantsInBodiesMoveToo) {
  models::Custom module([](models::Custom&, const Tensor& x) {
    const auto shifted = [](const Tensor& row) { return (row + arange(2)) * tensor({1.0, 10.0}); };
    return cond(sum(x) > 0, [&] { return map(shifted, x); }, [&] { return x - ones({2}); });
  });
  const Tensor x = tensor({{1.0, 2.0}, {3.0, 4.0}});
  const ExportedProgram original = export_program(module, x);
  for (const bool is_loaded : {false, true}) {
    ExportedProgram program = is_loaded ? models::through_file(original) : original.clone();
    GraphModule unflattened = unflatten(program);
    unflattened.to(test_device());
    EXPECT_THAT(Tensor(program(x)), HasValues({{1, 30}, {3, 50}}));
    program.to(test_device());
    const Tensor there = x.to(test_device());
    EXPECT_THAT(Tensor(program(there)), IsOnDeviceAndClose(tensor({{1.0, 30.0}, {3.0, 50.0}})));
    EXPECT_THAT(Tensor(unflattened(-there)),
                IsOnDeviceAndClose(tensor({{-2.0, -3.0}, {-4.0, -5.0}})));
  }
}

TEST(ProgramOnDevice, FunctionsWithHandWrittenRulesMoveAndConvertToo) {
  using Function = std::function<Tensor(const Tensor&)>;
  const auto ramped = [](const Tensor& x) { return x * arange(3, x.options()); };
  const auto rule = [=](const Tensor& carried, const Tensor& /*x*/) { return ramped(carried); };
  auto with_vmap_rule = custom_vmap(ramped);
  with_vmap_rule.def_vmap([=](SymInt /*size*/, const BatchFlags& is_batched, const Tensor& x) {
    return std::pair(ramped(x), is_batched[0]);
  });
  const Function with_vjp_rule = custom_vjp(ramped, rule);
  const std::vector<Function> functions = {
      with_vjp_rule,
      custom_jvp(ramped, rule),
      with_vmap_rule,
      sequential_vmap(ramped),
      vmap(with_vjp_rule),
      [&](const Tensor& x) { return map(with_vjp_rule, x); },
      [&](const Tensor& x) { return jvp(with_vmap_rule, x, x).second; }};
  for (size_t i = 0; i < functions.size(); ++i) {
    models::Custom module([&](models::Custom&, const Tensor& x) { return functions[i](x); });
    for (const DType dtype : {DType::float32, DType::float64, DType::bfloat16}) {
      SCOPED_TRACE(fmt::format("function {} in {}", i, dtype));
      ExportedProgram program = export_program(module, ones({2, 3}));
      program.to(test_device());
      program.to(dtype);
      const Tensor x = ones({2, 3}, {dtype, test_device()}).requires_grad_();
      const Tensor expected = tensor({{0.0, 1.0, 2.0}, {0.0, 1.0, 2.0}}, dtype);
      const Tensor y = program(x);
      EXPECT_THAT(y, IsOnDeviceAndClose(expected));
      y.sum().backward();
      EXPECT_THAT(x.grad(), IsOnDeviceAndClose(expected));
      const auto run = [&](const Tensor& each) { return Tensor(program(each)); };
      EXPECT_THAT(vmap(run)(x.detach().unsqueeze(0))[0], IsOnDeviceAndClose(expected));
    }
  }
}

TEST(ProgramOnDevice, AModuleIsExportedWhereItIs) {
  const Tensor outside = tensor({5.0, 7.0}, test_device());
  models::Custom module([&](models::Custom& self, const Tensor& x) {
    return self.run("scale", x) + tensor({1.0, 2.0}, x.device()) + outside;
  });
  module.add_module("scale", models::Scale());
  module.to(test_device());
  const Tensor x = ones({2}, test_device());
  const ExportedProgram program = export_program(module, x);
  EXPECT_THAT(Tensor(program(x)), IsOnDeviceAndClose(tensor({8.0, 12.0})));
  EXPECT_THAT(Tensor(unflatten(program)(x)), IsOnDeviceAndClose(tensor({8.0, 12.0})));
  EXPECT_THAT(Tensor(models::through_file(program)(ones({2}))), HasValues({8, 12}));
}

TEST(ProgramOnDevice, APlannedProgramIsInterpretedOnceItHasMoved) {
  const CleanStateScope no_modes;  // Under any mode a program is interpreted.
  models::Scale module;
  ExportedProgram program = export_program(module, ones({2}));
  use_plans(program);
  const NoGradScope no_grad;
  EXPECT_THAT(Tensor(program(ones({2}))), HasValues({2, 3}));
  program.to(test_device());
  EXPECT_THAT(Tensor(program(ones({2}, test_device()))), IsOnDeviceAndClose(tensor({2.0, 3.0})));
  const PlanReport report = plan_report(program.graph);
  EXPECT_EQ(report.planned_runs, 1);
  EXPECT_THAT(report.why_interpreted, HasSubstr("not a plain one on the CPU"));
}

}  // namespace
}  // namespace strata
