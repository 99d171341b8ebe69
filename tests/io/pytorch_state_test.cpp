#include <strata/io/tensor_files.h>
#include <strata/kernels/pointwise.h>
#include <strata/nn/checkpoint.h>
#include <strata/nn/normalization.h>
#include <strata/nn/optimizers.h>

#include "files.h"

namespace strata {
namespace {

/// One of the runs in optimizers.pt, after its second step.
template <class Optimizer>
struct ResumedRun {
  explicit ResumedRun(const std::string& name) {
    for (const auto& [key, value] : load_tensors(fixture("optimizers.pt"))) {
      if (key.starts_with(name + ".optimizer.")) {
        state[key.substr(name.size() + 11)] = value;
      } else if (key.starts_with(name + ".start.")) {
        parameters.push_back(value.requires_grad_());
      } else if (key.starts_with(name + ".end.")) {
        expected.push_back(value);
      }
    }
    optimizer.emplace(std::vector{parameters.at(0)});
    optimizer->add_group({parameters.at(1), parameters.at(2)});
  }

  void expect_pytorchs_steps() {
    optimizer->load_state_dict(state);
    for (int step = 2; step < 4; ++step) {
      for (const Tensor& parameter : parameters) {
        parameter.set_grad(div(sin(parameter.detach()), 1 + step));
      }
      optimizer->step();
    }
    for (size_t i = 0; i < parameters.size(); ++i) {
      EXPECT_THAT(
          parameters[i].to_vector<double>(),
          ::testing::Pointwise(::testing::DoubleNear(1e-13), expected[i].to_vector<double>()));
    }
  }

  void expect_refusal(const std::string& words) {
    const std::string before = fingerprint(optimizer->state_dict());
    EXPECT_THAT([&] { optimizer->load_state_dict(state); }, Fails<nn::StateError>(words));
    EXPECT_EQ(fingerprint(optimizer->state_dict()), before);
  }

  TensorMap state;
  std::vector<Tensor> parameters;
  std::vector<Tensor> expected;
  std::optional<Optimizer> optimizer;
};

TEST(PyTorchState, TrainingGoesOnAsInPyTorch) {
  for (const char* const name : {"sgd", "sgd_momentum", "sgd_nesterov"}) {
    SCOPED_TRACE(name);
    ResumedRun<nn::SGD>(name).expect_pytorchs_steps();
  }
  ResumedRun<nn::Adam>("adam").expect_pytorchs_steps();
  ResumedRun<nn::AdamW>("adamw").expect_pytorchs_steps();
  ResumedRun<nn::RMSprop>("rmsprop").expect_pytorchs_steps();
}

TEST(PyTorchState, OldStateHasAddressesForPositionsAndFewerSettings) {
  ResumedRun<nn::AdamW> run("adamw");
  std::erase_if(run.state, [](const auto& named) {
    return named.first.ends_with("maximize") || named.first.ends_with("decoupled_weight_decay");
  });
  run.state["param_groups.0.params.0"] = Tensor::from_number(140'000'000'000'008);
  for (const std::string name : {"step", "exp_avg", "exp_avg_sq"}) {
    run.state["state.140000000000008." + name] = run.state.extract("state.0." + name).mapped();
  }
  run.state["state.1.step"] = Tensor::from_number(2);
  run.expect_pytorchs_steps();
}

TEST(PyTorchState, AnotherOptimisersStateIsRefused) {
  ResumedRun<nn::Adam>("adamw").expect_refusal("so load it into an AdamW");
  ResumedRun<nn::AdamW>("adam").expect_refusal("is false, so load it into an Adam");
  ResumedRun<nn::Adam>("radam").expect_refusal(R"(missing: "param_groups.0.amsgrad")");
  ResumedRun<nn::SGD>("rmsprop").expect_refusal(R"(unexpected: "param_groups.0.alpha")");
}

TEST(PyTorchState, ASettingThatStrataLacksOrAValueOutOfPlaceIsRefused) {
  const auto expect = [](const std::string& key, const Tensor& value, const std::string& words) {
    ResumedRun<nn::AdamW> run("adamw");
    run.state[key] = value;
    run.expect_refusal(words);
  };
  expect("param_groups.1.lr_scale", ones({}), R"(unexpected: "param_groups.1.lr_scale")");
  expect("param_groups.0.differentiable", ones({}), "cannot be differentiated");
  expect("param_groups.0.params.1", Tensor::from_number(9), "is 2, but must be 1");
  expect("param_groups.0.lr", ones({2}), "must be one real number");
  expect("state.0.step", full({}, 1.5), "must be a count");
  expect("state.7.step", ones({}), "belongs to no parameter");
  expect("state.0.exp_avg", ones({3}), "misshapen");
}

TEST(PyTorchState, ACheckpointReadsItsPartsFromTorchSave) {
  int64_t unused = 0;
  EXPECT_THAT([&] { nn::Checkpoint({{"epoch", unused}}).load(fixture("protocol_2.pt")); },
              Fails<nn::StateError>(R"(unexpected: all of "model")"));
}

TEST(PyTorchState, BatchNormLoadsWithoutItsCounterAndKeepsItsOwn) {
  nn::BatchNorm1d norm(2);
  norm.num_batches_tracked.fill_(5);
  TensorMap state = norm.state_dict();
  state.erase("num_batches_tracked");
  state["running_var"] = full({2}, 3.0);
  EXPECT_THAT(norm.load_state_dict(state).missing, ::testing::IsEmpty());
  EXPECT_THAT(norm.running_var, HasValues({3.0, 3.0}));
  EXPECT_THAT(norm.num_batches_tracked, HasValues(5));
  EXPECT_THAT(norm.load_state_dict({}, {.strict = false}).missing,
              ::testing::Contains("num_batches_tracked"));
}

}  // namespace
}  // namespace strata
