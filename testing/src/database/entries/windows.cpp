// The operators that slide a window over images: convolution, columns and pooling.
#include <strata/kernels/copy.h>

#include "../makers.h"

namespace strata::entries {
namespace {

Tensor channels_last(const Tensor& x) {
  return contiguous(x, x.dim() == 4 ? MemoryFormat::channels_last : MemoryFormat::channels_last_3d);
}

Samples convolution(Sampler& make) {
  return {{values(make, {2, 2, 5}), values(make, {3, 2, 2}), values(make, {3}), Dims{2}, Dims{1},
           Dims{1}, false, Dims{0}, 1},
          {channels_last(values(make, {1, 4, 3, 3})), values(make, {2, 2, 2, 2}), std::nullopt,
           Dims{1, 2}, Dims{1, 0}, Dims{2, 1}, false, Dims{0}, 2},
          {values(make, {1, 2, 2, 2}), values(make, {2, 2, 2, 1}), values(make, {4}), Dims{2, 1},
           Dims{1, 0}, Dims{1, 2}, true, Dims{1, 1}, 2},
          {values(make, {1, 1, 2, 3, 2}), values(make, {2, 1, 1, 2, 2}), std::nullopt, Dims{1},
           Dims{0}, Dims{1}, false, Dims{0}, 1}};
}

Samples convolution_weight_gradient(Sampler& make) {
  return {{values(make, {2, 2, 5}), values(make, {2, 3, 3}), Dims{2}, Dims{2}, Dims{1}, Dims{1}, 1},
          {channels_last(values(make, {1, 4, 3, 3})), values(make, {1, 2, 2, 1}), Dims{2, 2},
           Dims{1, 2}, Dims{1, 0}, Dims{2, 1}, 2}};
}

Samples im2col(Sampler& make) {
  return {{values(make, {2, 2, 3, 3}), Dims{2, 2}, Dims{1, 1}, Dims{0, 0}, Dims{1, 1}},
          {values(make, {1, 3, 4}), Dims{2, 1}, Dims{2, 1}, Dims{1, 0}, Dims{1, 2}}};
}

Samples col2im(Sampler& make) {
  return {{values(make, {2, 8, 4}), Dims{3, 3}, Dims{2, 2}, Dims{1, 1}, Dims{0, 0}, Dims{1, 1}},
          {values(make, {2, 6}), Dims{3, 4}, Dims{2, 1}, Dims{2, 1}, Dims{1, 0}, Dims{1, 2}}};
}

/// A channels-last batch, and one contiguous image.
Maker pooling(int64_t rank) {
  return [rank](Sampler& make) {
    const Shape batch = rank == 2 ? Shape{2, 2, 3, 4} : Shape{1, 2, 2, 3, 3};
    const Shape single = rank == 2 ? Shape{2, 4, 3} : Shape{1, 3, 2, 3};
    return Samples{{channels_last(values(make, batch))}, {values(make, single)}};
  };
}

Maker sliding(int64_t rank) {
  Maker maker = varying(pooling(rank), "kernel_size", {Dims{2}});
  maker = varying(maker, "stride", {Dims{1}, Dims{}});
  maker = varying(maker, "padding", {Dims{0}, Dims{1}});
  return varying(maker, "ceil_mode", {false, true});
}

Maker maxima(int64_t rank) { return varying(sliding(rank), "dilation", {Dims{1}, Dims{2}}); }

Maker means(int64_t rank) {
  return varying(varying(sliding(rank), "count_include_pad", {true, false}), "divisor_override",
                 {3, std::nullopt});
}

Maker adaptive_means(int64_t rank) {
  return varying(pooling(rank), "output_size", {Dims{2}, rank == 2 ? Dims{3, 4} : Dims{2, 3, 1}});
}

/// The entry of `forward`'s backward operator, which takes a gradient, as many of the forward
/// arguments as it has room for, and then any indices.
OpEntry backward_of(const OpEntry& forward, const DTypes& dtypes) {
  const std::string name = forward.op + "_backward";
  const auto samples = [name, forward](Sampler& make) {
    const Op op = get_op(forward.op);
    Samples all;
    for (const Sample& sample : forward.samples(make)) {
      Values args = op.schema().bind(sample.args, sample.keywords);
      const Values results = op.call(args);
      args.insert(args.begin(), values(make, results[0].as<Tensor>().sym_sizes()));
      if (results.size() > 1) {
        args.push_back(results[1]);
      }
      args.resize(get_op(name).schema().arguments.size());
      all.emplace_back(Arguments(args));
    }
    return all;
  };
  return {name, samples, dtypes};
}

}  // namespace

Entries windows() {
  Entries all = {
      {"aten::convolution", convolution, number_and_complex_dtypes},
      {"strata::convolution_weight_gradient", convolution_weight_gradient,
       number_and_complex_dtypes},
      {"aten::im2col", im2col, real_and_complex_dtypes},
      {"aten::col2im", col2im, real_and_complex_dtypes},
  };
  const auto add = [&](const OpEntry& pool, const DTypes& backward_dtypes) {
    all.push_back(pool);
    all.push_back(backward_of(pool, backward_dtypes));
  };
  const DTypes mean_dtypes = floating_dtypes | DTypes{DType::int64};
  for (const int64_t rank : {2, 3}) {
    add({fmt::format("aten::max_pool{}d_with_indices", rank), maxima(rank), number_dtypes},
        floating_dtypes);
    add({fmt::format("aten::avg_pool{}d", rank), means(rank), mean_dtypes}, mean_dtypes);
    add({fmt::format("aten::_adaptive_avg_pool{}d", rank), adaptive_means(rank), floating_dtypes},
        floating_dtypes);
  }
  return all;
}

}  // namespace strata::entries
