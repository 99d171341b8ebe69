#pragma once

#include <cstdint>
#include <string_view>

#pragma GCC visibility push(default)

namespace strata {

/// Why a thread is making its calls.
enum class Phase : uint8_t {
  forward,
  /// A backward pass repeats calls of a `checkpoint`, for the tensors that it did not keep.
  recomputation,
  /// A backward pass runs, of the tape or of `grad` and its like.
  backward,
};

/// For a mode that treats the phases differently, or reports them apart.
[[nodiscard]] Phase current_phase();

[[nodiscard]] std::string_view to_string(Phase phase);

namespace detail {

class [[nodiscard]] PhaseScope {
 public:
  explicit PhaseScope(Phase phase);
  PhaseScope(const PhaseScope&) = delete;
  PhaseScope& operator=(const PhaseScope&) = delete;
  ~PhaseScope();

 private:
  Phase outer_;
};

}  // namespace detail

}  // namespace strata

#pragma GCC visibility pop
