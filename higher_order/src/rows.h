#pragma once

#include <strata/higher_order/body.h>

#include <span>
#include <vector>

// What the loops share: their carries, the rows that they take, and the stacks that they fill.
namespace strata::detail {

/// An example of one row of each tensor.
[[nodiscard]] Tensors row_examples(std::span<const Tensor> xs);

/// An example of each tensor as a loop carries it: contiguous, whatever the first step is given.
[[nodiscard]] Tensors carry_examples(std::span<const Tensor> carried);

[[nodiscard]] std::vector<TensorSpec> carry_specs(std::span<const Tensor> carried);

/// `carry` as a loop returns it: contiguous, and a copy if it is still `init`.
[[nodiscard]] Tensors last_carry(std::span<const Tensor> carry, std::span<const Tensor> init);

/// The same for a loop that ran as it is, whose carry may be a view of any tensor that it writes.
[[nodiscard]] Tensors last_plain_carry(std::span<const Tensor> carry, std::span<const Tensor> init);

/// Moves each CPU tensor of rank 0 to `device`. Operators take such a counter beside a device's
/// tensors, but the results of a loop are all on one device.
[[nodiscard]] Tensors scalars_on(Device device, Tensors carry);

[[nodiscard]] Tensors rows_at(std::span<const Tensor> xs, int64_t index);

/// The argument `xs` of a batched call. Its examples are at dim 1, so those of a row are at dim 0.
[[nodiscard]] Batched batched_rows(const BatchCall& call, size_t argument);

/// What a loop that never runs gives for `specs`, which may ask `NoData` for sizes.
[[nodiscard]] Tensors zeros_for(std::span<const TensorSpec> specs, Device device);

class NoData final : public ShapeContext {
 public:
  using ShapeContext::ShapeContext;
  SymInt new_size(int64_t min, std::optional<int64_t> /*max*/) override { return min; }
};

/// Copies each row's results into place as they come, so that none has to be kept.
class Stacks {
 public:
  explicit Stacks(int64_t length) : length_(length) {}

  void put(int64_t index, std::span<const Tensor> results);
  /// Each of `results` holds several rows.
  void put_many(int64_t start, std::span<const Tensor> results);

  [[nodiscard]] const Tensors& all() const { return stacks_; }

 private:
  const Tensor& stack_for(size_t position, const Tensor& result, int64_t row_dim);

  int64_t length_;
  Tensors stacks_;
};

/// The same for a loop that runs as it is, whose calls the transforms must be able to follow.
[[nodiscard]] Tensors stack_columns(const std::vector<Tensors>& rows, size_t start, size_t count);

}  // namespace strata::detail
