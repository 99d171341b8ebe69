#include <strata/runtime.h>
#include <strata/testing/replay.h>

#include "support.h"

// Recordings of results that are not unique, under every way of making the call.
namespace strata {
namespace {

using ::testing::Contains;
using ::testing::HasSubstr;
using ::testing::IsEmpty;

class ReplayKeys : public ::testing::TestWithParam<ReplayMode> {
 protected:
  /// The argument is the matrix [[3, -1], [4, 7]].
  static RecordedCall recording(std::string_view results) {
    return RecordedCall::parse(fmt::format(
        R"({{"id":"a","op":"factors::f","args":[{{"dtype":"float64","shape":[2,2],"strides":[2,1],)"
        R"("offset":0,"storage":[3,-1,4,7]}}],"out":[{}],"atol":1e-9}})",
        results));
  }

  static std::vector<std::string> faults(std::string_view results) {
    const CleanStateScope clean;  // A mode of the suite would stop calls from being compiled.
    const ReplayResult result = replay_call(recording(results), GetParam());
    EXPECT_FALSE(result.was_refused);
    return result.mismatches;
  }

  /// By Gram and Schmidt, with the second column of Q and row of R multiplied by `sign`. A wrong
  /// one takes only a `share` of the projection off.
  void define_qr(double sign, double share) {
    lib.define("f(Tensor a) -> (Tensor, Tensor)").composite([=](const Tensor& a) {
      const auto unit = [](const Tensor& x) { return x / sqrt(sum(x * x)); };
      const Tensor first = unit(a.select(1, 0));
      const Tensor second = unit(a.select(1, 1) - (share * sum(first * a.select(1, 1)) * first));
      const Tensor q = stack({first, sign * second}, 1);
      return std::tuple(q, matmul(q.t(), a));
    });
  }

  /// Gives each row of the matrix times `factor`, reversed.
  void define_roots(std::complex<double> factor) {
    lib.define("f(Tensor a) -> Tensor").composite([=](const Tensor& a) {
      return flip(a, {1}) * Scalar(factor);
    });
  }

  static constexpr std::string_view q_and_r =
      R"({"dtype":"float64","shape":[2,2],"values":false,"magnitudes":[0.6,0.8,0.8,0.6]},)"
      R"({"dtype":"float64","shape":[2,2],"values":false,"magnitudes":[5,5,0,5]})";

  static std::string roots(std::string_view elements) {
    return fmt::format(R"({{"dtype":"complex128","shape":[2,2],"values":false,"unordered":[{}]}})",
                       elements);
  }

  Library lib{"factors"};
};

TEST_P(ReplayKeys, AQrWithOtherSignsPasses) {
  define_qr(-1, 1);
  EXPECT_THAT(faults(q_and_r), IsEmpty());
}

TEST_P(ReplayKeys, AWrongQrFails) {
  define_qr(1, 0.99);
  EXPECT_THAT(faults(q_and_r), Contains(HasSubstr("result 0 has the wrong magnitudes")));
  EXPECT_THAT(faults(q_and_r), Contains(HasSubstr("result 1 has the wrong magnitudes")));
}

TEST_P(ReplayKeys, EigenvaluesMayBeReorderedButNotWrong) {
  define_roots({1, 2});
  EXPECT_THAT(faults(roots("[3,6],[-1,-2],[7,14],[4,8]")), IsEmpty());
  for (const char* const wrong :
       {"[3,-6],[-1,2],[4,8],[7,14]",     // Conjugated.
        "[3,6],[3,6],[4,8],[7,14]",       // One matched twice.
        "[4,8],[7,14],[3,6],[-1,-2]"}) {  // From the other matrix of a batch.
    EXPECT_THAT(faults(roots(wrong)), Contains(HasSubstr("is wrong in any order"))) << wrong;
  }
}

TEST_P(ReplayKeys, MayAliasLiftsOnlyTheRuleOnStorage) {
  lib.define("f(Tensor(a) a) -> Tensor(a)").composite([](const Tensor& a) { return alias(a); });
  const auto result = [](std::string_view values, std::string_view more) {
    return fmt::format(R"({{"dtype":"float64","shape":[2,2],"values":[{}]{}}})", values, more);
  };
  EXPECT_THAT(faults(result("3,-1,4,7", "")), Contains(HasSubstr("should not share storage")));
  EXPECT_THAT(faults(result("3,-1,4,7", R"(,"may_alias":true)")), IsEmpty());
  EXPECT_THAT(faults(result("3,1,4,7", R"(,"may_alias":true)")), Contains(HasSubstr("is wrong")));
}

TEST_P(ReplayKeys, SurviveWritingAndReading) {
  define_qr(1, 0.99);
  const RecordedCall again = RecordedCall::parse(recording(q_and_r).to_json());
  EXPECT_THAT(replay_call(again, GetParam()).mismatches, Contains(HasSubstr("wrong magnitudes")));
}

INSTANTIATE_TEST_SUITE_P(EveryMode, ReplayKeys, ::testing::ValuesIn(all_replay_modes));

TEST(UnknownKey, IsAnErrorWhereverItStands) {
  const std::string tensor = R"("dtype":"float32","shape":[1])";
  const std::string expected = "{" + tensor + R"(,"values":[1]@})";
  const std::string placed = "{" + tensor + R"(,"arg":0,"values":[1]@})";
  const std::string line =
      R"({"id":"a","op":"f","args":[{)" + tensor +
      R"(,"strides":[1],"offset":0,"storage":[1]@},{"complex":[1,2]@}],"out":[)" + expected +
      R"(],"after":[)" + placed + R"(],"grad":{"cotangents":[)" + expected + R"(],"inputs":[)" +
      placed + "]@}@}";
  const auto parse_with_key_at = [&](size_t position) {
    std::string text = line;
    if (position != std::string::npos) {
      text.insert(position, R"(,"sorted":true)");
    }
    std::erase(text, '@');
    return RecordedCall::parse(text);
  };
  EXPECT_NO_THROW((void)parse_with_key_at(std::string::npos));
  for (size_t at = line.find('@'); at != std::string::npos; at = line.find('@', at + 1)) {
    EXPECT_THAT([&] { return parse_with_key_at(at); }, Fails<IoError>("key")) << at;
  }
}

}  // namespace
}  // namespace strata
