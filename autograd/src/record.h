#pragma once

#include <strata/autograd/detail/node.h>
#include <strata/dispatch/op.h>

namespace strata::autograd {

/// Builds the node of one call: it takes the arguments' edges and runs the operator's vjp rule. For
/// a call that writes to an argument, it is made before the write and finished after it.
/// Whatever the rule saves of the tensors of an `OverwriteScope` is copied first.
class Recording final : VjpContext {
 public:
  Recording(const Op& op, Arguments args);

  /// With `rule` in the place of the operator's.
  Recording(const Op& op, Arguments args, const VjpRule& rule);

  /// Adds the next tensor result, and gives its edge. One that is not differentiable is saved as a
  /// constant.
  Edge add_output(const Tensor& value, bool is_differentiable = true);

 private:
  void begin(const Op& op, const detail::Table& table, Arguments args, const VjpRule* rule);

  Saved save(const Tensor& tensor) override;
  Saved save_result(size_t index) override;

  detail::Ref<Node> node_ = detail::Ref<Node>::adopt(new Node);
  /// Saved results, which get their tensors from `add_output`.
  SmallVector<detail::Ref<detail::SavedTensor>, 2> awaited_;
};

}  // namespace strata::autograd
