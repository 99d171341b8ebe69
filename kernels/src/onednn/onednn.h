#pragma once

#include <strata/core/detail/stack.h>
#include <strata/core/half.h>

#include "products/gemm.h"

namespace strata::cpu {

struct Convolution;

/// The most windows in a row that a convolution should have, unless its kernel has one element.
/// While it chooses a kernel, oneDNN builds tables that grow with the row, by about 1 KB a window.
inline constexpr int64_t most_windows_per_row = 1 << 15;

namespace onednn {

// Each runs `task` on oneDNN, or returns false, having written nothing, if oneDNN has no fast way
// to do it on this CPU. They may be called from several threads at once.
[[nodiscard]] bool try_task(const Gemm<float>& task);
[[nodiscard]] bool try_task(const Gemm<BFloat16>& task);
/// For tensors that are not empty. It adds the bias to features only.
[[nodiscard]] bool try_task(const Convolution& task);

/// Whether its convolution of channels-last images is a kernel that was made for another layout, as
/// on AVX2 before version 3.
[[nodiscard]] bool is_slow_on_channels_last();

}  // namespace onednn

/// One of those, with the room on the stack that oneDNN needs.
template <class Task>
[[nodiscard]] bool try_onednn(const Task& task) {
  bool is_done = false;
  detail::with_large_stack([&] { is_done = onednn::try_task(task); });
  return is_done;
}

}  // namespace strata::cpu
