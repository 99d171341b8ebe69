#include <random>

#include "export/models.h"

// Random trees of modules that write, assign and view their buffers and arguments, held to eager.
namespace strata::models {
namespace {

/// The same seed gives the same module. It describes itself in `text`.
Custom random_module(uint32_t seed, int depth, std::string& text) {
  struct Step {
    uint32_t kind;
    uint32_t operand;
  };
  std::mt19937 random(seed);
  const uint32_t kinds = depth > 0 ? 12 : 8;
  std::vector<Step> steps(2 + random() % 4);
  for (Step& step : steps) {
    step = {static_cast<uint32_t>(random() % kinds), static_cast<uint32_t>(random() % 3)};
    text += fmt::format("{}:{} ", step.kind, step.operand);
  }
  Custom module([steps](Custom& self, const Tensor& x) {
    std::vector<Tensor> values{x};
    for (const auto [kind, operand] : steps) {
      const Tensor v = values[values.size() - 1 - operand % values.size()];
      Tensor& buffer = self.buffer("a");
      switch (kind) {
        case 0: values.push_back(sin(v + buffer)); break;
        case 1: buffer.add_(v); break;
        case 2: buffer = cos(v) + buffer; break;
        case 3: buffer = v; break;
        case 4: values.push_back(buffer); break;
        case 5: v.mul_(0.5); break;
        case 6: v[0].add_(1); break;
        case 7: values.push_back(v.view({2})); break;
        case 8: values.push_back(self.buffer("c.a") * v); break;
        default: values.push_back(self.run("c", v)); break;
      }
    }
    return steps[0].operand == 0 ? values.back() : values.back() + values[values.size() / 2];
  });
  module.add_buffer("a", tensor({0.25F * static_cast<float>(depth), 2.0F}));
  if (depth > 0) {
    text += "| ";
    module.add_module("c", random_module(random(), depth - 1, text));
  }
  return module;
}

/// Whether `model` gives, and does to its argument, what `eager` does over three calls.
template <class Model>
void expect_same_calls(Model& model, nn::AnyModule& eager) {
  for (const float first : {1.0F, -2.0F, 0.5F}) {
    const Tensor x = tensor({first, 3.0F});
    const Tensor own = x.clone();
    EXPECT_THAT(Tensor(model(x)), IsClose(Tensor(eager(own))));
    EXPECT_THAT(x, IsClose(own));
  }
}

TEST(RandomModule, GivesEagersResultsOrIsRefused) {
  const std::vector<std::vector<std::string>> choices = {{}, {"c"}, {"c", "c.c"}};
  constexpr uint32_t seeds = 240;
  // Each needs a buffer that is left in memory which something else writes to.
  uint32_t refusals = 0;
  const auto unless_refused = [&](const char* words, const std::function<void()>& attempt) {
    try {
      attempt();
      return true;
    } catch (const Error& error) {
      EXPECT_THAT(error.what(), ::testing::HasSubstr(words));
      ++refusals;
      return false;
    }
  };
  for (uint32_t seed = 0; seed < seeds; ++seed) {
    std::string text;
    const auto make = [&] { return random_module(seed, 2, text = ""); };
    Custom eager = make();
    const ExportOptions options{.preserved = choices[seed % 3], .functional = seed % 4 != 0};
    SCOPED_TRACE(fmt::format("seed {}: {}", seed, text));
    ExportedProgram program;
    if (!unless_refused("same memory",
                        [&] { program = export_program(eager, options, ones({2})); })) {
      continue;
    }
    GraphModule tree = unflatten(program);
    expect_same_calls(tree, eager);
    for (const auto& [path, buffer] : eager.named_buffers()) {
      EXPECT_THAT(tree.buffer(path), IsClose(buffer)) << path;
    }
    if (!program.modules[1].calls.empty()) {
      unless_refused("only its parent can call it",
                     [&] { expect_same_calls(unflatten(program).child("c"), make().child("c")); });
      unless_refused("cannot be replaced", [&] {
        GraphModule swapped = unflatten(program);
        swapped.replace("c", make().child("c"));
        Custom whole = make();
        expect_same_calls(swapped, whole);
      });
    }
    Custom fresh = make();
    expect_same_calls(program, fresh);
  }
  EXPECT_LT(refusals, seeds / 5);
}

}  // namespace
}  // namespace strata::models
