#include "../database/makers.h"
#include "probe.h"

// Samples for the composites whose arguments are too closely related to be drawn from a schema.
// They are just those that vendors' libraries have kernels for.
namespace strata::backend_checking {
namespace {

using entries::Maker;
using entries::positive;
using entries::values;

/// Two layers in two directions, with `gates` blocks of rows in each weight.
Maker recurrent_layers(int64_t gates, bool has_cell_state) {
  return [=](Sampler& make) {
    std::vector<Tensor> parameters;
    for (const int64_t inputs : {3, 3, 4, 4}) {
      for (const Shape& shape :
           {Shape{2 * gates, inputs}, Shape{2 * gates, 2}, Shape{2 * gates}, Shape{2 * gates}}) {
        parameters.push_back(make(shape, -0.5, 0.5));
      }
    }
    const Tensor hidden = values(make, {4, 2, 2});
    const Value state =
        has_cell_state ? Value(std::vector{hidden, values(make, {4, 2, 2})}) : Value(hidden);
    return Samples{{values(make, {3, 2, 3}), state, parameters, true, 2, 0.0, true, true, false}};
  };
}

Maker recurrent_cell(int64_t gates, bool has_cell_state) {
  return [=](Sampler& make) {
    const Tensor hidden = values(make, {3, 2});
    const Value state =
        has_cell_state ? Value(std::vector{hidden, values(make, {3, 2})}) : Value(hidden);
    return Samples{{values(make, {3, 4}), state, make({2 * gates, 4}, -0.5, 0.5),
                    make({2 * gates, 2}, -0.5, 0.5), values(make, {2 * gates}),
                    values(make, {2 * gates})}};
  };
}

Samples multi_head_attention(Sampler& make) {
  const auto sequence = [&] { return make({2, 3, 4}, -1, 1); };
  return {{sequence(), sequence(), sequence(), 4, 2, make({12, 4}, -1, 1), make({12}, -1, 1),
           make({4, 4}, -1, 1), make({4}, -1, 1)}};
}

Samples convolution_gradients(Sampler& make) {
  return {{values(make, {2, 4, 3, 3}), values(make, {2, 2, 5, 5}), values(make, {4, 1, 3, 3}),
           Dims{4}, Dims{2, 2}, Dims{1, 1}, Dims{1, 1}, false, Dims{0, 0}, 2,
           std::vector<bool>(3, true)}};
}

Samples layer_norm_gradients(Sampler& make) {
  return {{values(make, {2, 5}), values(make, {2, 5}), Dims{5}, values(make, {2, 1}),
           values(make, {2, 1}, positive), values(make, {5}), values(make, {5}),
           std::vector<bool>(3, true)}};
}

Samples group_norm_gradients(Sampler& make) {
  return {{values(make, {2, 4, 3}), values(make, {2, 4, 3}), values(make, {2, 2}),
           values(make, {2, 2}, positive), values(make, {4}), 2, 4, 3, 2,
           std::vector<bool>(3, true)}};
}

Samples affine_grids(Sampler& make) { return {{values(make, {2, 2, 3}), Dims{2, 1, 3, 4}, false}}; }

Samples volume_samplings(Sampler& make) {
  return {{values(make, {1, 2, 3, 3, 3}), make({1, 2, 2, 2, 3}, -1.2, 1.2), 0, 0, false}};
}

}  // namespace

std::vector<OpEntry> composite_entries() {
  return {
      {"aten::lstm.input", recurrent_layers(4, true), floating_dtypes},
      {"aten::gru.input", recurrent_layers(3, false), floating_dtypes},
      {"aten::rnn_relu.input", recurrent_layers(1, false), floating_dtypes},
      {"aten::rnn_tanh.input", recurrent_layers(1, false), floating_dtypes},
      {"aten::lstm_cell", recurrent_cell(4, true), floating_dtypes},
      {"aten::gru_cell", recurrent_cell(3, false), floating_dtypes},
      {"aten::_native_multi_head_attention", multi_head_attention, floating_dtypes},
      {"aten::convolution_backward", convolution_gradients, floating_dtypes},
      {"aten::native_layer_norm_backward", layer_norm_gradients, floating_dtypes},
      {"aten::native_group_norm_backward", group_norm_gradients, floating_dtypes},
      {"aten::affine_grid_generator", affine_grids, floating_dtypes},
      {"aten::grid_sampler_3d", volume_samplings, floating_dtypes},
  };
}

}  // namespace strata::backend_checking
