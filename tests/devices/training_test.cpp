// Modules, optimisers and checkpoints on the test device.
#include "devices/on_device.h"
#include "scratch_folder.h"

namespace strata {
namespace {

nn::Sequential small_cnn() {
  manual_seed(1);
  return nn::Sequential{nn::Conv2d(1, 4, 3, {.padding = 1, .bias = false}),
                        nn::BatchNorm2d(4),
                        nn::ReLU(),
                        nn::MaxPool2d(2),
                        nn::Flatten(),
                        nn::Dropout(0.1),
                        nn::Linear(36, 2)};
}

/// Images, and whether the top half of each is the brighter.
std::pair<Tensor, Tensor> bright_halves(Device device) {
  const Tensor images = randn({32, 1, 6, 6}, {}, Generator(2));
  const Tensor labels = sum(images.slice(2, 0, 3), {1, 2, 3}) > sum(images.slice(2, 3), {1, 2, 3});
  return {images.to(device), labels.to(DType::int64).to(device)};
}

/// Gives the loss.
Tensor training_step(nn::Sequential& model, nn::Adam& optimizer,
                     const std::pair<Tensor, Tensor>& batch) {
  const Tensor loss = nn::CrossEntropyLoss()(model(batch.first), batch.second);
  optimizer.zero_grad();
  loss.backward();
  nn::clip_grad_norm_(model.parameters(), 0.5);
  optimizer.step();
  return loss.detach();
}

TEST(TrainingOnDevice, HooksSurviveAMoveAndAConversion) {
  nn::Linear layer(2, 1);
  HookHandle hook = layer.weight.register_hook([](const Tensor& grad) { return grad * 5; });
  layer.to(test_device());
  layer.to(DType::float64);
  const Tensor x = ones({1, 2}, {DType::float64, test_device()});
  layer(x).sum().backward();
  EXPECT_THAT(layer.weight.grad(), HasValues({{5, 5}}));
  hook.remove();
  layer(x).sum().backward();
  EXPECT_THAT(layer.weight.grad(), HasValues({{6, 6}}));
}

TEST(TrainingOnDevice, AGradientFollowsAParameterThatMovesBeforeBackward) {
  nn::Linear layer(2, 1);
  const Tensor loss = layer(tensor({{2.0, 3.0}})).sum();
  layer.to(test_device());
  layer.to(DType::float64);
  loss.backward();
  EXPECT_THAT(layer.weight.grad(), IsOnDeviceAndClose(tensor({{2.0, 3.0}}, DType::float64)));
}

TEST(TrainingOnDevice, ACnnLearnsAsItDoesOnTheCpu) {
  expect_cpu_results(
      [](Device device) {
        nn::Sequential model = small_cnn();
        model.to(device);
        nn::Adam optimizer(model.parameters(), {.lr = 0.02});
        const auto data = bright_halves(device);
        nn::DataLoader loader(data, {.batch_size = 16, .shuffle = true, .seed = 3});
        manual_seed(4);
        std::vector<Tensor> results;
        while (results.size() < 24) {
          results.push_back(training_step(model, optimizer, loader.next()));
        }
        EXPECT_LT(results.back().item<double>(), results.front().item<double>() / 2);
        model.eval();
        results.push_back(model(data.first));
        return joined(results, tree_leaves(model.state_dict()));
      },
      Tolerance{1e-4, 1e-5});
}

TEST(TrainingOnDevice, AnOptimiserFollowsAModuleThatMovesAfterItsFirstStep) {
  expect_cpu_results(
      [](Device device) {
        nn::Sequential model = small_cnn();
        nn::Adam optimizer(model.parameters(), {.lr = 0.02});
        (void)training_step(model, optimizer, bright_halves(Device()));
        model.to(device);
        optimizer.step();  // With the gradients that moved.
        manual_seed(4);
        (void)training_step(model, optimizer, bright_halves(device));
        return joined(model.parameters(), Tensors{optimizer.state_dict().at("state.0.exp_avg")});
      },
      Tolerance{1e-4, 1e-5});
}

TEST(TrainingOnDevice, MovingKeepsIdentityTiesStridesAndSharedMemory) {
  nn::AnyModule module;
  const Tensor weight = module.add_parameter("weight", tensor({{1.0, 2.0}, {3.0, 4.0}}));
  module.add_parameter("tied", weight);
  const Tensor memory = arange(6, DType::float32);
  module.add_buffer("all", memory);
  module.add_buffer("odd", memory.slice(0, 1, 6, 2).shallow_copy());
  module.to(test_device());
  EXPECT_TRUE(module.parameter("weight").is_same(weight));
  EXPECT_TRUE(module.parameter("tied").is_same(weight));
  EXPECT_TRUE(weight.requires_grad());
  module.buffer("odd").zero_();
  EXPECT_THAT(module.buffer("all"), IsOnDeviceAndClose(tensor({0.0, 0.0, 2.0, 0.0, 4.0, 0.0})));
  module.to(Device());
  sum(weight * weight).backward();
  EXPECT_TRUE(weight.grad().device().is_cpu());
  EXPECT_THAT(weight.grad(), HasValues({{2, 4}, {6, 8}}));
}

TEST(TrainingOnDevice, ACheckpointLoadsIntoTensorsWhereTheyAre) {
  const ScratchFolder folder;
  const std::string path = folder.path() + "/run.safetensors";
  const auto batch = bright_halves(test_device());
  std::vector<std::vector<Tensor>> ends;
  for (const bool resumes : {false, true}) {
    nn::Sequential model = small_cnn();
    model.to(test_device());
    nn::Adam optimizer(model.parameters(), {.lr = 0.02});
    const nn::Checkpoint checkpoint{{"model", model}, {"optimizer", optimizer}};
    if (resumes) {
      checkpoint.load(path);
    } else {
      (void)training_step(model, optimizer, batch);
      checkpoint.save(path);
    }
    EXPECT_EQ(optimizer.state_dict().at("state.0.exp_avg").device(), test_device());
    manual_seed(4);
    (void)training_step(model, optimizer, batch);
    ends.push_back(tree_leaves(model.state_dict()));
  }
  for (size_t i = 0; i < ends[0].size(); ++i) {
    EXPECT_THAT(ends[1][i], IsOnDeviceAndClose(ends[0][i]));
  }
}

TEST(TrainingOnDevice, ClippingReadsOnceForAllParameters) {
  std::vector<Tensor> parameters;
  for (int i = 0; i < 9; ++i) {
    parameters.push_back(zeros({4}, test_device()).requires_grad_());
    parameters.back().set_grad(full({4}, 2.0, test_device()));
  }
  HostReadCounter counter;
  {
    const ModeScope scope(counter);
    EXPECT_DOUBLE_EQ(nn::clip_grad_norm_(parameters, 3), 12);
    nn::clip_grad_value_(parameters, 10);
  }
  EXPECT_EQ(counter.reads, 1);
  EXPECT_THAT(parameters[8].grad(), IsOnDeviceAndClose(full({4}, 0.5)));
}

TEST(TrainingOnDevice, LossesAndOptimisersReadNothing) {
  const Tensor x = tensor({{0.25, 0.5}, {0.75, 0.125}}, test_device()).requires_grad_();
  const Tensor y = tensor({{0.5, 0.5}, {1.0, 0.0}}, test_device());
  const Tensor labels = tensor({1, 0}, test_device());
  const Tensor weight = tensor({1.0, 2.0}, test_device());
  nn::Adam adam({x});
  nn::SGD sgd({x}, {.lr = 1e-3, .momentum = 0.9});
  HostReadCounter counter;
  const ModeScope scope(counter);
  const Tensor total = nn::MSELoss()(x, y) + nn::L1Loss()(x, y) + nn::SmoothL1Loss()(x, y) +
                       nn::HuberLoss()(x, y) + nn::BCELoss()(x, y) + nn::BCEWithLogitsLoss()(x, y) +
                       nn::KLDivLoss()(x, y) + nn::NLLLoss()(x, labels) +
                       nn::CrossEntropyLoss()(x, y) +
                       nn::CrossEntropyLoss({.weight = weight, .label_smoothing = 0.1})(x, labels);
  total.backward();
  adam.step();
  sgd.step();
  EXPECT_EQ(counter.reads, 0);
  (void)total.item();
  EXPECT_EQ(counter.reads, 1);
}

TEST(TrainingOnDevice, InitialisersFillADevicesTensor) {
  expect_cpu_results([](Device device) {
    manual_seed(5);
    return std::vector{nn::init::trunc_normal_(empty({3, 4}, device)),
                       nn::init::orthogonal_(empty({3, 4}, device)),
                       nn::init::kaiming_uniform_(empty({3, 4}, device))};
  });
}

}  // namespace
}  // namespace strata
