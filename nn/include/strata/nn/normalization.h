#pragma once

#include <strata/nn/module.h>
#include <strata/nn/sizes.h>

#include <cstdint>
#include <optional>
#include <string>

#pragma GCC visibility push(default)

// The layers over <strata/kernels/normalization.h>. Weights start as ones and biases as zeros, and
// what an option leaves out is an undefined tensor.
namespace strata::nn {

struct BatchNormOptions {
  double eps = 1e-5;
  /// Without one, the running statistics are the plain average over all batches.
  std::optional<double> momentum = 0.1;
  bool affine = true;
  /// Without them, the batch's own statistics are used in eval mode too.
  bool track_running_stats = true;
};

/// For [batch, num_features, ...] with `Rank` further dimensions. `BatchNorm1d` also takes none.
template <int Rank>
class BatchNorm : public Module<BatchNorm<Rank>> {
 public:
  explicit BatchNorm(int64_t num_features, const BatchNormOptions& options = {});

  /// In training mode, this writes to the three buffers.
  [[nodiscard]] Tensor forward(const Tensor& input) const;
  [[nodiscard]] std::string type_name() const override;

  Tensor& weight = this->add_parameter("weight", {});
  Tensor& bias = this->add_parameter("bias", {});
  Tensor& running_mean = this->add_buffer("running_mean", {});
  Tensor& running_var = this->add_buffer("running_var", {});
  Tensor& num_batches_tracked = this->add_buffer("num_batches_tracked", {});

 private:
  BatchNormOptions options_;
};

using BatchNorm1d = BatchNorm<1>;
using BatchNorm2d = BatchNorm<2>;
using BatchNorm3d = BatchNorm<3>;

struct LayerNormOptions {
  double eps = 1e-5;
  bool elementwise_affine = true;
  bool bias = true;
};

class LayerNorm : public Module<LayerNorm> {
 public:
  explicit LayerNorm(const Sizes& normalized_shape, const LayerNormOptions& options = {});

  [[nodiscard]] Tensor forward(const Tensor& input) const;

  Tensor& weight = add_parameter("weight", {});
  Tensor& bias = add_parameter("bias", {});

 private:
  Shape shape_;
  double eps_;
};

struct RMSNormOptions {
  std::optional<double> eps = std::nullopt;
  bool elementwise_affine = true;
};

class RMSNorm : public Module<RMSNorm> {
 public:
  explicit RMSNorm(const Sizes& normalized_shape, const RMSNormOptions& options = {});

  [[nodiscard]] Tensor forward(const Tensor& input) const;

  Tensor& weight = add_parameter("weight", {});

 private:
  Shape shape_;
  std::optional<double> eps_;
};

struct GroupNormOptions {
  double eps = 1e-5;
  bool affine = true;
};

class GroupNorm : public Module<GroupNorm> {
 public:
  GroupNorm(int64_t num_groups, int64_t num_channels, const GroupNormOptions& options = {});

  [[nodiscard]] Tensor forward(const Tensor& input) const;

  Tensor& weight = add_parameter("weight", {});
  Tensor& bias = add_parameter("bias", {});

 private:
  int64_t num_groups_;
  double eps_;
};

}  // namespace strata::nn

#pragma GCC visibility pop
