#pragma once

#include <strata/core/shape_env.h>
#include <strata/core/tensor_spec.h>

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "expression.h"
#include "json.h"

namespace strata::pt2 {

/// What the symbols and expressions of one graph in a file stand for. A *size* here is the file's
/// `{as_int}` or `{as_expr}`.
class Symbols {
 public:
  /// `outside` gives the symbols that the graph does not define itself.
  explicit Symbols(Lookup outside = {}) : outside_(std::move(outside)) {}

  [[nodiscard]] const ShapeEnv& env() const { return env_; }

  /// With the same environment, but no names.
  [[nodiscard]] Symbols unnamed() const;

  /// The symbol with this name, or the expression with this text if it was remembered.
  [[nodiscard]] std::optional<Scalar> named(std::string_view name) const;
  [[nodiscard]] std::optional<Scalar> evaluate(std::string_view text) const;
  /// Nothing if the size cannot be expressed with the symbols so far.
  [[nodiscard]] std::optional<SymInt> find(const Json& size) const;

  /// Has the expression with this text stand for `value`, unless it stands for something already.
  void remember(std::string_view text, const Scalar& value);

  /// The tensor that `meta` describes, with `size_of` for each symbolic size. Strides and an offset
  /// that cannot be expressed become the plain ones.
  [[nodiscard]] TensorSpec spec(const Json& meta,
                                const std::function<SymInt(const Json&)>& size_of) const;

  /// The same for a result. A size that cannot be expressed becomes a symbol, one of the `defined`.
  [[nodiscard]] TensorSpec result_spec(const Json& meta, std::string_view origin,
                                       std::vector<Scalar>& defined);

 private:
  ShapeEnv env_;
  Lookup outside_;
  std::map<std::string, Scalar, std::less<>> values_;
};

[[nodiscard]] const std::string& text_of(const Json& size);

/// What the size was at export, if the file says.
[[nodiscard]] std::optional<int64_t> hint_of(const Json& size);

/// Whether the operator with this name gives a stride or the offset of a tensor.
[[nodiscard]] bool reads_layout(std::string_view op_name);

/// Makes `condition` a guard of its environment, if its examples meet it. Gives whether they do.
[[nodiscard]] bool add_guard(SymBool condition);

}  // namespace strata::pt2
