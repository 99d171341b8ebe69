#pragma once

#include <strata/kernels/losses.h>
#include <strata/nn/module.h>

#include <cstdint>

#pragma GCC visibility push(default)

// Losses as modules; see also <strata/kernels/losses.h>. Weights become buffers.
//
//     nn::CrossEntropyLoss loss({.label_smoothing = 0.1});
//     loss(scores, labels).backward();
namespace strata::nn {

struct LossOptions {
  Reduction reduction = Reduction::mean;
};

class MSELoss : public Module<MSELoss> {
 public:
  explicit MSELoss(LossOptions options = {});
  [[nodiscard]] Tensor forward(const Tensor& input, const Tensor& target) const;

 private:
  LossOptions options_;
};

class L1Loss : public Module<L1Loss> {
 public:
  explicit L1Loss(LossOptions options = {});
  [[nodiscard]] Tensor forward(const Tensor& input, const Tensor& target) const;

 private:
  LossOptions options_;
};

struct SmoothL1LossOptions {
  Reduction reduction = Reduction::mean;
  double beta = 1;
};

class SmoothL1Loss : public Module<SmoothL1Loss> {
 public:
  explicit SmoothL1Loss(const SmoothL1LossOptions& options = {});
  [[nodiscard]] Tensor forward(const Tensor& input, const Tensor& target) const;

 private:
  SmoothL1LossOptions options_;
};

struct HuberLossOptions {
  Reduction reduction = Reduction::mean;
  double delta = 1;
};

/// `delta` times the smooth L1 loss whose `beta` is `delta`.
class HuberLoss : public Module<HuberLoss> {
 public:
  explicit HuberLoss(const HuberLossOptions& options = {});
  [[nodiscard]] Tensor forward(const Tensor& input, const Tensor& target) const;

 private:
  HuberLossOptions options_;
};

struct CrossEntropyLossOptions {
  /// One for each class.
  Tensor weight = {};
  int64_t ignore_index = -100;
  Reduction reduction = Reduction::mean;
  double label_smoothing = 0;
};

class CrossEntropyLoss : public Module<CrossEntropyLoss> {
 public:
  explicit CrossEntropyLoss(const CrossEntropyLossOptions& options = {});
  [[nodiscard]] Tensor forward(const Tensor& input, const Tensor& target) const;

  Tensor& weight;

 private:
  int64_t ignore_index_;
  Reduction reduction_;
  double label_smoothing_;
};

struct NLLLossOptions {
  /// One for each class.
  Tensor weight = {};
  int64_t ignore_index = -100;
  Reduction reduction = Reduction::mean;
};

class NLLLoss : public Module<NLLLoss> {
 public:
  explicit NLLLoss(const NLLLossOptions& options = {});
  [[nodiscard]] Tensor forward(const Tensor& input, const Tensor& target) const;

  Tensor& weight;

 private:
  int64_t ignore_index_;
  Reduction reduction_;
};

struct BCELossOptions {
  Tensor weight = {};
  Reduction reduction = Reduction::mean;
};

/// The binary cross entropy of probabilities, whose logarithms stop at -100. Throws ValueError for
/// an input outside [0, 1].
class BCELoss : public Module<BCELoss> {
 public:
  explicit BCELoss(const BCELossOptions& options = {});
  [[nodiscard]] Tensor forward(const Tensor& input, const Tensor& target) const;

  Tensor& weight;

 private:
  Reduction reduction_;
};

struct BCEWithLogitsLossOptions {
  Tensor weight = {};
  Reduction reduction = Reduction::mean;
  Tensor pos_weight = {};
};

class BCEWithLogitsLoss : public Module<BCEWithLogitsLoss> {
 public:
  explicit BCEWithLogitsLoss(const BCEWithLogitsLossOptions& options = {});
  [[nodiscard]] Tensor forward(const Tensor& input, const Tensor& target) const;

  Tensor& weight;
  Tensor& pos_weight;

 private:
  Reduction reduction_;
};

/// `batchmean` divides the sum by the first size, which gives the divergence of a mean example.
enum class KLReduction : uint8_t { none, mean, sum, batchmean };

struct KLDivLossOptions {
  KLReduction reduction = KLReduction::mean;
  /// Whether the target holds logarithms too.
  bool log_target = false;
};

/// `target * (log(target) - input)`, for an input of log-probabilities.
class KLDivLoss : public Module<KLDivLoss> {
 public:
  explicit KLDivLoss(KLDivLossOptions options = {});
  [[nodiscard]] Tensor forward(const Tensor& input, const Tensor& target) const;

 private:
  KLDivLossOptions options_;
};

}  // namespace strata::nn

#pragma GCC visibility pop
