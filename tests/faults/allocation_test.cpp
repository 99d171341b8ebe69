#include <cstdlib>
#include <new>

#include "trial.h"

namespace strata {
namespace {

using heap::Shortage;

/// How many of a scenario's allocations are failed. They are spread evenly over it.
int64_t most_trials() {
  const char* const setting = std::getenv("STRATA_FAULT_TRIALS");  // NOLINT(concurrency-mt-unsafe)
  return setting != nullptr ? std::stoll(setting) : 300;
}

struct Outcome {
  int64_t attempts = 0;
  bool has_failed = false;
};

/// A scenario has a `step()`, whose allocations are failed, and an `expect_to_carry_on()`.
template <class Scenario>
Outcome fail_allocation(int64_t index, Shortage shortage) {
  Scenario scenario;
  const auto settings = thread_settings();
  Outcome outcome;
  {
    const heap::Failure failure(index, shortage);
    try {
      scenario.step();
    } catch (const std::bad_alloc&) {
      outcome.has_failed = true;
    } catch (const OutOfMemoryError&) {
      outcome.has_failed = true;
    }
    outcome.attempts = failure.attempts();
  }
  EXPECT_EQ(thread_settings(), settings);
  scenario.expect_to_carry_on();
  return outcome;
}

template <class Scenario>
void fail_each_allocation(Shortage shortage, int64_t trials = most_trials()) {
  heap::without_caches([&] {
    constexpr int64_t never = INT64_MAX / 2;
    fail_allocation<Scenario>(never, shortage);  // Fills the caches of operators and primitives.
    const int64_t count = fail_allocation<Scenario>(never, shortage).attempts;
    int64_t failures = 0;
    for (int64_t index = 0; index < count; index += 1 + (count / trials)) {
      SCOPED_TRACE(fmt::format("allocation {} of {}", index, count));
      const int64_t blocks = heap::in_use().blocks;
      failures += fail_allocation<Scenario>(index, shortage).has_failed ? 1 : 0;
      ASSERT_EQ(heap::in_use().blocks, blocks);
      ASSERT_FALSE(::testing::Test::HasFailure());
    }
    EXPECT_GT(failures, std::min(count, trials) / 3);
  });
}

/// A scenario that is a function of one tensor, which must give the same after a failure.
template <Tensor (*Function)(const Tensor&)>
struct Repeatable {
  void step() const { (void)Function(input); }
  void expect_to_carry_on() const { EXPECT_THAT(Function(input), IsClose(expected)); }

  Tensor input = linspace(-1, 1, 6).view({3, 2});
  Tensor expected = Function(input);
};

Tensor with_writes(const Tensor& x) {
  Tensor y = x.clone();
  y[0].mul_(y[1].clone());
  return tanh(y).sum();
}

Tensor transformed(const Tensor& x) {
  SchemaCheckMode checker;
  const ModeScope scope(checker);
  return vmap(grad(with_writes))(x);
}

Tensor traced(const Tensor& x) {
  auto graph = trace({.symbolic = true}, functionalize(with_writes), x);
  eliminate_common_subexpressions(graph);
  eliminate_dead_code(graph);
  return graph(x);
}

Tensor mapped(const Tensor& x) {
  const Tensor weight = x.clone().requires_grad_();
  map([&](const Tensor& row) { return (row * weight).sum(); }, x).sum().backward();
  return weight.grad();
}

Tensor exported(const Tensor& x) {
  nn::Sequential model{nn::Linear(2, 2), nn::Tanh()};
  const NoGradScope no_grad;
  for (const Tensor& parameter : model.parameters()) {
    parameter.fill_(0.5);
  }
  ExportedProgram program = export_program(model, {.dynamic = {{x, 0, "batch"}}}, x);
  const Tensor from_modules = unflatten(program)(x);
  use_plans(program);
  return from_modules + Tensor(program(x));
}

Tensor registered(const Tensor& x) {
  Library lib("fleeting");
  const auto twice = lib.define<Tensor(const Tensor&)>("twice(Tensor x) -> Tensor")
                         .shape(same_as_input)
                         .kernel(Key::cpu, [](const Tensor& v) { return v * 2; });
  lib.extend("aten::neg").kernel(Key::cpu, [](const Tensor& v) { return v * -1; });
  return twice(-x);
}

class FailedAllocation : public ::testing::TestWithParam<Shortage> {};

TEST_P(FailedAllocation, InATrainingStep) { fail_each_allocation<Training>(GetParam(), INT64_MAX); }

TEST_P(FailedAllocation, UnderTransforms) {
  fail_each_allocation<Repeatable<transformed>>(GetParam());
}

TEST_P(FailedAllocation, InATrace) { fail_each_allocation<Repeatable<traced>>(GetParam()); }

TEST_P(FailedAllocation, InAMap) { fail_each_allocation<Repeatable<mapped>>(GetParam()); }

TEST_P(FailedAllocation, InExportUnflattenAndPlanning) {
  fail_each_allocation<Repeatable<exported>>(GetParam());
}

TEST_P(FailedAllocation, WhileOperatorsComeAndGo) {
  fail_each_allocation<Repeatable<registered>>(GetParam());
}

INSTANTIATE_TEST_SUITE_P(Shortage, FailedAllocation,
                         ::testing::Values(Shortage::passes, Shortage::lasts),
                         [](const auto& each) {
                           return each.param == Shortage::lasts ? "Lasts" : "Passes";
                         });

}  // namespace
}  // namespace strata
