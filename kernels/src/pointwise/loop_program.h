#pragma once

#include <strata/core/scalar.h>

#include <span>
#include <string_view>

#include "pointwise/block.h"
#include "support/tiling.h"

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
  alignas(double) std::array<std::byte, sizeof(std::complex<double>)> bytes_{};
};

/// The driver of an eager pointwise call: its operator's loop, run on each tile of some tensors.
///
/// The loop reads and writes *registers*, each of which points to one block of elements. An
/// operand's register points into the tensor itself where a tile is a run of the right dtype.
/// Otherwise the tile is loaded into a buffer before the loop, or stored from one after it.
///
/// A program is made from layouts, and can be run on any tensors that have them, by any thread.
class LoopProgram {
 public:
  struct Operand {
    /// Null for a `LoopConstant`.
    const TensorSpec* spec = nullptr;
    /// What the elements are rounded to on their way in or out.
    DType via = default_dtype;
  };

  /// Operand 0 takes the result, and the inputs broadcast to it. The loop works in `dtype`.
  /// `option` must outlive the program.
  LoopProgram(DType dtype, std::span<const Operand> operands, BlockFunction loop,
              std::string_view option);

  /// Takes the address of each operand's first element, and then a null. An input may lie exactly
  /// where the output does, but may not overlap it otherwise.
  void run(std::byte* const* operands) const {
    if (needs_worker_) {
      run_on_workers(operands);
    } else {
      instruction_.execute(operands, instruction_.block.count);
    }
  }

 private:
  /// The loop with its registers chosen. They are the operands', and then a null.
  struct Instruction {
    void execute(std::byte* const* registers, int64_t count) const {
      loop({block.dtype,
            block.compute_dtype,
            block.repeated,
            count,
            registers[0],
            {registers[in[0]], registers[in[1]], registers[in[2]], registers[in[3]]},
            block.option});
    }

    BlockFunction loop;
    /// That of a whole tile, without its addresses.
    Block block;
    std::array<uint32_t, max_inputs> in{};
  };

  /// An operand that passes through a buffer.
  struct Transfer {
    uint32_t operand;
    DType dtype;
    DType via;
    bool repeats;
    /// Its tiles are runs or repeats, and one conversion is all that they need.
    bool only_converts;
  };

  class Worker;

  void choose_transfers(std::span<const Operand> operands);
  void run_on_workers(std::byte* const* operands) const;
  void share_tiles(std::byte* const* operands) const;

  /// False for one tile that has nothing to load or store. The operands' addresses are
  /// then all the registers that it needs.
  bool needs_worker_ = true;
  DType compute_dtype_;
  uint32_t operands_;
  Instruction instruction_;
  /// The output's, if it has one, is the first.
  SmallVector<Transfer, max_inputs + 1> transfers_;
  Tiling tiling_;
};

}  // namespace strata::cpu
