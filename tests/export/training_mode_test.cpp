#include <strata/export/plans.h>
#include <strata/nn.h>

#include "export/recorded_results.h"

namespace strata {
namespace {

using models::Custom;
using models::through_file;
using ::testing::Not;

constexpr Tolerance near{.relative = 1e-4, .absolute = 1e-5};

/// Outputs 0 and 1 are normalized, and each of the others has one kind of dropout.
class ModalFile : public models::RecordedResults {
 protected:
  static constexpr size_t outputs = 10;

  void expect_evaluates(const ValueTree& given) const {
    for (size_t i = 0; i < outputs; ++i) {
      EXPECT_THAT(Tensor(given[i]), IsClose(recorded("evaluation", i), near)) << i;
    }
  }

  void expect_trains(const ValueTree& given) const {
    for (size_t i = 0; i < outputs; ++i) {
      if (i < 2) {
        EXPECT_THAT(Tensor(given[i]), IsClose(recorded("training", i), near)) << i;
      } else {
        EXPECT_THAT(Tensor(given[i]), Not(IsClose(recorded("evaluation", i), near))) << i;
      }
    }
  }

  /// For a program or a module that has not been trained yet.
  template <class Model, class Count>
  void expect_switches(Model& model, const Count& batches) const {
    manual_seed(1);
    model.eval();
    EXPECT_FALSE(model.is_training());
    expect_evaluates(model(x));
    EXPECT_THAT(batches(), HasValues(0));
    model.train();
    EXPECT_TRUE(model.is_training());
    expect_trains(model(x));
    model.eval();
    const ValueTree moved = model(x);
    for (const size_t i : {0, 1}) {
      EXPECT_THAT(Tensor(moved[i]), IsClose(recorded("moved", i), near));
    }
    EXPECT_THAT(batches(), HasValues(1));
  }

  void expect_switches(ExportedProgram program) const {
    GraphModule model = unflatten(program);
    EXPECT_EQ(model.is_training(), program.is_training());
    expect_switches(model, [&] { return model.buffer("batch.num_batches_tracked"); });
    expect_switches(program, [&] { return program.state.at("batch.num_batches_tracked"); });
  }
};

TEST_F(ModalFile, ReportsTheModeOfItsExport) {
  for (const bool is_training : {true, false}) {
    const GraphModule model = unflatten(load(is_training ? "training" : "evaluation"));
    EXPECT_EQ(model.is_training(), is_training);
    for (const auto& [path, module] : model.descendants()) {
      EXPECT_EQ(module->is_training(), is_training) << path;
    }
  }
}

TEST_F(ModalFile, SwitchesEveryKindOfLayer) { expect_switches(load("training")); }

TEST_F(ModalFile, KeepsWhatTrainingNeedsWhenSavedOrExportedInEvaluationMode) {
  ExportedProgram program = load("training");
  program.eval();
  expect_switches(through_file(program));
  GraphModule model = unflatten(program);
  expect_switches(through_file(export_program(model, x)));
}

TEST_F(ModalFile, CannotTrainUntilItIsToldTheDropoutOfItsAttention) {
  ExportedProgram program = load("evaluation");
  GraphModule model = unflatten(program);
  const auto refuses = Fails<nn::ModuleError>("'attention'", "set_attention_dropout");
  EXPECT_THAT([&] { model.train(); }, refuses);
  EXPECT_THAT([&] { program.train(); }, refuses);
  EXPECT_FALSE(model.child("batch").is_training());
  expect_evaluates(model(x));
  expect_evaluates(program(x));
  EXPECT_THAT([&] { program.set_attention_dropout(2); }, Fails<ValueError>("'p' is 2"));
  program.set_attention_dropout(0.5);
  expect_switches(std::move(program));
}

TEST_F(ModalFile, SwitchesOneModuleAlone) {
  manual_seed(1);
  ExportedProgram program = load("evaluation");
  GraphModule model = unflatten(program);
  model.child("layers.0").train();
  program.train(true, "layers.0");
  EXPECT_TRUE(program.is_training("layers.0"));
  EXPECT_FALSE(program.is_training());
  for (const ValueTree& given : {model(x), program(x)}) {
    for (size_t i = 0; i < outputs; ++i) {
      EXPECT_EQ(::testing::Matches(IsClose(recorded("evaluation", i), near))(Tensor(given[i])),
                i != 2)
          << i;
    }
  }
  EXPECT_THAT([&] { model.child("inner").train(); }, Fails<nn::ModuleError>("'inner'", "subgraph"));
  EXPECT_THAT([&] { program.train("nowhere"); }, Fails<nn::ModuleError>("no module 'nowhere'"));
  EXPECT_THAT([&] { program.eval("nowhere"); }, Fails<nn::ModuleError>("no module 'nowhere'"));
}

TEST_F(ModalFile, LeavesItsClonesAndDropsItsPlansWhenSwitched) {
  manual_seed(1);
  ExportedProgram program = load("training");
  const ExportedProgram clone = program.clone();
  use_plans(program);
  const NoGradScope no_grad;
  program.eval();
  expect_evaluates(program(x));
  expect_trains(clone(x));
  program.train();
  expect_trains(program(x));
}

TEST_F(ModalFile, SwitchesADecomposedTrainingExport) {
  GraphModule model = unflatten(load("training_decomposed"));
  EXPECT_TRUE(model.is_training());
  model.eval();
  const uint64_t version = model.buffer("0.running_mean").storage().version();
  EXPECT_THAT(Tensor(model(x)), IsClose(recorded("evaluation", 0), near));
  EXPECT_EQ(model.buffer("0.running_mean").storage().version(), version);
  model.child("0").train();
  EXPECT_THAT(Tensor(model(x)), IsClose(recorded("training", 0), near));
  EXPECT_THAT(model.buffer("0.num_batches_tracked"), HasValues(1));
}

TEST_F(ModalFile, RefusesToTrainWhereDecompositionDroppedADropout) {
  GraphModule model = unflatten(load("evaluation_decomposed"));
  model.eval();
  EXPECT_THAT([&] { model.train(); }, Fails<nn::ModuleError>("'1'", "in training mode"));
  model.child("0").train();
  EXPECT_THAT(Tensor(model(x)), IsClose(recorded("training", 0), near));
  model.eval();
  EXPECT_THAT(Tensor(model(x)), IsClose(recorded("moved", 0), near));
}

struct Encoder : nn::Module<Encoder> {
  nn::BatchNorm1d& norm = add_module("norm", nn::BatchNorm1d(4));
  nn::MultiheadAttention& attention =
      add_module("attention", nn::MultiheadAttention(4, 2, {.dropout = 0.25}));
  nn::Dropout& drop = add_module("drop", nn::Dropout(0.5));
  nn::Dropout& inner = add_module("inner", nn::Dropout(0.5));
  nn::Linear& linear = add_module("linear", nn::Linear(4, 4));

  [[nodiscard]] Tensor forward(const Tensor& x) const {
    Tensor y = norm(drop(norm(x)));
    y = y + std::get<0>(attention(y, y, y, {.need_weights = false}));
    y = y + std::get<0>(attention(y, y, y, {.need_weights = true}));
    y = cond(
        sum(abs(y)) > 0, [&](const Tensor& v) { return inner(v); },
        [&](const Tensor& v) { return linear(v); }, y);
    return dropout(y, 0.25, is_training()) + dropout(select(y, 1, 1), 0.25, is_training()).sum();
  }
};

/// Calls both with the same random numbers.
void expect_alike(nn::AnyModule& model, nn::AnyModule& eager, const Tensor& x) {
  manual_seed(2);
  const Tensor expected = eager(x);
  manual_seed(2);
  EXPECT_THAT(Tensor(model(x)), IsClose(expected, near));
  for (const auto& [path, tensor] : eager.named_buffers()) {
    EXPECT_THAT(model.buffer(path), IsClose(tensor, near)) << path;
  }
}

void expect_follows(nn::AnyModule& model, nn::AnyModule& eager, const Tensor& x) {
  for (const auto& [path, is_training] : {std::pair{"", true},
                                          {"norm", false},
                                          {"inner", false},
                                          {"", false},
                                          {"attention", true},
                                          {"inner", true},
                                          {"", true}}) {
    SCOPED_TRACE(fmt::format("'{}' {}", path, is_training));
    model.child(path).train(is_training);
    eager.child(path).train(is_training);
    expect_alike(model, eager, x);
  }
}

TEST(ExportedMode, FollowsTheEagerModuleFromEitherMode) {
  for (const bool is_training : {true, false}) {
    for (const bool functional : {true, false}) {
      SCOPED_TRACE(fmt::format("training {}, functional {}", is_training, functional));
      Encoder eager;
      eager.train(is_training);
      const Tensor x = randn({3, 4, 4});
      const ExportOptions options{
          .dynamic = {{x, 0, "batch"}}, .preserved = {"norm"}, .functional = functional};
      GraphModule first = unflatten(through_file(export_program(eager, options, x)));
      GraphModule model = unflatten(through_file(export_program(first, options, x)));
      EXPECT_EQ(model.is_training(), is_training);
      expect_alike(model, eager, x);
      expect_follows(model, eager, randn({5, 4, 4}));
    }
  }
}

TEST(ExportedMode, FollowsInsideAnotherModel) {
  Encoder eager;
  const Tensor x = randn({3, 4, 4});
  nn::Sequential outer(unflatten(export_program(eager, x)));
  outer.eval();
  GraphModule model = unflatten(export_program(outer, x));
  expect_follows(model.child("0"), eager, x);
}

TEST(ExportedMode, SwitchesInsideLoopsAndCheckpoints) {
  Custom eager([](Custom& self, const Tensor& x) {
    const auto drop = [&](const Tensor& v) { return self.run("drop", v); };
    const auto step = [&](const Tensor& total, const Tensor& row) {
      return std::pair(total + dropout(row, 0.5, self.is_training()), drop(row));
    };
    const auto [total, rows] = scan(step, zeros({8}), x);
    return map(drop, x) + checkpoint(drop, x) + total + rows;
  });
  eager.add_module("drop", nn::Dropout(0.5));
  const Tensor x = randn({3, 8});
  GraphModule model = unflatten(through_file(export_program(eager, x)));
  for (const auto& [path, is_training] : {std::pair{"", false}, {"drop", true}, {"", true}}) {
    model.child(path).train(is_training);
    eager.child(path).train(is_training);
    expect_alike(model, eager, x);
  }
}

TEST(ExportedMode, SwitchesEveryCallOfASharedModule) {
  Custom eager([](Custom& self, const Tensor& x) {
    return self.run("a", x) + self.run("b", unsqueeze(x, 2)).sum();
  });
  eager.add_module("b", eager.add_module("a", nn::BatchNorm1d(4)));
  const Tensor x = randn({3, 4});
  GraphModule model = unflatten(export_program(eager, x));
  for (const bool is_training : {false, true}) {
    eager.child("b").train(is_training);
    model.child("b").train(is_training);
    expect_alike(model, eager, x);
  }
}

TEST(ExportedMode, LeavesAFlagThatTheCodeFixes) {
  Custom eager([](Custom&, const Tensor& x) {
    return scaled_dot_product_attention(x, x, x, {}, 0.5) + dropout(x, 0.5, true);
  });
  const Tensor x = randn({2, 8, 4});
  GraphModule model = unflatten(export_program(eager, {.keeps_layers = false}, x));
  model.eval();
  EXPECT_FALSE(model.is_training());
  expect_alike(model, eager, x);
}

TEST(ExportedMode, RefusesWhereTheGraphLacksTheOtherMode) {
  const Tensor x = randn({3, 4});
  const auto expect_fixed = [&](auto eager, const ExportOptions& options = {}) {
    for (const bool is_training : {true, false}) {
      eager.train(is_training);
      GraphModule model = unflatten(through_file(export_program(eager, options, x)));
      model.train(is_training);
      EXPECT_THAT([&] { model.train(!is_training); },
                  Fails<nn::ModuleError>("nothing was changed"));
      EXPECT_EQ(model.is_training(), is_training);
      expect_alike(model, eager, x);
    }
  };
  expect_fixed(Custom([](Custom& self, const Tensor& v) {
    const bool is_training = self.is_training();
    return dropout(v, 0.5, is_training) * (is_training ? 2 : 3);
  }));
  expect_fixed(nn::Sequential(nn::Linear(4, 4), nn::Dropout(0.5)), {.keeps_layers = false});
  expect_fixed(nn::Sequential(nn::BatchNorm1d(4)), {.keeps_layers = false});
  expect_fixed(nn::Sequential(nn::BatchNorm1d(4, {.momentum = std::nullopt})));
}

TEST(ExportedMode, SeesAWriteThroughADropoutThatIsOff) {
  Custom eager([](Custom& self, const Tensor& x) {
    const Tensor doubled = x * 2;
    self.run("drop", doubled).add_(1);
    return doubled;
  });
  eager.add_module("drop", nn::Dropout(0.5));
  eager.eval();
  EXPECT_THAT(Tensor(export_program(eager, ones({2}))(ones({2}))), HasValues({3, 3}));
}

TEST(ExportedMode, KeepsTwoDrawsOfAttentionApart) {
  Custom eager([](Custom& self, const Tensor& x) {
    const double p = self.is_training() ? 0.5 : 0;
    return scaled_dot_product_attention(x, x, x, {}, p) -
           scaled_dot_product_attention(x, x, x, {}, p);
  });
  ExportedProgram program = export_program(eager, randn({2, 8, 4}));
  EXPECT_EQ(eliminate_common_subexpressions(program.graph), 0);
}

}  // namespace
}  // namespace strata
