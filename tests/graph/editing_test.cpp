#include <strata/runtime.h>

#include "support.h"

namespace strata {
namespace {

using ::testing::ElementsAre;
using ::testing::Pair;

Node& first_call(const Graph& graph, std::string_view op) { return *graph.calls_of(op).at(0); }

/// `relu(v) * v`, with no gradient through the first factor.
Graph with_constant_factor() {
  return trace(
      [](const Tensor& v) {
        const Tensor factor = [&] {
          const NoGradScope no_grad;
          return relu(v);
        }();
        return factor * v;
      },
      ones({2}));
}

Tensor slope_of(const Graph& graph) {
  const Tensor x = tensor({1.0F, 2.0F}).requires_grad_();
  return gradients(sum(graph(x)[0]), {x})[0];
}

TEST(Editing, EveryRouteKeepsGradModeModulesAndMetadata) {
  const std::vector<std::function<void(Graph&, Node&, Node&)>> routes = {
      [](Graph& graph, Node& old, Node& heir) { graph.replace(old, heir); },
      [](Graph& graph, Node& old, Node& heir) { graph.replace_uses(old, heir); },
      [](Graph& graph, Node& old, Node& heir) { graph.set_operand(*old.users()[0], 0, heir); },
  };
  for (const auto& route : routes) {
    Graph graph = with_constant_factor();
    Node& old = first_call(graph, "aten::relu");
    const ModuleStack modules = {{}, {.path = "act", .type = "ReLU"}};
    old.modules = modules;
    old.metadata = {{"origin", "old"}, {"line", "7"}};
    Node& next = *old.users()[0];
    Node& negated = graph.insert_call(next, get_op("aten::neg"), {old.operands()[0]});
    Node& heir = graph.insert_call(next, get_op("aten::abs"), {negated});
    heir.metadata["origin"] = "new";
    route(graph, old, heir);
    EXPECT_THAT(slope_of(graph), HasValues({1, 2}));
    EXPECT_TRUE(negated.without_grad);
    EXPECT_EQ(negated.modules, modules);
    EXPECT_EQ(heir.modules, modules);
    EXPECT_THAT(heir.metadata, ElementsAre(Pair("line", "7"), Pair("origin", "new")));
  }
}

TEST(Editing, ACallThatIsAddedKeepsItsGradient) {
  Graph graph = with_constant_factor();
  Node& x = *graph.inputs()[0];
  Node& factor = first_call(graph, "aten::relu");
  Node& product = first_call(graph, "aten::mul");
  // One stands before the call without grad, and the other reads it.
  graph.set_operand(product, 1, graph.insert_call(factor, get_op("aten::mul.Scalar"), {x, 10}));
  graph.replace_uses(factor, graph.insert_call(product, get_op("aten::add.Tensor"), {factor, x}));
  EXPECT_THAT(slope_of(graph), HasValues({30, 60}));
}

TEST(Editing, MergingKeepsTheMetadataOfBothCalls) {
  Graph graph = trace([](const Tensor& x) { return exp(x) + exp(x); }, ones({2}));
  graph.calls_of("aten::exp")[0]->metadata["first"] = "1";
  graph.calls_of("aten::exp")[1]->metadata["second"] = "2";
  EXPECT_EQ(eliminate_common_subexpressions(graph), 1);
  EXPECT_THAT(first_call(graph, "aten::exp").metadata,
              ElementsAre(Pair("first", "1"), Pair("second", "2")));
}

TEST(Editing, KnowsTheResultsOfAComposite) {
  Graph graph = trace([](const Tensor& x) { return exp(x); }, ones({2, 3}));
  Node& layer = graph.insert_call(graph.output(), get_op("aten::linear"),
                                  {*graph.inputs()[0], graph.add_constant(ones({5, 3}))});
  ASSERT_NE(Port(layer).spec(), nullptr);
  EXPECT_EQ(to_string(*Port(layer).spec()), "float32[2, 5]");
}

TEST(StaleResults, AreFoundAndCanBeUpdated) {
  Graph graph = trace([](const Tensor& x) { return neg(exp(relu(x))); }, ones({2, 3}));
  Node& old = first_call(graph, "aten::relu");
  graph.replace(old, graph.insert_call(old, get_op("aten::sum"), {old.operands()[0]}));
  EXPECT_THAT([&] { graph.verify(); },
              Fails<GraphError>("'exp'", "float32[2, 3]", "float32[]", "update_results()"));
  EXPECT_THROW((void)graph(zeros({2, 3})), GraphError);
  graph.update_results();
  EXPECT_EQ(to_string(*Port(first_call(graph, "aten::neg")).spec()), "float32[]");
  EXPECT_THAT(graph(zeros({2, 3}))[0], HasValues(-1));
}

TEST(StaleResults, FollowFromAnyEdit) {
  const auto after = [](const std::function<void(Graph&)>& edit) {
    return [edit] {
      Graph graph = trace([](const Tensor& x) { return mm(x, x).sum(0); }, ones({2, 2}));
      edit(graph);
      graph.verify();
    };
  };
  EXPECT_THAT(
      after([](Graph& graph) { graph.set_operand(first_call(graph, "aten::sum"), 2, true); }),
      Fails<GraphError>("'sum'", "float32[1, 2]"));
  EXPECT_THAT(after([](Graph& graph) {
                graph.replace_uses(*graph.inputs()[0],
                                   graph.add_constant(ones({2, 2}, DType::float64)));
              }),
              Fails<GraphError>("'mm'", "float64[2, 2]"));
  EXPECT_THAT(after([](Graph& graph) {
                graph.set_operand(first_call(graph, "aten::mm"), 1, graph.add_constant(ones({3})));
              }),
              Fails<GraphError>("'mm'", "no longer suit"));
  EXPECT_THAT(after([](Graph& graph) {
                graph.insert_call(graph.output(), get_op("aten::exp"), {*graph.inputs()[0]},
                                  {TensorSpec({7}, DType::float32)});
              }),
              Fails<GraphError>("'exp'", "float32[7]"));
}

TEST(StaleResults, ShowThroughAnEditedSubgraph) {
  const Graph graph =
      trace([](const Tensor& xs) { return map([](const Tensor& x) { return relu(x); }, xs); },
            ones({2, 3}));
  Graph body = subgraphs_of(first_call(graph, "higher_order::map"))[0]->graph();
  Node& old = first_call(body, "aten::relu");
  body.replace(old, body.insert_call(old, get_op("aten::sum"), {old.operands()[0]}));
  EXPECT_THAT([&] { graph.verify(); }, Fails<GraphError>("'map'", "float32[2]"));
}

TEST(StaleResults, OtherStridesMatterOnlyToAReaderOfRawOffsets) {
  const auto with_columns_first = [](const auto& f) {
    Graph graph = trace(f, ones({2, 2}));
    graph.replace_uses(*graph.inputs()[0],
                       graph.add_constant(tensor({{1.0F, 3.0F}, {2.0F, 4.0F}}).t()));
    return graph;
  };
  EXPECT_THAT(with_columns_first([](const Tensor& x) { return neg(x * 2)[0]; })(ones({2, 2}))[0],
              HasValues({-2, -4}));
  const Graph raw =
      with_columns_first([](const Tensor& x) { return as_strided(x * 2, {2}, {1}, 0); });
  EXPECT_THAT([&] { raw.verify(); }, Fails<GraphError>("'as_strided'", "raw offsets"));
}

}  // namespace
}  // namespace strata
