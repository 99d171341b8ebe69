#pragma once

#include <iosfwd>
#include <string>

#include "model/source.h"

namespace strata::tools {

struct InspectOptions {
  ModelSource model;
  bool graph = false;
  std::string svg;
};

/// Describes a model without running it on data. Throws if it cannot be loaded.
void inspect_model(const InspectOptions& options, std::ostream& out);

}  // namespace strata::tools
