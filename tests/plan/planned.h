#pragma once

#include <gmock/gmock.h>
#include <strata/runtime.h>

#include "support.h"

namespace strata {

/// Plans serve only where no mode is active, and the suite may be run under one.
class PlanTest : public ::testing::Test {
 protected:
  PlanTest() { manual_seed(7); }

  template <class F, class... Args>
  static auto planned(const F& f, const Args&... examples) {
    auto graph = trace(f, examples...);
    use_plans(graph);
    return graph;
  }

  /// Checks two planned runs of `f` against an eager one, layouts included, and gives the steps.
  template <class F, class... Args>
  static std::vector<std::string> checked_steps(const F& f, const Args&... args) {
    const auto graph = planned(f, args...);
    const std::vector<Tensor> expected = tree_leaves(f(args...));
    for (int run = 0; run < 2; ++run) {
      const std::vector<Tensor> actual = tree_leaves(graph(args...));
      for (size_t i = 0; i < expected.size(); ++i) {
        EXPECT_THAT(actual[i], IsClose(expected[i])) << "result " << i;
        EXPECT_EQ(to_string(actual[i].spec()), to_string(expected[i].spec()));
      }
    }
    const PlanReport report = plan_report(graph);
    EXPECT_EQ(report.planned_runs, 2) << report.why_interpreted;
    EXPECT_EQ(report.plans_made, 1);
    return report.steps;
  }

  template <class Tree>
  static void expect_close(const Tree& actual, const Tree& expected,
                           std::optional<Tolerance> tolerance = {}) {
    ASSERT_EQ(tree_structure(actual), tree_structure(expected));
    const std::vector<Tensor> wanted = tree_leaves(expected);
    for (size_t i = 0; const Tensor& each : tree_leaves(actual)) {
      EXPECT_EQ(describe_difference(each, wanted[i], tolerance), std::nullopt) << "leaf " << i;
      ++i;
    }
  }

 private:
  CleanStateScope clean_;
};

}  // namespace strata
