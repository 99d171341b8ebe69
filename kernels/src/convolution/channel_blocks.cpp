#include "convolution/channel_blocks.h"

#include <strata/kernels/parallel.h>

#include <algorithm>

#include "support/geometry.h"
#include "support/transfer.h"

namespace strata::cpu {
namespace {

/// As many as the widest vector holds floats.
constexpr int64_t block_channels = 16;

struct Image {
  std::byte* data;
  int64_t element_bytes;
  int64_t positions;
  bool is_input;
};

using Images = SmallVector<Image, 3>;
using Visit = std::function<void(const ChannelBlock&)>;

/// How many blocks of this many channels make a thread worth its start.
int64_t grain(const Images& images, int64_t channels) {
  constexpr int64_t elements_per_thread = 1 << 14;
  return divide_up(elements_per_thread,
                   channels * std::ranges::max(images, {}, &Image::positions).positions);
}

void visit_in_place(const Images& images, int64_t samples, int64_t channels, const Visit& visit) {
  // A sample is cut up only as far as the threads need, since a block then skips through memory.
  const int64_t wanted_pieces = divide_up(num_threads(), samples);
  const int64_t width =
      std::min(channels, divide_up(channels, wanted_pieces * block_channels) * block_channels);
  const int64_t pieces = divide_up(channels, width);
  parallel_for(samples * pieces, grain(images, width), [&](int64_t begin, int64_t end) {
    for (int64_t index = begin; index < end; ++index) {
      const int64_t first = index % pieces * width;
      ChannelBlock block{{}, std::min(width, channels - first), channels};
      for (size_t i = 0; i < images.size(); ++i) {
        const int64_t offset = (index / pieces * images[i].positions * channels) + first;
        block.starts[i] = images[i].data + (offset * images[i].element_bytes);
      }
      visit(block);
    }
  });
}

void visit_copies(const Images& images, int64_t planes, const Visit& visit) {
  const int64_t blocks = divide_up(planes, block_channels);
  parallel_for(blocks, grain(images, block_channels), [&](int64_t begin, int64_t end) {
    ChannelBlock block{{}, 0, std::min(planes, block_channels)};
    std::array<Tensor, 3> copies;
    for (size_t i = 0; i < images.size(); ++i) {
      copies[i] = Tensor::allocate(
          {{images[i].positions, block.pitch, images[i].element_bytes}, DType::uint8});
      block.starts[i] = copies[i].borrowed_raw_data();
    }
    const auto transpose = [&](int64_t first, bool inputs) {
      for (size_t i = 0; i < images.size(); ++i) {
        const auto& [data, bytes, positions, is_input] = images[i];
        std::byte* const start = data + (first * positions * bytes);
        if (is_input && inputs) {
          copy_tile({block.starts[i], block.pitch * bytes, bytes},
                    {start, bytes, positions * bytes}, {positions, block.channels}, bytes);
        } else if (!is_input && !inputs) {
          copy_tile({start, positions * bytes, bytes},
                    {block.starts[i], bytes, block.pitch * bytes}, {block.channels, positions},
                    bytes);
        }
      }
    };
    for (int64_t first = begin * block_channels; first < std::min(end * block_channels, planes);
         first += block_channels) {
      block.channels = std::min(block_channels, planes - first);
      transpose(first, true);
      visit(block);
      transpose(first, false);
    }
  });
}

}  // namespace

void for_each_channel_block(Blocking blocking, int64_t rank, std::initializer_list<Tensor> inputs,
                            std::initializer_list<Tensor> outputs, const Visit& visit) {
  const Shape& shape = inputs.begin()->sym_sizes();
  const int64_t planes = numel({shape.begin(), shape.end() - rank}).guard();
  Images images;
  for (const bool is_input : {true, false}) {
    for (const Tensor& x : is_input ? inputs : outputs) {
      images.push_back(
          {x.borrowed_raw_data(), element_size(x.dtype()), x.numel() / planes, is_input});
    }
  }
  if (blocking == Blocking::channels_last) {
    visit_in_place(images, shape[0].guard(), shape[1].guard(), visit);
  } else if (blocking == Blocking::planes || planes < block_channels / 2) {
    visit_in_place(images, planes, 1, visit);
  } else {
    visit_copies(images, planes, visit);
  }
}

}  // namespace strata::cpu
