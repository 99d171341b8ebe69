#include <strata/autograd/gradcheck.h>
#include <strata/runtime.h>
#include <strata/testing/backend_check.h>
#include <strata/testing/op_database.h>
#include <strata/testing/test_device.h>

#include "support.h"

// The checks on complex numbers: right operators pass, and no fault hides in an imaginary part.
namespace strata {
namespace {

using ::testing::AllOf;
using ::testing::HasSubstr;
using ::testing::Not;

class ComplexChecks : public ::testing::Test {
 protected:
  using Complex = std::complex<double>;

  auto define(const std::string& name, const std::function<Tensor(const Tensor&)>& formula) {
    return lib_.define(name + "(Tensor x) -> Tensor")
        .shape(same_as_input)
        .kernel(Key::cpu, [formula](const Tensor& x, Tensor& out) { out.copy_(formula(x)); });
  }

  auto squaring() {
    return define("squared", [](const Tensor& x) { return x * x; });
  }

  [[nodiscard]] std::string gradcheck_failure(const Op& op) const {
    return gradcheck([&](const Tensor& x) { return op.call({x})[0].as<Tensor>(); }, z_).failure;
  }

  [[nodiscard]] CheckResult result_of(const Op& op, Check check) const {
    return opcheck(op, Sample{z_}, {.checks = {check}})[check];
  }

  Library lib_{"wavy"};
  Tensor z_ = Sampler(DType::complex64)({2, 3}, -2, 2);
};

TEST_F(ComplexChecks, ASamplerDrawsBothParts) {
  const Tensor parts = view_as_real(Sampler(DType::complex128)({50}, 2, 3));
  EXPECT_TRUE(all(logical_and(parts >= 2, parts < 3)).item<bool>());
  EXPECT_FALSE(any(parts.select(1, 0) == parts.select(1, 1)).item<bool>());
}

TEST_F(ComplexChecks, MatchersSeeImaginaryParts) {
  const Tensor z = tensor({Complex(1, 2), Complex(1, 0)});
  EXPECT_THAT(z, HasValues({Complex(1, 2), 1}));
  EXPECT_THAT(z, Not(HasValues({1, 1})));
  EXPECT_THAT(z, Not(IsClose(conj(z))));
  EXPECT_THAT(real(z), Not(HasValues({Complex(1, 2), 1})));
  EXPECT_THAT(z != 0, Not(HasValues({Complex(1, 2), 1})));
}

TEST_F(ComplexChecks, ARightRulePassesEveryCheck) {
  const Op op = squaring()
                    .vjp([](const Tensor& grad, const Tensor& x) { return grad * conj(2 * x); })
                    .jvp([](const Tensor& tangent, const Tensor& x) { return tangent * 2 * x; });
  const OpcheckReport report = opcheck(op, Sample{z_});
  EXPECT_THAT(report, Passes());
  for (const Check check :
       {Check::values, Check::gradient, Check::second_gradient, Check::forward_mode, Check::vmap}) {
    EXPECT_EQ(report[check].status, CheckResult::Status::passed) << to_string(check);
  }
  EXPECT_EQ(gradcheck_failure(op), "");
}

TEST_F(ComplexChecks, GradcheckTakesMixedInputsAndResultsTwice) {
  const auto f = [](const Tensor& z, const Tensor& x) {
    return std::pair(abs(z) * x, exp(z * x) * conj(z));
  };
  EXPECT_EQ(gradcheck({.second_order = true}, f, z_, tensor({0.5, -0.25, 0.75})).failure, "");
}

TEST_F(ComplexChecks, AForgottenConjugationIsNamed) {
  const Op op = squaring().vjp([](const Tensor& grad, const Tensor& x) { return grad * 2 * x; });
  EXPECT_THAT(result_of(op, Check::gradient).detail,
              AllOf(HasSubstr("part of the gradient by 'x'"), HasSubstr("forgets a conjugation")));
  EXPECT_THAT(gradcheck_failure(op), HasSubstr("forgets a conjugation"));
}

TEST_F(ComplexChecks, AnEntryIsCheckedInRealAndInComplexNumbers) {
  const Op op =
      squaring()
          .vjp([](const Tensor& grad, const Tensor& x) { return grad * conj(2 * x); })
          .jvp([](const Tensor& tangent, const Tensor& x) { return tangent * conj(2 * x); });
  OpEntry entry{.op = op.full_name(),
                .samples = [](Sampler& make) { return Samples{{make({3})}}; },
                .dtypes = {DType::float64}};
  const OpcheckOptions options{.checks = {Check::forward_mode}};
  EXPECT_THAT(opcheck(entry, options), Passes());
  entry.dtypes = inexact_dtypes;
  EXPECT_EQ(entry.widest_dtype(), DType::float64);
  EXPECT_THAT(opcheck(entry, options)[Check::forward_mode].detail,
              HasSubstr("with no conjugation"));
}

TEST_F(ComplexChecks, ARuleThatTakesAFunctionForHolomorphicIsNamed) {
  const Op op = define("power", [](const Tensor& x) { return x * conj(x); })
                    .vjp([](const Tensor& grad, const Tensor& x) { return grad * 2 * x; })
                    .jvp([](const Tensor& tangent, const Tensor& x) { return tangent * 2 * x; })
                    .tag(Tag::holomorphic);
  EXPECT_THAT(result_of(op, Check::gradient).detail, HasSubstr("is not holomorphic"));
  EXPECT_THAT(result_of(op, Check::forward_mode).detail, HasSubstr("is not holomorphic"));
  EXPECT_THAT(gradcheck_failure(op), HasSubstr("is not holomorphic"));
}

TEST_F(ComplexChecks, ASecondDerivativeThatLosesAnImaginaryPartFails) {
  const Op op = squaring().vjp([](const Tensor& grad, const Tensor& x) {
    return grad * 2 * complex(real(x), -imag(x).detach());
  });
  EXPECT_THAT(opcheck(op, Sample{z_}, {.checks = {Check::gradient, Check::second_gradient}}),
              FailsAt(Check::second_gradient));
}

TEST_F(ComplexChecks, AWrongImaginaryPartFailsAndIsShrunkToATest) {
  const Op op = define("same", [](const Tensor& x) { return conj(x); });
  const CheckResult result =
      opcheck(op, Sample{z_}, {.checks = {Check::values}, .reference = [](const Tensor& x) {
                                 return x.clone();
                               }})[Check::values];
  EXPECT_EQ(result.status, CheckResult::Status::failed);
  EXPECT_THAT(result.reproducer,
              AllOf(HasSubstr("tensor({{std::complex<double>("), HasSubstr("DType::complex64)")));
}

TEST_F(ComplexChecks, AReproducerSpellsAComplexScalar) {
  const Op op =
      lib_.define("scaled(Tensor x, Scalar s) -> Tensor")
          .shape([](const TensorSpec& x) { return same_as_input(x); })
          .kernel(Key::cpu, [](const Tensor& x, const Scalar& s, Tensor& out) { out.copy_(x * s); })
          .vjp([](const Tensor& grad, Unused, const Scalar& s) { return grad * s; });
  // As a reproducer writes it.
  const Tensor x = tensor({std::complex<double>(1.9, 1.7)}, DType::complex64);
  EXPECT_THAT(opcheck(op, Sample{x, std::complex<double>(1.0, -2.5)})[Check::gradient].reproducer,
              HasSubstr("Sample{x, std::complex<double>(1.0, -2.5)}"));
}

TEST_F(ComplexChecks, Complex64IsHeldToComplex128) {
  const Op op =
      define("same", [](const Tensor& x) { return x.dtype() == DType::complex64 ? conj(x) : x; });
  EXPECT_THAT(result_of(op, Check::values).detail, HasSubstr("against the call in complex128"));
}

TEST_F(ComplexChecks, AnImaginaryPartThatIsNeverWrittenIsNamed) {
  const Op op =
      lib_.define("half_done(Tensor x) -> Tensor")
          .shape(same_as_input)
          .kernel(Key::cpu, [](const Tensor& x, Tensor& out) { real(out).copy_(real(x)); });
  for (const DType dtype : complex_dtypes) {
    EXPECT_THAT(opcheck(op, Sample{z_.to(dtype)})[Check::memory].detail,
                HasSubstr("the imaginary part of element 0 was never written"));
  }
}

TEST_F(ComplexChecks, ABatchRuleThatConjugatesFails) {
  const Op op = squaring().batch([](const BatchCall& call) {
    return BatchResult{call.op.call({conj(batch_first(call, 0))})};
  });
  EXPECT_EQ(result_of(op, Check::vmap).status, CheckResult::Status::failed);
}

TEST_F(ComplexChecks, PausesDoNotHarmALongProduct) {
  Sampler make(DType::complex64);
  EXPECT_THAT(opcheck(get_op("aten::mm"), Sample{make({2, 8201}), make({8201, 4})},
                      {.checks = {Check::threads}}),
              Passes());
}

TEST_F(ComplexChecks, ArgumentsMayViewOneStorageInTwoDtypes) {
  const Tensor memory = Sampler(DType::float32)({7});
  const Tensor z = view_as_complex(memory.narrow(0, 0, 6).view({3, 2}));
  EXPECT_THAT(opcheck("aten::mul.Tensor", Sample{z, memory.narrow(0, 4, 3)}), Passes());
}

TEST_F(ComplexChecks, ABackendMeetsComplexNumbersOnlyIfItAsksForThem) {
  Library aten("aten", Library::Kind::implementation);
  aten.extend("exp").kernel(test_device().key(), [](const Op& op, Arguments args) {
    const auto y = cpu_fallback(op, args)[0].as<Tensor>();
    return Values{is_complex(y.dtype()) ? conj(y) : y};
  });
  const std::vector<Op> ops = {get_op("aten::exp"), get_op("aten::complex")};
  const BackendReport of_reals = check_backend(test_device(), {.ops = ops});
  EXPECT_TRUE(of_reals) << to_string(of_reals);
  const BackendReport of_all = check_backend(test_device(), {.ops = ops, .dtypes = inexact_dtypes});
  EXPECT_THAT(of_all.ops[0].fault, HasSubstr("output 0 is wrong"));
  EXPECT_EQ(of_all.ops[1].fault, "");
  EXPECT_GT(of_all.ops[1].calls, of_reals.ops[1].calls);
}

}  // namespace
}  // namespace strata
