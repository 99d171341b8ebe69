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

TEST_P(BuiltinEntry, PassesOpcheckWithoutLoopingUnderVmap) {
  const int64_t looped = detail::looped_call_count();
  EXPECT_THAT(opcheck(entry()), Passes());
  if (!get_op(GetParam()).has_tag(Tag::data_dependent)) {
    EXPECT_EQ(detail::looped_call_count(), looped) << "it needs a batch rule";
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
  for (const DType dtype : every_dtype) {
    EXPECT_EQ(is_taken(dtype), std::ranges::count(entry().dtypes, dtype) == 1) << to_string(dtype);
  }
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
        std::ranges::count(entered, op.full_name()) == 0) {
      missing.push_back(op.full_name());
    }
  }
  EXPECT_THAT(missing, IsEmpty()) << "add them in testing/src/database/entries/";
}

}  // namespace
}  // namespace strata
