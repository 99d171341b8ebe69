#include <gmock/gmock.h>
#include <strata/strata.h>

#include <atomic>
#include <future>
#include <latch>
#include <set>
#include <thread>
#include <vector>

#include "small_model.h"
#include "support.h"

namespace strata {
namespace {

constexpr int threads = 8;
constexpr int rounds = 12;

using Unary = TypedOp<Tensor(const Tensor&)>;

Unary define_triple(Library& lib) {
  // Memory that dies with the kernel, so that a sanitizer sees a call that outlives it.
  const std::vector<double> factor = {3};
  return lib.define<Tensor(const Tensor&)>("triple(Tensor x) -> Tensor")
      .shape(same_as_input)
      .batch(batch_pointwise)
      .vjp([factor](const Tensor& grad) { return grad * factor[0]; })
      .kernel(Key::cpu, [factor](const Tensor& x) { return x * factor[0]; });
}

/// While each test runs, a further thread keeps defining and removing `flicker::triple`, and keeps
/// overriding the kernel of `relu`, which all of the tests call.
class EightThreads : public ::testing::Test {
 protected:
  /// Calls `work(thread)` `rounds` times on each thread.
  static void run(const std::function<void(int)>& work) {
    std::latch start(threads);
    std::vector<std::future<void>> results;
    results.reserve(threads);
    for (int thread = 0; thread < threads; ++thread) {
      results.push_back(std::async(std::launch::async, [&, thread] {
        start.arrive_and_wait();
        for (int round = 0; round < rounds; ++round) {
          work(thread);
        }
      }));
    }
    for (std::future<void>& result : results) {
      result.get();
    }
  }

  const Unary triple = [] {
    Library lib("flicker");
    return define_triple(lib);
  }();

 private:
  std::jthread registrar_{[](const std::stop_token& stop) {
    while (!stop.stop_requested()) {
      Library lib("flicker");
      define_triple(lib);
      lib.extend("aten::relu").kernel(Key::cpu, [floor = std::vector{0.0}](const Tensor& x) {
        return clamp_min(x, floor[0]);
      });
      std::this_thread::sleep_for(std::chrono::microseconds(200));
    }
  }};
};

TEST_F(EightThreads, RunInferenceOnOneModelInEachOfItsForms) {
  SmallModel model;
  model.eval();
  const Tensor images = randn({9, 3, 8, 8});
  const Tensor expected = model(images).detach();
  const ExportOptions options{.dynamic = {{images, 0, "batch"}}};
  ExportedProgram interpreted = export_program(model, options, images);
  ExportedProgram planned = export_program(model, options, images);
  use_plans(planned, {.max_plans = 2});  // Fewer than the sizes, so plans die while others run.
  GraphModule unflattened = unflatten(interpreted);
  run([&](int thread) {
    const int64_t count = 2 + (thread % 3);
    const Tensor batch = images.narrow(0, 0, count);
    const auto is_right = IsClose(expected.narrow(0, 0, count), Tolerance{1e-4, 1e-4});
    EXPECT_THAT(model(batch), is_right);
    const NoGradScope no_grad;
    EXPECT_THAT(Tensor(interpreted(batch)), is_right);
    EXPECT_THAT(Tensor(planned(batch)), is_right);
    EXPECT_THAT(Tensor(unflattened(batch)), is_right);
  });
}

TEST_F(EightThreads, RunBackwardIntoOneLeaf) {
  const Tensor leaf = ones({300, 300}).requires_grad_();  // Large enough for parallel loops.
  const Tensor shared = leaf * leaf;
  run([&](int thread) {
    HookHandle hook = leaf.register_hook([](const Tensor& grad) { return grad; });
    (relu(leaf.t()) * thread).sum().backward();
    shared.sum().backward({}, {.retain_graph = true});
    EXPECT_GE(leaf.grad()[0][0].item<int64_t>(), 2);
    hook.remove();
  });
  constexpr int64_t each_round = (threads * (threads - 1) / 2) + (threads * 2);
  EXPECT_THAT(leaf.grad(), IsClose(full({300, 300}, 1.0 * rounds * each_round), Tolerance{0, 0}));
}

TEST_F(EightThreads, TrainOneModelByAccumulatingGradients) {
  SmallModel model;
  model.eval();
  const Tensor images = randn({2, 3, 8, 8});
  const Tensor one = gradients(model(images).sum(), {model.conv.weight})[0];
  run([&](int /*thread*/) { model(images).sum().backward(); });
  EXPECT_THAT(model.conv.weight.grad() / (threads * rounds), IsClose(one, Tolerance{1e-4, 1e-5}));
}

TEST_F(EightThreads, CannotAllFreeOneGraph) {
  const Tensor leaf = ones({1000}).requires_grad_();
  const Tensor loss = (leaf * leaf).sum();
  std::atomic<int> refused = 0;
  run([&](int /*thread*/) {
    try {
      loss.backward();
    } catch (const AutogradError&) {
      ++refused;
    }
  });
  EXPECT_EQ(refused, (threads * rounds) - 1);
  EXPECT_THAT(leaf.grad(), IsClose(full({1000}, 2.0)));
}

TEST_F(EightThreads, TraceUnderDifferentModes) {
  const Tensor weight = linspace(-1, 1, 16).view({4, 4}).requires_grad_();
  const Tensor xs = linspace(-2, 2, 12).view({3, 4});
  const auto f = [&](const Tensor& x) { return relu(matmul(x, weight)) * 2; };
  const Tensor expected = f(xs).detach();
  Profiler profiler;
  run([&](int thread) {
    SchemaCheckMode checker;
    CallNames names(Key::user);
    const std::array<Mode*, 3> modes = {&checker, &names, &profiler};
    const ModeScope scope(*modes.at(thread % modes.size()));
    const std::array<std::function<Tensor(const Tensor&)>, 4> forms = {
        f, functionalize(f), vmap(f), [&](const Tensor& x) { return map(f, x); }};
    const auto graph = trace({.symbolic = thread >= 4}, forms.at(thread % forms.size()), xs);
    EXPECT_THAT(graph(xs), IsClose(expected));
    EXPECT_EQ(names.names.empty(), thread % modes.size() != 1);
  });
  EXPECT_FALSE(profiler.rows().empty());
}

TEST_F(EightThreads, CallAnOperatorThatComesAndGoes) {
  const Tensor x = tensor({1.0, 2.0});
  const std::array<std::function<Tensor()>, 5> calls = {
      [&] { return triple(x); },
      [&] { return get_op("flicker::triple").call({x})[0].as<Tensor>(); },
      [&] { return vmap([&](const Tensor& v) { return triple(v); })(x); },
      [&] { return trace([&](const Tensor& v) { return triple(v); }, x)(x); },
      [&] {
        const Tensor leaf = x.clone().requires_grad_();
        return gradients(triple(leaf), {leaf}, x)[0];
      }};
  run([&](int /*thread*/) {
    for (const auto& call : calls) {
      // Each call either works or finds the operator gone or half defined, and then tries again.
      for (Tensor result; !result.defined();) {
        try {
          result = call();
          EXPECT_THAT(result, HasValues({3, 6}));
        } catch (const Error& error) {
          EXPECT_THAT(error.what(), ::testing::HasSubstr("flicker::triple"));
        }
      }
    }
  });
}

TEST_F(EightThreads, DrawDifferentNumbersFromOneGenerator) {
  std::vector<std::set<double>> draws(threads);
  run([&](int thread) { draws[thread].insert(rand({}, {DType::float64}).item<double>()); });
  for (int thread = 1; thread < threads; ++thread) {
    draws[0].merge(draws[thread]);
  }
  EXPECT_EQ(draws[0].size(), threads * rounds);
}

TEST_F(EightThreads, CallOperatorsWhileTheyExit) {
  struct Farewell {
    Farewell() = default;
    Farewell(const Farewell&) = delete;
    Farewell& operator=(const Farewell&) = delete;
    ~Farewell() { *total += relu(ones({2})).sum().item<int>(); }
    std::atomic<int>* total = nullptr;
  };
  std::atomic<int> total = 0;
  {
    std::vector<std::jthread> all;
    all.reserve(threads);
    for (int thread = 0; thread < threads; ++thread) {
      all.emplace_back([&] {
        thread_local Farewell farewell;  // Made before Strata's own state, so destroyed after it.
        farewell.total = &total;
        total += ones({}).item<int>();
      });
    }
  }
  EXPECT_EQ(total, 3 * threads);
}

}  // namespace
}  // namespace strata
