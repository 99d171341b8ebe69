#pragma once

#include <strata/kernels/detail/packed_layer.h>

#include <vector>

#include "pointwise/block.h"
#include "pointwise/loop_program.h"

namespace strata::cpu {

/// Part of a layer's result.
struct ResultPatch {
  int64_t row;
  int64_t rows;
  int64_t column;
  int64_t columns;
};

/// An `Epilogue` for one layer's operands.
class Finisher {
 public:
  /// What the vector loops apply themselves. Null is absent.
  struct Operands {
    float* result;
    int64_t result_stride;
    const float* bias;
    const float* centre;
    const float* scale;
    const float* shift;
    const float* addend;
    int64_t addend_stride;
    bool rectifies;
  };

  Finisher(const detail::Epilogue& epilogue, Dims row_strides);

  [[nodiscard]] Operands operands(std::byte* const* addresses) const;

  /// Makes the epilogue's calls on a patch that has been stored.
  void make_calls(std::byte* const* addresses, const ResultPatch& patch) const;

 private:
  struct Call {
    BlockFunction loop;
    std::array<LoopConstant, max_inputs> numbers;
  };

  const detail::Epilogue& epilogue_;
  Dims row_strides_;
  std::vector<Call> calls_;
};

}  // namespace strata::cpu
