// `str[]`, `Scalar[]`, `SymFloat` and `int[][]`, from a kernel's signature to a file and back.
#include <fmt/ranges.h>
#include <strata/core/detail/formula.h>
#include <strata/dispatch/define_op.h>
#include <strata/dispatch/key_scope.h>
#include <strata/graph/passes.h>
#include <strata/io/call_recorder.h>
#include <strata/io/recorded_call.h>
#include <strata/plan/plan.h>
#include <strata/testing/opcheck.h>
#include <strata/testing/schema_samples.h>

#include "export/models.h"
#include "io/files.h"

namespace strata::models {
namespace {

using ::testing::ElementsAre;
using Names = std::vector<std::string>;
using Weights = std::vector<Scalar>;
using Rows = std::vector<std::vector<int64_t>>;

Tensor weigh_cpu(const Tensor& x, const Names& names, const Weights& weights, const Rows& rows) {
  double factor = 0;
  for (const std::string& name : names) {
    factor += 100.0 * static_cast<double>(name.size());
  }
  for (const Scalar& weight : weights) {
    factor += weight.to<double>();
  }
  for (const std::vector<int64_t>& row : rows) {
    for (const int64_t item : row) {
      factor += 10.0 * static_cast<double>(item);
    }
  }
  return x.contiguous() * factor;
}

Scalar half_of(SymInt size) {
  return detail::Formula::of("truediv", {Scalar(size), Scalar(2)}).value();
}

class ArgumentTypes : public ::testing::Test {
 protected:
  using Weigh = Tensor(const Tensor&, const Names&, const Weights&, const std::vector<Shape>&);

  ArgumentTypes() {
    lib.define("weigh(Tensor x, str[] names, Scalar[] weights, SymInt[][] rows) -> Tensor")
        .shape(same_as_input)
        .kernel(
            Key::cpu,
            [this](const Tensor& x, const Names& names, const Weights& weights, const Rows& rows) {
              seen.push_back(fmt::format("{} {} {}", Value(names), Value(weights), Value(rows)));
              return weigh_cpu(x, names, weights, rows);
            })
        .vjp([](const Tensor& grad, Unused, const Names& names, const Weights& weights,
                const std::vector<Shape>& rows) { return weigh(grad, names, weights, rows); })
        .jvp([](const Tensor& tangent, Unused, const Names& names, const Weights& weights,
                const std::vector<Shape>& rows) { return weigh(tangent, names, weights, rows); })
        .batch([](const BatchCall& call) {
          return BatchResult{call.op.call(call.args), {call.dim_of(0)}};
        })
        .flops(
            [](const TensorSpec& x, const Names& names) { return x.numel() * std::ssize(names); });
    lib.define("scale(Tensor x, SymFloat by=2, SymFloat[] more=[]) -> Tensor")
        .shape(same_as_input)
        .kernel(Key::cpu, [](const Tensor& x, double by, const std::vector<double>& more,
                             Tensor& out) { out.copy_(x * (more.empty() ? by : by * more[0])); });
  }

  static Tensor weigh(const Tensor& x, const Names& names, const Weights& weights,
                      const std::vector<Shape>& rows) {
    return get_op("lists::weigh").typed<Weigh>()(x, names, weights, rows);
  }

  static Tensor scale(const Tensor& x, const Scalar& by) {
    return get_op("lists::scale").typed<Tensor(const Tensor&, const Scalar&)>()(x, by);
  }

  /// For n ones, each element is (100 + n + 0.5 + 1 + 10 * (1 + 3 * n)) * n / 2.
  static Tensor by_sizes(const Tensor& x) {
    const SymInt n = x.sym_size(0);
    return scale(weigh(x, {"a"}, {n, 0.5, true}, {{1, n}, {}, {2 * n}}), half_of(n));
  }

  Library lib{"lists"};
  std::vector<std::string> seen;
};

TEST_F(ArgumentTypes, PassOpcheck) {
  const OpcheckReport report = opcheck("lists::weigh", randn({2, 3}, DType::float64), Names{"ab"},
                                       Weights{1, 0.5}, Rows{{1}, {0, 2}});
  EXPECT_TRUE(report) << to_string(report);
  EXPECT_EQ(report[Check::second_gradient].status, CheckResult::Status::passed);
  const Values args{ones({3}), Names{"a", "b"}, Dims{}, Dims{}};
  EXPECT_EQ(get_op("lists::weigh").flops(args).value_or(0).guard(), 6);
}

TEST_F(ArgumentTypes, AreInferredFromASignature) {
  const auto op = define_op(
      lib,
      {.name = "inferred", .arguments = {"x", R"(names=["ab"])", "w=[1, 0.5]", "r=[[1], [2]]"}},
      weigh_cpu);
  EXPECT_EQ(to_string(op.schema()), R"(lists::inferred(Tensor x, str[] names=["ab"], )"
                                    "Scalar[] w=[1, 0.5], int[][] r=[[1], [2]]) -> Tensor");
  EXPECT_THAT(op(ones({1})), HasValues({231.5}));
  EXPECT_THAT(op(ones({1}), {"a", "b", "c"}, {2}, {{1, 3}}), HasValues({342}));
  EXPECT_THAT(
      [&] { lib.extend("weigh").shape([](const TensorSpec& x, const Dims&) { return x; }); },
      Fails<SchemaError>("int[] for argument 1", "str[] names"));
}

TEST_F(ArgumentTypes, AreDrawnFromTheSchema) {
  for (const char* const name : {"lists::weigh", "lists::scale"}) {
    EXPECT_EQ(samples_from_schema(get_op(name), DType::float32, 3).size(), 3) << name;
  }
}

TEST_F(ArgumentTypes, SizesInsideThemFollowTheInput) {
  EXPECT_THAT(by_sizes(ones({2})), HasValues({173.5, 173.5}));
  const auto graph = trace({.symbolic = true}, by_sizes, ones({3}));
  EXPECT_THAT(to_string(graph), ::testing::HasSubstr("[s0, 0.5, True], [[1, s0], [], [2*s0]]"));
  EXPECT_THAT(graph(ones({4})), HasValues({471, 471, 471, 471}));

  const auto in_body = [](const Tensor& xs) {
    const SymInt n = xs.sym_size(0);
    return map([&](const Tensor& row) { return weigh(row, {}, {n}, {{n}}); }, xs);
  };
  EXPECT_THAT(trace({.symbolic = true}, in_body, ones({3}))(ones({2})), HasValues({22, 22}));

  const auto slope = grad([](const Tensor& x) { return sum(weigh(x, {}, {}, {{x.sym_size(0)}})); });
  EXPECT_THAT(trace({.symbolic = true}, slope, ones({3}))(ones({2})), HasValues({20, 20}));
}

TEST_F(ArgumentTypes, ANumberFromDataFollowsTheData) {
  const auto f = [](const Tensor& x) {
    const Scalar total = sum(x).item();
    return scale(weigh(x, {}, {total, 1}, {}), total);
  };
  EXPECT_THAT(trace(f, ones({2}))(tensor({1.0, 2.0})), HasValues({12, 24}));
}

TEST_F(ArgumentTypes, ASizeInAListOfFloatsIsGuarded) {
  const auto f = [](const Tensor& x) {
    return get_op("lists::scale").call({x, 1, Weights{half_of(x.sym_size(0))}})[0].as<Tensor>();
  };
  const auto graph = trace({.symbolic = true}, f, ones({3}));
  EXPECT_THAT(graph(ones({3})), HasValues({1.5, 1.5, 1.5}));
  EXPECT_THROW((void)graph(ones({4})), GuardError);
}

TEST_F(ArgumentTypes, CallsThatDifferOnlyInThemAreNotMerged) {
  const auto f = [](const Tensor& x) {
    return cat({weigh(x, {"a", "b"}, {1}, {{1}, {2}}), weigh(x, {R"(a", "b)"}, {1}, {{1}, {2}}),
                weigh(x, {"a", "b"}, {1.0}, {{1}, {2}}), weigh(x, {"a", "b"}, {true}, {{1}, {2}}),
                weigh(x, {"a", "b"}, {1}, {{1, 2}}), weigh(x, {"a", "b"}, {1}, {{1}, {2}})});
  };
  auto graph = trace(f, ones({1}));
  EXPECT_EQ(eliminate_common_subexpressions(graph), 1);
}

TEST_F(ArgumentTypes, OnePlanServesEachSize) {
  auto graph = trace({.symbolic = true}, by_sizes, ones({3}));
  use_plans(graph);
  const CleanStateScope clean;  // Under a mode, the graph would be interpreted.
  EXPECT_THAT(graph(ones({2})), HasValues({173.5, 173.5}));
  EXPECT_THAT(graph(ones({4})), HasValues({471, 471, 471, 471}));
  EXPECT_EQ(plan_report(graph).plans_made, 1);
}

TEST_F(ArgumentTypes, CanBeEdited) {
  auto graph = trace([](const Tensor& x) { return weigh(x, {}, {1}, {}); }, ones({1}));
  Node& call = *graph.nodes()[1];
  graph.set_operand(call, 3, Rows{{2}});
  graph.verify();
  EXPECT_THAT(graph(ones({1})), HasValues({21}));
  graph.set_operand(call, 3, Names{"a"});
  EXPECT_THAT([&] { graph.verify(); }, Fails<GraphError>("SymInt[][] rows"));
}

TEST_F(ArgumentTypes, ServeAnOperatorThatWrites) {
  const auto add_weighed =
      lib.define<void(const Tensor&, const Tensor&, const Tensor&, const std::vector<Shape>&)>(
             "add_weighed(Tensor! a, Tensor?! b, Tensor x, SymInt[][] rows) -> ()")
          .kernel(Key::cpu,
                  [](const Tensor& a, const Tensor& b, const Tensor& x, const Rows& rows) {
                    a.add_(weigh_cpu(x, {}, {}, rows));
                    b.sub_(x);
                  })
          .shape([] {});
  const auto f = functionalize([&](const Tensor& x) {
    const Tensor a = x * 1;
    const Tensor b = x * 5;
    add_weighed(a, b, x, {{x.sym_size(0)}});
    return a + b;
  });
  EXPECT_THAT(trace({.symbolic = true}, f, ones({3}))(ones({2})), HasValues({25, 25}));
}

TEST_F(ArgumentTypes, AreResults) {
  using Results = std::tuple<Names, Weights, std::vector<Shape>, double>;
  const auto describe = [](const TensorSpec& x) {
    return Results({std::string(to_string(x.dtype))}, {x.numel(), 0.5}, {x.shape, {1}}, 1.5);
  };
  const auto op = lib.define<Results(const Tensor&)>(
                         "describe(Tensor x) -> (str[], Scalar[], SymInt[][], SymFloat)")
                      .shape(describe)
                      .kernel(Key::cpu, [](const Tensor& x) {
                        return std::tuple(Names{"float32"}, Weights{x.numel(), 0.5},
                                          std::vector{x.sizes(), Dims{1}}, 1.5);
                      });
  EXPECT_EQ(fmt::format("{}", fmt::join(op.call({ones({2, 3})}), " ")),
            R"(["float32"] [6, 0.5] [[2, 3], [1]] 1.5)");
  const auto f = [&](const Tensor& x) {
    const auto [names, weights, rows, by] = op(x);
    return scale(weigh(x, names, weights, rows), by);
  };
  EXPECT_THAT(trace({.symbolic = true}, f, ones({3}))(ones({2})), HasValues({1098.75, 1098.75}));

  const OpcheckOptions only_fake{.checks = {Check::fake}, .variants = false};
  EXPECT_TRUE(opcheck(op, Sample{ones({2})}, only_fake));
  EXPECT_THAT(opcheck(op, Sample{ones({2}, DType::float64)}, only_fake).failed(),
              ElementsAre(Check::fake));
}

TEST_F(ArgumentTypes, ResultsMayDependOnData) {
  const auto span_of =
      lib.define<Weights(const Tensor&)>("span_of(Tensor x) -> Scalar[]")
          .shape([](ShapeContext& context) {
            return Weights{context.new_number(Scalar::Kind::floating),
                           context.new_number(Scalar::Kind::floating)};
          })
          .tag(Tag::data_dependent)
          .kernel(Key::cpu, [](const Tensor& x) { return Weights{min(x).item(), max(x).item()}; });
  const auto graph =
      trace([&](const Tensor& x) { return weigh(x, {}, span_of(x), {}); }, ones({2}));
  EXPECT_THAT(graph(tensor({1.0, 3.0})), HasValues({4, 12}));
}

TEST_F(ArgumentTypes, AreRecorded) {
  const ScratchFolder folder;
  const std::string path = folder.path() + "/calls.jsonl";
  const Tensor x = ones({1});
  {
    CallRecorder recorder(path);
    const ModeScope scope(recorder);
    (void)weigh(x, {"a\"", ""}, {1, 2.0, true}, {{1, 2}, {}});
    (void)weigh(x, {}, {}, {});
  }
  seen.clear();
  RecordedCallReader reader(path);
  while (const std::optional<RecordedCall> call = reader.next()) {
    (void)get_op(call->op).call(call->args);
  }
  EXPECT_THAT(seen, ElementsAre(R"(["a\"", ""] [1, 2.0, True] [[1, 2], []])", "[] [] []"));
}

TEST_F(ArgumentTypes, AreSavedExactly) {
  Custom root([](Custom&, const Tensor& x) {
    const SymInt n = x.sym_size(0);
    return std::vector{by_sizes(x),
                       weigh(x, {}, {}, {}),
                       weigh(x, {"é"}, {1, -0.0, false}, {{}, {3}}),
                       weigh(x, {}, {n, 2}, {{}}),
                       weigh(x, {}, {half_of(n), 2.0}, {}),
                       weigh(x, {}, {true}, {})};
  });
  const Tensor x = ones({3});
  const ExportedProgram program =
      through_file(through_file(export_program(root, {.dynamic = {{x, 0, {"n"}}}}, x)));
  seen.clear();
  EXPECT_THAT(Tensor(program(ones({4}))[0]), HasValues({471, 471, 471, 471}));
  EXPECT_THAT(seen, ElementsAre(R"(["a"] [4, 0.5, True] [[1, 4], [], [8]])", "[] [] []",
                                R"(["é"] [1, -0.0, False] [[], [3]])", "[] [4, 2] [[]]",
                                "[] [2.0, 2.0] []", "[] [True] []"));
}

TEST_F(ArgumentTypes, AreSavedInsideModulesAndBodies) {
  Custom root([](Custom& self, const Tensor& x) {
    const SymInt n = x.sym_size(0);
    const NoGradScope no_grad;
    const auto turn = [&](const Tensor& row) { return weigh(row, {}, {n, 0.5}, {{1, n}}); };
    return map(turn, self.run("c", x)) + weigh(x, {}, {1, 0.5}, {{0, n}});
  });
  root.add_module("c", Custom([](Custom&, const Tensor& x) { return by_sizes(x); }));
  const Tensor x = ones({3});
  const ExportedProgram program =
      through_file(export_program(root, {.dynamic = {{x, 0, {"n"}}}}, x));
  EXPECT_THAT(Tensor(program(ones({2}))), HasValues({5660.25, 5660.25}));  // 173.5 * 32.5 + 21.5
  EXPECT_THAT(Tensor(unflatten(program).child("c")(ones({2}))), HasValues({173.5, 173.5}));
}

TEST_F(ArgumentTypes, AreLoadedFromPyTorch) {
  const ExportedProgram program = load_program(fixture("lists.pt2"));
  EXPECT_THAT(Tensor(program(ones({5}))[0]), HasValues({335, 335, 335, 335, 335}));
  EXPECT_THAT(seen, ElementsAre(R"(["a", "bc"] [2, 3] [[0, 1], [2]])", "[] [0.5] []",
                                R"(["é"] [True] [[], []])", "[] [5, 1] [[5], [10, 5]]",
                                "[] [5, 2.5] [[1]]"));
}

}  // namespace
}  // namespace strata::models
