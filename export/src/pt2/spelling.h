#pragma once

#include <strata/core/detail/sym_tree.h>
#include <strata/core/shape_env.h>
#include <strata/core/tensor_spec.h>

#include <map>
#include <string>

#include "json.h"

namespace strata::pt2 {

/// Writes the numbers and tensors of one graph as the file's tables describe them, in SymPy's
/// notation. PyTorch tells symbols apart by their names, so each gets one of its kind. The value of
/// a `Formula` is written as a symbol too.
class Spelling {
 public:
  /// `ranges` is the file's table, which gains each symbol as it is first written.
  explicit Spelling(Json& ranges) : ranges_(ranges) {}

  /// Has `symbol` be written as `text`.
  void alias(const Scalar& symbol, std::string text) { texts_[symbol.word()] = std::move(text); }

  [[nodiscard]] std::string text(const Scalar& value);
  [[nodiscard]] std::string text(const detail::SymTree& tree);

  [[nodiscard]] Json number_meta(const Scalar& value);
  /// A new symbol, for a step on the way to a formula's value.
  [[nodiscard]] Json step_meta(Scalar::Kind kind);
  [[nodiscard]] Json tensor_meta(const TensorSpec& spec, bool requires_grad = false);

 private:
  [[nodiscard]] std::string declare(const Scalar& symbol);
  [[nodiscard]] std::string declare(Scalar::Kind kind, bool is_backed, SymRange range,
                                    Object constraint);

  Json& ranges_;
  std::map<int64_t, std::string> texts_;
};

/// Throws IoError for an expression that is too large to write out.
[[nodiscard]] detail::SymTree steps_of(const Scalar& value);

/// The target of the node for the last step of `tree`.
[[nodiscard]] const char* target_of(const detail::SymTree& tree);

[[nodiscard]] Scalar::Kind kind_of(const detail::SymTree& tree);

}  // namespace strata::pt2
