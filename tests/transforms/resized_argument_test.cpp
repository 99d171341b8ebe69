#include <gmock/gmock.h>
#include <strata/strata.h>
#include <strata/testing/matchers.h>

// A kernel that changes the geometry of an argument that it writes, without the tag that says so.
namespace strata {
namespace {

using ::testing::AllOf;
using ::testing::HasSubstr;
using ::testing::ThrowsMessage;

class ResizedArgument : public ::testing::Test {
 protected:
  /// Calls the operator with an `out` of that shape.
  [[nodiscard]] auto into(const Shape& shape) const {
    return [this, shape](const Tensor& a) {
      Tensor out = new_zeros(a, shape);
      twice.call({a, out});
      return out;
    };
  }

  static auto refuses(const char* where) {
    return ThrowsMessage<ShapeError>(
        AllOf(HasSubstr("turns its argument 'out' from"), HasSubstr(where)));
  }

  Library lib{"resizing"};
  const Op twice = lib.define("twice(Tensor x, Tensor(a!) out) -> Tensor(a!)")
                       .kernel(Key::cpu, [](const Tensor& a, const Tensor& out) {
                         resize_(out, a.sym_sizes());
                         return out.copy_(a * 2);
                       });
  const Tensor x = tensor({{1.0, 2.0}, {3.0, 4.0}}, DType::float32);
};

TEST_F(ResizedArgument, TheResultsShapeWorksEverywhere) {
  const Tensor expected = x * 2;
  EXPECT_THAT(into({0})(x), IsClose(expected));
  EXPECT_THAT(vmap(into({2}))(x), IsClose(expected));
  EXPECT_THAT(functionalize(into({2, 2}))(x), IsClose(expected));
  EXPECT_THAT(trace(into({2, 2}), x)(x), IsClose(expected));
}

TEST_F(ResizedArgument, TransformsRefuseAnyOther) {
  for (const Shape& shape : {Shape{0}, Shape{1}, Shape{4}}) {
    EXPECT_THAT([&] { return vmap(into(shape))(x); }, refuses("under vmap"));
    EXPECT_THAT([&] { return functionalize(into(shape))(x); }, refuses("under functionalize"));
  }
}

TEST_F(ResizedArgument, WithoutAShapeRuleAGraphFindsOutAsItRuns) {
  EXPECT_THAT([&] { return trace(into({0}), x); },
              ThrowsMessage<DispatchError>(HasSubstr("resizes its empty argument 'out'")));
  EXPECT_THAT([&] { return trace(into({1}), x)(x); }, refuses("in a graph"));
}

TEST_F(ResizedArgument, FakesGoByTheShapeRule) {
  lib.extend(twice).shape(same_as_input);
  const auto on_fakes = [&] {
    FakeMode fakes;
    const ModeScope scope(fakes);
    return into({1})(empty({2, 2}));
  };
  EXPECT_THAT(on_fakes, refuses("on fake tensors"));
  EXPECT_THAT([&] { return trace({.symbolic = true}, into({0}), x); }, refuses("on fake tensors"));
}

TEST_F(ResizedArgument, NewStridesCountToo) {
  const Op turn = lib.define("turn_(Tensor! out) -> ()").kernel(Key::cpu, [](const Tensor& out) {
    transpose_(out, 0, 1);
  });
  const auto turned = [&](const Tensor& a) {
    Tensor out = a.clone();
    turn.call({out});
    return out;
  };
  EXPECT_THAT([&] { return vmap(turned)(stack({x, x})); }, refuses("under vmap"));
}

}  // namespace
}  // namespace strata
