// Autocast and PreAutograd modes reach bodies, and the subgraphs of a graph that runs, once.
#include <strata/strata.h>

#include "scratch_folder.h"
#include "support.h"

namespace strata {
namespace {

using Unary = std::function<Tensor(const Tensor&)>;

Tensor square_matrix() { return sin(arange(16).to(DType::float32)).view({4, 4}) * 3; }

Tensor sine_of_product(const Tensor& v) { return sin(mm(v, v)); }

/// Each calls `f` on a 4 x 4 matrix inside another operator.
std::map<std::string, Unary> calls_within(const Unary& f) {
  const auto as_rule = [](const Tensor& g, const Tensor&) { return g * 5; };
  const Unary by_map = [=](const Tensor& x) { return map(f, stack({x, x * 2})); };
  return {{"map", by_map},
          {"cond", [=](const Tensor& x) { return cond(x.sum() < 99, f, f, x); }},
          {"checkpoint", [=](const Tensor& x) { return checkpoint(f, x); }},
          {"custom_vjp", [=](const Tensor& x) { return custom_vjp(f, as_rule)(x); }},
          {"sequential", [=](const Tensor& x) { return vmap(sequential_vmap(f))(stack({x, x})); }},
          {"nested", [=](const Tensor& x) { return cond(x.sum() < 99, by_map, by_map, x); }},
          {"scan",
           [=](const Tensor& x) {
             const auto step = [&](const Tensor& h, const Tensor& row) {
               return std::pair(f(h) + row, f(row));
             };
             return scan(step, x, stack({x, x})).first;
           }},
          {"while_loop", [=](const Tensor& x) {
             return while_loop([](const Tensor& i, const Tensor&) { return i < 2; },
                               [&](const Tensor& i, const Tensor& v) {
                                 return std::pair(i + 1, f(v) + x);
                               },
                               std::pair(tensor(0), x))
                 .second;
           }}};
}

/// Doubles each sine, so a second pass would show.
struct DoubleSines final : Mode {
  DoubleSines() : Mode(Key::pre_autograd) {}

  Values handle(const Op& op, Arguments args) override {
    if (op.name() != "aten::sin") {
      return op.call(args);
    }
    ++count;
    return {op.call(args)[0].as<Tensor>() * factor};
  }

  int count = 0;
  Tensor factor = tensor(2.0);
};

/// The value of `f` under `mode`, and its gradient once that has ended.
std::pair<Tensor, Tensor> run_under(Mode& mode, const Unary& f) {
  const Tensor x = square_matrix().requires_grad_();
  const Tensor y = [&] {
    const ModeScope scope(mode);
    return f(x);
  }();
  return {y, gradients(y.sum(), {x})[0]};
}

void expect_same_under(Mode& mode, const Unary& found, const Unary& expected) {
  const auto [y, grad] = run_under(mode, found);
  const auto [plain_y, plain_grad] = run_under(mode, expected);
  EXPECT_THAT(y, IsClose(plain_y));
  EXPECT_THAT(grad, IsClose(plain_grad));
  const Tensor x = square_matrix();
  const ModeScope scope(mode);
  EXPECT_THAT(found(x), IsClose(plain_y));
}

Unary graph_of(const Unary& f, bool symbolic = false) {
  return trace({.symbolic = symbolic}, f, square_matrix());
}

TEST(ActiveModes, AutocastReachesEverySubgraphAndItsOperands) {
  Autocast autocast;
  for (const auto& [name, f] : calls_within(sine_of_product)) {
    SCOPED_TRACE(name);
    expect_same_under(autocast, graph_of(f), f);
    const Unary after_product = [&f = f](const Tensor& x) { return f(mm(x, x) / 8); };
    expect_same_under(autocast, graph_of(after_product, true), after_product);
  }
}

TEST(ActiveModes, APreAutogradModeChangesEachCallOnce) {
  DoubleSines mode;
  const auto doubled = calls_within([](const Tensor& v) { return sin(v) * 2; });
  for (const auto& [name, f] : calls_within([](const Tensor& v) { return sin(v); })) {
    SCOPED_TRACE(name);
    const Tensor x = square_matrix().requires_grad_();
    const Tensor expected = doubled.at(name)(x);
    EXPECT_THAT(run_under(mode, f).first, IsClose(expected));
    EXPECT_THAT(run_under(mode, f).second, IsClose(gradients(expected.sum(), {x})[0]));
    expect_same_under(mode, graph_of(f), f);
    const Unary batched = [graph = graph_of(f)](const Tensor& v) {
      return vmap(graph)(v.unsqueeze(0))[0];
    };
    EXPECT_THAT(run_under(mode, batched).first, IsClose(expected));
  }
}

TEST(ActiveModes, APreAutogradModeCountsEachRow) {
  const Unary rows = [](const Tensor& x) { return map([](const Tensor& r) { return sin(r); }, x); };
  const Tensor x = square_matrix();
  for (const Unary& f : {rows, graph_of(rows)}) {
    DoubleSines mode;
    const ModeScope scope(mode);
    (void)f(x);
    EXPECT_EQ(mode.count, 4);
  }
}

TEST(ActiveModes, AModesOwnParameterGetsItsGradientOrAnError) {
  const Unary rows = [](const Tensor& x) { return map([](const Tensor& r) { return sin(r); }, x); };
  const Unary graph = graph_of(rows);
  const Tensor x = square_matrix();
  const Tensor expected = sin(x).sum();
  DoubleSines mode;
  mode.factor.requires_grad_();
  const ModeScope scope(mode);
  EXPECT_THAT(gradients(rows(x).sum(), {mode.factor})[0], IsClose(expected));
  EXPECT_THAT([&] { return graph(x); }, Fails<BodyError>("no gradient"));
}

TEST(ActiveModes, AGraphIsCastAsItsSourceWas) {
  const std::map<std::string, Unary> functions = {
      {"narrow parts",
       [](const Tensor& x) { return linear(stack({x, x}).transpose(0, 1), x, x[0]); }},
      {"wide parts", [](const Tensor& x) { return mse_loss(mm(x, x), mm(x, x.t())); }},
      {"given a dtype", [](const Tensor& x) { return softmax(x, 0, DType::bfloat16); }},
      {"idle cast", [](const Tensor& x) { return mm(x, x).to(DType::float32) * 1.001; }},
      {"no autocast", [](const Tensor& x) {
         const Tensor y = mm(x, x);
         const NoAutocastScope off;
         return mm(x, x) + map([](const Tensor& row) { return exp(row / 50); }, y);
       }}};
  Autocast autocast;
  for (const auto& [name, f] : functions) {
    SCOPED_TRACE(name);
    const Unary in_branch = calls_within(f).at("cond");
    const Unary traced = graph_of(f);
    const Unary again = graph_of(graph_of(in_branch));
    const Tensor x = square_matrix();
    const ModeScope scope(autocast);
    EXPECT_THAT(traced(x), IsClose(f(x)));
    EXPECT_THAT(again(x), IsClose(f(x)));
  }
}

TEST(ActiveModes, BranchesThatAutocastPartsGiveTheWiderDtype) {
  const Unary graph = graph_of([](const Tensor& x) {
    return cond(x.sum() < 99, sine_of_product, [](const Tensor& v) { return v * 2; }, x);
  });
  const Tensor x = square_matrix();
  Autocast autocast;
  const ModeScope scope(autocast);
  EXPECT_THAT(graph(x), IsClose(sine_of_product(x).to(DType::float32)));
  EXPECT_THAT(graph(x + 99), IsClose((x + 99) * 2));
}

/// Two steps from `start(x)`: in a plain loop, and in the graphs of a `scan` and a `while_loop`.
std::array<Unary, 3> two_steps(const Unary& start,
                               const std::function<Tensor(const Tensor&, const Tensor&)>& step) {
  const Unary by_scan = [=](const Tensor& x) {
    const auto body = [&](const Tensor& h) { return std::pair(step(h, x), std::tuple()); };
    return scan(body, start(x), {.length = 2}).first;
  };
  const Unary by_while = [=](const Tensor& x) {
    const auto body = [&](const Tensor& i, const Tensor& h) {
      return std::pair(i + 1, step(h, x));
    };
    return while_loop([](const Tensor& i, const Tensor&) { return i < 2; }, body,
                      std::pair(tensor(0), start(x)))
        .second;
  };
  return {[=](const Tensor& x) { return step(step(start(x), x), x); }, graph_of(by_scan),
          graph_of(by_while)};
}

TEST(ActiveModes, TheCarryOfAGraphTakesTheDtypeThatItHasInAPlainLoop) {
  const auto narrowing = two_steps([](const Tensor& x) { return x * 2; },
                                   [](const Tensor& h, const Tensor& x) { return mm(h, x); });
  const auto widening = two_steps([](const Tensor& x) { return mm(x, x); },
                                  [](const Tensor& h, const Tensor& x) { return mm(h, x) + x; });
  Autocast autocast;
  for (const auto& [plain, by_scan, by_while] : {narrowing, widening}) {
    expect_same_under(autocast, by_scan, plain);
    expect_same_under(autocast, by_while, plain);
  }
}

TEST(ActiveModes, ACarryThatIsReadAsItIsLosesNoPrecision) {
  const auto [plain, by_scan, by_while] =
      two_steps([](const Tensor& x) { return x * 2; },
                [](const Tensor& h, const Tensor& x) { return mm(h - x, x); });
  const Unary products = graph_of([](const Tensor& x) {
    return associative_scan([](const Tensor& a, const Tensor& b) { return mm(a, b); },
                            stack({x, x}));
  });
  const Tensor x = square_matrix();
  Autocast autocast;
  const ModeScope scope(autocast);
  EXPECT_THAT(by_scan(x), IsClose(plain(x).to(DType::float32)));
  EXPECT_THAT(by_while(x), IsClose(plain(x).to(DType::float32)));
  EXPECT_THAT(products(x), IsClose(stack({x, mm(x, x).to(DType::float32)})));
}

TEST(ActiveModes, ARootHasTheGradientOfTheFunctionThatAModeMakes) {
  const Unary root = [](const Tensor& x) {
    return custom_root([&](const Tensor& v) { return v * (sin(x) + 3) - 1; }, ones_like(x),
                       [](const auto& f, const Tensor& one) {
                         const Tensor at_zero = f(one * 0);
                         return at_zero / (at_zero - f(one));
                       },
                       [](const auto& g, const Tensor& y) { return y / g(ones_like(y)); });
  };
  const Unary closed_form = [](const Tensor& x) { return 1 / (sin(x) + 3); };
  DoubleSines mode;
  expect_same_under(mode, root, closed_form);
}

TEST(ActiveModes, AGraphKeepsTheSolverOfARootUnlessAModeChangesItsFunction) {
  const auto fixed_point = [](const Unary& wave, const Tensor& x) {
    Tensor v = x;
    for (int i = 0; i < 16; ++i) {
      v = x + wave(v) / 8;
    }
    return v;
  };
  const std::map<bool, Unary> waves = {{false, [](const Tensor& v) { return sin(v); }},
                                       {true, [](const Tensor& v) { return cos(v); }}};
  DoubleSines mode;
  for (const auto& [keeps_solver, wave] : waves) {
    const Unary plain = std::bind_front(fixed_point, wave);
    const Unary graph = graph_of([&, &wave = wave](const Tensor& x) {
      return custom_root([&](const Tensor& v) { return v - x - wave(v) / 8; }, x,
                         [&](const auto&, const Tensor&) { return plain(x); },
                         [](const auto& g, const Tensor& y) { return y / g(ones_like(y)); });
    });
    expect_same_under(mode, graph, plain);
    const Graph changed = trace(
        [&](const Tensor& x) {
          const ModeScope scope(mode);
          return graph(x);
        },
        square_matrix());
    EXPECT_THAT(subgraphs_of(*changed.calls_of("higher_order::custom_root").at(0)),
                ::testing::SizeIs(keeps_solver ? 3 : 1));
  }
}

TEST(ActiveModes, WhatAGraphCannotCastIsAnError) {
  const Unary ambiguous = graph_of([](const Tensor& x) {
    const Tensor y = mm(x, x);
    return y + sin(y.to(DType::float32));
  });
  const Unary widens_a_written_carry = graph_of([](const Tensor& x) {
    const NoGradScope no_grad;
    const auto step = [](const Tensor& h, const Tensor& row) {
      return std::pair(h.mul_(2) + row, row);
    };
    return scan(step, mm(x, x), stack({x, x})).first;
  });
  const Tensor x = square_matrix();
  Autocast autocast;
  const ModeScope scope(autocast);
  EXPECT_THAT([&] { return ambiguous(x); }, Fails<GuardError>("did nothing in the trace"));
  EXPECT_THAT([&] { return widens_a_written_carry(x); }, Fails<BodyError>("bfloat16", "float32"));
}

TEST(ActiveModes, AutocastReachesAFunctionWithARuleThatReadsData) {
  const auto f = custom_vjp([](const Tensor& x) { return mm(x, x) * x[0][1].item<double>(); },
                            [](const Tensor& g, const Tensor&) { return g; });
  const Tensor x = square_matrix();
  Autocast autocast;
  const ModeScope scope(autocast);
  EXPECT_THAT(f(x), IsClose(mm(x, x) * x[0][1].item<double>()));
}

TEST(ActiveModes, AutocastReachesTheSubgraphsOfLoadedPrograms) {
  const Unary f = calls_within([](const Tensor& v) {
                    return einsum("ij,jk->ik", {v, v}).to(DType::float32) + mm(v, v);
                  }).at("nested");
  nn::Lambda model([&](const Tensor& x) { return f(x); });
  const Tensor x = square_matrix();
  const ScratchFolder folder;
  const std::string path = folder.path() + "/model.pt2";
  save_program(export_program(model, x), path);
  const ExportedProgram program = load_program(path);
  GraphModule unflattened = unflatten(program);
  Autocast autocast;
  const ModeScope scope(autocast);
  EXPECT_THAT(Tensor(program(x)), IsClose(f(x)));
  EXPECT_THAT(Tensor(unflattened(x)), IsClose(f(x)));
}

}  // namespace
}  // namespace strata
