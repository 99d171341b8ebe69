#include <strata/dispatch/key_scope.h>
#include <strata/dispatch/library.h>
#include <strata/kernels/pointwise.h>
#include <strata/testing/matchers.h>
#include <strata/testing/replay.h>

#include <cmath>
#include <stdexcept>

namespace strata {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;

auto HasOnly(const std::string& words) { return ElementsAre(HasSubstr(words)); }

Tensor floats(const NestedList& values) { return values.to_tensor(); }

/// The recorded argument is [2, 4], a strided view of the storage [1, 2, 3, 4].
constexpr std::string_view argument =
    R"({"dtype":"float32","shape":[2],"strides":[2],"offset":1,"storage":[1,2,3,4]})";

std::string pair_of(std::string_view values, std::string_view more = "") {
  return fmt::format(R"({{"dtype":"float32","shape":[2],"values":{}{}}})", values, more);
}

std::string out(std::string_view results) { return fmt::format(R"("out":[{}])", results); }

/// One operator, whose kernel each test supplies.
class PassRule : public ::testing::Test {
 protected:
  template <class Kernel>
  void define(std::string_view signature, Kernel kernel) {
    lib.define(fmt::format("f{}", signature)).kernel(Key::cpu, kernel);
  }

  static std::vector<std::string> judge(std::string_view outcome,
                                        std::string_view under = "eager") {
    const RecordedCall call = RecordedCall::parse(
        fmt::format(R"({{"id":"a","op":"replay::f","args":[{}],{}}})", argument, outcome));
    return replay_call(call, parse_replay_mode(under)).mismatches;
  }

  Library lib{"replay"};
};

TEST_F(PassRule, ComparesValuesWithinTheRecordedTolerance) {
  define("(Tensor x) -> Tensor", [](const Tensor&) { return floats({10.0, 20.0}); });
  EXPECT_THAT(judge(out(pair_of("[10,20]"))), IsEmpty());
  EXPECT_THAT(judge(out(pair_of("[10,21]"))), HasOnly("at [1], is 20 but should be 21"));
  EXPECT_THAT(judge(out(pair_of("[10,21]")) + R"(,"rtol":0.03,"atol":0.5)"), IsEmpty());
  EXPECT_THAT(judge(out(pair_of(R"([10,"nan"])")) + R"(,"atol":99)"), HasOnly("should be nan"));
  EXPECT_THAT(judge(out(pair_of("false"))), IsEmpty());
  EXPECT_THAT(judge(out("null")), IsEmpty());
}

TEST_F(PassRule, ComparesTheCountKindDtypeAndShapeOfResults) {
  define("(Tensor x) -> Tensor[]",
         [](const Tensor&) { return std::vector{floats({1.0}), floats({2.0})}; });
  EXPECT_THAT(judge(out("null")), HasOnly("gave 2 results but should give 1"));
  EXPECT_THAT(judge(out("null,2")), HasOnly("should be the int 2"));
  EXPECT_THAT(judge(out("null," + pair_of("false"))),
              HasOnly("result 1 is float32[1] but should be float32[2]"));
  EXPECT_THAT(judge(out(R"({"dtype":"float64","shape":[1],"values":false},null)")),
              HasOnly("result 0 is float32[1] but should be float64[1]"));
}

TEST_F(PassRule, AScalarMustBeEqualAndOfTheSameKind) {
  define("(Tensor x) -> (int, float)", [](const Op&, Arguments) { return Values{1, NAN}; });
  EXPECT_THAT(judge(out(R"(1,{"float":"nan"})")), IsEmpty());
  EXPECT_THAT(judge(out("2,null")), HasOnly("is the int 1 but should be the int 2"));
  EXPECT_THAT(judge(out("true,null")), HasOnly("should be the bool"));
  EXPECT_THAT(judge(out(R"(null,{"float":1})")), HasOnly("result 1 is the float nan"));
  EXPECT_THAT(judge(out(pair_of("false") + ",null")), HasOnly("should be a tensor"));
}

TEST_F(PassRule, ComparesTheGeometryAndAliasingOfAView) {
  define("(Tensor(a) x) -> Tensor(a)", [](const Tensor& x) { return x.make_view(x.spec()); });
  const auto view = [](std::string_view more) { return out(pair_of("[2,4]", more)); };
  EXPECT_THAT(judge(view(R"(,"alias_of":0,"strides":[2],"offset":1)")), IsEmpty());
  EXPECT_THAT(judge(view(R"(,"alias_of":0,"strides":[1])")), HasOnly("has strides [2] but"));
  EXPECT_THAT(judge(view(R"(,"alias_of":0,"offset":0)")), HasOnly("has offset 1 but"));
  EXPECT_THAT(judge(view("")), HasOnly("should not share storage with argument 'x'"));
  EXPECT_THAT(judge(view(R"(,"alias_of":7)")), HasOnly("refers to argument 7"));
}

TEST_F(PassRule, ACopyIsNoView) {
  const ExcludeKeys unchecked(Key::schema_check);  // The kernel lies on purpose.
  define("(Tensor(a) x) -> Tensor(a)", [](const Tensor&) { return floats({2.0, 4.0}); });
  EXPECT_THAT(judge(out(pair_of("[2,4]", R"(,"alias_of":0)"))),
              HasOnly("should share storage with argument 'x'"));
}

TEST_F(PassRule, GeometryThatAddressesNothingIsNotCompared) {
  define("(Tensor(a) x) -> Tensor(a)[]", [](const Tensor& x) {
    return std::vector{x.make_view({{1}, x.dtype()}), x.make_view({{0}, x.dtype()})};
  });
  EXPECT_THAT(judge(out(R"({"dtype":"float32","shape":[1],"values":[1],"strides":[9],"alias_of":0},
                           {"dtype":"float32","shape":[0],"values":[],"strides":[9],"offset":9})")),
              IsEmpty());
}

TEST_F(PassRule, AWriteMustBeTheRecordedOne) {
  define("(Tensor(a!) x) -> ()", [](const Tensor& x) { x.data<float>()[2] = 9; });
  const auto after = [](std::string_view values, std::string_view place) {
    return fmt::format(R"("out":[],"after":[{}])", pair_of(values, place));
  };
  EXPECT_THAT(judge(after("[2,9]", R"(,"arg":0)")), IsEmpty());
  EXPECT_THAT(judge(after("[2,8]", R"(,"arg":0)")), HasOnly("argument 'x' is wrong"));
  EXPECT_THAT(judge(after("[2,9]", R"(,"arg":0,"item":1)")), HasOnly("which is no tensor"));
  EXPECT_THAT(judge(out("")), HasOnly("argument 'x' had element 3 of its storage changed"));
}

TEST_F(PassRule, AWriteBetweenTheElementsOfAWrittenViewFails) {
  const ExcludeKeys unchecked(Key::schema_check);  // The kernel lies on purpose.
  define("(Tensor(a!) x) -> ()", [](const Tensor& x) { x.data<float>()[1] = 9; });
  EXPECT_THAT(judge(fmt::format(R"("out":[],"after":[{}])", pair_of("[2,4]", R"(,"arg":0)"))),
              HasOnly("had element 2 of its storage changed"));
}

TEST_F(PassRule, AnErrorPassesOnlyWhereOneIsExpected) {
  define("(Tensor x) -> ()", [](const Tensor&) { throw ShapeError("too short"); });
  EXPECT_THAT(judge(R"("error":"value")"), IsEmpty());
  EXPECT_THAT(judge(out("")), HasOnly("the call failed: replay::f: too short"));
}

TEST_F(PassRule, SucceedingWhereAnErrorIsExpectedFails) {
  define("(Tensor x) -> ()", [](const Tensor&) {});
  EXPECT_THAT(judge(R"("error":"index")"), HasOnly("should report an error (index)"));
}

TEST_F(PassRule, AForeignExceptionIsNoReportOfAnError) {
  define("(Tensor x) -> ()", [](const Tensor&) { throw std::out_of_range("at"); });
  EXPECT_THAT(judge(R"("error":"index")"), HasOnly("no strata::Error"));
}

/// An unchecked result whose cotangent is [1, 10], and the argument's gradient.
std::string with_gradient(std::string_view values, std::string_view more = "") {
  return fmt::format(R"("out":[null],"grad":{{"cotangents":[{}],"inputs":[{}]}}{})",
                     pair_of("[1,10]"), pair_of(values, R"(,"arg":0)"), more);
}

TEST_F(PassRule, ComparesGradients) {
  lib.define("f(Tensor x) -> Tensor").composite([](const Tensor& x) { return x * x; });
  EXPECT_THAT(judge(with_gradient("[4,80]")), IsEmpty());
  EXPECT_THAT(judge(with_gradient("[4,8]")), HasOnly("the gradient of argument 'x' is wrong"));
}

TEST_F(PassRule, DifferentiatesThroughAWrittenArgument) {
  lib.define("f(Tensor(a!) x) -> Tensor(a!)").composite([](const Tensor& x) {
    EXPECT_EQ(x.strides(), Dims({2}));
    return x.mul_(3);
  });
  const std::string after = fmt::format(R"(,"after":[{}])", pair_of("[6,12]", R"(,"arg":0)"));
  EXPECT_THAT(judge(with_gradient("[3,30]", after)), IsEmpty());
}

TEST_F(PassRule, AGradientThatNeverArrivesIsZero) {
  lib.define("f(Tensor x) -> Tensor").composite([](const Tensor&) {
    return floats({1.0, 2.0}).requires_grad_() * 2;
  });
  EXPECT_THAT(judge(with_gradient("[0,0]")), IsEmpty());
  EXPECT_THAT(judge(with_gradient("[0,1]")), HasOnly("is 0 but should be 1"));
}

TEST_F(PassRule, AResultThatCannotBeDifferentiatedFails) {
  lib.define("f(Tensor x) -> Tensor").composite([](const Tensor& x) { return x.detach(); });
  EXPECT_THAT(judge(with_gradient("[0,0]")), HasOnly("differentiation failed"));
}

TEST_F(PassRule, ASchemaViolationFailsEvenWhereAnErrorIsExpected) {
  const ExcludeKeys unchecked(Key::schema_check);  // The kernel lies on purpose.
  define("(Tensor x) -> ()", [](const Tensor& x) { x.data<float>()[0] = 9; });
  const std::string after =
      fmt::format(R"("out":[],"after":[{}])", pair_of("[9,4]", R"(,"arg":0)"));
  EXPECT_THAT(judge(after), IsEmpty());
  EXPECT_THAT(judge(after, "schema-check"), HasOnly("the call failed"));
  EXPECT_THAT(judge(R"("error":"value")", "schema-check"), HasOnly("the call failed"));
}

TEST_F(PassRule, UnderFakeAShapeRuleMustAgreeWithItsKernel) {
  define("(Tensor x) -> Tensor", [](const Tensor& x) { return x.clone(); });
  const std::string same = out(pair_of("[2,4]"));
  EXPECT_THAT(judge(same, "fake"), HasOnly("only fakes fail"));
  EXPECT_THAT(judge(same, "trace"), HasOnly("no shape rule"));

  Library rules("rules", Library::Kind::implementation);
  const auto op = rules.extend("replay::f").shape(same_as_input);
  for (const char* const under : {"fake", "functionalize", "trace"}) {
    EXPECT_THAT(judge(same, under), IsEmpty()) << under;
  }
  op.shape([](const TensorSpec& x) { return TensorSpec(x.shape, {2}, x.dtype); });
  EXPECT_THAT(judge(same, "fake"), HasOnly("strides of output 0 is [2] when fake"));
}

TEST_F(PassRule, UnderFakeAnErrorMustComeFromTheShapeRuleUnlessItDependsOnData) {
  const auto op = lib.define("f(Tensor x) -> Tensor").shape(same_as_input);
  op.kernel(Key::cpu, [](const Tensor&) -> Tensor { throw ShapeError("too short"); });
  EXPECT_THAT(judge(R"("error":"value")", "fake"), HasOnly("but fakes give no error"));
  op.kernel(Key::cpu, [](const Tensor& x) {
    return x[0].item<double>() > 1 ? throw ValueError("too large") : x.clone();
  });
  EXPECT_THAT(judge(R"("error":"value")", "fake"), IsEmpty());
}

TEST_F(PassRule, UnderFakeTheBackwardPassRunsOnFakes) {
  lib.define("f(Tensor x) -> Tensor")
      .shape(same_as_input)
      .kernel(Key::cpu, [](const Tensor& x) { return x.contiguous(); })
      .vjp([](const Tensor& grad) { return tensor(grad.to_vector<float>()); });
  EXPECT_THAT(judge(with_gradient("[1,10]")), IsEmpty());
  EXPECT_THAT(judge(with_gradient("[1,10]"), "fake"), HasOnly("only fakes fail"));
}

TEST_F(PassRule, UnderVmapAnErrorMustStillBeReported) {
  const auto op = lib.define("f(Tensor x) -> Tensor").kernel(Key::cpu, [](const Tensor&) -> Tensor {
    throw ShapeError("too short");
  });
  EXPECT_THAT(judge(R"("error":"value")", "vmap"), IsEmpty());
  op.batch([](const BatchCall& call) { return BatchResult{{batch_first(call, 0) * 2}}; });
  EXPECT_THAT(judge(R"("error":"value")", "vmap"), HasOnly("reports no error"));
}

TEST_F(PassRule, EveryModeIsHeldToTheRecording) {
  lib.define("f(Tensor x) -> Tensor").composite([](const Tensor& x) { return x * x; });
  for (const ReplayMode mode : all_replay_modes) {
    const std::string_view under = to_string(mode);
    EXPECT_THAT(judge(out(pair_of("[4,16]")), under), IsEmpty()) << under;
    EXPECT_THAT(judge(out(pair_of("[4,17]")), under), HasOnly("is 16 but should be 17")) << under;
    EXPECT_THAT(judge(out(pair_of("[4,16]", R"(,"strides":[3])")), under), HasOnly("has strides"))
        << under;
    EXPECT_THAT(judge(with_gradient("[4,80]"), under), IsEmpty()) << under;
    EXPECT_THAT(judge(with_gradient("[4,8]"), under), HasOnly("gradient")) << under;
  }
  EXPECT_THROW((void)parse_replay_mode("water"), ValueError);
}

TEST_F(PassRule, UnderVmapASizeThatDependsOnDataIsRefusedAndCalledPlainly) {
  const auto nonzero_giving = [](std::string_view values) {
    return replay_call(
        RecordedCall::parse(fmt::format(
            R"({{"id":"a","op":"aten::nonzero","args":[{}],"out":[{{"dtype":"int64","shape":[2,1],"values":{}}}]}})",
            argument, values)),
        ReplayMode::vmap);
  };
  EXPECT_THAT(nonzero_giving("[0,1]"), ::testing::FieldsAre(IsEmpty(), false, true));
  EXPECT_THAT(nonzero_giving("[0,0]").mismatches, HasOnly("result 0 is wrong"));
}

}  // namespace
}  // namespace strata
