#pragma once

#include <strata/core/tensor.h>

#include <concepts>
#include <optional>
#include <utility>
#include <variant>
#include <vector>

#pragma GCC visibility push(default)

// Indexing as Python writes it.
//
//     x[{0, Slice(1, 4)}]                // x[0, 1:4]
//     x[{Slice(), new_axis, -1}]         // x[:, None, -1]
//     x[{ellipsis, Slice({}, {}, 2)}]    // x[..., ::2]
//     x[{x > 0}]                         // x[x > 0]
//     assign_(x, {Slice(), ids}, 0)      // x[:, ids] = 0
//
// Without tensors among the subscripts the result is a view, and otherwise a copy. As in PyTorch,
// the other subscripts apply first, and then the tensors as in
// <strata/kernels/advanced_indexing.h>.
namespace strata {

/// `start:stop:step`. Bounds may count from the end, and are clamped. The step must be positive.
struct Slice {
  explicit Slice(std::optional<SymInt> from = std::nullopt, std::optional<SymInt> to = std::nullopt,
                 SymInt by = 1)
      : start(from), stop(to), step(by) {}

  std::optional<SymInt> start;
  std::optional<SymInt> stop;
  SymInt step;
};

/// Stands for all the dimensions that the other subscripts leave.
inline constexpr struct Ellipsis {
} ellipsis;

/// Inserts a dimension of size 1.
inline constexpr struct NewAxis {
} new_axis;

class Subscript {
 public:
  using Contents = std::variant<SymInt, Slice, Ellipsis, NewAxis, Tensor>;

  // NOLINTBEGIN(google-explicit-constructor): a subscript is written as any of these.
  template <std::convertible_to<SymInt> T>
  Subscript(T position) : contents_(std::in_place_type<SymInt>, position) {}
  Subscript(Slice slice);
  Subscript(Ellipsis rest);
  Subscript(NewAxis axis);
  Subscript(Tensor positions);
  // NOLINTEND(google-explicit-constructor)

  [[nodiscard]] const Contents& contents() const { return contents_; }

 private:
  Contents contents_;
};

/// `self[{...}]`, for a list that is made at run time. Throws IndexError for a position that is out
/// of range, for too many subscripts, and for a second ellipsis.
[[nodiscard]] Tensor subscript(const Tensor& self, const std::vector<Subscript>& subscripts);

/// Writes `value`, broadcast and cast, to the elements that `subscripts` select. Returns `self`.
Tensor assign_(const Tensor& self, const std::vector<Subscript>& subscripts, const Tensor& value);
Tensor assign_(const Tensor& self, const std::vector<Subscript>& subscripts, const Scalar& value);

}  // namespace strata

#pragma GCC visibility pop
