#include <strata/kernels/copy.h>
#include <strata/kernels/factories.h>
#include <strata/kernels/indexing.h>
#include <strata/kernels/pointwise.h>
#include <strata/kernels/pooling.h>
#include <strata/kernels/reductions.h>
#include <strata/kernels/views.h>

#include "builtin.h"
#include "convolution/image_layout.h"
#include "families/window.h"
#include "support/checks.h"
#include "support/shape_parts.h"

namespace strata {
namespace {

using TensorPair = std::tuple<Tensor, Tensor>;

void check_pooled_image(const Tensor& self, int64_t rank, const Shape& output_size) {
  // ATen takes the first dimension for a batch, which may be empty, even if there is none.
  (self.dim() == rank + 2 ? require_channels : require_images)({"self", self.spec()}, rank);
  if (std::ssize(output_size) != rank ||
      !std::ranges::all_of(output_size, [](SymInt size) { return expect(size >= 0); })) {
    throw ValueError("argument 'output_size' is {}, but must be {} sizes, none negative",
                     output_size, rank);
  }
}

Tensor in_layout_of(const Tensor& image, int64_t rank, const Tensor& result) {
  return image.dim() == rank + 2 ? contiguous(result, format_of(image.spec())) : result;
}

/// A row of pixels for each of `count` windows over `size`. A shorter one repeats its last pixel.
Tensor window_pixels(SymInt size, SymInt count, Device device) {
  const SymInt parts = sym_max(count, 1);
  const SymInt longest =
      is_known(size % parts == 0) ? size / parts : (size + (2 * parts) - 2) / parts;
  const Tensor scaled = unsqueeze(arange(count, device), 1) * size;
  return minimum(floor_divide(scaled, parts) + arange(longest, device),
                 floor_divide(scaled + (size - 1), parts));
}

TensorPair adaptive_max_pool(const Tensor& self, int64_t rank, const Shape& output_size) {
  check_pooled_image(self, rank, output_size);
  // Row-major positions among the pooled dimensions: [windows, pixels of each].
  Tensor pixels = zeros({1, 1}, {DType::int64, self.device()});
  for (int64_t d = 0; d < rank; ++d) {
    const SymInt size = self.sym_size(d - rank);
    pixels = unsqueeze(unsqueeze(pixels * size, 1), 3) +
             unsqueeze(window_pixels(size, output_size[d], self.device()), 1);
    pixels = flatten(flatten(pixels, 2), 0, 1);
  }
  const Tensor windows =
      unflatten(index_select(flatten(self, -rank), -1, flatten(pixels)), -1, pixels.sym_sizes());
  const auto [values, within] = max(windows, -1, true);
  const Shape shape = joined(all_but_last(self.sym_sizes(), rank), output_size);
  return {in_layout_of(self, rank, view(values, shape)),
          in_layout_of(self, rank, view(gather(expand_as(pixels, windows), -1, within), shape))};
}

/// The stride and padding that `max_unpool3d` takes say nothing that `output_size` does not.
Tensor max_unpool(const Tensor& self, int64_t rank, const Tensor& indices,
                  const Shape& output_size) {
  check_pooled_image(self, rank, output_size);
  require_shape({"indices", indices.spec()}, self.sym_sizes());
  const Tensor blank =
      new_zeros(self, joined(all_but_last(self.sym_sizes(), rank), {numel(output_size)}));
  const Tensor flat = scatter(blank, -1, flatten(indices, -rank), flatten(self, -rank));
  return in_layout_of(self, rank, unflatten(flat, -1, output_size));
}

}  // namespace

void define_pooling_composite_ops(Builtins& libs) {
  Library& lib = libs.aten;
  for (const int64_t rank : {1, 2, 3}) {
    lib
        .define(fmt::format(
            "adaptive_max_pool{0}d(Tensor self, int[{0}] output_size) -> (Tensor, Tensor)", rank))
        .composite([rank](const Tensor& self, const Dims& output_size) {
          return adaptive_max_pool(self, rank, Shape(output_size));
        });
  }
  const auto unpool = [](int64_t rank) {
    return [rank](const Op& /*op*/, Arguments args) {
      if (rank == 3) {
        (void)SlidingWindow(rank, {1}, args[3].as<Shape>(), args[4].as<Shape>(),
                            {1});  // Checks them.
      }
      return Values{
          max_unpool(args[0].as<Tensor>(), rank, args[1].as<Tensor>(), args[2].as<Shape>())};
    };
  };
  lib.define("max_unpool2d(Tensor self, Tensor indices, SymInt[2] output_size) -> Tensor")
      .composite(unpool(2));
  lib.define(
         "max_unpool3d(Tensor self, Tensor indices, SymInt[3] output_size, int[3] stride, int[3] "
         "padding) -> Tensor")
      .composite(unpool(3));
}

TensorPair adaptive_max_pool1d(const Tensor& self, const Dims& output_size) {
  return call<"aten::adaptive_max_pool1d", TensorPair>(self, output_size);
}
TensorPair adaptive_max_pool2d(const Tensor& self, const Dims& output_size) {
  return call<"aten::adaptive_max_pool2d", TensorPair>(self, output_size);
}
TensorPair adaptive_max_pool3d(const Tensor& self, const Dims& output_size) {
  return call<"aten::adaptive_max_pool3d", TensorPair>(self, output_size);
}

}  // namespace strata
