#pragma once

#include <strata/nn/module.h>
#include <strata/nn/sizes.h>

#include <cstdint>
#include <optional>
#include <string>

#pragma GCC visibility push(default)

// Pooling over the last `Rank` dimensions, as <strata/kernels/pooling.h> describes it. The stride
// is by default the kernel's size.
namespace strata::nn {

struct MaxPoolOptions {
  Sizes stride = {};
  Sizes padding = 0;
  Sizes dilation = 1;
  bool ceil_mode = false;
};

template <int Rank>
class MaxPool : public Module<MaxPool<Rank>> {
 public:
  explicit MaxPool(const Sizes& kernel_size, const MaxPoolOptions& options = {});

  [[nodiscard]] Tensor forward(const Tensor& input) const;
  [[nodiscard]] std::string type_name() const override;

 private:
  Dims kernel_size_;
  MaxPoolOptions options_;
};

using MaxPool1d = MaxPool<1>;
using MaxPool2d = MaxPool<2>;
using MaxPool3d = MaxPool<3>;

struct AvgPoolOptions {
  Sizes stride = {};
  Sizes padding = 0;
  bool ceil_mode = false;
  bool count_include_pad = true;
  /// Not in one dimension.
  std::optional<int64_t> divisor_override = std::nullopt;
};

template <int Rank>
class AvgPool : public Module<AvgPool<Rank>> {
 public:
  explicit AvgPool(const Sizes& kernel_size, const AvgPoolOptions& options = {});

  [[nodiscard]] Tensor forward(const Tensor& input) const;
  [[nodiscard]] std::string type_name() const override;

 private:
  Dims kernel_size_;
  AvgPoolOptions options_;
};

using AvgPool1d = AvgPool<1>;
using AvgPool2d = AvgPool<2>;
using AvgPool3d = AvgPool<3>;

template <int Rank>
class AdaptiveAvgPool : public Module<AdaptiveAvgPool<Rank>> {
 public:
  explicit AdaptiveAvgPool(const Sizes& output_size);

  [[nodiscard]] Tensor forward(const Tensor& input) const;
  [[nodiscard]] std::string type_name() const override;

 private:
  Dims output_size_;
};

using AdaptiveAvgPool1d = AdaptiveAvgPool<1>;
using AdaptiveAvgPool2d = AdaptiveAvgPool<2>;
using AdaptiveAvgPool3d = AdaptiveAvgPool<3>;

}  // namespace strata::nn

#pragma GCC visibility pop
