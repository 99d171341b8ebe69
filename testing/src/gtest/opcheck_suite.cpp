#include <gtest/gtest.h>
#include <strata/testing/opcheck_suite.h>

#include <algorithm>
#include <cctype>
#include <set>

namespace strata {
namespace {

class FunctionTest final : public ::testing::Test {
 public:
  explicit FunctionTest(std::function<void()> body) : body_(std::move(body)) {}

 private:
  void TestBody() override { body_(); }

  std::function<void()> body_;
};

/// Colons and dots would be separators in `--gtest_filter`.
std::string as_identifier(std::string op) {
  if (const size_t colons = op.find("::"); colons != std::string::npos) {
    op.erase(colons, 1);
  }
  std::ranges::replace_if(op, [](unsigned char c) { return std::isalnum(c) == 0; }, '_');
  return op;
}

void add_test(const std::string& suite, const std::string& name, SourceLocation where,
              std::function<void()> body) {
  static std::set<std::pair<std::string, std::string>> taken;
  std::string unique = name;
  for (int count = 2; !taken.emplace(suite, unique).second; ++count) {
    unique = fmt::format("{}_{}", name, count);
  }
  // As a plain `Test`, it can share its suite with those written with TEST.
  ::testing::RegisterTest(
      suite.c_str(), unique.c_str(), nullptr, nullptr, where.file, where.line,
      [body = std::move(body)]() -> ::testing::Test* { return new FunctionTest(body); });
}

}  // namespace

size_t register_opcheck_tests(const std::string& suite, std::vector<OpEntry> entries,
                              const OpcheckOptions& options, SourceLocation where) {
  if (entries.empty()) {
    add_test(suite, "HasEntries", where, [where] {
      ADD_FAILURE_AT(where.file, where.line)
          << "register_opcheck_tests was given no entries. op_entries() lists only those of "
             "operators that are already defined";
    });
  }
  for (OpEntry& each : entries) {
    const std::string name = each.op.empty() ? "Unnamed" : as_identifier(each.op);
    add_test(suite, name, where, [entry = std::move(each), options, where] {
      if (const OpcheckReport report = opcheck(entry, options); !report) {
        ADD_FAILURE_AT(where.file, where.line) << to_string(report);
      }
    });
  }
  return entries.size();
}

}  // namespace strata
