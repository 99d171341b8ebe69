#pragma once

#include <strata/kernels/reductions.h>
#include <strata/kernels/views.h>

namespace strata::detail {

/// Relates the input of batch normalization to the vectors that have one element for each of its
/// channels.
class Channels {
 public:
  explicit Channels(const TensorSpec& input) : aligned_(input.shape.size(), 1) {
    aligned_[1] = input.shape[1];
    for (int64_t dim = 0; dim < input.dim(); ++dim) {
      if (dim != 1) {
        others_.push_back(dim);
        count_ *= input.shape[dim];
      }
    }
  }

  /// How many elements a channel has.
  [[nodiscard]] SymInt count() const { return count_; }
  [[nodiscard]] Tensor sum_of(const Tensor& x) const { return sum(x, others_); }
  [[nodiscard]] Tensor mean_of(const Tensor& x) const { return mean(x, others_); }
  [[nodiscard]] Tensor deviation_of(const Tensor& x) const { return strata::std(x, others_, 0); }
  /// A view of `vector` that broadcasts against the input.
  [[nodiscard]] Tensor broadcast(const Tensor& vector) const { return view(vector, aligned_); }

 private:
  Shape aligned_;
  Dims others_;
  SymInt count_ = 1;
};

}  // namespace strata::detail
