#pragma once

#include <strata/dispatch/op.h>
#include <strata/kernels/detail/task.h>

#include <array>
#include <cstdint>
#include <string>
#include <vector>

// A *layer* is a float32 convolution or matrix product whose weights lie in the order in which its
// loop reads them, together with the pointwise calls that follow it. A product is a convolution
// with no spatial dimensions: an image [rows, in], and weights [out, in].
namespace strata::detail {

enum class Packing : uint8_t {
  panels,
  /// One filter for each channel, of at most 64 weights.
  depthwise,
  /// For 3 x 3 filters with a stride of 1, one group and a multiple of 16 input channels. It takes
  /// 16 multiplications for each 2 x 2 results, where panels take 36.
  winograd,
  /// For a product: none. Its weights are a matrix with contiguous rows, which may be narrow.
  rows,
  /// The same, but int8 and int4 may meet an image whose rows have been rounded to 16 bits.
  rows_by_int16,
};

[[nodiscard]] constexpr bool reads_rows(Packing packing) {
  return packing == Packing::rows || packing == Packing::rows_by_int16;
}

/// How many floats weights of these sizes take, which are [out, in / groups, kernel...].
[[nodiscard]] SymInt packed_count(Packing packing, const Shape& sizes, int64_t groups);

/// Its operands are the packed weights and the weights.
[[nodiscard]] TaskPtr make_packer(Packing packing, const Dims& sizes, const Dims& strides,
                                  int64_t groups);

/// What becomes of a layer's sums, in this order. Each number names an operand of the layer.
struct Epilogue {
  static constexpr int32_t absent = -1;

  /// A pointwise call, with one input for each of its arguments.
  struct Call {
    struct Input {
      enum class Kind : uint8_t { absent, result, number, operand };

      Kind kind = Kind::absent;
      Scalar number = {};
      int32_t operand = 0;
    };

    Op op;
    std::array<Input, 4> inputs = {};
    std::string option = {};
  };

  /// `(sum + bias - centre) * scale + shift`, with one of each for a channel.
  int32_t bias = absent;
  int32_t centre = absent;
  int32_t scale = absent;
  int32_t shift = absent;
  int32_t addend = absent;
  bool rectifies = false;
  std::vector<Call> calls = {};
};

struct LayerShape {
  /// The operands that every layer has.
  static constexpr int32_t result = 0;
  static constexpr int32_t image = 1;
  static constexpr int32_t packed_weights = 2;
  /// For narrow rows, their scales.
  static constexpr int32_t weights = 3;

  Packing packing;
  /// [batch, in, sizes...], where the channels are adjacent.
  Dims image_sizes;
  Dims image_strides;
  /// [batch, out, counts...]
  Dims result_sizes;
  /// The weights themselves are read only by Winograd's method, where its results are not finite.
  Dims weight_sizes;
  Dims weight_strides;
  /// One for each spatial dimension. Plain panels take no padding.
  Dims stride = {};
  Dims padding = {};
  Dims dilation = {};
  int64_t groups = 1;
  /// The result and the operands of the epilogue have a row of adjacent channels for each position.
  /// This is how far apart each operand's rows are, which may be 0. So it is for rows of weights
  /// and of scales.
  Dims row_strides;
  /// That of the codes of a `NarrowMatrix`, for such rows.
  DType weight_dtype = DType::float32;
};

/// `epilogue` must outlive it.
[[nodiscard]] TaskPtr make_layer(const LayerShape& shape, const Epilogue& epilogue);

}  // namespace strata::detail
