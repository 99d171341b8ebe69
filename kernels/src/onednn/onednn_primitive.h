#pragma once

#include <cstddef>
#include <oneapi/dnnl/dnnl.hpp>
#include <unordered_map>

// Making and running oneDNN's primitives. All that differs between its versions is here.
namespace strata::cpu::onednn {

using DataType = dnnl::memory::data_type;
using Descriptor = dnnl::memory::desc;

[[nodiscard]] const dnnl::engine& engine();

/// Each run brings its own scratchpad, so that threads can share a primitive.
[[nodiscard]] dnnl::primitive_attr attributes();

/// Without the instructions oneDNN emulates them, at a third of the speed of float32.
[[nodiscard]] bool has_bfloat16_instructions();

/// A primitive counts on the threads that it was made for, which a nested region does not get.
[[nodiscard]] bool can_run_primitives();

[[nodiscard]] dnnl::memory wrap(const Descriptor& layout, const void* data);

inline constexpr bool allow_empty = true;

/// The best implementation of the operation that `description` gives. Empty if there is none.
template <class Kind, class... Args>
[[nodiscard]] typename Kind::primitive_desc choose(const Args&... description) {
#if DNNL_VERSION_MAJOR >= 3
  return {engine(), description..., attributes(), allow_empty};
#else
  return {typename Kind::desc(description...), attributes(), engine(), allow_empty};
#endif
}

/// The same for a backward pass.
template <class Kind, class Forward, class... Args>
[[nodiscard]] typename Kind::primitive_desc choose_backward(const Forward& forward,
                                                            const Args&... description) {
#if DNNL_VERSION_MAJOR >= 3
  return {engine(), description..., forward, attributes(), allow_empty};
#else
  return {typename Kind::desc(description...), attributes(), engine(), forward, allow_empty};
#endif
}

/// The "brgconv" kernels of oneDNN 2 lose track of wide padding.
inline constexpr bool has_sound_padding = DNNL_VERSION_MAJOR >= 3;

/// The "brgconv" kernels of oneDNN 2 need AVX-512.
inline constexpr bool has_avx2_channels_last_kernels = DNNL_VERSION_MAJOR >= 3;

/// Whether there is a choice, other than the reference implementation, which is a scalar loop.
[[nodiscard]] bool is_fast(const dnnl::primitive_desc_base& choice);

/// About how much memory the code and the tables of its primitive take. oneDNN does not tell.
[[nodiscard]] size_t estimate_bytes(const dnnl::primitive_desc_base& choice);

class Primitive {
 public:
  using Arguments = std::unordered_map<int, dnnl::memory>;

  /// `choice` was made under a `TeamScope` of `num_threads()`, which must be the same in each run.
  explicit Primitive(const dnnl::primitive_desc_base& choice);
  ~Primitive();
  Primitive(const Primitive&) = delete;
  Primitive& operator=(const Primitive&) = delete;

  [[nodiscard]] size_t bytes() const { return bytes_; }

  void run(Arguments arguments) const;

 private:
  Descriptor scratchpad_;
  dnnl::primitive primitive_;
  size_t bytes_;
};

}  // namespace strata::cpu::onednn
