#include <strata/kernels/factories.h>
#include <strata/kernels/recurrent.h>
#include <strata/kernels/views.h>
#include <strata/nn/recurrent.h>

#include "arguments.h"
#include "layers/default_init.h"

namespace strata::nn {
namespace {

using RecurrentKind = detail::RecurrentStack::Kind;

const char* recurrent_name(RecurrentKind kind) {
  return kind == RecurrentKind::lstm ? "LSTM" : kind == RecurrentKind::gru ? "GRU" : "RNN";
}

int64_t gate_count(RecurrentKind kind) {
  return kind == RecurrentKind::lstm ? 4 : kind == RecurrentKind::gru ? 3 : 1;
}

/// Gives the states of a call the batch dimension that the operators need, and takes it away again.
class StateShaper {
 public:
  /// A state has the sizes `leading`, then the batch if there is one, and then its features.
  StateShaper(std::string_view owner, const Tensor& input, Shape leading,
              std::optional<SymInt> batch)
      : owner_(owner), input_(input), leading_(std::move(leading)), batch_(batch) {}

  /// `state` with a batch, or zeros if it is undefined.
  [[nodiscard]] Tensor initial(std::string_view name, const Tensor& state, SymInt features) const {
    Shape shape = leading_;
    if (batch_) {
      shape.push_back(*batch_);
    }
    shape.push_back(features);
    if (state.defined() && !expect_equal(state.sym_sizes(), shape)) {
      throw ShapeError(
          "{}: argument '{}' has shape {}, but must have shape {} for an input of shape {}", owner_,
          name, state.sym_sizes(), shape, input_.sym_sizes());
    }
    return with_batch(state.defined() ? state : new_zeros(input_, shape));
  }

  [[nodiscard]] Tensor with_batch(const Tensor& x) const { return batch_ ? x : x.unsqueeze(-2); }
  [[nodiscard]] Tensor as_given(const Tensor& x) const {
    return batch_ || !x.defined() ? x : x.squeeze(-2);
  }

 private:
  std::string_view owner_;
  const Tensor& input_;
  Shape leading_;
  std::optional<SymInt> batch_;
};

template <class Cell>
void set_up_cell(Cell& cell, RecurrentKind kind, int64_t input_size, int64_t hidden_size,
                 const CellOptions& options) {
  const Checks checks{fmt::format("{}Cell", recurrent_name(kind))};
  checks.size("input_size", input_size);
  checks.inexact("dtype", options.dtype);
  const SymInt rows = gate_count(kind) * SymInt(checks.size("hidden_size", hidden_size));
  const auto drawn = [&](const Shape& shape) {
    return default_weights(shape, hidden_size, options.dtype).requires_grad_();
  };
  cell.weight_ih = drawn({rows, input_size});
  cell.weight_hh = drawn({rows, hidden_size});
  if (options.bias) {
    cell.bias_ih = drawn({rows});
    cell.bias_hh = drawn({rows});
  }
}

StateShaper cell_shaper(std::string_view owner, const Tensor& input, const Tensor& weight_ih) {
  const SymInt features = weight_ih.sym_size(-1);
  if ((input.dim() != 1 && input.dim() != 2) || !expect(input.sym_size(-1) == features)) {
    throw ShapeError("{0}: argument 'input' has shape {1}, but must be [batch, {2}] or [{2}]",
                     owner, input.sym_sizes(), features);
  }
  return {owner, input, {}, input.dim() == 2 ? std::optional(input.sym_size(0)) : std::nullopt};
}

template <class Options>
LSTMOptions without_projection(const Options& options) {
  return {.num_layers = options.num_layers,
          .bias = options.bias,
          .batch_first = options.batch_first,
          .dropout = options.dropout,
          .bidirectional = options.bidirectional,
          .dtype = options.dtype};
}

RecurrentKind kind_for(RNNNonlinearity nonlinearity) {
  return nonlinearity == RNNNonlinearity::relu ? RecurrentKind::relu : RecurrentKind::tanh;
}

}  // namespace
}  // namespace strata::nn

namespace strata::detail {

RecurrentStack::RecurrentStack(nn::AnyModule& owner, Kind kind, int64_t input_size,
                               int64_t hidden_size, const nn::LSTMOptions& options)
    : kind_(kind), input_size_(input_size), hidden_size_(hidden_size), options_(options) {
  const nn::Checks checks{nn::recurrent_name(kind)};
  checks.size("input_size", input_size);
  checks.size("hidden_size", hidden_size, 1);
  checks.size("num_layers", options.num_layers, 1);
  checks.fraction("dropout", options.dropout);
  checks.require(checks.size("proj_size", options.proj_size) < hidden_size, "proj_size",
                 options.proj_size,
                 fmt::format("be less than 'hidden_size', which is {}", hidden_size));
  checks.inexact("dtype", options.dtype);

  const int64_t directions = options.bidirectional ? 2 : 1;
  const SymInt rows = nn::gate_count(kind) * SymInt(hidden_size);
  const SymInt outputs = options.proj_size > 0 ? options.proj_size : hidden_size;
  for (int64_t layer = 0; layer < options.num_layers; ++layer) {
    for (int64_t direction = 0; direction < directions; ++direction) {
      const auto add = [&](std::string_view name, const Shape& shape) {
        weights_.push_back(&owner.add_parameter(
            fmt::format("{}_l{}{}", name, layer, direction == 0 ? "" : "_reverse"),
            nn::default_weights(shape, hidden_size, options.dtype)));
      };
      add("weight_ih", {rows, layer == 0 ? SymInt(input_size) : directions * outputs});
      add("weight_hh", {rows, outputs});
      if (options.bias) {
        add("bias_ih", {rows});
        add("bias_hh", {rows});
      }
      if (options.proj_size > 0) {
        add("weight_hr", {outputs, hidden_size});
      }
    }
  }
}

std::tuple<Tensor, Tensor, Tensor> RecurrentStack::run(const Tensor& input, const Tensor& hidden,
                                                       const Tensor& cell, bool train) const {
  const char* const name = nn::recurrent_name(kind_);
  if ((input.dim() != 2 && input.dim() != 3) || !expect(input.sym_size(-1) == input_size_)) {
    throw ShapeError("{0}: argument 'input' has shape {1}, but must be [{2}, {3}] or [length, {3}]",
                     name, input.sym_sizes(),
                     options_.batch_first ? "batch, length" : "length, batch", input_size_);
  }
  const bool is_batched = input.dim() == 3;
  const bool batch_first = is_batched && options_.batch_first;
  const nn::StateShaper shaper(
      name, input, {options_.num_layers * (options_.bidirectional ? 2 : 1)},
      is_batched ? std::optional(input.sym_size(batch_first ? 0 : 1)) : std::nullopt);
  std::vector<Tensor> weights;
  weights.reserve(weights_.size());
  for (const Tensor* const weight : weights_) {
    weights.push_back(*weight);
  }
  const auto call = [&](auto function, const auto& state) {
    return function(shaper.with_batch(input), state, weights, options_.bias, options_.num_layers,
                    options_.dropout, train, options_.bidirectional, batch_first);
  };

  Tensor output;
  Tensor h = shaper.initial(kind_ == Kind::lstm ? "hx[0]" : "hx", hidden,
                            options_.proj_size > 0 ? options_.proj_size : hidden_size_);
  Tensor c;
  if (kind_ == Kind::lstm) {
    std::tie(output, h, c) =
        call(lstm, nn::LSTMState(h, shaper.initial("hx[1]", cell, hidden_size_)));
  } else {
    std::tie(output, h) = call(kind_ == Kind::gru    ? gru
                               : kind_ == Kind::relu ? rnn_relu
                                                     : rnn_tanh,
                               h);
  }
  return {shaper.as_given(output), shaper.as_given(h), shaper.as_given(c)};
}

}  // namespace strata::detail

namespace strata::nn {

RNN::RNN(int64_t input_size, int64_t hidden_size, const RNNOptions& options)
    : stack_(*this, kind_for(options.nonlinearity), input_size, hidden_size,
             without_projection(options)) {}

std::tuple<Tensor, Tensor> RNN::forward(const Tensor& input, const Tensor& hx) const {
  const auto [output, hidden, cell] = stack_.run(input, hx, {}, training_argument());
  return {output, hidden};
}

GRU::GRU(int64_t input_size, int64_t hidden_size, const GRUOptions& options)
    : stack_(*this, RecurrentKind::gru, input_size, hidden_size, without_projection(options)) {}

std::tuple<Tensor, Tensor> GRU::forward(const Tensor& input, const Tensor& hx) const {
  const auto [output, hidden, cell] = stack_.run(input, hx, {}, training_argument());
  return {output, hidden};
}

LSTM::LSTM(int64_t input_size, int64_t hidden_size, const LSTMOptions& options)
    : stack_(*this, RecurrentKind::lstm, input_size, hidden_size, options) {}

std::tuple<Tensor, LSTMState> LSTM::forward(const Tensor& input, const LSTMState& hx) const {
  const auto [output, hidden, cell] =
      stack_.run(input, std::get<0>(hx), std::get<1>(hx), training_argument());
  return {output, {hidden, cell}};
}

std::tuple<Tensor, LSTMState> LSTM::operator()(const Tensor& input, const LSTMState& hx) const {
  return Module::operator()(input, hx);
}

RNNCell::RNNCell(int64_t input_size, int64_t hidden_size, const RNNCellOptions& options)
    : nonlinearity_(options.nonlinearity) {
  set_up_cell(*this, kind_for(nonlinearity_), input_size, hidden_size,
              {options.bias, options.dtype});
}

Tensor RNNCell::forward(const Tensor& input, const Tensor& hx) const {
  const StateShaper shaper = cell_shaper("RNNCell", input, weight_ih);
  const auto step = nonlinearity_ == RNNNonlinearity::relu ? rnn_relu_cell : rnn_tanh_cell;
  return shaper.as_given(step(shaper.with_batch(input),
                              shaper.initial("hx", hx, weight_hh.sym_size(-1)), weight_ih,
                              weight_hh, bias_ih, bias_hh));
}

GRUCell::GRUCell(int64_t input_size, int64_t hidden_size, const CellOptions& options) {
  set_up_cell(*this, RecurrentKind::gru, input_size, hidden_size, options);
}

Tensor GRUCell::forward(const Tensor& input, const Tensor& hx) const {
  const StateShaper shaper = cell_shaper("GRUCell", input, weight_ih);
  return shaper.as_given(gru_cell(shaper.with_batch(input),
                                  shaper.initial("hx", hx, weight_hh.sym_size(-1)), weight_ih,
                                  weight_hh, bias_ih, bias_hh));
}

LSTMCell::LSTMCell(int64_t input_size, int64_t hidden_size, const CellOptions& options) {
  set_up_cell(*this, RecurrentKind::lstm, input_size, hidden_size, options);
}

LSTMState LSTMCell::forward(const Tensor& input, const LSTMState& hx) const {
  const StateShaper shaper = cell_shaper("LSTMCell", input, weight_ih);
  const SymInt features = weight_hh.sym_size(-1);
  const LSTMState state{shaper.initial("hx[0]", std::get<0>(hx), features),
                        shaper.initial("hx[1]", std::get<1>(hx), features)};
  const auto [hidden, cell] =
      lstm_cell(shaper.with_batch(input), state, weight_ih, weight_hh, bias_ih, bias_hh);
  return {shaper.as_given(hidden), shaper.as_given(cell)};
}

LSTMState LSTMCell::operator()(const Tensor& input, const LSTMState& hx) const {
  return Module::operator()(input, hx);
}

}  // namespace strata::nn
