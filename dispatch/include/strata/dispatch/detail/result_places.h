#pragma once

#include <strata/dispatch/op.h>

#include <span>

namespace strata::detail {

/// While it lives, the next filling kernel of `op` that this thread runs is handed `places` rather
/// than new tensors. Its shape rule is skipped, so they must be what that would describe.
class [[nodiscard]] ResultPlaces {
 public:
  ResultPlaces(const Op& op, std::span<const Tensor> places);
  ResultPlaces(const ResultPlaces&) = delete;
  ResultPlaces& operator=(const ResultPlaces&) = delete;
  ~ResultPlaces();

  /// Empty unless there are places for this call, which then serve no other.
  [[nodiscard]] static std::span<const Tensor> take(const Op& op);

 private:
  Op op_;
  std::span<const Tensor> places_;
};

}  // namespace strata::detail
