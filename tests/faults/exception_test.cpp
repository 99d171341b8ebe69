#include <atomic>

#include "trial.h"

namespace strata {
namespace {

/// No std::exception, so that nothing on its way out can know it.
struct Sabotage {};

/// Throws instead of the call with a given number, or just after it.
struct Saboteur final : Mode {
  Saboteur(Key key, int64_t index, bool lets_it_run)
      : Mode(key), calls_left(index), runs_first(lets_it_run) {}

  Values handle(const Op& op, Arguments args) override {
    if (calls_left-- != 0) {
      return op.call(args);
    }
    if (runs_first) {
      op.call(args);
    }
    throw Sabotage();
  }

  int64_t calls_left;
  bool runs_first;
};

/// Runs `step`, and says whether it threw. Either way the training must be able to go on.
template <class Step>
bool is_sabotaged(const Step& step) {
  Training training;
  const auto settings = thread_settings();
  bool has_thrown = false;
  try {
    step(training);
  } catch (const Sabotage&) {
    has_thrown = true;
  }
  EXPECT_EQ(thread_settings(), settings);
  training.expect_to_carry_on();
  return has_thrown;
}

/// Calls `step(training, n)` for n from 0 until nothing throws, and gives that n.
template <class Step>
int64_t sabotage_each(const Step& step) {
  int64_t index = 0;
  heap::without_caches([&] {
    is_sabotaged([&](Training& training) { step(training, INT64_MAX); });
    for (bool has_thrown = true; has_thrown; index += has_thrown ? 1 : 0) {
      SCOPED_TRACE(index);
      const int64_t blocks = heap::in_use().blocks;
      has_thrown = is_sabotaged([&](Training& training) { step(training, index); });
      ASSERT_EQ(heap::in_use().blocks, blocks);
    }
  });
  return index;
}

TEST(ThrowingMode, LeavesTrainingAbleToGoOnAtEveryCall) {
  // Above the composites, beneath the tape, and just above the kernel.
  for (const Key key : {Key::pre_autograd, Key::user, Key::schema_check}) {
    for (const bool runs_first : {false, true}) {
      SCOPED_TRACE(fmt::format("{}, {}", key, runs_first));
      const int64_t calls = sabotage_each([&](Training& training, int64_t index) {
        Saboteur saboteur(key, index, runs_first);
        const ModeScope scope(saboteur);
        training.step();
      });
      EXPECT_GT(calls, 30);
    }
  }
}

TEST(ThrowingHook, LeavesEveryGradientAsItWas) {
  const int64_t hooks = sabotage_each([](Training& training, int64_t index) {
    const auto calls_left = std::make_shared<int64_t>(index);
    for (const Tensor& parameter : training.parameters) {
      parameter.register_hook([calls_left](const Tensor& grad) {
        return (*calls_left)-- == 0 ? throw Sabotage() : grad;
      });
    }
    training.step();
    *calls_left = -1;
  });
  EXPECT_EQ(hooks, 6);
}

TEST(ThrowingKernel, CrossesAParallelLoopForwardAndBackward) {
  std::atomic<int64_t> rows_left = 0;
  Library lib("sabotaged");
  const auto pass = lib.define<Tensor(const Tensor&)>("pass(Tensor x) -> Tensor");
  pass.shape(same_as_input)
      .kernel(Key::cpu,
              [&](const Tensor& x, Tensor& out) {
                out.copy_(x);
                parallel_for(x.size(0), 1, [&](int64_t begin, int64_t end) {
                  const std::vector<float> scratch(100);
                  for (int64_t row = begin; row < end; ++row) {
                    if (rows_left-- == 0) {
                      throw Sabotage();
                    }
                  }
                });
              })
      .vjp([&](const Tensor& grad) { return pass(grad); });
  const int64_t rows = sabotage_each([&](Training& training, int64_t index) {
    rows_left = index;
    cross_entropy_loss(pass(training.model(training.images)), training.labels).backward();
    training.is_past_backward = true;
  });
  EXPECT_EQ(rows, 8);
}

TEST(ThrowingRule, CanBeTriedAgain) {
  bool throws = true;
  Library lib("sabotaged");
  const auto square_of = lib.define<Tensor(const Tensor&)>("square(Tensor x) -> Tensor")
                             .kernel(Key::cpu, [](const Tensor& x) { return x * x; })
                             .vjp([&](const Tensor& grad, const Tensor& x) {
                               return throws ? throw Sabotage() : 2 * x * grad;
                             });
  const Tensor x = tensor(3.0).requires_grad_();
  const Tensor y = square_of(x);
  EXPECT_THROW(y.backward(), Sabotage);
  EXPECT_FALSE(x.grad().defined());
  throws = false;
  y.backward();
  EXPECT_THAT(x.grad(), HasValues(6));
}

}  // namespace
}  // namespace strata
