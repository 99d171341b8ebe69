#include <fmt/ranges.h>
#include <gmock/gmock.h>
#include <strata/core/shape_env.h>
#include <strata/core/tensor.h>

#include <cmath>
#include <thread>

namespace strata {
namespace {

using ::testing::AllOf;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;
using ::testing::Optional;
using ::testing::ThrowsMessage;

class Symbolic : public ::testing::Test {
 protected:
  [[nodiscard]] std::vector<std::string> guards() const {
    std::vector<std::string> texts;
    for (const SymBool guard : env.guards()) {
      texts.push_back(to_string(guard));
    }
    return texts;
  }

  ShapeEnv env;
  SymInt s0 = env.new_symbol(6);
  SymInt s1 = env.new_symbol(4);
  SymInt s2 = env.new_symbol(6);
  SymInt u0 = env.new_unbacked_int("aten::nonzero");
  SymInt u1 = env.new_unbacked_int("aten::item", SymRange::all());
};

TEST_F(Symbolic, EqualExpressionsHaveEqualWords) {
  EXPECT_EQ(((s0 + s1) * (s0 - s1)).word(), (s0 * s0 - s1 * s1).word());
  EXPECT_EQ(sym_max(s0, s1).word(), sym_max(s1, s0).word());
  EXPECT_EQ((2 * s0 == 2 * s1).word(), (s1 == s0).word());
  EXPECT_EQ((3 * s0 > 4).word(), (s0 >= 2).word());
  EXPECT_EQ((s0 + 3 - s0).word(), 3);
}

TEST_F(Symbolic, ClampsFromOneSideMerge) {
  EXPECT_EQ(sym_max(sym_max(s0 - 1, 0) - 2, 0).word(), sym_max(s0 - 3, 0).word());
  EXPECT_EQ(sym_min(sym_min(u1, 9) + 2, 5).word(), sym_min(u1 + 2, 5).word());
  EXPECT_EQ(sym_max(sym_max(u1, 4) - 1, 0).word(), (sym_max(u1, 4) - 1).word());
  EXPECT_EQ(to_string(sym_min(sym_max(u1, 0), 5)), "min(max(u1, 0), 5)");
}

TEST_F(Symbolic, DividesExactlyWhereItCan) {
  EXPECT_EQ(to_string(6 * s0 * s1 / (2 * s1)), "3*s0");
  EXPECT_EQ(to_string((2 * s0 + 4) / 2), "s0 + 2");
  EXPECT_EQ(to_string((s0 * s1 + s1) / (s0 + 1)), "s1");
  EXPECT_EQ(to_string(s0 * s1 % s1), "0");
  EXPECT_EQ(to_string((4 * s0 + 5) % 2), "1");
  EXPECT_EQ(to_string(2 * s0 * s1 / (4 * s1)), "s0 // 2");
}

TEST_F(Symbolic, PrintsWithFewParentheses) {
  EXPECT_EQ(to_string(s0 * s1 + 2), "s0*s1 + 2");
  EXPECT_EQ(to_string((s0 + 1) / 2), "(s0 + 1) // 2");
  EXPECT_EQ(to_string(s0 / (2 * s1)), "s0 // (2*s1)");
  EXPECT_EQ(to_string(s0 / 2 * 3), "3*(s0 // 2)");
  EXPECT_EQ(to_string(-(s0 / 2)), "-(s0 // 2)");
  EXPECT_EQ(to_string(5 - s0), "5 - s0");
  EXPECT_EQ(to_string(sym_max(0, u0 - 1)), "max(u0 - 1, 0)");
  EXPECT_EQ(to_string(s0 != 1), "s0 != 1");
  EXPECT_EQ(to_string(u0 > 1), "u0 >= 2");
  EXPECT_EQ(to_string(s0 < s1), "s0 < s1");
  EXPECT_EQ(to_string(s0 < 5), "s0 <= 4");
  EXPECT_EQ(to_string((s0 == 2) | (s1 == 3)), "(s0 == 2) | (s1 == 3)");
  EXPECT_EQ(to_string(env.new_symbol(2, {}, "batch") * 2), "2*batch");
}

TEST_F(Symbolic, RangesDecideWithoutGuards) {
  const SymInt small = env.new_symbol(3, {2, 6});
  EXPECT_EQ(sym_max(small, 1).word(), small.word());
  EXPECT_EQ(range_of(small * 2 + s0 % 3), (SymRange{4, 14}));
  EXPECT_TRUE(is_known(sym_min(s0, u1) <= s0));
  EXPECT_TRUE(is_known(s0 / 2 <= s0));
  EXPECT_TRUE(is_known(u1 % (s0 + 1) <= s0));
  EXPECT_TRUE(is_known(2 * u1 != 1));
  EXPECT_FALSE(is_known(s0 > 0));
  EXPECT_FALSE(is_known(s0 != 1));
  EXPECT_THAT(guards(), IsEmpty());
}

TEST_F(Symbolic, ASliceLiesWithinItsDimensionWhateverTheBounds) {
  const SymInt start = sym_min(sym_max(u1, 0), u0);
  const SymInt end = sym_min(sym_max(s0 - 3, start), u0);
  for (const SymInt length : {end - start, (end - start + 2) / 3}) {
    EXPECT_TRUE(is_known(length >= 0));
    EXPECT_TRUE(is_known(start + length <= u0));
  }
  EXPECT_EQ(sym_min(INT64_MAX, u1).word(), u1.word());
  EXPECT_EQ(sym_max(INT64_MIN, u1).word(), u1.word());
  EXPECT_TRUE(is_known(u1 >= INT64_MIN));
  EXPECT_TRUE(is_known(u1 <= INT64_MAX));
  EXPECT_TRUE(is_known(INT64_MIN + u0 < u0));
}

TEST_F(Symbolic, ADenseTensorIsSeenToBeSoWithoutGuards) {
  for (const Shape& shape : {Shape{s0, s1, s2}, Shape{u0, s0, 3, u0 + 1, s1}, Shape{s0, s0, u0}}) {
    const TensorSpec spec(shape, DType::float32);
    const Tensor tensor(spec, Storage::placeholder(spec.extent() * 4));
    EXPECT_TRUE(tensor.is_contiguous());
    EXPECT_TRUE(spec.is_dense());
    EXPECT_FALSE(spec.may_self_overlap()) << spec;
    EXPECT_TRUE(identical(spec.like(spec.dtype), spec));
  }
  EXPECT_THAT(guards(), IsEmpty());
  EXPECT_THAT(env.assertions(), IsEmpty());
}

TEST_F(Symbolic, ComparingStridesCancelsWhatTheyShare) {
  const Shape strides = contiguous_strides({s0, s1, s2});
  EXPECT_EQ(to_string(strides[1] < strides[0]), "s1 >= 2");
}

TEST_F(Symbolic, AGuardIsRecordedOnceAndNarrowsRanges) {
  EXPECT_FALSE(s0 == 1);
  EXPECT_TRUE(s0 != 1);
  EXPECT_TRUE(s0 != 0);
  EXPECT_TRUE(s0 >= 2);
  EXPECT_THAT(guards(), ElementsAre("s0 != 1", "s0 != 0"));
  EXPECT_EQ(range_of(s0).min, 2);
  EXPECT_EQ(sym_max(s0, 1).word(), s0.word());
}

TEST_F(Symbolic, AnEqualityRewritesLaterExpressionsAndEarlierFacts) {
  const SymInt old = s2 * s1;
  EXPECT_TRUE(s1 < s2);
  EXPECT_TRUE(s0 == s2);
  EXPECT_EQ(to_string(old + 1), "s0*s1 + 1");
  EXPECT_EQ(to_string(old), "s1*s2");
  EXPECT_TRUE(s1 < s0);
  EXPECT_EQ(s1.guard(), 4);
  EXPECT_EQ(to_string(simplify(old)), "4*s0");
  EXPECT_EQ(s1.known(), 4);
  EXPECT_THAT(guards(), ElementsAre("s1 < s2", "s0 == s2", "s1 == 4"));
}

TEST_F(Symbolic, FactsCombine) {
  check(u1 < u0);
  check(u0 <= s0);
  EXPECT_TRUE(is_known(u1 < s0));
  EXPECT_TRUE(s0 % 3 == 0);
  EXPECT_TRUE(is_known(s0 / 3 * 3 == s0));
  EXPECT_TRUE(s1 * s2 != 0);
  EXPECT_TRUE(is_known(s2 > 0));
}

TEST_F(Symbolic, ABranchOnDataNamesTheOperatorAndTheChecks) {
  EXPECT_THAT([&] { return static_cast<bool>(u0 > 1); },
              ThrowsMessage<DataDependentError>(AllOf(HasSubstr("u0 comes from aten::nonzero"),
                                                      HasSubstr("check(u0 >= 2)"),
                                                      HasSubstr("check(u0 <= 1)"))));
  EXPECT_THAT([&] { return (u1 + s0).guard(); },
              ThrowsMessage<DataDependentError>(HasSubstr("check(s0 + u1 == n)")));
  EXPECT_FALSE(guard_or_false(u0 > 1));
  EXPECT_THAT(guards(), IsEmpty());
  EXPECT_TRUE((u0 > 1) | (s0 > 1));
  EXPECT_THAT(guards(), ElementsAre("s0 >= 2"));
}

TEST_F(Symbolic, ACheckOnDataBecomesAnAssertion) {
  check(u0 >= 2, "needs two rows");
  check(u0 >= 1);
  EXPECT_TRUE(u0 != 0);
  EXPECT_TRUE(expect(u1 == s0 + 1));
  EXPECT_EQ(to_string(u1 * 2), "2*s0 + 2");
  ASSERT_EQ(env.assertions().size(), 2);
  EXPECT_EQ(env.assertions()[0].message, "needs two rows");
  EXPECT_THROW(check(u0 < 2), ValueError);
  EXPECT_THAT([&] { check(s0 == 7); }, ThrowsMessage<ValueError>(HasSubstr("s0 == 7")));
}

TEST_F(Symbolic, BoolsAndFloatsFromDataAreOpaque) {
  const SymBool flag = env.new_unbacked_number("aten::item", Scalar::Kind::boolean).to_sym_bool();
  EXPECT_THROW((void)static_cast<bool>(flag), DataDependentError);
  check(!flag);
  EXPECT_FALSE(flag);
  const Scalar number = env.new_unbacked_number("aten::item", Scalar::Kind::floating);
  EXPECT_THROW((void)number.to<double>(), DataDependentError);
  Bindings bindings(env);
  EXPECT_EQ(bindings.bind(number, 2.5), std::nullopt);
  EXPECT_EQ(bindings.evaluate(number).to<double>(), 2.5);
}

TEST_F(Symbolic, TellsWhatAnExpressionIsMadeOf) {
  EXPECT_TRUE(is_symbol(u0));
  EXPECT_FALSE(is_symbol(u0 + 1));
  EXPECT_EQ(fmt::format("{}", fmt::join(symbols_of(sym_max(u0, s1) / s1), " ")), "s1 u0");
  EXPECT_EQ(example_of(s0 * s1)->to<int64_t>(), 24);
  EXPECT_FALSE(example_of(s0 * u0));
  EXPECT_TRUE(ShapeEnv::of(s0) == env);
}

TEST_F(Symbolic, RefusesWhatTheExampleWould) {
  const SymInt huge = env.new_symbol(int64_t{1} << 32);
  EXPECT_THROW((void)(huge * huge), ShapeError);
  EXPECT_THROW((void)(u0 * INT64_MAX * 2), ShapeError);
  EXPECT_THROW((void)(s0 / 0), ValueError);
  EXPECT_THROW((void)(s1 / (s0 - s2)), ValueError);
  EXPECT_THROW((void)env.new_symbol(1, {2, 6}), ValueError);
}

TEST_F(Symbolic, ForeignAndExpiredSymbolsAreErrors) {
  SymInt expired;
  {
    const ShapeEnv other;
    expired = other.new_symbol(3);
    EXPECT_THAT([&] { return s0 + expired; }, ThrowsMessage<ValueError>(HasSubstr("another")));
  }
  const ShapeEnv later;
  EXPECT_NE(later.new_symbol(3).word(), expired.word());
  EXPECT_THAT([&] { return expired + 1; }, ThrowsMessage<ValueError>(HasSubstr("destroyed")));
  EXPECT_EQ(to_string(expired), "<expired symbol>");
}

TEST_F(Symbolic, BindingSolvesDerivedSizesAndComparesRepeats) {
  Bindings bindings(env);
  EXPECT_THAT(bindings.bind(2 * s0 + 1, 8), Optional(HasSubstr("no integer s0")));
  EXPECT_EQ(bindings.bind(2 * s0 + 1, 7), std::nullopt);
  EXPECT_EQ(bindings.bind(s0, 3), std::nullopt);
  EXPECT_EQ(bindings.bind(s0 + 1, 5), "expected s0 + 1, but got 5 (s0 = 3)");
  EXPECT_THAT(bindings.bind(s1, 1.5), Optional(HasSubstr("a float")));
  EXPECT_EQ(bindings.bind(NAN, NAN), std::nullopt);
  EXPECT_THROW((void)bindings.bind(s1 * s2, 4), ValueError);
  EXPECT_THAT([&] { return bindings.evaluate(s0 + s1); },
              ThrowsMessage<ValueError>(HasSubstr("s1 has no value")));
}

TEST_F(Symbolic, BindingsSayWhichRangeGuardOrAssertionFails) {
  const SymInt small = env.new_symbol(3, {2, 6});
  EXPECT_TRUE(small < s0);
  check(u0 < s0, "too many");
  const auto bound_to = [&](int64_t value) {
    Bindings bindings(env);
    EXPECT_FALSE(bindings.bind(small, value) || bindings.bind(s0, 5) || bindings.bind(u0, value));
    return bindings;
  };
  EXPECT_EQ(bound_to(4).check_guards(), std::nullopt);
  EXPECT_EQ(bound_to(1).check_guards(), "s3 is 1, which lies outside its range [2, 6]");
  EXPECT_EQ(bound_to(6).check_guards(), "the guard s3 < s0 does not hold (s0 = 5, s3 = 6)");
  EXPECT_EQ(bound_to(6).check(env.assertions()[0]),
            "the assertion u0 < s0 does not hold (s0 = 5, u0 = 6): too many");
}

TEST_F(Symbolic, BindingToOtherSymbolsCarriesExpressionsAndGuardsOver) {
  EXPECT_TRUE(s0 > 2);
  const ShapeEnv other;
  const SymInt n = other.new_symbol(5, {}, "n");
  Bindings bindings(env);
  EXPECT_FALSE(bindings.bind(s0, 2 * n) || bindings.check_guards());
  EXPECT_EQ(to_string(bindings.evaluate(s0 / 2 + 1)), "n + 1");
  ASSERT_EQ(other.guards().size(), 1);
  EXPECT_EQ(to_string(other.guards()[0]), "n >= 2");
}

TEST_F(Symbolic, ThreadsShareAFinishedEnvironmentAndTraceInTheirOwn) {
  const SymInt size = sym_max(s0 - 1, 0) * 2;
  const auto work = [&] {
    for (int64_t i = 1; i < 200; ++i) {
      const ShapeEnv own;
      Bindings bindings(env);
      ASSERT_FALSE(bindings.bind(s0, own.new_symbol(i)));
      ASSERT_EQ(bindings.evaluate(size).to<int64_t>(), (i - 1) * 2);
    }
  };
  const std::jthread first(work);
  const std::jthread second(work);
}

}  // namespace
}  // namespace strata
