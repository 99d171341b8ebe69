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
    /// Null for a `LoopConstant`.
    const TensorSpec* spec = nullptr;
    /// What the elements are rounded to on their way in or out.
    DType via = default_dtype;
  };

  static constexpr int32_t absent = -1;
  [[nodiscard]] static int32_t result_of(size_t step) { return -2 - static_cast<int32_t>(step); }

  struct Step {
    BlockFunction loop = nullptr;
    /// Each is the number of an operand, or `absent`, or the `result_of` an earlier step.
    std::array<int32_t, max_inputs> inputs = {absent, absent, absent, absent};
    /// It must outlive the program.
    std::string_view option = {};
  };

  /// Operand 0 takes the result of the last step, and the others broadcast to it. All steps work in
  /// `dtype`.
  LoopProgram(DType dtype, std::span<const Operand> operands, std::span<const Step> steps);

  /// Takes the address of each operand's first element, and then a null. An input may lie exactly
  /// where the output does, but may not overlap it otherwise.
  void run(std::byte* const* operands) const {
    if (needs_worker_) {
      run_on_workers(operands);
    } else {
      instructions_[0].execute(operands, instructions_[0].block.count);
    }
  }

 private:
  /// A step with its registers chosen. The operands' come first, then a null, then the temporaries.
  struct Instruction {
    void execute(std::byte* const* registers, int64_t count) const {
      loop({block.dtype,
            block.compute_dtype,
            block.repeated,
            count,
            registers[out],
            {registers[in[0]], registers[in[1]], registers[in[2]], registers[in[3]]},
            block.option});
    }

    BlockFunction loop;
    /// That of a whole tile, without its addresses.
    Block block;
    uint32_t out = 0;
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
  void choose_registers(DType dtype, std::span<const Step> steps);
  void run_on_workers(std::byte* const* operands) const;
  void share_tiles(std::byte* const* operands) const;

  /// False for one step on one tile that has nothing to load or store. The operands' addresses are
  /// then all the registers that it needs.
  bool needs_worker_ = true;
  DType compute_dtype_;
  uint32_t operands_;
  uint32_t temporaries_ = 0;
  SmallVector<Instruction, 1> instructions_;
  /// The output's, if it has one, is the first.
  SmallVector<Transfer, max_inputs + 1> transfers_;
  Tiling tiling_;
};

}  // namespace strata::cpu
