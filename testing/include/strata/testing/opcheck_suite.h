#pragma once

#include <strata/core/source_location.h>
#include <strata/testing/backend_check.h>
#include <strata/testing/op_database.h>

#include <cstddef>
#include <string>
#include <vector>

#pragma GCC visibility push(default)

namespace strata {

/// Adds a test to Google Test's `suite` for each entry, which passes if `opcheck(entry, options)`
/// does, and gives their number. That of "demo::add.out" is named `demo_add_out`, with `_2`, `_3`,
/// ... after a name that is taken. No entries give one test that fails, lest nothing be checked
/// unnoticed. Call it at namespace scope, or in `main` before `RUN_ALL_TESTS`:
///
///     const size_t tests = register_opcheck_tests("Demo", {scale_entry, cube_entry});
size_t register_opcheck_tests(const std::string& suite, std::vector<OpEntry> entries,
                              const OpcheckOptions& options = {}, SourceLocation where = {});

/// Adds tests to `suite` that pass if `check_backend(device, options)` does, and gives their
/// number: one for each entry, named as above, and `Composites` for the operators without one. The
/// report's summary is printed after the last test.
///
///     const size_t tests = register_backend_tests("Npu", Device(npu));
size_t register_backend_tests(const std::string& suite, Device device,
                              const BackendCheckOptions& options = {}, SourceLocation where = {});

}  // namespace strata

#pragma GCC visibility pop
