#pragma once

#include <strata/core/tensor.h>

#include <tuple>

#pragma GCC visibility push(default)

// One step of a recurrent network, with PyTorch's layout of the weights. `input` is [batch, in] and
// each state is [batch, hidden]. With g gates, `w_ih` is [g * hidden, in], `w_hh` is
// [g * hidden, hidden], and each bias is [g * hidden] or undefined.
//
// Exported programs run whole sequences through `aten::lstm.input` and its kin. Those are loops
// over these steps, so a trace unrolls them and guards the length of the sequence.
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

}  // namespace strata

#pragma GCC visibility pop
