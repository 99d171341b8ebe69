#pragma once

#include <strata/nn/module.h>

#include <cstdint>
#include <string>

#pragma GCC visibility push(default)

// Activation functions as layers. <strata/kernels/activations.h> has their formulas.
namespace strata::nn {

struct ReLU : Module<ReLU> {
  [[nodiscard]] static Tensor forward(const Tensor& input);
};

struct ReLU6 : Module<ReLU6> {
  [[nodiscard]] static Tensor forward(const Tensor& input);
};

struct SiLU : Module<SiLU> {
  [[nodiscard]] static Tensor forward(const Tensor& input);
};

struct Mish : Module<Mish> {
  [[nodiscard]] static Tensor forward(const Tensor& input);
};

struct SELU : Module<SELU> {
  [[nodiscard]] static Tensor forward(const Tensor& input);
};

struct Sigmoid : Module<Sigmoid> {
  [[nodiscard]] static Tensor forward(const Tensor& input);
};

struct Tanh : Module<Tanh> {
  [[nodiscard]] static Tensor forward(const Tensor& input);
};

struct Hardsigmoid : Module<Hardsigmoid> {
  [[nodiscard]] static Tensor forward(const Tensor& input);
};

struct Hardswish : Module<Hardswish> {
  [[nodiscard]] static Tensor forward(const Tensor& input);
};

class LeakyReLU : public Module<LeakyReLU> {
 public:
  explicit LeakyReLU(double negative_slope = 0.01);
  [[nodiscard]] Tensor forward(const Tensor& input) const;

 private:
  double negative_slope_;
};

class ELU : public Module<ELU> {
 public:
  explicit ELU(double alpha = 1);
  [[nodiscard]] Tensor forward(const Tensor& input) const;

 private:
  double alpha_;
};

class GELU : public Module<GELU> {
 public:
  /// `approximate` is "none" or "tanh".
  explicit GELU(std::string approximate = "none");
  [[nodiscard]] Tensor forward(const Tensor& input) const;

 private:
  std::string approximate_;
};

class Softplus : public Module<Softplus> {
 public:
  explicit Softplus(double beta = 1, double threshold = 20);
  [[nodiscard]] Tensor forward(const Tensor& input) const;

 private:
  double beta_;
  double threshold_;
};

class Hardtanh : public Module<Hardtanh> {
 public:
  explicit Hardtanh(double min_val = -1, double max_val = 1);
  [[nodiscard]] Tensor forward(const Tensor& input) const;

 private:
  double min_val_;
  double max_val_;
};

class GLU : public Module<GLU> {
 public:
  explicit GLU(int64_t dim = -1);
  [[nodiscard]] Tensor forward(const Tensor& input) const;

 private:
  int64_t dim_;
};

class Softmax : public Module<Softmax> {
 public:
  explicit Softmax(int64_t dim);
  [[nodiscard]] Tensor forward(const Tensor& input) const;

 private:
  int64_t dim_;
};

class LogSoftmax : public Module<LogSoftmax> {
 public:
  explicit LogSoftmax(int64_t dim);
  [[nodiscard]] Tensor forward(const Tensor& input) const;

 private:
  int64_t dim_;
};

/// `LeakyReLU` that learns its slope: one in all, or one for each channel, which is dimension 1.
class PReLU : public Module<PReLU> {
 public:
  explicit PReLU(int64_t num_parameters = 1, double init = 0.25);
  [[nodiscard]] Tensor forward(const Tensor& input) const;

  Tensor& weight;
};

}  // namespace strata::nn

#pragma GCC visibility pop
