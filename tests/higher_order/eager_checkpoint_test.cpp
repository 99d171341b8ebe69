#include <strata/nn/convolution.h>
#include <strata/nn/normalization.h>
#include <strata/runtime.h>

#include <map>
#include <thread>

#include "support.h"

namespace strata {
namespace {

using ::testing::Contains;
using Code = std::function<Tensor(const Tensor&)>;

Tensor checkpointed(const Code& f, const Tensor& x) { return checkpoint(f, x); }

Tensor checkpointed_twice(const Code& f, const Tensor& x) {
  return checkpoint([&](const Tensor& v) { return checkpoint(f, v); }, x);
}

Tensor keeping_products(const Code& f, const Tensor& x) {
  return checkpoint({.keep = [](const Op& op, Arguments) { return op.name() == "aten::mul"; }}, f,
                    x);
}

/// The result, a gradient, the same again, a second derivative, and the next random numbers.
Tensor outcome_of(const Code& f) {
  manual_seed(1);
  const Tensor x = randn({2, 4}).requires_grad_();
  const Tensor y = f(x * 1);
  const Tensor first = gradients(sum(y * y), {x}, {}, {.retain_graph = true})[0];
  const Tensor again = gradients(sum(y * y), {x}, {}, {.create_graph = true})[0];
  return stack({y, first, again, gradients(sum(again * again), {x})[0], rand_like(x)});
}

struct ShiftedProducts final : Mode {
  Values handle(const Op& op, Arguments args) override {
    Values results = op.call(args);
    if (op.name() == "aten::mul") {
      results[0] = in_place ? results[0].as<Tensor>().add_(0.5) : results[0].as<Tensor>() + 0.5;
    }
    return results;
  }

  bool in_place = false;
};

std::map<std::string, Code> any_code() {
  return {{"views", [](const Tensor& x) { return sin(exp(x).t()[1]).unsqueeze(1) * tanh(x * x); }},
          {"dropout", [](const Tensor& x) { return sin(dropout(sin(x * x), 0.5) + randn({4})); }},
          {"a hook",
           [](const Tensor& x) {
             const Tensor h = sin(x * x);
             h.register_hook([](const Tensor& g) { return -g; });
             return sin(h);
           }},
          {"a mode",
           [](const Tensor& x) {
             ShiftedProducts mode;
             const ModeScope scope(mode);
             return sin(x * x);
           }},
          {"autocast",
           [](const Tensor& x) {
             Autocast autocast;
             const ModeScope scope(autocast);
             return sin(matmul(x * x, ones({4, 4}))).to(DType::float32);
           }},
          {"writes",
           [](const Tensor& x) {
             const Tensor h = x * x;
             h[0].mul_(x[1]);
             return sin(transpose_(relu_(h.sub_(0.5)).t().clone(), 0, 1));
           }},
          {"a write to the argument",
           [](const Tensor& x) {
             const Tensor h = sin(x + 1);
             return h * sin(x.mul_(2));
           }},
          {"a pointer",
           [](const Tensor& x) {
             const Tensor shift = zeros({4});
             shift.data<float>()[0] = x[0][0].item<float>();
             const Tensor h = sin(x + shift);
             shift.data<float>()[1] = 2;
             return sin(h + shift);
           }},
          {"local memory",
           [](const Tensor& x) {
             std::vector<float> local = {1, 2, 3, 4};
             Tensor h = sin(x + from_blob(local.data(), {4}));
             std::ranges::fill(local, 0);
             return h;
           }},
          {"gradients",
           [](const Tensor& x) {
             return sin(gradients(sum(sin(x * x)), {x}, {}, {.create_graph = true})[0]);
           }},
          {"grad",
           [](const Tensor& x) {
             return sin(grad([](const Tensor& v) { return sum(sin(v * v)); })(x));
           }},
          {"map", [](const Tensor& x) {
             return sin(map([](const Tensor& row) { return dropout(sin(row), 0.5); }, x * x));
           }}};
}

TEST(EagerCheckpoint, GivesWhatAPlainCallDoesForAnyCode) {
  for (const auto& [name, f] : any_code()) {
    SCOPED_TRACE(name);
    const Tensor expected = outcome_of(f);
    for (const auto way : {checkpointed, checkpointed_twice, keeping_products}) {
      int calls = 0;
      const Code counted = [&, &g = f](const Tensor& x) { return ++calls, g(x); };
      EXPECT_THAT(outcome_of([&](const Tensor& x) { return way(counted, x); }), IsClose(expected));
      EXPECT_EQ(calls, 1);
    }
  }
}

TEST(EagerCheckpoint, AModeAroundBothPassesActsOnEachValueOnce) {
  const Code f = [](const Tensor& x) { return sin(sin(x * x) * x); };
  for (const bool in_place : {false, true}) {
    ShiftedProducts mode;
    mode.in_place = in_place;
    SchemaCheckMode checker;
    const ModeScope changing(mode);
    const ModeScope checking(checker);
    EXPECT_THAT(outcome_of([&](const Tensor& x) { return checkpoint(f, x); }),
                IsClose(outcome_of(f)));
  }
}

struct ResNetBlock : nn::Module<ResNetBlock> {
  nn::Conv2d& conv1 = add_module("conv1", nn::Conv2d(4, 4, 3, {.padding = 1}));
  nn::BatchNorm2d& norm1 = add_module("norm1", nn::BatchNorm2d(4));
  nn::Conv2d& conv2 = add_module("conv2", nn::Conv2d(4, 4, 3, {.padding = 1}));
  nn::BatchNorm2d& norm2 = add_module("norm2", nn::BatchNorm2d(4));

  [[nodiscard]] Tensor forward(const Tensor& x) const {
    return relu_(norm2(conv2(relu_(norm1(conv1(x))))).add_(x));
  }
};

TEST(EagerCheckpoint, AResNetBlockHasThePlainGradientsAndStatistics) {
  const auto train = [](bool checkpoints) {
    manual_seed(2);
    ResNetBlock block;
    Tensor y = randn({3, 4, 5, 5});
    for (int i = 0; i < 2; ++i) {
      y = checkpoints ? checkpoint(block, y) : block(y);
    }
    Tensors all = gradients(sum(y * y), block.parameters());
    for (const auto& [name, buffer] : block.named_buffers()) {
      all.push_back(buffer);
    }
    return all;
  };
  const Tensors expected = train(false);
  const Tensors found = train(true);
  ASSERT_EQ(found.size(), 14U);
  for (size_t i = 0; i < found.size(); ++i) {
    EXPECT_THAT(found[i], IsClose(expected[i])) << i;
  }
}

TEST(EagerCheckpoint, AStoredTensorIsRealAndHasItsGradientOnAnyThread) {
  const Tensor x = tensor({1.0, 2.0}).requires_grad_();
  Tensor aux;
  const Tensor y = checkpointed(
      [&](const Tensor& v) {
        aux = sum(square(v * 2));
        return square(v * 3);
      },
      x);
  EXPECT_THAT(aux, HasValues(20));
  std::thread([&] { aux.backward(); }).join();
  EXPECT_THAT(x.grad(), HasValues({8, 16}));
  EXPECT_THAT(gradients(sum(y), {x})[0], HasValues({18, 36}));
  EXPECT_THAT([&] { aux.backward(); }, Fails<AutogradError>("retain_graph"));
}

TEST(EagerCheckpoint, AFunctionMayUpdateWhatItReadsBeforeBackwardComes) {
  const Tensor x = ones({1}).requires_grad_();
  const Tensor count = ones({1});
  const Code f = [&](const Tensor& v) {
    const Tensor before = square(v + count);
    return before + square(v + count.add_(1));
  };
  const Tensor first = checkpoint(f, x);
  const Tensor second = checkpoint(f, x);
  EXPECT_THAT(count, HasValues({3}));
  EXPECT_THAT(gradients(first + second, {x})[0], HasValues({2 * (2 + 3 + 3 + 4)}));
}

TEST(EagerCheckpoint, ItsResultsAreNewAndMayBeWritten) {
  const Tensor x = zeros({2}).requires_grad_();
  EXPECT_FALSE(checkpointed([](const Tensor& v) { return v; }, x).shares_storage(x));
  const Tensor y = checkpointed([](const Tensor& v) { return exp(v); }, x);
  EXPECT_THAT(gradients(sum(y.mul_(3)), {x})[0], HasValues({3, 3}));
}

struct CallsByPhase final : Mode {
  Values handle(const Op& op, Arguments args) override {
    names[current_phase()].push_back(op.name());
    return op.call(args);
  }

  std::map<Phase, std::vector<std::string>> names;
};

TEST(EagerCheckpoint, RecomputesOnlyWhatIsNeededAndNotKept) {
  const Code f = [](const Tensor& x) { return sin(tanh(x * x) + 1) + 2; };
  const auto calls_with = [&](const auto& way) {
    CallsByPhase calls;
    const ModeScope scope(calls);
    sum(way(f, ones({2}).requires_grad_())).backward();
    EXPECT_THAT(calls.names[Phase::forward], Contains("aten::sin"));
    EXPECT_THAT(calls.names[Phase::backward], Contains("aten::cos"));
    return calls.names[Phase::recomputation];
  };
  using Names = std::vector<std::string>;
  EXPECT_EQ(calls_with(checkpointed), (Names{"aten::mul", "aten::tanh", "aten::add"}));
  EXPECT_EQ(calls_with(keeping_products), (Names{"aten::tanh", "aten::add"}));
  EXPECT_EQ(current_phase(), Phase::forward);
}

TEST(EagerCheckpoint, FreesRecomputedTensorsAsBackwardUsesThem) {
  const Tensor x = ones({1000}).requires_grad_();
  MemoryCounter memory;
  const ModeScope scope(memory);
  int64_t near_the_end = 0;
  const Code inner = [](const Tensor& v) { return sin(sin(sin(v))); };
  const Code outer = [&](const Tensor& v) {
    const Tensor h = v * 2;
    h.register_hook([&](const Tensor&) {
      near_the_end = memory.live_bytes().guard();
      return Tensor();
    });
    return sum(checkpoint(inner, checkpoint(inner, h)));
  };
  const Tensor loss = checkpoint(outer, x);
  EXPECT_EQ(memory.live_bytes().guard(), 4);
  (void)gradients(loss, {x}, {}, {.retain_graph = true});
  EXPECT_LT(near_the_end, 2 * 4000);
  EXPECT_EQ(memory.live_bytes().guard(), 4);
}

TEST(EagerCheckpoint, SavedTensorHooksOutsideAreGivenWhatItKeeps) {
  const Code f = [](const Tensor& x) { return sin(sin(x.t() + 1)[0]); };
  const Tensor x = randn({2, 3}).requires_grad_();
  const Tensor expected = gradients(sum(f(x)), {x})[0];
  int packs = 0;
  const SavedTensorHooks hooks([&](const Tensor& v) { return ++packs, v.contiguous(); },
                               [](const Tensor& v) { return v; });
  EXPECT_THAT(gradients(sum(checkpoint(f, x)), {x})[0], IsClose(expected));
  EXPECT_EQ(packs, 1);
}

TEST(EagerCheckpoint, AnEffectfulOperatorRunsOnce) {
  Library lib("demo");
  int calls = 0;
  const auto next = lib.define<Tensor()>("next() -> Tensor")
                        .kernel(Key::cpu, [&] { return full({1}, ++calls, DType::float32); })
                        .tag(Tag::effectful);
  const Tensor x = ones({1}).requires_grad_();
  checkpointed([&](const Tensor& v) { return square(v + next()); }, x).backward();
  EXPECT_THAT(x.grad(), HasValues({4}));
  EXPECT_EQ(calls, 1);
}

}  // namespace
}  // namespace strata
