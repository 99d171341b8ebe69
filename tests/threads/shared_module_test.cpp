#include <gmock/gmock.h>
#include <strata/strata.h>

#include <future>
#include <latch>

#include "support.h"

namespace strata {
namespace {

/// Calls `meanwhile` in the middle of its forward.
struct Interruptible : nn::Module<Interruptible> {
  Tensor& weight = add_parameter("weight", ones({1}));
  Tensor& calls = add_buffer("calls", zeros({1}));
  std::function<void()> meanwhile = [] {};

  [[nodiscard]] Tensor forward(const Tensor& x) const {
    const Tensor y = x * weight;
    meanwhile();
    return y * weight * weight.sym_size(0);
  }
};

TEST(SharedModule, GivesEachOverlappingFunctionalCallItsOwnState) {
  Interruptible model;
  std::latch all_inside(3);
  model.meanwhile = [&] { all_inside.arrive_and_wait(); };
  const auto call_with = [&](const Tensor& weight) {
    return nn::functional_call(model, {{"weight", weight}}, ones({1}));
  };
  auto first = std::async(std::launch::async, call_with, full({2}, 2.0));
  auto second = std::async(std::launch::async, [&] {
    return grad([&](const Tensor& weight) { return call_with(weight).sum(); })(full({1}, 3.0));
  });
  EXPECT_THAT(model(ones({1})), HasValues({1}));
  EXPECT_THAT(first.get(), HasValues({8, 8}));
  EXPECT_THAT(second.get(), HasValues({6}));
  EXPECT_THAT(model.weight, HasValues({1}));
}

TEST(SharedModule, ShowsOtherThreadsNoFakesWhileItIsExported) {
  Interruptible model;
  TensorMap seen;
  model.meanwhile = [&] {
    seen = std::async(std::launch::async, [&] { return model.state_dict(); }).get();
  };
  const ExportedProgram program = export_program(model, ones({1}));
  EXPECT_THAT(seen.at("weight"), HasValues({1}));
  EXPECT_THAT(Tensor(program(full({1}, 5.0))), HasValues({5}));
}

TEST(SharedModule, KeepsAnAssignmentToASubstituteWithinItsScope) {
  Interruptible model;
  std::optional<nn::StateScope> outer(std::in_place, model, TensorMap{{"calls", ones({1})}});
  {
    const nn::StateScope inner(model, {{"weight", full({1}, 2.0)}});
    model.calls = model.calls + model.weight;
    EXPECT_THAT(model.buffer("calls"), HasValues({3}));
    outer.reset();
    EXPECT_THAT(model.calls + model.weight, HasValues({2}));
  }
  EXPECT_THAT(model.calls + model.weight, HasValues({1}));
}

TEST(SharedModule, ShowsTheSubstitutesToAParallelLoop) {
  Interruptible model;
  const nn::StateScope scope(model, {{"weight", full({1}, 2.0)}});
  std::vector<float> seen(64);
  parallel_for(64, 1, [&](int64_t begin, int64_t end) {
    std::fill(seen.begin() + begin, seen.begin() + end, *model.weight.data<const float>());
  });
  EXPECT_THAT(seen, ::testing::Each(2));
}

}  // namespace
}  // namespace strata
