#include <strata/runtime.h>

#include <thread>

#include "support.h"

namespace strata {
namespace {

using ::testing::AllOf;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::SizeIs;

/// `exp(x) + x`
Graph by_hand() {
  Graph graph;
  Node& x = graph.add_input(TensorSpec({2}, DType::float32));
  Node& e = graph.insert_call(graph.output(), get_op("aten::exp"), {x});
  graph.set_outputs({graph.insert_call(graph.output(), get_op("aten::add.Tensor"), {e, x})});
  return graph;
}

Node& only(const Graph& graph, std::string_view op) { return *graph.calls_of(op).at(0); }

TEST(Graph, CanBeBuiltByHandAndKnowsItsUsers) {
  const Graph graph = by_hand();
  EXPECT_THAT(graph(zeros({2})), ElementsAre(HasValues({1, 1})));
  EXPECT_THAT(graph.inputs()[0]->users(),
              ElementsAre(&only(graph, "aten::exp"), &only(graph, "aten::add")));
  only(graph, "aten::exp").metadata["origin"] = "by hand";
  EXPECT_EQ(to_string(only(graph, "aten::exp")),
            "exp: float32[2] = aten::exp(x)  # origin=\"by hand\"");
}

TEST(Graph, KeepsTrackOfUsersThroughEditsInAnyOrder) {
  Graph graph;
  Node& x = graph.add_input(TensorSpec({2}, DType::float32), "x");
  Node& y = graph.add_input(TensorSpec({2}, DType::float32), "y");
  std::vector<Node*> squares(4);
  for (Node*& square : squares) {
    square = &graph.insert_call(graph.output(), get_op("aten::mul.Tensor"), {x, x});
  }
  graph.set_outputs({*squares[0], *squares[1], *squares[3]});
  graph.erase(*squares[2]);
  graph.set_operand(*squares[0], 1, y);
  graph.replace(*squares[1], *squares[3]);
  EXPECT_THAT(x.users(), testing::UnorderedElementsAre(squares[0], squares[3], squares[3]));
  EXPECT_THAT(squares[3]->users(), ElementsAre(&graph.output(), &graph.output()));
  EXPECT_THAT(graph(full({2}, 2.0), full({2}, 3.0)),
              ElementsAre(HasValues({6, 6}), HasValues({4, 4}), HasValues({4, 4})));

  graph.replace_uses(x, y);
  EXPECT_TRUE(x.users().empty());
  graph.set_outputs({*squares[0]});
  graph.erase(*squares[3]);
  EXPECT_THAT(y.users(), ElementsAre(squares[0], squares[0]));
  EXPECT_THAT(graph(full({2}, 2.0), full({2}, 3.0)), ElementsAre(HasValues({9, 9})));
}

TEST(Graph, EditsTakeEffectOnTheNextRunAndSpareClones) {
  Graph graph = by_hand();
  const Graph original = graph.clone();
  const Tensor x = tensor({1.0, 2.0});
  (void)graph(x);
  Node& old = only(graph, "aten::exp");
  graph.replace(old, graph.insert_call(old, get_op("aten::mul.Scalar"), {old.operands()[0], 10}));
  EXPECT_THAT(graph(x)[0], HasValues({11, 22}));

  Node& sum = only(graph, "aten::add");
  graph.set_operand(sum, 1, graph.add_constant(ones({2})));
  graph.replace_uses(sum, graph.insert_call(graph.output(), get_op("aten::neg"), {sum}));
  EXPECT_THAT(graph(x)[0], HasValues({-11, -21}));
  EXPECT_THAT(original(x)[0], IsClose(exp(x) + x));
}

TEST(Graph, RefusesEditsThatWouldBreakIt) {
  Graph graph = by_hand();
  Node& e = only(graph, "aten::exp");
  const Op mm = get_op("aten::mm");
  const std::string before = to_string(graph);
  EXPECT_THAT([&] { graph.erase(e); }, Fails<GraphError>("'exp'", "'add' still uses it"));
  EXPECT_THAT([&] { graph.erase(graph.output()); }, Fails<GraphError>("signature"));
  EXPECT_THAT([&] { by_hand().set_outputs({e}); }, Fails<GraphError>("another graph"));
  EXPECT_THAT([&] { graph.insert_call(e, mm, {e}); }, Fails<GraphError>("1 operands"));
  EXPECT_THAT([&] { graph.insert_call(e, mm, {e, e}); }, Fails<ShapeError>("aten::mm", "[2]"));
  EXPECT_THAT([&] { graph.set_operand(e, 0, ones({2})); }, Fails<GraphError>("add_constant"));
  EXPECT_EQ(to_string(graph), before);
}

TEST(Graph, TheVerifierNamesTheNodeAtFault) {
  Graph graph = by_hand();
  Node& e = only(graph, "aten::exp");
  Node& x = *graph.inputs()[0];
  graph.set_operand(e, 0, only(graph, "aten::add"));
  EXPECT_THAT([&] { graph.verify(); }, Fails<GraphError>("'exp'", "'add', which comes later"));
  EXPECT_THROW((void)graph(ones({2})), GraphError);
  graph.set_operand(e, 0, Port(x, 1));
  EXPECT_THAT([&] { graph.verify(); }, Fails<GraphError>("no such result"));
  graph.set_operand(e, 0, "text");
  EXPECT_THAT([&] { graph.verify(); }, Fails<GraphError>("does not fit 'Tensor self'"));

  Graph sized = trace([](const Tensor& n) { return zeros({n.item().to_sym_int()}); }, tensor(1));
  sized.erase(only(sized, "aten::_local_scalar_dense"));
  EXPECT_THAT([&] { sized.verify(); }, Fails<GraphError>("defines the symbol u0"));
}

TEST(Graph, DrawsAsDotWithItsTextEscaped) {
  const Graph graph = trace([](const Tensor& x) { return gelu(x, "tanh"); }, ones({2}));
  EXPECT_THAT(to_dot(graph), AllOf(HasSubstr("digraph"), HasSubstr(R"("arg0" -> "gelu";)"),
                                   HasSubstr(R"(approximate=\"tanh\")\ngelu: float32[2])")));
}

TEST(Interpreter, FreesEachValueAfterItsLastUse) {
  struct PeakWatch final : Mode {
    Values handle(const Op& op, Arguments args) override {
      Values results = op.call(args);
      peak = std::max(peak, memory_stats().bytes_in_use);
      return results;
    }
    size_t peak = 0;
  };
  const auto chain = [](Tensor x) {
    for (int i = 0; i < 20; ++i) {
      (void)(x * 2);
      x = x + 1;
    }
    return x;
  };
  constexpr size_t bytes = 1 << 16;
  const Tensor x = zeros({bytes / 4});
  const auto graph = trace(chain, x);
  const size_t before = memory_stats().bytes_in_use;
  PeakWatch watch;
  const ModeScope scope(watch);
  (void)graph(x);
  EXPECT_EQ(watch.peak - before, 2 * bytes);
}

TEST(Interpreter, RunsOnSeveralThreadsAtOnce) {
  const auto graph =
      trace({.symbolic = true}, [](const Tensor& x) { return x.sum() * x.sym_size(0); }, ones({2}));
  std::vector<std::jthread> threads;
  for (int size = 1; size <= 4; ++size) {
    threads.emplace_back([&graph, size] {
      for (int run = 0; run < 50; ++run) {
        EXPECT_THAT(graph(ones({size})), HasValues(size * size));
      }
    });
  }
}

TEST(DeadCode, GoesButWritesDrawsAssertionsAndSizesStay) {
  const auto f = [](const Tensor& x, const Tensor& n) {
    (void)exp(x * tensor(2.0));
    (void)rand({2});
    x[0].add_(1);
    check((n + 1).item().to_sym_int() < 9);
    return x * n.item();
  };
  auto graph = trace(f, ones({2}), tensor(1));
  EXPECT_EQ(eliminate_dead_code(graph), 4);
  EXPECT_THAT(graph.calls_of("aten::rand"), SizeIs(1));
  EXPECT_THAT(graph(ones({2}), tensor(3)), HasValues({6, 3}));
  EXPECT_THROW(graph(ones({2}), tensor(8)), GuardError);
}

TEST(CommonSubexpressions, AreMergedThroughChains) {
  const auto f = [](const Tensor& x) { return exp(x * 2) + exp(x * 2) + exp(x * 2.5); };
  auto graph = trace(f, ones({2}));
  EXPECT_EQ(eliminate_common_subexpressions(graph), 2);
  EXPECT_THAT(graph(ones({2})), IsClose(f(ones({2}))));
}

TEST(CommonSubexpressions, AreLeftWhereMergingWouldShow) {
  const auto merges = [](const auto& f) {
    auto graph = trace(f, ones({2}), ones({2}));
    return eliminate_common_subexpressions(graph);
  };
  EXPECT_EQ(merges([](const Tensor&, const Tensor&) { return rand({2}) - rand({2}); }), 0);
  EXPECT_EQ(merges([](const Tensor& x, const Tensor&) { return std::tuple(x * 2, (x * 2)[0]); }),
            0);
  EXPECT_EQ(merges([](const Tensor& x, const Tensor&) { return (x * 2).add_(1) + (x * 2); }), 0);
  EXPECT_EQ(merges([](const Tensor& x, const Tensor&) { return x * 0.0 + x * -0.0; }), 0);
  // The two inputs may turn out to be one.
  EXPECT_EQ(merges([](const Tensor& x, const Tensor& y) {
              const Tensor before = x * 2;
              y.add_(1);
              return before + x * 2;
            }),
            0);
}

}  // namespace
}  // namespace strata
