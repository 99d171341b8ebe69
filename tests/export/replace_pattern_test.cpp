#include <strata/export/plans.h>
#include <strata/export/rewrite.h>
#include <strata/modes/autocast.h>
#include <strata/nn.h>

#include "export/models.h"

namespace strata::models {
namespace {

using Unary = std::function<Tensor(const Tensor&)>;
using Binary = std::function<Tensor(const Tensor&, const Tensor&)>;
using Forked = std::function<std::vector<Tensor>(const Tensor&, const Tensor&)>;

Tensor gated(const Tensor& x) { return x * sigmoid(x); }
/// Unlike `gated`, so that a result shows where it was put.
Tensor marked(const Tensor& x) { return tanh(x); }

size_t mark_gates(auto& target) { return replace_pattern(target, gated, marked); }

Tensor run_one(const Graph& graph, const Tensor& x) { return graph(x)[0]; }

Custom module_of(const Unary& f) {
  return Custom([f](Custom&, const Tensor& x) { return f(x); });
}

class ReplacePattern : public ::testing::Test {
 protected:
  ReplacePattern() { manual_seed(0); }

  [[nodiscard]] Graph traced(const Unary& f, bool symbolic = false) const {
    return trace({.symbolic = symbolic}, f, x);
  }

  /// Replaces in a trace of `f`, which must then give what `expected` does.
  void expect_matches(size_t count, const Unary& f, const Unary& pattern, const Unary& replacement,
                      const Unary& expected) const {
    Graph graph = traced(f);
    EXPECT_EQ(replace_pattern(graph, pattern, replacement), count) << to_string(graph);
    manual_seed(1);
    const Tensor result = run_one(graph, x.clone());
    manual_seed(1);
    EXPECT_THAT(result, IsClose(expected(x.clone()))) << to_string(graph);
  }
  void expect_none(const Unary& f, const Unary& pattern, const Unary& replacement = marked) const {
    expect_matches(0, f, pattern, replacement, f);
  }

  const Tensor x = linspace(-2, 3, 12).view({3, 4}).clone();
};

TEST_F(ReplacePattern, MatchesAtAnySizeDtypeAndOrderOfFactors) {
  const auto f = [](const Tensor& a, const Unary& gate) {
    return gate(gate(a).sum(0).to(DType::float64)) + gate(a[0].sum());
  };
  Graph graph = traced(
      [&](const Tensor& a) { return f(a, [](const Tensor& t) { return sigmoid(t) * t; }); }, true);
  const size_t guards = graph.shape_env().guards().size();
  EXPECT_EQ(mark_gates(graph), 3);
  EXPECT_EQ(graph.shape_env().guards().size(), guards);
  const Tensor other = randn({5, 2});
  EXPECT_THAT(run_one(graph, other), IsClose(f(other, marked)));
}

TEST_F(ReplacePattern, MatchesNumbersLiterallyOrBindsThem) {
  const Unary f = [](const Tensor& a) {
    return rsqrt(abs(a) + 0.5).sum(1) * rsqrt(abs(a) + 2).sum(-1);
  };
  Graph graph = traced(f);
  std::vector<double> seen;
  const auto pattern = [](const Tensor& a, double eps, int64_t dim) {
    return rsqrt(a + eps).sum(dim);
  };
  const auto replacement = [](const Tensor& a, double eps, int64_t dim) {
    return (a * eps).sum(dim);
  };
  const auto filter = [&](const PatternMatch& match) {
    return seen.emplace_back(match.arguments[1].literal()->as<double>()) > 1;
  };
  EXPECT_EQ(replace_pattern(graph, pattern, replacement, {.filter = filter}), 1);
  EXPECT_THAT(seen, ::testing::IsSupersetOf({0.5, 2.0}));
  EXPECT_THAT(run_one(graph, x), IsClose(rsqrt(abs(x) + 0.5).sum(1) * (abs(x) * 2).sum(1)));
  expect_matches(
      1, f, [](const Tensor& a) { return rsqrt(a + 0.5).sum(-1); },
      [](const Tensor& a) { return a.sum(1); },
      [](const Tensor& a) { return abs(a).sum(1) * rsqrt(abs(a) + 2).sum(1); });
}

TEST_F(ReplacePattern, MatchesCompositesWholeOrInParts) {
  nn::Sequential model{nn::Linear(4, 6), nn::ReLU(), nn::LayerNorm(6), nn::Linear(6, 2)};
  const Tensor input = randn({2, 3, 4});
  const auto layer = [](const Tensor& a, const Tensor& w, const Tensor& b) {
    return relu(linear(a, w, b));
  };
  const auto other = [](const Tensor& a, const Tensor& w, const Tensor& b) {
    return tanh(linear(a, w, b));
  };
  const auto norm = [](const Tensor& a, const Tensor& w, const Tensor& b) {
    return layer_norm(a, {a.sym_size(-1)}, w, b);
  };
  const auto affine = [](const Tensor& a, const Tensor& w, const Tensor& b) { return a * w + b; };
  for (const bool keeps_layers : {true, false}) {
    ExportedProgram program =
        export_program(model, {.dynamic = {{input, 0, "n"}}, .keeps_layers = keeps_layers}, input);
    EXPECT_EQ(replace_pattern(program, layer, other), 1);
    EXPECT_EQ(replace_pattern(program, norm, affine), 1);
    const Tensor longer = randn({5, 3, 4});
    const Tensor expected = model.child("3")(tanh(model.child("0")(longer)));
    EXPECT_THAT(Tensor(unflatten(through_file(program))(longer)), IsClose(expected));
  }
  ExportedProgram program = export_program(model, x);
  const auto parts = [](const Tensor& a, const Tensor& w, const Tensor& b) {
    return addmm(b, a, w.t());
  };
  EXPECT_EQ(replace_pattern(program, parts, parts), 2);
  EXPECT_THAT(Tensor(program(x)), IsClose(model(x)));
}

TEST_F(ReplacePattern, MatchesSizesThatAreWrittenOutAndLists) {
  const Unary glu = [](const Tensor& a) {
    const std::vector<Tensor> halves = split(a.reshape({2, 6}), 3, -1);
    return halves[0] * sigmoid(halves[1]);
  };
  const Unary plain = [](const Tensor& a) { return a.reshape({2, 6}).slice(1, 0, 3) + 1; };
  expect_matches(1, glu, glu, plain, plain);
}

TEST_F(ReplacePattern, GivesSeveralResultsAndMovesEarlyReadersBehindThem) {
  const Forked fork = [](const Tensor& a, const Tensor& b) { return std::vector{sin(a), a * b}; };
  const Forked other = [](const Tensor& a, const Tensor& b) { return std::vector{a + b, a - b}; };
  Graph graph = traced([](const Tensor& a) {
    const Tensor early = exp(sin(a));
    return early / (a * cos(a) + 9);
  });
  EXPECT_EQ(replace_pattern(graph, fork, other), 1);
  EXPECT_THAT(run_one(graph, x), IsClose(exp(x + cos(x)) / (x - cos(x) + 9)));

  Graph cycle = traced([](const Tensor& a) { return a * exp(sin(a)); });
  EXPECT_EQ(replace_pattern(cycle, fork, other), 0);
}

TEST_F(ReplacePattern, LeavesAnInnerValueThatIsUsedOutsideAndOverlaps) {
  expect_none(
      [](const Tensor& a) {
        const Tensor gate = sigmoid(a);
        return a * gate + gate;
      },
      gated);
  expect_matches(
      1, [](const Tensor& a) { return sin(sin(sin(a))); },
      [](const Tensor& a) { return sin(sin(a)); }, marked,
      [](const Tensor& a) { return sin(marked(a)); });
}

TEST_F(ReplacePattern, DoesNotReachAcrossAWrite) {
  const Binary pattern = [](const Tensor& a, const Tensor& b) { return sin(a) + b; };
  Graph graph = traced([](const Tensor& a) {
    const Tensor own = a.clone();
    const Tensor before = sin(own);
    own[0].mul_(2);
    return before + own;
  });
  EXPECT_EQ(replace_pattern(graph, pattern, pattern), 0);
  // A write to a temporary is only another spelling.
  expect_matches(1, [](const Tensor& a) { return sigmoid(a).mul_(a); }, gated, marked, marked);
}

TEST_F(ReplacePattern, KeepsGradModes) {
  const Unary constant = [](const Tensor& a) {
    const NoGradScope no_grad;
    return gated(a);
  };
  Graph graph = traced([&](const Tensor& a) { return constant(a) * a; });
  EXPECT_EQ(replace_pattern(graph, gated, [](const Tensor& a) { return a; }), 1);
  const Tensor leaf = x.clone().requires_grad_();
  EXPECT_THAT(gradients(run_one(graph, leaf).sum(), {leaf})[0], IsClose(x));
  expect_none(
      [](const Tensor& a) {
        const Tensor tracked = sin(a);
        const NoGradScope no_grad;
        return tracked.add_(1);
      },
      [](const Tensor& a) { return a + 1; });
  expect_none(
      [](const Tensor& a) {
        std::optional<NoGradScope> no_grad(std::in_place);
        const Tensor gate = sigmoid(a);
        no_grad.reset();
        return a * gate;
      },
      gated);
}

TEST_F(ReplacePattern, KeepsAliasingAndStridesWhereTheyShow) {
  const Unary same = [](const Tensor& a) { return a; };
  const Unary writes = [](const Tensor& a) {
    const Tensor copy = a * 1;
    copy[0].zero_();
    return copy + a;
  };
  const Unary times_one = [](const Tensor& a) { return a * 1; };
  expect_matches(1, writes, times_one, same, writes);
  Graph graph = traced([](const Tensor& a) { return sin(a * 1); });
  EXPECT_EQ(replace_pattern(graph, times_one, same), 1);
  EXPECT_THAT(steps_of(graph), ::testing::ElementsAre("aten::sin"));

  expect_none(
      [](const Tensor& a) {
        const Tensor own = a.clone();
        own.t().add_(1);
        return own;
      },
      [](const Tensor& a) { return a.t(); }, [](const Tensor& a) { return a.t().clone(); });
  expect_matches(
      1, [](const Tensor& a) { return gated(a).view({12}); }, gated,
      [](const Tensor& a) { return marked(a.t().contiguous()).t(); },
      [](const Tensor& a) { return marked(a).view({12}); });
}

TEST_F(ReplacePattern, KeepsDrawsApartAndInOrder) {
  const Unary noisy = [](const Tensor& a) { return a + rand_like(a); };
  const Unary scaled = [](const Tensor& a) { return a * rand_like(a); };
  expect_matches(
      2, [&](const Tensor& a) { return noisy(noisy(a)); }, noisy, scaled,
      [&](const Tensor& a) { return scaled(scaled(a)); });
  expect_none(
      [](const Tensor& a) {
        const Tensor first = rand_like(a);
        const Tensor second = randn_like(a);
        return (a + first) * second;
      },
      noisy, scaled);
  expect_none([](const Tensor& a) { return rand_like(a) - rand_like(a); },
              [](const Tensor& a) {
                const Tensor once = rand_like(a);
                return sub(once, once);
              });
}

TEST_F(ReplacePattern, KnowsCapturedTensorsByIdentity) {
  const Tensor w = ones({4});
  const Tensor equal = ones({4});
  const Tensor other = full({4}, 3.0);
  expect_none([&](const Tensor& a) { return a * w; }, [&](const Tensor& a) { return a * equal; });
  expect_matches(
      1, [&](const Tensor& a) { return a * w; }, [&](const Tensor& a) { return a * w; },
      [&](const Tensor& a) { return a + other; }, [](const Tensor& a) { return a + 3; });
}

TEST_F(ReplacePattern, RefusesBeforeAnythingHasChanged) {
  Graph graph = traced([](const Tensor& a) { return gated(gated(a).sum(0)); }, true);
  const std::string before = to_string(graph);
  const auto refuses = [&](const Unary& pattern, const Unary& replacement, const char* words) {
    EXPECT_THAT([&] { replace_pattern(graph, pattern, replacement); }, Fails<GraphError>(words));
    EXPECT_EQ(to_string(graph), before);
  };
  refuses(gated, [](const Tensor& a) { return a.dim() == 2 ? a : a.sum(); }, "same shape");
  refuses(gated, [](const Tensor& a) { return a.to(DType::float64); }, "float64");
  refuses(gated, [](const Tensor& a) { return a / a.size(-1); }, "sym_size");
  refuses(gated, [](const Tensor& a) { return a.mul_(2); }, "writes to an argument");
  refuses([](const Tensor& a) { return a; }, marked, "must be a tensor that it computes");
  const Tensor count = zeros({});
  refuses(gated, [&](const Tensor& a) { return a * count.add_(1); }, "from outside");
  refuses(gated, [](const Tensor& a) { return a * (a.requires_grad() ? 1 : 2); }, "requires grad");
  refuses([](const Tensor& a) { return map(gated, a); }, marked, "function");
  refuses([](const Tensor& a) { return masked_select(a, a > 0).sum(); }, marked, "on data");
  refuses([](const Tensor& a) { return a * a.max().item(); }, marked, "from data");
  const Forked apart = [](const Tensor& a, const Tensor& b) { return std::vector{sin(a), cos(b)}; };
  EXPECT_THAT([&] { replace_pattern(graph, apart, apart); }, Fails<GraphError>("in common"));
}

TEST_F(ReplacePattern, EditsOwnCopiesOfSubgraphs) {
  const auto f = [](const Tensor& a, const Unary& gate) {
    return map([&](const Tensor& row) { return cond(row.sum() > 0, gate, Unary(marked), row); }, a);
  };
  Graph graph = traced([&](const Tensor& a) { return f(a, gated); });
  Graph sharer(graph.shape_env());
  Node& input = sharer.insert_copy(sharer.output(), *graph.inputs()[0], {});
  const Node& holder = *graph.calls_of("higher_order::map")[0];
  std::vector<Operand> operands(holder.operands().begin(), holder.operands().end());
  operands[1] = std::vector<Port>{input};
  sharer.set_outputs({Port(sharer.insert_copy(sharer.output(), holder, operands), 0, 0)});

  EXPECT_EQ(mark_gates(graph), 1);
  EXPECT_THAT(run_one(graph, x), IsClose(marked(x)));
  EXPECT_THAT(run_one(sharer, x), IsClose(f(x, gated)));
}

TEST_F(ReplacePattern, ReachesAFunctionWithARuleAndKeepsThatRule) {
  const auto steep = custom_vjp([](const Tensor& a) { return gated(a); },
                                [](const Tensor& grad, const Tensor&) { return grad * 7; });
  const Tensor leaf = x.clone().requires_grad_();
  Graph graph = trace([&](const Tensor& a) { return steep(a); }, leaf);
  EXPECT_EQ(mark_gates(graph), 1);
  EXPECT_THAT(run_one(graph, leaf), IsClose(marked(x)));
  EXPECT_THAT(gradients(run_one(graph, leaf).sum(), {leaf})[0], IsClose(full_like(x, 7)));
}

TEST_F(ReplacePattern, TakesAReplacementThatLoopsReadsDataOrCapturesState) {
  const Unary looped = [](const Tensor& a) {
    return map([](const Tensor& row) { return row.flip({0}); }, a) * (a > 0).sum().item();
  };
  expect_matches(
      2, [](const Tensor& a) { return gated(gated(a)); }, gated, looped,
      [&](const Tensor& a) { return looped(looped(a)); });

  nn::Sequential model{nn::Linear(4, 4), module_of(gated)};
  ExportedProgram program = export_program(model, x);
  const Tensor bias = program.state.at("0.bias");
  const Tensor scale = full({4}, 3.0);
  EXPECT_EQ(replace_pattern(program, gated, [&](const Tensor& a) { return a * scale + bias; }), 1);
  GraphModule tree = unflatten(through_file(program));
  tree.parameter("0.bias").detach().zero_();
  EXPECT_THAT(Tensor(tree(x)), IsClose(linear(x, model.parameter("0.weight")) * 3));
}

TEST_F(ReplacePattern, KeepsModulePathsAndPreservedCalls) {
  Custom root(
      [](Custom& self, const Tensor& a) { return self.run("whole", a * self.run("gate", a)); });
  root.add_module("gate", module_of([](const Tensor& a) { return sigmoid(a); }));
  root.add_module("whole", module_of(gated));

  ExportedProgram free = export_program(root, x);
  EXPECT_EQ(mark_gates(free), 2);
  EXPECT_THAT(Tensor(unflatten(free)(x)), IsClose(marked(marked(x))));
  EXPECT_THAT(Tensor(unflatten(free).child("whole")(x)), IsClose(marked(x)));

  ExportedProgram kept = export_program(root, {.preserved = {"gate", "whole"}}, x);
  EXPECT_EQ(replace_pattern(kept, gated, [](const Tensor& a) { return a; }), 1);
  GraphModule tree = unflatten(through_file(kept));
  EXPECT_THAT(Tensor(tree(x)), IsClose(gated(x)));
  tree.replace("whole", module_of(marked));
  EXPECT_THAT(Tensor(tree(x)), IsClose(marked(gated(x))));
}

TEST_F(ReplacePattern, ServesEachCallOfAnUnflattenedModule) {
  Custom root(
      [](Custom& self, const Tensor& a) { return gated(self.run("c", self.run("c", a).sum(1))); });
  root.add_module("c", module_of(gated));
  GraphModule tree = unflatten(export_program(root, x));
  EXPECT_THAT([&] { replace_pattern(tree, gated, [](const Tensor& a) { return a / a.size(-1); }); },
              Fails<GraphError>("before you unflatten"));
  EXPECT_EQ(mark_gates(tree), 2);
  EXPECT_THAT(Tensor(tree(x)), IsClose(marked(marked(marked(x).sum(1)))));
  EXPECT_EQ(replace_pattern(tree.submodule("c"), marked, gated), 1);
  EXPECT_THAT(Tensor(tree(x)), IsClose(marked(gated(gated(x).sum(1)))));
}

TEST_F(ReplacePattern, KeepsTrainingModeOrRefusesToSwitch) {
  nn::Sequential model{nn::Tanh(), nn::Dropout(0.5), nn::Tanh()};
  model.eval();
  ExportedProgram program = export_program(model, x);
  EXPECT_EQ(replace_pattern(program, [](const Tensor& a) { return tanh(tanh(a)); }, gated), 0);
  GraphModule tree = unflatten(program);
  tree.train();
  const Unary active = [](const Tensor& a) { return dropout(a, 0.5, true); };
  const Unary idle = [](const Tensor& a) { return dropout(a, 0.5, false); };
  EXPECT_EQ(replace_pattern(program.graph, idle, gated), 0);
  EXPECT_EQ(replace_pattern(program, idle, gated), 1);
  EXPECT_EQ(replace_pattern(tree, active, gated), 1);
  EXPECT_THROW(program.train(), nn::ModuleError);
  EXPECT_THROW(tree.eval(), nn::ModuleError);
}

TEST_F(ReplacePattern, KeepsWhatAGradientHookSees) {
  const auto hooked = [](const Tensor& a) {
    a.register_hook([](const Tensor& grad) { return -grad; });
    return a;
  };
  const Tensor leaf = x.clone().requires_grad_();
  const auto expect = [&](size_t count, const Unary& f, const auto& pattern, const auto& other) {
    Graph graph = trace(f, leaf);
    EXPECT_EQ(replace_pattern(graph, pattern, other), count);
    EXPECT_THAT(gradients(run_one(graph, leaf).sum(), {leaf})[0],
                IsClose(gradients(f(leaf).sum(), {leaf})[0]));
  };
  const Unary same = [](const Tensor& a) { return a; };
  expect(
      1, [&](const Tensor& a) { return hooked(gated(a)) + sin(a); }, gated,
      [](const Tensor& a) { return silu(a); });
  expect(
      1, [&](const Tensor& a) { return hooked(a * 1) + sin(a); },
      [](const Tensor& a) { return a * 1; }, same);
  expect(
      0, [&](const Tensor& a) { return hooked(a.view({3, 4})) + sin(a); },
      [](const Tensor& a) { return a.view({3, 4}); }, same);
  expect(
      0, [&](const Tensor& a) { return a * hooked(sigmoid(a)); },
      [](const Tensor& a) {
        const Tensor gate = sigmoid(a);
        return std::pair(gate, a * gate);
      },
      [](const Tensor& a) { return std::pair(sigmoid(a), silu(a)); });
  expect(
      0, [&](const Tensor& a) { return hooked(a * 2) + sin(a + a); },
      [](const Tensor& a) { return std::pair(a * 2, a + a); },
      [](const Tensor& a) {
        const Tensor twice = a * 2;
        return std::pair(twice, twice);
      });
}

TEST_F(ReplacePattern, DoesNotReachAcrossAModuleThatHasHooks) {
  Custom root([](Custom& self, const Tensor& a) {
    const Tensor before = exp(self.buffer("s"));
    const Tensor other = self.run("c", a);
    const Tensor both = sin(before) + other;
    return both + self.run("writer", a);
  });
  root.add_buffer("s", ones({4}));
  root.add_module("c", module_of(gated));
  root.add_module("writer", nn::BatchNorm1d(4));
  const Unary pattern = [](const Tensor& a) { return sin(exp(a)); };
  GraphModule tree = unflatten(export_program(root, x));
  HookHandle hook = tree.child("c").register_forward_pre_hook(
      [&](nn::AnyModule&, const ValueTree&) { tree.buffer("s").zero_(); });
  EXPECT_EQ(replace_pattern(tree, pattern, pattern), 0);
  EXPECT_THAT(Tensor(tree(x)), IsClose(root(x)));
  hook.remove();
  EXPECT_EQ(replace_pattern(tree, pattern, pattern), 1);
}

TEST_F(ReplacePattern, MatchesNormalizationInATraceOfAModule) {
  nn::Sequential model{nn::BatchNorm1d(4)};
  model.eval();
  Graph graph = traced([&](const Tensor& a) -> Tensor { return model(a); }).clone();
  using T = const Tensor&;
  const auto norm = [](T a, T w, T b, T mean, T var, double eps) {
    return batch_norm(a, w, b, mean, var, false, 0.1, eps);
  };
  EXPECT_EQ(replace_pattern(graph, norm, [](T a, T, T, T, T, double) { return marked(a); }), 1);
  EXPECT_THAT(run_one(graph, x), IsClose(marked(x)));
}

TEST_F(ReplacePattern, PassesCapturedTensorsIntoSubgraphs) {
  const Tensor known = linspace(1, 2, 4).requires_grad_();
  const Tensor fresh = linspace(1, 2, 6).slice(0, 2, 6).detach().requires_grad_();
  const Unary pattern = [&](const Tensor& a) { return sin(a * known); };
  const Unary replacement = [&](const Tensor& a) { return cos(a + known) * fresh; };
  const auto f = [](const Tensor& a, const Unary& g) {
    const Tensor rows = map(
        [&](const Tensor& row) {
          return cond(row.sum() > 0, [&] { return g(row); }, [&] { return row * a.sym_size(0); });
        },
        a);
    return while_loop([](const Tensor& i, const Tensor&) { return i < 2; },
                      [&](const Tensor& i, const Tensor& h) { return std::pair(i + 1, g(h)); },
                      std::pair(tensor(0), rows))
        .second;
  };
  Custom model = module_of([&](const Tensor& a) { return f(a, pattern); });
  Graph graph = traced([&](const Tensor& a) { return f(a, pattern); }, true);
  EXPECT_EQ(replace_pattern(graph, pattern, replacement), 2);
  const Tensor longer = randn({5, 4});
  const std::vector<Tensor> expected = gradients(f(longer, replacement).sum(), {known, fresh});
  const std::vector<Tensor> given = gradients(run_one(graph, longer).sum(), {known, fresh});
  EXPECT_THAT(given[0], IsClose(expected[0]));
  EXPECT_THAT(given[1], IsClose(expected[1]));

  ExportedProgram program = export_program(model, x);
  const Unary scaled = [&](const Tensor& a) { return a * fresh; };
  EXPECT_EQ(replace_pattern(program, [](const Tensor& a) { return sin(a); }, scaled), 2);
  EXPECT_THAT(Tensor(unflatten(through_file(program))(x)),
              IsClose(f(x, [&](const Tensor& a) { return scaled(a * known); })));
}

TEST_F(ReplacePattern, RefusesAFunctionThatItsOperatorWould) {
  const Binary sum = [](const Tensor& a, const Tensor& b) { return a + b; };
  Graph graph = traced([&](const Tensor& a) { return associative_scan(sum, a); });
  const Binary noisy = [](const Tensor& a, const Tensor& b) { return a + rand_like(b); };
  EXPECT_THAT([&] { replace_pattern(graph, sum, noisy); }, Fails<GraphError>("random"));
  EXPECT_THAT(run_one(graph, x), IsClose(cumsum(x, 0)));
}

TEST_F(ReplacePattern, ListsNoModuleThatTheReplacementCalls) {
  nn::Sequential stranger{nn::Tanh()};
  Custom model = module_of(gated);
  ExportedProgram program = export_program(model, x);
  replace_pattern(program, gated, [&](const Tensor& a) {
    return map([&](const Tensor& row) -> Tensor { return stranger(row); }, a);
  });
  const Graph& body = subgraphs_of(*program.graph.calls_of("higher_order::map")[0])[0]->graph();
  EXPECT_THAT(body.calls_of("aten::tanh")[0]->modules, ::testing::IsEmpty());
}

TEST_F(ReplacePattern, MatchesAtASizeThatAFileGivesNoRangeFor) {
  const auto f = [](const Tensor& a, const Unary& gate) {
    const auto [all, count] = cond(
        a.sum() > 0, [&] { return std::pair(a * 2, SymInt(1)); },
        [&] { return std::pair(a * 3, SymInt(2)); });
    return gate(narrow(all, 1, 0, count)).sum(1);
  };
  Custom model = module_of([&](const Tensor& a) { return f(a, gated); });
  ExportedProgram program = through_file(export_program(model, x));
  EXPECT_EQ(mark_gates(program), 1);
  EXPECT_THAT(Tensor(program(-x)), IsClose(f(-x, marked)));
}

TEST_F(ReplacePattern, KeepsWhatAutocastDoes) {
  const auto expect_same = [&](const Unary& f, const auto& pattern) {
    Graph graph = traced(f);
    EXPECT_EQ(replace_pattern(graph, pattern, pattern), 1);
    Autocast autocast;
    const ModeScope scope(autocast);
    EXPECT_THAT(run_one(graph, x), IsClose(f(x))) << to_string(graph);
  };
  expect_same([](const Tensor& a) { return gated(mm(a, a.t())).to(DType::float32) + 1; }, gated);
  expect_same([](const Tensor& a) { return softmax(mm(a, a.t()), 1, DType::float32); },
              [](const Tensor& a) { return mm(a, a.t()); });
  expect_same([](const Tensor& a) { return einsum("ab,ab->ab", {a, a}); },
              [](const Tensor& a, const Tensor& b) { return a * b; });
}

TEST_F(ReplacePattern, DropsThePlansOfTheOldGraph) {
  Custom model = module_of(gated);
  ExportedProgram program = export_program(model, x);
  use_plans(program);
  const NoGradScope no_grad;
  EXPECT_THAT(Tensor(program(x)), IsClose(gated(x)));
  EXPECT_EQ(mark_gates(program), 1);
  EXPECT_THAT(Tensor(program(x)), IsClose(marked(x)));
}

}  // namespace
}  // namespace strata::models
