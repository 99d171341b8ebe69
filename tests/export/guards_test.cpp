#include <strata/export/plans.h>
#include <strata/modes/trace.h>

#include <cmath>

#include "export/models.h"
#include "export/program_file.h"

// The guards and ranges in PyTorch's files.
namespace strata::models {
namespace {

using ::testing::ElementsAreArray;
using Route = std::function<ValueTree(const ValueTree&)>;

Route flat_route(ExportedProgram program) {
  return [shared = std::make_shared<ExportedProgram>(std::move(program))](const ValueTree& inputs) {
    const NoGradScope no_grad;
    return shared->call(inputs);
  };
}

/// The ways to run `program` that need no example.
std::map<std::string, Route> routes_of(const ExportedProgram& program) {
  ExportedProgram planned = program.clone();
  use_plans(planned);
  const auto module = std::make_shared<GraphModule>(unflatten(program));
  return {{"flat", flat_route(program.clone())},
          {"planned", flat_route(std::move(planned))},
          {"saved", flat_route(through_file(through_file(program)))},
          {"unflattened", [module](const ValueTree& inputs) { return module->call(inputs); }}};
}

class Guards : public ProgramFile {
 protected:
  /// The classifier, whose batch is 2 in the example, with this guard. "N" stands for the batch.
  [[nodiscard]] std::string guarded_by(std::string guard) const {
    for (size_t at = 0; (at = guard.find('N', at)) != std::string::npos; ++at) {
      if (guard.compare(at, 3, "Non") != 0) {
        guard.replace(at, 1, "L['x'].size()[0]");
      }
    }
    const std::string mark = R"("guards_code": [)";
    return edited("models/model.json", mark, fmt::format(R"({}"{}")", mark, guard));
  }

  /// Of the batches from 1 to 12 and 64, every route takes just these.
  void expect_batches(const std::string& guard, const std::vector<int64_t>& wanted) const {
    SCOPED_TRACE(guard);
    const ExportedProgram program = load_program(folder.write("guarded", guarded_by(guard)));
    const Tensor x = ones({2, 4});
    std::map<std::string, Route> routes = routes_of(program);
    GraphModule module = unflatten(program);
    const ExportedProgram again = export_program(module, {.dynamic = {{x, 0, "n"}}}, x);
    routes["exported again"] = flat_route(again.clone());
    routes["exported again and saved"] = flat_route(through_file(again));
    routes["traced"] = [graph = trace(
                            {.symbolic = true}, [&](const Tensor& y) { return Tensor(program(y)); },
                            x)](const ValueTree& inputs) { return graph(Tensor(inputs[0][0])); };
    for (const auto& [name, route] : routes) {
      std::vector<int64_t> taken;
      for (const int64_t batch : {1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 64}) {
        try {
          (void)route(call_inputs(ones({batch, 4})));
          taken.push_back(batch);
        } catch (const GuardError&) {  // NOLINT(bugprone-empty-catch): it is missing from `taken`.
        }
      }
      EXPECT_THAT(taken, ElementsAreArray(wanted)) << name;
    }
  }
};

// The expected batches are those for which Python's `eval` of the guard is true.

TEST_F(Guards, FloatsAndRoundingAreAsInPython) {
  expect_batches("(N / L['x'].size()[1]) < 1.5", {1, 2, 3, 4, 5});
  expect_batches("math.ceil(N / 4) % 2 == 1", {1, 2, 3, 4, 9, 10, 11, 12});
  expect_batches("round(N / 4) != 2", {1, 2, 3, 4, 5, 11, 12, 64});
  expect_batches("round(N / 20, 1) == 0.1", {1, 2, 3});
  expect_batches("round(N * 5, -1) % 20 == 10", {2, 6, 10});
  expect_batches("math.trunc(-0.7*torch.sym_float(N)) > -3", {1, 2, 3, 4});
  expect_batches("-N // 1.5 % 2.0 == 0", {2, 3, 5, 6, 8, 9, 11, 12});
  expect_batches("torch._sym_sqrt(torch.sym_float(N)) < 2.5e0", {1, 2, 3, 4, 5, 6});
  expect_batches("math.log2(N) == math.floor(math.log2(N))", {1, 2, 4, 8, 64});
}

TEST_F(Guards, PowersAndBitsDoNotWrap) {
  expect_batches("(N & (-1) + N) == 0", {1, 2, 4, 8, 64});
  expect_batches("N | 1 ^ 4 < 8", {1, 2, 3, 4, 5, 6, 7});
  expect_batches("2 ** N < 20", {1, 2, 3, 4});
  expect_batches("N ** N % 2 == 0 if N < 9 else N ** N > 18446744073709551616", {2, 4, 6, 8, 64});
  expect_batches("N ** 11 + (1 << N) >> 1 > 1000 and ~N % 3 != 0 or N == 2",
                 {2, 3, 4, 6, 7, 9, 10, 12, 64});
  expect_batches("N ** -1 > 0.3", {1, 2, 3});
}

TEST_F(Guards, ConditionsSkipWhatPythonSkips) {
  expect_batches("N == 3 or 12 % (N - 3) == 0", {1, 2, 3, 4, 5, 6, 7, 9});
  expect_batches("1 < N <= 4", {2, 3, 4});
  expect_batches("(N > 3) == (N % 2 == 1)", {2, 5, 7, 9, 11});
  expect_batches("not (torch.sym_max(N / 2, 2.5) > 3 or abs(N - 4) < 1)", {1, 2, 3, 5, 6});
  expect_batches("IsNonOverlappingAndDenseIndicator(N, 3, 1, 2) == 1 or N == 5", {2, 5});
  expect_batches("N % 4", {1, 2, 3, 5, 6, 7, 9, 10, 11});
}

TEST_F(Guards, ALongSumIsEnforced) {
  const ExportedProgram program =
      load_program(folder.write("long", guarded_by(repeated("N / 2 + ", 500) + "0 < 1000")));
  EXPECT_EQ(Tensor(program(ones({3, 4}))).size(0), 3);
  EXPECT_THAT([&] { return program(ones({4, 4})); }, Fails<GuardError>("does not hold"));
}

TEST_F(Guards, OneThatFailsToComputeRefusesTheCall) {
  const ExportedProgram program =
      load_program(folder.write("huge", guarded_by("3 ** (N * 9) % 2 == 1 and 1 / (N - 3) < 9")));
  EXPECT_THAT([&] { return program(ones({9, 4})); }, Fails<GuardError>("= 9", "overflows"));
  EXPECT_THAT([&] { return program(ones({3, 4})); }, Fails<GuardError>("divides by zero"));
}

TEST_F(Guards, OneThatCannotBeEvaluatedRefusesTheLoad) {
  for (const char* const guard :
       {"L['y'].size()[0] > 1", "L['x'].size()[2] > 1", "L['x'][0].size()[0] > 1", "L['x'] > 1",
        "L['flat_args'][1].size()[0] > 1", "G['limit'] > 1", "math.gamma(L['x'].size()[0]) > 0",
        "L['x'].size()[0] in (2, 3)", "1 / (L['x'].size()[0] - 2) > 0",
        "L['x']._base.size()[1] > 1"}) {
    expect_refusal(guarded_by(guard), fmt::format("its guard `{}` cannot be evaluated", guard));
  }
  expect_refusal(guarded_by(repeated("N + ", 3000) + "1 > 0"), "which are the limits");
  expect_refusal(guarded_by(repeated("(", 100'000)), "which are the limits");
  expect_refusal(guarded_by(repeated("N - 1 + ", 200) + "1 > 0"), "which are the limits");
}

TEST(GuardSources, EachInputInAContainerKeepsItsOwn) {
  for (const char* const file : {"guards_containers.pt2", "guards_strict.pt2"}) {
    const ExportedProgram program = load_program(fixture(file));
    const ValueTree& structure = program.modules[0].calls[0].inputs;
    Values good;
    for (int64_t i = 0; i < 12; ++i) {
      good.emplace_back(ones({3 * (i + 2)}));
    }
    for (const auto& [name, route] : routes_of(program)) {
      SCOPED_TRACE(fmt::format("{}, {}", file, name));
      EXPECT_THAT(Tensor(route(structure.with_leaves(good))), IsClose(ones({270})));
      for (int64_t i = 0; i < 12; ++i) {
        Values bad = good;
        bad[i] = ones({(3 * (i + 2)) + 1});
        const auto run = std::bind_front(route, structure.with_leaves(bad));
        EXPECT_THAT(run, Fails<GuardError>(fmt::format("% {} == 0", i + 2)));
      }
    }
  }
}

TEST(GuardSources, StridesAndOffsetsAreThoseOfTheArgument) {
  for (const auto& [name, route] : routes_of(load_program(fixture("guards_layout.pt2")))) {
    SCOPED_TRACE(name);
    const auto on_columns = [&run = route](int64_t width, int64_t first) {
      return [=] { return Tensor(run(call_inputs(ones({2, width}).slice(1, first, first + 2)))); };
    };
    EXPECT_THAT(on_columns(12, 1)(), IsClose(full({2, 2}, 12.0)));
    EXPECT_THAT(on_columns(4, 1)(), IsClose(full({2, 2}, 4.0)));
    EXPECT_THAT(on_columns(6, 1), Fails<GuardError>("_stride0 % 4"));
    EXPECT_THAT(on_columns(12, 2), Fails<GuardError>("_offset % 2"));
  }
}

TEST(LoadedSizes, ACacheMayBeEmptyAndFloatsLeaveSizesDynamic) {
  const ExportedProgram program = load_program(fixture("float_sizes.pt2"));
  std::map<std::string, Route> routes = routes_of(program);
  const Tensor cache = ones({3});
  const Tensor x = ones({2});
  GraphModule module = unflatten(program);
  const ExportedProgram again = export_program(
      module, {.dynamic = {{cache, 0, DynamicSize("past", {.min = 0})}, {x, 0, "fresh"}}}, cache,
      x);
  routes["exported again"] = flat_route(again.clone());
  routes["exported again and saved"] = flat_route(through_file(again));
  for (const auto& [name, route] : routes) {
    for (const int64_t past : {0, 1, 7}) {
      SCOPED_TRACE(fmt::format("{}, {}", name, past));
      const auto n = static_cast<double>(past + 3);
      const ValueTree results = route(call_inputs(ones({past}), ones({3})));
      EXPECT_THAT(Tensor(results[0]), IsClose(full({past + 3}, 1 / std::sqrt(n))));
      EXPECT_THAT(Tensor(results[1]), IsClose(arange(n, 0.0, -1.0)));
      EXPECT_THAT(Tensor(results[2]), IsClose(arange(0.0, n / 2, 0.3)));
    }
  }
}

}  // namespace
}  // namespace strata::models
