#include <strata/testing/schema_checked.h>

#include <cstdio>
#include <cstdlib>
#include <optional>
#include <string_view>

namespace strata {
namespace {

/// Has `checker` check a call, and tells Google Test of a violation before the test can catch it.
Values check_and_report(SchemaCheckMode& checker, const Op& op, Arguments args) {
  try {
    return checker.handle(op, args);
  } catch (const SchemaViolation& violation) {
    // One that names its operator has already left a call, so it is another check's to report.
    if (violation.op().empty()) {
      ADD_FAILURE_AT(nullptr, -1) << fmt::format("{} broke its schema: {}", op, violation.what());
    }
    throw;
  }
}

class Reporter final : public Mode {
 public:
  explicit Reporter(SchemaCheckMode& checker) : Mode(Key::schema_check), checker_(checker) {}

  Values handle(const Op& op, Arguments args) override {
    return check_and_report(checker_, op, args);
  }

 private:
  SchemaCheckMode& checker_;
};

class Listener final : public ::testing::EmptyTestEventListener, public Mode {
 public:
  Listener() : Mode(Key::schema_check) {}

  void set_options(const SchemaCheckOptions& options) { checker_.emplace(options); }

  Values handle(const Op& op, Arguments args) override {
    checker_->reset();
    return check_and_report(*checker_, op, args);
  }

  void OnTestProgramStart(const ::testing::UnitTest& /*tests*/) override { enter(); }
  /// For a listener that was added once the program had started.
  void OnTestStart(const ::testing::TestInfo& /*test*/) override { enter(); }
  void OnTestProgramEnd(const ::testing::UnitTest& /*tests*/) override { scope_.reset(); }

 private:
  void enter() {
    if (!scope_) {
      scope_.emplace(*this);
    }
  }

  std::optional<SchemaCheckMode> checker_{std::in_place};
  std::optional<ModeScope> scope_;
};

bool obey_environment() {
  // NOLINTBEGIN(concurrency-mt-unsafe): this runs before main.
  const char* const set = std::getenv("STRATA_SCHEMA_CHECK");
  const std::string_view value = set != nullptr ? set : "";
  if (value == "1") {
    schema_check_all_tests();
  } else if (!value.empty() && value != "0") {
    fmt::print(stderr, "STRATA_SCHEMA_CHECK is '{}', but must be 1, 0 or empty\n", value);
    std::exit(EXIT_FAILURE);
  }
  // NOLINTEND(concurrency-mt-unsafe)
  return value == "1";
}

}  // namespace

SchemaCheckedTest::SchemaCheckedTest(const SchemaCheckOptions& options)
    : checker_(options), reporter_(std::make_unique<Reporter>(checker_)), scope_(*reporter_) {
  for (const Generator& generator : default_generators()) {
    generators_before_.emplace_back(generator, generator.state());
  }
  manual_seed(0);
}

SchemaCheckedTest::~SchemaCheckedTest() {
  for (const auto& [generator, state] : generators_before_) {
    generator.set_state(state);
  }
}

void schema_check_all_tests(const SchemaCheckOptions& options) {
  const SchemaCheckMode trial(options);  // Bad options must not cost the listener its checker.
  static Listener* const listener = [] {
    auto* const added = new Listener;
    ::testing::UnitTest::GetInstance()->listeners().Append(added);  // Google Test now owns it.
    return added;
  }();
  listener->set_options(options);
}

// The target tells the linker that this symbol is wanted, which pulls this file out of the archive
// even for a program that uses nothing in it.
extern "C" {
extern const bool strata_schema_check_from_environment;
const bool strata_schema_check_from_environment = obey_environment();
}

}  // namespace strata
