#pragma once

#include <iosfwd>
#include <string>
#include <vector>

#include "libraries.h"

namespace strata::tools {

/// Runs the `strata` command on the words after its name. Gives the exit status: 0 for success, 1
/// for a failure, 2 for a command line that makes no sense.
[[nodiscard]] int run_command_line(const std::vector<std::string>& words, std::ostream& out,
                                   std::ostream& err, const Bridge& bridge = {});

}  // namespace strata::tools
