#include <strata/higher_order/kernels.h>
#include <strata/modes/fake.h>
#include <strata/modes/vmap.h>
#include <strata/testing/matchers.h>
#include <strata/testing/op_database.h>

#include <algorithm>
#include <cctype>

namespace strata {
namespace {

using ::testing::IsEmpty;

constexpr std::array<std::string_view, 3> builtin_namespaces = {"aten", "strata", "higher_order"};

std::vector<std::string> builtin_entry_names() {
  std::vector<std::string> names;
  for (const std::string_view name_space : builtin_namespaces) {
    for (const OpEntry& entry : op_entries(name_space)) {
      names.push_back(entry.op);
    }
  }
  return names;
}

class BuiltinEntry : public ::testing::TestWithParam<std::string> {
 protected:
  static OpEntry entry() {
    static const std::vector<OpEntry> all = op_entries();
    return *std::ranges::find(all, GetParam(), &OpEntry::op);
  }
};

/// The checks that have no reason to be skipped for this entry.
std::vector<Check> checks_that_apply(const OpEntry& entry) {
  const Op op = get_op(entry.op);
  std::vector<Check> checks = {Check::schema, Check::fake, Check::trace};
  const auto is_tensor = [](const Parameter& argument) { return argument.type.holds_tensors(); };
  if (std::ranges::none_of(op.schema().arguments, is_tensor)) {
    return checks;
  }
  if (entry.supports.vmap && !op.has_tag(Tag::data_dependent)) {
    checks.push_back(Check::vmap);
  }
  if (entry.supports.gradient && std::ranges::any_of(entry.dtypes, is_inexact) &&
      !op.functional_form().value_or(op).has_tag(Tag::non_differentiable)) {
    checks.push_back(Check::gradient);
  }
  return checks;
}

TEST_P(BuiltinEntry, PassesOpcheck) {
  const int64_t looped = looped_call_count();
  const OpcheckReport report = opcheck(entry());
  EXPECT_THAT(report, Passes());
  for (const Check check : checks_that_apply(entry())) {
    EXPECT_NE(report[check].status, CheckResult::Status::skipped)
        << to_string(check) << " was skipped, as " << report[check].detail;
  }
  if (!get_op(GetParam()).has_tag(Tag::data_dependent)) {
    EXPECT_EQ(looped_call_count(), looped) << "it needs a batch rule";
  }
}

TEST_P(BuiltinEntry, LeavesOutOnlyTheDTypesThatTheOperatorRefuses) {
  OpEntry other = entry();
  const auto is_taken = [&](DType dtype) {
    other.dtypes = {dtype};
    try {
      return static_cast<bool>(opcheck(other, {.checks = {Check::schema}, .variants = false}));
    } catch (const Error&) {
      return false;  // There are no samples in that dtype.
    }
  };
  for (const DType dtype : all_dtypes) {
    EXPECT_EQ(is_taken(dtype), std::ranges::count(entry().dtypes, dtype) == 1) << to_string(dtype);
  }
}

TEST_P(BuiltinEntry, RefusesComplexTensorsUnlessItListsThem) {
  if (std::ranges::any_of(entry().dtypes, is_complex)) {
    return;
  }
  const Op op = get_op(GetParam());
  Sampler make(entry().widest_dtype());
  const Sample sample = entry().samples(make).at(0);
  const Values args =
      map_tensors(op.schema().bind(sample.args, sample.keywords), [&](const Tensor& x) {
        return x.dtype() == make.dtype() ? x.detach().to(DType::complex128) : x;
      });
  if (std::ranges::none_of(tensors_of(args), is_complex, &Tensor::dtype)) {
    return;
  }
  EXPECT_THROW((void)op.call(args), TypeError);
  FakeMode fakes;
  const Values fake_args = with_tensors(args, fakes.from_real(tensors_of(args)));
  const ModeScope scope(fakes);
  EXPECT_THROW((void)op.call(fake_args), TypeError) << "on fakes";
}

INSTANTIATE_TEST_SUITE_P(Database, BuiltinEntry, ::testing::ValuesIn(builtin_entry_names()),
                         [](const ::testing::TestParamInfo<std::string>& test) {
                           std::string name = test.param;
                           std::ranges::replace_if(
                               name, [](unsigned char c) { return std::isalnum(c) == 0; }, '_');
                           return name;
                         });

TEST(Database, HasAnEntryForEveryBuiltinPrimitive) {
  const std::vector<std::string> entered = builtin_entry_names();
  std::vector<std::string> missing;
  for (const Op& op : all_ops()) {
    const std::string name_space = op.name().substr(0, op.name().find("::"));
    if (std::ranges::count(builtin_namespaces, name_space) == 1 && !op.is_composite() &&
        op.name() != "aten::_print" &&  // It has no tensor to check, and would fill the log.
        std::ranges::count(entered, op.full_name()) == 0) {
      missing.push_back(op.full_name());
    }
  }
  EXPECT_THAT(missing, IsEmpty()) << "add them in testing/src/database/entries/";
}

}  // namespace
}  // namespace strata
