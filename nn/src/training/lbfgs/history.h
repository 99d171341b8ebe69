#pragma once

#include <strata/core/tensor_map.h>

#include <cstdint>
#include <deque>

#include "training/lbfgs/flat_parameters.h"
#include "training/saved_state.h"

namespace strata::nn {

/// What L-BFGS has learnt of the curvature: recent moves, and how each changed the gradient. No
/// tensor of it is ever written, so a copy is a cheap snapshot.
class CurvatureHistory {
 public:
  [[nodiscard]] int64_t iterations() const { return iterations_; }

  /// Begins an iteration where the last move has led to `gradient`. Gives the direction to go in,
  /// which is minus the estimated inverse Hessian times the gradient.
  [[nodiscard]] Tensor next_direction(const Tensor& gradient, int64_t history_size);
  /// Ends it.
  void note_move(const Tensor& move) { move_ = move; }

  void keep_newest(int64_t count);
  /// Follows parameters that were converted or moved. If they became complex, it starts afresh.
  void follow(const FlatParameters& parameters);

  void save(TensorMap& state) const;
  /// `most` bounds the number of pairs.
  [[nodiscard]] static CurvatureHistory load(StateReader& reader, const FlatParameters& parameters,
                                             int64_t most);

 private:
  struct Pair {
    Tensor move;
    Tensor gradient_change;
    /// Their dot product.
    double curvature = 0;
  };

  int64_t iterations_ = 0;
  /// Those of the last iteration.
  Tensor gradient_;
  Tensor move_;
  /// The oldest first.
  std::deque<Pair> pairs_;
  /// The estimate starts from this multiple of the identity.
  double scale_ = 1;
};

}  // namespace strata::nn
