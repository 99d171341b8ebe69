#include <strata/nn.h>

#include "export/models.h"
#include "export/program_file.h"

namespace strata::models {
namespace {

using NumberFunction = std::function<Tensor(const Tensor&)>;

struct OfNumbers : nn::Module<OfNumbers> {
  explicit OfNumbers(NumberFunction own) : function(std::move(own)) {}
  [[nodiscard]] Tensor forward(const Tensor& x) const { return function(x); }

  NumberFunction function;
};

void expect_captured_like_eager(const NumberFunction& f) {
  const Tensor example = ones({4});
  OfNumbers module(f);
  auto graph = trace({.symbolic = true}, f, example);
  eliminate_dead_code(graph);
  const ExportedProgram program = export_program(module, {.dynamic = {{example, 0, "n"}}}, example);
  const ExportedProgram loaded = through_file(program);
  for (const Tensor& x : {tensor({0.5F, 0.0F, 2.0F}), tensor({3.0F, -1.0F, 0.0F, 4.0F, 1.5F})}) {
    const Tensor plain = f(x);
    EXPECT_THAT(graph(x), IsClose(plain));
    EXPECT_THAT(trace(functionalize(graph, {.remove_views = true}), x)(x), IsClose(plain));
    EXPECT_THAT(Tensor(loaded(x)), IsClose(plain));
    EXPECT_THAT(Tensor(unflatten(program)(x)), IsClose(plain));
  }
}

TEST(SymbolicFloats, ComputeAsDoublesDoOrThrow) {
  const SymFloat x = 2.25;
  EXPECT_EQ((-sqrt(x) * 2 + pow(x, 2) / SymInt(3)).guard(), -1.3125);
  EXPECT_EQ(sym_min(x, 1).guard() + sym_max(x, 1).guard(), 3.25);
  EXPECT_EQ(floor(-x).guard() * 100 + ceil(x).guard() * 10 + trunc(-x).guard(), -272);
  EXPECT_TRUE(x > 2 && x <= 2.25 && x != SymInt(2) && !(x == SymFloat(NAN)));
  EXPECT_THROW((void)(x / 0), ValueError);
  EXPECT_THROW((void)sqrt(-x), ValueError);
}

TEST(SymbolicFloats, FromSizesGuardABranch) {
  const auto f = [](const Tensor& x) { return x.sym_size(0) * 0.5 > 1.75 ? x : -x; };
  const auto graph = trace({.symbolic = true}, f, ones({4}));
  EXPECT_THAT(graph(ones({5})), IsClose(ones({5})));
  EXPECT_THROW((void)graph(ones({3})), GuardError);
  EXPECT_THROW((void)trace([](const Tensor& x) { return x.item() > 0.0 ? x : -x; }, ones({})),
               DataDependentError);
}

TEST(SymbolicFloats, AreWorkedOutOnEachRun) {
  expect_captured_like_eager([](const Tensor& x) {
    return x.narrow(0, 0, ceil(x.sym_size(0) * 0.5)) / sqrt(SymFloat(x.sym_size(0)));
  });
  expect_captured_like_eager([](const Tensor& x) {
    const SymFloat total = x.sum().item();
    return x * sym_min(-total / x.sym_size(0), -1e-5) + pow(total - 0.5, 2) + floor(total);
  });
  expect_captured_like_eager([](const Tensor& x) { return arange(x.sum().item() * 1.5); });
}

TEST(SymbolicFloats, ReachBodiesAndPredicates) {
  expect_captured_like_eager([](const Tensor& x) {
    const SymFloat half = x.sum().item() / 2.0;
    return cond(half > 2, [&] { return x * (half + 1); }, [&] { return x / half; });
  });
  expect_captured_like_eager([](const Tensor& x) {
    return map([&](const Tensor& row) { return row * (row.item() / SymFloat(x.sym_size(0))); }, x);
  });
}

TEST(RepeatedQuestions, ShareASymbolInGraphsAndFiles) {
  expect_captured_like_eager([](const Tensor& x) {
    (void)nonzero(x);
    const Tensor first = nonzero(x);
    const Tensor mask = x > 0;
    EXPECT_TRUE(first.sym_size(0) == nonzero(x).sym_size(0));
    return (index(x, {mask}) + index(x * 2, {mask})) * first.sym_size(0) + nonzero(x).sum();
  });
  expect_captured_like_eager([](const Tensor& x) {
    const Tensor scaled = x * x[0].item();
    return scaled + x[0].item() + tensor(2).item<int64_t>();
  });
}

TEST(CapturedWrites, CannotBeExported) {
  const Tensor count = zeros({1});
  OfNumbers module([&](const Tensor& x) { return x + count.add_(1); });
  for (const bool is_functional : {false, true}) {
    EXPECT_THAT([&] { return export_program(module, {.functional = is_functional}, ones({1})); },
                Fails<TraceError>("outside the trace", "buffer"));
  }
  EXPECT_THAT(count, HasValues({0}));
}

}  // namespace
}  // namespace strata::models
