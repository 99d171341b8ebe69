#pragma once

#include <strata/core/tensor.h>

#include <cstdint>
#include <functional>
#include <vector>

namespace strata::backend {

/// A copy between two tensors of one shape and dtype, as copies of equally long runs of bytes.
class Runs {
 public:
  /// Writes the elements of `to`, and nothing between them.
  [[nodiscard]] static Runs exact(const TensorSpec& to, const TensorSpec& from);

  /// For two tensors with the strides of `spec`. A run takes in gaps where that costs less than
  /// making more copies.
  [[nodiscard]] static Runs covering(const TensorSpec& spec);

  [[nodiscard]] int64_t count() const;
  [[nodiscard]] int64_t bytes_each() const { return bytes_each_; }

  /// Gives `visit` the distance in bytes of each run from the first element, on either side.
  void for_each(const std::function<void(int64_t to, int64_t from)>& visit) const;

 private:
  struct Loop {
    int64_t size;
    int64_t to_step;
    int64_t from_step;
  };

  /// By falling step.
  std::vector<Loop> loops_;
  int64_t bytes_each_ = 0;
};

}  // namespace strata::backend
