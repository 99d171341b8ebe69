#pragma once

#include <strata/core/dtype.h>

#include <array>
#include <cstddef>
#include <cstdint>

// The vector loops of products that read their weights where they lie, a row of terms for each
// channel. With few inputs a result is a dot product. With many, the *inputs* are transposed so
// that a vector holds one term of several, and each weight is broadcast.
namespace strata::cpu {

/// How many int4 codes share a scale. They fill eight 16-bit words, and word j holds the codes j,
/// j + 8, j + 16 and j + 24 from its low bits up, in two's complement.
inline constexpr int64_t int4_group = 32;

inline constexpr int64_t strip_channels = 6;
/// The terms that one tile sums. No more products of 16 and 8 bits are sure to fit an int32.
inline constexpr int64_t row_stretch = 512;
/// How many inputs meet the weights in one pass.
inline constexpr int64_t chunk_inputs = 128;

struct WeightRows {
  [[nodiscard]] const std::byte* row(int64_t channel) const { return data + (channel * row_bytes); }

  /// float32; bfloat16; int8, with a float32 scale for each row; or uint8, which holds int4 codes,
  /// with a bfloat16 scale for each group.
  DType dtype;
  int64_t terms;
  int64_t row_bytes;
  int64_t scale_row_bytes = 0;
  const std::byte* data = nullptr;
  const std::byte* scales = nullptr;
};

/// A *strip* of channels by a few vectors of inputs. A *word* is a float, or two int16.
struct RowTile {
  /// For each word of the stretch, that word of every input.
  const void* inputs;
  int64_t vectors;
  /// Spare channels repeat the last.
  std::array<const void*, strip_channels> weights;
  int64_t words;
  /// For int16: how many words share a scale, and those scales, a row for each channel.
  int64_t group_words;
  const float* scales;
  /// For int16, in the last stretch: what 1 stands for in each input.
  const float* steps;
  /// A row of `chunk_inputs` for each channel.
  float* sums;
  bool accumulates;
  /// Weights that will be needed next, and how many bytes of them to fetch with each word.
  const std::byte* upcoming;
  int64_t fetch_step;
};

/// What `widen_codes` gives for one strip.
struct alignas(64) CodeStrip {
  std::array<std::array<int16_t, row_stretch>, strip_channels> codes;
  std::array<std::array<float, row_stretch / int4_group>, strip_channels> scales;
};

struct RowLoops {
  int64_t lanes;
  int64_t tile_vectors;

  /// Writes `count` weights of a channel from `first` on, which is a multiple of `int4_group`.
  /// `to` has room for whole groups.
  void (*widen)(const WeightRows& weights, int64_t channel, int64_t first, int64_t count,
                float* to);
  /// The sums of `count` channels for one input.
  void (*dots)(const WeightRows& weights, int64_t channel, int64_t count, const float* input,
               float* sums);
  void (*multiply)(const RowTile& tile);

  // These multiply int8 and int4 codes by inputs that are rounded to 16 bits, at twice the rate of
  // floats. They are null where the processor cannot.

  /// Fills `to` up to a whole group with zeros. Gives what 1 stands for, or NaN if the input is not
  /// finite or all but zero.
  float (*round_input)(const float* input, int64_t count, int16_t* to) = nullptr;
  /// Puts a rounded input in the order in which `int4_dots` reads it. That takes `int4_span` more
  /// room, and at least as many terms.
  void (*arrange_input)(const int16_t* input, int64_t count, int16_t* to) = nullptr;
  void (*int4_dots)(const WeightRows& weights, int64_t channel, int64_t count, const int16_t* input,
                    float step, float* sums) = nullptr;
  void (*widen_codes)(const WeightRows& weights, int64_t channel, int64_t first, int64_t count,
                      int16_t* codes, float* scales) = nullptr;
  void (*multiply_codes)(const RowTile& tile) = nullptr;
};

/// The most int4 codes in a vector.
inline constexpr int64_t int4_span = 128;

/// As compiled for this processor.
[[nodiscard]] const RowLoops& row_loops();

}  // namespace strata::cpu
