#include <strata/dispatch/library.h>
#include <strata/testing/matchers.h>

namespace strata {
namespace {

using ::testing::HasSubstr;
using ::testing::ThrowsMessage;

void add_one(const Tensor& x, Tensor& out) {
  const std::vector<float> values = x.to_vector<float>();
  std::ranges::transform(values, out.data<float>(), [](float value) { return value + 1; });
}

TEST(Library, AFillingKernelGetsResultsFromTheShapeRule) {
  Library lib("library_test");
  const auto op =
      lib.define<Tensor(const Tensor&)>("add_one(Tensor x) -> Tensor")
          .shape(same_as_input)
          .kernel(Key::cpu, add_one)
          .vjp([](const Tensor& grad, const Result&, const TensorSpec&) { return grad; })
          .vjp(per_argument([](const Tensor& grad, const Tensor&) { return grad; }))
          .vjp([](VjpContext& c, const Tensor& x) {
            return [x = c.save(x)](const Tensor& grad, const Needs&) { return Gradients{grad}; };
          });
  const Tensor x = NestedList{1.0, 2.0}.to_tensor();
  EXPECT_THAT(op(x), HasValues({2, 3}));
  EXPECT_THAT(op.call({x})[0].as<Tensor>(), HasValues({2, 3}));
  EXPECT_THAT([&] { op(Tensor()); }, ThrowsMessage<TypeError>(HasSubstr("argument 'x'")));
}

}  // namespace
}  // namespace strata
