#pragma once

#include <strata/kernels/convolution.h>
#include <strata/nn/module.h>
#include <strata/nn/sizes.h>

#include <cstdint>
#include <string>

#pragma GCC visibility push(default)

// Convolutions of [batch, channels, ...] or [channels, ...], with `Rank` further dimensions.
//
//     nn::Conv2d(3, 8, 3, {.padding = 1})
//     nn::Conv2d(3, 8, {3, 5}, {.padding = ConvPadding::same, .bias = false})
namespace strata::nn {

/// Sizes, `ConvPadding::same` or `ConvPadding::valid`.
struct Padding : Sizes {
  using Sizes::Sizes;
  // NOLINTNEXTLINE(google-explicit-constructor)
  Padding(ConvPadding rule) : Sizes(0), is_same(rule == ConvPadding::same) {}

  bool is_same = false;
};

enum class PaddingMode : uint8_t { zeros, reflect, replicate, circular };

struct ConvOptions {
  Sizes stride = 1;
  Padding padding = 0;
  Sizes dilation = 1;
  int64_t groups = 1;
  bool bias = true;
  PaddingMode padding_mode = PaddingMode::zeros;
  DType dtype = default_dtype;
};

template <int Rank>
class Conv : public Module<Conv<Rank>> {
 public:
  Conv(int64_t in_channels, int64_t out_channels, const Sizes& kernel_size,
       const ConvOptions& options = {});

  [[nodiscard]] Tensor forward(const Tensor& input) const;
  [[nodiscard]] std::string type_name() const override;

  /// [out_channels, in_channels / groups, kernel_size...]
  Tensor& weight = this->add_parameter("weight", {});
  Tensor& bias = this->add_parameter("bias", {});

 private:
  ConvOptions options_;
};

using Conv1d = Conv<1>;
using Conv2d = Conv<2>;
using Conv3d = Conv<3>;

struct ConvTransposeOptions {
  Sizes stride = 1;
  Sizes padding = 0;
  Sizes output_padding = 0;
  int64_t groups = 1;
  bool bias = true;
  Sizes dilation = 1;
  DType dtype = default_dtype;
};

template <int Rank>
class ConvTranspose : public Module<ConvTranspose<Rank>> {
 public:
  ConvTranspose(int64_t in_channels, int64_t out_channels, const Sizes& kernel_size,
                const ConvTransposeOptions& options = {});

  [[nodiscard]] Tensor forward(const Tensor& input) const;
  [[nodiscard]] std::string type_name() const override;

  /// [in_channels, out_channels / groups, kernel_size...]
  Tensor& weight = this->add_parameter("weight", {});
  Tensor& bias = this->add_parameter("bias", {});

 private:
  ConvTransposeOptions options_;
};

using ConvTranspose1d = ConvTranspose<1>;
using ConvTranspose2d = ConvTranspose<2>;
using ConvTranspose3d = ConvTranspose<3>;

}  // namespace strata::nn

#pragma GCC visibility pop
