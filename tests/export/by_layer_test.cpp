#include <strata/export.h>
#include <strata/nn.h>
#include <strata/runtime.h>

#include "support.h"

// Hooks and reports that go by layer, in eager calls, programs and unflattened modules alike.
namespace strata {
namespace {

using nn::AnyModule;
using ::testing::Each;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;
using ::testing::ThrowsMessage;

struct LayeredBlock : nn::Module<LayeredBlock> {
  nn::Linear& fc = add_module("fc", nn::Linear(2, 2));
  nn::Tanh& act = add_module("act", nn::Tanh());

  [[nodiscard]] Tensor forward(const Tensor& x) const {
    return act(fc(x)).view({-1}).view({-1, 2});
  }
};

struct Layered : nn::Module<Layered> {
  nn::ModuleList<LayeredBlock>& blocks =
      add_module("blocks", nn::ModuleList<LayeredBlock>(2, [] { return LayeredBlock(); }));
  nn::Identity& idle = add_module("idle", nn::Identity());
  nn::Sigmoid& gate = add_module("gate", nn::Sigmoid());

  [[nodiscard]] Tensor forward(const Tensor& x) const {
    const Tensor y = blocks[1](blocks[1](blocks[0](idle(x))));
    return map([&](const Tensor& row) { return gate(row); }, y);
  }
};

/// Notes where each call is made whose operator has `word` in its name.
struct LayerSpy final : Mode {
  explicit LayerSpy(std::string own) : word(std::move(own)) {}

  Values handle(const Op& op, Arguments args) override {
    if (op.name().find(word) != std::string::npos) {
      const ModuleStack& modules = current_modules();
      seen.push_back(modules.empty()
                         ? "none"
                         : fmt::format("{}@{}", modules.back().path, modules.back().call));
    }
    return op.call(args);
  }

  std::string word;
  std::vector<std::string> seen;
};

std::vector<std::string> layers_of(const std::string& word, const std::function<void()>& run) {
  LayerSpy spy(word);
  const ModeScope scope(spy);
  run();
  return spy.seen;
}

TEST(CurrentModules, AreTheSameInEagerCallsGraphsProgramsAndUnflattenedModules) {
  Layered model;
  const Tensor x = ones({1, 2});
  ExportedProgram program = export_program(model, x);
  GraphModule unflattened = unflatten(program);
  const auto graph = trace([&](const Tensor& input) { return model(input); }, x);
  const std::vector<std::function<Tensor()>> ways{
      [&] { return model(x); }, [&] { return graph(x); }, [&] { return program(x); },
      [&] { return unflattened(x); }};
  for (const auto& way : ways) {
    EXPECT_THAT(layers_of("tanh", way),
                ElementsAre("blocks.0.act@0", "blocks.1.act@0", "blocks.1.act@1"));
    EXPECT_THAT(layers_of("sigmoid", way), ElementsAre("gate@0"));
    const auto backward = [loss = sum(way())] { loss.backward({}, {.retain_graph = true}); };
    EXPECT_THAT(layers_of("tanh", backward),
                ElementsAre("blocks.1.act@1", "blocks.1.act@0", "blocks.0.act@0"));
    EXPECT_THAT(layers_of("sigmoid_backward", backward), ElementsAre("gate@0"));
  }
  EXPECT_THAT(current_modules(), IsEmpty());
}

TEST(CurrentModules, StartFromTheOutermostCallAndOutliveTheModules) {
  const Tensor x = ones({1, 2});
  auto model = std::make_unique<Layered>();
  EXPECT_THAT(layers_of("tanh", [&] { (void)model->blocks[1](x); }), ElementsAre("act@0"));
  const auto loss = [&](const Tensor& input) { return sum(model->blocks[0](input)); };
  EXPECT_THAT(layers_of("tanh", [&] { (void)grad(loss)(x); }), ElementsAre("act@0", "act@0"));

  nn::Sequential outer(std::pair("inner", unflatten(export_program(*model, x))));
  EXPECT_THAT(layers_of("sigmoid", [&] { (void)outer(x); }), ElementsAre("inner.gate@0"));
  outer.replace("inner", nn::Lambda([&](const Tensor& input) { return (*model)(input); }));
  EXPECT_THAT(layers_of("tanh", [&] { (void)outer(x); }), Each("inner@0"));

  const Tensor kept = loss(x);
  model.reset();
  EXPECT_THAT(layers_of("tanh", [&] { kept.backward(); }), ElementsAre("act@0"));
}

TEST(CurrentModules, AreNotRecordedFromAroundATrace) {
  nn::Lambda tracing([](const Tensor& x) {
    const auto graph = trace([](const Tensor& input) { return sin(input); }, x);
    EXPECT_THAT(graph.nodes()[1]->modules, IsEmpty());
    return graph(x);
  });
  (void)tracing(ones({1}));
}

TEST(CurrentModules, OfARecomputedCallAreThoseThatItWasMadeIn) {
  const Layered model;
  const Tensor loss = sum(checkpoint(model, ones({1, 2})));
  EXPECT_THAT(layers_of("addmm", [&] { loss.backward(); }),
              ElementsAre("blocks.0.fc@0", "blocks.1.fc@0", "blocks.1.fc@1"));
}

TEST(ReportsByLayer, NanFinderNamesTheLayer) {
  nn::Sequential model(nn::ReLU(),
                       std::pair("root", nn::Lambda([](const Tensor& x) { return sqrt(x); })));
  const Tensor y = model(zeros({1}).requires_grad_());
  NanFinder finder({.infinities = true});
  const ModeScope scope(finder);
  EXPECT_THAT([&] { y.backward(); }, ThrowsMessage<NonFiniteError>(HasSubstr(
                                         "in the backward pass of 'root' (strata::nn::Lambda)")));
  model.replace("0", nn::Identity());
  EXPECT_THAT([&] { (void)model(-ones({1})); },
              ThrowsMessage<NonFiniteError>(HasSubstr(", in 'root' (")));
}

TEST(ReportsByLayer, ProfilerAndFlopCounterSumOverTheTree) {
  const Layered model;
  Profiler profiler;
  FlopCounter flops;
  const ModeScope timing(profiler);
  const ModeScope counting(flops);
  sum(model(ones({3, 2}))).backward();

  std::vector<std::string> paths;
  for (const Profiler::ModuleRow& row : profiler.module_rows()) {
    paths.push_back(row.path);
    EXPECT_GT(row.forward_seconds, 0);
    EXPECT_GT(row.backward_seconds, 0);
  }
  EXPECT_THAT(paths, ElementsAre("", "blocks", "blocks.0", "blocks.0.fc", "blocks.0.act",
                                 "blocks.1", "blocks.1.fc", "blocks.1.act", "gate"));
  EXPECT_THAT(profiler.module_table(), HasSubstr("  blocks.0.fc: strata::nn::Linear\n"));
  EXPECT_EQ(flops.by_module().at("blocks.0.fc").backward, 24);
  EXPECT_EQ(flops.by_module().at("blocks").forward, 3 * 24);
  EXPECT_EQ(flops.by_module().at("").backward, 5 * 24);
}

/// Gives the same values in another layout.
Tensor shifted_and_transposed(AnyModule& /*module*/, const ValueTree& /*args*/, const Tensor& y) {
  return (y + 1).t().contiguous().t();
}

void hook_layers(AnyModule& model) {
  model.register_forward_pre_hook(
      [](AnyModule&, const ValueTree& args) { return Tensor(args[0]) * 2; });
  model.child("blocks.0.fc").register_forward_pre_hook([](AnyModule&, const ValueTree& args) {
    return -Tensor(args[0]);
  });
  model.child("blocks.1.fc")
      .register_forward_hook([](AnyModule&, const ValueTree&, const Tensor& y) { return y * 3; });
}

TEST(ModuleHooks, AreCapturedByExportAndActOnUnflattenedModules) {
  manual_seed(0);
  Layered model;
  const Tensor x = randn({3, 2}).requires_grad_();
  GraphModule plain = unflatten(export_program(model, x));
  GraphModule preserved = unflatten(export_program(model, {.preserved = {"blocks.1.fc"}}, x));
  hook_layers(model);
  EXPECT_THAT(Tensor(export_program(model, x)(x)), IsClose(model(x)));
  EXPECT_THAT(Tensor(unflatten(export_program(model, {.preserved = {"blocks.1.fc"}}, x))(x)),
              IsClose(model(x)));

  const auto scale = [](AnyModule&, const std::vector<Tensor>& inputs, const std::vector<Tensor>&) {
    return inputs[0] * 5;
  };
  model.child("blocks.1").register_full_backward_hook(scale);
  for (GraphModule* const unflattened : {&plain, &preserved}) {
    hook_layers(*unflattened);
    for (Graph& graph : unflattened->submodule("blocks.1").graphs()) {
      use_plans(graph);
    }
    unflattened->child("blocks.1").register_full_backward_hook(scale);
    EXPECT_THAT(gradients(sum((*unflattened)(x)), {x})[0],
                IsClose(gradients(sum(model(x)), {x})[0]));
    const NoGradScope no_grad;
    EXPECT_THAT(Tensor((*unflattened)(x)), IsClose(model(x)));
  }
}

TEST(ModuleHooks, KeepToWhatTheGraphsOfAnUnflattenedModuleHoldFor) {
  manual_seed(0);
  Layered model;
  const Tensor x = randn({3, 2});
  GraphModule unflattened = unflatten(export_program(model, {.preserved = {"idle"}}, x));
  unflattened.child("blocks.0.act").register_forward_hook(shifted_and_transposed);
  unflattened.child("idle").register_forward_hook(shifted_and_transposed);
  const Tensor expected = model.gate(model.blocks[1](model.blocks[1](model.blocks[0](x + 1) + 1)));
  EXPECT_THAT(Tensor(unflattened(x)), IsClose(expected));

  unflattened.child("idle").register_forward_hook(
      [](AnyModule&, const ValueTree&, const Tensor& y) { return y.narrow(0, 0, 1); });
  EXPECT_THAT([&] { (void)unflattened(x); },
              ThrowsMessage<nn::ModuleError>(HasSubstr("a hook of 'idle'")));
  EXPECT_THAT([&] { unflattened.child("gate").register_forward_hook(shifted_and_transposed); },
              ThrowsMessage<nn::ModuleError>(HasSubstr("inside the body")));
  EXPECT_THROW(unflatten(export_program(model, x))
                   .child("idle")
                   .register_forward_hook(shifted_and_transposed),
               nn::ModuleError);
}

TEST(ModuleHooks, MayMixPrecisionsInAnUnflattenedModuleUnderAutocast) {
  LayeredBlock model;
  const Tensor x = ones({3, 2});
  GraphModule unflattened = unflatten(export_program(model, x));
  const auto steer = [&](AnyModule&, const ValueTree&, const Tensor& y) { return y + x; };
  model.fc.register_forward_hook(steer);
  unflattened.child("fc").register_forward_hook(steer);
  Autocast autocast;
  const ModeScope scope(autocast);
  EXPECT_THAT(Tensor(unflattened(x)), IsClose(model(x)));
}

TEST(ModuleHooks, MayHaveTheirModuleReplaced) {
  nn::Sequential model{nn::ReLU(), nn::Identity()};
  model.child("0").register_forward_pre_hook(
      [&](AnyModule&, const ValueTree&) { model.replace("0", nn::Identity()); });
  EXPECT_THAT(Tensor(model(-ones({1}))), HasValues({0}));
  EXPECT_THAT(Tensor(model(-ones({1}))), HasValues({-1}));
}

struct TwoWays : nn::Module<TwoWays> {
  nn::Flatten& flat = add_module("flat", nn::Flatten(0));

  [[nodiscard]] Tensor forward(const Tensor& x) const {
    return cat({flat(x), flat(x.repeat({2, 1}))});
  }
};

TEST(ModuleHooks, SeeTheCallsThatWentToASibling) {
  TwoWays model;
  GraphModule unflattened = unflatten(export_program(model, ones({1, 2})));
  ASSERT_TRUE(unflattened.find_child("flat@1"));
  unflattened.child("flat").register_forward_hook(
      [](AnyModule&, const ValueTree&, const Tensor& y) { return y * 2; });
  EXPECT_THAT(Tensor(unflattened(ones({1, 2}))), HasValues({2, 2, 2, 2, 2, 2}));
}

}  // namespace
}  // namespace strata
