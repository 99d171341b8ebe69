// A main that switches schema-check on, and registers suites of entries that do not all pass.

#include <strata/dispatch/library.h>
#include <strata/testing/opcheck_suite.h>
#include <strata/testing/schema_checked.h>

using namespace strata;

int main(int argc, char** argv) {
  ::testing::InitGoogleTest(&argc, argv);
  schema_check_all_tests();

  Library lib("demo");
  lib.define("same(Tensor x) -> Tensor").kernel(Key::cpu, [](const Tensor& x) { return x; });
  const auto samples = [](Sampler& make) { return Samples{{make({2})}}; };
  register_opcheck_tests(
      "Entries", {{"aten::clone", samples}, {"demo::same", samples}, {"demo::missing", samples}},
      {.checks = {Check::schema}});
  register_opcheck_tests("Nothing", op_entries("misspelt"));
  return RUN_ALL_TESTS();
}
