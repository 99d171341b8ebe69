#pragma once

#include <strata/export/program.h>

#include <string>
#include <utility>
#include <vector>

#include "graph_reader.h"

namespace strata::pt2 {

/// Makes the symbols for the inputs of a program, and has the graph enforce what the file says of
/// them.
class InputSizes {
 public:
  InputSizes(const Json& program, GraphReader& reader);

  /// What the graph's input for `argument` must match.
  [[nodiscard]] ResultSpec example(const Json& argument);

  /// For when the graph has all its inputs. `signature` is the root module's in the file, and
  /// `inputs` is its structure.
  void add_guards(const Json& signature, const ValueTree& inputs);

 private:
  [[nodiscard]] SymInt size_for(const Json& size, SymRange otherwise);
  [[nodiscard]] SymInt new_symbol(std::string_view name, std::optional<int64_t> example,
                                  SymRange otherwise) const;
  [[nodiscard]] bool define_sole_symbol(const Json& size);
  void require(const std::string& text, const Lookup& lookup);

  const Json& program_;
  GraphReader& reader_;
  Symbols& symbols_;
  /// Expressions that no symbol could be solved from, and the symbols that took their place.
  std::vector<std::pair<std::string, SymInt>> stand_ins_;
};

}  // namespace strata::pt2
