#include <strata/nn/linear.h>
#include <strata/nn/module.h>
#include <strata/runtime.h>

#include "support.h"

namespace strata::nn {
namespace {

using enum DType;
using ::testing::ElementsAre;
using ::testing::IsEmpty;
using ::testing::Key;

struct Scale : Module<Scale> {
  explicit Scale(const Tensor& initial) { w = initial.requires_grad_(); }

  Tensor& w = add_parameter("w", {});
  Tensor& absent = add_parameter("absent", {});
  Tensor& calls = add_buffer("calls", zeros({}, int64));
  Tensor& cache = add_buffer("cache", ones({1}), {.is_persistent = false});

  [[nodiscard]] Tensor forward(const Tensor& x, double extra = 1) const { return x * w * extra; }
};

struct Pair : Module<Pair> {
  Scale& a = add_module("a", Scale(tensor({2.0, 3.0})));
  Scale& b = add_module("b", Scale(tensor({5.0, 7.0})));

  [[nodiscard]] Tensor forward(const Tensor& x) const { return b(a(x)); }
};

Pair tied_pair() {
  Pair pair;
  pair.b.w = pair.a.w;
  return pair;
}

TEST(Module, NamesItsStateAsPyTorchDoes) {
  const Pair pair;
  EXPECT_THAT(pair.state_dict(),
              ElementsAre(Key("a.calls"), Key("a.w"), Key("b.calls"), Key("b.w")));
  EXPECT_THAT(pair.named_parameters(), ElementsAre(Key("a.w"), Key("b.w")));
  EXPECT_EQ(pair.named_buffers().size(), 4);
  EXPECT_TRUE(pair.parameter("b.w").is_same(pair.b.w));
  EXPECT_FALSE(pair.state_dict()["a.w"].requires_grad());
  EXPECT_EQ(&pair.child("a"), &pair.a);
  EXPECT_THAT(fmt::format("{}", pair), ::testing::StartsWith("strata::nn::Pair\n"
                                                             "  a: strata::nn::Scale\n"
                                                             "    w: float32[2]\n"
                                                             "    calls: int64[] buffer\n"));
}

TEST(Module, SaysWhatThereIsWhenAPathIsWrong) {
  Pair pair;
  EXPECT_THAT([&] { return &pair.child("c.d"); }, Fails<ModuleError>("no module 'c'", "a, b"));
  EXPECT_THAT([&] { return pair.parameter("a.calls"); },
              Fails<ModuleError>("no parameter 'a.calls'", "'a' has w, absent"));
  EXPECT_THAT([&] { pair.add_buffer("a", {}); }, Fails<ModuleError>("already has"));
  EXPECT_THAT([&] { pair.add_buffer("x.y", {}); }, Fails<ModuleError>("no dot"));
  EXPECT_THAT([&] { pair.add_parameter("p", pair.a.w * 2); }, Fails<ModuleError>("detach"));
  EXPECT_THAT([&] { pair.replace("a", Scale(ones({2}))); }, Fails<ModuleError>("by reference"));
}

TEST(Module, SharesOnlyAChildAndNeverItself) {
  const auto pair = std::make_shared<Pair>();
  EXPECT_EQ(&pair->add_module("again", pair->a), &pair->a);
  EXPECT_EQ(pair->parameters().size(), 2);
  EXPECT_TRUE(pair->state_dict().contains("again.w"));
  Scale local(ones({1}));
  EXPECT_THAT([&] { pair->add_module("local", local); }, Fails<ModuleError>("std::move"));
  EXPECT_THAT([&] { pair->a.add_module("loop", pair); }, Fails<ModuleError>("beneath itself"));
}

TEST(Module, CanBeCalledWithoutKnowingItsType) {
  Pair pair;
  AnyModule& any = pair.child("a");
  EXPECT_THAT(Tensor(any(ones({2}))), HasValues({2, 3}));
  EXPECT_THAT(Tensor(any(ones({2}), keyword("extra", 10))), HasValues({20, 30}));
  EXPECT_THAT([&] { return any(); }, Fails<TypeError>("Scale cannot be called with ()"));
  EXPECT_THAT([&] { return any(std::vector{ones({1})}); }, Fails<TypeError>("expected one value"));
}

TEST(Module, TrainsAndFreezesAllBeneathIt) {
  Pair pair;
  pair.eval();
  EXPECT_FALSE(pair.b.is_training());
  pair.a.requires_grad_(false);
  sum(pair(ones({2}))).backward();
  EXPECT_FALSE(pair.a.w.grad().defined());
  EXPECT_THAT(pair.b.w.grad(), HasValues({2, 3}));
  pair.zero_grad();
  EXPECT_FALSE(pair.b.w.grad().defined());
}

TEST(Module, ConvertsInPlaceAndKeepsTies) {
  Pair pair = tied_pair();
  const Tensor handle = pair.a.w;
  sum(pair(ones({2}))).backward();
  pair.to(float64);
  EXPECT_TRUE(pair.b.w.is_same(handle));
  EXPECT_EQ(pair.a.calls.dtype(), int64);
  EXPECT_EQ(pair.a.cache.dtype(), float64);
  sum(pair(ones({2}, float64))).backward();
  EXPECT_THAT(handle.grad(), IsClose(tensor({8.0, 12.0}, float64)));
  EXPECT_THAT([&] { pair.to(int32); }, Fails<TypeError>("int32"));
}

TEST(LoadStateDict, ListsEveryFaultAndChangesNothing) {
  Pair pair;
  const TensorMap state{
      {"a.w", zeros({2})}, {"b.w", zeros({3})}, {"b.calls", zeros({})}, {"c", zeros({})}};
  EXPECT_THAT([&] { pair.load_state_dict(state); },
              Fails<ModuleError>(R"(missing: "a.calls")", R"(unexpected: "c")",
                                 R"("b.w" is float32[3], but must be float32[2])",
                                 R"("b.calls" is float32[], but must be int64[])"));
  EXPECT_THAT(pair.a.w, HasValues({2, 3}));
}

TEST(LoadStateDict, CanPassOverKeys) {
  Pair pair;
  const UnmatchedKeys keys =
      pair.load_state_dict({{"a.w", ones({2}, float64)}, {"c", zeros({})}}, {.strict = false});
  EXPECT_THAT(keys.missing, ElementsAre("a.calls", "b.w", "b.calls"));
  EXPECT_THAT(keys.unexpected, ElementsAre("c"));
  EXPECT_THAT(pair.a.w, IsClose(ones({2})));
}

TEST(LoadStateDict, CanExchangeTheModulesOwnTensors) {
  Pair pair;
  TensorMap state = pair.state_dict();
  std::swap(state["a.w"], state["b.w"]);
  pair.load_state_dict(state);
  EXPECT_THAT(pair.a.w, HasValues({5, 7}));
  EXPECT_THAT(pair.b.w, HasValues({2, 3}));
}

TEST(LoadStateDict, KeepsTiedWeightsTied) {
  Pair pair = tied_pair();
  TensorMap state = Pair().state_dict();
  EXPECT_THAT([&] { pair.load_state_dict(state); }, Fails<ModuleError>("tied", "a.w", "b.w"));
  state.erase("a.w");
  EXPECT_THAT(pair.load_state_dict(state).missing, IsEmpty());
  EXPECT_EQ(pair.parameters().size(), 1);
  EXPECT_THAT(pair(ones({2})), HasValues({25, 49}));
}

TEST(FunctionalCall, MakesAModuleAFunctionOfItsParameters) {
  Pair pair = tied_pair();
  const auto loss = [&](const TensorMap& state) {
    return sum(functional_call(pair, state, tensor({1.0, 2.0})));
  };
  EXPECT_THAT(grad(loss)(pair.named_parameters())["a.w"], HasValues({4, 12}));
  EXPECT_THAT(vmap(loss)(TensorMap{{"b.w", tensor({{1.0, 1.0}, {0.0, 2.0}})}}), HasValues({3, 8}));
  EXPECT_THAT([&] { return loss({{"a.w", ones({3})}}); }, Fails<ShapeError>("mul"));
  EXPECT_THAT([&] { return loss({{"a.w", ones({2})}, {"b.w", ones({2})}}); },
              Fails<ModuleError>("tied"));
  EXPECT_THAT([&] { return loss({{"a.v", ones({2})}}); }, Fails<ModuleError>("'a.v'"));
  EXPECT_THAT(pair.b.w, HasValues({2, 3}));
}

TEST(Module, IsNotConvertedByATrace) {
  nn::Linear layer(2, 2);
  const auto f = [&](const Tensor& x) { return layer.to(DType::float64), x * 1; };
  EXPECT_THROW((void)trace(f, ones({2})), TraceError);
  EXPECT_TRUE(layer.weight.has_data());
}

}  // namespace
}  // namespace strata::nn
