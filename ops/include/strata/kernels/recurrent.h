#pragma once

#include <strata/core/tensor.h>

#include <cstdint>
#include <tuple>
#include <vector>

#pragma GCC visibility push(default)

// Recurrent networks, with PyTorch's layout of the weights. For one step, `input` is [batch, in]
// and each state is [batch, hidden]. With g gates, `w_ih` is [g * hidden, in], `w_hh` is
// [g * hidden, hidden], and each bias is [g * hidden] or undefined.
namespace strata {

/// The next hidden state and cell state. The four gates are input, forget, cell and output.
[[nodiscard]] std::tuple<Tensor, Tensor> lstm_cell(const Tensor& input,
                                                   const std::tuple<Tensor, Tensor>& hx,
                                                   const Tensor& w_ih, const Tensor& w_hh,
                                                   const Tensor& b_ih = {},
                                                   const Tensor& b_hh = {});

/// The next hidden state. The three gates are reset, update and new.
[[nodiscard]] Tensor gru_cell(const Tensor& input, const Tensor& hx, const Tensor& w_ih,
                              const Tensor& w_hh, const Tensor& b_ih = {}, const Tensor& b_hh = {});

/// The next hidden state: `tanh` or `relu` of the one gate.
[[nodiscard]] Tensor rnn_tanh_cell(const Tensor& input, const Tensor& hx, const Tensor& w_ih,
                                   const Tensor& w_hh, const Tensor& b_ih = {},
                                   const Tensor& b_hh = {});
[[nodiscard]] Tensor rnn_relu_cell(const Tensor& input, const Tensor& hx, const Tensor& w_ih,
                                   const Tensor& w_hh, const Tensor& b_ih = {},
                                   const Tensor& b_hh = {});

// These run a whole sequence, [length, batch, in] or with `batch_first` [batch, length, in], and
// give the last layer's outputs and then the final states. Each state is [layers * directions,
// batch, hidden]. `params` holds `w_ih`, `w_hh` and, with `has_biases`, `b_ih` and `b_hh`, for each
// direction of each layer in turn. They are loops over the steps above, so a trace unrolls them and
// guards the length.
[[nodiscard]] std::tuple<Tensor, Tensor, Tensor> lstm(const Tensor& input,
                                                      const std::tuple<Tensor, Tensor>& hx,
                                                      const std::vector<Tensor>& params,
                                                      bool has_biases, int64_t num_layers,
                                                      double dropout, bool train,
                                                      bool bidirectional, bool batch_first);
[[nodiscard]] std::tuple<Tensor, Tensor> gru(const Tensor& input, const Tensor& hx,
                                             const std::vector<Tensor>& params, bool has_biases,
                                             int64_t num_layers, double dropout, bool train,
                                             bool bidirectional, bool batch_first);
[[nodiscard]] std::tuple<Tensor, Tensor> rnn_tanh(const Tensor& input, const Tensor& hx,
                                                  const std::vector<Tensor>& params,
                                                  bool has_biases, int64_t num_layers,
                                                  double dropout, bool train, bool bidirectional,
                                                  bool batch_first);
[[nodiscard]] std::tuple<Tensor, Tensor> rnn_relu(const Tensor& input, const Tensor& hx,
                                                  const std::vector<Tensor>& params,
                                                  bool has_biases, int64_t num_layers,
                                                  double dropout, bool train, bool bidirectional,
                                                  bool batch_first);

}  // namespace strata

#pragma GCC visibility pop
