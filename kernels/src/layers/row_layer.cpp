// A product whose weights are read where they lie. See row_loops.h.
#include <strata/kernels/parallel.h>

#include <atomic>
#include <cmath>

#include "layers/panels.h"
#include "layers/row_loops.h"
#include "support/transfer.h"

namespace strata {
namespace {

using cpu::chunk_inputs;
using cpu::divide_up;
using cpu::row_stretch;
using cpu::strip_channels;
using detail::LayerShape;

class RowLayer final : public detail::Task {
 public:
  RowLayer(const LayerShape& shape, const detail::Epilogue& epilogue)
      : weights_{
            shape.weight_dtype, shape.weight_sizes[1],
            shape.row_strides[LayerShape::packed_weights] * element_size(shape.weight_dtype),
            shape.row_strides[LayerShape::weights] * (shape.weight_dtype == DType::int8 ? 4 : 2)},
        channels_(shape.weight_sizes[0]),
        inputs_(shape.image_sizes[0]),
        input_stride_(shape.image_strides[0]),
        finisher_(epilogue, shape.row_strides),
        by_dots_(inputs_ <= most_dot_inputs),
        rounded_terms_((divide_up(weights_.terms, cpu::int4_group) * cpu::int4_group) +
                       cpu::int4_span) {
    rounds_ = shape.packing == detail::Packing::rows_by_int16 && loops_.round_input != nullptr &&
              is_integer(weights_.dtype) && weights_.terms >= cpu::int4_span &&
              (!by_dots_ || weights_.dtype == DType::uint8);
    // Reading a weight from memory takes as long as several multiplications.
    const double work = static_cast<double>(std::max<int64_t>(inputs_, 8)) *
                        static_cast<double>(channels_ * weights_.terms);
    threads_ = cpu::threads_for_layer(work, divide_up(channels_, channel_share));
    chunk_ = by_dots_ ? inputs_
                      : divide_up(divide_up(inputs_, divide_up(inputs_, chunk_inputs)), 16) * 16;
  }

  [[nodiscard]] size_t scratch_bytes() const override {
    return (by_dots_ ? 0 : threads_ * sizeof(Room)) +
           (chunk_ * rounded_terms_ * (sizeof(float) + sizeof(int16_t)));
  }

  void run(std::byte* const* operands, std::byte* scratch) override {
    weights_.data = operands[LayerShape::packed_weights];
    weights_.scales = operands[LayerShape::weights];
    auto* const rooms = reinterpret_cast<Room*>(scratch);
    Chunk chunk{.operands = operands,
                .arranged = reinterpret_cast<std::byte*>(rooms + (by_dots_ ? 0 : threads_))};
    chunk.rounded = reinterpret_cast<int16_t*>(chunk.arranged) + (2 * chunk_ * rounded_terms_);
    for (; chunk.first < inputs_; chunk.first += chunk_) {
      chunk.count = std::min(chunk_, inputs_ - chunk.first);
      chunk.is_rounded = rounds_;
      if (!arrange(chunk)) {
        chunk.is_rounded = false;
        arrange(chunk);
      }
      const int64_t shares = divide_up(channels_, channel_share);
      parallel_for(threads_, 1, [&](int64_t begin, int64_t end) {
        const int64_t first = shares * begin / threads_ * channel_share;
        const int64_t last = std::min(channels_, shares * end / threads_ * channel_share);
        run_channels(chunk, first, last, by_dots_ ? nullptr : rooms + begin);
      });
    }
  }

 private:
  static constexpr int64_t most_dot_inputs = 4;
  static constexpr int64_t channel_share = 4 * strip_channels;
  /// The channels whose sums are stored together.
  static constexpr int64_t band = 8 * strip_channels;
  /// The row of one band is too short for the long formulas among the epilogue's calls.
  static constexpr int64_t channels_for_calls = 4 * band;

  struct alignas(64) Room {
    std::array<float, band * chunk_inputs> sums;
    std::array<float, cpu::channel_unit * cpu::widest_panel> transposed;
    std::array<std::array<float, row_stretch>, strip_channels> floats;
    cpu::CodeStrip codes;
  };

  /// The inputs of one pass over the weights.
  struct Chunk {
    std::byte* const* operands;
    std::byte* arranged;
    int16_t* rounded = nullptr;
    int64_t first = 0;
    int64_t count = 0;
    bool is_rounded = false;
    std::array<float, chunk_inputs> steps = {};
  };

  /// A *block* has the inputs of one tile, transposed.
  struct Block {
    std::byte* data;
    int64_t width;
  };

  [[nodiscard]] float* input(const Chunk& chunk, int64_t index) const {
    return reinterpret_cast<float*>(chunk.operands[LayerShape::image]) +
           ((chunk.first + index) * input_stride_);
  }

  [[nodiscard]] int64_t words(const Chunk& chunk, int64_t terms) const {
    return !chunk.is_rounded ? terms
           : weights_.dtype == DType::int8
               ? divide_up(terms, 2)
               : divide_up(terms, cpu::int4_group) * cpu::int4_group / 2;
  }

  /// The one that starts with input number `first`.
  [[nodiscard]] Block block_at(const Chunk& chunk, int64_t first) const {
    return {chunk.arranged + (4 * first * words(chunk, weights_.terms)),
            std::min(block_inputs_, divide_up(chunk.count - first, loops_.lanes) * loops_.lanes)};
  }

  /// False if an input cannot be rounded.
  bool round(Chunk& chunk, int64_t first, int64_t count) const {
    for (int64_t i = first; i < first + count; ++i) {
      chunk.steps[i] =
          loops_.round_input(input(chunk, i), weights_.terms, chunk.rounded + (i * rounded_terms_));
      if (std::isnan(chunk.steps[i])) {
        return false;
      }
    }
    return true;
  }

  /// Lays the inputs out as the loops read them. False if one cannot be rounded.
  bool arrange(Chunk& chunk) const {
    if (by_dots_) {
      if (chunk.is_rounded && !round(chunk, 0, chunk.count)) {
        return false;
      }
      for (int64_t i = 0; chunk.is_rounded && i < chunk.count; ++i) {
        loops_.arrange_input(chunk.rounded + (i * rounded_terms_), weights_.terms,
                             reinterpret_cast<int16_t*>(chunk.arranged) + (i * rounded_terms_));
      }
      return true;
    }
    std::atomic<bool> is_done = true;
    const int64_t blocks = divide_up(chunk.count, block_inputs_);
    parallel_for(blocks, threads_ > 1 ? 1 : blocks, [&](int64_t begin, int64_t end) {
      for (int64_t first = begin * block_inputs_; first < end * block_inputs_;
           first += block_inputs_) {
        const int64_t count = std::min(block_inputs_, chunk.count - first);
        if (chunk.is_rounded && !round(chunk, first, count)) {
          is_done = false;
          return;
        }
        const Block block = block_at(chunk, first);
        const int64_t length = words(chunk, weights_.terms);
        if (count < block.width) {
          std::fill_n(block.data, 4 * block.width * length, std::byte{0});
        }
        void* const from = chunk.is_rounded
                               ? static_cast<void*>(chunk.rounded + (first * rounded_terms_))
                               : input(chunk, first);
        cpu::copy_tile({block.data, 4 * block.width, 4},
                       {static_cast<std::byte*>(from), 4,
                        chunk.is_rounded ? 2 * rounded_terms_ : 4 * input_stride_},
                       {length, count}, 4);
      }
    });
    return is_done;
  }

  void run_channels(const Chunk& chunk, int64_t first, int64_t last, Room* room) const {
    const cpu::Finisher::Operands finish = finisher_.operands(chunk.operands);
    for (int64_t channel = first, called = first; channel < last;) {
      const int64_t count = std::min(band, last - channel);
      if (by_dots_) {
        store_dots(chunk, channel, count, finish);
      } else {
        sum_band(chunk, channel, count, *room);
        store_band(chunk, channel, count, finish, *room);
      }
      channel += count;
      if (channel - called >= channels_for_calls || channel == last) {
        finisher_.make_calls(chunk.operands, {chunk.first, chunk.count, called, channel - called});
        called = channel;
      }
    }
  }

  void store_dots(const Chunk& chunk, int64_t channel, int64_t count,
                  const cpu::Finisher::Operands& finish) const {
    alignas(64) std::array<float, most_dot_inputs * cpu::widest_panel> sums{};
    // A few rows of weights at a time, which stay in the cache for the other inputs.
    const int64_t step = chunk.count == 1 ? count : 4;
    for (int64_t c = 0; c < count; c += step) {
      const int64_t some = std::min(step, count - c);
      for (int64_t i = 0; i < chunk.count; ++i) {
        float* const to = sums.data() + (i * cpu::widest_panel) + c;
        if (chunk.is_rounded) {
          loops_.int4_dots(weights_, channel + c, some,
                           reinterpret_cast<int16_t*>(chunk.arranged) + (i * rounded_terms_),
                           chunk.steps[i], to);
        } else {
          loops_.dots(weights_, channel + c, some, input(chunk, i), to);
        }
      }
    }
    layer_loops_.finish(finish, sums.data(), {chunk.first, chunk.count, channel, count});
  }

  /// Points `tile` at a stretch of the channels from `channel` on, widened if they are narrow.
  void aim(cpu::RowTile& tile, bool is_rounded, int64_t channel, int64_t count, int64_t term,
           int64_t terms, Room& room) const {
    for (int64_t c = 0; c < strip_channels; ++c) {
      const int64_t own = channel + std::min(c, count - 1);
      if (is_rounded) {
        loops_.widen_codes(weights_, own, term, terms, room.codes.codes[c].data(),
                           room.codes.scales[c].data());
        tile.weights[c] = room.codes.codes[c].data();
      } else if (weights_.dtype == DType::float32) {
        tile.weights[c] = reinterpret_cast<const float*>(weights_.row(own)) + term;
      } else {
        loops_.widen(weights_, own, term, terms, room.floats[c].data());
        tile.weights[c] = room.floats[c].data();
      }
    }
  }

  void sum_band(const Chunk& chunk, int64_t channel, int64_t count, Room& room) const {
    const int64_t all = weights_.terms;
    const int64_t stretch =
        divide_up(divide_up(all, divide_up(all, row_stretch)), cpu::int4_group) * cpu::int4_group;
    cpu::RowTile tile{};
    tile.group_words = (weights_.dtype == DType::uint8 ? cpu::int4_group : row_stretch) / 2;
    tile.scales = room.codes.scales[0].data();
    // The next band comes from memory meanwhile.
    tile.upcoming = weights_.row(channel + count);
    tile.fetch_step = divide_up(strip_channels * weights_.row_bytes,
                                words(chunk, all) * divide_up(chunk.count, block_inputs_));
    for (int64_t term = 0; term < all; term += stretch) {
      const int64_t terms = std::min(stretch, all - term);
      tile.words = words(chunk, terms);
      tile.accumulates = term > 0;
      for (int64_t strip = 0; strip < count; strip += strip_channels) {
        aim(tile, chunk.is_rounded, channel + strip, count - strip, term, terms, room);
        for (int64_t first = 0; first < chunk.count; first += block_inputs_) {
          const Block block = block_at(chunk, first);
          tile.inputs = block.data + (4 * block.width * words(chunk, term));
          tile.vectors = block.width / loops_.lanes;
          tile.steps = term + terms == all ? chunk.steps.data() + first : nullptr;
          tile.sums = room.sums.data() + (strip * chunk_inputs) + first;
          chunk.is_rounded ? loops_.multiply_codes(tile) : loops_.multiply(tile);
          tile.upcoming += tile.fetch_step * tile.words;
        }
      }
    }
  }

  void store_band(const Chunk& chunk, int64_t channel, int64_t count,
                  const cpu::Finisher::Operands& finish, Room& room) const {
    for (int64_t first = 0; first < chunk.count; first += cpu::channel_unit) {
      const int64_t rows = std::min(cpu::channel_unit, chunk.count - first);
      cpu::copy_tile(
          {reinterpret_cast<std::byte*>(room.transposed.data()), 4 * cpu::widest_panel, 4},
          {reinterpret_cast<std::byte*>(room.sums.data() + first), 4, 4 * chunk_inputs},
          {rows, count}, 4);
      layer_loops_.finish(finish, room.transposed.data(),
                          {chunk.first + first, rows, channel, count});
    }
  }

  const cpu::RowLoops& loops_ = cpu::row_loops();
  const cpu::LayerLoops& layer_loops_ = cpu::layer_loops();
  int64_t block_inputs_ = loops_.lanes * loops_.tile_vectors;
  cpu::WeightRows weights_;
  int64_t channels_;
  int64_t inputs_;
  int64_t input_stride_;
  cpu::Finisher finisher_;
  bool by_dots_;
  /// How far apart rounded inputs are.
  int64_t rounded_terms_;
  bool rounds_ = false;
  int64_t threads_ = 1;
  int64_t chunk_ = 0;
};

}  // namespace

detail::TaskPtr cpu::make_row_layer(const LayerShape& shape, const detail::Epilogue& epilogue) {
  return std::make_unique<RowLayer>(shape, epilogue);
}

}  // namespace strata
