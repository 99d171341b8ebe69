#include <gmock/gmock.h>
#include <rapidcheck/gtest.h>
#include <strata/runtime.h>

#include "support.h"

// Random programs of views, writes and pure calls must mean the same in every mode.
namespace strata {
namespace {

using Tensors = std::vector<Tensor>;
using TwoInputFunction = std::function<Tensors(const Tensor&, const Tensor&)>;

/// `a` and `b` are earlier tensors, and `i` and `j` small numbers. It may throw where they do not
/// fit.
struct Move {
  const char* name;
  Tensor (*apply)(const Tensor& a, const Tensor& b, int i, int j);
};

#define MOVE(expression)                                                                     \
  Move {                                                                                     \
    #expression, []([[maybe_unused]] const Tensor& a, [[maybe_unused]] const Tensor& b,      \
                    [[maybe_unused]] int i, [[maybe_unused]] int j) { return (expression); } \
  }

Tensor add_without_grad(const Tensor& a) {
  const NoGradScope no_grad;
  return a.add_(0.5);
}

constexpr std::array moves = {
    MOVE(a.transpose(0, -1)),
    MOVE(a.select(i % 2, j - 1)),
    MOVE(a.slice(i % 2, j - 1, {}, 1 + (i / 2))),
    MOVE(a.unsqueeze(i % 2)),
    MOVE(a.unsqueeze(0).expand({2, -1})),
    MOVE(a.reshape({-1})),
    MOVE(a.split(2, i % 2).back()),
    MOVE(as_strided(a.view({-1}).narrow(0, 0, 3), {2}, {2 * a.view({-1}).sym_stride(0)})),
    MOVE(a.detach()),
    MOVE(a.add_(i + 1)),
    MOVE(a.mul_(b)),
    MOVE(a.copy_(b)),
    MOVE(a.sub_(b.sum())),
    MOVE(tanh_(a)),
    MOVE(a.zero_()),
    MOVE(mul_out(a, b, b)),
    MOVE(add_without_grad(a)),
    MOVE(transpose_(a, 0, -1)),
    MOVE(a + b),
    MOVE(sin(a)),
    MOVE(a.clone()),
    MOVE(a.sum(i % 2)),
    MOVE(cat({a, b})),
    MOVE(ones_like(a)),
};

struct Step {
  size_t move;
  size_t a;
  size_t b;
  int i;
  int j;
};

struct Program {
  /// Gives every tensor that the program has made or been given.
  Tensors operator()(const Tensor& x, const Tensor& y) const {
    Tensors all = {x, y};
    for (const Step& step : steps) {
      all.push_back(moves[step.move].apply(all[step.a], all[step.b], step.i, step.j));
    }
    return all;
  }

  [[nodiscard]] std::string text() const {
    std::string lines = fmt::format("inputs of kind {}\n", inputs);
    for (size_t n = 2; const Step& step : steps) {
      lines += fmt::format("t{} = {} with a = t{}, b = t{}, i = {}, j = {}\n", n++,
                           moves[step.move].name, step.a, step.b, step.i, step.j);
    }
    return lines;
  }

  int inputs = 0;
  std::vector<Step> steps;
};

/// Two inputs cut from one block in one of several ways, some of which overlap.
struct Inputs {
  Inputs(int kind, int64_t n)
      : Inputs(kind, sin(arange(2 * n * n, DType::float64)).view({2, n, n}).requires_grad_()) {}

  Inputs(int kind, Tensor source) : leaf(std::move(source)), block(leaf * 1) {
    const Tensor first = block[0];
    const std::array<std::array<Tensor, 2>, 6> kinds = {{{first.clone(), block[1].clone()},
                                                         {first, block[1].clone().t()},
                                                         {block.select(2, 1).t(), first[0].clone()},
                                                         {first, first},
                                                         {first.slice(0, 1), first.t()},
                                                         {first.select(1, 0), block[1].detach()}}};
    x = kinds.at(kind)[0];
    y = kinds.at(kind)[1];
  }

  Tensor leaf;
  Tensor block;
  Tensor x;
  Tensor y;
};

struct Outcome {
  /// The results, then the inputs and their block as the program left them.
  Tensors tensors;
  /// Undefined if the program overwrote something that its gradient needs.
  Tensor gradient;
};

Outcome run(const TwoInputFunction& f, const Inputs& inputs) {
  Outcome outcome{f(inputs.x, inputs.y), {}};
  outcome.tensors.insert(outcome.tensors.end(), {inputs.x, inputs.y, inputs.block});
  Tensor loss = inputs.leaf.sum();
  for (const Tensor& each : outcome.tensors) {
    loss = loss + (each * each).sum();
  }
  try {
    outcome.gradient = gradients(loss, {inputs.leaf})[0];
  } catch (const AutogradError&) {
    outcome.gradient = Tensor();
  }
  return outcome;
}

bool runs(const Program& program, int64_t n) {
  try {
    const Inputs inputs(program.inputs, n);
    (void)program(inputs.x, inputs.y);
    return true;
  } catch (const Error&) {
    return false;
  }
}

/// Draws steps, and keeps those that eager execution accepts.
Program draw_program() {
  Program program{.inputs = *rc::gen::resize(100, rc::gen::inRange(0, 6)), .steps = {}};
  const auto numbers =
      *rc::gen::resize(14, rc::gen::container<std::vector<std::array<uint16_t, 5>>>(rc::gen::resize(
                               100, rc::gen::arbitrary<std::array<uint16_t, 5>>())));
  for (const auto& [move, a, b, i, j] : numbers) {
    const size_t count = program.steps.size() + 2;
    program.steps.push_back({move % moves.size(), a % count, b % count, i % 4, j % 3});
    if (!runs(program, 3)) {
      program.steps.pop_back();
    }
  }
  RC_LOG() << program.text();
  return program;
}

void assert_same(const Outcome& actual, const Outcome& expected) {
  for (size_t i = 0; i < expected.tensors.size(); ++i) {
    if (const auto difference = describe_difference(actual.tensors[i], expected.tensors[i])) {
      RC_FAIL(fmt::format("t{}: {}", i, *difference));
    }
  }
  if (expected.gradient.defined()) {
    if (const auto difference = describe_difference(actual.gradient, expected.gradient)) {
      RC_FAIL("the gradient: " + *difference);
    }
  }
}

void assert_agrees_with_eager(const Program& program, const TwoInputFunction& f, int64_t n = 3) {
  assert_same(run(f, Inputs(program.inputs, n)), run(program, Inputs(program.inputs, n)));
}

auto traced(const TraceOptions& options, const TwoInputFunction& f, const Program& program) {
  const Inputs examples(program.inputs, 3);
  // A graph refuses one tensor for two inputs if it changes the geometry of either.
  RC_PRE(!examples.x.is_same(examples.y) || program.text().find("transpose_") == std::string::npos);
  auto graph = trace(options, f, examples.x, examples.y);
  eliminate_common_subexpressions(graph);
  eliminate_dead_code(graph);
  return graph;
}

RC_GTEST_PROP(RandomProgram, IsTheSameFunctionalized, ()) {
  const Program program = draw_program();
  assert_agrees_with_eager(program, functionalize(program));
  assert_agrees_with_eager(program, functionalize(program, {.remove_views = true}));
}

RC_GTEST_PROP(RandomProgram, IsTheSameTraced, ()) {
  const Program program = draw_program();
  assert_agrees_with_eager(program, traced({}, program, program));
  assert_agrees_with_eager(program, traced({}, functionalize(program), program));
}

RC_GTEST_PROP(RandomProgram, IsTheSamePlanned, ()) {
  const Program program = draw_program();
  const CleanStateScope clean;
  const NoGradScope no_grad;
  auto graph = traced({}, program, program);
  use_plans(graph, {.weights = *rc::gen::container<std::vector<size_t>>(
                        1, rc::gen::element<size_t>(0, 1))});
  const Inputs given(program.inputs, 3);
  const Inputs twins(program.inputs, 3);
  // The second run finds the inputs as the first left them, which may be in another geometry.
  const int turns = program.text().find("transpose_") == std::string::npos ? 2 : 1;
  for (int n = 0; n < turns; ++n) {
    Outcome actual{graph(given.x, given.y), {}};
    Outcome expected{program(twins.x, twins.y), {}};
    actual.tensors.push_back(given.block);
    expected.tensors.push_back(twins.block);
    assert_same(actual, expected);
  }
  RC_LOG() << plan_report(graph).why_interpreted;
  RC_ASSERT(plan_report(graph).planned_runs == turns);
}

RC_GTEST_PROP(RandomProgram, IsTheSameCompiledAtAnySize, ()) {
  const Program program = draw_program();
  const CleanStateScope clean;
  const TwoInputFunction compiled = compile(program);
  // On copies, so that writes and shared memory are the plan's own business.
  const TwoInputFunction inner = [&](const Tensor& x, const Tensor& y) {
    Tensors all = program(x.clone(), y.clone());
    return Tensors(all.begin() + std::ssize(all) / 2, all.end());
  };
  const TwoInputFunction compiled_inner = compile(inner);
  for (const int64_t n : {3, 4, 2, 5}) {
    if (runs(program, n)) {
      assert_agrees_with_eager(program, compiled, n);
      if (program.inputs < 2) {
        assert_same(run(compiled_inner, Inputs(program.inputs, n)),
                    run(inner, Inputs(program.inputs, n)));
      }
    }
  }
}

RC_GTEST_PROP(RandomProgram, TracedWithSymbolsIsTheSameAtAnySizeThatItAdmits, ()) {
  const Program program = draw_program();
  for (const TwoInputFunction& f :
       {TwoInputFunction(program), TwoInputFunction(functionalize(program))}) {
    const TwoInputFunction graph = traced({.symbolic = true}, f, program);
    assert_agrees_with_eager(program, graph);
    for (const int64_t n : {2, 5}) {
      if (!runs(program, n)) {
        RC_ASSERT_THROWS_AS(run(graph, Inputs(program.inputs, n)), Error);
        continue;
      }
      try {
        assert_agrees_with_eager(program, graph, n);
      } catch (const GuardError&) {
        RC_TAG("guarded");
      }
    }
  }
}

RC_GTEST_PROP(RandomProgram, HasTheSameMetadataOnFakes, ()) {
  const Program program = draw_program();
  const Outcome real = run(program, Inputs(program.inputs, 3));
  FakeMode mode;
  const ModeScope scope(mode);
  const Outcome fake = run(program, Inputs(program.inputs, 3));
  RC_ASSERT(fake.gradient.defined() == real.gradient.defined());
  for (size_t i = 0; i < real.tensors.size(); ++i) {
    RC_ASSERT(to_string(fake.tensors[i].spec()) == to_string(real.tensors[i].spec()));
    RC_ASSERT(fake.tensors[i].requires_grad() == real.tensors[i].requires_grad());
    for (size_t j = 0; j < i; ++j) {
      RC_ASSERT(fake.tensors[i].shares_storage(fake.tensors[j]) ==
                real.tensors[i].shares_storage(real.tensors[j]));
    }
  }
}

using Unary = std::function<Tensor(const Tensor&)>;

Tensor weights_like(const Tensor& x) {
  return cos(arange(x.numel(), DType::float64)).view(x.sym_sizes());
}

/// A transform as a map from functions to functions, with what it should equal.
struct Transform {
  const char* name;
  Unary (*actual)(const Unary& f);
  Unary (*reference)(const Unary& f);
  bool differentiates = false;
};

/// The slope of `f` at `x` along `direction`, by a five-point stencil. Its step is long enough to
/// be nested.
Tensor slope_along(const Unary& f, const Tensor& x, const Tensor& direction) {
  constexpr double h = 2e-3;
  const auto across = [&](double step) {
    return f(x + step * direction) - f(x - step * direction);
  };
  return (8 * across(h) - across(2 * h)) / (12 * h);
}

Tensor two_examples(const Tensor& x) { return stack({x, x * 0.5}, 1); }

Tensor looped(const Unary& f, const Tensor& x) { return stack({f(x * 1), f(x * 0.5)}); }

constexpr std::array transforms = {
    // A program may write batched values into a tensor that it made, so it is functionalized.
    Transform{
        "vmap",
        [](const Unary& f) -> Unary {
          return [f](const Tensor& x) {
            return vmap(functionalize(f), {.in_dims = 1})(two_examples(x));
          };
        },
        [](const Unary& f) -> Unary { return [f](const Tensor& x) { return looped(f, x); }; }},
    Transform{"jvp",
              [](const Unary& f) -> Unary {
                return [f](const Tensor& x) { return jvp(f, x, weights_like(x)).second; };
              },
              [](const Unary& f) -> Unary {
                return [f](const Tensor& x) { return slope_along(f, x, weights_like(x)); };
              },
              true},
    Transform{"grad",
              [](const Unary& f) -> Unary {
                return [f](const Tensor& x) {
                  return (grad([&](const Tensor& v) { return sin(f(v)).sum(); })(x) *
                          weights_like(x))
                      .sum();
                };
              },
              [](const Unary& f) -> Unary {
                return [f](const Tensor& x) {
                  return slope_along([&](const Tensor& v) { return sin(f(v)).sum(); }, x,
                                     weights_like(x));
                };
              },
              true},
    Transform{"functionalize", [](const Unary& f) -> Unary { return functionalize(f); },
              [](const Unary& f) { return f; }},
};

RC_GTEST_PROP(RandomProgram, UnderUpToThreeTransformsMatchesLoopsAndFiniteDifferences, ()) {
  const Program program = draw_program();
  Unary actual = [&](const Tensor& x) {
    const Inputs inputs(program.inputs, x);
    Tensor total = inputs.block.mean();
    for (const Tensor& each : program(inputs.x, inputs.y)) {
      total = total + (each * weights_like(each)).sum();
    }
    return stack({tanh(total / 64), inputs.block.mean() / 8});
  };
  Unary reference = actual;
  // Finite differences cannot see where a program stops gradients on purpose.
  const std::string text = program.text();
  const bool stops_gradients = program.inputs == 5 || text.find("detach") != std::string::npos ||
                               text.find("without_grad") != std::string::npos;
  for (int depth = *rc::gen::resize(100, rc::gen::inRange(1, 4)); depth > 0; --depth) {
    const Transform& drawn = transforms.at(*rc::gen::resize(100, rc::gen::inRange<size_t>(0, 4)));
    const Transform& transform = drawn.differentiates && stops_gradients ? transforms[0] : drawn;
    RC_LOG() << "under " << transform.name << '\n';
    actual = transform.actual(actual);
    reference = transform.reference(reference);
  }
  const Tensor x = Inputs(0, 3).leaf.detach() / 2;
  if (const auto difference = describe_difference(actual(x), reference(x), Tolerance{1e-3, 1e-5})) {
    RC_FAIL(*difference);
  }
}

}  // namespace
}  // namespace strata
