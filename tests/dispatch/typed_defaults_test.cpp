#include <gmock/gmock.h>
#include <strata/runtime.h>
#include <strata/testing/matchers.h>

namespace strata {
namespace {

using ::testing::HasSubstr;
using ::testing::ThrowsMessage;

class TypedDefaults : public ::testing::Test {
 protected:
  using Affine = Tensor(const Tensor&, const Dims&, double, double);

  static Tensor affine_kernel(const Tensor& x, const Dims& dims, double scale, double shift) {
    return (flip(x, dims) * scale) + shift;
  }

  Library lib{"defaults"};
  TypedOp<Affine> affine =
      lib.define<Affine>(
             "affine(Tensor x, int[] dims, float scale=2., *, float shift=1.) -> Tensor")
          .default_kernel(affine_kernel)
          .vjp([](const Tensor& grad, Unused, const Dims& dims, double scale) {
            return flip(grad, dims) * scale;
          });
  Tensor x = tensor({1.0, 2.0});
};

TEST_F(TypedDefaults, FillWhatACallLeavesOut) {
  EXPECT_THAT(affine(x, {0}), IsClose(tensor({5.0, 3.0})));
  EXPECT_THAT(affine(x, {0}, 3), IsClose(tensor({7.0, 4.0})));
  EXPECT_THAT(affine(x, {0}, 3, 0), IsClose(tensor({6.0, 3.0})));
}

TEST_F(TypedDefaults, FillWhatASignatureLeavesOut) {
  const auto shorter = affine.typed<Tensor(const Tensor&, const Dims&)>();
  EXPECT_THAT(shorter(x, {0}), IsClose(tensor({5.0, 3.0})));

  const auto add = get_op("aten::add.Tensor").typed<Tensor(const Tensor&, const Tensor&)>();
  EXPECT_THAT(add(x, x), IsClose(tensor({2.0, 4.0})));
  const auto add_to = get_op("aten::add_.Tensor").typed<Tensor(const Tensor&, const Tensor&)>();
  EXPECT_THAT(add_to(x, x), IsClose(tensor({2.0, 4.0})));
}

TEST_F(TypedDefaults, ReachTheDerivative) {
  x.requires_grad_();
  const auto shorter = affine.typed<Tensor(const Tensor&, const Dims&)>();
  (shorter(x, {0}) + affine(x, {0})).sum().backward();
  EXPECT_THAT(x.grad(), IsClose(tensor({4.0, 4.0})));
}

TEST_F(TypedDefaults, DoNotExcuseAnArgumentThatHasNone) {
  EXPECT_THAT([&] { (void)affine(x); },
              ThrowsMessage<TypeError>(HasSubstr("argument 'dims' is missing")));
  EXPECT_THAT([&] { (void)affine.typed<Tensor(const Tensor&)>(); },
              ThrowsMessage<SchemaError>(HasSubstr("has 1 argument, but the schema has 4")));
  EXPECT_THROW((void)affine.typed<Tensor(const Tensor&, bool)>(), SchemaError);
}

TEST_F(TypedDefaults, LeaveAHandleUsableAsAFunction) {
  const auto again =
      lib.define<Affine>("again(Tensor x, int[] dims, float scale=5., float shift=0.) -> Tensor")
          .composite(affine);
  EXPECT_THAT(again(x, {0}), IsClose(tensor({10.0, 5.0})));
  static_assert(sizeof(affine) == sizeof(Op));
}

}  // namespace
}  // namespace strata
