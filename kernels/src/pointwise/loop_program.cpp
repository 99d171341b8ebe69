#include "pointwise/loop_program.h"

#include <strata/core/detail/stack.h>
#include <strata/core/storage.h>
#include <strata/kernels/parallel.h>

#include <algorithm>
#include <cstring>

namespace strata::cpu {
namespace {

Tiling tiling_of(std::span<const LoopProgram::Operand> operands) {
  SmallVector<const TensorSpec*, 8> specs;
  for (const LoopProgram::Operand& operand : operands) {
    specs.push_back(operand.spec);
  }
  return Tiling({specs.begin(), specs.end()});
}

/// Memory for one thread's buffers. Only a very long chain needs more than the scratch lists hold.
class LoopMemory {
 public:
  explicit LoopMemory(size_t bytes) : bytes_(bytes) {
    if (bytes <= detail::max_scratch_bytes) [[likely]] {
      data_ = static_cast<std::byte*>(detail::allocate_scratch(bytes));
    } else {
      large_ = Storage::allocate(static_cast<int64_t>(bytes));
      data_ = large_.borrowed_data();
    }
  }
  ~LoopMemory() {
    if (!large_.defined()) {
      detail::free_scratch(data_, bytes_);
    }
  }
  LoopMemory(const LoopMemory&) = delete;
  LoopMemory& operator=(const LoopMemory&) = delete;

  [[nodiscard]] std::byte* data() const { return data_; }

 private:
  size_t bytes_;
  std::byte* data_ = nullptr;
  Storage large_;
};

}  // namespace

LoopConstant::LoopConstant(const Scalar& number, DType via, DType dtype) {
  visit_dtype(via, [&]<class Via>(std::type_identity<Via>) {
    const auto store = [&]<class T>(std::type_identity<T>) {
      const auto value = convert_element<T>(number.to<Via>());
      std::memcpy(bytes_.data(), &value, sizeof(T));
    };
    switch (accumulation_dtype(dtype)) {
      case DType::float32: return store(std::type_identity<float>());
      case DType::float64: return store(std::type_identity<double>());
      default: return store(std::type_identity<int64_t>());
    }
  });
}

LoopProgram::LoopProgram(DType dtype, std::span<const Operand> operands,
                         std::span<const Step> steps)
    : dtype_(dtype), operands_(operands.size()), tiling_(tiling_of(operands)) {
  choose_transfers(operands);
  choose_registers(steps);
  if (temporaries_ == 0 && std::ranges::all_of(transfers_, &Transfer::repeats)) {
    tiling_.lengthen_tiles();
  }
  if (tiling_.count() == 1 && steps.size() == 1 && transfers_.empty()) {
    direct_count_ = tiling_.extent().rows * tiling_.extent().columns;
  }
}

void LoopProgram::choose_transfers(std::span<const Operand> operands) {
  const DType type = accumulation_dtype(dtype_);
  for (uint32_t i = 0; i != operands_; ++i) {
    if (const auto [spec, via] = operands[i]; spec != nullptr) {
      const bool repeats = i != 0 && tiling_.is_repeat(i);
      if (spec->dtype != type || via != type || !(repeats || tiling_.is_run(i, type))) {
        transfers_.push_back({i, spec->dtype, via, repeats});
      }
    }
  }
}

void LoopProgram::choose_registers(std::span<const Step> steps) {
  SmallVector<size_t, 8> last_reader(steps.size(), 0);
  for (size_t i = 0; i != steps.size(); ++i) {
    for (const size_t input : steps[i].inputs) {
      if (input >= operands_) {
        last_reader[input - operands_] = i;
      }
    }
  }
  // For each temporary, the last step that needs what it holds.
  SmallVector<size_t, 8> needed_until;
  for (size_t i = 0; i != steps.size(); ++i) {
    Instruction instruction{.loop = steps[i].loop, .option = steps[i].option};
    for (const size_t input : steps[i].inputs) {
      const bool is_operand = input < operands_;
      instruction.repeated |= is_operand && tiling_.is_repeat(input) ? 1U << instruction.arity : 0;
      instruction.in[instruction.arity++] =
          is_operand ? input : instructions_[input - operands_].out;
    }
    if (i + 1 != steps.size()) {
      size_t* free = std::ranges::find_if(needed_until, [&](size_t last) { return last <= i; });
      free = free != needed_until.end() ? free : &needed_until.emplace_back();
      *free = last_reader[i];
      instruction.out = operands_ + (free - needed_until.begin());
    }
    instructions_.push_back(std::move(instruction));
  }
  temporaries_ = needed_until.size();
}

/// One thread's registers and buffers.
class LoopProgram::Worker {
 public:
  explicit Worker(const LoopProgram& program)
      : program_(program),
        type_(accumulation_dtype(program.dtype_)),
        buffer_bytes_(buffer_elements * element_size(type_)),
        memory_(staging_bytes +
                ((program.transfers_.size() + program.temporaries_) * buffer_bytes_)),
        registers_(program.operands_) {
    for (size_t i = 0; i != program.temporaries_; ++i) {
      registers_.push_back(buffer(program.transfers_.size() + i));
    }
  }

  void run(std::byte* const* corners, Extent extent) {
    for (size_t i = 0; i != program_.operands_; ++i) {
      registers_[i] = corners[i];
    }
    const auto& transfers = program_.transfers_;
    for (size_t i = 0; i != transfers.size(); ++i) {
      const Transfer& transfer = transfers[i];
      registers_[transfer.operand] = buffer(i);
      if (transfer.operand != 0) {
        load(i, corners[transfer.operand], transfer.repeats ? Extent{1, 1} : extent);
      }
    }
    for (const Instruction& instruction : program_.instructions_) {
      program_.execute(instruction, registers_.data(), extent.rows * extent.columns);
    }
    if (!transfers.empty() && transfers[0].operand == 0) {
      convert_tile(program_.tiling_.tile(0, corners[0]), transfers[0].dtype,
                   packed_tile(buffer(0), extent, type_), type_, transfers[0].via, extent,
                   memory_.data());
    }
  }

  /// Has it keep track of what its buffers hold, since a broadcast operand shows the same tile over
  /// and over.
  void expect_many_tiles() { contents_.resize(program_.transfers_.size()); }

 private:
  struct Contents {
    const std::byte* corner = nullptr;
    Extent extent{};
  };

  [[nodiscard]] std::byte* buffer(size_t index) const {
    return memory_.data() + staging_bytes + (index * buffer_bytes_);
  }

  void load(size_t index, std::byte* corner, Extent extent) {
    if (!contents_.empty()) {
      Contents& held = contents_[index];
      if (held.corner == corner && held.extent.columns == extent.columns &&
          held.extent.rows >= extent.rows) {
        return;
      }
      held = {corner, extent};
    }
    const Transfer& transfer = program_.transfers_[index];
    convert_tile(packed_tile(buffer(index), extent, type_), type_,
                 program_.tiling_.tile(transfer.operand, corner), transfer.dtype, transfer.via,
                 extent, memory_.data());
  }

  const LoopProgram& program_;
  DType type_;
  size_t buffer_bytes_;
  LoopMemory memory_;
  Addresses registers_;
  SmallVector<Contents, max_inputs + 1> contents_;
};

void LoopProgram::run_tiles(std::byte* const* operands) const {
  if (tiling_.count() == 1) {
    Worker(*this).run(operands, tiling_.extent());
    return;
  }
  // Each step adds to the work that an element is.
  const int64_t grain =
      std::max(elementwise_grain / std::ssize(instructions_), 4 * buffer_elements);
  parallel_for(tiling_.count(), tiling_.tiles_in(grain), [&](int64_t begin, int64_t end) {
    Worker worker(*this);
    worker.expect_many_tiles();
    tiling_.for_each(operands, begin, end, [&](std::byte* const* corners, Extent extent) {
      worker.run(corners, extent);
    });
  });
}

}  // namespace strata::cpu
