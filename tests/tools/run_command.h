#pragma once

#include <sstream>

#include "command_line.h"

namespace strata::tools {

struct CommandOutcome {
  int status;
  std::string out;
  std::string err;
};

inline CommandOutcome run(const std::vector<std::string>& words) {
  std::ostringstream out;
  std::ostringstream err;
  const int status = run_command_line(words, out, err);
  return {.status = status, .out = out.str(), .err = err.str()};
}

}  // namespace strata::tools
