#pragma once

#include <strata/core/tensor_spec.h>

#include <cstdint>

namespace strata::detail {

/// While it lives, a composite looks at the strides of `spec` only to choose between a view and a
/// copy. A trace need not then hold its input to those strides. See `ReadWatch`.
class [[nodiscard]] CopyChoice {
 public:
  enum class Kind : uint8_t {
    none,
    /// The graph does not tell what was chosen.
    hidden,
    /// The graph has a call for it, and so shows what relies on it.
    recorded,
  };

  CopyChoice(const TensorSpec& spec, Kind kind) : is_traced_(spec.offset.is_symbolic()) {
    if (is_traced_) [[unlikely]] {
      current = kind;
    }
  }
  CopyChoice(const CopyChoice&) = delete;
  CopyChoice& operator=(const CopyChoice&) = delete;
  ~CopyChoice() {
    if (is_traced_) [[unlikely]] {
      current = Kind::none;
    }
  }

  static inline constinit thread_local Kind current = Kind::none;

 private:
  bool is_traced_;
};

}  // namespace strata::detail
