#pragma once

#include <strata/core/scalar.h>

#include <span>
#include <string>

#include "cpu/tiling.h"
#include "pointwise/block.h"

namespace strata::cpu {

/// A number in the form in which loops read it.
class LoopConstant {
 public:
  LoopConstant() = default;
  /// `number` rounded to `via`, for a program that works in `dtype`.
  LoopConstant(const Scalar& number, DType via, DType dtype);

  /// Nothing writes through it.
  [[nodiscard]] std::byte* address() const { return const_cast<std::byte*>(bytes_.data()); }

 private:
  alignas(double) std::array<std::byte, sizeof(double)> bytes_{};
};

/// The pointwise driver: operators' loops, run one after another on each tile of some tensors. An
/// eager call is a program of one step, and a plan's fused chain is one of many.
///
/// Steps read and write *registers*, each of which points to one block of elements. An operand's
/// register points into the tensor itself where a tile is a run of the right dtype. Otherwise the
/// tile is loaded into a buffer before the steps, or stored from one after them.
///
/// A program is made from layouts, and can be run on any tensors that have them, by any thread.
class LoopProgram {
 public:
  struct Operand {
    /// Null for a `LoopConstant` or an absent argument.
    const TensorSpec* spec = nullptr;
    /// What the elements are rounded to on their way in or out.
    DType via = default_dtype;
  };

  struct Step {
    BlockFunction loop = nullptr;
    /// Each is the number of an operand, or the count of operands plus that of an earlier step.
    SmallVector<size_t, max_inputs> inputs = {};
    std::string option = {};
  };

  /// Operand 0 takes the result of the last step, and the others broadcast to it. All steps work in
  /// `dtype`.
  LoopProgram(DType dtype, std::span<const Operand> operands, std::span<const Step> steps);

  /// Takes the address of each operand's first element. An input may lie exactly where the output
  /// does, but may not overlap it otherwise.
  void run(std::byte* const* operands) const {
    if (direct_count_ != 0) [[likely]] {
      execute(instructions_[0], operands, direct_count_);
    } else {
      run_tiles(operands);
    }
  }

 private:
  /// A step with its registers chosen. The operands' come first, and then the temporaries.
  struct Instruction {
    BlockFunction loop;
    /// See `Block::repeated`.
    uint32_t repeated = 0;
    uint32_t arity = 0;
    uint32_t out = 0;
    std::array<uint32_t, max_inputs> in{};
    std::string option;
  };

  /// An operand that passes through a buffer.
  struct Transfer {
    uint32_t operand;
    DType dtype;
    DType via;
    bool repeats;
  };

  class Worker;

  void execute(const Instruction& instruction, std::byte* const* registers, int64_t count) const {
    Block block{.dtype = dtype_,
                .repeated = instruction.repeated,
                .count = count,
                .out = registers[instruction.out],
                .option = instruction.option};
#pragma GCC unroll 4
    for (size_t i = 0; i != max_inputs; ++i) {
      if (i == instruction.arity) {
        break;
      }
      block.in[i] = registers[instruction.in[i]];
    }
    instruction.loop(block);
  }

  void choose_transfers(std::span<const Operand> operands);
  void choose_registers(std::span<const Step> steps);
  void run_tiles(std::byte* const* operands) const;

  /// The number of elements if the whole program is one instruction on one block, with no buffers.
  /// Otherwise 0.
  int64_t direct_count_ = 0;
  DType dtype_;
  uint32_t operands_;
  uint32_t temporaries_ = 0;
  SmallVector<Instruction, 1> instructions_;
  /// The output's, if it has one, is the first.
  SmallVector<Transfer, max_inputs + 1> transfers_;
  Tiling tiling_;
};

}  // namespace strata::cpu
