#include <strata/strata.h>

#include "nn/waves.h"
#include "scratch_folder.h"

namespace strata::nn {
namespace {

Tensor complex_wave(const Shape& shape, double phase = 0) {
  return complex(wave(shape, phase), wave(shape, phase + 9));
}

TEST(ComplexParameters, AreDrawnInBothPartsAndRequireGrad) {
  manual_seed(1);
  Linear layer(100, 50, {.dtype = DType::complex64});
  EXPECT_NEAR(amax(abs(real(layer.weight))).item<double>(), 0.1, 0.001);
  EXPECT_NEAR(amax(abs(imag(layer.weight))).item<double>(), 0.1, 0.001);
  EXPECT_TRUE(layer.bias.requires_grad());
  layer.requires_grad_(false);
  layer.requires_grad_();
  real(layer(ones({100}, DType::complex64))).sum().backward();
  EXPECT_THAT(layer.bias.grad(), IsClose(ones({50}, DType::complex64)));
  EXPECT_EQ(Embedding(2, 2, {.dtype = DType::complex128}).weight.dtype(), DType::complex128);
  EXPECT_EQ(Conv1d(2, 2, 1, {.dtype = DType::complex64}).bias.dtype(), DType::complex64);
  EXPECT_THAT([] { Linear(2, 2, {.dtype = DType::int32}); }, Fails<ValueError>("'dtype' is int32"));
}

TEST(ComplexParameters, TakeTheInitialisers) {
  manual_seed(1);
  const Tensor w = empty({200, 300}, DType::complex128).requires_grad_();
  EXPECT_NEAR(mean(square(abs(init::xavier_normal_(w)))).item<double>(), 2.0 / 500, 1e-4);
  const Tensor unitary = init::orthogonal_(empty({5, 3}, DType::complex128));
  EXPECT_THAT(mm(mH(unitary), unitary), IsClose(eye(3, DType::complex128)));
  EXPECT_GT(amax(abs(imag(unitary))).item<double>(), 0.1);
  EXPECT_THAT([&] { init::trunc_normal_(w); }, Fails<TypeError>("complex128"));
}

TEST(ComplexParameters, AreConvertedButNeverToRealOnes) {
  Sequential model{Linear(2, 2), Linear(2, 2, {.dtype = DType::complex64})};
  const Tensor first = model.parameter("0.weight");
  const Tensor second = model.parameter("1.weight").detach().clone();
  model.to(DType::float64);
  EXPECT_EQ(first.dtype(), DType::float64);
  EXPECT_THAT(model.parameter("1.weight"), IsClose(second.to(DType::complex128)));
  model.to(DType::complex128);
  EXPECT_EQ(first.dtype(), DType::complex128);
  EXPECT_TRUE(first.requires_grad());
  EXPECT_THAT(model.parameter("1.weight"), IsClose(second.to(DType::complex128)));
}

TEST(ComplexParameters, CannotComeOfAGraphThatWasTracedOnRealOnes) {
  Linear layer(2, 2);
  ExportedProgram program = export_program(layer, {}, ones({2}));
  GraphModule again = unflatten(program);
  EXPECT_THAT([&] { program.to(DType::complex64); }, Fails<TypeError>("then export"));
  EXPECT_THAT([&] { again.to(DType::complex64); }, Fails<TypeError>("then export"));
  EXPECT_EQ(again.parameter("weight").dtype(), DType::float32);
}

TEST(ComplexParameters, AreNotLoadedIntoRealOnes) {
  Linear plain(2, 2);
  Linear layer(2, 2, {.dtype = DType::complex64});
  EXPECT_THAT([&] { plain.load_state_dict(layer.state_dict()); },
              Fails<ModuleError>(R"("weight" is complex64[2, 2], but must be float32[2, 2])"));
  layer.load_state_dict(plain.state_dict());
  EXPECT_THAT(layer.weight, IsClose(plain.weight.to(DType::complex64)));
  Adam optimizer(layer.parameters());
  layer.bias.set_grad(ones_like(layer.bias));
  optimizer.step();
  EXPECT_THAT([&] { Adam(plain.parameters()).load_state_dict(optimizer.state_dict()); },
              Fails<StateError>(R"("state.1.exp_avg" is complex64[2])"));
}

TEST(ComplexParameters, ResumeExactlyFromACheckpoint) {
  const ScratchFolder folder;
  const std::string path = folder.path() + "/progress.safetensors";
  const auto step = [&](bool resumes) {
    Conv1d layer(2, 1, 2, {.dtype = DType::complex128});
    RMSprop optimizer(layer.parameters(), {.momentum = 0.5});
    const Checkpoint progress{{"layer", layer}, {"optimizer", optimizer}};
    const auto closure = [&] {
      optimizer.zero_grad();
      Tensor loss = sum(abs(layer(complex_wave({2, 5}))));
      loss.backward();
      return loss;
    };
    if (resumes) {
      progress.load(path);
    } else {
      optimizer.step(closure);
      progress.save(path);
    }
    optimizer.step(closure);
    return layer.weight;
  };
  const Tensor unbroken = step(false);
  EXPECT_THAT(step(true), IsClose(unbroken, Tolerance{0, 0}));
}

TEST(ComplexParameters, AreClippedByTheirModuli) {
  const Tensor w = zeros({3}, DType::complex64).requires_grad_();
  const Tensor gradient = complex(tensor({3.0, 0.0, 0.0}), tensor({4.0, -12.0, 0.0}));
  w.set_grad(gradient * 1e30);
  EXPECT_NEAR(clip_grad_norm_({w}, 13) / 1e30, 13, 1e-5);
  EXPECT_THAT(w.grad(), IsClose(gradient));
  EXPECT_NEAR(clip_grad_norm_({w}, 20, {.norm_type = 1}), 17, 1e-5);
  clip_grad_value_({w}, 1);
  EXPECT_THAT(view_as_real(w.grad()), HasValues({{0.6, 0.8}, {0.0, -1.0}, {0.0, 0.0}}));
}

/// The complex parameter's steps are compiled, and its optimiser is reloaded after each.
template <class O, class Options>
void expect_steps_of_pairs(const Options& options) {
  const Tensor z = complex_wave({3, 7}).t().requires_grad_();
  const Tensor pairs = view_as_real(z.detach()).clone().requires_grad_();
  O on_complex({z}, options);
  O on_pairs({pairs}, options);
  const auto step = compile([&](const Tensor& weights) {
    on_complex.zero_grad();
    sum(view_as_real(z) * weights).backward();
    on_complex.step();
  });
  for (int i = 0; i < 3; ++i) {
    pairs.set_grad(wave({7, 3, 2}, i));
    on_pairs.step();
    step(pairs.grad());
    on_complex.load_state_dict(on_complex.state_dict());
    EXPECT_THAT(view_as_real(z), IsClose(pairs));
  }
}

TEST(ComplexParameters, AreOptimisedAsPairsOfReals) {
  expect_steps_of_pairs<SGD>(SGDOptions{.lr = 0.1, .momentum = 0.9});
  expect_steps_of_pairs<Adam>(AdamOptions{.lr = 0.1, .weight_decay = 0.1, .amsgrad = true});
  expect_steps_of_pairs<AdamW>(AdamWOptions{.lr = 0.1});
  expect_steps_of_pairs<RMSprop>(RMSpropOptions{.momentum = 0.5, .centered = true});
}

}  // namespace
}  // namespace strata::nn
