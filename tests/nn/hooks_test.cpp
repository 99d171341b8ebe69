#include <strata/nn.h>
#include <strata/runtime.h>

#include <thread>

#include "support.h"

namespace strata::nn {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::ThrowsMessage;
using Grads = std::vector<Tensor>;

Tensor hooked_leaf(double a, double b) { return tensor({a, b}).requires_grad_(); }

struct Times : Module<Times> {
  Tensor& w = add_parameter("w", tensor({2.0, 3.0}));

  [[nodiscard]] Tensor forward(const Tensor& x, double extra = 1) const { return x * w * extra; }
};

struct SumAndProduct : Module<SumAndProduct> {
  [[nodiscard]] static std::pair<Tensor, Tensor> forward(const Tensor& a, const Tensor& b) {
    return {a + b, a * b};
  }
};

struct Tally {
  int calls = 0;
};

struct PartlyListed {
  Tensor x;
  double unlisted = 1;
  static constexpr std::tuple tree_fields{Field{"x", &PartlyListed::x}};
};

struct Caching : Module<Caching> {
  static Tensor forward(const PartlyListed& input, Tally& tally, Grads& cache, Tensor& last) {
    ++tally.calls;
    cache.push_back(input.x);
    last = last + 1;
    return input.x * input.unlisted;
  }
};

Tensor double_result(AnyModule& /*module*/, const ValueTree& /*args*/, const Tensor& result) {
  return result * 2;
}

Grads negate_inputs(AnyModule& /*module*/, const Grads& inputs, const Grads& /*outputs*/) {
  return {-inputs[0]};
}

TEST(ForwardHooks, ReplaceArgumentsAndResultsInOrder) {
  Sequential model{Times()};
  AnyModule& child = model[0];
  child.register_forward_pre_hook(
      [](AnyModule&, const ValueTree& args) { return Tensor(args[0]) + 1; });
  HookHandle doubling = child.register_forward_hook(double_result);
  child.register_forward_hook(
      [](AnyModule&, const ValueTree& args, const Tensor& y) { return y + Tensor(args[0]); },
      {.prepend = true});
  EXPECT_THAT(model(ones({2})), HasValues({12, 16}));
  doubling.remove();
  EXPECT_THAT(dynamic_cast<Times&>(child)(ones({2})), HasValues({6, 8}));
}

TEST(ForwardHooks, SeeKeywordsOnlyIfTheyAsk) {
  Times layer;
  layer.register_forward_pre_hook(
      [](AnyModule&, const ValueTree& args) { EXPECT_EQ(args.size(), 1); });
  layer.register_forward_pre_hook([](AnyModule&, const ValueTree& args, const ValueTree& keywords) {
    return std::pair(args,
                     std::map<std::string, double>{{"extra", keywords["extra"].as<double>() + 1}});
  });
  EXPECT_THAT(Tensor(layer.call(call_inputs(ones({2}), keyword("extra", 1.0)))), HasValues({4, 6}));
}

TEST(ForwardHooks, LeaveReferencesAndUnlistedMembersWorking) {
  Caching layer;
  ValueTree next;
  layer.register_forward_pre_hook([&](AnyModule&, const ValueTree&) { return next; });
  Tally tally;
  Grads cache;
  Tensor last = zeros({1});
  const PartlyListed input{ones({1}), 5};
  const ValueTree other(PartlyListed{full({1}, 2.0)});
  next = std::tuple(other, ValueTree(), cache, ones({1}));
  EXPECT_THAT(layer(input, tally, cache, last), HasValues({10}));
  EXPECT_EQ(tally.calls, 1);
  EXPECT_EQ(cache.size(), 1);
  EXPECT_THAT(last, HasValues({2}));

  next = std::tuple(other, ValueTree(), Grads(), last);
  EXPECT_THAT([&] { (void)layer(input, tally, cache, last); },
              ThrowsMessage<TypeError>(HasSubstr("argument 2")));
  next = other;
  EXPECT_THROW((void)layer(input, tally, cache, last), TypeError);
  EXPECT_EQ(tally.calls, 1);
}

TEST(ForwardHooks, RunAfterAFailureIfAsked) {
  Times layer;
  std::vector<std::string> seen;
  const auto note = [&](AnyModule&, const ValueTree&, const ValueTree& y) {
    seen.push_back(to_string(y));
  };
  layer.register_forward_hook(note);
  layer.register_forward_hook(note, {.always_call = true});
  EXPECT_THROW((void)layer(ones({3})), ShapeError);
  EXPECT_THAT(seen, ElementsAre("None"));
  EXPECT_TRUE(current_modules().empty());
}

TEST(HookHandles, WorkInsideAHookAndAfterAMoveOrDeath) {
  HookHandle once;
  HookHandle kept;
  {
    Times layer;
    once = layer.register_forward_hook([&](AnyModule& module, const ValueTree&, const Tensor& y) {
      once.remove();
      return y + module.parameter("w");
    });
    kept = layer.register_forward_hook(double_result);
    const Times moved = std::move(layer);
    EXPECT_THAT(moved(ones({2})), HasValues({8, 12}));
    EXPECT_THAT(moved(ones({2})), HasValues({4, 6}));
  }
  kept.remove();
  EXPECT_THROW(Times().register_forward_hook(std::function<decltype(double_result)>()), ValueError);
}

TEST(ForwardHooks, AreTransformedAndTracedWithTheModule) {
  Times layer;
  layer.register_forward_hook(double_result);
  const auto loss = [&](const Tensor& w, const Tensor& x) {
    return sum(functional_call(layer, {{"w", w}}, x));
  };
  const auto slope = [&](const Tensor& x) { return grad(loss)(ones({2}), x); };
  EXPECT_THAT(vmap(slope)(tensor({{1.0, 2.0}, {3.0, 4.0}})), HasValues({{2, 4}, {6, 8}}));
  EXPECT_THAT(trace([&](const Tensor& x) { return layer(x); }, zeros({2}))(ones({2})),
              HasValues({4, 6}));
}

TEST(BackwardHooks, SeeAndReplaceAllGradientsOfACall) {
  SumAndProduct layer;
  layer.register_full_backward_pre_hook(
      [](AnyModule&, const Grads& outputs) { return Grads{outputs[1], outputs[0]}; });
  layer.register_full_backward_hook([](AnyModule&, const Grads& inputs, const Grads& outputs) {
    EXPECT_THAT(outputs[0], HasValues({10, 10}));
    EXPECT_THAT(inputs[0], HasValues({13, 14}));
    return Grads{inputs[1], Tensor()};
  });
  const Tensor a = hooked_leaf(1, 2);
  const Tensor b = hooked_leaf(3, 4);
  const auto [total, product] = layer(a, b);
  const Tensor loss = sum(total + 10 * product + 100 * a);
  loss.backward({}, {.retain_graph = true});
  EXPECT_THAT(a.grad(), HasValues({111, 112}));
  EXPECT_THAT(b.grad(), HasValues({0, 0}));
  EXPECT_THAT(gradients(loss, {a})[0], HasValues({111, 112}));
}

TEST(BackwardHooks, RunOnceForEachCallEvenIfNoArgumentNeedsAGradient) {
  Times layer;
  std::vector<bool> has_input;
  HookHandle handle =
      layer.register_full_backward_hook([&](AnyModule&, const Grads& inputs, const Grads&) {
        has_input.push_back(inputs[0].defined());
      });
  const Tensor loss = sum(layer(layer(ones({2}))));
  loss.backward({}, {.retain_graph = true});
  EXPECT_THAT(layer.w.grad(), HasValues({4, 6}));
  handle.remove();
  loss.backward();
  EXPECT_THAT(has_input, ElementsAre(true, false));
}

TEST(BackwardHooks, AreDifferentiatedAndSurviveWritesToTheResult) {
  Lambda cube([](const Tensor& x) { return x * x * x; });
  cube.register_full_backward_hook(negate_inputs);
  const Tensor x = hooked_leaf(1, 2);
  const Tensor y = cube(x);
  y[0].mul_(2);
  const Tensor slope = gradients(sum(y), {x}, {}, {.create_graph = true})[0];
  EXPECT_THAT(slope, HasValues({-6, -12}));
  EXPECT_THAT(gradients(sum(slope), {x})[0], HasValues({-12, -12}));
}

TEST(BackwardHooks, SeeOneExampleOfAVmap) {
  Times layer;
  layer.register_full_backward_hook([](AnyModule&, const Grads& inputs, const Grads& outputs) {
    return inputs[0] + sum(outputs[0]);
  });
  const Tensor xs = ones({1, 2, 2}).requires_grad_();
  const auto one = [&](const Tensor& x) { return layer(x); };
  const Tensor weights = tensor({{1.0, 2.0}, {3.0, 4.0}});
  sum(vmap(vmap(one, {.in_dims = 1}))(xs) * weights).backward();
  EXPECT_THAT(xs.grad()[0].t(), HasValues({{5, 9}, {13, 19}}));
}

TEST(BackwardHooks, ActInsideGrad) {
  Times layer;
  layer.register_full_backward_hook(negate_inputs);
  const auto loss = [&](const Tensor& x) { return sum(layer(x)); };
  EXPECT_THAT(vmap(grad(loss))(ones({2, 2})), HasValues({{-2, -3}, {-2, -3}}));
}

TEST(BackwardHooks, ActInATracedBackwardPass) {
  Times layer;
  layer.register_full_backward_hook(negate_inputs);
  const auto slope = [&](const Tensor& x) { return gradients(sum(layer(x)), {x})[0]; };
  EXPECT_THAT(trace(slope, hooked_leaf(0, 0))(ones({2})), HasValues({-2, -3}));
}

TEST(BackwardHooks, RefuseWhatWouldPassThemBy) {
  const Tensor x = hooked_leaf(1, 2);
  Lambda writer([](const Tensor& input) { return input.mul_(2); });
  writer.register_full_backward_hook(negate_inputs);
  EXPECT_THROW((void)writer(x * 1), ModuleError);

  Identity same;
  same.register_full_backward_hook(negate_inputs);
  const Tensor view = same(x * 1);
  EXPECT_THAT(gradients(sum(view), {x})[0], HasValues({-1, -1}));
  view[0].zero_();
  EXPECT_THROW(sum(view).backward(), AutogradError);
  EXPECT_THROW((void)trace([&](const Tensor& input) { return same(input); }, ones({2})),
               ModuleError);

  Lambda opaque([](const Tensor& input) { return std::make_unique<Tensor>(input); });
  opaque.register_full_backward_hook(negate_inputs);
  EXPECT_THROW((void)opaque(x), ModuleError);

  Times first;
  first.register_full_backward_hook(
      [](AnyModule&, const Grads&, const Grads& outputs) { return outputs; });
  EXPECT_THAT([&] { sum(first(ones({2}))).backward(); },
              ThrowsMessage<AutogradError>(HasSubstr("grad_input[0]")));

  auto mortal = std::make_unique<Times>();
  mortal->register_full_backward_hook(negate_inputs);
  const Tensor loss = sum((*mortal)(x));
  mortal.reset();
  EXPECT_THAT([&] { loss.backward(); }, ThrowsMessage<AutogradError>(HasSubstr("has died")));
  EXPECT_FALSE(x.grad().defined());
}

TEST(ModuleHooks, ComeAndGoWhileThreadsCall) {
  Times layer;
  layer.register_full_backward_hook(negate_inputs);
  const auto work = [&] {
    for (int i = 0; i < 20; ++i) {
      HookHandle own = layer.register_forward_pre_hook([](AnyModule&, const ValueTree&) {});
      const Tensor x = hooked_leaf(1, 2);
      EXPECT_THAT(gradients(sum(layer(x)), {x})[0], HasValues({-2, -3}));
      own.remove();
    }
  };
  const std::jthread other(work);
  work();
}

}  // namespace
}  // namespace strata::nn
