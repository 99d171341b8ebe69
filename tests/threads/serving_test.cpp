#include <gmock/gmock.h>
#include <strata/strata.h>

#include <thread>

#include "support.h"

namespace strata {
namespace {

struct RunningTotal : nn::Module<RunningTotal> {
  Tensor& weight = add_parameter("weight", 2 * eye(16));
  Tensor& total = add_buffer("total", zeros({1, 16}));

  [[nodiscard]] Tensor forward(const Tensor& x) const { return linear(total.add_(x), weight); }
};

TEST(Serving, ThreadsMakeRunAndResetInstancesOnBatchesThatAreFetchedAhead) {
  RunningTotal model;
  ExportedProgram program = export_program(model, ones({1, 16}));
  use_plans(program);
  const auto serve = [&](int64_t amount) {
    nn::DataLoader loader(10, [&](int64_t /*index*/) { return ones({16}) * amount; },
                          {.prefetch = 2});
    ProgramInstance instance(program);
    for (int round = 0; round < 3; ++round, instance.reset()) {
      for (int64_t calls = 1; const Tensor& x : loader) {
        EXPECT_THAT(Tensor(instance(x)), IsClose(x * 2 * calls++));
      }
    }
  };
  {
    const std::array<std::jthread, 3> threads{std::jthread(serve, 1), std::jthread(serve, 2),
                                              std::jthread(serve, 3)};
  }
  EXPECT_EQ(plan_report(program.graph).plans_made, 1);
  EXPECT_EQ(plan_report(program.graph).planned_runs, 90);
}

}  // namespace
}  // namespace strata
