#include "layers/finisher.h"

#include <algorithm>

#include "pointwise/kernel.h"

namespace strata::cpu {

using detail::Epilogue;

Finisher::Finisher(const Epilogue& epilogue, Dims row_strides)
    : epilogue_(epilogue), row_strides_(std::move(row_strides)) {
  for (const Epilogue::Call& call : epilogue.calls) {
    Call& ready = calls_.emplace_back(Call{find_loop(call.op, DType::float32), {}});
    for (size_t i = 0; i < max_inputs; ++i) {
      ready.numbers[i] = {call.inputs[i].number, DType::float32, DType::float32};
    }
  }
}

Finisher::Operands Finisher::operands(std::byte* const* addresses) const {
  const auto at = [&](int32_t operand) {
    return operand == Epilogue::absent ? nullptr : reinterpret_cast<float*>(addresses[operand]);
  };
  return {
      .result = at(detail::LayerShape::result),
      .result_stride = row_strides_[detail::LayerShape::result],
      .bias = at(epilogue_.bias),
      .centre = at(epilogue_.centre),
      .scale = at(epilogue_.scale),
      .shift = at(epilogue_.shift),
      .addend = at(epilogue_.addend),
      .addend_stride = epilogue_.addend == Epilogue::absent ? 0 : row_strides_[epilogue_.addend],
      .rectifies = epilogue_.rectifies};
}

void Finisher::make_calls(std::byte* const* addresses, const ResultPatch& patch) const {
  using Kind = Epilogue::Call::Input::Kind;
  for (size_t c = 0; c < calls_.size(); ++c) {
    const Epilogue::Call& call = epilogue_.calls[c];
    const auto has_seams = [&](const Epilogue::Call::Input& input) {
      return input.kind == Kind::operand && row_strides_[input.operand] != patch.columns;
    };
    const int64_t rows = row_strides_[detail::LayerShape::result] == patch.columns &&
                                 std::ranges::none_of(call.inputs, has_seams)
                             ? patch.rows
                             : 1;
    for (int64_t row = patch.row; row < patch.row + patch.rows; row += rows) {
      const auto in_row = [&](int32_t operand) {
        return reinterpret_cast<float*>(addresses[operand]) + (row * row_strides_[operand]) +
               patch.column;
      };
      Block block{.count = rows * patch.columns,
                  .out = in_row(detail::LayerShape::result),
                  .option = call.option};
      for (size_t i = 0; i < max_inputs; ++i) {
        switch (call.inputs[i].kind) {
          case Kind::absent: break;
          case Kind::result: block.in[i] = block.out; break;
          case Kind::operand: block.in[i] = in_row(call.inputs[i].operand); break;
          case Kind::number:
            block.in[i] = calls_[c].numbers[i].address();
            block.repeated |= 1U << i;
            break;
        }
      }
      calls_[c].loop(block);
    }
  }
}

}  // namespace strata::cpu
