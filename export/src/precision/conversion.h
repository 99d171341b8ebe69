#pragma once

#include <strata/export/program.h>
#include <strata/graph/subgraph.h>

#include <optional>

namespace strata::detail {

/// What `to(dtype)` means for a graph.
///
/// A graph shows `x.to(float32)` and `x.to(y.dtype())` alike, so it cannot tell which of the dtypes
/// in it would follow the model's. Each that may is widened to hold both readings, so the graph
/// never computes with less precision than the eager model would.
struct Conversion {
  /// Whether the model's own dtype may be what led to `dtype` in its graph. Half types are computed
  /// in float32. A complex dtype follows that of its parts, and stays complex.
  [[nodiscard]] bool may_follow(DType dtype) const {
    return to_real(dtype) == from || to_real(dtype) == DType::float32;
  }

  [[nodiscard]] DType widened(DType dtype) const;

  /// A constant that the graph was exported with in `dtype`.
  [[nodiscard]] Tensor constant(const Tensor& tensor, DType dtype) const;

  /// With all of its dtypes widened.
  [[nodiscard]] Subgraph body(const Subgraph& original) const;

  /// That of the model when it was exported.
  DType from;
  DType to;
};

/// Whether the call reads bits as another dtype's, so that no conversion may change that dtype.
/// Between a complex dtype and that of its parts, the two change together.
[[nodiscard]] bool reinterprets_bits(const Node& node);
[[nodiscard]] bool is_reinterpreting(const Op& op);

/// That of its first floating parameter, or else of the first floating tensor that it is given.
[[nodiscard]] DType exported_dtype(const ExportedProgram& program);
[[nodiscard]] std::optional<Conversion> conversion_of(const ExportedProgram& program);

/// The greatest finite number of a floating dtype. Code masks with it, or with its negative.
[[nodiscard]] double largest_number(DType dtype);

/// A stand-in for a floating or complex `tensor` with the dtype that `input` was exported with.
[[nodiscard]] Tensor as_exported(const Node& input, const Tensor& tensor);

/// `misfit`, but for the dtypes that `conversion` and any `Autocast` lead to.
[[nodiscard]] std::optional<std::string> misfit(const Node& input, const Value& given,
                                                Bindings& bindings,
                                                const std::optional<Conversion>& conversion);

/// Throws TypeError unless `dtype` is floating. A graph that was traced on real numbers has lost
/// its calls of `conj` and `real`, so it cannot become complex.
void check_graph_conversion(DType dtype);

}  // namespace strata::detail
