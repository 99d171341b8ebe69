#pragma once

#include <strata/nn/module.h>

#include <cstdint>
#include <tuple>
#include <vector>

#pragma GCC visibility push(default)

// The layers over <strata/kernels/recurrent.h>. An initial state that is left out is zeros, and the
// batch dimension may be left out of all tensors together.
//
//     nn::LSTM lstm(8, 32, {.num_layers = 2, .batch_first = true});
//     auto [outputs, state] = lstm(x);
//     auto [more, last] = lstm(next_x, state);
namespace strata::nn {

enum class RNNNonlinearity : uint8_t { tanh, relu };

struct RNNOptions {
  int64_t num_layers = 1;
  RNNNonlinearity nonlinearity = RNNNonlinearity::tanh;
  bool bias = true;
  /// Whether sequences are [batch, length, features] rather than [length, batch, features]. States
  /// stay as they are.
  bool batch_first = false;
  /// Of the outputs of each layer but the last, in training mode.
  double dropout = 0;
  /// Whether each layer also reads the sequence backward, and joins the features of both.
  bool bidirectional = false;
  DType dtype = default_dtype;
};

struct GRUOptions {
  int64_t num_layers = 1;
  bool bias = true;
  bool batch_first = false;
  double dropout = 0;
  bool bidirectional = false;
  DType dtype = default_dtype;
};

struct LSTMOptions {
  int64_t num_layers = 1;
  bool bias = true;
  bool batch_first = false;
  double dropout = 0;
  bool bidirectional = false;
  /// Unless it is 0, the hidden state is projected down to this many features.
  int64_t proj_size = 0;
  DType dtype = default_dtype;
};

struct RNNCellOptions {
  bool bias = true;
  RNNNonlinearity nonlinearity = RNNNonlinearity::tanh;
  DType dtype = default_dtype;
};

/// For `GRUCell` and `LSTMCell`.
struct CellOptions {
  bool bias = true;
  DType dtype = default_dtype;
};

/// The hidden state and the cell state.
using LSTMState = std::tuple<Tensor, Tensor>;

}  // namespace strata::nn

namespace strata::detail {

/// The parameters and the shapes of an `RNN`, a `GRU` or an `LSTM`.
class RecurrentStack {
 public:
  enum class Kind : uint8_t { tanh, relu, gru, lstm };

  /// Adds the parameters to `owner`.
  RecurrentStack(nn::AnyModule& owner, Kind kind, int64_t input_size, int64_t hidden_size,
                 const nn::LSTMOptions& options);

  /// The outputs and the final states. Only an LSTM has a `cell`.
  [[nodiscard]] std::tuple<Tensor, Tensor, Tensor> run(const Tensor& input, const Tensor& hidden,
                                                       const Tensor& cell, bool train) const;

 private:
  Kind kind_;
  int64_t input_size_;
  int64_t hidden_size_;
  nn::LSTMOptions options_;
  /// The owner's slots, in the operators' order.
  std::vector<const Tensor*> weights_;
};

}  // namespace strata::detail

// These three give the last layer's output at each step, and the final state. A state is
// [num_layers * directions, batch, features]. The parameters are `weight_ih_l0`, `weight_hh_l0`,
// `bias_ih_l0`, `bias_hh_l0` and, for a projection, `weight_hr_l0`, with each layer's number, and
// then `_reverse` for its backward direction.
namespace strata::nn {

class RNN : public Module<RNN> {
 public:
  RNN(int64_t input_size, int64_t hidden_size, const RNNOptions& options = {});

  [[nodiscard]] std::tuple<Tensor, Tensor> forward(const Tensor& input,
                                                   const Tensor& hx = {}) const;

 private:
  detail::RecurrentStack stack_;
};

class GRU : public Module<GRU> {
 public:
  GRU(int64_t input_size, int64_t hidden_size, const GRUOptions& options = {});

  [[nodiscard]] std::tuple<Tensor, Tensor> forward(const Tensor& input,
                                                   const Tensor& hx = {}) const;

 private:
  detail::RecurrentStack stack_;
};

class LSTM : public Module<LSTM> {
 public:
  LSTM(int64_t input_size, int64_t hidden_size, const LSTMOptions& options = {});

  [[nodiscard]] std::tuple<Tensor, LSTMState> forward(const Tensor& input,
                                                      const LSTMState& hx = {}) const;

  using Module::operator();
  /// So that the state can be written in braces.
  std::tuple<Tensor, LSTMState> operator()(const Tensor& input, const LSTMState& hx) const;

 private:
  detail::RecurrentStack stack_;
};

// The cells take one step. They give the next state, of [batch, hidden_size], for an input of
// [batch, input_size].

class RNNCell : public Module<RNNCell> {
 public:
  RNNCell(int64_t input_size, int64_t hidden_size, const RNNCellOptions& options = {});

  [[nodiscard]] Tensor forward(const Tensor& input, const Tensor& hx = {}) const;

  Tensor& weight_ih = add_parameter("weight_ih", {});
  Tensor& weight_hh = add_parameter("weight_hh", {});
  Tensor& bias_ih = add_parameter("bias_ih", {});
  Tensor& bias_hh = add_parameter("bias_hh", {});

 private:
  RNNNonlinearity nonlinearity_;
};

class GRUCell : public Module<GRUCell> {
 public:
  GRUCell(int64_t input_size, int64_t hidden_size, const CellOptions& options = {});

  [[nodiscard]] Tensor forward(const Tensor& input, const Tensor& hx = {}) const;

  Tensor& weight_ih = add_parameter("weight_ih", {});
  Tensor& weight_hh = add_parameter("weight_hh", {});
  Tensor& bias_ih = add_parameter("bias_ih", {});
  Tensor& bias_hh = add_parameter("bias_hh", {});
};

class LSTMCell : public Module<LSTMCell> {
 public:
  LSTMCell(int64_t input_size, int64_t hidden_size, const CellOptions& options = {});

  [[nodiscard]] LSTMState forward(const Tensor& input, const LSTMState& hx = {}) const;

  using Module::operator();
  /// So that the state can be written in braces.
  LSTMState operator()(const Tensor& input, const LSTMState& hx) const;

  Tensor& weight_ih = add_parameter("weight_ih", {});
  Tensor& weight_hh = add_parameter("weight_hh", {});
  Tensor& bias_ih = add_parameter("bias_ih", {});
  Tensor& bias_hh = add_parameter("bias_hh", {});
};

}  // namespace strata::nn

#pragma GCC visibility pop
