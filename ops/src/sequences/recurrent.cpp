#include <strata/core/promotion.h>
#include <strata/kernels/activations.h>
#include <strata/kernels/copy.h>
#include <strata/kernels/indexing.h>
#include <strata/kernels/matmul.h>
#include <strata/kernels/pointwise.h>
#include <strata/kernels/random.h>
#include <strata/kernels/recurrent.h>
#include <strata/kernels/views.h>

#include <algorithm>
#include <span>

#include "builtin.h"
#include "random/probability.h"
#include "support/checks.h"
#include "support/precision.h"

namespace strata {
namespace {

using Tensors = std::vector<Tensor>;
using TensorPair = std::tuple<Tensor, Tensor>;

enum class Kind : uint8_t { tanh, relu, gru, lstm };

struct State {
  Tensor hidden;
  /// Only an LSTM has one.
  Tensor cell = {};
};

State lstm_state(const Tensors& hx) {
  if (hx.size() != 2) {
    throw ValueError(
        "argument 'hx' has {} tensors, but must have two: the hidden and the cell state",
        hx.size());
  }
  return {hx[0], hx[1]};
}

struct Cell {
  /// What the input adds to the gates. It needs no state, so one product serves a whole sequence.
  [[nodiscard]] Tensor drive(const Tensor& input) const { return linear(input, w_ih, b_ih); }

  /// Refuses what would otherwise broadcast.
  void check(SymInt batch, const State& state) const {
    require_rank({"w_ih", w_ih.spec()}, 2);
    require_rank({"w_hh", w_hh.spec()}, 2);
    const int64_t gates = kind == Kind::lstm ? 4 : kind == Kind::gru ? 3 : 1;
    const SymInt width = w_hr.defined() ? w_hr.sym_size(-1) : w_hh.sym_size(1);
    require_shape({"w_ih", w_ih.spec()}, {gates * width, w_ih.sym_size(1)});
    require_shape({"w_hh", w_hh.spec()}, {gates * width, w_hh.sym_size(1)});
    require_shape({"hx", state.hidden.spec()}, {batch, w_hh.sym_size(1)});
    if (kind == Kind::lstm) {
      require_shape({"hx[1]", state.cell.spec()}, {batch, width});
    }
  }

  [[nodiscard]] State step(const Tensor& driven, const State& state) const {
    // The gates saturate, so in a half type they would lose their slopes.
    const Tensor fed_back = widen(linear(state.hidden, w_hh, b_hh));
    const DType dtype = driven.dtype();
    if (kind == Kind::gru) {
      const Tensors x = chunk(widen(driven), 3, 1);
      const Tensors h = chunk(fed_back, 3, 1);
      const Tensor fresh = tanh(addcmul(x[2], sigmoid(x[0] + h[0]), h[2]));
      return {round_to(addcmul(fresh, sigmoid(x[1] + h[1]), state.hidden - fresh), dtype)};
    }
    const Tensor total = driven + fed_back;
    if (kind != Kind::lstm) {
      return {round_to(kind == Kind::tanh ? tanh(total) : relu(total), dtype)};
    }
    const Tensors gates = chunk(total, 4, 1);
    const Tensor cell = addcmul(sigmoid(gates[1]) * state.cell, sigmoid(gates[0]), tanh(gates[2]));
    const Tensor hidden = round_to(sigmoid(gates[3]) * tanh(cell), dtype);
    return {w_hr.defined() ? linear(hidden, w_hr) : hidden,
            round_to(cell, promote_types(dtype, state.cell.dtype()))};
  }

  [[nodiscard]] State operator()(const Tensor& input, const State& state) const {
    require_rank({"input", input.spec()}, 2);
    check(input.sym_size(0), state);
    return step(drive(input), state);
  }

  Kind kind;
  Tensor w_ih;
  Tensor w_hh;
  Tensor b_ih = {};
  Tensor b_hh = {};
  /// Projects the hidden state of an LSTM.
  Tensor w_hr = {};
};

/// The hidden states for a sequence, [steps, batch, features]. `state` ends as the last one.
Tensor sweep(const Cell& cell, const Tensor& sequence, bool backward, State& state) {
  cell.check(sequence.sym_size(1), state);
  Tensors steps = unbind(cell.drive(sequence));
  for (size_t i = 0; i < steps.size(); ++i) {
    Tensor& each = steps[backward ? steps.size() - 1 - i : i];
    state = cell.step(each, state);
    each = state.hidden;
  }
  return stack(steps);
}

/// Layers of cells, each of which reads the sequence in one direction or in both.
class Network {
 public:
  /// `args` are those of `lstm.input` from `params` on.
  Network(Kind kind, Arguments args)
      : layers_(args[2].as<int64_t>()),
        dropout_(args[3].as<double>()),
        train_(args[4].as<bool>()),
        directions_(args[5].as<bool>() ? 2 : 1),
        batch_first_(args[6].as<bool>()) {
    require_probability(dropout_, "dropout");
    const std::span<const Tensor> params = args[0].tensors();
    const int64_t given = std::ssize(params);
    const bool has_biases = args[1].as<bool>();
    const int64_t plain = has_biases ? 4 : 2;
    const int64_t count = std::clamp<int64_t>(layers_, 0, given) * directions_;
    const bool projects = kind == Kind::lstm && given == count * (plain + 1);
    if (count == 0 || (given != count * plain && !projects)) {
      throw ValueError(
          "argument 'params' has {} tensors, but needs {} for each of {} layers and {} directions",
          given, plain, layers_, directions_);
    }
    for (auto next = params.begin(); next != params.end(); next += given / count) {
      cells_.push_back({kind, next[0], next[1], has_biases ? next[2] : Tensor(),
                        has_biases ? next[3] : Tensor(), projects ? next[plain] : Tensor()});
    }
  }

  /// The last layer's hidden state at each step, and then the last states of all the cells.
  [[nodiscard]] Values run(const Tensor& input, const State& initial) const {
    require_rank({"input", input.spec()}, 3);
    Tensor sequence = time_first(input);
    if (!expect(sequence.sym_size(0) > 0)) {
      throw ShapeError("argument 'input' has shape {}, so its sequences have no step",
                       input.sym_sizes());
    }
    Tensors hidden = by_cell(initial.hidden);
    Tensors cell = by_cell(initial.cell);
    for (int64_t layer = 0, i = 0; layer < layers_; ++layer) {
      const Tensor read = layer == 0 ? sequence : dropout(sequence, dropout_, train_);
      for (int64_t direction = 0; direction < directions_; ++direction, ++i) {
        State state{hidden[i], cell[i]};
        const Tensor swept = sweep(cells_[i], read, direction == 1, state);
        sequence = direction == 0 ? swept : cat({sequence, swept}, 2);
        hidden[i] = state.hidden;
        cell[i] = state.cell;
      }
    }
    Values results = {time_first(sequence), stack(hidden)};
    if (initial.cell.defined()) {
      results.emplace_back(stack(cell));
    }
    return results;
  }

 private:
  /// Its own inverse.
  [[nodiscard]] Tensor time_first(const Tensor& x) const {
    return batch_first_ ? transpose(x, 0, 1) : x;
  }

  [[nodiscard]] Tensors by_cell(const Tensor& states) const {
    if (!states.defined()) {
      return Tensors(cells_.size());
    }
    require_rank({"hx", states.spec()}, 3);
    require_shape({"hx", states.spec()}, {cells_.size(), states.sym_size(1), states.sym_size(2)});
    return unbind(states);
  }

  int64_t layers_;
  double dropout_;
  bool train_;
  int64_t directions_;
  bool batch_first_;
  std::vector<Cell> cells_;
};

void define_recurrent(Library& lib, std::string_view name, Kind kind) {
  const bool is_lstm = kind == Kind::lstm;
  const std::string_view hx = is_lstm ? "Tensor[] hx" : "Tensor hx";
  const auto state_of = [is_lstm](const Value& value) {
    return is_lstm ? lstm_state(value.as<Tensors>()) : State{value.as<Tensor>()};
  };
  lib.define(fmt::format("{}_cell(Tensor input, {}, Tensor w_ih, Tensor w_hh, Tensor? b_ih=None, "
                         "Tensor? b_hh=None) -> {}",
                         name, hx, is_lstm ? "(Tensor, Tensor)" : "Tensor"))
      .tag(Tag::autocast_narrow)
      .composite([=](const Op& /*op*/, Arguments args) {
        const auto at = [args](size_t i) { return args[i].as<Tensor>(); };
        const State next = Cell{kind, at(2), at(3), at(4), at(5)}(at(0), state_of(args[1]));
        return is_lstm ? Values{next.hidden, next.cell} : Values{next.hidden};
      });
  lib
      .define(fmt::format(
          "{}.input(Tensor input, {}, Tensor[] params, bool has_biases, int num_layers, float "
          "dropout, bool train, bool bidirectional, bool batch_first) -> (Tensor, Tensor{})",
          name, hx, is_lstm ? ", Tensor" : ""))
      .tag(Tag::autocast_narrow)
      .tag(Tag::random)
      .composite([=](const Op& /*op*/, Arguments args) {
        return Network(kind, args.subspan(2)).run(args[0].as<Tensor>(), state_of(args[1]));
      });
}

}  // namespace

void define_recurrent_ops(Builtins& libs) {
  define_recurrent(libs.aten, "rnn_tanh", Kind::tanh);
  define_recurrent(libs.aten, "rnn_relu", Kind::relu);
  define_recurrent(libs.aten, "gru", Kind::gru);
  define_recurrent(libs.aten, "lstm", Kind::lstm);
}

TensorPair lstm_cell(const Tensor& input, const TensorPair& hx, const Tensor& w_ih,
                     const Tensor& w_hh, const Tensor& b_ih, const Tensor& b_hh) {
  return call<"aten::lstm_cell", TensorPair>(input, tree_leaves(hx), w_ih, w_hh, b_ih, b_hh);
}

Tensor gru_cell(const Tensor& input, const Tensor& hx, const Tensor& w_ih, const Tensor& w_hh,
                const Tensor& b_ih, const Tensor& b_hh) {
  return call<"aten::gru_cell">(input, hx, w_ih, w_hh, b_ih, b_hh);
}

}  // namespace strata
