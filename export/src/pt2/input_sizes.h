#pragma once

#include <strata/export/program.h>

#include <optional>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "graph_reader.h"
#include "guard_sources.h"

namespace strata::pt2 {

/// Makes the symbols for the inputs of a program, and has the graph enforce what the file says of
/// them.
class InputSizes {
 public:
  InputSizes(const Json& program, GraphReader& reader);

  /// What the graph's input for `argument` must match.
  [[nodiscard]] ResultSpec example(const Json& argument);

  /// For when the graph has all its inputs. Throws IoError for a guard that cannot be evaluated.
  void add_guards();

 private:
  [[nodiscard]] SymInt size_for(const Json& size, SymRange otherwise);
  [[nodiscard]] SymInt new_symbol(std::string_view name, std::optional<int64_t> example,
                                  SymRange otherwise) const;
  [[nodiscard]] bool define_sole_symbol(const Json& size);
  [[nodiscard]] std::optional<Scalar> value_of(const GuardSource& source) const;
  void add_guard_from(const std::string& text);

  const Json& program_;
  GraphReader& reader_;
  Symbols& symbols_;
  /// Expressions that no symbol could be solved from, and the symbols that took their place.
  std::vector<std::pair<std::string, SymInt>> stand_ins_;
  /// Only if a guard or a node needs them.
  std::optional<GuardSources> sources_;
  /// The inputs whose strides or offsets are asked for. Those are symbols.
  std::set<std::string> free_layouts_;
};

}  // namespace strata::pt2
