#include "pointwise/loop_program.h"

#include <strata/core/detail/stack.h>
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

/// Memory for one thread's buffers.
class LoopMemory {
 public:
  explicit LoopMemory(size_t bytes)
      : bytes_(bytes), data_(static_cast<std::byte*>(detail::allocate_scratch(bytes))) {}
  ~LoopMemory() { detail::free_scratch(data_, bytes_); }
  LoopMemory(const LoopMemory&) = delete;
  LoopMemory& operator=(const LoopMemory&) = delete;

  [[nodiscard]] std::byte* data() const { return data_; }

 private:
  size_t bytes_;
  std::byte* data_;
};

}  // namespace

LoopConstant::LoopConstant(const Scalar& number, DType via, DType dtype) {
  visit_any_dtype(via, [&]<class Via>(std::type_identity<Via>) {
    const auto store = [&]<class T>(std::type_identity<T>) {
      const auto value = convert_element<T>(number.to<Via>());
      std::memcpy(bytes_.data(), &value, sizeof(T));
    };
    switch (accumulation_dtype(dtype)) {
      case DType::float32: store(std::type_identity<float>()); break;
      case DType::float64: store(std::type_identity<double>()); break;
      case DType::complex64: store(std::type_identity<std::complex<float>>()); break;
      case DType::complex128: store(std::type_identity<std::complex<double>>()); break;
      default: store(std::type_identity<int64_t>()); break;
    }
  });
}

[[gnu::flatten]] LoopProgram::LoopProgram(DType dtype, std::span<const Operand> operands,
                                          BlockFunction loop, std::string_view option)
    : compute_dtype_(accumulation_dtype(dtype)),
      operands_(operands.size()),
      instruction_{loop, {.dtype = dtype, .compute_dtype = compute_dtype_, .option = option}},
      tiling_(tiling_of(operands)) {
  choose_transfers(operands);
  if (std::ranges::all_of(transfers_, &Transfer::repeats)) {
    tiling_.lengthen_tiles();
  }
  instruction_.block.count = tiling_.extent().rows * tiling_.extent().columns;
  for (uint32_t k = 0; k != max_inputs; ++k) {
    instruction_.in[k] = std::min(k + 1, operands_);
    instruction_.block.repeated |=
        static_cast<uint32_t>(k + 1 < operands_ && tiling_.is_repeat(k + 1)) << k;
  }
  needs_worker_ = tiling_.count() != 1 || !transfers_.empty();
}

void LoopProgram::choose_transfers(std::span<const Operand> operands) {
  for (uint32_t i = 0; i != operands_; ++i) {
    const auto [spec, via] = operands[i];
    if (spec == nullptr) {
      continue;
    }
    const bool repeats = i != 0 && tiling_.is_repeat(i);
    const bool is_adjacent = repeats || tiling_.is_run(i, spec->dtype);
    if (spec->dtype != compute_dtype_ || via != compute_dtype_ || !is_adjacent) {
      transfers_.push_back({i, spec->dtype, via, repeats,
                            is_adjacent && (via == spec->dtype || via == compute_dtype_)});
    }
  }
}

/// One thread's registers and buffers. Its memory holds the room for staging, a buffer for each
/// transfer, and the registers.
class LoopProgram::Worker {
 public:
  /// What a transfer's buffer holds.
  struct Contents {
    const std::byte* corner = nullptr;
    Extent extent{};
  };

  explicit Worker(const LoopProgram& program)
      : program_(program),
        buffer_bytes_(buffer_elements * element_size(program.compute_dtype_)),
        memory_(offset_of(program.transfers_.size()) +
                ((program.operands_ + 1) * sizeof(std::byte*))),
        registers_(reinterpret_cast<std::byte**>(buffer(program.transfers_.size()))) {
    registers_[program.operands_] = nullptr;
  }

  /// Runs the program on one tile. A broadcast operand shows the same tile over and over, so it is
  /// not loaded again if `contents`, which is null or has an entry for each transfer, says so.
  void run(std::byte* const* corners, Extent extent, Contents* contents) const {
    for (size_t i = 0; i != program_.operands_; ++i) {
      registers_[i] = corners[i];
    }
    const std::span<const Transfer> transfers(program_.transfers_.begin(),
                                              program_.transfers_.end());
    for (size_t i = 0; i != transfers.size(); ++i) {
      const Transfer& transfer = transfers[i];
      std::byte* const corner = corners[transfer.operand];
      const Extent wanted = transfer.repeats ? Extent{1, 1} : extent;
      registers_[transfer.operand] = buffer(i);
      if (transfer.operand != 0 && (contents == nullptr || replace(contents[i], corner, wanted))) {
        load(transfer, corner, wanted);
      }
    }
    program_.instruction_.execute(registers_, extent.rows * extent.columns);
    if (!transfers.empty() && transfers[0].operand == 0) {
      store(transfers[0], corners[0], extent);
    }
  }

 private:
  [[nodiscard]] size_t offset_of(size_t buffer) const {
    return staging_bytes + (buffer * buffer_bytes_);
  }
  [[nodiscard]] std::byte* buffer(size_t index) const { return memory_.data() + offset_of(index); }

  /// Notes that a buffer is to hold this tile. False if it does already.
  static bool replace(Contents& held, const std::byte* corner, Extent extent) {
    if (held.corner == corner && held.extent.columns == extent.columns &&
        held.extent.rows >= extent.rows) {
      return false;
    }
    held = {corner, extent};
    return true;
  }

  void load(const Transfer& transfer, std::byte* corner, Extent extent) const {
    const DType type = program_.compute_dtype_;
    std::byte* const to = registers_[transfer.operand];
    if (transfer.only_converts) {
      convert(to, type, corner, transfer.dtype, extent.rows * extent.columns);
    } else {
      convert_tile(packed_tile(to, extent, type), type,
                   program_.tiling_.tile(transfer.operand, corner), transfer.dtype, transfer.via,
                   extent, memory_.data());
    }
  }

  void store(const Transfer& transfer, std::byte* corner, Extent extent) const {
    const DType type = program_.compute_dtype_;
    if (transfer.only_converts) {
      convert(corner, transfer.dtype, registers_[0], type, extent.rows * extent.columns);
    } else {
      convert_tile(program_.tiling_.tile(0, corner), transfer.dtype,
                   packed_tile(registers_[0], extent, type), type, transfer.via, extent,
                   memory_.data());
    }
  }

  const LoopProgram& program_;
  size_t buffer_bytes_;
  LoopMemory memory_;
  std::byte** registers_;
};

[[gnu::flatten, gnu::noinline]] void LoopProgram::run_on_workers(std::byte* const* operands) const {
  if (tiling_.count() == 1) {
    Worker(*this).run(operands, tiling_.extent(), nullptr);
  } else {
    share_tiles(operands);
  }
}

[[gnu::noinline]] void LoopProgram::share_tiles(std::byte* const* operands) const {
  parallel_for(
      tiling_.count(), tiling_.tiles_in(elementwise_grain), [&](int64_t begin, int64_t end) {
        if (transfers_.empty()) {
          tiling_.for_each(operands, begin, end, [&](std::byte* const* corners, Extent extent) {
            instruction_.execute(corners, extent.rows * extent.columns);
          });
          return;
        }
        const Worker worker(*this);
        SmallVector<Worker::Contents, max_inputs + 1> contents(transfers_.size());
        tiling_.for_each(operands, begin, end, [&](std::byte* const* corners, Extent extent) {
          worker.run(corners, extent, contents.data());
        });
      });
}

}  // namespace strata::cpu
