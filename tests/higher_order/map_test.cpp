#include <strata/runtime.h>

#include "functions.h"
#include "support.h"

namespace strata {
namespace {

using ::testing::Contains;
using ::testing::ElementsAre;
using ::testing::FieldsAre;
using ::testing::IsEmpty;
using ::testing::Not;
using ::testing::Pair;
using ::testing::SizeIs;

using Named = std::map<std::string, Tensor>;

Tensor three_rows() { return tensor({{1.0, 2.0}, {3.0, 4.0}, {5.0, 6.0}}); }
Tensor times(const Tensor& x, const Tensor& y) { return x * y; }
/// At ones, its result and its gradient both equal the draws.
Tensor noisy(const Tensor& x) { return x * rand_like(x); }
Tensor noisy_rows(const Tensor& xs) { return map(noisy, xs); }
Tensor over_first_element(const Tensor& row) { return row / row.to_vector<float>()[0]; }

const Subgraph& body_of(const Graph& graph, size_t call = 0) {
  return *subgraphs_of(*graph.calls_of("higher_order::map").at(call)).at(0);
}

TEST(Map, SlicesXsAndPassesTheOtherArgumentsWhole) {
  EXPECT_THAT(map(times, three_rows(), tensor({10.0, 100.0})),
              HasValues({{10, 200}, {30, 400}, {50, 600}}));
}

TEST(Map, TakesAndReturnsTreesWhoseNullsStayNull) {
  const auto f = [](const Named& row, const std::pair<Tensor, int>& extra) {
    return Named{{"none", {}},
                 {"total", sum(row.at("a")) * extra.second + row.at("b") + extra.first}};
  };
  const Named out = map(f, Named{{"a", three_rows()}, {"b", tensor({1.0, 2.0, 3.0})}},
                        std::pair(tensor(100.0), 2));
  EXPECT_THAT(out.at("total"), HasValues({107, 116, 125}));
  EXPECT_FALSE(out.at("none").defined());
}

TEST(Map, RejectsXsThatCannotBeSlicedBeforeCallingTheFunction) {
  int calls = 0;
  const auto over = [&](const auto& xs) {
    return [&calls, xs] { return map([&](const auto&) { return tensor(++calls); }, xs); };
  };
  EXPECT_THAT(over(std::pair(ones({3}), 7)), Fails<TypeError>("map", "xs[1]", "not a tensor"));
  EXPECT_THAT(over(Named{{"a", ones({3, 2})}, {"b", ones({4})}}),
              Fails<ShapeError>("map", "xs['a']", "[3, 2]", "xs['b']", "[4]"));
  EXPECT_THAT(over(Named{{"a", ones({3})}, {"b", tensor(1.0)}}),
              Fails<ShapeError>("xs['b']", "[]"));
  EXPECT_THAT(over(Named{}), Fails<ValueError>("no tensor"));
  EXPECT_EQ(calls, 0);
}

TEST(Map, RejectsAResultThatIsNoTensor) {
  EXPECT_THAT([] { return map([](const Tensor& x) { return std::pair(x, 1); }, ones({3})); },
              Fails<TypeError>("result[1]", "not a tensor"));
}

TEST(Map, RejectsResultsThatVaryBetweenRows) {
  const Tensor xs = tensor({{1.0, 0.0}, {2.0, 3.0}});
  const auto sometimes_null = [](const Tensor& row) {
    return Named{{"y", row[0].item<float>() > 1 ? row : Tensor()}};
  };
  EXPECT_THAT([&] { return map(sometimes_null, xs); }, Fails<BodyError>("result['y']"));
  const auto sized_on_host = [](const Tensor& row) { return ones({row[0].item<int64_t>()}); };
  EXPECT_THAT([&] { return map(sized_on_host, xs); }, Fails<BodyError>("[1]", "[2]"));
  EXPECT_THAT([&] { return map([](const Tensor& row) { return nonzero(row); }, xs); },
              Fails<BodyError>("[1, 1]", "[2, 1]"));
}

TEST(Map, NoRowsGiveEmptyResultsAndZeroGradients) {
  EXPECT_THAT(map([](const Tensor& row) { return sum(row, 0); }, zeros({0, 2, 3})),
              IsClose(zeros({0, 3})));
  const Tensor xs = zeros({0, 2}).requires_grad_();
  const Tensor y = ones({2}).requires_grad_();
  EXPECT_THAT(gradients(sum(map(times, xs, y)), {xs, y}),
              ElementsAre(IsClose(zeros({0, 2})), HasValues({0, 0})));
}

TEST(Map, ResultsShareMemoryWithNothing) {
  const Tensor xs = three_rows();
  const auto aliases = [](const Tensor& rows) {
    return map([](const Tensor& row) { return std::pair(row, row); }, rows);
  };
  for (const auto& [first, second] : {aliases(xs), functionalize(aliases)(xs)}) {
    EXPECT_THAT(first, IsClose(xs));
    EXPECT_THAT(second, IsClose(xs));
    EXPECT_FALSE(first.shares_storage(xs));
    EXPECT_FALSE(first.shares_storage(second));
  }
}

TEST(Map, ABodyThatReadsDataRunsAsAPlainLoopButCannotBeTraced) {
  const auto f = [](const Tensor& xs) { return map(over_first_element, xs); };
  const Tensor xs = tensor({{2.0, 4.0}, {4.0, 12.0}}).requires_grad_();
  EXPECT_THAT(f(xs), HasValues({{1, 2}, {1, 3}}));
  EXPECT_THAT(gradients(sum(f(xs)), {xs})[0], HasValues({{0.5, 0.5}, {0.25, 0.25}}));
  EXPECT_THAT([&] { return trace(f, ones({2, 2})); }, Fails<DataAccessError>("map"));
}

TEST(Map, ABodyMayCallAnOperatorWithoutAShapeRule) {
  Library lib("map_test");
  lib.define("twice(Tensor x) -> Tensor").kernel(Key::cpu, [](const Tensor& x) { return x * 2; });
  const auto twice = get_op("map_test::twice").typed<Tensor(const Tensor&)>();
  EXPECT_THAT(map(twice, three_rows()), HasValues({{2, 4}, {6, 8}, {10, 12}}));
}

TEST(Map, RejectsAWriteToAnythingTheBodyDidNotMake) {
  const Tensor xs = ones({3, 2});
  const Tensor outer = zeros({2});
  const auto to_row = [](const Named& row) { return add_(row.at("a"), 1); };
  const auto to_argument = [](const Tensor& row, const Named& y) { return add_(y.at("b"), row); };
  const auto to_captured = [&](const Tensor& row) { return add_(outer, row); };
  EXPECT_THAT([&] { return map(to_row, Named{{"a", xs}}); }, Fails<BodyError>("xs['a']", "add_"));
  EXPECT_THAT([&] { return map(to_argument, xs, Named{{"b", outer}}); },
              Fails<BodyError>("args[0]['b']", "add_"));
  EXPECT_THAT([&] { return map(to_captured, xs); }, Fails<BodyError>("captures", "add_"));
  EXPECT_THAT(xs, IsClose(ones({3, 2})));
  EXPECT_THAT(outer, HasValues({0, 0}));
}

TEST(Map, FunctionalizingRewritesTheWritesToTemporaries) {
  const auto f = [](const Tensor& xs) {
    return map([](const Tensor& row) { return add_(row * 2, 1); }, xs);
  };
  EXPECT_TRUE(body_of(trace(f, three_rows())).writes());
  const auto graph = trace(functionalize(f), three_rows());
  EXPECT_THAT(body_of(graph).graph().calls_of("aten::add_"), IsEmpty());
  EXPECT_THAT(graph(three_rows()), HasValues({{3, 5}, {7, 9}, {11, 13}}));
}

TEST(MapGradient, IsStackedForXsSummedForArgumentsAndZeroWhereUnused) {
  const Tensor xs = three_rows().requires_grad_();
  const Tensor y = tensor({10.0, 100.0}).requires_grad_();
  const Tensor unused = ones({3}).requires_grad_();
  const auto f = [](const Tensor& row, const Tensor& scale, const Tensor&, const Tensor& one,
                    int n) { return std::tuple(row * scale * one * n, row > 2, Tensor()); };
  const auto [out, mask, nothing] = map(f, xs, y, unused, tensor(1), 1);
  EXPECT_FALSE(mask.requires_grad());
  EXPECT_THAT(gradients(sum(out), {xs, y, unused}),
              ElementsAre(HasValues({{10, 100}, {10, 100}, {10, 100}}), HasValues({9, 12}),
                          HasValues({0, 0, 0})));
}

TEST(MapGradient, ReachesACapturedTensor) {
  const Tensor v = tensor({1.0, 2.0}).requires_grad_();
  const Tensor rows = three_rows().requires_grad_();
  const Tensor out = map([&](const Tensor& row) { return sum(row * v); }, rows);
  EXPECT_THAT(out, HasValues({5, 11, 17}));
  EXPECT_THAT(gradients(sum(out), {v, rows}),
              ElementsAre(HasValues({9, 12}), HasValues({{1, 2}, {1, 2}, {1, 2}})));
}

TEST(MapGradient, ReachesTensorsCapturedAtEveryDepth) {
  const Tensor w = tensor(2.0).requires_grad_();
  const Tensor xs = tensor({{{1.0, 2.0}}, {{3.0, 4.0}}}).requires_grad_();
  const auto of_plane = [&](const Tensor& plane) {
    const Tensor total = sum(plane);
    const auto of_row = [&](const Tensor& row) {
      return map([&](const Tensor& x) { return x * w + total + row[0]; }, row);
    };
    return map(of_row, plane);
  };
  const Tensor out = map(of_plane, xs);
  EXPECT_THAT(out, HasValues({{{6, 8}}, {{16, 18}}}));
  EXPECT_THAT(gradients(sum(out), {w, xs}),
              ElementsAre(HasValues(10), HasValues({{{6, 4}}, {{6, 4}}})));
}

TEST(MapGradient, OperandsThatGetTheIncomingGradientItselfGetCopies) {
  const auto f = [](const Tensor& xs, const Tensor& y) { return map(std::plus<>(), xs, y); };
  const Tensor incoming = three_rows();
  const auto [of_xs, of_y] = vjp(f, ones({3, 2}), ones({2})).second(incoming);
  EXPECT_THAT(of_xs, IsClose(three_rows()));
  EXPECT_THAT(of_y, HasValues({9, 12}));
  EXPECT_FALSE(of_xs.shares_storage(incoming));
  EXPECT_THAT(incoming, IsClose(three_rows()));
}

TEST(MapGradient, CanBeDifferentiatedAgain) {
  const Tensor x = tensor({1.0, 2.0}).requires_grad_();
  const Tensor cubes = map([](const Tensor& v) { return v * v * v; }, x);
  const Tensor slope = gradients(sum(cubes), {x}, {}, {.create_graph = true})[0];
  EXPECT_THAT(gradients(sum(slope), {x})[0], HasValues({6, 12}));
}

TEST(MapGradient, KeepsNoTemporariesOfTheForwardPass) {
  const Tensor xs = ones({8, 100}).requires_grad_();
  MemoryCounter memory;
  const ModeScope scope(memory);
  const Tensor out = map([](const Tensor& row) { return sum(sin(sin(row))); }, xs);
  EXPECT_EQ(memory.live_bytes().guard(), 8 * 4);
}

TEST(MapGradient, IsOneMoreMapInATrace) {
  const auto loss = [](const Tensor& xs, const Tensor& y) { return sum(map(times, xs, y)); };
  const auto graph = trace(value_and_grad<0, 1>(loss), ones({3, 2}), ones({2}));
  EXPECT_THAT(graph.calls_of("higher_order::map"), SizeIs(2));
  EXPECT_THAT(graph(three_rows(), tensor({10.0, 100.0})),
              Pair(HasValues(1290),
                   FieldsAre(HasValues({{10, 100}, {10, 100}, {10, 100}}), HasValues({9, 12}))));
}

TEST(MapBatchSize, ChangesNoValueOrGradientWhetherOrNotItDividesTheRows) {
  for (const int64_t batch_size : {1, 2, 3, 5}) {
    SCOPED_TRACE(batch_size);
    const Tensor xs = three_rows().requires_grad_();
    const Tensor y = tensor({10.0, 100.0}).requires_grad_();
    const auto [products, copies] = map(
        {.batch_size = batch_size}, [&](const Tensor& row) { return std::pair(row * y, y); }, xs);
    EXPECT_THAT(products, HasValues({{10, 200}, {30, 400}, {50, 600}}));
    EXPECT_THAT(copies, HasValues({{10, 100}, {10, 100}, {10, 100}}));
    EXPECT_THAT(gradients(sum(products) + sum(copies), {xs, y}),
                ElementsAre(HasValues({{10, 100}, {10, 100}, {10, 100}}), HasValues({12, 15})));
  }
}

TEST(MapBatchSize, RunsTheBodyOnceForEachChunkAndOnceForTheRemainder) {
  CallNames calls;
  const ModeScope scope(calls);
  (void)map({.batch_size = 3}, [](const Tensor& row) { return sin(row); }, ones({7, 2}));
  EXPECT_THAT(calls.names, Contains("aten::sin").Times(3));
}

TEST(MapBatchSize, MustBePositive) {
  EXPECT_THAT([] { return map({.batch_size = 0}, same, ones({3})); },
              Fails<ValueError>("batch_size is 0"));
}

TEST(MapBatchSize, EachRowDrawsItsOwnNumbersAndBackwardReplaysThem) {
  const Tensor xs = ones({5, 4}).requires_grad_();
  const Tensor out = map({.batch_size = 2}, noisy, xs);
  EXPECT_THAT(out[1], Not(IsClose(out[0])));
  EXPECT_THAT(out[2], Not(IsClose(out[0])));
  EXPECT_THAT(gradients(sum(out), {xs})[0], IsClose(out));
}

TEST(MapRandom, DrawsAsAPlainLoopDoesAndBackwardDrawsNothingNew) {
  manual_seed(7);
  const Tensor expected = stack({rand({4}), rand({4}), rand({4})});
  const Generator::State after = default_generator().state();
  manual_seed(7);
  const Tensor xs = ones({3, 4}).requires_grad_();
  const Tensor out = noisy_rows(xs);
  EXPECT_THAT(out, IsClose(expected));
  EXPECT_THAT(gradients(sum(out), {xs})[0], IsClose(expected));
  EXPECT_EQ(default_generator().state(), after);
}

TEST(MapRandom, BackwardReplaysAGeneratorOfTheCallersOwn) {
  const Generator own(3);
  const Tensor xs = ones({3, 4}).requires_grad_();
  const Tensor out = map([&](const Tensor& row) { return row * rand({4}, {}, own); }, xs);
  EXPECT_THAT(out[0], IsClose(rand({4}, {}, Generator(3))));
  EXPECT_THAT(gradients(sum(out), {xs})[0], IsClose(out));
}

TEST(MapRandom, GradientsMatchTheDrawsUnderTransforms) {
  const auto slope_and_draws = grad([](const Tensor& xs) {
    const Tensor out = noisy_rows(xs);
    return std::pair(sum(out), out);
  });
  for (const Randomness randomness : {Randomness::different, Randomness::same}) {
    const auto [slope, draws] = vmap(slope_and_draws, {.randomness = randomness})(ones({2, 3, 4}));
    EXPECT_THAT(slope, IsClose(draws));
    EXPECT_EQ(::testing::Value(draws[0], IsClose(draws[1])), randomness == Randomness::same);
  }
  const auto graph = trace(slope_and_draws, ones({3, 4}));
  const auto [slope, draws] = graph(ones({3, 4}));
  EXPECT_THAT(slope, IsClose(draws));
  EXPECT_THAT(graph(ones({3, 4})).second, Not(IsClose(draws)));

  manual_seed(7);
  const Tensor jacobian = jacrev(noisy_rows)(ones({3}));
  manual_seed(7);
  EXPECT_THAT(sum(jacobian, 0), IsClose(noisy_rows(ones({3}))));
}

TEST(MapRandom, VmapMustBeToldHowToDraw) {
  EXPECT_THAT([] { return vmap(noisy_rows)(ones({2, 3})); }, Fails<Error>("randomness"));
}

TEST(MapRandom, DeadCodeEliminationKeepsOnlyTheMapThatDraws) {
  const auto f = [](const Tensor& xs) {
    (void)map(squared, xs);
    (void)map(noisy_rows, xs);
    return xs + 1;
  };
  auto graph = trace(f, three_rows());
  eliminate_dead_code(graph);
  ASSERT_THAT(graph.calls_of("higher_order::map"), SizeIs(1));
  EXPECT_TRUE(body_of(graph).has_effects());
}

TEST(MapTrace, HoldsOneNodeWhateverTheLength) {
  int calls = 0;
  const auto f = [&](const Tensor& xs) {
    return map([&](const Tensor& row) { return row * ++calls; }, xs);
  };
  for (const int64_t length : {2, 200}) {
    calls = 0;
    const auto graph = trace(f, ones({length, 2}));
    EXPECT_EQ(calls, 1);
    EXPECT_THAT(graph.nodes(), SizeIs(3));
    EXPECT_THAT(body_of(graph).graph().calls_of("aten::mul"), SizeIs(1));
  }
}

TEST(MapTrace, NamesEachBodyAndNestsThem) {
  const auto f = [](const Tensor& xs) {
    return map([](const Tensor& row) { return map(squared, row); }, map(squared, xs));
  };
  const auto graph = trace(f, three_rows());
  EXPECT_EQ(body_of(graph, 0).name(), "body_graph_0");
  EXPECT_EQ(body_of(graph, 1).name(), "body_graph_1");
  EXPECT_THAT(body_of(body_of(graph, 1).graph()).graph().calls_of("aten::mul"), SizeIs(1));
  EXPECT_THAT(graph(three_rows()), HasValues({{1, 16}, {81, 256}, {625, 1296}}));
}

TEST(MapTrace, OneSymbolicGraphServesEveryLength) {
  const auto loss = [](const Tensor& xs, const Tensor& y) {
    const Tensor out = map([&](const Tensor& row) { return row * y; }, xs);
    return std::pair(sum(out), out);
  };
  const auto graph = trace({.symbolic = true}, grad<1>(loss), ones({3, 2}), ones({2}));
  const Tensor y = tensor({10.0, 100.0});
  for (const int64_t length : {0, 1, 7}) {
    const Tensor xs = randn({length, 2});
    EXPECT_THAT(graph(xs, y), Pair(IsClose(sum(xs, 0)), IsClose(xs * y)));
  }
}

TEST(MapTrace, ABodyMayCaptureSymbolicSizesAndNumbersReadFromData) {
  const auto f = [](const Tensor& xs, const Tensor& shift) {
    const SymInt length = xs.sym_size(0);
    const Scalar number = shift.item();
    const auto of_row = [&](const Tensor& row) {
      return map([&](const Tensor& x) { return x * length + number; }, row);
    };
    return map(of_row, xs);
  };
  const auto graph = trace({.symbolic = true}, f, ones({4, 5}), tensor(1.0));
  EXPECT_THAT(graph(three_rows(), tensor(0.5)), HasValues({{3.5, 6.5}, {9.5, 12.5}, {15.5, 18.5}}));
}

TEST(MapTrace, BackwardKeepsASymbolicArgument) {
  const auto loss = [](const Tensor& xs) {
    return sum(map([](const Tensor& x, SymInt n) { return x * n; }, xs, xs.sym_size(0)));
  };
  EXPECT_THAT(trace({.symbolic = true}, grad(loss), ones({5}))(ones({2})), HasValues({2, 2}));
}

TEST(Map, GivesContiguousFakesFromOneCallOfTheBody) {
  FakeMode fake;
  const ModeScope scope(fake);
  int calls = 0;
  const auto f = [&](const Tensor& row) {
    ++calls;
    return std::pair(transpose(row, 0, 1) > 0, Tensor());
  };
  const auto [out, nothing] = map(f, empty({1 << 30, 2, 3}));
  EXPECT_EQ(calls, 1);
  EXPECT_TRUE(is_fake(out));
  EXPECT_THAT(out.sizes(), ElementsAre(1 << 30, 3, 2));
  EXPECT_EQ(out.dtype(), DType::boolean);
  EXPECT_TRUE(out.is_contiguous());
  EXPECT_FALSE(nothing.defined());
}

TEST(Map, UnderVmapEachExampleIsMappedByItself) {
  const auto f = [](const Tensor& xs, const Tensor& y) { return map(times, xs, y); };
  EXPECT_THAT(vmap(f, {.in_dims = {1, 0}})(three_rows(), tensor({10.0, 100.0})),
              HasValues({{10, 30, 50}, {200, 400, 600}}));
  EXPECT_THAT(vmap(f, {.in_dims = {none, 0}})(tensor({1.0, 2.0, 3.0}), tensor({10.0, 100.0})),
              HasValues({{10, 20, 30}, {100, 200, 300}}));
}

TEST(Map, TheSchemaCheckSeesTheCallsOfTheBody) {
  const ExcludeKeys unchecked(Key::schema_check);  // The kernel lies on purpose.
  Library lib("map_test");
  lib.define("scribble(Tensor x) -> Tensor")
      .shape(same_as_input)
      .kernel(Key::cpu, [](const Tensor& x) {
        *x.data<float>() += 1;
        return clone(x);
      });
  const auto scribble = get_op("map_test::scribble").typed<Tensor(const Tensor&)>();
  SchemaCheckMode checker;
  const ModeScope scope(checker);
  EXPECT_THAT(map(squared, three_rows()), HasValues({{1, 4}, {9, 16}, {25, 36}}));
  EXPECT_THAT(checker.ops(), Contains("aten::mul").Times(3));
  EXPECT_THAT(
      [&] { return map([&](const Tensor& row) { return scribble(row * 2); }, ones({3, 2})); },
      Fails<SchemaViolation>("scribble"));
}

TEST(HigherOrderOperators, EachHasItsOwnKernelForEveryKey) {
  for (const std::string name :
       {"map", "cond", "switch_case", "scan", "while_loop", "checkpoint"}) {
    for (const Key key : {Key::cpu, Key::autograd, Key::proxy, Key::fake, Key::functionalize,
                          Key::vmap, Key::grad, Key::jvp}) {
      EXPECT_TRUE(get_op("higher_order::" + name).has_kernel(key)) << name << " " << to_string(key);
    }
  }
}

TEST(Map, InAGraphThatRunsUnderAutocastItHasTheDtypesOfAnEagerCall) {
  const auto f = [](const Tensor& x) {
    return map([](const Tensor& row) { return row + 1; }, mm(x, x));
  };
  const Tensor x = tensor({{1.0, 2.0}, {3.0, 4.0}});
  const auto graph = trace(f, x);
  Autocast autocast;
  const ModeScope scope(autocast);
  EXPECT_THAT(graph(x), IsClose(tensor({{8.0, 11.0}, {16.0, 23.0}}, DType::bfloat16)));
}

}  // namespace
}  // namespace strata
