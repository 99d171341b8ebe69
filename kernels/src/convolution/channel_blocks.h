#pragma once

#include <strata/core/tensor.h>

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <initializer_list>

namespace strata::cpu {

/// A few whole channels of each of a loop's images, side by side: channel `c` of position `p` is
/// element `p * pitch + c`. A loop over windows can then take a vector of channels at a time.
struct ChannelBlock {
  template <class T>
  [[nodiscard]] T* data(size_t image) const {
    return reinterpret_cast<T*>(starts[image]);
  }

  /// Zeroes this block of an image that has so many positions.
  template <class T>
  void clear(size_t image, int64_t positions) const {
    const bool is_dense = channels == pitch;
    for (int64_t run = 0; run < (is_dense ? 1 : positions); ++run) {
      std::fill_n(data<T>(image) + (run * pitch), is_dense ? positions * pitch : channels, T{0});
    }
  }

  /// The inputs, and then the outputs.
  std::array<std::byte*, 3> starts;
  int64_t channels;
  int64_t pitch;
};

/// How the images lie, and how a loop wants them.
enum class Blocking : uint8_t {
  channels_last,
  /// Contiguous, and given one channel at a time.
  planes,
  /// Contiguous, and given as copies that are channels-last.
  interleaved_planes,
};

/// Calls `visit`, on several threads, with blocks that cover the images. These are dense and not
/// empty, and differ only in their dtypes and their last `rank` sizes. `visit` must write all of
/// each output's block.
void for_each_channel_block(Blocking blocking, int64_t rank, std::initializer_list<Tensor> inputs,
                            std::initializer_list<Tensor> outputs,
                            const std::function<void(const ChannelBlock&)>& visit);

}  // namespace strata::cpu
