#include <strata/runtime.h>

#include "support.h"

// Rules whose C++ signatures could be read in another way than was meant.
namespace strata {
namespace {

class RuleForm : public ::testing::Test {
 protected:
  Library lib{"demo"};
};

TEST_F(RuleForm, OneGradientIsRefusedForSeveralResults) {
  const auto refused = Fails<SchemaError>("takes one gradient", "std::span<const Tensor>");
  for (const char* const schema :
       {"pair(Tensor x, Tensor y) -> (Tensor, Tensor)", "list(Tensor x, Tensor y) -> Tensor[]"}) {
    const auto op = lib.define(schema);
    EXPECT_THAT([&] { op.vjp([](const Tensor& a, const Tensor& b) { return std::tuple(a, b); }); },
                refused);
    EXPECT_THAT([&] { op.vjp(per_argument([](const Tensor& grad) { return grad; })); }, refused);
    EXPECT_THAT(
        [&] { op.vjp([](VjpContext&) { return [](const Tensor& grad) { return grad; }; }); },
        refused);
    EXPECT_NO_THROW(op.vjp(per_argument(no_gradient)));
  }
}

TEST_F(RuleForm, AResultMayFollowTheArguments) {
  const auto op =
      define_op(lib, {.name = "power", .arguments = {"x", "y"}},
                [](const Tensor& x, const Tensor& y) { return pow(x, y); })
          .vjp([](const Tensor& grad, const Tensor& x, const Tensor& y, const Result& z) {
            return std::tuple(grad * z * y / x, grad * z * log(x));
          });
  const Tensor x = tensor(2.0).requires_grad_();
  EXPECT_THAT(gradients(op(x, tensor(3.0)), {x})[0], HasValues(12));
}

TEST_F(RuleForm, AResultMustExist) {
  const auto op = lib.define("f(Tensor x) -> Tensor");
  EXPECT_THAT([&] { op.vjp([](const Tensor& grad, const ResultAt<1>& y) { return grad * y; }); },
              Fails<SchemaError>("tensor result 1"));
}

TEST_F(RuleForm, OneTangentIsRefusedForAList) {
  const auto op = lib.define("total(Tensor[] xs) -> Tensor");
  EXPECT_THAT([&] { op.jvp([](const Tensor& tangent) { return tangent; }); },
              Fails<SchemaError>("takes one tangent"));
}

TEST_F(RuleForm, AKernelTakesWrittenArgumentsAsConst) {
  const auto both = [](Tensor& x, Tensor& y) { x.copy_(y); };
  const auto refused = Fails<SchemaError>("`const Tensor&`, even to write to it");
  const auto op = lib.define("f(Tensor! x, Tensor! y) -> ()");
  EXPECT_THAT([&] { op.kernel(Key::cpu, both); }, refused);
  const auto fills = lib.define("g(Tensor! x) -> Tensor");
  EXPECT_THAT([&] { fills.kernel(Key::cpu, both); }, refused);
  const OpDeclaration declaration{.name = "h", .arguments = {"x", "y"}, .mutates = {"x", "y"}};
  EXPECT_THAT([&] { define_op(lib, declaration, both); }, refused);
}

TEST_F(RuleForm, AShapeRuleDescribesItsResultsAndDoesNotMakeThem) {
  const auto refused = Fails<SchemaError>("returns a Tensor", "TensorSpec");
  const auto one = lib.define("one(Tensor x) -> Tensor");
  EXPECT_THAT([&] { one.shape([](const Tensor& x) { return empty_like(x); }); }, refused);
  const auto two = lib.define("two(Tensor x) -> (Tensor, Tensor)");
  EXPECT_THAT([&] { two.shape([](const Tensor& x) { return std::tuple(x.spec(), x); }); }, refused);
  EXPECT_THAT([&] { one.shape([](const TensorSpec& x) { return x.shape; }); },
              Fails<SchemaError>("SymInt[] for result 0", "TensorSpec(x.shape, x.dtype)"));

  one.kernel(Key::cpu, [](const Tensor& x, Tensor& out) { out.copy_(x); })
      .shape([](ShapeContext&, Arguments args) { return ResultSpecs{args[0]}; });
  EXPECT_THAT([&] { one.call({ones({2})}); }, Fails<DispatchError>("must give a TensorSpec"));
}

TEST_F(RuleForm, IsAdvisedForAWritingOperatorInBothSpellings) {
  const auto store = define_op(lib, {.name = "store", .arguments = {"x", "to"}, .mutates = {"to"}},
                               [](const Tensor& x, const Tensor& to) { to.copy_(x); });
  const auto loss = [&](const Tensor& x) {
    const Tensor to = zeros({2});
    store(x, to);
    return to.sum();
  };
  const auto advised = [](const char* rule) {
    return Fails<MissingRuleError>(rule, "writes_result_of");
  };
  EXPECT_THAT([&] { loss(ones({2}).requires_grad_()).backward(); }, advised(".vjp("));
  EXPECT_THAT([&] { return grad(loss)(ones({2})); }, advised(".vjp("));
  EXPECT_THAT([&] { return jvp(loss, ones({2}), ones({2})); }, advised(".jvp("));
}

}  // namespace
}  // namespace strata
