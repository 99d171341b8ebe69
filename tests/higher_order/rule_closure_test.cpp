// Hand-written rules that capture tensors, and saving the calls that have one.
#include <strata/strata.h>

#include "scratch_folder.h"
#include "support.h"

namespace strata {
namespace {

using OfOne = std::function<Tensor(const Tensor&)>;
using OfTwo = std::function<Tensor(const Tensor&, const Tensor&)>;

Tensor copy_of(const Tensor& v) { return v * 1; }

// Each gives `x`, with a derivative of `w`.
Tensor with_vjp_slope(const Tensor& x, const Tensor& w) {
  return custom_vjp(copy_of, [w](const Tensor& g, const Tensor&) { return g * w; })(x);
}
Tensor with_jvp_slope(const Tensor& x, const Tensor& w) {
  return custom_jvp(copy_of, [w](const Tensor& t, const Tensor&) { return t * w; })(x);
}

Tensor slope_on_tape(const OfOne& f, const Tensor& at) {
  const Tensor x = at.clone().requires_grad_();
  return gradients(f(x).sum(), {x})[0];
}

void expect_slope(const OfOne& f, const Tensor& x, const Tensor& expected) {
  const OfOne total = [&](const Tensor& v) { return f(v).sum(); };
  EXPECT_THAT(slope_on_tape(f, x), IsClose(expected));
  EXPECT_THAT(grad(total)(x), IsClose(expected));
  EXPECT_THAT(jvp(total, x, ones_like(x)).second, IsClose(expected.sum()));
  EXPECT_THAT(slope_on_tape(trace({.symbolic = true}, f, x * 7), x), IsClose(expected));
}

TEST(RuleClosure, ARuleMayCaptureTheTensorsOfWhatItStandsIn) {
  const Tensor x = tensor({1.0, 2.0});
  const Tensor ws = tensor({{1.0, 2.0}, {3.0, 4.0}});
  for (const OfTwo& sloped : {OfTwo(with_vjp_slope), OfTwo(with_jvp_slope)}) {
    const auto by_row = [&](const Tensor& v) {
      return OfOne([&, v](const Tensor& row) { return sloped(v, row); });
    };
    expect_slope([&](const Tensor& v) { return map(by_row(v), ws); }, x, tensor({4.0, 6.0}));
    expect_slope([&](const Tensor& v) { return vmap(by_row(v))(ws); }, x, tensor({4.0, 6.0}));
    const OfOne own = [&](const Tensor& v) { return sloped(v, v * v); };
    expect_slope(own, x, x * x);
    expect_slope(vmap(own), ws, ws * ws);
    expect_slope(functionalize(own), x, x * x);
  }
}

TEST(RuleClosure, ASecondDerivativeGoesThroughWhatTheRuleCaptures) {
  const OfOne f = [](const Tensor& v) { return with_vjp_slope(v, v * v * v); };
  const OfOne in_map = [&](const Tensor& v) { return map(f, v.unsqueeze(0)).sum(); };
  for (const OfOne& g : {f, in_map}) {
    const OfOne slope = grad(g);
    EXPECT_THAT(grad(slope)(tensor(2.0)), HasValues(12));
    EXPECT_THAT(jvp(slope, tensor(2.0), tensor(1.0)).second, HasValues(12));
  }
}

TEST(RuleClosure, ARuleOfASymbolicTraceServesOtherSizes) {
  const OfOne f = [](const Tensor& v) { return with_vjp_slope(v, v * 2); };
  const OfOne graph = trace({.symbolic = true}, f, ones({2}));
  EXPECT_THAT(slope_on_tape(graph, tensor({1.0, 2.0, 3.0})), HasValues({2, 4, 6}));
}

TEST(RuleClosure, AVmapRuleMayCaptureARowOrATracedTensor) {
  const OfTwo scale = [](const Tensor& x, const Tensor& w) {
    auto f = custom_vmap([w](const Tensor& v) { return v * w; });
    f.def_vmap([w](SymInt, const BatchFlags& in_batched, const Tensor& v) {
      return std::pair(v * w * 10, in_batched[0]);
    });
    return f(x);
  };
  const OfOne by_rows = [&](const Tensor& x) {
    return map([&](const Tensor& row) { return scale(x, row); }, tensor({1.0, 2.0}));
  };
  const Tensor xs = tensor({1.0, 3.0});
  EXPECT_THAT(vmap(by_rows)(xs), IsClose(tensor({{10.0, 20.0}, {30.0, 60.0}})));
  const OfTwo graph = trace(scale, tensor(1.0), tensor(1.0));
  EXPECT_THAT(vmap(OfOne([&](const Tensor& x) { return graph(x, tensor(2.0)); }))(xs),
              HasValues({20, 60}));
}

TEST(RuleClosure, ARuleThatCannotBeCapturedGivesNoFake) {
  const OfOne f = [](const Tensor& x) {
    const Tensor w = x * 2;
    return custom_vjp(
        copy_of, [w](const Tensor& g, const Tensor&) { return w * g.to_vector<float>()[0]; })(x);
  };
  const OfOne graph = trace(f, ones({2}));
  EXPECT_THAT([&] { return slope_on_tape(graph, ones({2})); },
              Fails<BodyError>("has ended", "as an argument"));
}

OfOne saved_and_loaded(const OfOne& f, const Tensor& x) {
  nn::Lambda model([&](const Tensor& v) { return f(v); });
  const ScratchFolder folder;
  const std::string path = folder.path() + "/model.pt2";
  save_program(export_program(model, x), path);
  const auto program = std::make_shared<ExportedProgram>(load_program(path));
  return [program](const Tensor& v) { return Tensor((*program)(v)); };
}

TEST(SavingRules, ARuleThatCannotMatterIsLeftOut) {
  const OfOne sine = [](const Tensor& v) { return sin(v); };
  const OfOne looped = sequential_vmap(sine);
  const OfOne ruled = [](const Tensor& v) { return with_vjp_slope(v, v * 2); };
  const std::vector<OfOne> functions = {looped,
                                        vmap(looped),
                                        vmap(OfOne(vmap(looped))),
                                        [&](const Tensor& x) { return x * ruled(x).detach(); },
                                        [&](const Tensor& x) { return x * ruled(x.detach()); },
                                        [&](const Tensor& x) {
                                          const Tensor scale = [&] {
                                            const NoGradScope no_grad;
                                            return map(ruled, x) + vmap(ruled)(x);
                                          }();
                                          return x * scale;
                                        }};
  const Tensor x = tensor({{1.0, 2.0}, {3.0, 4.0}});
  for (const OfOne& f : functions) {
    const OfOne loaded = saved_and_loaded(f, x * 3);
    EXPECT_THAT(loaded(x), IsClose(f(x)));
    EXPECT_THAT(slope_on_tape(loaded, x), IsClose(slope_on_tape(f, x)));
  }
}

TEST(SavingRules, ARuleThatAGradientCanReachIsRefused) {
  const OfOne ruled = [](const Tensor& v) { return with_vjp_slope(v, v * 2); };
  for (const OfOne& f : {ruled, OfOne(vmap(sequential_vmap(ruled)))}) {
    EXPECT_THAT([&] { return saved_and_loaded(f, ones({2})); },
                Fails<IoError>("hand-written rule"));
  }
}

}  // namespace
}  // namespace strata
