#include <strata/runtime.h>

#include <algorithm>
#include <thread>

#include "support.h"

namespace strata {
namespace {

using ::testing::Contains;
using ::testing::ElementsAre;
using ::testing::Not;
using Function = std::function<Tensor(const Tensor&)>;

enum class Layer : uint8_t { user, schema_check, fake, functionalize, trace };

/// One ordering of the five, outermost first, around a function.
class Stack {
 public:
  explicit Stack(std::array<Layer, 5> order) : order_(order) {}

  Tensor run(const Function& f, const Tensor& x, size_t depth = 0) {
    if (depth == order_.size()) {
      return f(x);
    }
    const Function inner = [&](const Tensor& input) { return run(f, input, depth + 1); };
    switch (order_[depth]) {
      case Layer::user: return within(calls, inner, x);
      case Layer::schema_check: return within(checker, inner, x);
      case Layer::fake: return within(fakes_, inner, x.has_data() ? fakes_.from_real(x) : x);
      case Layer::functionalize: return functionalize(inner)(x);
      case Layer::trace: break;
    }
    return trace(inner, x)(x);
  }

  [[nodiscard]] bool is_outside(Layer a, Layer b) const {
    return std::ranges::find(order_, a) < std::ranges::find(order_, b);
  }

  CallNames calls;
  SchemaCheckMode checker;

 private:
  static Tensor within(Mode& mode, const Function& f, const Tensor& x) {
    const ModeScope scope(mode);
    return f(x);
  }

  std::array<Layer, 5> order_;
  FakeMode fakes_;
};

void for_each_order(const std::function<void(Stack&)>& test) {
  const ExcludeKeys unchecked(Key::schema_check);  // The stacks must start out empty.
  std::array order = {Layer::user, Layer::schema_check, Layer::fake, Layer::functionalize,
                      Layer::trace};
  do {
    SCOPED_TRACE(::testing::PrintToString(order));
    Stack stack(order);
    test(stack);
  } while (std::ranges::next_permutation(order).found);
}

Tensor write_through_a_view(const Tensor& x) {
  const Tensor y = x.t() + 1;
  y[0].mul_(10);
  return y;
}

void expect_clean_thread() {
  for (const Key key : {Key::user, Key::schema_check, Key::fake, Key::proxy, Key::functionalize}) {
    EXPECT_EQ(mode_depth(key), 0) << key;
  }
  EXPECT_TRUE(is_grad_enabled());
  EXPECT_THAT(tensor({1.0, 2.0}) * 2, HasValues({2, 4}));
}

void expect_right_outcome(Stack& stack) {
  const Tensor x = arange(4.0).view({2, 2});
  const Tensor y = stack.run(write_through_a_view, x);
  if (stack.is_outside(Layer::fake, Layer::trace)) {
    EXPECT_TRUE(is_fake(y));
    EXPECT_EQ(to_string(y.spec()), to_string(write_through_a_view(x).spec()));
  } else {
    EXPECT_THAT(y, HasValues({{10, 30}, {2, 4}}));
  }
  // Both stand beneath Functionalize, so they see the write only where a trace lies between.
  for (const auto& [layer, seen] :
       {std::pair{Layer::user, stack.calls.names}, {Layer::schema_check, stack.checker.ops()}}) {
    const bool sees_write = stack.is_outside(Layer::functionalize, Layer::trace) &&
                            stack.is_outside(Layer::trace, layer);
    EXPECT_THAT(seen, Contains(sees_write ? "aten::mul_" : "aten::mul"));
    EXPECT_THAT(seen, Not(Contains(sees_write ? "aten::mul" : "aten::mul_")));
  }
  expect_clean_thread();
}

TEST(Nesting, EveryOrderGivesTheEagerResult) { for_each_order(expect_right_outcome); }

TEST(Nesting, EveryOrderWorksOnTwoThreadsAtOnce) {
  const std::jthread other([] { for_each_order(expect_right_outcome); });
  for_each_order(expect_right_outcome);
}

TEST(Nesting, EveryOrderUnwindsFromAnExceptionOfTheFunctionOrOfACall) {
  for_each_order([](Stack& stack) {
    const Tensor x = ones({2, 2});
    EXPECT_THROW(stack.run([](const Tensor&) -> Tensor { throw std::domain_error("mine"); }, x),
                 std::domain_error);
    expect_clean_thread();
    EXPECT_THROW(stack.run([](const Tensor& v) { return v + ones({3}); }, x), ShapeError);
    expect_clean_thread();
  });
}

TEST(Nesting, AnExceptionFromAHandlerOrATransformLeavesTheStackAsItWas) {
  const ExcludeKeys unchecked(Key::schema_check);  // The stacks must start out empty.
  struct Picky final : Mode {
    Values handle(const Op& op, Arguments args) override {
      if (op.name() == "aten::mul") {
        throw std::domain_error("no mul");
      }
      names.push_back(op.name());
      return op.call(args);
    }
    std::vector<std::string> names;
  };
  const Tensor x = tensor({1.0, 2.0});
  const auto failing = [](const Tensor&) -> Tensor { throw std::domain_error("mine"); };
  CallNames outer;
  Picky inner;
  {
    const ModeScope outer_scope(outer);
    {
      const ModeScope inner_scope(inner);
      EXPECT_THROW((void)(x * x), std::domain_error);
      EXPECT_EQ(mode_depth(), 2);
      (void)(x + x);
    }
    EXPECT_THROW((void)trace(failing, x), std::domain_error);
    EXPECT_THROW((void)functionalize(failing)(x), std::domain_error);
    EXPECT_THROW((void)vmap(failing)(x), std::domain_error);
    EXPECT_THROW((void)grad(failing)(x), std::domain_error);
    EXPECT_EQ(mode_depth(), 1);
  }
  EXPECT_THAT(outer.names, ElementsAre("aten::add"));
  EXPECT_THAT(inner.names, ElementsAre("aten::add"));
  expect_clean_thread();
}

}  // namespace
}  // namespace strata
