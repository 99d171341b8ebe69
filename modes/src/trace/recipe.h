#pragma once

#include <strata/dispatch/op.h>

#include <memory>
#include <vector>

namespace strata::detail {

/// How to compute the result of a traced call that depends on nothing but literals. A fake that
/// stays in a static or a cache can so be given the value that it stands for.
class Recipe {
 public:
  /// Null if the call is not pure, or one of its tensors has none.
  [[nodiscard]] static std::shared_ptr<Recipe> of_call(const Op& op, Arguments args);
  /// Null if the fake has been written since it was made, or requires grad.
  [[nodiscard]] static std::shared_ptr<Recipe> of_fake(const Tensor& fake);

  /// For a tensor that nobody can write.
  explicit Recipe(Tensor value) : value_(std::move(value)) {}

  [[nodiscard]] const Tensor& value();

 private:
  std::optional<Op> op_;
  /// With placeholders for the tensors, since it must keep no fake alive.
  Values args_;
  std::vector<std::shared_ptr<Recipe>> ingredients_;
  int depth_ = 0;
  Tensor value_;
};

}  // namespace strata::detail
