#pragma once

#include <gtest/gtest.h>
#include <strata/core/generator.h>
#include <strata/dispatch/key_scope.h>
#include <strata/modes/schema_check.h>

#include <memory>
#include <utility>
#include <vector>

#pragma GCC visibility push(default)

// Runs Google Test's tests under schema-check, on the thread that runs them.
//
// A violation is recorded as a failure of the test and then thrown as usual, so catching it hides
// nothing. Code that breaks a schema on purpose, or must see no mode, opts out for a scope, inside
// which a checker of its own still works:
//
//     const ExcludeKeys unchecked(Key::schema_check);
namespace strata {

/// A fixture whose tests run under schema-check, with the default generator at seed 0. Afterwards
/// the generator is where it was.
class SchemaCheckedTest : public ::testing::Test {
 protected:
  explicit SchemaCheckedTest(const SchemaCheckOptions& options = {});
  ~SchemaCheckedTest() override;

  /// Its logs begin with the test.
  [[nodiscard]] SchemaCheckMode& checker() { return checker_; }

 private:
  SchemaCheckMode checker_;
  std::unique_ptr<Mode> reporter_;
  ModeScope scope_;
  std::vector<std::pair<Generator, Generator::State>> generators_before_;
};

/// Has all of this program's tests, with their set-up and tear-down, run under schema-check. No
/// logs are kept. Call it in `main`, before `RUN_ALL_TESTS`; a later call replaces the options.
/// `STRATA_SCHEMA_CHECK=1` makes this call for any program that links `strata::testing`.
void schema_check_all_tests(const SchemaCheckOptions& options = {});

}  // namespace strata

#pragma GCC visibility pop
