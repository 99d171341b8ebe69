#pragma once

#include <strata/dispatch/op.h>

#include <cstddef>
#include <optional>
#include <string_view>
#include <vector>

#pragma GCC visibility push(default)

// What a backend needs in order to give a pointwise operator one loop for all its forms.
namespace strata {

struct PointwiseRule;

/// A pointwise call that has been validated.
struct PointwiseSpec {
  /// What the operands are converted to, and the results rounded to. A comparison gives bool
  /// anyway.
  DType working_dtype;
  /// Of the functional form.
  TensorSpec result;
};

/// The functional, in-place or `out` form of one overload of a built-in pointwise primitive.
/// Its inputs are tensors, numbers or None, and the last may be a string.
class PointwiseForm {
 public:
  /// No form has more inputs.
  static constexpr size_t max_inputs = 4;

  /// For the layers of Strata itself.
  PointwiseForm(const Op& op, const PointwiseRule& rule, size_t inputs)
      : op_(op), rule_(&rule), inputs_(inputs) {}

  [[nodiscard]] const Op& op() const { return op_; }

  /// How many leading arguments are inputs. Only `out` follows them.
  [[nodiscard]] size_t inputs() const { return inputs_; }

  /// The argument that takes the result, which is converted to its dtype.
  [[nodiscard]] std::optional<size_t> destination() const;

  /// Makes every check of a call, its destination's too, and reads no elements. The answer depends
  /// only on the tensors' dtypes, sizes and strides, and on the other arguments' values.
  [[nodiscard]] PointwiseSpec resolve(Arguments args) const;

  /// The part of `resolve` that looks at numbers: it makes their checks, and skips those of shapes.
  [[nodiscard]] DType working_dtype(Arguments args) const;

  /// What argument `input` is rounded to on its way to the loop. That is `working_dtype`, except
  /// that some factors keep float32's precision beside half-precision tensors.
  [[nodiscard]] DType input_dtype(Arguments args, size_t input, DType working_dtype) const;

 private:
  Op op_;
  const PointwiseRule* rule_;
  size_t inputs_;
};

/// Every form of the overloads that `name` stands for: all of them for "aten::add", and one for
/// "aten::add.Tensor" or "aten::round.default". Composites are left out, as they need no kernel.
/// Throws DispatchError if that leaves none.
///
///     for (const PointwiseForm& form : pointwise_forms("aten::mul")) {
///       lib.extend(form.op()).kernel(my_key, my_kernel(form, multiply));
///     }
[[nodiscard]] std::vector<PointwiseForm> pointwise_forms(std::string_view name);

}  // namespace strata

#pragma GCC visibility pop
