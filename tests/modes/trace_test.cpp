#include <strata/runtime.h>

#include "support.h"

namespace strata {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;
using ::testing::SizeIs;

const TraceOptions symbolic{.symbolic = true};

TEST(Trace, RecordsPrimitivesAsReadableText) {
  const Tensor weight = ones({4, 3});
  const auto f = [&](const Tensor& x) { return relu(linear(x, weight)).view({-1}).split(2)[1]; };
  EXPECT_EQ(to_string(trace(f, ones({1, 3}))),
            "graph(arg0: float32[1, 3]):\n"
            "  constant: float32[4, 3]\n"
            "  t: float32[3, 4] = aten::t(constant)\n"
            "  mm: float32[1, 4] = aten::mm(arg0, t)\n"
            "  relu: float32[1, 4] = aten::relu(mm)\n"
            "  view: float32[4] = aten::view(relu, [-1])\n"
            "  split: [float32[2], float32[2]] = aten::split.Tensor(view, 2)\n"
            "  return (split[1])\n");
}

struct Pair {
  Tensor left;
  std::optional<Tensor> right;
  double scale = 1;
  static constexpr std::tuple tree_fields{Field{"left", &Pair::left}, Field{"right", &Pair::right},
                                          Field{"scale", &Pair::scale}};
};

TEST(Trace, KeepsTheTypesOfTreesAndGuardsTheirStructureAndConstants) {
  const auto f = [](const Pair& pair) {
    return std::map<std::string, Tensor>{{"sum", (pair.left + *pair.right) * pair.scale},
                                         {"none", {}}};
  };
  const auto graph = trace(f, Pair{ones({2}), ones({2}), 2});
  const auto result = graph({tensor({1.0, 2.0}), tensor({3.0, 4.0}), 2});
  EXPECT_THAT(result.at("sum"), HasValues({8, 12}));
  EXPECT_FALSE(result.at("none").defined());
  EXPECT_THAT([&] { return graph({ones({2}), ones({2}), 3}); },
              Fails<GuardError>("3.0", "was 2.0"));
  EXPECT_THAT([&] { return graph({ones({2}), std::nullopt, 2}); },
              Fails<GuardError>(".right = None"));
}

TEST(Trace, WithStaticSizesRefusesAnyOtherInput) {
  const auto graph = trace([](const Tensor& x) { return x * x.size(0); }, ones({2}));
  EXPECT_THAT([&] { return graph(ones({3})); },
              Fails<GuardError>("'arg0'", "float32[3]", "float32[2]"));
  EXPECT_THAT([&] { return graph(ones({2}, DType::float64)); }, Fails<GuardError>("float64[2]"));
  EXPECT_THAT([&] { return graph(ones({2, 1})); }, Fails<GuardError>("float32[2, 1]"));
  EXPECT_THAT(graph(arange(4.0).view({2, 2})[1]), HasValues({4, 6}));
}

TEST(Trace, WithSymbolicSizesServesEverySizeThatMeetsItsGuards) {
  const auto f = [](const Tensor& x, SymInt repeats) {
    return std::tuple(x.flatten().expand({repeats, -1}).mean(1) * x.sym_size(0), x.sym_numel() + 1);
  };
  const auto graph = trace(symbolic, f, ones({2, 3}), SymInt(2));
  for (const int rows : {1, 2, 7}) {
    const auto [y, count] = graph(ones({rows, 5}), 3);
    EXPECT_THAT(y, HasValues({rows, rows, rows}));
    EXPECT_EQ(count, (5 * rows) + 1);
  }

  const auto branchy =
      trace(symbolic, [](const Tensor& x) { return x.sym_size(0) > 2 ? x : -x; }, ones({3}));
  EXPECT_THAT(branchy(ones({4})), IsClose(ones({4})));
  EXPECT_THAT([&] { return branchy(ones({2})); }, Fails<GuardError>("s0 >= 3", "s0 = 2"));
}

TEST(Trace, CopiesAnInputIntoTheTracedLayoutUnlessThatWouldShow) {
  const Tensor flipped = arange(4.0).view({2, 2}).t();
  const auto reads = trace([](const Tensor& x) { return x.reshape({4}) + 0; }, ones({2, 2}));
  EXPECT_THAT(reads(flipped), HasValues({0, 2, 1, 3}));
  const auto writes = trace([](const Tensor& x) { x.reshape({4}).add_(1); }, ones({2, 2}));
  EXPECT_THAT([&] { writes(flipped); }, Fails<GuardError>("strides [1, 2]", "[2, 1]"));
}

TEST(Trace, SlicesBySizesAndBoundsThatComeFromData) {
  const Tensor x = tensor({1.0, 2.0, 3.0, 4.0});
  const auto f =
      trace(symbolic, [](const Tensor& v) { return index(v, {v > 0}).slice(0, {}, -1); }, x);
  EXPECT_THAT(f(tensor({5.0, -1.0, 6.0, 7.0})), HasValues({5, 6}));
  EXPECT_EQ(f(tensor({-1.0, 9.0, -1.0, -1.0})).sizes(), Dims{0});
  EXPECT_EQ(f(-ones({4})).sizes(), Dims{0});

  const auto g = trace(
      symbolic,
      [](const Tensor& v, const Tensor& n) { return v.slice(0, {}, n.item().to_sym_int()).sum(); },
      x, tensor(2));
  for (const auto& [n, sum] : {std::pair{3, 6}, {0, 0}, {-1, 6}, {9, 10}}) {
    EXPECT_THAT(g(x, tensor(n)), HasValues(sum));
  }
}

TEST(Trace, ACheckBecomesAnAssertion) {
  const auto f = [](const Tensor& x) {
    const Tensor kept = masked_select(x, x > 0);
    check(kept.sym_size(0) >= 2, "two must be positive");
    return kept.sym_size(0) > 1 ? kept[1] : kept;
  };
  const auto graph = trace(f, ones({3}));
  EXPECT_THAT(to_string(graph), HasSubstr("check(u0 >= 2, \"two must be positive\")"));
  EXPECT_THAT(graph(tensor({1.0, -2.0, 3.0})), HasValues(3));
  EXPECT_THAT([&] { return graph(tensor({1.0, -2.0, -3.0})); },
              Fails<GuardError>("u0 = 1", "two must be positive"));
}

TEST(Trace, OneExampleMayStandForTwoInputs) {
  const Tensor e = tensor({1.0, 2.0});
  const auto graph = trace([](const Tensor& a, const Tensor& b) { return a - 2 * b; }, e, e);
  EXPECT_THAT(graph(tensor({10.0, 20.0}), e), HasValues({8, 16}));

  const auto grow =
      trace([](const Tensor& a, const Tensor& b) { return unsqueeze_(a, 0), b.dim(); }, e, e);
  EXPECT_THAT([&] { return grow(e, e); }, Fails<GuardError>("same tensor is given twice"));
}

TEST(Trace, NeverFreezesAValueReadOnTheHost) {
  const auto tracing = [](Tensor (*f)(const Tensor&)) {
    return [f] { return trace(f, tensor({1.0, 2.0})); };
  };
  EXPECT_THAT(
      tracing([](const Tensor& x) { return tensor({(x[1] * 2).item(), (x[0] * 2).item()}); }),
      Fails<DataDependentError>("u0"));
  EXPECT_THAT(tracing([](const Tensor& x) { return x * x.to_vector<float>()[0]; }),
              Fails<DataAccessError>("being traced"));
  EXPECT_THAT(tracing([](const Tensor& x) { return x * x.accessor<float, 1>()[0]; }),
              Fails<DataAccessError>("being traced"));
  EXPECT_THAT(tracing([](const Tensor& x) { return (x.sum() > 0).item<bool>() ? x : -x; }),
              Fails<DataDependentError>("check("));
  const auto scaled = tracing([](const Tensor& x) { return x * x[0].item(); })();
  EXPECT_THAT(scaled(tensor({5.0, 7.0})), HasValues({25, 35}));
}

TEST(Trace, HoldsCapturedTensorsByReferenceAndMakesLiteralsAfresh) {
  const Tensor w = tensor(2.0).requires_grad_();
  const auto graph = trace([&](const Tensor& x) { return tensor({1.0}).add_(x) * w; }, ones({1}));
  EXPECT_THAT(graph(ones({1})), HasValues({4}));
  w.detach().fill_(3);
  graph(ones({1})).backward();
  EXPECT_THAT(graph(ones({1})), HasValues({6}));
  EXPECT_THAT(w.grad(), HasValues(2));
}

TEST(Trace, RefusesWhatItCannotRecord) {
  const Tensor real = zeros({2});
  FakeMode mode;
  const Tensor stranger = mode.from_real(ones({2}));
  const auto whole = trace([&](const Tensor& x) { real.add_(x); }, real);
  const auto part = trace([&](const Tensor& x) { real[0].add_(x[0]); }, real);
  EXPECT_THAT([&] { return trace([&](const Tensor& x) { return x + stranger; }, real); },
              Fails<TraceError>("no call of this trace made"));
  EXPECT_THAT(real, HasValues({0, 0}));
  whole(ones({2}));
  part(ones({2}));
  EXPECT_THAT(real, HasValues({2, 1}));
}

TEST(Trace, DrawsRandomNumbersOnEachRunAndNoneWhileTracing) {
  const auto f = [](const Tensor& x) { return x + randn({3}); };
  manual_seed(5);
  const auto graph = trace(f, zeros({3}));
  const std::array drawn = {graph(zeros({3})), graph(zeros({3}))};
  manual_seed(5);
  EXPECT_THAT(f(zeros({3})), IsClose(drawn[0]));
  EXPECT_THAT(f(zeros({3})), IsClose(drawn[1]));
}

TEST(Trace, GoesThroughBackward) {
  const auto joint = [](const Tensor& w, const Tensor& x, const Tensor& labels) {
    const Tensor hidden = linear(x, w);
    hidden.select(1, 0).mul_(2);
    const Tensor loss = cross_entropy_loss(tanh(hidden), labels);
    return std::tuple(loss, gradients(loss, {w})[0]);
  };
  const Tensor w = randn({3, 4}).requires_grad_();
  const auto graph = trace(symbolic, joint, w, randn({2, 4}), tensor({0, 2}));
  const Tensor x = randn({5, 4});
  const Tensor labels = randint(3, {5});
  const auto [loss, grad] = joint(w, x, labels);
  EXPECT_THAT(graph(w.detach(), x, labels), ::testing::FieldsAre(IsClose(loss), IsClose(grad)));
  EXPECT_FALSE(w.grad().defined());

  const auto slope = trace(
      symbolic, ::strata::grad([](const Tensor& a, const Tensor& b) { return mm(a, b).sum(); }),
      ones({2, 3}), ones({3, 4}));
  EXPECT_THAT(slope(ones({1, 1}), ones({1, 2})), HasValues({{2}}));
}

TEST(Trace, GivesAGraphThatCanBeDifferentiatedWithItsGradModes) {
  const auto f = [](const Tensor& x) {
    const Tensor frozen = [&] {
      const NoGradScope no_grad;
      return x * 2;
    }();
    return x * frozen;
  };
  const Tensor x = tensor(3.0).requires_grad_();
  trace(f, ones({}))(x).backward();
  EXPECT_THAT(x.grad(), HasValues(6));
}

TEST(Trace, GivesAGraphThatCanBeTracedAgain) {
  const auto f = [](const Tensor& x) {
    return masked_select(x, x > 0).slice(0, 1).sum() / x.sym_size(0);
  };
  const auto inner = trace(symbolic, f, ones({3}));
  const auto outer =
      trace(symbolic, [&](const Tensor& x) { return inner(cat({x, x})); }, ones({2}));
  EXPECT_THAT(outer(tensor({3.0, -1.0, 6.0})), HasValues(2.5));
}

TEST(Trace, AppliesDecompositionsInTurn) {
  const Decompositions table =
      Decompositions()
          .add("aten::silu", [](const Tensor& x) { return x * sigmoid(x); })
          .add("aten::sigmoid", [](const Tensor& x) { return 1 - sigmoid(-x); });
  const auto graph = trace({.decompositions = table}, silu, ones({2}));
  EXPECT_THAT(graph.calls_of("aten::silu"), IsEmpty());
  EXPECT_THAT(graph.calls_of("aten::neg"), SizeIs(1));
  EXPECT_THAT(graph(tensor({-1.0, 2.0})), IsClose(silu(tensor({-1.0, 2.0}))));
}

TEST(Trace, OfAFunctionalizedWriteGuardsHowTheInputsAlias) {
  const auto f = functionalize([](const Tensor& a, const Tensor& b) { return a.mul_(10), b + 1; });
  const Tensor x = tensor({1.0, 2.0, 3.0, 4.0});
  const auto apart = trace(f, ones({2}), ones({2}));
  EXPECT_THAT([&] { return apart(x.slice(0, 0, 2), x.slice(0, 1, 3)); },
              Fails<GuardError>("shares memory"));
  const auto together = trace(f, x.slice(0, 0, 2), x.slice(0, 1, 3));
  EXPECT_THAT([&] { return together(ones({2}), ones({2})); }, Fails<GuardError>("does not share"));
  EXPECT_THAT(together(x.slice(0, 2, 4), x.slice(0, 1, 3)), HasValues({3, 31}));
  EXPECT_THAT(x.to_vector<int64_t>(), ElementsAre(1, 2, 30, 40));
}

}  // namespace
}  // namespace strata
