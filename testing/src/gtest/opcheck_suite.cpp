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

/// Gathers what the tests of one backend find, and prints the summary after the last.
class BackendSummary final : public ::testing::Environment {
 public:
  explicit BackendSummary(Device device) : report{.device = device} {}

  void TearDown() override {
    if (!report.ops.empty()) {
      fmt::print("{}", report.summary());
      report.ops.clear();  // The tests may be repeated.
    }
  }

  BackendReport report;
};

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

size_t register_backend_tests(const std::string& suite, Device device,
                              const BackendCheckOptions& options, SourceLocation where) {
  auto* const summary = new BackendSummary(device);
  ::testing::AddGlobalTestEnvironment(summary);  // It takes ownership.
  const auto check = [=](std::vector<Op> ops) {
    BackendCheckOptions these = options;
    these.ops = std::move(ops);
    for (OpConformance& result : check_backend(device, these).ops) {
      if (result.has_failed()) {
        ADD_FAILURE_AT(where.file, where.line) << to_string(result);
      }
      summary->report.ops.push_back(std::move(result));
    }
  };
  std::set<std::string> covered;
  for (const OpEntry& entry : op_entries()) {
    if (const Op op = get_op(entry.op);
        options.ops.empty() || std::ranges::count(options.ops, op) > 0) {
      covered.insert(op.full_name());
      add_test(suite, as_identifier(entry.op), where, [check, op] { check({op}); });
    }
  }
  // Listed only when it runs, so that it also has the operators that are defined later.
  add_test(suite, "Composites", where, [check, covered, chosen = options.ops] {
    std::vector<Op> rest = chosen.empty() ? all_ops() : chosen;
    std::erase_if(rest, [&](const Op& op) { return covered.contains(op.full_name()); });
    if (!rest.empty()) {
      check(std::move(rest));
    }
  });
  return covered.size() + 1;
}

}  // namespace strata
