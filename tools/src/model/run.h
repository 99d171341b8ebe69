#pragma once

#include <cstdint>
#include <iosfwd>
#include <string>
#include <vector>

#include "model/source.h"

namespace strata::tools {

struct RunOptions {
  [[nodiscard]] bool measures() const { return bench || profile || shows_plan; }

  ModelSource model;
  std::vector<std::string> inputs;
  /// Without one, the outputs are printed.
  std::string output;
  std::string grads;
  /// A format to quantise to, or nothing.
  std::string weights;
  int64_t calls = 1;
  bool unflatten = false;
  bool interpret = false;
  bool bench = false;
  bool profile = false;
  bool shows_plan = false;
  /// "eager" or "schema-check".
  std::string under = "eager";
};

/// Loads a model and calls it. Throws for any failure.
void run_model(const RunOptions& options, std::ostream& out);

}  // namespace strata::tools
