#include <strata/dispatch/key_scope.h>
#include <strata/export/plans.h>
#include <strata/nn.h>

#include "export/models.h"

namespace strata {
namespace {

void expect_same(const TensorMap& actual, const TensorMap& expected, std::string_view what) {
  ASSERT_EQ(actual.size(), expected.size());
  for (const auto& [name, tensor] : expected) {
    EXPECT_THAT(actual.at(name), IsClose(tensor)) << what << " " << name;
  }
}

/// Under each path of a tied parameter.
TensorMap gradients(const nn::AnyModule& module) {
  TensorMap grads;
  for (const nn::Slot& slot : module.slots()) {
    if (slot.kind == nn::Slot::Kind::parameter) {
      grads[slot.path] = slot.tensor->grad();
    }
  }
  return grads;
}

/// Calls the module and its program on each input in turn, with the same random numbers. Gradients
/// add up.
void expect_alike(nn::AnyModule& eager, const ExportedProgram& program,
                  const std::vector<Tensor>& inputs) {
  GraphModule unflattened = unflatten(program);
  GraphModule reloaded = unflatten(models::through_file(program));
  for (const Tensor& x : inputs) {
    SCOPED_TRACE(to_string(x.sym_sizes()));
    const auto run = [&](nn::AnyModule& module) {
      manual_seed(x.numel());
      Tensor y = module(x);
      sin(y).sum().backward();
      return y;
    };
    const Tensor expected = run(eager);
    for (GraphModule* const module : {&unflattened, &reloaded}) {
      SCOPED_TRACE(module == &reloaded ? "from a file" : "as exported");
      EXPECT_EQ(module->parameters().size(), eager.parameters().size());
      EXPECT_THAT(run(*module), IsClose(expected));
      expect_same(module->state_dict(), eager.state_dict(), "the state");
      expect_same(gradients(*module), gradients(eager), "the gradient of");
    }
  }
}

Tensor images(int64_t batch) { return randn({batch, 2, 8, 8}, DType::float64); }

TEST(ExportedLayers, MatchACnnWithBatchNormInBothModes) {
  for (const bool is_training : {true, false}) {
    nn::Sequential cnn(
        nn::Conv2d(2, 4, 3, {.padding = 1}), nn::BatchNorm2d(4), nn::ReLU(), nn::MaxPool2d(2),
        nn::Sequential(nn::Conv2d(4, 4, 3, {.padding = ConvPadding::same}),
                       nn::BatchNorm2d(4, {.momentum = std::nullopt}), nn::PReLU(4)),
        nn::AdaptiveAvgPool2d(2), nn::Flatten(), nn::Dropout(0.25), nn::Linear(16, 3));
    cnn.to(DType::float64);
    const Tensor x = images(3);
    cnn(x);  // So that the statistics have moved.
    cnn.train(is_training);
    expect_alike(cnn, export_program(cnn, {.dynamic = {{x, 0, "batch"}}}, x),
                 {x, images(3), images(1), images(5)});
  }
}

TEST(ExportedLayers, RunFromAPlanThatFollowsTheirState) {
  const CleanStateScope clean;
  for (const bool is_training : {true, false}) {
    nn::Sequential cnn(nn::Conv2d(2, 4, 3), nn::BatchNorm2d(4), nn::ReLU());
    cnn.train(is_training);
    const Tensor x = images(3).to(DType::float32);
    ExportedProgram program = export_program(cnn, x);
    use_plans(program);
    const NoGradScope no_grad;
    for (int call = 0; call < 4; ++call) {
      if (call == 2) {
        program.state.at("1.weight").mul_(0.5);
        cnn.state_dict().at("1.weight").mul_(0.5);
      }
      EXPECT_THAT(Tensor(program(x)), IsClose(cnn(x)));
      expect_same(program.state, cnn.state_dict(), "the state");
    }
    EXPECT_EQ(plan_report(program.graph).planned_runs, 4);
    EXPECT_EQ(plan_report(program.graph).plans_made,
              is_training ? 1 : 2);  // In eval mode it is folded.
  }
}

TEST(ExportedLayers, MatchTheLessCommonOnes) {
  nn::Sequential model(
      nn::Conv2d(2, 4, 3, {.padding = 1, .padding_mode = nn::PaddingMode::reflect}),
      nn::GroupNorm(2, 4), nn::AvgPool2d(2), nn::ConvTranspose2d(4, 2, 2), nn::Mish(),
      nn::Flatten(2), nn::Conv1d(2, 2, 2), nn::MaxPool1d(2), nn::RMSNorm(12), nn::GLU(),
      nn::Unflatten(2, {2, 3}), nn::LogSoftmax(-1));
  model.to(DType::float64);
  const Tensor x = images(3);
  expect_alike(model, export_program(model, {.dynamic = {{x, 0, "batch"}}}, x),
               {x, images(1), images(4)});
}

struct Block : nn::Module<Block> {
  /// The two ways of attending take turns, and so do the two layouts.
  explicit Block(bool is_fused) : is_fused(is_fused) {}

  bool is_fused;
  nn::LayerNorm& norm = add_module("norm", nn::LayerNorm(8));
  nn::MultiheadAttention& attention =
      add_module("attention", nn::MultiheadAttention(8, 2, {.batch_first = is_fused}));
  nn::Sequential& mlp =
      add_module("mlp", nn::Sequential(nn::Linear(8, 16), nn::GELU(), nn::Linear(16, 8)));

  [[nodiscard]] Tensor forward(const Tensor& x) const {
    const auto laid_out = [&](const Tensor& y) { return is_fused ? y : y.transpose(0, 1); };
    const Tensor h = laid_out(norm(x));
    const auto [attended, weights] =
        attention(h, h, h, {.need_weights = !is_fused, .is_causal = true});
    return x + mlp(x + laid_out(attended));
  }
};

struct Gpt : nn::Module<Gpt> {
  nn::Embedding& tokens = add_module("tokens", nn::Embedding(11, 8));
  nn::Embedding& positions = add_module("positions", nn::Embedding(6, 8));
  nn::ModuleList<Block>& blocks =
      add_module("blocks", nn::ModuleList<Block>(Block(true), Block(false)));
  nn::Linear& head = add_module("head", nn::Linear(8, 11, {.bias = false}));

  Gpt() { head.weight = tokens.weight; }

  [[nodiscard]] Tensor forward(const Tensor& ids) const {
    Tensor x = tokens(ids) + positions(arange(ids.sym_size(1)));
    for (const Block& block : blocks) {
      x = block(x);
    }
    return head(x);
  }
};

TEST(ExportedLayers, MatchAGptWithTiedWeights) {
  const auto ids = [](int64_t batch, int64_t length) { return randint(11, {batch, length}); };
  const Tensor x = ids(3, 4);
  const DynamicSize length("length", {.min = 1, .max = 6});
  for (const bool keeps_layers : {true, false}) {
    Gpt gpt;
    gpt.to(DType::float64);
    const ExportOptions options{.dynamic = {{x, 0, "batch"}, {x, 1, length}},
                                .preserved = {"blocks.0.attention"},
                                .keeps_layers = keeps_layers};
    expect_alike(gpt, export_program(gpt, options, x),
                 {x, ids(3, 4), ids(1, 6), ids(5, 1), ids(1, 1), ids(2, 2)});
  }
}

TEST(SavedNorm, KeepsItsRangeWhenExpandedIntoPrimitives) {
  nn::Sequential norms{nn::RMSNorm(2), nn::Lambda([](const Tensor& x) { return x * 1e25; }),
                       nn::LayerNorm(2)};
  const Tensor x = tensor({{1e30, -1e30}});
  const ExportedProgram loaded =
      models::through_file(export_program(norms, {.keeps_layers = false}, x));
  EXPECT_THAT(Tensor(loaded(x)), HasValues({{1, -1}}));
}

TEST(SavedHalfLayers, AreWrittenWithTheCastsThatPyTorchNeeds) {
  nn::Sequential layers{nn::LayerNorm(4),
                        nn::Lambda([](const Tensor& x) { return softmax(x, 1, DType::float32); })};
  layers.to(DType::float16);
  const Tensor x = to(randn({3, 4}) * 1e4, DType::float16);
  const ExportedProgram loaded =
      models::through_file(export_program(layers, {.keeps_layers = false}, x));
  EXPECT_THAT(loaded.graph.calls_of("strata::standardize"), ::testing::IsEmpty());
  EXPECT_EQ(loaded.graph.calls_of("aten::softmax").size(), 1);
  EXPECT_THAT(Tensor(loaded(x)), IsClose(layers(x), Tolerance{.relative = 2e-3}));
}

}  // namespace
}  // namespace strata
