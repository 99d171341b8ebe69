#pragma once

#include <strata/testing/opcheck.h>

#include <span>
#include <string>
#include <vector>

namespace strata::tools {

struct NamedReference {
  Op op;
  Reference reference;
};

/// Reads each `OP=OTHER`. OTHER must take the arguments of OP, by position, write the same ones and
/// give the same kinds of results. It may have further arguments, with defaults. Throws ValueError.
[[nodiscard]] std::vector<NamedReference> parse_references(std::span<const std::string> texts);

}  // namespace strata::tools
