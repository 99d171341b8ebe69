#pragma once

#include <strata/core/detail/content_stamp.h>

#include "run/routine.h"

namespace strata::planning {

/// What a forward pass leaves for its backward pass.
struct Residuals {
  Storage block;
  /// One for each of `Lifetimes::kept`.
  std::vector<std::pair<Tensor, detail::ContentStamp>> tensors;
  std::optional<Bindings> bindings;
};

/// A program, prepared for one set of sizes and one number of threads. One thread at a time may use
/// it.
class Machine {
 public:
  /// The program and its lifetimes must outlive it.
  Machine(const Program& program, const Lifetimes& lifetimes, const Bindings& bindings);

  /// With the routines' scratch.
  [[nodiscard]] int64_t arena_bytes() const { return arena_bytes_; }

  /// Zeros, one for each position.
  [[nodiscard]] std::span<double> restart_clock();

  /// Lasts for one pass.
  class [[nodiscard]] Pass {
   public:
    /// `seconds` is null, or has an entry for each position.
    Pass(Machine& machine, std::byte* arena, double* seconds = nullptr);
    Pass(const Pass&) = delete;
    Pass& operator=(const Pass&) = delete;
    ~Pass();

    void give(BufferId operand, const Tensor& tensor) { machine_.frame_.hold(operand, tensor); }
    /// Has this tensor among the results be computed in `place`, if it can.
    void offer(size_t read, const Tensor& place);

    /// `residuals` may be null if no backward pass is to follow.
    [[nodiscard]] Values forward(Residuals* residuals);
    [[nodiscard]] Values backward(const Residuals& residuals);

   private:
    void place_residuals(const Storage& block);

    Machine& machine_;
  };

 private:
  /// The routines up to a `Return`.
  struct Half {
    Routines routines;
    const Return* ending;
    std::vector<TensorPlace> results;
    std::vector<TensorPlace> reshaped;
  };

  [[nodiscard]] Values collect(const Half& half);

  const Program& program_;
  const Lifetimes& lifetimes_;
  Bindings sizes_;
  Frame frame_;
  std::vector<Half> halves_;
  std::optional<ArenaLayout> layout_;
  std::vector<double> seconds_;
  int64_t arena_bytes_ = 0;
  /// Where the buffers' addresses point now.
  std::byte* arena_ = nullptr;
};

/// The results of a program that has no operands and no symbols.
[[nodiscard]] Values evaluate(Program& program);

}  // namespace strata::planning
